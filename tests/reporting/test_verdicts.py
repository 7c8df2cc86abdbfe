"""Decision rules for verdicts."""

import pytest

from pursuitnet.core.intervals import Interval
from pursuitnet.reporting.verdicts import evaluate_upper_bound_claim


@pytest.mark.parametrize(
    ("low", "high", "unit_count", "expected"),
    [
        (0, 0.9, 5, "reproduced"),
        (0.9, 1.1, 5, "inconclusive"),
        (1.1, 2, 5, "not reproduced"),
        (0, 0.9, 4, "no verdict: too few animals"),
    ],
)
def test_upper_bound_verdict_uses_whole_interval_and_unit_count(low, high, unit_count, expected):
    estimates = {"ratio": Interval(1, low, high, unit_count)}
    assert evaluate_upper_bound_claim("", "", 1, "animals", estimates).verdict == expected
