"""Vicon CSV: sections with a title, a frame rate, names such as `subject:marker`, axes and units.

Markers are under Trajectories, as X, Y and Z. Rigid bodies are under Objects or Segments, as TX, TY
and TZ. A marker whose name starts with `*` is unlabelled, and is a track of its own if it moves.
"""

import re

from pursuitnet.core import require
from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import format_names
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row, fill_forward

_PADDING = r"""[ \t,;"]*"""
_SECTION_START = re.compile(
    rf"^{_PADDING}(?P<title>trajectories|objects|devices|model outputs|joints|segments)"
    rf"{_PADDING}\n+{_PADDING}(?P<fps>[\d.]+){_PADDING}$",
    re.IGNORECASE | re.MULTILINE,
)


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    if raw_table.find_header(_is_header) is None:
        return None
    section, fps = _select_section(raw_table)
    header_index = section.find_header(_is_header)
    assert header_index is not None
    header = section.rows[header_index]
    require(
        [name.casefold() for name in header[:2]] == ["frame", "sub frame"],
        f"a Vicon table must start with Frame and Sub Frame, got {format_names(header[:2])}",
    )
    upper_rows = reversed(section.rows[:header_index])
    label_row: Row = next((row for row in upper_rows if any(row) and not any(row[:2])), [])
    labels = fill_forward(label_row, len(header))
    names = list(header)
    keypoints = []
    for i, name in enumerate(header[2:], 2):
        label = labels[i].removeprefix("Global Angle ")
        names[i] = f"{label}.{name}" if name else ""
        animal, _, part = label.rpartition(":")
        if name.casefold() not in ("x", "tx"):
            continue
        axes = (i, i + 1, i + 2)
        if part.startswith("*"):
            keypoints.append(Keypoint(part, "", axes, may_be_landmark=True))
        elif name.casefold() == "tx":
            keypoints.append(Keypoint(animal or part, part, axes))
        else:
            keypoints.append(Keypoint(animal, part, axes))
    table = section.to_table(header_index, options, names)
    layout = Layout(table, options, keypoints, "Vicon", fps=fps, has_markers=True)
    layout.set_default_animal_columns([])
    layout.set_default_time_columns(frame=0)
    return layout


def _is_header(row: Row) -> bool:
    return {"frame", "sub frame"} <= set(row)


def _select_section(raw_table: RawTable) -> tuple[RawTable, float | None]:
    """Return the section of positions and its frame rate, or the whole table if it has no titles."""
    text = raw_table.text.replace("\r\n", "\n").replace("\r", "\n")
    starts = list(_SECTION_START.finditer(text))
    if not starts:
        return raw_table, None
    ends = [*(start.start() for start in starts[1:]), len(text)]
    sections = {
        start["title"].casefold(): (start, end) for start, end in zip(starts, ends, strict=True)
    }
    for title in "trajectories", "objects", "segments":
        if title in sections:
            start, end = sections[title]
            section = RawTable.from_text(raw_table.path, text[start.end() : end])
            return section, float(start["fps"])
    raise NoTracksError("the Vicon file has no Trajectories, Objects or Segments section")
