"""Quantisation of turns into the symbols that a pursuer observes."""

import math
from typing import Annotated, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pursuitnet.core import InputError, Range
from pursuitnet.kernels.scalars import jit_compatible, to_index

SYMBOL_COUNT = 8
MAX_ORDER = 64
_MAX_TURN = 1e6  # radians; far above this, rounding error would give an out-of-range symbol

SymbolCount = Annotated[int, Range(2, 64)]
SymbolSource = Literal["turns", "compass"]


@jit_compatible
def quantize_turn(turn: Tensor, heading_angle: Tensor, symbol_count: int, compass: bool) -> Tensor:
    """Return the symbol of a turn, in [0, symbol_count). A sector is 2π / symbol_count radians.

    Args:
        turn: The turn in radians, positive to the left.
        heading_angle: The heading after the turn, in radians. It is used only if `compass`.
        symbol_count: The number of sectors.
        compass: If false, the symbol is the turn, rounded to whole sectors. If true, it is the
            change in the heading, with both headings rounded to whole sectors.
    """
    sector_width = math.tau / symbol_count
    if compass:
        previous_sector = torch.floor((heading_angle - turn) / sector_width + 0.5)
        sectors = torch.floor(heading_angle / sector_width + 0.5) - previous_sector
    else:
        sectors = torch.floor(turn / sector_width + 0.5)
    return to_index(sectors - symbol_count * torch.floor(sectors / symbol_count))


def to_symbols(turns: ArrayLike) -> Tensor:
    """Quantise turns into the paper's eight symbols: symbol k is the turn nearest k·π/4.

    Args:
        turns: A tensor or array of any shape, in radians.

    Returns:
        The symbols, 0 to 7, as uint8 of the same shape.

    Raises:
        InputError: A turn is not finite, or its magnitude is at least 1e6.
    """
    radians = to_tensor(turns).double()
    check_turns(radians, "turns")
    return quantize_turn(radians, radians, SYMBOL_COUNT, False).byte()


def check_turns(turns: Tensor, name: str) -> None:
    """Raise an `InputError` that refers to `turns` as `name` if a turn cannot be quantised."""
    if not turns.numel():
        return
    for extreme in turns.detach().aminmax():
        if not abs(extreme) < _MAX_TURN:
            raise InputError(
                f"{name} must be finite radians of magnitude below 1e6, with no missing values, "
                f"got {float(extreme):g}"
            )


def describe_symbols(symbol_count: int, source: SymbolSource) -> list[str]:
    """Return the parts of a pursuer's display name for symbol settings other than the paper's."""
    if source == "compass":
        return [f"{symbol_count} compass symbols"]
    return [] if symbol_count == SYMBOL_COUNT else [f"{symbol_count} symbols"]


def to_tensor(values: ArrayLike) -> Tensor:
    """Return a tensor unchanged, or else a copy of `values` as a tensor with NumPy's dtype."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
