"""The formats of the Volleyball dataset's files: annotations, the ball, and two kinds of tracks.

Both readers of tracks take the numbers of the frames ``[T]`` to read. They return tracks in
fractions of the image, and how many of those frames the file does not cover.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gar.core import limits
from gar.core.errors import GarError, bad_input, first_line, suggest
from gar.core.tables import Row, data_rows, is_number
from gar.datasets.volleyball_labels import ACTIONS, LABELS, spell
from gar.perception.detector import assign, iou
from gar.perception.tracks import NO_ACTION, Tracks

BALL_REACH = 20  # the frames that a ball's file covers on each side of the key frame
BALL_FRAMES = 2 * BALL_REACH + 1
XY_FROM_YX = [1, 0, 3, 2]
SAME_PLAYER_IOU = 0.5  # detection's usual limit


class Annotation(NamedTuple):
    key: int  # the number of the key frame, which also names the clip
    label: str
    boxes: list[tuple[float, float, float, float]]  # x1 y1 x2 y2 in pixels
    actions: list[int]  # indices into ACTIONS, or NO_ACTION


def parse_annotation(row: Row) -> Annotation:
    """Read a line of ``annotations.txt``: a key frame, a label, and five cells for each player::

        48075.jpg r_set 300 400 80 130 setting 700 420 70 120 standing

    A box is ``x y w h``, in pixels from the top left. The dataset's README puts the action before
    the box, and its files put it after. Both are read.
    """
    cells = row.cells
    key = cells[0].lower().removesuffix(".jpg").removesuffix(".png")
    if not key.isdecimal() or len(key) > 12:  # more digits could overflow NumPy's integers
        cause = f"'{cells[0][:40]}' is not a key frame"
        raise row.error(cause, "Start the line with a name such as 48075.jpg.")

    # A label typed as "Right pass" fills two cells.
    first_player = 3 if len(cells) > 2 and spell("_".join(cells[1:3])) in LABELS else 2
    typed = "_".join(cells[1:first_player])
    label = spell(typed)
    if label not in LABELS:
        raise row.error(f"unknown label '{typed[:40]}'", suggest(label, LABELS))

    players, spare_cells = divmod(len(cells) - first_player, 5)
    if spare_cells:
        fix = "Give each player five values: x y w h action."
        raise row.error("a player's entry is incomplete", fix)
    limits.check_actors(row.path, players, row.line)

    boxes = []
    actions = []
    for column in range(first_player, len(cells), 5):
        action_is_first = is_number(cells[column + 4]) and not is_number(cells[column])
        left, top, width, height = _coordinates(row, column + 1 if action_is_first else column, 4)
        if width <= 0 or height <= 0:
            raise row.error("a box has no area", "Give it a positive width and height.")
        boxes.append((left, top, left + width, top + height))
        actions.append(_action_index(cells[column if action_is_first else column + 4]))
    return Annotation(int(key), label, boxes, actions)


def read_ball_text(path: Path, offsets: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the ball's centre ``[K, 2]`` at ``offsets [K]`` frames from the key frame.

    The file (Perez, Liu and Kot) has no frame numbers: it has 41 lines of ``x y`` in pixels, with
    ``0 0`` where the ball is out of sight. The result is in fractions of ``size``, the image's
    width and height, and is NaN there and beyond the file's frames.
    """
    points = []
    for row in data_rows(path, spaced=True):
        if len(row.cells) != 2:
            fix = "Write x y, or 0 0 where the ball is out of sight."
            raise row.error(f"the line has {len(row.cells)} values", fix)
        points.append(_coordinates(row, 0, 2))
    if len(points) != BALL_FRAMES:
        cause = f"it has {len(points)} lines and not {BALL_FRAMES}, so their frames are unknown"
        raise bad_input(path, cause, "Copy it again, or delete it to use the clip without a ball.")
    pixels = np.array(points)
    pixels[(pixels == 0).all(-1)] = np.nan

    frames = offsets.round().astype(int)
    is_covered = np.abs(frames) <= BALL_REACH
    centres = np.full((len(frames), 2), np.nan, np.float32)
    centres[is_covered] = pixels[frames[is_covered] + BALL_REACH] / size
    return centres


def read_track_text(path: Path, frames: np.ndarray, size: tuple[int, int]) -> tuple[Tracks, int]:
    """Read a clip's track file (Sendo and Ukita). People take slots in their order of appearance.

    Each line is ``id x1 y1 x2 y2 frame lost grouping generated action``, with the box in pixels.
    ``grouping`` marks who performs the activity. It gives the label away, so it is never read.
    """
    rows = data_rows(path, spaced=True)
    if not rows:
        raise bad_input(path, "it holds no tracks", "Copy it again, or delete it.")

    step_of_frame = {frame: step for step, frame in enumerate(frames.tolist())}
    slot_of_id: dict[int, int] = {}
    entries: dict[tuple[int, int], tuple[list[float], bool, int]] = {}
    for row in rows:
        if len(row.cells) != 10:
            fix = "Write: id x1 y1 x2 y2 frame lost grouping generated action."
            raise row.error(f"the line has {len(row.cells)} values", fix)
        step = step_of_frame.get(row.integer(5, "frame"))
        if step is None:
            continue
        slot = slot_of_id.setdefault(row.integer(0, "id"), len(slot_of_id))
        limits.check_actors(path, len(slot_of_id), row.line)

        box = _coordinates(row, 1, 4)
        entry = (box, row.integer(6, "lost flag") != 0, _action_index(row.cells[9]))
        if entries.setdefault((step, slot), entry) != entry:
            cause = "this id already has another box in this frame"
            raise row.error(cause, "Delete one of the two lines.")

    width, height = size
    tracks = Tracks.empty(len(frames), len(slot_of_id))
    for (step, slot), ((left, top, right, bottom), lost, action) in entries.items():
        tracks.boxes[step, slot] = left / width, top / height, right / width, bottom / height
        tracks.visible[step, slot] = not lost and right > left and bottom > top
        tracks.actions[slot] = action
    return tracks, len(frames) - len({step for step, _ in entries})


def _coordinates(row: Row, first: int, count: int) -> list[float]:
    return [row.number(column, "coordinate") for column in range(first, first + count)]


def _action_index(name: str) -> int:
    return ACTIONS.index(name.lower()) if name.lower() in ACTIONS else NO_ACTION


class PickledTracks:
    """The tracks of every clip, as in ``tracks_normalized.pkl``. None of the file's code is run.

    It holds a dict in which ``[(video, key)][frame]`` has a row for each person, in 0..1. Rows of
    four are ``y1 x1 y2 x2``. Rows of five, in the weakly supervised variant of the file, are
    ``x1 y1 x2 y2 score``.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        limits.check_file(path, limits.MODEL_BYTES)
        try:
            with path.open("rb") as file:
                # NumPy needs this encoding for arrays that Python 2 pickled.
                self.clips = dict(_ArraysOnly(file, encoding="latin1").load())
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise self._refusal(first_line(error)) from error

    def read(self, video: int, key: int, frames: np.ndarray) -> tuple[Tracks, int]:
        """A person's row is their slot. A clip that is not here has nobody in it."""
        rows_by_frame = self.clips.get((video, key))
        if rows_by_frame is None:
            return Tracks.empty(len(frames), 0), 0

        clip = f"clip {video}/{key}"
        rows_by_step = {}
        try:
            for step, frame in enumerate(frames.tolist()):
                if frame in rows_by_frame:
                    rows_by_step[step] = np.asarray(rows_by_frame[frame], np.float32)
        except (TypeError, ValueError, IndexError) as error:
            raise self._refusal(f"{clip} is not a dict of arrays") from error

        boxes_by_step = {}
        for step, rows in rows_by_step.items():
            if rows.size == 0:
                continue
            if rows.ndim != 2 or rows.shape[1] not in (4, 5):
                raise self._refusal(f"{clip} does not have 4 or 5 numbers a person")
            boxes = rows[:, XY_FROM_YX] if rows.shape[1] == 4 else rows[:, :4]
            boxes_by_step[step] = np.nan_to_num(boxes, posinf=0, neginf=0)
            if np.median(boxes_by_step[step]) > 2:  # boxes may cross the edge, but these are pixels
                fix = "Divide them by the image's width and height."
                raise bad_input(self.path, f"the boxes of {clip} are not in 0..1", fix)

        count = max(map(len, boxes_by_step.values()), default=0)
        limits.check_actors(self.path, count)
        tracks = Tracks.empty(len(frames), count)
        for step, boxes in boxes_by_step.items():
            has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
            tracks.boxes[step, : len(boxes)] = boxes
            tracks.visible[step, : len(boxes)] = has_area
        return tracks, len(frames) - len(rows_by_step)

    def assign_actions(self, tracks: Tracks, annotated: Tracks, clip: str) -> None:
        """Give each of ``tracks`` the action of the ``annotated`` player that it follows.

        The published pickle lists the players in the annotation's order, by which DIN pairs them. A
        detector's pickle does not, so overlap on the key frame comes first. The order decides the
        rest, if both list equally many people.
        """
        key_step = len(tracks.boxes) // 2
        boxes = tracks.boxes[key_step]
        players = annotated.boxes[key_step]
        overlaps = iou(boxes, players)

        found = (overlaps >= SAME_PLAYER_IOU).any(0).sum()
        found_if_swapped = (iou(boxes[:, XY_FROM_YX], players) >= SAME_PLAYER_IOU).any(0).sum()
        if found_if_swapped - found > len(players) / 2:
            cause = f"the boxes of clip {clip} fit its players only with x and y swapped"
            fix = "Write each row as y1 x1 y2 x2, or as x1 y1 x2 y2 score."
            raise bad_input(self.path, cause, fix)

        scores = np.where(overlaps >= SAME_PLAYER_IOU, overlaps, 0)
        if len(boxes) == len(players):
            scores += 0.01 * np.eye(len(scores))
        slots, matched = assign(cost=-scores, limit=0)
        tracks.actions[slots] = annotated.actions[matched]

    def _refusal(self, cause: str) -> GarError:
        fix = "Download the file again, or delete it."
        return bad_input(self.path, f"cannot read these tracks ({cause})", fix)


class _ArraysOnly(pickle.Unpickler):
    """Builds arrays and containers. Any other class or function is refused before it is called."""

    def find_class(self, module: str, name: str) -> Any:
        # NumPy is asked for its own rebuilders, because their module is private and has moved.
        admitted = {
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": _number_dtype,
            "numpy.core.multiarray._reconstruct": np.zeros(1).__reduce_ex__(2)[0],
            "numpy.core.multiarray.scalar": np.float64(0).__reduce_ex__(2)[0],
            "numpy.core.numeric._frombuffer": np.zeros(1).__reduce_ex__(5)[0],
            "collections.OrderedDict": OrderedDict,
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # protocol 2's bytes
        }
        full_name = f"{module.replace('._core', '.core')}.{name}"  # NumPy 2 renamed this package
        if full_name not in admitted:
            cause = f"it asks for {module}.{name}, and only arrays and containers are admitted"
            raise pickle.UnpicklingError(cause)
        return admitted[full_name]


def _number_dtype(name: Any, *_: Any) -> np.dtype:
    """Stands in for ``np.dtype``, and refuses arrays of objects, text or records."""
    dtype = np.dtype(name, copy=True)
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError("it holds arrays of something other than numbers")
    return dtype
