"""The paper's rank tests. They treat correlated trials as independent, so no verdict uses them."""

import math
from collections.abc import Sequence

import numpy as np
import scipy  # `scipy.stats` is slow to import, and loads on first use
from numpy.typing import ArrayLike

from pursuitnet.core.intervals import Array


def run_mann_whitney(first: ArrayLike, second: ArrayLike) -> dict[str, float]:
    """Run a two-sided Mann-Whitney test on the finite values of two samples.

    Returns:
        `U`, `p` and the effect size `rank_biserial`, which is -1 if every value of `first` is below
        every value of `second`. All are NaN if a sample has no finite value.
    """
    x = _select_finite(first)
    y = _select_finite(second)
    if not (len(x) and len(y)):
        return dict.fromkeys(("U", "p", "rank_biserial"), math.nan)
    u, p = scipy.stats.mannwhitneyu(x, y)
    return {"U": float(u), "p": float(p), "rank_biserial": 2 * float(u) / (len(x) * len(y)) - 1}


def run_scheirer_ray_hare(cells: Sequence[Sequence[ArrayLike]]) -> dict[str, dict[str, float]]:
    """Run a 2 × 2 analysis of variance on ranks. Each effect has one degree of freedom.

    Sums of squares are of type II, because the cells can differ in size.

    Args:
        cells: The samples, indexed as `cells[row][column]`. Non-finite values are ignored.

    Returns:
        For each of `rows`, `columns` and `interaction`: `H`, `p`, and `eta_squared`, which is the
        effect's fraction of the ranks' total sum of squares.
    """
    samples = [_select_finite(cell) for row in cells for cell in row]
    ranks = scipy.stats.rankdata(np.concatenate(samples))
    cell_indices = np.repeat(np.arange(4), [len(sample) for sample in samples])
    rows, columns = np.divmod(cell_indices, 2)

    def compute_residual_sum_of_squares(*factors: ArrayLike) -> float:
        design = np.column_stack([np.ones(len(ranks)), *factors])
        return float(np.square(ranks - design @ np.linalg.lstsq(design, ranks)[0]).sum())

    total = compute_residual_sum_of_squares()
    additive = compute_residual_sum_of_squares(rows, columns)
    sums_of_squares = {
        "rows": compute_residual_sum_of_squares(columns) - additive,
        "columns": compute_residual_sum_of_squares(rows) - additive,
        "interaction": additive - compute_residual_sum_of_squares(rows, columns, rows * columns),
    }
    results = {}
    for effect, sum_of_squares in sums_of_squares.items():
        eta_squared = sum_of_squares / total
        h = eta_squared * (len(ranks) - 1)
        p = float(scipy.stats.chi2.sf(h, 1))
        results[effect] = {"H": h, "p": p, "eta_squared": eta_squared}
    return results


def _select_finite(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array[np.isfinite(array)]
