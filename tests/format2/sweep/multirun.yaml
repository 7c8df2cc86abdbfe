hydra:
  run:
    dir: outputs/${name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: sweep
    subdir: ${hydra.job.num}
    planned_jobs: 2
    varied:
    - pursuer.order
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks:
    sweep:
      _target_: pursuitnet.run.sweeps.SweepGuard
  output_subdir: null
  overrides:
    hydra:
    - hydra.sweep.dir='sweep'
    - hydra.mode=MULTIRUN
    task:
    - task=evasion
    - pursuer.order=1,2
    - train.generations=2
    - train.validate_every=1
    - gnarl.population=6
    - game.warmup=30
    - game.steps=10
  job:
    name: train
    chdir: false
    override_dirname: game.steps=10,game.warmup=30,gnarl.population=6,pursuer.order=1,2,task=evasion,train.generations=2,train.validate_every=1
    id: ???
    num: ???
    config_name: sweep
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /tmp/pursuitnet/runs
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /tmp/pursuitnet/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      task: evasion
      search: paper
      fitness: distance
      pursuer: statistical
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
name: evasion
kind: evasion
seed: 0
device: auto
init: null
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
train:
  generations: 2
  validate_every: 1
pursuer:
  _target_: pursuitnet.evasion.StatisticalPursuer
  order: 4
  horizon: 37
  prediction: likeliest
  symbols: 8
  symbols_from: turns
fitness:
  _target_: pursuitnet.evasion.MeanDistance
search:
  _target_: pursuitnet.evolution.Truncation
