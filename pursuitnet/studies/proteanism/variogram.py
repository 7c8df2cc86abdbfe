"""The variance of a path's second differences, along and across its direction of travel.

Tracking noise is independent of the direction of travel, so it adds to both components. A turn
adds mainly to the cross-track component, and a change of speed to the along-track component.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pursuitnet.core.intervals import Array

_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # frames
_MIN_INDEPENDENT_SAMPLES = 6
_MIN_SAMPLE_SPACING = 4  # frames between samples that count as independent
_KEPT_FRACTION = 0.8  # of the squared differences; the largest are trimmed as outliers
_TRIMMED_MEAN_SQUARE = 0.4377  # of a standard normal variable, at _KEPT_FRACTION
_LOG_RATIO_DEVIATION = 2.5  # of log(across / along), for one independent sample
_MAX_WINDOW_LAG = 16  # frames
# Slopes of log variance against log lag.
_MAX_WHITE_NOISE_SLOPE = 0.6
_MIN_SMOOTHED_SLOPE = 3.2


class Variogram(NamedTuple):
    """Robust variances of x[t + lag] - 2 x[t] + x[t - lag]. Each field has shape [lags]."""

    lags: Array  # frames
    along: Array  # parallel to x[t + lag] - x[t - lag], in the path's unit squared
    across: Array  # perpendicular to it
    standard_error: Array  # of log(across / along)


def compute_variogram(paths: Sequence[Array]) -> Variogram:
    """Pool `paths`, each [frames, 2], at every lag for which they have enough samples."""
    positions = np.concatenate(paths) @ np.array([1, 1j])
    frame_counts = np.array([len(path) for path in paths])
    frames_to_end = np.concatenate([np.arange(count)[::-1] for count in frame_counts])
    rows = []
    for lag in _LAGS:
        spacing = max(lag, _MIN_SAMPLE_SPACING)
        independent_count = np.ceil((frame_counts - 2 * lag).clip(0) / spacing).sum()
        if independent_count < _MIN_INDEPENDENT_SAMPLES:
            break
        starts = np.flatnonzero(frames_to_end >= 2 * lag)[:: 1 + lag // 8]
        first, middle, last = (positions[starts + offset] for offset in (0, lag, 2 * lag))
        has_direction = last != first
        if not has_direction.any():
            continue
        chords = (last - first)[has_direction]
        differences = (first - 2 * middle + last)[has_direction] * chords.conj() / np.abs(chords)
        # The floor keeps ratios finite on a path that has no noise.
        min_variance = 1e-12 * np.abs(chords).mean() ** 2
        along = max(_estimate_variance(differences.real), min_variance)
        across = max(_estimate_variance(differences.imag), min_variance)
        rows.append((lag, along, across, _LOG_RATIO_DEVIATION / independent_count**0.5))
    return Variogram(*np.reshape(rows, (-1, 4)).T)


def estimate_smoothing_window(variogram: Variogram) -> float:
    """Return the frames over which the path is smoother than a randomly turning one, from 1 to 17.

    The cross-track variance of such a path grows as lag³, and as lag⁴ within a smoother's window. A
    path with white noise has not been smoothed; without it, smooth motion gives the same result.
    """
    lags = variogram.lags[variogram.lags <= _MAX_WINDOW_LAG]
    if len(lags) < 3:
        return 1
    along_slopes, across_slopes = (
        np.diff(np.log(variances[: len(lags)])) / np.diff(np.log(lags))
        for variances in (variogram.along, variogram.across)
    )
    has_white_noise = abs(along_slopes[0]) < _MAX_WHITE_NOISE_SLOPE
    is_smooth = across_slopes > _MIN_SMOOTHED_SLOPE
    if has_white_noise or not is_smooth[:2].any():
        return 1
    is_smooth[:3] = True  # weaker smoothing would not have been detected
    return float(lags[np.logical_and.accumulate(is_smooth).sum()]) + 1


def _estimate_variance(values: Array) -> float:
    """Estimate the variance of zero-mean normal `values` from their trimmed mean square."""
    kept_count = max(round(_KEPT_FRACTION * len(values)), 1)
    squares = np.partition(np.square(values), kept_count - 1)[:kept_count]
    return float(squares.mean() / _TRIMMED_MEAN_SQUARE)
