"""A population of recurrent tanh networks with dense weight matrices, for GPUs."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from pursuitnet.core import create_generator, require
from pursuitnet.kernels import fusion
from pursuitnet.kernels.graphs import Tensors, scan

_MAX_FUSED_NODES = 128  # the largest network whose weights fit in registers
_MIN_WIDTH = 8


class DenseRecurrent:
    """The networks of `SparseRecurrent`, with the same arguments, on any device.

    They run in one fused Triton kernel where that is supported, and otherwise in torch.
    """

    def __init__(
        self, weights: Tensor, input_count: int, output_count: int, indices: Tensor | None = None
    ) -> None:
        if indices is not None:
            weights = weights[indices]
        node_count = weights.shape[1]
        self._first_output = 1 + input_count
        self._output_count = output_count
        self._is_fused = node_count <= _MAX_FUSED_NODES and fusion.supports_triton(weights.device)
        padding = 0
        if self._is_fused:
            _check_triton_kernel(weights.device)
            weights, self._widths = _prune_networks(weights, self._first_output + output_count)
            padding = _round_up_width(node_count) - node_count
        self._weights = pad(weights.mT, (0, padding, 0, padding)).contiguous()
        self._state = weights.new_zeros(self._weights.shape[:2])
        self._state[:, 0].fill_(1)

    def run(self, steps: int, inputs: Tensor | None = None) -> Tensor:
        """Advance the networks as `SparseRecurrent.run` does. A single step is graph-safe."""
        first_output = self._first_output
        state = self._state
        if inputs is None:
            inputs = torch.zeros_like(state[:, 1:first_output])
        state[:, 1:first_output] = inputs
        if self._is_fused:
            from pursuitnet.kernels.triton_recurrent import unroll_networks

            return unroll_networks(
                self._weights, self._widths, state, first_output, self._output_count, steps
            )

        def step_networks(activations: Tensor) -> tuple[Tensors, Tensors]:
            sources = torch.cat([state[:, :first_output], activations], 1)
            activations = (self._weights[..., first_output:] * sources[..., None]).sum(1).tanh_()
            return [activations], [activations[:, : self._output_count]]

        final_state, outputs = scan(step_networks, [state[:, first_output:]], steps, replay=True)
        state[:, first_output:] = final_state[0]
        return outputs[0]


def _round_up_width(node_count: int) -> int:
    return max(1 << (node_count - 1).bit_length(), _MIN_WIDTH)


def _prune_networks(weights: Tensor, first_hidden: int) -> tuple[Tensor, Tensor]:
    """Move to the front the nodes that can affect an output. Most evolved nodes cannot.

    Args:
        weights: [networks, target nodes, source nodes].
        first_hidden: The number of bias, input and output nodes, which keep their indices.

    Returns:
        The permuted weights, and each network's width: a power of two that covers those nodes.
    """
    node_count = weights.shape[1]
    device = weights.device
    links = weights != 0
    is_needed = (torch.arange(node_count, device=device) < first_hidden).expand(len(weights), -1)
    while True:
        previous = is_needed
        is_needed = previous | (links & previous[:, :, None]).any(1)
        if is_needed.equal(previous):
            break
    order = is_needed.byte().argsort(dim=1, descending=True, stable=True)
    weights = weights.gather(1, order[:, :, None].expand_as(weights))
    weights = weights.gather(2, order[:, None, :].expand_as(weights))
    widths = torch.tensor(
        [_round_up_width(count) for count in range(node_count + 1)], device=device
    )
    return weights, widths[is_needed.sum(1)].int()


@cache
def _check_triton_kernel(device: torch.device) -> None:
    """Compare a few steps of a network of each of the paper's widths with plain torch."""
    from pursuitnet.kernels.triton_recurrent import unroll_networks

    widths = torch.tensor([8, 16, 32, 64], dtype=torch.int32)
    weights = 0.2 * torch.randn(4, 64, 64, generator=create_generator("kernel check"))
    weights *= torch.arange(64)[:, None] < widths[:, None, None]
    expected = torch.eye(1, 64).repeat(4, 1)
    state = expected.to(device, copy=True)
    actual = unroll_networks(weights.to(device), widths.to(device), state, 1, 1, 3)
    for _ in range(3):
        expected[:, 1:] = (weights * expected[..., None]).sum(1).tanh()[:, 1:]
    require(
        actual[:, -1, 0].cpu().allclose(expected[:, 1], atol=1e-4),
        f"the recurrent kernel disagrees with torch on {device}: use device=cpu, and report this",
    )
