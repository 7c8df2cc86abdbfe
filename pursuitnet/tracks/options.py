"""Options for reading tracks."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pursuitnet.core import Range, check_fields, require
from pursuitnet.tracks.names import format_names, parse_length_unit

_COLUMN_OPTIONS = ("x", "y", "z", "time", "frame", "track", "trial_column", "role_column")
_NAME_SCOPES = ("global", "file", "trial")


def get_source_name(source: object) -> str:
    """Return the display name of a file, a directory or a DataFrame."""
    return Path(source).absolute().name if isinstance(source, str | os.PathLike) else "DataFrame"


@dataclass
class ReadOptions:
    """Options for reading tracks. A column is given by its name, or by its index from 0.

    Args:
        fps: The frame rate, used if the file has no times or frame rate of its own.
        x: The column of x positions, or a+b for the midpoint of two columns.
        y: The column of y positions.
        z: The column of z positions.
        time: The column of times.
        frame: The column of frame numbers.
        track: The column, or EthoVision's header variable, that identifies the animal.
        trial_column: The column that identifies the trial.
        body_part: The keypoint of a skeleton to use as the animal's position.
        wide: Read each set of position columns as a separate animal, regardless of its name.
        vertical: The axis of a 3D file that points up; by default z, or y for Motive.
        min_confidence: The minimum likelihood or score of a valid point.
        role_column: The column that gives each animal's role or group.
        animals: The names or roles to keep, separated by commas.
        unit: The unit of length, such as mm or px, for files that give none.
        name_scope: Where one name denotes one individual: global, file or trial. By default, a
            tracker's automatic label or a role applies to one trial, and any other name is global.
    """

    fps: Annotated[float | None, Range(0, 1e7, exclusive=True)] = None
    x: str | None = None
    y: str | None = None
    z: str | None = None
    time: str | None = None
    frame: str | None = None
    track: str | None = None
    trial_column: str | None = None
    body_part: str | None = None
    wide: bool = False
    vertical: str | None = None
    min_confidence: Annotated[float, Range(0)] = 0.5
    role_column: str | None = None
    animals: str | None = None
    unit: str | None = None
    name_scope: str | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        require(
            (self.x is None) == (self.y is None),
            f"x and y must be set together, got x={self.x} and y={self.y}",
        )
        for name in _COLUMN_OPTIONS:
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        if isinstance(self.animals, list | tuple):
            self.animals = ",".join(map(str, self.animals))
        if self.vertical is not None:
            self.vertical = self.vertical.lower()
            require(
                self.vertical in ("x", "y", "z"), f"vertical must be x, y or z, got {self.vertical}"
            )
        if self.unit is not None:
            unit = parse_length_unit(self.unit)
            require(unit, f"unit must be a unit of length, such as mm, m or px, got {self.unit!r}")
            self.unit = unit
        require(
            self.name_scope in (None, *_NAME_SCOPES),
            f"name_scope must be one of {format_names(_NAME_SCOPES)}, got {self.name_scope!r}",
        )
