"""The default chord length.

It is selected from properties of the path, so that it is the same for two cameras if it is clear of
the noise of both.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pursuitnet.core.intervals import Array

_MAX_LENGTH_TO_RADIUS_RATIO = 0.2  # longer chords measure the arena's shape
_PREFERRED_MIN_TURNS = 50
_ENTROPY_TOLERANCE = 0.15  # bits


class Candidate(NamedTuple):
    """A chord length that is clear of noise."""

    length: float
    turn_count: int
    excess_entropy: float  # bits per turn at order 0, minus those of the surrogate


def compute_radius(paths: Sequence[Array]) -> float:
    """Return the root-mean-square distance of `paths`, each [frames, 2], from their centroid."""
    return float(np.sqrt(np.concatenate(paths).var(0).sum()))


def select_length(candidates: Sequence[Candidate], radius: float) -> float:
    """Select the longest candidate whose entropy is within 0.15 bits of the highest.

    Only lengths of at most `radius` / 5 with at least 50 turns are considered. If there is none, the
    result is the shortest of `candidates`, which must be ascending and not empty.
    """
    preferred = [
        candidate
        for candidate in candidates
        if candidate.length <= _MAX_LENGTH_TO_RADIUS_RATIO * radius
        and candidate.turn_count >= _PREFERRED_MIN_TURNS
    ]
    if not preferred:
        return candidates[0].length
    min_entropy = max(candidate.excess_entropy for candidate in preferred) - _ENTROPY_TOLERANCE
    return max(length for length, _, entropy in preferred if entropy >= min_entropy)
