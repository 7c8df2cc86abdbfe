# @package _global_
defaults:
  - /prey: hoverfly
  - /camouflage
  - _self_

name: camouflage_2d_hoverfly
arena:
  dims: 2
