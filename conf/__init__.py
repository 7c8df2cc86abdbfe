"""Hydra configs; installed as `pursuitnet.conf`."""
