# @package _global_
# Defaults of every camouflage task.
defaults:
  - /schema/Arena@arena
  - /schema/Steps@train
  - /learner: online
  - /shadower: paper
  - _self_

kind: camouflage
