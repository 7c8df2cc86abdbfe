"""Turns between chords of equal length.

Every path is a contiguous [frames, 2] array of positions, and lengths are in the path's unit.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pursuitnet.core.intervals import Array
from pursuitnet.evasion import counted_entropy, to_symbols
from pursuitnet.kernels.chords import resample_equal_chords

MIN_TURNS = 20  # to estimate entropy at one chord length


def compute_turns(paths: Sequence[Array], length: float) -> Tensor:
    """Return the [1, turns] radians between successive chords of `length`, for all `paths`."""
    turns = []
    for path in paths:
        chords = np.diff(resample_equal_chords(path, length).view(complex)[:, 0])
        turns.append(np.angle(chords[1:] * chords[:-1].conj()))
    return torch.from_numpy(np.concatenate(turns))[None]


def list_chord_lengths(paths: Sequence[Array], requested_length: float | None) -> list[float]:
    """Return six decades of the series 1, 2, 5, 10, ... and `requested_length`, in ascending order.

    Lengths below the typical step between frames are omitted: their turns would be interpolated.
    """
    steps = np.concatenate([np.linalg.norm(np.diff(path, axis=0), axis=1) for path in paths])
    if not steps.any():
        return []
    # The median weighted by distance, which frames at rest do not affect.
    steps.sort()
    typical_step = steps[np.searchsorted(steps.cumsum(), steps.sum() / 2)]
    first_exponent = int(np.floor(np.log10(typical_step)))
    lengths = {
        float(f"{mantissa}e{exponent}")
        for exponent in range(first_exponent, first_exponent + 6)
        for mantissa in (1, 2, 5)
    }
    if requested_length:
        lengths.add(requested_length)
    return sorted(length for length in lengths if length >= 0.99 * typical_step)


def compute_turn_entropy(turns: Tensor) -> float:
    """Return the counted bits per turn at order 0 of `turns` [1, turns], or 0 if there are none."""
    return float(counted_entropy(to_symbols(turns), 0)[0, 0]) if turns.numel() else 0.0
