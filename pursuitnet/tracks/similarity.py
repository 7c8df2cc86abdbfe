"""Detection of tracks that are near each other, and of those that move together.

A path here is an array [samples, 1 + dims] of times and positions. Paths are compared by their
means over short time bins, which noise barely changes. The test is whether their second differences
match, because independent animals can also stay close or move in parallel.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
from scipy.spatial import KDTree

from pursuitnet.tracks.recording import Recording
from pursuitnet.tracks.table import FloatArray, IntArray

type Pair = tuple[int, int]

MIN_SHARED_SAMPLES = 12
_MAX_PROBES = 300_000


def get_paths(recording: Recording) -> list[FloatArray]:
    """Return the path of each of `recording.tracks`."""
    points = recording.points[["time", *recording.axes]].to_numpy()
    track_rows = recording.points.groupby("track", sort=False).indices.values()
    return [points[rows] for rows in track_rows]


def filter_outliers(path: FloatArray) -> FloatArray:
    """Return `path` with a median filter applied, which removes isolated outliers."""
    return np.asarray(median_filter(path, (5, 1), mode="nearest"))


def find_comoving_pairs(paths: Sequence[FloatArray], scene_ids: IntArray) -> list[Pair]:
    """Return the index pairs of `paths` in one scene that move like markers on one body."""
    pairs = find_neighbor_pairs(paths, scene_ids)
    return [(i, j) for i, j in pairs if _is_comoving(paths[i], paths[j])]


def interpolate_path(path: FloatArray, times: FloatArray) -> FloatArray:
    """Return the positions [times, dims] of `path`, interpolated linearly."""
    return np.stack([np.interp(times, path[:, 0], values) for values in path.T[1:]], 1)


def compute_bin_means(path: FloatArray, start: float, end: float, bin_count: int) -> FloatArray:
    """Return the mean position [bin_count, dims] in equal time bins from `start` to `end`."""
    positions = interpolate_path(path, np.linspace(start, end, 8 * bin_count))
    return np.asarray(positions.reshape(bin_count, 8, -1).mean(1))


def compute_rms(vectors: FloatArray) -> float:
    """Return the root mean square length of `vectors`, offset so that it is a safe divisor."""
    return float(np.sqrt(np.square(vectors).sum(1).mean())) + 1e-300


def _compute_errors(first: FloatArray, second: FloatArray) -> tuple[float, float]:
    """Return the relative RMS errors between two position arrays, and their second differences."""
    lag = max(len(first) // 20, 1)
    curvature_error, first_curvature, second_curvature = (
        compute_rms(x[2 * lag :] - 2 * x[lag:-lag] + x[: -2 * lag])
        for x in (first - second, first, second)
    )
    spread = min(compute_rms(first - first.mean(0)), compute_rms(second - second.mean(0)))
    position_error = compute_rms(first - second) / spread
    return position_error, curvature_error / min(first_curvature, second_curvature)


def _is_comoving(first: FloatArray, second: FloatArray) -> bool:
    start = max(first[0, 0], second[0, 0])
    end = min(first[-1, 0], second[-1, 0])
    sample_count = min(
        int(np.count_nonzero((path[:, 0] >= start) & (path[:, 0] <= end)))
        for path in (first, second)
    )
    if sample_count < max(MIN_SHARED_SAMPLES, min(len(first), len(second)) / 10):
        return False
    bin_count = min(max(sample_count // 5, MIN_SHARED_SAMPLES), 200)
    first_means = compute_bin_means(first, start, end, bin_count)
    second_means = compute_bin_means(second, start, end, bin_count)
    position_error, curvature_error = _compute_errors(first_means, second_means)
    offsets = first_means - second_means
    is_rigid = np.linalg.norm(offsets, axis=1).std() < 0.1 * compute_rms(offsets)
    return position_error < 1 and curvature_error < (0.9 if is_rigid else 0.6)


def find_neighbor_pairs(paths: Sequence[FloatArray], scene_ids: IntArray) -> list[Pair]:
    """Return the pairs in one scene that are often among each other's nearest at the same time."""
    path_count = len(paths)
    durations = np.array([path[-1, 0] - path[0, 0] for path in paths])
    interval = max(np.median(durations) / 32, durations.sum() / _MAX_PROBES)
    if not interval:
        return []
    path_ticks = [
        np.arange(np.ceil(path[0, 0] / interval), np.floor(path[-1, 0] / interval) + 1)
        for path in paths
    ]
    positions = np.concatenate(
        [
            interpolate_path(path, ticks * interval)
            for path, ticks in zip(paths, path_ticks, strict=True)
        ]
    )
    path_ids = np.repeat(np.arange(path_count), [len(ticks) for ticks in path_ticks])
    tick_codes = pd.factorize(np.concatenate(path_ticks))[0]
    snapshot_ids = pd.factorize(tick_codes * path_count + scene_ids[path_ids])[0]
    # An extra axis separates the snapshots, each a scene at one time, within a single tree.
    spacing = 2 * np.ptp(positions, axis=0).sum() + 1e-9
    probes = np.column_stack([snapshot_ids * spacing, positions - positions.min(0)])
    neighbors = KDTree(probes).query(probes, 4, distance_upper_bound=0.75 * spacing)[1]
    rows, columns = np.nonzero(neighbors < len(probes))
    pair_codes, votes = np.unique(
        path_ids[rows] * path_count + path_ids[neighbors[rows, columns]], return_counts=True
    )
    first_ids, second_ids = np.divmod(pair_codes, path_count)
    probe_counts = np.bincount(path_ids, minlength=path_count)
    min_votes = np.maximum(np.minimum(probe_counts[first_ids], probe_counts[second_ids]) / 10, 2)
    is_frequent = votes >= min_votes
    return _normalize_pairs(zip(first_ids[is_frequent], second_ids[is_frequent], strict=True))


def _normalize_pairs(pairs: Iterable[Pair]) -> list[Pair]:
    """Return the distinct pairs of different indices, sorted, with the lower index first."""
    return sorted({(int(min(i, j)), int(max(i, j))) for i, j in pairs if i != j})
