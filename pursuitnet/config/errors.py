"""One-line messages for errors that the user can correct. Other errors keep their traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from pursuitnet.core import InputError


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation, on any device."""
    is_cpu_allocation = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return is_cpu_allocation or isinstance(error, MemoryError | torch.OutOfMemoryError)


def _is_slurm_error(error: BaseException) -> bool:
    return type(error).__module__.startswith("submitit.")  # an optional dependency


def format_error(error: BaseException) -> str:
    """Return one line that names the cause of `error` and, where it is known, the remedy."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    summary = lines[0] if lines else type(error).__name__
    cause = error.__cause__
    if isinstance(error, InputError):
        return " ".join(lines)
    if _is_slurm_error(error):
        return f"the Slurm job failed: {' '.join(lines)}"
    if is_out_of_memory(error):
        return f"there is not enough memory for this job: {summary}"
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"there is no {group} {name!r}; choose from {', '.join(error.options or [])}"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key}= is needed"
    if isinstance(error, OmegaConfBaseException):
        return f"{error.full_key}: {summary}"
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        return f"there is no setting {cause.full_key} among these choices; --help lists them"
    if isinstance(cause, OmegaConfBaseException):
        return f"{summary} ({str(cause).splitlines()[0]})"
    if isinstance(error, OverrideParseException):
        return f"{summary}: separate each KEY=VALUE, and quote a value that has = or brackets"
    # Hydra has no exception types for these two.
    if summary.startswith("Ambiguous value"):
        return f"{summary}: to sweep over its values, use train.py -m"
    if summary.startswith("Could not override"):
        return (
            f"{summary.split('.')[0]}: this task does not use it; --help lists those that it does"
        )
    return summary


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Exit with `format_error` if the block raises an error that the user can correct."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise errors instead of printing them
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        is_expected = isinstance(
            error, InputError | HydraException | OmegaConfBaseException | OSError
        )
        if is_expected or is_out_of_memory(error) or _is_slurm_error(error):
            sys.exit(f"error: {format_error(error)}")
        raise
