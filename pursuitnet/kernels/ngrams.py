"""N-gram counts of one symbol sequence, computed one order at a time.

Only the contexts that occur get an ID, so memory is proportional to the sequence length at any order.
"""

import numpy as np
from numpy.typing import NDArray

from pursuitnet.kernels.jit import njit_cached


@njit_cached(nogil=True)
def count_ngrams(
    contexts: NDArray[np.int32],
    context_count: int,
    symbols: NDArray[np.integer],
    alphabet_size: int,
    is_last: bool,
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32], int]:
    """Count the n-grams of one order, and derive the contexts of the next order.

    An n-gram's index is `context * alphabet_size + symbol`.

    Args:
        contexts: The ID of the context that precedes each symbol, in [0, context_count).
        context_count: The number of distinct contexts.
        symbols: The sequence, with values in [0, alphabet_size).
        alphabet_size: The number of distinct symbols.
        is_last: Whether this is the highest order. If true, only the counts are valid.

    Returns:
        Each n-gram's count, [context_count * alphabet_size]; each n-gram's context ID in the next
        order, or -1 if it has none; and the next order's `contexts` and `context_count`, which
        correspond to `symbols[1:]`.
    """
    counts = np.zeros(context_count * alphabet_size, np.int32)
    next_contexts = np.empty_like(contexts[1:])  # n-gram indices, until they are mapped to IDs
    next_context_count = 0
    for index in range(len(next_contexts)):
        next_contexts[index] = contexts[index] * alphabet_size + symbols[index]
    for index in range(len(next_contexts)):
        counts[np.uint64(next_contexts[index])] += 1
    context_ids = np.empty(0 if is_last else len(counts), np.int32)
    for ngram in range(len(context_ids)):  # branchless: random symbols would cause mispredictions
        occurs = counts[ngram] > 0
        next_context_count += occurs
        context_ids[ngram] = occurs * next_context_count - 1
    for index in range(0 if is_last else len(next_contexts)):
        next_contexts[index] = context_ids[np.uint64(next_contexts[index])]
    # The final n-gram is counted after IDs are assigned: no symbol follows it, so it is not a context.
    counts[contexts[-1] * alphabet_size + symbols[-1]] += 1
    return counts, context_ids, next_contexts, next_context_count


@njit_cached(nogil=True)
def concatenate_arrays(arrays: list[NDArray[np.int32]]) -> NDArray[np.int32]:
    """Concatenate one-dimensional `arrays`. Numba's `np.concatenate` does not accept a list."""
    total_length = 0
    for array in arrays:
        total_length += len(array)
    result = np.empty(total_length, np.int32)
    offset = 0
    for array in arrays:
        for index in range(len(array)):
            result[np.uint64(offset + index)] = array[index]
        offset += len(array)
    return result
