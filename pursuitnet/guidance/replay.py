"""Replays of recorded chases under each law, with the animal's start, speed and turn limit.

They measure whether the animal could have been camouflaged, and at what cost in range. The target
does not react, and the tuned camouflage is a local optimum.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from pandas import DataFrame
from torch import Tensor

from pursuitnet.core import check_range, limit_torch_threads
from pursuitnet.core.geometry import compute_angle, norm
from pursuitnet.core.intervals import Array
from pursuitnet.guidance.batch import ChaseBatch, Windows, build_chase_batch
from pursuitnet.guidance.chases import Chase
from pursuitnet.guidance.fit import Fit
from pursuitnet.guidance.laws import CAMOUFLAGE, Law
from pursuitnet.guidance.search import LatticeSearch, SampleGroup, create_single_chase_groups
from pursuitnet.guidance.simulate import PursuerState, Simulation, simulate_steps
from pursuitnet.guidance.trained_shadower import TRAINED_SHADOWER, TrainedShadower
from pursuitnet.guidance.visual_error import compute_visual_error

# Values of the `flier` column, besides the laws' names.
RECORDED_ANIMAL = "the animal"
TUNED_CAMOUFLAGE = "camouflage tuned to hide"

_MIN_CLOSING_FRACTION = 0.9  # of the range that the animal closed; tuning penalises less


class _Settings(NamedTuple):
    """The conditions of the replays at one delay."""

    delay: float
    capture: float | None
    max_turn: float
    includes_fixed_paths: bool  # whether to add the fliers whose paths do not depend on `delay`
    trained_shadower: TrainedShadower | None


class _Outcome(NamedTuple):
    """The measures of a replay up to capture, each [rows]."""

    visual_error: Tensor  # the mean while moving, in degrees
    min_range: Tensor
    final_range: Tensor  # at capture, or else at the end of the chase
    capture_step: Tensor  # NaN if there is no capture


def _measure_outcome(
    simulation: Simulation,
    states: Iterator[PursuerState],
    chase_indices: Tensor,
    capture_ranges: Tensor,
) -> _Outcome:
    """Measure the `states` of the rows `chase_indices`, given `capture_ranges` [chases]."""
    chases = simulation.chases
    capture_range = capture_ranges[chase_indices]
    fixed_point = chases.fixed_point[:, chase_indices]
    start_step = chases.start_step[chase_indices]
    current_range = chases.ranges[start_step, chase_indices]
    min_range = current_range
    error_sum = 0 * current_range
    scored_count = 0 * current_range
    capture_step = start_step.float().where(current_range <= capture_range, torch.nan)
    for step, position, is_active in states:
        target = chases.target[step][:, chase_indices]
        is_pursuing = is_active & capture_step.isnan()
        current_range = norm(position - target).where(is_pursuing, current_range)
        min_range = min_range.minimum(current_range)
        is_captured = is_pursuing & (current_range <= capture_range)
        capture_step = capture_step.masked_fill(is_captured, step)
        is_scored = (
            is_pursuing & (current_range > capture_range) & chases.is_moving[step, chase_indices]
        )
        error_sum += compute_visual_error(position, target, fixed_point).where(is_scored, 0)
        scored_count += is_scored
    return _Outcome(error_sum / scored_count, min_range, current_range, capture_step)


def _iter_path_states(simulation: Simulation, paths: Tensor) -> Iterator[PursuerState]:
    """Yield existing `paths` [steps, dims, chases] in the format of `simulate_steps`."""
    for step, position in enumerate(paths):
        is_active = (step > simulation.chases.start_step) & (step <= simulation.chases.last_step)
        yield PursuerState(step, position, is_active)


def _simulate_trained_shadower(
    trained_shadower: TrainedShadower, chases: ChaseBatch
) -> tuple[Tensor, list[bool]]:
    """Return paths at each chase's mean speed, and whether each is within the training range."""
    paths = chases.pursuer.clone()
    is_within_training = []
    for index, last_step in enumerate(chases.last_step.tolist()):
        time = chases.time_step * np.arange(last_step + 1.0)
        target = chases.target[: last_step + 1, :, index].cpu().double().numpy()
        mean_speed = float(chases.speed[: last_step + 1, index].mean())
        path = trained_shadower.simulate_path(time, target, 0 * target[0], mean_speed)
        is_within_training.append(len(path) == len(target))
        paths[: len(path), :, index] = torch.from_numpy(path).to(paths)
    return paths, is_within_training


def _estimate_max_turn(chases: Sequence[Chase]) -> float:
    """Return the 99th percentile of the recorded turn rate in rad/s. Noise can only raise it."""
    turn_rates = []
    for chase in chases:
        velocity = torch.from_numpy(chase.velocity.T)
        rates = compute_angle(velocity[:, 1:], velocity[:, :-1]).numpy() / chase.time_step
        is_moving = chase.is_moving[1:] & chase.is_moving[:-1]
        reliable = slice(chase.first_reliable_step, -chase.first_reliable_step)
        turn_rates.append(rates[reliable][is_moving[reliable]])
    return float(np.quantile(np.concatenate(turn_rates), 0.99))


def _get_replay_delays(fit: Fit) -> list[float]:
    """Return the given or determined delay, or else both ends and the middle of the searched range."""
    if fit.delay_determined:
        return [float(fit.laws.loc[fit.law, "delay"])]
    return [float(delay) for delay in np.unique(np.linspace(*fit.scales.delay_range, 3))]


def _get_law_parameters(fit: Fit, name: str, delay: float) -> dict[str, float]:
    """Return the parameters of the law `name`, refitted at `delay` if the data do not determine it."""
    keys = list(fit.candidates[name].parameters)
    estimates = fit.laws.loc[name]
    if keys and not fit.delay_determined and fit.scales.given_delay is None:
        profile = fit.profiles[
            (fit.profiles["law"] == name) & (fit.profiles["parameter"] == "delay")
        ]
        estimates = profile.iloc[(profile["value"] - delay).abs().argmin()]
    return {"delay": delay} | {key: float(estimates[key]) for key in keys}


def _build_replay_batch(
    fit: Fit, chases: Sequence[Chase], delay: float, capture: float | None
) -> tuple[ChaseBatch, Tensor]:
    """Return a batch of `chases` that starts after `delay`, and their capture ranges [chases]."""
    start_steps = [chase.compute_start_step(delay) for chase in chases]
    batch = build_chase_batch(chases, start_steps, fit.windows.batch.pursuer.device)
    if capture is None:
        return batch, 1.001 * batch.ranges.amin(0)
    return batch, torch.full_like(batch.min_range, capture)


def _tune_camouflage(
    fit: Fit, delay: float, capture: float | None, max_turn: float
) -> dict[str, Array]:
    """Return the parameters [chases] that minimise each visual error while closing the range.

    A long chase is tuned on its first window, so that it does not set the cost of the search.
    """
    step_count = fit.scales.max_window_steps + 1
    first_windows = [chase[:step_count] for chase in fit.recorded]
    chases, capture_ranges = _build_replay_batch(fit, first_windows, delay, capture)
    initial_ranges = chases.ranges[0]
    recorded_closing = (initial_ranges - capture_ranges.maximum(chases.ranges.amin(0))).clamp_min(0)
    required_closing = recorded_closing * _MIN_CLOSING_FRACTION

    def compute_cost(
        simulation: Simulation, chase_indices: Tensor, parameters: dict[str, Tensor]
    ) -> Tensor:
        states = simulate_steps(simulation, chase_indices, parameters)
        outcome = _measure_outcome(simulation, states, chase_indices, capture_ranges)
        initial_range = initial_ranges[chase_indices]
        closing = initial_range - outcome.min_range
        shortfall = (required_closing[chase_indices] - closing).clamp_min(0) / initial_range
        return outcome.visual_error.nan_to_num() + 1000 * shortfall

    search = LatticeSearch(
        CAMOUFLAGE,
        Windows.from_batch(chases),
        replace(fit.scales, given_delay=delay),
        compute_cost,
        torch.full_like(initial_ranges, max_turn),
    )
    groups = create_single_chase_groups(len(chases))
    search.run([SampleGroup(np.arange(len(chases))), *groups])
    return search.get_parameters(np.concatenate([group.best_points for group in groups]))


@limit_torch_threads()
def replay(
    fit: Fit,
    capture: float | None = None,
    max_turn: float | None = None,
    trained_shadower: TrainedShadower | None = None,
) -> DataFrame:
    """Replay each chase with every fitted law, and with the camouflage law tuned to that chase.

    Every law has the animal's start and speed, the delay of `fit.law`, and the same turn limit. If
    the delay is neither given nor determined, every replay is repeated at three delays that span
    the searched range.

    Args:
        fit: The result of `fit_laws`.
        capture: The capture range, in the file's unit. By default it is the animal's minimum range
            in each chase.
        max_turn: The turn limit in radians per second. By default it is the 99th percentile of the
            recorded turn rate.
        trained_shadower: A shadower to replay too. It keeps its own arena's limits, and has no row
            for a chase outside its training range.

    Returns:
        One row per `delay`, `flier` and `chase`. The recorded animal and the trained shadower have
        rows only at the shortest delay. `visual_error` is in degrees. `time` is the capture time in
        seconds after the first movement; without a capture it is NaN, and `remaining_range` is set.

    Raises:
        InputError: `capture` is negative, or `max_turn` is not positive.
    """
    check_range("capture", capture or 0)
    if max_turn is not None:
        check_range("max_turn", max_turn, exclusive=True)
    if max_turn is None:
        max_turn = _estimate_max_turn(fit.recorded)
    # A batch is padded to its longest chase, so long chases are grouped by length.
    groups = defaultdict(list)
    for index, chase in enumerate(fit.recorded):
        groups[(len(chase) // fit.scales.max_window_steps).bit_length() // 2].append(index)

    tables = []
    delays = _get_replay_delays(fit)
    for delay in delays:
        tuned_parameters = _tune_camouflage(fit, delay, capture, max_turn)
        for indices in groups.values():
            settings = _Settings(delay, capture, max_turn, delay == delays[0], trained_shadower)
            tables += _replay_chases(fit, indices, settings, tuned_parameters)
    table = pd.concat(tables, ignore_index=True)
    table["flier_index"] = table["flier"].factorize()[0]
    table = table.sort_values(["delay", "flier_index", "chase"], ignore_index=True)
    return table.drop(columns="flier_index")


def _replay_chases(
    fit: Fit, indices: list[int], settings: _Settings, tuned_parameters: dict[str, Array]
) -> list[DataFrame]:
    """Return one table per flier, for the chases `indices` of `fit.recorded`."""
    recorded = [fit.recorded[index] for index in indices]
    chases, capture_ranges = _build_replay_batch(fit, recorded, settings.delay, settings.capture)
    initial_ranges = chases.ranges[0]
    simulation = Simulation(CAMOUFLAGE, chases, torch.full_like(initial_ranges, settings.max_turn))
    chase_indices = torch.arange(len(chases), device=initial_ranges.device)
    chase_ids = fit.geometry["chase"].to_numpy()[indices]

    def simulate_law(law: Law, parameters: dict[str, Array]) -> Iterator[PursuerState]:
        tensors = {name: torch.tensor(x).to(initial_ranges) for name, x in parameters.items()}
        return simulate_steps(replace(simulation, law=law), chase_indices, tensors)

    def tabulate_outcome(flier: str, states: Iterator[PursuerState]) -> DataFrame:
        outcome = _measure_outcome(simulation, states, chase_indices, capture_ranges)
        columns = {
            "visual_error": outcome.visual_error,
            "range_closed": initial_ranges - outcome.min_range,
            "time": outcome.capture_step * chases.time_step,
            "remaining_range": outcome.final_range.where(outcome.capture_step.isnan(), torch.nan),
        }
        table = DataFrame({name: column.cpu().double().numpy() for name, column in columns.items()})
        table.insert(0, "outcome", np.where(table["time"].isna(), "not by the end", "caught"))
        table = DataFrame({"chase": chase_ids, "flier": flier}).join(table)
        return table.assign(delay=settings.delay, max_turn=settings.max_turn)

    tables = []
    if settings.includes_fixed_paths:
        states = _iter_path_states(simulation, chases.pursuer)
        tables.append(tabulate_outcome(RECORDED_ANIMAL, states))
    parameters = {name: values[indices] for name, values in tuned_parameters.items()}
    tables.append(tabulate_outcome(TUNED_CAMOUFLAGE, simulate_law(CAMOUFLAGE, parameters)))
    for name, law in fit.candidates.items():
        parameters = {
            key: np.full(len(chases), value)
            for key, value in _get_law_parameters(fit, name, settings.delay).items()
        }
        tables.append(tabulate_outcome(name, simulate_law(law, parameters)))
    if settings.includes_fixed_paths and settings.trained_shadower is not None:
        paths, is_within_training = _simulate_trained_shadower(settings.trained_shadower, chases)
        table = tabulate_outcome(TRAINED_SHADOWER, _iter_path_states(simulation, paths))
        tables.append(table[is_within_training])
    return tables
