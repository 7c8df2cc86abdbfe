"""Bounds that are declared with a type."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest

from pursuitnet.core import InputError, Range, check_arguments, check_fields


@dataclass
class Settings:
    rate: Annotated[float | None, Range(0, 1, exclusive=True)] = None
    sizes: Annotated[tuple[int, ...], Range(1)] = (1,)
    mode: Literal["a", "b", "c"] = "a"

    def __post_init__(self):
        check_fields(self, "test.")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rate": 0}, "test.rate must be above 0 and at most 1, got 0"),
        ({"rate": math.nan}, "test.rate must be above 0 and at most 1, got nan"),
        ({"sizes": [1, math.inf]}, "test.sizes must be at least 1, got inf"),
        ({"mode": "d"}, "test.mode must be a, b or c, got d"),
    ],
)
def test_error_names_key_expected_and_actual_value(values, message):
    with pytest.raises(InputError) as error:
        Settings(**values)
    assert str(error.value) == message


def test_arguments_are_checked_by_position_and_keyword():
    @check_arguments()
    def double(count: Annotated[int, Range(1, 2)]):
        return 2 * count

    assert (double(1), double(count=2)) == (2, 4)
    with pytest.raises(InputError, match="count must be at least 1 and at most 2, got 3"):
        double(3)


def test_subclass_that_redeclares_a_field_keeps_its_bounds():
    @dataclass
    class Subclass(Settings):
        rate: float = 2.0

    with pytest.raises(InputError, match="at most 1, got 2"):
        Subclass()
