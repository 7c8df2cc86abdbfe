"""DeepLabCut: header rows of scorer, individuals (optional), body parts and coordinates.

The individual `single` has the unique body parts: usually landmarks, but sometimes another animal.
"""

import re
from collections import Counter
from pathlib import Path

from pursuitnet.tracks.errors import NoTracksError
from pursuitnet.tracks.layout import Keypoint, Layout
from pursuitnet.tracks.names import split_words
from pursuitnet.tracks.options import ReadOptions
from pursuitnet.tracks.raw_table import RawTable, Row, fill_forward, is_number

TOOL = "DeepLabCut"
_BODY_SIDE = re.compile("l$|r$|left|right|front|fore|hind|back|top")


def read_table(raw_table: RawTable, options: ReadOptions) -> Layout | None:
    header_index = raw_table.find_header(_is_coordinate_row)
    if header_index is None:
        return None
    upper_rows = [row for row in raw_table.rows[:header_index] if any(row)]
    if not upper_rows:
        return None
    first_cell = next((row[0] for row in raw_table.rows[header_index + 1 :] if any(row)), "")
    if not is_number(first_cell) and re.search(r"labeled-data|\.png", first_cell):
        raise NoTracksError("the file has DeepLabCut's training labels")

    quantities = [cell.casefold() for cell in raw_table.rows[header_index]]
    individuals = fill_forward(_get_individual_row(upper_rows), len(quantities))
    parts = fill_forward(upper_rows[-1], len(quantities))
    names = ["frame" if quantity == "coords" else quantity for quantity in quantities]
    columns: dict[tuple[str, str], dict[str, int]] = {}  # by individual and part, then quantity
    for i, quantity in enumerate(quantities):
        if quantity in ("x", "y", "z", "likelihood"):
            columns.setdefault((individuals[i], parts[i]), {})[quantity] = i
            names[i] = ".".join(filter(None, (individuals[i], parts[i], quantity)))
    keypoints = []
    owners = _assign_animals(list(columns))
    for (animal, part, may_be_landmark), indices in zip(owners, columns.values(), strict=True):
        axes = tuple(indices[axis] for axis in "xyz" if axis in indices)
        keypoints.append(
            Keypoint(animal, part, axes, indices.get("likelihood"), may_be_landmark=may_be_landmark)
        )
    table = raw_table.to_table(header_index, options, names)
    layout = Layout(table, options, keypoints, TOOL, unit="" if "z" in quantities else "px")
    layout.automatic_name_pattern = r"ind\d+"
    layout.set_default_animal_columns([])
    layout.set_default_time_columns(
        frame=quantities.index("coords") if "coords" in quantities else None
    )
    path = raw_table.path
    if path:  # each analysis is saved as CSV and as HDF5, and again after filtering
        stem = path.stem.removesuffix("filtered").removesuffix("_")
        layout.export_key = path.with_name(stem)
        layout.export_rank = 2 * (stem != path.stem) + (path.suffix != ".csv")
    return layout


def is_camera_view(path_2d: Path, path_3d: Path) -> bool:
    """Return whether the video of `path_2d` is named as that of `path_3d` plus a camera's name."""
    view_words, words = (split_words(path.stem.partition("DLC")[0]) for path in (path_2d, path_3d))
    view = "_".join(view_words)
    return any(
        re.fullmatch(rf"{'_'.join(words[:i])}(?!\d).+(?<!\d(?=\d)){'_'.join(words[i:])}", view)
        for i in range(len(words) + 1)
    )


def _is_coordinate_row(row: Row) -> bool:
    return {"x", "y"} <= set(row) and ("coords" in row or row.count("likelihood") > 1)


def _get_individual_row(upper_rows: list[Row]) -> Row:
    """Return the header row of individuals, or an empty row for a single-animal project."""
    cell_sets = [{cell.casefold() for cell in row} for row in upper_rows]
    scorer_index = next((i for i, cells in enumerate(cell_sets) if "scorer" in cells), 0)
    is_labeled = len(cell_sets) > 1 and "individuals" in cell_sets[-2]
    return upper_rows[-2] if is_labeled or len(upper_rows) - scorer_index > 2 else []


def _assign_animals(labels: list[tuple[str, str]]) -> list[tuple[str, str, bool]]:
    """Map each (individual, part) to (animal, part, may_be_landmark).

    If there are no individuals, the prefixes of parts such as male_head can name the animals.
    """
    prefixes = [part.partition("_")[0] for _, part in labels]
    suffixes = [part.partition("_")[2] for _, part in labels]
    if any(individual for individual, _ in labels):
        part_counts = Counter(part for _, part in labels)
        sharing_skeleton = {individual for individual, part in labels if part_counts[part] > 1}
        return [
            (prefix if name == "single" else name, part, name not in sharing_skeleton)
            for (name, part), prefix in zip(labels, prefixes, strict=True)
        ]
    prefix_count = len(set(prefixes))
    suffix_count = len(set(suffixes))
    is_grid = len(labels) == prefix_count * suffix_count and min(prefix_count, suffix_count) > 1
    if is_grid and not any(_BODY_SIDE.match(prefix.casefold()) for prefix in prefixes):
        return [(prefix, suffix, False) for prefix, suffix in zip(prefixes, suffixes, strict=True)]
    return [("", part, False) for _, part in labels]
