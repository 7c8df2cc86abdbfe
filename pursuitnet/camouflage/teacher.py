"""The teacher: the move that keeps a shadower on the camouflage line."""

import torch
from torch import Tensor

from pursuitnet.core.geometry import dot, norm, sqrt


def compute_camouflage_move(
    shadower: Tensor, prey: Tensor, speed: float | Tensor, retreat: bool = False
) -> Tensor:
    """Compute the direction of the move that best camouflages the shadower.

    The camouflage line joins the fixed point and the prey. Of its points that are one step away,
    the move leads to the one nearest the prey (farthest, in a retreat). If the line is more than a
    step away, the move is perpendicular to it. If the shadower has passed the prey, the move is
    straight towards the prey (away from it, in a retreat).

    Args:
        shadower: The shadower's position relative to the fixed point, [dims, ...].
        prey: The prey's position relative to the fixed point, [dims, ...].
        speed: The shadower's step length, as a constant or [...].
        retreat: Whether the shadower moves away from the prey.

    Returns:
        A direction [dims, ...] in the frame of the positions. It is not normalised.
    """
    prey_distance = norm(prey)
    line_direction = prey / prey_distance.clamp_min(1e-20)
    axial_position = dot(shadower, line_direction)
    lateral_move = axial_position * line_direction - shadower
    axial_length = sqrt((speed**2 - dot(lateral_move, lateral_move)).clamp_min(0))
    return torch.where(
        (axial_position > prey_distance) | (prey_distance == 0),
        shadower - prey if retreat else prey - shadower,
        torch.addcmul(lateral_move, axial_length, line_direction, value=-1 if retreat else 1),
    )
