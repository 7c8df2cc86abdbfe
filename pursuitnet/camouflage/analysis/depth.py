"""A linear probe for the prey's range, which is not among a controller's inputs.

Any network that mixes its inputs makes the range easier to decode, even with random weights. The
controls are therefore untrained networks of the same shape on the same inputs, and the step number.
"""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pursuitnet.camouflage import PaperShadower, rollout
from pursuitnet.camouflage.analysis.held_out_trials import TestSet
from pursuitnet.core import seed_global_rng
from pursuitnet.core.intervals import Array

# Under the null hypothesis, the tested network beats all 19 controls with probability 1/20.
CONTROL_NETWORK_COUNT = 19

# The probe's feature sets. Their names are keys of `depth_r_squared` in metrics.json.
HIDDEN_FEATURES = "Dir's hidden layers"
UNTRAINED_FEATURES = "best untrained network"
INPUT_FEATURES = "Dir's inputs"
STEP_FEATURES = "step number"

_FOLD_COUNT = 4
_MAX_PROBE_TRIALS = 1600


@dataclass(frozen=True)
class DepthProbe:
    """The prey's range, decoded linearly on subjects that were held out from the decoder's fit.

    Attributes:
        true_range: [scored steps], in arena units.
        decoded_range: [scored steps], decoded from the Dir network's hidden layers.
        r_squared: The held-out R² of each feature set.
        measures: For each feature set, [1, trials] sums of squared errors; NaN for unused trials.
    """

    true_range: Tensor
    decoded_range: Tensor
    r_squared: dict[str, float]
    measures: dict[str, Array]


@torch.no_grad()
def decode_depth(test_set: TestSet, shadower: PaperShadower) -> DepthProbe | None:
    """Probe the Dir network of `shadower` for the prey's range, on up to 1,600 trials of `test_set`.

    Returns:
        The probe's results, or None if there are fewer than two subjects or the Dir network is not
        called exactly once per step.
    """
    step_inputs: list[Tensor] = []

    def record_input(module: torch.nn.Module, args: tuple[Tensor, ...], output: Tensor) -> None:
        step_inputs.append(args[0].cpu())

    trials, selection = test_set.subsample_trials(_MAX_PROBE_TRIALS)
    with shadower.dir.register_forward_hook(record_input):
        chase = rollout(test_set.arena, trials, shadower)
    is_scored = chase.before_capture
    trial_count, step_count = is_scored.shape
    trial_indices, step_indices = is_scored.nonzero().T
    subject_labels = torch.from_numpy(test_set.sample.subject[selection])[trial_indices]
    subjects, subject_indices = subject_labels.unique(return_inverse=True)
    if len(subjects) < 2 or len(step_inputs) != step_count:
        return None
    inputs = torch.stack(step_inputs, 1)[is_scored]
    true_range = chase.range[:, :-1][is_scored].double()
    network = copy.deepcopy(shadower.dir).cpu()

    def decode_range(features: Tensor) -> Tensor:
        return _cross_validate_ridge(features.double(), true_range, subject_indices % _FOLD_COUNT)

    def decode_from_untrained_network(index: int) -> Tensor:
        with seed_global_rng("untrained", index):
            network.draw_weights()
        return decode_range(network.compute_hidden_activations(inputs))

    # The trained weights are probed first, because each control overwrites them in `network`.
    predictions = {HIDDEN_FEATURES: decode_range(network.compute_hidden_activations(inputs))}
    predictions[UNTRAINED_FEATURES] = min(
        map(decode_from_untrained_network, range(CONTROL_NETWORK_COUNT)),
        key=lambda prediction: float(prediction.dist(true_range)),
    )
    predictions[INPUT_FEATURES] = decode_range(inputs)
    predictions[STEP_FEATURES] = decode_range(torch.eye(step_count)[step_indices])
    r_squared = {}
    measures = {}
    for name, prediction in predictions.items():
        squared_errors = (prediction - true_range).square()
        r_squared[name] = float(1 - squared_errors.mean() / true_range.var(correction=0))
        trial_errors = torch.bincount(trial_indices, squared_errors, trial_count)
        measures[name] = np.full((1, test_set.sample.trial_count), np.nan)
        measures[name][0, selection] = trial_errors.numpy()
    return DepthProbe(true_range, predictions[HIDDEN_FEATURES], r_squared, measures)


def _cross_validate_ridge(features: Tensor, targets: Tensor, folds: Tensor) -> Tensor:
    """Predict the [n] `targets` of each fold by ridge regression on the other folds' `features`."""
    ones = torch.ones(len(features), 1)
    rows = torch.cat([ones, features - features.mean(0), targets[:, None]], 1)
    total_gram = rows.T @ rows
    predictions = torch.empty_like(targets)
    for fold in folds.unique():
        test_rows = rows[folds == fold]
        train_gram = total_gram - test_rows.T @ test_rows
        train_count = train_gram[0, 0]
        mean = train_gram[0, 1:] / train_count
        scatter = train_gram[1:, 1:] - train_count * mean.outer(mean)
        penalty = torch.diag(1e-3 * scatter.diagonal()[:-1] + 1e-9)
        weights = torch.linalg.solve(scatter[:-1, :-1] + penalty, scatter[:-1, -1])
        predictions[folds == fold] = (test_rows[:, 1:-1] - mean[:-1]) @ weights + mean[-1]
    return predictions
