"""Games between evolved evaders and a pursuer, and fitness functions."""

from dataclasses import dataclass, replace
from typing import Annotated, Protocol

import torch
from torch import Tensor

from pursuitnet.core import Range, check_fields, get_own_attribute, require
from pursuitnet.evasion.game import (
    Game,
    Pursuer,
    Result,
    play_blind,
    play_in_batches,
    play_steps,
    start_pursuer,
)
from pursuitnet.evasion.players import SightedEvader
from pursuitnet.evasion.pursuers import to_statistical_pursuer
from pursuitnet.evasion.rules import create_initial_senses
from pursuitnet.evasion.symbols import MAX_ORDER
from pursuitnet.evolution.genomes import Genomes, generate_turns


@dataclass(frozen=True)
class Match:
    """The conditions under which evaders' genomes are evaluated.

    Args:
        game: The game settings.
        pursuer: The opponent.
        generator: The source of random numbers, for initial offsets and for the pursuer.
    """

    game: Game
    pursuer: Pursuer
    generator: torch.Generator

    @property
    def deterministic(self) -> bool:
        """Whether a genome always gets the same result."""
        return self.game.gap == 0 and get_own_attribute(self.pursuer, "deterministic", False)

    def play(self, genomes: Genomes) -> Result:
        """Play one game for each of `genomes`, and return the trajectories.

        Raises:
            InputError: A weight is not finite.
        """
        require(
            genomes.weights.sum().isfinite(),
            "genomes.weights is not finite: it contains NaN or infinity",
        )
        steps = self.game.lead_in + self.game.length
        return play_in_batches(
            genomes, self._play_batch, steps, genomes.weights.is_cpu, self.pursuer
        )

    def _play_batch(self, genomes: Genomes) -> Result:
        game = self.game
        if not genomes.inputs:
            turns = game.generate_turns(genomes, game.length)
            return play_blind(turns, self.pursuer, game, self.generator)
        networks = genomes.build_networks()
        offset = game.draw_offsets(len(genomes), self.generator)
        turns = generate_turns(networks, game.lead_in + game.warmup)
        warmup = game.clamp_turns(turns[:, game.lead_in :])
        policy = start_pursuer(self.pursuer, warmup, self.generator, game.physics)
        senses = create_initial_senses(warmup, offset)
        return play_steps(SightedEvader(networks), policy, senses, game.steps, game.physics)


class Fitness(Protocol):
    """A fitness function for evaders.

    Optional members:
        name: The display name of the objective in reports.
        deterministic: True if a genome's fitness depends only on the results of its games.
    """

    def __call__(self, genomes: Genomes, match: Match) -> Tensor:
        """Evaluate `genomes` in `match`, and return their fitness [genomes]; higher is better."""


@dataclass
class MeanDistance:
    """The paper's fitness: the mean distance between the players."""

    name = "mean distance"
    deterministic = True

    def __call__(self, genomes: Genomes, match: Match) -> Tensor:
        return match.play(genomes).mean_distance


@dataclass
class WorstOrder:
    """The minimum of the mean distance over statistical pursuers of several orders.

    Their other settings are those of the match's pursuer if it is statistical, or else the paper's.

    Args:
        orders: The pursuers' n-gram orders.
    """

    orders: Annotated[tuple[int, ...], Range(0, MAX_ORDER)] = (1, 4, 9)

    deterministic = True

    def __post_init__(self) -> None:
        require(self.orders, "fitness.orders must have at least one value, got []")
        check_fields(self, "fitness.")

    @property
    def name(self) -> str:
        return f"the least mean distance over orders {', '.join(map(str, self.orders))}"

    def __call__(self, genomes: Genomes, match: Match) -> Tensor:
        pursuer = to_statistical_pursuer(match.pursuer)
        distances = [
            replace(match, pursuer=pursuer.copy_with(order=order)).play(genomes).mean_distance
            for order in self.orders
        ]
        return torch.stack(distances).amin(0)
