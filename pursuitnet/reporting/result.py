"""The result of an analysis: metrics, tables and notes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass
class Result:
    """The output of an analysis. `left | right` merges two, and `right` wins on a shared key.

    Attributes:
        metrics: The content of metrics.json. Values are converted to JSON types, with None in
            place of NaN and infinity.
        tables: DataFrames by name; empty ones are dropped. Each figure is drawn from the table of
            the same name.
        notes: Sentences that describe what was tested, and its provenance.
    """

    metrics: dict[str, Any]
    tables: dict[str, "DataFrame"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.metrics = {key: _to_json_value(value) for key, value in self.metrics.items()}
        self.tables = {name: table for name, table in self.tables.items() if len(table)}

    def __or__(self, other: "Result") -> "Result":
        return Result(
            self.metrics | other.metrics, self.tables | other.tables, self.notes + other.notes
        )


def _to_json_value(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if hasattr(value, "item"):  # a NumPy or torch scalar
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
