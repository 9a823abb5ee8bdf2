"""The Volleyball dataset's tracks as one pickle, ``tracks_normalized.pkl``.

It holds a dict in which ``[(video, key)][frame]`` is an array with a row for each person, in 0..1.
Rows of four are ``y1 x1 y2 x2``. Rows of five, in the weakly supervised variant of the file, are
``x1 y1 x2 y2 score``.
"""

import pickle
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gar.core import limits
from gar.core.errors import GarError, bad_input, first_line, suggest
from gar.core.tables import Row, data_rows, is_number
from gar.datasets.volleyball_labels import ACTIONS, LABELS, spell
from gar.perception.detector import assign, iou
from gar.perception.tracks import NO_ACTION, Tracks

# The lines of the Volleyball dataset's ``annotations.txt``.
#
# A line names a clip's key frame and its group activity. It then has five cells for each player: a
# box ``x y w h``, in pixels from the top left, and an action::
#
#     48075.jpg r_set 300 400 80 130 setting 700 420 70 120 standing
#
# The dataset's README puts the action before the box, and its files put it after. Both are read.


CELLS_PER_PLAYER = 5

LONGEST_FRAME_NUMBER = 12
"""Digits. This is beyond any video, and keeps frame numbers well within NumPy's integers."""

QUOTED_LENGTH = 40
"""An error message quotes at most this many characters of a cell."""

Box = tuple[float, float, float, float]
"""``x1 y1 x2 y2`` in pixels."""


@dataclass(frozen=True, slots=True)
class Annotation:
    """What one line says of a clip.

    Attributes:
        key: the number of the key frame, which also names the clip.
        label: the group activity, in gar's spelling.
        boxes: each player's box in the key frame.
        actions: each player's action, as ``action_index`` gives it.
    """

    key: int
    label: str
    boxes: list[Box]
    actions: list[int]

    def contradicts(self, other: "Annotation") -> bool:
        """Whether two lines about the same clip differ in its label or its boxes."""
        return self.label != other.label or self.boxes != other.boxes


def action_index(name: str) -> int:
    """The position of an action in ``ACTIONS``, or ``NO_ACTION`` if it is not one of them."""
    action = name.lower()
    return ACTIONS.index(action) if action in ACTIONS else NO_ACTION


def parse_annotation(row: Row) -> Annotation:
    """Read one line, or raise an error that names it."""
    key = _parse_key(row)
    label, players_start = _parse_label(row)

    player_count, spare_cells = divmod(len(row.cells) - players_start, CELLS_PER_PLAYER)
    if spare_cells:
        fix = "Give each player five values: x y w h action."
        raise row.error("a player's entry is incomplete", fix)
    limits.check_actors(row.path, player_count, row.line)

    boxes = []
    actions = []
    for column in range(players_start, len(row.cells), CELLS_PER_PLAYER):
        box, action = _parse_player(row, column)
        boxes.append(box)
        actions.append(action)
    return Annotation(key, label, boxes, actions)


def _parse_key(row: Row) -> int:
    name = row.cells[0]
    number = name.lower().removesuffix(".jpg").removesuffix(".png")
    if not number.isdecimal() or len(number) > LONGEST_FRAME_NUMBER:
        cause = f"'{name[:QUOTED_LENGTH]}' is not a key frame"
        raise row.error(cause, "Start the line with a name such as 48075.jpg.")
    return int(number)


def _parse_label(row: Row) -> tuple[str, int]:
    """The label and the column after it. A label typed as ``Right pass`` fills two cells."""
    if len(row.cells) > 2:
        two_words = spell(f"{row.cells[1]}_{row.cells[2]}")
        if two_words in LABELS:
            return two_words, 3

    typed = row.cells[1] if len(row.cells) > 1 else ""
    label = spell(typed)
    if label not in LABELS:
        raise row.error(f"unknown label '{typed[:QUOTED_LENGTH]}'", suggest(label, LABELS))
    return label, 2


def _parse_player(row: Row, column: int) -> tuple[Box, int]:
    """The box and the action in the five cells from ``column`` on."""
    first_cell = row.cells[column]
    last_cell = row.cells[column + CELLS_PER_PLAYER - 1]
    action_is_first = is_number(last_cell) and not is_number(first_cell)
    if action_is_first:
        return _parse_box(row, column + 1), action_index(first_cell)
    return _parse_box(row, column), action_index(last_cell)


def _parse_box(row: Row, column: int) -> Box:
    left = row.number(column, "coordinate")
    top = row.number(column + 1, "coordinate")
    width = row.number(column + 2, "coordinate")
    height = row.number(column + 3, "coordinate")
    if width <= 0 or height <= 0:
        raise row.error("a box has no area", "Give it a positive width and height.")
    return left, top, left + width, top + height


# The Volleyball dataset's ball as text files, one for each clip (Perez, Liu and Kot).
#
# Each line is ``x y``, the ball's centre in pixels, and ``0 0`` means that it is out of sight. The
# lines have no frame numbers: there are 41, for the 20 frames on each side of the key frame.


REACH = 20
"""The frames that a file covers on each side of the key frame."""

LINE_COUNT = 2 * REACH + 1
OUT_OF_SIGHT = (0, 0)


def read_ball_text(path: Path, offsets: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the ball's centre ``[K, 2]`` in fractions of the image, and NaN where it is unseen.

    Arguments:
        path: the file.
        offsets: ``[K]``, the frames to read, counted from the key frame. Each is rounded to a
            whole frame, and the ball is unseen in one that the file does not cover.
        size: the image's width and height.
    """
    pixels = np.array([_parse_point(row) for row in data_rows(path, spaced=True)])
    if len(pixels) != LINE_COUNT:
        cause = f"it has {len(pixels)} lines and not {LINE_COUNT}, so their frames are unknown"
        raise bad_input(path, cause, "Copy it again, or delete it to use the clip without a ball.")
    pixels[(pixels == OUT_OF_SIGHT).all(-1)] = np.nan

    frames = offsets.round().astype(int)
    is_covered = np.abs(frames) <= REACH
    centres = np.full((len(frames), 2), np.nan, np.float32)
    centres[is_covered] = pixels[frames[is_covered] + REACH] / size
    return centres


def _parse_point(row: Row) -> tuple[float, float]:
    if len(row.cells) != 2:
        fix = "Write x y, or 0 0 where the ball is out of sight."
        raise row.error(f"the line has {len(row.cells)} values", fix)
    return row.number(0, "coordinate"), row.number(1, "coordinate")


# The Volleyball dataset's tracks as text files, one for each clip (Sendo and Ukita).
#
# Each line is ``id x1 y1 x2 y2 frame lost grouping generated action``, with the box in pixels.
# ``grouping`` marks who performs the activity. It gives the label away, so it is never read.


FORMAT = "Write: id x1 y1 x2 y2 frame lost grouping generated action."
COLUMN_COUNT = 10
ID, LEFT, TOP, RIGHT, BOTTOM, FRAME, LOST, GROUPING, GENERATED, ACTION = range(COLUMN_COUNT)


class ClipTracks(NamedTuple):
    """What a file has for the frames of one clip.

    Attributes:
        tracks: a step for each frame, and a slot for each person.
        absent_frames: how many of the frames the file does not cover.
    """

    tracks: Tracks
    absent_frames: int


class _Entry(NamedTuple):
    """One person in one frame."""

    box: Box
    lost: bool
    action: int

    @property
    def visible(self) -> bool:
        left, top, right, bottom = self.box
        return not self.lost and right > left and bottom > top


def read_track_text(path: Path, frames: np.ndarray, size: tuple[int, int]) -> ClipTracks:
    """Read one clip's file. People take slots in the order in which it first lists them.

    Arguments:
        path: the file.
        frames: ``[T]``, the numbers of the frames to read.
        size: the image's width and height, by which the boxes are scaled to 0..1.
    """
    entries = _read_entries(path, frames)
    slots = {slot for _, slot in entries}
    covered_steps = {step for step, _ in entries}
    width, height = size

    tracks = Tracks.empty(len(frames), len(slots))
    for (step, slot), entry in entries.items():
        tracks.boxes[step, slot] = np.divide(entry.box, (width, height, width, height))
        tracks.visible[step, slot] = entry.visible
        tracks.actions[slot] = entry.action
    return ClipTracks(tracks, absent_frames=len(frames) - len(covered_steps))


def _read_entries(path: Path, frames: np.ndarray) -> dict[tuple[int, int], _Entry]:
    """The entries of the wanted ``frames``, by step and slot."""
    rows = data_rows(path, spaced=True)
    if not rows:
        raise bad_input(path, "it holds no tracks", "Copy it again, or delete it.")

    step_of_frame = {frame: step for step, frame in enumerate(frames.tolist())}
    slot_of_id: dict[int, int] = {}
    entries: dict[tuple[int, int], _Entry] = {}
    for row in rows:
        if len(row.cells) != COLUMN_COUNT:
            raise row.error(f"the line has {len(row.cells)} values", FORMAT)
        step = step_of_frame.get(row.integer(FRAME, "frame"))
        if step is None:
            continue

        next_slot = len(slot_of_id)
        slot = slot_of_id.setdefault(row.integer(ID, "id"), next_slot)
        limits.check_actors(path, len(slot_of_id), row.line)

        entry = _parse_entry(row)
        first = entries.setdefault((step, slot), entry)
        if first != entry:
            cause = "this id already has another box in this frame"
            raise row.error(cause, "Delete one of the two lines.")
    return entries


def _parse_entry(row: Row) -> _Entry:
    box = (
        row.number(LEFT, "coordinate"),
        row.number(TOP, "coordinate"),
        row.number(RIGHT, "coordinate"),
        row.number(BOTTOM, "coordinate"),
    )
    lost = row.integer(LOST, "lost flag") != 0
    return _Entry(box, lost, action_index(row.cells[ACTION]))


PLAIN_COLUMNS = 4
SCORED_COLUMNS = 5

XY_FROM_YX = [1, 0, 3, 2]
"""The columns of ``y1 x1 y2 x2``, in the order ``x1 y1 x2 y2``."""

NUMBER_KINDS = "biuf"
"""NumPy's codes for the dtypes of booleans, signed and unsigned integers, and floats."""

LARGEST_FRACTION = 2
"""Boxes may cross the image's edge, but if most of their numbers pass this they are in pixels."""

SAME_PLAYER_IOU = 0.5
"""A row that overlaps an annotated box this much is that player. It is detection's usual limit."""

SAME_ROW_SCORE = 0.01
"""What it is worth that a row has an annotated player's place in the list. Any overlap wins."""


class PickledTracks:
    """The tracks of every clip in a pickle. Reading it runs none of the file's code."""

    def __init__(self, path: Path) -> None:
        self.path = path
        limits.check_file(path, limits.MODEL_BYTES)
        try:
            with path.open("rb") as file:
                # NumPy needs this encoding for arrays that Python 2 pickled.
                unpickler = _ArraysOnly(file, encoding="latin1")
                self.clips = dict(unpickler.load())
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise self._refusal(first_line(error)) from error

    def read(self, video: int, key: int, frames: np.ndarray) -> ClipTracks | None:
        """A clip's tracks at the numbered ``frames`` ``[T]``, or None if the clip is not here."""
        rows_by_frame = self.clips.get((video, key))
        if rows_by_frame is None:
            return None

        clip = f"clip {video}/{key}"
        try:
            rows_by_step = _select_frames(rows_by_frame, frames)
        except (TypeError, ValueError, IndexError) as error:
            raise self._refusal(f"{clip} is not a dict of arrays") from error

        boxes_by_step = {}
        for step, rows in rows_by_step.items():
            if rows.size == 0:
                continue
            if rows.ndim != 2 or rows.shape[1] not in (PLAIN_COLUMNS, SCORED_COLUMNS):
                raise self._refusal(f"{clip} does not have 4 or 5 numbers a person")
            boxes_by_step[step] = _as_boxes(rows)
            if np.median(boxes_by_step[step]) > LARGEST_FRACTION:
                fix = "Divide them by the image's width and height."
                raise bad_input(self.path, f"the boxes of {clip} are not in 0..1", fix)

        tracks = self._as_tracks(boxes_by_step, steps=len(frames))
        return ClipTracks(tracks, absent_frames=len(frames) - len(rows_by_step))

    def _as_tracks(self, boxes_by_step: dict[int, np.ndarray], steps: int) -> Tracks:
        """A person's row is their slot. They are missing where their box has no area."""
        count = max((len(boxes) for boxes in boxes_by_step.values()), default=0)
        limits.check_actors(self.path, count)

        tracks = Tracks.empty(steps, count)
        for step, boxes in boxes_by_step.items():
            slots = slice(len(boxes))
            top_left = boxes[:, :2]
            bottom_right = boxes[:, 2:]
            tracks.boxes[step, slots] = boxes
            tracks.visible[step, slots] = (bottom_right > top_left).all(axis=1)
        return tracks

    def _refusal(self, cause: str) -> GarError:
        fix = "Download the file again, or delete it."
        return bad_input(self.path, f"cannot read these tracks ({cause})", fix)


def check_axes(tracks: Tracks, annotated: Tracks, path: Path, clip: str) -> None:
    """Refuse a pickle's ``tracks`` if most ``annotated`` players fit only with x and y swapped."""
    key_step = len(tracks.boxes) // 2
    boxes = tracks.boxes[key_step]
    players = annotated.boxes[key_step]
    is_found = (iou(boxes, players) >= SAME_PLAYER_IOU).any(0)
    is_found_when_swapped = (iou(boxes[:, XY_FROM_YX], players) >= SAME_PLAYER_IOU).any(0)
    gained = is_found_when_swapped.sum() - is_found.sum()
    if gained > len(players) / 2:
        cause = f"the boxes of clip {clip} fit its players only with x and y swapped"
        raise bad_input(path, cause, "Write each row as y1 x1 y2 x2, or as x1 y1 x2 y2 score.")


def assign_actions(tracks: Tracks, annotated: Tracks) -> None:
    """Give each of a pickle's ``tracks`` the action of the ``annotated`` player that it follows.

    The published pickle lists the players in the annotation's order, by which DIN pairs them. A
    detector's pickle does not, so overlap on the key frame comes first. The order decides the rest,
    if both list equally many people.
    """
    key_step = len(tracks.boxes) // 2
    overlaps = iou(tracks.boxes[key_step], annotated.boxes[key_step])
    scores = np.where(overlaps >= SAME_PLAYER_IOU, overlaps, 0)
    if len(tracks.actions) == len(annotated.actions):
        scores += SAME_ROW_SCORE * np.eye(len(scores))

    slots, players = assign(cost=-scores, limit=0)
    tracks.actions[slots] = annotated.actions[players]


def _select_frames(rows_by_frame: Any, frames: np.ndarray) -> dict[int, np.ndarray]:
    """The array of each step whose frame the clip has."""
    rows_by_step = {}
    for step, frame in enumerate(frames.tolist()):
        if frame in rows_by_frame:
            rows_by_step[step] = np.asarray(rows_by_frame[frame], np.float32)
    return rows_by_step


def _as_boxes(rows: np.ndarray) -> np.ndarray:
    """Rows of either kind as ``x1 y1 x2 y2`` ``[N, 4]``, with 0 for a number that is not finite."""
    is_plain = rows.shape[1] == PLAIN_COLUMNS
    boxes = rows[:, XY_FROM_YX] if is_plain else rows[:, :PLAIN_COLUMNS]
    return np.nan_to_num(boxes, posinf=0, neginf=0)


class _ArraysOnly(pickle.Unpickler):
    """Builds arrays and containers. Any other class or function is refused before it is called."""

    def find_class(self, module: str, name: str) -> Any:
        admitted = {
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": _number_dtype,
            "numpy.core.multiarray._reconstruct": _rebuilder(np.zeros(1), protocol=2),
            "numpy.core.multiarray.scalar": _rebuilder(np.float64(0), protocol=2),
            "numpy.core.numeric._frombuffer": _rebuilder(np.zeros(1), protocol=5),
            "collections.OrderedDict": OrderedDict,
            "_codecs.encode": _latin1_bytes,
        }
        numpy_1_module = module.replace("._core", ".core")  # NumPy 2 renamed this package.
        full_name = f"{numpy_1_module}.{name}"
        if full_name not in admitted:
            cause = f"it asks for {module}.{name}, and only arrays and containers are admitted"
            raise pickle.UnpicklingError(cause)
        return admitted[full_name]


def _rebuilder(value: object, protocol: int) -> Any:
    """The function by which NumPy unpickles ``value``. Its module is private, and has moved."""
    return value.__reduce_ex__(protocol)[0]


def _number_dtype(name: Any, *_: Any) -> np.dtype:
    """Stands in for ``np.dtype``, and refuses arrays of objects, text or records."""
    dtype = np.dtype(name, copy=True)
    if dtype.kind not in NUMBER_KINDS:
        raise pickle.UnpicklingError("it holds arrays of something other than numbers")
    return dtype


def _latin1_bytes(text: str, _encoding: str) -> bytes:
    """Stands in for ``codecs.encode``, through which pickle's protocol 2 stores bytes."""
    return text.encode("latin1")
