"""The entropy of one recorded animal's turns, and simulated pursuit of its path.

Entropy per frame depends mostly on the frame rate. Turns are therefore sampled between chords of
equal length, at several lengths, with two controls: the same turns shuffled, and a straight path
with the track's speed and the spectrum of its noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pursuitnet.core import check_range, get_display_name, require
from pursuitnet.core.intervals import Array
from pursuitnet.evasion import (
    DirectPursuer,
    Pursuer,
    StatisticalPursuer,
    counted_entropy,
    held_out_entropy,
    play,
    to_symbols,
)
from pursuitnet.evasion.entropy import count_ngrams_by_order
from pursuitnet.evasion.symbols import MAX_ORDER
from pursuitnet.studies.proteanism.length_selection import Candidate, compute_radius, select_length
from pursuitnet.studies.proteanism.noise_model import fit_noise_model
from pursuitnet.studies.proteanism.sampling import MIN_TURNS, compute_turns, list_chord_lengths
from pursuitnet.studies.proteanism.surrogate import Surrogate, create_surrogate

_MIN_TURNS_PER_CONTEXT = 10
_MAX_PURSUIT_STEPS = 1000
_MAX_COORDINATE = 1e15


class EntropyRow(TypedDict):
    """The entropy at one chord length and order, in bits per turn."""

    length: float
    order: int
    turns: int
    enough: bool  # false with under ten turns per context, where `counted` is biased low
    counted: float
    held_out: float
    shuffled: float  # the held-out entropy of the same turns in random order
    noise_only: float  # the entropy at order 0 of a straight path with the same noise
    clear_of_noise: bool  # `noise_only` is under 0.1 bits, and `length` is over 15 times the noise
    resolved: bool  # clear of noise, and `length` spans the tracker's smoothing window


class PursuitRow(TypedDict):
    """One pursuer's scores against the track. A step is one chord."""

    pursuer: str
    steps: int
    mean_distance: float  # in chord lengths
    tag_rate: float


@dataclass(frozen=True)
class Proteanism:
    """The result of `measure_proteanism`. Lengths are in the path's unit.

    Attributes:
        entropy: A row per chord length and order.
        noise: The estimated standard deviation of the noise in each coordinate.
        length: The chord length of `pursuit`. None if no length with enough turns is clear of noise.
        pursuit: A row per pursuer. Empty if `length` is None.
    """

    entropy: list[EntropyRow]
    noise: float
    length: float | None
    pursuit: list[PursuitRow]


def measure_proteanism(
    paths: ArrayLike | Sequence[ArrayLike], length: float | None = None, order: int = 4
) -> Proteanism:
    """Measure how unpredictable one animal's turns are, in the horizontal plane.

    The chord lengths are 1, 2, 5, 10, ... in the path's unit, so that they match between recordings.
    They start at the typical step between frames.

    Args:
        paths: One path [frames, 2 or 3], or a list of its contiguous segments. A third coordinate
            is ignored.
        length: The chord length at which the pursuers play. By default, the one with the highest
            entropy among those clear of noise, up to a fifth of the path's radius.
        order: The maximum number of previous turns from which the next is predicted.

    Returns:
        The entropy at each length and order, and the scores of the pursuers.

    Raises:
        InputError: A path has the wrong shape or a coordinate that is not finite, or `length` or
            `order` is out of range.
    """
    check_range("order", order, 0, MAX_ORDER)
    segments = _to_planar_segments(paths)
    if length is not None:
        check_range("length", length, exclusive=True)
    segments = [segment for segment in segments if len(segment)]
    require(bool(segments), "paths must have at least one frame, got 0")
    surrogate = create_surrogate(segments, fit_noise_model(segments))
    rows = _measure_entropy(segments, surrogate, list_chord_lengths(segments, length), order)

    candidates = [
        Candidate(row["length"], row["turns"], row["counted"] - row["noise_only"])
        for row in rows
        if row["order"] == 0 and (row["length"] == length if length else row["clear_of_noise"])
    ]
    if not candidates:
        return Proteanism(rows, surrogate.noise, None, [])
    selected_length = select_length(candidates, compute_radius(segments))
    pursuers: list[Pursuer] = [DirectPursuer()]
    pursuers += [
        StatisticalPursuer(row["order"])
        for row in rows
        if row["length"] == selected_length and row["enough"]
    ]
    turns = compute_turns(segments, selected_length)
    pursuit = [_score_pursuer(turns, pursuer) for pursuer in pursuers]
    return Proteanism(rows, surrogate.noise, selected_length, pursuit)


def _to_planar_segments(paths: ArrayLike | Sequence[ArrayLike]) -> list[Array]:
    """Validate one path or a list of them, and return contiguous [frames, 2] arrays."""
    if isinstance(paths, list | tuple) and len(paths) > 0 and np.ndim(paths[0]) == 2:
        segments = [np.asarray(path, float) for path in paths]
    else:
        segments = [np.asarray(paths, float)]
    for segment in segments:
        require(
            segment.ndim == 2 and segment.shape[1] in (2, 3),
            f"each path in paths must have shape [frames, 2 or 3], got {list(segment.shape)}",
        )
        magnitude = np.abs(segment).max(initial=0)
        require(
            magnitude < _MAX_COORDINATE,
            f"paths must have finite coordinates of magnitude below {_MAX_COORDINATE:g}, got "
            f"{magnitude:g}; split a path with missing points into a list of contiguous segments",
        )
    return [np.ascontiguousarray(segment[:, :2]) for segment in segments]


def _measure_entropy(
    segments: list[Array], surrogate: Surrogate, lengths: list[float], max_order: int
) -> list[EntropyRow]:
    """Return a row per length and order, up to the first of `lengths` that has too few turns."""
    generator = torch.Generator().manual_seed(0)
    rows = []
    for length in lengths:
        symbols = to_symbols(compute_turns(segments, length))
        turn_count = symbols.shape[1]
        if turn_count < MIN_TURNS:
            break
        shuffled_symbols = symbols[:, torch.randperm(turn_count, generator=generator)]
        counted = counted_entropy(symbols, max_order)[0]
        held_out, shuffled = held_out_entropy(torch.cat([symbols, shuffled_symbols]), max_order)
        noise_entropy, is_clear = surrogate.measure_noise(length)
        for order, counts in enumerate(count_ngrams_by_order(symbols[0].numpy(), max_order)):
            context_count = len(counts)
            rows.append(
                EntropyRow(
                    length=length,
                    order=order,
                    turns=turn_count,
                    enough=turn_count >= _MIN_TURNS_PER_CONTEXT * context_count,
                    counted=float(counted[order]),
                    held_out=float(held_out[order]),
                    shuffled=float(shuffled[order]),
                    noise_only=noise_entropy,
                    clear_of_noise=is_clear,
                    resolved=is_clear and surrogate.is_above_window(length),
                )
            )
    return rows


def _score_pursuer(turns: Tensor, pursuer: Pursuer) -> PursuitRow:
    """Play the last half of `turns`, or at most 1,000, with the earlier turns as the warm-up."""
    turn_count = turns.shape[1]
    steps = min((turn_count + 1) // 2, _MAX_PURSUIT_STEPS)
    games = play(turns, pursuer, warmup=turn_count - steps)
    return PursuitRow(
        pursuer=get_display_name(pursuer),
        steps=steps,
        mean_distance=float(games.mean_distance),
        tag_rate=float(games.tag_rate),
    )
