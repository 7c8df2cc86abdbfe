import math

import pytest
import torch

from pursuitnet import InputError
from pursuitnet.core import create_generator, get_display_name
from pursuitnet.evasion import (
    AdaptivePursuer,
    DirectPursuer,
    Game,
    Match,
    Physics,
    StatisticalPursuer,
    ngram,
    play,
)
from pursuitnet.evasion.game import play_steps, start_pursuer
from pursuitnet.evasion.rules import create_initial_senses
from tests.evasion.backends import BACKENDS, use_backend
from tests.evasion.inputs import SECTOR_WIDTH, draw_random_turns


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("speed", [1.2, 1.5, 2])
def test_capture_time_of_a_straight_evader_matches_the_closed_form(speed, backend):
    def measure_capture_time(pursuer):
        warmup = torch.zeros(1, 10)
        physics = Physics(float(speed))
        policy = start_pursuer(pursuer, warmup, None, physics)
        senses = create_initial_senses(warmup, torch.tensor([100j], dtype=torch.complex128))
        with use_backend(backend):
            distance = play_steps(torch.zeros(1, 400), policy, senses, 400, physics).distance
        return int((distance[0] < 1.001).byte().argmax()) + 1

    pure_pursuit_time = 100 * speed / (speed**2 - 1)
    interception_time = 100 / math.sqrt(speed**2 - 1)
    assert measure_capture_time(DirectPursuer()) == pytest.approx(pure_pursuit_time, rel=0.02)
    assert measure_capture_time(StatisticalPursuer(0, 200)) == pytest.approx(
        interception_time, rel=0.02
    )


def test_higher_speed_does_not_increase_the_direct_pursuers_distance():
    turns = draw_random_turns(8, 300)
    distances = [
        float(play(turns, DirectPursuer(), 1, pursuer_speed=speed).mean_distance.mean())
        for speed in (1, 1.2, 2, 5, 50)
    ]
    assert max(distances[1:]) <= distances[0]
    assert distances[-1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("pursuer", [StatisticalPursuer(3, 9, "sampled"), AdaptivePursuer()])
def test_pursuer_path_is_independent_of_future_turns(pursuer):
    def compute_pursuer_path(turns):
        result = play(turns, pursuer, 300)
        return result.evader_path - result.offsets

    turns = draw_random_turns(6, 360)
    original = compute_pursuer_path(turns)
    modified = compute_pursuer_path(torch.cat([turns[:, :330], -turns[:, 330:]], 1))
    torch.testing.assert_close(original[:, :31], modified[:, :31])
    assert not torch.allclose(original, modified)


def test_order_16_models_are_independent_in_a_large_batch():
    turns = draw_random_turns(3, 60)
    pursuer = StatisticalPursuer(16, 4)
    expected = play(turns, pursuer, 50).offsets.repeat(3000, 1)
    assert torch.equal(play(turns.repeat(3000, 1), pursuer, 50).offsets, expected)


def test_batch_with_too_many_contexts_is_split(monkeypatch):
    turns = torch.randn(37, 80, generator=torch.Generator().manual_seed(0))
    expected = play(turns, StatisticalPursuer(), 60).offsets
    monkeypatch.setattr(ngram, "MAX_TRANSITIONS", 16_000)  # one game has about 1,200
    assert torch.equal(play(turns, StatisticalPursuer(), 60).offsets, expected)
    with pytest.raises(MemoryError, match="too many contexts"):
        play(turns, StatisticalPursuer(20), 60)


@pytest.mark.parametrize("backend", BACKENDS)
def test_sampled_predictions_follow_the_symbol_frequencies(backend):
    turns = torch.tensor([0, 0, 0, 2 * SECTOR_WIDTH]).repeat(8000, 13)[:, :49]
    with use_backend(backend):
        result = play(turns, StatisticalPursuer(0, 1, "sampled"), 48)
    first_position = result.evader_path - result.offsets
    assert first_position.mean().item() == pytest.approx(0.75 + 0.25j, abs=0.02)


def test_adaptive_pursuer_tracks_an_oscillation_at_a_sector_boundary():
    # Evolved evaders make such turns, on a nearly straight path.
    turns = 0.6 * (2.55 * torch.arange(11_000)[None]).sin()
    assert play(turns, StatisticalPursuer()).mean_distance > 10
    assert play(turns, AdaptivePursuer()).mean_distance < 0.5


@pytest.mark.parametrize("base", [StatisticalPursuer, AdaptivePursuer])
def test_subclass_overrides_start_and_inherits_no_optional_member(base):
    class ReversingPursuer(base):
        def start(self, warmup, generator):
            return lambda senses: -senses.evader_heading

    assert play(torch.zeros(1, 30), ReversingPursuer(), 20).distance[0, -1] == 20
    assert get_display_name(ReversingPursuer()) == "ReversingPursuer"
    assert not Match(Game(), ReversingPursuer(), create_generator(0)).deterministic


@pytest.mark.parametrize(
    ("pursuer_type", "name", "value"),
    [
        (StatisticalPursuer, "horizon", 0),
        (StatisticalPursuer, "prediction", "mean"),
        (StatisticalPursuer, "symbols", 65),
        (AdaptivePursuer, "symbols_from", "headings"),
        (AdaptivePursuer, "orders", ()),
        (AdaptivePursuer, "trusts", (0.5, 1.5)),
    ],
)
def test_invalid_setting_is_rejected(pursuer_type, name, value):
    with pytest.raises(InputError, match=f"pursuer.{name} must"):
        pursuer_type(**{name: value})
