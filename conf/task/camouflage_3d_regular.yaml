# @package _global_
defaults:
  - /prey: regular
  - /camouflage
  - _self_

name: camouflage_3d_regular
arena:
  dims: 3
