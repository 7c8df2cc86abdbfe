"""Worker processes, and the start-up costs of them and of commands."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import cache
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import cast

import torch

from pursuitnet.core import InputError
from pursuitnet.core.threads import get_thread_budget, set_thread_budget


@cache
def freeze_gc() -> None:
    """Exclude the libraries' objects from garbage collection, which saves over 1 s per command."""
    gc.freeze()
    # Triton's bindings would report each of their frozen objects as a leak.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())


def _preload_if_forkable() -> bool:
    """Return whether workers can be forked, and if so, load what each would otherwise load again."""
    from numba.core.registry import cpu_target

    if sys.platform != "linux" or torch.cuda.is_initialized():
        return False
    # The other threads are idle pools, which a worker replaces.
    warnings.filterwarnings("ignore", r"This process .* is multi-threaded", DeprecationWarning)
    import_module("scipy.linalg")  # Numba imports it
    cpu_target.target_context.refresh()  # as Numba does when it loads its first kernel
    gc.freeze()
    return True


def enable_forked_workers(job_count: int) -> None:
    """On Linux, make joblib fork its workers, so that they do not import torch again.

    Args:
        job_count: Joblib's `n_jobs`. It sets each worker's thread budget, because a forked worker
            does not get joblib's limit.
    """
    from joblib import effective_n_jobs
    from joblib.externals.loky.backend.context import set_start_method

    import_module("pursuitnet.reporting.plots")  # for every run's preview
    import_module("pandas")
    if _preload_if_forkable():
        warnings.filterwarnings("ignore", "`fork` start method")
        set_start_method("fork", force=True)
        _limit_child_threads(max(get_thread_budget() // effective_n_jobs(job_count), 1))


@cache
def _limit_child_threads(thread_count: int) -> None:
    os.register_at_fork(after_in_child=lambda: set_thread_budget(thread_count))


def map_in_processes[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Call `function` on each of `items` at once, in processes that share the thread budget.

    A worker gets SIGTERM if this process is interrupted or killed, so it can save before it exits.

    Raises:
        InputError: A worker was killed.
    """
    if len(items) < 2:
        return list(map(function, items))
    context = multiprocessing.get_context("fork" if _preload_if_forkable() else "spawn")
    thread_count = max(get_thread_budget() // len(items), 1)
    other_children = set(multiprocessing.active_children())
    with ProcessPoolExecutor(len(items), context, _initialize_worker, (thread_count,)) as pool:
        try:
            return list(pool.map(function, items))
        except BrokenProcessPool as error:
            raise InputError(
                "a worker process was killed, possibly for lack of memory: resume the sweep, with a "
                "lower OMP_NUM_THREADS for fewer workers"
            ) from error
        except KeyboardInterrupt:
            for worker in set(multiprocessing.active_children()) - other_children:
                worker.terminate()
            raise


def _initialize_worker(thread_count: int) -> None:
    def terminate_with_parent() -> None:
        cast(BaseProcess, multiprocessing.parent_process()).join()
        signal.raise_signal(signal.SIGTERM)

    set_thread_budget(thread_count)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=terminate_with_parent, daemon=True).start()
