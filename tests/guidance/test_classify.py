"""Classification of one chase from its geometry."""

import numpy as np
import pytest

from pursuitnet.guidance import classify_chase
from pursuitnet.guidance.classify import (
    FIXED_POINT_CAMOUFLAGE,
    INCONCLUSIVE,
    NO_MATCH,
    PURE_PURSUIT,
)
from tests.support.synthetic_chases import CAMOUFLAGE_STRATEGIES, STRATEGIES, simulate_chase

TIME = np.arange(80.0)
SINUSOIDAL_TARGET = np.stack([40 * np.sin(TIME / 9) + TIME, 300 + 0 * TIME], 1)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_synthetic_chases_are_rarely_misclassified(strategy):
    verdicts = [classify_chase(*simulate_chase(strategy, seed)).verdict for seed in range(10)]
    if strategy in (*CAMOUFLAGE_STRATEGIES, PURE_PURSUIT):
        assert verdicts.count(strategy) >= 4
    if strategy not in CAMOUFLAGE_STRATEGIES:
        assert sum(verdict in CAMOUFLAGE_STRATEGIES for verdict in verdicts) <= 1


def test_fixed_point_is_recovered_only_behind_the_pursuer():
    fixed_point = np.array([20.0, -50.0])
    offsets = (0.2 + TIME / 130)[:, None] * (SINUSOIDAL_TARGET - fixed_point)
    strategy = classify_chase(fixed_point + offsets, SINUSOIDAL_TARGET)
    assert strategy.verdict == FIXED_POINT_CAMOUFLAGE
    assert strategy.fixed_point == pytest.approx(fixed_point, abs=1)
    assert strategy.errors[FIXED_POINT_CAMOUFLAGE].max() < 0.1
    # Every line of sight still passes through the point, but it is now between the two animals.
    mirrored = classify_chase(fixed_point - offsets, SINUSOIDAL_TARGET)
    assert mirrored.verdict in (NO_MATCH, INCONCLUSIVE)


def test_degenerate_chases_match_no_strategy():
    short_target = SINUSOIDAL_TARGET[:9]
    assert classify_chase(short_target - 5, short_target).verdict == INCONCLUSIVE
    assert classify_chase(0 * SINUSOIDAL_TARGET, SINUSOIDAL_TARGET).verdict == NO_MATCH
    straight_target = np.outer(TIME, [1, 0])
    assert classify_chase(1.5 * straight_target - [99, 0], straight_target).verdict == INCONCLUSIVE
    assert classify_chase(np.outer(TIME, [1, 1]) - [0, 99], straight_target).verdict == INCONCLUSIVE


def test_rest_is_not_classified_as_camouflage():
    pursuer, target = simulate_chase(PURE_PURSUIT, 1)
    approach = target[0] + np.outer(np.sin(np.arange(300, 0, -1) / 20), 50 + 0 * target[0])
    resting_pursuer = np.r_[0 * approach + pursuer[0], pursuer]
    assert classify_chase(resting_pursuer, np.r_[approach, target]).verdict == PURE_PURSUIT
