"""Parsing of column names and their units, and formatting of names for messages."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from pursuitnet.core import InputError, require
from pursuitnet.tracks.errors import Message, Option, join_messages

SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nsec", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
}
LENGTH_UNITS = {
    **dict.fromkeys(["px", "pix", "pixel", "pixels"], "px"),
    **dict.fromkeys(["um", "μm", "micron", "microns"], "µm"),
    **dict.fromkeys(["mm", "millimeter", "millimeters", "millimetre", "millimetres"], "mm"),
    **dict.fromkeys(["cm", "centimeter", "centimeters", "centimetre", "centimetres"], "cm"),
    **dict.fromkeys(["m", "meter", "meters", "metre", "metres"], "m"),
}
# Unlike `LENGTH_UNITS`, these are not recognised as the last word of a name, such as x_in.
_OTHER_LENGTH_UNITS = {
    **dict.fromkeys(["nm", "nanometer", "nanometers", "nanometre", "nanometres"], "nm"),
    **dict.fromkeys(["km", "kilometer", "kilometers", "kilometre", "kilometres"], "km"),
    **dict.fromkeys(["in", "inch", "inches"], "in"),
    **dict.fromkeys(["ft", "foot", "feet"], "ft"),
    **dict.fromkeys(["dm", "decimeter", "decimeters", "decimetre", "decimetres"], "dm"),
    **dict.fromkeys(["bl", "body length", "body lengths"], "BL"),
}
_BRACKETED_UNIT = re.compile(r"[(\[]([^)\]]*)[)\]]")
_MAX_LISTED_NAMES = 12
_MAX_SUGGESTIONS = 6


@lru_cache(4096)  # the files of a directory have the same column names
def normalize_name(name: str) -> str:
    """Return `name` in lower case, without its bracketed unit."""
    return _BRACKETED_UNIT.sub(" ", name.casefold()).strip()


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


@lru_cache(4096)
def to_key(name: str) -> str:
    """Return only the ASCII letters and digits of the normalised `name`."""
    return re.sub("[^a-z0-9]", "", normalize_name(name))


@lru_cache(4096)
def get_bracketed_unit(name: str) -> str:
    return "".join(_BRACKETED_UNIT.findall(name.casefold())).strip()


def get_last_word(text: str) -> str:
    words = split_words(text)
    return words[-1] if words else ""


def parse_length_unit(text: str) -> str:
    """Return the symbol of the unit of length in `text`, or "" if it is not one."""
    key = text.strip().casefold()
    return LENGTH_UNITS.get(key) or _OTHER_LENGTH_UNITS.get(key, "")


def get_length_unit(name: str) -> str:
    """Return the unit of a name such as `x (mm)` or `x_mm`, or "" if it has none."""
    unit = get_bracketed_unit(name)
    if unit:
        return parse_length_unit(unit)
    return LENGTH_UNITS.get(get_last_word(normalize_name(name)), "")


def get_time_unit(name: str) -> str:
    """Return the unit of a name such as `time (ms)`, `time_ms` or `timeMs`, or "" if it has none."""
    suffix = get_last_word(re.sub("^(timestamp|time)", r"\1 ", normalize_name(name)))
    return get_bracketed_unit(name) or (suffix if suffix in SECONDS_PER_UNIT else "")


def find_column(names: Sequence[str], query: str) -> int:
    """Return the index of the column that `query` gives by name, or by index from 0.

    An exact match takes precedence over one that ignores case, and then one that ignores the unit.
    """
    for normalize in (str, str.casefold, normalize_name):
        matches = [i for i, name in enumerate(names) if normalize(name) == normalize(query.strip())]
        require(len(matches) < 2, f"columns {matches} are all named {query!r}: give a column index")
        if matches:
            return matches[0]
    if query.isdecimal() and int(query) < len(names):
        return int(query)
    raise InputError(f"there is no column {query!r}; the columns are {format_names(names)}")


def format_names(names: Iterable[str]) -> str:
    """Join the distinct, non-empty `names` with commas, and abbreviate a long list."""
    distinct = [name for name in dict.fromkeys(names) if name]
    text = ", ".join(distinct[:_MAX_LISTED_NAMES])
    omitted_count = len(distinct) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def suggest_columns(names: Sequence[str], *choices: Mapping[str, int | Sequence[int]]) -> Message:
    """Return shell-quoted options that select columns, such as "`x=a y=b` or `x=c y=d`".

    Each choice maps an option's name to a column index, or to the indices of a midpoint's columns.
    """

    def format_column(column: int) -> str:
        name = names[column]
        return name if name and names.count(name) == 1 else str(column)

    def create_option(name: str, columns: int | Sequence[int]) -> Option:
        indices = [columns] if isinstance(columns, int) else columns
        return Option(name, shlex.quote("+".join(map(format_column, indices))))

    suggestions: list[Message] = []
    for choice in choices[:_MAX_SUGGESTIONS]:
        options = join_messages(" ", ([create_option(*item)] for item in choice.items()))
        suggestions.append(["`", *options, "`"])
    return join_messages(" or ", suggestions)
