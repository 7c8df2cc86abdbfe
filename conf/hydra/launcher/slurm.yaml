# One Slurm task for each job; needs the `slurm` extra. A job that is pre-empted, or reaches its
# time limit, saves and is requeued.
defaults:
  - submitit_slurm

cpus_per_task: 2
mem_gb: 4
timeout_min: 60
signal_delay_s: 120
max_num_timeout: 20
