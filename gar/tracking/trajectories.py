"""The tracked players at any time, from the tracker's states at a few times."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from gar.tracking.state import TrackerState
from gar.tracking.tracks import Tracks

NO_SHOT = -1
"""The shot of a time outside the video."""

NOBODY = -1
"""The id of an empty slot."""


class Trajectories:
    """Interpolates boxes between tracker states.

    Arguments:
        states: in order of time.
        margin: seconds before a shot's first state and after its last at which its people are
            still there.

    Example:
        >>> def state(time, left):
        ...     box = np.array([[left, 0.25, left + 0.25, 0.75]])
        ...     return TrackerState(time, np.array([1]), box, np.zeros(1), np.ones(1))
        >>> Trajectories([state(0.0, 0.0), state(1.0, 0.5)], margin=0.1).at(0.5).boxes.tolist()
        [[0.25, 0.25, 0.5, 0.75]]
    """

    def __init__(self, states: Sequence[TrackerState], margin: float) -> None:
        self.states = states
        self.margin = margin
        self.times = [state.time for state in states]

    def _covers(self, time: float) -> bool:
        if not self.times:
            return False
        near, far = self._neighbours(time)
        is_inside_shot = near.time != far.time and near.shot == far.shot
        return is_inside_shot or near.time - self.margin <= time <= near.time + self.margin

    def _neighbours(self, time: float) -> tuple[TrackerState, TrackerState]:
        """The states on both sides of ``time``, the nearer first."""
        index = bisect_left(self.times, time)
        before = self.states[max(index - 1, 0)]
        after = self.states[min(index, len(self.states) - 1)]
        if abs(before.time - time) <= abs(after.time - time):
            return before, after
        return after, before

    def at(self, time: float) -> TrackerState:
        """The people of the nearest state, moved towards their boxes on the other side."""
        if not self._covers(time):
            return TrackerState(time, shot=NO_SHOT)
        near, far = self._neighbours(time)
        result = near.select(np.arange(len(near.ids)))
        result.time = time
        if near.time != far.time and near.shot == far.shot:
            _, in_near, in_far = np.intersect1d(
                near.ids, far.ids, assume_unique=True, return_indices=True
            )
            fraction = (time - near.time) / (far.time - near.time)
            shift = far.boxes[in_far] - near.boxes[in_near]
            result.boxes[in_near] += shift * fraction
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
