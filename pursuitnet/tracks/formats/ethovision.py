"""EthoVision XT raw data: a file or worksheet for each subject, with metadata above the header.

All arenas of a trial share its trial time, whereas recording time starts later in each arena.
A dash is a missing value. The subject's name is usually the same in every trial, so the animal is
identified by one of the user-defined variables in the metadata.
"""

import copy
import re

from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import normalize_name, to_key
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row
from pursuitnet.tracks.table import MISSING_TEXTS, join_labels

_ANIMAL_WORD = "animal|individual|subject|mouse|mice|rat|(zebra)?fish|fly|larva|bird|pup|specimen"
_ID_WORD = "id|identity|identifier|name|(ear)?tag|rfid"
_IDENTITY_KEY = re.compile(
    f"({_ANIMAL_WORD})({_ID_WORD}|n|no|nr|num|number|code|label)*|({_ID_WORD})(no|nr|number)?"
)
_CONDITION_KEY = re.compile(
    "(treatment|drug|dose|genotype|strain|sex|gender|group|condition|day|date|time|age|weight|trial"
    "|session|phase|test|experimenter|operator|note|comment).*"
)


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    metadata = {row[0].casefold().rstrip(":"): row[1] for row in raw_table.rows if len(row) > 1}
    header_index = raw_table.find_header_with("trial time", "x center", "y center")
    if header_index is None:
        if "number of header lines" in metadata and options.x is None:
            raise NoTracksError("the EthoVision file has no columns X center and Y center")
        return None
    variables = _read_user_variables(raw_table.rows[:header_index])
    query = (options.track or "").strip().casefold()
    identity_names = [name for name in variables if name.casefold() == query]
    if identity_names:
        options = copy.copy(options)
        options.track = None  # it names a variable, not a column
    else:
        identity_names = [
            name for name in variables if _IDENTITY_KEY.fullmatch(to_key(name)) and variables[name]
        ]
    table = raw_table.to_table(header_index, options)
    columns = {normalize_name(name): i for i, name in enumerate(table.names)}
    keypoints = [
        Keypoint("", part, (columns[f"x {part}"], columns[f"y {part}"]))
        for part in ("center", "nose", "tail")
        if f"x {part}" in columns
    ]
    subject = metadata.get("subject name", "")
    trial = join_labels(metadata.get("trial name", ""), metadata.get("arena name", ""))
    layout = Layout(table, options, keypoints, "EthoVision", animal_name=subject, trial=trial)
    layout.automatic_name_pattern = r"subject[ _]*\d+"
    if identity_names:
        layout.individual = variables[identity_names[0]]
        layout.notes.append(f"identity from {identity_names[0]}")
    elif options.track is None:
        layout.variables = {
            name: value
            for name, value in variables.items()
            if value and not _CONDITION_KEY.fullmatch(to_key(name))
        }
    layout.set_default_animal_columns([])
    layout.set_default_time_columns(time=columns["trial time"])
    if raw_table.path and trial:  # a trial can be exported both as text and as a workbook
        layout.export_key = (raw_table.path.parent, metadata.get("experiment"), trial, subject)
    return layout


def _read_user_variables(rows: list[Row]) -> dict[str, str]:
    """Return the user-defined variables in the metadata `rows`, with "" for a missing value."""
    keys = [to_key(row[0]) if row else "" for row in rows]
    title = "userdefinedindependentvariable"
    start = keys.index(title) + 1 if title in keys else 0
    variables = {}
    for key, row in zip(keys[start:], rows[start:], strict=True):
        # Without the title, the system variables are mixed with the user's.
        is_user_defined = start or (
            _IDENTITY_KEY.fullmatch(key) and key not in ("subjectname", "subjectid")
        )
        if is_user_defined and len(row) > 1 and row[0]:
            variables[row[0].rstrip(":")] = "" if row[1].casefold() in MISSING_TEXTS else row[1]
    return variables
