# `python train.py task=NAME --help` explains every setting. Each /schema entry holds the defaults
# in the signature of the class of that name.
defaults:
  - /schema/Run@_global_
  - task: camouflage_2d_hoverfly
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null # a run saves its own config, and never over another
  callbacks:
    sweep:
      _target_: pursuitnet.training.sweep_guard.SweepGuard
  job:
    chdir: false
  run:
    dir: outputs/${name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
    subdir: ${hydra.job.num}
