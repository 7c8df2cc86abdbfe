"""A paper's claims, and the decision rules that give each one a verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from pursuitnet.core.intervals import Interval
from pursuitnet.reporting.result import Result

# Categorical values of claims.csv and metrics.json, which users' scripts compare with.
REPRODUCED = "reproduced"
NOT_REPRODUCED = "not reproduced"
INCONCLUSIVE = "inconclusive"
VERDICT_COLUMNS = ("verdict", "until_capture")

MIN_UNITS = 5  # Fewer flights or animals give too poor an estimate of their variance.


@dataclass(frozen=True)
class Claim:
    """A claim from a paper, with the outcome of its test.

    Attributes:
        claim: The statement that is tested.
        rule: The decision rule, in words.
        result: What was measured, in words.
        verdict: `REPRODUCED`, `NOT_REPRODUCED`, `INCONCLUSIVE`, or a qualified verdict.
        evidence: Estimates by name. The first one decides the verdict.
        until_capture: For motion camouflage, the verdict if trials end at capture.
    """

    claim: str
    rule: str
    result: str
    verdict: str
    evidence: dict[str, Interval] = field(default_factory=dict)
    until_capture: str | None = None


def format_small_sample_verdict(unit: str) -> str:
    """Return the verdict for a sample with too few of `unit`, such as "animals" or "seeds"."""
    return f"no verdict: too few {unit}"


def evaluate_upper_bound_claim(
    claim: str, rule: str, limit: float, unit: str, estimates: dict[str, Interval]
) -> Claim:
    """Test the claim that every estimate is below `limit`.

    Args:
        claim: The statement that is tested.
        rule: The decision rule, in words.
        limit: The upper bound.
        unit: The plural name of the independent units, such as "flights".
        estimates: Estimates with their 95% intervals, by name.

    Returns:
        The claim, which is reproduced if every interval lies below `limit`, and not reproduced if
        any lies above it. Its evidence starts with the least favourable estimate.
    """
    ranked = sorted(estimates.items(), key=lambda item: (item[1].low <= limit, -item[1].high))
    worst_name, worst_interval = ranked[0]
    if min(interval.n for interval in estimates.values()) < MIN_UNITS:
        verdict = format_small_sample_verdict(unit)
    elif worst_interval.low > limit:
        verdict = NOT_REPRODUCED
    elif all(interval.high < limit for interval in estimates.values()):
        verdict = REPRODUCED
    else:
        verdict = INCONCLUSIVE
    subject = "The least favourable estimate" if len(estimates) > 1 else "The estimate"
    return Claim(claim, rule, f"{subject} is {worst_name}.", verdict, dict(ranked))


def get_majority_verdict(holds: Sequence[bool]) -> str:
    """Return the majority's verdict, where `holds` says for each run whether the claim is true.

    The paper reports single runs, but a claim about evolution should be true of most runs.
    """
    if 2 * sum(holds) == len(holds):
        return INCONCLUSIVE
    return REPRODUCED if 2 * sum(holds) > len(holds) else NOT_REPRODUCED


def tabulate_claims(claims: Iterable[Claim]) -> Result:
    """Return the tables `claims`, with each deciding estimate, and `evidence`, with every estimate.

    The rows of `claims` are also in the result's metrics.
    """
    claim_rows = []
    evidence_rows = []
    for claim in claims:
        row: dict[str, object] = {"claim": claim.claim, "verdict": claim.verdict}
        if claim.until_capture:
            row["until_capture"] = claim.until_capture
        row["rule"] = claim.rule
        row["result"] = claim.result
        if claim.evidence:
            deciding_interval = next(iter(claim.evidence.values()))
            row.update(deciding_interval.to_columns("estimate"))
        claim_rows.append(row)
        for name, interval in claim.evidence.items():
            estimate_columns = interval.to_columns("estimate")
            evidence_rows.append(
                {"claim": claim.claim, "of": name, **estimate_columns, "units": interval.n}
            )
    tables = {"claims": pd.DataFrame(claim_rows), "evidence": pd.DataFrame(evidence_rows)}
    return Result({"claims": claim_rows}, tables)
