name: camouflage_2d_recorded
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
  max_turn: null
prey:
  _target_: pursuitnet.camouflage.RecordedPrey
  fps: null
  x: null
  y: null
  z: null
  time: null
  frame: null
  track: null
  trial_column: null
  body_part: null
  wide: false
  vertical: null
  min_confidence: 0.5
  role_column: null
  animals: null
  dims: 2
  frames: 40
  frame_rate: 24.0
  mean_step: 4.5
  test_share: 0.17582417582417584
  split_seed: 0
  fold: null
  folds: 5
  path: /tmp/pursuitnet/runs/flies.csv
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
