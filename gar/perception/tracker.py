"""Keeping identities from one detection to the next."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from gar.core.errors import bad_input
from gar.perception.detector import Detections, areas, as_array, assign, intersections, iou
from gar.perception.tracks import TrackerState
from gar.video.frames import Frame


@runtime_checkable
class Tracker(Protocol):
    """Any object with an ``update`` method. It does not need to inherit from this class.

    A tracker only names the detections. gar marks a person whose id is absent as missing.

    A tracker that keeps a state of its own should have a method ``reset()``, which gar calls
    before each video and at each cut. It may also have an attribute ``identity``: a text that
    changes whenever its results would. Only then are its results cached.

    Example:
        >>> class LeftToRight:
        ...     def update(self, detections, frame, previous):
        ...         return detections.boxes[:, 0].argsort().argsort()
        >>> isinstance(LeftToRight(), Tracker)
        True
    """

    def update(self, detections: Detections, frame: Frame, previous: TrackerState) -> np.ndarray:
        """An id ``[P]`` for each detection. A negative id drops the detection.

        Arguments:
            detections: the people in this frame.
            frame: its ``time`` in seconds and its RGB ``image``.
            previous: the tracks so far, with their boxes moved to this frame by optical flow.
        """


@dataclass(frozen=True)
class IoUTracker:
    """The default tracker: the cheapest one-to-one matching of detections to tracks.

    A match costs 1 - IoU, plus the distance between the centres in body heights, plus half the
    change in log height. Overlap alone would lose a fast player between two detections.

    Attributes:
        max_cost: a detection that costs this much with every track starts a new one.
        age_cost: added for each second that a track has been lost, up to one second, so that a
            track in sight wins a close call.

    Example:
        >>> box = np.array([[0.10, 0.2, 0.20, 0.6]])
        >>> previous = TrackerState(0.0, np.array([7]), box, np.zeros(1), np.ones(1), next_id=8)
        >>> boxes = np.array([[0.80, 0.2, 0.90, 0.6], [0.12, 0.2, 0.22, 0.6]])
        >>> IoUTracker().match(boxes, previous, aspect=16 / 9).tolist()
        [8, 7]
    """

    max_cost: float = 1.9
    age_cost: float = 0.1

    @property
    def identity(self) -> str | None:
        """A subclass may track in another way, so it must state an identity of its own."""
        return repr(self) if type(self) is IoUTracker else None

    def update(self, detections: Detections, frame: Frame, previous: TrackerState) -> np.ndarray:
        height, width = frame.image.shape[:2]
        return self.match(detections.boxes, previous, width / height)

    def match(self, boxes: np.ndarray, previous: TrackerState, aspect: float) -> np.ndarray:
        """The ids ``[P]`` of ``boxes [P, 4]``: that of a track in ``previous``, or a new one."""
        old_heights = box_heights(previous.boxes)[:, None]
        new_heights = box_heights(boxes)
        old_centres = (previous.boxes[:, None, :2] + previous.boxes[:, None, 2:]) / 2
        new_centres = (boxes[:, :2] + boxes[:, 2:]) / 2

        distance = np.linalg.norm((old_centres - new_centres) * [aspect, 1], axis=2)
        distance_in_heights = distance / np.maximum(old_heights, new_heights)
        height_change = np.abs(np.log(old_heights / new_heights))
        cost = 1 - iou(previous.boxes, boxes) + distance_in_heights + height_change / 2
        ages = np.minimum(previous.time_since_update, 1)[:, None]
        tracks, matched = assign(cost + self.age_cost * ages, self.max_cost)

        ids = np.zeros(len(boxes), np.int64)
        ids[matched] = previous.ids[tracks]
        unmatched = np.setdiff1d(np.arange(len(boxes)), matched)
        ids[unmatched] = previous.next_id + np.arange(len(unmatched))
        return ids


def box_heights(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 3] - boxes[:, 1]).clip(min=1e-4)  # so that their ratios are finite


def run_tracker(
    tracker: Tracker, detections: Detections, frame: Frame, previous: TrackerState
) -> np.ndarray:
    """The tracker's ids as an int64 array, or an error that says what is wrong with them."""
    # The tracker gets copies, so it may change them in place, for instance into pixels.
    returned = tracker.update(deepcopy(detections), frame, deepcopy(previous))
    source = f"the tracker {type(tracker).__name__}"
    fix = "Return one whole number for each detection, and a negative one to drop it."
    try:
        ids = as_array(returned)
    except ValueError as error:
        raise bad_input(source, "its ids do not form an array", fix) from error
    if ids.ndim == 0:
        raise bad_input(source, f"it returned a {type(returned).__name__}", fix)
    if ids.shape != (len(detections),):
        cause = f"it gave ids of the shape {ids.shape} for {len(detections)} detections"
        raise bad_input(source, cause, fix)
    are_numbers = ids.dtype.kind in "iuf" and np.isfinite(ids).all()
    if not are_numbers or (ids % 1 != 0).any():
        raise bad_input(source, "its ids are not whole numbers", fix)

    kept = ids[ids >= 0]
    if len(np.unique(kept)) < len(kept):
        cause = f"it gave one id to two people at {frame.time:.2f} s"
        raise bad_input(source, cause, "Give each detection of a frame its own id.")
    return ids.astype(np.int64)


@dataclass(frozen=True)
class LostTracks:
    """How many seconds a track outlives its last detection. Meanwhile it is a missing actor."""

    max_age: float = 0.9  # for a person who has simply vanished
    occluded_max_age: float = 3.0  # for one who is behind somebody else
    occluded_share: float = 0.3  # of their box, which the other's must cover for that

    def carry_over(self, previous: TrackerState, found: TrackerState) -> TrackerState:
        """The tracks just ``found``, followed by those of ``previous`` that are lost but kept."""
        elapsed = max(found.time - previous.time, 1e-6)  # an age of zero would mean visible
        ages = previous.time_since_update + np.float32(elapsed)

        overlaps = intersections(previous.boxes, found.boxes)
        covered = overlaps > self.occluded_share * areas(previous.boxes)[:, None]
        max_ages = np.where(covered.any(1), self.occluded_max_age, self.max_age)
        kept = ~np.isin(previous.ids, found.ids) & (ages <= max_ages)
        joined = partial(np.concatenate, dtype=np.float32)
        return replace(
            found,
            ids=np.concatenate([found.ids, previous.ids[kept]]),
            boxes=joined([found.boxes, previous.boxes[kept]]),
            time_since_update=joined([found.time_since_update, ages[kept]]),
            playing=joined([found.playing, previous.playing[kept]]),
            shot=previous.shot,
            next_id=max(previous.next_id, int(found.ids.max(initial=0)) + 1),
        )
