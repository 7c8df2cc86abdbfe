# @package _global_
# Your own flights, from prey.path.
defaults:
  - /prey: recorded
  - /camouflage
  - _self_

name: camouflage_3d_recorded
arena:
  dims: 3
