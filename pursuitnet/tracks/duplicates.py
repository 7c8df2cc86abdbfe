"""Identification of tracks that are not independent, and so must be on one side of a data split.

Runs store the hashes that this module computes. Changing one would invalidate saved runs.
"""

import hashlib
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from pursuitnet.core import derive_seed
from pursuitnet.tracks.copies import find_copy_pairs
from pursuitnet.tracks.errors import Option, TrackError
from pursuitnet.tracks.identity import Evidence, to_name_key
from pursuitnet.tracks.names import format_names
from pursuitnet.tracks.recording import Recording, is_role
from pursuitnet.tracks.similarity import Pair, filter_outliers, find_comoving_pairs, get_paths
from pursuitnet.tracks.table import FloatArray, IntArray

_WINDOW_SIZE = 16  # steps in one motion hash
_MIN_SHARED_HASHES = 8
_MAX_TRACKS_PER_CHASE = 4  # a chase can include a perch, or a track that is split in two
_EVIDENCE_DESCRIPTIONS = {
    Evidence.NAME: "by a name that applies to every file",
    Evidence.NUMBER: "by a number that is assumed to apply to every file",
    Evidence.FILE_NAME: "by the file's name without its trial number",
    Evidence.LOCAL: "by file or trial, with no name that could link them",
}


def hash_origins(recording: Recording, animals: list[str]) -> list[list[int]]:
    """Return each animal's sorted hashes of (file content, track label within the file).

    They do not depend on the options with which the file is read.
    """
    hashes = defaultdict(set)
    labels = recording.tracks[["animal", "source", "track"]]
    for animal, source, track in labels.itertuples(index=False):
        local_label = track.removeprefix(source).lstrip("/") or "0"
        hashes[animal].add(derive_seed(recording.hash_source(source), local_label))
    return [sorted(hashes[animal]) for animal in animals]


def hash_motion(recording: Recording, animals: list[str]) -> list[NDArray[np.int64]]:
    """Return each animal's hashes of the sliding windows over its raw steps in x and y.

    They are invariant to the file, name, unit, origin and frame rate, to trimming, and to flipped
    or swapped axes.
    """
    weights = np.frombuffer(hashlib.shake_128(b"marks").digest(16 * _WINDOW_SIZE), np.int64)
    animal_rows = recording.points.groupby("animal").indices
    positions = recording.points[["x", "y"]].to_numpy()
    hashes = []
    for animal in animals:
        steps = np.sort(np.abs(np.diff(positions[animal_rows[animal]], axis=0)))
        steps = np.pad(steps, ((0, _WINDOW_SIZE), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(steps, _WINDOW_SIZE, axis=0)
        is_moving = windows.any(axis=1).sum(axis=1) > _WINDOW_SIZE // 2
        windows = windows[is_moving].reshape(-1, 2 * _WINDOW_SIZE)
        normalized = windows / windows.max(axis=1, keepdims=True, initial=0)
        hashes.append(np.round(normalized * 314.159).astype(np.int64) @ weights)
    return hashes


def get_global_names(recording: Recording) -> list[str]:
    """Return for each of `recording.tracks` the key of its name in every file, or "" if it has none."""
    labels = recording.tracks[["animal", "evidence"]].itertuples(index=False)
    return [
        "" if evidence == Evidence.LOCAL.value else to_name_key(animal)
        for animal, evidence in labels
    ]


def merge_dependent_animals(recording: Recording) -> Recording:
    """Give one `animal` label to the tracks that must be on one side of a split.

    Those are the tracks of one individual, copies, tracks that move together, and each chase. A
    note is added with the number of individuals and the evidence for it.

    Raises:
        InputError: The labels do not determine the individuals.
    """
    _check_identity_candidates(recording)
    tracks = recording.tracks
    raw_paths = get_paths(recording)
    paths = [filter_outliers(path) for path in raw_paths]
    track_animals = tracks["animal"].tolist()
    roles = tracks["role"].str.casefold().tolist()
    animals = list(dict.fromkeys(track_animals))
    scene_ids = pd.factorize(tracks["scene"])[0]
    chase_pairs = _find_chase_pairs(paths, scene_ids)

    def to_edges(pairs: Iterable[Pair]) -> list[tuple[str, str]]:
        return [(track_animals[i], track_animals[j]) for i, j in pairs]

    edges_by_reason = {
        "spellings of one name": to_edges(_iter_spelling_pairs(recording)),
        "tracks that move together": to_edges(find_comoving_pairs(paths, scene_ids)),
        "copies": [
            *to_edges(find_copy_pairs(raw_paths)),
            *_iter_shared_motion_pairs(recording, animals),
        ],
        "chases": to_edges(
            (i, j)
            for i, j in chase_pairs
            if roles[i] != roles[j] and is_role(roles[i]) and is_role(roles[j])
        ),
    }
    groups = DisjointSet(animals)
    merge_counts = {
        reason: sum(groups.merge(*edge) for edge in edges)
        for reason, edges in edges_by_reason.items()
    }
    chase_edges = to_edges(chase_pairs)
    root_edges = [(groups[first], groups[second]) for first, second in chase_edges]
    roots = list({groups[animal] for animal in animals})
    if len(_find_components(roots, root_edges)) > 1:  # otherwise nothing would be left to split
        merge_counts["chases"] += sum(groups.merge(*edge) for edge in chase_edges)
    elif len(roots) == 2 and len({scene_ids[i] for i, _ in chase_pairs}) > 1:
        raise TrackError(
            "every trial has the same two names, so a split by animal would separate each pair. "
            "If each trial has different individuals, set ",
            Option("name_scope", "trial"),
            ", or select the column of roles with ",
            Option("role_column"),
        )
    merged_labels = {}
    for group in groups.subsets():
        merged_labels.update(dict.fromkeys(group, min(group)))
    points = recording.points.assign(animal=recording.points["animal"].map(merged_labels))
    note = _describe_individuals(tracks, merge_counts)
    return replace(recording, points=points, notes=[*recording.notes, note])


def _check_identity_candidates(recording: Recording) -> None:
    """Reject unnamed tracks if an unused header variable could identify their individuals."""
    candidates = recording.identity_candidates
    if candidates and (recording.tracks["evidence"] != Evidence.NAME.value).any():
        raise TrackError(
            f"the header variable {format_names(candidates)} may identify the animals: select it "
            "with ",
            Option("track", shlex.quote(candidates[0])),
            ", or set ",
            Option("name_scope", "trial"),
            " if each trial has different individuals",
        )


def _describe_individuals(tracks: pd.DataFrame, merge_counts: dict[str, int]) -> str:
    evidence_counts = tracks.drop_duplicates("animal")["evidence"].value_counts()
    individual_count = int(evidence_counts.sum())
    sources = ", ".join(
        f"{count:,} {_EVIDENCE_DESCRIPTIONS[Evidence(evidence)]}"
        for evidence, count in evidence_counts.items()
    )
    note = f"found {individual_count:,} individuals in {len(tracks):,} tracks: {sources}"
    merges = ", ".join(f"{reason}: {count:,}" for reason, count in merge_counts.items() if count)
    if merges:
        group_count = individual_count - sum(merge_counts.values())
        note += f"; they count as {group_count:,} animals after merging ({merges})"
    return note


def _iter_spelling_pairs(recording: Recording) -> Iterator[Pair]:
    """Yield pairs of tracks in different scenes whose global names differ only in spelling."""
    scenes = recording.tracks["scene"].tolist()
    first_indices: dict[str, int] = {}
    for index, key in enumerate(get_global_names(recording)):
        first_index = first_indices.setdefault(key, index)
        if key and scenes[index] != scenes[first_index]:
            yield first_index, index


def _iter_shared_motion_pairs(
    recording: Recording, animals: list[str]
) -> Iterator[tuple[str, str]]:
    """Yield the pairs of animals that share most motion hashes, as a trimmed copy does."""
    hashes = [np.unique(animal_hashes) for animal_hashes in hash_motion(recording, animals)]
    hash_counts = np.array([len(animal_hashes) for animal_hashes in hashes])
    animal_ids = np.repeat(range(len(animals)), hash_counts)
    table = pd.DataFrame({"hash": np.concatenate(hashes), "animal": animal_ids})
    table["first_animal"] = table.groupby("hash")["animal"].transform("first")
    repeated = table[table["animal"] != table["first_animal"]]
    for (i, j), shared_count in repeated.value_counts(["animal", "first_animal"]).items():
        if shared_count >= max(_MIN_SHARED_HASHES, min(hash_counts[i], hash_counts[j]) / 2):
            yield animals[i], animals[j]


def _find_chase_pairs(paths: Sequence[FloatArray], scene_ids: IntArray) -> list[Pair]:
    """Return the pairs of tracks that overlap in time, in a scene with few tracks."""
    return [
        (i, j)
        for members in pd.Series(scene_ids).groupby(scene_ids).indices.values()
        if len(members) <= _MAX_TRACKS_PER_CHASE
        for i, j in combinations(members, 2)
        if paths[i][0, 0] < paths[j][-1, 0] and paths[j][0, 0] < paths[i][-1, 0]
    ]


def _find_components(nodes: list[str], edges: Iterable[tuple[str, str]]) -> list[set[str]]:
    """Return the connected components of a graph."""
    disjoint_set = DisjointSet(nodes)
    for edge in edges:
        disjoint_set.merge(*edge)
    return disjoint_set.subsets()
