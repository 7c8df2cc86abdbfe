from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from pursuitnet import InputError
from pursuitnet.core import create_generator
from pursuitnet.evasion import complexity, counted_entropy, held_out_entropy, to_symbols
from tests.evasion.inputs import PERIODIC_TURNS, draw_random_turns


def test_counted_entropy_matches_scipy():
    symbols = to_symbols(draw_random_turns(3, 500))
    for sequence, actual in zip(symbols.tolist(), counted_entropy(symbols, 3), strict=True):
        for order in range(4):
            ngrams = Counter(tuple(sequence[t - order : t + 1]) for t in range(order, 500))
            contexts = Counter(tuple(sequence[t - order : t]) for t in range(order, 500))
            expected = entropy([*ngrams.values()], base=2) - entropy([*contexts.values()], base=2)
            assert actual[order] == pytest.approx(expected)


def test_only_counted_entropy_underestimates_uniform_symbols():
    symbols = torch.randint(8, (1, 10_000), generator=create_generator(0)).byte()
    assert counted_entropy(symbols, 6)[0, [4, 6]].tolist() == pytest.approx([1.3, 0.03], abs=0.05)
    assert held_out_entropy(symbols, 9)[0].tolist() == pytest.approx([3] * 10, abs=0.02)


def test_held_out_entropy_and_complexity_of_a_markov_chain():
    flips = torch.rand(1, 20_000, generator=create_generator(0)) < 0.1
    actual = held_out_entropy((flips.cumsum(1) % 2).byte(), 6)
    assert actual[0, 1:].tolist() == pytest.approx([entropy([0.1, 0.9], base=2)] * 6, abs=0.02)
    assert complexity(actual) == 1


def test_complexity_of_periodic_sequences():
    assert complexity(held_out_entropy(to_symbols(PERIODIC_TURNS), 9)).tolist() == [0, 0, 1, 3]


def test_held_out_entropy_is_low_across_a_change_of_pattern():
    symbols = torch.tensor([[0, 1] * 2500 + [0, 7, 7] * 1666], dtype=torch.uint8)
    assert held_out_entropy(symbols, 4)[0, 2:].max() < 0.05


def test_arrays_and_tensors_give_equal_results():
    turns = draw_random_turns(2, 200)
    symbols = to_symbols(turns.numpy())
    assert torch.equal(symbols, to_symbols(turns))
    actual = held_out_entropy(np.array(symbols.tolist()), 2)
    assert torch.equal(actual, held_out_entropy(symbols, 2))


@pytest.mark.parametrize(
    ("estimate", "symbols", "message"),
    [
        (held_out_entropy, draw_random_turns(1, 99), "to_symbols"),
        (held_out_entropy, torch.arange(1, 9).repeat(1, 9), "0 to 7, got 8"),
        (counted_entropy, torch.zeros(9), "games, steps"),
    ],
)
def test_invalid_symbols_are_rejected(estimate, symbols, message):
    with pytest.raises(InputError, match=message):
        estimate(symbols, 2)
