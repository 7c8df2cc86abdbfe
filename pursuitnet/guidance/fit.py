"""`fit_laws`, which fits steering laws to recorded chases, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from pandas import DataFrame

from pursuitnet.core import (
    check_range,
    limit_torch_threads,
    require,
    select_device,
    show_progress,
)
from pursuitnet.core.intervals import Array
from pursuitnet.guidance.batch import Windows, split_into_windows
from pursuitnet.guidance.chases import (
    Chase,
    resample_chase,
)
from pursuitnet.guidance.controls import (
    ControlResult,
    Trial,
)
from pursuitnet.guidance.estimates import LawFit, fit_law
from pursuitnet.guidance.inputs import resolve_fixed_points, select_usable_chases, validate_chases
from pursuitnet.guidance.laws import CAMOUFLAGE, LAWS, STRAIGHT, Law
from pursuitnet.guidance.rest import trim_rest
from pursuitnet.guidance.search import LatticeSearch
from pursuitnet.guidance.selection import (
    apply_controls,
    is_delay_determined,
    rank_laws,
    select_best_fitting_laws,
)
from pursuitnet.guidance.simulate import Simulation, simulate_paths
from pursuitnet.guidance.tables import concatenate_by_law, tabulate_laws
from pursuitnet.guidance.time_scales import TimeScales, estimate_time_scales
from pursuitnet.guidance.visual_error import measure_geometry

_MAX_RESCALINGS = 2  # of the search ranges, if the best law reaches an upper bound


@dataclass(frozen=True)
class Fit:
    """The result of `fit_laws`.

    An error is the mean distance from the recorded path, as a fraction of that path's length.
    Gains and times use the chases' seconds. `NAME_low` and `NAME_high` bound a 95% interval.

    Args:
        laws: One row per law, indexed by name and sorted by the held-out `error`.
        individuals: The same estimates for each `law` and `individual`.
        chases: A separate fit for each `law` and `chase`, with an in-sample `error`.
        profiles: Each law's error as a function of each gain and of the delay.
        geometry: Each chase's visual error and bearing wander, in degrees.
        controls: The `result` and `p_value` of each null `control`, for each `law` that was tested.
        supported: The laws that are not significantly worse than another and fail no control,
            simplest first. It is empty if the simplest such law fails one.
        delay_determined: Whether the data determine the delay of `law`. False if it was given.
        camouflaged: Whether the pursuer is camouflaged against the fixed point.
        camouflage_ratio: The camouflage law's error divided by that of the best other law.
        left_out: The reason why each excluded chase was not fitted, by chase index.
        candidates: The laws that were fitted, by name.
        recorded: The smoothed and resampled chases.
        windows: Those chases, divided into the windows that were simulated.
        scales: The time scales, which set the search ranges.
    """

    laws: DataFrame
    individuals: DataFrame
    chases: DataFrame
    profiles: DataFrame
    geometry: DataFrame
    controls: DataFrame
    supported: list[str]
    delay_determined: bool
    camouflaged: bool
    camouflage_ratio: float
    left_out: dict[int, str]
    candidates: dict[str, Law]
    recorded: list[Chase]
    windows: Windows
    scales: TimeScales

    @property
    def law(self) -> str | None:
        """The name of the simplest supported law, or None if the data support no law."""
        return self.supported[0] if self.supported else None

    def simulate_law(self, name: str) -> list[Array]:
        """Return each chase's path [steps, dims] under the law `name`, in the file's frame.

        The law has its fitted parameters. Steps that are not simulated keep the recorded position.
        """
        law = self.candidates[name]
        batch = self.windows.batch
        keys = [*law.parameters, "delay"] if law.parameters else []
        parameters = {
            key: torch.full_like(batch.min_range, self.laws.loc[name, key]) for key in keys
        }
        offsets = simulate_paths(Simulation(law, batch), parameters).cpu().numpy()
        paths = [chase.pursuer.copy() for chase in self.recorded]
        for window, index in enumerate(self.windows.chase_indices):
            first_step = self.windows.first_steps[window]
            steps = np.arange(int(batch.start_step[window]), int(batch.last_step[window])) + 1
            origin = self.recorded[index].pursuer[first_step]
            paths[index][first_step + steps] = origin + offsets[steps, :, window]
        return paths


def fit_laws(
    pursuers: Sequence[ArrayLike],
    targets: Sequence[ArrayLike],
    fps: float | Sequence[float],
    delay: float | None = None,
    individuals: Sequence[object] | None = None,
    *,
    laws: Sequence[Law] = LAWS,
    fixed_point: ArrayLike = "start",
    device: str = "auto",
) -> Fit:
    """Fit steering laws to recorded chases.

    Args:
        pursuers: The pursuer's path in each chase, [frames, 2 or 3], evenly sampled.
        targets: The target's path in each chase, at the same times.
        fps: The frame rate: one for all chases, or one per chase.
        delay: The pursuer's delay in seconds. By default it is fitted.
        individuals: The name of each chase's pursuer.
        laws: The laws to compare.
        fixed_point: The fixed point for camouflage: "start" for each pursuer's start, "fitted" to
            fit it per chase, or coordinates.
        device: auto, cpu, cuda or cuda:N.

    Returns:
        The estimates for every law, and the laws that the data support.

    Raises:
        InputError: An argument is invalid, or no chase can be fitted.
    """
    pairs, frame_rates = validate_chases(pursuers, targets, fps, individuals)
    check_range("delay", delay or 0)
    law_names = [law.name for law in laws]
    require(
        law_names and len(set(law_names)) == len(law_names),
        f"laws must be one or more laws with distinct names, got {law_names}",
    )

    with limit_torch_threads():
        pairs = [trim_rest(*pair) for pair in pairs]
        usable, left_out = select_usable_chases(pairs, frame_rates, delay)
        chase_ids = list(usable)
        usable_pairs = list(usable.values())
        fixed_points = resolve_fixed_points(fixed_point, usable_pairs)
        names = ["" if individuals is None else str(individuals[index]) for index in chase_ids]
        trials = [
            Trial(*pairs[index], frame_rates[index], point, name)
            for index, point, name in zip(chase_ids, fixed_points, names, strict=True)
        ]
        torch_device = select_device(device)
        candidates = {law.name: law for law in laws}
        scales = estimate_time_scales(usable_pairs, frame_rates[chase_ids], delay)
        for attempt in range(_MAX_RESCALINGS + 1):
            chases = [
                resample_chase(*pair, trial.fps, scales.time_step, trial.fixed_point)
                for pair, trial in zip(usable_pairs, trials, strict=True)
            ]
            # Every law and delay is scored on the same steps.
            windows = split_into_windows(
                chases,
                scales.history,
                scales.max_window_steps,
                torch_device,
                limit_to_half=delay is None,
            )
            law_fits = {
                law.name: fit_law(
                    LatticeSearch(law, windows, scales),
                    None if individuals is None else np.array(names),
                )
                for law in show_progress(laws, "fitting laws")
            }
            next_scales = _adjust_time_scales(scales, law_fits, candidates)
            if next_scales == scales or attempt == _MAX_RESCALINGS:
                break
            scales = next_scales

        geometry = DataFrame(
            measure_geometry(chase, chase.compute_start_step(scales.history)) for chase in chases
        )
        geometry.insert(0, "chase", chase_ids)
        best_fitting, camouflage_ratio, is_camouflaged = select_best_fitting_laws(
            law_fits, candidates, geometry["visual_error"].to_numpy(), scales
        )
        supported, controls = apply_controls(
            [candidates[name] for name in best_fitting], law_fits, trials, scales, torch_device
        )
    chase_fits = concatenate_by_law({name: fit.chases for name, fit in law_fits.items()})
    return Fit(
        laws=tabulate_laws(law_fits, supported),
        individuals=concatenate_by_law({name: fit.individuals for name, fit in law_fits.items()}),
        chases=chase_fits.assign(chase=np.array(chase_ids)[chase_fits["chase"]]),
        profiles=concatenate_by_law({name: fit.profiles for name, fit in law_fits.items()}),
        geometry=geometry,
        controls=DataFrame(controls, columns=ControlResult._fields),
        supported=supported,
        delay_determined=bool(supported) and is_delay_determined(law_fits[supported[0]], scales),
        camouflaged=is_camouflaged and CAMOUFLAGE.name in supported,
        camouflage_ratio=camouflage_ratio,
        left_out=left_out,
        candidates=candidates,
        recorded=chases,
        windows=windows,
        scales=scales,
    )


def _adjust_time_scales(
    scales: TimeScales, law_fits: dict[str, LawFit], candidates: dict[str, Law]
) -> TimeScales:
    """Return scales with a wider range if a law that fits well is at an upper bound."""
    best_name = rank_laws(law_fits)[0]
    best_fit = law_fits[best_name]
    straight_fit = law_fits.get(STRAIGHT.name)
    if straight_fit is not None and best_fit.errors.mean() > 0.7 * straight_fit.errors.mean():
        return scales
    estimates = pd.Series(best_fit.summary)
    max_delay = scales.delay_range[1]
    delay = estimates.get("delay", 0) if scales.given_delay is None else 0
    if delay > 0.9 * scales.history:
        factor = 3 if delay > 0.9 * max_delay else 1
        wider = replace(scales, delay_factor=factor * scales.delay_factor, has_full_history=True)
        return wider if wider.history > 1.2 * scales.history else scales
    for name, parameter in candidates[best_name].parameters.items():
        if (
            parameter.seconds == -1
            and estimates[name] * scales.parameter_scale > 0.9 * parameter.high
        ):
            return scales.raise_gains()
    return scales
