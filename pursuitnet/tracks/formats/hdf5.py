"""Access to HDF5 files, and to the numeric DataFrames that pandas saves in them for DeepLabCut.

pandas and PyTables unpickle arbitrary objects from a file. This module reads it with h5py alone,
and unpickles the column names with a loader that permits no class or function.
"""

import io
import pickle
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from pursuitnet.core import InputError
from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.raw_table import check_size

if TYPE_CHECKING:
    import h5py


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler of built-in containers, strings and numbers only."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise InputError(
            f"the file has a pickled {module}.{name}, which could run code: export it as CSV"
        )


def open_file(path: Path) -> "h5py.File":
    """Open an HDF5 file for reading.

    Raises:
        NoTracksError: h5py is not installed. The other files of a directory are still read, such
            as the CSV that DeepLabCut writes beside each HDF5 file.
    """
    try:
        import h5py
    except ModuleNotFoundError as error:
        raise NoTracksError(
            "reading HDF5 requires h5py, which is not installed and has no build for Python 3.15: "
            "use Python 3.14, or export the tracks as CSV"
        ) from error
    return h5py.File(path, "r")


def read_dataset(dataset: "h5py.Dataset") -> np.ndarray:
    """Load `dataset`, after checking its uncompressed size."""
    check_size(dataset.nbytes)
    return dataset[()]


def decode_strings(values: Iterable[object]) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def read_dataframe(file: "h5py.File") -> pd.DataFrame | None:
    """Return the file's only DataFrame, in pandas' table or fixed format, if it is numeric."""
    groups = [group for group in file.values() if "pandas_type" in group.attrs]
    if len(groups) != 1:
        return None
    group = groups[0]
    blocks = []  # (column labels, values [rows, columns])
    if "table" in group:
        records = read_dataset(group["table"])
        for field in (records.dtype.names or ())[1:]:
            pickled_labels = group["table"].attrs[f"{field}_kind"]
            labels = _RestrictedUnpickler(io.BytesIO(pickled_labels)).load()
            blocks.append((labels, records[field].reshape(len(records), -1)))
        index = records["index"]
    elif "axis1" in group:
        for i in range(group.attrs["nblocks"]):
            labels = _read_column_labels(group, f"block{i}_items")
            blocks.append((labels, read_dataset(group[f"block{i}_values"])))
        index = read_dataset(group["axis1"])
    else:
        return None
    if any(array.dtype.kind not in "fiub" for array in (index, *(values for _, values in blocks))):
        return None
    dataframe = pd.concat(
        [pd.DataFrame(values, index, pd.Index(labels)) for labels, values in blocks], axis=1
    )
    if dataframe.columns.nlevels > 2:
        upper_levels = ["scorer", "individuals"][: dataframe.columns.nlevels - 2]
        dataframe.columns.names = [*upper_levels, "bodyparts", "coords"]
    return dataframe


def _read_column_labels(group: "h5py.Group", key: str) -> list[Hashable]:
    """Return the labels of a block in the fixed format: strings, or tuples for a MultiIndex."""
    if key in group:
        return list(decode_strings(group[key][()]))
    levels = []
    for i in range(group.attrs[f"{key}_nlevels"]):
        level_values = decode_strings(group[f"{key}_level{i}"][()])
        levels.append([level_values[code] for code in group[f"{key}_label{i}"][()]])
    return list(zip(*levels, strict=True))
