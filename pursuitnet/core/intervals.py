"""Estimates with 95% intervals that count independent units: flights, animals and seeds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


class Interval(NamedTuple):
    """An estimate with its 95% t interval, from `n` independent units."""

    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        bounds = f" [{self.low:.3g}, {self.high:.3g}]" if math.isfinite(self.low) else ""
        return f"{self.value:.3g}{bounds}"

    def clamp(self, minimum: float, maximum: float = math.inf) -> "Interval":
        """Clamp the bounds to the range of the measure."""
        return self._replace(low=max(self.low, minimum), high=min(self.high, maximum))

    def to_columns(self, name: str) -> dict[str, float]:
        """Return the table cells `name`, `name_low` and `name_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def compute_ratio(value: float, baseline: float) -> float:
    """Return `value / baseline`, or NaN if `baseline` is about 0, as it is for stationary prey."""
    return value / baseline if abs(baseline) > 1e-3 else math.nan


def _compute_t_interval(value: float, variances: list[tuple[float, int]], n: int) -> Interval:
    """Combine independent (variance, degrees of freedom) pairs into a conservative interval."""
    from scipy.special import stdtrit  # SciPy is slow to import

    half_widths = (stdtrit(freedom, 0.975) * math.sqrt(variance) for variance, freedom in variances)
    half_width = math.hypot(*half_widths) if n > 1 else math.nan
    return Interval(float(value), float(value - half_width), float(value + half_width), n)


def compute_mean_interval(values: ArrayLike) -> Interval:
    """Return the mean of independent `values` with its t interval, ignoring NaN."""
    x = np.asarray(values, float)
    x = x[np.isfinite(x)]
    variance = x.var(ddof=1) / len(x) if len(x) > 1 else math.nan
    return _compute_t_interval(x.mean() if len(x) else math.nan, [(variance, len(x) - 1)], len(x))


@dataclass(frozen=True)
class Estimate:
    """A statistic of trials, with how it varies between training seeds and between subjects.

    A subject is a flight or an animal, whose trials are not independent. Differences and ratios
    of estimates follow the delta method, so estimates from one sample of subjects are paired.
    """

    by_seed: Array  # [seeds]
    influence: dict[
        str, Array
    ]  # for each sample, [subjects]: each subject's contribution to the error

    @staticmethod
    def from_trials(values: ArrayLike, subjects: ArrayLike, sample: str = "") -> "Estimate":
        """Estimate the mean over trials, ignoring NaN.

        Args:
            values: [trials] or [seeds, trials].
            subjects: [trials] labels of the flight or animal.
            sample: A name for the set of subjects. Estimates with the same name are paired.
        """
        x = np.atleast_2d(values)
        _, groups = np.unique(subjects, return_inverse=True)
        scored = np.isfinite(x)
        counts = np.where(scored.any(1), scored.sum(1), np.nan)
        means = np.where(scored, x, 0).sum(1) / counts
        contributions = np.where(scored, (x - means[:, None]) / counts[:, None], 0).mean(0)
        return Estimate(means, {sample: np.bincount(groups, contributions).astype(float)})

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    def _combine_influences(
        self, other: "Estimate", weight: float, other_weight: float
    ) -> dict[str, Array]:
        combined = {
            sample: weight * contributions for sample, contributions in self.influence.items()
        }
        for sample, contributions in other.influence.items():
            combined[sample] = combined.get(sample, 0) + other_weight * contributions
        return combined

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.by_seed + other.by_seed, self._combine_influences(other, 1, 1))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.by_seed - other.by_seed, self._combine_influences(other, 1, -1))

    def __truediv__(self, other: "Estimate") -> "Estimate":
        value = compute_ratio(self.value, other.value)
        scale = compute_ratio(1, other.value)
        by_seed = value + scale * (self.by_seed - value * other.by_seed)
        return Estimate(by_seed, self._combine_influences(other, scale, -value * scale))

    def compute_interval(self) -> Interval:
        """Return the interval from the variances between subjects and between seeds."""
        n = min(map(len, self.influence.values()))
        seed_count = len(self.by_seed)
        if n < 2:
            return Interval(self.value, math.nan, math.nan, n)
        variances = [
            (float(x @ x) * len(x) / (len(x) - 1), len(x) - 1) for x in self.influence.values()
        ]
        if seed_count > 1:
            variances.append((float(self.by_seed.var(ddof=1)) / seed_count, seed_count - 1))
        return _compute_t_interval(self.value, variances, n)
