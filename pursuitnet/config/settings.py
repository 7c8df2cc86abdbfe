"""Conversion between plain configs and typed settings.

A setting's type, bounds and default are in its class's signature. Its description is its line under
`Args:` in the class's docstring.
"""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Literal, Union, cast, get_args, get_origin

from omegaconf import (
    BooleanNode,
    DictConfig,
    FloatNode,
    IntegerNode,
    OmegaConf,
    ValidationError,
    ValueNode,
)

from pursuitnet.config.components import Component, Config
from pursuitnet.core import InputError, require

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

INJECTED_ARGUMENTS = ("arena", "optimizer", "params")  # built by the task, so not settings
_SCALAR_TYPES: dict[object, tuple[ValueNode, str]] = {
    int: (IntegerNode(), "a whole number"),
    float: (FloatNode(), "a number"),
    bool: (BooleanNode(), "true or false"),
}


def parse_settings[T](settings_type: type[T], config: Config, key: str = "") -> T:
    """Build a dataclass from a plain config.

    Args:
        settings_type: The dataclass.
        config: Its values. A missing setting takes its default, and an unknown one is ignored; see
            `find_unknown_keys`.
        key: The position of `config` in the whole config, for error messages.

    Raises:
        InputError: A value has the wrong type or is out of bounds, or a required one is missing.
    """
    require(isinstance(config, dict), f"{key} must be a group of settings, got {config}")
    prefix = f"{key}." if key else ""
    values = {}
    for name, parameter in _get_parameters(cast(type, settings_type)).items():
        if name in config:
            values[name] = _parse_value(parameter.annotation, config[name], prefix + name)
        else:
            require(parameter.default is not parameter.empty, f"{prefix}{name} is missing")
    return settings_type(**values)


@cache
def _get_parameters(settings_type: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(settings_type, eval_str=True).parameters


def _parse_value(annotation: object, value: object, key: str) -> object:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _parse_value(get_args(annotation)[0], value, key)
    if origin is Literal:
        return _parse_value(type(get_args(annotation)[0]), value, key)
    if origin in (UnionType, Union):
        return None if value is None else _parse_value(get_args(annotation)[0], value, key)
    if annotation is Component:
        return _parse_component(value, key)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return parse_settings(annotation, cast(Config, value), key)
    if origin in (tuple, Sequence):
        if not isinstance(value, list):
            raise InputError(f"{key} must be a list such as [1,2], got {value}")
        return tuple(_parse_value(get_args(annotation)[0], item, key) for item in value)
    if annotation is str:
        require(isinstance(value, str | int | float), f"{key} must be text, got {value}")
        return str(value)
    if annotation not in _SCALAR_TYPES:
        return value
    node, expected = _SCALAR_TYPES[annotation]
    require(value is not None, f"{key} must be {expected}, got null")
    if annotation is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return node.validate_and_convert(value)
    except ValidationError:
        raise InputError(f"{key} must be {expected}, got {value}") from None


def _parse_component(node: object, group: str) -> Component:
    if not isinstance(node, dict) or "_target_" not in node:
        raise InputError(f"{group} needs a _target_, got {node}")
    arguments = {name: value for name, value in node.items() if name != "_target_"}
    component = Component(group, str(node["_target_"]), arguments)
    if not component.is_builtin:
        return component
    parameters = inspect.signature(component.factory).parameters
    for name, value in arguments.items():
        key = f"{group}.{name}"
        require(name in parameters and name not in INJECTED_ARGUMENTS, f"there is no setting {key}")
        arguments[name] = _to_plain(_parse_value(parameters[name].annotation, value, key))
        if name in ("path", "run"):
            arguments[name] = to_absolute_path(arguments[name], key)
    return component.fill_defaults()


def to_absolute_path(path: str, key: str) -> str:
    """Expand `~` in the value of the setting `key`, and make it absolute."""
    require(path, f"{key} is empty")
    return os.path.abspath(os.path.expanduser(path))


def to_config(settings: "DataclassInstance") -> Config:
    """Return the plain config of a dataclass or a component: the inverse of `parse_settings`."""
    if isinstance(settings, Component):
        return {"_target_": settings.target, **settings.arguments}
    return {name: _to_plain(value) for name, value in iter_settings(settings)}


def _to_plain(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return to_config(value)
    return [_to_plain(item) for item in value] if isinstance(value, tuple) else value


def iter_settings(settings: "DataclassInstance") -> Iterator[tuple[str, object]]:
    """Yield the name and value of each setting, except an optional component that is absent."""
    for field in fields(settings):
        value = getattr(settings, field.name)
        if field.init and not (value is None and get_section_class(field.type)):
            yield field.name, value


def get_section_class(annotation: object) -> type | None:
    """Return the dataclass or `Component` that a field holds, or None for a single value."""
    candidates = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    return next((x for x in candidates if isinstance(x, type) and is_dataclass(x)), None)


def flatten_config(config: Mapping[str, object], prefix: str = "") -> Config:
    """Return a config with the dotted keys of the command line."""
    flat: Config = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flatten_config(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def find_unknown_keys(config: Config, settings: "DataclassInstance") -> list[str]:
    """Return the keys of `config` that `parse_settings` ignored when it built `settings`."""
    known = flatten_config(to_config(settings))
    return [
        key
        for key, value in flatten_config(config).items()
        if key not in known and value is not None
    ]


def resolve_interpolations(config: DictConfig, allow_missing: bool = False) -> Config:
    """Return `config` in plain containers. "???" is an error unless `allow_missing` is true."""
    return cast(
        Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=not allow_missing)
    )
