"""Splitting of tracks into continuous segments, and of segments into fixed-length flights."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline
from scipy.ndimage import median_filter

from pursuitnet.core import require
from pursuitnet.tracks.errors import Option, TrackError
from pursuitnet.tracks.recording import Recording
from pursuitnet.tracks.table import BoolArray, FloatArray

# A gap that is within either limit is interpolated.
_MAX_GAP_FRAMES = 2
_MAX_GAP_SECONDS = 0.1
_JUMP_SPEED_RATIO = 6.0  # relative to both the local and the track's median speed
_MAX_UPSAMPLING = 2.5  # above this factor, most resampled frames would be interpolated


@dataclass(frozen=True)
class Segment:
    """Consecutive samples of one track, with no long gap or jump."""

    track: str
    animal: str
    time: FloatArray  # [samples], in seconds
    position: FloatArray  # [samples, dims]
    interval: float  # the track's typical sampling interval, in seconds

    def interpolate(self, times: FloatArray) -> FloatArray:
        """Interpolate the position at `times` (s) with a cubic spline. Return [times, dims]."""
        degree = 3 if len(self.time) > 3 else 1
        spline = make_interp_spline(self.time - self.time[0], self.position, degree)
        return np.asarray(spline(times - self.time[0]))

    def resample(self, frame_rate: float) -> FloatArray:
        """Return the positions [frames, dims] at `frame_rate` frames/s, from the first sample."""
        frame_count = int((self.time[-1] - self.time[0]) * frame_rate + 1e-3) + 1
        return self.interpolate(self.time[0] + np.arange(frame_count) / frame_rate)


def split_segments(
    recording: Recording, split_counts: Counter[str] | None = None
) -> Iterator[Segment]:
    """Split each track at its long gaps and jumps, and drop isolated points.

    Args:
        recording: The tracks.
        split_counts: If given, its "gaps" and "jumps" are incremented for each split.

    Yields:
        The segments, in order of track and time. Each has at least two samples.
    """
    points = recording.points
    all_times = points["time"].to_numpy()
    all_positions = points[recording.axes].to_numpy()
    animals = points["animal"].to_numpy()
    for track, rows in points.groupby("track", sort=False).indices.items():
        if len(rows) < 2:
            continue
        time_steps = np.diff(all_times[rows])
        median_step = np.quantile(time_steps, 0.5, method="lower")
        interval = float(time_steps[time_steps < 1.5 * median_step].mean())
        # A late timestamp, just before the next one, would make the spline overshoot.
        kept_rows = rows[np.r_[time_steps > 0.3 * median_step, True]]
        time = all_times[kept_rows]
        position = all_positions[kept_rows]
        is_gap, is_jump = _find_discontinuities(time, position, interval)
        if split_counts is not None:
            split_counts.update(gaps=int(is_gap.sum()), jumps=int(is_jump.sum()))
        for indices in np.split(np.arange(len(time)), np.flatnonzero(is_gap | is_jump) + 1):
            if len(indices) > 1:
                exact_time = _restore_rounded_times(time[indices], interval)
                yield Segment(str(track), animals[rows[0]], exact_time, position[indices], interval)


def cut_flights(
    recording: Recording, frame_rate: float, frame_count: int, dims: int
) -> tuple[FloatArray, NDArray[np.str_], str]:
    """Resample the tracks, cut them into non-overlapping flights, and drop the stationary ones.

    Args:
        recording: The tracks.
        frame_rate: The rate to resample to, in frames/s.
        frame_count: The number of frames in a flight.
        dims: 3, or 2 to keep only x and y.

    Returns:
        The paths [flights, frame_count, dims] in the recording's unit, the animal of each flight
        [flights], and a note on what was kept and dropped.

    Raises:
        InputError: The tracks have fewer than `dims` axes, or too low a frame rate to resample.
    """
    require(dims <= len(recording.axes), "the tracks are 2D, and the task is 3D")
    counts = Counter[str]()
    path_blocks = [np.empty((0, frame_count, dims))]
    animals = []
    intervals = []
    for segment in split_segments(recording, counts):
        intervals.append(segment.interval)
        if segment.interval * frame_rate > _MAX_UPSAMPLING:
            counts["sparse"] += 1
        elif (segment.time[-1] - segment.time[0]) * frame_rate + 1e-3 < frame_count - 1:
            counts["short"] += 1
        else:
            path = segment.resample(frame_rate)[:, :dims]
            flight_count = len(path) // frame_count
            path_blocks.append(path[: flight_count * frame_count].reshape(-1, frame_count, dims))
            animals += [segment.animal] * flight_count
    if intervals and counts["sparse"] == len(intervals):
        raise TrackError(
            f"the tracks have {1 / np.median(intervals):.3g} frames/s, too few to resample to "
            f"{frame_rate:g}. If their time column counts frames, set ",
            Option("fps"),
            "; otherwise, lower ",
            Option("frame_rate"),
        )
    paths = np.concatenate(path_blocks)
    is_moving = _find_moving(paths)
    note = (
        f"split at {counts['gaps']:,} gaps and {counts['jumps']:,} jumps; dropped "
        f"{counts['short']:,} segments shorter than {frame_count} frames at {frame_rate:g}/s, "
        f"{counts['sparse']:,} sampled too sparsely and {(~is_moving).sum():,} stationary flights; "
        f"kept {is_moving.sum():,} flights"
    )
    return paths[is_moving], np.array(animals, dtype=str)[is_moving], note


def _find_discontinuities(
    time: FloatArray, position: FloatArray, interval: float
) -> tuple[BoolArray, BoolArray]:
    """Return masks [samples - 1] of the steps that are long gaps, and of those that are jumps."""
    time_steps = np.diff(time)
    is_gap = time_steps > max((_MAX_GAP_FRAMES + 1.5) * interval, _MAX_GAP_SECONDS + 1e-9)
    speed = np.linalg.norm(np.diff(position, axis=0), axis=1) / np.maximum(time_steps, interval)
    median_speed = np.median(speed[speed > 0]) if speed.any() else 0
    reference_speed = np.maximum(median_filter(speed, 7, mode="mirror"), median_speed)
    return is_gap, ~is_gap & (speed > _JUMP_SPEED_RATIO * reference_speed)


def _restore_rounded_times(time: FloatArray, interval: float) -> FloatArray:
    """Undo the rounding of uniform times (0.03, 0.07, 0.10), which would distort the speed."""
    consecutive_frames = np.arange(len(time))
    frames_with_gaps = np.r_[0, np.cumsum(np.round(np.diff(time) / interval).clip(1))]
    for decimals, frames in product((2, 3), (consecutive_frames, frames_with_gaps)):
        if np.abs(time - time.round(decimals)).max() < 1e-9:
            fitted = time[0] + np.polyval(np.polyfit(frames, time - time[0], 1), frames)
            if 1e-9 < np.abs(fitted - time).max() <= 0.6 * min(10.0**-decimals, interval * 1.01):
                return np.asarray(fitted)
    return time


def _find_moving(paths: FloatArray) -> BoolArray:
    """Return a mask of the `paths` [flights, frames, dims] that are more than jitter.

    Jitter moves little further in four steps than in one, or has a negligible spread.
    """
    median_step = np.median(np.linalg.norm(np.diff(paths, axis=1), axis=2), axis=1)
    is_moving = median_step > 1e-9 * np.abs(paths).max(axis=(1, 2))
    if paths.shape[1] > 8:
        four_step_distance = np.linalg.norm(paths[:, 4:] - paths[:, :-4], axis=2)
        is_moving &= np.median(four_step_distance, axis=1) > 1.5 * median_step
    if is_moving.any():
        spread = np.sqrt(paths.var(axis=1).sum(axis=1))
        is_moving &= spread > 0.05 * np.quantile(spread[is_moving], 0.9)
    return np.asarray(is_moving)
