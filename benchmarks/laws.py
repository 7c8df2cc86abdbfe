"""Measure the error rates of `fit_laws` with its default settings, or its run time.

python benchmarks/laws.py [--sets 100] [--planted-sets 100] [--seed 4000] [--targets TRACKS]
python benchmarks/laws.py --time 100 1000

It reports how often a planted law is named, how often a steering law is named for animals that never
interacted, and the CPU time of the null controls. Each set's result goes to stderr as a JSON line.
Seeds below 4,000 were used during development.
"""

import argparse
import json
import logging
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import binomtest

from pursuitnet.guidance import fit_laws
from pursuitnet.guidance.controls import FAILED, run_controls
from pursuitnet.tracks import ReadOptions, read_recording, split_segments

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.synthetic_chases import generate_chases, generate_unrelated_pairs

TRUE_LAWS = ("pursuit", "navigation", "mixed", "lead", "teacher", "offset")
UNRELATED_KINDS = ("orbits", "ellipses", "encounters", "recorded")
CHASES_PER_SET = 20


def fit_set(chases, fps):
    """Return the default fit, and columns with its verdict and CPU times in seconds."""
    logging.getLogger("pursuitnet").setLevel(logging.WARNING)
    columns = {"control_time": 0}

    def time_controls(*arguments):
        start_time = time.process_time()
        results = run_controls(*arguments)
        columns["control_time"] = time.process_time() - start_time
        return results

    start_time = time.process_time()
    with patch("pursuitnet.guidance.selection.run_controls", time_controls):
        fit = fit_laws(*chases, fps)
    columns["total_time"] = time.process_time() - start_time
    columns["law"] = fit.law
    columns["controls"] = fit.controls[["law", "result", "p_value"]][:2].to_numpy().tolist()
    return fit, columns


def sample_windows(rng, tracks, window_count, frame_count, dims):
    """Return random windows [frame_count, dims], each of a different track if there are enough."""
    long_tracks = [track for track in tracks if len(track) > frame_count]
    windows = []
    for index in rng.choice(len(long_tracks), window_count, len(long_tracks) < window_count):
        track = long_tracks[index]
        start = rng.integers(len(track) - frame_count)
        windows.append(track[start : start + frame_count, :dims])
    return windows


def evaluate_unrelated(kind, seed, tracks):
    """Fit one set of pairs that never interacted, and return a row of results."""
    dims = 2 + seed % 2
    if kind == "recorded":
        windows = sample_windows(np.random.default_rng(seed), tracks, 2 * CHASES_PER_SET, 80, dims)
        chases = windows[:CHASES_PER_SET], windows[CHASES_PER_SET:]
    else:
        kind_seed = [seed, UNRELATED_KINDS.index(kind)]
        chases = generate_unrelated_pairs(kind, kind_seed, CHASES_PER_SET, dims=dims)
    fit, columns = fit_set(chases, 50)
    outcomes = {"beats straight": len(fit.controls) > 0, "any law named": fit.law is not None}
    return {"kind": kind, "seed": seed, "outcomes": outcomes, **columns}


def evaluate_recovery(law, seed, tracks):
    """Generate one set of chases with `law`, fit it, and return a row of results."""
    rng = np.random.default_rng([seed, TRUE_LAWS.index(law)])
    fps = rng.choice([5, 30, 120, 500])
    frame_count = int(rng.choice([40, 80, 160]))
    dims = int(rng.integers(2, 4))
    delay = round(rng.uniform(0, 0.05) * frame_count, 1)
    pursuit_gain = rng.uniform(4, 12) / frame_count
    navigation_gain = rng.uniform(1.5, 3)
    look_ahead = rng.uniform(0.1, 0.25) * frame_count
    offset_angle = rng.uniform(0.2, 0.7) * rng.choice([-1, 1])
    gains = {
        "pursuit": {"pursuit_gain": pursuit_gain},
        "navigation": {"navigation_gain": navigation_gain},
        "mixed": {"pursuit_gain": pursuit_gain / 2, "navigation_gain": navigation_gain},
        "lead": {"pursuit_gain": pursuit_gain, "look_ahead": look_ahead},
        "offset": {"pursuit_gain": pursuit_gain, "offset_angle": offset_angle},
        "teacher": {},
    }[law]
    targets = None
    if tracks and seed % 2 == 1:
        targets = sample_windows(rng, tracks, CHASES_PER_SET, frame_count, dims)
    chases = generate_chases(
        law, [seed, 1], CHASES_PER_SET, frame_count, dims, delay, targets=targets, **gains
    )
    fit, columns = fit_set(chases, fps)
    expected_law = law if gains else "camouflage"
    outcomes = {
        "named": fit.law == expected_law,
        "supported": expected_law in fit.supported,
        "failed a control": bool((fit.controls["result"][:2] == FAILED).any()),
        "camouflaged": fit.camouflaged,
    }
    if gains:
        frames_to_seconds = {"pursuit_gain": fps, "look_ahead": 1 / fps}
        expected = {name: value * frames_to_seconds.get(name, 1) for name, value in gains.items()}
        estimates = fit.laws.loc[law]
        outcomes["within 15%"] = all(
            abs(estimates[name] / value - 1) < 0.15 for name, value in expected.items()
        )
        outcomes["covered"] = all(
            estimates[f"{name}_low"] <= value <= estimates[f"{name}_high"]
            for name, value in expected.items()
        )
    return {"kind": law, "seed": seed, "outcomes": outcomes, **columns}


def format_count(outcomes):
    """Format the number of true `outcomes`, with the exact 95% interval of their rate."""
    outcomes = outcomes.dropna()
    if outcomes.empty:
        return ""
    interval = binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci()
    return f"{outcomes.sum()}/{len(outcomes)} ({interval.low:.1%} to {interval.high:.1%})"


def print_summary(rows):
    table = pd.DataFrame(rows)
    for _, group in table.groupby(table["kind"].isin(TRUE_LAWS)):
        outcomes = pd.DataFrame(group["outcomes"].tolist(), group["kind"])
        counts = outcomes.groupby("kind", sort=False).agg(format_count)
        counts.loc["all"] = outcomes.apply(format_count)
        print(counts.to_string())
    tested = table[table["control_time"] > 0]
    ratios = tested["total_time"] / (tested["total_time"] - tested["control_time"])
    print(f"median CPU time of a fit: {table['total_time'].median():.1f} s")
    print(f"the controls multiply it by {ratios.median():.2f}, and at most {ratios.max():.2f}")


def print_run_times(chase_counts, seed):
    for chase_count in chase_counts:
        chases = generate_chases("navigation", seed, chase_count, 200, delay=5, navigation_gain=3)
        start_time = time.perf_counter()
        fit_laws(*chases, 100)
        print(f"{chase_count} chases: {time.perf_counter() - start_time:.1f} s")


def print_error_rates(arguments):
    tracks = []
    if arguments.targets:
        recording = read_recording(arguments.targets, ReadOptions())
        tracks = [segment.position for segment in split_segments(recording)]
    kinds = [kind for kind in UNRELATED_KINDS if tracks or kind != "recorded"]
    jobs = []
    for index in range(max(arguments.sets, arguments.planted_sets)):
        seed = arguments.seed + index
        if index < arguments.planted_sets:
            jobs += [delayed(evaluate_recovery)(law, seed, tracks) for law in TRUE_LAWS]
        if index < arguments.sets:
            jobs += [delayed(evaluate_unrelated)(kind, seed, tracks) for kind in kinds]
    rows = []
    for row in Parallel(arguments.jobs, return_as="generator")(jobs):
        print(json.dumps(row), file=sys.stderr, flush=True)
        rows.append(row)
    print_summary(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100, help="sets per kind of unrelated pair")
    parser.add_argument("--planted-sets", type=int, default=100, help="sets per planted law")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--seed", type=int, default=4000, help="the first set's seed")
    parser.add_argument("--targets", help="recorded 3D tracks, the targets of every second set")
    parser.add_argument(
        "--time", type=int, nargs="*", default=[], help="numbers of 200-frame chases to time"
    )
    arguments = parser.parse_args()
    if arguments.time:
        print_run_times(arguments.time, arguments.seed)
    else:
        print_error_rates(arguments)


if __name__ == "__main__":
    main()
