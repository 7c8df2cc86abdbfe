"""The null control for tracking noise: straight paths with the tracks' speed and noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pursuitnet.core.intervals import Array
from pursuitnet.studies.proteanism.noise_model import NoiseModel
from pursuitnet.studies.proteanism.sampling import compute_turn_entropy, compute_turns

_MAX_NOISE_BITS = 0.1
_MIN_LENGTH_TO_NOISE_RATIO = 15  # independent errors in three points then give about 0.1 bits
_HEADING = 0.3  # radians; not aligned with a pixel grid


@dataclass(frozen=True)
class Surrogate:
    """Paths with the noise of recorded ones and no turns. Lengths are in the paths' unit."""

    paths: list[Array]  # each [frames, 2]
    noise: float  # the standard deviation in each coordinate
    window_length: float  # the distance travelled within the tracker's smoothing window

    def measure_noise(self, length: float) -> tuple[float, bool]:
        """Return the bits per turn at order 0 and chord `length`, and whether noise is negligible."""
        entropy = compute_turn_entropy(compute_turns(self.paths, length))
        is_long_enough = length > _MIN_LENGTH_TO_NOISE_RATIO * self.noise
        return entropy, entropy < _MAX_NOISE_BITS and is_long_enough

    def is_above_window(self, length: float) -> bool:
        """Return whether chords of `length` are long enough that smoothing retains their turns."""
        return length >= 0.99 * self.window_length


def create_surrogate(paths: Sequence[Array], model: NoiseModel, seed: int = 0) -> Surrogate:
    """Simulate a straight path for each of `paths` [frames, 2], with noise from `model`."""
    generator = np.random.default_rng(seed)
    direction = np.array([np.cos(_HEADING), np.sin(_HEADING)])
    speeds = [_estimate_speed(path, model.standard_deviation) for path in paths]
    straight_paths = [
        model.add_noise(np.outer(np.arange(len(path)), speed * direction), generator)
        for path, speed in zip(paths, speeds, strict=True)
    ]
    mean_speed = float(np.average(speeds, weights=[len(path) for path in paths]))
    # A window of one frame is covered by the limit that `list_chord_lengths` sets.
    window_length = mean_speed * (model.window_size - 1)
    return Surrogate(straight_paths, model.standard_deviation, window_length)


def merge_surrogates(surrogates: Sequence[Surrogate]) -> Surrogate:
    """Pool the paths of `surrogates`, with their median noise and window length."""
    return Surrogate(
        [path for surrogate in surrogates for path in surrogate.paths],
        float(np.median([surrogate.noise for surrogate in surrogates])),
        float(np.median([surrogate.window_length for surrogate in surrogates])),
    )


def _estimate_speed(path: Array, noise: float) -> float:
    """Return the distance per frame at the first lag whose displacement exceeds 4 × `noise`, or 0."""
    lag = 1
    while lag < len(path):
        # Noise adds its variance for each of two coordinates of two positions.
        squared_displacement = np.square(path[lag:] - path[:-lag]).sum(1).mean() - 4 * noise**2
        if squared_displacement > 16 * noise**2:
            return squared_displacement**0.5 / lag
        lag *= 2
    return 0
