"""The CPU counterpart of a CUDA graph: torch code and its gradient, traced once and then replayed."""

import math
from collections.abc import Callable, Collection
from functools import partial
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pursuitnet.kernels.graphs import Tensors
from pursuitnet.kernels.jit import parallel_map
from pursuitnet.kernels.tracing.interpreter import (
    CHUNK_SIZE,
    UNROLLED_UNITS,
    Bytecode,
    assemble_bytecode,
    run_bytecode,
)
from pursuitnet.kernels.tracing.program import (
    Instruction,
    LayerLayout,
    Opcode,
    build_backward_pass,
    emit_instruction,
)
from pursuitnet.kernels.tracing.tracer import TracingMode

MAX_TABLE_SIZE = 2**24  # indices are stored as float32
_MAX_PARAMETER_COUNT = 200_000  # above this, torch's matrix products are as fast
_SHARD_COUNT = 2  # fixed, and summed in order, so that results do not depend on the thread count
_MIN_THREADED_OPERATIONS = 2**20  # rows times instructions that amortise waking a thread


def create_tracer(
    model: nn.Module, module_types: Collection[type], table: Tensor
) -> Callable[[Callable[..., Tensors]], "TracedFunction"] | None:
    """Return a decorator that traces a loss function of `model`, or None if autograd must be used.

    Hooks can be added to `model` at any time, so call this again before reusing a traced function.

    Args:
        model: The module whose parameters get gradients.
        module_types: The module classes whose `forward` is known to be traceable, in addition to
            `nn.Linear`, `nn.GRUCell` and `nn.Sigmoid`. Subclasses do not qualify.
        table: The float32 lookup table [columns, entries], on the same device as `model`.

    Returns:
        A decorator that wraps a function in a `TracedFunction`. None if `table` is not on the CPU or
        has `MAX_TABLE_SIZE` entries or more, or if `is_traceable` rejects `model`.
    """
    if table.is_cpu and table.shape[1] < MAX_TABLE_SIZE and is_traceable(model, module_types):
        return partial(TracedFunction, parameters=list(model.parameters()), table=table)
    return None


def is_traceable(model: nn.Module, module_types: Collection[type]) -> bool:
    """Return whether `model` is small, has no hooks, and uses only `module_types` and standard layers.

    A user's class or hook may run arbitrary Python, which a replay would skip.
    """

    def is_supported(module: nn.Module) -> bool:
        attributes = vars(module)
        has_hooks = any("_hooks" in name and hooks for name, hooks in attributes.items())
        if has_hooks or "forward" in attributes:
            return False
        if type(module) in (nn.Linear, nn.GRUCell):
            return not list(module.buffers())
        has_own_parameters = bool(list(module.parameters(recurse=False)))
        return type(module) in (nn.Sigmoid, *module_types) and not has_own_parameters

    parameters = list(model.parameters())
    return (
        all(map(is_supported, model.modules()))
        and not nn.modules.module._has_any_global_hook()
        and not any(p._backward_hooks or p._post_accumulate_grad_hooks for p in parameters)
        and sum(p.numel() for p in parameters) <= _MAX_PARAMETER_COUNT
    )


class _Trace(NamedTuple):
    bytecode: Bytecode
    output_shapes: list[tuple[int, ...]]  # of one row of each result except the losses
    loss_count: int
    has_gradient: list[bool]  # whether each parameter affects the losses
    parameter_padding: NDArray[np.float32]  # the zeros that `run_bytecode` needs


class TracedFunction:
    """A wrapper that traces `function` on the first call, and replays it with its gradient.

    A call returns the results of `function` except the last, then the mean losses [losses], then the
    gradient of the sum of those means for each parameter. A frozen or unused parameter's is None.

    Args:
        function: A graph-safe function whose arguments and results are [..., rows], and which treats
            each row independently. Its last result is the losses, [losses, rows].
        parameters: The parameters of the linear layers and GRU cells that `function` calls.
        table: The tensor [columns, entries] from which `function` may gather along dimension 1.
    """

    def __init__(
        self, function: Callable[..., Tensors], parameters: Tensors, table: Tensor
    ) -> None:
        self._function = function
        self._parameters = parameters
        self._table = table
        offsets = list(accumulate((parameter.numel() for parameter in parameters), initial=0))
        self._parameter_offsets = offsets[:-1]
        self._loss_offset = offsets[-1]
        self._trace: _Trace | None = None

    def __call__(self, *arguments: Tensor) -> Tensors:
        if self._trace is None:
            self._trace = self._record_trace(arguments)
        trace = self._trace
        row_count = arguments[0].shape[-1]
        shard_size = math.ceil(row_count / (CHUNK_SIZE * _SHARD_COUNT)) * CHUNK_SIZE
        inputs = _pack_inputs(arguments, shard_size * _SHARD_COUNT)
        output_sizes = [math.prod(shape) for shape in trace.output_shapes]
        outputs = np.empty((sum(output_sizes), shard_size * _SHARD_COUNT), np.float32)
        arrays = [parameter.numpy(force=True) for parameter in self._parameters]
        parameters = np.concatenate([*arrays, trace.parameter_padding], axis=None)
        table = self._table.numpy()

        def run_shard(first_row: int) -> NDArray[np.float32]:
            end_row = first_row + shard_size
            return run_bytecode(
                trace.bytecode, parameters, table, inputs, outputs, first_row, end_row
            )

        use_threads = row_count * len(trace.bytecode.instructions) > _MIN_THREADED_OPERATIONS
        shard_sums = parallel_map(run_shard, range(0, row_count, shard_size), use_threads)
        sums = np.asarray(sum(shard_sums))
        flat_results = torch.from_numpy(outputs[:, :row_count]).split(output_sizes)
        results = [
            result.view(*shape, row_count)
            for result, shape in zip(flat_results, trace.output_shapes, strict=True)
        ]
        mean_losses = torch.from_numpy(sums[self._loss_offset :][: trace.loss_count])
        gradients = [
            torch.from_numpy(sums[offset : offset + array.size].reshape(array.shape))
            if has_gradient and parameter.requires_grad
            else None
            for parameter, array, offset, has_gradient in zip(
                self._parameters, arrays, self._parameter_offsets, trace.has_gradient, strict=True
            )
        ]
        return [*results, mean_losses, *cast(Tensors, gradients)]

    @torch.no_grad()
    def _record_trace(self, arguments: Tensors) -> _Trace:
        layouts = {}
        for parameter, offset in zip(self._parameters, self._parameter_offsets, strict=True):
            width = parameter.shape[-1]
            layouts[id(parameter)] = LayerLayout(len(parameter), width, offset, unit_stride=width)
        mode = TracingMode(layouts, self._table)
        input_sizes = [argument[..., 0].numel() for argument in arguments]
        row_weight, *inputs = (
            emit_instruction(Opcode.READ, column=column) for column in range(1 + sum(input_sizes))
        )
        flat_arguments = mode.encode_scalars(np.array(inputs)).split(input_sizes)
        symbolic_arguments = [
            handles.view(*argument.shape[:-1], 1)
            for handles, argument in zip(flat_arguments, arguments, strict=True)
        ]
        with mode:
            results = self._function(*symbolic_arguments)
        *outputs, losses = (mode.decode_tensor(result)[..., 0] for result in results)
        writes = [
            Instruction(Opcode.WRITE, [scalar], column)
            for column, scalar in enumerate(np.concatenate(outputs, axis=None))
        ]
        # The losses are accumulated as the bias gradients of an extra layer that has no inputs.
        loss_layout = LayerLayout(len(losses), 0, bias_offset=self._loss_offset)
        weighted_losses = [loss * row_weight for loss in losses]
        loss_accumulation = Instruction(Opcode.OUTER_PRODUCT, weighted_losses, layout=loss_layout)
        accumulations = build_backward_pass(losses, row_weight)
        gradient_offsets = {
            offset
            for accumulation in accumulations
            for offset in (accumulation.layout.weight_offset, accumulation.layout.bias_offset)
        }
        max_dimension = max(max(parameter.shape) for parameter in self._parameters)
        padding_size = len(losses) + (UNROLLED_UNITS + 1) * (max_dimension + 1)
        return _Trace(
            bytecode=assemble_bytecode([*writes, loss_accumulation, *accumulations]),
            output_shapes=[output.shape for output in outputs],
            loss_count=len(losses),
            has_gradient=[offset in gradient_offsets for offset in self._parameter_offsets],
            parameter_padding=np.zeros(padding_size, np.float32),
        )


def _pack_inputs(arguments: Tensors, padded_row_count: int) -> NDArray[np.float32]:
    """Return [columns, padded_row_count]: each row's weight in the mean, then its `arguments`."""
    row_count = arguments[0].shape[-1]
    row_weights = np.full((1, row_count), 1 / row_count, np.float32)
    columns = [row_weights, *(argument.numpy().reshape(-1, row_count) for argument in arguments)]
    inputs = np.empty((sum(map(len, columns)), padded_row_count), np.float32)
    np.concatenate(columns, out=inputs[:, :row_count], casting="unsafe")
    # Padding rows are copies of row 0, with zero weight.
    inputs[0, row_count:] = 0
    inputs[1:, row_count:] = inputs[1:, :1]
    return inputs
