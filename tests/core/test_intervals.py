"""Confidence intervals."""

import numpy as np
import pytest
from scipy import stats

from pursuitnet.core.intervals import Estimate

REPETITION_COUNT = 400


def test_interval_coverage_requires_variance_between_seeds():
    generator = np.random.default_rng(0)
    subjects = np.arange(16).repeat(5)
    three_seed_hits = 0
    one_seed_hits = 0
    for _ in range(REPETITION_COUNT):
        values = generator.normal(0, 1, (3, 1)) + generator.normal(0, 1, 16).repeat(5)
        three_seeds = Estimate.from_trials(values, subjects).compute_interval()
        one_seed = Estimate.from_trials(values[0], subjects).compute_interval()
        three_seed_hits += three_seeds.low < 0 < three_seeds.high
        one_seed_hits += one_seed.low < 0 < one_seed.high
    assert three_seed_hits / REPETITION_COUNT > 0.94
    assert one_seed_hits / REPETITION_COUNT < 0.5


def test_ratio_interval_counts_subjects_and_has_nominal_coverage():
    generator = np.random.default_rng(0)
    subjects = np.arange(16).repeat(50)
    hits = 0
    for _ in range(REPETITION_COUNT):
        baseline = generator.uniform(1, 3, 16).repeat(50) + generator.normal(0, 0.2, 800)
        values = baseline * generator.uniform(0.3, 0.7, 16).repeat(50)
        ratio = Estimate.from_trials(values, subjects) / Estimate.from_trials(baseline, subjects)
        interval = ratio.compute_interval()
        hits += interval.low < 0.5 < interval.high
    assert 0.91 < hits / REPETITION_COUNT < 0.98
    assert interval.n == 16


def test_mean_interval_matches_t_test_on_subject_means():
    generator = np.random.default_rng(0)
    values = generator.uniform(1, 3, 16).repeat(50) + generator.normal(0, 0.2, 800)
    interval = Estimate.from_trials(values, np.arange(16).repeat(50)).compute_interval()
    expected = stats.ttest_1samp(values.reshape(16, -1).mean(1), 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))
