"""The measures of a rollout."""

import pytest
import torch

from pursuitnet import camouflage as c
from pursuitnet.core import create_generator


def test_measures_match_worked_example():
    """Stationary prey is 32 ahead. The ranges are 27, 22, 17, 12, ..., so 3 steps are scored."""
    arena = c.Arena(steps=6, min_range=32, max_range=32)
    trials = c.draw_trials(arena, torch.zeros(1, 7, 2), create_generator(0))
    chase = c.rollout(arena, trials, c.PurePursuit(arena))
    assert chase.before_capture.tolist() == [[True] * 3 + [False] * 3]
    assert chase.compute_measures()["closed"].item() == pytest.approx(15, abs=1e-4)


def test_capture_on_first_step_is_counted_and_has_nan_error():
    arena = c.Arena(min_range=16, max_range=16)
    trials = c.draw_trials(arena, torch.zeros(1, 41, 2), create_generator(0))
    measures = c.rollout(arena, trials, c.TEACHER).compute_measures()
    assert measures["visual"].isnan().all()
    assert measures["captured"].item() == 1
