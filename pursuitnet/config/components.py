"""Components: the classes that a config group selects, such as the prey or the pursuer."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS, instantiate

from pursuitnet.core import InputError

Config = dict[str, Any]
"""A resolved config in plain containers, as in config.yaml."""

_module_paths: dict[str, None] = {}  # an ordered set


def get_module_paths(working_directory: str, config_directories: Iterable[str | None]) -> list[str]:
    """Return where a user's modules can be: each config directory, its parent, and the cwd."""
    directories = [Path(directory) for directory in config_directories if directory]
    parents = [directory.parent for directory in directories]
    return [str(path) for path in (*directories, *parents, working_directory)]


def register_module_paths(paths: Iterable[str]) -> None:
    """Register directories of trusted modules. They join `sys.path` only once one is needed."""
    _module_paths.update(dict.fromkeys(paths))


def activate_module_paths() -> None:
    """Append the registered directories to `sys.path`."""
    sys.path.extend(path for path in _module_paths if path not in sys.path)


def import_object(name: str, key: str) -> Any:
    """Import the dotted `name`, which the setting `key` gives.

    Raises:
        InputError: It cannot be imported.
    """
    if not name.startswith(("pursuitnet.", "torch.")):
        activate_module_paths()
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{key}: cannot import {name}: {error}") from error


def iter_nodes(node: object) -> Iterator[object]:
    """Yield `node` and every key and value that is nested in it."""
    yield node
    if isinstance(node, dict):
        node = [*node, *node.values()]
    if isinstance(node, list | tuple):
        for child in node:
            yield from iter_nodes(child)


def get_defaults(factory: Callable[..., object]) -> Config:
    """Return the defaults in a signature that a config can hold, with lists for tuples."""
    return {
        name: list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
        for name, parameter in inspect.signature(factory).parameters.items()
        if isinstance(parameter.default, int | float | str | tuple | list | NoneType)
    }


@dataclass(frozen=True)
class Component:
    """A class or function with its arguments. A user's own is imported only when it is used.

    Attributes:
        group: The config group, such as "prey".
        target: The dotted name, as in `_target_`.
        arguments: Its keyword arguments.
    """

    group: str
    target: str
    arguments: Config

    @property
    def is_builtin(self) -> bool:
        return self.target.startswith("pursuitnet.")

    @property
    def factory(self) -> Callable[..., Any]:
        """The imported class or function."""
        return import_object(self.target, self.group)

    def is_a(self, component_type: type) -> bool:
        """Return whether it is exactly this built-in class; a subclass can behave differently."""
        return self.is_builtin and self.factory is component_type

    def has_parameter(self, name: str) -> bool:
        return name in inspect.signature(self.factory).parameters

    def to_partial(self) -> Callable[..., Any]:
        """Return the factory with its arguments bound, and any nested `_target_` built.

        Raises:
            InputError: The factory does not accept the arguments.
        """
        factory = self.factory
        try:
            if self.is_builtin and "_target_" not in iter_nodes(self.arguments):
                bound = functools.partial(factory, **self.arguments)
            else:
                activate_module_paths()
                # Hydra's own policy is off because training/trust.py has already approved these.
                bound = instantiate(
                    {"_target_": self.target, **self.arguments},
                    _convert_="all",
                    _partial_=True,
                    _execution_whitelist_=UNSAFE_DISABLE_EXECUTION_CHECKS,
                )
            inspect.signature(factory).bind_partial(**bound.keywords)
        except (InstantiationException, TypeError) as error:
            raise InputError(f"{self.group}: {error.__cause__ or error}") from error
        return bound

    def build(self, **optional_arguments: object) -> Any:
        """Call the factory, adding those `optional_arguments` that it has a parameter for."""
        accepted = {
            name: value for name, value in optional_arguments.items() if self.has_parameter(name)
        }
        return self.to_partial()(**accepted)

    def fill_defaults(self) -> "Component":
        """Return a copy that lists every default, so that a new argument changes no comparison."""
        return Component(self.group, self.target, get_defaults(self.factory) | self.arguments)

    def get_changed_arguments(self) -> set[str]:
        """Return the names of the arguments that differ from their defaults."""
        defaults = get_defaults(self.factory)
        return {name for name, value in self.arguments.items() if value != defaults.get(name)}
