"""The rules of one step (Ficici and Pollack 1999, §2.1), for batched torch and the compiled loop.

Points and headings are complex128, x + iy, in body lengths. The state holds only the offset between
the players, so precision does not depend on the distance travelled.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pursuitnet.core.geometry import to_unit_complex, wrap_angle
from pursuitnet.evasion.symbols import SYMBOL_COUNT, quantize_turn
from pursuitnet.kernels.scalars import jit_compatible

EPSILON = 1e-4
EVADER_INPUT_COUNT = 3
PURSUER_INPUT_COUNT = 4


class Physics(NamedTuple):
    """The players' motion limits. The evader's speed is 1 body length per step.

    Attributes:
        pursuer_speed: The pursuer's maximum speed, in body lengths per step.
        pursuer_max_turn: The pursuer's maximum turn, in radians per step; π is no limit.
        evader_max_turn: The evader's maximum turn, in radians per step; π is no limit.
    """

    pursuer_speed: float = 1.0
    pursuer_max_turn: float = math.pi
    evader_max_turn: float = math.pi


PAPER_PHYSICS = Physics()


class Senses(NamedTuple):
    """The observable state before a step. Each field is [games], in the world frame.

    Attributes:
        offset: The evader's position minus the pursuer's; complex.
        evader_heading: The evader's heading; complex, of length 1.
        pursuer_heading: The pursuer's heading; complex, of length 1.
        turn: The evader's last turn, in radians.
        course: The evader's heading in radians, not wrapped.
    """

    offset: Tensor
    evader_heading: Tensor
    pursuer_heading: Tensor
    turn: Tensor
    course: Tensor

    @property
    def symbol(self) -> Tensor:
        """The evader's last turn as one of the paper's symbols, 0 to 7."""
        return quantize_turn(self.turn, self.course, SYMBOL_COUNT, False).byte()


@jit_compatible
def compute_squared_length(vector: Tensor) -> Tensor:
    return vector.real * vector.real + vector.imag * vector.imag


@jit_compatible
def compute_length(vector: Tensor) -> Tensor:
    """Return the length of a complex `vector`, with a gradient that is finite at 0."""
    return torch.sqrt(compute_squared_length(vector) + 1e-30)


@jit_compatible
def to_body_frame(heading: Tensor, vector: Tensor) -> Tensor:
    """Return a world-frame `vector` as forward + i·left, relative to the unit vector `heading`."""
    return vector * torch.conj_physical(heading)


@jit_compatible
def clamp_turn(turn: Tensor, max_turn: float) -> Tensor:
    """Wrap `turn` and clamp it to ±`max_turn` radians. A `max_turn` of π leaves it unchanged."""
    if max_turn < math.pi:
        return torch.clamp(wrap_angle(turn), -max_turn, max_turn)
    return turn


@jit_compatible
def step_game(senses: Senses, target: Tensor, turn: Tensor, physics: Physics) -> Senses:
    """Move both players simultaneously, and return the next state.

    A pursuer that is at its target keeps its heading. A pursuer with a speed above 1 stops at a
    nearer target, which it would otherwise overshoot, but it moves at least 1.

    Args:
        senses: The current state.
        target: The pursuer's target, relative to its position, in the world frame.
        turn: The evader's turn, in radians.
        physics: The motion limits.
    """
    turn = clamp_turn(turn, physics.evader_max_turn)
    course = senses.course + turn
    distance = compute_length(target)
    previous_heading = senses.pursuer_heading
    heading = torch.where(distance > EPSILON, target * (1 / distance), previous_heading)
    max_turn = physics.pursuer_max_turn
    if max_turn < math.pi:
        desired_rotation = to_body_frame(previous_heading, heading)
        max_rotation = complex(math.cos(max_turn), math.sin(max_turn))
        clamped_heading = torch.where(
            desired_rotation.imag < 0,
            previous_heading * max_rotation.conjugate(),
            previous_heading * max_rotation,
        )
        heading = torch.where(desired_rotation.real < max_rotation.real, clamped_heading, heading)
    displacement = heading
    speed = physics.pursuer_speed
    if speed != 1:
        displacement = heading * torch.clamp(distance, min(1.0, speed), speed)
    evader_heading = to_unit_complex(course)
    offset = senses.offset + evader_heading - displacement
    return Senses(offset, evader_heading, heading, turn, course)


@jit_compatible
def convert_turn_to_target(senses: Senses, turn: Tensor) -> Tensor:
    """Return the target for a pursuer's `turn` in radians, at the evader's distance or at least 1."""
    distance = torch.clamp(compute_length(senses.offset), 1.0, math.inf)
    return senses.pursuer_heading * to_unit_complex(turn) * distance


@jit_compatible
def compute_evader_inputs(senses: Senses) -> tuple[Tensor, Tensor, Tensor]:
    """Return the components of `sight`."""
    pursuer_position = to_body_frame(senses.evader_heading, -senses.offset)
    distance = compute_length(pursuer_position)
    direction = torch.where(distance > EPSILON, pursuer_position * (1 / distance), 0j)
    return direction.real, direction.imag, 1 / (1 + distance)


@jit_compatible
def _compute_normalized_angle(vector: Tensor) -> Tensor:
    """Return the angle / π. It is -1 on the negative real axis and at 0, for either sign of zero."""
    return torch.atan2(0.0 - vector.imag, vector.real - 1e-30) / -math.pi


@jit_compatible
def compute_pursuer_inputs(senses: Senses) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the components of `pursuer_sight`."""
    evader_position = to_body_frame(senses.pursuer_heading, senses.offset)
    relative_heading = to_body_frame(senses.pursuer_heading, senses.evader_heading)
    symbol = quantize_turn(senses.turn, senses.course, SYMBOL_COUNT, False)
    return (
        _compute_normalized_angle(evader_position),
        torch.tanh(compute_length(evader_position)),
        _compute_normalized_angle(relative_heading),
        (symbol + 4) % 8 / 4 - 1,
    )


def sight(senses: Senses) -> Tensor:
    """Return a sighted evader's observation of the state `senses`.

    Returns:
        float32 [games, 3]: the forward and left components of the unit vector to the pursuer, in
        the evader's frame, and 1 / (1 + distance).
    """
    return torch.stack(compute_evader_inputs(senses), 1).float()


def pursuer_sight(senses: Senses) -> Tensor:
    """Return a network pursuer's observation of the state `senses`.

    Returns:
        float32 [games, 4], in [-1, 1]: the evader's bearing / π, tanh(distance), the evader's
        relative heading / π, and its last quantised turn / π.
    """
    return torch.stack(compute_pursuer_inputs(senses), 1).float()


def create_initial_senses(warmup: Tensor, offset: Tensor | None = None) -> Senses:
    """Return the initial state, in which the evader faces +x and the pursuer faces -x.

    Args:
        warmup: The evaders' warm-up turns [games, steps], in radians.
        offset: The evader's position minus the pursuer's [games]; 0 by default.
    """
    x_axis = torch.ones(len(warmup), dtype=torch.complex128, device=warmup.device)
    if offset is None:
        offset = torch.zeros_like(x_axis)
    turn = warmup[:, -1].double()
    return Senses(offset, x_axis, -x_axis, turn, torch.zeros_like(turn))


def is_tag(distance: Tensor) -> Tensor:
    """Return whether `distance` is below 1. Trailing at exactly 1 is common, and is not a tag."""
    return distance < 1 - EPSILON
