# @package _global_
# Ficici and Pollack's main experiment.
defaults:
  - /evolution
  - /pursuer: statistical
  - /fitness: distance
  - /search: paper
  - _self_

name: evasion
