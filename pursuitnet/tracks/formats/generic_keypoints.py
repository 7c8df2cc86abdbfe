"""Inference of a generic table's position columns, and of the animal that each set belongs to."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pursuitnet.tracks.errors import Message, Option, TrackError, join_messages
from pursuitnet.tracks.geodesy import GEOGRAPHIC_PATTERNS, get_geographic_axis
from pursuitnet.tracks.keypoints import compute_spread, find_stationary
from pursuitnet.tracks.layout import Keypoint
from pursuitnet.tracks.names import (
    LENGTH_UNITS,
    find_column,
    format_names,
    get_bracketed_unit,
    normalize_name,
    split_words,
    suggest_columns,
)
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.recording import is_role, parse_role
from pursuitnet.tracks.table import Table

ANIMAL_SEPARATOR = ": "  # a column named "mass A: x" explicitly belongs to the animal "mass A"
_POSITION_WORD = re.compile("pos|position|coord|coordinate|loc|location|" + "|".join(LENGTH_UNITS))
_NON_POSITION_WORD = re.compile(
    "v|vel.*|.*velocity|speed|acc|accel.*|delta|diff|disp.*|dot|err.*|sd|std.*|var|cov|sigma|force"
    "|heading|dir|direction|orient.*|angle|rot.*|gyro|size|scale|ellipse|offset|ci"
    "|mag|magnet.*|gyr.*"
)
_BODY_PART_WORD = re.compile(
    "centroid|cent(er|re)|thorax|body|head|nose|snout|neck|tail.*|abdomen|stinger|beak|spine"
    r"|left.*|right.*|ear|eye|wing|leg|paw|front|back|rear|tip|base|cam\d+"
)
_CONFIDENCE_WORD = re.compile("likelihood|confidence|conf|prob|probability|score")


@lru_cache(256)
def find_coordinate_sets(names: tuple[str, ...]) -> Mapping[tuple[int, ...], str]:
    """Find the sets of columns whose `names` differ only in x, y and z.

    Longitudes and latitudes are used only if there are no other sets.

    Returns:
        A mapping from each set's column indices to its stem: the name without the axis letter.
    """
    coordinate_sets = _match_axis_letters(names)
    if coordinate_sets:
        return coordinate_sets
    axes = [get_geographic_axis(name) for name in names]
    if axes.count("x") == axes.count("y") == 1:  # a single pair, regardless of the other words
        return _match_axis_letters(axes)
    return _match_axis_letters([_replace_geographic_word(name) for name in names])


def create_keypoint_from_options(names: Sequence[str], options: ReadOptions) -> Keypoint:
    """Return the keypoint whose columns the `x`, `y` and `z` options select."""
    axis_columns = []
    for query in filter(None, (options.x, options.y, options.z)):
        terms = [query] if query in names else query.split("+")
        axis_columns.append([find_column(names, term) for term in terms])
    axes = tuple(columns[0] for columns in axis_columns)
    opposite_axes = tuple(columns[-1] for columns in axis_columns)
    if opposite_axes == axes:
        opposite_axes = ()
    stem = ""
    for detected_axes, detected_stem in find_coordinate_sets(tuple(names)).items():
        if detected_axes[:2] == axes[:2]:
            stem = detected_stem
            if not options.z and not opposite_axes:
                axes = detected_axes
            break
    confidence_column = _find_confidence_column(names, split_words(stem))
    return _create_unlabeled_keypoint(
        names, Keypoint("", "", axes, confidence_column, opposite_axes)
    )


def find_keypoints(table: Table, options: ReadOptions, has_animal_column: bool) -> list[Keypoint]:
    """Return the keypoints of `table`, or raise `TrackError` if there are none or it is ambiguous."""
    names = table.names
    if options.x is not None:
        return [create_keypoint_from_options(names, options)]
    stem_words = _find_stem_words(names, options)
    if sorted(stem_words.values()) == [["max"], ["min"]]:  # the corners of a bounding box
        corners = {words[0]: keypoint for keypoint, words in stem_words.items()}
        box = replace(corners["min"], opposite_axes=corners["max"].axes)
        return [_create_unlabeled_keypoint(names, box)]
    keypoints = [
        _label_keypoint(names, keypoint, words, options)
        for keypoint, words in stem_words.items()
        if {"min", "max"}.isdisjoint(words)
    ]
    if (options.body_part is not None and keypoints) or (options.wide and len(keypoints) > 1):
        return keypoints
    if len(keypoints) > 1:
        keypoints = _drop_landmarks(table, keypoints)
    if not keypoints:
        raise TrackError(
            f"none of the columns {format_names(names)} is a position: select the columns with ",
            *(Option("x"), " and ", Option("y")),
        )
    unlabeled = [keypoint for keypoint in keypoints if not keypoint.animal and not keypoint.part]
    if unlabeled:  # plain x and y take precedence over every set that is not another animal
        keypoints = unlabeled + _find_other_animals(
            table, keypoints, unlabeled[0], has_animal_column
        )
    if len(keypoints) == 1:
        return [_create_unlabeled_keypoint(names, keypoints[0])]
    is_box = _is_likely_box(table, keypoints)
    if (
        is_box
        or unlabeled
        or not _has_animal_labels(names, keypoints, has_animal_column)
        or _is_single_body(table, keypoints)
    ):
        raise TrackError(*_describe_ambiguity(names, keypoints, is_box))
    return keypoints


def _replace_geographic_word(name: str) -> str:
    """Replace the longitude or latitude in `name` with x or y. Return "" if it has neither."""
    axis = get_geographic_axis(name)
    if not axis:
        return ""
    return re.sub(rf"(?<![a-z])({GEOGRAPHIC_PATTERNS[axis]})(?![a-z])", axis, normalize_name(name))


def _match_axis_letters(names: Sequence[str]) -> dict[tuple[int, ...], str]:
    """Match each name that contains an x to the names that have y and z in that position."""
    keys = [(normalize_name(name), get_bracketed_unit(name)) for name in names]
    # If names repeat, the nth x belongs to the nth y.
    occurrence_counts = Counter[tuple[str, str]]()
    occurrences = []
    column_by_key: dict[tuple[str, str, int], int] = {}
    column_by_name: dict[str, int] = {}
    for column, (name, unit) in enumerate(keys):
        occurrences.append(occurrence_counts[name, unit])
        occurrence_counts[name, unit] += 1
        column_by_key[name, unit, occurrences[-1]] = column
        column_by_name.setdefault(name, column)
    coordinate_sets: dict[tuple[int, ...], str] = {}
    for x_column, (name, unit) in enumerate(keys):
        for match in re.finditer("x", name):
            prefix = name[: match.start()]
            suffix = name[match.end() :]
            y_column, z_column = (
                column_by_key.get(
                    (sibling, unit, occurrences[x_column]), column_by_name.get(sibling)
                )
                for sibling in (f"{prefix}y{suffix}", f"{prefix}z{suffix}")
            )
            if y_column is None:
                continue
            has_rate_unit = re.search(r"/|\bper\b|s\W*-1", unit) or re.search(
                r"/s|_per_|m_s$", name
            )
            # ax and dx are derivatives, unless they are in a series of animals a, b, c ...
            derivative_letters = "v" if f"{prefix[:-1]}bx{suffix}" in column_by_name else "vad"
            is_derivative = re.search(rf"(^|[\W_])[{derivative_letters}]$", prefix)
            stem = f"{prefix} {suffix}"
            is_other_quantity = any(map(_NON_POSITION_WORD.fullmatch, split_words(stem)))
            if not (has_rate_unit or is_derivative or is_other_quantity):
                axes = (x_column, y_column) if z_column is None else (x_column, y_column, z_column)
                coordinate_sets[axes] = stem
    return coordinate_sets


def _find_stem_words(names: Sequence[str], options: ReadOptions) -> dict[Keypoint, list[str]]:
    """Map an unlabelled keypoint for each coordinate set to the distinctive words of its stem."""
    stem_words = {}
    for axes, stem in find_coordinate_sets(tuple(names)).items():
        words = split_words(stem)
        if options.z:
            axes = (*axes[:2], find_column(names, options.z))
        keypoint = Keypoint("", "", axes, _find_confidence_column(names, words))
        stem_words[keypoint] = [word for word in words if not _POSITION_WORD.fullmatch(word)]
    return stem_words


def _find_confidence_column(names: Sequence[str], stem_words: list[str]) -> int | None:
    """Find the column named by `stem_words` and a confidence word. `score` alone is too vague."""
    for column, name in enumerate(names):
        words = split_words(normalize_name(name))
        other_words = [word for word in words if not _CONFIDENCE_WORD.fullmatch(word)]
        if other_words == stem_words and len(words) == len(stem_words) + 1 and words != ["score"]:
            return column
    return None


def _create_unlabeled_keypoint(names: Sequence[str], keypoint: Keypoint) -> Keypoint:
    """Give a table's only keypoint any plain `z` or confidence column, and clear its labels."""
    axes = keypoint.axes
    if not keypoint.opposite_axes and not get_geographic_axis(names[axes[0]]):
        z_columns = [i for i, name in enumerate(names) if normalize_name(name) == "z"]
        axes = (*axes, *(column for column in z_columns if column not in axes))[:3]
    confidence_column = keypoint.confidence_column
    if confidence_column is None:
        confidence_column = _find_confidence_column(names, [])
    return Keypoint("", "", axes, confidence_column, keypoint.opposite_axes)


def _label_keypoint(
    names: Sequence[str], keypoint: Keypoint, words: list[str], options: ReadOptions
) -> Keypoint:
    """Set the `part` of `keypoint` from the anatomical `words`, and its `animal` from the rest."""
    animal, separator, _ = names[keypoint.axes[0]].rpartition(ANIMAL_SEPARATOR)
    if separator:
        return replace(keypoint, animal=animal)
    part_words = split_words((options.body_part or "").casefold())
    if part_words and words[-len(part_words) :] == part_words:
        animal_words = words[: -len(part_words)]
    elif options.wide:
        animal_words = words
        part_words = []
    else:
        animal_words = [word for word in words if not _BODY_PART_WORD.fullmatch(word)]
        part_words = [word for word in words if _BODY_PART_WORD.fullmatch(word)]
    return replace(keypoint, animal="_".join(animal_words), part="_".join(part_words))


def _has_explicit_animal(names: Sequence[str], keypoint: Keypoint) -> bool:
    return ANIMAL_SEPARATOR in names[keypoint.axes[0]]


def _get_animal_name_pattern(keypoint: Keypoint) -> str:
    """Return the animal's name with each number replaced by 0: fly0 for both fly1 and fly2."""
    return re.sub(r"\d+", "0", keypoint.animal)


def _drop_landmarks(table: Table, keypoints: list[Keypoint]) -> list[Keypoint]:
    """Drop stationary keypoints, except those named by a role, one character or a moving series."""
    is_stationary = find_stationary([keypoint.get_positions(table) for keypoint in keypoints])
    moving = [keypoint for i, keypoint in enumerate(keypoints) if not is_stationary[i]]
    moving_series = {_get_animal_name_pattern(keypoint) for keypoint in moving if keypoint.animal}
    return [
        keypoint
        for i, keypoint in enumerate(keypoints)
        if not is_stationary[i]
        or _get_animal_name_pattern(keypoint) in moving_series
        or parse_role(keypoint.animal)
        or len(keypoint.animal) == 1
    ]


def _find_other_animals(
    table: Table, keypoints: list[Keypoint], reference: Keypoint, has_animal_column: bool
) -> list[Keypoint]:
    """Return the `keypoints` that are numbered, or that have a role and are not stationary."""
    numbered = [
        keypoint for keypoint in keypoints if keypoint.animal.isdecimal() and not has_animal_column
    ]
    with_role = [keypoint for keypoint in keypoints if parse_role(keypoint.animal)]
    if not with_role:
        return numbered
    paths = [keypoint.get_positions(table) for keypoint in (reference, *with_role)]
    is_stationary = find_stationary(paths)[1:]
    return numbered + [keypoint for i, keypoint in enumerate(with_role) if not is_stationary[i]]


def _has_animal_labels(
    names: Sequence[str], keypoints: list[Keypoint], has_animal_column: bool
) -> bool:
    """Return whether the labels of `keypoints` are distinct and denote animals.

    Roles and explicit names always do. Letters and numbered names do if no column names animals.
    """
    if len({(keypoint.animal, keypoint.part) for keypoint in keypoints}) < len(keypoints):
        return False
    animals = {keypoint.animal for keypoint in keypoints} - {""}
    if all(map(is_role, animals)) or _has_explicit_animal(names, keypoints[0]):
        return True
    if has_animal_column or animals == {"l", "r"}:
        return False
    series_names = {_get_animal_name_pattern(keypoint) for keypoint in keypoints}
    if len(series_names) == 1 and "0" in series_names.pop():
        return True
    return all(re.fullmatch(r"[a-z]|[a-z]*_?\d+", name) or is_role(name) for name in animals)


def _is_likely_box(table: Table, keypoints: list[Keypoint]) -> bool:
    """Return whether two keypoints such as x1, y1 and x2, y2 are always ordered as box corners."""
    if len(keypoints) != 2 or len(table) < 3 or _has_explicit_animal(table.names, keypoints[0]):
        return False
    series_name, other_series_name = map(_get_animal_name_pattern, keypoints)
    if series_name != other_series_name or not re.fullmatch("(.*(box|rect|roi)_?)?0", series_name):
        return False
    first, second = (keypoint.get_positions(table) for keypoint in keypoints)
    sizes = (second - first)[np.isfinite(first + second).all(1)]
    return bool(len(sizes) and (sizes[:, 0] >= 0).all() and len(set(sizes[:, 1] >= 0)) == 1)


def _is_single_body(table: Table, keypoints: list[Keypoint]) -> bool:
    """Return whether the numbered `keypoints` all move together, as points of one animal do."""
    numbered = {
        keypoint.animal: keypoint for keypoint in keypoints if re.search(r"\d", keypoint.animal)
    }
    if (
        len(numbered) < 2
        or len(table) < 8
        or any(map(parse_role, numbered))
        or _has_explicit_animal(table.names, keypoints[0])
    ):
        return False
    first, *others = (keypoint.get_positions(table)[:, :2] for keypoint in numbered.values())
    return all(compute_spread(other - first) < 0.25 * compute_spread(first) for other in others)


def _describe_ambiguity(names: Sequence[str], keypoints: list[Keypoint], is_box: bool) -> Message:
    """List the candidate `keypoints`, with the options that select each interpretation."""
    x_columns = [keypoint.axes[0] for keypoint in keypoints]
    y_columns = [keypoint.axes[1] for keypoint in keypoints]
    suggestions: list[Message] = []
    if is_box:
        box_options = suggest_columns(names, {"x": x_columns, "y": y_columns})
        suggestions.append([*box_options, " for the centre of a box"])
    choices = [{"x": x, "y": y} for x, y in zip(x_columns, y_columns, strict=True)]
    suggestions.append(suggest_columns(names, *choices))
    x_names = [names[column] for column in x_columns]
    if len(set(map(normalize_name, x_names))) == len(keypoints):
        suggestions.append(["`", Option("wide", "true"), "` if each is an animal"])
    return [
        f"the position is ambiguous: it could be {format_names(x_names)}. Select it with ",
        *join_messages(", or ", suggestions),
    ]
