"""SLEAP exports: a CSV with one row for each instance or each frame, or an HDF5 array of tracks.

With one row for each frame, a column's prefix is either the track's name, or an index such as inst0
whose track can differ in each row.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pursuitnet.tracks.formats.hdf5 import decode_strings, read_dataset
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import to_key
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row
from pursuitnet.tracks.table import FloatArray, Table

if TYPE_CHECKING:
    import h5py

_TOOL = "SLEAP"
_INSTANCE_COLUMN = re.compile(r"(?P<instance>inst\d+)\.(?P<name>.+)", re.IGNORECASE)


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    header_index = raw_table.find_header(_is_header)
    if header_index is None:
        return None
    table = raw_table.to_table(header_index, options)
    if any(_INSTANCE_COLUMN.fullmatch(name) for name in table.names):
        table = _stack_instances(table)
    columns = {name.casefold(): i for i, name in enumerate(table.names)}
    prefixes = [name[:-2] for name in table.names if name.casefold().endswith(".x")]
    keypoints = []
    for prefix in prefixes:
        key = prefix.casefold()
        animal, _, node = ("", "", prefix) if "track" in columns else prefix.rpartition(".")
        axes = (columns[f"{key}.x"], columns[f"{key}.y"])
        keypoints.append(Keypoint(animal, node, axes, columns.get(f"{key}.score")))
    layout = Layout(table, options, keypoints, _TOOL, unit="px")
    layout.set_default_animal_columns([columns["track"]] if "track" in columns else [])
    video_column = columns.get("video_path")
    has_several_videos = video_column is not None and table.cells[video_column].nunique() > 1
    if has_several_videos and not layout.id_columns.trial:
        layout.id_columns = replace(layout.id_columns, trial=[columns["video_path"]])
    if raw_table.path:
        layout.export_key = raw_table.path.with_suffix("")
    return layout


def read_hdf5(path: Path, file: "h5py.File", options: ReadOptions) -> Layout | None:
    if not {"tracks", "node_names", "track_names"} <= set(file):
        return None
    nodes = decode_strings(file["node_names"])
    positions = _read_frame_major(file["tracks"], ["track", "xy", "node", "frame"])
    scores = np.full((*positions.shape[:3], 1), np.nan)
    if "point_scores" in file:
        scores[..., 0] = _read_frame_major(file["point_scores"], ["track", "node", "frame"])
    # An untracked video has no track names, and one instance in each frame.
    animals = decode_strings(file["track_names"]) or [""]
    names: list[str] = []
    keypoints = []
    for animal in animals:
        for node in nodes:
            offset = len(names)
            keypoints.append(Keypoint(animal, node, (offset, offset + 1), offset + 2))
            names += [f"{animal}.{node}.{quantity}" for quantity in ("x", "y", "score")]
    values = np.concatenate([positions, scores], 3).reshape(len(positions), len(names))
    layout = Layout(Table.from_array(names, values), options, keypoints, _TOOL, unit="px")
    layout.set_default_animal_columns([])
    layout.set_default_time_columns()
    layout.export_key = path.with_suffix("")
    layout.export_rank = 1
    return layout


def _is_header(row: Row) -> bool:
    x_pattern = r".+\.x" if "track" in row else r".+\..+\.x"
    return "frameidx" in map(to_key, row) and any(re.fullmatch(x_pattern, cell) for cell in row)


def _stack_instances(table: Table) -> Table:
    """Convert columns such as inst0.track and inst0.head.x to one row for each instance."""
    shared_columns = {}
    instance_columns: dict[str, dict[str, int]] = {}
    for column, name in enumerate(table.names):
        match = _INSTANCE_COLUMN.fullmatch(name)
        if match:
            key = "track" if match["name"].casefold() == "track" else match["name"]
            instance_columns.setdefault(match["instance"], {})[key] = column
        else:
            shared_columns[name] = column
    blocks = []
    for columns in instance_columns.values():
        named_columns = shared_columns | columns
        block = table.cells[list(named_columns.values())].set_axis(list(named_columns), axis=1)
        blocks.append(block.dropna(how="all", subset=list(columns)))
    cells = pd.concat(blocks).sort_index(kind="stable").reset_index(drop=True)
    if "track" not in cells:
        cells["track"] = np.nan
    return Table(list(cells.columns), cells.set_axis(range(cells.shape[1]), axis=1))


def _read_frame_major(dataset: "h5py.Dataset", default_axes: list[str]) -> FloatArray:
    """Load `dataset` as [frames, tracks, nodes, ...]. Its `dims` attribute overrides `default_axes`."""
    axes = json.loads(dataset.attrs["dims"]) if "dims" in dataset.attrs else default_axes
    order = [axes.index(axis) for axis in ("frame", "track", "node", "xy") if axis in axes]
    return read_dataset(dataset).transpose(order)
