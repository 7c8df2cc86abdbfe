"""The diversity search and its mutations of the output node."""

from dataclasses import replace

import torch

from pursuitnet.core import create_generator
from pursuitnet.evolution import Diversity, Generation, Gnarl
from pursuitnet.evolution.diversity import insert_output, perturb_output

PARENTS = Gnarl(30).create_population(0, 1, create_generator(0))
OUTPUT_NODE = 1


def test_insert_output_preserves_network_dynamics():
    children = insert_output(PARENTS, torch.ones(30), create_generator(1))
    assert (children.links <= children.compute_legal_link_mask()).all()
    assert torch.equal(children.hidden_count, PARENTS.hidden_count + 1)
    assert torch.equal(children.link_count, PARENTS.link_count + 2)
    # Connect the new output to the previous one alone, so that it repeats it one step later.
    previous_output = (children.nodes & ~PARENTS.nodes).byte().argmax(1)
    children.weights[:, OUTPUT_NODE] = torch.nn.functional.one_hot(previous_output, 62)
    expected = torch.pi * (PARENTS.turns(6) / torch.pi).tanh()
    torch.testing.assert_close(children.turns(7)[:, 1:], expected, atol=1e-4, rtol=0)


def test_perturb_output_changes_only_links_into_output():
    children = perturb_output(PARENTS, torch.ones(30), create_generator(1))
    is_changed = children.weights != PARENTS.weights
    assert torch.equal(is_changed[:, OUTPUT_NODE], PARENTS.links[:, OUTPUT_NODE])
    assert is_changed.sum() == is_changed[:, OUTPUT_NODE].sum()


def test_diversity_keeps_best_of_each_cell_despite_outliers_and_respects_limits():
    gnarl = Gnarl(40, max_hidden=15, max_links=100)
    generator = create_generator(2)

    def compute_traits(genomes):
        return torch.stack([genomes.hidden_count, 0 * genomes.hidden_count], 1).double()

    def compute_true_fitness(genomes):
        return genomes.link_count

    def compute_noisy_fitness(genomes):
        is_outlier = torch.rand(len(genomes), generator=generator) < 0.1
        return genomes.link_count + 1000 * is_outlier

    noiseless = Generation(gnarl, generator, compute_true_fitness, True, compute_traits)
    generation = replace(noiseless, fitness=compute_noisy_fitness, longer=noiseless)
    population = generation.scored(gnarl.create_population(0, 1, generator)).ranked()
    fitness_by_cell = {}
    for _ in range(30):
        previous_fitness = fitness_by_cell
        population = Diversity((1, 1)).next(population, generation).ranked()
        cells = population.traits[:, 0].tolist()
        fitness_by_cell = dict(zip(cells, population.fitness.tolist(), strict=True))
        assert len(fitness_by_cell) == len(population)
        assert all(fitness_by_cell[cell] >= fitness for cell, fitness in previous_fitness.items())
    assert torch.equal(population.fitness, population.genomes.link_count.double())
    assert max(fitness_by_cell) == gnarl.max_hidden
    assert max(fitness_by_cell.values()) == gnarl.max_links
