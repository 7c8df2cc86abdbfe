"""A population of sparse recurrent tanh networks, for the CPU.

Nodes that cannot affect an output are pruned. The remaining nodes of each block of networks are sorted
by in-degree and grouped into slices of `LANE_COUNT`, so that one SIMD vector accumulates a whole slice
(the sliced ELLPACK format). A node always sums its links in source order, so its value does not depend
on the other networks in the batch, on padding or on the thread count.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pursuitnet.core import get_thread_budget
from pursuitnet.kernels.jit import mark_inline, njit_cached, parallel_map
from pursuitnet.kernels.simd import LANE_COUNT, broadcast, fma, gather, load, store, tanh

BLOCK_SIZE = 5  # networks stepped together: enough to hide latency, few enough to stay in cache
_BLOCK_PADDING = 32  # floats between the states of blocks, to prevent false sharing
_MIN_OPERATIONS_PER_THREAD = 200_000  # vector operations that amortise waking a thread


class PackedNetworks(NamedTuple):
    """Networks in sliced ELLPACK format, with their state."""

    block_starts: NDArray[np.int64]  # [blocks + 1] index of each block's first slice
    slice_starts: NDArray[np.int64]  # [slices + 1] index of each slice's first link
    link_sources: NDArray[np.int32]  # [links] indices into `state`
    link_weights: NDArray[np.float32]  # [links]
    output_indices: NDArray[np.int32]  # [networks, outputs] indices into `state`
    input_count: int  # per network
    state: NDArray[np.float32]  # the bias, every network's inputs, then the slices' activations
    preactivations: NDArray[np.float32]  # each node's weighted sum, laid out like `state`


@njit_cached(nogil=True)
def _compute_in_degrees(
    weights: NDArray[np.float32], input_count: int, output_count: int
) -> NDArray[np.int32]:
    """Return in-degrees [networks, nodes], with -1 for the bias, the inputs and pruned nodes."""
    in_degrees = np.full(weights.shape[:2], -1, np.int32)
    first_output = 1 + input_count
    for network, matrix in enumerate(weights):
        pending = list(range(first_output, first_output + output_count))
        in_degrees[network, first_output : first_output + output_count] = 0
        while pending:
            node = pending.pop()
            for source in range(len(matrix)):
                if matrix[node, source] != 0:
                    in_degrees[network, node] += 1
                    if source > input_count and in_degrees[network, source] < 0:
                        in_degrees[network, source] = 0
                        pending.append(source)
    return in_degrees


@mark_inline
def _get_state_offset(total_input_count: int, block: int) -> int:
    """Return the offset for which slice `s` of `block` is at `state[offset + s * LANE_COUNT]`."""
    return (total_input_count // LANE_COUNT + 1) * LANE_COUNT + (block + 1) * _BLOCK_PADDING


@njit_cached(nogil=True)
def _pack_networks(
    weights: NDArray[np.float32],
    network_indices: NDArray[np.int64],
    in_degrees: NDArray[np.int32],
    node_order: NDArray[np.int64],
    input_count: int,
) -> tuple[
    NDArray[np.int64], NDArray[np.int64], NDArray[np.int32], NDArray[np.float32], NDArray[np.int32]
]:
    """Convert `weights[network_indices]` to sliced ELLPACK format.

    `node_order` lists each block's nodes by descending in-degree. Returns the first four fields of
    `PackedNetworks`, then each node's index in the state, [networks, nodes].
    """
    network_count, node_count = in_degrees.shape
    state_indices = np.zeros((network_count, node_count), np.int32)
    for network in range(network_count):
        for node in range(input_count):
            state_indices[network, 1 + node] = 1 + network * input_count + node

    block_starts = [0]
    slice_starts = [0]
    first_links = np.zeros((network_count, node_count), np.int64)
    for block in range(len(node_order)):
        offset = _get_state_offset(network_count * input_count, block)
        for rank, index in enumerate(node_order[block]):
            network = block * BLOCK_SIZE + index // node_count
            node = index % node_count
            if network >= network_count or in_degrees[network, node] < 0:
                break
            if rank % LANE_COUNT == 0:
                slice_starts.append(slice_starts[-1] + LANE_COUNT * in_degrees[network, node])
            first_links[network, node] = slice_starts[-2] + rank % LANE_COUNT
            state_indices[network, node] = offset + LANE_COUNT * block_starts[-1] + rank
        block_starts.append(len(slice_starts) - 1)

    link_sources = np.zeros(slice_starts[-1], np.int32)
    link_weights = np.zeros(slice_starts[-1], np.float32)
    for network in range(network_count):
        for node in range(node_count):
            link = first_links[network, node]
            incoming_weights = weights[network_indices[network], node]
            for source in range(node_count if in_degrees[network, node] > 0 else 0):
                if incoming_weights[source] != 0:
                    link_sources[link] = state_indices[network, source]
                    link_weights[link] = incoming_weights[source]
                    link += LANE_COUNT
    return np.array(block_starts), np.array(slice_starts), link_sources, link_weights, state_indices


@mark_inline
def step_block(packed: PackedNetworks, block: int) -> None:
    """Advance the `BLOCK_SIZE` networks that start at index `block * BLOCK_SIZE` by one step."""
    offset = _get_state_offset(len(packed.output_indices) * packed.input_count, block)
    first_slice = np.uint64(packed.block_starts[block])
    end_slice = np.uint64(packed.block_starts[block + 1])
    link = packed.slice_starts[first_slice]
    for slice_index in range(first_slice, end_slice):
        weighted_sum = broadcast(0.0)
        end_link = packed.slice_starts[slice_index + np.uint64(1)]
        while link < end_link:
            weights = load(packed.link_weights, link)
            sources = gather(packed.state, packed.link_sources, link)
            weighted_sum = fma(weights, sources, weighted_sum)
            link += LANE_COUNT
        store(packed.preactivations, offset + LANE_COUNT * np.int64(slice_index), weighted_sum)
    start = offset + LANE_COUNT * np.int64(first_slice)
    end = offset + LANE_COUNT * np.int64(end_slice)
    for index in range(start, end, LANE_COUNT):
        store(packed.state, index, tanh(load(packed.preactivations, index)))


@mark_inline
def set_inputs(packed: PackedNetworks, network: int, values: Sequence[SupportsFloat]) -> None:
    """Set the input nodes of the network at index `network` to `values`."""
    for index in range(packed.input_count):
        packed.state[1 + network * packed.input_count + index] = values[index]


@mark_inline
def get_output(packed: PackedNetworks, network: int, output_index: int) -> np.float32:
    """Return the activation of one output node of the network at index `network`."""
    return packed.state[np.uint32(packed.output_indices[network, output_index])]


@njit_cached(nogil=True, error_model="numpy")
def _run_blocks(
    packed: PackedNetworks, outputs: NDArray[np.float32], first_block: int, end_block: int
) -> None:
    """Fill `outputs` [networks, steps, outputs] for the blocks in [first_block, end_block)."""
    for block in range(first_block, end_block):
        end_network = min(len(outputs), (block + 1) * BLOCK_SIZE)
        networks = range(np.uint64(block * BLOCK_SIZE), np.uint64(end_network))
        for step in range(outputs.shape[1]):
            step_block(packed, block)
            for network in networks:
                for output_index in range(outputs.shape[2]):
                    outputs[network, step, output_index] = get_output(packed, network, output_index)


class SparseRecurrent:
    """Recurrent tanh networks that start from a zero state and update all nodes synchronously.

    Node 0 is a bias with value 1. The input nodes follow it, then the outputs, then the hidden nodes.

    Args:
        weights: float32 CPU tensor, [networks, target nodes, source nodes]. Zero means no link.
        input_count: The number of input nodes per network.
        output_count: The number of output nodes per network.
        indices: The rows of `weights` to use, which are not copied. The default is all rows.
    """

    def __init__(
        self, weights: Tensor, input_count: int, output_count: int, indices: Tensor | None = None
    ) -> None:
        matrices = weights.contiguous().numpy()
        selected = np.arange(len(matrices)) if indices is None else indices.contiguous().numpy()
        in_degrees = _compute_in_degrees(matrices, input_count, output_count)[selected]
        padding = -len(selected) % BLOCK_SIZE
        padded_degrees = np.pad(in_degrees, ((0, padding), (0, 0)), constant_values=-1)
        block_degrees = padded_degrees.reshape(-1, BLOCK_SIZE * matrices.shape[1])
        node_order = np.argsort(-block_degrees, kind="stable")
        layout = _pack_networks(matrices, selected, in_degrees, node_order, input_count)
        state_indices = layout[4]
        state_size = (int(state_indices.max()) // LANE_COUNT + 2) * LANE_COUNT
        state, preactivations = torch.zeros(2, state_size).numpy()
        state[0] = 1
        output_indices = state_indices[:, 1 + input_count : 1 + input_count + output_count].copy()
        self.packed = PackedNetworks(
            *layout[:4], output_indices, input_count, state, preactivations
        )
        self.shape = (len(selected), input_count, output_count)

    def run(self, steps: int, inputs: Tensor | None = None) -> Tensor:
        """Advance the networks from their current state.

        Args:
            steps: The number of steps.
            inputs: The inputs [networks, inputs], constant over all steps. The default is zeros.

        Returns:
            The outputs after each step, [networks, steps, outputs].
        """
        network_count, input_count, output_count = self.shape
        packed = self.packed
        outputs = torch.empty(network_count, steps, output_count, dtype=torch.float32, device="cpu")
        input_values = 0 if inputs is None else inputs.numpy().ravel()
        packed.state[1 : 1 + network_count * input_count] = input_values

        # Partition the blocks so that each thread runs about as many vector operations.
        link_cost = packed.slice_starts[packed.block_starts] // LANE_COUNT
        cumulative_cost = link_cost + 2 * packed.block_starts
        max_thread_count = steps * int(cumulative_cost[-1]) // _MIN_OPERATIONS_PER_THREAD
        thread_count = max(min(get_thread_budget(), max_thread_count), 1)
        cost_boundaries = np.arange(thread_count + 1) * cumulative_cost[-1] / thread_count
        block_ranges = list(pairwise(np.searchsorted(cumulative_cost, cost_boundaries).tolist()))

        def run_range(block_range: tuple[int, int]) -> None:
            _run_blocks(packed, outputs.numpy(), *block_range)

        parallel_map(run_range, block_ranges, use_threads=True)
        return outputs
