"""Write the synthetic flights.csv and chases.csv that the guides use: python examples/generate.py"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from pursuitnet.camouflage import SyntheticHoverfly

EXAMPLES_DIRECTORY = Path(__file__).resolve().parent
sys.path.append(str(EXAMPLES_DIRECTORY.parent))
from tests.support.synthetic_chases import generate_chases  # noqa: E402


def tabulate_track(path, fps, **labels):
    """Return one row per frame of `path` [frames, 2], with a constant column per label."""
    columns = {"time": np.arange(len(path)) / fps, "x_mm": path[:, 0], "y_mm": path[:, 1]}
    return pd.DataFrame(labels | columns)


def write_tracks(tables, file_name):
    table = pd.concat(tables).round({"time": 4, "x_mm": 2, "y_mm": 2})
    table.to_csv(EXAMPLES_DIRECTORY / file_name, index=False)


def write_flights():
    """Write 36 flights of 5 s, at 24 frames per second."""
    flights = SyntheticHoverfly(flights=36, frames=120, seed=7).paths.double().numpy()
    starts = np.random.default_rng(0).uniform(-300, 300, (len(flights), 1, 2))
    tables = [
        tabulate_track(path, 24, animal=f"fly{index}")
        for index, path in enumerate(flights + starts)
    ]
    write_tracks(tables, "flights.csv")


def write_chases():
    """Write 20 chases at 100 frames per second: proportional navigation, N = 3, delay 30 ms."""
    pairs = zip(*generate_chases("navigation", 7, delay=3, navigation_gain=3), strict=True)
    tables = [
        tabulate_track(10 * path, 100, trial=trial, animal=name)
        for trial, pair in enumerate(pairs)
        for name, path in zip(("male", "female"), pair, strict=True)
    ]
    write_tracks(tables, "chases.csv")


if __name__ == "__main__":
    write_flights()
    write_chases()
