"""Deferral of termination signals, so that training can save before it stops."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)
]


@contextmanager
def defer_signals() -> Iterator[list[Callable[[], None]]]:
    """Yield a list that gains a function for each signal received, which delivers that signal.

    Signals that are still in the list are delivered when the block ends. A second Ctrl-C is not
    deferred.
    """
    pending: list[Callable[[], None]] = []

    def defer_signal(number: int, frame: FrameType | None) -> None:
        if pending and number == signal.SIGINT:
            raise KeyboardInterrupt
        pending.append(partial(_deliver_signal, number, previous_handlers[number]))

    handled = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    previous_handlers = {number: signal.signal(number, defer_signal) for number in handled}
    try:
        yield pending
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    for deliver in pending:
        deliver()


def _deliver_signal(number: int, handler: object) -> None:
    """Call the original handler. A launcher's handler may requeue the job, or let it continue."""
    if callable(handler):
        handler(number, None)
    else:  # not SystemExit, which a pool's worker would survive to start its next job
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
