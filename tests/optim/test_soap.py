"""Compare `Soap` with a float64 NumPy implementation of SOAP (Vyas et al. 2024).

The update is independent of the eigenvectors' signs. It does depend on the arbitrary basis that a solver
picks for a repeated eigenvalue, so the inputs here avoid covariances with two or more zero eigenvalues.
The exception is the zero matrix, for which LAPACK returns the identity.
"""

import copy

import numpy as np
import pytest
import torch

from pursuitnet import InputError
from pursuitnet.optim import Soap

SETTINGS = {"lr": 0.03, "betas": (0.7, 0.9), "refresh": 4}
STEP_COUNT = 14  # refreshes at steps 0, 4, 8 and 12
# Repeated shapes are batched together. At step 4, every covariance has full rank.
SHAPES = [(5, 3), (4,), (2, 6), (5, 3), (1, 4), (3, 2, 2), (4,), ()]


class ReferenceSoap:
    """SOAP for one parameter. The numbered differences are those listed in `optim.soap`."""

    def __init__(self, weights, lr, betas, refresh):
        self.weights = weights.copy()
        self.lr = lr
        self.betas = betas
        self.refresh = refresh
        self.step_count = 0
        row_count = weights.shape[0] if weights.ndim else 1  # difference 3
        column_count = weights.size // row_count
        self.first_moment = np.zeros((row_count, column_count))
        self.second_moment = np.zeros((row_count, column_count))
        self.left_covariance = np.zeros((row_count, row_count))
        self.right_covariance = np.zeros((column_count, column_count))

    def apply_gradient(self, gradient):
        beta1, beta2 = self.betas
        gradient = gradient.reshape(self.first_moment.shape)

        # Shampoo's statistics, before the step (difference 1) and solved exactly (difference 2).
        self.left_covariance = beta2 * self.left_covariance + (1 - beta2) * gradient @ gradient.T
        self.right_covariance = beta2 * self.right_covariance + (1 - beta2) * gradient.T @ gradient
        if self.step_count % self.refresh == 0:
            self.left_basis = np.linalg.eigh(self.left_covariance).eigenvectors
            self.right_basis = np.linalg.eigh(self.right_covariance).eigenvectors
        self.step_count += 1

        # Adam in the eigenbasis, with epsilon before the bias correction (difference 4).
        rotated_gradient = self.left_basis.T @ gradient @ self.right_basis
        self.first_moment = beta1 * self.first_moment + (1 - beta1) * gradient
        self.second_moment = beta2 * self.second_moment + (1 - beta2) * rotated_gradient**2
        rotated_first_moment = self.left_basis.T @ self.first_moment @ self.right_basis
        corrected_first_moment = rotated_first_moment / (1 - beta1**self.step_count)
        corrected_second_moment = (self.second_moment + 1e-24) / (1 - beta2**self.step_count)
        rotated_update = corrected_first_moment / np.sqrt(corrected_second_moment)

        update = self.left_basis @ rotated_update @ self.right_basis.T
        self.weights -= self.lr * update.reshape(self.weights.shape)


class SoapComparison:
    """`Soap` and `ReferenceSoap`, with the same initial weights and the same random gradients."""

    def __init__(self, shapes, dtype=torch.float64, **settings):
        settings = SETTINGS | settings
        self.generator = np.random.default_rng(0)
        arrays = [np.asarray(self.generator.normal(size=shape)) for shape in shapes]
        self.parameters = [torch.tensor(array, dtype=dtype, requires_grad=True) for array in arrays]
        self.optimizer = Soap(self.parameters, **settings)
        self.references = [ReferenceSoap(array, **settings) for array in arrays]

    def check_step(self, gradient_scale=1.0, skipped_indices=(), tolerance=1e-9):
        """Apply one update to both, and assert that all the weights agree within `tolerance`."""
        pairs = list(zip(self.parameters, self.references, strict=True))
        for index, (parameter, reference) in enumerate(pairs):
            parameter.grad = None
            if index not in skipped_indices:
                gradient = np.asarray(gradient_scale * self.generator.normal(size=parameter.shape))
                parameter.grad = torch.tensor(gradient, dtype=parameter.dtype)
                reference.apply_gradient(gradient)
        self.optimizer.step()
        for parameter, reference in pairs:
            actual = parameter.numpy(force=True)
            np.testing.assert_allclose(actual, reference.weights, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-5)])
def test_soap_matches_reference_across_refreshes(dtype, tolerance):
    comparison = SoapComparison(SHAPES, dtype)
    # A zero first gradient makes the first eigenbases the identity, whatever the shape.
    comparison.check_step(gradient_scale=0, tolerance=tolerance)
    for _ in range(STEP_COUNT):
        comparison.check_step(tolerance=tolerance)


@pytest.mark.parametrize("refresh", [1, 4])
@pytest.mark.parametrize("gradient_scale", [1e-8, 1e-12])
def test_soap_matches_reference_from_a_nonzero_first_gradient(gradient_scale, refresh):
    """The first gradient is diagonal in its own eigenbases, and Adam would normalise the rounding
    errors off the diagonal. Small gradients keep those below epsilon. At 1e-12, epsilon matters too."""
    comparison = SoapComparison([(3, 3), (4, 3), (2,), (2, 3)], refresh=refresh)
    for _ in range(STEP_COUNT):
        comparison.check_step(gradient_scale)


def test_soap_counts_updates_per_parameter():
    comparison = SoapComparison(SHAPES)
    comparison.check_step(gradient_scale=0)
    for step in range(STEP_COUNT):
        comparison.check_step(skipped_indices=(0, 1) if step in (2, 3, 7) else ())


def test_soap_reads_the_learning_rate_at_each_step():
    comparison = SoapComparison(SHAPES)
    comparison.check_step(gradient_scale=0)
    for learning_rate in np.geomspace(0.1, 0.001, STEP_COUNT).tolist():
        comparison.optimizer.param_groups[0]["lr"] = learning_rate
        for reference in comparison.references:
            reference.lr = learning_rate
        comparison.check_step()


def test_soap_resumes_from_a_state_dict_between_refreshes():
    comparison = SoapComparison(SHAPES)
    comparison.check_step(gradient_scale=0)
    for _ in range(5):
        comparison.check_step()
    saved_state = copy.deepcopy(comparison.optimizer.state_dict())
    comparison.optimizer = Soap(comparison.parameters)
    comparison.optimizer.load_state_dict(saved_state)
    for _ in range(5):
        comparison.check_step()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lr": 0}, "optimizer.lr must be above 0, got 0"),
        ({"refresh": 0}, "optimizer.refresh must be at least 1, got 0"),
        ({"betas": (0.5, 1)}, "optimizer.betas must be at least 0 and at most 0.99999, got 1"),
        ({"betas": (0.5,)}, "optimizer.betas must be two numbers, got [0.5]"),
    ],
)
def test_soap_rejects_invalid_settings(settings, message):
    with pytest.raises(InputError) as error:
        Soap([torch.zeros(1)], **settings)
    assert str(error.value) == message
