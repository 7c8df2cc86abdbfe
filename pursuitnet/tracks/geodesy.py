"""Detection of longitude and latitude columns, and their projection to local metres."""

import re

import numpy as np

from pursuitnet.core import require
from pursuitnet.tracks.names import normalize_name, split_words
from pursuitnet.tracks.table import FloatArray

GEOGRAPHIC_PATTERNS = {"x": r"lon|long|lng|[a-z]*longitude", "y": r"lat|[a-z]*latitude"}
_WGS84_RADIUS = 6_378_137.0
_WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3
_MAX_DISTANCE = 1_000_000  # metres from the centre, where the projection shrinks lengths by 1.2%


def get_geographic_axis(name: str) -> str:
    """Return "x" if the column `name` is a longitude, "y" if it is a latitude, or else ""."""
    words = split_words(normalize_name(name))
    for axis, pattern in GEOGRAPHIC_PATTERNS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return axis
    return ""


def project_to_meters(degrees: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Project longitudes and latitudes [points, 2] onto the tangent plane at their centre.

    Returns:
        Metres east and north [points, 2], and the longitude and latitude of the centre in degrees.
    """
    require(
        (np.abs(degrees) <= [360, 90]).all(),
        "longitudes must be within ±360°, and latitudes within ±90°",
    )
    longitude, latitude = np.radians(degrees).T
    normals = np.stack(
        [
            np.cos(latitude) * np.cos(longitude),
            np.cos(latitude) * np.sin(longitude),
            np.sin(latitude),
        ],
        1,
    )
    # Earth-centred, Earth-fixed coordinates.
    ecef = _WGS84_RADIUS * normals / np.sqrt(1 - _WGS84_ECCENTRICITY_SQUARED * normals[:, 2:] ** 2)
    ecef[:, 2] *= 1 - _WGS84_ECCENTRICITY_SQUARED
    up = normals.mean(0)
    center = np.array([np.arctan2(up[1], up[0]), np.arctan2(up[2], np.hypot(*up[:2]))])
    east = np.array([-np.sin(center[0]), np.cos(center[0]), 0])
    north = np.cross(up / np.linalg.norm(up), east)
    offsets = ecef - ecef.mean(0)
    max_distance = np.linalg.norm(offsets, axis=1).max()
    require(
        max_distance < _MAX_DISTANCE,
        f"the tracks extend {max_distance / 1000:,.0f} km from their centre, and the limit of a "
        "planar projection is 1,000 km: read each site separately",
    )
    return offsets @ np.stack([east, north], 1), np.degrees(center)
