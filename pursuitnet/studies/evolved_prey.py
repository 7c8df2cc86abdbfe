"""Evolved evaders as the prey of a shadower."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from pursuitnet.camouflage import HeldOut
from pursuitnet.camouflage.prey import draw_flights
from pursuitnet.core import Range, State, check_fields, require, require_memory
from pursuitnet.core.geometry import integrate_turns
from pursuitnet.evasion import Game
from pursuitnet.evolution import Genomes
from pursuitnet.training.run_directory import RunDirectory

_TEST_STRIDE = 5  # every fifth evader is held out


def generate_flights(
    genomes: Genomes, game: Game, flight_count: int, step_count: int, speed: float
) -> Tensor:
    """Return consecutive segments of each evader's path after the warm-up of `game`.

    Returns:
        [genomes, flight_count, step_count + 1, 2] positions from the origin, with steps of `speed`.
    """
    require_memory(
        64 * len(genomes) * flight_count * step_count, "take fewer flights from each evader"
    )
    turns = game.generate_turns(genomes, game.warmup + flight_count * step_count)[:, game.warmup :]
    paths = torch.view_as_real(speed * integrate_turns(turns.reshape(-1, step_count)).cumsum(1))
    return pad(paths.float(), (0, 0, 1, 0)).view(len(genomes), flight_count, -1, 2)


@dataclass
class EvolvedPrey:
    """The survivors of an evolution run's last generation. Every fifth is held out.

    Args:
        run: The evolution run's directory.
        speed: The length of a step, in arena units.
        steps: The number of steps in a flight; follows arena.steps.
        flights: The number of flights from each evader.
    """

    run: str
    speed: Annotated[float, Range(0, 1e9, exclusive=True)] = 4.5
    steps: Annotated[int, Range(1, 10_000)] = 40
    flights: Annotated[int, Range(1, 10_000)] = 10

    name = "evolved evader"

    def __post_init__(self) -> None:
        check_fields(self, "prey.")
        self._state: State = {}

    @property
    def source(self) -> str:
        return self.run

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        """Draw `n` training flights, [n, steps + 1, 2]."""
        return draw_flights(self._get_training_paths().flatten(0, 1), n, generator)

    def _get_training_paths(self) -> Tensor:
        state = self.state_dict()
        return state["paths"][~state["test"]]

    def test_flights(self, n: int, generator: torch.Generator) -> HeldOut:
        """Return every flight of the held-out evaders."""
        state = self.state_dict()
        paths = state["paths"][state["test"]]
        subjects = torch.arange(len(paths)).repeat_interleave(paths.shape[1])
        return HeldOut(paths.flatten(0, 1), subjects, "evaders")

    def state_dict(self) -> State:
        """Return the evaders, their flights, and the mask of those that are held out."""
        if not self._state:
            directory = RunDirectory.open(self.run)
            trainer = directory.load_latest()["trainer"]
            require("population" in trainer, f"prey.run={self.run} is not an evolution run")
            genomes = Genomes.from_state_dict(trainer["population"]["genomes"])
            survivors = genomes[: max(2, len(genomes) // 2)]
            game = directory.config["game"]
            evaders = {
                "genomes": survivors.state_dict(),
                "skipped": game.get("lead_in", 0) + game["warmup"],
                "max_turn": game.get("evader_max_turn"),
            }
            self.load_evaders(
                {"evaders": evaders, "test": torch.arange(len(survivors)) % _TEST_STRIDE == 0}
            )
        return self._state

    def load_state_dict(self, state: State) -> None:
        self._state = state

    def load_evaders(self, state: State) -> None:
        """Take the evaders and their split from `state`, and generate flights with these settings."""
        evaders = state["evaders"]
        game = Game(evader_max_turn=evaders.get("max_turn"))
        game.warmup = evaders["skipped"]  # which can exceed the limit of the setting
        genomes = Genomes.from_state_dict(evaders["genomes"])
        self._state = state | {
            "paths": generate_flights(genomes, game, self.flights, self.steps, self.speed)
        }

    def matches_source(self, state: State) -> bool:
        current = self.state_dict()["paths"][:, 0]
        saved = state["paths"][:, 0]
        return len(current) == len(saved) and bool(_match_flights(current, saved).diagonal().all())

    def get_training_record(self) -> State:
        return {"first_flights": self._get_training_paths()[:, 0].clone()}

    def exclude_trained(self, records: Sequence[State], training: bool) -> None:
        """Remove from the test set each evader that `records` show was trained on."""
        state = self.state_dict()
        for record in records:
            if "first_flights" in record:
                state["test"] &= ~_match_flights(state["paths"][:, 0], record["first_flights"]).any(
                    1
                )
        require(
            state["test"].any(), f"the model has trained on every held-out evader of {self.run}"
        )


def _match_flights(flights: Tensor, others: Tensor) -> Tensor:
    """Return [flights, others]: whether two flights start with the same directions, at any speed."""
    frame_count = min(flights.shape[1], others.shape[1])
    directions = [
        normalize(x[:, :frame_count].diff(dim=1), dim=2).flatten(1) for x in (flights, others)
    ]
    return torch.cdist(directions[0], directions[1], p=torch.inf) < 1e-3
