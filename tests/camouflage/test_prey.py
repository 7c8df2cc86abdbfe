"""The generated prey."""

import numpy as np
import pytest
import torch

from pursuitnet import camouflage as c
from pursuitnet.core import create_generator
from pursuitnet.core.geometry import wrap_angle


def compute_lag_one_autocorrelation(series):
    return np.corrcoef(series[:, 1:].flatten().numpy(), series[:, :-1].flatten().numpy())[0, 1]


def test_stochastic_prey_mean_step_matches_paper():
    step_lengths = c.StochasticPrey().sample(5000, create_generator(0)).diff(dim=1).norm(dim=-1)
    assert step_lengths.mean() == pytest.approx(4.485, abs=0.02)
    assert step_lengths.min() >= 2.5
    assert step_lengths.max() <= 7.5


def test_synthetic_hoverfly_statistics_are_within_insect_ranges():
    paths = c.SyntheticHoverfly().paths
    moves = paths.diff(dim=1)
    step_lengths = moves.norm(dim=-1)
    turns = wrap_angle(torch.atan2(moves[..., 1], moves[..., 0]).diff())
    assert paths.shape == (91, 40, 2)
    assert step_lengths.mean() == pytest.approx(4.5)
    assert 1.6 < step_lengths.std() < 3.3
    assert 0.90 < compute_lag_one_autocorrelation(step_lengths) < 0.95
    assert 0.28 < turns.std() < 0.62
    assert 0.33 < compute_lag_one_autocorrelation(turns) < 0.67


def test_synthetic_hoverfly_training_and_test_sets_are_disjoint():
    prey = c.SyntheticHoverfly()
    training_paths = prey.sample(3000, create_generator(0)).unique(dim=0)
    test_paths = prey.test_flights(0, None).paths
    assert len(training_paths) == 75
    assert len(test_paths) == 16
    assert len(torch.cat([training_paths, test_paths]).unique(dim=0)) == 91


def test_regular_prey_subclass_is_tested_on_its_own_samples():
    class StationaryPrey(c.RegularPrey):
        def sample(self, n, generator):
            return 0 * super().sample(n, generator)

    assert not StationaryPrey().test_flights(4, create_generator(0)).paths.any()
