"""Selection of the keypoint that represents each animal's body."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pursuitnet.core import require
from pursuitnet.tracks.anatomy import Region, classify_part, find_mirrored_pair
from pursuitnet.tracks.errors import Option, TrackError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import format_names, split_words
from pursuitnet.tracks.table import BoolArray, FloatArray, IntArray, join_labels

_MAX_ACCELERATION_RATIO = 1.5  # relative to the steadiest part of the same region
_STATIONARY_SPREAD = 0.02  # relative to the largest spread


def compute_spread(path: FloatArray) -> float:
    """Return the extent of `path` [samples, dims] without outliers, or NaN for under 3 samples."""
    sample = path[:: len(path) // 5000 + 1]
    sample = sample[np.isfinite(sample).all(1)]
    if len(sample) < 3:
        return np.nan
    return float(np.linalg.norm(np.ptp(np.quantile(sample, [0.05, 0.95], axis=0), axis=0)))


def find_stationary(paths: Sequence[FloatArray]) -> list[bool]:
    """Return for each path whether its spread is negligible relative to the largest."""
    spreads = [compute_spread(path) for path in paths]
    max_spread = max((spread for spread in spreads if spread >= 0), default=0)
    return [spread < _STATIONARY_SPREAD * max_spread for spread in spreads]


def find_low_confidence(layout: Layout, keypoint: Keypoint) -> BoolArray:
    """Return a mask [rows] of the confidences that are below the `min_confidence` option."""
    is_low = np.zeros(len(layout.table), bool)
    for column in keypoint.confidence_column, keypoint.opposite_confidence_column:
        if column is not None:
            confidence = layout.table.get_numbers(column)
            is_percentage = (confidence > 10).any()
            is_low |= confidence < layout.options.min_confidence * (100 if is_percentage else 1)
    return is_low


def select_keypoints(
    layout: Layout, track_ids: IntArray
) -> tuple[dict[Keypoint, BoolArray], list[str]]:
    """Select one keypoint for each animal in the header and each of `track_ids` [rows].

    The `body_part` option takes precedence. Otherwise a part must move, and be detected at least
    half as often as every other part that is not a limb. Of those, `_rank_parts` decides.

    Returns:
        The selected keypoints, each with the mask [rows] in which it applies, and notes for the user.

    Raises:
        InputError: `body_part` matches no part, or an animal has only unpaired limbs.
    """
    candidates = _list_candidates(layout)
    parts = list(dict.fromkeys(keypoint.part for keypoint in candidates))
    requested_parts = _match_body_part(parts, layout.options.body_part)
    if len(parts) == 1 and not any(keypoint.may_be_landmark for keypoint in candidates):
        return candidates, []
    if requested_parts and not layout.tool and not layout.id_columns.part:
        # The other columns of a generic table may not be positions.
        candidates = {k: rows for k, rows in candidates.items() if k.part in requested_parts}
    keypoints = list(candidates)
    counts, is_stationary, accelerations = _measure_keypoints(layout, candidates, track_ids)
    is_requested = np.array([keypoint.part in requested_parts for keypoint in keypoints])
    is_limb = np.array([classify_part(keypoint.part) == Region.LIMB for keypoint in keypoints])
    part_ranks = _rank_parts(keypoints, counts.sum(1) * ~is_stationary, accelerations)
    selected: dict[Keypoint, BoolArray] = {}
    ignored_names = []
    independent_names = []
    for animal in dict.fromkeys(keypoint.animal for keypoint in keypoints):
        indices = [i for i, keypoint in enumerate(keypoints) if keypoint.animal == animal]
        indices.sort(key=lambda i: part_ranks[keypoints[i].part])
        has_request = is_requested[indices].any()
        is_landmark = keypoints[indices[0]].may_be_landmark and is_stationary[indices].all()
        if is_landmark and not has_request:
            ignored_names.append(animal)
            continue
        moving = [i for i in indices if not is_stationary[i] and counts[i].any()]
        if len(moving) > 1 and is_limb[moving].all() and not has_request:
            midpoint = _create_midpoint(layout, [keypoints[i] for i in moving])
            selected[midpoint] = np.ones(len(track_ids), bool)
            continue
        choices = _choose_per_track(
            counts[indices], is_stationary[indices], is_limb[indices], is_requested[indices]
        )
        for choice in np.unique(choices):
            chosen = keypoints[indices[choice]]
            selected[chosen] = candidates[chosen] & (choices == choice)[track_ids]
        if track_ids.any() or layout.id_columns.part:
            continue
        for other in (keypoints[i] for i in moving):
            name = join_labels(animal, other.part)
            if layout.has_markers and not has_request and _is_detached(layout, other, chosen):
                selected[replace(other, animal=name)] = candidates[other]
            elif classify_part(other.part) == Region.UNKNOWN and _is_independent(
                layout, other, chosen
            ):
                independent_names.append(name)
    selected_parts = [keypoint.part for keypoint in selected]
    notes = []
    if any(selected_parts):
        notes.append(
            f"body part {format_names(selected_parts)} of {len(parts)} (body_part= selects another)"
        )
    stationary_parts = {keypoints[i].part for i in np.flatnonzero(is_stationary)}
    ignored_names += sorted(stationary_parts - set(selected_parts))
    if any(ignored_names):
        notes.append(f"ignored the stationary {format_names(ignored_names)}")
    if independent_names:
        notes.append(
            f"ignored {format_names(independent_names)}, which may be another animal "
            "(wide=true reads every part)"
        )
    return selected, notes


def _list_candidates(layout: Layout) -> dict[Keypoint, BoolArray]:
    """Return each keypoint with its row mask, after splitting by the body part column."""
    table = layout.table
    candidates = {keypoint: np.ones(len(table), bool) for keypoint in layout.keypoints}
    if layout.id_columns.part:
        codes, parts = table.encode_labels(layout.id_columns.part)
        part_codes = {part: code for code, part in enumerate(parts) if part}
        if len(part_codes) > 1 or layout.options.body_part:
            candidates = {
                replace(keypoint, part=part): codes == code
                for keypoint in candidates
                for part, code in part_codes.items()
            }
    has_animals = any(keypoint.animal for keypoint in candidates)
    if layout.options.wide and (layout.tool or not has_animals) and len(candidates) > 1:
        return {
            replace(keypoint, animal=join_labels(keypoint.animal, keypoint.part), part=""): rows
            for keypoint, rows in candidates.items()
        }
    return candidates


def _match_body_part(parts: list[str], body_part: str | None) -> list[str]:
    """Return the `parts` that equal `body_part`, ignoring case and punctuation."""
    if body_part is None:
        return []
    words = split_words(body_part.casefold())
    matches = [part for part in parts if body_part and split_words(part.casefold()) == words]
    require(
        matches,
        f"there is no body part {body_part!r}; the file has {format_names(parts) or 'none'}",
    )
    return matches


def _measure_keypoints(
    layout: Layout, candidates: dict[Keypoint, BoolArray], track_ids: IntArray
) -> tuple[FloatArray, BoolArray, FloatArray]:
    """Return the detection counts [keypoints, tracks], stationarity and acceleration [keypoints]."""
    counts = []
    paths = []
    accelerations = []
    track_order = np.argsort(track_ids, kind="stable")
    for keypoint, rows in candidates.items():
        position = keypoint.get_positions(layout.table)
        is_present = rows & np.isfinite(position).all(1)
        is_confident = is_present & ~find_low_confidence(layout, keypoint)
        # A point of low confidence has a tiny weight, so that it ranks above a missing point.
        counts.append(np.bincount(track_ids, is_confident + 1e-9 * is_present))
        paths.append(position[is_confident if is_confident.sum() > 2 else is_present])
        sample = track_order[rows[track_order]][:20_000]
        accelerations.append(
            _compute_acceleration(np.where(is_confident[sample, None], position[sample], np.nan))
        )
    return np.array(counts), np.array(find_stationary(paths)), np.array(accelerations)


def _compute_acceleration(path: FloatArray) -> float:
    """Return the median second difference of `path` [samples, dims] at a lag of 3, or infinity."""
    lengths = np.linalg.norm(path[6:] - 2 * path[3:-3] + path[:-6], axis=1)
    lengths = lengths[np.isfinite(lengths)]
    return float(np.median(lengths)) if len(lengths) > 4 else np.inf


def _rank_parts(
    keypoints: list[Keypoint], counts: FloatArray, accelerations: FloatArray
) -> dict[str, tuple[Region, bool, float]]:
    """Return each part's sort key: its region, whether it oscillates, and its detection count.

    A limb with an unknown name is recognised by accelerating more than the body does. `counts` and
    `accelerations` are [keypoints].
    """
    part_names = np.array([keypoint.part for keypoint in keypoints])
    parts = list(dict.fromkeys(part_names.tolist()))
    regions = np.array([classify_part(part) for part in parts])
    part_counts = np.array([counts[part_names == part].sum().round() for part in parts])
    part_accelerations = np.array([np.median(accelerations[part_names == part]) for part in parts])
    ranks = {}
    for index, part in enumerate(parts):
        in_region = regions == regions[index]
        is_frequent = in_region & (2 * part_counts >= part_counts[in_region].max())
        limit = _MAX_ACCELERATION_RATIO * part_accelerations[is_frequent].min() + 1e-9
        oscillates = bool(part_accelerations[index] > limit)
        ranks[part] = (Region(regions[index]), oscillates, -float(part_counts[index]))
    return ranks


def _create_midpoint(layout: Layout, limbs: list[Keypoint]) -> Keypoint:
    """Return the midpoint of the first left and right pair of `limbs`, which is on the body axis."""
    pair = find_mirrored_pair([limb.part for limb in limbs])
    if pair is None or layout.id_columns.part:
        raise TrackError(
            f"the moving parts {format_names(limb.part for limb in limbs)} are limbs, not the "
            "body: select one with ",
            Option("body_part"),
        )
    left, right = (limbs[index] for index in pair)
    return replace(
        left,
        part=f"{left.part}+{right.part}",
        opposite_axes=right.axes,
        opposite_confidence_column=right.confidence_column,
    )


def _choose_per_track(
    counts: FloatArray, is_stationary: BoolArray, is_limb: BoolArray, is_requested: BoolArray
) -> IntArray:
    """Return each track's best keypoint, given `counts` [keypoints, tracks] in preference order."""
    usable_counts = counts
    for is_excluded in is_stationary, is_limb:
        remaining_counts = usable_counts * ~is_excluded[:, None]
        usable_counts = np.where(remaining_counts.any(0), remaining_counts, usable_counts)
    is_frequent = (usable_counts > 0) & (2 * usable_counts >= usable_counts.max(0))
    scores = is_frequent + 2 * (is_requested[:, None] & (counts > 0))
    return scores.argmax(0)


def _get_confident_paths(
    layout: Layout, keypoint: Keypoint, reference: Keypoint
) -> tuple[FloatArray, FloatArray]:
    """Return the offsets of `keypoint` from `reference`, and the latter's path, [samples, dims]."""
    is_confident = ~(find_low_confidence(layout, keypoint) | find_low_confidence(layout, reference))
    reference_path = reference.get_positions(layout.table)[is_confident]
    return keypoint.get_positions(layout.table)[is_confident] - reference_path, reference_path


def _is_independent(layout: Layout, keypoint: Keypoint, reference: Keypoint) -> bool:
    """Return whether `keypoint` moves relative to `reference` about as far as `reference` moves."""
    offsets, reference_path = _get_confident_paths(layout, keypoint, reference)
    return compute_spread(offsets) > 0.7 * compute_spread(reference_path)


def _is_detached(layout: Layout, keypoint: Keypoint, reference: Keypoint) -> bool:
    """Return whether `keypoint` has no anatomical name, and its distance to `reference` varies."""
    if classify_part(keypoint.part) != Region.UNKNOWN:
        return False
    offsets, reference_path = _get_confident_paths(layout, keypoint, reference)
    distance_range = compute_spread(np.linalg.norm(offsets, axis=1, keepdims=True))
    is_unbound = distance_range > 0.3 * compute_spread(reference_path)
    return is_unbound and _is_independent(layout, keypoint, reference)
