"""Device placement, and agreement between CUDA and the CPU.

Meta tensors have no data, so a step fails on them if it reads a value on the host or mixes devices.
Tests with the `gpu` fixture run on a fake CUDA device, and also on a real one if it is available.
"""

import copy
import warnings
from unittest import mock

import pytest
import torch

from pursuitnet import InputError, camouflage, evasion
from pursuitnet.camouflage.learner import TrialBatch
from pursuitnet.core import create_generator, select_device
from pursuitnet.evasion.coevolution import NetworkPursuer
from pursuitnet.evasion.game import play_steps
from pursuitnet.evasion.players import SightedEvader
from pursuitnet.evasion.rules import create_initial_senses
from pursuitnet.evolution.genomes import generate_turns
from tests.evasion.backends import expect_backend
from tests.support import fake_cuda
from tests.support.runs import is_identical

ARENA = camouflage.Arena(3, delay=1)


def create_trials():
    flights = camouflage.StochasticPrey().sample(64, create_generator(0))
    return camouflage.draw_trials(ARENA, flights, create_generator(1))


def create_trial_stream(device):
    return camouflage.TrialStream(ARENA, camouflage.StochasticPrey(), 64, 0, torch.device(device))


def advance_trainer(trainer, increment):
    target_progress = trainer.progress + increment
    while trainer.progress < target_progress:
        trainer.advance(target_progress)
    return trainer


@pytest.mark.parametrize(
    "shadower_class",
    [camouflage.PaperShadower, camouflage.ReckoningShadower, camouflage.ProportionalNavigation],
)
def test_camouflage_step_runs_on_meta_tensors(shadower_class):
    stream = create_trial_stream("cpu")
    stream.device = torch.device("meta")
    stream._starts = stream._starts.to("meta")
    stream._paths = stream._paths.to("meta")
    stream._newest_trials = stream._newest_trials.to("meta")
    stream._set_slot_state(*(tensor.to("meta") for tensor in stream._get_slot_state()))
    shadower = shadower_class(ARENA).to("meta")
    batch = TrialBatch(stream, shadower.initial_memory().to("meta"))
    for _ in range(2):
        action = shadower(stream.sense(), batch.memory)
        results = [
            stream.compute_move_target(),
            stream.compute_distance_target(),
            stream.compute_exposure(action.move),
        ]
        stream.move(action.move)
        results += [stream.compute_rotation_target(), stream.compute_visual_error()]
        batch.finish_step(action)
    assert all(tensor.is_meta for tensor in (*results, batch.memory, stream.position))


def test_game_loop_runs_on_meta_tensors():
    evaders = evasion.Gnarl(8).create_population(3, 1, create_generator(0)).to("meta")
    pursuers = evasion.Gnarl(8).create_population(4, 1, create_generator(0)).to("meta")
    networks = evaders.build_networks()
    warmup = generate_turns(networks, 3)
    network_policy = NetworkPursuer(pursuers).start(warmup, None)
    physics = evasion.Physics(1.2, 0.5, 0.5)
    evader = SightedEvader(networks)
    sighted_result = play_steps(evader, network_policy, create_initial_senses(warmup), 3, physics)
    direct_policy = evasion.DirectPursuer().start(warmup, None)
    blind_result = play_steps(warmup, direct_policy, create_initial_senses(warmup), 3)
    assert sighted_result.mean_distance.is_meta
    assert blind_result.tag_rate.is_meta


def test_gpu_is_selected_only_on_request():
    with fake_cuda.use_fake_cuda():
        assert [select_device(x).type for x in ("auto", "cpu", "cuda")] == ["cpu", "cpu", "cuda"]


def test_gpu_that_cannot_launch_a_kernel_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=RuntimeError("no kernel image")))
    with pytest.raises(InputError, match="cannot use this CUDA GPU: no kernel image"):
        select_device("cuda")


@pytest.mark.parametrize(
    "mixed_device_operation",
    [
        lambda x: x + torch.ones(2),
        lambda x: (2 * x)[:1].numpy(),
        lambda x: torch.ones(2)[x > 0],
        lambda x: x.uniform_(generator=create_generator(0)),
        lambda x: torch.nn.Linear(2, 2)(x),
    ],
)
def test_mixing_devices_raises(gpu, mixed_device_operation):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)device|numpy"):
        mixed_device_operation(torch.ones(2, device="cuda"))


def test_rollout_on_cuda_matches_cpu(gpu):
    shadower = camouflage.PaperShadower(ARENA)
    expected = camouflage.rollout(ARENA, create_trials(), shadower).shadower
    actual = camouflage.rollout(ARENA, create_trials().to("cuda"), shadower.cuda()).shadower
    torch.testing.assert_close(actual, expected, atol=0.05, rtol=0)


@pytest.mark.parametrize(
    "pursuer", [evasion.StatisticalPursuer(12), evasion.AdaptivePursuer(), evasion.DirectPursuer()]
)
def test_game_on_cuda_matches_cpu(gpu, pursuer):
    genomes = evasion.Gnarl(16, first_weight=0.3).create_population(0, 1, create_generator(0))
    cuda_turns = genomes.to("cuda").turns(20).cpu()
    torch.testing.assert_close(cuda_turns, genomes.turns(20), atol=1e-4, rtol=0)
    turns = torch.randn(16, 370, generator=create_generator(1), dtype=torch.float64)
    with expect_backend("torch"):
        cuda_offsets = evasion.play(turns.cuda(), pursuer, 300).offsets.cpu()
    with expect_backend("compiled"):
        torch.testing.assert_close(cuda_offsets, evasion.play(turns, pursuer, 300).offsets)


@pytest.mark.parametrize(
    ("shadower_class", "learner"),
    [
        (camouflage.PaperShadower, camouflage.OnlineLearner(trials=64)),
        (camouflage.PaperShadower, camouflage.MinibatchLearner(trials=64)),
        (camouflage.PaperShadower, camouflage.MinibatchLearner(torch.optim.Adam, trials=64)),
        (
            camouflage.ReckoningShadower,
            camouflage.MinibatchLearner(trials=64, unroll=2, loss="visual"),
        ),
    ],
)
def test_training_on_cuda_matches_cpu(gpu, shadower_class, learner):
    """Random draws differ by device, so both resume from one state and stop before sampling prey."""

    def create_trainer(device):
        prey = camouflage.StochasticPrey()
        return camouflage.CamouflageTrainer(
            ARENA, prey, shadower_class(ARENA), learner, device=device, validation_trials=20
        )

    cpu_trainer = advance_trainer(create_trainer("cpu"), 64 * 42)
    cuda_trainer = create_trainer("cuda")
    cuda_trainer.load_state_dict(copy.deepcopy(cpu_trainer.state_dict()))
    cuda_losses = cuda_trainer.advance(64 * 48)
    assert cuda_losses == pytest.approx(cpu_trainer.advance(64 * 48), rel=0.01, abs=1e-7)
    cuda_objective = cuda_trainer.validate().objective
    assert cuda_objective == pytest.approx(cpu_trainer.validate().objective, rel=0.05)


@pytest.mark.parametrize("sighted", [False, True])
@pytest.mark.parametrize("pursuer", [evasion.StatisticalPursuer(), evasion.AdaptivePursuer(), None])
def test_network_games_on_cuda_match_cpu(gpu, pursuer, sighted):
    """The weights are small, because chaotic networks would amplify rounding differences."""
    game = evasion.Game(60, 45, sighted)
    gnarl = evasion.Gnarl(8, first_weight=0.2)
    evaders = gnarl.create_population(game.inputs, 1, create_generator(0))
    pursuer_genomes = gnarl.create_population(4, 1, create_generator(0))

    def compute_mean_distances(device):
        opponent = pursuer or NetworkPursuer(pursuer_genomes.to(device))
        match = evasion.Match(game, opponent, create_generator(0, device=device))
        with expect_backend("compiled" if device == "cpu" else "torch"):
            return match.play(evaders.to(device)).mean_distance.cpu()

    assert (compute_mean_distances("cuda") - compute_mean_distances("cpu")).abs().median() < 1e-3


@pytest.mark.parametrize("coevolved", [False, True])
def test_evolution_resumes_on_another_device(gpu, coevolved):
    def create_trainer(device):
        game = evasion.Game(50, 25)
        pursuer = evasion.StatisticalPursuer()
        gnarl = evasion.Gnarl(8)
        if coevolved:
            return evasion.CoevolutionTrainer(game, pursuer, evasion.Rivals(), gnarl, device=device)
        return evasion.EvasionTrainer(game, pursuer, evasion.MeanDistance(), gnarl, device=device)

    cuda_trainer = advance_trainer(create_trainer("cuda"), 3)
    cpu_trainer = create_trainer("cpu")
    cpu_trainer.load_state_dict(cuda_trainer.state_dict())
    assert is_identical(cpu_trainer.get_model_state(), cuda_trainer.get_model_state())
    assert len(advance_trainer(cpu_trainer, 1).history) == 4


@pytest.mark.cuda
def test_captured_steps_do_not_synchronize_with_the_host():
    stream = create_trial_stream("cuda")
    learner = camouflage.MinibatchLearner(trials=64)
    learner_state = learner.create_state(camouflage.PaperShadower(ARENA), lambda *_: stream)
    learner_state.train_steps(3)  # completes SOAP's first refresh and the graph captures
    turns = torch.randn(8, 140, device="cuda")
    policy = evasion.StatisticalPursuer().start(turns[:, :121], None)
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with mock.patch("pursuitnet.evasion.game.can_fuse", return_value=False):
                play_steps(turns[:, 121:], policy, create_initial_senses(turns[:, :121]), 19)
            learner_state.train_steps(10)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    messages = [str(warning.message) for warning in caught_warnings]
    sync_count = sum("called a synchronizing" in message for message in messages)
    assert sync_count == 1  # reading the mean losses
