"""Versioned files of tensors."""

import io
import zipfile
from pathlib import Path

import torch

from pursuitnet.core import InputError, State, require
from pursuitnet.core.files import replace_file

FORMAT_VERSION = 3


def save_checkpoint(path: Path, state: State) -> None:
    """Replace `path` atomically with `state` and the format version."""
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **state}, buffer)
    replace_file(path, buffer.getvalue())


def load_checkpoint(path: Path) -> State:
    """Load a checkpoint onto the CPU, without running any code from the file.

    Raises:
        InputError: The file is missing or damaged, or has a newer format.
    """
    require(path.is_file(), f"{path} does not exist")
    content = io.BytesIO(path.read_bytes())
    try:
        # torch.load skips the archive's checksums, so it would load a flipped bit as a weight.
        is_intact = zipfile.ZipFile(content).testzip() is None
        content.seek(0)
        state: State = torch.load(content, map_location="cpu", weights_only=True)
        version = int(state.pop("format_version"))
    except Exception as error:
        raise InputError(f"{path} is damaged or is not a pursuitnet checkpoint") from error
    require(is_intact, f"{path} is damaged: a checksum does not match")
    require(
        version <= FORMAT_VERSION,
        f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: "
        "upgrade pursuitnet",
    )
    return state
