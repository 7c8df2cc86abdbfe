# @package _global_
# Visual error alone is a safe loss only for a shadower that cannot lower it by keeping its distance.
defaults:
  - recurrent
  - _self_

learner:
  loss: visual
