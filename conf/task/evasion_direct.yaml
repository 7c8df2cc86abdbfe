# @package _global_
# Ficici and Pollack's control.
defaults:
  - /evolution
  - /pursuer: direct
  - /fitness: distance
  - /search: paper
  - _self_

name: evasion_direct
train:
  generations: 100
