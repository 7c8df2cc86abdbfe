"""Property tests: the text encoding and layout of a table do not affect the tracks that are read."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pursuitnet.tracks import read_tracks

PROPERTY_SETTINGS = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
COLUMNS = ["track", "time", "x", "y", "z"]
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from([",", ";", "\t", "|", " "]),
        "decimal_mark": st.sampled_from([".", ","]),
        "column_order": st.permutations(COLUMNS),
        "line_ending": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "windows-1252"]),
    }
)


@st.composite
def generate_tracks(draw):
    """Draw 2D or 3D tracks, sorted by name and time, whose values have at most 4 decimals."""
    names = draw(st.sets(st.text("abzéñü", min_size=1, max_size=4), min_size=1, max_size=3))
    scale = 10 ** draw(st.integers(1, 4))
    integers = st.integers(-(10**6), 10**6)
    # A point with x == y can be a tracker's sentinel for "not found".
    points = st.tuples(integers, integers, integers).filter(lambda point: point[0] != point[1])
    rows = []
    for name in sorted(names):
        frames = draw(st.sets(st.integers(0, 5000), min_size=2, max_size=6))
        for frame in sorted(frames):
            rows.append([name, frame / 50, *(value / scale for value in draw(points))])
    tracks = pd.DataFrame(rows, columns=COLUMNS)
    is_3d = draw(st.booleans()) and tracks["z"].nunique() > 1  # a constant z is read as 2D
    return tracks if is_3d else tracks.drop(columns="z")


def encode_table(table, delimiter, decimal_mark, column_order, line_ending, encoding):
    """Return `table` as delimited text. A cell that contains the delimiter is quoted."""
    columns = [column for column in column_order if column in table]
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_ending)
    writer.writerow(columns)
    for row in table[columns].itertuples(index=False):
        writer.writerow([str(cell).replace(".", decimal_mark) for cell in row])
    return text.getvalue().encode(encoding)


def assert_tracks_equal(actual, expected):
    """Compare every value exactly. The order of the tracks is unspecified."""
    actual = actual.sort_values("track", kind="stable")
    assert list(actual) == list(expected)
    assert actual["track"].tolist() == expected["track"].tolist()
    np.testing.assert_array_equal(actual.drop(columns="track"), expected.drop(columns="track"))


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "tracks.csv"


@PROPERTY_SETTINGS
@given(tracks=generate_tracks(), dialect=DIALECTS)
def test_table_round_trips_in_any_dialect(table_path, tracks, dialect):
    table_path.write_bytes(encode_table(tracks, **dialect))
    assert_tracks_equal(read_tracks(table_path), tracks)


@PROPERTY_SETTINGS
@given(
    tracks=generate_tracks(),
    dialect=DIALECTS,
    missing_text=st.sampled_from(["NaN", "nan", "NA", "-", "?", "inf"]),
)
def test_interleaved_rows_and_missing_points_do_not_change_tracks(
    table_path, tracks, dialect, missing_text
):
    missing_points = tracks.assign(time=(tracks["time"] + 0.01).round(2), x=missing_text)
    table = pd.concat([tracks, missing_points]).sort_values("time", kind="stable")
    table_path.write_bytes(encode_table(table, **dialect))
    assert_tracks_equal(read_tracks(table_path), tracks)
