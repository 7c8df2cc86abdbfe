# Trains the jobs of a sweep together: as one batch on a GPU, or as small batches on every CPU core.
_target_: pursuitnet.training.launcher.BatchedLauncher
