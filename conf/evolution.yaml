# @package _global_
# Defaults of every evolution task.
defaults:
  - /schema/Game@game
  - /schema/Gnarl@gnarl
  - /schema/Generations@train
  - _self_

kind: evasion
