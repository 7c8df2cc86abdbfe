"""idtracker.ai: centroids in pixels, as columns x1, y1, x2 ... or one array, with NaN for missing.

A session saves its trajectories in several formats and processing stages. The last stage is read.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pursuitnet.tracks.formats.hdf5 import decode_strings, read_dataset
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row
from pursuitnet.tracks.table import Table

if TYPE_CHECKING:
    import h5py

_TOOL = "idtracker.ai"
# In order of preference.
_STAGES = ("validated", "without_gaps", "trajectories_wo_gaps", "trajectories", "with_gaps")
_TIDY_HEADER = ["frame", "time", "individual", "x", "y", "probability"]


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    path = raw_table.path or Path()
    is_session_file = path.name == "trajectories.csv" or path.name.endswith(".trajectories.csv")
    tidy_header_index = raw_table.find_header(lambda row: row == _TIDY_HEADER)
    if tidy_header_index is not None:
        return _read_tidy_table(raw_table.to_table(tidy_header_index, options), path, options)

    def is_header(row: Row) -> bool:
        names = [cell.lstrip("# ") for cell in row if cell]
        has_time = names[0] == "seconds" or (is_session_file and names[0] == "time")
        if not (has_time or is_session_file) or len(names) < 2:
            return False
        position_names = names[1:] if has_time else names
        return position_names == _create_column_names(len(names) // 2)

    header_index = raw_table.find_header(is_header)
    if header_index is None:
        return None
    header = [cell.lstrip("# ") for cell in raw_table.rows[header_index]]
    table = raw_table.to_table(header_index, options, header)
    x_columns = [i for i, name in enumerate(table.names) if name.startswith(("x", "X"))]
    attributes = _read_attributes(path.with_name("attributes.json")) if is_session_file else {}
    animals = attributes.get("identities_labels") or range(1, len(x_columns) + 1)
    keypoints = [
        Keypoint(str(animal), "", (i, i + 1)) for animal, i in zip(animals, x_columns, strict=True)
    ]
    fps = attributes.get("frames_per_second")
    layout = _create_layout(table, options, keypoints, fps)
    if is_session_file:  # the stage is the name of the directory or, in version 4, of the file
        stage_path = path.parent if path.stem == "trajectories" else path.with_suffix("")
        _set_export_rank(layout, stage_path, format_rank=0)
    return layout


def read_hdf5(path: Path, file: "h5py.File", options: ReadOptions) -> Layout | None:
    if "trajectories" not in file or "frames_per_second" not in file.attrs:
        return None
    positions = read_dataset(file["trajectories"])  # [frames, animals, 2]
    animal_count = positions.shape[1]
    animals = decode_strings(file.attrs.get("identities_labels", range(1, animal_count + 1)))
    keypoints = [Keypoint(animal, "", (2 * i, 2 * i + 1)) for i, animal in enumerate(animals)]
    names = _create_column_names(animal_count)
    table = Table.from_array(names, positions.reshape(len(positions), -1))
    fps = float(file.attrs["frames_per_second"])
    layout = _create_layout(table, options, keypoints, fps)
    _set_export_rank(layout, path, format_rank=1)
    return layout


def _read_tidy_table(table: Table, path: Path, options: ReadOptions) -> Layout:
    """Read one row for each frame and individual. `probability` rates the identity, not x and y."""
    is_session_file = path.stem.endswith("_tidy")
    attributes = _read_attributes(path.with_name("attributes_tidy.json")) if is_session_file else {}
    labels = [str(label) for label in attributes.get("identities_labels") or ()]
    if not all(map(str.isdecimal, labels)):  # the user has named the individuals
        names = {str(index): label for index, label in enumerate(labels)}
        cells = table.cells.copy()
        cells[2] = cells[2].replace(names)
        table = Table(table.names, cells)
    unit = "px" if is_session_file else ""
    fps = attributes.get("frames_per_second")
    layout = _create_layout(table, options, [Keypoint("", "", (3, 4))], fps, unit)
    # If the video has no frame rate, the time column repeats the frame number.
    has_times = not np.array_equal(table.get_numbers(0), table.get_numbers(1))
    layout.set_default_time_columns(time=1 if has_times else None, frame=0)
    if is_session_file:
        _set_export_rank(layout, path.with_stem(path.stem.removesuffix("_tidy")), format_rank=2)
    return layout


def _create_layout(
    table: Table,
    options: ReadOptions,
    keypoints: list[Keypoint],
    fps: float | None,
    unit: str = "px",
) -> Layout:
    return Layout(
        table, options, keypoints, _TOOL, fps=fps, unit=unit, automatic_name_pattern=r"\d+"
    )


def _read_attributes(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _create_column_names(animal_count: int) -> Row:
    return [f"{axis}{i + 1}" for i in range(animal_count) for axis in "xy"]


def _set_export_rank(layout: Layout, stage_path: Path, format_rank: int) -> None:
    """Rank `layout` within its session. `stage_path` is the file, or the directory of CSV files."""
    stage = stage_path.stem.removesuffix("_csv")
    if stage in _STAGES:
        parent = stage_path.parent
        layout.export_key = parent.parent if parent.name.startswith("trajectories") else parent
        layout.export_rank = 3 * _STAGES.index(stage) + format_rank
