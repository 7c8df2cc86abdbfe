"""GNARL (Angeline, Saunders and Pollack 1994), with Ficici and Pollack's size limits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated

import torch
from torch import Tensor

from pursuitnet.core import (
    Range,
    check_fields,
    draw_random,
    require,
    require_memory,
    split_generator,
)
from pursuitnet.evolution.genomes import Genomes, compute_pair_mask, concatenate_genomes

CountRange = Annotated[tuple[int, int], Range()]


@dataclass
class Gnarl:
    """Population size, initialisation and mutation. Each pair is an inclusive range [low, high].

    Args:
        population: The number of genomes.
        max_hidden: The maximum number of hidden nodes in a network.
        max_links: The maximum number of links in a network.
        first_hidden: The number of hidden nodes in an initial network.
        first_links: The number of links in an initial network, limited to what its nodes allow.
        first_weight: Initial weights are uniform in [-first_weight, first_weight].
        max_fitness: The mutation temperature is 1 - (the parent's fitness / max_fitness).
        weight_noise: The standard deviation of the noise on each weight, at temperature 1.
        delete_nodes: The number of nodes that a mutation deletes; a lower temperature gives fewer.
        add_nodes: The number of nodes that a mutation adds.
        delete_links: The number of links that a mutation deletes.
        add_links: The number of links that a mutation adds.
    """

    population: Annotated[int, Range(2, 1_000_000)] = 100
    max_hidden: Annotated[int, Range(0, 1000)] = 60
    max_links: Annotated[int, Range()] = 400
    first_hidden: CountRange = (5, 15)
    first_links: CountRange = (25, 100)
    first_weight: Annotated[float, Range()] = 1.0
    max_fitness: Annotated[float, Range(exclusive=True)] = 1000.0
    weight_noise: Annotated[float, Range()] = 1.0
    delete_nodes: CountRange = (0, 3)
    add_nodes: CountRange = (0, 3)
    delete_links: CountRange = (0, 5)
    add_links: CountRange = (1, 5)

    def __post_init__(self) -> None:
        check_fields(self, "gnarl.")
        for field in fields(self):
            if field.type == CountRange:
                bounds = getattr(self, field.name)
                require(
                    len(bounds) == 2 and bounds[0] <= bounds[1],
                    f"gnarl.{field.name} must be [low, high] with low <= high, got {list(bounds)}",
                )

    def check_memory(self, steps: int, device: torch.device) -> None:
        """Check that the population, and a game of `steps` for each genome, fit on `device`.

        Raises:
            InputError: They do not fit in memory.
        """
        byte_count = self.population * (20 * (self.max_hidden + 2) ** 2 + 40 * steps)
        require_memory(byte_count, "lower gnarl.population, gnarl.max_hidden or game.steps", device)

    def create_descendants(self, ancestor: Genomes, generator: torch.Generator) -> Genomes:
        """Return an initial population of one `ancestor` and its mutations at temperature 1."""
        parents = ancestor.to(generator.device)[[0] * (self.population - 1)]
        fitness = torch.zeros(len(parents), device=generator.device)
        return concatenate_genomes([parents[:1], self.mutate(parents, fitness, generator)])

    def create_population(self, inputs: int, outputs: int, generator: torch.Generator) -> Genomes:
        """Create a random initial population.

        Args:
            inputs: The number of input nodes.
            outputs: The number of output nodes.
            generator: The source of random numbers. The result is on its device.

        Returns:
            `population` genomes, each within `max_hidden` and `max_links`.
        """
        device = generator.device

        def draw_counts(bounds: CountRange, limit: int) -> Tensor:
            low, high = bounds
            shape = (self.population,)
            counts = torch.randint(low, high + 1, shape, generator=generator, device=device)
            return counts.clamp_max(limit)

        first_hidden_slot = 1 + inputs + outputs
        slots = torch.arange(first_hidden_slot + self.max_hidden, device=device)
        hidden_counts = draw_counts(self.first_hidden, self.max_hidden)
        nodes = slots < first_hidden_slot + hidden_counts[:, None]
        weights = torch.empty(self.population, len(slots), len(slots), device=device)
        weights.uniform_(-self.first_weight, self.first_weight, generator=generator)
        allowed_links = Genomes(
            weights, weights > 0, nodes, inputs, outputs
        ).compute_legal_link_mask()
        link_counts = draw_counts(self.first_links, self.max_links)
        keys = torch.rand(weights.shape, generator=generator, device=device)
        links = _sample_mask(allowed_links, link_counts, self.first_links[1], keys)
        return Genomes(weights * links, links, nodes, inputs, outputs)

    def mutate(
        self,
        parents: Genomes,
        fitness: Tensor,
        generator: torch.Generator,
        scale: Tensor | float = 1.0,
        weight_noise: Tensor | None = None,
    ) -> Genomes:
        """Mutate the nodes, links and weights of a copy of each parent.

        Args:
            parents: The genomes to mutate.
            fitness: Their fitness [genomes], which sets the temperature.
            generator: The source of random numbers. With one for each run, parent i is from run
                i % run_count.
            scale: A factor on the temperature, in [0, 1]: a number or [genomes].
            weight_noise: Each parent's `weight_noise` [genomes], instead of this object's.

        Returns:
            One child for each parent. New links have weight 0.
        """
        draws = _draw_mutation_numbers(parents, generator)
        temperature = next(draws) * (1 - fitness / self.max_fitness).clamp(0, 1).float() * scale

        def sample_changes(
            allowed: Tensor, bounds: CountRange, limit: Tensor | None = None
        ) -> Tensor:
            low, high = bounds
            counts = low + (temperature * next(draws) * (high - low + 1)).long()
            if limit is not None:
                counts = counts.minimum(limit)
            return _sample_mask(allowed, counts, high, next(draws))

        hidden_slots = torch.ones_like(parents.nodes)
        hidden_slots[:, : parents.first_hidden] = False
        deleted_nodes = sample_changes(parents.nodes & hidden_slots, self.delete_nodes)
        kept_nodes = parents.nodes & ~deleted_nodes
        added_nodes = sample_changes(~kept_nodes, self.add_nodes)
        children = replace(parents, nodes=kept_nodes | added_nodes)

        links = parents.links & compute_pair_mask(kept_nodes)
        links &= ~sample_changes(links, self.delete_links)
        noise = next(draws)
        noise.mul_(self.weight_noise if weight_noise is None else weight_noise[:, None, None])
        weights = parents.weights.addcmul(noise, temperature[:, None, None])
        weights.mul_(_to_float(links))
        link_capacity = self.max_links - links.sum((1, 2))
        absent_links = children.compute_legal_link_mask() & ~links
        added_links = sample_changes(absent_links, self.add_links, link_capacity)
        return replace(children, weights=weights, links=links | added_links)


def _draw_mutation_numbers(parents: Genomes, generator: torch.Generator) -> Iterator[Tensor]:
    """Yield the random tensors [genomes, ...] of `Gnarl.mutate`, in the order that it uses them.

    Each run draws three blocks, because a GPU would take longer to launch a draw for every tensor.
    """
    run_count = len(split_generator(generator))
    parent_count = len(parents) // run_count
    nodes = parents.nodes.shape[1:]
    links = parents.links.shape[1:]
    blocks: list[tuple[Callable[..., Tensor], list[Sequence[int]]]] = [
        (torch.rand, [(), (), nodes, (), nodes, (), links]),
        (torch.randn, [links]),
        (torch.rand, [(), links]),
    ]
    for function, shapes in blocks:
        sizes = [parent_count * math.prod(shape) for shape in shapes]
        block = draw_random(function, (run_count, sum(sizes)), generator)
        for part, shape in zip(block.split(sizes, 1), shapes, strict=True):
            yield part.unflatten(1, (parent_count, *shape)).transpose(0, 1).flatten(0, 1)


def _to_float(mask: Tensor) -> Tensor:
    """Convert `mask` to float32 through uint8, which torch converts several times faster."""
    return mask.view(torch.uint8).float()


def _sample_mask(allowed: Tensor, counts: Tensor, max_count: int, keys: Tensor) -> Tensor:
    """Return a mask of up to `counts[i]` true entries of `allowed[i]`, sampled uniformly.

    `keys` are uniform random numbers with the shape of `allowed`, which are overwritten.
    """
    flat_mask = allowed.flatten(1)
    keys = keys.flatten(1).add_(1).mul_(_to_float(flat_mask))
    top_keys, indices = _pop_largest(keys, min(max_count, flat_mask.shape[1]))
    ranks = torch.arange(indices.shape[1], device=flat_mask.device)
    selected = (top_keys > 0) & (ranks < counts[:, None])
    return torch.zeros_like(flat_mask).scatter_(1, indices, selected).view_as(allowed)


def _pop_largest(keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `keys.topk(count)`, and maybe overwrite `keys`.

    On CUDA, `topk`'s own choice between ties would depend on the batch size.
    """
    if keys.is_cpu or not count:
        return keys.topk(count)
    maxima = []
    for _ in range(count):
        maxima.append(keys.max(1, keepdim=True))
        keys.scatter_(1, maxima[-1].indices, -1.0)
    return torch.cat([x.values for x in maxima], 1), torch.cat([x.indices for x in maxima], 1)
