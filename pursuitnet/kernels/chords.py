"""Resampling of a polyline at a constant chord length."""

import numpy as np
from numpy.typing import NDArray

from pursuitnet.kernels.jit import njit_cached


@njit_cached()
def resample_equal_chords(path: NDArray[np.float64], length: float) -> NDArray[np.float64]:
    """Resample a polyline so that consecutive points are a straight-line distance `length` apart.

    Unlike resampling by arc length, this adds no points while a stationary animal's position jitters.

    Args:
        path: The polyline's vertices, [vertices, 2].
        length: The chord length, in the unit of `path`.

    Returns:
        Points [points, 2], starting at `path[0]`. Each is the first point along `path` that is
        `length` from its predecessor.
    """
    points = [(path[0, 0], path[0, 1])]
    min_distance = length * (1 - 1e-9)
    for vertex in range(1, len(path)):
        x = path[vertex, 0]
        y = path[vertex, 1]
        dx = x - path[vertex - 1, 0]
        dy = y - path[vertex - 1, 1]
        while (dx or dy) and np.hypot(x - points[-1][0], y - points[-1][1]) >= min_distance:
            # Intersect the segment with the circle of radius `length` around the last point:
            # solve a·t² - 2b·t + c = 0 for t, the fraction of the segment measured from its end.
            offset_x = x - points[-1][0]
            offset_y = y - points[-1][1]
            a = dx * dx + dy * dy
            b = offset_x * dx + offset_y * dy
            c = offset_x * offset_x + offset_y * offset_y - length * length
            fraction = (b - np.sqrt(max(b * b - a * c, 0.0))) / a
            points.append((x - fraction * dx, y - fraction * dy))
    return np.array(points)
