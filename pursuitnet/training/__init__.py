"""Tasks, the training loop, run directories and sweeps."""
