"""Capture and replay of CUDA graphs, which remove the launch overhead of small operations.

A replay runs no Python. It repeats the captured operations on the same memory, and would silently
ignore any state that is kept in Python. So only code that is marked graph-safe is captured.
"""

import gc
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count, repeat

import torch
from torch import Tensor

Tensors = Sequence[Tensor]
_STEPS_PER_GRAPH = 20  # enough to amortise copying a graph's arguments, and fast to capture
_MARKER_ATTRIBUTE = "_graph_safe_id"


def mark_graph_safe[F](function: F, *dependencies: object) -> F:
    """Mark `function` as safe to capture, if all of `dependencies` are marked, and return it.

    Every call of a graph-safe function runs the same operations on the same shapes, draws no random
    numbers, reads no value on the host, and changes state only in place. The marker belongs to the
    function object, so a user's wrapper or override does not inherit it.
    """
    if is_graph_safe(*dependencies):
        # `functools.wraps` copies attributes, so a boolean marker would pass to wrappers.
        vars(function)[_MARKER_ATTRIBUTE] = id(function)
    return function


def is_graph_safe(*functions: object) -> bool:
    """Return whether `mark_graph_safe` marked all of `functions`, which may be bound methods."""
    unbound = (getattr(function, "__func__", function) for function in functions)
    return all(getattr(function, _MARKER_ATTRIBUTE, None) == id(function) for function in unbound)


def supports_cuda_graphs(device: torch.device) -> bool:
    """Return whether operations on `device` can be captured in a graph."""
    return device.type == "cuda"


class CudaGraphFunction:
    """A wrapper that runs a graph-safe `function` of tensors as a CUDA graph.

    The first call is a warm-up, the second captures the graph, and every call from the second on
    replays it. On other devices, each call runs `function` directly.
    """

    def __init__(self, function: Callable[..., Tensors]) -> None:
        self._function = function
        self._is_warmed_up = False
        self._replay: Callable[[], None] | None = None

    def __call__(self, *inputs: Tensor) -> Tensors:
        device = inputs[0].device
        if not supports_cuda_graphs(device):
            return self._function(*inputs)
        if not self._is_warmed_up:
            self._is_warmed_up = True
            return _run_warmup(partial(self._function, *inputs), device)
        if self._replay is None:
            self._static_inputs = [tensor.clone() for tensor in inputs]
            bound_function = partial(self._function, *self._static_inputs)
            self._replay, self._static_outputs = _capture_graph(bound_function, device)
        for static_input, tensor in zip(self._static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        self._replay()
        return [output if output is None else output.clone() for output in self._static_outputs]


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _run_warmup(function: Callable[[], Tensors], device: torch.device) -> Tensors:
    """Call `function` on the capture stream: libraries' lazy initialisation cannot be captured."""
    main_stream = torch.cuda.current_stream(device)
    capture_stream = _get_capture_stream(device)
    capture_stream.wait_stream(main_stream)
    with torch.cuda.stream(capture_stream):
        outputs = function()
    main_stream.wait_stream(capture_stream)
    return outputs


def _capture_graph(
    function: Callable[[], Tensors], device: torch.device
) -> tuple[Callable[[], None], Tensors]:
    """Return the graph's replay function and its output tensors, which are unset until a replay."""
    graph = torch.cuda.CUDAGraph()
    was_gc_enabled = gc.isenabled()
    gc.disable()  # freeing an older graph during the capture would invalidate it
    # Freeing any graph also frees its stream's cuBLAS workspace, so each graph gets its own.
    torch._C._cuda_clearCublasWorkspaces()
    try:
        with torch.cuda.device(device), torch.cuda.graph(graph, stream=_get_capture_stream(device)):
            return graph.replay, function()
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if was_gc_enabled:
            gc.enable()


def create_row_iterator(series: Tensor) -> Callable[[], Tensor]:
    """Return a graph-safe function whose successive calls return `series[0]`, `series[1]`, ..."""
    if not supports_cuda_graphs(series.device):
        # Creating all the views at once would trigger garbage collections.
        return map(series.select, repeat(0), count()).__next__
    row_index = torch.full((1,), -1, device=series.device)
    return lambda: series.index_select(0, row_index.add_(1))[0]


def scan(
    step: Callable[..., tuple[Tensors, Tensors]], state: Tensors, steps: int, replay: bool
) -> tuple[Tensors, Tensors]:
    """Repeat `state, outputs = step(*state)` and stack the outputs, like `jax.lax.scan`.

    Args:
        step: The function to repeat. Each of its outputs is [batch, ...].
        state: The initial state.
        steps: The number of calls.
        replay: Whether to run blocks of steps as a CUDA graph. If true, `step` must be graph-safe.

    Returns:
        The final state, and each output stacked as [batch, steps, ...].
    """
    state_size = len(state)

    def run_block(step_count: int, *initial_state: Tensor) -> Tensors:
        block_state: Tensors = initial_state
        step_outputs = []
        for _ in range(step_count):
            block_state, outputs = step(*block_state)
            step_outputs.append(outputs)
        stacked = [torch.stack(series, 1) for series in zip(*step_outputs, strict=True)]
        return [*block_state, *stacked]

    run_graph = CudaGraphFunction(partial(run_block, _STEPS_PER_GRAPH))
    block_outputs = []
    for remaining_steps in range(steps, 0, -_STEPS_PER_GRAPH):
        if replay and remaining_steps >= _STEPS_PER_GRAPH:
            results = run_graph(*state)
        else:
            results = run_block(min(remaining_steps, _STEPS_PER_GRAPH), *state)
        state = results[:state_size]
        block_outputs.append(results[state_size:])
    return state, [torch.cat(series, 1) for series in zip(*block_outputs, strict=True)]
