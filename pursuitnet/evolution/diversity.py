"""MAP-Elites (Mouret and Clune 2015), with two changes.

An elite's fitness is the maximum of many noisy values, so a candidate is evaluated again, for longer,
before it replaces one. GNARL's mutations destroy chaotic dynamics long before they can tune them, so
some children change only the links into the output node.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from torch import Tensor

from pursuitnet.core import Range, check_fields, require
from pursuitnet.evolution.genomes import Genomes, concatenate_genomes
from pursuitnet.evolution.search import Generation, Population

_MIN_MUTATION_SCALE = 0.04  # the scale is log-uniform between this and 1

# Cumulative probabilities of the mutation operators. The remainder is GNARL at scale 1.
_PERTURB_OUTPUT_THRESHOLD = 0.3
_INSERT_OUTPUT_THRESHOLD = 0.45
_SCALED_GNARL_THRESHOLD = 0.85


@dataclass
class Diversity:
    """A search that keeps the best genome in each cell of a grid over behaviour.

    Parents are sampled uniformly from the cells. A generation has `gnarl.population` / 2 children.

    Args:
        cells: The cell widths in bits: of the entropy at order 0, and of the minimum entropy over
            all orders.
    """

    cells: Annotated[tuple[float, float], Range(0.01)] = (0.3, 0.15)

    name = "the diversity search"

    def __post_init__(self) -> None:
        require(len(self.cells) == 2, f"search.cells must be two widths, got {list(self.cells)}")
        check_fields(self, "search.")

    def next(self, population: Population, generation: Generation) -> Population:
        """Evaluate new candidates, and return the elite of each cell."""
        assert generation.longer is not None
        if population.traits is None:
            candidates = generation.described(population.genomes)
            population = candidates[:0]
        else:
            candidates = generation.described(_create_children(population, generation))
        elite_indices = self._find_elites(population + candidates)
        offset = len(population)
        new_elites = candidates[[index - offset for index in elite_indices if index >= offset]]
        if len(new_elites):
            reevaluated = generation.longer.described(new_elites.genomes)
            fitness = reevaluated.fitness.minimum(new_elites.fitness)
            population += replace(reevaluated, fitness=fitness)
        return population[self._find_elites(population)]

    def _find_elites(self, population: Population) -> list[int]:
        """Return the index of the best genome in each occupied cell."""
        assert population.traits is not None
        cells = (population.traits.cpu() / torch.tensor(self.cells)).floor().tolist()
        elite_by_cell: dict[tuple[float, ...], int] = {}
        for index in population.fitness.argsort(descending=True, stable=True).tolist():
            elite_by_cell.setdefault(tuple(cells[index]), index)
        return list(elite_by_cell.values())


def _create_children(population: Population, generation: Generation) -> Genomes:
    """Sample parents uniformly, and apply a random mutation operator to each."""
    generator = generation.generator
    gnarl = generation.gnarl
    parent_draws, operator_draws, scale_draws = torch.rand(
        3, gnarl.population // 2, generator=generator, device=generator.device
    )
    parents = population[(parent_draws * len(population)).long().clamp_max(len(population) - 1)]
    scale = (_MIN_MUTATION_SCALE**scale_draws).where(operator_draws < _SCALED_GNARL_THRESHOLD, 1)
    genomes = parents.genomes
    can_add_node = genomes.hidden_count < gnarl.max_hidden
    can_add_links = genomes.link_count + 2 <= gnarl.max_links
    perturb_mask = operator_draws < _PERTURB_OUTPUT_THRESHOLD
    insert_mask = ~perturb_mask & (operator_draws < _INSERT_OUTPUT_THRESHOLD)
    insert_mask &= can_add_node & can_add_links
    gnarl_mask = ~perturb_mask & ~insert_mask
    return concatenate_genomes(
        [
            perturb_output(genomes[perturb_mask], scale[perturb_mask], generator),
            insert_output(genomes[insert_mask], scale[insert_mask], generator),
            generation.children(parents[gnarl_mask], scale[gnarl_mask]),
        ]
    )


def perturb_output(parents: Genomes, scale: Tensor, generator: torch.Generator) -> Genomes:
    """Multiply the weights into the output by a random gain, and add noise to them.

    The noise is proportional to their mean magnitude. `scale` [genomes] sets both changes' size.
    """
    output = 1 + parents.inputs
    weights = parents.weights.clone()
    incoming = weights[:, output]
    link_mask = parents.links[:, output]
    device = weights.device
    noise = scale[:, None] * torch.randn(incoming.shape, generator=generator, device=device)
    log_gain = 1.5 * scale * torch.randn(len(incoming), generator=generator, device=device)
    link_count = link_mask.sum(1, keepdim=True).clamp_min(1)
    mean_magnitude = incoming.abs().sum(1, keepdim=True) / link_count
    weights[:, output] = (incoming * log_gain.exp()[:, None] + mean_magnitude * noise) * link_mask
    return replace(parents, weights=weights)


def insert_output(parents: Genomes, scale: Tensor, generator: torch.Generator) -> Genomes:
    """Move the output node to a free hidden slot, which preserves the dynamics, and add a new output.

    The new output has two links, with weights proportional to `scale` [genomes]. One is from the
    bias. The other is from the old output or, with probability 0.5, from a random node that has an
    incoming link.
    """
    output = 1 + parents.inputs
    device = parents.weights.device
    rows = torch.arange(len(parents), device=device)
    free_slot = (~parents.nodes).byte().argmax(1)
    weights = parents.weights.clone()
    links = parents.links.clone()
    nodes = parents.nodes.clone()
    for matrix in weights, links, weights.mT, links.mT:
        matrix[rows, free_slot] = matrix[:, output].clone()
        matrix[:, output] = 0
    nodes[rows, free_slot] = True

    source_keys = torch.rand(nodes.shape, generator=generator, device=device) * links.any(2)
    uses_old_output = torch.rand(len(parents), generator=generator, device=device) < 0.5
    source = free_slot.where(uses_old_output, source_keys.argmax(1))
    source_weight, bias = scale * torch.randn(2, len(parents), generator=generator, device=device)
    weights[:, output, 0] = 0.3 * bias
    weights[rows, output, source] = source_weight
    links[:, output, 0] = True
    links[rows, output, source] = True
    return replace(parents, weights=weights, links=links, nodes=nodes)
