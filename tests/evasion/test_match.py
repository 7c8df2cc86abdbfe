import math

import torch

from pursuitnet.core import create_generator
from pursuitnet.evasion import DirectPursuer, Game, Match, StatisticalPursuer, play
from pursuitnet.evasion.game import play_steps
from pursuitnet.evasion.rules import create_initial_senses
from pursuitnet.evolution import Gnarl
from pursuitnet.evolution.genomes import generate_turns
from tests.evasion.backends import expect_backend
from tests.evasion.inputs import create_perceptron


def test_fitness_is_independent_of_the_batch():
    genomes = Gnarl(population=12, first_weight=3).create_population(0, 1, create_generator(3))
    match = Match(Game(500, 100), StatisticalPursuer(), create_generator(0))
    expected = torch.cat([match.play(genomes[[index]]).mean_distance for index in range(12)])
    assert torch.equal(match.play(genomes).mean_distance, expected)


def test_precomputed_turns_match_stepping_the_networks():
    genomes = Gnarl(population=6).create_population(0, 1, create_generator(4))
    pursuer = StatisticalPursuer()
    networks = genomes.build_networks()
    warmup = generate_turns(networks, 300)
    with expect_backend("torch"):
        stepped = play_steps(
            lambda _: generate_turns(networks, 1)[:, 0].double(),
            pursuer.start(warmup, None),
            create_initial_senses(warmup),
            50,
        )
    with expect_backend("compiled"):
        precomputed = Match(Game(300, 50), pursuer, create_generator(0)).play(genomes)
    assert torch.equal(stepped.turns, precomputed.turns)
    torch.testing.assert_close(stepped.offsets, precomputed.offsets)


def test_sighted_perceptron_turns_away_from_the_pursuer():
    match = Match(Game(1, 200, sighted=True, gap=10), DirectPursuer(), create_generator(0))
    sighted = match.play(create_perceptron(3, {2: -1 / math.pi})[[0] * 50])
    unconnected = match.play(create_perceptron(3, {})[[0] * 50])
    assert sighted.mean_distance.mean() > 8.5
    assert unconnected.mean_distance.mean() < 6.5


def test_lead_in_skips_the_initial_turns():
    genomes = Gnarl(8).create_population(0, 1, create_generator(0))
    pursuer = StatisticalPursuer()
    actual = Match(Game(100, 30, lead_in=57), pursuer, create_generator(0)).play(genomes)
    expected = play(genomes.turns(187)[:, 57:], pursuer, 100)
    assert torch.equal(actual.offsets, expected.offsets)
