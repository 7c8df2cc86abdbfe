"""The metrics and tables of a recording's proteanism, per track and per group."""

from collections.abc import Hashable

import numpy as np
from pandas import DataFrame

from pursuitnet.core import log, show_progress
from pursuitnet.reporting.result import Result
from pursuitnet.studies.proteanism.measure import Proteanism, measure_proteanism
from pursuitnet.studies.proteanism.pooled import Track, compute_pooled_entropy
from pursuitnet.studies.proteanism.sampling import MIN_TURNS
from pursuitnet.tracks import Recording, split_segments
from pursuitnet.tracks.analysis import summarize_tracks


def analyze_proteanism(recording: Recording, length: float | None, order: int) -> Result:
    """Measure each track and each group. `length` and `order` are as in `measure_proteanism`."""
    tracks = _collect_tracks(recording)
    measurements = {
        name: measure_proteanism(track.segments, length, order)
        for name, track in show_progress(tracks.items(), "measuring tracks")
    }
    group_by_track = recording.get_groups()
    groups: dict[str, list[Track]] = {}
    for name, track in tracks.items():
        groups.setdefault(group_by_track[name], []).append(track)
    pooled_entropy = compute_pooled_entropy(groups, length, order)
    if pooled_entropy.empty:
        log.warning(f"the tracks are too short to measure: a group needs {MIN_TURNS} turns")
        group_rows = []
    else:
        group_rows = _summarize_groups(pooled_entropy)

    track_rows = [
        {"track": name, "group": group, **_summarize_track(measurements.get(name), length, order)}
        for name, group in group_by_track.items()
    ]
    pursuit_rows = [
        {"track": name, "length": measurement.length, **row}
        for name, measurement in measurements.items()
        for row in measurement.pursuit
    ]
    entropy_rows = [
        {"track": name, "chosen": row["length"] == measurement.length, **row}
        for name, measurement in measurements.items()
        for row in measurement.entropy
    ]
    metrics = {"groups": group_rows, "tracks": track_rows, "pursuit": pursuit_rows}
    tables = {
        "entropy": pooled_entropy,
        "tracks": DataFrame(track_rows),
        "pursuit": DataFrame(pursuit_rows),
        "track_entropy": DataFrame(entropy_rows),
    }
    return summarize_tracks(recording) | Result(metrics, tables)


def _summarize_groups(table: DataFrame) -> list[dict[Hashable, object]]:
    """Return the rows at the selected length, each with its group's range of resolved lengths."""
    resolved_lengths = table[table["resolved"]].groupby("group")["length"]
    ranges = resolved_lengths.agg(min_resolved_length="min", max_resolved_length="max")
    return table[table["chosen"]].join(ranges, on="group").to_dict("records")


def _collect_tracks(recording: Recording) -> dict[str, Track]:
    """Return each track's contiguous segments in the horizontal plane, by the track's name."""
    tracks: dict[str, Track] = {}
    for segment in split_segments(recording):
        track = tracks.setdefault(segment.track, Track(segment.animal, []))
        track.segments.append(np.ascontiguousarray(segment.position[:, :2]))
    return tracks


def _summarize_track(
    measurement: Proteanism | None, requested_length: float | None, max_order: int
) -> dict[str, str | float | None]:
    """Return a track's cells in the table `tracks`. `note` gives the reason for missing values."""
    if measurement is None or not measurement.entropy:
        return {"note": f"too short alone: under {MIN_TURNS} turns"}
    rows = [
        row for row in measurement.entropy if row["length"] == measurement.length and row["enough"]
    ]
    if not rows and requested_length:
        return {"note": "too short for this length, or sampled too sparsely"}
    if not rows:
        return {"note": "not distinguishable from tracking noise at any length with enough turns"}
    highest_order = rows[-1]["order"]
    notes = []
    if not rows[0]["resolved"]:
        notes.append("tracking noise or smoothing may affect this length")
    if highest_order < max_order:
        notes.append(f"too short for orders above {highest_order}")
    return {
        "note": "; ".join(notes),
        "length": measurement.length,
        "turns": rows[-1]["turns"],
        "bits_at_order_0": rows[0]["held_out"],
        "highest_order": highest_order,
        "bits_at_highest_order": rows[-1]["held_out"],
    }
