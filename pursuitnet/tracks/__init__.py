"""Reading, cleaning and resampling of recorded tracks.

A source passes through these types:

1. `RawTable` (raw_table.py): rows of cells, before the header is known.
2. `Layout` (layout.py): a `Table` and the meaning of its columns, from a reader in formats/.
3. `SourceTracks` (extraction.py): the valid points of one table, sorted by track and time.
4. `Recording` (recording.py): the points of all sources in one DataFrame.
5. `Segment` (segments.py): a part of a track that has no long gap or jump.
"""

from typing import TYPE_CHECKING

from pursuitnet.core import create_lazy_getattr
from pursuitnet.tracks.options import ReadOptions

if TYPE_CHECKING:
    from pursuitnet.tracks.reader import read_recording, read_tracks
    from pursuitnet.tracks.recording import Recording
    from pursuitnet.tracks.segments import Segment, cut_flights, split_segments

__all__ = [
    "ReadOptions",
    "Recording",
    "Segment",
    "cut_flights",
    "read_recording",
    "read_tracks",
    "split_segments",
]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "reader": ["read_recording", "read_tracks"],
        "recording": ["Recording"],
        "segments": ["Segment", "cut_flights", "split_segments"],
    },
)
