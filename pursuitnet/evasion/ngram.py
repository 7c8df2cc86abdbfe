"""The pursuer's n-gram model of each evader's symbols."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pursuitnet.core.geometry import to_unit_complex
from pursuitnet.evasion.device_ngram import MAX_TRANSITIONS, build_automaton
from pursuitnet.evasion.rules import Senses
from pursuitnet.evasion.symbols import quantize_turn
from pursuitnet.kernels.jit import njit_cached, parallel_map
from pursuitnet.kernels.ngrams import concatenate_arrays, count_ngrams
from pursuitnet.kernels.scalars import count_at_most, draw_uniform, jit_compatible

_GAMES_PER_CHUNK = 25
_MIN_TURNS_FOR_THREADS = 200_000

Int32Array = NDArray[np.int32]
_ModelArrays = tuple[Int32Array, Int32Array, Int32Array, NDArray[np.int64]]


class NGramModel(NamedTuple):
    """The frozen n-gram models of a batch of games, stored as one finite automaton.

    A state is the longest suffix of the history, up to the order, that occurred as a context, so
    the transitions include the back-off. Contexts of the maximum length are most of the states.
    They have the same transitions as their suffixes, and share those rows.

    Attributes:
        transitions: The flattened rows of the next state for each symbol.
        row_offsets: The index in `transitions` of each state's row [states].
        predictions: Each state's most frequent symbol [states]; if `sampled`, its cumulative count
            of each symbol [states * symbol_count].
        directions: The complex unit vector of each sector [symbol_count].
        symbol_count: The number of symbols.
        compass: Whether symbols are changes in the quantised heading; see `quantize_turn`.
        sampled: Whether predictions are sampled from the counts.
    """

    transitions: Tensor
    row_offsets: Tensor
    predictions: Tensor
    directions: Tensor
    symbol_count: int
    compass: bool
    sampled: bool


@jit_compatible
def advance_state(model: NGramModel, state: Tensor, symbol: Tensor) -> Tensor:
    """Return the state that follows `state` after `symbol`."""
    return model.transitions[model.row_offsets[state] + symbol]


@jit_compatible
def observe_turn(model: NGramModel, state: Tensor, senses: Senses) -> Tensor:
    """Return the state that follows `state` after the evader's last turn."""
    symbol = quantize_turn(senses.turn, senses.course, model.symbol_count, model.compass)
    return advance_state(model, state, symbol)


@jit_compatible
def predict_step(
    model: NGramModel, state: Tensor, sector: Tensor, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Predict one symbol, and return the next `state` and `sector`.

    `sector` is the predicted heading, in sectors to the left of the evader's current heading.
    """
    symbol_count = model.symbol_count
    if model.sampled:
        total_count = model.predictions[(state + 1) * symbol_count - 1]
        threshold = draw_uniform(generator, state) * total_count
        symbol = count_at_most(model.predictions, state * symbol_count, symbol_count - 1, threshold)
    else:
        symbol = model.predictions[state]
    sector = sector + symbol
    next_state = advance_state(model, state, symbol)
    return next_state, sector - symbol_count * (sector >= symbol_count)


def fit_ngram_model(
    warmup: Tensor, orders: Sequence[int], symbol_count: int, *, compass: bool, sampled: bool
) -> tuple[NGramModel, Tensor]:
    """Fit a model to each game's turns. Counting runs on the CPU if `orders` differ.

    Args:
        warmup: The turns [games, steps], in radians.
        orders: The order of each game's model.
        symbol_count: See `NGramModel`, as for `compass` and `sampled`.

    Returns:
        The model, and each game's state [games], on the device of `warmup`. The state excludes the
        last turn, which the initial `Senses` supply.

    Raises:
        MemoryError: The number of transitions exceeds the range of int32.
    """
    if warmup.is_cuda and len(set(orders)) == 1:
        *tables, states = build_automaton(warmup, orders[0], symbol_count, compass, sampled)
    else:
        arrays = _fit_on_cpu(warmup.detach().cpu().numpy(), orders, symbol_count, compass, sampled)
        *tables, states = (torch.from_numpy(array).to(warmup.device) for array in arrays)
    transitions, row_offsets, predictions = tables
    sectors = torch.arange(symbol_count, device=warmup.device).double()
    directions = to_unit_complex(math.tau / symbol_count * sectors)
    model = NGramModel(
        transitions, row_offsets, predictions, directions, symbol_count, compass, sampled
    )
    return model, states


def _fit_on_cpu(
    turns: NDArray[np.floating],
    orders: Sequence[int],
    symbol_count: int,
    compass: bool,
    sampled: bool,
) -> list[NDArray[np.integer]]:
    """Return the results of `_build_automaton` for all games, which are fitted in chunks."""
    order_array = np.array(orders)

    def fit_chunk(start: int) -> _ModelArrays:
        games = slice(start, start + _GAMES_PER_CHUNK)
        symbols = _quantize_warmups(np.ascontiguousarray(turns[games]), symbol_count, compass)
        return _build_automaton(symbols, order_array[games], symbol_count, sampled)

    chunk_starts = range(0, len(turns), _GAMES_PER_CHUNK)
    chunks = parallel_map(fit_chunk, chunk_starts, turns.size > _MIN_TURNS_FOR_THREADS)
    state_count = sum(len(row_offsets) for _, row_offsets, _, _ in chunks)
    if symbol_count * state_count >= MAX_TRANSITIONS:
        raise MemoryError(
            f"order {max(orders)} gives too many contexts ({state_count:,}): lower the order"
        )
    first_state = 0
    transition_count = 0
    for chunk_transitions, chunk_row_offsets, _, chunk_states in chunks:
        chunk_transitions += first_state
        chunk_states += first_state
        chunk_row_offsets += transition_count
        first_state += len(chunk_row_offsets)
        transition_count += len(chunk_transitions)
    return [np.concatenate(arrays) for arrays in zip(*chunks, strict=True)]


@njit_cached(nogil=True, error_model="numpy")
def _quantize_warmups(
    warmups: NDArray[np.floating], symbol_count: int, compass: bool
) -> NDArray[np.uint8]:
    """Quantise turns [games, steps]. A warm-up ends at heading 0, the game's initial heading."""
    all_symbols = np.empty(warmups.shape, np.uint8)
    for game in range(len(warmups)):
        turns = warmups[game]
        symbols = all_symbols[game]
        angle = 0.0
        if compass:
            for t in range(len(turns) - 1, -1, -1):
                turn = np.float64(turns[t])
                symbols[t] = quantize_turn(turn, angle, symbol_count, True)  # type: ignore[arg-type]
                angle -= turns[t]
        else:
            for t in range(len(turns)):
                turn = np.float64(turns[t])
                symbols[t] = quantize_turn(turn, angle, symbol_count, False)  # type: ignore[arg-type]
    return all_symbols


@njit_cached(nogil=True)
def _build_automaton(
    warmups: NDArray[np.uint8], orders: NDArray[np.int64], symbol_count: int, sampled: bool
) -> _ModelArrays:
    """Return the transitions, row offsets, predictions and initial states of a chunk of games.

    `warmups` has each game's symbols, [games, steps].
    """
    transitions = [np.empty(0, np.int32)]
    row_offsets = [np.empty(0, np.int32)]
    predictions = [np.empty(0, np.int32)]
    states = np.empty(len(warmups), np.int64)
    first_state: Any = np.int64(0)  # for a literal, Numba would compile each callee twice
    transition_count = 0
    for game in range(len(warmups)):
        symbols = warmups[game]
        contexts = np.zeros(len(symbols), np.int32)
        context_count: Any = np.int64(1)
        # `table` holds the previous order's transitions. Initially, all lead to the order-0 state.
        table = np.full(symbol_count, first_state, np.int32)
        suffix_offsets = np.zeros(1, np.int32)
        max_order = min(orders[game], len(symbols) - 1)
        for order in range(max_order + 1):
            transitions.append(table)
            transition_count += len(table)
            states[game] = first_state + contexts[-1]
            counts, context_ids, contexts, next_context_count = count_ngrams(
                contexts, context_count, symbols[order:], symbol_count, order == max_order
            )
            predictions.append(_compute_predictions(counts, symbol_count, sampled))
            if order == max_order:
                table_offset = transition_count - len(table)
                row_offsets.append((table_offset + suffix_offsets).astype(np.int32))
            else:
                new_offsets = transition_count + symbol_count * np.arange(context_count)
                row_offsets.append(new_offsets.astype(np.int32))
                table, suffix_offsets = _extend_transitions(
                    table,
                    suffix_offsets,
                    context_ids,
                    first_state,
                    next_context_count,
                    symbol_count,
                )
            first_state += context_count
            context_count = next_context_count
    return (
        concatenate_arrays(transitions),
        concatenate_arrays(row_offsets),
        concatenate_arrays(predictions),
        states,
    )


@njit_cached(nogil=True)
def _extend_transitions(
    previous_table: Int32Array,
    suffix_offsets: Int32Array,
    context_ids: Int32Array,
    first_state: int,
    next_context_count: int,
    symbol_count: int,
) -> tuple[Int32Array, Int32Array]:
    """Return one order's transitions, and the next order's `suffix_offsets`.

    Args:
        previous_table: The previous order's transitions.
        suffix_offsets: For each context, the offset of its suffix's row in `previous_table`.
        context_ids: For each n-gram, its index as a context of the next order, or -1.
        first_state: The index of this order's first state.
        next_context_count: The number of contexts of the next order.
        symbol_count: The number of symbols.
    """
    table = np.empty(len(context_ids), np.int32)
    # The extra element receives the writes at index -1, for n-grams that are not contexts.
    next_suffix_offsets = np.empty(next_context_count + 1, np.int32)
    next_first_state = first_state + len(suffix_offsets)
    for context in range(len(suffix_offsets)):
        for symbol in range(symbol_count):
            ngram = np.uint64(context * symbol_count + symbol)
            context_id = context_ids[ngram]
            backoff_state = previous_table[np.uint64(suffix_offsets[context] + symbol)]
            table[ngram] = next_first_state + context_id if context_id >= 0 else backoff_state
            # A suffix of a context is a context, so the next order backs off to this order.
            next_suffix_offsets[context_id] = (backoff_state - first_state) * symbol_count
    return table, next_suffix_offsets[:-1]


@njit_cached(nogil=True)
def _compute_predictions(counts: Int32Array, symbol_count: int, sampled: bool) -> Int32Array:
    """Return each state's most frequent symbol or, if `sampled`, `counts` accumulated in place."""
    most_frequent = np.zeros(len(counts) // symbol_count, np.int32)
    for state in range(len(most_frequent)):
        row_offset = state * symbol_count
        best_key = 0  # packs the count and the symbol, so that the lowest symbol wins a tie
        for symbol in range(symbol_count):
            count = counts[np.uint64(row_offset + symbol)]
            best_key = max(best_key, (count + 1) * 256 - 1 - symbol)
            if sampled and symbol:
                counts[row_offset + symbol] += counts[row_offset + symbol - 1]
        most_frequent[state] = 255 - best_key % 256
    return counts if sampled else most_frequent
