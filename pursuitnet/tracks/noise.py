"""Estimation of measurement noise. Needs only NumPy, so it can be imported without pandas."""

import numpy as np
from numpy.typing import NDArray


def estimate_noise(*paths: NDArray[np.float64]) -> float:
    """Estimate the standard deviation of each coordinate's noise in `paths` [samples, dims].

    Fourth differences cancel smooth motion, and multiply the variance of white noise by 70. The
    median absolute value of a normal variable is 0.6745 standard deviations.
    """
    differences = np.concatenate([np.diff(path, 4, axis=0).ravel() for path in paths])
    if not len(differences):
        return 0.0
    return float(np.median(np.abs(differences)) / 0.6745 / np.sqrt(70))
