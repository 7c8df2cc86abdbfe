# @package _global_
# Evaders that see the pursuer, which starts 10 lengths away in any direction.
defaults:
  - /evolution
  - /pursuer: direct
  - /fitness: distance
  - /search: paper
  - _self_

name: evasion_sighted
game:
  sighted: true
  gap: 10
  warmup: 10
  steps: 200
train:
  generations: 300
