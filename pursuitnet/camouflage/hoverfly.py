"""A synthetic substitute for the paper's 91 filmed hoverfly flights, which are not public."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from pursuitnet.camouflage.prey import HeldOut, draw_flights, integrate_paths, scale_to_mean_step
from pursuitnet.core import (
    Range,
    State,
    check_fields,
    check_range,
    create_generator,
    require,
    require_memory,
)

_BURN_IN_STEPS = 60  # generated and discarded, so that a flight starts in the steady state
_MODE_SPEEDS = (0.25, 1.0, 1.0, 2.0)  # equally likely: hover, cruise, cruise, dart
_MODE_SWITCH_PROBABILITY = 0.12
_SACCADE_PROBABILITY = 0.08


@dataclass
class SyntheticHoverfly:
    """A fixed set of generated plan-view flights that hover, cruise, dart and saccade.

    The constants put the step and turn statistics within those of real flies and mosquitoes at
    24 frames/s.

    Args:
        dims: The number of dimensions. It follows arena.dims, and must be 2.
        flights: The number of flights in the set.
        held_out: The number of flights that are held out for testing.
        frames: The number of frames in a flight.
        mean_step: The mean step length that the set is scaled to.
        seed: The seed of the set, which is independent of the run's seed.

    Raises:
        InputError: A setting is out of range, or the set does not fit in memory.
    """

    dims: int = 2
    flights: Annotated[int, Range(2, 1_000_000)] = 91
    held_out: int = 16
    frames: Annotated[int, Range(2, 10_000)] = 40
    mean_step: Annotated[float, Range(0, 1e9, exclusive=True)] = 4.5
    seed: int = 0

    name = "synthetic hoverfly"

    def __post_init__(self) -> None:
        require(
            self.dims == 2,
            f"the synthetic hoverfly is 2D only: arena.dims and prey.dims must be 2, got {self.dims}",
        )
        check_fields(self, "prey.")
        check_range("prey.held_out", self.held_out, 1, self.flights - 1)
        byte_count = 72 * self.flights * (_BURN_IN_STEPS + self.frames)
        require_memory(byte_count, "lower prey.flights or prey.frames")
        self.paths, _ = scale_to_mean_step(self._generate_paths(), self.mean_step)

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        """Draw `n` training flights [n, frames, 2], with replacement."""
        return draw_flights(self.paths[self.held_out :], n, generator)

    def test_flights(self, n: int, generator: torch.Generator) -> HeldOut:
        """Return the first `held_out` flights. `n` and `generator` are ignored."""
        return HeldOut(self.paths[: self.held_out], torch.arange(self.held_out), origin="stand-in")

    def get_training_record(self) -> State:
        """Return the set's seed and the index of its first training flight."""
        return {"hoverfly_seed": self.seed, "first_trained": self.held_out}

    def exclude_trained(self, records: Sequence[State], training: bool) -> None:
        """Raise `InputError` if one of `records` trained on a flight that is now held out."""
        for record in records:
            if record.get("hoverfly_seed") == self.seed:
                require(
                    self.held_out <= record["first_trained"],
                    f"prey.held_out={self.held_out} includes flights that the model trained on: "
                    f"set it to at most {record['first_trained']}, or set another prey.seed",
                )

    def _generate_paths(self) -> Tensor:
        """Return unscaled paths [flights, frames, 2]."""
        generator = create_generator("hoverfly", self.seed)
        step_count = _BURN_IN_STEPS + self.frames - 1
        shape = (3, step_count, self.flights)
        switch_draws, mode_draws, saccade_draws = torch.rand(shape, generator=generator)
        speed_noise, turn_noise, saccade_noise = torch.randn(shape, generator=generator)
        mode_speeds = torch.tensor(_MODE_SPEEDS)[(len(_MODE_SPEEDS) * mode_draws).long()]
        target_speed, filtered_target, speed = torch.ones(3, self.flights)
        turn = torch.zeros(self.flights)
        speeds, turns = torch.empty(2, self.flights, step_count)
        for step in range(step_count):
            is_switch = switch_draws[step] < _MODE_SWITCH_PROBABILITY
            target_speed = torch.where(is_switch, mode_speeds[step], target_speed)
            filtered_target = filtered_target + 0.6 * (target_speed - filtered_target)
            speed = (speed + 0.6 * (filtered_target - speed)) * (0.1 * speed_noise[step]).exp()
            is_saccade = saccade_draws[step] < _SACCADE_PROBABILITY
            turn_impulse = 0.08 * turn_noise[step] + 0.8 * saccade_noise[step] * is_saccade
            turn = 0.5 * turn + turn_impulse / speed.sqrt()  # slow flight turns more sharply
            speeds[:, step] = speed
            turns[:, step] = turn
        return integrate_paths(
            turns[None, :, _BURN_IN_STEPS:], speeds[:, _BURN_IN_STEPS:], generator
        )
