"""Per-sample SGD with momentum, for perceptrons of two to four sigmoid layers.

A call copies the network into one padded, aligned workspace that fits the L1 cache, trains on its rows,
and copies the network back. Each layer's offsets in the workspace are compile-time constants, so each
network shape gets its own fully unrolled kernel.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pursuitnet.kernels.jit import mark_inline, njit_cached
from pursuitnet.kernels.simd import (
    LANE_COUNT,
    Vector,
    broadcast,
    fma,
    load,
    sigmoid,
    store,
    sum_lanes,
)


class _Layer(NamedTuple):
    """A layer's sizes, and its offsets in the workspace."""

    fan_in: int = 0
    fan_out: int = 0
    row_stride: int = 0  # fan_in, rounded up to whole vectors
    input_offset: int = 0
    output_offset: int = 0
    weight_offset: int = 0  # weights [fan_out, row_stride], then the biases
    velocity_offset: int = 0  # laid out like the weights and biases
    delta_offset: int = 0  # the loss gradient at each unit's pre-activation


def _round_up_to_lanes(size: int) -> int:
    return -(-size // LANE_COUNT) * LANE_COUNT


@mark_inline
def _copy_layer(
    workspace: NDArray[np.float32],
    offset: int,
    layer: _Layer,
    matrix: NDArray[np.float32],
    bias: NDArray[np.float32],
    write_back: bool,
) -> None:
    """Copy `matrix` and `bias` into `workspace` at `offset`, or out of it if `write_back`."""
    for unit in range(layer.fan_out):
        row_offset = offset + unit * layer.row_stride
        bias_offset = offset + layer.fan_out * layer.row_stride + unit
        if write_back:
            for column in range(layer.fan_in):
                matrix[unit, column] = workspace[row_offset + column]
            bias[unit] = workspace[bias_offset]
        else:
            for column in range(layer.fan_in):
                workspace[row_offset + column] = matrix[unit, column]
            workspace[bias_offset] = bias[unit]


@mark_inline
def _run_forward(workspace: NDArray[np.float32], layer: _Layer) -> None:
    """Compute the outputs of `layer`. Its deltas serve as scratch space for the weighted sums."""
    for unit in range(layer.fan_out):
        row_offset = layer.weight_offset + unit * layer.row_stride
        products = load(workspace, row_offset) * load(workspace, layer.input_offset)
        for column in range(LANE_COUNT, layer.row_stride, LANE_COUNT):
            weights = load(workspace, row_offset + column)
            products = fma(weights, load(workspace, layer.input_offset + column), products)
        workspace[layer.delta_offset + unit] = sum_lanes(products)
    bias_offset = layer.weight_offset + layer.fan_out * layer.row_stride
    for unit in range(0, layer.fan_out, LANE_COUNT):
        weighted_sums = load(workspace, layer.delta_offset + unit)
        preactivations = weighted_sums + load(workspace, bias_offset + unit)
        store(workspace, layer.output_offset + unit, sigmoid(preactivations))
    for unit in range(layer.fan_out, -(-layer.fan_out // LANE_COUNT) * LANE_COUNT):
        workspace[layer.output_offset + unit] = 0  # so that padding weights get no gradient


@mark_inline
def _update_parameters(
    workspace: NDArray[np.float32],
    layer: _Layer,
    index: int,
    deltas: Vector,
    inputs: Vector,
    negative_rate: Vector,
    momentum: Vector,
) -> None:
    """Update the `LANE_COUNT` parameters from `index` on, whose gradient is `deltas * inputs`."""
    velocity = fma(deltas, inputs, momentum * load(workspace, layer.velocity_offset + index))
    store(workspace, layer.velocity_offset + index, velocity)
    weights = fma(negative_rate, velocity, load(workspace, layer.weight_offset + index))
    store(workspace, layer.weight_offset + index, weights)


@mark_inline
def _run_backward(
    workspace: NDArray[np.float32],
    layer: _Layer,
    previous_delta_offset: int,
    negative_rate: Vector,
    momentum: Vector,
) -> None:
    """Update `layer`, and write the previous layer's deltas unless their offset is negative."""
    for column in range(0, layer.row_stride, LANE_COUNT):
        inputs = load(workspace, layer.input_offset + column)
        input_gradient = broadcast(0.0)
        for unit in range(layer.fan_out):
            index = unit * layer.row_stride + column
            delta = broadcast(workspace[layer.delta_offset + unit])
            weights = load(workspace, layer.weight_offset + index)
            input_gradient = fma(weights, delta, input_gradient)
            _update_parameters(workspace, layer, index, delta, inputs, negative_rate, momentum)
        if previous_delta_offset >= 0:
            previous_deltas = input_gradient * (inputs - inputs * inputs)
            store(workspace, previous_delta_offset + column, previous_deltas)
    for unit in range(0, layer.fan_out, LANE_COUNT):
        index = layer.fan_out * layer.row_stride + unit
        deltas = load(workspace, layer.delta_offset + unit)
        _update_parameters(workspace, layer, index, deltas, broadcast(1.0), negative_rate, momentum)


def _compute_layout(layer_sizes: tuple[int, ...]) -> tuple[tuple[_Layer, ...], int]:
    """Return each layer's offsets, and the size of the workspace in floats."""
    layers = []
    input_offset = 0
    offset = _round_up_to_lanes(layer_sizes[0])
    for fan_in, fan_out in itertools.pairwise(layer_sizes):
        row_stride = _round_up_to_lanes(fan_in)
        padded_fan_out = _round_up_to_lanes(fan_out)
        parameter_count = fan_out * row_stride + padded_fan_out
        weight_offset = offset + 2 * padded_fan_out
        layer = _Layer(
            fan_in,
            fan_out,
            row_stride,
            input_offset,
            output_offset=offset,
            weight_offset=weight_offset,
            velocity_offset=weight_offset + parameter_count,
            delta_offset=offset + padded_fan_out,
        )
        layers.append(layer)
        input_offset = offset
        offset = weight_offset + 2 * parameter_count
    return tuple(layers), offset


@cache
def _create_kernel(layer_sizes: tuple[int, ...]) -> Callable[..., float]:
    """Create the training kernel for one network shape."""
    layers, workspace_size = _compute_layout(layer_sizes)
    layer_count = len(layers)
    first, *middle, last = layers
    # The kernel is written for four layers. A placeholder has no units, and compiles to no code.
    placeholder = _Layer(delta_offset=layers[-2].delta_offset)
    second, third = [*middle, placeholder, placeholder][:2]

    @njit_cached(nogil=True, error_model="numpy")
    def train_rows(
        matrices: tuple[NDArray[np.float32], ...],  # each layer's weights, then their velocities
        biases: tuple[NDArray[np.float32], ...],  # each layer's biases, then their velocities
        inputs: NDArray[np.float32],  # [inputs, rows]
        targets: NDArray[np.float32],  # [outputs, rows]
        outputs: NDArray[np.float32],  # [outputs, rows], filled by the kernel
        learning_rate: float,
        momentum: float,
    ) -> float:
        buffer = np.zeros(workspace_size + 16, np.float32)
        workspace = buffer[(64 - np.int64(buffer.ctypes.data) % 64) // 4 :]  # 64-byte aligned
        for index, layer in enumerate(layers):
            _copy_layer(
                workspace, layer.weight_offset, layer, matrices[index], biases[index], False
            )
            slot = index + layer_count
            _copy_layer(
                workspace, layer.velocity_offset, layer, matrices[slot], biases[slot], False
            )
        negative_rate = broadcast(-learning_rate)
        momentum_vector = broadcast(momentum)
        squared_error = 0.0
        for row in range(inputs.shape[1]):
            for column in range(first.fan_in):
                workspace[column] = inputs[column, row]
            _run_forward(workspace, first)
            _run_forward(workspace, second)
            _run_forward(workspace, third)
            _run_forward(workspace, last)
            for unit in range(last.fan_out):
                output = workspace[last.output_offset + unit]
                outputs[unit, row] = output
                error = output - targets[unit, row]
                squared_error += error * error
                workspace[last.delta_offset + unit] = error * (output - output * output)
            _run_backward(workspace, last, third.delta_offset, negative_rate, momentum_vector)
            _run_backward(workspace, third, second.delta_offset, negative_rate, momentum_vector)
            _run_backward(workspace, second, first.delta_offset, negative_rate, momentum_vector)
            _run_backward(workspace, first, -1, negative_rate, momentum_vector)
        for index, layer in enumerate(layers):
            _copy_layer(workspace, layer.weight_offset, layer, matrices[index], biases[index], True)
            slot = index + layer_count
            _copy_layer(workspace, layer.velocity_offset, layer, matrices[slot], biases[slot], True)
        return 0.5 * squared_error / inputs.shape[1]

    return train_rows


class OnlineSGD:
    """The update rule of `torch.optim.SGD` on half the squared error, with one update per row.

    Args:
        parameters: The weight and then the bias of each layer: float32 CPU tensors, updated in place.
        learning_rate: The step size.
        momentum: The decay rate of the velocities.
        velocities: Each parameter's momentum buffer, updated in place. By default, new zeros.
    """

    def __init__(
        self,
        parameters: Sequence[Tensor],
        learning_rate: float,
        momentum: float,
        velocities: Sequence[Tensor] = (),
    ) -> None:
        self.velocities = list(velocities) or [torch.zeros_like(x) for x in parameters]
        arrays = [tensor.detach().numpy() for tensor in (*parameters, *self.velocities)]
        self._matrices = tuple(arrays[::2])
        self._biases = tuple(arrays[1::2])
        self._layer_sizes = (arrays[0].shape[1], *(len(bias) for bias in parameters[1::2]))
        self._learning_rate = float(learning_rate)
        self._momentum = float(momentum)

    def __call__(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, float]:
        """Train on each row in order.

        Args:
            inputs: [rows, inputs].
            targets: [rows, outputs].

        Returns:
            Each row's outputs before its own update, [rows, outputs], and the mean loss.

        Raises:
            ValueError: The shapes of `inputs` and `targets` do not match the network.
        """
        input_shape = (len(inputs), self._layer_sizes[0])
        target_shape = (len(inputs), self._layer_sizes[-1])
        if inputs.shape != input_shape or targets.shape != target_shape:
            raise ValueError(
                f"inputs and targets must have shapes {input_shape} and {target_shape}, "
                f"got {tuple(inputs.shape)} and {tuple(targets.shape)}"
            )
        input_columns = np.ascontiguousarray(inputs.numpy().T)
        target_columns = np.ascontiguousarray(targets.numpy().T)
        output_columns = np.empty_like(target_columns)
        loss = _create_kernel(self._layer_sizes)(
            self._matrices,
            self._biases,
            input_columns,
            target_columns,
            output_columns,
            self._learning_rate,
            self._momentum,
        )
        return torch.from_numpy(output_columns.T), loss
