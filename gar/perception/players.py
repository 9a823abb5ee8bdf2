"""Which of the tracked people are players."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from pathlib import Path
from typing import overload

import cv2
import numpy as np

from gar.core.errors import bad_input
from gar.core.files import read_text
from gar.core.sport import PlayerClassifier
from gar.perception.detector import Detections
from gar.perception.tracks import TrackerState

# A court that the user has outlined.


MAX_JUMP = 0.4  # of a box's height; how far above the floor a player's feet may be
MAX_FRACTION = 2  # an outline with any larger coordinate is in pixels, not fractions of the frame
MAX_COORDINATE = 1e6  # pixels; far outside any frame
MIN_CORNERS = 3
GRID = 512  # cells along a side of the frame, on which the part of a court in sight is measured

ONLY_NUMBERS = re.compile(r"[-+0-9.,;\s\[\]()]*")  # any other text is the name of a file
SEPARATORS = re.compile(r"[,;\s\[\]()]+")


def _read_numbers(text: str) -> list[float]:
    """Return the numbers in ``text`` or in the file that it names, or none if there is more."""
    try:
        if not ONLY_NUMBERS.fullmatch(text):
            text = read_text(Path(text))
        return [float(part) for part in SEPARATORS.split(text) if part]
    except (ValueError, OSError):
        return []


def _is_polygon(coordinates: list[float]) -> bool:
    """Tell whether ``x, y, x, y, ...`` are corners that enclose some area."""
    if len(coordinates) % 2 or len(coordinates) < 2 * MIN_CORNERS:
        return False
    if not all(abs(value) < MAX_COORDINATE for value in coordinates):
        return False
    outline = np.array(coordinates, np.float32).reshape(-1, 2)
    return cv2.contourArea(outline) > 0


def _side(start: np.ndarray, end: np.ndarray, point: np.ndarray) -> float:
    """Return 1 or -1 by the side of a line that ``point`` is on, and 0 if it is on the line."""
    along_x, along_y = end - start
    to_x, to_y = point - start
    return np.sign(along_x * to_y - along_y * to_x)


def _crosses_itself(coordinates: list[float]) -> bool:
    """Tell whether two sides of the outline ``x, y, x, y, ...`` pass through each other."""
    if len(coordinates) % 2 or not all(abs(value) < MAX_COORDINATE for value in coordinates):
        return False
    closed = np.reshape(coordinates + coordinates[:2], (-1, 2))
    for (a, b), (c, d) in combinations(pairwise(closed), 2):
        if _side(a, b, c) * _side(a, b, d) < 0 and _side(c, d, a) * _side(c, d, b) < 0:
            return True
    return False


def _contains(outline: np.ndarray, x: float, y: float) -> bool:
    return cv2.pointPolygonTest(outline, (x, y), measureDist=False) >= 0


@dataclass(frozen=True)
class Court:
    """The polygon on the floor where the players stand.

    Attributes:
        corners: The ``(x, y)`` corners in order. They are pixels of the frame as it is shown, or
            fractions of it if no coordinate is above ``MAX_FRACTION``.
    """

    corners: tuple[tuple[float, float], ...]

    @classmethod
    def parse(cls, text: str) -> "Court":
        """Read ``x,y x,y x,y ...``, the same as a JSON list, or a file that holds either."""
        coordinates = _read_numbers(text)
        if _crosses_itself(coordinates):
            fix = "Give the corners in order round the court."
            raise bad_input(f"--court {text[:80]}", "two of its sides cross", fix)
        if not _is_polygon(coordinates):
            fix = (
                "Give three or more corners in order round the court: "
                '"100,600 400,300 900,300 1200,600".'
            )
            raise bad_input(f"--court {text[:80]}", "this is not a polygon", fix)
        xs = coordinates[0::2]
        ys = coordinates[1::2]
        return cls(tuple(zip(xs, ys, strict=True)))

    def check(self, width: int, height: int) -> str | None:
        """Refuse a court that was not drawn on a frame of ``width`` by ``height`` pixels.

        A real court may reach out of sight, and a generous outline may enclose most of the frame.

        Returns:
            A warning if a corner is outside the frame.
        """
        outline = self._in_fractions(width, height)
        if outline.min() >= 0 and outline.max() <= 1:
            return None

        grid = np.zeros((GRID, GRID), np.uint8)
        cv2.fillPoly(grid, [np.round(outline * GRID).astype(np.int32)], color=(1,))
        share_of_frame = grid.mean()
        share_in_sight = min(1.0, share_of_frame / cv2.contourArea(outline))
        outside = f"{1 - share_in_sight:.0%} of the court is outside the {width}x{height} image"
        if share_in_sight < 1 / 2 and share_of_frame < 1 / 2:
            corners = " ".join(f"{x:g},{y:g}" for x, y in self.corners)
            fix = (
                "If it was drawn on a copy of another size, "
                "give the corners in this video's pixels or in fractions of the image."
            )
            raise bad_input(f"--court {corners[:80]}", outside, fix)
        return f"{outside}; check that --court was drawn on a frame of this size"

    def _in_fractions(self, width: int, height: int) -> np.ndarray:
        outline = np.array(self.corners, np.float32)
        if np.abs(outline).max() > MAX_FRACTION:
            outline /= (width, height)
        return outline

    def holds(self, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
        """Tell for each of ``boxes [P, 4]`` whether the person is on the court or jumps above it.

        The boxes are in fractions of a frame of ``width`` by ``height`` pixels.
        """
        outline = self._in_fractions(width, height)
        on_court = []
        for left, top, right, feet in boxes.tolist():
            x = (left + right) / 2
            floor_if_jumping = feet + MAX_JUMP * (feet - top)
            on_court.append(_contains(outline, x, feet) or _contains(outline, x, floor_if_jumping))
        return np.array(on_court, bool)


EVIDENCE_SECONDS = 1.5
"""A person is classified by their detections this long before and after each moment."""

STRONGEST_EVIDENCE = 4.0
"""Log-odds. One odd frame must not outvote the rest."""

SURE_DETECTION = 5.0
"""The log-odds of playing that a score of 1 gives when the detector is the only evidence."""


@dataclass(frozen=True)
class PlayerEvidence:
    """What one frame says about who plays.

    A ``court`` that the user has outlined decides. Otherwise the sport's ``classifier`` does, and
    without one everybody plays whose score is above one half. A user's detector may score on any
    scale, so with ``rescales`` its scores count as shares of its best one.
    """

    classifier: PlayerClassifier | None = None
    court: Court | None = None
    rescales: bool = False

    def of_frame(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Each person's log-odds ``[P]`` of playing, and the probability of each camera view."""
        by_score = 2 * SURE_DETECTION * detections.scores - SURE_DETECTION
        playing = by_score
        view: tuple[float, ...] = ()
        if self.classifier is not None:
            playing, view = self.classifier.classify(image, self._as_classified(detections))
        if self.court is not None:
            height, width = image.shape[:2]
            on_court = self.court.holds(detections.boxes, width, height)
            playing = np.where(on_court, by_score, -np.inf)
        return playing, view

    def _as_classified(self, detections: Detections) -> Detections:
        """A classifier weighs the scores as those of gar's own detector, whose best are near 1."""
        best = detections.scores.max(initial=0)
        if not self.rescales or best == 0:
            return detections
        return Detections(detections.boxes, detections.scores / best)

    def of_movement(self, speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """The log-odds ``[P]`` to add for ``speeds [P]``, which are in body heights a second."""
        if self.classifier is None or self.court is not None:
            return np.zeros(len(speeds))
        return self.classifier.movement_odds(speeds, playing)


class _TrackHistory:
    """The times at which one person was detected, with running totals of their log-odds."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.totals = [0.0]

    def add(self, time: float, log_odds: float) -> None:
        self.times.append(time)
        self.totals.append(self.totals[-1] + log_odds)

    def mean_log_odds(self, time: float, time_since_update: float) -> float:
        """The mean evidence near ``time``, or minus infinity if the person is never seen again."""
        last_detected = time - time_since_update
        first = bisect_left(self.times, last_detected - EVIDENCE_SECONDS)
        last = bisect_right(self.times, time + EVIDENCE_SECONDS)
        if first == last or self.times[-1] < time:
            return -np.inf
        return (self.totals[last] - self.totals[first]) / (last - first)


def _histories(states: Sequence[TrackerState]) -> dict[tuple[int, int], _TrackHistory]:
    """Each person's history by shot and id. After a cut, a tracker may use an id again."""
    histories: dict[tuple[int, int], _TrackHistory] = defaultdict(_TrackHistory)
    for state in states:
        ids = state.ids[state.visible]
        evidence = state.playing[state.visible].clip(-STRONGEST_EVIDENCE, STRONGEST_EVIDENCE)
        for track_id, log_odds in zip(ids.tolist(), evidence.tolist(), strict=True):
            histories[state.shot, track_id].add(state.time, log_odds)
    return histories


def on_full_scale(states: Sequence[TrackerState]) -> list[TrackerState]:
    """The states as if the detector's best score had been 1, where scores are the only evidence."""
    best = max((state.playing.max(initial=-np.inf) for state in states), default=-np.inf)
    if best <= -SURE_DETECTION:
        return list(states)
    gain = 2 * SURE_DETECTION / (best + SURE_DETECTION)
    scaled = (gain * (state.playing + SURE_DETECTION) - SURE_DETECTION for state in states)
    return [replace(state, playing=playing) for state, playing in zip(states, scaled, strict=True)]


def keep_players(states: Sequence[TrackerState], count: int) -> list[TrackerState]:
    """Each state with only its ``count`` likeliest players, the visible before the lost."""
    histories = _histories(states)
    kept = []
    for state in states:
        scores = np.zeros(len(state.ids))
        ages = state.time_since_update.tolist()
        for index, track_id in enumerate(state.ids.tolist()):
            history = histories[state.shot, track_id]
            scores[index] = history.mean_log_odds(state.time, ages[index])

        ranking = np.lexsort((-scores, ~state.visible))
        players = ranking[scores[ranking] > 0]
        kept.append(state.select(np.sort(players[:count])))
    return kept


# A state for every frame of a long video, in little memory.


_PERSON = np.dtype([("id", np.int32), ("box", np.float32, 4), ("time_since_update", np.float32)])


class PackedStates(Sequence[TrackerState]):
    """The states of a track file: one shot, no view, and everybody plays.

    A person takes 24 bytes in each frame, and a state is made only when it is asked for.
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
