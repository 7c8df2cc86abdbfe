import pytest
import torch

from pursuitnet.core import create_generator
from pursuitnet.evasion import Game, Match, play
from pursuitnet.evasion.coevolution import NetworkPursuer, play_all_pairs
from pursuitnet.evolution import Gnarl
from tests.evasion.inputs import create_perceptron


def test_perceptron_pursuer_steers_towards_the_evader():
    game = Game(1, 100)
    evader = create_perceptron(0, {0: 0.02})
    steering = create_perceptron(4, {1: 1.0})
    unconnected = create_perceptron(4, {})
    assert play_all_pairs(game, evader, steering, create_generator(0))[0] < 4
    assert play_all_pairs(game, evader, unconnected, create_generator(0))[0] > 30
    assert play(torch.zeros(1, 11), NetworkPursuer(unconnected), 1).distance[0, -1] == 20


def test_play_all_pairs_is_indexed_by_evader_then_pursuer():
    gnarl = Gnarl(population=3)
    game = Game(5, 30)
    evaders = gnarl.create_population(0, 1, create_generator(5))
    pursuers = gnarl.create_population(4, 1, create_generator(6))[:2]
    distances, _ = play_all_pairs(game, evaders, pursuers, create_generator(0))
    expected = Match(game, NetworkPursuer(pursuers[[0]]), create_generator(0)).play(evaders[[2]])
    assert distances.shape == (3, 2)
    assert distances[2, 0] == pytest.approx(expected.mean_distance.item(), rel=1e-4)
