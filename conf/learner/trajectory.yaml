# @package _global_
# Gradients flow through the moves, for a shadower whose errors of heading persist.
defaults:
  - recurrent
  - _self_

learner:
  loss: trajectory
  trials: 1024
  unroll: 10
  warmup: 10
  half_life: 400
