import pytest

from pursuitnet.evasion import DirectPursuer, EvasionTrainer, Game, MeanDistance, StatisticalPursuer
from pursuitnet.evolution import Gnarl


def run_evolution(generations, pursuer, fitness, population_size):
    trainer = EvasionTrainer(Game(50, 300), pursuer, fitness, Gnarl(population_size))
    while trainer.progress < generations:
        trainer.advance(generations)
    return trainer


def test_direct_pursuit_selects_for_straight_paths():
    history = run_evolution(60, DirectPursuer(), MeanDistance(), population_size=40).history
    assert history[0]["evaders/median_fitness"] < 1.1
    assert history[-1]["evaders/median_fitness"] > 1.99
    best_fitness = [scalars["evaders/best_fitness"] for scalars in history]
    assert best_fitness == sorted(best_fitness)


@pytest.mark.parametrize(
    ("pursuer", "is_fitness_deterministic", "expected_batch_size"),
    [
        (DirectPursuer(), True, 5),
        (DirectPursuer(), False, 10),
        (StatisticalPursuer(1, 2, "sampled"), True, 10),
    ],
)
def test_survivors_are_reevaluated_unless_deterministic(
    pursuer, is_fitness_deterministic, expected_batch_size
):
    batch_sizes = []

    def compute_fitness(genomes, match):
        batch_sizes.append(len(genomes))
        return genomes.link_count

    compute_fitness.deterministic = is_fitness_deterministic
    run_evolution(2, pursuer, compute_fitness, population_size=10)
    assert batch_sizes == [10, expected_batch_size, expected_batch_size]
