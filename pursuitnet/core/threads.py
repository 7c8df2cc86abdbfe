"""The thread budget. It equals torch's thread count, but the kernels use it and torch does not.

Torch's own threads gain little on small operations, spin while they wait, stall on a busy machine,
and change the order of sums.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_budget: ContextVar[int | None] = ContextVar("budget", default=None)


def get_thread_budget() -> int:
    """Return the number of threads that a kernel may use."""
    return _budget.get() or torch.get_num_threads()


def set_thread_budget(thread_count: int) -> None:
    """Set the number of threads for torch and for the kernels."""
    _budget.set(None)
    torch.set_num_threads(thread_count)


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Limit torch to one thread within a block, without changing `get_thread_budget()`."""
    previous_count = torch.get_num_threads()
    token = _budget.set(get_thread_budget())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
        _budget.reset(token)
