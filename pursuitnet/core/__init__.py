"""Utilities that every package uses: errors, bounds, seeds, devices, threads and logging."""

from pursuitnet.core.attributes import get_display_name, get_own_attribute
from pursuitnet.core.bounds import Range, check_arguments, check_fields, check_range
from pursuitnet.core.devices import require_memory, select_device
from pursuitnet.core.errors import InputError, require
from pursuitnet.core.lazy import create_lazy_getattr
from pursuitnet.core.log import log, show_progress
from pursuitnet.core.seeds import (
    create_generator,
    create_run_generator,
    derive_seed,
    draw_random,
    seed_global_rng,
    split_generator,
)
from pursuitnet.core.state import ExternalInput, State, Stateful
from pursuitnet.core.threads import get_thread_budget, limit_torch_threads

__all__ = [
    "ExternalInput",
    "InputError",
    "Range",
    "State",
    "Stateful",
    "check_arguments",
    "check_fields",
    "check_range",
    "create_generator",
    "create_lazy_getattr",
    "create_run_generator",
    "derive_seed",
    "draw_random",
    "get_display_name",
    "get_own_attribute",
    "get_thread_budget",
    "limit_torch_threads",
    "log",
    "require",
    "require_memory",
    "seed_global_rng",
    "select_device",
    "show_progress",
    "split_generator",
]
