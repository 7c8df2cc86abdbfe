"""The rules of a trial: initial conditions, the teacher, noise, delay and restarts."""

import pytest
import torch

from pursuitnet import InputError
from pursuitnet import camouflage as c
from pursuitnet.camouflage.teacher import compute_camouflage_move
from pursuitnet.core import create_generator, geometry, seed_global_rng
from tests.support.camouflage_trials import create_trials


def to_column(values):
    return torch.tensor(values, dtype=torch.float64)[:, None]


@pytest.mark.parametrize(
    ("shadower", "prey", "retreat", "expected"),
    [
        ((10, 3), (100, 0), False, (4, -3)),  # the line is within one step: a 3-4-5 triangle
        ((10, 3), (100, 0), True, (-4, -3)),
        ((10, 8), (100, 0), False, (0, -8)),  # the line is farther: move perpendicular to it
        ((50, 3), (40, 0), False, (-10, -3)),  # past the prey: move towards it
        ((6, 8), (0, 0), False, (-6, -8)),  # the prey is on the fixed point
        ((0, 0), (0, 70), False, (0, 5)),
    ],
)
def test_teacher_move_matches_worked_examples(shadower, prey, retreat, expected):
    direction = compute_camouflage_move(to_column(shadower), to_column(prey), 5, retreat)
    torch.testing.assert_close(direction, to_column(expected))


def test_start_positions_are_uniform_on_sphere_and_face_prey():
    arena = c.Arena(3)
    env = c.Environment(arena, create_trials(arena, c.StochasticPrey(), 20_000))
    assert env.sense().abs().max() < 1e-4
    assert env.compute_prey_range().min() > 199.99
    assert env.compute_prey_range().max() < 400.01
    assert env.axes[0].square().mean(1) == pytest.approx([1 / 3] * 3, abs=0.01)


def test_draw_trials_reports_expected_and_actual_shape():
    with pytest.raises(InputError, match=r"\[n, frames, 2\], got \[5, 41, 3\]"):
        create_trials(c.Arena(2), c.StochasticPrey(), 5)


def test_noise_has_configured_standard_deviation():
    trials = create_trials(c.Arena(), c.RegularPrey(), 5000)
    env = c.Environment(c.Arena(bearing_noise=0.02, motion_noise=0.05), trials)
    assert env.sense().std() == pytest.approx(0.02, rel=0.05)
    start = env.position
    env.move(torch.zeros(5000, 1))
    move_angles = geometry.to_angles(geometry.to_body(env.axes, env.position - start))
    assert move_angles.std() == pytest.approx(0.05, rel=0.05)


def test_delay_shifts_bearings():
    trials = create_trials(c.Arena(), c.RegularPrey(), 5000)

    def record_bearings(delay):
        env = c.Environment(c.Arena(delay=delay), trials)
        bearings = []
        for _ in range(6):
            bearings.append(env.sense())
            env.advance()
        return torch.stack(bearings)

    assert torch.equal(record_bearings(delay=2)[2:], record_bearings(delay=0)[:-2])


@pytest.mark.parametrize("dims", [2, 3])
def test_max_turn_limits_every_shadower_and_law(dims):
    arena = c.Arena(dims=dims, max_turn=0.1, delay=1)
    flights = c.StochasticPrey(dims).sample(50, create_generator(0))
    trials = c.draw_trials(arena, flights, create_generator(1))
    shadower_types = (c.PaperShadower, c.ReckoningShadower, c.SteeringShadower, c.PurePursuit)
    with seed_global_rng(0):
        modules = [shadower_type(arena) for shadower_type in shadower_types]
    max_turns = []
    for shadower in (c.NON_PREDICTIVE, c.CONSTANT_VELOCITY, *modules):
        moves = c.rollout(arena, trials, shadower).shadower.double().diff(dim=1)
        cosines = torch.cosine_similarity(moves[:, 1:], moves[:, :-1], dim=-1)
        max_turns.append(float(cosines.clamp_max(1).acos().max()))
    assert max(max_turns) < 0.1001
    assert max_turns[0] > 0.0999


def test_exposure_norm_is_sine_of_visual_error():
    arena = c.Arena(3, fixed_behind=50)
    flights = c.StochasticPrey().sample(99, create_generator(0))
    env = c.Environment(arena, c.draw_trials(arena, flights, create_generator(1)))
    move = torch.rand(99, 2, generator=create_generator(2))
    exposure_norm = geometry.norm(env.compute_exposure(move).T)
    env.move(move)
    env.advance()
    torch.testing.assert_close(exposure_norm, env.compute_visual_error().sin())


def test_stream_restarts_trials_at_every_phase():
    env = c.TrialStream(c.Arena(), c.RegularPrey(), 400, 0, torch.device("cpu"))
    for _ in range(130):
        previous_prey = env.prey
        env.move(env.compute_move_target())
        env.rotate(env.compute_rotation_target())
        env.advance()
        # A cursor that crossed into another flight would change the prey's step length.
        assert geometry.norm(env.prey - previous_prey).numpy() == pytest.approx(4.5, abs=1e-3)
        done = env.is_done()
        env.restart(done)
        assert 0 < done.sum() < 40
        assert (env.compute_prey_range()[done] >= 199.9).all()
        assert (env.compute_distance_target()[done] == 0).all()
