"""Known formats, on small synthetic files. The two HDF5 files in `exports` were written by pandas."""

import gzip
import pickle
import shutil
import sys
import zipfile
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from pursuitnet import InputError
from pursuitnet.tracks import ReadOptions, read_recording, read_tracks
from tests.support.runs import DATA_DIRECTORY, ROOT, requires_data
from tests.support.track_files import (
    BODY,
    FRAMES,
    HEAD,
    OTHER_ANIMAL,
    STATIONARY,
    format_deeplabcut,
    format_table,
    read_positions,
    write_files,
)

EXPORT_DIRECTORY = ROOT / "tests" / "tracks" / "exports"

requires_h5py = pytest.mark.skipif(find_spec("h5py") is None, reason="h5py is not installed")


@pytest.fixture
def without_h5py(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)  # makes the import raise ModuleNotFoundError


def open_hdf5(path, mode):
    return import_module("h5py").File(path, mode)


def test_deeplabcut_3d_file_replaces_only_its_camera_views(tmp_path):
    header = "scorer,n,n,n\nbodyparts,body,body,body\ncoords,x,y,z"
    view = format_deeplabcut([("", "body", HEAD, 1)])
    contents = {
        "hop1_DLC_3D.csv": format_table(header, FRAMES, BODY, FRAMES),
        "hop1-sideDLC_net.csv": view,
        "top_hop1DLC_net.csv": view,
    }
    write_files(tmp_path, contents)
    assert read_positions(tmp_path) == {"hop1_DLC_3D.csv": np.c_[BODY, FRAMES].tolist()}
    write_files(tmp_path, {"hop12-camera-1DLC_net.csv": view})
    with pytest.raises(InputError, match=r"mixes tracks.*hop12"):
        read_positions(tmp_path)


@requires_h5py
@pytest.mark.parametrize("pandas_format", ["table", "fixed"])
def test_deeplabcut_hdf5_is_read(pandas_format):
    path = EXPORT_DIRECTORY / f"deeplabcut_{pandas_format}.h5"
    assert read_positions(path) == {"vole": BODY.tolist()}


def test_deeplabcut_directory_reads_each_video_once(tmp_path):
    analysis = format_deeplabcut([("vole", "thorax", BODY, 1)])
    contents = {
        "vDLC.csv": analysis,
        "vDLC_filtered.csv": analysis,
        "vDLC_meta.pickle": b"",
        "CollectedData.csv": analysis.replace("\n0,", "\nlabeled-data/v/img0.png,"),
    }
    write_files(tmp_path, contents)
    shutil.copy(EXPORT_DIRECTORY / "deeplabcut_table.h5", tmp_path / "vDLC.h5")
    recording = read_recording(tmp_path, ReadOptions(fps=10))
    assert recording.tracks["track"].tolist() == ["vDLC.csv/vole"]
    assert "skipped vDLC_meta.pickle (.pickle files cannot be read)" in recording.notes
    dataframe = pd.read_csv(tmp_path / "vDLC.csv", header=[0, 1, 2, 3], index_col=0)
    assert read_positions(dataframe) == {"vole": BODY.tolist()}


@pytest.mark.usefixtures("without_h5py")
@pytest.mark.parametrize("relative_path", ["vDLC.h5", "."], ids=["file", "directory"])
def test_hdf5_without_h5py_raises_one_line_error(tmp_path, relative_path):
    shutil.copy(EXPORT_DIRECTORY / "deeplabcut_table.h5", tmp_path / "vDLC.h5")
    with pytest.raises(InputError, match=r"vDLC\.h5.*requires h5py.*Python 3\.15.*CSV") as raised:
        read_tracks(tmp_path / relative_path, fps=10)
    assert "\n" not in str(raised.value)


@pytest.mark.usefixtures("without_h5py")
def test_other_formats_load_without_h5py(tmp_path):
    shutil.copy(EXPORT_DIRECTORY / "deeplabcut_table.h5", tmp_path / "vDLC.h5")
    write_files(tmp_path, {"vDLC.csv": format_deeplabcut([("vole", "thorax", BODY, 1)])})
    (tmp_path / "other").mkdir()
    np.save(tmp_path / "other" / "a.npy", HEAD)
    recording = read_recording(tmp_path, ReadOptions(fps=10))
    assert recording.tracks["track"].tolist() == ["other/a.npy", "vDLC.csv/vole"]
    np.testing.assert_array_equal(recording.points[["x", "y"]], np.r_[HEAD, BODY])
    (note,) = [note for note in recording.notes if "vDLC.h5" in note]
    assert "requires h5py" in note
    assert "\n" not in note


class FileCreatingPickle:
    """An object whose unpickling creates the file at `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", [pytest.param("a.h5", marks=requires_h5py), "a.npy", "a.npz"])
def test_pickled_objects_are_never_loaded(tmp_path, name):
    path = tmp_path / name
    payload = FileCreatingPickle(tmp_path / "executed")
    if path.suffix == ".h5":
        shutil.copy(EXPORT_DIRECTORY / "deeplabcut_table.h5", path)
        with open_hdf5(path, "a") as file:
            attributes = file["df_with_missing/table"].attrs
            attributes["values_block_0_kind"] = np.bytes_(pickle.dumps(payload, 0))
    elif path.suffix == ".npy":
        np.save(path, {"trajectories": payload})
    else:
        np.savez(path, x=np.array([payload]))
    with pytest.raises(InputError, match="could run code"):
        read_tracks(path, fps=10)
    assert not payload.path.exists()


# [tracks, nodes, frames, 2]. The second track has no thorax.
SLEAP_POINTS = np.array([[HEAD, BODY], [OTHER_ANIMAL, OTHER_ANIMAL * np.nan]])
SLEAP_CSV = format_table(
    "track,frame_idx,instance.score,head.x,head.y,thorax.x,thorax.y", 1, FRAMES, 1, *SLEAP_POINTS[0]
) + format_table("", 2, FRAMES, 1, *SLEAP_POINTS[1])


@pytest.mark.parametrize("with_hdf5", [False, pytest.param(True, marks=requires_h5py)])
def test_sleap_selects_detected_node_for_each_track(tmp_path, with_hdf5):
    write_files(tmp_path, {"v.analysis.csv": SLEAP_CSV, "v.slp": b""})
    sources = [tmp_path / "v.analysis.csv", tmp_path]
    if with_hdf5:
        sources.append(tmp_path / "v.analysis.h5")
        with open_hdf5(sources[-1], "w") as file:
            file["tracks"] = SLEAP_POINTS.transpose(0, 3, 1, 2)
            file["point_scores"] = np.ones((2, 2, 6))
            file["node_names"] = [b"head", b"thorax"]
            file["track_names"] = [b"1", b"2"]
    for source in sources:
        assert read_positions(source) == {"1": BODY.tolist(), "2": OTHER_ANIMAL.tolist()}
    assert read_tracks(tmp_path, fps=10)["track"].nunique() == 2


def test_sleap_row_per_frame_follows_track_names(tmp_path):
    is_swapped = (FRAMES % 2 == 1)[:, None]
    slots = [np.c_[np.full(6, 7), BODY], np.c_[np.full(6, 8), OTHER_ANIMAL]]
    columns = [np.where(is_swapped, *slots[::step]) for step in (-1, 1)]
    header = "frame_idx" + "".join(f",inst{i}.track,inst{i}.body.x,inst{i}.body.y" for i in "01")
    contents = {
        "by_index.csv": format_table(header, FRAMES, *columns),
        "by_track.csv": format_table(
            "frame_idx,7.body.x,7.body.y,8.body.x,8.body.y", FRAMES, BODY, OTHER_ANIMAL
        ),
    }
    write_files(tmp_path, contents)
    for name in contents:
        assert read_positions(tmp_path / name) == {"7": BODY.tolist(), "8": OTHER_ANIMAL.tolist()}


def test_sleap_rejects_untracked_instances(tmp_path):
    write_files(tmp_path, {"a.csv": SLEAP_CSV.replace("\n1,", "\n,").replace("\n2,", "\n,")})
    with pytest.raises(InputError, match="Column track is empty"):
        read_positions(tmp_path / "a.csv", body_part="head")


@pytest.mark.parametrize("with_hdf5", [False, pytest.param(True, marks=requires_h5py)])
def test_idtracker_session_is_read_once_at_its_frame_rate(tmp_path, with_hdf5):
    directory = tmp_path / "trajectories"
    contents = {
        "trajectories.csv": format_table("x1,y1,x2,y2", BODY, BODY + 5),
        "attributes.json": '{"frames_per_second": 20}',
        "areas.csv": format_table("mean,median,std", 1, 2, 3),
    }
    write_files(directory / "trajectories_csv", contents)
    np.save(directory / "trajectories.npy", {})
    sources = [tmp_path]
    if with_hdf5:
        sources.append(directory / "trajectories.h5")
        with open_hdf5(sources[-1], "w") as file:
            file["trajectories"] = np.stack([BODY, BODY + 5], 1)
            file.attrs["frames_per_second"] = 20
    expected = np.r_[np.c_[FRAMES / 20, BODY], np.c_[FRAMES / 20, BODY + 5]]
    for source in sources:
        assert read_tracks(source).iloc[:, 1:].values.tolist() == expected.tolist()


@pytest.mark.usefixtures("without_h5py")
def test_idtracker_tidy_table_keeps_uncertain_identities(tmp_path):
    header = "frame,time,individual,x,y,probability"
    contents = {
        "trajectories_tidy.csv": format_table(header, FRAMES, FRAMES / 20, 0, BODY, 0.1),
        "attributes_tidy.json": '{"identities_labels": ["Ada"]}',
        "trajectories.h5": b"",
    }
    write_files(tmp_path, contents)
    assert read_positions(tmp_path) == {"Ada": BODY.tolist()}


@pytest.mark.parametrize(("cm_per_pixel", "unit"), [([1.0], "px"), ([0.02], "cm"), ([], "")])
def test_trex_unit_follows_calibration(tmp_path, cm_per_pixel, unit):
    arrays = {"X#wcentroid": BODY[:, 0], "Y#wcentroid": BODY[:, 1], "cm_per_pixel": cm_per_pixel}
    np.savez(tmp_path / "v_id0.npz", **arrays)
    assert read_tracks(tmp_path, fps=10).attrs["unit"] == unit


def test_trex_selects_centroid_and_drops_missing_frames(tmp_path):
    header = "frame,X (cm),X#wcentroid (cm),Y (cm),Y#wcentroid (cm),missing,time"
    is_missing = FRAMES == 2
    columns = (FRAMES, HEAD[:, 0], BODY[:, 0], HEAD[:, 1], BODY[:, 1], is_missing, FRAMES / 10)
    write_files(tmp_path, {"v_fish0.csv": format_table(header, *columns), "v_fish1.csv": header})
    names = [name.removesuffix(" (cm)") for name in header.split(",")]
    arrays = dict(zip(names, columns, strict=True))
    np.savez(tmp_path / "v_fish2.npz", **arrays, id=[2], video_size=[640, 480])
    np.savez(tmp_path / "v_posture_fish0.npz", frames=FRAMES, midline_points=np.ones((72, 2)))
    expected = BODY[~is_missing].tolist()
    assert read_positions(tmp_path) == {"v_fish0.csv": expected, "v_fish2.npz": expected}
    heads = read_positions(tmp_path, body_part="head", animals="fish0")
    assert heads == {"v_fish0.csv": HEAD[~is_missing].tolist()}


def test_trackmate_directory_reads_spots_at_given_frame_rate(tmp_path):
    spot_header = (
        "ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME\n"
        "Spot ID,Track ID,X,Y,Z,T,Frame\n"
        ",,(micron),(micron),(micron),(sec),"
    )
    edge_header = "TRACK_ID,SPOT_SOURCE_ID,EDGE_TIME,EDGE_X_LOCATION,EDGE_Y_LOCATION"
    contents = {
        "spots.csv": format_table(spot_header, FRAMES, 7, BODY, 0, FRAMES, FRAMES),
        "edges.csv": format_table(edge_header, 7, FRAMES, FRAMES, HEAD),
    }
    write_files(tmp_path, contents)
    tracks = read_tracks(tmp_path, fps=25)
    assert tracks.iloc[:, 1:].values.tolist() == np.c_[FRAMES / 25, BODY].tolist()
    assert tracks.attrs["unit"] == "µm"
    with pytest.raises(InputError, match="table of spots"):
        read_tracks(tmp_path / "edges.csv")


@pytest.mark.parametrize(
    ("point_template", "camera_template", "error_suffix"),
    [("pt1_{}", "pt1_cam{}_{}", "_xyzCI"), ("Track 1_{}", "Track 1_cam_{}_{}", "-xyz-cis")],
    ids=["DLTdv", "Argus"],
)
def test_dltdv_reads_3d_points_or_falls_back_to_one_camera(
    tmp_path, point_template, camera_template, error_suffix
):
    header_3d = ",".join(map(point_template.format, "XYZ"))
    header_2d = ",".join(camera_template.format(camera, axis) for camera in "12" for axis in "XY")
    contents = {
        "m_xypts.csv": format_table(header_2d, HEAD, OTHER_ANIMAL),
        "m_offsets.csv": format_table("cam1_offset,cam2_offset", 0, 0),
        f"m{error_suffix}.csv": format_table(header_3d, FRAMES / 9, FRAMES / 8, FRAMES / 7),
        "m_xyzpts.csv": format_table(header_3d, BODY, FRAMES),
    }
    write_files(tmp_path, contents)
    assert list(read_positions(tmp_path).values()) == [np.c_[BODY, FRAMES].tolist()]
    write_files(tmp_path, {"m_xyzpts.csv": format_table(header_3d, np.nan, np.nan, np.nan)})
    assert list(read_positions(tmp_path).values()) == [HEAD.tolist()]


@pytest.mark.parametrize("title", ["3D points", "Row\tColumn\tEntry"], ids=["DLTdv", "Argus"])
def test_dltdv_sparse_files_are_expanded(tmp_path, title):
    def format_sparse(matrix):
        entries = [f"{i + 1}\t{j + 1}\t{matrix[i, j]}" for i, j in np.argwhere(matrix)]
        return "\n".join([title, f"6\t{matrix.shape[1]}\t{len(entries)}", *entries])

    is_digitized = (FRAMES != 3)[:, None]
    points = np.c_[BODY, FRAMES] * is_digitized  # the first z is 0, so it has no entry
    views = format_sparse(np.c_[HEAD * is_digitized, BODY])
    write_files(tmp_path, {"m_xyzpts.tsv": format_sparse(points), "m_xypts.tsv": views})
    expected = np.c_[FRAMES, points][FRAMES != 3]
    assert read_tracks(tmp_path, fps=1).iloc[:, 1:].values.tolist() == expected.tolist()
    write_files(tmp_path, {"m_xyzpts.tsv": format_sparse(0 * points)})
    assert read_positions(tmp_path) == {"pt1": BODY.tolist()}
    write_files(tmp_path, {"m_xyzpts.tsv": format_sparse(points) + "\n7\t1\t5"})
    with pytest.raises(InputError, match="a row from 1 to 6"):
        read_positions(tmp_path)


@pytest.mark.parametrize(
    "timestamps", [np.where(FRAMES < 2, np.nan, 1.7e9 + FRAMES / 50), FRAMES * np.nan]
)
def test_braid_fills_missing_timestamps(tmp_path, timestamps):
    header = "obj_id,frame,timestamp,x,y,z,xvel"
    estimates = format_table(header, 3, FRAMES, timestamps, BODY, FRAMES, 0)
    contents = {
        "kalman_estimates.csv.gz": gzip.compress(estimates.encode()),
        "data2d_distorted.csv": format_table("camn,frame,timestamp,x,y", 0, FRAMES, FRAMES, HEAD),
        "textlog.csv": 'cam_id,message\nmainbrain,"MainBrain running at 50 fps, ()"',
    }
    (tmp_path / "a.braidz").write_text("BRAIDZ file.\n")
    with zipfile.ZipFile(tmp_path / "a.braidz", "a") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    write_files(tmp_path / "a.braid", contents)
    for tracks in read_tracks(tmp_path / "a.braidz"), read_tracks(tmp_path):
        assert tracks.iloc[:, 2:].values.tolist() == np.c_[BODY, FRAMES].tolist()
        np.testing.assert_allclose(tracks["time"].diff()[1:], 0.02, rtol=1e-4)


def format_ethovision(subject, center):
    header = (
        '"Number of header lines:";"6"\n'
        '"Trial name";"Trial 1"\n'
        f'"Subject name";"{subject}"\n'
        '""\n'
        '"Trial time";"Recording time";"X nose";"Y nose";"X center";"Y center"\n'
        '"s";"s";"cm";"cm";"cm";"cm"'
    )
    text = format_table(header, 5 + FRAMES, FRAMES, HEAD, center, delimiter=";")
    return (text + '11;6;"-";"-";"-";"-"\n').encode("utf-16")


def test_ethovision_reads_center_point_and_trial_time(tmp_path):
    contents = {
        "1.txt": format_ethovision("Zoë", BODY),
        "2.txt": format_ethovision("Bo", OTHER_ANIMAL),
        "3.txt": '"Number of header lines:";"2"\n"Trial time";"Device"\n1;"a"',  # a hardware log
    }
    write_files(tmp_path, contents)
    assert read_positions(tmp_path, animals="zoë") == {"1.txt": BODY.tolist()}
    assert read_tracks(tmp_path)["time"].tolist() == [*(5 + FRAMES)] * 2


def test_motive_reads_rigid_bodies_with_vertical_y(tmp_path):
    header_rows = [
        "Format Version,1.23,Capture Frame Rate,10,Length Units,Millimeters\n",
        ",Type" + ",Rigid Body" * 6 + ",Marker" * 6,
        ",Name" + ",wren" * 6 + ",wren:beak" * 3 + ",Unlabeled 7" * 3,
        ",ID" + ',"A0"' * 12,
        "," + ",Rotation" * 3 + ",Position" * 9,
        "Frame,Time (Seconds)" + ",X,Y,Z" * 4,
    ]
    body = np.c_[BODY[:, 1], FRAMES, BODY[:, 0]]
    beak = np.c_[HEAD[:, 1], FRAMES, HEAD[:, 0]]
    unlabeled = np.c_[OTHER_ANIMAL, FRAMES]
    text = format_table(
        "\n".join(header_rows), FRAMES, FRAMES / 10, unlabeled, body, beak, unlabeled
    )
    write_files(tmp_path, {"a.csv": text})
    assert read_positions(tmp_path) == {
        "wren": np.c_[BODY, FRAMES].tolist(),
        "Unlabeled 7": unlabeled[:, [2, 0, 1]].tolist(),
    }
    assert read_positions(tmp_path, body_part="beak")["wren"] == np.c_[HEAD, FRAMES].tolist()
    assert read_positions(tmp_path, vertical="z")["wren"] == body.tolist()


def format_motive_markers(markers):
    """Return a Motive CSV of `markers`, which maps names to positions [frames, 3]."""
    header_rows = [
        "Format Version,1.23\n",
        ",Type" + ",Marker" * 3 * len(markers),
        ",Name" + "".join(f",{name}" * 3 for name in markers),
        "," + ",Position" * 3 * len(markers),
        "Frame,Time (Seconds)" + ",X,Y,Z" * len(markers),
    ]
    return format_table("\n".join(header_rows), FRAMES, FRAMES / 10, *markers.values())


def test_motive_keeps_every_marker_that_moves_by_itself(tmp_path):
    first, second, stationary = (np.c_[p, p[:, 0]] for p in (BODY, OTHER_ANIMAL, STATIONARY))
    markers = {
        "set:m1": first,
        "set:m2": first + 2,
        "set:m3": second,
        "Unlabeled:1": stationary,
        "Unlabeled:2": second + 9,
    }
    write_files(tmp_path, {"a.csv": format_motive_markers(markers)})
    recording = read_recording(tmp_path / "a.csv", ReadOptions())
    assert set(recording.tracks["track"]) == {"set", "set/m3", "Unlabeled:2"}
    assert "ignored the stationary Unlabeled:1" in recording.notes[0]


def test_motive_motion_that_is_flat_in_z_requires_vertical(tmp_path):
    positions = np.c_[OTHER_ANIMAL, FRAMES / 100]
    write_files(tmp_path, {"a.csv": format_motive_markers({"quail": positions})})
    with pytest.raises(InputError, match="vertical=z or vertical=y"):
        read_positions(tmp_path)
    assert read_positions(tmp_path, vertical="z") == {"quail": positions.tolist()}


def test_vicon_reads_trunk_segment(tmp_path):
    header = "Segments\n200\n,,Kite:L_Wing,,,,,,Kite:Root,,,,,\nFrame,Sub Frame"
    header += ",RX,RY,RZ,TX,TY,TZ" * 2
    wing, root = (np.c_[np.ones((6, 3)), path, FRAMES] for path in (HEAD, BODY))
    text = format_table(header, FRAMES, 0, wing, root)
    write_files(tmp_path, {"a.csv": text.replace("\n", "\r")})
    assert read_positions(tmp_path) == {"Kite": np.c_[BODY, FRAMES].tolist()}
    assert read_tracks(tmp_path, fps=10)["time"].tolist() == (FRAMES / 200).tolist()


def test_vicon_reads_trajectories_after_other_sections(tmp_path):
    devices = "Devices\n1000\n,,Plate\nFrame,Sub Frame,Fx\n,,N\n" + "1,0,5\n" * 300
    header_rows = [
        "Trajectories",
        "200",
        ",,Kite:head,,,Kite:body,,,*3,,",
        "Frame,Sub Frame" + ",X,Y,Z" * 3,
        "," + ",mm" * 9,
    ]
    markers = [np.c_[positions, FRAMES] for positions in (HEAD, BODY, OTHER_ANIMAL)]
    trajectories = format_table("\n".join(header_rows), FRAMES, 0, *markers)
    write_files(tmp_path, {"a.csv": devices + "\n" + trajectories})
    assert read_positions(tmp_path) == {"Kite": markers[1].tolist(), "*3": markers[2].tolist()}
    assert read_tracks(tmp_path)["time"].tolist() == (FRAMES / 200).tolist() * 2


@requires_data
@requires_h5py
@pytest.mark.parametrize(
    ("hdf5_name", "csv_name"),
    [("idtrackerai.h5", "idtrackerai.csv"), ("sleap_analysis.h5", "sleap_converted.csv")],
)
def test_real_hdf5_exports_match_their_csv(hdf5_name, csv_name):
    directory = DATA_DIRECTORY / "tracker_exports"
    actual = read_tracks(directory / hdf5_name, fps=30)
    expected = read_tracks(directory / csv_name, fps=30)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)
