# @package _global_
defaults:
  - /prey: regular
  - /camouflage
  - _self_

name: camouflage_2d_regular
arena:
  dims: 2
