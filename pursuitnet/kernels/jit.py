"""Numba decorators, and a thread pool for kernels that release the GIL."""

import os
import threading
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from pursuitnet.core import geometry, get_thread_budget

INLINE_OPTIONS: Any = {
    "forceinline": True,
    "error_model": "numpy",
    "_nrt": False,  # disables reference counting, and therefore allocation
}


def njit_cached[F: Callable[..., object]](**options: Any) -> Callable[[F], F]:
    """Return `numba.njit(**options)` with the disk cache enabled, if a cache directory is writable.

    Numba invalidates its cache only when the function's own file changes. So the cached name includes
    a checksum of all the source files that the function may call.
    """

    def compile_function(function: F) -> F:
        checksum = _compute_source_checksum(Path(function.__code__.co_filename).parent)
        function.__qualname__ += f"_{checksum:x}"
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            return njit(**options)(function)

    return compile_function


def mark_inline[F: Callable[..., object]](function: F) -> F:
    """Register `function` to be inlined into Numba kernels, and return it. It must not allocate."""
    register_jitable(**INLINE_OPTIONS)(function)
    return function


@cache
def _compute_source_checksum(directory: Path) -> int:
    """Return the CRC-32 of the modules in `directory`, this package and `core.geometry`."""
    paths = {*directory.glob("*.py"), *Path(__file__).parent.glob("*.py"), Path(geometry.__file__)}
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(paths)))


@lru_cache(8)
def _get_thread_pool(worker_count: int, process_id: int, thread_id: int) -> ThreadPoolExecutor:
    """Return a pool that is private to one calling process and thread.

    Threads do not survive a fork, and a worker that waited for its own pool would deadlock.
    """
    return ThreadPoolExecutor(worker_count)


def parallel_map[T, R](
    function: Callable[[T], R], items: Sequence[T] | NDArray[np.generic], use_threads: bool
) -> list[R]:
    """Apply `function` to each item and return the results in order.

    Args:
        function: A function of one item. It runs in parallel only while it releases the GIL.
        items: A sequence, or an array whose rows are the items.
        use_threads: Whether to use up to `get_thread_budget()` threads. Pass false if the workload is
            too small to amortise waking them.
    """

    def map_slice(start: int, stride: int) -> list[R]:
        return list(map(function, items[start::stride]))

    thread_count = min(get_thread_budget(), len(items)) if use_threads else 1
    if thread_count < 2:
        return map_slice(0, 1)
    pool = _get_thread_pool(thread_count - 1, os.getpid(), threading.get_ident())
    futures = [pool.submit(map_slice, start, thread_count) for start in range(1, thread_count)]
    results = [map_slice(0, thread_count), *(future.result() for future in futures)]
    return [results[index % thread_count][index // thread_count] for index in range(len(items))]
