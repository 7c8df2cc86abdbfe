"""The intermediate representation of one row's scalar arithmetic, and its reverse-mode gradient."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from itertools import count
from typing import NamedTuple

NO_BIASES = -1

type Scalar = Value | float
"""A traced value, or a constant that is the same in every row."""


class Opcode(IntEnum):
    """An instruction's operation. Element-wise arithmetic must precede READ."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    LESS = auto()  # returns 1 or 0
    WHERE = auto()  # inputs: a condition that is 1 or 0, and the two alternatives
    COPYSIGN = auto()
    ROUND = auto()
    SQRT = auto()
    LOG = auto()
    SIN = auto()
    COS = auto()
    ATAN2 = auto()
    TANH = auto()
    SIGMOID = auto()
    SIGMOID_BACKWARD = auto()  # inputs: the gradient at a sigmoid's output, and that output
    READ = auto()  # reads one of the row's inputs
    WRITE = auto()  # writes one of the row's outputs
    GATHER = auto()  # indexes the lookup table that all rows share
    LINEAR = auto()  # applies a linear layer
    # Accumulates a linear layer's parameter gradients. Inputs: the layer's inputs, then the gradients
    # at its outputs.
    OUTER_PRODUCT = auto()


class LayerLayout(NamedTuple):
    """The location of a linear layer in the flat parameter array.

    Weight [unit, input] is at `weight_offset + unit * unit_stride + input * input_stride`.
    """

    unit_count: int
    input_count: int
    weight_offset: int = 0
    unit_stride: int = 0
    input_stride: int = 1
    bias_offset: int = NO_BIASES


_EMPTY_LAYOUT = LayerLayout(0, 0)


@dataclass(eq=False, slots=True)
class Instruction:
    """A node of the data-flow graph."""

    opcode: Opcode
    inputs: Sequence[Scalar]
    column: int = 0  # for READ, WRITE and GATHER: which of the inputs, outputs or tables to access
    layout: LayerLayout = _EMPTY_LAYOUT  # for LINEAR and OUTER_PRODUCT
    outputs: list["Value"] = field(default_factory=list)
    sequence_number: int = field(default_factory=count().__next__)

    def create_outputs(self, output_count: int) -> list["Value"]:
        self.outputs = [Value(self, index) for index in range(output_count)]
        return self.outputs


@dataclass(eq=False, slots=True)
class Value:
    """One output of an instruction. A copy has the same value, but is detached from the gradient."""

    instruction: Instruction
    index: int

    def __add__(self, other: Scalar) -> "Value":
        return self if other == 0 else emit_instruction(Opcode.ADD, self, other)

    def __mul__(self, other: Scalar) -> Scalar:
        if other == 0:
            return 0.0
        return self if other == 1 else emit_instruction(Opcode.MULTIPLY, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Scalar) -> "Value":
        return self if other == 0 else emit_instruction(Opcode.SUBTRACT, self, other)

    def __rsub__(self, other: Scalar) -> "Value":
        return emit_instruction(Opcode.SUBTRACT, other, self)

    def __neg__(self) -> Scalar:
        return self * -1

    def __truediv__(self, other: Scalar) -> Scalar:
        if isinstance(other, Value):
            return emit_instruction(Opcode.DIVIDE, self, other)
        return self * (1 / other)

    def __rtruediv__(self, other: Scalar) -> "Value":
        return emit_instruction(Opcode.DIVIDE, other, self)


def emit_instruction(opcode: Opcode, *inputs: Scalar, column: int = 0) -> Value:
    """Create an instruction that has one output, and return that output."""
    return Instruction(opcode, inputs, column).create_outputs(1)[0]


def collect_dependencies(roots: Iterable[Instruction]) -> list[Instruction]:
    """Return `roots` and every instruction that they depend on, in order of creation."""
    pending = list(roots)
    visited = set(pending)
    while pending:
        inputs = pending.pop().inputs
        unvisited = {value.instruction for value in inputs if isinstance(value, Value)} - visited
        visited.update(unvisited)
        pending.extend(unvisited)
    return sorted(visited, key=lambda instruction: instruction.sequence_number)


def _differentiate_atan2(gradient: Value, _: Value, y: Scalar, x: Scalar) -> tuple[Scalar, Scalar]:
    scaled_gradient = gradient / (x * x + y * y + 1e-37)
    return scaled_gradient * x, -scaled_gradient * y


# Each rule maps (gradient at the output, output, *inputs) to the gradient at each input.
_GRADIENT_RULES: dict[Opcode, Callable[..., tuple[Scalar, ...]]] = {
    Opcode.ADD: lambda grad, output, a, b: (grad, grad),
    Opcode.SUBTRACT: lambda grad, output, a, b: (grad, -grad),
    Opcode.MULTIPLY: lambda grad, output, a, b: (grad * b, grad * a),
    Opcode.DIVIDE: lambda grad, output, a, b: (grad / b, -grad * output / b),
    Opcode.WHERE: lambda grad, output, condition, a, b: (
        0,
        emit_instruction(Opcode.WHERE, condition, grad, 0),
        emit_instruction(Opcode.WHERE, condition, 0, grad),
    ),
    Opcode.COPYSIGN: lambda grad, output, a, b: (
        grad * emit_instruction(Opcode.COPYSIGN, 1, a * b),
        0,
    ),
    Opcode.SQRT: lambda grad, output, a: (0.5 * grad / output,),
    Opcode.LOG: lambda grad, output, a: (grad / a,),
    Opcode.SIN: lambda grad, output, a: (grad * emit_instruction(Opcode.COS, a),),
    Opcode.COS: lambda grad, output, a: (-grad * emit_instruction(Opcode.SIN, a),),
    Opcode.ATAN2: _differentiate_atan2,
    Opcode.TANH: lambda grad, output, a: (grad * (1 - output * output),),
    Opcode.SIGMOID: lambda grad, output, a: (
        emit_instruction(Opcode.SIGMOID_BACKWARD, grad, output),
    ),
}


def _transpose_layout(layout: LayerLayout) -> LayerLayout:
    """Return the layout of the transposed weight matrix, without biases."""
    return LayerLayout(
        unit_count=layout.input_count,
        input_count=layout.unit_count,
        weight_offset=layout.weight_offset,
        unit_stride=layout.input_stride,
        input_stride=layout.unit_stride,
    )


def build_backward_pass(losses: Iterable[Value], row_weight: Value) -> list[Instruction]:
    """Return the instructions that accumulate each layer's gradient of `row_weight * sum(losses)`."""
    gradients: dict[Value, Scalar] = dict.fromkeys(losses, row_weight)
    accumulations = []
    for instruction in reversed(collect_dependencies(loss.instruction for loss in gradients)):
        output_gradients = [gradients.pop(output, 0.0) for output in instruction.outputs]
        if not any(output_gradients):
            continue
        input_gradients: Sequence[Scalar]
        if instruction.opcode is Opcode.LINEAR:
            layout = instruction.layout
            factors = [*instruction.inputs, *output_gradients]
            accumulations.append(Instruction(Opcode.OUTER_PRODUCT, factors, layout=layout))
            product = Instruction(Opcode.LINEAR, output_gradients, layout=_transpose_layout(layout))
            input_gradients = product.create_outputs(layout.input_count)
        elif instruction.opcode in _GRADIENT_RULES:
            rule = _GRADIENT_RULES[instruction.opcode]
            input_gradients = rule(*output_gradients, *instruction.outputs, *instruction.inputs)
        else:
            continue
        for value, gradient in zip(instruction.inputs, input_gradients, strict=True):
            if isinstance(value, Value):
                gradients[value] = gradients.get(value, 0.0) + gradient
    return accumulations
