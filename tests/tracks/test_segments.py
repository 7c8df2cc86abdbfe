"""Splitting of tracks into segments, and resampling into flights."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from pursuitnet.tracks import ReadOptions, cut_flights, read_recording, split_segments
from tests.support.runs import DATA_DIRECTORY, requires_data


def create_recording(directory, time, x, y):
    path = directory / "track.csv"
    pd.DataFrame({"time": time, "x": x, "y": y}).to_csv(path, index=False)
    return read_recording(path, ReadOptions())


def cut_default_flights(recording):
    """Return the paths and the note of 2D flights with 40 frames at 24 frames/s."""
    paths, _, note = cut_flights(recording, frame_rate=24, frame_count=40, dims=2)
    return paths, note


def test_short_gaps_are_interpolated_and_long_gaps_and_jumps_split(tmp_path):
    frames = np.delete(np.arange(300), [50, 51, *range(100, 120)])
    recording = create_recording(tmp_path, frames / 24, frames + 999 * (frames >= 200), frames + 1)
    split_counts = Counter()
    segments = list(split_segments(recording, split_counts))
    assert [round(24 * segment.time[0]) for segment in segments] == [0, 120, 200]
    assert split_counts == {"gaps": 1, "jumps": 1}
    np.testing.assert_allclose(segments[0].resample(24)[:, 0], np.arange(100), atol=1e-6)


@pytest.mark.parametrize("clock", ["jittered", "rounded"])
def test_resampled_flights_match_true_path(tmp_path, clock):
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, 300) if clock == "jittered" else 0
    time = (np.arange(300) + jitter) / 60
    written_time = time.round(2) if clock == "rounded" else time
    recording = create_recording(tmp_path, written_time, np.cos(time), np.sin(time))
    paths, _ = cut_default_flights(recording)
    expected_time = time[0] + np.arange(120).reshape(3, 40) / 24
    expected = np.stack([np.cos(expected_time), np.sin(expected_time)], -1)
    np.testing.assert_allclose(paths, expected, atol=2e-4)


@pytest.mark.parametrize(
    "time",
    [
        (np.arange(1000) + 0.99 * (np.arange(1000) % 100 == 50)) / 25,
        (np.arange(1000) / 90).round(2),
    ],
    ids=["late timestamps", "rounded at 90/s"],
)
def test_timestamp_errors_do_not_change_constant_speed(tmp_path, time):
    coordinate = np.arange(1000) + 1
    paths, _ = cut_default_flights(create_recording(tmp_path, time, coordinate, coordinate))
    steps = np.linalg.norm(np.diff(paths, axis=1), axis=2)
    assert len(paths) > 5
    assert steps.max() < 1.01 * steps.min()


def test_stationary_animal_with_white_noise_gives_no_flights(tmp_path):
    frames = np.arange(400)
    noise = np.random.default_rng(0).normal(0, 0.3, (2, 400))
    recording = create_recording(tmp_path, frames / 24, frames.clip(320) + noise[0], 9 + noise[1])
    paths, note = cut_default_flights(recording)
    assert len(paths) == 2
    assert "8 stationary flights" in note


def test_stationary_animal_with_smooth_noise_gives_no_flights(tmp_path):
    frames = np.arange(400)
    drift = 9 + 0.7 * np.sin(np.outer([0.3, 0.21], frames))
    x = 3 * frames.clip(None, 159) + drift[0]
    paths, _ = cut_default_flights(create_recording(tmp_path, frames / 24, x, drift[1]))
    assert len(paths) == 4


@requires_data
def test_jump_in_real_sleap_export_is_split():
    path = DATA_DIRECTORY / "tracker_exports" / "sleap_converted.csv"
    segments = split_segments(read_recording(path, ReadOptions(fps=50)))
    assert max(np.abs(np.diff(segment.position, axis=0)).max() for segment in segments) < 100


@requires_data
def test_real_mosquito_tracks_load_with_default_options():
    recording = read_recording(DATA_DIRECTORY / "anopheles_swarm" / "tracks.csv", ReadOptions())
    assert recording.points["animal"].nunique() == 36
    assert recording.axes == ["x", "y", "z"]
    paths, _ = cut_default_flights(recording)
    assert 290 < len(paths) < 330
