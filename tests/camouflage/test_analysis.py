"""Rank tests and metrics of held-out trials."""

import numpy as np
import pytest
from scipy import stats

from pursuitnet.camouflage import Arena, PurePursuit, RegularPrey
from pursuitnet.camouflage.analysis import held_out_trials
from pursuitnet.camouflage.analysis.rank_tests import run_mann_whitney, run_scheirer_ray_hare


def test_scheirer_ray_hare_statistics_sum_to_kruskal_wallis():
    generator = np.random.default_rng(0)
    cells = [
        [generator.normal(row + 0.3 * column, 1, 40).round(1) for column in (0, 1)]
        for row in (0, 1)
    ]
    effects = run_scheirer_ray_hare(cells)
    expected_total = stats.kruskal(*cells[0], *cells[1]).statistic
    assert sum(effect["H"] for effect in effects.values()) == pytest.approx(expected_total)
    expected_rows = stats.kruskal(*map(np.concatenate, cells))
    assert (effects["rows"]["H"], effects["rows"]["p"]) == pytest.approx(tuple(expected_rows))


def test_mann_whitney_ignores_nan():
    assert run_mann_whitney([1.0, 2.0, np.nan], [3.0, 4.0])["rank_biserial"] == -1


def test_ratio_to_zero_baseline_error_is_nan():
    protocol = held_out_trials.TestProtocol(trials_per_flight=2)
    test_set = held_out_trials.TestSet(Arena(), RegularPrey(speed=0), protocol)
    metrics = test_set.evaluate(PurePursuit(Arena())).compute_headline_metrics()
    assert np.isnan(metrics["visual_error_ratio"])
