"""Resolution of the individual that each track belongs to, from its labels.

A track is one individual's path in one trial. A trial is a file, or one value of its trial column.
An individual can have tracks in many trials. A name that a person may have given denotes the same
individual in all of them, whereas a tracker's automatic label or a role applies to one trial.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum
from unicodedata import normalize

from pursuitnet.tracks.layout import Layout, is_tracklet_column
from pursuitnet.tracks.recording import is_role
from pursuitnet.tracks.table import join_labels


class Evidence(Enum):
    """The basis of a track's `animal` label."""

    NAME = "name"  # a name that applies to every file
    NUMBER = "number"  # the same, although a tracker may have assigned it
    FILE_NAME = "file_name"  # the file's name without its trial number
    LOCAL = "local"  # a label that applies to one file or trial, or no label


# Labels that are automatic in any file. People also give names such as 4471, ID12 or Subject 3, so
# those are automatic only if they match `Layout.automatic_name_pattern`.
_AUTOMATIC_LABEL = re.compile(
    r"((individual|track|tracklet|trajectory|instance|inst|blob|particle|object|obj|pt|point"
    r"|marker|rigid ?body|unlabell?ed|arena|\*)[ _:#-]?\d+[ _]?)+|mass[ _][a-z]"
)
_TRIAL_WORD = re.compile(
    r"(?<![a-z])(day|night|week|trial|session|run|rep|replicate|take|bout|test|clip|part|arena)"
    r"[ _-]*\d+|(?<!\d)(19|20)\d\d[_-]?[01]\d[_-]?[0-3]\d([ _t-]\d\d[_-]?\d\d([_-]?\d\d)?)?(?!\d)"
)


def resolve_identity(
    layout: Layout, source: str, trial: str, row_name: str, header_name: str, role: str
) -> tuple[str, Evidence]:
    """Return a label that is equal for the tracks of one individual, and its evidence.

    Args:
        layout: The track's table.
        source: The file's name within a directory, or "".
        trial: The value of the trial column, or "".
        row_name: The value of the animal column, or "".
        header_name: The animal's name in the header of its position columns, or "".
        role: The track's role, or "".
    """
    table_name = join_labels(row_name, header_name)
    name = layout.individual or table_name or layout.animal_name
    scope = layout.options.name_scope
    if scope is None:
        is_local = not name or name == role or _is_automatic(layout, row_name, header_name)
        scope = "trial" if is_local and not layout.individual else "global"
    if scope == "global" and name:
        is_confirmed = layout.individual or layout.options.track or layout.options.name_scope
        return name, Evidence.NUMBER if name.isdecimal() and not is_confirmed else Evidence.NAME
    return join_labels(source, trial if scope != "file" else "", table_name), Evidence.LOCAL


def to_name_key(name: str) -> str:
    """Return `name` without differences in case, punctuation and leading zeros."""
    tokens = re.findall(r"[^\W\d_]+|\d+", normalize("NFKC", name).casefold())
    return " ".join(token.lstrip("0") or "0" for token in tokens) or name


def link_by_file_name(labels: Sequence[dict[str, str]]) -> None:
    """Give one `animal` to unnamed tracks whose files differ only in a trial number or date.

    For example, ada_day1.csv and ada_day2.csv are linked if there is also a bo_day1.csv. If all
    files have the same remaining name, it denotes the experiment. `labels` is modified in place.
    """
    groups = defaultdict(list)
    for label in labels:
        if label["evidence"] != Evidence.LOCAL.value:
            continue
        path = re.sub(r"DLC.*|(\.\w{2,8})+$", "", label["source"]).casefold()
        if not label["name"].isdecimal():
            path = path.replace(label["name"].casefold(), "")
        words = to_name_key(_TRIAL_WORD.sub(" ", path)).split()
        stem = " ".join(word for word in words if word.isalnum() and not is_role(word))
        if stem and _TRIAL_WORD.search(path):
            groups[stem].append(label)
    if len(groups) < 2:
        return
    for stem, group in groups.items():
        for label in group:
            label["animal"] = join_labels(stem, label["name"] or label["role"])
            label["evidence"] = Evidence.FILE_NAME.value


def find_identity_candidates(variables: Sequence[Mapping[str, str]]) -> tuple[str, ...]:
    """Return the names of the `variables` of each file that have several values, some repeated."""
    value_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for file_variables in variables:
        for name, value in file_variables.items():
            value_counts[name][value] += 1
    return tuple(name for name, counts in value_counts.items() if 1 < len(counts) < counts.total())


def _is_automatic(layout: Layout, row_name: str, header_name: str) -> bool:
    """Return whether a tracker assigned the track's name."""
    if row_name and layout.options.track:
        return False
    name = (row_name or header_name or layout.animal_name).casefold()
    if _AUTOMATIC_LABEL.fullmatch(name):
        return True
    if layout.tool:
        return re.fullmatch(layout.automatic_name_pattern, name) is not None
    if row_name:
        names = layout.table.names
        return name.isdecimal() and all(
            is_tracklet_column(names[column]) for column in layout.id_columns.animal
        )
    return name.isdecimal() or len(name) == 1  # as in x1, x2 or ax, bx
