"""A Triton kernel that unrolls recurrent tanh networks. Import it only where Triton can run."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice


@triton.jit(do_not_specialize=["step_count"])
def _unroll_network(  # type: ignore[no-untyped-def]  # Triton interprets annotations
    weights,
    widths,
    state,
    outputs,
    step_count,
    node_count: tl.constexpr,
    width: tl.constexpr,
    first_output: tl.constexpr,
    output_count: tl.constexpr,
):
    network = tl.program_id(0).to(tl.int64)
    if tl.load(widths + network) == width:
        node = tl.arange(0, width)
        matrix = tl.load(
            weights + (network * node_count + node[:, None]) * node_count + node[None, :]
        )
        activations = tl.load(state + network * node_count + node)
        output_index = node - first_output
        is_output = (output_index >= 0) & (output_index < output_count)
        output_pointers = outputs + network * step_count * output_count + output_index
        for step in range(step_count):
            preactivations = tl.sum(matrix * activations[:, None], 0)
            activations = tl.where(node < first_output, activations, libdevice.tanh(preactivations))
            tl.store(output_pointers + step * output_count, activations, is_output)
        tl.store(state + network * node_count + node, activations)


def unroll_networks(
    weights: Tensor,
    widths: Tensor,
    state: Tensor,
    first_output: int,
    output_count: int,
    step_count: int,
) -> Tensor:
    """Advance `state` in place by `step_count` steps. Each network's weights stay in registers.

    Args:
        weights: Contiguous [networks, source nodes, target nodes]. The node count is a power of two.
        widths: The number of leading nodes that each network needs: a power of two, at least 8.
        state: Activations, [networks, nodes].
        first_output: The index of the first output node. The nodes before it keep their values.
        output_count: The number of output nodes.
        step_count: The number of steps.

    Returns:
        The output nodes' activations, [networks, step_count, output_count].
    """
    network_count, node_count = state.shape
    outputs = state.new_empty(network_count, step_count, output_count)
    with torch.cuda.device_of(state):
        for width in (1 << exponent for exponent in range(3, node_count.bit_length())):
            sizes = (step_count, node_count, width, first_output, output_count)
            _unroll_network[network_count,](
                weights, widths, state, outputs, *sizes, num_warps=max(1, width**2 // 4096)
            )
    return outputs
