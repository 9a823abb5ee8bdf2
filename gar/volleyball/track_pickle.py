"""The Volleyball dataset's tracks as one pickle, ``tracks_normalized.pkl``.

It holds a dict in which ``[(video, key)][frame]`` is an array with a row for each person, in 0..1.
Rows of four are ``y1 x1 y2 x2``. Rows of five, in the weakly supervised variant of the file, are
``x1 y1 x2 y2 score``.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from gar.core import limits
from gar.core.errors import GarError, bad_input, first_line
from gar.detection.boxes import assign, iou
from gar.tracking.tracks import Tracks
from gar.volleyball.track_files import ClipTracks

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
    """The tracks of every clip in a pickle. Reading it runs none of the file's code.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> clips = {(4, 100): {100: np.array([[0.2, 0.1, 0.4, 0.3]])}}
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder, "tracks_normalized.pkl")
        ...     _ = path.write_bytes(pickle.dumps(clips))
        ...     pickled = PickledTracks(path)
        >>> tracks, absent_frames = pickled.read(video=4, key=100, frames=np.array([99, 100]))
        >>> tracks.visible.tolist(), absent_frames
        ([[False], [True]], 1)
    """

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
