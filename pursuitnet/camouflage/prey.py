"""The prey protocols, and the paper's generated prey (Anderson and McOwan 2003, §2c)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, Protocol, runtime_checkable

import torch
from torch import Tensor

from pursuitnet.core import (
    Range,
    State,
    check_fields,
    check_range,
    draw_random,
    get_display_name,
    get_own_attribute,
)
from pursuitnet.core.geometry import to_direction


class Prey(Protocol):
    """A source of flights. If it has `state_dict` and `load_state_dict`, it is saved with the run.

    Optional members:
        name: The display name in reports.
        test_flights(n, generator) -> HeldOut: The test set. The default is a new sample.
    """

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        """Draw training flights.

        Args:
            n: The number of flights.
            generator: The only source of randomness.

        Returns:
            Positions [n, frames, dims], in arena units.
        """


@dataclass(frozen=True)
class HeldOut:
    """A test set of flights.

    Args:
        paths: Positions [flights, frames, dims], in arena units.
        subjects: Labels [flights]. Flights with the same label are not independent.
        unit: The plural noun for a subject, such as "animals".
        origin: "recorded" for real animals, "stand-in" for a synthetic substitute for the paper's
            hoverflies, and otherwise "generated".
    """

    paths: Tensor
    subjects: Tensor
    unit: str = "flights"
    origin: Literal["generated", "stand-in", "recorded"] = "generated"


@runtime_checkable
class FixedSet(Protocol):
    """Prey with a fixed set of flights, some of which a model may have been trained on."""

    def get_training_record(self) -> State:
        """Return a record that identifies the training flights."""

    def exclude_trained(self, records: Sequence[State], training: bool) -> None:
        """Exclude from the test set every flight that a model was trained on.

        Args:
            records: Earlier results of `get_training_record`.
            training: Whether the prey is also used for training. If not, the test set may include
                all the remaining flights.

        Raises:
            InputError: The flights cannot be excluded.
        """


def get_test_flights(prey: Prey, n: int, generator: torch.Generator) -> HeldOut:
    """Return the test set of `prey`, or a sample of `n` flights if it does not define one."""
    if hasattr(prey, "test_flights"):
        flights: HeldOut = prey.test_flights(n, generator)
        return flights
    return HeldOut(prey.sample(n, generator), torch.arange(n))


def get_test_set_name(prey: Prey) -> str:
    """Return the display name of the test set of `prey`.

    A subclass that overrides only `sample` is still tested on its parent's fixed set.
    """
    if isinstance(prey, FixedSet) and _has_only_sample_override(prey):
        return f"unchanged {prey.name}"  # type: ignore[attr-defined]
    return get_display_name(prey)


def _has_only_sample_override(prey: Prey) -> bool:
    """Return whether `prey` defines `sample` but inherits a built-in `test_flights`."""
    if not hasattr(prey, "test_flights") or get_own_attribute(prey, "test_flights", False):
        return False
    return bool(get_own_attribute(prey, "sample", False))


def draw_flights(paths: Tensor, n: int, generator: torch.Generator) -> Tensor:
    """Draw `n` of `paths` [flights, frames, dims] with replacement, on the generator's device."""
    indices = draw_random(partial(torch.randint, len(paths)), (n,), generator)
    return paths.to(generator.device, non_blocking=paths.is_cpu).index_select(0, indices)


def scale_to_mean_step(paths: Tensor, mean_step: float) -> tuple[Tensor, float]:
    """Translate each path to start at the origin, and scale all paths by one factor.

    Args:
        paths: Positions [flights, frames, dims].
        mean_step: The mean step length after scaling.

    Returns:
        The scaled paths as float32, and the scale factor.
    """
    factor = mean_step / float(paths.diff(dim=1).norm(dim=-1).mean())
    return ((paths - paths[:, :1]) * factor).float(), factor


def draw_directions(dims: int, n: int, generator: torch.Generator) -> Tensor:
    """Draw directions uniformly on the circle or sphere, as angles [dims - 1, n] in radians."""
    uniform = 2 * draw_random(torch.rand, (dims - 1, n), generator, 1) - 1
    return torch.cat([math.pi * uniform[:1], uniform[1:].asin()])


def _accumulate_steps(values: Tensor) -> Tensor:
    """Return the cumulative sum along the last dimension, rounded independently of the batch size."""
    if values.is_cpu:
        return values.cumsum(-1)
    return values.movedim(-1, 0).cumsum(0).movedim(0, -1)  # CUDA scans a leading dimension in order


def integrate_paths(
    turns: Tensor, step_lengths: Tensor | float, generator: torch.Generator
) -> Tensor:
    """Integrate turns into paths that start at the origin with a random heading.

    Args:
        turns: The changes in world-frame azimuth and elevation before each step,
            [dims - 1, n, steps] radians.
        step_lengths: A constant, or [n, steps].
        generator: The source of the initial headings.

    Returns:
        Positions [n, steps + 1, dims].
    """
    initial_heading = draw_directions(len(turns) + 1, turns.shape[1], generator)
    displacements = step_lengths * to_direction(
        initial_heading[..., None] + _accumulate_steps(turns)
    )
    return torch.nn.functional.pad(_accumulate_steps(displacements), (1, 0)).permute(1, 2, 0)


@dataclass
class RegularPrey:
    """Prey that flies arcs at a constant speed, with a constant random turn rate in each flight.

    Args:
        dims: The number of dimensions. It follows arena.dims.
        steps: The number of steps in a flight. It follows arena.steps.
        speed: The step length.
        max_turn: The maximum turn rate, in radians per step.

    Raises:
        InputError: A setting is out of range.
    """

    dims: Annotated[int, Range(2, 3)] = 2
    steps: Annotated[int, Range(1, 10_000)] = 40
    speed: Annotated[float, Range(0, 1e9)] = 4.5
    max_turn: Annotated[float, Range(0, math.pi)] = 0.04

    def __post_init__(self) -> None:
        check_fields(self, "prey.")

    @property
    def name(self) -> str:
        return f"{self.dims}D regular"

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        """Draw `n` flights [n, steps + 1, dims] with uniformly distributed turn rates."""
        uniform = draw_random(torch.rand, (self.dims - 1, n), generator, 1)
        return self._generate_arcs(2 * uniform - 1, generator)

    def test_flights(self, n: int, generator: torch.Generator) -> HeldOut:
        """Return `n` test flights, whose turn rates are evenly spaced in 2D and random in 3D."""
        if self.dims == 3 or _has_only_sample_override(self):
            paths = self.sample(n, generator)
        else:
            paths = self._generate_arcs(torch.linspace(-1, 1, n)[None], generator)
        return HeldOut(paths, torch.arange(n))

    def _generate_arcs(self, turn_fractions: Tensor, generator: torch.Generator) -> Tensor:
        """Return arcs whose turn rates are `turn_fractions` [dims - 1, n] of `max_turn`."""
        turns = (self.max_turn * turn_fractions)[..., None].expand(-1, -1, self.steps)
        return integrate_paths(turns, self.speed, generator)


@dataclass
class StochasticPrey:
    """Prey with autoregressive turns, which slows down in sharp turns (equations 2.1 and 2.2).

    Args:
        dims: The number of dimensions. It follows arena.dims.
        steps: The number of steps in a flight. It follows arena.steps.
        p: Each turn is the previous turn divided by p, plus noise.
        m: The standard deviation of the noise on each turn, in radians.
        min_step: The step length in the sharpest turn.
        max_step: The step length in straight flight.

    Raises:
        InputError: A setting is out of range.
    """

    dims: Annotated[int, Range(2, 3)] = 3
    steps: Annotated[int, Range(1, 10_000)] = 40
    p: Annotated[float, Range(1)] = 2.0
    m: Annotated[float, Range(0, exclusive=True)] = 0.2
    min_step: Annotated[float, Range(0)] = 2.5
    max_step: float = 7.5

    def __post_init__(self) -> None:
        check_fields(self, "prey.")
        check_range("prey.max_step", self.max_step, self.min_step, 1e9)

    @property
    def name(self) -> str:
        return f"{self.dims}D stochastic"

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        """Draw `n` flights [n, steps + 1, dims]."""
        shape = (self.steps, self.dims - 1, n)
        turns = self.m * draw_random(torch.randn, shape, generator, 2)
        for step in range(1, self.steps):
            turns[step].add_(turns[step - 1], alpha=1 / self.p)
        straightness = self.m / (self.m + turns.abs().sum(1).T)
        step_lengths = self.min_step + (self.max_step - self.min_step) * straightness
        return integrate_paths(turns.permute(1, 2, 0), step_lengths, generator)
