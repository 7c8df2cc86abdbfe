"""Braid: the table kalman_estimates, in metres, in a .braidz archive or a .braid directory."""

import gzip
import re
import zipfile
from pathlib import Path

import numpy as np

from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, read_text
from pursuitnet.tracks.table import Table


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    if raw_table.find_header_with("camn", "frame", "x", "y") is not None:
        raise NoTracksError("the file has Braid's 2D detections; tracks are in kalman_estimates")
    header_index = raw_table.find_header_with("obj_id", "frame", "timestamp", "x", "y", "z", "xvel")
    if header_index is None:
        return None
    table = raw_table.to_table(header_index, options)
    columns = {name.casefold(): i for i, name in enumerate(table.names)}
    table = _fill_timestamps(table, columns["timestamp"], columns["frame"])
    keypoint = Keypoint("", "", tuple(columns[axis] for axis in "xyz"))
    layout = Layout(table, options, [keypoint], "Braid", unit="m", automatic_name_pattern=r"\d+")
    layout.set_default_animal_columns([columns["obj_id"]])
    layout.set_default_time_columns(time=columns["timestamp"], frame=columns["frame"])
    if raw_table.path:
        directory = raw_table.path.parent
        layout.fps = _parse_frame_rate(_read_log(directory))
        if directory.suffix == ".braid":
            layout.export_key = directory.with_suffix("")
    return layout


def read_archive(path: Path, options: ReadOptions) -> Layout:
    """Read a .braidz archive, with the frame rate from its log."""
    with zipfile.ZipFile(path) as archive:
        estimates = RawTable.from_text(None, _read_member(archive, "kalman_estimates"))
        layout = read_table(estimates, options)
        fps = _parse_frame_rate(_read_member(archive, "textlog"))
    if layout is None:
        raise NoTracksError("the archive has no kalman_estimates, so Braid tracked nothing in 3D")
    layout.fps = fps
    layout.export_key = path.with_suffix("")
    layout.export_rank = 1
    return layout


def _parse_frame_rate(log_text: str) -> float | None:
    match = re.search(r"running at ([\d.]+) fps", log_text)
    return float(match[1]) if match else None


def _read_log(directory: Path) -> str:
    """Return the text of the log in `directory`, or "" if it has none."""
    for path in directory / "textlog.csv", directory / "textlog.csv.gz":
        if path.is_file():
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                return read_text(file)
    return ""


def _read_member(archive: zipfile.ZipFile, stem: str) -> str:
    """Return the text of the CSV file named `stem`, or "" if the archive has none."""
    for name in archive.namelist():
        if Path(name).name in (f"{stem}.csv", f"{stem}.csv.gz"):
            with archive.open(name) as file:
                return read_text(gzip.GzipFile(fileobj=file) if name.endswith(".gz") else file)
    return ""


def _fill_timestamps(table: Table, time_column: int, frame_column: int) -> Table:
    """Extrapolate the timestamps that are empty because the clock was not yet synchronised."""
    time = table.get_numbers(time_column)
    frames = table.get_numbers(frame_column)
    is_valid = np.isfinite(time + frames)
    if is_valid.all() or len(np.unique(frames[is_valid])) < 2:
        return table
    linear_fit = np.polynomial.Polynomial.fit(frames[is_valid], time[is_valid], 1)
    cells = table.cells.copy()
    cells[time_column] = np.where(is_valid, time, linear_fit(frames))
    return Table(table.names, cells)
