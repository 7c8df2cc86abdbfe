"""The settings of a trial, and the sampling of its initial conditions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor

from pursuitnet.camouflage.prey import draw_directions
from pursuitnet.core import Range, check_fields, check_range, draw_random, require, require_memory
from pursuitnet.core.geometry import build_upright_axes, to_direction


@dataclass
class Arena:
    """The settings of a trial. Lengths are in the paper's units, and times are in steps.

    Args:
        dims: The number of spatial dimensions, 2 or 3.
        steps: The number of steps in a trial, unless the prey's flight is shorter.
        speed: The distance that the shadower moves in one step.
        min_range: The minimum initial distance from the shadower to the prey.
        max_range: The maximum initial distance from the shadower to the prey.
        capture_range: The prey is captured when its distance is below this value.
        fixed_behind: The distance of the fixed point behind the shadower's initial position.
        retreat: Whether the shadower moves backwards along the line while it faces the prey.
        bearing_noise: The standard deviation of the noise on each sensed angle, in radians.
        motion_noise: The standard deviation of the noise on each angle of a move or rotation,
            in radians.
        delay: The sensory delay of every shadower and law, in steps.
        max_turn: The maximum change in a shadower's direction of travel, in radians per step.

    Raises:
        InputError: A setting is out of range.
    """

    dims: Literal[2, 3] = 2
    steps: Annotated[int, Range(1, 10_000)] = 40
    speed: Annotated[float, Range(0, 1e9, exclusive=True)] = 5.0
    min_range: float = 200.0
    max_range: float = 400.0
    capture_range: Annotated[float, Range(0)] = 15.0
    fixed_behind: Annotated[float, Range(0, 1e9)] = 0.0
    retreat: bool = False
    bearing_noise: Annotated[float, Range(0)] = 0.0
    motion_noise: Annotated[float, Range(0)] = 0.0
    delay: int = 0
    max_turn: Annotated[float | None, Range(0, math.pi, exclusive=True)] = None

    def __post_init__(self) -> None:
        check_fields(self, "arena.")
        check_range("arena.min_range", self.min_range, self.capture_range, exclusive=True)
        check_range("arena.max_range", self.max_range, self.min_range, 1e9)
        check_range("arena.delay", self.delay, 0, self.steps)
        require(
            not self.retreat or self.fixed_behind > self.path_length,
            f"with arena.retreat=true, arena.fixed_behind must be above {self.path_length:g} "
            f"(arena.speed times arena.steps), got {self.fixed_behind:g}",
        )

    @property
    def angles(self) -> int:
        """The number of angles in a direction: azimuth, and in 3D also elevation."""
        return self.dims - 1

    @property
    def path_length(self) -> float:
        """The distance that the shadower travels in a full trial."""
        return self.speed * self.steps

    @property
    def velocity(self) -> float:
        """The signed step length along a move's direction. It is negative in a retreat."""
        return -self.speed if self.retreat else self.speed

    @property
    def step_angle(self) -> float:
        """The angle that one step subtends at `min_range`, in radians: the scale of small angles."""
        return self.speed / self.min_range

    def check_memory(
        self, trial_count: int, setting: str, device: torch.device | str = "cpu"
    ) -> None:
        """Check that a batch of trials fits in memory.

        Args:
            trial_count: The batch size.
            setting: The config key that sets `trial_count`, for the error message.
            device: The device that will hold the batch.

        Raises:
            InputError: The batch does not fit.
        """
        byte_count = trial_count * (self.steps + 1) * self.dims * 32
        require_memory(byte_count, f"lower {setting} or arena.steps", device)


@dataclass(frozen=True)
class Trials:
    """The initial conditions of `n` trials, in the world frame, with components first.

    Args:
        paths: The prey's positions, [dims, n, frames].
        poses: The fixed point, the shadower's position and its body axes, [2 + dims, dims, n].
            If `arena.max_turn` is set, one more row holds the direction of travel.
    """

    paths: Tensor
    poses: Tensor

    def to(self, device: torch.device | str) -> "Trials":
        """Return the trials on `device`."""
        return Trials(self.paths.to(device), self.poses.to(device))


def draw_trials(arena: Arena, flights: Tensor, generator: torch.Generator) -> Trials:
    """Create one trial per flight, with the shadower at a random position and facing the prey.

    Args:
        arena: The trial settings.
        flights: The prey's positions, [n, frames, dims].
        generator: The source of the initial positions.

    Returns:
        The trials, on the generator's device. Each flight starts at the origin, and is truncated to
        `arena.steps` steps.

    Raises:
        InputError: `flights` has the wrong shape, or fewer than 2 frames.
    """
    require(
        flights.ndim == 3 and flights.shape[1] > 1 and flights.shape[2] == arena.dims,
        f"with arena.dims={arena.dims}, the prey's flights must have at least 2 frames and shape "
        f"[n, frames, {arena.dims}], got {list(flights.shape)}",
    )
    trial_count = len(flights)
    flights = flights[:, : arena.steps + 1].to(generator.device)
    paths = (flights - flights[:, :1]).float().permute(2, 0, 1).contiguous()
    forward = to_direction(draw_directions(arena.dims, trial_count, generator))

    def draw_ranges(
        shape: Sequence[int], generator: torch.Generator, device: torch.device
    ) -> Tensor:
        ranges = torch.empty(shape, device=device)
        return ranges.uniform_(arena.min_range, arena.max_range, generator=generator)

    ranges = draw_random(draw_ranges, (trial_count,), generator)
    return Trials(paths, create_start_poses(arena, -forward * ranges, forward))


def create_start_poses(arena: Arena, start: Tensor, forward: Tensor) -> Tensor:
    """Return `Trials.poses` for positions `start` and unit headings `forward`, both [dims, n]."""
    fixed = start - arena.fixed_behind * forward
    rows = [torch.stack([fixed, start]), build_upright_axes(forward)]
    if arena.max_turn is not None:
        rows.append(forward[None])
    return torch.cat(rows)
