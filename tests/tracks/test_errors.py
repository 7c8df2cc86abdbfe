"""The fields of track errors, and the formatting of the options that they suggest."""

import pickle

import pytest

from pursuitnet.tracks import read_tracks
from pursuitnet.tracks.errors import NoTracksError, Option, TrackError


def test_error_has_path_and_options_as_fields(tmp_path):
    path = tmp_path / "tracks.csv"
    path.write_text("t,vx,vy\n0,1,2")
    with pytest.raises(NoTracksError) as raised:
        read_tracks(path)
    error = raised.value
    assert error.path == path
    assert [part.name for part in error.message if isinstance(part, Option)] == ["x", "y"]
    assert str(error).startswith(f"{path}: no row names x and y")


def test_skip_note_groups_files_by_cause_without_their_paths(tmp_path):
    for name in "a.csv", "b.csv":
        (tmp_path / name).write_text("t,x,y\n")
    with pytest.raises(TrackError) as raised:
        read_tracks(tmp_path)
    assert str(raised.value).endswith("skipped a.csv, b.csv (the table has a header but no rows)")


def test_error_survives_pickling_between_processes(tmp_path):
    error = NoTracksError("set ", Option("fps", "25"), path=tmp_path)
    error.option_prefix = "prey."
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is NoTracksError
    assert str(restored) == f"{tmp_path}: set prey.fps=25"
