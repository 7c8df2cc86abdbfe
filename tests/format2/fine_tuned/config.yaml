name: camouflage_2d_regular
kind: camouflage
seed: 0
device: auto
init: /tmp/pursuitnet/runs/recorded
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
  max_turn: null
prey:
  _target_: pursuitnet.camouflage.RegularPrey
  dims: 2
  steps: 40
  speed: 4.5
  max_turn: 0.04
shadower:
  _target_: pursuitnet.camouflage.PaperShadower
  hidden:
  - 3
  - 2
  history: 3
  bearing_scale: 0.4
  move_scale: 0.3
  move_span: 1.5707963267948966
  rotation_span: 4.0
  dist: true
learner:
  _target_: pursuitnet.camouflage.OnlineLearner
  rate: 0.05
  momentum: 0.1
  trials: 4
