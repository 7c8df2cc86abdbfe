# @package _global_
# Minibatches for shadowers with a learnt memory: gradients flow through several steps.
defaults:
  - /schema/MinibatchLearner@_global_.learner
  - /optimizer@_global_.optimizer: soap_steady
  - _self_

learner:
  trials: 2048
  unroll: 4
  warmup: 20
  half_life: 450
