"""Bounds that are declared with a setting's type, and their validation.

`Annotated[int, Range(1, 100)]` bounds a number, or each item of a sequence; None always passes.
`Literal["a", "b"]` lists the allowed values.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args, get_origin

from pursuitnet.core.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


class Range(NamedTuple):
    """An interval of finite numbers. `exclusive` excludes `low` itself."""

    low: float = 0
    high: float = math.inf
    exclusive: bool = False


def check_range(
    name: str, value: float, low: float = 0, high: float = math.inf, exclusive: bool = False
) -> None:
    """Check that a number is finite and in [low, high], or in (low, high] if `exclusive`.

    Use it for a function's argument, or for a bound that depends on another setting.

    Raises:
        InputError: `value` is out of range. The message refers to it as `name`.
    """
    if low <= value <= high and math.isfinite(value) and not (exclusive and value == low):
        return
    expected = f"above {low:g}" if exclusive else f"at least {low:g}"
    if high < math.inf:
        expected += f" and at most {high:g}"
    raise InputError(f"{name} must be {expected}, got {value}")


def check_value(name: str, value: Any, annotation: object) -> None:
    """Check `value` against the `Range` or `Literal` in its `annotation`, if there is one."""
    if get_origin(annotation) is Literal and value not in get_args(annotation):
        *choices, last_choice = map(str, get_args(annotation))
        expected = f"{', '.join(choices)} or {last_choice}" if choices else last_choice
        raise InputError(f"{name} must be {expected}, got {value}")
    for bounds in getattr(annotation, "__metadata__", ()):
        if isinstance(bounds, Range) and value is not None:
            for number in value if isinstance(value, Sequence) else [value]:
                check_range(name, number, *bounds)


def check_fields(settings: "DataclassInstance", prefix: str = "") -> None:
    """Check every field of a dataclass against its annotation. Call it from `__post_init__`.

    Args:
        settings: The dataclass instance.
        prefix: The start of each field's config key, such as "arena.".

    Raises:
        InputError: A field is out of bounds.
    """
    # A subclass that declares a field again keeps the bounds of its base classes.
    for settings_type in filter(is_dataclass, type(settings).__mro__):
        for field in fields(settings_type):
            if field.init:
                check_value(prefix + field.name, getattr(settings, field.name), field.type)


def check_arguments[**P, R](prefix: str = "") -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator that checks a function's arguments as `check_fields` checks fields."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)

        @wraps(function)
        def call_checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name, value in signature.bind(*args, **kwargs).arguments.items():
                check_value(prefix + name, value, signature.parameters[name].annotation)
            return function(*args, **kwargs)

        return call_checked

    return decorate
