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

# Whether a track file belongs to a video: by the size of its image, and by its length.


LARGEST_FRACTION = 2
"""If no box ends further right than this many pixels, the boxes are fractions of the image."""

STRAY_SHARE = 0.1
"""A tracker follows a few people out of the image. More boxes than this share are a mistake."""

SMALLER_COPY = 2 / 3
"""The largest usual step down in size, from 1080 to 720 rows."""

TELLING_BOXES = 100
"""Fewer boxes than this can keep to one corner of the image by chance."""

RATE_RATIOS = range(2, 11)
"""By how much a tracker that skips frames, or a copy at another rate, changes their number."""

TELLING_FRAMES = 25
"""A smaller number of frames is too often such a part of another by chance."""

UNTRACKED_SHARE = 0.1
"""Tracks that end earlier than the video by this share of it, and by a second, get a warning."""


def check_boxes(table: MotTable, width: int, height: int) -> None:
    """Refuse boxes that are not in the pixels of an image of this size, and warn of odd ones."""
    left, top, right, bottom = table.records["box"].T
    image = f"the {width}x{height} image"
    extent = f"{right.max() * width:.0f}x{bottom.max() * height:.0f}"
    if right.max() * width <= LARGEST_FRACTION < width:
        raise bad_input(table.path, "its boxes look like fractions of the image", FORMAT)

    if not table.columns.is_named and _are_corners(table.records["box"]):
        cause = "its fifth and sixth columns look like a corner, and not like a width and a height"
        raise bad_input(table.path, cause, "If so, add the first line frame,id,x1,y1,x2,y2.")

    centre_is_beyond = (left + right > 2) | (top + bottom > 2)
    share_beyond = np.mean(centre_is_beyond & table.records["visible"])
    if share_beyond > STRAY_SHARE:
        cause = f"{share_beyond:.0%} of its boxes are outside {image}, and they reach to {extent}"
        fix = "If it was made on a larger copy, use that video or scale the boxes to this one."
        raise bad_input(table.path, cause, fix)

    is_outside = (left >= 1) | (top >= 1) | (right <= 0) | (bottom <= 0)
    lines = table.records["line"][is_outside & table.records["visible"]]
    if len(lines):
        table.warn(f"boxes lie outside {image}: {len(lines)}, the first on line {lines[0]}")
    if len(left) >= TELLING_BOXES and max(right.max(), bottom.max()) <= SMALLER_COPY:
        table.warn(f"its boxes reach only to {extent} of {image}; was it made on a smaller copy?")


def _are_corners(boxes: np.ndarray) -> bool:
    """Tell whether the sizes overshoot the image, and would all be right as second corners."""
    starts = boxes[:, :2]
    ends = boxes[:, 2:]
    if np.mean((ends > 1).any(axis=1)) <= STRAY_SHARE:
        return False
    return bool((ends - starts > starts).all())


def check_frames(table: MotTable, times: Sequence[float], first_number: int) -> None:
    """Refuse frame numbers that count another video's frames, and warn if they end elsewhere."""
    first = int(table.records["frame"].min())
    last = int(table.records["frame"].max())
    count = last - first_number + 1
    length = f"the video has {len(times)}"
    if first_number == 0:
        length += ", counted from 0 as in this file"
    if first - first_number >= len(times):
        raise bad_input(table.path, f"its first frame is {first}, and {length}", FORMAT)

    ratio = _whole_ratio(count, len(times))
    if ratio is not None and count < len(times):
        cause = f"it ends at frame {last} and {length}, so it seems to count one frame in {ratio}"
        fix = (
            "Use the video's own frame numbers. If the tracks do end there, "
            "add a line for the video's last frame with the confidence 0."
        )
        raise bad_input(table.path, cause, fix)
    if ratio is not None:
        cause = (
            f"it goes on to frame {last} and {length}, "
            f"so it seems to be of a copy with {ratio} times the frame rate"
        )
        fix = "Use that video. If this one is only shorter, delete the lines after its end."
        raise bad_input(table.path, cause, fix)

    if count > len(times):
        table.warn(f"it goes on to frame {last}, and {length}")
    elif times[-1] - times[count - 1] > max(1.0, UNTRACKED_SHARE * times[-1]):
        table.warn(f"it ends at frame {last}, and {length}; check that both have one frame rate")


def _whole_ratio(first: int, second: int) -> int | None:
    """Return N if one of two numbers of frames is what taking every Nth leaves of the other."""
    fewer, more = sorted([first, second])
    if fewer < TELLING_FRAMES:
        return None
    return next((ratio for ratio in RATE_RATIOS if abs(fewer - more / ratio) < 1), None)


# Leaving out the classes of a track file that are not players, such as the ball.


LABELS_FILE = "labels.txt"
"""CVAT exports it beside the tracks. Its lines name the classes from 1 on."""

NOT_A_PLAYER = re.compile(r"(ball|\b(puck|net|court|referee|umpire|coach|spectator))s?$")
"""Matches the end of a class's name, so ``sports ball`` but not ``ball carrier``."""

MOST_CLASSES = 100
"""A column with more values than this holds something else, such as a position."""

LARGEST_BALL = 1 / 3
"""Of a person's height. A ball is an eighth of it, and more only when it is near the camera."""

NARROWEST_BALL = 2 / 3
"""A ball's box is about as wide as it is high, and a person's is under half of that."""


def keep_player_classes(table: MotTable, aspect: float) -> None:
    """Drop what is no player from a table of several classes, and say what was done.

    A class is known by its name. One that has only a number is a ball if it is small and square.
    """
    if not 1 < len(table.classes) <= MOST_CLASSES:
        return
    names = _class_names(table)
    sizes = {index: _usual_size(table, index, aspect) for index in table.classes.values()}
    person_height = max(height for _, height in sizes.values())

    others = []
    for index, name in names.items():
        width, height = sizes[index]
        looks_like_ball = NARROWEST_BALL * height <= width and height < LARGEST_BALL * person_height
        is_named_other = NOT_A_PLAYER.search(name.lower().replace("_", " "))
        if is_named_other or (is_number(name) and looks_like_ball):
            others.append(index)

    is_player = ~np.isin(table.records["class"], others)
    if others and is_player.any():
        listed = ", ".join(names[index] for index in others)
        table.warn(f"left out {(~is_player).sum()} boxes of no player, whose class is {listed}")
        table.records = table.records[is_player]
    else:
        table.warn(f"it has {len(names)} classes, and all of them were taken for players")


def _class_names(table: MotTable) -> dict[int, str]:
    """Return each class's name by its index. A number's name may be in ``LABELS_FILE``."""
    as_written = {index: text for text, index in table.classes.items()}
    labels_file = table.path.with_name(LABELS_FILE)
    texts = {index: text.removesuffix(".0") for index, text in as_written.items()}
    if not labels_file.is_file() or not all(text.isdecimal() for text in texts.values()):
        return as_written

    labels = [line.strip() for line in read_text(labels_file).splitlines() if line.strip()]
    numbers = {index: int(text) for index, text in texts.items()}
    first_number = min(1, *numbers.values())
    if max(numbers.values()) - first_number >= len(labels):
        return as_written  # the labels are another file's
    return {index: labels[number - first_number] for index, number in numbers.items()}


def _usual_size(table: MotTable, index: int, aspect: float) -> tuple[float, float]:
    """Return the median width and height of a class's boxes, in heights of the image."""
    left, top, right, bottom = table.records["box"][table.records["class"] == index].T
    if not len(left):
        return 0.0, 0.0
    return aspect * float(np.median(right - left)), float(np.median(bottom - top))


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
