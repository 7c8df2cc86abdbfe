"""NumPy and MATLAB files, and conversion of their arrays to a DataFrame."""

from pathlib import Path

import numpy as np
import pandas as pd

from pursuitnet.core import require
from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.formats.generic_keypoints import ANIMAL_SEPARATOR, find_coordinate_sets
from pursuitnet.tracks.names import format_names
from pursuitnet.tracks.table import FloatArray


def load_numpy(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays of an .npz file by name, or that of an .npy file under the name ""."""
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"": content}
        with content:
            return dict(content)
    except ValueError as error:
        if "pickle" not in str(error):  # NumPy has no specific exception type for this
            raise
        raise NoTracksError(
            "the file has pickled objects, and unpickling could run code. From idtracker.ai, use "
            "trajectories.h5 or its CSV"
        ) from error


def load_matlab(path: Path) -> dict[str, np.ndarray]:
    """Return the numeric variables of a .mat file, or the numeric fields of its only struct."""
    from scipy.io import loadmat

    try:
        content = loadmat(path, simplify_cells=True)
    except NotImplementedError as error:
        raise NoTracksError("MATLAB's -v7.3 files cannot be read: save it with -v7") from error
    variables = {name: value for name, value in content.items() if not name.startswith("__")}
    first_value = next(iter(variables.values()), None)
    if len(variables) == 1 and isinstance(first_value, dict):
        variables = first_value
    arrays = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
    }
    if not arrays:
        raise NoTracksError(
            "the file has no numeric array; MATLAB's cells, tables and struct arrays cannot be read"
        )
    for name, array in arrays.items():
        require(
            array.ndim < 3 or array.shape[1] not in (2, 3) or array.shape[2] not in (2, 3),
            f"{name} has shape {list(array.shape)}, so either of its last two axes could index the "
            "animals: save x and y separately, each as [frames, animals]",
        )
    return arrays


def to_dataframe(arrays: dict[str, np.ndarray], fps: float | None) -> pd.DataFrame:
    """Combine named 1D columns, an array of positions, or both, into one DataFrame."""
    matrices = {name: a for name, a in arrays.items() if a.ndim > 1 or a.dtype.names}
    matrix_axes = next(iter(find_coordinate_sets(tuple(matrices))), None)
    if matrix_axes:  # one matrix [frames, animals] for each coordinate
        matrices = {"": np.stack([list(matrices.values())[i] for i in matrix_axes], -1)}
    columns = {name: a for name, a in arrays.items() if a.ndim == 1 and name not in matrices}
    column_axes = next(iter(find_coordinate_sets(tuple(columns))), None)
    if column_axes:
        x_values = list(columns.values())[column_axes[0]]
        dataframe = pd.DataFrame(index=range(len(x_values)))
    elif len(matrices) == 1:
        (matrix,) = matrices.values()
        dataframe = pd.DataFrame(matrix) if matrix.dtype.names else _label_positions(matrix, fps)
    elif matrices:
        raise NoTracksError(
            f"any of the arrays {format_names(matrices)} could be the positions: save only one"
        )
    else:
        dataframe = pd.DataFrame(index=range(max(map(len, columns.values()), default=0)))
    if np.size(arrays.get("cm_per_pixel", ())) == 1:  # TRex's calibration
        dataframe["cm_per_pixel"] = arrays["cm_per_pixel"].item()
    return dataframe.assign(
        **{name: a for name, a in columns.items() if name and len(a) == len(dataframe)}
    )


def _label_positions(array: FloatArray, fps: float | None) -> pd.DataFrame:
    """Name the columns of [frames, dims], [frames, 1 + dims] or an array with an animal axis."""
    if array.ndim == 2:
        row_count, column_count = array.shape
        if column_count in (3, 4) and row_count > 1:
            clock_name = _infer_clock_name(array[:, 0], fps)
            if clock_name:
                return pd.DataFrame(array, columns=[clock_name, *"xyz"][:column_count])
        if row_count in (2, 3) and column_count > 4:
            return _label_positions(array.T, fps)
        if column_count > 3:
            return pd.DataFrame(array)  # the user can select its columns by index
    if not (array.ndim in (2, 3) and array.shape[-1] in (2, 3) and array.size):
        raise NoTracksError(
            f"an array must be [frames, dims] or [frames, animals, dims], got {list(array.shape)}"
        )
    array = array.reshape(len(array), -1, array.shape[-1])
    # The time axis is the one along which the positions change least.
    if _compute_median_step(array, axis=1) < _compute_median_step(array, axis=0):
        array = array.swapaxes(0, 1)
    _, animal_count, dims = array.shape
    # Explicit animal names keep two animals from being read as the corners of a bounding box.
    names = [f"{i}{ANIMAL_SEPARATOR}{axis}" for i in range(animal_count) for axis in "xyz"[:dims]]
    return pd.DataFrame(array.reshape(len(array), -1), columns=names)


def _infer_clock_name(values: FloatArray, fps: float | None) -> str:
    """Return a column name for `values` if they are frame numbers or times, or else ""."""
    steps = np.diff(values)
    is_uniform = steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3) and len(steps) > 3
    if fps and is_uniform and (values % 1 == 0).all() and steps[0] == 1:
        return "frame"
    is_plausible = np.allclose(steps, 1 / fps, rtol=0.05) if fps else (steps > 0).all()
    return "time (s)" if is_uniform or is_plausible else ""


def _compute_median_step(positions: FloatArray, axis: int) -> float:
    """Return the median non-zero distance between neighbours along `axis`, or infinity."""
    steps = np.linalg.norm(np.diff(positions, axis=axis), axis=2)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf
