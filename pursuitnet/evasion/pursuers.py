"""The paper's pursuers (Ficici and Pollack 1999, §4.1)."""

import copy
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor

from pursuitnet.core import Range, check_fields
from pursuitnet.evasion.adaptive import AdaptivePursuer
from pursuitnet.evasion.game import Pursuer, game_physics
from pursuitnet.evasion.ngram import fit_ngram_model
from pursuitnet.evasion.players import (
    InterceptionPlan,
    Interceptor,
    PursuerPolicy,
    get_direct_target,
)
from pursuitnet.evasion.symbols import (
    MAX_ORDER,
    SYMBOL_COUNT,
    SymbolCount,
    SymbolSource,
    describe_symbols,
)


@dataclass
class DirectPursuer:
    """A pursuer that targets the evader's current position."""

    name = "direct pursuer"
    deterministic = True
    compiled = True

    def start(self, warmup: Tensor, generator: torch.Generator) -> PursuerPolicy:
        """Return the policy, which does not depend on `warmup`."""
        return get_direct_target


@dataclass
class StatisticalPursuer:
    """A pursuer that predicts the evader's path with an n-gram model, and intercepts it.

    Args:
        order: The number of past symbols from which the next symbol is predicted.
        horizon: The number of steps to predict.
        prediction: likeliest predicts the most frequent symbol; sampled draws it from the counts.
        symbols: The number of equal sectors into which turns are quantised.
        symbols_from: turns quantises each turn; compass quantises each heading and takes the change.
    """

    order: Annotated[int, Range(0, MAX_ORDER)] = 4
    horizon: Annotated[int, Range(1, 1000)] = 37
    prediction: Literal["likeliest", "sampled"] = "likeliest"
    symbols: SymbolCount = SYMBOL_COUNT
    symbols_from: SymbolSource = "turns"

    compiled = True

    def __post_init__(self) -> None:
        check_fields(self, "pursuer.")

    @property
    def name(self) -> str:
        parts = [f"order {self.order}", f"horizon {self.horizon}"]
        if self.prediction == "sampled":
            parts.append("sampled")
        parts += describe_symbols(self.symbols, self.symbols_from)
        return f"statistical pursuer ({', '.join(parts)})"

    @property
    def deterministic(self) -> bool:
        return self.prediction == "likeliest"

    def copy_with(self, **settings: int) -> "StatisticalPursuer":
        """Return a copy with other `settings`, without calling a subclass's constructor."""
        pursuer = copy.copy(self)
        vars(pursuer).update(settings)
        StatisticalPursuer.__post_init__(pursuer)
        return pursuer

    def start(self, warmup: Tensor, generator: torch.Generator) -> Interceptor:
        """Fit a model to the turns `warmup` [games, steps], and return the policy that uses it."""
        model, state = fit_ngram_model(
            warmup,
            [self.order] * len(warmup),
            self.symbols,
            compass=self.symbols_from == "compass",
            sampled=self.prediction == "sampled",
        )
        ones = torch.ones_like(state).double()
        plan = InterceptionPlan(
            model,
            state,
            horizon=torch.full_like(state, self.horizon),
            prediction_weight=ones,
            fallback_distance=torch.inf * ones,
            max_horizon=self.horizon,
            speed=game_physics().pursuer_speed,
        )
        return Interceptor(plan, generator)


def to_statistical_pursuer(pursuer: Pursuer) -> StatisticalPursuer:
    """Return `pursuer` if it is statistical, or else the paper's pursuer with the same symbols."""
    if isinstance(pursuer, StatisticalPursuer):
        return pursuer
    if isinstance(pursuer, AdaptivePursuer):
        return StatisticalPursuer(symbols=pursuer.symbols, symbols_from=pursuer.symbols_from)
    return StatisticalPursuer()
