"""An assembler and a SIMD interpreter that run one row's program on a batch of rows, on the CPU.

Rows are processed in chunks. Each scalar of the program is held in a virtual register of `CHUNK_SIZE`
floats, so each instruction is a few vector operations on data that is in cache. A register is
identified by the offset of its first float in the `registers` array.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray

from pursuitnet.kernels import simd
from pursuitnet.kernels.jit import mark_inline, njit_cached
from pursuitnet.kernels.simd import Vector, fma, store
from pursuitnet.kernels.tracing.program import (
    NO_BIASES,
    Instruction,
    Opcode,
    Scalar,
    Value,
    collect_dependencies,
)

CHUNK_SIZE = 64  # rows
# LINEAR computes this many units per iteration. Its last iteration may read into the parameters'
# padding and write to the scratch register.
UNROLLED_UNITS = 5
_SEGMENT_SIZE = 16  # floats in a cache line, and a quarter of a register
# The number of rows for which LINEAR's accumulators fit in the CPU's vector registers.
_TILE_SIZE = CHUNK_SIZE if get_host_cpu_features().get("avx512f") else _SEGMENT_SIZE

_load_register = simd.create_load(CHUNK_SIZE)
_load_segment = simd.create_load(_SEGMENT_SIZE)
_load_tile = simd.create_load(_TILE_SIZE)
_broadcast_tile = simd.create_broadcast(_TILE_SIZE)


class Bytecode(NamedTuple):
    """An assembled program.

    A row of `instructions` is the opcode, an argument, the output register and three input registers.
    The argument is the instruction's `column`, or for LINEAR and OUTER_PRODUCT an offset into
    `descriptors`. A descriptor is a `LayerLayout`, then the input registers, then the output registers.
    """

    instructions: NDArray[np.int32]  # [instructions, 6]
    descriptors: NDArray[np.int32]
    constants: NDArray[np.float32]  # the values of the first registers
    register_count: int


def _get_register_key(scalar: Scalar) -> tuple[Instruction, int] | float:
    """Return a key that a value shares with its detached copies."""
    return (scalar.instruction, scalar.index) if isinstance(scalar, Value) else float(scalar)


def assemble_bytecode(roots: Sequence[Instruction]) -> Bytecode:
    """Assemble `roots` and their dependencies. A register is reused after its value's last use."""
    instructions = collect_dependencies(roots)
    last_use = {
        _get_register_key(scalar): instruction
        for instruction in instructions
        for scalar in (*instruction.outputs, *instruction.inputs)
    }
    constants = [key for key in last_use if isinstance(key, float)]
    registers = {_get_register_key(value): k * CHUNK_SIZE for k, value in enumerate(constants)}
    scratch_register = len(constants) * CHUNK_SIZE
    register_count = len(constants) + 1
    free_registers: list[int] = []
    encoded: list[list[int]] = []
    descriptors: list[int] = []
    for instruction in instructions:
        input_keys = [_get_register_key(scalar) for scalar in instruction.inputs]
        output_keys = [_get_register_key(value) for value in instruction.outputs]
        for key in output_keys:
            if not free_registers:
                free_registers.append(register_count * CHUNK_SIZE)
                register_count += 1
            registers[key] = free_registers.pop()
        inputs = [registers[key] for key in input_keys]
        outputs = [registers[key] for key in output_keys]
        if instruction.opcode in (Opcode.LINEAR, Opcode.OUTER_PRODUCT):
            encoded.append([instruction.opcode, len(descriptors), 0, 0, 0, 0])
            padding = [scratch_register] * UNROLLED_UNITS
            descriptors += [*instruction.layout, *inputs, *outputs, *padding]
        else:
            output = outputs[0] if outputs else scratch_register
            padding = [scratch_register] * (3 - len(inputs))
            encoded.append([instruction.opcode, instruction.column, output, *inputs, *padding])
        for key in dict.fromkeys(output_keys + input_keys):
            if last_use[key] is instruction and not isinstance(key, float):
                free_registers.append(registers.pop(key))
    return Bytecode(
        np.array(encoded, np.int32),
        np.array(descriptors, np.int32),
        np.array(constants, np.float32),
        register_count,
    )


@mark_inline
def _apply_linear(
    descriptor: NDArray[np.int32], parameters: NDArray[np.float32], registers: NDArray[np.float32]
) -> None:
    unit_count, input_count, weight_offset, unit_stride, input_stride, bias_offset = descriptor[:6]
    inputs = descriptor[6:]
    outputs = descriptor[6 + input_count :]
    zeros_offset = len(parameters) - unit_count - UNROLLED_UNITS
    biases = parameters[zeros_offset if bias_offset == NO_BIASES else bias_offset :]
    for unit in range(0, unit_count, UNROLLED_UNITS):
        for row in range(0, CHUNK_SIZE, _TILE_SIZE):
            sum0 = _broadcast_tile(biases[unit])
            sum1 = _broadcast_tile(biases[unit + 1])
            sum2 = _broadcast_tile(biases[unit + 2])
            sum3 = _broadcast_tile(biases[unit + 3])
            sum4 = _broadcast_tile(biases[unit + 4])
            for index in range(input_count):
                tile = _load_tile(registers, inputs[index] + row)
                offset = weight_offset + unit * unit_stride + index * input_stride
                sum0 = fma(parameters[np.uint64(offset)], tile, sum0)
                sum1 = fma(parameters[np.uint64(offset + unit_stride)], tile, sum1)
                sum2 = fma(parameters[np.uint64(offset + 2 * unit_stride)], tile, sum2)
                sum3 = fma(parameters[np.uint64(offset + 3 * unit_stride)], tile, sum3)
                sum4 = fma(parameters[np.uint64(offset + 4 * unit_stride)], tile, sum4)
            for index, result in enumerate((sum0, sum1, sum2, sum3, sum4)):
                store(registers, outputs[unit + index] + row, result)


@mark_inline
def _load_segments(registers: NDArray[np.float32], register: int) -> tuple[Vector, ...]:
    """Load one register as four vectors of `_SEGMENT_SIZE` lanes."""
    return (
        _load_segment(registers, register),
        _load_segment(registers, register + _SEGMENT_SIZE),
        _load_segment(registers, register + 2 * _SEGMENT_SIZE),
        _load_segment(registers, register + 3 * _SEGMENT_SIZE),
    )


@mark_inline
def _accumulate_products(
    partial_sums: NDArray[np.float32], index: int, a: tuple[Vector, ...], b: tuple[Vector, ...]
) -> None:
    """Add the products of the segments of `a` and `b` to the partial sums of parameter `index`."""
    offset = index * _SEGMENT_SIZE
    first_half = fma(a[1], b[1], fma(a[0], b[0], _load_segment(partial_sums, offset)))
    store(partial_sums, offset, fma(a[3], b[3], fma(a[2], b[2], first_half)))


@mark_inline
def _accumulate_outer_product(
    descriptor: NDArray[np.int32], partial_sums: NDArray[np.float32], registers: NDArray[np.float32]
) -> None:
    """Add a layer's gradients to `partial_sums`, which has one segment per parameter."""
    unit_count, input_count, weight_offset, _, _, bias_offset = descriptor[:6]
    inputs = descriptor[6:]
    deltas = descriptor[6 + input_count :]
    for unit in range(0, unit_count, 2):
        first_delta = _load_segments(registers, deltas[unit])
        second_delta = _load_segments(registers, deltas[unit + 1])
        for index in range(input_count):
            values = _load_segments(registers, inputs[index])
            weight_index = weight_offset + unit * input_count + index
            _accumulate_products(partial_sums, weight_index, first_delta, values)
            if unit + 1 < unit_count:
                _accumulate_products(partial_sums, weight_index + input_count, second_delta, values)
    for unit in range(0 if bias_offset == NO_BIASES else unit_count):
        delta = _load_segments(registers, deltas[unit])
        delta_sum = (delta[0] + delta[1]) + (delta[2] + delta[3])
        offset = (bias_offset + unit) * _SEGMENT_SIZE
        store(partial_sums, offset, _load_segment(partial_sums, offset) + delta_sum)


@mark_inline
def _apply_elementwise(
    opcode: int, registers: NDArray[np.float32], first: int, second: int, third: int
) -> Vector:
    """Apply an arithmetic `opcode` to the input registers `first`, `second` and `third`."""
    x = _load_register(registers, first)
    if opcode == Opcode.MULTIPLY:
        return x * _load_register(registers, second)
    if opcode == Opcode.ADD:
        return x + _load_register(registers, second)
    if opcode == Opcode.SUBTRACT:
        return x - _load_register(registers, second)
    if opcode == Opcode.DIVIDE:
        return x / _load_register(registers, second)
    if opcode == Opcode.LESS:
        return simd.less(x, _load_register(registers, second))
    if opcode == Opcode.WHERE:
        return simd.where(x, _load_register(registers, second), _load_register(registers, third))
    if opcode == Opcode.COPYSIGN:
        return simd.copysign(x, _load_register(registers, second))
    if opcode == Opcode.ATAN2:
        return simd.atan2(x, _load_register(registers, second))
    if opcode == Opcode.SIGMOID_BACKWARD:
        output = _load_register(registers, second)
        return x * (output - output * output)
    if opcode == Opcode.SIGMOID:
        return simd.sigmoid(x)
    if opcode == Opcode.TANH:
        return simd.tanh(x)
    if opcode == Opcode.ROUND:
        return simd.rint(x)
    if opcode == Opcode.SQRT:
        return simd.sqrt(x)
    if opcode == Opcode.LOG:
        return simd.log(x)
    return simd.sin(x) if opcode == Opcode.SIN else simd.cos(x)


@mark_inline
def _run_chunk(
    instructions: NDArray[np.int32],
    descriptors: NDArray[np.int32],
    parameters: NDArray[np.float32],
    table: NDArray[np.float32],
    inputs: NDArray[np.float32],
    outputs: NDArray[np.float32],
    row: int,
    registers: NDArray[np.float32],
    partial_sums: NDArray[np.float32],
) -> None:
    """Execute every instruction on the `CHUNK_SIZE` rows that start at `row`."""
    for index in range(len(instructions)):
        opcode = instructions[index, 0]
        argument = instructions[index, 1]
        target = instructions[index, 2]
        source = instructions[index, 3]
        if opcode < Opcode.READ:
            second = instructions[index, 4]
            third = instructions[index, 5]
            store(registers, target, _apply_elementwise(opcode, registers, source, second, third))
        elif opcode == Opcode.READ:
            store(registers, target, _load_register(inputs, argument * inputs.shape[1] + row))
        elif opcode == Opcode.WRITE:
            store(outputs, argument * outputs.shape[1] + row, _load_register(registers, source))
        elif opcode == Opcode.GATHER:
            for lane in range(CHUNK_SIZE):
                table_index = np.uint64(np.int32(registers[np.uint64(source + lane)]))
                clamped_index = min(table_index, np.uint64(table.shape[1] - 1))
                registers[np.uint64(target + lane)] = table[argument, clamped_index]
        elif opcode == Opcode.LINEAR:
            _apply_linear(descriptors[argument:], parameters, registers)
        else:
            _accumulate_outer_product(descriptors[argument:], partial_sums, registers)


@njit_cached(nogil=True)
def _allocate_aligned_zeros(size: int) -> NDArray[np.float32]:
    """Return `size` zeros that start on a cache line boundary."""
    zeros = np.zeros(size + _SEGMENT_SIZE, np.float32)
    return zeros[-np.int64(zeros.ctypes.data) // 4 % _SEGMENT_SIZE :][:size]


@njit_cached(nogil=True, error_model="numpy")
def run_bytecode(
    bytecode: Bytecode,
    parameters: NDArray[np.float32],
    table: NDArray[np.float32],
    inputs: NDArray[np.float32],
    outputs: NDArray[np.float32],
    first_row: int,
    end_row: int,
) -> NDArray[np.float32]:
    """Execute `bytecode` on the rows in [first_row, end_row), which must be whole chunks.

    Args:
        bytecode: The program.
        parameters: The flat parameters, then zero padding. LINEAR reads the padding past the last
            layer's end, and uses it as the biases of a layer that has none.
        table: The lookup table, [columns, entries].
        inputs: The values for READ, [columns, rows].
        outputs: The array that WRITE fills, [columns, rows].
        first_row: The index of the first row.
        end_row: The index after the last row.

    Returns:
        The sums over the rows of the OUTER_PRODUCT instructions, laid out like `parameters`.
    """
    registers = _allocate_aligned_zeros(bytecode.register_count * CHUNK_SIZE)
    partial_sums = _allocate_aligned_zeros(len(parameters) * _SEGMENT_SIZE)
    for index, constant in enumerate(bytecode.constants):
        registers[index * CHUNK_SIZE : (index + 1) * CHUNK_SIZE] = constant
    for row in range(first_row, end_row, CHUNK_SIZE):
        _run_chunk(
            bytecode.instructions,
            bytecode.descriptors,
            parameters,
            table,
            inputs,
            outputs,
            row,
            registers,
            partial_sums,
        )
    sums = np.empty_like(parameters)
    for index in range(len(sums)):
        sums[index] = simd.sum_lanes(_load_segment(partial_sums, index * _SEGMENT_SIZE))
    return sums
