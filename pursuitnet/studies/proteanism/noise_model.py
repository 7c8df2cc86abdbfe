"""A model of tracking noise that a tracker may have smoothed, fitted to the tracks themselves.

Noise is bounded under any smoother: its variogram is constant at lags beyond the smoother's window.
The variogram of locomotion grows with the lag until the animal has crossed its arena, and its
along-track and cross-track components differ before that lag.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pursuitnet.core.intervals import Array
from pursuitnet.studies.proteanism.variogram import (
    Variogram,
    compute_variogram,
    estimate_smoothing_window,
)
from pursuitnet.tracks.noise import estimate_noise

# The standard deviations, in frames, of Gaussian autocorrelation functions. The first is white.
_WIDTHS = np.array([0.1, 0.7, 1, 1.4, 2, 2.8, 4, 5.6, 8, 11, 16, 22, 32, 45, 64])
_MIN_LAG_TO_WIDTH_RATIO = 2.5  # at which a component's variogram is constant
# Slopes of log variance against log lag: 0 for noise, 1 for a random walk, 3 or 4 for smooth motion.
_MAX_PLATEAU_SLOPE = 0.55
_MAX_SHOULDER_SLOPE = 1.5
_MIN_LOCOMOTION_SLOPE = 2.2
_MIN_CONCLUSIVE_LAG = 96  # frames; growth up to a shorter lag can be that of smoothed noise
_MAX_SMOOTHER_WIDTH = 14  # frames, as in _WIDTHS: a Gaussian kernel with a deviation of 10 frames
_MAX_MOVING_AVERAGE_GROWTH = 5  # over two octaves of lag: 4, plus sampling error
_MIN_LOG_ANISOTROPY = math.log(1.5)
_MAX_LOG_ANISOTROPY = math.log(100)
_MAX_NOISE_ANISOTROPY = 9  # the ratio of the noise's variances on two axes


@dataclass(frozen=True)
class NoiseModel:
    """Stationary Gaussian noise in each coordinate, followed by rounding to a grid."""

    variances: Array  # [widths] of the independent components, in the path's unit squared
    pixel_size: float  # the grid's spacing, or 0 if there is no grid
    window_size: float  # the frames over which the tracker may have smoothed; at least 1

    @property
    def standard_deviation(self) -> float:
        """The standard deviation in each coordinate, including the rounding error."""
        return math.sqrt(self.variances.sum() + self.pixel_size**2 / 12)

    def add_noise(self, path: Array, generator: np.random.Generator) -> Array:
        """Return `path` [frames, 2] with a sample of this noise."""
        # Circulant embedding; the padding decorrelates the first and last frames.
        padding = int(8 * _WIDTHS[self.variances > 0].max(initial=1))
        size = 2 ** math.ceil(math.log2(len(path) + padding))
        lags = np.arange(padding // 2, dtype=float)
        covariance = _compute_correlations(lags) @ self.variances
        spectrum = 2 * np.fft.rfft(covariance, size).real - covariance[0]
        white_spectrum = np.fft.rfft(generator.normal(size=(2, size)))
        noise = np.fft.irfft(white_spectrum * np.sqrt(spectrum.clip(0)))
        noisy_path: Array = path + noise[:, : len(path)].T
        if self.pixel_size:
            noisy_path = (noisy_path / self.pixel_size).round() * self.pixel_size
        return noisy_path


def fit_noise_model(paths: Sequence[Array]) -> NoiseModel:
    """Fit one model to `paths`, each [frames, 2]. Motion that resembles noise counts as noise."""
    variogram = compute_variogram(paths)
    variances = _fit_variances(variogram)
    # Fourth differences give a lower bound, even for paths too short to have a variogram.
    variances[0] += max(estimate_noise(*paths) ** 2 - variances.sum(), 0)
    pixel_size = _estimate_pixel_size(paths)
    variances[0] = max(variances[0] - pixel_size**2 / 12, 0)
    window_size = max(_compute_noise_window(variances), estimate_smoothing_window(variogram))
    return NoiseModel(variances, pixel_size, window_size)


def _compute_noise_window(variances: Array) -> float:
    """Return the frames in a moving average whose autocorrelation halves where the noise's does."""
    lags = np.arange(2 * _WIDTHS[-1])
    covariance = _compute_correlations(lags) @ variances
    if not covariance[0]:
        return 1
    return 2 * float(np.interp(-0.5, -covariance / covariance[0], lags))


def _compute_correlations(lags: Array, widths: Array = _WIDTHS) -> Array:
    """Return the autocorrelation [lags, widths] of each component."""
    return np.exp(-0.5 * np.square(lags[:, None] / widths))


def _compute_noise_variograms(lags: Array, widths: Array) -> Array:
    """Return the variance [lags, widths] of the second differences of each unit component."""
    return 6 - 8 * _compute_correlations(lags, widths) + 2 * _compute_correlations(2 * lags, widths)


def _fit_variances(variogram: Variogram) -> Array:
    """Return the variance [widths] of each component of the noise."""
    lags, along, across, _ = variogram
    if not len(lags):
        return np.zeros(len(_WIDTHS))
    # The smaller component bounds the noise; where they agree, their mean is more precise.
    isotropic = np.minimum((along + across) / 2, 1.5 * np.minimum(along, across))
    is_unconfined, has_locomotion = _detect_locomotion(variogram)
    if has_locomotion or _is_growth_conclusive(lags, isotropic):
        max_lag = _find_noise_lag(lags[is_unconfined], isotropic[is_unconfined])
    else:
        max_lag = lags[-1]
    variances = _fit_components(variogram, isotropic, max_lag)

    # Noise can be larger on one axis, and it is the cross-track noise that produces turns.
    across_variances = _fit_components(variogram, across, _find_noise_lag(lags, across))
    is_anisotropic = 1.5 * variances.sum() < across_variances.sum()
    if is_anisotropic and across_variances.sum() < _MAX_NOISE_ANISOTROPY * variances.sum():
        return across_variances
    return variances


def _fit_components(variogram: Variogram, target: Array, max_lag: float) -> Array:
    """Fit noise and smooth motion to `target` [lags] up to `max_lag`; return the noise's [widths]."""
    from scipy.optimize import nnls

    variances = np.zeros(len(_WIDTHS))
    if not max_lag:
        return variances
    is_fitted = variogram.lags <= max_lag
    lags = variogram.lags[is_fitted]
    widths = _WIDTHS[max_lag >= _MIN_LAG_TO_WIDTH_RATIO * _WIDTHS]
    basis = np.column_stack([_compute_noise_variograms(lags, widths), (lags / max_lag) ** 3])
    relative_basis = basis * target[0] / target[is_fitted, None]
    weights = variogram.standard_error[is_fitted] ** -0.5
    coefficients, _ = nnls(relative_basis * weights[:, None], weights, maxiter=1000)
    variances[: len(widths)] = coefficients[:-1] * target[0]
    return variances


def _detect_locomotion(variogram: Variogram) -> tuple[NDArray[np.bool_], bool]:
    """Compare the along-track and cross-track variances, whose ratio is constant for noise.

    Returns:
        A mask [lags] of the lags before a significant ratio has decayed, as it does when the animal
        has crossed its arena; and whether the ratio excludes noise as the only motion.
    """
    log_ratio = np.log(variogram.across / variogram.along)
    margin = 2 * variogram.standard_error
    # Anisotropic or median-filtered noise gives a moderate ratio too, but without steep growth.
    log_variance = np.log(np.maximum(variogram.along, variogram.across))
    is_steep = np.diff(log_variance) / np.diff(np.log(variogram.lags)) > _MIN_LOCOMOTION_SLOPE
    is_evidence = np.r_[is_steep, False] | (log_ratio > math.log(_MAX_NOISE_ANISOTROPY))
    lower_bound = np.abs(log_ratio) * is_evidence - margin
    peak = np.maximum.accumulate(lower_bound.clip(0, _MAX_LOG_ANISOTROPY))
    has_decayed = (peak > _MIN_LOG_ANISOTROPY) & (np.abs(log_ratio) < peak / 2)
    is_variable = (log_ratio - margin).max() > (log_ratio + margin).min()
    has_locomotion = is_variable or peak[-1] > math.log(_MAX_NOISE_ANISOTROPY)
    return ~np.logical_or.accumulate(has_decayed), bool(has_locomotion)


def _is_growth_conclusive(lags: Array, variances: Array) -> bool:
    """Return whether `lags` would show a plateau, or the final growth is too steep for noise."""
    if lags[-1] >= _MIN_CONCLUSIVE_LAG:
        return True
    final_lags = np.array([lags[-1] / 4, lags[-1]])
    start, end = np.interp(final_lags, lags, variances)
    noise_start, noise_end = _compute_noise_variograms(final_lags, np.array([_MAX_SMOOTHER_WIDTH]))
    return bool(end / start > max(noise_end[0] / noise_start[0], _MAX_MOVING_AVERAGE_GROWTH))


def _find_noise_lag(lags: Array, variances: Array) -> float:
    """Return the lag at which the last plateau or shoulder of `variances` ends, or 0 if none does.

    A shoulder is a low slope that precedes the steep slope of locomotion.
    """
    log_variances = dict(zip(lags, np.log2(variances), strict=True))

    def compute_slopes(octave_count: int) -> dict[float, float]:
        return {
            lag: (log_variances[lag * 2**octave_count] - log_variance) / octave_count
            for lag, log_variance in log_variances.items()
            if lag * 2**octave_count in log_variances
        }

    slopes = compute_slopes(1)
    wide_slopes = compute_slopes(2)
    last_steep_lag = max(
        (lag for lag, slope in wide_slopes.items() if slope > _MIN_LOCOMOTION_SLOPE), default=0
    )
    end_lags = [4 * lag for lag, slope in wide_slopes.items() if slope < _MAX_PLATEAU_SLOPE]
    end_lags += [
        2 * lag
        for lag, slope in slopes.items()
        if slope < _MAX_SHOULDER_SLOPE and lag < last_steep_lag
    ]
    return max(end_lags, default=0)


def _estimate_pixel_size(paths: Sequence[Array]) -> float:
    """Return the spacing of the grid on which all coordinates lie, or 0 if there is none."""
    origin = paths[0][0]
    coordinates = np.concatenate([(path - origin).ravel() for path in paths])
    gaps = np.diff(np.unique(coordinates.round(9)))
    if not len(gaps):
        return 0
    multiples = gaps / gaps.min()
    return gaps.min() if np.allclose(multiples, multiples.round(), rtol=0, atol=1e-3) else 0
