"""Reading of delimited text, workbooks and arrays: dialects, identities, clocks and errors."""

import gzip

import numpy as np
import pandas as pd
import pytest

from pursuitnet import InputError
from pursuitnet.tracks import read_tracks
from tests.support.runs import DATA_DIRECTORY, requires_data

POINTS = [[0, 1.5, 2.5], [0.1, 2.5, 3], [0.2, 3.5, 4.25]]


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes text or bytes to a file, and reads its tracks."""

    def write_and_read(content, **options):
        path = tmp_path / "tracks.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_tracks(path, **options)

    return write_and_read


def format_points(template, header):
    """Return `header` and a line for each of `POINTS`. `template` can use t, x, y, frame and ms."""
    body = [
        template.format(t=t, x=x, y=y, frame=i, ms=100 * i) for i, (t, x, y) in enumerate(POINTS)
    ]
    return "\n".join([header, *body]) + "\n"


REFERENCE_CSV = format_points("{t},{x},{y}", "time,x,y")
VARIANTS = {
    "reference": REFERENCE_CSV,
    "tabs": REFERENCE_CSV.replace(",", "\t"),
    "spaces": REFERENCE_CSV.replace(",", "   "),
    "padded": REFERENCE_CSV.replace(",", " , "),
    "decimal commas": REFERENCE_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": format_points('"{t}","{x}","{y}"', "time,x,y").replace(".", ","),
    "BOM and CRLF": "\ufeff" + REFERENCE_CSV.upper().replace("\n", "\r\n"),
    "title rows": "Flies in x and y\nfps,10,camera,2\n\n" + REFERENCE_CSV,
    "comment header": "# " + REFERENCE_CSV,
    "empty rows": REFERENCE_CSV.replace("\n", "\n\n,,\n"),
    "unsorted": "\n".join(np.array(REFERENCE_CSV.split())[[0, 3, 1, 2]]),
    "total row": format_points("a,{t},{x},{y}", "animal,time,x,y") + "Total,0.3,7.5,9.75",
    "DeepLabCut without labels": format_points(
        "9,9,0.01,{x},{y},1", "n,n,n,n,n,n\na,a,a,b,b,b\n" + "x,y,likelihood," * 2
    ),
    "savetxt": format_points("{t} {x} {y}", "# t x y"),
    "spaces with units": format_points("{ms} {x} {y}", "time (ms) x (m) y (m)"),
    "R": format_points('"{frame}" {t} {x} {y}', '"t" "x" "y"'),
    "title block": "Resolution X,Resolution Y\n640,480\n\n" + REFERENCE_CSV,
    "partial time name": format_points("{ms},{x},{y}", "elapsed_time_ms,x,y"),
    "camel-case unit": format_points("{ms},{x},{y}", "timeMs,x,y"),
    "unit row with msec": format_points("{ms},{x},{y}", "time,x,y\nmsec,mm,mm"),
    "measurement named like a trial": format_points("{t},{t},{x},{y}", "t,Recording (s),x,y"),
    "one id, two spellings": format_points("1,{t},{x},{y}", "id,t,x,y").replace(
        "\n1,0.2", "\n1.0,0.2"
    ),
    "animal named Max": format_points("Max,{t},{x},{y}", "name,t,x,y"),
    "confidence in per cent": format_points("{t},{x},{y},99", "t,x,y,confidence") + "0.3,9,9,4",
    "repeated table": REFERENCE_CSV * 2,
    "UTF-16": REFERENCE_CSV.encode("utf-16"),
    "CR line endings": REFERENCE_CSV.replace("\n", "\r"),
    "units": format_points("{ms},{x},{y}", "Time [ms],X (mm),Y (mm)"),
    "unit suffixes": format_points("{ms},{x},{y}", "time_ms,pos_x_mm,pos_y_mm"),
    "unit row": format_points("{ms},{x},{y}", "time,x,y\nms,mm,mm"),
    "time of day": format_points("00:00:0{t},{x},{y}", "time,x,y"),
    "dates": format_points("2024-05-01 12:00:0{t:.1f},{x},{y}", "timestamp,x,y"),
    "velocities first": format_points(
        "{t},9,{frame},9,{frame},{x},{y}", "t,vx,vy,x_vel,y_vel,xsplined,ysplined"
    ),
    "exact name over partial name": format_points(
        "{t},9,{frame},{x},{y},a", "t,x_raw,y_raw,x,y,note"
    ),
    "constant z": format_points("{t},{x},{y},7", "t,x,y,z"),
    "row counter": format_points("{frame},{t},{x},{y}", "id,t,x,y"),
    "no clock": format_points("{x},{y}", "x,y"),
    "frame column named t": format_points("{frame},{x},{y}", "t,x,y"),
    "DeepLabCut": format_points(
        "{frame},9,9,0.01,{x},{y},0.99",
        "scorer,n,n,n,n,n,n\nbodyparts,wing,wing,wing,tip,tip,tip\ncoords" + ",x,y,likelihood" * 2,
    ),
    "SLEAP": format_points(
        "a,{frame},1,9,9,1,{x},{y},1",
        "track,frame_idx,instance.score,head.x,head.y,head.score,thorax.x,thorax.y,thorax.score",
    ),
    "TRex": format_points(
        "{frame},9,9,{x},9,{y},9,{t},{ms}000",
        "frame,VX (cm/s),VY (cm/s),X#wcentroid (cm),X (cm),Y#wcentroid (cm),Y (cm),time,timestamp",
    ),
    "TrackMate": format_points(
        "ID{frame},{frame},4,{x},{y},0,{frame}",
        "LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T\n"
        "Label,Spot ID,Track ID,X,Y,Z,T\n,,,(um),(um),(um),(frame)",
    ),
    "DLTdv": format_points("{x},{y},NaN,NaN", "pt1_X,pt1_Y,pt2_X,pt2_Y"),
    "Braid": format_points(
        "3,{frame},,{x},{y},0,9,{frame},9", "obj_id,frame,timestamp,x,y,z,xvel,yvel,zvel"
    ),
    "Tracker": format_points("{t}\t{x}\t{y}", "mass_A\nt\tx\ty"),
    "ImageJ": format_points(
        "1,{frame},{x},{y},-1,-1,80", "Track n°,Slice n°,X,Y,Distance,Velocity,Pixel Value"
    ).encode("latin-1"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variant_gives_reference_points(read_content, variant):
    tracks = read_content(VARIANTS[variant], fps=10)
    assert list(tracks) == ["track", "time", "x", "y"]
    assert tracks["track"].nunique() == 1
    np.testing.assert_allclose(tracks[["time", "x", "y"]], POINTS)


def test_directory_combines_workbook_gzip_and_array_files(tmp_path):
    table = pd.DataFrame(POINTS, columns=["time", "x", "y"])
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(REFERENCE_CSV.encode()))
    np.save(tmp_path / "c.npy", table[["x", "y"]].to_numpy())
    np.savez(tmp_path / "d.npz", **table)
    (tmp_path / "README.txt").write_text("Notes on the flies.")
    tracks = read_tracks(tmp_path, fps=10)
    assert tracks["track"].unique().tolist() == ["a.xlsx", "b.csv.gz", "c.npy", "d.npz"]
    np.testing.assert_allclose(tracks[["time", "x", "y"]], POINTS * 4)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("t,x1,y1,x2,y2\n0,1,2,3,4", ["1", "2"]),
        (
            "t,X_Arena0_Ind0,Y_Arena0_Ind0,X_Arena1_Ind0,Y_Arena1_Ind0\n0,1,2,3,4",
            ["arena0_ind0", "arena1_ind0"],
        ),
        ("trial,t,pursuer_x,pursuer_y,target_x,target_y\n7,0,1,2,3,4", ["7/pursuer", "7/target"]),
        ("\tmass A\t\tmass B\t\nt\tx\ty\tx\ty\n0\t1\t2\t3\t4", ["mass A", "mass B"]),
        (
            "scorer,n,n,n,n\nindividuals,a,a,b,b\nbodyparts,h,h,h,h\ncoords,x,y,x,y\n0,1,2,3,4",
            ["a", "b"],
        ),
        ("t,Ax,Ay,Bx,By\n0,1,2,3,4", ["a", "b"]),
        ("id,t,x,y\n01,0,1,2\n1,0,3,4", ["01", "1"]),
        ("moth_id,t,x,y\nNA,0,1,2\nNB,0,3,4", ["NA", "NB"]),
        ("id,t,x,y\nfl\xe8,0,1,2\nfl\xe9,0,3,4".encode("latin-1"), ["flè", "flé"]),
    ],
)
def test_two_animals_give_two_tracks(read_content, content, names):
    tracks = read_content(content, fps=10)
    assert tracks["track"].tolist() == names
    assert tracks[["x", "y"]].values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "point", [",,1", "NaN,NaN,1", "Inf,-inf,1", "-,-,1", "7,7,0.1", "0,0,1", "53,,1"]
)
def test_missing_points_are_dropped(read_content, point):
    lines = [f"{i},{point}" if i in (3, 4) else f"{i},{50 + i},60,1" for i in range(8)]
    tracks = read_content("\n".join(["t,x,y,likelihood", *lines]))
    assert tracks["x"].tolist() == [50, 51, 52, 55, 56, 57]


@pytest.mark.parametrize("path", [[0, 1, 2, 3], [0, 0, 0, 1, 2], [-2, -1, 0, 1, 2], [2, 1, 0, 0]])
def test_path_through_origin_is_kept(read_content, path):
    tracks = read_content("t,x,y\n" + "\n".join(f"{i},{x},{x}" for i, x in enumerate(path)))
    assert tracks["x"].tolist() == path


@pytest.mark.parametrize("sentinel", [-1, -999, 9999])
@pytest.mark.parametrize("is_3d", [True, False])
def test_sentinel_values_are_dropped(read_content, sentinel, is_3d):
    missing_frames = (0, 6, 7, 15)
    points = [[sentinel] * 3 if i in missing_frames else [50 + i, 70, i * is_3d] for i in range(16)]
    tracks = read_content(
        "t,x,y,z\n" + "\n".join(f"{i},{x},{y},{z}" for i, (x, y, z) in enumerate(points))
    )
    assert tracks["time"].tolist() == [i for i in range(16) if i not in missing_frames]
    assert ("z" in tracks) == is_3d


@pytest.mark.parametrize(
    ("times", "expected_seconds"),
    [
        (["23:59:59.0", "23:59:59.5", "00:00:00.0", "00:00:00.5"], [0, 0.5, 1, 1.5]),
        (["59:59.0", "59:59.5", "00:00.0", "00:00.5"], [0, 0.5, 1, 1.5]),
        (["00:00.0", "00:00.5", "59:59.0", "59:59.5"], [0, 0.5, 3599, 3599.5]),  # a long gap
        (["08:00:00", "08:00:01", "21:00:00", "21:00:01"], [0, 1, 46800, 46801]),
    ],
)
def test_clock_rollover_is_unwrapped(read_content, times, expected_seconds):
    tracks = read_content("time,x,y\n" + "\n".join(f"{t},{i + 1},5" for i, t in enumerate(times)))
    assert tracks["x"].tolist() == [1, 2, 3, 4]
    assert (tracks["time"] - tracks["time"].min()).tolist() == expected_seconds


@pytest.mark.parametrize("header", ["time", "time (min)"])
@pytest.mark.parametrize("template", ["10:00:0{}", "0:0{}", "2024-06-01T10:00:0{}"])
def test_formatted_times_are_seconds_regardless_of_fps(read_content, header, template):
    tracks = read_content(
        f"{header},x,y\n" + "\n".join(f"{template.format(i)},{i + 1},5" for i in range(3)), fps=25
    )
    assert tracks["time"].diff().tolist()[1:] == [1, 1]


def test_header_unit_selects_hours_and_minutes(read_content):
    assert read_content("time (hh:mm),x,y\n1:30,1,2\n1:31,2,3")["time"].tolist() == [5400, 5460]


@pytest.mark.parametrize("interleaved", [False, True])
def test_unknown_numeric_id_column_without_clock_is_rejected(read_content, interleaved):
    points = [(moth, i) for moth in range(3) for i in range(30)]
    points.sort(key=lambda point: point[interleaved])
    text = "moth,x,y\n" + "\n".join(f"{moth},{i + 1},{40 * moth}" for moth, i in points)
    with pytest.raises(InputError, match="column moth may identify animals"):
        read_content(text, fps=25)
    assert read_content(text, fps=25, track="moth")["track"].nunique() == 3


def test_measurement_columns_are_not_id_columns(read_content):
    rng = np.random.default_rng(0)
    is_moving = np.arange(600) // 7 % 3 == 0
    table = pd.DataFrame({"moving": 1 * is_moving, "area": rng.integers(40, 50, 600)})
    table["minute"] = np.arange(600) // 200
    table[["x", "y"]] = 9 + (rng.normal(1, 0.5, (600, 2)) * is_moving[:, None]).cumsum(0)
    assert len(read_content(table.to_csv(index=False), fps=25)) == 600


def test_options_override_detection(read_content):
    tracks = read_content(
        "who,when,east,up,north\na,0,1,2,3\na,1,2,4,6",
        x="east",
        y="up",
        z="north",
        time="when",
        track="who",
        vertical="y",
    )
    assert tracks.iloc[1].tolist() == ["a", 1, 6, 2, 4]
    assert read_content(VARIANTS["SLEAP"], fps=10, body_part="HEAD")["x"].tolist() == [9, 9, 9]
    wide_tracks = read_content("t,ann_x,ann_y,bob_x,bob_y\n0,1,2,3,4", wide=True)
    assert wide_tracks["track"].tolist() == ["ann", "bob"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,t,x,y\na,0,1,2\na,0,3,4", "track a has two positions at time 0"),
        ("frame,x,y\n0,1,2", "no frame rate"),
        ("t,x_raw,y_raw,x_smooth,y_smooth\n0,1,2,3,4", "ambiguous.*x_raw, x_smooth"),
        ("t,x (px),y (px),x (cm),y (cm)\n0,1,2,3,4", "ambiguous"),
        ("t,x,y,x2,y2\n0,1,2,3,4", "ambiguous"),
        ("Trial time,Recording time,x,y\n0,5,1,2", "time is ambiguous"),
        ("t,x (m),y (mm)\n0,1,2", "differ in unit"),
        ("t1,x1,y1,t2,x2,y2\n0,1,2,5,3,4", "time is ambiguous"),
        ("t,vx,vy\n0,1,2", "no row names x and y"),
        ("t,x,y\n", "header but no rows"),
        ("", "empty"),
        ("t,x,y\n0,1,2\n1,3 px,4", "row 3, column x: '3 px' is not a number"),
        ("t,x,y\n0,1,5,2,5", "more cells"),
        ('t,x,y\n0,998,2\n1,"1,002",3', "thousands"),
        ("t,x,y\n0,nan,nan\n1,,", "no usable points"),
        (b"\x00\x01binary", "neither text"),
        ("t,x,y\n0,1e300,2", "the limit is"),
    ],
)
def test_invalid_file_error_names_cause(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@requires_data
@pytest.mark.parametrize(
    ("name", "track_count", "first_x"),
    [
        ("animalta", 9, 557.4633782),
        ("deeplabcut_multi", 2, 1047.659),
        ("idtrackerai", 8, 853.333),
        ("sleap_converted", 3, 773.1893),
        ("sleap_one_row", 1, 205.93005),
        ("trackmate", 2, 987.680625),
        ("trex", 1, 9.419),
    ],
)
def test_real_exports_are_read(name, track_count, first_x):
    tracks = read_tracks(DATA_DIRECTORY / "tracker_exports" / f"{name}.csv", fps=30)
    assert tracks["track"].nunique() == track_count
    assert tracks["x"].iloc[0] == pytest.approx(first_x)
    assert "z" not in tracks


def test_single_keypoint_uses_unprefixed_confidence_and_z(read_content):
    tracks = read_content("t,x_px,y_px,Z,confidence\n0,1,2,3,0.9\n1,2,3,4,0.01\n2,3,4,5,0.9")
    assert tracks["z"].tolist() == [3, 5]


def test_unix_time_unit_is_inferred(read_content):
    tracks = read_content("timestamp,x,y\n1700000000000,1,2\n1700000000040,2,3", fps=25)
    assert tracks["time"].diff().iloc[1] == pytest.approx(0.04, abs=1e-6)


def test_coarsely_rounded_times_are_restored_from_frames(read_content):
    tracks = read_content(
        "frame,time,x,y\n" + "\n".join(f"{i},{i / 200:.2f},{i + 1},1" for i in range(400))
    )
    np.testing.assert_allclose(tracks["time"].diff()[1:], 0.005, rtol=1e-3)


def test_non_consecutive_integer_times_are_rejected(read_content):
    with pytest.raises(InputError, match="could count frames"):
        read_content("t,x,y\n0,1,2\n2,2,3\n4,3,4", fps=25)


def test_unknown_text_id_column_without_clock_is_rejected(read_content):
    with pytest.raises(InputError, match="column moth may identify animals"):
        read_content("moth,x,y\n" + "a,1,2\nb,5,6\n" * 3, fps=25)


@pytest.mark.parametrize("shape", [(91, 40), (3, 40)])
@pytest.mark.parametrize("frames_first", [True, False])
def test_array_time_axis_is_inferred_from_continuity(tmp_path, shape, frames_first):
    rng = np.random.default_rng(0)
    paths = rng.normal(size=(*shape, 2)).cumsum(1) + rng.uniform(0, 500, (shape[0], 1, 2))
    np.savez(
        tmp_path / "a.npz",
        positions=paths.swapaxes(0, 1) if frames_first else paths,
        time=np.arange(40) / 24,
    )
    np.testing.assert_allclose(read_tracks(tmp_path / "a.npz")[["x", "y"]], paths.reshape(-1, 2))
