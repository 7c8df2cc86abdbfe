"""The entropy of a group's turns, pooled over tracks that may be too short to measure alone.

Every order is scored on the same turns, and every chord length on the same tracks, so no trend is
caused by a change of sample. Each animal has equal weight.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pandas import DataFrame
from torch import Tensor

from pursuitnet.core import create_generator, show_progress
from pursuitnet.core.intervals import Array, compute_mean_interval
from pursuitnet.evasion import to_symbols
from pursuitnet.evasion.entropy import compute_held_out_probabilities
from pursuitnet.evasion.symbols import SYMBOL_COUNT
from pursuitnet.studies.proteanism.length_selection import Candidate, compute_radius, select_length
from pursuitnet.studies.proteanism.noise_model import fit_noise_model
from pursuitnet.studies.proteanism.sampling import MIN_TURNS, compute_turns, list_chord_lengths
from pursuitnet.studies.proteanism.surrogate import Surrogate, create_surrogate, merge_surrogates

_MIN_TURNS_PER_TRACK = 3
_MIN_TRACK_FRACTION = 0.75  # of the moving tracks usable at any shorter chord length
_MIN_FRAMES_FOR_NOISE_MODEL = 1000  # a group's shorter tracks share one model
_MIN_RADIUS_TO_NOISE_RATIO = 2  # of a moving track; noise alone gives √2
_MAX_BLOCK_TURNS = 50  # consecutive turns that are held out together
_MAX_BITS = math.log2(SYMBOL_COUNT)

type _TrackTurns = list[Tensor]  # [turns] radians for each segment


class Track(NamedTuple):
    """One animal's path, split at its gaps."""

    animal: str
    segments: list[Array]  # each [frames, 2]


def compute_pooled_entropy(
    groups: dict[str, list[Track]], length: float | None, order: int
) -> DataFrame:
    """Return the entropy in bits per turn, with a row per group, chord length and order.

    Args:
        groups: The tracks of each group, by its name.
        length: The chord length that the column `chosen` marks in every group. By default, it is
            selected among the lengths that are clear of noise, or else is the longest. A group
            whose tracks are too short for that default uses its longest length.
        order: The maximum number of previous turns from which the next is predicted.
    """
    lengths = _list_shared_lengths(groups, length)
    table = DataFrame(
        {"group": name, **row}
        for name, tracks in show_progress(groups.items(), "pooling groups")
        for row in _measure_group(tracks, lengths, length, order)
    )
    if table.empty:
        return table
    if length is not None:
        return table.assign(chosen=table["length"] == length)
    all_tracks = [track for tracks in groups.values() for track in tracks]
    radii = [compute_radius(track.segments) for track in all_tracks]
    radius = float(np.average(radii, weights=[_count_frames(track) for track in all_tracks]))
    shared_length = _select_shared_length(table[table["order"] == 0], radius)
    max_lengths = table.groupby("group")["length"].transform("max")
    return table.assign(chosen=table["length"] == max_lengths.clip(upper=shared_length))


def _count_frames(track: Track) -> int:
    """Return the number of frames in all segments of `track`."""
    return sum(map(len, track.segments))


def _list_shared_lengths(
    groups: dict[str, list[Track]], requested_length: float | None
) -> list[float]:
    """Return the ascending chord lengths that are not below any group's typical step."""
    lengths_by_group = []
    for tracks in groups.values():
        segments = [segment for track in tracks for segment in track.segments]
        lengths_by_group.append(list_chord_lengths(segments, requested_length))
    min_length = max((lengths[0] for lengths in lengths_by_group if lengths), default=math.inf)
    all_lengths = {length for lengths in lengths_by_group for length in lengths}
    return sorted(length for length in all_lengths if length >= min_length)


def _select_shared_length(table: DataFrame, radius: float) -> float:
    """Select the default chord length from the rows at order 0, clear of noise in the most groups."""
    table = table.assign(excess_entropy=table["entropy"] - table["noise_only"])
    clear_rows = table[table["clear_of_noise"]]
    rows = table if clear_rows.empty else clear_rows
    by_length = rows.groupby("length", as_index=False).agg(
        group_count=("group", "size"),
        turn_count=("turns", "min"),
        excess_entropy=("excess_entropy", "mean"),
    )
    by_length = by_length[by_length["group_count"] == by_length["group_count"].max()]
    candidates = [Candidate(*row) for row in by_length[list(Candidate._fields)].to_numpy().tolist()]
    return candidates[-1].length if clear_rows.empty else select_length(candidates, radius)


def _create_surrogates(tracks: list[Track]) -> list[Surrogate]:
    """Return a surrogate for each track. Tracks too short to show their noise share its model."""
    is_short = [_count_frames(track) < _MIN_FRAMES_FOR_NOISE_MODEL for track in tracks]
    short_segments = [segment for track in compress(tracks, is_short) for segment in track.segments]
    shared_model = fit_noise_model(short_segments) if short_segments else None
    surrogates = []
    for index, track in enumerate(tracks):
        model = (
            shared_model if is_short[index] and shared_model else fit_noise_model(track.segments)
        )
        surrogates.append(create_surrogate(track.segments, model, seed=index))
    return surrogates


def _measure_group(
    tracks: list[Track], lengths: list[float], requested_length: float | None, max_order: int
) -> list[dict[str, float]]:
    """Return one group's row for each usable length and each order."""
    surrogates = _create_surrogates(tracks)
    is_moving = [
        compute_radius(track.segments) > _MIN_RADIUS_TO_NOISE_RATIO * surrogate.noise
        for track, surrogate in zip(tracks, surrogates, strict=True)
    ]
    turns_by_length, track_indices = _sample_turns(tracks, is_moving, lengths, requested_length)
    if not track_indices:
        return []
    surrogate = merge_surrogates([surrogates[index] for index in track_indices])
    rows = []
    for length, turns_by_track in turns_by_length.items():
        noise_entropy, is_clear = surrogate.measure_noise(length)
        shared_columns = {
            "length": length,
            "tracks": len(track_indices),
            "of_tracks": len(tracks),
            "noise_only": noise_entropy,
            "clear_of_noise": is_clear,
            "resolved": is_clear and surrogate.is_above_window(length),
        }
        segments = [
            (tracks[index].animal, turns)
            for index in track_indices
            for turns in turns_by_track[index]
        ]
        rows += [shared_columns | row for row in _measure_orders(segments, max_order)]
    return rows


def _sample_turns(
    tracks: list[Track], is_moving: list[bool], lengths: list[float], requested_length: float | None
) -> tuple[dict[float, list[_TrackTurns]], list[int]]:
    """Compute turns at ascending `lengths`, until too few turns or too few tracks remain.

    The limit on tracks applies only above `requested_length`, and to those for which `is_moving`.

    Returns:
        Every track's turns at each length, and the indices of the tracks usable at the last length.
    """
    turns_by_length = {}
    track_indices: list[int] = []
    min_track_count = 1.0
    for length in lengths:
        turns_by_track = [
            [compute_turns([segment], length)[0] for segment in track.segments] for track in tracks
        ]
        turn_counts = np.array([sum(map(len, track_turns)) for track_turns in turns_by_track])
        usable_indices = np.flatnonzero(turn_counts >= _MIN_TURNS_PER_TRACK).tolist()
        if len(usable_indices) < min_track_count and length > (requested_length or 0):
            break
        if turn_counts[usable_indices].sum() < MIN_TURNS:
            break
        moving_count = sum(is_moving[index] for index in usable_indices)
        min_track_count = max(min_track_count, _MIN_TRACK_FRACTION * moving_count)
        turns_by_length[length] = turns_by_track
        track_indices = usable_indices
    return turns_by_length, track_indices


def _measure_orders(
    segments: Sequence[tuple[str, Tensor]], max_order: int
) -> list[dict[str, float]]:
    """Return a row per order with the mean entropy over animals, from (animal, turns) pairs."""
    symbols = to_symbols(torch.cat([turns for _, turns in segments])).numpy()
    segment_sizes = [len(turns) for _, turns in segments]
    _, segment_animals = np.unique([animal for animal, _ in segments], return_inverse=True)
    animal_indices = segment_animals.repeat(segment_sizes)
    indices_in_segment = np.concatenate([np.arange(size) for size in segment_sizes])

    # Shuffle within each animal, so that it keeps its own distribution of turns.
    sort_keys = torch.rand(len(symbols), generator=create_generator("shuffle")).numpy()
    permutation = np.lexsort([sort_keys, animal_indices])
    shuffled_symbols = symbols.copy()
    shuffled_symbols[np.argsort(animal_indices, kind="stable")] = symbols[permutation]

    max_order = min(max_order, len(symbols) - 1)
    surprisal = _compute_surprisal(symbols, indices_in_segment, max_order)
    shuffled_surprisal = _compute_surprisal(shuffled_symbols, indices_in_segment, max_order)
    rows = []
    for order in range(max_order + 1):
        entropy = _average_by_animal(surprisal[order], animal_indices)
        shuffled_entropy = _average_by_animal(shuffled_surprisal[order], animal_indices)
        interval = compute_mean_interval(entropy.clip(None, _MAX_BITS)).clamp(0, _MAX_BITS)
        rows.append(
            {
                "order": order,
                "animals": interval.n,
                "turns": len(symbols),
                **interval.to_columns("entropy"),
                "shuffled": min(shuffled_entropy.mean(), _MAX_BITS),
            }
        )
    return rows


def _compute_surprisal(
    symbols: NDArray[np.uint8], indices_in_segment: NDArray[np.int64], max_order: int
) -> Array:
    """Return [max_order + 1, turns] bits, by cross-validation over blocks of consecutive turns."""
    turn_count = len(symbols)
    fold_count = 5 if turn_count < 20_000 else 2
    block_size = max(min(_MAX_BLOCK_TURNS, turn_count // 10), 1)
    folds = (indices_in_segment % block_size == 0).cumsum() % fold_count
    surprisal = np.zeros((max_order + 1, turn_count))
    for fold in range(fold_count):
        is_held_out = folds == fold
        probabilities = compute_held_out_probabilities(
            symbols, max_order, ~is_held_out, indices_in_segment
        )
        surprisal[:, is_held_out] = -np.log2(probabilities[:, is_held_out])
    return surprisal


def _average_by_animal(values: Array, animal_indices: NDArray[np.intp]) -> Array:
    """Return the mean of `values` for each animal that has any."""
    counts = np.bincount(animal_indices)
    sums = np.bincount(animal_indices, values)
    return np.divide(sums[counts > 0], counts[counts > 0], dtype=np.float64)
