"""The package's logger and progress bars. Both are silenced through the "pursuitnet" logger."""

import logging
import sys
from collections.abc import Iterable


class _StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which notebooks and tests replace."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


log = logging.getLogger("pursuitnet")
log.addHandler(_StderrHandler())
log.setLevel(logging.INFO)
log.propagate = False


def show_progress[T](items: Iterable[T], description: str) -> Iterable[T]:
    """Wrap `items` in a progress bar, which appears if the loop takes more than 2 s."""
    from tqdm import tqdm  # the games run without it

    is_silent = not log.isEnabledFor(logging.INFO)
    return tqdm(items, description, delay=2, mininterval=1, leave=False, disable=is_silent)
