import cmath
import math
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch

from pursuitnet import InputError
from pursuitnet.core import create_generator
from pursuitnet.evasion import AdaptivePursuer, DirectPursuer, Game, Match, StatisticalPursuer, play
from pursuitnet.evasion.coevolution import NetworkPursuer
from pursuitnet.evolution import Gnarl
from tests.evasion.backends import BACKENDS, use_backend
from tests.evasion.inputs import PERIODIC_TURNS, draw_random_turns


def clamp_angle(angle, limit):
    return max(-limit, min(limit, math.remainder(angle, math.tau)))


def play_reference_game(
    turns, pursuer, warmup, pursuer_speed=1, pursuer_max_turn=None, evader_max_turn=None
):
    """Return one game's distances, computed with dictionaries and absolute positions.

    `pursuer` is a `StatisticalPursuer`, of which only the settings are used.
    """
    order = pursuer.order
    symbol_count = pursuer.symbols
    sector_width = math.tau / symbol_count
    if evader_max_turn:
        turns = [clamp_angle(turn, evader_max_turn) for turn in turns]
    if pursuer.symbols_from == "compass":
        headings = np.cumsum([0, *turns]) - sum(turns[:warmup])
        sectors = np.floor(headings / sector_width + 0.5)
        symbols = (np.diff(sectors).astype(int) % symbol_count).tolist()
    else:
        symbols = [math.floor(turn / sector_width + 0.5) % symbol_count for turn in turns]
    counts_by_context = defaultdict(Counter)
    for t in range(warmup):
        for length in range(min(order, t) + 1):
            counts_by_context[tuple(symbols[t - length : t])][symbols[t]] += 1

    def predict_symbol(history):
        lengths = range(min(order, len(history)), -1, -1)
        suffixes = (tuple(history[len(history) - length :]) for length in lengths)
        context = next(suffix for suffix in suffixes if suffix in counts_by_context)
        counts = counts_by_context[context]
        return max(range(symbol_count), key=lambda symbol: (counts[symbol], -symbol))

    def predict_path(history, position, angle):
        path = []
        for _ in range(pursuer.horizon):
            history.append(predict_symbol(history))
            angle += history[-1] * sector_width
            position += cmath.exp(1j * angle)
            path.append(position)
        return path

    evader_position = 0j
    course = 0.0
    pursuer_position = 0j
    pursuer_angle = math.pi
    distances = []
    for t in range(warmup, len(turns)):
        path = predict_path(symbols[:t], evader_position, course)
        reachable_points = (
            point
            for steps, point in enumerate(path, 1)
            if abs(point - pursuer_position) < pursuer_speed * steps - 1e-4
        )
        target = next(reachable_points, path[0]) - pursuer_position
        if abs(target) > 1e-4:
            desired_turn = cmath.phase(target) - pursuer_angle
            pursuer_angle += clamp_angle(desired_turn, pursuer_max_turn or math.inf)
        step_length = pursuer_speed
        if pursuer_speed >= 1:
            step_length = max(1, min(pursuer_speed, abs(target)))
        pursuer_position += cmath.rect(step_length, pursuer_angle)
        course += turns[t]
        evader_position += cmath.exp(1j * course)
        distances.append(abs(evader_position - pursuer_position))
    return distances


def assert_matches_reference(backend, turns, pursuer, warmup, **physics):
    with use_backend(backend):
        distances = play(turns, pursuer, warmup, **physics).distance
    for actual, game_turns in zip(distances.tolist(), turns.tolist(), strict=True):
        expected = play_reference_game(game_turns, pursuer, warmup, **physics)
        assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize(
    ("pursuer", "expected_distances", "expected_tag_rates"),
    [
        (StatisticalPursuer(0), [0, 0.035, 1.737, 1.138], [1, 1, 0.170, 0.571]),
        (StatisticalPursuer(1), [0, 0.035, 0.042, 1.325], [1, 1, 1, 0.357]),
        (StatisticalPursuer(2), [0, 0.035, 0.042, 0.791], [1, 1, 1, 0.764]),
        (StatisticalPursuer(4), [0, 0.035, 0.042, 0.099], [1, 1, 1, 1]),
        (StatisticalPursuer(12), [0, 0.035, 0.042, 0.099], [1, 1, 1, 1]),
        (DirectPursuer(), [2, 1.002, 1.007, 1.002], [0, 0, 0, 0]),
    ],
)
def test_periodic_evaders_give_known_results(
    pursuer, expected_distances, expected_tag_rates, dtype, backend
):
    with use_backend(backend):
        result = play(PERIODIC_TURNS.to(dtype), pursuer, warmup=10_000)
    assert result.mean_distance.tolist() == pytest.approx(expected_distances, abs=6e-4)
    assert result.tag_rate.tolist() == pytest.approx(expected_tag_rates, abs=6e-4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("order", "horizon", "warmup"),
    [(0, 1, 1), (3, 5, 2), (1, 9, 60), (4, 37, 300), (16, 12, 300), (24, 3, 20)],
)
def test_play_matches_the_reference_implementation(order, horizon, warmup, backend):
    turns = draw_random_turns(5, warmup + 40)
    assert_matches_reference(backend, turns, StatisticalPursuer(order, horizon), warmup)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("symbol_count", "symbols_from", "physics"),
    [
        (5, "turns", {}),
        (16, "compass", {"pursuer_speed": 1.3}),
        (8, "compass", {"pursuer_speed": 0.6, "evader_max_turn": 1.0}),
        (8, "turns", {"pursuer_speed": 0.9}),
        (7, "turns", {"pursuer_speed": 2.5, "pursuer_max_turn": 0.5, "evader_max_turn": 0.7}),
    ],
)
def test_other_physics_match_the_reference_implementation(
    symbol_count, symbols_from, physics, backend
):
    turns = draw_random_turns(5, 340)
    # These turns keep the first target from being exactly behind, where left and right tie.
    turns[:, 280:301] = 1.0
    turns[:, 296:299] = 0.9
    pursuer = StatisticalPursuer(2, 20, symbols=symbol_count, symbols_from=symbols_from)
    assert_matches_reference(backend, turns, pursuer, 300, **physics)


@pytest.mark.parametrize("sighted", [False, True])
@pytest.mark.parametrize(
    "physics", [{}, {"pursuer_speed": 1.4, "pursuer_max_turn": 0.6, "evader_max_turn": 1.1}]
)
@pytest.mark.parametrize(
    "pursuer",
    [
        StatisticalPursuer(5),
        AdaptivePursuer(rehearsal=20),
        DirectPursuer(),
        NetworkPursuer(Gnarl(32).create_population(4, 1, create_generator(1))),
    ],
)
def test_compiled_loop_matches_torch(pursuer, physics, sighted):
    game = Game(300, 12, sighted, gap=2, **physics)
    evaders = Gnarl(32).create_population(game.inputs, 1, create_generator(0))
    with use_backend("compiled"):
        actual = Match(game, pursuer, create_generator(2)).play(evaders)
    with use_backend("torch"):
        expected = Match(game, pursuer, create_generator(2)).play(evaders)
    torch.testing.assert_close(actual.offsets, expected.offsets, atol=1e-5, rtol=0)
    torch.testing.assert_close(actual.turns, expected.turns, atol=1e-5, rtol=0)


def test_backend_check_detects_a_fallback_to_torch():
    class CustomPursuer:
        def start(self, warmup, generator):
            return lambda senses: senses.offset

    with pytest.raises(AssertionError, match=r"got \['torch'\]"), use_backend("compiled"):
        play(torch.zeros(1, 3), CustomPursuer(), 1)


@pytest.mark.parametrize("prediction", ["likeliest", "sampled"])
def test_result_is_independent_of_thread_count(prediction):
    turns = draw_random_turns(60, 5000)
    pursuer = StatisticalPursuer(prediction=prediction)
    expected = play(turns, pursuer, 4000).offsets
    torch.set_num_threads(3)
    try:
        assert torch.equal(play(turns, pursuer, 4000).offsets, expected)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("turns", "warmup", "message"),
    [
        (torch.zeros(50), 10, "games, steps"),
        (torch.zeros(1, 50), 10_000, "more than warmup=10000 steps, got 50"),
        (torch.zeros(1, 50), 0, "warmup must be at least 1"),
        (torch.full((1, 50), torch.nan), 5, "finite"),
    ],
)
def test_play_rejects_invalid_arguments(turns, warmup, message):
    with pytest.raises(InputError, match=message):
        play(turns, DirectPursuer(), warmup)


@pytest.mark.parametrize("turn", [1e18, -1e300, np.nan])
def test_play_rejects_a_turn_that_cannot_be_quantized(turn):
    turns = draw_random_turns(6, 130)
    turns[2, 50] = turn
    with pytest.raises(InputError, match="finite radians"):
        play(turns, StatisticalPursuer(), 100)


def test_play_rejects_a_policy_with_the_wrong_batch_size():
    class SingleGamePursuer:
        def start(self, warmup, generator):
            return StatisticalPursuer().start(warmup[:1], generator)

    with pytest.raises(InputError, match=r"warm-up of \d+ games, got 1"):
        play(draw_random_turns(6, 130), SingleGamePursuer(), 100)
