"""Steering laws: shadowers with no trainable parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pursuitnet.camouflage.arena import Arena
from pursuitnet.camouflage.env import Environment
from pursuitnet.camouflage.shadower import Action, Shadower, concatenate_columns
from pursuitnet.core import geometry, get_display_name


@dataclass(frozen=True)
class Oracle:
    """A law that reads positions, and moves to the camouflage line of the predicted prey position.

    It always faces away from the fixed point.

    Args:
        name: The display name.
        senses: A description of its inputs, for reports.
        predict_prey: Maps the environment and the prey's latest and previous observed positions to
            its next position, each [dims, n]. The observations are delayed by `arena.delay` steps.
    """

    name: str
    senses: str
    predict_prey: Callable[[Environment, Tensor, Tensor], Tensor]


def _get_next_position(env: Environment, latest: Tensor, previous: Tensor) -> Tensor:
    return env.next_prey


def _get_latest_position(env: Environment, latest: Tensor, previous: Tensor) -> Tensor:
    return latest


def _extrapolate_position(env: Environment, latest: Tensor, previous: Tensor) -> Tensor:
    return (env.arena.delay + 2) * latest - (env.arena.delay + 1) * previous


TEACHER = Oracle("teacher", "all positions, and the prey's next", _get_next_position)
NON_PREDICTIVE = Oracle("non-predictive", "all positions", _get_latest_position)
CONSTANT_VELOCITY = Oracle(
    "constant velocity", "all positions, now and before", _extrapolate_position
)


def _rotate_bearing(bearing: Tensor, rotation: Tensor) -> Tensor:
    """Return `bearing` [n, dims - 1] in the body frame that results from `rotation`."""
    return geometry.to_angles(geometry.rotate(geometry.to_direction(bearing.T), rotation.T)).T


class _BearingLaw(nn.Module):
    """The base class of laws that steer by the bearing.

    A delayed bearing is in the body frame of the step that sensed it. To convert it to the current
    frame, a law's memory holds its last `arena.delay` rotations, oldest first.
    """

    def __init__(self, arena: Arena) -> None:
        super().__init__()
        self._angle_count = arena.angles
        self._history_size = arena.angles * arena.delay

    def _to_current_frame(self, bearing: Tensor, rotations: Tensor) -> Tensor:
        for start in range(0, self._history_size, self._angle_count):
            bearing = _rotate_bearing(bearing, rotations[:, start : start + self._angle_count])
        return bearing

    def _push_rotation(self, rotations: Tensor, rotation: Tensor) -> Tensor:
        """Append `rotation` to `rotations`, and drop the oldest."""
        return concatenate_columns(rotations, rotation)[:, self._angle_count :]


class PurePursuit(_BearingLaw):
    """A law that moves straight towards the prey.

    Args:
        arena: The trial settings.
    """

    name = "pure pursuit"
    senses = "bearing, own rotations"

    def initial_memory(self) -> Tensor:
        """Return a rotation history of zeros."""
        return torch.zeros(self._history_size)

    def forward(self, bearing: Tensor, memory: Tensor) -> Action:
        line_of_sight = self._to_current_frame(bearing, memory)
        return Action(line_of_sight, line_of_sight, self._push_rotation(memory, line_of_sight))


class ProportionalNavigation(_BearingLaw):
    """A law that turns in proportion to the line-of-sight rate, and faces its direction of travel.

    Args:
        arena: The trial settings.
        gain: The ratio of the turn rate to the line-of-sight rate.
    """

    name = "proportional navigation"
    senses = "bearing, own rotations"

    def __init__(self, arena: Arena, gain: float = 3.0) -> None:
        super().__init__(arena)
        self._gain = gain

    def initial_memory(self) -> Tensor:
        """Return the previous line of sight in the current body frame, then the rotation history."""
        return torch.zeros(self._angle_count + self._history_size)

    def forward(self, bearing: Tensor, memory: Tensor) -> Action:
        previous_line_of_sight, rotations = memory.split([self._angle_count, self._history_size], 1)
        line_of_sight = self._to_current_frame(bearing, rotations)
        turn = self._gain * geometry.wrap_angle(line_of_sight - previous_line_of_sight)
        memory = concatenate_columns(
            _rotate_bearing(line_of_sight, turn), self._push_rotation(rotations, turn)
        )
        return Action(turn, turn, memory)


class TurnBack(_BearingLaw):
    """A wrapper that switches a shadower to pure pursuit once the prey's bearing exceeds 45°.

    A controller that is trained only until capture overshoots its prey and does not return. This
    wrapper keeps it close without extra inputs, which matters only under the paper's literal rule.

    Args:
        arena: The trial settings.
        shadower: The shadower that steers until the switch.
    """

    def __init__(self, arena: Arena, shadower: Shadower) -> None:
        super().__init__(arena)
        self.shadower = shadower
        self.name = f"{get_display_name(shadower)}, turning back"

    def initial_memory(self) -> Tensor:
        """Return the switch flag, the rotation history, and then the wrapped shadower's memory."""
        return nn.functional.pad(self.shadower.initial_memory(), (1 + self._history_size, 0))

    def forward(self, bearing: Tensor, memory: Tensor) -> Action:
        flag, rotations, shadower_memory = memory.tensor_split([1, 1 + self._history_size], 1)
        action = Action(*self.shadower(bearing, shadower_memory))
        line_of_sight = self._to_current_frame(bearing, rotations)
        has_switched = (flag > 0) | (line_of_sight.abs() > math.pi / 4).any(1, keepdim=True)
        move = torch.where(has_switched, line_of_sight, action.move)
        rotation = torch.where(has_switched, line_of_sight, action.rotation)
        rotations = self._push_rotation(rotations, rotation)
        memory = concatenate_columns(has_switched.to(memory), rotations, action.memory)
        return Action(move, rotation, memory)
