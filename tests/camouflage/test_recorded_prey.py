"""Recorded prey: no animal is in both the training set and the test set."""

import numpy as np
import pandas as pd
import pytest
import torch

from pursuitnet import InputError
from pursuitnet.camouflage import RecordedPrey
from pursuitnet.core import create_generator
from tests.support.runs import write_flights_csv


def load_state(source, **options):
    """Return the state of the prey from `source`, which is a path or a DataFrame."""
    path = source if isinstance(source, pd.DataFrame) else str(source)
    return RecordedPrey(path=path, **options).state_dict()


def get_test_animals(prey):
    return set(prey.test_flights(0, None).subjects.tolist())


def create_chase_table(directory, names, trial_count=3):
    """Return trials of two unrelated flights. `names` are two templates for the flight's index."""
    path = write_flights_csv(directory / "a.csv", animals=2 * trial_count, seconds=2, names="{}")
    table = pd.read_csv(path)
    animals = [names[index % 2].format(index) for index in table["animal"]]
    return table.assign(trial=table["animal"] // 2, animal=animals)


def smooth_positions(table):
    positions = table.groupby("animal")[["x", "y", "z"]].rolling(7, 1, center=True).mean()
    return table.assign(**positions.reset_index(drop=True))


def test_flights_are_split_by_animal_and_scaled_together(tmp_path):
    path = write_flights_csv(tmp_path / "a.csv")
    prey = RecordedPrey(path=str(path), dims=3)
    state = prey.state_dict()
    assert state["paths"].shape == (18, 40, 3)
    assert state["paths"].diff(dim=1).norm(dim=-1).mean() == pytest.approx(4.5)
    assert get_test_animals(prey).isdisjoint(state["animals"][~state["test"]].tolist())
    flights = torch.cat([prey.sample(500, create_generator(0)), prey.test_flights(0, None).paths])
    assert len(flights.unique(dim=0)) == 18
    splits = {tuple(load_state(path, split_seed=seed)["test"].tolist()) for seed in range(3)}
    assert len(splits) > 1


def test_stored_hashes_and_split_are_stable(tmp_path):
    """Saved runs identify their training animals by these values, so they must never change."""
    rows = [
        f"fly{animal},{frame / 16},{3 * frame + frame**2 % (5 + animal)},{500 * animal + frame**3 % 7}"
        for animal in range(3)
        for frame in range(32)
    ]
    path = tmp_path / "a.csv"
    path.write_bytes("\n".join(["animal,time,x,y", *rows]).encode())
    state = load_state(path)
    assert state["origins"] == [[20933019209509277], [31981249795994647], [56598137995498174]]
    assert state["test"].tolist() == [False, True, False]
    assert len(state["trained_marks"]) == 36
    assert state["trained_marks"][:2].tolist() == [-7806945090665825122, -7648321503877715535]


def test_training_animals_are_recognized_in_another_file(tmp_path):
    state = load_state(write_flights_csv(tmp_path / "a.csv"))
    copy_path = write_flights_csv(tmp_path / "b.csv", animals=8, scale=25.4, names="moth {}")
    table = pd.read_csv(copy_path)
    table[table["time"] > 0.33].assign(y=480 - table["y"]).to_csv(copy_path)
    prey = RecordedPrey(path=str(copy_path))
    prey.exclude_trained([state], training=False)
    assert get_test_animals(prey) == {*state["animals"][state["test"]].tolist(), 6, 7}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"animals": 1}, "too few flights"),
        ({"seconds": 1}, "too few flights"),
        ({"fps": 2}, r"too few to resample.* prey\.fps=.* prey\.frame_rate="),
    ],
)
def test_insufficient_data_error_names_cause(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        load_state(write_flights_csv(tmp_path / "a.csv", **options))


@pytest.mark.parametrize(
    ("content", "suggestion"),
    [
        ("frame,x,y\n0,1,2", "set prey.fps=, or select a time column with prey.time="),
        ("t,x_a b,y_a b,x_raw,y_raw\n0,1,2,3,4", "`prey.x='x_a b' prey.y='y_a b'`"),
        ("t,vx,vy\n0,1,2", "prey.x= and prey.y="),
    ],
)
@pytest.mark.parametrize("relative_path", ["a.csv", "."], ids=["file", "directory"])
def test_errors_prefix_suggested_options_only(tmp_path, relative_path, content, suggestion):
    directory = tmp_path / "flies at fps=25"
    directory.mkdir()
    (directory / "a.csv").write_text(content)
    with pytest.raises(InputError) as raised:
        load_state(directory / relative_path)
    assert suggestion in str(raised.value)
    assert str(directory) in str(raised.value)


@pytest.mark.parametrize("column", ["ID", "hoverfly_id"])
def test_flights_of_one_animal_share_its_label(tmp_path, column):
    path = write_flights_csv(tmp_path / "a.csv", animals=2)
    table = pd.read_csv(path).rename(columns={"animal": column})
    table.assign(flight=table["time"] // 2).to_csv(path, index=False)
    assert load_state(path)["names"] == ["fly0", "fly1"]


def test_duplicate_file_adds_no_animals(tmp_path):
    (tmp_path / ".backup").mkdir()
    for name in ("a.csv", "a (1).csv", ".backup/a.csv"):
        write_flights_csv(tmp_path / name, animals=3, names="track_{}")
    state = load_state(tmp_path)
    assert len(state["names"]) == 3
    assert len(state["paths"]) == 18


@pytest.mark.parametrize("options", [{"vertical": "y"}, {"x": "y", "y": "z"}, {"frames": 20}])
def test_read_options_do_not_change_split(tmp_path, options):
    path = str(write_flights_csv(tmp_path / "a.csv", animals=3, seconds=2))
    original = RecordedPrey(path=path)
    reread = RecordedPrey(path=path, **options)
    reread.exclude_trained([original.get_training_record()], training=False)
    assert len(get_test_animals(original)) == 1
    assert get_test_animals(reread) == get_test_animals(original)


MODIFICATIONS = {
    "rounded": lambda table: table.round({"x": 1, "y": 1}),
    "smoothed": smooth_positions,
    "resampled": lambda table: table[::2].round(4),
    "rescaled": lambda table: table.assign(x=2.54 * table["x"] + 9, y=-2.54 * table["y"]),
}


@pytest.mark.parametrize("modification", MODIFICATIONS)
def test_modified_copy_is_in_same_split_as_original(tmp_path, modification):
    path = write_flights_csv(tmp_path / "a.csv", animals=3, seconds=4)
    modified = MODIFICATIONS[modification](pd.read_csv(path))
    modified.assign(animal="x" + modified["animal"]).to_csv(tmp_path / "b.csv", index=False)
    animal_ids = load_state(tmp_path)["animals"].view(2, 3, 2)  # [files, animals, flights]
    assert animal_ids.eq(torch.arange(3)[:, None]).all()
    original = RecordedPrey(path=str(path))
    copy = RecordedPrey(path=str(tmp_path / "b.csv"))
    copy.exclude_trained([original.get_training_record()], training=False)
    assert torch.equal(copy.state_dict()["test"], original.state_dict()["test"])


def test_rotated_and_time_shifted_copy_adds_no_animals(tmp_path):
    table = pd.read_csv(write_flights_csv(tmp_path / "a.csv"))
    copy = table.assign(
        x=0.6 * table["x"] - 0.8 * table["y"],
        y=0.8 * table["x"] + 0.6 * table["y"],
        time=table["time"] + 100,
        animal="copy of " + table["animal"],
    )
    copy.round(3).to_csv(tmp_path / "b.csv", index=False)
    assert len(load_state(tmp_path)["names"]) == 6


def test_copy_delayed_by_moving_average_is_detected_on_tight_loops(tmp_path):
    headings = np.random.default_rng(0).normal(0.125, 0.06, (6, 300)).cumsum(1)
    x = np.cos(headings).cumsum(1).ravel()
    y = np.sin(headings).cumsum(1).ravel()
    animal, frame = np.divmod(np.arange(1800), 300)
    table = pd.DataFrame({"animal": animal, "time": frame / 50, "x": x + 100 * animal, "y": y})
    copy = table.assign(animal=animal + 6)
    copy[["x", "y"]] = table.groupby("animal")[["x", "y"]].rolling(9, 1).mean().to_numpy()
    pd.concat([table, copy]).to_csv(tmp_path / "a.csv", index=False)
    assert len(load_state(tmp_path)["names"]) == 6


def test_trimmed_and_rescaled_copy_adds_no_animals(tmp_path):
    table = pd.read_csv(write_flights_csv(tmp_path / "a.csv", animals=3, seconds=4))
    clips = table[table["time"].between(1, 3.5)]
    clips = clips.assign(animal="clip_" + clips["animal"], time=clips["time"] - 1)
    clips.assign(**(0.137 * clips[["x", "y", "z"]]).round(3)).to_csv(tmp_path / "b.csv")
    assert load_state(tmp_path)["names"] == ["clip_fly0", "clip_fly1", "clip_fly2"]


def test_named_animal_is_excluded_from_test_on_later_day(tmp_path):
    table = pd.read_csv(write_flights_csv(tmp_path / "a.csv", animals=6, seconds=2, names="{}"))
    names = table["animal"].map(dict(enumerate(["Ada", "Bo", "Cy", "ADA", "BO", "CY"])))
    first_day, second_day = (
        rows for _, rows in table.assign(animal=names).groupby(table["animal"] // 3)
    )
    original = RecordedPrey(path=first_day)
    for options, expected in ({}, get_test_animals(original)), ({"name_scope": "file"}, {0, 1, 2}):
        prey = RecordedPrey(path=second_day, **options)
        prey.exclude_trained([original.get_training_record()], training=False)
        assert get_test_animals(prey) == expected


def test_markers_on_one_body_are_one_animal(tmp_path):
    body = pd.read_csv(write_flights_csv(tmp_path / "a.csv"))
    offset = 6 * body.groupby("animal")[["x", "y"]].diff().bfill()
    head = body.assign(
        animal=body["animal"] + " head", x=body["x"] + offset["x"], y=body["y"] + offset["y"]
    )
    assert load_state(pd.concat([body, head]))["names"] == [f"fly{i}" for i in range(6)]


def test_chases_select_targets_or_require_animals_option(tmp_path):
    table = create_chase_table(tmp_path, ["pursuer", "target"])
    assert load_state(table)["names"] == ["0/target", "1/target", "2/target"]
    assert load_state(table, animals="pursuer")["names"] == ["0/pursuer", "1/pursuer", "2/pursuer"]
    with pytest.raises(InputError, match=r"which animal is the prey.*prey\.animals="):
        load_state(create_chase_table(tmp_path, ["predator", "moth"]))


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["pursuer", "target"], {"animals": "pursuer,target"}),
        (["male", "female"], {}),
        (["bat{}", "moth{}"], {}),
    ],
)
def test_both_animals_of_chase_are_in_same_split(tmp_path, names, options):
    state = load_state(create_chase_table(tmp_path, names), **options)
    assert state["animals"].tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("names", [("bat", "moth"), ("pursuer1", "target1")])
def test_same_two_names_in_every_trial_require_role_column(tmp_path, names):
    path = tmp_path / "a.csv"
    create_chase_table(tmp_path, names, trial_count=4).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"prey\.role_column="):
        load_state(path)
    assert len(load_state(path, role_column="animal")["names"]) == 4
