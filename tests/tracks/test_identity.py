"""Individuals are counted by their names and by shared detail, on synthetic tracks."""

import numpy as np
import pandas as pd
import pytest

from pursuitnet import InputError
from pursuitnet.tracks import ReadOptions, read_recording, read_tracks
from pursuitnet.tracks.copies import find_copy_pairs
from pursuitnet.tracks.duplicates import merge_dependent_animals
from tests.support.runs import DATA_DIRECTORY, requires_data
from tests.support.track_files import BODY, OTHER_ANIMAL, format_deeplabcut


def count_animals(directory, **options):
    recording = merge_dependent_animals(read_recording(directory, ReadOptions(10, **options)))
    return recording.tracks["animal"].nunique()


def write_tracks(directory, column, files):
    """Write a short track for each name in `files`. The tracks of a file do not overlap in time."""
    for file_name, names in files.items():
        rows = [f"{name},{2 * i + j},{i + j + 1},7" for i, name in enumerate(names) for j in (0, 1)]
        (directory / file_name).write_text("\n".join([f"{column},frame,x,y", *rows]))


@pytest.mark.parametrize(
    ("column", "first_names", "second_names", "options", "expected"),
    [
        ("animal", ["Ada", "m01"], ["ada", "M 1", "Cy"], {}, 3),
        ("animal", ["Ada", "Bo"], ["Ada", "Bo"], {"name_scope": "file"}, 4),
        ("track_id", ["f3a9", "07c1"], ["f3a9", "07c1"], {}, 2),
        ("animal", ["individual1", "track_0"], ["individual1", "track_0"], {}, 4),
        ("animal", ["track1", "track2"], ["track1", "track2"], {"name_scope": "global"}, 2),
        ("particle", [1, 2], [1, 2], {}, 4),
        # These are undecidable, so each label stays on one side.
        ("id", [1, 2], [1, 2], {}, 2),
        ("animal", ["ID7", "Ind_3"], ["id7", "ind3", "Subject 1"], {}, 3),
    ],
)
def test_name_scope_follows_kind_of_name(
    tmp_path, column, first_names, second_names, options, expected
):
    write_tracks(tmp_path, column, {"a.csv": first_names, "b.csv": second_names})
    assert count_animals(tmp_path, **options) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("individual1", 2), ("ind1", 2), ("4471", 1), ("ID12", 1), ("Ada", 1)]
)
def test_label_is_automatic_only_if_its_tool_assigns_it(tmp_path, name, expected):
    for stem, positions in ("a", BODY), ("b", OTHER_ANIMAL):
        (tmp_path / f"{stem}.csv").write_text(format_deeplabcut([(name, "body", positions, 1)]))
    assert count_animals(tmp_path) == expected


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        (["ada_day1", "ada_day2", "bo_2025-03-01", "bo_2025-03-02"], 2),
        (["flies_trial1", "flies_trial2", "flies_trial3"], 3),
    ],
)
def test_file_names_link_unnamed_tracks(tmp_path, stems, expected):
    write_tracks(tmp_path, "area", {f"{stem}.csv": [5] for stem in stems})
    assert count_animals(tmp_path) == expected


@pytest.mark.parametrize("variable", ["Rat ID", "Tier"])
def test_ethovision_header_variable_identifies_animal(tmp_path, variable):
    for trial in range(4):
        lines = [
            f"Trial name;Trial {trial}",
            "Subject name;Subject 1",
            "Subject ID;0",
            "User-defined Independent Variable;",
            f"Day;{trial // 2}",
            f"{variable};{21 + trial % 2}",
            "Trial time;X center;Y center",
            "0.0;1;2\n0.1;2;4",
        ]
        (tmp_path / f"{trial}.txt").write_text("\n".join(lines))
    if variable == "Tier":
        with pytest.raises(InputError, match=r"track=Tier.*name_scope=trial"):
            count_animals(tmp_path)
        assert count_animals(tmp_path, name_scope="trial") == 4
    options = ReadOptions(track=variable if variable == "Tier" else None)
    recording = merge_dependent_animals(read_recording(tmp_path, options))
    assert recording.tracks["animal"].tolist() == ["21", "22", "21", "22"]
    assert recording.notes[-1].startswith("found 2 individuals in 4 tracks: 2 by a name")


@pytest.mark.parametrize("shape", ["circle", "line"])
def test_same_shape_is_copy_only_with_same_noise(shape):
    rng = np.random.default_rng(0)
    angles = 0.12 * np.arange(60)
    curve = np.c_[np.cos(angles), np.sin(angles)] if shape == "circle" else np.c_[angles, angles]
    paths = [np.c_[angles, 100 * curve + rng.normal(0, 0.3, (60, 2))] for _ in range(5)]
    clip = paths[2][10:55]
    paths.append(np.c_[angles[:45], (0.137 * clip[:, [2, 1]]).round(2)])
    assert find_copy_pairs(paths) == [(2, 5)]


@pytest.mark.filterwarnings("error")
def test_stationary_tracks_are_not_copies():
    paths = [np.c_[np.arange(60.0), np.full((60, 2), position)] for position in (1, 5, 9)]
    assert find_copy_pairs(paths) == []


@requires_data
def test_smoothed_copies_of_real_mosquitoes_are_detected():
    table = read_tracks(DATA_DIRECTORY / "anopheles_swarm" / "tracks.csv")
    paths = [
        rows.iloc[:300, 1:].to_numpy() for _, rows in table.groupby("track") if len(rows) > 300
    ]
    paths = paths[:5]
    copies = [np.c_[p[:, 0], pd.DataFrame(p[:, 1:]).rolling(9, 1).mean()][50:] for p in paths]
    assert find_copy_pairs(paths + copies) == [(i, i + 5) for i in range(5)]
