"""Rows of cells from text, a worksheet or a DataFrame, before the header is known."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import pandas as pd
from bs4.dammit import UnicodeDammit

from pursuitnet.core import require
from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.layout import find_id_columns
from pursuitnet.tracks.names import LENGTH_UNITS, SECONDS_PER_UNIT
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.table import MISSING_TEXTS, Table

type Row = list[str]

_HEAD_ROW_COUNT = 200  # the rows that are searched for a header
_MAX_BYTES = 2 * 2**30
_MAX_ROWS = 30_000_000
_CHUNK_SIZE = 2**24
_NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_UNIT_NAMES = {*SECONDS_PER_UNIT, *LENGTH_UNITS, "frames"}
_SUMMARY_LABELS = ("total", "sum", "mean", "average", "median", "sd", "std", "sem", "min", "max")
_NO_ROWS_MESSAGE = "the table has a header but no rows"


def check_size(byte_count: int) -> None:
    require(byte_count <= _MAX_BYTES, "the data exceeds the limit of 2 GiB: split the file")


def read_text(file: IO[bytes] | io.BufferedIOBase) -> str:
    """Read and decode `file`. Reading stops at the size limit, which bounds decompression."""
    chunks = iter(lambda: file.read(_CHUNK_SIZE), b"")
    content = b"".join(islice(chunks, _MAX_BYTES // _CHUNK_SIZE + 1))
    check_size(len(content))
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_data_row(row: Row) -> bool:
    """Return whether `row` has a number. NaN counts, because all points of a frame can be missing."""
    return any(is_number(cell) or cell.casefold() == "nan" for cell in row)


def pad_row(row: Row, width: int) -> Row:
    """Pad `row` with empty cells, or truncate it, to `width` cells."""
    return [*row, *[""] * width][:width]


def fill_forward(row: Row, width: int) -> Row:
    """Copy each heading into the empty cells after it, as for a heading that spans columns."""
    filled = [""]
    for cell in pad_row(row, width):
        filled.append(cell or filled[-1])
    return filled[1:]


@dataclass(frozen=True)
class RawTable:
    """The first rows of a source as text, and a function that loads the rest."""

    path: Path | None
    rows: list[Row]  # at most `_HEAD_ROW_COUNT`
    # Maps (first row, column count, columns to read as text) to the cells from that row on.
    read_body: Callable[[int, int, Sequence[int]], pd.DataFrame]
    text: str = ""  # the whole content of a text file

    @staticmethod
    def from_text(path: Path | None, text: str) -> "RawTable":
        """Split delimited `text`, and detect its delimiter."""
        lines = list(islice(io.StringIO(text[:_CHUNK_SIZE], newline=None), _HEAD_ROW_COUNT))
        if any("\0" in line for line in lines):
            raise NoTracksError("the file is neither text nor a supported binary format")
        delimiter = _detect_delimiter(lines)
        rows, start_lines = _split_rows(lines, delimiter)

        def read_body(start: int, width: int, text_columns: Sequence[int]) -> pd.DataFrame:
            content = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
            offset = sum(map(len, lines[: start_lines[start]]))
            cells = pd.read_csv(
                io.BytesIO(content[offset:].encode()),
                sep=r"\s+" if delimiter == " " else delimiter,
                names=range(max(width, *map(len, rows[start:]), 0)),
                dtype=dict.fromkeys(text_columns, object),
                keep_default_na=False,
                na_values=["", "nan", "NaN"],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                nrows=_MAX_ROWS + 1,
            )
            require(
                len(cells) <= _MAX_ROWS,
                f"the table exceeds the limit of {_MAX_ROWS:,} rows: split the file",
            )
            return cells.set_axis(range(start + 1, start + 1 + len(cells)))

        return RawTable(path, rows, read_body, text)

    @staticmethod
    def from_cells(
        path: Path | None, cells: pd.DataFrame, header_rows: Sequence[Row] = ()
    ) -> "RawTable":
        """Put `cells` under `header_rows`, ignoring the labels of the DataFrame."""
        offset = len(header_rows)
        cells = cells.set_axis(range(cells.shape[1]), axis=1)
        cells = cells.set_axis(range(offset + 1, offset + 1 + len(cells)))
        head = cells.head(_HEAD_ROW_COUNT - offset).astype(object).fillna("").to_numpy().tolist()
        rows = [*header_rows, *([str(cell).strip() for cell in row] for row in head)]
        return RawTable(path, rows, lambda start, *_: cells.iloc[start - offset :].infer_objects())

    @staticmethod
    def from_dataframe(path: Path | None, dataframe: pd.DataFrame) -> "RawTable":
        """Use the column labels as the header. A named index, or one of times, becomes a column."""
        columns = dataframe.columns
        index = dataframe.index
        header_rows = [list(map(str, columns.get_level_values(k))) for k in range(columns.nlevels)]
        if columns.nlevels > 1:  # reproduce the layout of `DataFrame.to_csv`
            header_rows = [
                [str(level_name or ""), *row]
                for level_name, row in zip(columns.names, header_rows, strict=True)
            ]
            cells = dataframe.set_axis(range(len(columns)), axis=1).reset_index(drop=True)
            cells.insert(0, "index", index.get_level_values(-1))
            return RawTable.from_cells(path, cells, header_rows)
        has_time_index = index.dtype.kind in "mM"
        if has_time_index or any(name is not None and name not in columns for name in index.names):
            if has_time_index and not index.name:
                dataframe = dataframe.rename_axis("time")
            return RawTable.from_dataframe(path, dataframe.reset_index())
        return RawTable.from_cells(path, dataframe, header_rows)

    def find_header(self, is_header: Callable[[Row], bool]) -> int | None:
        """Return the index of the first non-data row whose lower-case cells satisfy `is_header`."""
        for index, row in enumerate(self.rows):
            if any(row) and not is_data_row(row) and is_header([cell.casefold() for cell in row]):
                return index
        return None

    def find_header_with(self, *names: str) -> int | None:
        """Return the index of the first non-data row that has all of the lower-case `names`."""
        return self.find_header(set(names).issubset)

    def to_table(self, header_index: int, options: ReadOptions, names: Row | None = None) -> Table:
        """Load the rows under row `header_index`, which is -1 if the data starts at row 0.

        `names` replaces the cells of the header. Units in a row under it are appended to the names.
        """
        names = list(names or self.rows[header_index])
        start = header_index + 1
        while start < len(self.rows) and not is_data_row(self.rows[start]):
            for column, cell in enumerate(self.rows[start][: len(names)]):
                if cell.casefold() in _UNIT_NAMES or re.fullmatch(r"[(\[].*\w.*[)\]]", cell):
                    names[column] += f" ({cell.strip('()[] ')})"
            start += 1
        if start == len(self.rows) < _HEAD_ROW_COUNT:
            raise NoTracksError(_NO_ROWS_MESSAGE)
        # Rows of missing values are frames with no point, not a part of the header.
        skipped_cells = (cell for row in self.rows[header_index + 1 : start] for cell in row)
        skipped_only_missing = all(cell.casefold() in MISSING_TEXTS for cell in skipped_cells)
        if start == len(self.rows) or header_index < 0 or skipped_only_missing:
            start = header_index + 1
        # Identifiers are read as text, so that 01 and 1 stay distinct.
        id_columns = find_id_columns(names, options)
        text_columns = id_columns.key_columns + id_columns.role + id_columns.part
        cells = self.read_body(start, len(names), text_columns)
        _check_width(names, cells)
        return Table(names, _drop_non_data_rows(names, cells))


def _split_rows(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """Return the rows and the line at which each starts: a quoted cell can span lines."""
    if delimiter == " ":  # keep comment markers and bracketed units from becoming columns
        lines = [re.sub(r"^[#%\s]+|\s+$|\s+(?=[(\[])", "", line) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    start_lines = [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        start_lines.append(reader.line_num)
    return rows, start_lines


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that yields both a row of names and the most numeric cells."""
    lines_with_letters = [line for line in lines if re.search(r"[^\W\d_]", line.replace("e", ""))]
    sample = [*lines_with_letters[:60], *lines[-8:]]

    def score_delimiter(delimiter: str) -> tuple[bool, int]:
        has_header = False
        total_number_count = 0
        for line in sample:
            if delimiter in line:
                row: Row = next(iter(_split_rows([line], delimiter)[0]), [])
                number_count = sum(map(is_number, row))
                has_header |= number_count == 0 and len(row) > 1
                total_number_count += number_count
        return has_header and total_number_count > 0, total_number_count

    candidates = [delimiter for delimiter in "\t;,| " if any(delimiter in line for line in sample)]
    if len(candidates) > 1:
        return max(candidates, key=score_delimiter)
    return candidates[0] if candidates else ","


def _check_width(names: Row, cells: pd.DataFrame) -> None:
    if cells.shape[1] > len(names):
        has_extra_cells = cells.iloc[:, len(names) :].notna().any(axis=1)
        require(
            not has_extra_cells.any(),
            f"row {has_extra_cells.idxmax()} has more cells than the {len(names)} of the header "
            "(decimal commas need another delimiter, or quotes)",
        )


def _drop_non_data_rows(names: Row, cells: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, repeated headers, and summary rows at the end."""
    first_column = next(i for i, name in enumerate(names) if name)
    if cells[first_column].hasnans:
        cells = cells.dropna(how="all")
    if not pd.api.types.is_numeric_dtype(cells[first_column]):
        texts = cells[first_column].to_numpy(object, na_value="")
        is_data = texts != names[first_column]
        last_texts = [str(text).casefold() for text in texts[-10:]]
        for index, text in enumerate(last_texts, -len(last_texts)):
            # A label that repeats is the name of an animal, such as Max.
            if text in _SUMMARY_LABELS and last_texts.count(text) == 1:
                is_data[index] = False
        if not is_data.all():
            cells = cells[is_data]
    if not len(cells):
        raise NoTracksError(_NO_ROWS_MESSAGE)
    return cells
