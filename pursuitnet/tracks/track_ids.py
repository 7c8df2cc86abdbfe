"""Assignment of a table's rows to tracks, from the values in its ID columns."""

from collections import Counter
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from pursuitnet.tracks.errors import Message, TrackError
from pursuitnet.tracks.layout import IdColumns, Layout
from pursuitnet.tracks.names import suggest_columns, to_key
from pursuitnet.tracks.table import FloatArray, IntArray, Table, combine_codes


def refine_id_columns(table: Table, id_columns: IdColumns, time: FloatArray) -> IdColumns:
    """Correct `id_columns`, which came from the column names, by the values in those columns."""
    if id_columns.animal and not id_columns.is_explicit and len(table) > 2:
        id_columns = _drop_false_animal_columns(table, id_columns, time)
    if not id_columns.animal:
        id_columns = replace(id_columns, animal=id_columns.tracklet, tracklet=[])
    for column in id_columns.role:
        if to_key(table.names[column]) == "species" and column not in id_columns.animal:
            track_ids = table.get_codes(id_columns.key_columns)
            species = table.get_codes([column])
            varies = _varies_within_track(species, track_ids)
            if varies and not _alternates_within_track(species, track_ids, time):
                # The animals of each species are numbered separately.
                id_columns = replace(id_columns, animal=[column, *id_columns.animal])
    return id_columns


def assign_track_ids(layout: Layout, time: FloatArray) -> tuple[IntArray, list[dict[str, str]]]:
    """Return each row's track ID [rows], and each track's trial, name, tracklet and role."""
    table = layout.table
    id_columns = layout.id_columns
    trial_codes, trials = table.encode_labels(id_columns.trial)
    name_codes, names = table.encode_labels(id_columns.animal)
    tracklet_codes, tracklets = table.encode_labels(id_columns.tracklet)
    role_codes, roles = table.encode_labels(id_columns.role)
    group_codes = combine_codes(trial_codes, tracklet_codes, table.get_codes(id_columns.part))
    name_codes, names = _merge_case_variants(name_codes, names, group_codes, time)
    track_ids = combine_codes(trial_codes, name_codes, tracklet_codes)
    # A value that changes along a track is not a role.
    has_roles = layout.options.role_column or not _varies_within_track(role_codes, track_ids)
    identifiers = [
        {
            "trial": trials[trial_codes[row]],
            "name": names[name_codes[row]],
            "tracklet": tracklets[tracklet_codes[row]],
            "role": roles[role_codes[row]] if has_roles else "",
        }
        for row in np.unique(track_ids, return_index=True)[1]
    ]
    return track_ids, identifiers


def check_single_animal(layout: Layout, time: FloatArray | None = None) -> None:
    """Check that no column appears to identify animals, in a table that has no ID columns.

    The rows are compared in order of `time` [rows], or else in file order.
    """
    table = layout.table
    columns = layout.get_unassigned_generic_columns([*layout.time_columns, layout.frame_column])
    if not columns:
        return
    order = np.arange(len(table)) if time is None else np.argsort(time, kind="stable")
    position = layout.keypoints[0].get_positions(table)[order, :2]
    for column in columns:
        if _is_likely_animal_column(table.cells[column].iloc[order], position, time is None):
            raise TrackError(
                f"column {table.names[column]} may identify animals: select it with ",
                *suggest_columns(table.names, {"track": column}),
                ", or remove it",
            )


def suggest_id_columns(layout: Layout) -> Message:
    """Suggest the unused columns that could separate animals or trials."""
    table = layout.table
    id_columns = layout.id_columns
    assigned = {*id_columns.key_columns, *layout.time_columns, layout.frame_column}
    assigned.update(column for keypoint in layout.keypoints for column in keypoint.axes)
    candidates = [
        column
        for column in range(len(table.names))
        if column not in assigned and 1 < table.cells[column].nunique() <= max(len(table) / 2, 2)
    ]
    if not candidates:
        return ["If the table has several animals or trials, add a column that identifies them"]
    animal_columns = id_columns.animal + id_columns.tracklet
    has_several_animals = any(table.cells[column].nunique() > 1 for column in animal_columns)
    option = "trial_column" if has_several_animals else "track"
    return [
        "If a column identifies animals or trials, select it with ",
        *suggest_columns(table.names, *({option: column} for column in candidates)),
    ]


def _drop_false_animal_columns(table: Table, id_columns: IdColumns, time: FloatArray) -> IdColumns:
    """Drop the animal columns that number rows or detections, or that name categories."""
    time_codes = _encode_times(time)
    animal = id_columns.animal
    if id_columns.tracklet or len(table) > 50 or not _has_duplicate_rows(time_codes):
        animal = [column for column in animal if not table.cells[column].is_unique]
    if not id_columns.tracklet:
        return replace(id_columns, animal=animal)
    track_ids = table.get_codes(id_columns.trial + id_columns.tracklet)
    if _has_duplicate_rows(track_ids, time_codes):
        return replace(id_columns, animal=animal)
    trial_codes = table.get_codes(id_columns.trial)
    confirmed = []
    categories = []
    for column in animal:
        if to_key(table.names[column]) not in ("id", "name"):
            confirmed.append(column)
            continue
        codes = table.get_codes([column])
        if _has_duplicate_rows(trial_codes, codes, time_codes):  # two positions at one time
            categories.append(column)
        elif not _alternates_within_track(codes, track_ids, time):
            confirmed.append(column)
    return replace(id_columns, animal=confirmed, role=id_columns.role or categories[:1])


def _encode_times(time: FloatArray) -> IntArray:
    return pd.factorize(time, use_na_sentinel=False)[0]


def _has_duplicate_rows(*code_arrays: IntArray) -> bool:
    """Return whether two rows are equal in all of `code_arrays`."""
    return bool(combine_codes(*code_arrays).max() + 1 < len(code_arrays[0]))


def _varies_within_track(codes: IntArray, track_ids: IntArray) -> bool:
    return bool(combine_codes(track_ids, codes).max() > track_ids.max())


def _alternates_within_track(codes: IntArray, track_ids: IntArray, time: FloatArray) -> bool:
    """Return whether `codes` changes and later returns to an earlier value, within one track."""
    pair_codes = combine_codes(track_ids, codes)[np.lexsort([time, track_ids])]
    return bool(np.count_nonzero(np.diff(pair_codes)) > pair_codes.max())


def _merge_case_variants(
    codes: IntArray, names: list[str], group_codes: IntArray, time: FloatArray
) -> tuple[IntArray, list[str]]:
    """Merge `names` that differ only in letter case into their most frequent spelling.

    Spellings that occur at the same time in one group, such as a trial, stay separate.
    """
    folded_names = [normalize("NFKC", name).casefold() for name in names]
    row_counts = np.bincount(codes)
    merged_names = list(names)
    for folded_name, spelling_count in Counter(folded_names).items():
        if spelling_count == 1:
            continue
        variants = [code for code, name in enumerate(folded_names) if name == folded_name]
        rows = np.isin(codes, variants)
        if not _has_duplicate_rows(group_codes[rows], _encode_times(time[rows])):
            most_frequent = variants[row_counts[variants].argmax()]
            for code in variants:
                merged_names[code] = names[most_frequent]
    merged_codes, distinct_names = pd.factorize(np.array(merged_names, dtype=object))
    return merged_codes[codes], list(distinct_names)


def _is_likely_animal_column(cells: pd.Series, position: FloatArray, accept_text: bool) -> bool:
    """Return whether `cells` has few values, and `position` jumps where the value changes.

    With `accept_text`, a few distinct words are sufficient.
    """
    is_valid = np.isfinite(position).all(1) & cells.notna().to_numpy()
    codes, values = pd.factorize(cells[is_valid])
    if not 1 < len(values) <= len(codes) / 2:
        return False
    word_count = sum(str(value)[:1].isalpha() for value in values) if accept_text else 0
    if word_count > 1 and cells.dtype != bool:
        return True
    position = position[is_valid]
    order = np.argsort(codes, kind="stable")
    steps_between = np.linalg.norm(np.diff(position, axis=0), axis=1)[np.diff(codes) != 0]
    sorted_steps = np.linalg.norm(np.diff(position[order], axis=0), axis=1)
    steps_within = sorted_steps[np.diff(codes[order]) == 0]
    if not steps_within.any():
        return False
    return bool(np.median(steps_between) > 3 * np.quantile(steps_within[steps_within > 0], 0.95))
