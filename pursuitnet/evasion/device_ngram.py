"""Construction of the n-gram automaton in torch, for a GPU. It equals `ngram`'s, up to state IDs.

Only the contexts that occur get an ID, so any order fits in memory. Sequences are [steps, games], so
that neighbouring threads count into different games' tables.
"""

from functools import cache

import torch
from torch import Tensor

from pursuitnet.evasion.symbols import quantize_turn
from pursuitnet.kernels.fusion import FusedFunction

MAX_TRANSITIONS = 2**31  # their indices are int32


def quantize_series(turns: Tensor, angles: Tensor, symbol_count: int, compass: bool) -> Tensor:
    """Return `quantize_turn` of `turns` and `angles` of any one shape, as uint8."""
    return _get_quantizer(symbol_count, compass)(turns, angles)[0]


@cache
def _get_quantizer(symbol_count: int, compass: bool) -> FusedFunction:
    return FusedFunction(
        lambda turns, angles: [quantize_turn(turns.double(), angles, symbol_count, compass).byte()],
        dynamic=True,
    )


def build_automaton(
    warmup: Tensor, order: int, symbol_count: int, compass: bool, sampled: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the transitions, row offsets, predictions and initial states; see `fit_ngram_model`.

    Raises:
        MemoryError: The number of transitions exceeds the range of int32.
    """
    symbols = _quantize_warmup(warmup, symbol_count, compass)
    step_count, game_count = symbols.shape
    max_order = min(order, step_count - 1)

    def create_range(count: int) -> Tensor:
        return torch.arange(count, dtype=torch.int32, device=warmup.device)

    contexts = create_range(game_count).expand(step_count, -1)
    # `table` holds the previous order's transitions. Initially, all lead to the order-0 states.
    table = create_range(game_count)[:, None].expand(-1, symbol_count)
    suffix_rows = create_range(game_count)  # of each context's suffix, in `table`
    tables = [table]
    row_offsets = []
    predictions = []
    first_state = 0
    for context_length in range(max_order + 1):
        context_count = len(suffix_rows)
        next_first_state = first_state + context_count
        if symbol_count * (next_first_state + game_count) >= MAX_TRANSITIONS:
            raise MemoryError(f"order {order} gives too many contexts: lower the order")
        ngrams = torch.add(symbols[context_length:], contexts, alpha=symbol_count)
        counts = _count_values(ngrams[:-1], context_count * symbol_count)
        is_context = counts > 0  # no symbol follows the final n-gram, so it is not a context
        counts += _count_values(ngrams[-1], len(counts))
        predictions.append(_compute_predictions(counts.view(-1, symbol_count), sampled))
        row_count = sum(map(len, tables))
        if context_length == max_order:
            row_offsets.append((row_count - len(table) + suffix_rows) * symbol_count)
            break
        row_offsets.append((row_count + create_range(context_count)) * symbol_count)
        context_ids = is_context.cumsum(0, dtype=torch.int32) - 1
        backoff_states = table.index_select(0, suffix_rows).flatten()
        table = torch.where(is_context, next_first_state + context_ids, backoff_states)
        table = table.view(-1, symbol_count)
        tables.append(table)
        # A suffix of a context is a context, so the next order backs off to this order.
        suffix_rows = backoff_states[is_context] - first_state
        contexts = context_ids.index_select(0, ngrams[:-1].flatten()).view(-1, game_count)
        first_state = next_first_state
    states = first_state + contexts[-1].long()
    return torch.cat(tables).flatten(), torch.cat(row_offsets), torch.cat(predictions), states


def _quantize_warmup(warmup: Tensor, symbol_count: int, compass: bool) -> Tensor:
    """Return symbols [steps, games]. The warm-up ends at heading 0, the game's initial heading."""
    turns = warmup.detach().T
    angles = turns
    if compass:
        later_turns = torch.cat([torch.zeros_like(turns[:1]), turns[1:].flip(0)])
        angles = -later_turns.double().cumsum(0).flip(0)
    return quantize_series(turns, angles, symbol_count, compass).contiguous()


def _count_values(values: Tensor, size: int) -> Tensor:
    """Return the number [size] of times that each value occurs. Integer atomics are exact."""
    ones = values.new_ones(1).expand(values.numel())
    return values.new_zeros(size).index_add_(0, values.flatten(), ones)


def _compute_predictions(counts: Tensor, sampled: bool) -> Tensor:
    """Return `NGramModel.predictions` for `counts` [states, symbols]. The lowest symbol wins a tie."""
    if sampled:
        return counts.cumsum(1, dtype=torch.int32).flatten()
    return counts.argmax(1).int()
