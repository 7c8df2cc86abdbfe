"""Recovery of known steering laws from synthetic and published chases."""

import numpy as np
import pandas as pd
import pytest

from pursuitnet.guidance import classify_chase, fit_laws, replay
from pursuitnet.guidance.laws import CAMOUFLAGE, LEAD, MIXED, NAVIGATION, OFFSET, PURSUIT, STRAIGHT
from tests.support.runs import DATA_DIRECTORY, requires_data
from tests.support.synthetic_chases import generate_chases

SIMPLE_LAWS = (STRAIGHT, PURSUIT, NAVIGATION)

pytestmark = pytest.mark.usefixtures("coarse_time_step")


@pytest.mark.parametrize(("dims", "fps"), [(2, 5), (3, 500)])
def test_true_law_is_selected_with_its_gain_per_second(dims, fps):
    chases = generate_chases("pursuit", 1, dims=dims, delay=2, pursuit_gain=0.1)
    fit = fit_laws(*chases, fps, 2 / fps, laws=SIMPLE_LAWS)
    assert fit.supported == ["pursuit"]
    assert fit.laws.loc["pursuit", "pursuit_gain"] == pytest.approx(0.1 * fps, rel=0.15)


def test_delay_and_individual_gains_are_recovered():
    expected_gains = {"low_gain": 2, "high_gain": 3}
    pursuers = []
    targets = []
    individuals = []
    for name, gain in expected_gains.items():
        chases = generate_chases("navigation", gain, 8, delay=6, noise=0.02, navigation_gain=gain)
        pursuers += chases[0]
        targets += chases[1]
        individuals += [name] * 8
    fit = fit_laws(pursuers, targets, 100, individuals=individuals, laws=[NAVIGATION])
    gains = fit.individuals.set_index("individual")["navigation_gain"]
    assert gains.to_dict() == pytest.approx(expected_gains, rel=0.1)
    assert fit.delay_determined
    assert fit.laws["delay"].item() == pytest.approx(0.06, abs=0.01)


def test_straight_flight_selects_the_null_law():
    assert fit_laws(*generate_chases("straight", 2), 30, 0.0, laws=SIMPLE_LAWS).law == "straight"


@pytest.mark.parametrize(
    ("law", "gains"), [("teacher", {}), ("lead", {"pursuit_gain": 0.2, "look_ahead": 15})]
)
def test_camouflage_is_detected_for_teacher_but_not_lead_pursuit(law, gains):
    fit = fit_laws(*generate_chases(law, 3, 10, **gains), 30, 0.0, laws=[MIXED, LEAD, CAMOUFLAGE])
    assert fit.camouflaged == (law == "teacher")


@pytest.mark.parametrize(("look_ahead", "expected"), [(0.7, "pursuit"), (3, "lead")])
def test_look_ahead_of_under_one_frame_is_pure_pursuit(look_ahead, expected):
    """A timing offset between the two tracks would give the same paths."""
    gains = {"pursuit_gain": 0.3, "look_ahead": look_ahead}
    chases = generate_chases("lead", 4, 8, 30, noise=0.001, **gains)
    fit = fit_laws(*chases, 30, 0.0, laws=[PURSUIT, LEAD])
    assert fit.laws.loc["lead", "error"] < 0.8 * fit.laws.loc["pursuit", "error"]
    assert fit.supported == [expected]


def test_classifier_and_fit_identify_noise_free_pure_pursuit(monkeypatch):
    monkeypatch.undo()  # an instant turn needs the default time step
    angles = np.arange(99) / 30
    target = 30 * np.stack([np.cos(angles), np.sin(angles)], 1)
    pursuer = [np.array([-40.0, -60.0])]
    for target_position in target:
        sight = target_position - pursuer[-1]
        if np.linalg.norm(sight) < 7:
            break
        pursuer.append(pursuer[-1] + 2 * sight / np.linalg.norm(sight))
    target = target[: len(pursuer)]
    assert classify_chase(pursuer, target).verdict == "pure pursuit"
    assert fit_laws([pursuer], [target], 1, laws=SIMPLE_LAWS).law == "pursuit"


@requires_data
def test_marmoset_reaches_reproduce_published_ranking(monkeypatch):
    monkeypatch.undo()  # a coarse time step cannot separate pursuit from a straight path
    monkeypatch.setattr("pursuitnet.guidance.estimates._BOOTSTRAP_COUNT", 2)
    table = pd.read_csv(DATA_DIRECTORY / "marmoset_reaches" / "chases.csv")
    reaches = [rows for _, rows in table.groupby("trial") if len(rows) >= 30]
    pursuers = [rows[["pursuer_x", "pursuer_y"]].to_numpy() for rows in reaches]
    targets = [rows[["target_x", "target_y"]].to_numpy() for rows in reaches]
    fit = fit_laws(pursuers, targets, 240, 17 / 240, laws=[*SIMPLE_LAWS, MIXED])
    assert fit.laws.index.tolist() == ["mixed", "navigation", "pursuit", "straight"]
    assert fit.law == "navigation"
    assert fit.laws.loc["navigation", "navigation_gain"] == pytest.approx(3.2, rel=0.2)


def test_noise_does_not_inflate_gains_of_short_chases():
    chases = generate_chases("mixed", 3, 60, 40, 3, pursuit_gain=0.06, navigation_gain=2)
    estimates = fit_laws(*chases, 1, 0, laws=[MIXED]).laws.loc["mixed"]
    assert estimates["pursuit_gain"] == pytest.approx(0.06, rel=0.15)
    assert estimates["navigation_gain"] == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize(("dims", "angle"), [(2, 0.4), (3, -0.6)])
def test_offset_pursuit_is_recovered_with_its_angle(dims, angle):
    gains = {"pursuit_gain": 0.12, "offset_angle": angle}
    chases = generate_chases("offset", 1, 16, dims=dims, delay=2, noise=0.02, **gains)
    fit = fit_laws(*chases, 100, 0.02, laws=[NAVIGATION, OFFSET])
    assert fit.law == "offset"
    assert fit.laws.loc["offset", "offset_angle"] == pytest.approx(angle, rel=0.1)
    assert fit.laws.loc["offset", "pursuit_gain"] == pytest.approx(12, rel=0.15)


def test_delay_longer_than_a_third_of_the_chase_is_recovered():
    chases = generate_chases("pursuit", 2, 8, 80, delay=20, noise=0.01, pursuit_gain=0.04)
    fit = fit_laws(*chases, 1, laws=[STRAIGHT, PURSUIT])
    assert fit.laws.loc["pursuit", "delay"] == pytest.approx(20, rel=0.2)


def test_long_chase_keeps_its_gain_and_is_simulated_in_short_windows(monkeypatch):
    monkeypatch.setattr("pursuitnet.guidance.time_scales._STEPS_PER_WINDOW", 64)
    time = np.arange(1500)
    target = np.c_[np.cos(time / 15), np.sin(time / 15)] * 15
    # With a constant turn rate, K times the bearing equals that rate.
    pursuer = np.c_[np.cos(time / 15 - 1.2), np.sin(time / 15 - 1.2)] * 10
    bearing = np.angle((15 * np.exp(1.2j) - 10) / 1j)
    drift = np.linspace(0.01, 0, len(time))[:, None]  # puts the closest approach at the end
    fit = fit_laws([pursuer], [target * (1 + drift)], 1, 0.0, laws=[PURSUIT])
    assert fit.laws["pursuit_gain"].item() == pytest.approx(1 / 15 / bearing, rel=0.1)
    assert len(fit.windows.batch.pursuer) < len(fit.recorded[0]) / 3


@pytest.mark.parametrize("rest_frame", [0, 15])
def test_rest_does_not_change_the_gain_or_the_visual_error(rest_frame):
    chases = generate_chases("pursuit", 4, 4, noise=0.02, pursuit_gain=0.15)
    rng = np.random.default_rng(0)

    def insert_rest(path):
        rest = path[rest_frame] + rng.normal(0, 0.02, (150, 2))
        return np.insert(path, rest_frame, rest, axis=0)

    resting_chases = [[insert_rest(path) for path in paths] for paths in chases]
    expected, actual = (fit_laws(*x, 1, 0.0, laws=[PURSUIT]) for x in (chases, resting_chases))
    assert actual.laws["pursuit_gain"].item() == pytest.approx(0.15, rel=0.2)
    expected_error = expected.geometry["visual_error"].mean()
    assert actual.geometry["visual_error"].mean() == pytest.approx(expected_error, rel=0.15)
    expected_error, error = (
        replay(fit).query("flier == 'the animal'")["visual_error"].mean()
        for fit in (expected, actual)
    )
    assert error == pytest.approx(expected_error, rel=0.15)


def test_gpu_fit_matches_cpu_fit(gpu, monkeypatch):
    monkeypatch.setattr("pursuitnet.guidance.time_scales._STEPS_PER_WINDOW", 8)
    chases = generate_chases("navigation", 6, 1, 40, navigation_gain=3)
    cpu_fit = fit_laws(*chases, 30, 0.0, laws=[NAVIGATION], device="cpu")
    gpu_fit = fit_laws(*chases, 30, 0.0, laws=[NAVIGATION], device="cuda")
    assert gpu_fit.laws["error"].item() == pytest.approx(cpu_fit.laws["error"].item(), rel=0.01)
