"""Detection of tracks that are modified copies of each other.

A path here is an array [samples, 1 + dims] of times and positions. Independent animals can trace
the same shape, so shape only proposes candidates. A candidate is a copy if it shares the fine
detail that neither path's own past predicts, or if it matches far better than a time shift does.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

from pursuitnet.tracks.similarity import (
    MIN_SHARED_SAMPLES,
    Pair,
    compute_bin_means,
    compute_rms,
    filter_outliers,
    find_neighbor_pairs,
    interpolate_path,
)
from pursuitnet.tracks.table import FloatArray

_WINDOW_STEPS = 12  # in the descriptor of a window
_PROBE_COUNT = 4  # windows of each path that are looked up in the other paths
_MAX_INDEXED_WINDOWS = 500_000  # in one tree
_MAX_COMPARED_SAMPLES = 4000
_MAX_SHAPE_ERROR = 0.35  # relative to the spread
_MAX_LAG = 8  # in samples; a trailing moving average delays a copy
_MIN_BINS = 32
_MIN_CORRELATION = 0.5
_MIN_LOG_EVIDENCE = 18.0  # the negative log-probability of the correlation, for independent paths


class _Alignment(NamedTuple):
    """Two paths, of which the second has the time `scale * t + shift` on the clock of the first."""

    first: int
    second: int
    scale: float = 1.0
    shift: float = 0.0


def find_copy_pairs(paths: Sequence[FloatArray]) -> list[Pair]:
    """Return the sorted index pairs of `paths` of which one is a modified copy of the other.

    A copy can be trimmed, rounded, smoothed, resampled, shifted in time, and mapped by a similarity
    transform. An untrimmed copy can also have a rescaled clock.
    """
    column_count = min(path.shape[1] for path in paths)
    path_ids = [index for index, path in enumerate(paths) if len(path) >= MIN_SHARED_SAMPLES]
    paths = [paths[index][:, :column_count] for index in path_ids]
    if len(paths) < 2:
        return []
    filtered_paths = [filter_outliers(path) for path in paths]
    intervals = np.array([np.median(np.diff(path[:, 0])) for path in paths])
    neighbor_pairs = find_neighbor_pairs(filtered_paths, np.zeros(len(paths), np.intp))
    alignments = [_Alignment(*pair) for pair in neighbor_pairs]
    alignments += _iter_whole_alignments(filtered_paths)
    alignments += _iter_window_alignments(paths, intervals)
    pairs = set()
    for first, second, scale, shift in dict.fromkeys(alignments):
        pair = (path_ids[min(first, second)], path_ids[max(first, second)])
        if pair in pairs:
            continue
        retimed = np.column_stack([scale * paths[second][:, 0] + shift, paths[second][:, 1:]])
        interval_ratio = scale * intervals[second] / intervals[first]
        if interval_ratio > 1:
            is_copy = _is_copy(retimed, paths[first], interval_ratio)
        else:
            is_copy = _is_copy(paths[first], retimed, 1 / interval_ratio)
        if is_copy:
            pairs.add(pair)
    return sorted(pairs)


def _iter_whole_alignments(paths: Sequence[FloatArray]) -> Iterator[_Alignment]:
    """Align the ends of the paths with the most similar profiles of distance from the centroid."""
    profiles = []
    for path in paths:
        means = compute_bin_means(path, path[0, 0], path[-1, 0], 16)
        offsets = means - means.mean(0)
        profiles.append(np.linalg.norm(offsets, axis=1) / compute_rms(offsets))
    distances, neighbors = KDTree(profiles).query(profiles, 4, distance_upper_bound=1)
    for index, rank in np.argwhere(np.isfinite(distances)):
        first, second = sorted((int(index), int(neighbors[index, rank])))
        if first != second:
            scale = float(np.ptp(paths[first][:, 0]) / np.ptp(paths[second][:, 0]))
            shift = float(paths[first][0, 0] - scale * paths[second][0, 0])
            yield _Alignment(first, second, round(scale, 12), round(shift, 9))


def _iter_window_alignments(
    paths: Sequence[FloatArray], intervals: FloatArray
) -> Iterator[_Alignment]:
    """Align a few windows of each path with the most similar window of any other path.

    The search is repeated at each of the most common sampling `intervals` [paths], in seconds.
    """
    rate_classes = np.round(20 * np.log(intervals))
    for rate_class, _ in Counter(rate_classes.tolist()).most_common(3):
        interval = float(np.median(intervals[rate_classes == rate_class]))
        resampled = {
            index: _resample_path(paths[index], interval, rate_classes[index] == rate_class)
            for index in np.flatnonzero(rate_classes <= rate_class).tolist()
        }
        for stride in 1, 4:
            yield from _match_windows(resampled, stride)


def _resample_path(path: FloatArray, interval: float, has_interval: bool) -> FloatArray:
    """Return `path` at the given `interval`. Long gaps are skipped instead of being filled."""
    if has_interval:
        return path
    ticks = np.unique(np.floor((path[:, 0] - path[0, 0]) / interval + 1e-6))
    times = path[0, 0] + interval * ticks
    return np.column_stack([times, interpolate_path(path, times)])


def _describe_windows(path: FloatArray, stride: int) -> FloatArray:
    """Return a descriptor [windows, features] that is invariant to similarity transforms."""
    features = []
    for span in 1, _WINDOW_STEPS // 2:
        lag = span * stride
        chords = np.linalg.norm(path[lag:, 1:] - path[:-lag, 1:], axis=1)
        features.append(
            sliding_window_view(chords, (_WINDOW_STEPS - span) * stride + 1)[:, ::stride]
        )
    return np.asarray(np.hstack(features) / (features[0].mean(1, keepdims=True) + 1e-300))


def _match_windows(paths: dict[int, FloatArray], stride: int) -> Iterator[_Alignment]:
    """Yield an alignment for each probe window, of every `stride`-th sample, that has a match."""
    paths = {index: path for index, path in paths.items() if len(path) > _WINDOW_STEPS * stride}
    if len(paths) < 2:
        return
    probes = []  # (path index, start time)
    probe_descriptors = []
    for index, path in paths.items():
        span = _WINDOW_STEPS * stride + 1
        for start in np.unique(np.linspace(0, len(path) - span, _PROBE_COUNT).astype(int)):
            probes.append((index, float(path[start, 0])))
            probe_descriptors.append(_describe_windows(path[start : start + span], stride)[0])
    batch_ids = np.cumsum([len(path) for path in paths.values()]) // _MAX_INDEXED_WINDOWS
    for batch_id in np.unique(batch_ids):
        batch = np.array(list(paths))[batch_ids == batch_id]
        blocks = [_describe_windows(paths[index], stride) for index in batch]
        owners = np.repeat(batch, [len(block) for block in blocks])
        times = np.concatenate([paths[i][: -_WINDOW_STEPS * stride, 0] for i in batch])
        descriptors = np.concatenate(blocks)
        is_moving = descriptors[:, :_WINDOW_STEPS].astype(bool).sum(1) > _WINDOW_STEPS // 2
        owners = owners[is_moving]
        times = times[is_moving]
        tree = KDTree(descriptors[is_moving], balanced_tree=False)
        neighbors = tree.query(probe_descriptors, 12, eps=1, distance_upper_bound=1)[1]
        for (index, start_time), rows in zip(probes, neighbors, strict=True):
            rows = rows[rows < len(owners)]
            for row in rows[owners[rows] != index][:1]:
                yield _Alignment(index, int(owners[row]), 1.0, round(start_time - times[row], 6))


def _is_copy(coarse: FloatArray, fine: FloatArray, interval_ratio: float) -> bool:
    """Compare two paths on one clock. `coarse` has `interval_ratio` times the sampling interval."""
    rows = coarse[(coarse[:, 0] >= fine[0, 0] - 1e-6) & (coarse[:, 0] <= fine[-1, 0] + 1e-6)]
    overlap = len(rows) / min(len(coarse), len(fine) / interval_ratio)
    if len(rows) < MIN_SHARED_SAMPLES or overlap < 0.1:
        return False
    times = rows[:_MAX_COMPARED_SAMPLES, 0]
    first = rows[:_MAX_COMPARED_SAMPLES, 1:]
    second = interpolate_path(fine, times)
    shape_error = _compute_shape_error(first, second)
    if shape_error > _MAX_SHAPE_ERROR:
        return False
    # The control is the path against itself at a later time, which matches for any line or circle.
    lag = len(first) // 4
    control_error = _compute_shape_error(first[lag:], first[:-lag])
    if overlap > 0.8 and (
        _is_coincident(first, second, control_error)
        or _is_exact_match(first, second, shape_error, control_error)
    ):
        return True
    if shape_error > 0.7 * control_error:
        return False
    # The alignment is uncertain by one sample of `coarse`, so try each phase of `fine` within it.
    phase_count = min(round(interval_ratio), 8)
    phases = sorted(np.arange(phase_count) - phase_count // 2, key=abs)
    phase_step = np.diff(times).min() / phase_count
    return any(
        _shares_detail(first, interpolate_path(fine, times + phase * phase_step))
        for phase in phases
    )


def _compute_shape_error(first: FloatArray, second: FloatArray) -> float:
    """Return the RMS error of the best similarity transform, relative to the spread."""
    first = first - first.mean(0)
    second = second - second.mean(0)
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    if not norm:
        return 1.0
    correlation = np.linalg.svd(first.T @ second, compute_uv=False).sum() / norm
    return float(np.sqrt(max(1 - correlation**2, 1e-14)))


def _is_coincident(first: FloatArray, second: FloatArray, control_error: float) -> bool:
    """Return whether two position arrays match with no transform, far better than the control."""
    max_lag = min(_MAX_LAG, len(first) // 8)
    core = first[max_lag : len(first) - max_lag].T  # [dims, samples]
    distances = np.linalg.norm(sliding_window_view(second, core.shape[1], axis=0) - core, axis=1)
    error = np.sort(distances)[:, core.shape[1] // 2].min() / compute_rms(first - first.mean(0))
    return bool(error < min(control_error / 3, 0.05))


def _is_exact_match(
    first: FloatArray, second: FloatArray, shape_error: float, control_error: float
) -> bool:
    """Return whether the transformed match is within the noise, and far better than the control."""
    if shape_error > control_error / 30:
        return False
    noise = max(
        compute_rms(np.diff(path, 4, axis=0)) / np.sqrt(70) / compute_rms(path - path.mean(0))
        for path in (first, second)
    )
    return bool(shape_error < 2 * noise + 1e-6)


def _shares_detail(first: FloatArray, second: FloatArray) -> bool:
    """Return whether the innovations of two position arrays correlate, at any time scale and lag."""
    for bin_size in 1, 2, 4, 8, 16:
        bin_count = len(first) // bin_size
        if bin_size > 1 and bin_count < _MIN_BINS:
            break
        first_innovations, second_innovations = (
            _compute_innovations(
                path[: bin_count * bin_size].reshape(bin_count, bin_size, -1).mean(1)
            )
            for path in (first, second)
        )
        max_lag = min(-(-_MAX_LAG // bin_size), bin_count // 8)
        if _is_correlated(first_innovations, second_innovations, max_lag):
            return True
    return False


def _compute_innovations(positions: FloatArray) -> FloatArray:
    """Return the residuals [steps, dims] of an autoregression of the steps, with outliers clipped."""
    order = min(max(len(positions) // 10, 3), 10)
    windows = sliding_window_view(np.diff(positions, axis=0), order + 1, axis=0)
    windows = windows - windows.mean(0)  # [steps, dims, order + 1]
    weights = np.ones((len(windows), 1))
    for _ in range(2):  # the second fit discounts the outliers of the first
        system = (windows * weights[..., None]).reshape(-1, order + 1)
        coefficients = np.linalg.lstsq(system[:, :-1], system[:, -1])[0]
        residuals = windows[..., -1] - windows[..., :-1] @ coefficients
        residuals -= np.sort(residuals, axis=0)[len(residuals) // 2]
        lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
        limit = np.sort(lengths, axis=None)[3 * len(lengths) // 4] + 1e-300
        weights = limit / np.maximum(lengths, limit)
    if limit < 1e-11 * np.abs(positions).max():  # floating-point error of a noise-free curve
        return np.zeros_like(residuals)
    return np.asarray(residuals * weights / limit)


def _is_correlated(first: FloatArray, second: FloatArray, max_lag: int) -> bool:
    """Test innovations [steps, dims] against independence, under the best rotation and lag."""
    dims = first.shape[1]
    lagged = sliding_window_view(np.pad(second, ((max_lag, max_lag), (0, 0))), len(first), axis=0)
    products = np.linalg.norm(lagged, axis=1) * np.linalg.norm(first, axis=1)  # [lags, steps]
    sample_counts = products.sum(1) ** 2 / (np.square(products).sum(1) + 1e-300)
    norms = np.linalg.norm(first) * np.linalg.norm(lagged, axis=(1, 2)) + 1e-300
    correlations = np.linalg.svd(lagged @ first, compute_uv=False).sum(1) / norms
    if correlations.max() <= _MIN_CORRELATION:
        return False
    # Bartlett's correction: innovations that are still autocorrelated are fewer samples.
    autocorrelations = _compute_autocorrelation(first) * _compute_autocorrelation(second)
    sample_counts /= max(2 * autocorrelations.sum() - 1, 1)
    log_evidence = -(sample_counts - dims) * np.log(np.maximum(1 - correlations**2, 1e-12))
    return bool(((correlations > _MIN_CORRELATION) & (log_evidence > _MIN_LOG_EVIDENCE)).any())


def _compute_autocorrelation(vectors: FloatArray) -> FloatArray:
    """Return the autocorrelation of `vectors` [steps, dims] at the lags from 0 to steps / 8."""
    power = np.square(np.abs(np.fft.rfft(vectors, 2 * len(vectors), axis=0))).sum(1)
    covariance = np.fft.irfft(power)[: len(vectors) // 8 + 1]
    return np.asarray(covariance / covariance[0])
