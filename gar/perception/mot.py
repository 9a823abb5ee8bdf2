"""Tracks in the MOT Challenge's text format: ``frame, id, left, top, width, height, ...``."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import atomic_write, read_text
from gar.core.tables import is_number
from gar.perception.mot_table import FORMAT, MotTable
from gar.perception.tracker import IoUTracker, LostTracks
from gar.perception.tracks import TrackerState

# Seconds. Where a file skips whole frames for no longer, its tracker just ran at a lower rate.
LONGEST_INTERPOLATED_GAP = 0.25
# Seconds. A file that has boxes only on every Nth frame is interpolated up to this interval.
LONGEST_STRIDE = 2.0
# A tracker follows a few people out of the image. More boxes than this share are a mistake.
STRAY_SHARE = 0.1
# This matches the end of a class's name, so "sports ball" but not "ball carrier".
NOT_A_PLAYER = re.compile(r"(ball|\b(puck|net|court|referee|umpire|coach|spectator))s?$")


def stream_mot(
    path: Path, times: Sequence[float], width: int, height: int
) -> tuple[Iterator[TrackerState], list[str]]:
    """Return the states of a video whose frames are at ``times``, one by one, and any warnings.

    Frames count from 1, or from 0 if the file has a frame 0. Plain detections, whose id is -1, are
    tracked.
    """
    table = MotTable(path, width, height)
    first_number = min(1, int(table.records["frame"].min()))
    _keep_player_classes(table, width / height)
    _check_boxes(table, width, height)
    _check_frames(table, times, first_number)

    has_id = table.records["id"] >= 0
    if has_id.any() and not has_id.all():
        line = table.records["line"][has_id.argmin()]
        table.warn(f"line {line} has no id, so all the boxes were tracked anew and got new ids")
    wanted = _frames_with_states(table, times, first_number)

    def states(has_ids: bool) -> Iterator[TrackerState]:
        numbers = table.records["frame"]
        order = np.argsort(numbers, kind="stable").astype(np.int32)
        bounds = np.searchsorted(numbers[order], np.arange(len(times) + 1) + first_number)
        # Ids from a file can be trusted, so an absent person is kept as long as an occluded one.
        lost = LostTracks(max_age=LostTracks.occluded_max_age) if has_ids else LostTracks()
        state = TrackerState(time=-1.0)
        for index in wanted:
            records = _distinct(path, table.records[order[bounds[index] : bounds[index + 1]]])
            found = TrackerState(
                times[index],
                ids=records["id"].astype(np.int64),
                boxes=records["box"].copy(),
                time_since_update=np.where(records["visible"], 0, 1e-3),  # missing is just lost
                playing=np.ones(len(records)),
            )
            if not has_ids:
                found = found.select(found.visible)
                found.ids = IoUTracker().match(found.boxes, state, width / height)
            state = lost.carry_over(state, found)
            yield state

    return states(bool(has_id.all())), table.warnings


def describe_mot(path: Path) -> dict[str, Any]:
    """Return what is read from a track file, as far as that can be told without its video."""
    table = MotTable(path, width=1, height=1)
    _keep_player_classes(table, aspect=1)
    records = table.records
    frames = np.unique(records["frame"])
    return {
        "columns": {name: table.columns[name] + 1 for name in ("frame", *table.layout)},
        "has_header": table.has_header,
        "boxes": len(records),
        "missing": int((~records["visible"]).sum()),
        "tracks": int((np.unique(records["id"]) >= 0).sum()),
        "first_frame": int(frames[0]),
        "last_frame": int(frames[-1]),
        "frame_step": _stride(frames),
        "extent": records["box"][:, 2:].max(axis=0).round().astype(int).tolist(),
        "warnings": table.warnings,
    }


def write_mot(path: Path, states: Iterable[TrackerState], width: int, height: int) -> None:
    """Write one state a frame. A missing actor keeps its id and its box, with confidence 0."""
    with atomic_write(path) as partial, partial.open("w", encoding="ascii", newline="") as file:
        for frame, state in enumerate(states, 1):
            pixels = state.boxes * [width, height, width, height]
            people = zip(state.ids.tolist(), pixels.tolist(), state.visible, strict=True)
            for track_id, (left, top, right, bottom), visible in sorted(people):
                # A size that is written as zero cannot be read back.
                size = f"{max(right - left, 0.01):.2f},{max(bottom - top, 0.01):.2f}"
                box = f"{left:.2f},{top:.2f},{size}"
                file.write(f"{frame},{track_id},{box},{int(visible)},-1,-1,-1\n")


def _keep_player_classes(table: MotTable, aspect: float) -> None:
    """Drop what is no player from a table of several classes, and say what was done."""
    if not 1 < len(table.classes) <= 100:  # With more values, the column holds something else.
        return
    names = _class_names(table)
    sizes = np.zeros((len(names), 2))  # each class's usual width and height, in image heights
    for index in np.unique(table.records["class"]):
        boxes = table.records["box"][table.records["class"] == index]
        sizes[index] = np.median(boxes[:, 2:] - boxes[:, :2], axis=0) * [aspect, 1]

    others = []
    for index, (name, (width, height)) in enumerate(zip(names, sizes, strict=True)):
        # A ball is about square and an eighth of a person's height, or more near the camera.
        is_ball = is_number(name) and width >= 2 / 3 * height and height < sizes[:, 1].max() / 3
        if is_ball or NOT_A_PLAYER.search(name.lower().replace("_", " ")):
            others.append(index)

    is_player = ~np.isin(table.records["class"], others)
    if others and is_player.any():
        listed = ", ".join(names[index] for index in others)
        table.warn(f"left out {(~is_player).sum()} boxes of no player, whose class is {listed}")
        table.records = table.records[is_player]
    else:
        table.warn(f"it has {len(names)} classes, and all of them were taken for players")


def _class_names(table: MotTable) -> list[str]:
    """Return each class's name. CVAT gives numbers from 1, and lists the names in labels.txt."""
    labels_file = table.path.with_name("labels.txt")
    texts = [text.removesuffix(".0") for text in table.classes]
    if labels_file.is_file() and all(text.isdecimal() for text in texts):
        labels = [line.strip() for line in read_text(labels_file).splitlines() if line.strip()]
        numbers = [int(text) for text in texts]
        first = min(1, *numbers)
        if max(numbers) - first < len(labels):  # or else they are another file's
            return [labels[number - first] for number in numbers]
    return list(table.classes)


def _check_boxes(table: MotTable, width: int, height: int) -> None:
    """Refuse boxes that are not in the pixels of an image of this size, and warn of odd ones."""
    boxes = table.records["box"]
    left, top, right, bottom = boxes.T
    if right.max() * width <= 2 < width:
        raise bad_input(table.path, "its boxes look like fractions of the image", FORMAT)

    overshoots = np.mean((right > 1) | (bottom > 1)) > STRAY_SHARE
    sizes_could_be_corners = (right - left > left).all() and (bottom - top > top).all()
    if overshoots and not table.has_header and sizes_could_be_corners:
        cause = "its fifth and sixth columns look like a corner, and not like a width and a height"
        raise bad_input(table.path, cause, "If so, add the first line frame,id,x1,y1,x2,y2.")

    image = f"the {width}x{height} image"
    extent = f"{right.max() * width:.0f}x{bottom.max() * height:.0f}"
    centre_is_beyond = (left + right > 2) | (top + bottom > 2)
    share = np.mean(centre_is_beyond & table.records["visible"])
    if share > STRAY_SHARE:
        cause = f"{share:.0%} of its boxes are outside {image}, and they reach to {extent}"
        fix = "If it was made on a larger copy, use that video or scale the boxes to this one."
        raise bad_input(table.path, cause, fix)

    is_outside = (left >= 1) | (top >= 1) | (right <= 0) | (bottom <= 0)
    lines = table.records["line"][is_outside & table.records["visible"]]
    if len(lines):
        table.warn(f"boxes lie outside {image}: {len(lines)}, the first on line {lines[0]}")
    # 1080 to 720 rows is the smallest usual step down. A few boxes keep to a corner by chance.
    if len(boxes) >= 100 and max(right.max(), bottom.max()) <= 2 / 3:
        table.warn(f"its boxes reach only to {extent} of {image}; was it made on a smaller copy?")


def _check_frames(table: MotTable, times: Sequence[float], first_number: int) -> None:
    """Refuse frame numbers that count another video's frames, and warn if they end elsewhere."""
    first = int(table.records["frame"].min())
    last = int(table.records["frame"].max())
    count = last - first_number + 1
    length = f"the video has {len(times)}"
    if first_number == 0:
        length += ", counted from 0 as in this file"
    if first - first_number >= len(times):
        raise bad_input(table.path, f"its first frame is {first}, and {length}", FORMAT)

    # Is one number what taking every Nth frame leaves of the other? Small ones are so by chance.
    fewer, more = sorted([count, len(times)])
    ratio = next((n for n in range(2, 11) if fewer >= 25 and abs(fewer - more / n) < 1), None)
    if ratio and count < len(times):
        cause = f"it ends at frame {last} and {length}, so it seems to count one frame in {ratio}"
        fix = (
            "Use the video's own frame numbers. If the tracks do end there, "
            "add a line for the video's last frame with the confidence 0."
        )
        raise bad_input(table.path, cause, fix)
    if ratio:
        guess = f"so it seems to be of a copy with {ratio} times the frame rate"
        fix = "Use that video. If this one is only shorter, delete the lines after its end."
        raise bad_input(table.path, f"it goes on to frame {last} and {length}, {guess}", fix)

    if count > len(times):
        table.warn(f"it goes on to frame {last}, and {length}")
    elif times[-1] - times[count - 1] > max(1.0, 0.1 * times[-1]):
        table.warn(f"it ends at frame {last}, and {length}; check that both have one frame rate")


def _stride(frames: np.ndarray) -> int:
    """Return the usual step between rising frame numbers. A single step is a gap, not a habit."""
    return int(np.quantile(np.diff(frames), 1 / 2, method="lower")) if len(frames) > 2 else 1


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
    sparse = f"it has boxes on one frame in {stride}"
    if (is_stride & ~is_brief).any():
        span = f"from {times[boxed[0]]:.2f} to {times[boxed[-1]]:.2f} s"
        table.warn(f"{sparse}, {span}; those between were interpolated")
    elif stride > 1 and not is_stride.any():
        table.warn(f"{sparse}, which is too few to interpolate")

    wanted = np.ones(len(times), bool)
    for gap in np.flatnonzero((is_brief | is_stride) & (steps > 1)):
        wanted[boxed[gap] + 1 : boxed[gap + 1]] = False
    return np.flatnonzero(wanted)


def _distinct(path: Path, records: np.ndarray) -> np.ndarray:
    """Return one frame's records in order of id and box, without those that repeat another."""
    ids = records["id"].tolist()
    boxes = map(tuple, records["box"].tolist())
    entries = zip(ids, boxes, records["visible"].tolist(), strict=True)

    index_of: dict[tuple[int, tuple[float, ...], bool], int] = {}
    taken_ids = set()
    for index, (entry, line) in enumerate(zip(entries, records["line"].tolist(), strict=True)):
        if entry in index_of:
            continue
        if ids[index] >= 0 and ids[index] in taken_ids:
            cause = f"id {ids[index]} already has another box in frame {records['frame'][index]}"
            raise bad_input(path, cause, "Delete one of the two lines.", line)
        taken_ids.add(ids[index])
        index_of[entry] = index
        limits.check_actors(path, len(index_of), line)
    return records[[index_of[entry] for entry in sorted(index_of)]]
