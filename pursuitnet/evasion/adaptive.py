"""A statistical pursuer that selects its parameters by validation on the warm-up."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated

import torch
from torch import Tensor

from pursuitnet.core import Range, check_fields, require
from pursuitnet.evasion.game import game_physics, play_steps
from pursuitnet.evasion.ngram import NGramModel, fit_ngram_model
from pursuitnet.evasion.players import InterceptionPlan, Interceptor
from pursuitnet.evasion.rules import Physics, create_initial_senses
from pursuitnet.evasion.symbols import (
    MAX_ORDER,
    SYMBOL_COUNT,
    SymbolCount,
    SymbolSource,
    describe_symbols,
)

# A candidate is (index in `orders`, horizon, prediction weight, fallback distance). Every distance
# exceeds a fallback distance of -1, so this candidate always pursues directly.
_DIRECT_PURSUIT_CANDIDATE = (0, 1, 0, -1)


@dataclass
class AdaptivePursuer:
    """A pursuer with the statistical pursuer's inputs and model, and parameters selected per game.

    It fits models to the start of the warm-up, and simulates the last `rehearsal` steps with direct
    pursuit and with each combination of order, horizon and trust. It selects the candidate with the
    lowest mean distance. During the game it pursues directly beyond the distance `leash`, because
    direct pursuit never lets a distance above 2 increase.

    Args:
        orders: The candidate n-gram orders.
        horizons: The candidate numbers of steps to predict.
        trusts: The candidate weights of the predicted path against a straight path, from 0 to 1.
        rehearsal: The number of warm-up steps on which candidates are scored; at most half of them.
        leash: The distance beyond which pursuit is direct, in body lengths.
        symbols: The number of equal sectors into which turns are quantised.
        symbols_from: turns quantises each turn; compass quantises each heading and takes the change.
    """

    orders: Annotated[tuple[int, ...], Range(0, MAX_ORDER)] = (1, 8)
    horizons: Annotated[tuple[int, ...], Range(1, 1000)] = (1, 6)
    trusts: Annotated[tuple[float, ...], Range(0, 1)] = (1.0, 0.75, 0.5)
    rehearsal: Annotated[int, Range(1)] = 200
    leash: Annotated[float, Range()] = 1.2
    symbols: SymbolCount = SYMBOL_COUNT
    symbols_from: SymbolSource = "turns"

    deterministic = True
    compiled = True

    def __post_init__(self) -> None:
        for name in "orders", "horizons", "trusts":
            require(getattr(self, name), f"pursuer.{name} must have at least one value, got []")
        check_fields(self, "pursuer.")

    @property
    def name(self) -> str:
        parts = describe_symbols(self.symbols, self.symbols_from)
        return " ".join(["adaptive pursuer", *(f"({part})" for part in parts)])

    def start(self, warmup: Tensor, generator: torch.Generator) -> Interceptor:
        """Select a candidate for each game, and fit its model to all of `warmup` [games, steps]."""
        physics = game_physics()
        selected = self._select_candidates(warmup.detach(), generator, physics)
        orders = [self.orders[index] for index in selected[:, 0].long().tolist()]
        model, state = self._fit_model(warmup, orders)
        return Interceptor(self._create_plan(model, state, selected, physics), generator)

    def _fit_model(self, turns: Tensor, orders: list[int]) -> tuple[NGramModel, Tensor]:
        compass = self.symbols_from == "compass"
        return fit_ngram_model(turns, orders, self.symbols, compass=compass, sampled=False)

    def _create_plan(
        self, model: NGramModel, state: Tensor, candidates: Tensor, physics: Physics
    ) -> InterceptionPlan:
        """Return the plan that uses one row of `candidates` [games, 4] for each game."""
        _, horizon, prediction_weight, fallback_distance = candidates.T
        return InterceptionPlan(
            model,
            state,
            horizon.long(),
            prediction_weight,
            fallback_distance,
            max(self.horizons),
            physics.pursuer_speed,
        )

    def _select_candidates(
        self, warmup: Tensor, generator: torch.Generator, physics: Physics
    ) -> Tensor:
        """Return each game's candidate [games, 4] with the lowest mean distance in validation."""
        game_count, warmup_steps = warmup.shape
        grid = product(range(len(self.orders)), self.horizons, self.trusts, [self.leash])
        candidates = torch.tensor(
            [_DIRECT_PURSUIT_CANDIDATE, *grid], dtype=torch.float64, device=warmup.device
        )
        if warmup_steps < 2:
            return candidates[:1].expand(game_count, -1)
        validation_steps = min(self.rehearsal, warmup_steps // 2)
        training_turns = warmup[:, :-validation_steps].repeat(len(self.orders), 1)
        orders = [order for order in self.orders for _ in range(game_count)]
        model, state = self._fit_model(training_turns, orders)

        # One batch simulates every (candidate, game) pair.
        state = state.view(-1, game_count)[candidates[:, 0].long()].flatten()
        plan = self._create_plan(model, state, candidates.repeat_interleave(game_count, 0), physics)
        turns = warmup[:, -validation_steps - 1 :].repeat(len(candidates), 1)
        policy = Interceptor(plan, generator)
        senses = create_initial_senses(turns[:, :1])
        distance = play_steps(turns[:, 1:], policy, senses, validation_steps, physics).mean_distance
        return candidates[distance.view(-1, game_count).round(decimals=6).argmin(0)]
