"""Tables with no known format: ambiguous ones are rejected, and the suggested options work."""

import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.io

import pursuitnet
from pursuitnet import InputError
from pursuitnet.tracks import ReadOptions, read_recording, read_tracks
from tests.support.runs import DATA_DIRECTORY, requires_data

FRAMES = np.arange(12)
PATH_A = np.c_[10.0 * FRAMES + 1, 40 + FRAMES**1.5]
PATH_B = np.c_[200.0 - 7 * FRAMES, 3.0 * FRAMES + 1]
STATIONARY = np.full((12, 2), 5.0)


def create_table(columns):
    """Create a DataFrame. A name with {} expands to x and y columns, from an array [rows, 2]."""
    expanded = {}
    for name, values in columns.items():
        if "{}" in name:
            expanded[name.format("x")] = values[:, 0]
            expanded[name.format("y")] = values[:, 1]
        else:
            expanded[name] = values
    return pd.DataFrame(expanded)


def stack_tables(*tables):
    return pd.concat(tables, ignore_index=True)


def read_positions(source, **options):
    tracks = read_tracks(source, fps=10, **options)
    return [rows[["x", "y"]].to_numpy().tolist() for _, rows in tracks.groupby("track", sort=False)]


TABLE_A = create_table({"frame": FRAMES, "{}": PATH_A})
TABLE_B = create_table({"frame": FRAMES, "{}": PATH_B})
ROW_PER_PART = stack_tables(TABLE_A.assign(keypoint="thorax"), TABLE_B.assign(keypoint="tail"))
UNKNOWN_ID_COLUMN = stack_tables(TABLE_A.assign(moth=1), TABLE_B.assign(moth=2))

# Each case is (table, options, expected paths).
UNAMBIGUOUS_CASES = {
    "stationary region": (
        create_table({"Item1.Region.{}": 0 * PATH_A, "Item2.Value.Centroid.{}": PATH_A}),
        {},
        [PATH_A],
    ),
    "landmark": (create_table({"feeder_{}": STATIONARY, "vole_{}": PATH_A}), {}, [PATH_A]),
    "stationary target": (
        create_table({"pursuer_{}": PATH_A, "target_{}": STATIONARY}),
        {},
        [PATH_A, STATIONARY],
    ),
    "box min and max": (create_table({"{}min": PATH_A - 2, "{}max": PATH_A + 2}), {}, [PATH_A]),
    "hyphenated parts": (
        create_table({"l-tip_{}": PATH_B, "r-tip_{}": PATH_A}),
        {"body_part": "r-tip"},
        [PATH_A],
    ),
    "row per part": (ROW_PER_PART, {}, [PATH_A]),
    "row per part, by name": (ROW_PER_PART, {"body_part": "tail"}, [PATH_B]),
    "detection indices": (
        stack_tables(
            TABLE_A.assign(track=1, id=FRAMES % 2), TABLE_B.assign(track=2, id=1 - FRAMES % 2)
        ),
        {},
        [PATH_A, PATH_B],
    ),
    "inconsistent case": (TABLE_A.assign(animal=["ALBA"] + ["Alba"] * 11), {}, [PATH_A]),
    "significant case": (
        stack_tables(TABLE_A.assign(animal="A"), TABLE_B.assign(animal="a")),
        {},
        [PATH_A, PATH_B],
    ),
    "shuffled": (TABLE_A.sample(frac=1, random_state=0), {}, [PATH_A]),
    "time index": (
        create_table({"{}": PATH_A}).set_axis(pd.to_timedelta(FRAMES, "s")),
        {},
        [PATH_A],
    ),
    "selected by role": (
        stack_tables(TABLE_A.assign(id=1, species="bat"), TABLE_B.assign(id=2, species="moth")),
        {"animals": "moth"},
        [PATH_B],
    ),
}


@pytest.mark.parametrize("case", UNAMBIGUOUS_CASES)
def test_unambiguous_table_is_read_from_dataframe_and_csv(tmp_path, case):
    table, options, expected = UNAMBIGUOUS_CASES[case]
    table.to_csv(tmp_path / "a.csv", index=case == "time index", index_label="time")
    for source in table, tmp_path / "a.csv":
        np.testing.assert_allclose(read_positions(source, **options), expected)


BOX_INTERPRETATIONS = [[PATH_A], [PATH_A - 2], [PATH_A + 2], [PATH_A - 2, PATH_A + 2]]

# Each case is (table, the expected paths for each suggestion in the error message).
AMBIGUOUS_CASES = {
    "raw and smoothed": (
        create_table({"{}_raw": PATH_A, "{}_smooth": PATH_B}),
        [[PATH_A], [PATH_B], [PATH_A, PATH_B]],
    ),
    "two units": (
        create_table({"{} (px)": PATH_A, "{} (cm)": PATH_A / 4}),
        [[PATH_A], [PATH_A / 4]],
    ),
    "box": (create_table({"{}1": PATH_A - 2, "{}2": PATH_A + 2}), BOX_INTERPRETATIONS),
    "named box": (
        create_table({"bbox_{}1": PATH_A - 2, "bbox_{}2": PATH_A + 2}),
        BOX_INTERPRETATIONS,
    ),
    "numbered keypoints": (
        create_table({"kp0_{}": PATH_A, "kp1_{}": PATH_A + 4}),
        [[PATH_A], [PATH_A + 4], [PATH_A, PATH_A + 4]],
    ),
    "left and right": (
        create_table({"l_{}": PATH_A, "r_{}": PATH_B}),
        [[PATH_A], [PATH_B], [PATH_A, PATH_B]],
    ),
    "repeated names": (
        pd.DataFrame(np.c_[PATH_A, PATH_B], columns=[*"xyxy"]),
        [[PATH_A], [PATH_B]],
    ),
    "two clocks": (
        create_table({"wall time (s)": FRAMES + 5, "video time (s)": FRAMES, "{}": PATH_A}),
        [[PATH_A], [PATH_A]],
    ),
    "non-consecutive integer times": (create_table({"t": 2 * FRAMES, "{}": PATH_A}), [[PATH_A]]),
    "corrupt times": (
        TABLE_A.assign(time=np.where(FRAMES % 2, FRAMES / 10, FRAMES / 1000)),
        [[PATH_A]],
    ),
    "unknown ID column": (UNKNOWN_ID_COLUMN, [[PATH_A, PATH_B]]),
    "unknown ID column, no clock": (UNKNOWN_ID_COLUMN.drop(columns="frame"), [[PATH_A, PATH_B]]),
    "unknown frame column": (
        create_table({"k": FRAMES + 9 * (FRAMES > 5), "{}": PATH_A}),
        [[PATH_A]],
    ),
    "clock restart": (
        stack_tables(
            create_table({"t": FRAMES + 0.1, "go": 0, "{}": PATH_A}),
            create_table({"t": FRAMES + 0.6, "go": 1, "{}": PATH_B}),
        ),
        [[PATH_A, PATH_B]],
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS_CASES)
def test_each_suggested_option_gives_expected_tracks(case):
    table, interpretations = AMBIGUOUS_CASES[case]
    with pytest.raises(InputError) as raised:
        read_positions(table)
    suggestions = re.findall("`(.*?)`", str(raised.value))
    for suggestion, expected in zip(suggestions, interpretations, strict=True):
        options = dict(assignment.split("=") for assignment in shlex.split(suggestion))
        np.testing.assert_allclose(read_positions(table, **options), expected)


def test_body_part_without_position_columns_is_rejected():
    table = create_table({"frame": FRAMES, "{}min": PATH_A, "area": 1})
    with pytest.raises(InputError, match=r"none of the columns .* is a position"):
        read_positions(table, body_part="head")


def test_file_without_header_accepts_column_indices(tmp_path):
    path = tmp_path / "a.txt"
    stack_tables(TABLE_A.assign(id=1), TABLE_B.assign(id=2)).to_csv(path, header=False, index=False)
    with pytest.raises(InputError, match=r"no header.*counted from 0"):
        read_positions(path)
    with pytest.raises(InputError, match="`track=3`"):
        read_positions(path, x=1, y=2)
    actual = read_positions(path, x=1, y="2", track=3, frame=0)
    np.testing.assert_allclose(actual, [PATH_A, PATH_B])


@pytest.mark.parametrize(
    "variables",
    [
        {"x": PATH_A[:, 0], "y": PATH_A[:, 1], "fps": 10},
        {"xy": PATH_A},
        {"xy": PATH_A.T},
        {"s": {"x": PATH_A[:, :1], "y": PATH_A[:, 1:]}},
    ],
)
def test_matlab_arrays_are_read(tmp_path, variables):
    scipy.io.savemat(tmp_path / "a.mat", variables)
    np.testing.assert_allclose(read_positions(tmp_path / "a.mat"), [PATH_A])


def test_unsupported_file_type_is_named_in_error(tmp_path):
    (tmp_path / "a.slp").touch()
    for source in tmp_path, tmp_path / "a.slp":
        with pytest.raises(InputError, match=r"\.slp files cannot be read"):
            read_tracks(source)


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["x (mm)", "y (mm)"], r"cm \(a.csv\) and mm \(b.csv\)"), (["lon", "lat"], "degrees")],
)
def test_directory_with_mixed_units_is_rejected(tmp_path, columns, message):
    create_table({"{} (cm)": PATH_A}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame(PATH_A / 1000, columns=columns).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_positions(tmp_path)


@pytest.mark.parametrize("longitude", [8, 180])
@pytest.mark.parametrize("options", [{}, {"x": "Latitude", "y": "location-long"}])
def test_degrees_are_projected_to_meters(longitude, options):
    """At 60° N, one degree is 55,800 m along the parallel, and 111,412 m along the meridian."""
    east = 50 * np.cos(FRAMES * np.pi / 6)
    north = 50 * np.sin(FRAMES * np.pi / 6)
    degrees = {
        "location-long": (longitude + east / 55_800 + 180) % 360 - 180,
        "Latitude": 60 + north / 111_412,
    }
    tracks = read_tracks(pd.DataFrame(degrees), fps=1, **options)
    np.testing.assert_allclose(tracks[["x", "y"]], np.c_[east, north], atol=0.01)
    assert tracks.attrs["unit"] == "m"


def test_sensor_columns_are_not_positions():
    columns = {
        "Latitude": 47 + FRAMES * 1e-4,
        "Longitude": 8.0,
        "acc_{}": PATH_A,
        "mag_{}": PATH_B,
    }
    tracks = read_tracks(create_table(columns), fps=1)
    np.testing.assert_allclose(np.diff(tracks["y"]), 11.117, atol=0.01)  # metres in 1e-4° at 47° N


def test_dates_give_common_time_origin_across_files(tmp_path):
    (tmp_path / "a.csv").write_text(
        "date,time,x,y\n2021-05-01,10:00:02,1,2\n2021-05-02,10:00:01,3,4"
    )
    (tmp_path / "b.csv").write_text("time,x,y\n2021-05-01T10:00:00,5,6")
    assert read_tracks(tmp_path)["time"].tolist() == [2, 86_401, 0]
    (tmp_path / "a.csv").write_text(
        "date,time,x,y\n01/05/2021,10:00:02,1,2\n02/05/2021,10:00:01,3,4"
    )
    with pytest.raises(InputError, match="the day or the month"):
        read_tracks(tmp_path)


def test_prefixed_frame_column_is_used_as_clock():
    table = create_table({"kalman_frame": FRAMES + 100, "kalman_{}": PATH_A})
    assert read_tracks(table, fps=100)["time"][0] == 1


def test_time_of_day_may_cross_midnight():
    times = [f"23:59:{54 + i}" if i < 6 else f"00:00:0{i - 6}" for i in FRAMES]
    tracks = read_tracks(create_table({"time": times, "{}": PATH_A}))
    assert tracks["time"].diff()[1:].eq(1).all()


def test_numeric_clock_overflow_is_rejected():
    with pytest.raises(InputError, match="restart"):
        read_tracks(create_table({"time": (127.45 + FRAMES / 10) % 128, "{}": PATH_A}))


def test_quoted_name_may_contain_line_break(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'animal,time,x,y\r\n"Alba\r\nthe first",0,1,2\r\nBo,0,3,4')
    assert read_tracks(tmp_path / "a.csv")["track"].tolist() == ["Alba\nthe first", "Bo"]


def test_chase_table_keeps_individuals_and_roles():
    chase = create_table({"frame": FRAMES, "pursuer_{}": PATH_A, "target_{}": PATH_B})
    chase = chase.head(4)  # too short for the slow fit of steering laws
    table = stack_tables(chase.assign(trial=1, bird="Ann"), chase.assign(trial=2, bird="Bo"))
    tracks = read_recording(table, ReadOptions(fps=10)).tracks
    assert tracks[["trial", "individual", "role"]].values.tolist() == [
        ["1", "Ann", "pursuer"],
        ["1", "Ann", "target"],
        ["2", "Bo", "pursuer"],
        ["2", "Bo", "target"],
    ]
    result = pursuitnet.evaluate_tracks(table, "fps=10", "pursuer=pursuer", "target=target")
    assert [row["trial"] for row in result.metrics["chases"]] == ["1", "2"]
    assert set(result.tables["paths"]["group"]) == {"pursuer", "target"}


def test_stationary_role_under_two_row_header_is_kept_in_any_case(tmp_path):
    rows = create_table({"t": FRAMES, "a{}": PATH_A, "b{}": STATIONARY}).to_csv(index=False)
    (tmp_path / "a.csv").write_text(",Pursuer,,Target,\nt,x,y,x,y\n" + rows.partition("\n")[2])
    np.testing.assert_allclose(read_positions(tmp_path / "a.csv"), [PATH_A, STATIONARY])


def test_unit_option_applies_only_to_file_without_unit():
    table = create_table({"frame": FRAMES, "{} (smoothed)": PATH_A})
    assert read_tracks(table, fps=10).attrs["unit"] == ""
    assert read_tracks(table, fps=10, unit="Millimetres").attrs["unit"] == "mm"
    with pytest.raises(InputError, match=r"unit=mm .* are in cm"):
        read_tracks(create_table({"{} (cm)": PATH_A}), fps=10, unit="mm")
    with pytest.raises(InputError, match="unit must be a unit of length"):
        read_tracks(table, fps=10, unit="kg")


@requires_data
def test_short_real_clips_are_pooled_by_role(tmp_path):
    for path in sorted((DATA_DIRECTORY / "mouse_robot").glob("*.csv"))[::3]:
        shutil.copy(path, tmp_path)
    groups = pursuitnet.evaluate_tracks(tmp_path).metrics["groups"]
    rows = {row["group"]: row for row in groups}
    assert 0 <= rows["MICE"]["entropy_low"] < rows["MICE"]["entropy_high"] < 3
    assert rows["BAIT"]["entropy_low"] is None  # every clip has the same robot
