"""The options that every evaluation of tracks shares."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pursuitnet.core import InputError
from pursuitnet.reporting.evaluation import Options
from pursuitnet.reporting.result import Result
from pursuitnet.tracks.options import ReadOptions, get_source_name

if TYPE_CHECKING:
    from pursuitnet.tracks import Recording


@dataclass(kw_only=True)
class TrackOptions(Options, ReadOptions):
    """The source of the tracks to evaluate.

    Args:
        tracks: The file or directory of tracks.
        trial: Use only this trial, or this file of a directory.
    """

    tracks: str
    trial: str | None = None

    def load_recording(self) -> tuple["Recording", Result]:
        """Return the selected tracks, and a result that names their source.

        Raises:
            InputError: The tracks cannot be read, or a read option has no effect on them.
        """
        from pursuitnet.tracks import read_recording

        recording = read_recording(self.tracks, self)
        for name, reason in recording.unused_options.items():
            raise InputError(f"{name} has no effect: {reason}")
        if self.trial is not None:
            recording = recording.select_trial(self.trial)
        return recording, Result({"source": get_source_name(self.tracks)})
