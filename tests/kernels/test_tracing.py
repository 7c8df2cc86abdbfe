"""Traced functions must match eager torch and autograd."""

import copy
import math
import pickle
from functools import partial
from unittest import mock

import pytest
import torch
from torch import nn

from pursuitnet import camouflage
from pursuitnet.camouflage import Arena, PaperShadower, ReckoningShadower, SteeringShadower
from pursuitnet.camouflage.shadower import Perceptron
from pursuitnet.core import create_generator, seed_global_rng
from pursuitnet.kernels.tracing import create_tracer, traced_function
from tests.support.runs import is_identical

UNUSED_TABLE = torch.zeros(1, 1)


def evaluate_traced(function, *arguments):
    """Return `function(*arguments)` as the interpreter computes it."""
    layer = nn.Linear(1, 1)

    @create_tracer(layer, (), UNUSED_TABLE)
    def evaluate_with_dummy_loss(*columns):
        return [function(*columns), layer(columns[0][:, None]).T]

    return evaluate_with_dummy_loss(*arguments)[0]


def sample_log_uniform(seed, min_exponent, max_exponent):
    """Sample numbers of both signs, with magnitudes from 10^min_exponent to 10^max_exponent."""
    fractions, signs = torch.rand(2, 20_000, generator=create_generator(seed))
    return (10 ** (min_exponent + (max_exponent - min_exponent) * fractions)).copysign(signs - 0.5)


@pytest.mark.parametrize(
    ("function", "arguments", "absolute_tolerance"),
    [
        (torch.sin, [sample_log_uniform(0, -9, 0)], 0),
        (torch.sin, [sample_log_uniform(0, 0, 2)], 2e-7),
        (torch.cos, [sample_log_uniform(0, -9, 2)], 2e-7),
        (torch.atan2, [sample_log_uniform(0, -9, 9), sample_log_uniform(1, -9, 9)], 0),
        (torch.atan2, [sample_log_uniform(0, -1, 0), sample_log_uniform(1, -1, 0)], 0),
        (torch.log, [sample_log_uniform(0, -30, 30).abs()], 0),
        (torch.log, [1 + sample_log_uniform(0, -6, -0.1)], 0),
        (torch.sigmoid, [sample_log_uniform(0, -9, 3)], 1e-7),
        (torch.round, [torch.arange(-20, 20) / 4], 0),
    ],
)
def test_elementary_functions_have_float32_accuracy(function, arguments, absolute_tolerance):
    expected = function(*(argument.double() for argument in arguments))
    actual = evaluate_traced(function, *arguments).double()
    torch.testing.assert_close(actual, expected, rtol=4e-7, atol=absolute_tolerance)


def test_atan2_handles_axes_zeros_and_nan():
    y = torch.tensor([0, 0, 0, 0, 1, -1, math.nan])
    x = torch.tensor([0, -0.0, 1, -1, 0, 0, 1])
    expected = math.pi * torch.tensor([0, 0, 0, 1, 0.5, -0.5, math.nan])
    torch.testing.assert_close(evaluate_traced(torch.atan2, y, x), expected, equal_nan=True)


@pytest.mark.parametrize("layer_sizes", [(8, 40, 25, 1), (1, 1, 2), (15, 3, 61, 7, 2)])
@pytest.mark.parametrize("row_count", [1, 64, 201])
def test_layer_gradients_match_autograd(layer_sizes, row_count):
    with seed_global_rng(row_count):
        network = Perceptron(layer_sizes, 0, 1)
        inputs = torch.randn(layer_sizes[0], row_count)
    network[0].bias = None

    def compute_losses(inputs):
        outputs = network(inputs.T).T
        return [outputs, outputs.sin() * outputs]

    outputs, losses = compute_losses(inputs)
    gradients = torch.autograd.grad(losses.mean(1).sum(), list(network.parameters()))
    trace = create_tracer(network, [Perceptron], UNUSED_TABLE)
    torch.testing.assert_close(trace(compute_losses)(inputs), [outputs, losses.mean(1), *gradients])


def test_data_dependent_branch_raises():
    with pytest.raises(NotImplementedError, match="bool"):
        evaluate_traced(lambda x: x if x > 0 else -x, torch.ones(3))


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (nn.Softsign(), UNUSED_TABLE),
        (nn.Linear(500, 400), UNUSED_TABLE),
        (nn.Linear(1, 1), UNUSED_TABLE.to("meta")),
        (nn.Linear(1, 1), UNUSED_TABLE.expand(1, 2**24)),
    ],
    ids=["unknown_module", "large_model", "other_device", "large_table"],
)
def test_create_tracer_returns_none_if_unsupported(model, table):
    assert create_tracer(model, (), table) is None


def create_trainer(shadower, arena, trial_count=100, **learner_settings):
    optimizer = partial(torch.optim.SGD, lr=1e-3)
    learner = camouflage.MinibatchLearner(optimizer, trial_count, warmup=1, **learner_settings)
    prey = camouflage.StochasticPrey(arena.dims, arena.steps)
    return camouflage.CamouflageTrainer(arena, prey, shadower, learner, validation_trials=4)


SHORT_RANGE = {"min_range": 30, "max_range": 80, "steps": 7}  # some trials end in capture
NOISE = {"delay": 2, "bearing_noise": 0.01, "motion_noise": 0.01}


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(
    ("create_shadower", "loss", "unroll", "arena_settings"),
    [
        (PaperShadower, "direction", 1, {}),
        (partial(PaperShadower, dist=False, history=0), "direction", 4, NOISE),
        (PaperShadower, "visual", 2, {"retreat": True, "fixed_behind": 250}),
        (PaperShadower, "trajectory", 4, {"max_turn": 0.15}),
        (ReckoningShadower, "visual", 4, {"fixed_behind": 20}),
        (ReckoningShadower, "direction", 16, NOISE),  # one update spans over two trial buffers
        (ReckoningShadower, "trajectory", 4, {"delay": 1}),  # the first bearing is exactly 0
        (SteeringShadower, "trajectory", 8, {"max_turn": 0.15, **NOISE}),
    ],
)
def test_traced_training_matches_autograd(
    dims, create_shadower, loss, unroll, arena_settings, monkeypatch
):
    arena = Arena(dims, **SHORT_RANGE, **arena_settings)
    with seed_global_rng(0):
        shadower = create_shadower(arena)
        for parameter in shadower.parameters():  # zero weights would block upstream gradients
            parameter.data += 0.02 * torch.randn_like(parameter)
    next(shadower.parameters()).requires_grad_(False)

    def train_copy(expect_tracing):
        trainer = create_trainer(copy.deepcopy(shadower), arena, loss=loss, unroll=unroll)
        run_bytecode = traced_function.run_bytecode
        with mock.patch.object(traced_function, "run_bytecode", wraps=run_bytecode) as spy:
            losses = trainer.advance(1600)
        assert spy.called == expect_tracing
        gradients = [parameter.grad for parameter in trainer.shadower.parameters()]
        flat_gradient = torch.cat([grad.flatten() for grad in gradients if grad is not None])
        lacks_gradient = [grad is None for grad in gradients]
        return flat_gradient, [losses, trainer.state_dict()["batches"], lacks_gradient]

    actual_gradient, actual_state = train_copy(expect_tracing=True)
    monkeypatch.setattr(traced_function, "_MAX_PARAMETER_COUNT", -1)
    expected_gradient, expected_state = train_copy(expect_tracing=False)
    assert (actual_gradient - expected_gradient).norm() < 1e-3 * expected_gradient.norm()
    torch.testing.assert_close(actual_state, expected_state, atol=2e-3, rtol=1e-3)


def test_training_does_not_depend_on_thread_count(monkeypatch):
    def train_shadower(thread_count):
        monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
        trainer = create_trainer(ReckoningShadower(Arena()), Arena(), 1000, unroll=4)
        return trainer.advance(8000), trainer.state_dict()

    original_thread_count = torch.get_num_threads()
    try:
        assert is_identical(train_shadower(1), train_shadower(2))
    finally:
        torch.set_num_threads(original_thread_count)


@pytest.mark.parametrize(
    "get_register_function",
    [
        lambda shadower: shadower.dir.register_forward_hook,
        lambda shadower: shadower.dir[2].register_full_backward_pre_hook,
        lambda shadower: shadower.dir[0].weight.register_hook,
        lambda shadower: nn.modules.module.register_module_forward_hook,
    ],
)
def test_hook_registered_after_tracing_runs_at_every_step(get_register_function):
    trainer = create_trainer(PaperShadower(Arena()), Arena())
    trainer.advance(300)
    hooked_steps = set()
    register_hook = get_register_function(trainer.shadower)
    with register_hook(lambda *_: hooked_steps.add(trainer.progress)):
        trainer.advance(800)
    assert len(hooked_steps) == 5
    assert trainer.advance(1000)["loss/dir"] > 0


def test_gradients_pass_through_a_custom_layer():
    shadower = PaperShadower(Arena())
    shadower.dir[1] = nn.Softsign()
    create_trainer(shadower, Arena()).advance(500)
    assert shadower.dir[0].weight.grad.any()


def test_custom_parameter_is_trained():
    shadower = PaperShadower(Arena())
    shadower.dir.span = nn.Parameter(torch.tensor(3.0))
    create_trainer(shadower, Arena()).advance(500)
    assert shadower.dir.span != 3


@pytest.mark.parametrize("copy_object", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copied_trainer_is_independent_of_the_original(copy_object):
    trainer = create_trainer(ReckoningShadower(Arena()), Arena())
    trainer.advance(300)
    gradient = trainer.shadower.head.weight.grad
    trainer_copy = copy_object(trainer)
    expected_gradient = gradient.clone()
    copy_losses = trainer_copy.advance(800)
    assert (trainer.progress, trainer_copy.progress) == (300, 800)
    assert trainer.advance(800) == copy_losses
    assert torch.equal(gradient, expected_gradient)
