"""Simulation of a trained shadower against a recorded target, in the recording's units."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.interpolate import CubicSpline, make_interp_spline

from pursuitnet.camouflage import Arena, Shadower, Trials, rollout
from pursuitnet.camouflage.arena import create_start_poses
from pursuitnet.core import require
from pursuitnet.core.intervals import Array

TRAINED_SHADOWER = "trained shadower"  # its name in tables


@dataclass(frozen=True)
class TrainedShadower:
    """A shadower with the conditions that it was trained in."""

    shadower: Shadower
    arena: Arena
    max_prey_speed: float  # the largest mean step length of a training flight

    def __post_init__(self) -> None:
        require(
            not (self.arena.retreat or self.arena.fixed_behind),
            "run= needs a shadower that approaches and uses its start as the fixed point, got "
            f"arena.retreat={self.arena.retreat} and arena.fixed_behind={self.arena.fixed_behind}",
        )

    def simulate_path(self, time: Array, target: Array, start: Array, speed: float) -> Array:
        """Simulate one approach to a recorded target.

        Lengths are rescaled so that the initial range is within the training range, and time so
        that `speed` maps to the arena's speed.

        Args:
            time: [frames] seconds.
            target: The target's path, [frames, dims].
            start: The shadower's initial position, [dims].
            speed: The shadower's speed, in the target's unit per second.

        Returns:
            The positions [frames or fewer, dims] at `time`, for at most one trial's steps. It is
            empty if the rescaled target is faster than `max_prey_speed`.

        Raises:
            InputError: The arena and the target have different dimensions.
        """
        arena = self.arena
        require(
            len(start) == arena.dims,
            f"run= has a {arena.dims}D shadower, but the tracks are {len(start)}D",
        )
        elapsed = time - time[0]
        duration = elapsed[-1]
        origin = target[0]
        initial_range = np.linalg.norm(origin - start)
        one_trial_scale = arena.steps * arena.speed / (speed * duration)
        scale = np.clip(
            one_trial_scale, arena.min_range / initial_range, arena.max_range / initial_range
        )
        time_step = arena.speed / (scale * speed)
        step_times = time_step * np.arange(min(math.ceil(duration / time_step), arena.steps) + 1)
        flight = scale * (CubicSpline(elapsed, target)(step_times.clip(None, duration)) - origin)
        if np.linalg.norm(np.diff(flight, axis=0), axis=1).mean() > self.max_prey_speed:
            return target[:0]

        position = torch.tensor(scale * (start - origin), dtype=torch.float32)[:, None]
        poses = create_start_poses(arena, position, -position / position.norm())
        trials = Trials(torch.tensor(flight.T, dtype=torch.float32)[:, None], poses)
        path = rollout(arena, trials, self.shadower).shadower[0].double().numpy() / scale + origin
        covered_times = elapsed[elapsed <= step_times[-1] * (1 + 1e-9)]
        return np.asarray(make_interp_spline(step_times, path, 1)(covered_times))
