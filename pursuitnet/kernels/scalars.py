"""Scalar overloads of torch functions, so that one source runs both in torch and in Numba.

A function that is decorated with `jit_compatible` may use only operators, indexing and the functions
in `_SCALAR_IMPLEMENTATIONS`. Called from Python, it operates on batched tensors. Called from a Numba
kernel, it operates on the scalars of one batch element.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

from pursuitnet.core import geometry
from pursuitnet.kernels.jit import INLINE_OPTIONS, mark_inline

jit_compatible = mark_inline


def to_index(value: Tensor) -> Tensor:
    """Truncate `value` to an integer type that is valid as an index."""
    return value.long()


def draw_uniform(generator: torch.Generator | None, like: Tensor) -> Tensor:
    """Draw from [0, 1) with the shape and device of `like`. A kernel passes a NumPy `generator`."""
    return torch.rand(like.shape, generator=generator, device=like.device)


def count_at_most(values: Tensor, start: Tensor, count: int, limit: Tensor) -> Tensor:
    """Count the elements of `values[start : start + count]` that are at most `limit`.

    `start`, `limit` and the result are [batch].
    """
    indices = start + torch.arange(count, device=start.device)[:, None]
    return (values[indices] <= limit).sum(0)


def find_first(
    predicate: Callable[..., Tensor],
    items: Tensor,
    count: Tensor | int,
    first_argument: object,
    second_argument: object,
) -> Tensor:
    """Return the first of `items[:count]` that satisfies `predicate`, or `items[0]` if none does.

    Args:
        predicate: Called as `predicate(item, position, first_argument, second_argument)`, where
            `position` is the item's 1-based index as a float.
        items: The candidates, [items, batch].
        count: The number of items to search, for all or for each of the batch.
        first_argument: Passed to `predicate`.
        second_argument: Passed to `predicate`.
    """
    positions = torch.arange(1, len(items) + 1, dtype=torch.float64, device=items.device)[:, None]
    matches = predicate(items, positions, first_argument, second_argument) & (positions <= count)
    return items.gather(0, matches.byte().max(0, keepdim=True).indices)[0]


def _count_at_most_scalar(values: NDArray[np.number], start: int, count: int, limit: float) -> int:
    match_count = 0
    for index in range(start, start + count):
        match_count += values[index] <= limit
    return match_count


def _find_first_scalar[T: np.number](
    predicate: Callable[..., bool],
    items: NDArray[T],
    count: int,
    first_argument: object,
    second_argument: object,
) -> T:
    if predicate(items[0], 1.0, first_argument, second_argument):
        return items[0]
    first_match = count
    for index in range(1, count):  # no early exit, so that LLVM can vectorise the loop
        is_match = predicate(items[index], index + 1.0, first_argument, second_argument)
        first_match = min(first_match, index if is_match else count)
    return items[first_match if first_match < count else 0]


_SCALAR_IMPLEMENTATIONS: dict[Callable[..., Tensor], Callable[..., object]] = {
    torch.atan2: lambda y, x: math.atan2(y, x),
    torch.clamp: lambda x, low, high: min(max(x, low), high),
    torch.complex: lambda x, y: complex(x, y),
    torch.conj_physical: lambda z: z.conjugate(),
    torch.cos: lambda x: math.cos(x),
    torch.floor: lambda x: np.floor(x),
    torch.round: lambda x: np.rint(x),
    torch.sin: lambda x: math.sin(x),
    torch.sqrt: lambda x: math.sqrt(x),
    torch.tanh: lambda x: math.tanh(x),
    torch.where: lambda condition, a, b: a if condition else b,
    to_index: lambda value: int(value),
    draw_uniform: lambda generator, like: generator.random(),
    count_at_most: _count_at_most_scalar,
    find_first: _find_first_scalar,
}


def _register_overload(
    function: Callable[..., Tensor], implementation: Callable[..., object]
) -> None:
    overload(function, INLINE_OPTIONS, strict=False)(lambda *_: implementation)


for _function, _implementation in _SCALAR_IMPLEMENTATIONS.items():
    _register_overload(_function, _implementation)
jit_compatible(geometry.to_unit_complex)
jit_compatible(geometry.wrap_angle)
