"""Learning pursuit, stealth and evasion."""

from typing import TYPE_CHECKING

from pursuitnet.core import InputError, create_lazy_getattr

if TYPE_CHECKING:
    from pursuitnet.api import evaluate_tracks, load, make_stimuli, open_run, train

__version__ = "0.3.0"
__all__ = ["InputError", "evaluate_tracks", "load", "make_stimuli", "open_run", "train"]
__getattr__ = create_lazy_getattr(
    __name__, {"api": ["evaluate_tracks", "load", "make_stimuli", "open_run", "train"]}
)
