"""Device selection and memory checks."""

import math
from pathlib import Path

import numpy as np
import torch

from pursuitnet.core.errors import InputError, require

_MIN_CHECKED_BYTES = 2**28


def select_device(requested: str) -> torch.device:
    """Return the device for the setting `device=requested`.

    Args:
        requested: auto, cpu, cuda or cuda:N. auto is the CPU, because no measurement shows which
            work is faster on a GPU.

    Raises:
        InputError: `requested` is invalid, or names a GPU that cannot run a kernel.
    """
    device_type, _, index = requested.partition(":")
    require(
        requested in ("auto", "cpu") or (device_type == "cuda" and (index or "0").isdecimal()),
        f"device must be auto, cpu, cuda or cuda:N, got {requested}",
    )
    if requested in ("auto", "cpu"):
        return torch.device("cpu")
    device = torch.device(requested)
    error = get_cuda_error(device)
    require(not error, f"device={requested}, but {error}: use device=cpu or auto")
    return device


def get_cuda_error(device: torch.device) -> str:
    """Return why a GPU cannot run a kernel, or "" if it can. Torch also lists unusable GPUs."""
    device_count = torch.cuda.device_count()
    if (device.index or 0) >= device_count:
        return f"torch finds {device_count or 'no'} CUDA GPU"
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:
        return f"torch cannot use this CUDA GPU: {str(error).strip().splitlines()[0]}"
    return ""


def require_memory(byte_count: float, advice: str, device: torch.device | str = "cpu") -> None:
    """Check that about `byte_count` bytes of host memory can be allocated.

    Args:
        byte_count: The estimated size of the job.
        advice: The end of the error message, which names the settings to lower.
        device: A job on a GPU is not checked, because a GPU allocation fails at once.

    Raises:
        InputError: The job does not fit in memory.
    """
    if byte_count < _MIN_CHECKED_BYTES or torch.device(device).type != "cpu":
        return
    try:
        if byte_count > _get_cgroup_memory_limit():
            raise MemoryError
        np.empty(int(byte_count), np.uint8)  # reserves the pages without touching them
    except MemoryError:
        raise InputError(
            f"this job needs about {byte_count / 1e9:,.1f} GB, more memory than is available: {advice}"
        ) from None


def _get_cgroup_memory_limit() -> float:
    """Return the limit in bytes. A container or Slurm job can reserve more than it may use."""
    cgroup_file = Path("/proc/self/cgroup")
    cgroup = Path(
        cgroup_file.read_text().rpartition("::/")[2].strip() if cgroup_file.exists() else ""
    )
    limit_files = [
        Path("/sys/fs/cgroup", group, "memory.max") for group in (cgroup, *cgroup.parents)
    ]
    limits = [file.read_text().strip() for file in limit_files if file.exists()]
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)
