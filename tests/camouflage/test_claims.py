"""Each claim must be reproduced by a positive control, and not by a null model."""

import math
from functools import cache

import numpy as np
import pytest
import torch

from pursuitnet.camouflage import (
    CONSTANT_VELOCITY,
    NON_PREDICTIVE,
    Action,
    Arena,
    PaperShadower,
    PurePursuit,
    ReckoningShadower,
    RegularPrey,
    draw_trials,
    rollout,
)
from pursuitnet.camouflage.analysis import held_out_trials
from pursuitnet.camouflage.analysis.claims import (
    LITERAL,
    UNTIL_CAPTURE,
    evaluate_dimension_claim,
    evaluate_training_prey_claims,
    evaluate_transfer_claims,
)
from pursuitnet.camouflage.analysis.results import evaluate_model
from pursuitnet.core import create_generator, seed_global_rng

ARENA = Arena()
NULL_REPETITION_COUNT = 400
for_each_scoring = pytest.mark.parametrize(
    "scoring", [UNTIL_CAPTURE, LITERAL], ids=["until_capture", "literal"]
)


class OscillatingShadower(torch.nn.Module):
    """Reverses at every step, so it stays near the fixed point and has a low visual error."""

    def initial_memory(self):
        return torch.zeros(1)

    def forward(self, bearing, memory):
        return Action(math.pi * memory, 0 * bearing, 1 - memory)


class StepCountingShadower(PurePursuit):
    """Estimates its distance from the fixed point as the sum of its step lengths."""

    def initial_memory(self):
        return torch.zeros(1)

    def forward(self, bearing, memory):
        return Action(bearing, bearing, memory + 5, memory)


@cache
def get_test_set(trials_per_flight=40):
    protocol = held_out_trials.TestProtocol(trials_per_flight)
    return held_out_trials.TestSet(ARENA, RegularPrey(), protocol)


def get_verdict(claims, phrase):
    """Return the verdict of the only claim that contains `phrase`."""
    (claim,) = (claim for claim in claims if phrase in claim.claim)
    return claim.verdict


def compute_verdict(shadower, phrase, scoring=UNTIL_CAPTURE, trials_per_flight=40):
    outcome, _ = evaluate_model(get_test_set(trials_per_flight), shadower)
    return get_verdict(evaluate_training_prey_claims(outcome, scoring), phrase)


@for_each_scoring
@pytest.mark.parametrize("phrase", ["mean visual", "median visual", "predicts"])
def test_camouflage_claims_require_prediction_and_approach(phrase, scoring):
    assert compute_verdict(CONSTANT_VELOCITY, phrase, scoring) == "reproduced"
    for null_model in NON_PREDICTIVE, PurePursuit(ARENA), OscillatingShadower():
        assert compute_verdict(null_model, phrase, scoring) != "reproduced"


def test_oscillating_shadower_has_lower_visual_error_than_baseline():
    assert get_test_set().evaluate(OscillatingShadower()).estimate_ratio("visual").value < 1


def test_dead_reckoning_claim_requires_lower_error_than_step_counter():
    with seed_global_rng(0):
        shadower = ReckoningShadower(ARENA)
        torch.nn.init.normal_(shadower.head.bias, std=0.5)  # makes its path curve
    assert compute_verdict(shadower, "dead reckoning") == "reproduced"
    assert compute_verdict(StepCountingShadower(ARENA), "dead reckoning") == "not reproduced"


@pytest.mark.parametrize("seed", range(6))
def test_depth_claim_is_not_reproduced_by_untrained_network(seed):
    shadower = PaperShadower(ARENA)
    shadower.seed_weights(seed)
    assert compute_verdict(shadower, "depth", trials_per_flight=10) != "reproduced"


def test_depth_claim_is_reproduced_by_network_trained_on_range():
    shadower = PaperShadower(ARENA)
    shadower.seed_weights(0)
    shadower.dir[-2].weight.data.zero_()  # The hidden layers then have no effect on the moves.
    flights = RegularPrey().sample(300, create_generator(0))
    trials = draw_trials(ARENA, flights, create_generator(1))
    step_inputs = []
    with shadower.dir.register_forward_hook(lambda _, args, __: step_inputs.append(args[0])):
        ranges = rollout(ARENA, trials, shadower).range[:, :-1].T.flatten()
    inputs = torch.cat(step_inputs)
    readout = torch.zeros(65, requires_grad=True)
    optimizer = torch.optim.Adam([readout, *shadower.dir.parameters()], 0.03)
    for step in range(1500):
        batch = slice(step % 23, None, 23)
        optimizer.zero_grad()
        predictions = shadower.dir.compute_hidden_activations(inputs[batch]) @ readout
        (predictions - ranges[batch] / 100).square().mean().backward()
        optimizer.step()
    assert compute_verdict(shadower, "depth") == "reproduced"


def create_outcome(prey, mean_error, flight_effects, generator, seed_count=3, dims=2):
    """Create an outcome of 16 flights, with small variances between flights and between seeds."""
    subjects = np.arange(16).repeat(10)
    trial_effects = flight_effects.repeat(10)
    seed_effects = generator.normal(0, 0.02, (seed_count, 1))
    noise = generator.normal(0, 0.01, (seed_count, 160))
    errors = mean_error + trial_effects + seed_effects + noise
    names = ["visual", "visual_literal", "azimuth", "azimuth_literal"]
    baseline = dict.fromkeys(names, 4 + trial_effects[None])
    sample = held_out_trials.Sample(
        prey, "flights", "generated", dims, subjects, subjects, baseline
    )
    return held_out_trials.Outcome("", "", sample, dict.fromkeys(names, errors), None)


def create_transfer_matrix(mean_errors, generator, seed_count=3):
    flight_effects = {prey: generator.normal(0, 0.02, 16) for prey in ("regular", "other")}
    return [
        [
            create_outcome(prey, mean_error, flight_effects[prey], generator, seed_count)
            for prey, mean_error in zip(flight_effects, row, strict=True)
        ]
        for row in mean_errors
    ]


@for_each_scoring
def test_transfer_claims_require_effects_above_variance_between_seeds(scoring):
    generator = np.random.default_rng(0)

    def evaluate_claims(mean_errors, seed_count=3):
        matrix = create_transfer_matrix(mean_errors, generator, seed_count)
        return evaluate_transfer_claims(matrix, scoring)

    positive_control = evaluate_claims([[1, 5], [1.5, 2]])
    single_seed = evaluate_claims([[1, 5], [1.5, 2]], seed_count=1)
    null_results = [evaluate_claims([[2, 2], [2, 2]]) for _ in range(NULL_REPETITION_COUNT)]
    for phrase in "does best", "more accurate", "more flexible", "all matter":
        assert get_verdict(positive_control, phrase) == "reproduced", phrase
        assert "too few seeds" in get_verdict(single_seed, phrase), phrase
        null_verdicts = [get_verdict(claims, phrase) for claims in null_results]
        assert null_verdicts.count("reproduced") < 0.05 * NULL_REPETITION_COUNT, phrase


@for_each_scoring
def test_dimension_claim_requires_lower_error_ratio_in_2d(scoring):
    generator = np.random.default_rng(0)

    def compute_dimension_verdict(mean_error_2d):
        flight_effects = generator.normal(0, 0.02, (2, 16))
        outcome_2d = create_outcome("2D", mean_error_2d, flight_effects[0], generator)
        outcome_3d = create_outcome("3D", 2, flight_effects[1], generator, dims=3)
        return evaluate_dimension_claim(outcome_2d, outcome_3d, scoring).verdict

    assert compute_dimension_verdict(1) == "reproduced"
    null_verdicts = [compute_dimension_verdict(2) for _ in range(NULL_REPETITION_COUNT)]
    assert null_verdicts.count("reproduced") < 0.05 * NULL_REPETITION_COUNT
