"""Opening of each file type, and detection of its format. No code in a file is ever executed."""

import gzip
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from pursuitnet.core import InputError
from pursuitnet.tracks.errors import Message, NoTracksError, format_message, join_messages
from pursuitnet.tracks.formats import HDF5_READERS, TABLE_READERS, arrays, braid, generic, hdf5
from pursuitnet.tracks.formats.generic_keypoints import create_keypoint_from_options
from pursuitnet.tracks.layout import Layout
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, check_size, read_text

_MAX_REPORTED_SHEETS = 3
_UNSUPPORTED_SUFFIX_HINTS = {
    ".slp": "export an analysis file from SLEAP",
    **dict.fromkeys([".pickle", ".pkl"], "unpickling could run code"),
    **dict.fromkeys([".xls", ".ods", ".numbers"], "save it as .xlsx or CSV"),
    **dict.fromkeys(
        [".parquet", ".feather", ".json", ".nc"], "load it with pandas, and pass the DataFrame"
    ),
    **dict.fromkeys([".xml", ".c3d", ".tak", ".gpx", ".nwb", ".rds", ".rdata"], "export it as CSV"),
    **dict.fromkeys([".mp4", ".avi", ".mov", ".tif", ".png", ".jpg"], "run a tracker on it first"),
    ".zip": "extract it",
}


def detect_layout(raw_table: RawTable, options: ReadOptions) -> Layout:
    """Read `raw_table` in the first known format that matches, or else as a generic table."""
    for read_layout in TABLE_READERS:
        layout = read_layout(raw_table, options)
        if layout is not None:
            return _apply_position_options(layout)
    return generic.read_table(raw_table, options)


def read_layouts(path: Path, options: ReadOptions) -> dict[str, Layout]:
    """Return the layout of each table in a file, keyed by its worksheet's name or by "".

    A file with an unknown suffix is read as text.
    """
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIX_HINTS:
        raise InputError(f"{suffix} files cannot be read: {_UNSUPPORTED_SUFFIX_HINTS[suffix]}")
    check_size(path.stat().st_size)
    try:
        if suffix == ".xlsx":
            return _read_workbook(path, options)
        return {"": _FILE_READERS.get(suffix, _read_text_file)(path, options)}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each format's library has its own exception types
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"the file cannot be read: {cause}") from error


def _apply_position_options(layout: Layout) -> Layout:
    """Replace a known format's keypoints if the `x` and `y` options are set."""
    if layout.options.x is not None:
        layout.keypoints = [create_keypoint_from_options(layout.table.names, layout.options)]
    return layout


def _read_text_file(path: Path, options: ReadOptions) -> Layout:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        return detect_layout(RawTable.from_text(path, read_text(file)), options)


def _read_workbook(path: Path, options: ReadOptions) -> dict[str, Layout]:
    layouts = {}
    skip_reasons: list[Message] = []
    for name, cells in pd.read_excel(path, sheet_name=None, header=None, dtype=object).items():
        try:
            layouts[str(name)] = detect_layout(RawTable.from_cells(path, cells), options)
        except NoTracksError as error:
            skip_reasons.append([f"sheet {name}: ", *error.message])
    skip_reasons = skip_reasons[:_MAX_REPORTED_SHEETS]
    if not layouts:
        raise NoTracksError(*join_messages("; ", skip_reasons))
    first_layout = next(iter(layouts.values()))
    first_layout.notes += [f"skipped {format_message(reason)}" for reason in skip_reasons]
    return layouts


def _read_array_file(path: Path, options: ReadOptions) -> Layout:
    load_arrays = arrays.load_matlab if path.suffix.lower() == ".mat" else arrays.load_numpy
    dataframe = arrays.to_dataframe(load_arrays(path), options.fps)
    return detect_layout(RawTable.from_dataframe(path, dataframe), options)


def _read_hdf5_file(path: Path, options: ReadOptions) -> Layout:
    with hdf5.open_file(path) as file:
        for read_layout in HDF5_READERS:
            layout = read_layout(path, file, options)
            if layout is not None:
                return _apply_position_options(layout)
        dataframe = hdf5.read_dataframe(file)
    if dataframe is None:
        raise NoTracksError(
            "the HDF5 file is not from DeepLabCut, idtracker.ai or a SLEAP analysis"
        )
    return detect_layout(RawTable.from_dataframe(path, dataframe), options)


def _read_braid_archive(path: Path, options: ReadOptions) -> Layout:
    return _apply_position_options(braid.read_archive(path, options))


ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_FILE_READERS: dict[str, Callable[[Path, ReadOptions], Layout]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".gz"], _read_text_file),
    **dict.fromkeys([".h5", ".hdf5"], _read_hdf5_file),
    **dict.fromkeys(ARRAY_SUFFIXES, _read_array_file),
    ".braidz": _read_braid_archive,
}
SUPPORTED_SUFFIXES = (*_FILE_READERS, ".xlsx")
