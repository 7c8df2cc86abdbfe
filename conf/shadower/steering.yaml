# @package _global_
defaults:
  - /schema/SteeringShadower@_global_.shadower
  - _self_
  - override /learner: trajectory

train:
  steps: 1.6e7
  validation_trials: 4000  # its errors have a long tail
