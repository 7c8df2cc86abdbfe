"""Functions that the camouflage tests share."""

from pursuitnet.camouflage import draw_trials
from pursuitnet.core import create_generator


def create_trials(arena, prey, trial_count=500):
    """Draw `trial_count` trials on `prey`, with a fixed seed."""
    generator = create_generator("tests")
    return draw_trials(arena, prey.sample(trial_count, generator), generator)
