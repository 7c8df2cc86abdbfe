"""The time of each row of a table, in seconds. Inconsistent clocks are rejected, never sorted."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pursuitnet.core import InputError, require
from pursuitnet.tracks.errors import Option, TrackError
from pursuitnet.tracks.layout import Layout
from pursuitnet.tracks.names import (
    SECONDS_PER_UNIT,
    format_names,
    get_time_unit,
    suggest_columns,
    to_key,
)
from pursuitnet.tracks.table import BoolArray, FloatArray, IntArray, Table
from pursuitnet.tracks.track_ids import check_single_animal


class Clock(NamedTuple):
    """The times of a table's rows."""

    time: FloatArray  # [rows], in seconds
    description: str  # the source of `time`, for the notes
    epoch: float | None = None  # the Unix time at which `time` is 0, if the file has dates
    frame_column: int | None = None  # frame numbers whose order `time` must match


def read_clock(layout: Layout) -> Clock:
    """Read the times from a time column, or else from frame numbers or the row order.

    The file's times take precedence over its frame rate, and both over the `fps` option.
    """
    table = layout.table
    fps = layout.fps or layout.options.fps
    frame_column = layout.frame_column
    if layout.time_columns:
        time_column = layout.time_columns[0]
        values, unit, epoch = _merge_time_columns(table, layout.time_columns)
        distinct = np.unique(values[np.isfinite(values)])
        unit = unit or _infer_unix_time_unit(distinct)
        if not unit and fps and len(distinct) > 1 and (distinct % 1 == 0).all():
            if frame_column is None:
                _check_consecutive_frames(table, time_column, distinct)
                frame_column = time_column
        elif unit in ("frame", "frames"):
            frame_column = time_column
        elif len(distinct) > 1 or (len(distinct) == 1 and _is_constant_time_valid(layout)):
            return _create_clock(layout, values, unit, epoch)
    if not fps:
        raise TrackError(
            "the table has no times in seconds and no frame rate: set ",
            Option("fps"),
            ", or select a time column with ",
            Option("time"),
        )
    rate = f"at {fps:g}/s" + (" (the file's frame rate)" if layout.fps else "")
    if frame_column is not None:
        return Clock(table.get_numbers(frame_column) / fps, f"{table.names[frame_column]} {rate}")
    return Clock(_infer_frames_from_rows(layout) / fps, f"row order {rate}")


def check_time_order(layout: Layout, clock: Clock, track_ids: IntArray, mask: BoolArray) -> None:
    """Check that time does not decrease with the frame number, in each track's rows in `mask`."""
    if clock.frame_column is None:
        return
    table = layout.table
    frames = table.get_numbers(clock.frame_column)
    rows = np.flatnonzero(np.isfinite(frames + clock.time) & mask)
    rows = rows[np.lexsort([clock.time[rows], frames[rows], track_ids[rows]])]
    decreases = (np.diff(clock.time[rows]) < 0) & (np.diff(track_ids[rows]) == 0)
    if decreases.any():
        file_row = table.cells.index[rows[decreases.argmax() + 1]]
        raise TrackError(
            f"columns {table.names[layout.time_columns[0]]} and {table.names[clock.frame_column]} "
            f"disagree in order at row {file_row}. Use the frames with ",
            *suggest_columns(table.names, {"frame": clock.frame_column}),
            " and ",
            Option("fps"),
            ", or the times with ",
            Option("time"),
            ". If a column identifies trials, select it with ",
            Option("trial_column"),
        )


def _create_clock(layout: Layout, values: FloatArray, unit: str, epoch: float | None) -> Clock:
    """Convert the `values` of the time column from `unit` to seconds."""
    name = layout.table.names[layout.time_columns[0]]
    if unit and unit not in SECONDS_PER_UNIT and ":" not in unit:
        raise TrackError(
            f"column {name} has an unknown unit, {unit!r}: use s, ms, min or h, or select a frame "
            "column with ",
            Option("frame"),
        )
    time = values * SECONDS_PER_UNIT.get(unit, 1)
    if layout.frame_column is not None:
        time = _restore_times_from_frames(time, layout.table.get_numbers(layout.frame_column))
    description = f"{name} (fps is ignored)" if layout.options.fps else name
    return Clock(time, description, epoch, None if layout.options.time else layout.frame_column)


def _infer_unix_time_unit(sorted_times: FloatArray) -> str:
    """Infer the unit of Unix times from their magnitude. Return "" for any other times."""
    if len(sorted_times) == 0 or sorted_times[0] <= 1e11:
        return ""
    if sorted_times[0] < 1e14:
        return "ms"
    return "us" if sorted_times[0] < 1e17 else "ns"


def _check_consecutive_frames(table: Table, column: int, sorted_values: FloatArray) -> None:
    """Check that integer times with no unit have a step of 1, as frame numbers do."""
    if np.diff(sorted_values).min() != 1:
        raise TrackError(
            f"column {table.names[column]} could count frames, seconds or milliseconds: use ",
            *suggest_columns(table.names, {"frame": column}),
            " for frames, or add the unit to its name",
        )


def _is_constant_time_valid(layout: Layout) -> bool:
    """Return whether a constant time column is a clock, and not a setting such as exposure_time."""
    if layout.frame_column is not None:
        return False
    has_fps = bool(layout.fps or layout.options.fps)
    is_single_track = len(layout.table) > 2 and not layout.id_columns.key_columns
    return not (has_fps and is_single_track and layout.options.time is None)


def _merge_time_columns(table: Table, columns: list[int]) -> tuple[FloatArray, str, float | None]:
    """Return the times, unit and epoch of `columns`, which must agree wherever they overlap."""
    units = [
        "s" if _is_time_text(table.cells[column]) else get_time_unit(table.names[column])
        for column in columns
    ]
    parsed = [_parse_time_column(table, column) for column in columns]
    first_values, epoch = parsed[0]
    if len(columns) == 1:
        return first_values, units[0], epoch
    scales = [SECONDS_PER_UNIT.get(unit, 1) for unit in units]
    seconds = np.array([values * scale for (values, _), scale in zip(parsed, scales, strict=True)])
    latest = np.fmax.reduce(seconds)
    if (latest - np.fmin.reduce(seconds) > 1e-3).any():
        names = format_names(table.names[column] for column in columns)
        raise TrackError(
            f"the time is ambiguous: columns {names} disagree. Select one with ",
            *suggest_columns(table.names, *({"time": column} for column in columns)),
            "; if each belongs to a different animal, save the animals in separate files",
        )
    return latest / scales[0], units[0], epoch


def _restore_times_from_frames(time: FloatArray, frames: FloatArray) -> FloatArray:
    """Replace times that are rounded so coarsely that frames share them, if they are linear."""
    is_valid = np.isfinite(time + frames)
    frame_times = time[is_valid][np.unique(frames[is_valid], return_index=True)[1]]
    if len(np.unique(frame_times)) == len(frame_times):
        return time
    fitted = np.polynomial.Polynomial.fit(frames[is_valid], time[is_valid], 1)(frames)
    resolution = np.diff(np.unique(time[np.isfinite(time)])).min()
    is_linear = np.abs(fitted - time)[is_valid].max() <= 0.75 * resolution
    return np.asarray(fitted) if is_linear else time


def _infer_frames_from_rows(layout: Layout) -> FloatArray:
    """Number each track's rows as frames, unless an unrecognised column appears to be a clock."""
    table = layout.table
    key_columns = layout.id_columns.key_columns + layout.id_columns.part
    file_rows = table.cells.index.to_numpy()
    track_ids = table.get_codes(key_columns)
    if key_columns:
        frames = pd.Series(file_rows).groupby(track_ids).cumcount().to_numpy()
    else:
        check_single_animal(layout)
        is_double_spaced = (np.diff(file_rows) == 2).all()  # otherwise a blank row is a gap
        frames = (file_rows - file_rows[0]) // (2 if is_double_spaced else 1)
    for column in layout.get_unassigned_generic_columns(key_columns):
        cells = table.cells[column]
        if _is_time_text(cells) and cells.nunique() >= len(table) / 20:
            raise TrackError(
                f"column {table.names[column]} may be the time: select it with ",
                *suggest_columns(table.names, {"time": column}),
                ", or remove it",
            )
        if _is_likely_frame_column(cells, frames, track_ids):
            raise TrackError(
                f"column {table.names[column] or column} may count frames, and differs from the "
                "row order: select it with ",
                *suggest_columns(table.names, {"frame": column}),
                ", or remove it",
            )
    return frames.astype(float)


def _is_likely_frame_column(cells: pd.Series, row_frames: IntArray, track_ids: IntArray) -> bool:
    """Return whether `cells` usually increases by 1 along a track, but is not a row counter."""
    if not pd.api.types.is_integer_dtype(cells) or len(cells) < 3:
        return False
    values = cells.to_numpy()
    order = np.argsort(track_ids, kind="stable")
    steps = np.diff(values[order])[np.diff(track_ids[order]) == 0]
    is_row_counter = np.ptp(values - row_frames) == 0 or (np.diff(values) == 1).all()
    return bool(len(steps) and steps.min() > 0 and np.median(steps) == 1 and not is_row_counter)


def _is_time_text(cells: pd.Series) -> bool:
    """Return whether `cells` holds text such as 12:00:01, whose format determines the unit."""
    if pd.api.types.is_numeric_dtype(cells):
        return False
    return any(":" in str(cell) for cell in cells.dropna().iloc[:1])


def _parse_time_column(table: Table, column: int) -> tuple[FloatArray, float | None]:
    """Return numbers unchanged, or h:mm:ss and ISO dates as seconds; and the epoch of dates."""
    cells = table.cells[column]
    if not _is_time_text(cells):
        return table.get_numbers(column), None
    texts = cells.dropna().astype(str).str.strip().str.replace(",", ".")
    is_in_hours = get_time_unit(table.names[column]) in ("h", "h:mm", "hh:mm")
    if is_in_hours and texts.iloc[0].count(":") == 1:
        texts += ":00"
    texts = _prepend_dates(table, texts)
    first_text = texts.iloc[0]
    epoch = None
    try:
        if "-" in first_text:
            timestamps = pd.to_datetime(texts, format="ISO8601", utc=True)
            time = (timestamps - timestamps.min()).dt.total_seconds()
            epoch = timestamps.min().timestamp()
        elif first_text.count(":") == 1:
            time = _unwrap_times(pd.to_timedelta("0:" + texts).dt.total_seconds(), period=3600)
        else:
            time = _unwrap_times(pd.to_timedelta(texts).dt.total_seconds(), period=86_400)
    except ValueError as error:
        raise InputError(
            f"column {table.names[column]} must hold seconds, h:mm:ss or ISO dates, got values "
            f"such as {first_text!r}"
        ) from error
    return time.reindex(cells.index).to_numpy(float), epoch


def _prepend_dates(table: Table, times: pd.Series) -> pd.Series:
    """Prefix times of day with the table's date column, if that has more than one date."""
    columns = [i for i, name in enumerate(table.names) if to_key(name).endswith("date")]
    if not columns or table.cells[columns[0]].nunique() <= 1 or "-" in times.iloc[0]:
        return times
    dates = table.cells[columns[0]].dropna().astype(str).str.strip().str[:10]
    require(
        dates.str.fullmatch(r"\d{4}[-/]\d\d?[-/]\d\d?").all(),
        f"dates such as {dates.iloc[0]!r} could start with the day or the month: write them as "
        "2024-12-31",
    )
    return (dates.str.replace("/", "-") + " " + times).dropna()


def _unwrap_times(time: pd.Series, period: float) -> pd.Series:
    """Add `period` to the times after a rollover, such as midnight or the full hour of mm:ss."""
    distinct = np.unique(time)
    gaps = np.diff(distinct, append=distinct[-1])
    typical_gap = np.quantile(gaps[:-1], 0.5, method="lower") if len(distinct) > 2 else 0
    last_wrapped_time = distinct[gaps.argmax()]
    rollover_gap = distinct[0] + period - distinct[-1]
    is_continuous = distinct[-1] < period and rollover_gap < max(period / 1000, 3 * typical_gap)
    wraps = is_continuous and gaps.max() > period / 100 and time.iloc[0] > last_wrapped_time
    return time + period * (wraps & (time <= last_wrapped_time))
