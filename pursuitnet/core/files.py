"""Atomic replacement of files."""

import os
import time
from contextlib import suppress
from pathlib import Path

REPORT_MANIFEST = ".files.json"  # marks a report's directory, and lists the report's files


def replace_file(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a crash leaves either the old file or the new one.

    Raises:
        OSError: The write failed. The error names `path`, and the old file is intact.
    """
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _rename_with_retries(temporary_path, path)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error


def _rename_with_retries(source: Path, target: Path) -> None:
    """Retry for 5 s, because Windows cannot replace a file that another process has open."""
    for _ in range(50):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.1)
    source.replace(target)
