"""Populations, the `Search` protocol, and truncation selection."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from pursuitnet.core import State, require
from pursuitnet.evolution.genomes import BatchIndex, Genomes, concatenate_genomes
from pursuitnet.evolution.gnarl import Gnarl


@dataclass(frozen=True)
class Population:
    """Genomes with their fitness. Index it like a tensor, and concatenate two with `+`.

    Args:
        genomes: The genomes.
        fitness: Their fitness [genomes]; higher is better.
        traits: Their behaviour descriptors [genomes, traits], if the search uses any.

    Raises:
        InputError: `fitness` has the wrong shape or is not finite.
    """

    genomes: Genomes
    fitness: Tensor
    traits: Tensor | None = None

    def __post_init__(self) -> None:
        require(
            self.fitness.shape == (len(self),),
            f"fitness must be one number per genome, [{len(self)}], got {list(self.fitness.shape)}",
        )
        require(self.fitness.isfinite().all(), "fitness is not finite: it contains NaN or infinity")

    def __len__(self) -> int:
        return len(self.genomes)

    def __getitem__(self, index: BatchIndex) -> "Population":
        traits = None if self.traits is None else self.traits[index]
        return Population(self.genomes[index], self.fitness[index], traits)

    def __add__(self, other: "Population") -> "Population":
        traits = [operand.traits for operand in (self, other) if operand.traits is not None]
        require(len(traits) != 1, "cannot concatenate a population with traits and one without")
        genomes = concatenate_genomes([self.genomes, other.genomes])
        fitness = torch.cat([self.fitness, other.fitness])
        return Population(genomes, fitness, torch.cat(traits) if traits else None)

    def ranked(self, run_count: int = 1) -> "Population":
        """Return the population sorted by descending fitness. The sort is stable.

        With several runs, genome i is from run i % `run_count`, and each run is sorted separately.
        """
        ranks = self.fitness.reshape(-1, run_count).argsort(dim=0, descending=True, stable=True)
        return self[(ranks * run_count + torch.arange(run_count, device=ranks.device)).flatten()]

    def state_dict(self) -> State:
        """Return the population as tensors in plain containers."""
        return {
            "genomes": self.genomes.state_dict(),
            "fitness": self.fitness.cpu(),
            "traits": self.traits,
        }

    @staticmethod
    def from_state_dict(state: State, device: torch.device | str = "cpu") -> "Population":
        """Rebuild a population on `device` from the result of `state_dict`."""
        genomes = Genomes.from_state_dict(state["genomes"]).to(device)
        traits = state.get("traits")
        if traits is not None:
            traits = traits.to(device)
        return Population(genomes, state["fitness"].to(device), traits)


@dataclass(frozen=True)
class Generation:
    """The mutation and evaluation operations that a search uses in one generation.

    Args:
        gnarl: The mutation settings.
        generator: The source of all the search's random numbers.
        fitness: Computes the fitness [genomes].
        deterministic: Whether a genome always gets the same fitness.
        compute_traits: Computes the behaviour descriptors [genomes, traits].
        longer: The same operations, with evaluations that are ten times as long.
        run_weight_noise: Each run's `Gnarl.weight_noise` [runs], if several runs evolve together.
            Genome i is then from run i % `run_count`.
    """

    gnarl: Gnarl
    generator: torch.Generator
    fitness: Callable[[Genomes], Tensor]
    deterministic: bool = False
    compute_traits: Callable[[Genomes], Tensor] | None = None
    longer: "Generation | None" = None
    run_weight_noise: Tensor | None = None

    @property
    def run_count(self) -> int:
        """The number of runs that evolve together. It is 1 for any search but `Truncation`."""
        return 1 if self.run_weight_noise is None else len(self.run_weight_noise)

    def scored(self, genomes: Genomes) -> Population:
        """Evaluate `genomes`, and return them with their fitness."""
        fitness = torch.as_tensor(self.fitness(genomes), device=self.generator.device)
        return Population(genomes, fitness.double())

    def described(self, genomes: Genomes) -> Population:
        """Evaluate `genomes`, and return them with their fitness and traits."""
        assert self.compute_traits is not None
        return replace(self.scored(genomes), traits=self.compute_traits(genomes))

    def children(self, parents: Population, scale: Tensor | float = 1.0) -> Genomes:
        """Return one mutated child per parent. `scale`, in [0, 1], multiplies the temperature."""
        if self.run_weight_noise is None:
            return self.gnarl.mutate(parents.genomes, parents.fitness, self.generator, scale)
        noise = self.run_weight_noise.repeat(len(parents) // self.run_count)
        return self.gnarl.mutate(parents.genomes, parents.fitness, self.generator, scale, noise)

    def joined(self, survivors: Population, children: Genomes) -> Population:
        """Evaluate `children`, and return them appended to `survivors`.

        The survivors are evaluated again unless the fitness is deterministic.
        """
        if self.deterministic:
            return survivors + self.scored(children)
        return self.scored(concatenate_genomes([survivors.genomes, children]))


class Search(Protocol):
    """A selection algorithm, which creates each population from the previous one.

    Optional members:
        name: The display name in reports.
        state_dict, load_state_dict: Save and restore any state other than the population.
    """

    def next(self, population: Population, generation: Generation) -> Population:
        """Create the next population.

        Args:
            population: The current population, sorted by descending fitness.
            generation: The mutation and evaluation operations.

        Returns:
            A population of any size above 0, in any order.
        """


@dataclass
class Truncation:
    """The paper's search: the better half survives, and each survivor has one child."""

    name = "the paper's search"

    def next(self, population: Population, generation: Generation) -> Population:
        """Replace the worse half of `population` with children of the better half."""
        child_count = len(population) // generation.run_count // 2 * generation.run_count
        children = generation.children(population[:child_count])
        return generation.joined(population[:-child_count], children)
