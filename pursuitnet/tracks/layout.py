"""The layout of a table: which columns hold positions, identifiers and times."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from pursuitnet.tracks.names import (
    find_column,
    get_bracketed_unit,
    get_last_word,
    get_time_unit,
    normalize_name,
    split_words,
    to_key,
)
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.table import FloatArray, Table

# In order of precedence.
_TIME_KEYS = (
    "time",
    "t",
    "times",
    "seconds",
    "sec",
    "positiont",
    "elapsed",
    "timestamp",
    "millis",
)
_ID_SUFFIX = "(id|idx|index|n|no|nr|num|number|name|s)?"
_FRAME_KEY = re.compile(
    f"(frame|slice)(count|counter|{_ID_SUFFIX})|image(index|no|num|number)|fnum"
)
_PREFIXED_FRAME_NAME = re.compile("(?!(start|end|first|last|per|is|in|key)_)[a-z]+_frame")
_ANIMAL_KEY = re.compile(
    "(animal|individual|ind|subject|object|obj|identity|agent|fly|fish|bird|bee|ant|bat|mouse"
    f"|rat|larva|worm|specimen|mosquito|insect|role){_ID_SUFFIX}"
)
_TRACKLET_KEY = re.compile(f"(track|tracklet|trajectory|traj|particle|flight){_ID_SUFFIX}")
_TRIAL_KEY = re.compile(f"(trial|session|video|recording|experiment|chase|bout|arena){_ID_SUFFIX}")
_ROLE_KEY = re.compile("role|(object|agent|animal)?(type|class)|species")
_PART_KEY = re.compile("(keypoint|bodypart|node|joint|part|marker|landmark)(s|name|id|index)?")
_NON_ANIMAL_PREFIX = re.compile("frame|slice|image|cam|class|species|label|group|treatment")


@dataclass(frozen=True)
class Keypoint:
    """The columns of one tracked point."""

    animal: str  # empty unless the header names the animal
    part: str  # the body part
    axes: tuple[int, ...]  # the columns of x, y and, in 3D, z
    confidence_column: int | None = None
    opposite_axes: tuple[int, ...] = ()  # a second point, such as a box's corner, to average with
    opposite_confidence_column: int | None = None
    may_be_landmark: bool = False  # if so, it is dropped when it is stationary

    def get_positions(self, table: Table) -> FloatArray:
        """Return the point's position in each row of `table`, [rows, dims]."""
        if self.opposite_axes:
            return table.get_positions(self.axes, self.opposite_axes)
        return table.get_positions(self.axes)


@dataclass(frozen=True)
class IdColumns:
    """The indices of the columns that identify a row's track."""

    trial: list[int]
    animal: list[int]
    tracklet: list[int]  # numbers the tracks of one animal, if there is also an animal column
    role: list[int]
    part: list[int]  # in a table with one row for each body part
    is_explicit: bool  # the user or the format chose `animal`, so its values are not validated

    @property
    def key_columns(self) -> list[int]:
        """The columns whose values together identify a track."""
        return self.trial + self.animal + self.tracklet


@dataclass
class Layout:
    """A table and the meaning of its columns, as a format's reader returns them.

    The ID and clock columns default to those that the column names and `options` indicate.
    """

    table: Table
    options: ReadOptions
    keypoints: list[Keypoint]
    tool: str = ""  # the program that wrote the file; empty for a generic table
    fps: float | None = None  # the file's frame rate, which takes precedence over `options.fps`
    unit: str = ""  # the unit of length, if the column names do not give one
    vertical: str = "z"
    animal_name: str = ""  # in a file with one animal
    individual: str = ""  # the identifier of that animal in the file's metadata
    variables: dict[str, str] = field(default_factory=dict)  # other metadata that could be one
    automatic_name_pattern: str = ""  # matches the lower-case names that the tool assigns
    has_markers: bool = False  # keypoints are motion-capture markers, which any animal can carry
    trial: str = ""  # equal for all files of one trial
    # A tool can export one recording to several files. Of the files in a directory that have the
    # same `export_key`, only the one with the lowest `export_rank` is read.
    export_key: Hashable | None = None
    export_rank: int = 0
    notes: list[str] = field(default_factory=list)
    id_columns: IdColumns = field(init=False)
    time_columns: list[int] = field(init=False)  # all candidates
    frame_column: int | None = field(init=False)

    def __post_init__(self) -> None:
        self.id_columns = find_id_columns(self.table.names, self.options)
        self.frame_column = _find_frame_column(self.table.names, self.options)
        self.time_columns = _find_time_columns(self.table.names, self.options, self.frame_column)

    def set_default_animal_columns(self, columns: list[int]) -> None:
        """Use the format's animal columns, unless the `track` option is set."""
        if self.options.track is None:
            self.id_columns = replace(
                self.id_columns, animal=columns, tracklet=[], is_explicit=True
            )

    def set_default_time_columns(self, time: int | None = None, frame: int | None = None) -> None:
        """Use the format's clock columns, unless the `time` or `frame` option is set."""
        if self.options.time is None and self.options.frame is None:
            self.time_columns = [] if time is None else [time]
            self.frame_column = frame

    def get_unassigned_generic_columns(self, assigned: Sequence[int | None]) -> list[int]:
        """Return a generic table's columns that are neither in `assigned` nor in a keypoint."""
        if self.tool:
            return []
        excluded = set(assigned)
        for keypoint in self.keypoints:
            excluded.update(keypoint.axes, keypoint.opposite_axes, [keypoint.confidence_column])
        return [column for column in range(len(self.table.names)) if column not in excluded]


def is_tracklet_column(name: str) -> bool:
    """Return whether a column's `name` denotes a tracker's tracks, as opposed to individuals."""
    return _TRACKLET_KEY.fullmatch(to_key(name)) is not None


def find_id_columns(names: Sequence[str], options: ReadOptions) -> IdColumns:
    """Find the ID columns from the column `names` and `options`, without reading any values."""
    # A column with a unit is a measurement, not an identifier.
    keys = ["" if get_bracketed_unit(name) else to_key(name) for name in names]

    def match_columns(pattern: re.Pattern[str], option: str | None = None) -> list[int]:
        if option is not None:
            return [find_column(names, option)]
        return [i for i, key in enumerate(keys) if pattern.fullmatch(key)]

    trial = match_columns(_TRIAL_KEY, options.trial_column)
    role = match_columns(_ROLE_KEY, options.role_column)
    animal = match_columns(_ANIMAL_KEY, options.track)
    tracklet = match_columns(_TRACKLET_KEY)
    part = match_columns(_PART_KEY)
    if not animal:
        candidates = [
            i
            for i, key in enumerate(keys)
            if i not in trial + tracklet + part and not _NON_ANIMAL_PREFIX.match(key)
        ]
        exact = [i for i in candidates if keys[i] in ("id", "name", "tag")]
        animal = exact or [
            i for i in candidates if get_last_word(normalize_name(names[i])) in ("id", "identifier")
        ]
    return IdColumns(
        trial=[i for i in trial if i not in animal],
        animal=animal,
        tracklet=[i for i in tracklet if i not in animal + trial],
        role=role[:1],
        part=[i for i in part if i not in animal + trial][:1],
        is_explicit=options.track is not None,
    )


def _find_frame_column(names: Sequence[str], options: ReadOptions) -> int | None:
    if options.frame:
        return find_column(names, options.frame)
    exact = [i for i, name in enumerate(names) if _FRAME_KEY.fullmatch(to_key(name))]
    if exact:
        return exact[0]
    prefixed = [
        i for i, name in enumerate(names) if _PREFIXED_FRAME_NAME.fullmatch(normalize_name(name))
    ]
    return prefixed[0] if len(prefixed) == 1 and not options.time else None


def _find_time_columns(
    names: Sequence[str], options: ReadOptions, frame_column: int | None
) -> list[int]:
    """Return the candidate time columns. An exact name takes precedence over a partial one."""
    if options.time:
        return [find_column(names, options.time)]
    if options.frame:
        return []
    keys = [to_key(name) for name in names]
    stems = [
        key if key in _TIME_KEYS else key.removesuffix(to_key(get_time_unit(name)))
        for key, name in zip(keys, names, strict=True)
    ]
    for time_key in _TIME_KEYS:
        if time_key in stems:
            return [i for i, stem in enumerate(stems) if stem == time_key]
    datetime_columns = [i for i, key in enumerate(keys) if key.endswith("datetime")]
    if datetime_columns or (frame_column is not None and options.fps):
        return datetime_columns
    return [
        i
        for i, name in enumerate(map(normalize_name, names))
        if any(re.fullmatch(r"(time|timestamp)\d*|t\d+", word) for word in split_words(name))
        and not re.search(r"(^|[\W_])[xyz]($|[\W_])", name)
    ]
