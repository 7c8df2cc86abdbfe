# @package _global_
defaults:
  - /schema/ReckoningShadower@_global_.shadower
  - _self_
  - override /learner: reckoning

train:
  steps: 1.2e7
