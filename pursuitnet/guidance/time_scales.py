"""The time scales of a fit, derived from how quickly the two animals change their velocities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import savgol_filter

from pursuitnet.core.intervals import Array
from pursuitnet.guidance.chases import SLOPE_NOISE, select_filter_size
from pursuitnet.guidance.rest import find_moving_frames
from pursuitnet.tracks.noise import estimate_noise

_STEPS_PER_WINDOW = 128
_PARAMETER_SCALE = 8  # maneuver times
_MAX_DELAY = 2.5  # maneuver times
_MAX_DELAY_FRACTION = 0.6  # of the median chase duration; a longer delay leaves nothing to score
_HISTORY_FRACTION = 0.2  # of the median chase duration
_MIN_MANEUVER_FRAMES = 4
_MIN_VELOCITY_CHANGE = 0.1  # as a fraction of the pursuer's speed


@dataclass(frozen=True)
class TimeScales:
    """The search ranges and the discretisation of a fit, in seconds.

    Args:
        maneuver_time: The time in which a velocity can change by the pursuer's speed.
        median_duration: The median duration of the chases.
        frame_interval: The median time between frames.
        given_delay: The delay, or None if it is fitted.
        has_full_history: Whether `history` covers the longest delay even in short chases.
        delay_factor: The factor by which the range of the delay has been widened.
    """

    maneuver_time: float
    median_duration: float
    frame_interval: float
    given_delay: float | None
    has_full_history: bool = False
    delay_factor: int = 1

    @property
    def parameter_scale(self) -> float:
        """The unit of time in the bounds of a `Parameter`. A short chase can only raise the top gain."""
        return min(_PARAMETER_SCALE * self.maneuver_time, self.median_duration)

    @property
    def delay_range(self) -> tuple[float, float]:
        """The minimum and maximum delay. They are equal if the delay is given."""
        if self.given_delay is not None:
            return self.given_delay, self.given_delay
        max_delay = self.delay_factor * _MAX_DELAY * self.maneuver_time
        return 0, min(max_delay, _MAX_DELAY_FRACTION * self.median_duration)

    @property
    def history(self) -> float:
        """The time for which a simulation copies the recording before it is scored.

        It is limited in short chases, whose first frames say the most about the gains.
        """
        max_delay = self.delay_range[1]
        if self.has_full_history or self.given_delay is not None:
            return max_delay
        return min(max_delay, _HISTORY_FRACTION * self.median_duration)

    @property
    def time_step(self) -> float:
        return self.parameter_scale / _STEPS_PER_WINDOW

    @property
    def max_window_steps(self) -> int:
        """The number of steps after which a simulation restarts from the recorded state."""
        return max(2 * _STEPS_PER_WINDOW, math.ceil(4 * self.history / self.time_step))

    def raise_gains(self) -> "TimeScales":
        """Return scales with up to 3 times the gains, if the frame rate can resolve them."""
        current = self.parameter_scale / _PARAMETER_SCALE
        shorter = max(current / 3, _MIN_MANEUVER_FRAMES * self.frame_interval)
        return replace(self, maneuver_time=shorter) if 1.2 * shorter < current else self


def _estimate_maneuver_rate(pursuer: Array, target: Array) -> float:
    """Return the peak acceleration of either animal, divided by the pursuer's speed, per frame.

    Each change of velocity is first reduced by what tracking noise or a wobble could cause.
    """
    is_moving = find_moving_frames(pursuer)
    filter_size = select_filter_size(pursuer, estimate_noise(pursuer))
    velocities = [savgol_filter(path, filter_size, 3, 1, axis=0) for path in (pursuer, target)]
    speed = np.linalg.norm(velocities[0], axis=1)[is_moving].mean()
    margin = filter_size // 3
    peak_rate = 0.0
    for path, velocity in zip((pursuer, target), velocities, strict=True):
        velocity_noise = SLOPE_NOISE * estimate_noise(path) / filter_size**1.5
        tolerance = max(6 * velocity_noise / speed, _MIN_VELOCITY_CHANGE)
        interior = velocity[margin:-margin] / speed
        if path is pursuer:  # starting and stopping are not steering
            interior[~is_moving[margin:-margin]] = np.nan
            interior /= np.linalg.norm(interior, axis=1, keepdims=True).clip(1)
        for lag in np.unique(np.geomspace(1, len(interior) - 1, 16).astype(int)):
            changes = np.linalg.norm(interior[lag:] - interior[:-lag], axis=1)
            peak_rate = max(peak_rate, (np.nan_to_num(changes).max() - tolerance) / lag)
    return peak_rate


def estimate_time_scales(
    pairs: Sequence[tuple[Array, Array]], frame_rates: Array, delay: float | None
) -> TimeScales:
    """Estimate the time scales of `pairs` of pursuer and target paths, each [frames, dims]."""
    rates = np.array([_estimate_maneuver_rate(*pair) for pair in pairs]) * frame_rates
    durations = np.array([len(pursuer) - 1 for pursuer, _ in pairs]) / frame_rates
    median_duration = float(np.median(durations))
    frame_interval = float(1 / np.median(frame_rates))
    # A chase cannot show dynamics that are much slower than its own duration.
    maneuver_time = 1 / max(float(np.median(rates)), 2.5 / median_duration)
    maneuver_time = max(maneuver_time, _MIN_MANEUVER_FRAMES * frame_interval)
    return TimeScales(maneuver_time, median_duration, frame_interval, delay)
