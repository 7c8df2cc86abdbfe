"""TRex: a CSV or NPZ file for each animal.

The column X is the head, and X#wcentroid is the centre of the body. A lost frame has `missing` set,
and an infinite or repeated position. Lengths are pixels times the video's cm_per_pixel, which is 1
unless the user has calibrated it.
"""

import re

from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import normalize_name
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row
from pursuitnet.tracks.table import Table

_PART_BY_SUFFIX = {
    "#wcentroid": "centroid",
    "#centroid": "plain centroid",
    "#pcentroid": "posture centroid",
    "": "head",
}


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    header_index = raw_table.find_header(_is_header)
    if header_index is None:
        return None
    table = raw_table.to_table(header_index, options)
    columns: dict[str, int] = {}
    for i, name in enumerate(table.names):
        columns.setdefault(normalize_name(name), i)
    confidence_column = None
    if "missing" in columns:  # convert it to a confidence, so that the lost frames are dropped
        confidence_column = table.cells.shape[1]
        cells = table.cells.assign(found=1 - table.get_numbers(columns["missing"]))
        table = Table([*table.names, "found"], cells.set_axis(range(cells.shape[1]), axis=1))
    keypoints = [
        Keypoint("", part, (columns[f"x{suffix}"], columns[f"y{suffix}"]), confidence_column)
        for suffix, part in _PART_BY_SUFFIX.items()
        if f"x{suffix}" in columns and f"y{suffix}" in columns
    ]
    unit = ""
    if "cm_per_pixel" in columns:
        unit = "px" if table.get_numbers(columns["cm_per_pixel"])[0] == 1 else "cm"
    layout = Layout(table, options, keypoints, "TRex", unit=unit, automatic_name_pattern=".+")
    layout.set_default_animal_columns([])
    layout.set_default_time_columns(time=columns.get("time"), frame=columns.get("frame"))
    if raw_table.path:  # the stem is <video>_<animal>
        layout.trial, _, layout.animal_name = raw_table.path.stem.rpartition("_")
        layout.export_key = raw_table.path.with_suffix("")
    return layout


def _is_header(row: Row) -> bool:
    return any(re.fullmatch("x#[wp]?centroid", normalize_name(cell)) for cell in row)
