"""Replayed CUDA graphs must match eager execution. On the CPU, the tests use `FakeGraph`."""

import copy
import functools

import pytest
import torch

from pursuitnet import camouflage, evasion
from pursuitnet.camouflage import minibatch
from pursuitnet.core import create_generator, seed_global_rng
from pursuitnet.evasion import game as game_module
from pursuitnet.evasion.coevolution import NetworkPursuer
from pursuitnet.evolution import genomes
from pursuitnet.kernels import graphs
from pursuitnet.kernels.dense import DenseRecurrent
from pursuitnet.kernels.tracing import traced_function
from pursuitnet.optim.soap import Soap
from tests.support.fake_cuda import capture_fake_graph, run_fake_warmup
from tests.support.runs import is_identical


class GraphHarness:
    """Run a function with and without graphs on `device`, and count the replays."""

    def __init__(self, device, monkeypatch):
        self.device = device
        self.replay_count = 0
        self._monkeypatch = monkeypatch
        self._capture_graph = graphs._capture_graph if device == "cuda" else capture_fake_graph
        monkeypatch.setattr(graphs, "_capture_graph", self._capture_counted_graph)
        if device == "cpu":
            monkeypatch.setattr(graphs, "_run_warmup", run_fake_warmup)
            # Disable the CPU kernels, so that the code path for CUDA runs.
            monkeypatch.setattr(traced_function, "_MAX_PARAMETER_COUNT", -1)
            monkeypatch.setattr(genomes, "SparseRecurrent", DenseRecurrent)
            monkeypatch.setattr(game_module, "can_compile", lambda *_: False)

    def run_eager_and_graphed(self, function):
        """Return the results of `function` with graphs disabled, and then enabled."""
        return [self._run_function(function, use_graphs) for use_graphs in (False, True)]

    def _run_function(self, function, use_graphs):
        for module in graphs, minibatch:
            self._monkeypatch.setattr(module, "supports_cuda_graphs", lambda device: use_graphs)
        return function()

    def _capture_counted_graph(self, function, device):
        replay, outputs = self._capture_graph(function, device)

        def replay_and_count():
            replay()
            self.replay_count += 1

        return replay_and_count, outputs


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def harness(request, monkeypatch):
    return GraphHarness(request.param, monkeypatch)


def test_replay_runs_no_python(harness):
    """This shows that the comparisons in this module would detect state that is kept in Python."""

    def call_four_times():
        counter = iter(range(1, 5))
        graph = graphs.CudaGraphFunction(lambda x: [x + next(counter)])
        return [int(graph(torch.tensor(10 * k, device=harness.device))[0]) for k in range(4)]

    assert harness.run_eager_and_graphed(call_four_times) == [[1, 12, 23, 34], [1, 12, 22, 32]]


@pytest.mark.parametrize("operation", [float, bool, torch.nonzero, torch.unique, torch.rand_like])
@pytest.mark.parametrize("inference_mode", [False, True])
def test_fake_graph_rejects_host_reads_and_random_draws(operation, inference_mode):
    with (
        torch.inference_mode(inference_mode),
        pytest.raises(RuntimeError, match="cannot be captured"),
    ):
        capture_fake_graph(functools.partial(operation, torch.ones(1)), "cpu")


def test_graphed_unfused_networks_match_eager(harness):
    gnarl = evasion.Gnarl(3, max_hidden=130)  # too many nodes for the Triton kernel
    population = gnarl.create_population(0, 1, create_generator(0)).to(harness.device)
    assert is_identical(*harness.run_eager_and_graphed(lambda: population.turns(90)))
    assert harness.replay_count == 3


@pytest.mark.parametrize("sighted", [False, True])
@pytest.mark.parametrize(
    "pursuer",
    [
        evasion.DirectPursuer(),
        evasion.StatisticalPursuer(3, 5),
        evasion.StatisticalPursuer(64, 2),
        evasion.AdaptivePursuer(rehearsal=45),
        None,
    ],
)
def test_graphed_game_matches_eager(harness, pursuer, sighted):
    device = harness.device
    game = evasion.Game(100, 70, sighted, gap=2)
    gnarl = evasion.Gnarl(8, max_hidden=12)
    evaders = gnarl.create_population(game.inputs, 1, create_generator(0)).to(device)
    if pursuer is None:
        pursuer = NetworkPursuer(gnarl.create_population(4, 1, create_generator(1)).to(device))
    game_replay_counts = []

    def play_match():
        # The match also unrolls the evaders. Count those replays separately, to subtract them.
        harness.replay_count = 0
        evaders.turns(game.warmup if sighted else game.length)
        unroll_replay_count = harness.replay_count
        harness.replay_count = 0
        result = evasion.Match(game, pursuer, create_generator(2, device=device)).play(evaders)
        game_replay_counts.append(harness.replay_count - unroll_replay_count)
        return vars(result)

    # Replayed rows are contiguous, and torch then rounds their complex quotients differently.
    torch.testing.assert_close(*harness.run_eager_and_graphed(play_match), atol=1e-11, rtol=0)
    assert game_replay_counts == [0, 3 if isinstance(pursuer, evasion.AdaptivePursuer) else 2]


class StatefulPursuer(evasion.StatisticalPursuer):
    """A subclass that keeps a step counter in Python."""

    def start(self, *arguments):
        aim = super().start(*arguments)
        counter = iter(range(1000))
        return functools.wraps(aim)(lambda senses: aim(senses) + 0.1 * next(counter))


@pytest.mark.parametrize(
    "pursuer", [StatefulPursuer(), evasion.StatisticalPursuer(1, 3, "sampled")]
)
def test_stateful_and_stochastic_pursuers_are_not_captured(harness, pursuer):
    turns = torch.randn(8, 170, generator=create_generator(0)).to(harness.device)
    offsets = harness.run_eager_and_graphed(lambda: evasion.play(turns, pursuer, 100).offsets)
    torch.testing.assert_close(*offsets)
    assert harness.replay_count == 0


class StatefulShadower(camouflage.PaperShadower):
    """A subclass that keeps a call counter in Python."""

    call_count = 0

    def forward(self, bearing, memory):
        self.call_count += 1
        return super().forward(bearing + 0.001 * self.call_count, memory)


def create_trainer(shadower_class, arena, device, hidden, **learner_settings):
    prey = camouflage.StochasticPrey(arena.dims, arena.steps)
    with seed_global_rng(0):
        shadower = shadower_class(arena, hidden=hidden)
    learner = camouflage.MinibatchLearner(trials=16, **learner_settings)
    return camouflage.CamouflageTrainer(
        arena, prey, shadower, learner, device=device, validation_trials=4
    )


NOISELESS_ARENA = camouflage.Arena(steps=11)
NOISY_ARENA = camouflage.Arena(3, steps=11, delay=1, bearing_noise=0.01, motion_noise=0.01)
SOAP_SETTINGS = {"hidden": (6, 5), "optimizer": functools.partial(Soap, refresh=5)}
ADAM_SETTINGS = {"hidden": (6, 5), "optimizer": torch.optim.Adam}
UNROLLED_SETTINGS = {"hidden": 6, "unroll": 2, "loss": "visual"}


@pytest.mark.parametrize(
    ("shadower_class", "arena", "settings", "expected_replay_count"),
    [
        # SOAP refreshes eagerly at 7 of the 32 updates. Each graph's first call is a warm-up.
        (camouflage.PaperShadower, NOISELESS_ARENA, SOAP_SETTINGS, 31 + 24),
        (camouflage.PaperShadower, NOISY_ARENA, ADAM_SETTINGS, 31),
        (StatefulShadower, NOISY_ARENA, SOAP_SETTINGS, 24),
        (camouflage.ReckoningShadower, NOISY_ARENA, UNROLLED_SETTINGS, 15 + 14),
    ],
)
def test_graphed_training_matches_eager(
    harness, shadower_class, arena, settings, expected_replay_count
):
    def train_shadower():
        trainer = create_trainer(shadower_class, arena, harness.device, **settings)
        return [trainer.advance(10**6) for _ in range(2)], trainer.state_dict()

    assert is_identical(*harness.run_eager_and_graphed(train_shadower))
    assert harness.replay_count == expected_replay_count


def test_graphs_use_state_loaded_after_capture(harness):
    def train_and_restore():
        trainer = create_trainer(camouflage.PaperShadower, NOISY_ARENA, harness.device, (6, 5))
        trainer.advance(16 * 5)
        saved_state = copy.deepcopy(trainer.state_dict())
        trainer.advance(16 * 16)
        trainer.load_state_dict(saved_state)
        return trainer.advance(16 * 14), trainer.state_dict()

    assert is_identical(*harness.run_eager_and_graphed(train_and_restore))
    assert harness.replay_count > 30
