"""Extraction of the valid points from a table of any format, sorted by track and time."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np

from pursuitnet.core import require
from pursuitnet.tracks.clock import check_time_order, read_clock
from pursuitnet.tracks.errors import Option, TrackError
from pursuitnet.tracks.geodesy import get_geographic_axis
from pursuitnet.tracks.identity import resolve_identity
from pursuitnet.tracks.keypoints import find_low_confidence, select_keypoints
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import format_names, get_length_unit
from pursuitnet.tracks.recording import parse_role
from pursuitnet.tracks.table import BoolArray, FloatArray, IntArray, join_labels
from pursuitnet.tracks.track_ids import (
    assign_track_ids,
    check_single_animal,
    refine_id_columns,
    suggest_id_columns,
)

DEGREES = "degrees"  # the unit of longitudes and latitudes
_SENTINELS = (0, -1, -99, -999, -9999, -99_999, 9999, 99_999)  # trackers' values for "not found"
_MAX_COORDINATE = 1e15


@dataclass
class SourceTracks:
    """The points of one table."""

    labels: list[dict[str, str]]  # for each track, the label columns of `Recording.points`
    track_ids: IntArray  # [points], indices into `labels`
    time: FloatArray  # [points], in seconds
    position: FloatArray  # [points, dims]; longitude precedes latitude
    epoch: float | None  # the Unix time at which `time` is 0, if the file has dates
    has_confidence: bool
    unit: str = ""
    description: str = ""  # the columns that were used
    variables: dict[str, str] = field(default_factory=dict)  # see `Layout.variables`
    drop_counts: Counter[str] = field(default_factory=Counter)  # dropped points, by reason

    def select_points(self, index: IntArray | BoolArray) -> None:
        """Reorder or filter the points in place."""
        self.track_ids = self.track_ids[index]
        self.time = self.time[index]
        self.position = self.position[index]

    def drop_points(self, mask: BoolArray, reason: str) -> None:
        if mask.any():
            self.drop_counts[reason] += int(mask.sum())
            self.select_points(~mask)


def extract_tracks(layout: Layout, source: str) -> SourceTracks:
    """Extract the valid points of `layout`. `source` is the file's name within a directory, or ""."""
    clock = read_clock(layout)
    layout.id_columns = refine_id_columns(layout.table, layout.id_columns, clock.time)
    row_track_ids, identifiers = assign_track_ids(layout, clock.time)
    if not layout.id_columns.key_columns and not layout.id_columns.part:
        check_single_animal(layout, clock.time)
    track_has_name = np.array([bool(identifier["name"]) for identifier in identifiers])
    has_names = bool(track_has_name.any())
    lacks_name = ~track_has_name[row_track_ids] & has_names
    lacks_time = np.isnan(clock.time) & ~lacks_name
    check_time_order(layout, clock, row_track_ids, ~lacks_name)
    selected, notes = select_keypoints(layout, row_track_ids)
    keypoints = list(selected)
    require(
        len({len(keypoint.axes) for keypoint in keypoints}) == 1,
        "the table mixes 2D and 3D keypoints",
    )

    # Each animal in the header has a track for each identifier in the rows.
    animals = list(dict.fromkeys(keypoint.animal for keypoint in keypoints))
    labels = [
        _create_labels(layout, source, animal, identifier)
        for animal in animals
        for identifier in identifiers
    ]
    order = np.argsort([_to_natural_sort_key(label["track"]) for label in labels])
    sorted_ids = dict(zip(animals, order.argsort().reshape(len(animals), -1), strict=True))
    blocks = []
    for keypoint, rows in selected.items():
        is_usable = rows & ~lacks_name & ~lacks_time
        arrays = (
            sorted_ids[keypoint.animal][row_track_ids],
            clock.time,
            keypoint.get_positions(layout.table),
            find_low_confidence(layout, keypoint),
        )
        blocks.append([array[is_usable] for array in arrays])
    track_ids, time, position, is_low_confidence = map(np.concatenate, zip(*blocks, strict=True))
    has_confidence = any(keypoint.confidence_column is not None for keypoint in layout.keypoints)
    tracks = SourceTracks(
        [labels[index] for index in order], track_ids, time, position, clock.epoch, has_confidence
    )
    tracks.drop_counts["with no identity"] = int(lacks_name.sum())
    tracks.drop_counts["with no time"] = int(lacks_time.sum())
    _clean_points(tracks, layout, is_low_confidence, has_names)
    _set_unit_and_axes(tracks, layout, keypoints)
    tracks.variables = layout.variables
    notes.append(f"time from {clock.description}")
    if tracks.position.shape[1] == 3 and tracks.unit != DEGREES and not layout.options.vertical:
        notes.append(f"{layout.vertical} assumed to point up (vertical= selects another axis)")
    tracks.description = _describe_columns(layout, keypoints, tracks.position.shape[1], notes)
    return tracks


def _create_labels(
    layout: Layout, source: str, header_animal: str, identifier: dict[str, str]
) -> dict[str, str]:
    """Return the labels of the track with `identifier`, in the columns of `header_animal`."""
    path = PurePosixPath(source)
    trial = identifier["trial"]
    row_name = identifier["name"]
    name = join_labels(row_name, header_animal)
    track = join_labels(trial, name, identifier["tracklet"])
    role = (
        identifier["role"]
        or parse_role(header_animal)
        or parse_role(row_name)
        or parse_role(layout.animal_name)
        or parse_role(path.stem)
    )
    animal, evidence = resolve_identity(layout, source, trial, row_name, header_animal, role)
    has_file_per_animal = layout.trial or (role and not name)
    scene_source = str(path.parent) if has_file_per_animal else source
    return {
        "track": join_labels(source, track) or "0",
        "source": source,
        "trial": trial or layout.trial,
        "scene": join_labels(scene_source, layout.trial, trial),
        "name": name or layout.animal_name,
        "individual": layout.individual or (row_name if row_name != role else ""),
        "role": role,
        "animal": animal,
        "evidence": evidence.value,
    }


def _to_natural_sort_key(label: str) -> str:
    """Pad the numbers in `label` with zeros, so that track 2 sorts before track 10."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), label) + label


def _describe_columns(
    layout: Layout, keypoints: list[Keypoint], dims: int, notes: list[str]
) -> str:
    names = layout.table.names
    position_columns = (*keypoints[0].axes[:dims], *keypoints[0].opposite_axes)
    position_note = f"position from {format_names(names[i] for i in position_columns)}"
    animal_count = len({keypoint.animal for keypoint in keypoints})
    if animal_count > 1:
        position_note += f" and the columns of {animal_count - 1} more"
    notes = [position_note, *notes]
    key_columns = layout.id_columns.key_columns
    if key_columns:
        notes.append(f"identity from {format_names(names[i] for i in key_columns)}")
    description = ", ".join(notes + layout.notes)
    return f"{layout.tool}: {description}" if layout.tool else description


def _clean_points(
    tracks: SourceTracks, layout: Layout, is_low_confidence: BoolArray, has_names: bool
) -> None:
    """Drop a constant z axis and all invalid points, and sort the rest by track and time."""
    x = tracks.position[:, 0]
    is_sentinel = (x == tracks.position[:, 1]) & np.isin(x, _SENTINELS)
    if tracks.position.shape[1] > 2:
        z = tracks.position[:, 2]
        heights = z[~is_sentinel & np.isfinite(z)]
        if not len(heights) or np.ptp(heights) == 0:
            tracks.position = tracks.position[:, :2]
    is_missing = np.isnan(tracks.position).any(1)
    tracks.drop_points(is_missing, "missing")
    tracks.drop_points(is_low_confidence[~is_missing], "with low confidence")
    max_coordinate = np.abs(tracks.position).max(initial=0)
    require(
        max_coordinate < _MAX_COORDINATE,
        f"a coordinate is {max_coordinate:.3g}, and the limit is {_MAX_COORDINATE:g}",
    )
    has_restarted = _sort_by_time(tracks)
    for sentinel in np.unique(x[is_sentinel]):
        is_placeholder = _find_placeholders(tracks.track_ids, tracks.position - sentinel)
        tracks.drop_points(is_placeholder, f"at the sentinel value {sentinel:g}")
    _drop_duplicate_points(tracks, layout, has_names)
    if has_restarted.any():
        track = tracks.labels[has_restarted.argmax()]["track"]
        raise TrackError(
            f"the clock of track {track} appears to restart: sorted by time, its position jumps. ",
            *suggest_id_columns(layout),
        )


def _sort_by_time(tracks: SourceTracks) -> BoolArray:
    """Sort the points, and return a mask [tracks] of the paths that sorting made discontinuous."""
    tracks.select_points(np.argsort(tracks.track_ids, kind="stable"))
    file_length, file_max_step = _measure_paths(tracks)
    tracks.select_points(np.lexsort([tracks.time, tracks.track_ids]))
    sorted_length, sorted_max_step = _measure_paths(tracks)
    return (sorted_length > 2 * file_length) | (sorted_max_step > 5 * file_max_step)


def _measure_paths(tracks: SourceTracks) -> tuple[FloatArray, FloatArray]:
    """Return each track's path length and longest step, in the current order of the points."""
    is_same_track = np.diff(tracks.track_ids) == 0
    steps = np.linalg.norm(np.diff(tracks.position, axis=0), axis=1) * is_same_track
    lengths = np.zeros(len(tracks.labels))
    max_steps = np.zeros(len(tracks.labels))
    np.add.at(lengths, tracks.track_ids[1:], steps)
    np.maximum.at(max_steps, tracks.track_ids[1:], steps)
    return lengths, max_steps


def _drop_duplicate_points(tracks: SourceTracks, layout: Layout, has_names: bool) -> None:
    """Drop repeated points, and reject a track that has two positions at one time."""
    is_repeat = np.zeros(len(tracks.time), bool)
    is_repeat[1:] = (np.diff(tracks.track_ids) == 0) & (np.diff(tracks.time) == 0)
    is_conflict = is_repeat & (tracks.position != np.roll(tracks.position, 1, 0)).any(1)
    if is_conflict.any():
        index = is_conflict.argmax()
        track = tracks.labels[tracks.track_ids[index]]["track"]
        cause = f"track {track} has two positions at time {tracks.time[index]:g}. "
        animal_columns = layout.id_columns.animal + layout.id_columns.tracklet
        if animal_columns and not has_names:
            name = layout.table.names[animal_columns[0]]
            raise TrackError(cause, f"Column {name} is empty: track the animals, and export again")
        raise TrackError(cause, *suggest_id_columns(layout))
    tracks.drop_points(is_repeat, "duplicated")


def _find_placeholders(track_ids: IntArray, position: FloatArray) -> BoolArray:
    """Return a mask of the runs of points at the origin that are not continuous with their track.

    A run is real if it is within 3 steps of the track on one side, and no side shows a jump.
    """
    is_zero = ~position.any(axis=1)
    if not is_zero.any():
        return is_zero
    starts_run = np.r_[True, (track_ids[1:] != track_ids[:-1]) | (is_zero[1:] != is_zero[:-1])]
    starts = np.flatnonzero(starts_run & is_zero)
    ends = np.flatnonzero(np.r_[starts_run[1:], True] & is_zero)
    is_connected = np.zeros(len(starts), bool)
    has_jump = np.zeros(len(starts), bool)
    for edges, direction in (starts, -1), (ends, 1):
        neighbors = edges[:, None] + direction * np.arange(1, 7)
        in_bounds = (neighbors >= 0) & (neighbors < len(track_ids))
        neighbors = neighbors.clip(0, len(track_ids) - 1)
        is_same_track = track_ids[neighbors] == track_ids[edges, None]
        in_track = np.logical_and.accumulate(in_bounds & is_same_track, axis=1)
        steps = np.linalg.norm(np.diff(position[neighbors], axis=1), axis=2)
        is_valid_step = in_track[:, 1:] & ~is_zero[neighbors[:, 1:]] & ~is_zero[neighbors[:, :-1]]
        max_step = np.where(is_valid_step, steps, 0).max(axis=1)
        is_far = np.linalg.norm(position[neighbors[:, 0]], axis=1) > 3 * max_step
        is_connected |= in_track[:, 0] & ~is_far
        has_jump |= is_far & is_valid_step.any(axis=1)
    is_placeholder = is_zero.copy()
    is_placeholder[is_zero] = np.repeat(has_jump | ~is_connected, ends - starts + 1)
    return is_placeholder


def _set_unit_and_axes(tracks: SourceTracks, layout: Layout, keypoints: list[Keypoint]) -> None:
    """Set the unit of length, and permute the axes so that z is vertical."""
    dims = tracks.position.shape[1]
    names = [layout.table.names[i] for keypoint in keypoints for i in keypoint.axes[:dims]]
    geographic_axes = "".join(map(get_geographic_axis, names[:2]))
    if geographic_axes in ("xy", "yx"):
        tracks.unit = DEGREES
        _check_unit_option(layout, "m")  # the unit of the projected positions
        if geographic_axes == "yx":
            tracks.position[:, :2] = tracks.position[:, 1::-1].copy()
        return
    units = set(map(get_length_unit, names)) - {""}
    require(len(units) < 2, f"columns {format_names(names)} differ in unit: convert them to one")
    tracks.unit = (units.pop() if units else layout.unit) or layout.options.unit or ""
    _check_unit_option(layout, tracks.unit)
    if dims == 3:  # a cyclic permutation is a rotation, so it preserves handedness
        vertical_axis = "xyz".index(layout.options.vertical or layout.vertical)
        tracks.position = np.roll(tracks.position, 2 - vertical_axis, axis=1)


def _check_unit_option(layout: Layout, file_unit: str) -> None:
    if layout.options.unit not in (None, file_unit):
        raise TrackError(
            Option("unit", layout.options.unit or ""),
            f" is for files that give no unit, but these positions are in {file_unit}",
        )
