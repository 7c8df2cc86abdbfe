"""Games of blind evaders on a GPU: the rules in `rules` and `players`, fused and replayed.

A blind evader's turns do not depend on the pursuer. So the model's state at every step, and the
path that it predicts, are computed for all steps at once. Only the chase itself is sequential.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial

import torch
from torch import Tensor

from pursuitnet.evasion.device_ngram import quantize_series
from pursuitnet.evasion.ngram import advance_state, predict_step
from pursuitnet.evasion.players import (
    EvaderPolicy,
    InterceptionPlan,
    Interceptor,
    PursuerPolicy,
    blend_with_straight_path,
    compute_interception_target,
    get_direct_target,
)
from pursuitnet.evasion.rules import Physics, Senses, clamp_turn, step_game
from pursuitnet.kernels import fusion
from pursuitnet.kernels.complex_pairs import ComplexPair, ComplexPairMode
from pursuitnet.kernels.fusion import FusedFunction
from pursuitnet.kernels.graphs import CudaGraphFunction, Tensors

_STEPS_PER_GRAPH = 50
_STATE_SIZE = 8  # real tensors in `Senses`
# Sums of up to 1000 multiples of this are exact, so they do not depend on the order of addition.
_DIRECTION_QUANTUM = 2.0**-42


def can_fuse(evader: Tensor | EvaderPolicy, pursuer: PursuerPolicy, device: torch.device) -> bool:
    """Return whether `play_fused` supports both players on `device`. It supports no subclass."""
    is_deterministic_interceptor = type(pursuer) is Interceptor and not pursuer.plan.model.sampled
    return (
        isinstance(evader, Tensor)
        and (pursuer is get_direct_target or is_deterministic_interceptor)
        and fusion.supports_triton(device)
    )


@torch.inference_mode()
def play_fused(
    turns: Tensor, pursuer: PursuerPolicy, senses: Senses, physics: Physics
) -> tuple[Tensor, Tensor]:
    """Play as `play_steps` does, and return the turns and the offsets, both [games, steps]."""
    step_turns = turns.T.double().contiguous()
    clamped_turns = clamp_turn(step_turns, physics.evader_max_turn)
    plan = pursuer.plan if isinstance(pursuer, Interceptor) else None
    if plan:
        states = _compute_states(plan, senses, clamped_turns)
        visited_states, path_indices = states.unique(return_inverse=True)
        sectors = _predict_sectors(plan, visited_states)
        directions = torch.view_as_real(plan.model.directions).T / _DIRECTION_QUANTUM
        directions = directions.round().contiguous() * _DIRECTION_QUANTUM
        parameters = (directions, plan.horizon, plan.prediction_weight, plan.fallback_distance)
    state = [part for field in senses for part in _split_complex(field)]
    offsets = []
    for start in range(0, len(step_turns), _STEPS_PER_GRAPH):
        block = slice(start, start + _STEPS_PER_GRAPH)
        inputs = [torch.stack(state), step_turns[block]]
        if plan:
            inputs += [sectors[path_indices[block]], *parameters]
        shapes = tuple((tensor.device, tensor.shape) for tensor in inputs)
        play_block = _get_block_graph(physics, plan and (plan.max_horizon, plan.speed), shapes)
        final_state, block_offsets = play_block(*inputs)
        state = list(final_state)
        offsets.append(block_offsets)
    return clamped_turns.T, torch.cat(offsets).T


def _split_complex(values: Tensor | ComplexPair) -> list[Tensor]:
    is_complex = isinstance(values, ComplexPair) or values.is_complex()
    return [values.real, values.imag] if is_complex else [values.real]


def _compute_states(plan: InterceptionPlan, senses: Senses, turns: Tensor) -> Tensor:
    """Return the model's state [steps, games] at each of `turns`, and update `plan.state`.

    All steps are iterated together until none changes. A state depends only on the last few
    symbols, so that takes about as many iterations as the model's order.
    """
    model = plan.model
    observed_turns = torch.cat([senses.turn[None], turns[:-1]])
    angles = torch.cat([senses.course[None], turns[:-1]]).cumsum(0)
    symbols = quantize_series(observed_turns, angles, model.symbol_count, model.compass)
    initial_state = plan.state.int()[None]
    states = initial_state.expand_as(symbols)
    while True:
        previous = states
        states = advance_state(model, torch.cat([initial_state, previous[:-1]]), symbols)
        if states.equal(previous):
            plan.state.copy_(states[-1])
            return states


def _predict_sectors(plan: InterceptionPlan, states: Tensor) -> Tensor:
    """Return the sector [states, max_horizon] of each predicted step from `states`, as uint8."""
    sectors = torch.zeros_like(states)
    columns = []
    for _ in range(plan.max_horizon):
        states, sectors = predict_step(plan.model, states, sectors, None)
        columns.append(sectors.byte())
    return torch.stack(columns, 1)


@lru_cache(16)
def _get_block_graph(
    physics: Physics, interception: tuple[int, float] | None, shapes: object
) -> Callable[..., Tensors]:
    """Return a CUDA graph that plays a block of steps. `shapes` is only a key of the cache."""
    play_step = _get_fused_step(physics, interception)

    def play_block(state: Tensor, turns: Tensor, *plan_inputs: Tensor) -> Tensors:
        fields = [field.clone() for field in state]  # as aligned as the later steps' inputs
        offsets = []
        for step, turn in enumerate(turns):
            step_inputs = [plan_inputs[0][step], *plan_inputs[1:]] if plan_inputs else []
            fields = list(play_step(*fields, turn, *step_inputs))
            offsets.append(fields[:2])
        real, imag = (torch.stack(series) for series in zip(*offsets, strict=True))
        return [torch.stack(fields), torch.complex(real, imag)]

    return CudaGraphFunction(play_block)


@cache
def _get_fused_step(physics: Physics, interception: tuple[int, float] | None) -> FusedFunction:
    """`interception` is the plan's maximum horizon and speed, or None for direct pursuit."""
    return FusedFunction(partial(_play_step, physics, interception), dynamic=True)


def _play_step(
    physics: Physics, interception: tuple[int, float] | None, *inputs: Tensor
) -> Tensors:
    """Map the real parts of `Senses`, a turn and any plan's inputs to those of the next `Senses`."""
    with ComplexPairMode():
        vectors = (torch.complex(*inputs[index : index + 2]) for index in (0, 2, 4))
        senses = Senses(*vectors, *inputs[6:_STATE_SIZE])
        turn, *plan_inputs = inputs[_STATE_SIZE:]
        if interception:
            max_horizon, speed = interception
            sectors, directions, horizon, prediction_weight, fallback_distance = plan_inputs
            path = torch.complex(directions[0], directions[1])[sectors.T.long()].cumsum(0)
            steps = torch.arange(1, max_horizon + 1, device=turn.device)[:, None]
            path = blend_with_straight_path(path, steps, prediction_weight)
            target = compute_interception_target(path, senses, horizon, fallback_distance, speed)
        else:
            target = get_direct_target(senses)
        senses = step_game(senses, target, turn, physics)
    return [part for field in senses for part in _split_complex(field)]
