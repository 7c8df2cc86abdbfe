"""Print the confusion matrix of `classify_chase` on synthetic chases with noise and delay.

    python benchmarks/chases.py [CHASES_PER_STRATEGY] [FIRST_SEED]

The classifier's thresholds were tuned on seeds below 1,000.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from pursuitnet.guidance import classify_chase
from pursuitnet.guidance.classify import INCONCLUSIVE, NO_MATCH, PURE_PURSUIT

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.synthetic_chases import (
    CAMOUFLAGE_STRATEGIES,
    COLLISION_COURSE,
    STRATEGIES,
    simulate_chase,
)

VERDICTS = (*CAMOUFLAGE_STRATEGIES, PURE_PURSUIT, NO_MATCH, INCONCLUSIVE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chase_count", type=int, nargs="?", default=300, help="per strategy")
    parser.add_argument("first_seed", type=int, nargs="?", default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.chase_count)
    print(f"| truth | {' | '.join(VERDICTS)} |")
    print("|---" * (1 + len(VERDICTS)) + "|")
    for strategy in (*STRATEGIES, COLLISION_COURSE):
        counts = Counter(classify_chase(*simulate_chase(strategy, seed)).verdict for seed in seeds)
        cells = [f"{counts[verdict] / len(seeds):.1%}" for verdict in VERDICTS]
        print(f"| {strategy} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
