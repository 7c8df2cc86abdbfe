"""The continuum of proteanism: the best mean distance in a population at each level of entropy.

The scores that a search saved are maxima of noisy measurements, so they are biased upwards. Each
evader's trajectory is therefore divided into consecutive, disjoint segments:

1. The search segment, which covers every step that the search scored.
2. The selection segment, which selects the best evader of each entropy band and ranks the
   candidates for evader A.
3. The test segment, which gives the reported distances and selects nothing by distance.
4. Three long samples, two of which validate the entropy of evader A.
5. `EntropyArchive.test_game`, which gives the reported scores of evader A.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from pandas import DataFrame, Series
from torch import Tensor

from pursuitnet.core import create_generator, show_progress
from pursuitnet.core.geometry import integrate_turns
from pursuitnet.evasion import DirectPursuer, Game, Pursuer, held_out_entropy, to_symbols
from pursuitnet.evasion import Result as GameResult
from pursuitnet.evasion.analysis.profiles import LONG_SAMPLE_STEPS, ORDERS, is_protean
from pursuitnet.evasion.game import play_blind, play_in_batches
from pursuitnet.evasion.pursuers import to_statistical_pursuer
from pursuitnet.evolution import Genomes
from pursuitnet.reporting.result import Result

_SEARCH_STEPS = 100_000  # more than a search scores in the paper's game
_SAMPLE_STEPS = 100_000  # of the selection segment and of the test segment
_GAME_COUNT = 16  # per evader and segment
_MAX_BATCH_STEPS = 5_000_000  # summed over the evaders of a batch
_BAND_BITS = 0.3
_MAX_REGULAR_BITS = 0.1  # at order 9
_MIN_UNPREDICTABLE_BITS = 0.5  # at order 9
_MARGIN_BITS = 0.03  # by which evader A must satisfy each entropy bound
# Indices of the long samples that validate evader A. A short sample overestimates entropy, and
# chaos can be transient.
_VALIDATION_SAMPLES = (0, 2)
_PATH_COUNT = 6
_PATH_STEPS = 300


@dataclass(frozen=True)
class EntropyArchive:
    """The blind evaders of a search's population, with the game and pursuer that test them."""

    game: Game
    pursuer: Pursuer
    genomes: Genomes
    _training_archive: "EntropyArchive | None" = None  # set by `replace_game`

    def replace_game(self, game: Game, pursuer: Pursuer) -> "EntropyArchive":
        """Return an archive that tests the same evaders, and the same evader A, in another game."""
        return EntropyArchive(game, pursuer, self.genomes, self)

    @property
    def test_game(self) -> Game:
        """The game that tests evader A. It starts after every sample that selects evader A."""
        return self._get_long_sample_game(_VALIDATION_SAMPLES[-1] + 1)

    @cached_property
    def protean_index(self) -> int | None:
        """The index of the genome that is most like the paper's evader A, or None if none is.

        Evader A has 1 to 2 bits at order 0, and at least half of that at order 9. Candidates that
        exceed the mean distance of direct pursuit, 2 body lengths, rank first. Within each group,
        they rank by mean distance at order 9.
        """
        if self._training_archive:
            return self._training_archive.protean_index
        candidates = _filter_evader_a_candidates(self._selection_scores)
        candidates = candidates.assign(escapes=candidates["mean_distance"] > 2.2)
        candidates = candidates.sort_values(["escapes", "distance_order_9"], ascending=False)
        for index in candidates.index:
            if self._is_protean_on_long_samples(index):
                return int(index)
        return None

    def compute_game_values(self) -> dict[str, float]:
        """Return the value of prediction and of unpredictability, in body lengths.

        `prediction_worth` is the median, over evaders, of the mean distance from the direct pursuer
        minus that from `pursuer`. `unpredictability_worth` is the mean distance of the best
        unpredictable evader minus that of the best regular one, or NaN if either is missing.
        """
        entropy = self._selection_scores["entropy_order_9"]
        distance = self._test_scores["mean_distance"]
        regular_index = self._select_best(entropy < _MAX_REGULAR_BITS)
        unpredictable_index = self._select_best(entropy >= _MIN_UNPREDICTABLE_BITS)
        distance_gain = np.nan
        if regular_index is not None and unpredictable_index is not None:
            distance_gain = distance[unpredictable_index] - distance[regular_index]
        return {
            "prediction_worth": (self._test_scores["distance_direct"] - distance).median(),
            "unpredictability_worth": distance_gain,
        }

    def measure_evader_a(self) -> dict[str, float] | None:
        """Return evader A's mean distances and entropy over a million steps, if there is one."""
        if self.protean_index is None:
            return None
        genome = self.genomes[[self.protean_index]]
        scores = _measure_segment(self.test_game, self._pursuers, genome, LONG_SAMPLE_STEPS)
        return {str(column): float(value) for column, value in scores.iloc[0].items()}

    def analyze(self) -> Result:
        """Return the archive's metrics, with the tables `continuum` and `continuum_paths`."""
        bands = self._selection_scores["entropy_order_9"] // _BAND_BITS
        best_by_band = (self._select_best(bands == band) for band in sorted(bands.unique()))
        best_indices = [index for index in best_by_band if index is not None]
        table = self._test_scores.rename_axis("evader").reset_index()
        table["best_of_band"] = table.index.isin(best_indices)
        table["evader_a"] = table.index == self.protean_index
        paths = self._tabulate_example_paths(table, best_indices or [0])
        metrics = {
            **self.compute_game_values(),
            "evaders_held": len(table),
            "evader_a": self.measure_evader_a(),
        }
        return Result(metrics, {"continuum": table, "continuum_paths": paths})

    @property
    def _pursuers(self) -> dict[str, Pursuer]:
        """The pursuers of every segment, by the column for their mean distance."""
        order_9_pursuer = to_statistical_pursuer(self.pursuer).copy_with(order=ORDERS[-1])
        return {"mean_distance": self.pursuer, "distance_order_9": order_9_pursuer}

    @property
    def _selection_segment_game(self) -> Game:
        return _skip_segment(self.game, _SEARCH_STEPS)

    @property
    def _test_segment_game(self) -> Game:
        return _skip_segment(self._selection_segment_game, _SAMPLE_STEPS)

    @cached_property
    def _selection_scores(self) -> DataFrame:
        game = self._selection_segment_game
        return _measure_segment(game, self._pursuers, self.genomes, _SAMPLE_STEPS)

    @cached_property
    def _test_scores(self) -> DataFrame:
        pursuers = self._pursuers | {"distance_direct": DirectPursuer()}
        return _measure_segment(self._test_segment_game, pursuers, self.genomes, _SAMPLE_STEPS)

    def _get_long_sample_game(self, sample_index: int) -> Game:
        skipped_steps = _SAMPLE_STEPS + sample_index * LONG_SAMPLE_STEPS
        return _skip_segment(self._test_segment_game, skipped_steps)

    def _is_protean_on_long_samples(self, genome_index: int) -> bool:
        for sample_index in _VALIDATION_SAMPLES:
            game = self._get_long_sample_game(sample_index)
            scores = _measure_segment(game, {}, self.genomes[[genome_index]], LONG_SAMPLE_STEPS)
            if _filter_evader_a_candidates(scores).empty:
                return False
        return True

    def _select_best(self, mask: Series) -> int | None:
        """Return the index of the evader in `mask` with the highest distance in the selection segment.

        An evader whose entropy differs in the test segment is excluded: it belongs to no one band.
        """
        entropy_change = (
            self._test_scores["entropy_order_9"] - self._selection_scores["entropy_order_9"]
        )
        is_stationary = entropy_change.abs() < _BAND_BITS / 2
        distances = self._selection_scores["mean_distance"][mask & is_stationary]
        return int(distances.idxmax()) if len(distances) else None

    def _tabulate_example_paths(self, table: DataFrame, indices: list[int]) -> DataFrame:
        """Return the paths of evader A and of evenly spaced `indices`, with their rows of `table`."""
        example_count = _PATH_COUNT if self.protean_index is None else _PATH_COUNT - 1
        ranks = np.linspace(0, len(indices) - 1, example_count).round()
        is_example = table.index.isin([indices[int(rank)] for rank in ranks])
        examples = table[is_example | table["evader_a"]].sort_values("entropy_order_9")
        genomes = self.genomes[examples.index.tolist()]
        turns = self._test_segment_game.generate_turns(genomes, _PATH_STEPS)
        paths = integrate_turns(turns).cumsum(1).numpy()
        return pd.concat(
            DataFrame({"x": path.real, "y": path.imag, **row})
            for path, row in zip(paths, examples.to_dict("records"), strict=True)
        )


def _get_segment_length(game: Game, min_steps: int) -> int:
    """Return `min_steps`, or more if the segment's games would overlap outside their warm-ups."""
    return max(min_steps, game.warmup + _GAME_COUNT * game.steps)


def _skip_segment(game: Game, min_steps: int) -> Game:
    """Return `game` with its start moved past a segment of at least `min_steps`."""
    return game.shift_start(_get_segment_length(game, min_steps))


def _measure_segment(
    game: Game, pursuers: dict[str, Pursuer], genomes: Genomes, sample_steps: int
) -> DataFrame:
    """Measure each genome on the segment that starts where `game` does.

    Returns a row per genome, with its entropy over `sample_steps`, and a column per key of
    `pursuers` with its mean distance in games that start at random steps of the segment.
    """
    generator = create_generator("test")
    segment_steps = _get_segment_length(game, sample_steps)
    start_generator = create_generator("segment starts")
    starts = torch.randint(
        segment_steps - game.length + 1, (_GAME_COUNT,), generator=start_generator
    )
    batch_size = max(_MAX_BATCH_STEPS // (game.lead_in + segment_steps), 1)
    batches = torch.arange(len(genomes)).split(batch_size)
    tables = []
    for indices in show_progress(batches, "measuring evaders") if len(batches) > 1 else batches:
        turns = game.generate_turns(genomes[indices], segment_steps)
        entropy = held_out_entropy(to_symbols(turns[:, :sample_steps]), ORDERS[-1]).numpy()
        columns = {"entropy_order_0": entropy[:, 0], "entropy_order_9": entropy[:, 9]}
        game_turns = turns.unfold(1, game.length, 1)[:, starts].flatten(0, 1)
        for column, pursuer in pursuers.items():

            def play_batch(batch_turns: Tensor, pursuer: Pursuer = pursuer) -> GameResult:
                return play_blind(batch_turns, pursuer, game, generator)

            games = play_in_batches(game_turns, play_batch, game.length, True, pursuer)
            columns[column] = games.mean_distance.view(len(indices), -1).mean(1).numpy()
        tables.append(DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _filter_evader_a_candidates(scores: DataFrame) -> DataFrame:
    """Return the rows of `scores` that satisfy each entropy bound of evader A by `_MARGIN_BITS`."""
    is_candidate = [
        # The bound at order 9 is half of the reduced entropy at order 0, hence 1.5 margins.
        is_protean(order_0 - _MARGIN_BITS, order_9 - 1.5 * _MARGIN_BITS)
        and order_0 + _MARGIN_BITS <= 2
        for order_0, order_9 in scores[["entropy_order_0", "entropy_order_9"]].to_numpy()
    ]
    return scores[is_candidate]
