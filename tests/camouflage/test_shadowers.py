"""The paper's shadower, the reckoning shadower, and a loaded `Controller`."""

import pytest
import torch

import pursuitnet
from pursuitnet import camouflage as c
from pursuitnet.core import create_generator
from tests.support.camouflage_trials import create_trials


@pytest.mark.parametrize("shadower_type", [c.PaperShadower, c.ReckoningShadower])
def test_actions_depend_only_on_past_bearings(shadower_type):
    """Moving the prey along each line of sight, and changing its future, changes no action."""
    arena = c.Arena(3)
    shadower = shadower_type(arena)
    for parameter in shadower.parameters():
        torch.nn.init.normal_(parameter, std=0.2, generator=create_generator(2))
    trials = create_trials(arena, c.StochasticPrey(), 50)
    original = c.rollout(arena, trials, shadower)

    range_factors = 0.5 + torch.rand(50, 41, 1, generator=create_generator(3))
    moved_prey = original.shadower + range_factors * (original.prey - original.shadower)
    moved_prey[:, 10:] += 80
    modified = c.rollout(arena, c.Trials(moved_prey.permute(2, 0, 1), trials.poses), shadower)

    assert (modified.range - original.range)[:, :10].abs().mean() > 30
    torch.testing.assert_close(
        modified.shadower[:, :11], original.shadower[:, :11], atol=0.01, rtol=0
    )
    assert (modified.shadower[:, 11] - original.shadower[:, 11]).abs().max() > 0.05


def test_perceptron_sizes_and_output_ranges_match_paper():
    shadower = c.PaperShadower(c.Arena(3))
    weight_shapes = [tuple(parameter.shape) for parameter in shadower.dir.parameters()][::2]
    assert weight_shapes == [(40, 15), (25, 40), (2, 25)]
    output_ranges = [
        (network.low, network.low + network.span) for network in (shadower.dist, shadower.rot)
    ]
    assert output_ranges == [(-25, 225), (-0.1, 0.1)]


def test_paper_shadower_memory_holds_distance_and_last_three_actions():
    shadower = c.PaperShadower(c.Arena(3))
    memory = shadower.initial_memory()[None]
    assert memory[0, 0] == pytest.approx((-5 - 100) / 50)
    actions = []
    for step in range(4):
        actions.append(shadower(torch.full((1, 2), 0.01 * step), memory))
        memory = actions[-1].memory
    expected = [(actions[-1].distance - 100) / 50]
    for action in reversed(actions[1:]):
        expected += [torch.asinh(action.move / 0.3), torch.asinh(action.rotation / 0.01)]
    torch.testing.assert_close(memory, torch.cat(expected, 1))


def test_no_gradient_flows_between_perceptrons():
    shadower = c.PaperShadower(c.Arena())
    action = shadower(torch.ones(3, 1), shadower.initial_memory().expand(3, -1))
    action.move.sum().backward()
    networks_with_gradient = {
        name.split(".")[0]
        for name, parameter in shadower.named_parameters()
        if parameter.grad is not None
    }
    assert networks_with_gradient == {"dir"}
    assert not action.memory.requires_grad


@pytest.mark.parametrize("arena_settings", [{}, {"fixed_behind": 250, "retreat": True}])
def test_dead_reckoning_is_exact_for_arbitrary_moves(arena_settings):
    arena = c.Arena(3, **arena_settings)
    shadower = c.ReckoningShadower(arena)
    torch.nn.init.normal_(shadower.head.bias, std=0.3, generator=create_generator(0))
    chase = c.rollout(arena, create_trials(arena, c.StochasticPrey()), shadower)
    torch.testing.assert_close(chase.distance_estimate, chase.fixed_distance, atol=0.01, rtol=0)


def test_loaded_controller_matches_rollout_before_and_after_reset(camouflage_run):
    controller = pursuitnet.load(camouflage_run)
    flights = c.RegularPrey().sample(1, create_generator(0))
    trials = c.draw_trials(controller.arena, flights, create_generator(1))
    expected = c.rollout(controller.arena, trials, controller.shadower).shadower[:, -1]
    for _ in range(2):
        env = c.Environment(controller.arena, trials)
        for _ in range(40):
            move, rotation = controller.step(env.sense()[0].tolist())
            env.move(torch.tensor(move)[None])
            env.rotate(torch.tensor(rotation)[None])
            env.advance()
        torch.testing.assert_close(env.position.T, expected)
        controller.reset()
