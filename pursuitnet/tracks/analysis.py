"""The summary of a recording that opens a report."""

import numpy as np
from pandas import DataFrame

from pursuitnet.reporting.result import Result
from pursuitnet.tracks.recording import Recording
from pursuitnet.tracks.segments import split_segments

_MAX_PLOTTED_POINTS = 40_000


def summarize_tracks(recording: Recording) -> Result:
    """Return the counts and notes of `recording`, with a `paths` table subsampled for plotting.

    The table's `stretch` column numbers the segments.
    """
    groups = recording.get_groups()
    stride = len(recording.points) // _MAX_PLOTTED_POINTS + 1
    segments = list(split_segments(recording))
    table = DataFrame()
    if segments:
        times = [segment.time[::stride] for segment in segments]
        position = np.concatenate([segment.position[::stride] for segment in segments])
        point_counts = [len(time) for time in times]
        columns = {
            "track": np.repeat([segment.track for segment in segments], point_counts),
            "group": np.repeat([groups[segment.track] for segment in segments], point_counts),
            "stretch": np.repeat(np.arange(len(segments)), point_counts),
            "time": np.concatenate(times),
            **dict(zip("xyz", position.T, strict=False)),
        }
        table = DataFrame(columns)
    metrics = {"unit": recording.unit, "points": len(recording.points), "track_count": len(groups)}
    return Result(metrics, {"paths": table}, recording.notes)
