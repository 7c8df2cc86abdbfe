"""Schemas: the settings of a class, read from its signature and docstring."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import fields
from typing import get_args

from omegaconf import MISSING

from pursuitnet.config.components import Component, Config, get_defaults
from pursuitnet.config.settings import INJECTED_ARGUMENTS, get_section_class


def create_schema(settings_type: type) -> Config:
    """Return the default of each setting, or "???" for one that the user must give."""
    defaults = get_defaults(settings_type)
    names = inspect.signature(settings_type).parameters
    return {name: defaults.get(name, MISSING) for name in names if name not in INJECTED_ARGUMENTS}


def get_sections(settings_type: type) -> dict[str, type]:
    """Return the dataclass, or `Component`, of each field that holds a group of settings."""
    sections = {field.name: get_section_class(field.type) for field in fields(settings_type)}
    return {name: section for name, section in sections.items() if section}


def get_config_groups(settings_type: type) -> list[str]:
    """Return the names of the fields that are selected from a config group."""
    return [name for name, section in get_sections(settings_type).items() if section is Component]


def iter_text_settings(settings_type: type) -> Iterator[str]:
    """Yield the names of the settings that take arbitrary text, such as a path or a column."""
    for name, parameter in inspect.signature(settings_type).parameters.items():
        is_text = str in (parameter.annotation, *get_args(parameter.annotation))
        if is_text and not isinstance(parameter.default, str):
            yield name


def get_field_descriptions(settings_type: type) -> dict[str, str]:
    """Return each setting's text under `Args:` in the docstrings of a class and its bases."""
    docstrings = (vars(base).get("__doc__") or "" for base in reversed(settings_type.__mro__))
    sections = (inspect.cleandoc(text).partition("Args:\n")[2] for text in docstrings)
    entries = "\n".join(section.partition("\n\n")[0] for section in sections)
    matches = re.findall(r"^    (\w+): (.+(?:\n {8}.+)*)", entries, re.MULTILINE)
    return {name: " ".join(description.split()) for name, description in matches}
