import pytest
import torch

from pursuitnet import InputError
from pursuitnet.core import create_generator
from pursuitnet.evolution import Genomes, Gnarl


def test_initial_population_has_the_papers_sizes_and_weights():
    genomes = Gnarl(population=2000).create_population(0, 1, create_generator(0))
    hidden_count = genomes.hidden_count
    link_count = genomes.link_count
    assert (hidden_count.min(), hidden_count.max()) == (5, 15)
    assert (link_count.min(), link_count.max()) == (25, 100)
    assert (link_count <= (hidden_count + 1) * (hidden_count + 2)).all()
    assert genomes.weights[genomes.links].std() == pytest.approx(3**-0.5, rel=0.02)


@pytest.mark.parametrize(
    ("settings", "input_count"),
    [
        ({}, 0),
        ({"max_hidden": 3, "max_links": 7}, 2),
        ({"max_hidden": 0}, 0),
        (
            {
                "add_nodes": (0, 0),
                "delete_nodes": (1, 3),
                "add_links": (0, 0),
                "delete_links": (2, 9),
            },
            1,
        ),
    ],
)
def test_mutation_preserves_invariants(settings, input_count):
    gnarl = Gnarl(population=30, **settings)
    generator = create_generator(1)
    parents = gnarl.create_population(input_count, 1, generator)
    for _ in range(60):
        saved_parents = parents.state_dict()
        children = gnarl.mutate(parents, torch.zeros(30), generator)
        assert torch.equal(parents.weights, Genomes.from_state_dict(saved_parents).weights)
        assert children.nodes[:, : input_count + 2].all()
        assert not children.links[:, : input_count + 1].any()
        assert not (children.links & ~(children.nodes[:, None] & children.nodes[..., None])).any()
        inherited_links = children.links & parents.links
        assert not children.weights[~inherited_links].any()
        assert children.link_count.max() <= gnarl.max_links
        assert (children.hidden_count - parents.hidden_count).abs().max() <= 3
        assert (children.link_count - parents.link_count).max() <= 5
        parents = children


@pytest.mark.parametrize(("fitness", "temperature"), [(0, 1), (750, 0.25), (2000, 0)])
def test_weight_noise_is_proportional_to_temperature(fitness, temperature):
    gnarl = Gnarl(2000, max_hidden=18, delete_nodes=(0, 0), delete_links=(0, 0))
    generator = create_generator(2)
    parents = gnarl.create_population(0, 1, generator)
    children = gnarl.mutate(parents, torch.full((2000,), fitness), generator)
    noise = (children.weights - parents.weights)[children.weights != 0]
    assert noise.std() == pytest.approx(temperature / 3**0.5, abs=0.02)  # E[U²] = 1/3


@pytest.mark.parametrize("bounds", [(3, 2), (-1, 2), (1, 2, 3)])
def test_invalid_count_range_is_rejected(bounds):
    with pytest.raises(InputError, match=r"gnarl\.add_links must be"):
        Gnarl(add_links=bounds)
