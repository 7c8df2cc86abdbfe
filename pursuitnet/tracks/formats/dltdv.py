"""DLTdv and Argus: one row for each frame, with no clock, and NaN for a missing point.

The file xyzpts has the 3D points. The file xypts has their pixel positions in each camera, and is
read only if there are no 3D points. Either can also be a sparse matrix: a title line, a line with
the size, and then a line with the row, column and value of each entry, counted from 1.
"""

import io
import re
from collections import Counter
from pathlib import Path

import numpy as np

from pursuitnet.core import require
from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row, check_size, read_text
from pursuitnet.tracks.table import FloatArray, Table

_TOOL = "DLTdv or Argus"
_COLUMN_NAME = re.compile(r"(?P<point>.+?)(?:_cam_?(?P<camera>\d+))?_(?P<axis>[xyz])")
_FILE_STEM = re.compile(
    r"(?P<project>.*?)[-_]?(?P<kind>spline-filtered-xyzpts|xyzpts|xypts|xyzfilt|xyzci|xyz-cis"
    r"|xyzres|offsets|spline-weights|spline-error-tolerances)"
)
_EXPORT_RANKS = {"xyzpts": 0, "xyzfilt": 1, "spline-filtered-xyzpts": 1, "xypts": 2}
_SPARSE_HEADER = re.compile(
    r"(?P<title>[^\r\n]*)[\r\n]+(?P<rows>\d+)(\.0*)?\t(?P<columns>\d+)(\.0*)?\t[\d.]+(?!\S)"
)
_SPARSE_TITLE = re.compile(r"sparse format|row\tcolumn\tentry", re.IGNORECASE)


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    path = raw_table.path
    stem_match = _FILE_STEM.fullmatch(path.stem.casefold()) if path else None
    has_intervals = raw_table.find_header(lambda row: row[0].endswith("_x+-ci")) is not None
    if has_intervals or (stem_match and stem_match["kind"] not in (*_EXPORT_RANKS, "offsets")):
        raise NoTracksError(f"the file has errors or weights from {_TOOL}; positions are in xyzpts")

    def is_header(row: Row) -> bool:
        return all(
            _COLUMN_NAME.fullmatch(cell) and (stem_match or re.match(r"pt\d", cell))
            for cell in row
            if cell
        )

    header_index = raw_table.find_header(is_header)
    sparse_header = _SPARSE_HEADER.match(raw_table.text)
    # The title is free text. Unlike a row of column names, it has no tab.
    is_sparse_name = stem_match and sparse_header and "\t" not in sparse_header["title"]
    if header_index is not None:
        table = raw_table.to_table(header_index, options)
    elif path and sparse_header and (_SPARSE_TITLE.match(raw_table.text) or is_sparse_name):
        kind = stem_match["kind"] if stem_match else ""
        table = _read_sparse_table(raw_table.text, sparse_header, path, kind)
    else:
        require(
            not _SPARSE_TITLE.match(raw_table.text),
            f"line 2 of a sparse file from {_TOOL} must have the counts of rows, columns and "
            "entries, separated by tabs",
        )
        return None
    keypoints = _parse_keypoints(table.names)
    point_counts = Counter[str]()  # by camera
    for keypoint in keypoints:
        point_counts[keypoint.part] += int(np.isfinite(table.get_numbers(keypoint.axes[0])).sum())
    if not point_counts.total():
        raise NoTracksError("the file has no digitised points")
    if options.body_part is None:  # the pixel positions of different cameras cannot be mixed
        best_camera = point_counts.most_common(1)[0][0]
        keypoints = [keypoint for keypoint in keypoints if keypoint.part == best_camera]
    layout = Layout(table, options, keypoints, _TOOL, unit="px" if keypoints[0].part else "")
    layout.set_default_animal_columns([])
    layout.set_default_time_columns()
    if stem_match and path:
        layout.export_key = path.with_name(f"{stem_match['project']}.")
        layout.export_rank = _EXPORT_RANKS.get(stem_match["kind"], 0)
    return layout


def _parse_keypoints(header: Row) -> list[Keypoint]:
    """Return a keypoint for each point and camera, with the camera as its `part`."""
    columns: dict[tuple[str, str], dict[str, int]] = {}
    for i, name in enumerate(header):
        match = _COLUMN_NAME.fullmatch(name.casefold())
        if match:
            camera = f"cam{match['camera']}" if match["camera"] else ""
            columns.setdefault((match["point"].replace(" ", "_"), camera), {})[match["axis"]] = i
    return [
        Keypoint(point, camera, tuple(indices[axis] for axis in "xyz" if axis in indices))
        for (point, camera), indices in columns.items()
    ]


def _read_sparse_table(text: str, header: re.Match[str], path: Path, kind: str) -> Table:
    """Expand a sparse file, and name its columns. `kind` is the suffix of its stem, or ""."""
    column_count = int(header["columns"])
    is_3d = kind != "xypts" if kind in _EXPORT_RANKS else "3d coord" in header["title"].casefold()
    if is_3d:
        suffixes = list("xyz")
    elif kind == "xypts":
        camera_count = 1 if column_count == 2 else _count_cameras(path, column_count)
        suffixes = [f"cam{i + 1}_{axis}" for i in range(camera_count) for axis in "xy"]
    else:
        raise NoTracksError(f"the sparse file from {_TOOL} is named neither xyzpts nor xypts")
    require(
        column_count and column_count % len(suffixes) == 0,
        f"expected a multiple of {len(suffixes)} columns in the sparse file, got {column_count}",
    )
    values = _expand_entries(text[header.end() :], int(header["rows"]), column_count)
    points = values.reshape(len(values), -1, 3 if is_3d else 2)
    points[np.isnan(points) & np.isfinite(points).any(2, keepdims=True)] = 0  # zeros are omitted
    point_count = column_count // len(suffixes)
    names = [f"pt{i + 1}_{suffix}" for i in range(point_count) for suffix in suffixes]
    return Table.from_array(names, values)


def _expand_entries(text: str, row_count: int, column_count: int) -> FloatArray:
    """Return the matrix [rows, columns] of the entries in `text`, with NaN for the others."""
    if not text.strip():
        raise NoTracksError("the file has no digitised points")
    check_size(8 * row_count * column_count)
    entries = np.loadtxt(io.StringIO(text, newline=None), ndmin=2)
    indices = entries[:, :2].astype(np.intp) - 1
    require(
        entries.shape[1] == 3 and ((indices >= 0) & (indices < (row_count, column_count))).all(),
        f"each entry of the sparse file must be a row from 1 to {row_count}, a column from 1 to "
        f"{column_count}, and a value",
    )
    values = np.full((row_count, column_count), np.nan)
    values[indices[:, 0], indices[:, 1]] = entries[:, 2]
    return values


def _count_cameras(path: Path, column_count: int) -> int:
    """Return the camera count of the sparse xypts file at `path`, from the size of its xyzpts."""
    path_3d = path.with_name(re.sub(r"(?i)xypts(?=\.\w+$)", "xyzpts", path.name))
    if path_3d.is_file():
        with path_3d.open("rb") as file:
            header = _SPARSE_HEADER.match(read_text(file))
        if header and 0 < 2 * int(header["columns"]) <= 3 * column_count:
            return 3 * column_count // (2 * int(header["columns"]))
    raise NoTracksError(
        f"the sparse file does not give its number of cameras: keep {path_3d.name} beside it"
    )
