"""Reading of a file, a directory or a DataFrame into one `Recording`."""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pursuitnet.core import InputError, log, require, show_progress
from pursuitnet.core.files import REPORT_MANIFEST
from pursuitnet.tracks.errors import (
    Message,
    NoTracksError,
    TrackError,
    format_message,
    join_messages,
)
from pursuitnet.tracks.extraction import DEGREES, SourceTracks, extract_tracks
from pursuitnet.tracks.files import ARRAY_SUFFIXES, SUPPORTED_SUFFIXES, detect_layout, read_layouts
from pursuitnet.tracks.formats import deeplabcut
from pursuitnet.tracks.geodesy import project_to_meters
from pursuitnet.tracks.identity import find_identity_candidates, link_by_file_name
from pursuitnet.tracks.names import format_names
from pursuitnet.tracks.options import ReadOptions, get_source_name
from pursuitnet.tracks.raw_table import RawTable
from pursuitnet.tracks.recording import Recording
from pursuitnet.tracks.table import join_labels

type Source = str | os.PathLike[str] | pd.DataFrame

_MAX_NOTES = 12  # of each kind: column descriptions, and reasons for skipping files


class _SourceFile(NamedTuple):
    """The tracks of a file or worksheet, with what a directory needs to filter its files."""

    path: Path
    source: str
    tracks: SourceTracks
    tool: str
    export_key: Hashable | None
    export_rank: int
    may_be_auxiliary: bool  # it has no known format, and is an array or has no clock column


def read_tracks(path: Source, fps: float | None = None, **options: Any) -> pd.DataFrame:
    """Read tracks into a DataFrame, without their missing points.

    Args:
        path: A file, a directory to search recursively, or a DataFrame.
        fps: The frame rate, used if the source has no times or frame rate of its own.
        **options: Other fields of `ReadOptions`.

    Returns:
        The columns track, time (s), x, y and, in 3D, z. Lengths are in the source's unit, which is
        `.attrs["unit"]` if the source gives one.

    Raises:
        InputError: An option is invalid, or the source is unreadable or ambiguous.
    """
    option_names = [field.name for field in fields(ReadOptions)]
    unknown_names = format_names(name for name in options if name not in option_names)
    require(
        not unknown_names,
        f"there is no option {unknown_names}; the options are {', '.join(option_names)}",
    )
    recording = read_recording(path, ReadOptions(fps, **options))
    tracks = recording.points[["track", "time", *recording.axes]].reset_index(drop=True)
    tracks.attrs["unit"] = recording.unit
    return tracks


def read_recording(source: Source, options: ReadOptions) -> Recording:
    """Read tracks with all their labels, and log the notes on what was read.

    Args:
        source: A file, a directory to search recursively, or a DataFrame.
        options: The columns, frame rate and animals to use.

    Returns:
        The valid points of all tracks, or of those that `options.animals` selects.

    Raises:
        InputError: The source is unreadable or ambiguous, or has no valid points.
    """
    paths: dict[str, Path] = {}
    skip_notes: list[str] = []
    if isinstance(source, pd.DataFrame):
        layout = detect_layout(RawTable.from_dataframe(None, source), options)
        sources = {"": extract_tracks(layout, "")}
    else:
        require(str(source), "the path is empty")
        root = Path(source).expanduser()
        require(root.exists(), f"{root} does not exist")
        if root.is_dir():
            files, skip_notes = _read_directory(root, options)
        else:
            files = _read_file(root, "", options)
        sources = {file.source: file.tracks for file in files}
        paths = {file.source: file.path for file in files}

    @cache
    def hash_source(name: str) -> str:
        if isinstance(source, pd.DataFrame):
            return hashlib.sha1(pd.util.hash_pandas_object(source).to_numpy()).hexdigest()
        with paths[name].open("rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()

    source_name = get_source_name(source)
    descriptions = list(dict.fromkeys(tracks.description for tracks in sources.values()))
    points, unit, point_notes = _concatenate_sources(sources, source_name, options)
    notes = descriptions[:_MAX_NOTES] + skip_notes + point_notes
    unused_options = _find_unused_options(options, sources.values())
    variables = [] if options.name_scope else [tracks.variables for tracks in sources.values()]
    candidates = find_identity_candidates(variables)
    recording = Recording(points, notes, unit, hash_source, unused_options, candidates)
    if options.animals:
        recording = recording.select_animals(options.animals)
    log.info(f"{source_name}: " + "; ".join(recording.notes))
    return recording


def _find_unused_options(options: ReadOptions, sources: Collection[SourceTracks]) -> dict[str, str]:
    reasons = {}
    if options.vertical in ("x", "y") and all(tracks.position.shape[1] == 2 for tracks in sources):
        reasons["vertical"] = "the tracks are 2D"
    has_confidence = any(tracks.has_confidence for tracks in sources)
    if options.min_confidence != ReadOptions.min_confidence and not has_confidence:
        reasons["min_confidence"] = "the tracks have no confidence values"
    scenes = {(label["source"], label["trial"]) for tracks in sources for label in tracks.labels}
    if options.name_scope and len(scenes) == 1:
        reasons["name_scope"] = "the tracks are from one trial"
    return reasons


def _read_file(path: Path, name: str, options: ReadOptions) -> list[_SourceFile]:
    """Read each table of a file, whose `name` is relative to the directory being read, or ""."""
    files = []
    try:
        layouts = read_layouts(path, options)
        for sheet_name, layout in layouts.items():
            source = join_labels(name, sheet_name) if len(layouts) > 1 else name
            has_clock = bool(layout.time_columns) or layout.frame_column is not None
            is_array = path.suffix.lower() in ARRAY_SUFFIXES
            file = _SourceFile(
                path,
                source,
                extract_tracks(layout, source),
                layout.tool,
                layout.export_key,
                layout.export_rank,
                may_be_auxiliary=not layout.tool and (is_array or not has_clock),
            )
            files.append(file)
    except TrackError as error:
        error.path = path
        raise
    except InputError as error:
        raise TrackError(str(error), path=path) from error
    return files


def _iter_files(root: Path) -> Iterator[Path]:
    """Yield the files under `root`, except hidden files, lock files and pursuitnet's reports."""
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        report_names = []
        if REPORT_MANIFEST in names:
            if Path(directory) != root:
                continue
            report_names = json.loads(Path(directory, REPORT_MANIFEST).read_bytes())
        for name in names:
            if not name.startswith((".", "~$")) and name not in report_names:
                yield Path(directory, name)


def _read_directory(root: Path, options: ReadOptions) -> tuple[list[_SourceFile], list[str]]:
    """Read the files under `root`, and return them with notes on the skipped files."""
    files = []
    errors = {}
    skipped: dict[Message, list[str]] = defaultdict(list)  # file names, by reason
    for path in show_progress(sorted(_iter_files(root)), "reading"):
        name = path.relative_to(root).as_posix()
        if path.suffix.lower() not in SUPPORTED_SUFFIXES:
            reason = f"{path.suffix} files cannot be read" if path.suffix else "no suffix"
            skipped[(reason,)].append(name)
            continue
        try:
            files += _read_file(path, name, options)
        except NoTracksError as error:
            skipped[error.message].append(name)
        except TrackError as error:
            errors[path] = error

    # In a known tool's output directory, arrays and tables with no clock are auxiliary files.
    tools = {file.path.parent: file.tool for file in files if file.tool}
    for path, read_error in errors.items():
        if path.parent not in tools or path.suffix.lower() not in ARRAY_SUFFIXES:
            raise read_error
    auxiliary_paths = list(errors)
    preferred_paths = _find_preferred_exports(files)
    camera_paths = _find_camera_views(files)
    kept_files = []
    for file in files:
        if file.export_key is not None and preferred_paths[file.tool, file.export_key] != file.path:
            skipped[("duplicate export of a file that was read",)].append(file.source)
        elif file.path in camera_paths:
            skipped[("one camera's view of a 3D file that was read",)].append(file.source)
        elif file.may_be_auxiliary and file.path.parent in tools:
            auxiliary_paths.append(file.path)
        else:
            kept_files.append(file)
    for path in auxiliary_paths:
        skipped[(f"auxiliary output of {tools[path.parent]}",)].append(path.name)

    notes: list[Message] = [
        [f"skipped {format_names(names)} (", *message, ")"]
        for message, names in list(skipped.items())[:_MAX_NOTES]
    ]
    if not kept_files:
        raise TrackError(*join_messages("; ", [[f"{root} has no readable tracks"], *notes]))
    return kept_files, [format_message(note) for note in notes]


def _find_preferred_exports(files: list[_SourceFile]) -> dict[tuple[str, Hashable], Path]:
    """Map each tool and export key to the path with the lowest export rank."""
    preferred_paths: dict[tuple[str, Hashable], Path] = {}
    for file in sorted(files, key=lambda file: (file.export_rank, file.path)):
        preferred_paths.setdefault((file.tool, file.export_key), file.path)
    return preferred_paths


def _find_camera_views(files: list[_SourceFile]) -> set[Path]:
    """Return the paths of the 2D DeepLabCut files from which one of `files` was triangulated."""
    paths_by_dims = defaultdict(list)
    for file in files:
        if file.tool == deeplabcut.TOOL:
            paths_by_dims[file.tracks.position.shape[1]].append(file.path)
    return {
        path
        for path in paths_by_dims[2]
        if any(deeplabcut.is_camera_view(path, path_3d) for path_3d in paths_by_dims[3])
    }


def _concatenate_sources(
    sources: dict[str, SourceTracks], source_name: str, options: ReadOptions
) -> tuple[pd.DataFrame, str, list[str]]:
    """Return the points of all `sources`, their unit, and notes on the kept and dropped points."""
    drop_counts = sum((tracks.drop_counts for tracks in sources.values()), Counter[str]())
    drop_summary = ", ".join(f"{count:,} {reason}" for reason, count in drop_counts.items())
    sources = {source: tracks for source, tracks in sources.items() if len(tracks.time)}
    require(sources, f"{source_name} has no usable points: dropped {drop_summary}")
    unit = _get_common_unit(sources, source_name)
    epochs = [tracks.epoch for tracks in sources.values() if tracks.epoch is not None]
    first_epoch = min(epochs, default=0)
    labels: list[dict[str, str]] = []
    track_id_blocks = []
    time_blocks = []
    for tracks in sources.values():
        track_id_blocks.append(tracks.track_ids + len(labels))
        time_blocks.append(tracks.time + ((tracks.epoch or first_epoch) - first_epoch))
        labels += tracks.labels
    if options.name_scope is None:
        link_by_file_name(labels)
    track_ids = np.concatenate(track_id_blocks)
    time = np.concatenate(time_blocks)
    position = np.concatenate([tracks.position for tracks in sources.values()])
    notes = []
    if unit == DEGREES:
        position[:, :2], (longitude, latitude) = project_to_meters(position[:, :2])
        unit = "m"
        notes.append(
            f"projected degrees to metres east and north of {latitude:.5f}° N, {longitude:.5f}° E"
        )
    track_count = np.count_nonzero(np.bincount(track_ids))
    notes.append(f"kept {len(time):,} points in {track_count:,} tracks")
    if drop_summary:
        notes.append(f"dropped points: {drop_summary}")
    points = pd.DataFrame(labels).take(track_ids).reset_index(drop=True)
    points = points.assign(time=time, **dict(zip("xyz", position.T, strict=False)))
    return points, unit, notes


def _get_common_unit(sources: dict[str, SourceTracks], source_name: str) -> str:
    """Return the unit of length, after checking that all `sources` agree in it and in dimension."""
    source_by_dims = {f"{tracks.position.shape[1]}D": name for name, tracks in sources.items()}
    source_by_unit = {tracks.unit: name for name, tracks in sources.items() if tracks.unit}
    if DEGREES in source_by_unit:
        source_by_unit = {tracks.unit or "other units": name for name, tracks in sources.items()}
    for examples in source_by_dims, source_by_unit:
        kinds = " and ".join(f"{kind} ({name})" for kind, name in examples.items())
        require(len(examples) < 2, f"{source_name} mixes tracks in {kinds}: read them separately")
    return next(iter(source_by_unit), "")
