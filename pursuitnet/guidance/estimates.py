"""One law's parameters and held-out error: for all chases, per individual and per chase."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame
from scipy.special import stdtrit

from pursuitnet.core.intervals import Array, Interval, compute_mean_interval
from pursuitnet.guidance.search import (
    NOT_PINNED,
    IndexArray,
    LatticeSearch,
    SampleGroup,
    create_single_chase_groups,
)

MIN_INDIVIDUALS = 5  # for intervals over individuals; with fewer, intervals are over chases
_MAX_FOLDS = 50
_BOOTSTRAP_COUNT = 30
_PROFILE_STRIDE = 8


@dataclass(frozen=True)
class LawFit:
    """The estimates for one law."""

    summary: dict[str, object]  # its row of `Fit.laws`
    errors: Array  # [units] held-out errors; in-sample if there is one chase
    parameters_at_bounds: list[str]
    individuals: DataFrame
    chases: DataFrame
    profiles: DataFrame


class _ResampledGroup(SampleGroup):
    """The full sample of some chases, then one sample without each fold, then bootstrap samples.

    A fold holds whole individuals if there are several. A unit is what the intervals count as
    independent: an individual if there are `MIN_INDIVIDUALS`, and otherwise a chase.
    """

    def __init__(self, chase_indices: IndexArray, individual_indices: IndexArray) -> None:
        individual_count = individual_indices.max() + 1
        local_indices = np.arange(len(chase_indices))
        self._units = individual_indices if individual_count >= MIN_INDIVIDUALS else local_indices
        self._folds = (individual_indices if individual_count > 1 else local_indices) % _MAX_FOLDS
        self._unit_count = int(self._units.max()) + 1
        fold_count = int(self._folds.max()) + 1

        is_outside_fold = np.arange(fold_count)[:, None] != self._folds
        fold_weights = is_outside_fold if fold_count > 1 else ~is_outside_fold
        probabilities = np.full(self._unit_count, 1 / self._unit_count)
        generator = np.random.default_rng(0)
        draw_counts = generator.multinomial(self._unit_count, probabilities, _BOOTSTRAP_COUNT)
        weights = np.vstack(
            [np.ones(len(chase_indices)), fold_weights, draw_counts[:, self._units]]
        )
        self._bootstrap_samples = slice(1 + fold_count, 1 + fold_count + _BOOTSTRAP_COUNT)
        unit_sizes = np.bincount(self._units)[self._units]  # so that units have equal weight
        super().__init__(chase_indices, weights / unit_sizes)

    def compute_held_out_errors(self) -> Array:
        """Return each unit's mean error [units] at the parameters fitted without its fold."""
        errors = np.array(
            [self.get_best_costs(1 + int(fold))[index] for index, fold in enumerate(self._folds)]
        )
        return np.asarray(np.bincount(self._units, errors) / np.bincount(self._units))

    def summarize_fit(
        self, search: LatticeSearch, timing_uncertainty: dict[str, float]
    ) -> dict[str, object]:
        """Return a table row with intervals, which `timing_uncertainty` (in lattice steps) widens."""
        unit_count = self._unit_count
        row: dict[str, object] = {}
        error = compute_mean_interval(self.compute_held_out_errors()).clamp(0)
        row.update(error.to_columns("error"))
        for axis_index, (name, axis) in enumerate(search.axes.items()):
            best_index = self.best_points[0, axis_index]
            half_width = math.nan
            if unit_count > 1:
                deviation = self.best_points[self._bootstrap_samples, axis_index].std(ddof=1)
                standard_error = deviation * math.sqrt(unit_count / (unit_count - 1))
                t_quantile = stdtrit(min(unit_count, _BOOTSTRAP_COUNT) - 1, 0.975)
                half_width = math.hypot(t_quantile * standard_error, timing_uncertainty[name], 1)
            bounds = [best_index - half_width, best_index + half_width]
            low, high = np.interp(bounds, np.arange(len(axis)), axis)
            row.update(Interval(axis[best_index], low, high, unit_count).to_columns(name))
        if search.axes:
            row.setdefault("delay", search.get_parameters(self.best_points[:1])["delay"][0])
        row["chases"] = len(self.chase_indices)
        row["at_edge"] = ", ".join(search.find_parameters_at_bounds(self.best_points[0]))
        return row


def _estimate_timing_uncertainty(search: LatticeSearch, pooled: SampleGroup) -> dict[str, float]:
    """Return how many lattice steps each parameter moves if the delay is half a frame longer.

    A recording determines timing only to about half a frame, and gains trade off against the delay.
    """
    if not search.axes:
        return {}
    half_frame = search.scales.frame_interval / 2
    best_delay = search.get_parameters(pooled.best_points[:1])["delay"][0]
    best_gains = pooled.best_points[:1, : len(search.simulation.law.parameters)]
    group = SampleGroup(pooled.chase_indices, pooled.weights[:1])
    group.best_points = best_gains
    scales = replace(search.scales, given_delay=best_delay + half_frame)
    LatticeSearch(search.simulation.law, search.windows, scales).refine(group)
    shifts = np.abs(group.best_points - best_gains)[0].tolist()
    uncertainty = dict(zip(search.simulation.law.parameters, shifts, strict=True))
    if "delay" in search.axes:
        uncertainty["delay"] = half_frame / search.axes["delay"][1]
    return uncertainty


def _compute_gain_profiles(search: LatticeSearch, pooled: SampleGroup) -> list[dict[str, object]]:
    """Return rows of the in-sample error along each gain, with the others at their best values."""
    weights = pooled.weights[0] / pooled.weights[0].sum()
    rows: list[dict[str, object]] = []
    for axis_index, (name, axis) in enumerate(search.axes.items()):
        if name == "delay":
            continue
        indices = np.arange(0, len(axis), _PROFILE_STRIDE)
        points = pooled.best_points[:1].repeat(len(indices), 0)
        points[:, axis_index] = indices
        costs = search.compute_costs(
            np.tile(pooled.chase_indices, len(points)), points.repeat(len(weights), 0)
        )
        errors = costs.reshape(len(points), -1) @ weights
        for value, error in zip(axis[indices], errors, strict=True):
            rows.append({"parameter": name, "value": value, "error": error})
    return rows


def _compute_delay_profile(search: LatticeSearch, pooled: SampleGroup) -> list[dict[str, object]]:
    """Return rows of the in-sample error and gains of the last samples, whose delays are pinned."""
    rows: list[dict[str, object]] = []
    for sample_index in range(-len(search.get_coarse_delay_indices()), 0):
        parameters = search.get_parameters(pooled.best_points[[sample_index]])
        gains = {name: values[0] for name, values in parameters.items()}
        delay = gains.pop("delay")
        error = np.average(pooled.get_best_costs(sample_index), weights=pooled.weights[0])
        rows.append({"parameter": "delay", "value": delay, "error": error, **gains})
    return rows


def _tabulate_chase_fits(search: LatticeSearch, groups: list[SampleGroup]) -> DataFrame:
    """Return the in-sample error and parameters of each single-chase group."""
    errors = [group.get_best_costs(0)[0] for group in groups]
    table = DataFrame({"chase": np.arange(len(groups)), "error": errors})
    if not search.axes:
        return table
    points = np.concatenate([group.best_points for group in groups])
    at_edge = [", ".join(search.find_parameters_at_bounds(point)) for point in points]
    return table.assign(**search.get_parameters(points), at_edge=at_edge)


def fit_law(search: LatticeSearch, individuals: NDArray[np.str_] | None) -> LawFit:
    """Fit one law to all chases together, to each individual, and to each chase.

    Args:
        search: The law, the chases and the search ranges.
        individuals: The name of each chase's pursuer, [chases], or None if they are unknown.
    """
    chase_count = len(search.windows.counts)
    names: list[str] = []
    individual_indices = np.zeros(chase_count, np.intp)
    if individuals is not None:
        unique_names, individual_indices = np.unique(individuals, return_inverse=True)
        names = unique_names.tolist()

    pooled = _ResampledGroup(np.arange(chase_count), individual_indices)
    individual_groups = []
    if len(names) > 1:
        for index in range(len(names)):
            chase_indices = np.flatnonzero(individual_indices == index)
            individual_groups.append(_ResampledGroup(chase_indices, np.zeros_like(chase_indices)))
    chase_groups = create_single_chase_groups(chase_count)

    # Copies of the full sample, each pinned to one delay, show how the gains trade off against it.
    pinned_delays = None
    delay_indices = search.get_coarse_delay_indices()
    if delay_indices:
        pinned_delays = np.r_[np.full(len(pooled.weights), NOT_PINNED), delay_indices]
        pooled.weights = np.vstack([pooled.weights, *[pooled.weights[0]] * len(delay_indices)])
    search.run([pooled, *individual_groups, *chase_groups], pinned_delays)

    timing_uncertainty = _estimate_timing_uncertainty(search, pooled)
    chase_fits = _tabulate_chase_fits(search, chase_groups)
    summary = pooled.summarize_fit(search, timing_uncertainty)
    for name in search.simulation.law.parameters:
        summary[f"median_{name}"] = chase_fits[name].median()
    individual_rows = [
        {"individual": name, **group.summarize_fit(search, timing_uncertainty)}
        for name, group in zip(names, individual_groups or [pooled], strict=False)
    ]
    profile_rows = _compute_gain_profiles(search, pooled) + _compute_delay_profile(search, pooled)
    return LawFit(
        summary=summary,
        errors=pooled.compute_held_out_errors(),
        parameters_at_bounds=search.find_parameters_at_bounds(pooled.best_points[0]),
        individuals=DataFrame(individual_rows),
        chases=chase_fits,
        profiles=DataFrame(profile_rows),
    )
