"""Replays of fitted chases."""

import pytest

from pursuitnet.guidance import fit_laws, replay
from pursuitnet.guidance.laws import PURSUIT, STRAIGHT
from tests.support.synthetic_chases import generate_chases


@pytest.fixture(scope="module")
def pursuit_fit():
    chases = generate_chases("pursuit", 4, 6, noise=0, pursuit_gain=0.2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pursuitnet.guidance.time_scales._STEPS_PER_WINDOW", 48)
        return fit_laws(*chases, 30, 0.0, laws=[STRAIGHT, PURSUIT])


def test_tuned_camouflage_has_lower_visual_error_than_pursuit(pursuit_fit):
    replays = replay(pursuit_fit, max_turn=30).groupby("flier")
    errors = replays["visual_error"].mean()
    assert errors["pursuit"] == pytest.approx(errors["the animal"], rel=0.1)
    assert errors["camouflage tuned to hide"] < errors["the animal"] / 3
    capture_counts = replays["time"].count()
    assert capture_counts["the animal"] == 6
    assert capture_counts["straight"] < 6


def test_tuned_camouflage_without_turning_equals_straight_flight(pursuit_fit):
    errors = replay(pursuit_fit, max_turn=1e-6).groupby("flier")["visual_error"].mean()
    assert errors["camouflage tuned to hide"] == pytest.approx(errors["straight"], rel=1e-3)
