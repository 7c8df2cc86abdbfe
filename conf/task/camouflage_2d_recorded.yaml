# @package _global_
# Your own flights, from prey.path, in plan view.
defaults:
  - /prey: recorded
  - /camouflage
  - _self_

name: camouflage_2d_recorded
arena:
  dims: 2
