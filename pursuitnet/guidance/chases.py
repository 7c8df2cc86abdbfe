"""Validation, smoothing and resampling of recorded chases."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import correlate1d
from scipy.optimize import least_squares

from pursuitnet.core import require
from pursuitnet.core.intervals import Array
from pursuitnet.guidance.rest import find_moving_frames
from pursuitnet.tracks.noise import estimate_noise

MIN_FRAMES = 10
SLOPE_NOISE = 8.7  # a cubic filter's slope has noise of SLOPE_NOISE * noise / frames^1.5
_MAX_FILTER_FRAMES = 1000
_VELOCITY_NOISE = 0.07  # the noise left after smoothing, as a fraction of the speed
_MAX_COORDINATE = 1e15


@dataclass(frozen=True)
class Chase:
    """A smoothed chase on the simulation's time step, in the file's frame, unit and seconds."""

    pursuer: Array  # [steps, dims]
    velocity: Array  # [steps, dims]
    target: Array  # [steps, dims]
    target_velocity: Array  # [steps, dims]
    is_moving: NDArray[np.bool_]  # [steps]: false where the pursuer is at rest
    fixed_point: Array  # [dims]
    min_range: float  # the lower bound on the range in line-of-sight rates
    noise: float  # the estimated standard deviation of each coordinate
    first_reliable_step: int  # earlier headings have the filter's edge effects
    time_step: float

    def __len__(self) -> int:
        return len(self.pursuer)

    def __getitem__(self, steps: slice) -> "Chase":
        return replace(
            self,
            pursuer=self.pursuer[steps],
            velocity=self.velocity[steps],
            target=self.target[steps],
            target_velocity=self.target_velocity[steps],
            is_moving=self.is_moving[steps],
        )

    def compute_start_step(self, delay: float, limit_to_half: bool = True) -> int:
        """Return the step up to which a simulation copies the recording.

        It covers `delay` seconds, but no more than half of the chase if `limit_to_half` is true.
        """
        start_step = max(self.first_reliable_step, math.ceil(delay / self.time_step - 1e-6))
        return min(start_step, (len(self) - 1) // 2 if limit_to_half else len(self) - 2)


def validate_paths(pursuer: ArrayLike, target: ArrayLike) -> tuple[Array, Array]:
    """Return the paths as float arrays, if they are distinct, finite and [frames, 2 or 3]."""
    pursuer = np.asarray(pursuer, float)
    target = np.asarray(target, float)
    require(
        pursuer.shape == target.shape and pursuer.ndim == 2 and pursuer.shape[1] in (2, 3),
        f"pursuer and target must both be [frames, 2 or 3], got {pursuer.shape} and {target.shape}",
    )
    invalid_count = np.count_nonzero(~(np.abs([pursuer, target]) < _MAX_COORDINATE))
    require(
        invalid_count == 0,
        f"pursuer and target must have finite coordinates below {_MAX_COORDINATE:g}, got "
        f"{invalid_count} missing or larger: pass a segment without gaps",
    )
    require(
        len(pursuer) < 2 or (pursuer != target).any(),
        "pursuer and target must differ, got the same path",
    )
    return pursuer, target


def trim_to_closest_approach(pursuer: Array, target: Array) -> tuple[Array, Array]:
    """Cut both paths [frames, dims] at the minimum range, unless the range never closes."""
    ranges = np.linalg.norm(pursuer - target, axis=1)
    end = int(ranges.argmin()) + 1
    if end >= MIN_FRAMES or ranges[end - 1] < 0.8 * ranges[0]:
        return pursuer[:end], target[:end]
    return pursuer, target


def fit_fixed_point(pursuer: Array, target: Array) -> Array:
    """Return the point [dims] behind the pursuer that minimises the visual error, by least squares.

    `pursuer` and `target` are [frames, dims].
    """
    stride = max(1, len(target) // 400)
    origin = pursuer[0]
    scale = np.median(np.linalg.norm(pursuer - target, axis=1))
    scaled_pursuer = (pursuer[::stride] - origin) / scale
    scaled_target = (target[::stride] - origin) / scale
    ranges = np.linalg.norm(scaled_pursuer - scaled_target, axis=1, keepdims=True).clip(1e-12)
    bearings = (scaled_pursuer - scaled_target) / ranges
    weights = np.minimum(2 * ranges, 1)  # noise dominates the angles at short range

    def compute_residuals(point: Array) -> Array:
        offsets = point - scaled_target
        distances = np.linalg.norm(offsets, axis=1, keepdims=True).clip(1e-12)
        in_front_penalty = np.maximum(ranges - distances, 0)
        return np.ravel(weights * np.hstack([offsets / distances - bearings, in_front_penalty]))

    farthest = int(ranges.argmax())
    candidates = [
        scaled_pursuer[farthest] + bearings[farthest] * distance
        for distance in (0, 0.3, 1, 3, 10, 100)
    ]
    initial_point = min(candidates, key=lambda point: np.square(compute_residuals(point)).sum())
    solution = least_squares(compute_residuals, initial_point, method="lm", max_nfev=60, ftol=1e-4)
    return np.asarray(origin + scale * solution.x)


def select_filter_size(path: Array, noise: float) -> int:
    """Return the odd number of frames over which a cubic filter smooths `path` [frames, dims].

    Too little smoothing biases the first heading, and a fit then raises its gains to correct it.
    """
    stride = min(max(len(path) // 10, 1), 50)
    step_length = np.linalg.norm(path[stride:] - path[:-stride], axis=1).mean() / stride
    required_size = (SLOPE_NOISE * noise / (_VELOCITY_NOISE * step_length + 1e-300)) ** (2 / 3)
    return int(max(min(max(required_size, 7), len(path) / 2, _MAX_FILTER_FRAMES), 5)) | 1


@lru_cache(64)
def _get_cubic_basis(filter_size: int) -> Array:
    """Return an orthonormal basis [filter_size, 4] of the cubic polynomials."""
    return np.linalg.qr(np.vander(np.linspace(-1, 1, filter_size), 4)).Q


def _smooth_path(path: Array, filter_size: int) -> Array:
    """Apply a cubic Savitzky-Golay filter to `path` [frames, dims].

    It equals `scipy.signal.savgol_filter`, which spends most of its time on rebuilding the basis.
    """
    basis = _get_cubic_basis(filter_size)
    half = filter_size // 2
    smoothed = correlate1d(path, basis @ basis[half], axis=0)
    smoothed[:half] = basis[:half] @ (basis.T @ path[:filter_size])
    smoothed[-half:] = basis[-half:] @ (basis.T @ path[-filter_size:])
    return np.asarray(smoothed)


def _fit_spline(path: Array, filter_size: int) -> CubicSpline:
    """Smooth `path` [frames, dims], and interpolate it over the frame index."""
    smoothed = _smooth_path(path, filter_size) if filter_size > 5 else path
    return CubicSpline(np.arange(len(path)), smoothed)


def resample_chase(
    pursuer: Array, target: Array, fps: float, time_step: float, fixed_point: Array | None = None
) -> Chase:
    """Smooth the paths [frames, dims], and resample them every `time_step` seconds.

    `fixed_point` [dims] is the pursuer's start by default.
    """
    frames_per_step = time_step * fps
    last_step = max(math.floor((len(pursuer) - 1) / frames_per_step + 1e-6), 1)
    frames = (np.arange(last_step + 1) * frames_per_step).clip(None, len(pursuer) - 1)
    is_moving = find_moving_frames(pursuer)
    pursuer_noise = estimate_noise(pursuer)
    target_noise = estimate_noise(target)
    moving_path = pursuer[is_moving] if is_moving.sum() >= MIN_FRAMES else pursuer
    pursuer_filter_size = select_filter_size(moving_path, pursuer_noise)
    target_filter_size = min(select_filter_size(target, target_noise), pursuer_filter_size)
    pursuer_spline = _fit_spline(pursuer, pursuer_filter_size)
    target_spline = _fit_spline(target, target_filter_size)
    positions = pursuer_spline(frames)
    step_length = np.linalg.norm(np.diff(positions, axis=0), axis=1).mean()
    noise = max(pursuer_noise, target_noise)
    return Chase(
        pursuer=positions,
        velocity=pursuer_spline(frames, 1) * fps,
        target=target_spline(frames),
        target_velocity=target_spline(frames, 1) * fps,
        is_moving=is_moving[frames.round().astype(int)],
        fixed_point=positions[0] if fixed_point is None else fixed_point,
        min_range=max(3 * float(step_length), 3 * noise, 1e-15),
        noise=noise,
        first_reliable_step=math.ceil(max(pursuer_filter_size // 3, 1) / frames_per_step),
        time_step=time_step,
    )
