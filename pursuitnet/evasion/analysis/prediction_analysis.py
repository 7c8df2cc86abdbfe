"""Why an evader escapes: the statistical pursuer's predictions, and a control without evolution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from pandas import DataFrame
from torch import Tensor

from pursuitnet.core import create_generator
from pursuitnet.core.geometry import integrate_turns
from pursuitnet.evasion import Game, Pursuer, StatisticalPursuer
from pursuitnet.evasion.analysis.profiles import play_matches
from pursuitnet.evasion.game import play_blind, play_steps, start_pursuer
from pursuitnet.evasion.players import Interceptor
from pursuitnet.evasion.rules import Senses, create_initial_senses
from pursuitnet.evolution import Genomes

_SEQUENCE_COUNT = 300
_MAX_SEQUENCE_LENGTH = 8
_MAX_BATCH_STEPS = 2**22  # summed over the sequences of a batch
_HORIZONS = (1, 5, 10, 20, 30, 45, 60, 80)
_SNAPSHOT_HISTORY_STEPS = 40


@dataclass(frozen=True)
class Replay:
    """A blind evader's game, with the pursuer's predictions.

    Positions are complex, in body lengths, in the world frame. Row k is the state after k steps.
    """

    evader_path: Tensor  # [steps + horizon + 1], which extends past the last step
    pursuer_path: Tensor  # [steps]
    predicted_paths: Tensor  # [steps, horizon]
    targets: Tensor  # [steps], the points at which the pursuer aims

    def compute_straightness(self) -> dict[str, float]:
        """Return the mean displacement over one horizon, divided by the path length.

        The keys are `straightness`, for the true path, and `predicted_straightness`.
        """
        steps, horizon = self.predicted_paths.shape
        start = self.evader_path[:steps]
        true_end = self.evader_path[horizon:][:steps]
        predicted_end = self.predicted_paths[:, -1]
        return {
            "straightness": float((true_end - start).abs().mean()) / horizon,
            "predicted_straightness": float((predicted_end - start).abs().mean()) / horizon,
        }

    def tabulate_snapshot(self, step: int, future_steps: int) -> DataFrame:
        """Return both paths up to `step`, and the next `future_steps` true and predicted points."""
        parts = {
            "evader": self.evader_path[: step + 1][-_SNAPSHOT_HISTORY_STEPS:],
            "pursuer": self.pursuer_path[: step + 1][-_SNAPSHOT_HISTORY_STEPS:],
            "future": self.evader_path[step:][: future_steps + 1],
            "predicted": self.predicted_paths[step, :future_steps],
            "target": self.targets[step, None],
        }
        tables = [
            DataFrame({"step": step, "part": part, "x": path.real.numpy(), "y": path.imag.numpy()})
            for part, path in parts.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def tabulate_frame(self, step: int) -> DataFrame:
        """Return a row per point predicted at `step`, each with the positions of both players."""
        positions = {
            "evader": self.evader_path[step],
            "pursuer": self.pursuer_path[step],
            "predicted": self.predicted_paths[step],
        }
        columns: dict[str, int | list[float]] = {"step": step}
        for name, position in positions.items():
            columns[f"{name}_x"] = position.real.tolist()
            columns[f"{name}_y"] = position.imag.tolist()
        return DataFrame(columns)


def replay_game(game: Game, genome: Genomes, pursuer: StatisticalPursuer, steps: int) -> Replay:
    """Play the first `steps` of a blind evader's game with no gap, and record each prediction."""
    turns = game.generate_turns(genome.to("cpu"), game.warmup + steps + pursuer.horizon)
    warmup_turns, game_turns = turns.tensor_split([game.warmup], 1)
    interceptor = start_pursuer(pursuer, warmup_turns, create_generator("test"), game.physics)
    assert isinstance(interceptor, Interceptor)
    offsets = []  # from the pursuer to the evader
    predictions = []  # relative to the evader
    targets = []  # relative to the pursuer

    def record_target(senses: Senses) -> Tensor:
        target = interceptor(senses)
        offsets.append(senses.offset)
        predictions.append(interceptor.path.T * senses.evader_heading)
        targets.append(target)
        return target

    initial_senses = create_initial_senses(warmup_turns)
    play_steps(game_turns[:, :steps], record_target, initial_senses, steps, game.physics)
    evader_path = torch.nn.functional.pad(integrate_turns(game_turns)[0].cumsum(0), (1, 0))
    pursuer_path = evader_path[:steps] - torch.cat(offsets)
    return Replay(
        evader_path=evader_path,
        pursuer_path=pursuer_path,
        predicted_paths=evader_path[:steps, None] + torch.cat(predictions),
        targets=pursuer_path + torch.cat(targets),
    )


def score_horizons(game: Game, genome: Genomes, pursuer: StatisticalPursuer) -> DataFrame:
    """Return the evader's mean distance from copies of `pursuer`, with a row per horizon."""
    horizons = sorted({*_HORIZONS, pursuer.horizon})
    distances = [
        float(play_matches(game, pursuer.copy_with(horizon=horizon), genome).mean_distance)
        for horizon in horizons
    ]
    return DataFrame({"horizon": horizons, "mean_distance": distances})


def score_periodic_sequences(game: Game, pursuer: Pursuer) -> DataFrame:
    """Score the control, which has no network and no evolution: repeated random sequences of turns.

    A sequence has 2 to 8 turns, uniform within ±0.5 rad. That range spans the boundary between two
    symbols, and gave the control its best scores among the ranges tried.

    Returns a row per sequence, by descending mean distance. Turns past its length are NaN.
    """
    generator = create_generator("repeated sequences")
    lengths = torch.randint(2, _MAX_SEQUENCE_LENGTH + 1, (_SEQUENCE_COUNT, 1), generator=generator)
    turns = torch.rand(_SEQUENCE_COUNT, _MAX_SEQUENCE_LENGTH, generator=generator) - 0.5
    batch_size = max(8, _MAX_BATCH_STEPS // game.length)
    scores = []
    for indices in torch.arange(_SEQUENCE_COUNT).split(batch_size):
        periodic_turns = turns[indices].gather(1, torch.arange(game.length) % lengths[indices])
        games = play_blind(game.clamp_turns(periodic_turns), pursuer, game, generator)
        scores.append(torch.stack([games.mean_distance, games.tag_rate], 1))
    turns[torch.arange(_MAX_SEQUENCE_LENGTH) >= lengths] = np.nan
    turn_columns = [f"turn_{index + 1}" for index in range(_MAX_SEQUENCE_LENGTH)]
    table = DataFrame(
        torch.cat([torch.cat(scores), turns], 1).numpy(),
        columns=["mean_distance", "tag_rate", *turn_columns],
    )
    return table.sort_values("mean_distance", ascending=False, ignore_index=True)
