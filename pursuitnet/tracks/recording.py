"""The tracks of a file, directory or DataFrame, and their selection by name, role and trial."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import pandas as pd

from pursuitnet.core import InputError, require
from pursuitnet.tracks.errors import Option, TrackError
from pursuitnet.tracks.names import format_names

_PURSUER_ROLE = re.compile("pursuer|chaser|shadower|predator|follower|hunter")
_TARGET_ROLE = re.compile("target|prey|evader|leader|bait|quarry")
_ROLE = re.compile(f"{_PURSUER_ROLE.pattern}|{_TARGET_ROLE.pattern}|(fe)?male")
_MAX_NAMED_GROUPS = 6


def is_role(name: str) -> bool:
    """Return whether the lower-case `name` is a known role, such as pursuer, target or female."""
    return _ROLE.fullmatch(name) is not None


def parse_role(name: str) -> str:
    """Return the role in a `name` such as pursuer or pursuer_2, or "" if it has none."""
    stem = re.sub(r"[\W_]*\d+$", "", name)
    return stem if is_role(stem.casefold()) else ""


@dataclass(frozen=True)
class Recording:
    """The valid points of all tracks in a source.

    Attributes:
        points: One row for each point, sorted by track and time. The columns are `track`, `time`
            (s), `x`, `y` and, in 3D, `z`; `source` (the file, within a directory), `trial`, `name`,
            `individual` and `role`, which can be empty; `animal`, which is equal for the tracks of
            one individual; `evidence`, the `identity.Evidence` for that label; and `scene`, which
            is equal for tracks that were recorded together.
        notes: Messages that say which columns were used, and what was kept and dropped.
        unit: The unit of length, or "" if the files give none.
        hash_source: Maps a value of the `source` column to the SHA-1 of that source's content.
        unused_options: Maps each read option that had no effect to the reason.
        identity_candidates: Header variables that may identify individuals, but were not used.
    """

    points: pd.DataFrame
    notes: list[str]
    unit: str
    hash_source: Callable[[str], str]
    unused_options: dict[str, str]
    identity_candidates: tuple[str, ...] = ()

    @property
    def axes(self) -> list[str]:
        """The names of the position columns."""
        return [axis for axis in "xyz" if axis in self.points]

    @property
    def tracks(self) -> pd.DataFrame:
        """The first row of each track."""
        return self.points.drop_duplicates("track")

    def find_tracks(self, query: str) -> pd.DataFrame:
        """Return the rows of `tracks` whose name, role, label or file name is `query`, in any case.

        Raises:
            InputError: No track matches.
        """
        tracks = self.tracks
        columns = [tracks[name] for name in ("name", "role", "individual", "track")]
        columns.append(tracks["source"].map(lambda source: PurePosixPath(source).stem))
        for column in columns:
            matches = tracks[column.str.casefold() == query.strip().casefold()]
            if query and len(matches):
                return matches
        available = format_names([*tracks["role"], *tracks["name"], *tracks["track"]])
        raise InputError(f"there is no animal {query!r}; the tracks have {available}")

    def select_animals(self, animals: str) -> "Recording":
        """Return the tracks that match `animals`: names or roles, separated by commas.

        Raises:
            InputError: A name or role matches no track.
        """
        is_single_name = (self.tracks["name"] == animals).any()
        queries = [animals] if is_single_name else animals.split(",")
        selected = pd.concat(map(self.find_tracks, queries))["track"]
        note = f"selected {animals} (tracks: {selected.nunique():,})"
        points = self.points[self.points["track"].isin(selected)]
        return replace(self, points=points, notes=[*self.notes, note])

    def select_trial(self, trial: str) -> "Recording":
        """Return the tracks whose `trial` or `source` column equals `trial`.

        Raises:
            InputError: No track matches.
        """
        points = self.points
        mask = (points["trial"] == trial) | (points["source"] == trial)
        available = format_names([*points["trial"].unique(), *points["source"].unique()]) or "none"
        require(mask.any(), f"there is no trial {trial!r}; the tracks have {available}")
        return replace(self, points=points[mask])

    def select_targets(self) -> "Recording":
        """Return the tracks that have a target's role, or all tracks if they are not chases.

        Raises:
            InputError: The tracks have a pursuer and other roles, but no target.
        """
        roles = list(self.tracks["role"].unique())
        if len(roles) == 1:
            return self
        target_roles = [role for role in roles if _TARGET_ROLE.fullmatch(role.casefold())]
        if target_roles:
            return self.select_animals(",".join(target_roles))
        if any(_PURSUER_ROLE.fullmatch(role.casefold()) for role in roles):
            raise TrackError(
                "the tracks are chases, and no role shows which animal is the prey: select from "
                f"{format_names(self.get_groups().values())} with ",
                Option("animals"),
            )
        return self

    def get_groups(self) -> dict[str, str]:
        """Map each track to its role, or else to its name without digits if such names are few."""
        tracks = self.tracks
        stems = [re.sub(r"[\W_]*\d+[\W_]*", "", name) for name in tracks["name"]]
        if len(set(stems)) > _MAX_NAMED_GROUPS:
            stems = [""] * len(stems)
        groups = [role or stem for role, stem in zip(tracks["role"], stems, strict=True)]
        default = "others" if any(groups) else "all"
        return {
            track: group or default for track, group in zip(tracks["track"], groups, strict=True)
        }
