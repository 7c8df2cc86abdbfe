"""Selection of the body part that represents each animal."""

import numpy as np
import pandas as pd
import pytest

from pursuitnet import InputError
from pursuitnet.tracks import read_tracks
from tests.support.track_files import (
    BODY,
    FRAMES,
    HEAD,
    OTHER_ANIMAL,
    STATIONARY,
    format_deeplabcut,
    read_positions,
    write_files,
)

CORNER_AND_SNOUT = [("", "corner", STATIONARY, 1), ("", "snout", HEAD, 0.9)]
VOLE_AND_MOTH = [
    ("vole", "snout", HEAD, 1),
    ("vole", "body", BODY, 1),
    ("moth", "wing", OTHER_ANIMAL, 1),
]


@pytest.mark.parametrize(
    ("keypoints", "options", "expected"),
    [
        (CORNER_AND_SNOUT, {}, {"0": HEAD}),
        (CORNER_AND_SNOUT, {"body_part": "corner"}, {"0": STATIONARY}),
        (
            [("", "mouse", BODY, 1), ("", "moth", OTHER_ANIMAL, 1)],
            {"wide": True},
            {"mouse": BODY, "moth": OTHER_ANIMAL},
        ),
        ([("single", "feeder", STATIONARY, 1), ("vole", "snout", HEAD, 0.9)], {}, {"vole": HEAD}),
        (
            [("single", "moth", OTHER_ANIMAL, 1), ("vole", "snout", HEAD, 1)],
            {},
            {"vole": HEAD, "moth": OTHER_ANIMAL},
        ),
        (VOLE_AND_MOTH, {}, {"vole": BODY, "moth": OTHER_ANIMAL}),
        (VOLE_AND_MOTH, {"body_part": "snout"}, {"vole": HEAD, "moth": OTHER_ANIMAL}),
        # A limb is never the body, however well it is detected.
        (
            [("", "wingtip_L", HEAD, 1), ("", "sternum", BODY, 1.0 * (FRAMES < 2))],
            {},
            {"0": BODY[:2]},
        ),
        (
            [("", "femur_head", HEAD, 1), ("", "tailhead", BODY, 1.0 * (FRAMES < 2))],
            {},
            {"0": BODY[:2]},
        ),
        (
            [("", "leftWing", BODY + 3, 1), ("", "rightWing", BODY - 3, 1.0 * (FRAMES < 5))],
            {},
            {"0": BODY[:5]},
        ),
        # A stationary individual that shares a skeleton is an animal, not a landmark.
        ([("a", "body", BODY, 1), ("b", "body", STATIONARY, 1)], {}, {"a": BODY, "b": STATIONARY}),
    ],
)
def test_deeplabcut_selects_animals_and_ignores_landmarks(tmp_path, keypoints, options, expected):
    write_files(tmp_path, {"a.csv": format_deeplabcut(keypoints)})
    actual = read_positions(tmp_path / "a.csv", **options)
    assert actual == {name: positions.tolist() for name, positions in expected.items()}


def test_unpaired_limbs_require_body_part(tmp_path):
    keypoints = [("", "paw", HEAD, 1), ("", "tail_tip", BODY, 1)]
    write_files(tmp_path, {"a.csv": format_deeplabcut(keypoints)})
    with pytest.raises(InputError, match=r"paw, tail_tip are limbs.*body_part="):
        read_positions(tmp_path)


def test_oscillating_part_with_unknown_name_is_not_the_body():
    frames = np.arange(40)
    columns = {"track": "a", "frame_idx": frames, "p1.x": 3.0 * frames, "p2.x": 3.0 * frames}
    table = pd.DataFrame(columns | {"p1.y": 50 + 9 * np.sin(frames), "p2.y": 40.0})
    table.loc[0, "p2.y"] = np.nan
    assert read_tracks(table, fps=10)["y"].tolist() == [40] * 39
