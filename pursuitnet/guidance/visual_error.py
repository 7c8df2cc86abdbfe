"""Geometric measures of motion camouflage, in degrees."""

import torch
from torch import Tensor

from pursuitnet.core.geometry import compute_angle, dot, normalize
from pursuitnet.guidance.chases import Chase


def compute_visual_error(pursuer: Tensor, target: Tensor, fixed_point: Tensor) -> Tensor:
    """Return the angle [...] at `target` between `pursuer` and `fixed_point`, all [dims, ...]."""
    return compute_angle(pursuer - target, fixed_point - target).rad2deg()


def _compute_wander(lines_of_sight: Tensor) -> float:
    """Return the median angle between `lines_of_sight` [dims, steps] and their mean."""
    angles = compute_angle(lines_of_sight, lines_of_sight.sum(1, keepdim=True))
    return float(angles.rad2deg().median())


def measure_geometry(chase: Chase, start_step: int) -> dict[str, float]:
    """Return medians over the steps in which the recorded pursuer moves.

    `visual_error` covers the steps after `start_step`. `bearing_wander` is the angle between the
    line of sight and its mean direction, and is 0 for camouflage at infinity. `straight_wander` is
    a control: the same for the pursuer's path projected onto the initial line of sight.
    """
    origin = chase.pursuer[0]
    pursuer = torch.from_numpy((chase.pursuer - origin).T)
    target = torch.from_numpy((chase.target - origin).T)
    fixed_point = torch.from_numpy(chase.fixed_point - origin)[:, None]
    is_moving = torch.from_numpy(chase.is_moving)
    is_scored = is_moving & (torch.arange(len(chase)) > start_step)
    initial_direction = normalize(target[:, :1])
    projected_path = initial_direction * dot(pursuer, initial_direction)
    visual_errors = compute_visual_error(pursuer, target, fixed_point)
    return {
        "visual_error": float(visual_errors[is_scored].median()),
        "bearing_wander": _compute_wander((target - pursuer)[:, is_moving]),
        "straight_wander": _compute_wander((target - projected_path)[:, is_moving]),
    }
