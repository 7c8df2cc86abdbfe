"""Evolution of evaders against a fixed pursuer."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pursuitnet.core import (
    State,
    Stateful,
    create_run_generator,
    get_own_attribute,
    limit_torch_threads,
    require,
    split_generator,
)
from pursuitnet.evasion.entropy import compute_entropy_traits, counted_entropy, held_out_entropy
from pursuitnet.evasion.game import Game, Pursuer, Result
from pursuitnet.evasion.match import Fitness, Match
from pursuitnet.evasion.symbols import to_symbols
from pursuitnet.evolution import Generation, Genomes, Gnarl, Population, Search, Truncation
from pursuitnet.evolution.genomes import interleave_genomes
from pursuitnet.training.trainer import Scalars, Trainer, Validation

_TRAIT_BURN_IN_STEPS = 1000
_TRAIT_SAMPLE_STEPS = 3000
_LONG_EVALUATION_MULTIPLIER = 10
_STOCHASTIC_VALIDATION_GAMES = 16
_LOGGED_ENTROPY_ORDERS = (0, 4, 9)


def summarize_population(population: Population, prefix: str, run_count: int = 1) -> list[Scalars]:
    """Return each run's scalars for a sorted `population`, with tags under `prefix`."""
    best = population.genomes[:run_count]
    fitness = population.fitness.cpu().numpy().reshape(-1, run_count)
    median, upper_quartile = np.quantile(fitness, [0.5, 0.75], axis=0).tolist()
    columns = {
        f"{prefix}/best_fitness": fitness[0].tolist(),
        f"{prefix}/median_fitness": median,
        f"{prefix}/survivors_median_fitness": upper_quartile,
        f"{prefix}/population": [len(fitness)] * run_count,
        f"{prefix}/best_hidden_nodes": best.hidden_count.double().tolist(),
        f"{prefix}/best_links": best.link_count.double().tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def record_champions(
    run_champions: Sequence[list[State]], population: Population, previous: Population | None
) -> None:
    """Append each run's best genome in a sorted `population` to its list in `run_champions`.

    A champion that equals the best of the `previous` population is appended as the same object, so
    that a checkpoint stores it once.
    """
    best = population.genomes[: len(run_champions)]
    are_unchanged = [False] * len(best)
    if previous is not None:
        are_unchanged = best.compute_equality_mask(previous.genomes[: len(best)]).tolist()
    if not all(are_unchanged):
        best = best.to("cpu")
    for run, champions in enumerate(run_champions):
        champions.append(champions[-1] if are_unchanged[run] else best[run : run + 1].state_dict())


class EvasionBatchTrainer(Trainer):
    """Evolves the evaders of each of several runs. The initial population is generation 0.

    Several runs need `Truncation`, and a fitness and a match that are deterministic.

    Args:
        game: The game settings.
        pursuer: The opponent.
        fitness: The fitness function.
        gnarls: Each run's population and mutation settings, which differ only in `weight_noise`.
        search: The selection algorithm.
        seeds: Each run's seed of every random stream.
        device: The device of the genomes and games.
        ancestor: A genome that forms each initial population with its children. By default, the
            initial populations are random.

    Attributes:
        population: The current genomes. Genome i is from run i % run_count, and each run's are
            sorted by descending fitness.
        run_champions: For each run, the state dict of each generation's best genome.
        run_histories: For each run, each generation's scalars.

    Raises:
        InputError: The population does not fit in memory.
    """

    population: Population

    def __init__(
        self,
        game: Game,
        pursuer: Pursuer,
        fitness: Fitness,
        gnarls: Sequence[Gnarl],
        search: Search,
        seeds: Sequence[int],
        device: torch.device | str = "cpu",
        ancestor: Genomes | None = None,
    ) -> None:
        self.game = game
        self.pursuer = pursuer
        self._fitness = fitness
        self._gnarls = gnarls
        self._search = search
        self._run_count = len(seeds)
        self._device = torch.device(device)
        self._ancestor = ancestor
        gnarls[0].check_memory(game.steps, self._device)
        self._create_generator = partial(create_run_generator, seeds, device=self._device)
        match = Match(game, pursuer, self._create_generator())
        self._is_deterministic = match.deterministic and get_own_attribute(
            fitness, "deterministic", False
        )
        self._weight_noise = None
        if len(seeds) > 1:
            noise = [gnarl.weight_noise for gnarl in gnarls]
            self._weight_noise = torch.tensor(noise, dtype=torch.float32, device=self._device)
        self.run_champions: list[list[State]] = [[] for _ in seeds]
        self.run_histories: list[list[Scalars]] = [[] for _ in seeds]
        self._entropy_cache: dict[int, tuple[State, Scalars]] = {}

    @property
    def progress(self) -> int:
        """The index of the current generation; -1 before the initial population exists."""
        return len(self.run_champions[0]) - 1

    @limit_torch_threads()
    def advance_runs(self, until: int) -> list[Scalars]:
        """Run one generation, regardless of `until`, and return each run's scalars.

        Raises:
            InputError: The search or the fitness function returned an invalid value.
        """
        generator = self._create_generator("generation", self.progress + 1)
        longer = self._create_generation(generator, _LONG_EVALUATION_MULTIPLIER)
        generation = self._create_generation(generator, 1, longer)
        previous = self.population if self.progress >= 0 else None
        if previous is None:
            population = generation.scored(self._create_initial_evaders(generator))
        else:
            population = self._search.next(previous, generation)
            require(
                isinstance(population, Population),
                f"search.next must return a Population, got {type(population).__name__}",
            )
            require(len(population), "search.next must return at least 1 genome, got 0")
        self.population = population.ranked(self._run_count)
        record_champions(self.run_champions, self.population, previous)
        run_scalars = summarize_population(self.population, "evaders", self._run_count)
        for history, scalars in zip(self.run_histories, run_scalars, strict=True):
            history.append(scalars)
        return [
            history[-1] | {"baseline/first_best": history[0]["evaders/best_fitness"]}
            for history in self.run_histories
        ]

    def _create_initial_evaders(self, generator: torch.Generator) -> Genomes:
        ancestor = self._ancestor
        return interleave_genomes(
            [
                gnarl.create_population(self.game.inputs, 1, run_generator)
                if ancestor is None
                else gnarl.create_descendants(ancestor, run_generator)
                for gnarl, run_generator in zip(
                    self._gnarls, split_generator(generator), strict=True
                )
            ]
        )

    def _create_generation(
        self, generator: torch.Generator, length_multiplier: int, longer: Generation | None = None
    ) -> Generation:
        """Return operations whose games and trait samples are `length_multiplier` times as long."""
        game = copy.copy(self.game)
        game.steps *= length_multiplier
        match = Match(game, self.pursuer, generator)

        def compute_fitness(genomes: Genomes) -> Tensor:
            return self._fitness(genomes, match)

        def compute_traits(genomes: Genomes) -> Tensor:
            steps = _TRAIT_BURN_IN_STEPS + length_multiplier * _TRAIT_SAMPLE_STEPS
            turns = game.generate_turns(genomes, steps)
            return compute_entropy_traits(turns[:, _TRAIT_BURN_IN_STEPS:])

        return Generation(
            self._gnarls[0],
            generator,
            compute_fitness,
            self._is_deterministic,
            compute_traits,
            longer,
            self._weight_noise,
        )

    def _create_validation_match(self) -> Match:
        return Match(self.game, self.pursuer, self._create_generator("validation"))

    def play_best_game(self) -> Result:
        """Play one validation game with each run's best evader."""
        return self._create_validation_match().play(self.population.genomes[: self._run_count])

    @limit_torch_threads()
    def validate_runs(self) -> list[Validation]:
        """Measure the fitness, distance, tag rate and entropy of each run's best evader."""
        run_count = self._run_count
        best = self.population.genomes[:run_count]
        match = self._create_validation_match()
        copies = best if match.deterministic else best[[0] * _STOCHASTIC_VALIDATION_GAMES]
        result = match.play(copies)
        if self._is_deterministic:
            fitness = self.population.fitness[:run_count]
        else:  # the stored fitness is the maximum of many noisy values, so it is biased high
            fitness = torch.as_tensor(self._fitness(copies, match)).double()
        means = [
            values.reshape(run_count, -1).mean(1).tolist()
            for values in (fitness, result.mean_distance, result.tag_rate)
        ]
        if best.inputs:
            entropies = _measure_entropies(result.turns[:run_count])
        else:
            entropies = self._measure_blind_entropies(best)
        return [
            Validation(
                -run_fitness,
                {"validation/mean_distance": distance, "validation/tag_rate": tag_rate} | entropy,
                f"distance {distance:.2f}, tag rate {tag_rate:.2f}",
            )
            for run_fitness, distance, tag_rate, entropy in zip(*means, entropies, strict=True)
        ]

    def _measure_blind_entropies(self, best: Genomes) -> list[Scalars]:
        """Return each champion's entropies, which are measured only if it has changed."""
        cache = self._entropy_cache
        champions = self.get_run_models()
        changed = [k for k, x in enumerate(champions) if k not in cache or cache[k][0] is not x]
        if changed:
            turns = self.game.generate_turns(best[changed], self.game.length)
            for run, entropies in zip(changed, _measure_entropies(turns), strict=True):
                cache[run] = (champions[run], entropies)
        return [cache[run][1] for run in range(self._run_count)]

    def get_run_models(self) -> list[State]:
        """Return the state dict of each run's best genome."""
        return [champions[-1] for champions in self.run_champions]

    def get_run_state(self, run: int) -> State:
        indices = torch.arange(run, len(self.population), self._run_count)
        return {
            "population": self.population[indices].state_dict(),
            "champions": self.run_champions[run],
            "history": self.run_histories[run],
            "search": self._search.state_dict() if isinstance(self._search, Stateful) else None,
        }

    def load_run_states(self, states: Sequence[State]) -> None:
        populations = [Population.from_state_dict(x["population"], self._device) for x in states]
        self.population = replace(
            populations[0],
            genomes=interleave_genomes([population.genomes for population in populations]),
            fitness=torch.stack([population.fitness for population in populations], 1).flatten(),
        )
        self.run_champions = [state["champions"] for state in states]
        self.run_histories = [state["history"] for state in states]
        if isinstance(self._search, Stateful):
            self._search.load_state_dict(states[0]["search"])


class EvasionTrainer(EvasionBatchTrainer):
    """An `EvasionBatchTrainer` of one run. Its default search is `Truncation`."""

    def __init__(
        self,
        game: Game,
        pursuer: Pursuer,
        fitness: Fitness,
        gnarl: Gnarl,
        search: Search | None = None,
        *,
        seed: int = 0,
        device: torch.device | str = "cpu",
        ancestor: Genomes | None = None,
    ) -> None:
        search = search or Truncation()
        super().__init__(game, pursuer, fitness, [gnarl], search, [seed], device, ancestor)

    @property
    def champions(self) -> list[State]:
        """The state dict of each generation's best genome."""
        return self.run_champions[0]

    @property
    def history(self) -> list[Scalars]:
        """Each generation's scalars."""
        return self.run_histories[0]


def _measure_entropies(turns: Tensor) -> list[Scalars]:
    """Return the logged entropies of each row of `turns` [evaders, steps]."""
    symbols = to_symbols(turns).cpu()
    rows: list[Scalars] = [{} for _ in range(len(symbols))]
    for name, estimate_entropy in ("counted", counted_entropy), ("held_out", held_out_entropy):
        table = estimate_entropy(symbols, max(_LOGGED_ENTROPY_ORDERS)).tolist()
        for row, entropies in zip(rows, table, strict=True):
            row |= {f"entropy/{name}_order_{k}": entropies[k] for k in _LOGGED_ENTROPY_ORDERS}
    return rows
