"""Recorded flights as prey, split by animal into a training set and a test set.

The state is saved as prey.pt. Its "origins" are each animal's hashes from `hash_origins`, its
"global_names" are each animal's keys from `get_global_names`, and its "trained_marks" are the
training animals' hashes from `hash_motion`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from torch import Tensor

from pursuitnet.camouflage.prey import HeldOut, draw_flights, scale_to_mean_step
from pursuitnet.core import Range, State, check_fields, check_range, derive_seed, log, require
from pursuitnet.tracks.errors import TrackError
from pursuitnet.tracks.names import format_names
from pursuitnet.tracks.options import ReadOptions, get_source_name

if TYPE_CHECKING:
    from pursuitnet.tracks import Recording
    from pursuitnet.tracks.table import FloatArray

_RECORD_KEYS = ("trained_marks", "trained_tracks", "trained_origins", "tested_origins")
_MAX_STORED_POINTS = 200_000  # of the training tracks, which are stored to detect copies


@dataclass(kw_only=True)
class RecordedPrey(ReadOptions):
    """Flights from a file or directory, which is read on first use and split by animal.

    Args:
        path: The file or directory of tracks. Of chases, only the targets are used unless
            prey.animals is set.
        dims: The number of spatial dimensions; follows arena.dims. In 2D, z is dropped.
        frames: The number of frames in a flight.
        frame_rate: The rate to which the tracks are resampled, in frames per second.
        mean_step: The mean step length to which one common factor scales all flights.
        test_share: The fraction of the animals that is held out.
        split_seed: The seed of the split, which otherwise depends only on the animals' names.
        fold: For cross-validation, the index of the held-out fold, from 0.
        folds: The number of cross-validation folds.
    """

    path: str
    dims: Annotated[int, Range(2, 3)] = 2
    frames: Annotated[int, Range(2, 10_000)] = 40
    frame_rate: Annotated[float, Range(0, exclusive=True)] = 24.0
    mean_step: Annotated[float, Range(0, 1e9, exclusive=True)] = 4.5
    test_share: Annotated[float, Range(0, 0.9, exclusive=True)] = 16 / 91
    split_seed: int = 0
    fold: int | None = None
    folds: Annotated[int, Range(2)] = 5

    def __post_init__(self) -> None:
        check_fields(self, "prey.")
        check_range("prey.fold", self.fold or 0, 0, self.folds - 1)
        super().__post_init__()
        self._state: State | None = None

    @property
    def name(self) -> str:
        return f"recorded ({get_source_name(self.path)})"

    @property
    def source(self) -> str:
        return self.path

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        """Draw `n` training flights with replacement. Return [n, frames, dims] in arena units."""
        state = self.state_dict()
        return draw_flights(state["paths"][~state["test"]], n, generator)

    def test_flights(self, n: int, generator: torch.Generator) -> HeldOut:
        """Return all flights of the held-out animals, regardless of `n` and `generator`."""
        state = self.state_dict()
        is_test = state["test"]
        return HeldOut(state["paths"][is_test], state["animals"][is_test], "animals", "recorded")

    def state_dict(self) -> State:
        """Return the flights with their split and scale, which replace the source file.

        Raises:
            InputError: On first use, the tracks cannot be read or are too few to split.
        """
        if self._state is None:
            self.exclude_trained([], training=True)
        assert self._state is not None
        return self._state

    def load_state_dict(self, state: State) -> None:
        self._state = state

    def matches_source(self, state: State) -> bool:
        """Return whether every track with a flight in the source has its content in `state`."""
        from pursuitnet.tracks import cut_flights
        from pursuitnet.tracks.duplicates import hash_origins

        # Tracks are compared, because the saved run may have grouped them into other animals.
        with _prefix_options():
            recording = self._read_recording()
            points = recording.points.assign(animal=recording.points["track"])
            recording = replace(recording, points=points)
            _, tracks, _ = cut_flights(recording, self.frame_rate, self.frames, self.dims)
        saved_origins = {origin for origins in state["origins"] for origin in origins}
        current_origins = hash_origins(recording, np.unique(tracks).tolist())
        return bool(current_origins) and all(map(saved_origins.issuperset, current_origins))

    def get_training_record(self) -> State:
        """Return the hashes, names and tracks that identify the training animals."""
        state = self.state_dict()
        record = {key: state[key] for key in _RECORD_KEYS}
        return record | {"trained_names": _get_trained_names(state)}

    def exclude_trained(self, records: Sequence[State], training: bool) -> None:
        """Read the source, and build a test set of animals that no earlier model trained on.

        Args:
            records: The `get_training_record()` of each prey that the model was trained on.
            training: Whether to keep a training set. If not, every unseen animal is tested.

        Raises:
            InputError: The tracks cannot be read or split, or no unseen animal is left to test.
        """
        from pursuitnet.tracks.duplicates import hash_motion

        source_name = get_source_name(self.path)
        state, recording = self._read_source()
        names = state["names"]
        motion_hashes = [torch.from_numpy(hashes) for hashes in hash_motion(recording, names)]
        tracks = _get_animal_tracks(recording, names)
        unseen = set(range(len(names)))
        for record in records:
            unseen &= _find_unseen_animals(record, state, motion_hashes, tracks)
        tested = self._select_test_animals(names, unseen) if training else sorted(unseen)
        require(
            tested,
            f"the model has trained on every animal to be tested in {source_name}. If the names "
            "there denote other individuals than in its training files, set prey.name_scope=file",
        )
        trained = sorted(set(range(len(names))) - set(tested))

        no_hashes = torch.empty(0, dtype=torch.int64)
        trained_hashes = [motion_hashes[animal] for animal in trained]
        state["trained_marks"] = torch.cat([no_hashes, *trained_hashes]).unique()
        trained_paths = [path for animal, path in tracks if animal not in tested]
        stride = sum(map(len, trained_paths)) // _MAX_STORED_POINTS + 1
        state["trained_tracks"] = [torch.tensor(path[::stride]) for path in trained_paths]
        for key, animals in ("tested_origins", tested), ("trained_origins", trained):
            state[key] = [origin for animal in animals for origin in state["origins"][animal]]
        is_test = torch.isin(state["animals"], torch.tensor(tested))
        state["test"] = is_test
        state["trained_names"] = sorted(
            {name for animal in trained for name in state["global_names"][animal]}
        )
        note = (
            f"scaled by {state['scale']:.6g} to a mean step of {self.mean_step:g}; held out "
            f"{int(is_test.sum())} of {len(is_test)} flights, from {len(tested)} of {len(names)} "
            "animals"
        )
        log.info(f"{source_name}: " + "; ".join([*state["notes"][-2:], note]))
        state["notes"].append(note)
        self._state = state

    def _select_test_animals(self, names: list[str], unseen: set[int]) -> list[int]:
        """Return the indices into `names` of the animals to hold out, all of them in `unseen`."""
        min_count = 2 if self.fold is None else self.folds
        noun = "animal" if len(names) == 1 else "animals"
        require(
            len(names) >= min_count,
            f"{get_source_name(self.path)} has too few flights to split by animal: expected at "
            f"least {min_count} animals, got {len(names)} {noun} ({format_names(names) or 'unnamed'}). "
            "Tracks that move together or have the same name count as one animal. Select others "
            "with prey.animals=; or, if a name denotes a different individual in each trial, set "
            "prey.name_scope=trial or prey.role_column=",
        )
        order = sorted(range(len(names)), key=lambda i: derive_seed(self.split_seed, names[i]))
        if self.fold is not None:
            return [animal for animal in order[self.fold :: self.folds] if animal in unseen]
        test_count = min(max(round(self.test_share * len(names)), 1), len(names) - 1)
        return [animal for animal in order if animal in unseen][:test_count]

    def _read_recording(self) -> "Recording":
        from pursuitnet.tracks import read_recording

        recording = read_recording(self.path, self)
        return recording if self.animals else recording.select_targets()

    def _read_source(self) -> tuple[State, "Recording"]:
        """Return the state without its split, and the recording that it was cut from."""
        from pursuitnet.tracks import cut_flights
        from pursuitnet.tracks.duplicates import (
            get_global_names,
            hash_origins,
            merge_dependent_animals,
        )

        with _prefix_options():
            recording = self._read_recording()
            track_names = get_global_names(recording)
            recording = merge_dependent_animals(recording)
            flights, flight_animals, note = cut_flights(
                recording, self.frame_rate, self.frames, self.dims
            )
        require(len(flights), f"{get_source_name(self.path)} has too few flights: {note}")
        distinct_animals, animal_ids = np.unique(flight_animals, return_inverse=True)
        paths, scale = scale_to_mean_step(torch.from_numpy(flights), self.mean_step)
        names = distinct_animals.tolist()
        global_names: dict[str, set[str]] = {name: set() for name in names}
        for animal, track_name in zip(recording.tracks["animal"], track_names, strict=True):
            if track_name and animal in global_names:
                global_names[animal].add(track_name)
        # With one trial, `name_scope` still decides whether names link it to other runs' files.
        unused = {k: v for k, v in recording.unused_options.items() if k != "name_scope"}
        state = {
            "paths": paths,
            "starts": torch.tensor(flights[:, 0]),  # in the file's unit
            "unit": recording.unit,
            "unused": unused,
            "animals": torch.from_numpy(animal_ids),
            "names": names,
            "global_names": [sorted(global_names[name]) for name in names],
            "scale": scale,
            "notes": [*recording.notes, note],
            "origins": hash_origins(recording, names),
        }
        return state, recording


@contextmanager
def _prefix_options() -> Iterator[None]:
    """Make any `TrackError` suggest its options as keys under `prey`."""
    try:
        yield
    except TrackError as error:
        error.option_prefix = "prey."
        raise


def _get_trained_names(state: State) -> list[str]:
    """Return the keys of the training animals' names. A state without them has only labels."""
    from pursuitnet.tracks.identity import to_name_key

    if "trained_names" in state:
        return list(state["trained_names"])
    animal_ids = state["animals"][~state["test"]].unique().tolist()
    return [to_name_key(state["names"][animal].rpartition("/")[2]) for animal in animal_ids]


def _get_animal_tracks(recording: "Recording", names: list[str]) -> list[tuple[int, "FloatArray"]]:
    """Return (index into `names`, path [samples, 1 + dims]) for each track of those animals."""
    from pursuitnet.tracks.similarity import get_paths

    animal_ids = {name: index for index, name in enumerate(names)}
    tracks = zip(recording.tracks["animal"], get_paths(recording), strict=True)
    return [(animal_ids[name], path) for name, path in tracks if name in animal_ids]


def _find_unseen_animals(
    record: State,
    state: State,
    motion_hashes: list[Tensor],
    tracks: list[tuple[int, "FloatArray"]],
) -> set[int]:
    """Return the indices of the animals that are not in the training set of `record`.

    For a file that the record's prey also read, the recorded split decides. For any other file,
    an animal was seen if it has the name of a training animal, is a copy of a training track, or
    shares over 1% of its motion hashes.
    """
    trained_origins = set(record.get("trained_origins", ()))
    tested_origins = set(record.get("tested_origins", ()))
    trained_names = set(record.get("trained_names", ()))
    trained_hashes = record.get("trained_marks", torch.empty(0, dtype=torch.int64))
    is_trained_hash = torch.isin(torch.cat(motion_hashes), trained_hashes)
    hash_matches = is_trained_hash.split([len(hashes) for hashes in motion_hashes])
    copied_animals = _find_copied_animals(tracks, record.get("trained_tracks", ()))
    unseen = set()
    for animal, (animal_origins, matches) in enumerate(
        zip(state["origins"], hash_matches, strict=True)
    ):
        if not trained_origins.isdisjoint(animal_origins):
            continue
        is_duplicate = animal in copied_animals or matches.sum() > len(matches) // 100
        has_trained_name = not trained_names.isdisjoint(state["global_names"][animal])
        if tested_origins.issuperset(animal_origins) or not (is_duplicate or has_trained_name):
            unseen.add(animal)
    return unseen


def _find_copied_animals(
    tracks: list[tuple[int, "FloatArray"]], trained_paths: Sequence[Tensor]
) -> set[int]:
    """Return the animals of the `tracks` that are copies of any of `trained_paths`."""
    from pursuitnet.tracks.copies import find_copy_pairs

    if not trained_paths:
        return set()
    paths = [path for _, path in tracks] + [path.numpy() for path in trained_paths]
    return {tracks[i][0] for i, j in find_copy_pairs(paths) if i < len(tracks) <= j}
