# @package _global_
defaults:
  - /prey: stochastic
  - /camouflage
  - _self_

name: camouflage_3d_stochastic
arena:
  dims: 3
