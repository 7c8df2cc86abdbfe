"""Per-sample SGD for one perceptron in each of many independent runs."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from pursuitnet.core import create_generator, require
from pursuitnet.kernels import fusion
from pursuitnet.optim.online_sgd import OnlineSGD

_MAX_TRITON_WEIGHTS = 8192  # beyond this, one warp's registers spill too much to be of use


class BatchedSGD(Protocol):
    """`torch.optim.SGD` on half the squared error, with one update per row and one network per run.

    Attributes:
        velocities: The momentum buffer of each parameter, [runs, ...].
        loss_sums: The sum [runs] of each call's mean loss, since `load_weights` was entered.
    """

    velocities: list[Tensor]
    loss_sums: Tensor

    def load_weights(self) -> AbstractContextManager[None]:
        """Allow `train_rows` within a block. The parameters and velocities are current after it."""

    def train_rows(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Train on each run's rows in order, and return each row's outputs before its update.

        Args:
            inputs: [runs * rows, inputs], with each run's rows consecutive.
            targets: [runs * rows, outputs].
        """


class HostOnlineSGD:
    """A `BatchedSGD` that runs the CPU kernel on each run in turn, wherever the rows are.

    Args:
        parameters: The weight and then the bias of each layer, [runs, ...], updated in place.
        rates: Each run's learning rate.
        momenta: Each run's momentum.
    """

    def __init__(
        self, parameters: Sequence[Tensor], rates: Sequence[float], momenta: Sequence[float]
    ) -> None:
        self.velocities = [torch.zeros_like(parameter) for parameter in parameters]
        self.loss_sums = torch.zeros(len(rates), dtype=torch.float64)
        self._optimizers = [
            OnlineSGD(
                [x[run] for x in parameters], rate, momentum, [x[run] for x in self.velocities]
            )
            for run, (rate, momentum) in enumerate(zip(rates, momenta, strict=True))
        ]

    @contextmanager
    def load_weights(self) -> Iterator[None]:
        self.loss_sums.zero_()
        yield

    def train_rows(self, inputs: Tensor, targets: Tensor) -> Tensor:
        run_count = len(self._optimizers)
        loss_sums = self.loss_sums.numpy()
        outputs = []
        rows = zip(inputs.cpu().chunk(run_count), targets.cpu().chunk(run_count), strict=True)
        for run, (run_inputs, run_targets) in enumerate(rows):
            run_outputs, loss = self._optimizers[run](run_inputs, run_targets)
            loss_sums[run] += loss
            outputs.append(run_outputs.T)
        return (torch.cat(outputs, 1) if run_count > 1 else outputs[0]).T.to(inputs.device)


def can_train_on_device(layer_sizes: Sequence[int], device: torch.device) -> bool:
    """Return whether the Triton kernel supports a perceptron of `layer_sizes` on `device`.

    Raises:
        InputError: The kernel gives wrong results on this GPU.
    """
    weight_count = sum(fan_in * fan_out for fan_in, fan_out in pairwise(layer_sizes))
    is_supported = len(layer_sizes) == 4 and weight_count <= _MAX_TRITON_WEIGHTS
    if not (is_supported and fusion.supports_triton(device)):
        return False
    _check_triton_kernel(tuple(layer_sizes), device)
    return True


@cache
def _check_triton_kernel(layer_sizes: tuple[int, ...], device: torch.device) -> None:
    """Compare a few updates with those of `torch.optim.SGD`."""
    from pursuitnet.optim.triton_sgd import TritonOnlineSGD

    generator = create_generator("kernel check")
    shapes = [
        x for fan_in, fan_out in pairwise(layer_sizes) for x in ((fan_out, fan_in), (fan_out,))
    ]
    with torch.inference_mode(False), torch.enable_grad():
        expected = [
            (0.3 * torch.randn(shape, generator=generator)).requires_grad_() for shape in shapes
        ]
        inputs = torch.randn(4, layer_sizes[0], generator=generator)
        targets = torch.rand(4, layer_sizes[-1], generator=generator)
        kernel = TritonOnlineSGD(
            [x.detach()[None].to(device, copy=True) for x in expected], [0.5], [0.5]
        )
        with kernel.load_weights():
            kernel.train_rows(inputs.to(device), targets.to(device))
        reference = torch.optim.SGD(expected, 0.5, 0.5)
        for activations, target in zip(inputs, targets, strict=True):
            for weight, bias in zip(expected[::2], expected[1::2], strict=True):
                activations = (weight @ activations + bias).sigmoid()
            reference.zero_grad()
            (0.5 * (activations - target).square().sum()).backward()
            reference.step()
    pairs = zip(kernel.parameters, expected, strict=True)
    require(
        all(actual[0].cpu().allclose(value, atol=1e-4) for actual, value in pairs),
        f"the SGD kernel disagrees with torch on {device}: use device=cpu, and report this",
    )
