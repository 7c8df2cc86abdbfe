"""TrackMate: the table of spots, with a row of keys above rows of display names and units.

The tables of edges and tracks have only midpoints and means of the same spots.
"""

import re

import numpy as np

from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import normalize_name
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable

_AUXILIARY_KEYS = {"spot_source_id", "number_spots", "track_x_location"}


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    header_index = raw_table.find_header_with("track_id", "position_x", "position_y", "position_t")
    if header_index is None:
        if raw_table.find_header(lambda row: not _AUXILIARY_KEYS.isdisjoint(row)) is not None:
            raise NoTracksError(
                "the file has TrackMate's edges or tracks; positions are in the table of spots"
            )
        return None
    table = raw_table.to_table(header_index, options)
    columns = {normalize_name(name): i for i, name in enumerate(table.names)}
    axes = tuple(columns[f"position_{axis}"] for axis in "xyz" if f"position_{axis}" in columns)
    layout = Layout(
        table, options, [Keypoint("", "", axes)], "TrackMate", automatic_name_pattern=r"\d+"
    )
    layout.set_default_animal_columns([columns["track_id"]])
    time_column = columns["position_t"]
    frame_column = columns.get("frame")
    # In an uncalibrated image the time is the frame number, even if it is labelled as seconds.
    use_frames = (
        options.fps
        and frame_column is not None
        and np.array_equal(table.get_numbers(time_column), table.get_numbers(frame_column))
    )
    layout.set_default_time_columns(time=None if use_frames else time_column, frame=frame_column)
    if raw_table.path:  # the table of all spots only adds the spots that are in no track
        file_name = raw_table.path.name.casefold()
        common_name = re.sub("all ?spots|spots in tracks", "spots", file_name)
        layout.export_key = raw_table.path.with_name(common_name)
        layout.export_rank = int("all" in file_name)
    return layout
