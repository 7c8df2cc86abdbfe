"""OptiTrack Motive CSV: a row of settings, then rows of each column's type, name and quantity.

A rigid body is an animal, and its markers are ignored. Markers named `asset:marker` are the body
parts of an asset that has no rigid body. An unlabelled marker is a track of its own if it moves.
The y axis is vertical by default, but an export can use any convention, and does not record it.
"""

import numpy as np

from pursuitnet.tracks.errors import NoTracksError, Option, TrackError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import LENGTH_UNITS, to_key
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, pad_row
from pursuitnet.tracks.table import Table

_MARKER_TYPES = ("bone", "marker", "rigid body marker", "bone marker")  # in order of preference


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    rows = raw_table.rows
    settings_index = next(
        (i for i, row in enumerate(rows) if row and to_key(row[0]) == "formatversion"), None
    )
    header_index = raw_table.find_header(lambda row: row[0] == "frame" and "x" in row)
    if settings_index is None or header_index is None:
        return None
    setting_cells = [cell.casefold() for cell in rows[settings_index]]
    settings = dict(zip(setting_cells[::2], setting_cells[1::2], strict=False))
    header = rows[header_index]
    upper_rows = [
        pad_row(row, len(header)) for row in rows[settings_index + 1 : header_index] if any(row)
    ]
    column_types = upper_rows[0]
    assets = upper_rows[1]
    quantities = upper_rows[-1]
    names = list(header)
    candidates: dict[str, dict[str, list[Keypoint]]] = {}  # by animal, then column type
    rotation_axes = []
    for i, name in enumerate(header):
        if i > 1:  # after the frame and the time
            names[i] = ".".join(filter(None, (assets[i], quantities[i], name)))
        if name.casefold() == "x" and quantities[i].casefold() == "rotation":
            rotation_axes.append((i, i + 1, i + 2))
        if name.casefold() == "x" and quantities[i].casefold() == "position":
            is_unlabeled = assets[i].casefold().startswith("unlabeled")
            animal, _, part = (assets[i], "", "") if is_unlabeled else assets[i].partition(":")
            keypoint = Keypoint(animal, part, (i, i + 1, i + 2), may_be_landmark=is_unlabeled)
            by_type = candidates.setdefault(animal, {})
            by_type.setdefault(column_types[i].casefold(), []).append(keypoint)
    keypoints = _filter_keypoints(candidates, prefer_markers=bool(options.body_part))
    if not keypoints:
        raise NoTracksError("the Motive file has no position columns")
    unit = LENGTH_UNITS.get(settings.get("length units", ""), "")
    table = raw_table.to_table(header_index, options, names)
    if options.vertical is None and options.x is None:
        _check_default_vertical(table, [keypoint.axes for keypoint in keypoints], rotation_axes)
    layout = Layout(table, options, keypoints, "Motive", unit=unit, vertical="y", has_markers=True)
    layout.set_default_animal_columns([])
    layout.set_default_time_columns(time=1, frame=0)
    return layout


def _filter_keypoints(
    candidates: dict[str, dict[str, list[Keypoint]]], prefer_markers: bool
) -> list[Keypoint]:
    """Return each animal's keypoints of the most preferred column type."""
    types = (*_MARKER_TYPES, "rigid body") if prefer_markers else ("rigid body", *_MARKER_TYPES)
    keypoints = []
    for by_type in candidates.values():
        keypoints += next((by_type[name] for name in types if name in by_type), [])
    return keypoints


def _check_default_vertical(
    table: Table, position_axes: list[tuple[int, ...]], rotation_axes: list[tuple[int, int, int]]
) -> None:
    """Reject the default of y up if the motion is flat in z, or the rotation is mostly about z."""
    _, y_range, z_range = _measure_ranges(table, position_axes)
    *other_rotations, z_rotation = _measure_ranges(table, list(rotation_axes))
    if y_range > 2 * z_range or z_rotation > max(3 * max(other_rotations), 0.1):
        raise TrackError(
            "Motive does not record which axis points up, and the motion suggests z rather than "
            "its default, y: set ",
            *(Option("vertical", "z"), " or ", Option("vertical", "y")),
        )


def _measure_ranges(table: Table, column_sets: list[tuple[int, ...]]) -> list[float]:
    """Return for x, y and z the largest range, without outliers, in any of `column_sets`."""
    ranges = np.zeros(3)
    for columns in column_sets:
        values = table.get_positions(columns)
        values = values[np.isfinite(values).all(1)]
        if len(values):
            ranges = np.maximum(ranges, np.ptp(np.quantile(values, [0.05, 0.95], axis=0), axis=0))
    return [float(value) for value in ranges]
