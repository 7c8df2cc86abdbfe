"""Detection of the frames in which a pursuer is at rest.

A stationary pursuer has no heading, and it is trivially in line with its own start.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pursuitnet.core.intervals import Array
from pursuitnet.tracks.noise import estimate_noise

_MAX_REST_SPEED = 0.07  # as a fraction of the speed while moving
_MIN_REST_FRAMES = 5


def find_runs(mask: NDArray[np.bool_]) -> list[slice]:
    """Return the slice of each run of consecutive true values in `mask` [frames]."""
    edges = np.flatnonzero(np.diff(np.r_[False, mask, False])).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _compute_chord_speeds(path: Array, lag: int) -> Array:
    """Return the displacement per frame [frames - lag] of `path` over `lag` frames."""
    return np.asarray(np.linalg.norm(path[lag:] - path[:-lag], axis=1) / lag)


def find_moving_frames(path: Array) -> NDArray[np.bool_]:
    """Return a mask [frames] that is false where `path` [frames, dims] is at rest."""
    is_moving = np.ones(len(path), bool)
    if len(path) < 2 * _MIN_REST_FRAMES:
        return is_moving
    noise = estimate_noise(path)
    lag = _MIN_REST_FRAMES - 1
    for _ in range(2):  # the second pass uses a lag at which noise stays below the threshold
        speeds = _compute_chord_speeds(path, lag)
        if not speeds.any():
            return ~is_moving
        # The weights make the reference speed independent of the time spent at rest.
        weights = np.square(speeds / speeds.max())
        threshold = _MAX_REST_SPEED * np.average(speeds, weights=weights)
        lag = min(max(lag, math.ceil(5 * noise / threshold)), len(path) // 2)
    is_slow = _compute_chord_speeds(path, lag) < threshold
    # A path that doubles back has a short chord too, but only for an instant.
    for run in find_runs(is_slow):
        frames = slice(run.start, run.stop + lag)
        radius = np.linalg.norm(path[frames] - path[run.start], axis=1)[: lag + 1].max()
        if radius < 2 * threshold * lag or run.stop - run.start > lag:
            is_moving[frames] = False
    return is_moving


def trim_rest(pursuer: Array, target: Array) -> tuple[Array, Array]:
    """Cut both paths [frames, dims] to the span from the pursuer's first move to its last."""
    moving_frames = np.flatnonzero(find_moving_frames(pursuer))
    if not len(moving_frames):
        return pursuer, target
    frames = slice(max(moving_frames[0] - 1, 0), moving_frames[-1] + 2)
    return pursuer[frames], target[frames]
