"""Tracked people: at one time, at any time between detections, and in the slots of a clip."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

NO_ACTION = -100  # the index that cross-entropy ignores by default
NO_SHOT = -1  # the shot of a time outside the video
NOBODY = -1  # the id of an empty slot


@dataclass(slots=True)
class Tracks:
    """A clip of T steps with N slots, each for one actor. Step T // 2 is its key frame."""

    boxes: np.ndarray  # [T, N, 4]
    visible: np.ndarray  # [T, N], false where the actor is missing
    actions: np.ndarray  # [N], the index of each actor's annotated action, or NO_ACTION

    @classmethod
    def empty(cls, steps: int, count: int) -> "Tracks":
        """A clip in which every actor is missing."""
        boxes = np.zeros((steps, count, 4), np.float32)
        return cls(boxes, np.zeros((steps, count), bool), np.full(count, NO_ACTION))

    @classmethod
    def on_key_frame(cls, boxes: np.ndarray, steps: int) -> "Tracks":
        """A clip that is annotated on its key frame alone. Every other step is missing."""
        tracks = cls.empty(steps, len(boxes))
        tracks.boxes[steps // 2] = boxes
        tracks.visible[steps // 2] = True
        return tracks

    def ranking(self) -> np.ndarray:
        """The actors by their claim to a slot: those in the key frame, then the longest seen."""
        in_key_frame = self.visible[len(self.visible) // 2]
        steps_seen = self.visible.sum(0)
        return np.lexsort((-steps_seen, ~in_key_frame))

    def with_count(self, count: int) -> "Tracks":
        """A copy with ``count`` slots, in the order of ``ranking``. Spare ones are empty."""
        kept = self.ranking()[:count]
        filled = slice(len(kept))
        result = Tracks.empty(len(self.boxes), count)
        result.boxes[:, filled] = self.boxes[:, kept]
        result.visible[:, filled] = self.visible[:, kept]
        result.actions[filled] = self.actions[kept]
        return result


@dataclass(slots=True)
class TrackerState:
    """The tracks at one time. Nothing else is remembered, so tracking can resume from any state.

    Attributes:
        time: seconds from the first frame.
        ids: ``[P]``, each track's number.
        boxes: ``[P, 4]``. The box of a lost track is where optical flow has moved it.
        time_since_update: ``[P]``, seconds since each was last detected, so 0 for the visible.
        playing: ``[P]``, the log-odds from the last detection that each is a player.
        view: the probability of each camera view, if the sport's player classifier tells views.
        shot: the number of cuts so far.
        next_id: the lowest id above all those used so far.

    Example:
        >>> state = TrackerState(
        ...     time=0.4,
        ...     ids=np.array([3, 8]),
        ...     boxes=np.array([[0.1, 0.2, 0.2, 0.6], [0.5, 0.2, 0.6, 0.6]]),
        ...     time_since_update=np.array([0.0, 0.2]),
        ...     playing=np.array([4.0, 3.0]),
        ... )
        >>> state.select(state.visible).ids.tolist()
        [3]
    """

    time: float
    ids: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int64))
    boxes: np.ndarray = field(default_factory=partial(np.zeros, (0, 4), np.float32))
    time_since_update: np.ndarray = field(default_factory=partial(np.zeros, 0, np.float32))
    playing: np.ndarray = field(default_factory=partial(np.zeros, 0, np.float32))
    view: tuple[float, ...] = ()
    shot: int = 0
    next_id: int = 1

    @property
    def visible(self) -> np.ndarray:
        """``[P]``, true for the tracks that were detected at this time."""
        return self.time_since_update == 0

    def select(self, kept: np.ndarray) -> "TrackerState":
        """A copy with the tracks that a mask or an array of indices picks."""
        return replace(
            self,
            ids=self.ids[kept],
            boxes=self.boxes[kept],
            time_since_update=self.time_since_update[kept],
            playing=self.playing[kept],
        )

    def after_cut(self) -> "TrackerState":
        """The empty state with which the next shot begins."""
        return TrackerState(self.time, shot=self.shot + 1, next_id=self.next_id)

    def following(self, earlier: "TrackerState | None") -> "TrackerState":
        """A state that was tracked from nothing, as if that had begun after ``earlier``."""
        if earlier is None:
            return self
        used = earlier.next_id - 1
        shot = self.shot + earlier.shot + 1
        return replace(self, ids=self.ids + used, shot=shot, next_id=self.next_id + used)

    def to_json(self) -> dict[str, Any]:
        """The state as the log stores it."""
        return {
            "time": self.time,
            "ids": self.ids.tolist(),
            "boxes": self.boxes.tolist(),
            "unseen": self.time_since_update.tolist(),
            "playing": self.playing.tolist(),
            "view": self.view,
            "shot": self.shot,
            "next_id": self.next_id,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TrackerState":
        """The inverse of ``to_json``. It raises ``ValueError`` if the arrays do not match."""
        count = len(stored["ids"])
        return cls(
            time=stored["time"],
            ids=np.array(stored["ids"], np.int64).reshape(count),
            boxes=np.array(stored["boxes"], np.float32).reshape(count, 4),
            time_since_update=np.array(stored["unseen"], np.float32).reshape(count),
            playing=np.array(stored["playing"], np.float32).reshape(count),
            view=tuple(stored["view"]),
            shot=stored["shot"],
            next_id=stored["next_id"],
        )


class Trajectories:
    """The people at any time, from the tracker's ``states`` at a few rising times.

    They are still there ``margin`` seconds before a shot's first state and after its last.
    """

    def __init__(self, states: Sequence[TrackerState], margin: float) -> None:
        self.states = states
        self.margin = margin
        self.times = [state.time for state in states]

    def at(self, time: float) -> TrackerState:
        """The people of the nearest state, moved towards their boxes on the other side."""
        if not self.times:
            return TrackerState(time, shot=NO_SHOT)
        index = bisect_left(self.times, time)
        before = self.states[max(index - 1, 0)]
        after = self.states[min(index, len(self.states) - 1)]
        near, far = sorted([before, after], key=lambda state: abs(state.time - time))
        is_inside_shot = near.time != far.time and near.shot == far.shot
        if not (is_inside_shot or near.time - self.margin <= time <= near.time + self.margin):
            return TrackerState(time, shot=NO_SHOT)

        result = near.select(np.arange(len(near.ids)))
        result.time = time
        if is_inside_shot:
            _, in_near, in_far = np.intersect1d(
                near.ids, far.ids, assume_unique=True, return_indices=True
            )
            fraction = (time - near.time) / (far.time - near.time)
            result.boxes[in_near] += (far.boxes[in_far] - near.boxes[in_near]) * fraction
        return result

    def between(self, start: float, end: float) -> Sequence[TrackerState]:
        """The states from ``start`` to ``end``, as they were given."""
        return self.states[bisect_left(self.times, start) : bisect_right(self.times, end)]

    def window(self, times: Sequence[float], count: int) -> tuple[Tracks, np.ndarray]:
        """A clip with a step at each of ``times``, and the id ``[count]`` in each of its slots.

        Every actor is missing at a step that a cut parts from the key frame.
        """
        states = [self.at(time) for time in times]
        key_shot = states[len(states) // 2].shot
        in_shot = {step: state for step, state in enumerate(states) if state.shot == key_shot}
        ids = np.unique(np.concatenate([state.ids for state in in_shot.values()]))

        tracks = Tracks.empty(len(states), len(ids))
        for step, state in in_shot.items():
            slots = np.searchsorted(ids, state.ids)
            tracks.boxes[step, slots] = state.boxes
            tracks.visible[step, slots] = state.visible

        kept = ids[tracks.ranking()[:count]]
        slot_ids = np.pad(kept, (0, count - len(kept)), constant_values=NOBODY)
        return tracks.with_count(count), slot_ids
