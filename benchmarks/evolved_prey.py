"""Measure the visual error that evolved evaders cause, before and after retraining on them.

    python benchmarks/evolved_prey.py [RESULTS_DIR]     # after `results.py evasion`

For each of three seeds, a shadower is trained on the synthetic hoverfly. It is tested on that seed's
evaders of the statistical pursuer, and on evaders evolved to expose it. A new shadower is then
trained on each. Every figure is on held-out evaders.
"""

import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from results import run_script

import pursuitnet
from pursuitnet.camouflage import Arena, SyntheticHoverfly
from pursuitnet.camouflage.analysis.held_out_trials import TestProtocol, TestSet
from pursuitnet.core.intervals import compute_mean_interval
from pursuitnet.studies import EvolvedPrey

RESULTS = Path(sys.argv[1] if sys.argv[1:] else "outputs/results")


def train_seed(seed: int) -> list[tuple[str, object, Path]]:
    """Train one seed's runs, and return rows of a label, the test prey and the shadower's run."""

    def train_run(name: str, *overrides: str) -> Path:
        directory = RESULTS / "evolved_prey" / f"{name}_{seed}"
        run_script("train.py", f"hydra.run.dir={directory}", f"seed={seed}", *overrides)
        return directory

    original = train_run("shadower", "train.steps=1e7")
    exposure = (
        "task=evasion",
        "fitness=exposure",
        f"fitness.run={original}",
        "train.generations=100",
    )
    evolution_runs = {
        "evaders": RESULTS / "evasion" / str(seed),
        "exposers": train_run("exposers", *exposure),
    }
    rows = [("hoverfly", SyntheticHoverfly(), original)]
    for name, run in evolution_runs.items():
        overrides = ("train.steps=1e7", "prey=evolved", f"prey.run={run}")
        retrained = train_run(f"retrained_on_{name}", *overrides)
        prey = EvolvedPrey(str(run))
        rows += [(name, prey, original), (f"{name}, retrained", prey, retrained)]
    return rows


def main() -> None:
    scores = defaultdict(list)
    with ThreadPoolExecutor(2) as pool:
        seed_rows = list(pool.map(train_seed, range(3)))
    for rows in seed_rows:
        for label, prey, run in rows:
            outcome = TestSet(Arena(), prey, TestProtocol()).evaluate(pursuitnet.load(run).shadower)
            scores[label].append(outcome.compute_headline_metrics())
    for label, seed_scores in scores.items():
        cells = [
            f"{key} {compute_mean_interval([score[key] for score in seed_scores])}"
            for key in ("visual_error_degrees", "visual_error_ratio", "closed_ratio")
        ]
        print(label, *cells, sep=" | ")


if __name__ == "__main__":
    main()
