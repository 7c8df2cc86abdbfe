"""Recording of torch code as a program for one row.

The code runs once, on a single row whose tensors hold handles: floats above 2^100, each of which
identifies a `Value`. Operations that only rearrange elements therefore run unchanged, and arithmetic
is intercepted and recorded.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pursuitnet.kernels.tracing.program import (
    NO_BIASES,
    Instruction,
    LayerLayout,
    Opcode,
    Scalar,
    Value,
    emit_instruction,
)

type ScalarArray = NDArray[np.object_]
"""An array whose elements are `Scalar`."""

_HANDLE_BASE = np.float32(2.0**100).view(np.int32)
_PASSTHROUGH_FUNCTIONS = {  # "get" is any property access, such as `T` or `shape`
    *("contiguous", "dim", "expand", "flatten", "float", "get", "len", "reshape", "to", "view"),
    *("cat", "eye", "getitem", "setitem", "split", "stack", "tensor_split", "unbind"),
}


def _create_ufunc(opcode: Opcode, arity: int = 1) -> Callable[..., ScalarArray]:
    """Create a NumPy ufunc that emits one `opcode` instruction per element."""
    return np.frompyfunc(partial(emit_instruction, opcode), arity, 1)


_less = _create_ufunc(Opcode.LESS, 2)
_where = _create_ufunc(Opcode.WHERE, 3)
_sqrt = _create_ufunc(Opcode.SQRT)
_sigmoid = _create_ufunc(Opcode.SIGMOID)
_tanh = _create_ufunc(Opcode.TANH)
_copysign = _create_ufunc(Opcode.COPYSIGN, 2)


def _detach_scalar(scalar: Scalar) -> Scalar:
    return Value(scalar.instruction, scalar.index) if isinstance(scalar, Value) else scalar


def _trace_linear(
    inputs: ScalarArray, weight: LayerLayout, bias: LayerLayout | None = None
) -> ScalarArray:
    layout = weight._replace(bias_offset=bias.weight_offset if bias else NO_BIASES)
    instruction = Instruction(Opcode.LINEAR, list(inputs[0]), layout=layout)
    return np.array([instruction.create_outputs(layout.unit_count)])


def _trace_gru_cell(
    inputs: ScalarArray,
    hidden: ScalarArray,
    input_weight: LayerLayout,
    hidden_weight: LayerLayout,
    input_bias: LayerLayout | None = None,
    hidden_bias: LayerLayout | None = None,
) -> ScalarArray:
    input_gates = np.split(_trace_linear(inputs, input_weight, input_bias), 3, 1)
    hidden_gates = np.split(_trace_linear(hidden, hidden_weight, hidden_bias), 3, 1)
    reset_gate = _sigmoid(input_gates[0] + hidden_gates[0])
    update_gate = _sigmoid(input_gates[1] + hidden_gates[1])
    candidate = _tanh(input_gates[2] + reset_gate * hidden_gates[2])
    return candidate + update_gate * (hidden - candidate)


def _trace_gather(table: None, dim: int, indices: ScalarArray) -> ScalarArray:
    """Trace `table.gather(1, indices)`. The interpreter supplies the table."""
    return np.array(
        [
            [emit_instruction(Opcode.GATHER, index, column=column)]
            for column, (index,) in enumerate(indices)
        ]
    )


# Implementations of torch functions for arrays of `Scalar`. Booleans are represented as 1 and 0.
_TRACING_RULES: dict[str, Callable[..., ScalarArray]] = {
    "abs": lambda a: _copysign(a, 1),
    "add": lambda a, b, alpha=1: a + alpha * b,
    "addcmul": lambda a, b, c, value=1: a - b * c if value == -1 else a + value * b * c,
    "atan2": _create_ufunc(Opcode.ATAN2, 2),
    "clamp_max": lambda a, high: _where(_less(high, a), high, a),
    "clamp_min": lambda a, low: _where(_less(a, low), low, a),
    "copysign": _copysign,
    "cos": _create_ufunc(Opcode.COS),
    "detach": np.frompyfunc(_detach_scalar, 1, 1),
    "div": lambda a, b: a / b,
    "eq": lambda a, b: 1 - _less(a, b) - _less(b, a),
    "gather": _trace_gather,
    "ge": lambda a, b: 1 - _less(a, b),
    "gru_cell": _trace_gru_cell,
    "gt": lambda a, b: _less(b, a),
    "invert": lambda a: 1 - a,
    "lerp": lambda a, b, weight: a * (1 - weight) + b * weight,
    "linear": _trace_linear,
    "log": _create_ufunc(Opcode.LOG),
    "lt": _less,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "or": lambda a, b: _where(a, 1, b),
    "round": _create_ufunc(Opcode.ROUND),
    "rsqrt": lambda a: 1 / _sqrt(a),
    "rsub": lambda a, b: b - a,
    "sigmoid": _sigmoid,
    "silu": lambda a, inplace=False: a * _sigmoid(a),
    "sin": _create_ufunc(Opcode.SIN),
    "sqrt": _sqrt,
    "sub": lambda a, b: a - b,
    "sum": lambda a, dim, keepdim=False: a.sum(dim, keepdims=keepdim),
    "where": _where,
}


class TracingMode(TorchFunctionMode):
    """A context in which torch arithmetic is recorded as instructions.

    Args:
        layouts: The layout of each parameter, keyed by the parameter's `id`.
        table: The only tensor from which the code may gather.
    """

    def __init__(self, layouts: dict[int, LayerLayout], table: Tensor) -> None:
        super().__init__()
        self._shared_tensors: dict[int, LayerLayout | None] = {**layouts, id(table): None}
        self._values: list[Value] = []

    def encode_scalars(self, scalars: ScalarArray) -> Tensor:
        """Return a float32 tensor in which each `Value` of `scalars` is replaced by a handle."""
        return torch.tensor(list(map(self._encode_scalar, scalars.flat))).view(scalars.shape)

    def decode_tensor(self, tensor: Tensor) -> ScalarArray:
        """Return an array in which each handle of `tensor` is replaced by its `Value`."""
        floats = tensor.numpy()
        scalars = floats.astype(object)
        handles = floats.view(np.int32) - np.int64(_HANDLE_BASE)
        scalars[handles > 0] = [self._values[handle - 1] for handle in handles[handles > 0]]
        return scalars

    def _encode_scalar(self, scalar: Scalar) -> float:
        if not isinstance(scalar, Value):
            return float(scalar)
        self._values.append(scalar)
        return float(np.int32(_HANDLE_BASE + len(self._values)).view(np.float32))

    def _decode_argument(self, argument: object) -> object:
        if not isinstance(argument, Tensor):
            return argument
        if id(argument) in self._shared_tensors:
            return self._shared_tensors[id(argument)]
        return self.decode_tensor(argument)

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        name = func.__name__.strip("_")
        kwargs = kwargs or {}
        if name in _PASSTHROUGH_FUNCTIONS:
            return func(*args, **kwargs)
        if name not in _TRACING_RULES:
            raise NotImplementedError(f"cannot trace {name}: expected a function in _TRACING_RULES")
        scalars = _TRACING_RULES[name](*map(self._decode_argument, args), **kwargs)
        result = self.encode_scalars(scalars)
        is_in_place = func.__name__ == f"{name}_"
        return args[0].copy_(result) if is_in_place else result
