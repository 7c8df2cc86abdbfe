"""Any table that has no known format. It is read only if its layout is unambiguous."""

from pursuitnet.core import InputError, require
from pursuitnet.tracks.errors import Message, NoTracksError, Option
from pursuitnet.tracks.formats.generic_keypoints import (
    ANIMAL_SEPARATOR,
    find_coordinate_sets,
    find_keypoints,
)
from pursuitnet.tracks.layout import Layout, find_id_columns
from pursuitnet.tracks.names import find_column, format_names
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row, fill_forward, is_data_row, is_number
from pursuitnet.tracks.table import Table


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout:
    """Find the header among any title and unit rows, and infer the layout from its names."""
    table = _load_table(raw_table, options)
    id_columns = find_id_columns(table.names, options)
    has_animal_column = bool(id_columns.animal + id_columns.tracklet)
    return Layout(table, options, find_keypoints(table, options, has_animal_column))


def _load_table(raw_table: RawTable, options: ReadOptions) -> Table:
    rows = raw_table.rows
    uses_indices = _uses_column_indices(options)
    data_start = next(
        (i for i, row in enumerate(rows) if is_data_row(row) and len(row) > 1), len(rows)
    )
    searched_rows = rows[: data_start + 1] if uses_indices else rows
    candidates = [i for i, row in enumerate(searched_rows) if _is_header(row, options)]
    if not candidates and uses_indices and data_start < len(rows):
        names = [str(i) for i in range(max(map(len, rows)))]
        return raw_table.to_table(data_start - 1, options, names)
    if not candidates:
        raise NoTracksError(*_describe_missing_header(rows, data_start, options))
    # A title block can also name x and y, so use the last candidate, at its first occurrence.
    last_candidate = max(i for i in candidates if i - 1 not in candidates)
    header_index = next(i for i in candidates if rows[i] == rows[last_candidate])
    names = _strip_comment_markers(rows[header_index])
    upper_rows = [row for row in rows[:header_index] if any(row)]
    if upper_rows and [name.casefold() for name in names].count("x") > 1:
        names = _prefix_animal_names(names, upper_rows[-1])
    data_rows = [row for row in rows[header_index + 1 :] if row]
    if data_rows and all(len(row) == len(names) + 1 and row[-1] for row in data_rows):
        require(
            raw_table.text.startswith('"'),
            f"the rows have more cells than the {len(names)} of the header (decimal commas need "
            "another delimiter, or quotes)",
        )
        names = ["", *names]  # R's write.table writes no header for the row names
    return raw_table.to_table(header_index, options, names)


def _strip_comment_markers(row: Row) -> Row:
    return [cell.lstrip("#% ") for cell in row]


def _uses_column_indices(options: ReadOptions) -> bool:
    return options.x is not None and options.x.replace("+", "").isdecimal()


def _is_header(row: Row, options: ReadOptions) -> bool:
    if options.x is None:
        if all(map(is_number, row[-2:])):
            return False
        return bool(find_coordinate_sets(tuple(_strip_comment_markers(row))))
    if _uses_column_indices(options):
        is_range_index = row == [str(i) for i in range(len(row))]  # pandas' default column labels
        return len(row) > 1 and (is_range_index or not is_data_row(row)) and any(row)
    x_name = options.x if options.x in row else options.x.partition("+")[0]
    try:
        find_column(_strip_comment_markers(row), x_name)
    except InputError:
        return False
    return True


def _describe_missing_header(rows: list[Row], data_start: int, options: ReadOptions) -> Message:
    text_rows = [row for row in rows[:data_start] if any(row)]
    if data_start < len(rows) and not any(len(row) > 1 for row in text_rows):
        return [
            f"the table has no header, and its first row is {', '.join(rows[data_start])[:100]}. "
            "Give the column indices, counted from 0, as ",
            *(Option("x"), ", ", Option("y"), ", "),
            *(Option("frame"), " or ", Option("time"), ", and ", Option("track")),
        ]
    widest_row: Row = max(text_rows or rows, key=len, default=[])
    found_names = format_names(widest_row)
    if not found_names:
        return ["the table is empty"]
    expected = f"a column {options.x!r}" if options.x else "x and y columns"
    return [
        f"no row names {expected} (found {found_names[:200]}): select the columns with ",
        *(Option("x"), " and ", Option("y")),
    ]


def _prefix_animal_names(names: Row, animal_row: Row) -> Row:
    """Qualify repeated x and y `names` with the animals in the row above, as in Tracker's files."""
    return [
        f"{animal}{ANIMAL_SEPARATOR}{name}" if name.casefold() in ("x", "y", "z") else name
        for animal, name in zip(fill_forward(animal_row, len(names)), names, strict=True)
    ]
