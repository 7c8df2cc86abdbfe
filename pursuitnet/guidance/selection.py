"""Selection of the laws that the data support, from their fits and the null controls."""

import math

import numpy as np
import pandas as pd
import torch

from pursuitnet.core.intervals import Array, compute_mean_interval
from pursuitnet.guidance.controls import (
    FAILED,
    NEGLIGIBLE_ERROR,
    ControlResult,
    Trial,
    run_controls,
)
from pursuitnet.guidance.estimates import LawFit
from pursuitnet.guidance.laws import CAMOUFLAGE, LEAD, PURSUIT, STRAIGHT, Law
from pursuitnet.guidance.time_scales import TimeScales

_MAX_STRAIGHT_ERROR = 0.05  # of the path length, for straight flight to be named
_ERROR_TOLERANCE = 0.05  # errors with a smaller log ratio are equivalent
_SINGLE_CHASE_ERROR_RATIO = 3  # the error ratio that rejects a law if there is one chase
_MAX_CAMOUFLAGE_RATIO = 0.7  # to the error of the best other law
_MAX_CAMOUFLAGE_VISUAL_ERROR = 5  # degrees


def rank_laws(law_fits: dict[str, LawFit]) -> list[str]:
    """Return the names of the laws, in order of increasing held-out error."""
    return sorted(law_fits, key=lambda name: law_fits[name].errors.mean())


def _is_significantly_worse(law_fit: LawFit, reference: LawFit) -> bool:
    """Test the log ratio of held-out errors, paired by chase or individual.

    A few chases that no law fits would dominate a plain difference.
    """
    log_ratio = compute_mean_interval(
        np.log((law_fit.errors + NEGLIGIBLE_ERROR) / (reference.errors + NEGLIGIBLE_ERROR))
    )
    if log_ratio.n == 1:  # in-sample errors with no interval need a wide margin
        return log_ratio.value > math.log(_SINGLE_CHASE_ERROR_RATIO)
    return log_ratio.low > 0 and log_ratio.value > _ERROR_TOLERANCE


def _evaluate_camouflage(
    camouflage: LawFit, best_other: LawFit, visual_errors: Array
) -> tuple[float, bool]:
    """Return the ratio of the two laws' errors, and whether the pursuer is camouflaged."""
    error = camouflage.errors.mean()
    other_error = best_other.errors.mean()
    ratio = float(error / max(other_error, 1e-12))
    is_camouflaged = (
        ratio < _MAX_CAMOUFLAGE_RATIO
        and other_error - error > NEGLIGIBLE_ERROR
        and _is_significantly_worse(best_other, camouflage)
        and np.nanmedian(visual_errors) < _MAX_CAMOUFLAGE_VISUAL_ERROR
    )
    return ratio, bool(is_camouflaged)


def is_delay_determined(law_fit: LawFit, scales: TimeScales) -> bool:
    """Return whether the delay's interval is narrow and inside the searched range."""
    low, high = pd.Series(law_fit.summary).reindex(["delay_low", "delay_high"]).astype(float)
    is_narrow = high - low < min(0.35 * scales.delay_range[1], (low + high) / 2)
    # Lead pursuit can mimic a delay of 0, so an interval that reaches 0 does not determine it.
    is_interior = low > 0 and "delay" not in law_fit.parameters_at_bounds
    return bool(is_narrow and is_interior)


def _is_lead_unresolved(
    law_fits: dict[str, LawFit], candidates: dict[str, Law], scales: TimeScales
) -> bool:
    """Return whether lead pursuit differs from pure pursuit by a look-ahead of under one frame.

    Smoothing, or a timing offset between the two tracks, has the same effect as such a look-ahead.
    """
    if any(candidates.get(law.name) is not law for law in (LEAD, PURSUIT)):
        return False
    return bool(pd.Series(law_fits[LEAD.name].summary)["look_ahead"] < scales.frame_interval)


def select_best_fitting_laws(
    law_fits: dict[str, LawFit],
    candidates: dict[str, Law],
    visual_errors: Array,
    scales: TimeScales,
) -> tuple[list[str], float, bool]:
    """Return the laws that no other significantly beats, simplest first.

    The other two results are those of `_evaluate_camouflage`.
    """
    ranking = rank_laws(law_fits)
    other_laws = [name for name in ranking if name != CAMOUFLAGE.name]
    camouflage_ratio = math.nan
    is_camouflaged = False
    if CAMOUFLAGE.name in law_fits and other_laws:
        camouflage_ratio, is_camouflaged = _evaluate_camouflage(
            law_fits[CAMOUFLAGE.name], law_fits[other_laws[0]], visual_errors
        )
    # With a long look-ahead, the camouflage law approximates lead pursuit and may narrowly fit best.
    eligible = ranking if is_camouflaged or not other_laws else other_laws
    if _is_lead_unresolved(law_fits, candidates, scales):
        eligible = [name for name in eligible if name != LEAD.name]
    best_fitting = [
        name
        for name in eligible
        if not any(_is_significantly_worse(law_fits[name], law_fits[other]) for other in eligible)
    ]
    best_fitting.sort(key=lambda name: len(candidates[name].parameters))
    return best_fitting, camouflage_ratio, is_camouflaged


def apply_controls(
    best_fitting: list[Law],
    law_fits: dict[str, LawFit],
    trials: list[Trial],
    scales: TimeScales,
    device: torch.device,
) -> tuple[list[str], list[ControlResult]]:
    """Return the names of the `best_fitting` laws that fail no control, and the controls' results."""
    if STRAIGHT in best_fitting:
        # No steering law is needed. That alone does not show that the pursuer flies straight.
        is_straight = law_fits[STRAIGHT.name].errors.mean() < _MAX_STRAIGHT_ERROR
        return [STRAIGHT.name] if is_straight else [], []
    results = run_controls(best_fitting, trials, scales, device)
    tested = dict.fromkeys(result.law for result in results)
    failed = {result.law for result in results if result.result == FAILED}
    return [name for name in tested if name not in failed], results
