"""Print a digest of what a checkout computes, so that two commits can be compared on one machine.

    python benchmarks/digest.py [--checkout DIRECTORY] [--keep DIRECTORY] [NAME ...] > digest.txt

Runs a short seeded job through every task and every mode of evaluate.py. Each output line has the
name of a job, a file, and two hashes: one of the file's numbers and their keys, and one of its text.
A reworded sentence changes only the second. Compare two outputs with `diff`. Hashes depend on the
processor and on the versions of the libraries.
"""

import argparse
import csv
import hashlib
import json
import logging
import runpy
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import torch

CAMOUFLAGE = (
    "train.steps=2e4 train.validate_every=8e3 learner.trials=256 train.validation_trials=50"
)
EVASION = (
    "train.generations=4 train.validate_every=2 gnarl.population=10 game.warmup=200 game.steps=40"
)
SHORT_TEST = "test.trials_per_flight=4"
IMPERFECT = "arena.delay=1 arena.bearing_noise=0.01 arena.motion_noise=0.01 arena.max_turn=0.5"
CHASES = "tracks=chases.csv pursuer=male target=female"

TRAINING_JOBS = {
    "hoverfly": f"task=camouflage_2d_hoverfly {CAMOUFLAGE}",
    "regular_2d": f"task=camouflage_2d_regular {CAMOUFLAGE} {IMPERFECT}",
    "regular_3d": f"task=camouflage_3d_regular {CAMOUFLAGE} learner=minibatch",
    "stochastic": f"task=camouflage_3d_stochastic {CAMOUFLAGE} seed=1",
    "recorded_2d": f"task=camouflage_2d_recorded prey.path=flights.csv {CAMOUFLAGE}",
    "recorded_3d": f"task=camouflage_3d_recorded prey.path=flights_3d.csv {CAMOUFLAGE}",
    "reckoning": f"task=camouflage_2d_regular shadower=reckoning {CAMOUFLAGE}",
    "steering": f"task=camouflage_2d_regular shadower=steering arena.max_turn=0.2 {CAMOUFLAGE}",
    "fine_tuned": f"task=camouflage_2d_regular init=hoverfly {CAMOUFLAGE}",
    "evasion": f"task=evasion {EVASION}",
    "direct": f"task=evasion_direct {EVASION} game.pursuer_speed=1.1 game.pursuer_max_turn=1",
    "protean": f"task=evasion_protean {EVASION}",
    "sighted": f"task=evasion_sighted {EVASION}",
    "diversity": f"task=evasion search=diversity {EVASION}",
    "worst_order": f"task=evasion fitness=worst_order pursuer.prediction=sampled {EVASION}",
    "exposure": f"task=evasion fitness=exposure fitness.run=hoverfly fitness.trials=3 {EVASION}",
    "coevolution": f"task=coevolution {EVASION}",
    "evolved_prey": f"prey=evolved prey.run=evasion {CAMOUFLAGE}",
    "evasion_sweep": f"-m task=evasion pursuer.order=1,3 seed=0,1 {EVASION}",
    "fold_sweep": (
        f"-m task=camouflage_2d_recorded prey.path=flights.csv prey.folds=2 prey.fold=0,1 {CAMOUFLAGE}"
    ),
}
EVALUATION_JOBS = {
    f"{name}_report": f"run={name} {SHORT_TEST if 'train.steps' in overrides else ''}"
    for name, overrides in TRAINING_JOBS.items()
    if name not in ("regular_3d", "recorded_3d", "fine_tuned", "protean", "worst_order")
} | {
    "other_prey": f"run=hoverfly prey.path=flights.csv {SHORT_TEST}",
    "other_pursuer": "run=evasion pursuer=adaptive generation=2",
    "camouflage_paper": f"paper=camouflage seeds=2 {CAMOUFLAGE} {SHORT_TEST}",
    "evasion_paper": f"paper=evasion seeds=2 {EVASION}",
    "proteanism": "tracks=flights.csv",
    "chases": f"{CHASES} run=hoverfly",
    "stimulus": "stimulus=flights.csv animals=fly0 start=[-900,0] speed=150 run=hoverfly",
}


def iter_leaves(value, key=""):
    """Yield (key path, scalar or tensor) for each leaf of nested containers."""
    if isinstance(value, dict):
        for name in sorted(value, key=str):
            yield from iter_leaves(value[name], f"{key}/{name}")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from iter_leaves(item, f"{key}/{index}")
    else:
        yield key, value


def parse_cell(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def read_contents(path):
    """Return a checkpoint without its config, a JSON file, or a CSV file's rows."""
    if path.suffix == ".pt":
        checkpoint = torch.load(path, weights_only=True)
        return {key: checkpoint.get(key) for key in ("model", "objective", "progress", "result")}
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with path.open(newline="") as file:
        return [
            {key: parse_cell(cell) for key, cell in row.items()} for row in csv.DictReader(file)
        ]


def hash_file(path):
    """Return the hashes of a file's numbers and of its text."""
    numbers = hashlib.sha256()
    text = hashlib.sha256()
    for key, value in iter_leaves(read_contents(path)):
        if isinstance(value, str):
            text.update(value.replace(str(Path.cwd()), "").encode())
        else:
            numbers.update(f"{key}={value.tolist() if torch.is_tensor(value) else value}".encode())
    return numbers.hexdigest()[:12], text.hexdigest()[:12]


def run_job(script, name, arguments):
    """Run a script in this process, and print a line for each file in the directory `name`."""
    sys.argv = [str(script), *arguments.split()]
    runpy.run_path(str(script), run_name="__main__")
    for pattern in "best.pt", "latest.pt", "metrics.json", "*.csv":
        for path in sorted(Path(name).rglob(pattern)):
            print(name, path.relative_to(name), *hash_file(path), flush=True)


def write_inputs(checkout):
    """Copy the synthetic examples, and add a height to the flights for the 3D task."""
    for name in "flights.csv", "chases.csv":
        shutil.copy(checkout / "examples" / name, name)
    header, *rows = Path("flights.csv").read_text().splitlines()
    rows = [f"{row},{index % 120 * (1 + index // 120) / 20}" for index, row in enumerate(rows)]
    Path("flights_3d.csv").write_text("\n".join([f"{header},z_mm", *rows]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="jobs to run; by default, all")
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--keep", type=Path, help="a new directory that keeps the runs and reports")
    arguments = parser.parse_args()
    checkout = arguments.checkout.resolve()
    sys.path.insert(0, str(checkout))
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = arguments.keep or Path(temporary_directory)
        output_directory.mkdir(exist_ok=True)
        with chdir(output_directory):
            write_inputs(checkout)
            for name in arguments.names or TRAINING_JOBS | EVALUATION_JOBS:
                if name in TRAINING_JOBS:
                    overrides = TRAINING_JOBS[name]
                    key = "hydra.sweep.dir" if overrides.startswith("-m") else "hydra.run.dir"
                    run_job(checkout / "train.py", name, f"{overrides} {key}={name}")
                else:
                    run_job(checkout / "evaluate.py", name, f"{EVALUATION_JOBS[name]} out={name}")


if __name__ == "__main__":
    main()
