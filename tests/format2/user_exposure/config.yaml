name: evasion
kind: evasion
seed: 0
device: auto
init: null
train:
  generations: 2
  validate_every: 1
game:
  warmup: 30
  steps: 10
  sighted: false
  gap: 0.0
  lead_in: 0
  pursuer_speed: 1.0
  pursuer_max_turn: null
  evader_max_turn: null
gnarl:
  population: 6
  max_hidden: 60
  max_links: 400
  first_hidden:
  - 5
  - 15
  first_links:
  - 25
  - 100
  first_weight: 1.0
  max_fitness: 1000.0
  weight_noise: 1.0
  delete_nodes:
  - 0
  - 3
  add_nodes:
  - 0
  - 3
  delete_links:
  - 0
  - 5
  add_links:
  - 1
  - 5
pursuer:
  _target_: pursuitnet.evasion.StatisticalPursuer
  order: 4
  horizon: 37
  prediction: likeliest
  symbols: 8
  symbols_from: turns
fitness:
  _target_: pursuitnet.tasks.RunExposure
  speed: 4.5
  trials: 3
  run: /tmp/pursuitnet/runs/user_shadower
search:
  _target_: pursuitnet.evolution.Truncation
