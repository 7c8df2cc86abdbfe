"""Timing helpers and workloads that several benchmarks share."""

import time

import torch

from pursuitnet import camouflage


def measure_seconds(function, repeats=3):
    """Return the shortest duration of `function`, after one call that compiles and warms up."""
    function()
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def step_pure_pursuit(env):
    """Sense, move, rotate and advance once, and return the visual error [n]."""
    bearing = env.sense()
    env.move(bearing)
    env.rotate(bearing)
    env.advance()
    return env.compute_visual_error()


def simulate_pure_pursuit(arena, trials):
    """Return the visual error [steps, n] of pure pursuit in `trials`."""
    env = camouflage.Environment(arena, trials)
    return torch.stack([step_pure_pursuit(env) for _ in range(env.steps)])


def advance_trainer(trainer, increment):
    """Train every run for `increment` more steps or generations."""
    target_progress = trainer.progress + increment
    while trainer.progress < target_progress:
        trainer.advance_runs(target_progress)
