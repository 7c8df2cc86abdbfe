"""Small synthetic track files, and the positions that they contain."""

import numpy as np

from pursuitnet.tracks import read_tracks

FRAMES = np.arange(6.0)
BODY = np.c_[10 * FRAMES + 1, 40 + FRAMES]  # the centre of the first animal
HEAD = BODY + np.array([4, 10])
OTHER_ANIMAL = np.c_[200 - 7 * FRAMES, 3 * FRAMES + 1]
STATIONARY = np.c_[99 + FRAMES % 2 / 10, 7 + 0 * FRAMES]


def format_table(header, *columns, delimiter=","):
    """Return delimited text with one row for each of `FRAMES`. A scalar column is repeated."""
    rows = np.column_stack([np.full(6, c) if np.ndim(c) == 0 else c for c in columns])
    lines = [delimiter.join(f"{value:.12g}" for value in row) for row in rows]
    return "\n".join([header, *lines]) + "\n"


def write_files(directory, contents):
    for name, content in contents.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read_positions(source, **options):
    """Return each track's positions, keyed by the last component of its label."""
    tracks = read_tracks(source, fps=10, **options)
    return {
        label.split("/")[-1]: rows.iloc[:, 2:].to_numpy().tolist()
        for label, rows in tracks.groupby("track")
    }


def format_deeplabcut(keypoints):
    """Return a DeepLabCut CSV of `keypoints`, each (individual, part, positions, likelihood)."""
    rows = {"scorer": [], "individuals": [], "bodyparts": [], "coords": []}
    columns = []
    for individual, part, positions, likelihood in keypoints:
        rows["scorer"] += ["net"] * 3
        rows["individuals"] += [individual] * 3
        rows["bodyparts"] += [part] * 3
        rows["coords"] += ["x", "y", "likelihood"]
        columns += [positions, likelihood]
    header = "\n".join(",".join([title, *cells]) for title, cells in rows.items() if cells[0])
    return format_table(header, FRAMES, *columns)
