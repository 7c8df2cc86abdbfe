"""Angles and frames, in 2D and 3D.

Components come first, which keeps torch's loops long: a vector is [dims, ...], a set of angles is
[dims - 1, ...] in radians (yaw about up, then pitch about the new left), and `axes` is
[dims, dims, ...]: the body's forward, left and up vectors in the world frame.
"""

import math

import numpy as np
import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Return the dot products [...] of vectors [dims, ...]."""
    return (a * b).sum(0)


def sqrt(x: Tensor) -> Tensor:
    """Return the square root. In inference mode it uses NumPy, which is faster on AMD processors."""
    if torch.compiler.is_compiling():  # Dynamo cannot trace the test below
        return x.sqrt()
    if torch.is_inference_mode_enabled() and x.is_cpu and x.ndim and x.dtype == torch.float32:
        return torch.from_numpy(np.sqrt(x.detach().numpy()))
    return x.sqrt()


def norm(vector: Tensor) -> Tensor:
    """Return the lengths [...] of vectors [dims, ...]."""
    return sqrt(dot(vector, vector))


def cross(a: Tensor, b: Tensor) -> Tensor:
    """Return the cross product: [3, ...] in 3D, and in 2D only its upward component, [1, ...]."""
    if len(a) == 2:
        return torch.addcmul(a[:1] * b[1:], a[1:], b[:1], value=-1)
    return torch.stack(
        [torch.addcmul(a[i] * b[j], a[j], b[i], value=-1) for i, j in ((1, 2), (2, 0), (0, 1))]
    )


def wrap_angle(angle: Tensor) -> Tensor:
    """Wrap radians into [-π, π]. Small angles keep their full precision."""
    return angle - math.tau * torch.round(angle / math.tau)


def to_angles(vector: Tensor) -> Tensor:
    """Return azimuth and elevation [dims - 1, ...]. An undefined angle is 0."""
    azimuth = torch.atan2(vector[1:2], vector[:1] + 0.0)  # the sum turns -0 into 0
    if len(vector) == 2:
        return azimuth
    return torch.cat([azimuth, torch.atan2(vector[2:], norm(vector[:2]))])


def to_direction(angles: Tensor) -> Tensor:
    """Return the unit vectors [dims, ...] for azimuth and elevation [dims - 1, ...]."""
    cos = angles.cos()
    sin = angles.sin()
    if len(angles) == 1:
        return torch.cat([cos, sin])
    return torch.stack([cos[0] * cos[1], sin[0] * cos[1], sin[1]])


def to_body(axes: Tensor, world: Tensor) -> Tensor:
    """Return the body-frame components of the world-frame vectors `world`."""
    return (axes * world).sum(1)


def to_world(axes: Tensor, body: Tensor) -> Tensor:
    """Return the world-frame components of the body-frame vectors `body`."""
    return (axes * body[:, None]).sum(0)


def rotate(components: Tensor, angles: Tensor) -> Tensor:
    """Rotate the body by `angles`, and return its new axes or a fixed vector's new components."""
    forward, *sides = components
    for k, (cos, sin) in enumerate(zip(angles.cos(), angles.sin(), strict=True)):
        rotated_forward = torch.addcmul(cos * forward, sin, sides[k])
        sides[k] = torch.addcmul(cos * sides[k], sin, forward, value=-1)
        forward = rotated_forward
    return torch.stack([forward, *sides])


def build_upright_axes(vector: Tensor) -> Tensor:
    """Return axes [dims, dims, n] with no roll that face along a world-frame `vector` [dims, n]."""
    identity = torch.eye(len(vector), dtype=vector.dtype, device=vector.device)
    return rotate(identity[..., None].expand(-1, -1, vector.shape[1]), to_angles(vector))


def compute_angle(a: Tensor, b: Tensor) -> Tensor:
    """Return the angle between vectors, in [0, π], or 0 if one is zero. It is exact near 0."""
    axis = cross(a, b)
    return torch.atan2(axis[0].abs() if len(axis) == 1 else norm(axis), dot(a, b) + 0.0)


def normalize(vector: Tensor) -> Tensor:
    """Scale vectors to length 1. A zero vector stays zero."""
    return vector * (dot(vector, vector) + 1e-18).rsqrt()


def clamp_direction(heading: Tensor, desired: Tensor, limit: float) -> Tensor:
    """Return the unit vector nearest `desired` within `limit` radians of `heading`; both are unit."""
    along = dot(heading, desired)
    # If `desired` is exactly behind, the turn is to the left.
    left = torch.cat([-heading[1:2], heading[:1], 0 * heading[2:]])
    lateral = normalize(desired - along * heading + 1e-5 * left * (along < 0))
    return torch.where(
        along < math.cos(limit), math.cos(limit) * heading + math.sin(limit) * lateral, desired
    )


def to_unit_complex(angles: Tensor) -> Tensor:
    """Return the directions of `angles` in the plane, as unit complex numbers x + iy."""
    return torch.complex(torch.cos(angles), torch.sin(angles))


def integrate_turns(turns: Tensor) -> Tensor:
    """Return the complex heading after each of `turns` [paths, steps], starting along +x."""
    return to_unit_complex(turns.cumsum(1, dtype=torch.float64))
