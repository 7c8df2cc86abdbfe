"""An evader's scores and entropy at each order, as in Ficici and Pollack's Figure 3."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from pursuitnet.core import State, create_generator
from pursuitnet.evasion import (
    Game,
    Match,
    Pursuer,
    Result,
    complexity,
    counted_entropy,
    held_out_entropy,
    to_symbols,
)
from pursuitnet.evasion.analysis.held_out_starts import HeldOutStarts
from pursuitnet.evasion.pursuers import to_statistical_pursuer
from pursuitnet.evolution import Genomes, concatenate_genomes

ORDERS = range(10)
LONG_SAMPLE_STEPS = 1_000_000
_STOCHASTIC_REPEATS = 32  # games per genome, if the match makes random draws
_LONG_SAMPLES_PER_BATCH = 16
_CHAMPION_START_COUNT = 32  # a run has tens of champions, each played at every order


class MatchScores(NamedTuple):
    """Each genome's scores, averaged over its games. All tensors are on the CPU."""

    mean_distance: Tensor  # [genomes], in body lengths
    tag_rate: Tensor  # [genomes]
    first_games: Result  # one game per genome


def play_matches(game: Game, pursuer: Pursuer, genomes: Genomes) -> MatchScores:
    """Play each genome against `pursuer`: once if the match is deterministic, otherwise 32 times."""
    match = Match(game, pursuer, create_generator("test", device=genomes.weights.device))
    repeats = 1 if match.deterministic else _STOCHASTIC_REPEATS
    games = match.play(genomes[torch.arange(len(genomes)).repeat_interleave(repeats)])
    return MatchScores(
        mean_distance=games.mean_distance.view(-1, repeats).mean(1).cpu(),
        tag_rate=games.tag_rate.view(-1, repeats).mean(1).cpu(),
        first_games=Result(games.turns[::repeats].cpu(), games.offsets[::repeats].cpu()),
    )


@dataclass(frozen=True)
class Profile:
    """One evader's scores against statistical pursuers, and its entropy, at orders 0 to 9."""

    label: str
    genome: Genomes
    mean_distance: Tensor  # [orders], in body lengths
    tag_rate: Tensor  # [orders]
    counted_entropy: Tensor  # [orders], in bits
    held_out_entropy: Tensor  # [orders], in bits
    path: Tensor  # [steps] complex positions

    @property
    def complexity(self) -> int:
        """The lowest order at which the held-out entropy reaches its minimum."""
        return int(complexity(self.held_out_entropy))

    def to_rows(self) -> list[dict[str, str | float]]:
        """Return one table row per order."""
        return [
            {
                "evader": self.label,
                "order": order,
                "mean_distance": float(self.mean_distance[order]),
                "tag_rate": float(self.tag_rate[order]),
                "counted_entropy": float(self.counted_entropy[order]),
                "held_out_entropy": float(self.held_out_entropy[order]),
            }
            for order in ORDERS
        ]

    def has_same_path(self, other: "Profile") -> bool:
        """Return whether the paths are equal, in which case both genomes count as one evader."""
        return torch.equal(self.path, other.path)

    def find_capture_order(self, training_order: int) -> int | None:
        """Return the lowest order from which an evader like the paper's evader B is always caught.

        Such an evader has a mean distance above 2 at `training_order`. It is caught at an order if
        its mean distance is below 0.5 and its tag rate is above 0.9. Any other evader gives None.
        """
        is_caught = (self.mean_distance < 0.5) & (self.tag_rate > 0.9)
        stays_caught = is_caught.flip(0).cumprod(0).flip(0)
        escapes = training_order in ORDERS and self.mean_distance[training_order] > 2
        if escapes and stays_caught.any():
            return int(stays_caught.argmax())
        return None


def is_protean(entropy_order_0: float, entropy_order_9: float) -> bool:
    """Return whether entropy is at least 1 bit at order 0, and at least half of that at order 9."""
    return entropy_order_0 >= 1 and entropy_order_9 >= entropy_order_0 / 2


def measure_long_entropy(genomes: Genomes, game: Game) -> Tensor:
    """Return the held-out entropy, [genomes, orders] bits, of the million turns after the warm-up."""
    entropies = []
    for start in range(0, len(genomes), _LONG_SAMPLES_PER_BATCH):
        batch = genomes[start : start + _LONG_SAMPLES_PER_BATCH].to("cpu")
        turns = game.generate_turns(batch, game.warmup + LONG_SAMPLE_STEPS)
        symbols = torch.stack([to_symbols(row) for row in turns[:, game.warmup :]])
        entropies.append(held_out_entropy(symbols, ORDERS[-1]))
    return torch.cat(entropies)


def compute_profiles(
    starts: HeldOutStarts, pursuer: Pursuer, genomes: Genomes, labels: list[str]
) -> list[Profile]:
    """Return each genome's profile, against statistical pursuers with the settings of `pursuer`.

    Scores are means over `starts`. A blind evader's entropy covers the first warm-up and game. A
    sighted evader's covers only its first game against `pursuer`.
    """
    statistical_pursuer = to_statistical_pursuer(pursuer)
    scores = starts.play(genomes, [statistical_pursuer.copy_with(order=order) for order in ORDERS])
    mean_distance = scores.mean_distance.mean(2)
    tag_rate = scores.tag_rate.mean(2)

    game = starts.game
    games = play_matches(game, pursuer, genomes).first_games
    turns = games.turns if genomes.inputs else game.generate_turns(genomes, game.length).cpu()
    symbols = to_symbols(turns)
    counted = counted_entropy(symbols, ORDERS[-1])
    held_out = held_out_entropy(symbols, ORDERS[-1])
    paths = games.evader_path
    return [
        Profile(
            label=label,
            genome=genomes[[index]],
            mean_distance=mean_distance[index],
            tag_rate=tag_rate[index],
            counted_entropy=counted[index],
            held_out_entropy=held_out[index],
            path=paths[index],
        )
        for index, label in enumerate(labels)
    ]


def load_champions(champions: list[State], generations: list[int]) -> Genomes:
    """Return the champions of `generations` as one batch."""
    return concatenate_genomes(
        [Genomes.from_state_dict(champions[generation]) for generation in generations]
    )


def find_champion_generations(champions: list[State], max_count: int = 200) -> list[int]:
    """Return the generations in which the champion changed, subsampled evenly to `max_count`.

    The last of them is always included.
    """
    generations = [
        generation
        for generation, champion in enumerate(champions)
        if generation == 0
        or not torch.equal(champion["weights"], champions[generation - 1]["weights"])
    ]
    stride = math.ceil(len(generations) / max_count)
    return generations[(len(generations) - 1) % stride :: stride]


@dataclass(frozen=True)
class EvolutionRecord:
    """The settings, logged scalars and champions of a finished or interrupted evolution run."""

    game: Game
    pursuer: Pursuer
    history: list[dict[str, float]]  # each generation's logged scalars
    champions: list[State]  # each generation's best genome
    name: str = ""  # distinguishes the runs of one report
    device: torch.device | str = "cpu"

    @property
    def starts(self) -> HeldOutStarts:
        return HeldOutStarts(self.game, self.game)

    @cached_property
    def champion_profiles(self) -> list[Profile]:
        """The profiles of the distinct champions, oldest first."""
        generations = find_champion_generations(self.champions)
        genomes = load_champions(self.champions, generations).to(self.device)
        prefix = f"{self.name}, " if self.name else ""
        labels = [f"{prefix}generation {generation}" for generation in generations]
        starts = HeldOutStarts(self.game, self.game, _CHAMPION_START_COUNT)
        return compute_profiles(starts, self.pursuer, genomes, labels)

    @property
    def best_profile(self) -> Profile:
        """The profile of the last champion."""
        return self.champion_profiles[-1]

    def measure_distance(self, pursuer: Pursuer, generation: int = -1) -> float:
        """Return the held-out mean distance between `pursuer` and the champion of `generation`."""
        genome = Genomes.from_state_dict(self.champions[generation]).to(self.device)
        return float(self.starts.play(genome, [pursuer]).mean_distance.mean())
