"""Tracks in the MOT Challenge's text format: ``frame, id, left, top, width, height, ...``."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import atomic_write
from gar.tracking.lost import LostTracks
from gar.tracking.mot_checks import check_boxes, check_frames
from gar.tracking.mot_classes import keep_player_classes
from gar.tracking.mot_table import MotTable
from gar.tracking.state import TrackerState
from gar.tracking.tracker import IoUTracker

LONGEST_INTERPOLATED_GAP = 0.25
"""Seconds. Where a file skips whole frames for no longer, its tracker just ran at a lower rate."""

LONGEST_STRIDE = 2.0
"""Seconds. A file that has boxes only on every Nth frame is interpolated up to this interval."""

JUST_LOST = 1e-3
"""Seconds since the last detection of a box that the file marks as missing."""

SMALLEST_SIZE = 0.01
"""Pixels. A smaller width or height would be written as zero, which cannot be read back."""

GIVEN_IDS = LostTracks(max_age=LostTracks.occluded_max_age)
"""Ids from a file can be trusted, so an absent person is kept as long as an occluded one."""


def read_mot(
    path: Path, times: Sequence[float], width: int, height: int
) -> tuple[list[TrackerState], list[str]]:
    """Return all that ``stream_mot`` gives, with the states in a list."""
    states, warnings = stream_mot(path, times, width, height)
    return list(states), warnings


def stream_mot(
    path: Path, times: Sequence[float], width: int, height: int
) -> tuple[Iterator[TrackerState], list[str]]:
    """Return the states of a video whose frames are at ``times``, one by one, and any warnings.

    Frames count from 1, or from 0 if the file has a frame 0. Plain detections, whose id is -1, are
    tracked.
    """
    table = MotTable.read(path, width, height)
    first_number = min(1, int(table.records["frame"].min()))
    keep_player_classes(table, width / height)
    check_boxes(table, width, height)
    check_frames(table, times, first_number)

    has_id = table.records["id"] >= 0
    if has_id.any() and not has_id.all():
        line = table.records["line"][has_id.argmin()]
        table.warn(f"line {line} has no id, so all the boxes were tracked anew and got new ids")

    wanted = _frames_with_states(table, times, first_number)
    found = _found_states(table, times, first_number, wanted)
    return _tracked(found, bool(has_id.all()), width / height), table.warnings


def describe_mot(path: Path) -> dict[str, Any]:
    """Return what is read from a track file, as far as that can be told without its video."""
    table = MotTable.read(path, width=1, height=1)
    keep_player_classes(table, aspect=1)
    records = table.records
    frames = np.unique(records["frame"])
    ids = np.unique(records["id"])
    columns = table.columns
    return {
        "columns": {name: columns.places[name] + 1 for name in ("frame", *columns.layout)},
        "has_header": columns.is_named,
        "boxes": len(records),
        "missing": int((~records["visible"]).sum()),
        "tracks": int((ids >= 0).sum()),
        "first_frame": int(frames[0]),
        "last_frame": int(frames[-1]),
        "frame_step": _stride(frames),
        "extent": records["box"][:, 2:].max(axis=0).round().astype(int).tolist(),
        "warnings": table.warnings,
    }


def _stride(frames: np.ndarray) -> int:
    """Return the usual step between the rising numbers of the frames that have boxes."""
    steps = np.diff(frames)
    if len(steps) < 2:
        return 1  # a single step is a gap, and not a habit
    return int(np.quantile(steps, 1 / 2, method="lower"))


def _frames_with_states(table: MotTable, times: Sequence[float], first_number: int) -> np.ndarray:
    """Return the index of every frame but those of the gaps that are to be interpolated."""
    boxed = np.unique(table.records["frame"]) - first_number
    boxed = boxed[boxed < len(times)]
    steps = np.diff(boxed)
    seconds = np.diff(np.asarray(times)[boxed])
    stride = _stride(boxed)

    is_brief = seconds <= LONGEST_INTERPOLATED_GAP
    # A tracker that runs so many times a second alternates between two steps, such as 12 and 13.
    is_stride = (stride > 1) & (steps <= stride + 1) & (seconds <= LONGEST_STRIDE)
    if (is_stride & ~is_brief).any():
        span = f"from {times[boxed[0]]:.2f} to {times[boxed[-1]]:.2f} s"
        table.warn(
            f"it has boxes on one frame in {stride}, {span}; those between were interpolated"
        )
    elif stride > 1 and not is_stride.any():
        table.warn(f"it has boxes on one frame in {stride}, which is too few to interpolate")

    wanted = np.ones(len(times), bool)
    for gap in np.flatnonzero((is_brief | is_stride) & (steps > 1)):
        wanted[boxed[gap] + 1 : boxed[gap + 1]] = False
    return np.flatnonzero(wanted)


def _found_states(
    table: MotTable, times: Sequence[float], first_number: int, wanted: np.ndarray
) -> Iterator[TrackerState]:
    """Yield the people whom the file has in each of the ``wanted`` frames."""
    numbers = table.records["frame"]
    order = np.argsort(numbers, kind="stable").astype(np.int32)
    bounds = np.searchsorted(numbers[order], np.arange(len(times) + 1) + first_number)
    for index in wanted:
        rows = order[bounds[index] : bounds[index + 1]]
        records = _distinct(table.path, table.records[rows])
        yield TrackerState(
            times[index],
            ids=records["id"].astype(np.int64),
            boxes=records["box"].copy(),
            time_since_update=np.where(records["visible"], 0, JUST_LOST),
            playing=np.ones(len(records)),
        )


def _distinct(path: Path, records: np.ndarray) -> np.ndarray:
    """Return one frame's records in order of id and box, without those that repeat another."""
    ids = records["id"].tolist()
    boxes = map(tuple, records["box"].tolist())
    entries = zip(ids, boxes, records["visible"].tolist(), strict=True)

    index_by_entry: dict[tuple[int, tuple[float, ...], bool], int] = {}
    taken_ids = set()
    for index, (entry, line) in enumerate(zip(entries, records["line"].tolist(), strict=True)):
        if entry in index_by_entry:
            continue
        track_id = ids[index]
        if track_id >= 0 and track_id in taken_ids:
            cause = f"id {track_id} already has another box in frame {records['frame'][index]}"
            raise bad_input(path, cause, "Delete one of the two lines.", line)
        taken_ids.add(track_id)
        index_by_entry[entry] = index
        limits.check_actors(path, len(index_by_entry), line)
    return records[[index_by_entry[entry] for entry in sorted(index_by_entry)]]


def _tracked(
    found_states: Iterable[TrackerState], has_ids: bool, aspect: float
) -> Iterator[TrackerState]:
    """Yield each state together with the people who have been lost for a short while."""
    state = TrackerState(time=-1.0)
    for found in found_states:
        if has_ids:
            state = GIVEN_IDS.carry_over(state, found)
        else:
            detected = found.select(found.visible)
            detected.ids = IoUTracker().match(detected.boxes, state, aspect)
            state = LostTracks().carry_over(state, detected)
        yield state


def write_mot(path: Path, states: Iterable[TrackerState], width: int, height: int) -> None:
    """Write one state a frame. A missing actor keeps its id and its box, with confidence 0."""
    with atomic_write(path) as partial, partial.open("w", encoding="ascii", newline="") as file:
        for frame, state in enumerate(states, 1):
            file.writelines(_lines(frame, state, width, height))


def _lines(frame: int, state: TrackerState, width: int, height: int) -> Iterator[str]:
    pixels = state.boxes * [width, height, width, height]
    people = zip(state.ids.tolist(), pixels.tolist(), state.visible, strict=True)
    for track_id, (left, top, right, bottom), visible in sorted(people):
        box_width = max(right - left, SMALLEST_SIZE)
        box_height = max(bottom - top, SMALLEST_SIZE)
        box = f"{left:.2f},{top:.2f},{box_width:.2f},{box_height:.2f}"
        yield f"{frame},{track_id},{box},{int(visible)},-1,-1,-1\n"
