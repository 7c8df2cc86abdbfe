"""SOAP's convergence, compared with Adam's."""

from functools import partial

import torch

from pursuitnet.core import create_generator
from pursuitnet.optim.soap import Soap


def test_soap_outperforms_adam_on_ill_conditioned_regression():
    generator = create_generator(0)
    rotation = torch.linalg.qr(torch.randn(12, 12, generator=generator)).Q
    mixing_matrix = rotation * torch.logspace(0, -2, 12)
    true_weights = torch.randn(6, 12, generator=generator)

    def compute_final_error(create_optimizer):
        weights = torch.zeros(6, 12, requires_grad=True)
        optimizer = create_optimizer([weights], lr=0.02)
        for _ in range(800):
            optimizer.zero_grad()
            inputs = torch.randn(12, 32, generator=generator)
            residuals = (weights - true_weights) @ mixing_matrix @ inputs
            residuals.square().mean().backward()
            optimizer.step()
        return (weights - true_weights).detach().norm()

    soap_error = compute_final_error(Soap)
    adam_error = compute_final_error(partial(torch.optim.Adam, betas=(0.5, 0.99)))
    assert soap_error < 0.3 * adam_error
