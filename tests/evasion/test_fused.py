"""The GPU's n-gram fit and fused game, against the CPU's compiled loop."""

from unittest import mock

import pytest
import torch

from pursuitnet import evasion
from pursuitnet.core import create_generator
from pursuitnet.evasion import device_ngram, game, ngram
from tests.evasion.backends import expect_backend


def draw_turns(game_count, step_count):
    """Return turns that range from nearly constant to random, and one periodic sequence."""
    noise = torch.randn(game_count, step_count, generator=create_generator(0), dtype=torch.float64)
    turns = noise * torch.linspace(0.1, 2, game_count)[:, None]
    turns[0] = noise[0, :7].repeat(step_count)[:step_count]
    return turns


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    ("order", "symbol_count", "compass"),
    [(0, 8, False), (1, 8, True), (4, 8, False), (9, 3, False), (64, 5, True)],
)
def test_automaton_predicts_as_the_cpus_does(gpu, order, symbol_count, compass, sampled):
    """State IDs differ, so both follow the same symbols, many in contexts that never occurred."""
    warmup = draw_turns(5, 60)
    options = {"compass": compass, "sampled": sampled}
    expected_model, expected_states = ngram.fit_ngram_model(
        warmup, [order] * 5, symbol_count, **options
    )
    with mock.patch.object(ngram, "_fit_on_cpu", side_effect=AssertionError):
        model, states = ngram.fit_ngram_model(warmup.cuda(), [order] * 5, symbol_count, **options)
    seen_symbols = device_ngram._quantize_warmup(warmup, symbol_count, compass).long()
    random_symbols = torch.randint(symbol_count, (30, 5), generator=create_generator(1))
    row_size = symbol_count if sampled else 1
    for symbols in torch.cat([seen_symbols[-1:], random_symbols, seen_symbols]):
        actual = model.predictions.view(-1, row_size)[states].cpu()
        assert actual.equal(expected_model.predictions.view(-1, row_size)[expected_states])
        states = ngram.advance_state(model, states, symbols.cuda())
        expected_states = ngram.advance_state(expected_model, expected_states, symbols)


GAMES = {
    "paper": (evasion.StatisticalPursuer(), {}),
    "direct": (evasion.DirectPursuer(), {}),
    "limits": (
        evasion.StatisticalPursuer(9, 5, symbols=6, symbols_from="compass"),
        {"pursuer_speed": 1.3, "pursuer_max_turn": 1.0, "evader_max_turn": 0.8},
    ),
}
TURNS = draw_turns(24, 260)


@pytest.fixture(scope="module")
def cpu_results():
    with expect_backend("compiled"):
        return {
            name: evasion.play(TURNS, x, 200, **physics) for name, (x, physics) in GAMES.items()
        }


@pytest.mark.parametrize("name", GAMES)
def test_fused_game_matches_the_cpu_in_any_batch(cpu_results, kernel_device, name):
    pursuer, physics = GAMES[name]
    with mock.patch.object(game, "play_fused", wraps=game.play_fused) as play_fused:
        # On CUDA, the first call warms up, the second captures, and the third only replays.
        results = [evasion.play(TURNS.to(kernel_device), pursuer, 200, **physics) for _ in range(3)]
        subset = evasion.play(TURNS[[17, 3]].to(kernel_device), pursuer, 200, **physics)
    assert play_fused.call_count == 4
    for result in results:
        torch.testing.assert_close(result.offsets.cpu(), cpu_results[name].offsets)
        torch.testing.assert_close(result.turns.cpu(), cpu_results[name].turns)
        torch.testing.assert_close(result.mean_distance.cpu(), cpu_results[name].mean_distance)
    assert subset.offsets.equal(results[0].offsets[[17, 3]])


@pytest.mark.parametrize("step_count", [1, 2, 7, 1000])
def test_mean_distance_does_not_depend_on_the_batch(gpu, step_count):
    offsets = torch.randn(300, step_count, dtype=torch.complex128, generator=create_generator(0))
    means = evasion.Result(offsets.real.cuda(), offsets.cuda()).mean_distance
    torch.testing.assert_close(means.cpu(), offsets.abs().mean(1))
    assert evasion.Result(offsets.real[5:6].cuda(), offsets[5:6].cuda()).mean_distance == means[5]
