"""A table with one row of column names, and parsing of its cells as numbers or labels."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pursuitnet.core import InputError

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.intp]
type BoolArray = NDArray[np.bool_]

MISSING_TEXTS = [
    *("", "-", "--", "–", "—", "?"),
    *("nan", "na", "n/a", "#n/a", "null", "none", "missing"),
]


def join_labels(*labels: str) -> str:
    """Join the non-empty `labels` with slashes."""
    return "/".join(filter(None, labels))


def combine_codes(*code_arrays: IntArray) -> IntArray:
    """Number the distinct combinations of `code_arrays`, each [rows], consecutively from 0."""
    combined = np.zeros(len(code_arrays[0]), np.intp)
    for codes in code_arrays:
        if codes.any():
            combined = pd.factorize(combined * (codes.max() + 1) + codes)[0]
    return combined


@dataclass(frozen=True)
class Table:
    """Cells under a header. The columns of `cells` index `names`; its index is the file's row."""

    names: list[str]
    cells: pd.DataFrame
    _parsed_columns: dict[int, pd.Series] = field(default_factory=dict, init=False, repr=False)
    _positions: dict[Hashable, FloatArray] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def from_array(names: Sequence[str], values: FloatArray) -> "Table":
        """Create a table from `values` [rows, columns]."""
        return Table(list(names), pd.DataFrame(values, index=range(1, len(values) + 1)))

    def __len__(self) -> int:
        return len(self.cells)

    def encode_labels(self, columns: Sequence[int]) -> tuple[IntArray, list[str]]:
        """Return a code [rows] for each row's values in `columns`, and the label of each code."""
        encoded = [self._encode_column(column) for column in columns]
        row_codes = combine_codes(np.zeros(len(self), np.intp), *(codes for codes, _ in encoded))
        first_rows = np.unique(row_codes, return_index=True)[1]
        labels = [
            join_labels(*(texts[codes[row]] for codes, texts in encoded)) for row in first_rows
        ]
        return row_codes, labels

    def get_codes(self, columns: Sequence[int]) -> IntArray:
        """Return a code [rows] for each row's values in `columns`."""
        return self.encode_labels(columns)[0]

    def get_numbers(self, column: int) -> FloatArray:
        """Return a column as numbers [rows], with NaN for missing and infinite values.

        Raises:
            InputError: A cell is neither a number nor a missing value.
        """
        cells = self.cells[column]
        if not pd.api.types.is_numeric_dtype(cells):
            if column not in self._parsed_columns:
                self._parsed_columns[column] = self._parse_numbers(column)
            cells = self._parsed_columns[column]
        numbers = cells.to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(numbers), np.nan, numbers)

    def get_positions(self, *corners: tuple[int, ...]) -> FloatArray:
        """Return the mean [rows, dims] of `corners`, each a tuple of coordinate columns.

        The result is cached, so callers must not modify it.
        """
        if corners not in self._positions:
            arrays = [np.stack([self.get_numbers(i) for i in axes], 1) for axes in corners]
            self._positions[corners] = np.asarray(sum(arrays) / len(arrays))
        return self._positions[corners]

    def _encode_column(self, column: int) -> tuple[IntArray, list[str]]:
        """Factorise one column, such that 1.0 equals 1 and a missing value is ""."""
        codes, values = pd.factorize(self.cells[column])
        texts = [re.sub(r"^(\d+)\.0+$", r"\1", str(value).strip()) for value in values]
        texts = ["" if text.casefold() in ("nan", "none", "-") else text for text in texts]
        # A missing cell has the code -1, which selects the appended "".
        text_codes, distinct_texts = pd.factorize(np.array([*texts, ""], dtype=object))
        return text_codes[codes], list(distinct_texts)

    def _parse_numbers(self, column: int) -> pd.Series:
        """Parse a column of text, which may have decimal commas or Unicode minus signs."""
        texts = self.cells[column].dropna().astype(str).str.strip().str.replace("−", "-")
        texts = texts[~texts.str.casefold().isin(MISSING_TEXTS)]
        values = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        self._reject_cells(column, texts[values.isna()], "is not a number")
        with_comma = texts[texts.str.contains(",", regex=False)]
        if len(with_comma) and with_comma.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
            other_magnitudes = values.drop(with_comma.index).abs()
            if (other_magnitudes > 10 * values[with_comma.index].abs().max()).any():
                self._reject_cells(column, with_comma, "may have a thousands separator: remove it")
        return values.reindex(self.cells.index)

    def _reject_cells(self, column: int, cells: pd.Series, reason: str) -> None:
        """Raise an error that names the first of `cells`, if there are any."""
        if len(cells):
            raise InputError(
                f"row {cells.index[0]}, column {self.names[column]}: {cells.iloc[0]!r} {reason}"
            )
