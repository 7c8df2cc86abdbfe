"""Conditional entropy of symbol sequences at each n-gram order, in bits per symbol."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from pursuitnet.core import InputError, check_range, require
from pursuitnet.evasion.symbols import MAX_ORDER, SYMBOL_COUNT, to_symbols, to_tensor
from pursuitnet.kernels.jit import njit_cached, parallel_map
from pursuitnet.kernels.ngrams import count_ngrams

_SMOOTHING_WEIGHTS = tuple(4.0**power for power in range(-1, 9))
_SPLIT_BLOCK_COUNT = 20
_MIN_SYMBOLS_FOR_THREADS = 50_000


def counted_entropy(symbols: ArrayLike, order: int) -> Tensor:
    """Estimate the conditional entropy from n-gram counts, as the paper does.

    The estimate is far too low when contexts outnumber the data. Use `held_out_entropy` for claims.

    Args:
        symbols: Integers from 0 to 7 [games, steps], as from `to_symbols`.
        order: The maximum context length.

    Returns:
        Bits per symbol at each order [games, order + 1]; NaN where the sequence is too short.

    Raises:
        InputError: `symbols` has the wrong shape or values, or `order` is out of range.
    """

    def estimate_entropies(sequence: NDArray[np.uint8]) -> list[float]:
        return [_compute_entropy(counts) for counts in count_ngrams_by_order(sequence, order)]

    return _tabulate_by_order(estimate_entropies, _validate_symbols(symbols), order)


def held_out_entropy(symbols: ArrayLike, order: int) -> Tensor:
    """Estimate the conditional entropy as the cross-entropy of a held-out half of the symbols.

    The sequence is split into 20 blocks that alternate between training and test, so that slow
    drift is not measured as randomness. The estimate is biased high, and `counted_entropy` low.

    Args:
        symbols: Integers from 0 to 7 [games, steps], as from `to_symbols`.
        order: The maximum context length.

    Returns:
        Bits per symbol at each order [games, order + 1]; NaN where the sequence is too short. The
        maximum is 3, the cross-entropy of a uniform prediction.

    Raises:
        InputError: `symbols` has the wrong shape or values, or `order` is out of range.
    """
    symbols = _validate_symbols(symbols)
    step_count = symbols.shape[1]
    positions = np.arange(step_count)
    is_training = positions // max(step_count // _SPLIT_BLOCK_COUNT, 1) % 2 == 0
    test_positions = np.flatnonzero(~is_training)
    max_order = min(order, step_count // 2 - 1)

    def estimate_entropies(sequence: NDArray[np.uint8]) -> list[float]:
        table = compute_held_out_probabilities(sequence, max_order, is_training, positions)
        entropies = []
        for context_length, probabilities in enumerate(table):
            scored_positions = test_positions[test_positions.searchsorted(context_length) :]
            mean_log = np.log2(probabilities[scored_positions]).mean(dtype=float)
            entropies.append(0 - mean_log)  # negation would give -0
        return entropies

    entropy = _tabulate_by_order(estimate_entropies, symbols, order)
    return entropy.clamp_max(math.log2(SYMBOL_COUNT))


def complexity(entropy: ArrayLike, tolerance: float = 0.02) -> Tensor:
    """Find the lowest order whose entropy is within `tolerance` of the minimum.

    Args:
        entropy: Bits per symbol at each order [..., orders]. NaN values are ignored.
        tolerance: The allowed excess, in bits.

    Returns:
        The order [...].
    """
    entropy = to_tensor(entropy).nan_to_num(torch.inf)
    return (entropy <= entropy.amin(-1, keepdim=True) + tolerance).byte().argmax(-1)


def compute_entropy_traits(turns: Tensor) -> Tensor:
    """Return the held-out entropy of `turns` at order 0, and its minimum up to order 9: [games, 2]."""
    entropy = held_out_entropy(to_symbols(turns), 9)
    return torch.stack([entropy[:, 0], entropy.amin(1)], 1)


def count_ngrams_by_order(sequence: NDArray[np.uint8], order: int) -> list[NDArray[np.int32]]:
    """Return the next-symbol counts [contexts, 8] at each order up to `order` that `sequence` allows."""
    contexts = np.zeros(len(sequence), np.int32)
    context_count = 1
    counts_by_order = []
    for k in range(min(order + 1, len(sequence))):
        counts, _, contexts, context_count = count_ngrams(
            contexts, context_count, sequence[k:], SYMBOL_COUNT, k == order
        )
        counts_by_order.append(counts.reshape(-1, SYMBOL_COUNT))
    return counts_by_order


@njit_cached(nogil=True, error_model="numpy")
def compute_held_out_probabilities(
    sequence: NDArray[np.uint8],
    order: int,
    is_training: NDArray[np.bool_],
    history_lengths: NDArray[np.int64],
) -> NDArray[np.float32]:
    """Compute each symbol's probability under a model of the other training symbols.

    Each order's counts are smoothed towards the next lower order, with a weight that is selected by
    leave-one-out cross-validation on the training symbols.

    Args:
        sequence: The symbols [steps].
        order: The maximum context length.
        is_training: Mask of the training symbols [steps].
        history_lengths: The number of earlier symbols in each symbol's own segment [steps]. If
            `sequence` concatenates several segments, no context crosses their boundaries.

    Returns:
        The probabilities at each order [order + 1, steps].
    """
    step_count = len(sequence)
    table = np.empty((order + 1, step_count), np.float32)
    contexts = np.zeros(step_count, np.int32)
    # With literal arguments, Numba would compile `count_ngrams` again.
    context_count: Any = np.int64(1)
    alphabet_size: Any = np.int64(SYMBOL_COUNT)
    probabilities = np.full(step_count, 1 / SYMBOL_COUNT)
    for k in range(order + 1):
        ngram_counts = np.zeros(context_count * SYMBOL_COUNT, np.int32)
        context_totals = np.zeros(context_count, np.int32)
        first_positions = []  # of each distinct training n-gram
        for t in range(k, step_count):
            if is_training[t] and history_lengths[t] >= k:
                ngram = contexts[t - k] * SYMBOL_COUNT + sequence[t]
                if ngram_counts[ngram] == 0:
                    first_positions.append(t)
                ngram_counts[ngram] += 1
                context_totals[contexts[t - k]] += 1

        log_likelihoods = np.zeros(len(_SMOOTHING_WEIGHTS))
        for t in first_positions:
            count = ngram_counts[contexts[t - k] * SYMBOL_COUNT + sequence[t]]
            total = context_totals[contexts[t - k]]
            if total > 1:
                for index in range(len(log_likelihoods)):
                    probability = _smooth_probability(
                        count - 1, total - 1, _SMOOTHING_WEIGHTS[index], probabilities[t]
                    )
                    log_likelihoods[index] += count * math.log(probability)
        weight = _SMOOTHING_WEIGHTS[log_likelihoods.argmax()]

        for t in range(step_count):
            if history_lengths[t] >= k:
                count = ngram_counts[contexts[t - k] * SYMBOL_COUNT + sequence[t]]
                total = context_totals[contexts[t - k]]
                probabilities[t] = _smooth_probability(
                    count - is_training[t], total - is_training[t], weight, probabilities[t]
                )
            table[k, t] = max(probabilities[t], 1e-37)
        _, _, contexts, context_count = count_ngrams(
            contexts, context_count, sequence[k:], alphabet_size, k == order
        )
    return table


@njit_cached(nogil=True, error_model="numpy")
def _smooth_probability(count: int, total: int, prior_weight: float, prior: float) -> float:
    return (count + prior_weight * prior) / (total + prior_weight)


def _compute_entropy(counts: NDArray[np.int32]) -> float:
    """Return the conditional entropy of next-symbol `counts` [contexts, symbols], in bits."""
    contexts, next_symbols = counts.nonzero()
    ngram_counts = counts[contexts, next_symbols]
    return np.average(np.log2(counts.sum(1)[contexts] / ngram_counts), weights=ngram_counts)


def _validate_symbols(values: ArrayLike) -> Tensor:
    """Return `values` as uint8 symbols [games, steps]."""
    symbols = to_tensor(values)
    require(
        symbols.ndim == 2 and symbols.numel(),
        f"symbols must be [games, steps], got {list(symbols.shape)}",
    )
    is_valid = (symbols >= 0) & (symbols < SYMBOL_COUNT) & (symbols % 1 == 0)
    if not is_valid.all():
        raise InputError(
            f"symbols must be integers from 0 to {SYMBOL_COUNT - 1}, "
            f"got {symbols[~is_valid][0].item():g}; convert radians with to_symbols"
        )
    return symbols.byte()


def _tabulate_by_order(
    estimate: Callable[[NDArray[np.uint8]], list[float]], symbols: Tensor, order: int
) -> Tensor:
    """Apply `estimate` to each row of `symbols`, and pad the results with NaN to [games, order + 1]."""
    check_range("order", order, 0, MAX_ORDER)
    table = np.full((len(symbols), order + 1), np.nan)
    sequences = symbols.cpu().contiguous().numpy()
    estimates = parallel_map(estimate, sequences, sequences.size > _MIN_SYMBOLS_FOR_THREADS)
    for row, entropies in zip(table, estimates, strict=True):
        row[: len(entropies)] = entropies
    return torch.from_numpy(table).to(symbols.device)
