# @package _global_
# Where the paper's evader A evolves: a pursuer that regular paths cannot mislead, and initial networks
# large enough for chaos to be a few mutations away.
defaults:
  - /evolution
  - /pursuer: adaptive
  - /fitness: distance
  - /search: paper
  - _self_

name: evasion_protean
gnarl:
  first_hidden: [40, 60]
  first_links: [250, 400]
train:
  generations: 100
