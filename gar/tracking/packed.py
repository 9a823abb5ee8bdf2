"""A state for every frame of a long video, in little memory."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import numpy as np

from gar.tracking.players import EVIDENCE_SECONDS
from gar.tracking.state import TrackerState

_PERSON = np.dtype([("id", np.int32), ("box", np.float32, 4), ("time_since_update", np.float32)])


class PackedStates(Sequence[TrackerState]):
    """The states of a track file: one shot, no view, and everybody plays.

    A person takes 24 bytes in each frame, and a state is made only when it is asked for.

    Example:
        >>> box = np.array([[0.25, 0.25, 0.5, 0.75]])
        >>> alone = TrackerState(0.04, np.array([7]), box, np.zeros(1), np.ones(1))
        >>> states = PackedStates([TrackerState(0.0), alone])
        >>> [(state.time, state.ids.tolist()) for state in states]
        [(0.0, []), (0.04, [7])]
    """

    def __init__(self, states: Iterable[TrackerState]) -> None:
        self._times = array("d")
        self._starts = array("q", [0])
        packed = bytearray()
        for state in states:
            people = np.empty(len(state.ids), _PERSON)
            people["id"] = state.ids
            people["box"] = state.boxes
            people["time_since_update"] = state.time_since_update
            packed += people.tobytes()
            self._times.append(state.time)
            self._starts.append(self._starts[-1] + len(people))
        self._people = np.frombuffer(packed, _PERSON)

    def __len__(self) -> int:
        return len(self._times)

    @overload
    def __getitem__(self, index: int) -> TrackerState: ...

    @overload
    def __getitem__(self, index: slice) -> list[TrackerState]: ...

    def __getitem__(self, index: int | slice) -> TrackerState | list[TrackerState]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        people = self._people[self._starts[chosen] : self._starts[chosen + 1]]
        return TrackerState(
            self._times[chosen],
            ids=people["id"].astype(np.int64),
            boxes=people["box"].copy(),
            time_since_update=people["time_since_update"].copy(),
            playing=np.ones(len(people), np.float32),
        )


def without_the_departed(states: Sequence[TrackerState]) -> Iterator[TrackerState]:
    """Yield each state without the lost tracks that are never seen again, or not near that time.

    This is what ``keep_players`` leaves where everybody plays, made one state at a time.
    """
    seen_at: dict[int, array] = defaultdict(lambda: array("d"))
    for state in states:
        for track_id in state.ids[state.visible].tolist():
            seen_at[track_id].append(state.time)

    for state in states:
        kept = state.visible
        for index in np.flatnonzero(~kept):
            times = seen_at[int(state.ids[index])]
            if not times or times[-1] < state.time:
                continue
            last_seen = state.time - float(state.time_since_update[index])
            earliest = times[bisect_left(times, last_seen - EVIDENCE_SECONDS)]
            kept[index] = earliest <= state.time + EVIDENCE_SECONDS
        yield state.select(kept)
