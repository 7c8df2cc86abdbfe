"""Every learning result in the docs: each is a sweep of train.py, evaluated over its seeds.

    python benchmarks/results.py NAME [NAME ...] [--mosquitoes FILE] [--out DIR]

Finished runs are kept, so an interrupted command can be repeated.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
GENERATED_PREY = "task=camouflage_2d_regular,camouflage_3d_regular,camouflage_3d_stochastic"
STEERING = "shadower=steering arena.max_turn=0.15 arena.delay=1"
THREE_SEEDS = "seed=0,1,2"
FIVE_SEEDS = "seed=0,1,2,3,4"

SWEEPS = {
    "online": f"{GENERATED_PREY},camouflage_2d_hoverfly",
    "mosquitoes": "task=camouflage_2d_recorded prey.path={mosquitoes}",
    "minibatch": f"{GENERATED_PREY},camouflage_2d_hoverfly learner=minibatch",
    "reckoning": f"{GENERATED_PREY} shadower=reckoning {FIVE_SEEDS}",
    "reckoning_mosquitoes": f"task=camouflage_2d_recorded prey.path={{mosquitoes}} "
    f"shadower=reckoning {FIVE_SEEDS}",
    "noise": " ; ".join(
        f"task=camouflage_3d_stochastic shadower={shadower} arena.{noise} train.steps=1e7 {THREE_SEEDS}"
        for noise in ("bearing_noise=0.01", "motion_noise=0.01", "delay=1")
        for shadower in ("paper", "reckoning")
    ),
    "steering": f"task=camouflage_2d_hoverfly {STEERING} {THREE_SEEDS}",
    "steering_harder": f"task=camouflage_2d_recorded prey.path={{mosquitoes}} {STEERING} ; "
    f"task=camouflage_2d_hoverfly {STEERING} arena.motion_noise=0.01",
    "evasion": f"task=evasion {FIVE_SEEDS},5,6,7,8,9",
    "diversity": f"task=evasion search=diversity {FIVE_SEEDS}",
    "physics": "task=evasion search=diversity pursuer=adaptive train.generations=150 "
    f"game.pursuer_speed=1,2 game.pursuer_max_turn=null,1,0.5 {THREE_SEEDS}",
    "control": f"task=evasion_direct {FIVE_SEEDS}",
    "adaptive": f"task=evasion pursuer=adaptive {FIVE_SEEDS}",
    "protean": f"task=evasion_protean {FIVE_SEEDS}",
    "sighted": "task=evasion_sighted game.sighted=true,false seed=range(20,25)",
    "arms_race": " ; ".join(
        [
            "task=arms_race pursuer=attention,memoryless seed=range(20,30)",
            *(
                f"task=arms_race race.{ingredient}=false seed=range(20,25)"
                for ingredient in ("archive", "random_starts", "scaled_mutations")
            ),
            "task=arms_race pursuer=memoryless name=second_control seed=range(30,35)",
            "task=coevolution seed=range(20,25)",
        ]
    ),
    "memory": "task=arms_race pursuer.memory=4,16,256 game.pursuer_speed=1,1.3,2 seed=20,21,22",
    "coevolution": f"task=coevolution {FIVE_SEEDS}",
}


def run_script(script: str, *arguments: str) -> None:
    subprocess.run([sys.executable, ROOT / script, *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=SWEEPS)
    parser.add_argument("--mosquitoes", help="the Anopheles swarm's tracks; see docs/camouflage.md")
    parser.add_argument("--out", type=Path, default=Path("outputs/results"))
    options = parser.parse_args()
    for name in options.names:
        directory = options.out / name
        parts = SWEEPS[name].split(" ; ")
        for index, part in enumerate(parts):
            sweep_directory = directory / f"part_{index}" if len(parts) > 1 else directory
            overrides = [item.format(**vars(options)) for item in part.split()]
            run_script(
                "train.py",
                "-m",
                "hydra/launcher=joblib",
                f"hydra.sweep.dir={sweep_directory}",
                *overrides,
            )
        run_script("evaluate.py", f"run={directory}")
        print(pd.read_csv(directory / "report" / "groups.csv").T.to_string())


if __name__ == "__main__":
    main()
