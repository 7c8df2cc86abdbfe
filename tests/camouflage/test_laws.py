"""The steering laws that have no trainable parameters."""

import pytest
import torch

from pursuitnet import camouflage as c
from pursuitnet.core import create_generator, geometry
from tests.support.camouflage_trials import create_trials


@pytest.mark.parametrize(
    ("prey", "expected"),
    [
        (c.RegularPrey(2), {"visual": (0.53, 0.31), "azimuth": (13.3, 12.0), "closed": (152,)}),
        (c.RegularPrey(3), {"visual": (0.58, 0.36), "elevation": (9.9, 8.5), "closed": (152,)}),
        (c.StochasticPrey(), {"visual": (0.59, 0.40), "azimuth": (13.4, 11.1), "closed": (172,)}),
    ],
)
def test_non_predictive_law_matches_reference_means_and_medians(prey, expected):
    arena = c.Arena(prey.dims)
    trials = create_trials(arena, prey, 10_000)
    measures = c.rollout(arena, trials, c.NON_PREDICTIVE).compute_measures()
    for name, expected_statistics in expected.items():
        statistics = (measures[name].nanmean(), measures[name].nanmedian())
        tolerance = 0.015 if name == "closed" else 0.05
        assert statistics[: len(expected_statistics)] == pytest.approx(
            expected_statistics, rel=tolerance
        )


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(
    "arena_settings", [{}, {"fixed_behind": 100}, {"fixed_behind": 250, "retreat": True}]
)
def test_teacher_has_no_visual_error_and_constant_speed(dims, arena_settings):
    arena = c.Arena(dims, **arena_settings)
    chase = c.rollout(arena, create_trials(arena, c.RegularPrey(dims)), c.TEACHER)
    measures = chase.compute_measures()
    assert measures["visual"].max() < 0.01
    assert chase.shadower.diff(dim=1).norm(dim=-1).numpy() == pytest.approx(5, abs=1e-3)
    assert chase.fixed_distance[:, 0].numpy() == pytest.approx(arena.fixed_behind, abs=1e-3)
    assert (measures["closed"].mean() < 0) == arena.retreat


def test_proportional_navigation_has_lower_line_of_sight_rate_than_pure_pursuit():
    arena = c.Arena()
    trials = create_trials(arena, c.RegularPrey(speed=2, max_turn=0))

    def compute_median_rate(law):
        chase = c.rollout(arena, trials, law)
        sight_lines = (chase.prey - chase.shadower).permute(2, 0, 1)
        return geometry.compute_angle(sight_lines[..., 25], sight_lines[..., 26]).median()

    navigation_rate = compute_median_rate(c.ProportionalNavigation(arena))
    assert navigation_rate < 0.7 * compute_median_rate(c.PurePursuit(arena))


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("delay", [1, 4])
@pytest.mark.parametrize("law_type", [c.PurePursuit, c.ProportionalNavigation])
def test_bearing_law_closes_distance_despite_delay(law_type, delay, dims):
    def compute_closed_distance(arena):
        chase = c.rollout(arena, create_trials(arena, c.RegularPrey(dims)), law_type(arena))
        return chase.compute_measures()["closed"].mean()

    delayed_distance = compute_closed_distance(c.Arena(dims, delay=delay))
    assert delayed_distance > 0.95 * compute_closed_distance(c.Arena(dims))


@pytest.mark.parametrize("dims", [2, 3])
def test_pure_pursuit_follows_delayed_line_of_sight(dims):
    arena = c.Arena(dims, delay=2)
    chase = c.rollout(arena, create_trials(arena, c.StochasticPrey(dims)), c.PurePursuit(arena))
    sight_lines = torch.nn.functional.normalize(chase.prey - chase.shadower, dim=2)
    moves = chase.shadower.diff(dim=1)
    torch.testing.assert_close(moves[:, 2:15], 5 * sight_lines[:, :13], atol=1e-3, rtol=0)


def test_delay_applies_to_oracle_laws():
    """On straight flights, the non-predictive law's error is proportional to 1 + delay."""

    def compute_mean_error(law, delay):
        arena = c.Arena(steps=20, delay=delay, min_range=900, max_range=1000)
        trials = create_trials(arena, c.RegularPrey(max_turn=0, speed=1))
        return c.rollout(arena, trials, law).visual_error[:, 8:].mean()

    delayed_error = compute_mean_error(c.NON_PREDICTIVE, delay=2)
    undelayed_error = compute_mean_error(c.NON_PREDICTIVE, delay=0)
    assert delayed_error / undelayed_error == pytest.approx(3, rel=0.02)
    assert compute_mean_error(c.CONSTANT_VELOCITY, delay=2) < 0.01 * delayed_error


def test_turn_back_switches_to_pursuit_only_after_overshoot():
    class StraightShadower(c.PurePursuit):
        def forward(self, bearing, memory):
            return c.Action(0 * bearing, 0 * bearing, memory)

    arena = c.Arena(min_range=102, max_range=102)
    trials = c.draw_trials(arena, torch.zeros(5, 41, 2), create_generator(0))
    unwrapped = c.rollout(arena, trials, StraightShadower(arena))
    wrapped = c.rollout(arena, trials, c.TurnBack(arena, StraightShadower(arena)))
    assert torch.equal(unwrapped.shadower[:, :21], wrapped.shadower[:, :21])
    assert unwrapped.range[:, -1].min() > 90
    assert wrapped.range[:, 21:].max() < 5
