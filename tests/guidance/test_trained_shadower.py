"""Trained shadowers in replays and stimuli."""

import numpy as np

import pursuitnet
from pursuitnet.camouflage import Arena, PurePursuit
from pursuitnet.guidance.trained_shadower import TrainedShadower
from tests.support.synthetic_chases import generate_chases, to_chase_table


def test_path_is_rescaled_and_limited_to_training_range():
    """Use pure pursuit as the shadower, because its heading is known exactly."""
    arena = Arena()
    shadower = TrainedShadower(PurePursuit(arena), arena, max_prey_speed=5)
    time = np.linspace(0, 2, 81)
    target = np.c_[0.03 * time, 0.1 + 0 * time]
    start = np.zeros(2)

    path = shadower.simulate_path(time, target, start, speed=0.04)
    moves = np.diff(path, axis=0)
    np.testing.assert_allclose(np.linalg.norm(moves, axis=1), 0.04 * 0.025, rtol=1e-3)
    headings = moves[::2] @ [1, 1j]
    sight = (target - path)[:-1:2] @ [1, 1j]
    np.testing.assert_allclose(np.angle(headings / sight), 0, atol=1e-3)
    # At this speed, one trial's steps cover half of the recording.
    assert len(shadower.simulate_path(time, target, start, speed=0.1)) == 41
    # Relative to this speed, the target exceeds `max_prey_speed`.
    assert len(shadower.simulate_path(time, target, start, speed=0.02)) == 0


def test_run_option_adds_shadower_to_replays_and_stimuli(camouflage_run, coarse_time_step):
    pursuers, targets = generate_chases("pursuit", 7, 4, 40, noise=0, pursuit_gain=0.2)
    for index in range(3):  # only the last chase stays longer than a trial
        pursuers[index] = pursuers[index][:15]
        targets[index] = targets[index][:15]
    table = to_chase_table(pursuers, targets, 20)
    run = f"run={camouflage_run}"

    evaluation = pursuitnet.evaluate_tracks(
        table, "pursuer=pursuer", "target=target", "delay=0", run
    )
    shadower_rows = evaluation.tables["replays"].query("flier == 'trained shadower'")
    assert shadower_rows["chase"].tolist() == [0, 1, 2]
    assert evaluation.metrics["outside_training"] == 1
    stimuli = pursuitnet.make_stimuli(table, "animals=3/target", "start=[90,0]", "speed=30", run)
    assert "trained shadower" in set(stimuli.tables["paths"]["name"])
