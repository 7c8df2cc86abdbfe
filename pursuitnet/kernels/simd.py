"""Vectors of float32 for Numba kernels, and functions of them that are good to about 1e-7.

The kernels' loops are a few vectors long, too short for LLVM to vectorise by itself. These
operations emit portable vector IR, which LLVM lowers to whatever the processor has. A plain number
beside a vector fills every lane. Arrays are flat and contiguous, and indices are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pursuitnet.kernels.jit import mark_inline

LANES = 8
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes


register_model(_Vector)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_FLOAT, kind.lanes))
)


def _operation(emit: Callable[..., Any], result: Any = None) -> Any:
    """An intrinsic whose code is `emit(builder, *arguments)`, with arrays given as pointers. Unless
    a `result` is given, it is a vector like the arguments."""

    def typed(*kinds: Any) -> Any:
        vector: Any = next((kind for kind in (*kinds, result) if isinstance(kind, _Vector)), None)

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            def prepared(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Float):
                    single = context.cast(builder, value, kind, types.float32)
                    first = _from_lanes(builder, [single])
                    return builder.shuffle_vector(first, first, _integers([0] * vector.lanes))
                return value

            value = emit(builder, *map(prepared, kinds, values))
            return context.get_dummy_value() if result is types.none else value

        return (result or vector)(*kinds), lower

    by_arity = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        3: lambda _, a, b, c: typed(a, b, c),
    }
    return intrinsic(by_arity[emit.__code__.co_argcount - 1])


def _address(builder: Any, array: Any, index: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array, [index]), ir.VectorType(_FLOAT, lanes).as_pointer())


def _from_lanes(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(_FLOAT, len(values)), None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _integers(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def _store(builder: Any, array: Any, index: Any, vector: Any) -> Any:
    return builder.store(vector, _address(builder, array, index, vector.type.count), align=4)


def _gather(builder: Any, array: Any, indices: Any, start: Any) -> Any:
    first = builder.gep(indices, [start])
    places = [builder.load(builder.gep(first, [_INT(lane)])) for lane in range(LANES)]
    return _from_lanes(builder, [builder.load(builder.gep(array, [place])) for place in places])


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    vector = vectors[0].type
    kind, name = ir.FunctionType(vector, [vector] * len(vectors)), f"llvm.{name}.v{vector.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _where(builder: Any, test: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_unordered("!=", test, test.type(None)), a, b)


def _total(builder: Any, vector: Any) -> Any:
    lanes = vector.type.count
    for step in (step for step in (8, 4, 2, 1) if step < lanes):
        partners = _integers([lane ^ step for lane in range(lanes)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, _INT(0))


def _clip(builder: Any, vector: Any, low: Any, high: Any) -> Any:
    """NaN passes through, so that a diverged network shows."""
    vector = builder.select(builder.fcmp_ordered(">", low, vector), low, vector)
    return builder.select(builder.fcmp_ordered("<", high, vector), high, vector)


def _into_exponent(builder: Any, vector: Any) -> Any:
    shifts = _integers([23] * vector.type.count)
    return builder.bitcast(builder.shl(builder.bitcast(vector, shifts.type), shifts), vector.type)


def _exponent(builder: Any, vector: Any) -> Any:
    shifts = _integers([23] * vector.type.count)
    return builder.sitofp(builder.lshr(builder.bitcast(vector, shifts.type), shifts), vector.type)


def loader(lanes: int) -> Any:
    return _operation(
        lambda b, array, i: b.load(_address(b, array, i, lanes), align=4), _Vector(lanes)
    )


def splatter(lanes: int) -> Any:
    return _operation(lambda _, x: x, _Vector(lanes))


load, splat = loader(LANES), splatter(LANES)
store = _operation(_store, types.none)
gather = _operation(_gather, _Vector(LANES))
fma = _operation(lambda builder, a, b, c: _llvm(builder, "fmuladd", a, b, c))
copysign = _operation(lambda builder, a, b: _llvm(builder, "copysign", a, b))
sqrt = _operation(lambda builder, a: _llvm(builder, "sqrt", a))
rint = _operation(lambda builder, a: _llvm(builder, "rint", a))
less = _operation(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))
where = _operation(_where)
total = _operation(_total, types.float32)
clip = _operation(_clip)
_low_bits_as_exponent = _operation(_into_exponent)
_biased_exponent = _operation(_exponent)


def _overload_arithmetic(function: Any, instruction: str) -> None:
    apply = _operation(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(function, strict=False)
    def on_vectors(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if _Vector in (type(a), type(b)) else None


_overload_arithmetic(operator.add, "fadd")
_overload_arithmetic(operator.sub, "fsub")
_overload_arithmetic(operator.mul, "fmul")
_overload_arithmetic(operator.truediv, "fdiv")

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves round(x) + the exponent's bias in the low bits


@njit(inline="always")
def _exp_parts(x: Any) -> tuple[Any, Any]:
    """(s, p) with exp(x) = s·(1 + p): s is a power of two and p a Taylor series of expm1."""
    x = clip(x, -30.0, 30.0)
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    r = fma(rounded - _ROUNDER, -_LN2, x)
    square = r * r
    high = fma(square, 1 / 720, fma(r, 1 / 120, 1 / 24))
    series = fma(square, high, fma(r, 1 / 6, 1 / 2))
    return _low_bits_as_exponent(rounded), fma(square, series, r)


@njit(inline="always")
def logistic(x: Any) -> Any:
    scale, series = _exp_parts(0.0 - x)
    return 1.0 / fma(scale, series, scale + 1.0)


@njit(inline="always")
def tanh(x: Any) -> Any:
    scale, series = _exp_parts(x + x)
    expm1 = fma(scale, series, scale - 1.0)
    return expm1 / (expm1 + 2.0)


@mark_inline
def _series(x: Any, coefficients: Any) -> Any:
    """A polynomial, highest power first."""
    value = fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        value = fma(value, x, coefficient)
    return value


_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(5, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1))
_ATANH = tuple(1 / (2 * k + 1) for k in range(7, -1, -1))


@mark_inline
def _half_turns(x: Any) -> tuple[Any, Any]:
    """(r, ±1), with x = r + kπ and the sign of (-1)^k. π is taken in two parts, to keep r exact."""
    k = rint(x * (1 / math.pi))
    odd = copysign(fma(rint(k * 0.5), -2.0, k), 1.0)
    return fma(k, 3.140625 - math.pi, fma(k, -3.140625, x)), fma(odd, -2.0, 1.0)


@mark_inline
def sin(x: Any) -> Any:
    r, sign = _half_turns(x)
    return sign * r * _series(r * r, _SINE)


@mark_inline
def cos(x: Any) -> Any:
    r, sign = _half_turns(x)
    return sign * _series(r * r, _COSINE)


@mark_inline
def atan2(y: Any, x: Any) -> Any:
    """It takes x = -0 as 0. The series needs only an angle within π/8 of an axis or a diagonal."""
    across, along = copysign(y, 1.0), copysign(x, 1.0)
    steep = less(along, across)
    low, high = where(steep, along, across), where(steep, across, along)
    diagonal = less(high * math.tan(math.pi / 8), low)
    t = fma(diagonal, 0.0 - high, low) / (fma(diagonal, low, high) + 1e-37)
    angle = fma(t, _series(0.0 - t * t, _ATANH), diagonal * (math.pi / 4))
    angle = where(steep, math.pi / 2 - angle, angle)
    return copysign(where(less(x, 0.0), math.pi - angle, angle), y)


@mark_inline
def log(x: Any) -> Any:
    """For x > 0. It is a power of two, times a number between √½ and √2."""
    power = _biased_exponent(x * math.sqrt(2)) - 127.0
    rest = x * _low_bits_as_exponent(_ROUNDER - power)
    s = (rest - 1.0) / (rest + 1.0)
    return fma(power, _LN2, (s + s) * _series(s * s, _ATANH[3:]))
