"""Evaluation of shadowers on held-out prey (Anderson and McOwan 2003, §2d)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Annotated, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pursuitnet.camouflage import (
    NON_PREDICTIVE,
    Arena,
    Chase,
    Prey,
    Shadower,
    Trials,
    draw_trials,
    rollout,
)
from pursuitnet.camouflage.laws import Oracle
from pursuitnet.camouflage.prey import get_test_flights, get_test_set_name
from pursuitnet.camouflage.stacking import simulate_runs, stack_weights, supports_gpu_kernel
from pursuitnet.core import (
    Range,
    check_fields,
    create_generator,
    get_display_name,
    get_own_attribute,
)
from pursuitnet.core.intervals import Array, Estimate, compute_ratio

MAX_TEST_TRIALS = 100_000
_MAX_BATCH_STEPS = 16_000_000  # about 2 GB
_DEFAULT_SENSES = "bearing, own moves and rotations"


@dataclass
class TestProtocol:
    """The paper's test protocol. Prey that has its own test set is tested on the whole set.

    Args:
        trials_per_flight: Number of trials on each flight, reduced if the total would exceed
            100,000.
        flights_2d: Number of test flights of generated prey in 2D.
        flights_3d: Number of test flights of generated prey in 3D.
        seed: Seed of the test trials. It is independent of the training seed, so every run is
            tested on the same trials.
    """

    trials_per_flight: Annotated[int, Range(1, MAX_TEST_TRIALS)] = 100
    flights_2d: Annotated[int, Range(1, MAX_TEST_TRIALS)] = 16
    flights_3d: Annotated[int, Range(1, MAX_TEST_TRIALS)] = 100
    seed: int = 0

    def __post_init__(self) -> None:
        check_fields(self, "test.")


@dataclass(frozen=True)
class Sample:
    """The sampling structure of a set of trials.

    Attributes:
        prey: The name of the prey's test set.
        unit: The plural name of a subject: "flights" or "animals", for example.
        origin: "generated", "stand-in" or "recorded", as in `HeldOut`.
        dims: The number of spatial dimensions.
        flight: [trials] flight indices.
        subject: [trials] subject labels. Trials with the same subject are not independent.
        baseline: The non-predictive shadower's measures by name, each [1, trials].
    """

    prey: str
    unit: str
    origin: str
    dims: int
    flight: NDArray[np.int64]
    subject: NDArray[np.int64]
    baseline: dict[str, Array]

    @property
    def trial_count(self) -> int:
        return len(self.flight)

    @property
    def flight_count(self) -> int:
        return int(self.flight[-1]) + 1


@dataclass(frozen=True)
class Outcome:
    """A shadower's per-trial measures on a test set, for one or more training seeds.

    Attributes:
        name: The shadower's display name.
        senses: A description of the shadower's inputs.
        sample: The sampling structure of the trials.
        measures: The measures of `Chase.compute_measures` and any others, each [seeds, trials].
        chase: The rollout of the first seed.
    """

    name: str
    senses: str
    sample: Sample
    measures: dict[str, Array]
    chase: Chase

    @property
    def baseline(self) -> "Outcome":
        """The non-predictive shadower's measures on the same trials. `chase` is not replaced."""
        return replace(
            self,
            name=NON_PREDICTIVE.name,
            senses=NON_PREDICTIVE.senses,
            measures=self.sample.baseline,
        )

    @property
    def seed_count(self) -> int:
        return len(self.measures["visual"])

    def estimate_mean(self, measure: str) -> Estimate:
        """Estimate the mean of `measure` over trials and seeds."""
        return Estimate.from_trials(self.measures[measure], self.sample.subject, self.sample.prey)

    def estimate_ratio(self, measure: str) -> Estimate:
        """Estimate the ratio of the mean of `measure` to the non-predictive shadower's mean."""
        return self.estimate_mean(measure) / self.baseline.estimate_mean(measure)

    def compute_median(self, measure: str) -> float:
        """Return the median of `measure` over trials and seeds, or NaN if no trial was scored."""
        values = self.measures[measure]
        return float(np.nanmedian(values)) if np.isfinite(values).any() else math.nan

    def compute_estimates(self) -> dict[str, Estimate]:
        """Return the headline metrics that are based on means, by their keys in metrics.json."""
        return {
            "visual_error_ratio": self.estimate_ratio("visual"),
            "closed_ratio": self.estimate_ratio("closed"),
            "visual_error_degrees": self.estimate_mean("visual"),
            "literal_mean_ratio": self.estimate_ratio("visual_literal"),
        }

    def compute_headline_metrics(self) -> dict[str, float]:
        """Return the values of `compute_estimates`, and `literal_median_ratio`."""
        metrics = {name: estimate.value for name, estimate in self.compute_estimates().items()}
        metrics["literal_median_ratio"] = compute_ratio(
            self.compute_median("visual_literal"), self.baseline.compute_median("visual_literal")
        )
        return metrics


def pool_seeds(outcomes: Sequence[Outcome]) -> Outcome:
    """Merge `outcomes` of different training seeds on the same trials, along the seed axis."""
    measures = _concatenate_measures([outcome.measures for outcome in outcomes], axis=0)
    return replace(outcomes[0], measures=measures)


def pool_folds(outcomes: Sequence[Outcome]) -> Outcome:
    """Merge `outcomes` on different folds of the same animals, along the trial axis."""
    samples = [outcome.sample for outcome in outcomes]
    offsets = np.cumsum([0, *(sample.flight_count for sample in samples[:-1])])
    flights = [sample.flight + offset for sample, offset in zip(samples, offsets, strict=True)]
    pooled_sample = replace(
        samples[0],
        flight=np.concatenate(flights),
        subject=np.concatenate([sample.subject for sample in samples]),
        baseline=_concatenate_measures([sample.baseline for sample in samples], axis=1),
    )
    measures = _concatenate_measures([outcome.measures for outcome in outcomes], axis=1)
    return replace(outcomes[0], sample=pooled_sample, measures=measures)


def _concatenate_measures(parts: Sequence[dict[str, Array]], axis: int) -> dict[str, Array]:
    """Concatenate the measures that all `parts` have."""
    shared_names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in shared_names}


class TestSet:
    """A fixed set of held-out trials, on which any number of shadowers can be evaluated.

    Args:
        arena: The arena's settings.
        prey: The source of the test flights.
        protocol: The numbers of flights and trials, and the seed.
        device: The device of the rollouts.

    Raises:
        InputError: The trials do not fit in memory.
    """

    def __init__(
        self, arena: Arena, prey: Prey, protocol: TestProtocol, device: torch.device | str = "cpu"
    ) -> None:
        generator = create_generator(protocol.seed, "test")
        requested_count = protocol.flights_2d if arena.dims == 2 else protocol.flights_3d
        arena.check_memory(requested_count, f"test.flights_{arena.dims}d")
        flights = get_test_flights(prey, requested_count, generator)
        flight_count = len(flights.paths)
        self.arena = arena
        self.trials_per_flight = max(
            1, min(protocol.trials_per_flight, MAX_TEST_TRIALS // flight_count)
        )
        flight_indices = torch.arange(flight_count).repeat_interleave(self.trials_per_flight)
        arena.check_memory(2 * len(flight_indices), "test.trials_per_flight")
        paths = torch.as_tensor(flights.paths)[flight_indices]
        self.trials = draw_trials(arena, paths, generator).to(device)
        self.baseline_chase = rollout(arena, self.trials, NON_PREDICTIVE)
        self.sample = Sample(
            prey=get_test_set_name(prey),
            unit=flights.unit,
            origin=flights.origin,
            dims=arena.dims,
            flight=flight_indices.numpy(),
            subject=np.asarray(flights.subjects)[flight_indices.numpy()],
            baseline=self._compute_measures(self.baseline_chase),
        )

    @property
    def steps(self) -> int:
        """The number of steps in each trial."""
        return self.trials.paths.shape[2] - 1

    def evaluate(self, shadower: Shadower | Oracle) -> Outcome:
        """Roll out every trial. A module is moved to the trials' device and set to eval mode."""
        if isinstance(shadower, torch.nn.Module):
            shadower.to(self.trials.paths.device).eval()
        return self._create_outcome(shadower, rollout(self.arena, self.trials, shadower))

    def evaluate_batch(self, shadowers: Sequence[Shadower]) -> Iterator[Outcome]:
        """Yield the outcome of each of `shadowers`, which have one architecture.

        On a GPU, the paper's shadowers are rolled out together, in batches that bound memory use.
        """
        device = self.trials.paths.device
        if not supports_gpu_kernel(shadowers[0], device):
            yield from map(self.evaluate, shadowers)
            return
        batch_size = max(_MAX_BATCH_STEPS // (self.sample.trial_count * self.steps), 1)
        for batch in batched(shadowers, batch_size):
            modules = [cast(torch.nn.Module, shadower).to(device) for shadower in batch]
            weights = stack_weights(modules, device)
            chases = simulate_runs(self.arena, [self.trials] * len(batch), modules[0], weights)
            for shadower, chase in zip(batch, chases, strict=True):
                yield self._create_outcome(shadower, chase.map_tensors(lambda x: x.cpu()))

    def _create_outcome(self, shadower: Shadower | Oracle, chase: Chase) -> Outcome:
        return Outcome(
            name=get_display_name(shadower),
            senses=get_own_attribute(shadower, "senses", _DEFAULT_SENSES),
            sample=self.sample,
            measures=self._compute_measures(chase),
            chase=chase,
        )

    def compute_counter_distances(self) -> Tensor:
        """Return [steps] distances from the fixed point, estimated by summing step lengths.

        This step counter is the control for dead reckoning.
        """
        return self.arena.fixed_behind + self.arena.velocity * torch.arange(self.steps)

    def subsample_trials(self, max_count: int) -> tuple[Trials, slice]:
        """Return at most `max_count` evenly spaced trials, and the slice that selects them."""
        selection = slice(None, None, math.ceil(self.sample.trial_count / max_count))
        paths = self.trials.paths[:, selection].contiguous()
        return Trials(paths, self.trials.poses[..., selection]), selection

    def _compute_measures(self, chase: Chase) -> dict[str, Array]:
        """Return each measure as [1, trials], with distance errors if the shadower has an estimate."""
        measures = chase.compute_measures()
        if chase.distance_estimate is not None:
            is_scored = chase.before_capture
            estimates = {
                "reckoning_error": chase.distance_estimate,
                "counter_error": self.compute_counter_distances(),
            }
            for name, estimate in estimates.items():
                errors = (estimate - chase.fixed_distance).abs().double() * is_scored
                measures[name] = errors.sum(1) / is_scored.sum(1)
        return {name: values.numpy()[None] for name, values in measures.items()}
