"""Which of the tracked people are players: by a court's outline, and by evidence over time."""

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
from gar.perception.tracks import TrackerState

MAX_JUMP = 0.4  # of a box's height; how far above the floor a player's feet may be
EVIDENCE_SECONDS = 1.5  # a person is judged by their detections so long before and after a moment
STRONGEST_EVIDENCE = 4.0  # log-odds; one odd frame must not outvote the rest
COMPANY_WEIGHT = 10.0  # chosen, like the two scales in company(), on stills of two gyms
LONGEST_FLICKER = 0.13  # seconds; whoever is found again so soon was missed, and not hidden
SURE_DETECTION = 5.0  # the log-odds of playing that a score of 1 gives, without other evidence


@dataclass(frozen=True)
class Court:
    """The polygon on the floor where the players stand.

    Its ``corners`` are pixels of the frame as it is shown, or fractions of it if none is above 2.
    """

    corners: tuple[tuple[float, float], ...]

    @classmethod
    def parse(cls, text: str) -> "Court":
        """Read ``x,y x,y x,y ...``, the same as a JSON list, or a file that holds either."""
        source = f"--court {text[:80]}"
        try:
            if not re.fullmatch(r"[-+0-9.,;\s\[\]()]*", text):
                text = read_text(Path(text))
            numbers = [float(part) for part in re.split(r"[,;\s\[\]()]+", text) if part]
        except (ValueError, OSError):
            numbers = []
        if len(numbers) % 2 or not all(abs(number) < 1e6 for number in numbers):
            numbers = []
        corners = np.reshape(numbers, (-1, 2))

        for (a, b), (c, d) in combinations(pairwise([*corners, *corners[:1]]), 2):
            cd_straddles_ab = _side(a, b, c) * _side(a, b, d) < 0
            ab_straddles_cd = _side(c, d, a) * _side(c, d, b) < 0
            if cd_straddles_ab and ab_straddles_cd:
                fix = "Give the corners in order round the court."
                raise bad_input(source, "two of its sides cross", fix)
        if len(corners) < 3 or cv2.contourArea(corners.astype(np.float32)) == 0:
            fix = (
                "Give three or more corners in order round the court: "
                '"100,600 400,300 900,300 1200,600".'
            )
            raise bad_input(source, "this is not a polygon", fix)
        return cls(tuple((x, y) for x, y in corners.tolist()))

    def check(self, width: int, height: int) -> str | None:
        """Refuse a court that was drawn on a frame of another size, or return a warning of it.

        A real court may reach out of sight, and a generous outline may enclose most of the frame.
        """
        outline = self._in_fractions(width, height)
        if outline.min() >= 0 and outline.max() <= 1:
            return None

        grid = np.zeros((512, 512), np.uint8)
        cv2.fillPoly(grid, [np.round(outline * len(grid)).astype(np.int32)], color=(1,))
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
        if np.abs(outline).max() > 2:
            outline /= (width, height)
        return outline

    def holds(self, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
        """Tell who of ``boxes [P, 4]``, in fractions, stands on the court or jumps above it."""
        outline = self._in_fractions(width, height)
        on_court = []
        for left, top, right, feet in boxes.tolist():
            x = (left + right) / 2
            places = [(x, feet), (x, feet + MAX_JUMP * (feet - top))]
            sides = [cv2.pointPolygonTest(outline, place, measureDist=False) for place in places]
            on_court.append(max(sides) >= 0)
        return np.array(on_court, bool)


def _side(start: np.ndarray, end: np.ndarray, point: np.ndarray) -> float:
    """Return 1 or -1 by the side of a line that ``point`` is on, and 0 if it is on the line."""
    along_x, along_y = end - start
    to_x, to_y = point - start
    return np.sign(along_x * to_y - along_y * to_x)


def keep_players(states: Sequence[TrackerState], count: int) -> list[TrackerState]:
    """Each state with only its ``count`` likeliest players, the visible before the lost.

    Who plays goes by the evidence. If they are too many, those who stand with the group stay.
    """
    # People are known by shot and id, since a tracker may use an id again after a cut.
    seen_at = defaultdict(list)
    # These are running sums of their log-odds, and of their claims to a slot.
    totals: dict[tuple[int, int], list[np.ndarray]] = defaultdict(lambda: [np.zeros(2)])
    for state in states:
        seen = state.select(state.visible)
        evidence = seen.playing.clip(-STRONGEST_EVIDENCE, STRONGEST_EVIDENCE)
        sureness = seen.playing.clip(-SURE_DETECTION, SURE_DETECTION)
        claim = sureness + COMPANY_WEIGHT * company(seen.boxes, sureness)
        both = np.column_stack([evidence, claim])
        for track_id, own in zip(seen.ids.tolist(), both, strict=True):
            person = (state.shot, track_id)
            seen_at[person].append(state.time)
            totals[person].append(totals[person][-1] + own)

    kept = []
    for state in states:
        means = np.full((len(state.ids), 2), -np.inf)
        ages = state.time_since_update.copy()
        for index, track_id in enumerate(state.ids.tolist()):
            person = (state.shot, track_id)
            times = seen_at[person]
            if near := _detections_near(times, state.time, float(ages[index])):
                means[index] = (totals[person][near.stop] - totals[person][near.start]) / len(near)
                gap = ages[index] + times[bisect_left(times, state.time)] - state.time
                ages[index] *= gap > LONGEST_FLICKER
        state = replace(state, time_since_update=ages)

        scores, claims = means.T
        ranking = np.lexsort((-claims, ~state.visible))
        players = ranking[scores[ranking] > 0]
        kept.append(state.select(np.sort(players[:count])))
    return kept


def company(boxes: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Return for each person the log of the share of the sure people who are like them.

    Those who act together stand on one stretch of floor, so their feet are at a like row of the
    image, and they are alike in size. Spectators are higher and smaller, or cut off by the edge.
    """
    if not len(boxes):
        return np.zeros(0)
    weights = np.exp(evidence) / np.exp(evidence).sum()
    log_heights = np.log((boxes[:, 3] - boxes[:, 1]).clip(min=1e-4))
    feet = boxes[:, 3] / np.exp(weights @ log_heights)  # in the usual height of a person
    foot_gaps = feet[:, None] - feet
    height_gaps = log_heights[:, None] - log_heights
    distances = np.hypot(foot_gaps / 0.5, height_gaps / 0.6)
    return np.log(np.exp(-(distances**2) / 2) @ weights + 1e-3)


def without_the_departed(states: Sequence[TrackerState]) -> Iterator[TrackerState]:
    """Yield, one state at a time, what ``keep_players`` leaves where everybody plays."""
    seen_at: dict[int, array] = defaultdict(lambda: array("d"))
    for state in states:
        for track_id in state.ids[state.visible].tolist():
            seen_at[track_id].append(state.time)

    for state in states:
        kept = state.visible
        for index in np.flatnonzero(~kept):
            age = float(state.time_since_update[index])
            kept[index] = bool(_detections_near(seen_at[int(state.ids[index])], state.time, age))
        yield state.select(kept)


def _detections_near(seen_at: Sequence[float], time: float, age: float) -> range:
    """Which of a person's detections count at ``time``. None do if they are never seen again."""
    if not seen_at or seen_at[-1] < time:
        return range(0)
    first = bisect_left(seen_at, time - age - EVIDENCE_SECONDS)
    return range(first, bisect_right(seen_at, time + EVIDENCE_SECONDS))


def on_full_scale(states: Sequence[TrackerState]) -> list[TrackerState]:
    """The states as if the detector's best score had been 1, where scores are the only evidence."""
    best = max((state.playing.max(initial=-np.inf) for state in states), default=-np.inf)
    if best <= -SURE_DETECTION:
        return list(states)
    gain = 2 * SURE_DETECTION / (best + SURE_DETECTION)
    return [
        replace(state, playing=gain * (state.playing + SURE_DETECTION) - SURE_DETECTION)
        for state in states
    ]


class PackedStates(Sequence[TrackerState]):
    """The states of a track file: one shot, no view, and everybody plays.

    A person takes 24 bytes in each frame, and a state is made only when it is asked for.
    """

    PERSON = np.dtype([("id", np.int32), ("box", np.float32, 4), ("time_since_update", np.float32)])

    def __init__(self, states: Iterable[TrackerState]) -> None:
        self._times = array("d")
        self._starts = array("q", [0])
        packed = bytearray()
        for state in states:
            people = np.empty(len(state.ids), self.PERSON)
            people["id"] = state.ids
            people["box"] = state.boxes
            people["time_since_update"] = state.time_since_update
            packed += people.tobytes()
            self._times.append(state.time)
            self._starts.append(self._starts[-1] + len(people))
        self._people = np.frombuffer(packed, self.PERSON)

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
