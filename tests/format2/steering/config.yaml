name: camouflage_2d_regular
kind: camouflage
seed: 0
device: auto
init: null
train:
  steps: 200
  validate_every: 80
  validation_trials: 8
  average: 0.05
arena:
  dims: 2
  steps: 40
  speed: 5.0
  min_range: 200.0
  max_range: 400.0
  capture_range: 15.0
  fixed_behind: 0.0
  retreat: false
  bearing_noise: 0.0
  motion_noise: 0.0
  delay: 0
  max_turn: 0.3
prey:
  _target_: pursuitnet.camouflage.RegularPrey
  dims: 2
  steps: 40
  speed: 4.5
  max_turn: 0.04
shadower:
  _target_: pursuitnet.camouflage.SteeringShadower
  hidden: 2
learner:
  _target_: pursuitnet.camouflage.MinibatchLearner
  trials: 4
  loss: trajectory
  unroll: 10
  warmup: 10
  half_life: 400
  floor: 0.005
optimizer:
  _target_: pursuitnet.soap.Soap
  lr: 0.01
  betas:
  - 0.9
  - 0.99
  refresh: 20
