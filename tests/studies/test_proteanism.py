"""The entropy of recorded tracks, on synthetic paths whose entropy is known."""

import numpy as np
import pytest
from scipy import ndimage, signal, stats

from pursuitnet import InputError, evaluate_tracks
from pursuitnet.studies import measure_proteanism
from pursuitnet.studies.proteanism.pooled import Track, compute_pooled_entropy
from pursuitnet.studies.proteanism.report import describe_groups

SMOOTHERS = {
    "moving_average": lambda path: ndimage.uniform_filter1d(path, 15, axis=0),
    "gaussian": lambda path: ndimage.gaussian_filter1d(path, 3, axis=0),
    "savitzky_golay": lambda path: signal.savgol_filter(path, 11, 3, axis=0),
    "exponential": lambda path: signal.lfilter([0.2], [1, -0.8], path, axis=0),
    # The steady state of a constant-velocity Kalman filter, with gains of 0.4 and 0.1.
    "kalman": lambda path: signal.lfilter([0.4, -0.3], [1, -1.5, 0.6], path, axis=0),
}


def get_selected_rows(result):
    """Return the entropy rows at the selected chord length, by order."""
    return [row for row in result.entropy if row["length"] == result.length]


def integrate_headings(headings):
    """Return the [steps, 2] path of unit steps along `headings`, in radians."""
    return np.stack([np.cos(headings), np.sin(headings)], 1).cumsum(0)


def record_path(path, smoother, noise=1.0, seed=0):
    """Add white noise to `path`, smooth it, and drop the smoother's transients."""
    noisy_path = path + np.random.default_rng(seed).normal(0, noise, path.shape)
    return np.ascontiguousarray(SMOOTHERS[smoother](noisy_path)[100:-100])


def generate_diffusing_path(step_count, turn_deviation):
    """Return a path of unit steps with independent normal turns."""
    return integrate_headings(
        np.random.default_rng(1).normal(0, turn_deviation, step_count).cumsum()
    )


def compute_expected_entropy(turn_deviation, length):
    """Return the bits per turn between chords of `length` on a diffusing path, for small turns."""
    deviation = turn_deviation * (2 * length / 3) ** 0.5
    probabilities = np.diff(stats.norm.cdf(np.arange(-3.5, 4) * np.pi / 4, scale=deviation))
    return stats.entropy(probabilities, base=2)


def create_short_tracks(generate_turns, track_count=80, min_steps=12):
    """Return tracks whose turns are `generate_turns(generator, step_count)`."""
    generator = np.random.default_rng(0)
    tracks = []
    for index in range(track_count):
        headings = generate_turns(generator, min_steps + index % 5).cumsum()
        tracks.append(Track(str(index), [integrate_headings(headings)]))
    return tracks


def test_noisy_straight_line_has_low_entropy():
    noise = np.random.default_rng(0).normal(0, 0.4, (6000, 2))
    result = measure_proteanism(np.outer(np.arange(6000), [0.6, 0.8]) + noise, order=0)
    assert result.noise == pytest.approx(0.4, rel=0.1)
    shortest_chord = result.entropy[0]
    assert shortest_chord["counted"] > 1
    assert shortest_chord["noise_only"] == pytest.approx(shortest_chord["counted"], abs=0.15)
    assert get_selected_rows(result)[0]["held_out"] < 0.15


@pytest.mark.parametrize("smoother", SMOOTHERS)
@pytest.mark.parametrize("speed", [0, 0.2])
def test_smoothed_noise_is_not_reported_as_behaviour(smoother, speed):
    line = np.outer(np.arange(2200), [0.6 * speed, 0.8 * speed])
    path = record_path(line, smoother)
    result = measure_proteanism(path, order=0)
    assert result.noise == pytest.approx((path - line[100:-100]).std(0).mean(), rel=0.2)
    shortest_chord = result.entropy[0]
    assert shortest_chord["counted"] > 0.7
    assert shortest_chord["noise_only"] == pytest.approx(shortest_chord["counted"], abs=0.3)
    assert all(row["counted"] < 0.3 for row in result.entropy if row["clear_of_noise"])
    assert (result.length is None) == (speed == 0)


@pytest.mark.parametrize("smoother", SMOOTHERS)
def test_random_turns_are_measured_through_smoothed_noise(smoother):
    path = record_path(generate_diffusing_path(8000, 0.08), smoother)
    (row,) = get_selected_rows(measure_proteanism(path, length=50, order=0))
    assert row["resolved"]
    assert row["counted"] == pytest.approx(compute_expected_entropy(0.08, 50), abs=0.2)


def test_confinement_is_not_mistaken_for_noise():
    reflected_path = np.abs(generate_diffusing_path(4000, 0.2) % 120 - 60)
    result = measure_proteanism(record_path(reflected_path, "gaussian", noise=0.2), order=0)
    assert result.noise < 0.2
    assert any(row["resolved"] and row["held_out"] > 1.5 for row in result.entropy)


@pytest.mark.parametrize("window_size", [1, 5])
def test_two_cameras_agree_by_default_and_at_every_shared_length(window_size):
    path = generate_diffusing_path(12_000, 0.1)
    generator = np.random.default_rng(0)
    fast_path = path + generator.normal(0, 0.02, path.shape)
    slow_path = path[::8] + generator.normal(0, 0.8, path[::8].shape)
    fast_camera = measure_proteanism(fast_path, order=0)
    slow_camera = measure_proteanism(ndimage.uniform_filter1d(slow_path, window_size, 0), order=0)
    assert fast_camera.length == slow_camera.length
    fast_entropy, slow_entropy = (
        {row["length"]: row["counted"] for row in result.entropy if row["resolved"]}
        for result in (fast_camera, slow_camera)
    )
    assert min(fast_entropy) < min(slow_entropy) <= slow_camera.length
    for length, entropy in slow_entropy.items():
        assert entropy == pytest.approx(fast_entropy[length], abs=0.3)


def test_headline_separates_noise_from_behaviour(tmp_path):
    paths = {"resting": np.zeros((1400, 2)), "walking": 2 * generate_diffusing_path(1400, 0.15)}
    lines = [
        f"{name},{frame / 100},{x},{y}"
        for name, path in paths.items()
        for frame, (x, y) in enumerate(record_path(path, "gaussian", noise=4))
    ]
    (tmp_path / "flies.csv").write_text("\n".join(["animal,time,x_mm,y_mm", *lines]))
    result = evaluate_tracks(tmp_path / "flies.csv", "order=0")
    resting, walking = result.metrics["groups"]
    assert not resting["clear_of_noise"]
    assert resting["min_resolved_length"] is None
    assert walking["clear_of_noise"]
    assert walking["entropy"] > 1
    resting_text, walking_text = " ".join(describe_groups(result)).split("“walking”")
    assert "tracking noise is too large" in resting_text
    assert "These tracks resolve" in walking_text
    assert f" {walking['min_resolved_length']:g} " in walking_text


def test_zigzag_is_predictable_unless_shuffled():
    path = integrate_headings(np.resize([0, 1.6], 400).repeat(5))[4:]
    result = measure_proteanism(path, length=5)
    order_1 = get_selected_rows(result)[1]
    assert order_1["held_out"] < 0.05
    assert order_1["shuffled"] == pytest.approx(1, abs=0.1)
    assert result.pursuit[-1]["tag_rate"] > 0.95


def test_short_tracks_are_flagged():
    path = np.random.default_rng(0).normal(size=(120, 2)).cumsum(0)
    rows = measure_proteanism(path).entropy
    assert rows[0]["enough"]
    assert not rows[4]["enough"]
    assert measure_proteanism(path[:5]).entropy == []


@pytest.mark.parametrize("velocity", [(0.16, 0.042), (2, 0.3), (0.5, 0.5)])
def test_straight_line_rounded_to_pixels_has_low_entropy(velocity):
    times = np.arange(6000).clip(None, 3000)  # stationary for the second half
    path = np.outer(times, velocity).round()
    assert get_selected_rows(measure_proteanism(path, order=0))[0]["held_out"] < 0.15


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        (np.zeros((9, 4)), r"\[frames, 2 or 3\], got \[9, 4\]"),
        (np.zeros((0, 2)), "at least one frame, got 0"),
        ([[0, 0], [1, np.nan]], "finite coordinates .* got nan"),
        ([[0, 0], [1, -1e16]], r"below 1e\+15, got 1e\+16"),
    ],
)
def test_invalid_path_is_rejected(path, expected_message):
    with pytest.raises(InputError, match=expected_message):
        measure_proteanism(path)


def test_pooling_short_tracks_recovers_entropy_of_each_group():
    def generate_random_turns(generator, step_count):
        return generator.choice([-1, 1], step_count) * np.pi / 4

    def generate_zigzag_turns(_generator, step_count):
        return np.resize([1, -1], step_count) * np.pi / 4

    groups = {
        "random": create_short_tracks(generate_random_turns),
        "zigzag": create_short_tracks(generate_zigzag_turns),
    }
    table = compute_pooled_entropy(groups, length=1, order=2)
    assert (table.groupby("group")["tracks"].nunique() == 1).all()
    random_rows, zigzag_rows = (rows for _, rows in table[table["chosen"]].groupby("group"))
    assert random_rows["entropy"].tolist() == pytest.approx([1] * 3, abs=0.03)
    assert random_rows["turns"].nunique() == 1
    assert (random_rows["entropy_low"] < random_rows["entropy_high"]).all()
    # Only the first of a track's 12 turns has no context.
    assert zigzag_rows["entropy"].tolist() == pytest.approx([1, 1 / 12, 1 / 12], abs=0.02)
    assert zigzag_rows["shuffled"].tolist() == pytest.approx([1] * 3, abs=0.03)
