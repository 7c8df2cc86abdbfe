"""The exposure fitness: the visual error that an evader forces on a trained shadower."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, cast

from torch import Tensor

from pursuitnet.camouflage import Arena, Shadower, Trials, draw_trials, rollout
from pursuitnet.camouflage.task import CamouflageTask
from pursuitnet.config.settings import parse_settings
from pursuitnet.core import Range, check_arguments, create_generator, require
from pursuitnet.evasion import DirectPursuer, Game, Match
from pursuitnet.evasion.task import ExposureFitness
from pursuitnet.evolution import Genomes
from pursuitnet.studies.evolved_prey import generate_flights


class RunExposure(ExposureFitness):
    """The visual error that an evader forces on a run's best shadower, in degrees until capture.

    Args:
        run: The directory of a 2D camouflage run.
        speed: The length of the evader's step, in arena units.
        trials: The number of approaches to each evader, on successive segments of its path.
    """

    name = "the visual error that they force on a shadower"
    deterministic = True

    @check_arguments("fitness.")
    def __init__(
        self,
        run: str,
        speed: Annotated[float, Range(0, 1e9, exclusive=True)] = 4.5,
        trials: Annotated[int, Range(1, 10_000)] = 24,
    ) -> None:
        super().__init__(run, ("camouflage",))
        self._speed = speed
        self._trial_count = trials

    @cached_property
    def _opponent(self) -> tuple[Shadower, Arena]:
        state = self.state_dict()
        task = parse_settings(CamouflageTask, state["source_config"])
        require(
            task.arena.dims == 2,
            f"evaders fly in 2D, so fitness.run needs a 2D shadower, got {task.arena.dims}D",
        )
        return cast(Shadower, task.create_shadower(state["model"]).eval()), task.arena

    def __call__(self, genomes: Genomes, match: Match) -> Tensor:
        """Return the mean visual error [genomes] in degrees. Every evader meets the same starts."""
        shadower, arena = self._opponent
        flights = generate_flights(
            genomes, match.game, self._trial_count, arena.steps, self._speed
        ).cpu()
        poses = draw_trials(arena, flights[0], create_generator("exposure")).poses
        paths = flights.flatten(0, 1).permute(2, 0, 1).contiguous()
        chase = rollout(arena, Trials(paths, poses.repeat(1, 1, len(genomes))), shadower)
        return chase.compute_measures()["visual"].view(len(genomes), -1).nanmean(1)

    def score_held_out(self, genome: Genomes, game: Game) -> float:
        _, arena = self._opponent
        later_game = replace(game, lead_in=game.lead_in + self._trial_count * (arena.steps + 1))
        return float(self(genome, Match(later_game, DirectPursuer(), create_generator())))
