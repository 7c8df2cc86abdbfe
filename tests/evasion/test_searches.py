"""Evasion runs with the diversity search or a custom search, and the evaders that they give."""

from dataclasses import replace

import pytest
import torch

import pursuitnet
from pursuitnet.core import create_generator
from pursuitnet.evasion import EvasionEnv, Game, Gnarl, Match, StatisticalPursuer
from pursuitnet.evasion.analysis import entropy_archive, profiles
from tests.support.runs import (
    SMALL_EVASION,
    get_error_message,
    is_identical,
    load_checkpoints,
    resume_run,
    run_training,
)

pytestmark = pytest.mark.usefixtures("disable_previews")
DIVERSITY_OVERRIDES = ("task=evasion", "search=diversity", *SMALL_EVASION)


class AnnealingSearch:
    """A custom search with state: it halves its mutation scale in each generation."""

    scale = 1.0

    def next(self, population, generation):
        self.scale /= 2
        return generation.joined(population[:2], generation.children(population[:2], self.scale))

    def state_dict(self):
        return {"scale": self.scale}

    def load_state_dict(self, state):
        self.scale = state["scale"]


@pytest.fixture(autouse=True)
def short_samples(monkeypatch):
    monkeypatch.setattr(profiles, "LONG_SAMPLE_STEPS", 20_000)
    monkeypatch.setattr(entropy_archive, "LONG_SAMPLE_STEPS", 20_000)
    monkeypatch.setattr(entropy_archive, "_SEARCH_STEPS", 10_000)
    monkeypatch.setattr(entropy_archive, "_SAMPLE_STEPS", 10_000)


def load_trainer_state(run_directory):
    latest_checkpoint, _ = load_checkpoints(run_directory)
    return latest_checkpoint["trainer"]


def train_with_and_without_resume(directory, overrides):
    """Return the directories of an uninterrupted run and of one resumed after two generations."""
    uninterrupted = run_training(directory / "uninterrupted", *overrides, "train.generations=6")
    resumed = run_training(directory / "resumed", *overrides, "train.generations=2")
    resume_run(resumed, "train.generations=6")
    return uninterrupted, resumed


def test_diversity_run_resumes_exactly_and_reports_its_archive(tmp_path):
    uninterrupted, resumed = train_with_and_without_resume(tmp_path, DIVERSITY_OVERRIDES)
    assert is_identical(load_trainer_state(uninterrupted), load_trainer_state(resumed))
    evaluation = pursuitnet.open_run(uninterrupted).evaluate()
    assert "continuum" in evaluation.figures
    assert evaluation.metrics["evaders_held"] == len(evaluation.tables["continuum"])
    assert evaluation.metrics["evaders_held"] > 1
    assert "claims" not in evaluation.metrics


def test_custom_search_resumes_with_its_state_and_is_named_in_report(tmp_path):
    overrides = ("task=evasion", f"search._target_={__name__}.AnnealingSearch", *SMALL_EVASION)
    uninterrupted, resumed = train_with_and_without_resume(tmp_path, overrides)
    assert is_identical(load_trainer_state(uninterrupted), load_trainer_state(resumed))
    assert load_trainer_state(resumed)["search"] == {"scale": 2**-6}
    assert "by AnnealingSearch" in pursuitnet.open_run(resumed).evaluate().notes[0]


def test_loading_missing_protean_evader_raises(evasion_run):
    with pytest.raises(pursuitnet.InputError, match="search=diversity"):
        pursuitnet.load(evasion_run, evader="protean")


def test_loaded_evader_respects_max_turn_of_its_run(tmp_path):
    run = run_training(tmp_path, "task=evasion", *SMALL_EVASION, "game.evader_max_turn=0.01")
    evader = pursuitnet.load(run)
    assert evader.genome.turns(50).abs().max() > 0.011
    assert evader.turns(50).abs().max() < 0.011
    assert [evader.step() for _ in range(50)] == evader.turns(50)[0].tolist()
    env = EvasionEnv(1, evader=evader)
    env.reset()
    assert env.step(pursuer=[0.0]).senses.turn.abs() == pytest.approx(0.01)


def test_match_accepts_empty_batch_and_rejects_nan_weights():
    genomes = Gnarl(30).create_population(0, 1, create_generator(0))
    match = Match(Game(20, 5), StatisticalPursuer(), create_generator(0))
    assert match.play(genomes[:0]).mean_distance.shape == (0,)
    with pytest.raises(pursuitnet.InputError, match="not finite"):
        match.play(replace(genomes, weights=genomes.weights * torch.nan))


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        (["search=diversity", "game.sighted=true"], "blind evaders only"),
        (["search=diversity", "game.evader_max_turn=0.3"], "above π/8"),
        (["search=diversity", "fitness=exposure"], "plays none"),
        (["game.pursuer_speed=2", "fitness=exposure"], "no effect"),
        (["game.pursuer_max_turn=1", "fitness=exposure"], "no effect"),
    ],
)
def test_incompatible_settings_are_rejected(overrides, expected_message, tmp_path, camouflage_run):
    if "fitness=exposure" in overrides:
        overrides = [*overrides, f"fitness.run={camouflage_run}"]
    message = get_error_message(run_training, tmp_path, "task=evasion", *SMALL_EVASION, *overrides)
    assert expected_message in message
