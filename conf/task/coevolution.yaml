# @package _global_
# Recurrent pursuers against evaders. `pursuer` is used only in validation.
defaults:
  - /evolution
  - /schema/Rivals@rivals
  - /pursuer: statistical
  - _self_

name: coevolution
kind: coevolution
game:
  warmup: 1000
  steps: 300
train:
  generations: 200
