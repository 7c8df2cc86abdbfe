"""Command-line overrides, parsed once."""

import os
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

from pursuitnet.core import require

_QUOTED_VALUE = re.compile(r"'(?:\\.|[^'\\])*'|\"(?:\\.|[^\"\\])*\"|[^,]+")


class Override(NamedTuple):
    """One argument of the form [+|++|~]KEY[=VALUE]. `str` gives it back as it was written."""

    prefix: str
    key: str
    value: str | None

    def __str__(self) -> str:
        return self.prefix + self.key + ("" if self.value is None else f"={self.value}")

    @property
    def group(self) -> str:
        """The top-level key, such as `prey` for `prey.speed`."""
        return re.split("[.@]", self.key)[0]

    @property
    def names_run(self) -> bool:
        """Whether the value is the directory of another run."""
        return self.key == "init" or self.key.endswith(".run")

    @property
    def names_path(self) -> bool:
        """Whether the value is a file or a directory that the run reads."""
        return self.names_run or self.key.endswith(".path")

    def split_values(self) -> list[str]:
        """Return the items of a comma-separated value, without their quotes."""
        return [unquote(item) for item in _QUOTED_VALUE.findall(self.value or "")]

    def replace_values(self, values: Iterable[str]) -> Self:
        """Return a copy that has `values`, each quoted as a string unless it is null."""
        return self._replace(value=",".join(x if x == "null" else quote(x) for x in values))


class Overrides(tuple[Override, ...]):
    """The overrides of one command, in order."""

    @classmethod
    def parse(cls, arguments: Iterable[str]) -> Self:
        """Split each argument into its prefix, key and value.

        Raises:
            InputError: An argument is not a string.
        """
        overrides = []
        for argument in arguments:
            require(
                isinstance(argument, str),
                f"each KEY=VALUE must be a separate string, got {argument!r}",
            )
            name, equals, value = argument.partition("=")
            key = name.lstrip("+~")
            overrides.append(Override(name.removesuffix(key), key, value if equals else None))
        return cls(overrides)

    def to_dict(self) -> dict[str, str]:
        """Return the last value of each key, as it was written."""
        return {item.key: item.value for item in self if item.value is not None}

    def to_arguments(self) -> list[str]:
        return [str(item) for item in self]

    def get(self, key: str) -> str | None:
        """Return the value of `key` without its quotes, or None if it is absent."""
        value = self.to_dict().get(key)
        return None if value is None else unquote(value)

    def exclude(self, *keys: str) -> "Overrides":
        return Overrides(item for item in self if item.key not in keys)

    def quote_text(self, text_keys: Collection[str], is_sweep: bool = False) -> "Overrides":
        """Quote paths and names, which Hydra's grammar would reject or read as numbers.

        Args:
            text_keys: The keys that take arbitrary text, in addition to paths.
            is_sweep: Whether commas separate the values of a sweep, unless they are in a path that
                exists.
        """
        quoted = []
        for item in self:
            if item.value is not None and (item.names_path or item.key in text_keys):
                require(item.value, f"{item.key} is empty")
                if item.value == unquote(item.value):
                    is_list = is_sweep and item.group != "hydra" and not os.path.exists(item.value)
                    item = item.replace_values(item.value.split(",") if is_list else [item.value])
            quoted.append(item)
        return Overrides(quoted)


def quote(text: str) -> str:
    """Return `text` as a single-quoted string of Hydra's grammar."""
    escaped = re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + "\\'" * len(match[2]), text)
    return f"'{escaped}'"


def unquote(text: str) -> str:
    """Return `text` without its enclosing quotes and their escapes, if it has them."""
    if len(text) < 2 or text[0] != text[-1] or text[0] not in "'\"":
        return text
    escapes = rf"(\\+)({text[0]}|$)"
    return re.sub(escapes, lambda match: match[1][: len(match[1]) // 2] + match[2], text[1:-1])
