"""Errors whose messages suggest read options.

An option's key depends on the caller: `fps=` for `read_tracks`, but `prey.fps=` for recorded prey.
A message is therefore a sequence of text and `Option` parts, which is formatted on display.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pursuitnet.core import InputError


@dataclass(frozen=True)
class Option:
    """An option that a message suggests, displayed as `name=value`."""

    name: str
    value: str = ""


type Message = Sequence[str | Option]


def format_message(message: Message, option_prefix: str = "") -> str:
    """Return `message` as text, with `option_prefix` before the name of each option."""
    return "".join(
        f"{option_prefix}{part.name}={part.value}" if isinstance(part, Option) else part
        for part in message
    )


def join_messages(separator: str, messages: Iterable[Message]) -> Message:
    """Concatenate `messages`, with `separator` between them."""
    return [part for message in messages for part in (separator, *message)][1:]


class TrackError(InputError):
    """Tracks cannot be read or used.

    Attributes:
        message: The cause and the suggested options, without the path.
        path: The file that caused the error, if known.
        option_prefix: The start of each option's config key, such as "prey.".
    """

    def __init__(self, *message: str | Option, path: Path | None = None) -> None:
        super().__init__(*message)
        self.message = message
        self.path = path
        self.option_prefix = ""

    def __str__(self) -> str:
        text = format_message(self.message, self.option_prefix)
        return f"{self.path}: {text}" if self.path else text


class NoTracksError(TrackError):
    """A file has no readable tracks. In a directory, the file is skipped with a note."""
