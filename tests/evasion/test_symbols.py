"""Properties of turn quantisation, against a brute-force search over the sectors."""

import cmath
import math
from itertools import accumulate

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pursuitnet import InputError
from pursuitnet.evasion import to_symbols
from pursuitnet.evasion.symbols import quantize_turn

BOUNDARY_TOLERANCE = 1e-6  # well above the rounding error of the largest angle, about 1e-10
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=100)
ANGLES = st.floats(-10, 10) | st.floats(-9e5, 9e5)
SYMBOL_COUNTS = st.integers(2, 64)


def find_nearest_sectors(angle: float, symbol_count: int) -> set[int]:
    """Return the sector whose centre is nearest `angle` on the unit circle, or both at a boundary."""
    point = cmath.rect(1, angle)
    distances = [
        abs(point - cmath.rect(1, math.tau * sector / symbol_count))
        for sector in range(symbol_count)
    ]
    max_distance = min(distances) + BOUNDARY_TOLERANCE
    return {sector for sector, distance in enumerate(distances) if distance <= max_distance}


def is_on_boundary(angle: float, symbol_count: int) -> bool:
    return len(find_nearest_sectors(angle, symbol_count)) > 1


def compute_symbol(
    turn: float, symbol_count: int, heading: float = 0, compass: bool = False
) -> int:
    turn_tensor, heading_tensor = torch.tensor([turn, heading], dtype=torch.float64)
    return int(quantize_turn(turn_tensor, heading_tensor, symbol_count, compass))


def test_to_symbols_rounds_to_the_nearest_eighth_of_a_circle():
    turns = torch.tensor([0, 0.39, 0.40, -0.39, -0.40, math.pi, -math.pi, 7.0])
    assert to_symbols(turns).tolist() == [0, 0, 1, 0, 7, 4, 4, 1]


@SEEDED
@given(turns=st.lists(ANGLES, max_size=8), dtype=st.sampled_from([torch.float32, torch.float64]))
def test_to_symbols_returns_the_nearest_sectors(turns, dtype):
    tensor = torch.tensor(turns, dtype=dtype)
    symbols = to_symbols(tensor)
    assert symbols.dtype == torch.uint8
    for turn, symbol in zip(tensor.tolist(), symbols.tolist(), strict=True):
        assert symbol in find_nearest_sectors(turn, 8)


@SEEDED
@given(turn=ANGLES, heading=ANGLES, symbol_count=SYMBOL_COUNTS)
def test_turn_symbol_is_the_nearest_sector_at_any_heading(turn, heading, symbol_count):
    assert compute_symbol(turn, symbol_count, heading) in find_nearest_sectors(turn, symbol_count)


@SEEDED
@given(sector=st.integers(-200, 200), symbol_count=SYMBOL_COUNTS)
def test_symbol_changes_at_the_sector_boundary(sector, symbol_count):
    boundary = (sector + 0.5) * math.tau / symbol_count
    below = sector % symbol_count
    above = (sector + 1) % symbol_count
    assert compute_symbol(boundary - 1e-9, symbol_count) == below
    assert compute_symbol(boundary, symbol_count) in (below, above)
    assert compute_symbol(boundary + 1e-9, symbol_count) == above


@SEEDED
@given(
    turn=ANGLES,
    heading=ANGLES,
    revolutions=st.integers(-1000, 1000),
    symbol_count=SYMBOL_COUNTS,
    compass=st.booleans(),
)
def test_symbol_is_periodic_in_turn_and_heading(turn, heading, revolutions, symbol_count, compass):
    for angle in turn, heading, heading - turn:
        assume(not is_on_boundary(angle, symbol_count))
    shift = math.tau * revolutions
    expected = compute_symbol(turn, symbol_count, heading, compass)
    assert compute_symbol(turn + shift, symbol_count, heading, compass) == expected
    assert compute_symbol(turn, symbol_count, heading + shift, compass) == expected


@SEEDED
@given(turns=st.lists(st.floats(-10, 10), min_size=1, max_size=20), symbol_count=SYMBOL_COUNTS)
def test_compass_symbols_sum_to_the_sector_of_the_heading(turns, symbol_count):
    headings = list(accumulate(turns))
    assume(not any(is_on_boundary(heading, symbol_count) for heading in headings))
    turn_tensor, heading_tensor = torch.tensor([turns, headings], dtype=torch.float64)
    symbols = quantize_turn(turn_tensor, heading_tensor, symbol_count, True).tolist()
    assert all(0 <= symbol < symbol_count for symbol in symbols)
    for total, heading in zip(accumulate(symbols), headings, strict=True):
        assert {total % symbol_count} == find_nearest_sectors(heading, symbol_count)


@pytest.mark.parametrize("turn", [math.nan, math.inf, -math.inf, 1e6, -1e6])
def test_to_symbols_rejects_non_finite_and_huge_turns(turn):
    with pytest.raises(InputError, match="turns must be finite"):
        to_symbols(torch.tensor([0, turn]))
