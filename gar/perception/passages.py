"""Passages: the parts of a video in which a ball flies about.

A passage ends at a cut, or when no flight is seen for a while. It may be a rally, a warm-up or a
ball thrown back to the server, which only the rules of a sport can tell apart.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np

from gar.core.arrays import nearest_index
from gar.perception.ball import Candidates
from gar.perception.camera import CameraPath
from gar.perception.flights import (
    FEWEST_POINTS,
    MEETING_PIXELS,
    Arc,
    Flight,
    FlightFinder,
    follow_one_ball,
    meet,
    path_evidence,
    second_ball_share,
)

# The straight edges in an image, among which are the lines of a court.


SHORTEST_EDGE = 14.0
"""Pixels, in an image with the area of 960 by 540. Shorter edges are mostly people and letters."""

MOST_EDGES = 300


def find_edges(grey: np.ndarray) -> np.ndarray:
    """Return the two ends ``[E, 2, 2]`` of the longest straight edges in ``grey [H, W]``."""
    found, *_ = cv2.createLineSegmentDetector().detect(grey)
    if found is None:
        return np.zeros((0, 2, 2))
    edges = found.reshape(-1, 2, 2).astype(float)
    lengths = edge_lengths(edges)
    longest = np.argsort(-lengths, kind="stable")[:MOST_EDGES]
    return edges[longest[lengths[longest] >= SHORTEST_EDGE]]


def edge_lengths(edges: np.ndarray) -> np.ndarray:
    """Return the lengths ``[...]`` of ``edges [..., 2, 2]``."""
    return np.linalg.norm(edges[..., 1, :] - edges[..., 0, :], axis=-1)


# Touches: the moments at which one flight of the ball ends or the next begins.
#
# A touch here is any bend of the ball's path, whether by a hand, the net or the floor.


WIDEST_MEETING = 2 * MEETING_PIXELS
"""Flights that miss each other by more have an unseen flight between them."""

SAME_PATH = 3.0
"""Pixels. Two flights are one if a single arc is typically this near to the points of each."""


@dataclass(frozen=True)
class Touch:
    """A bend in the ball's path.

    Attributes:
        time: When it happens.
        point: Where, ``[2]``, in steady pixels.
        arriving: The flight that ends here, if it was seen.
        leaving: The flight that begins here, if it was seen.
    """

    time: float
    point: np.ndarray
    arriving: Flight | None
    leaving: Flight | None


def find_touches(flights: Sequence[Flight]) -> list[Touch]:
    """Return the touches at the ends of ``flights``, which ``tidy`` has prepared."""
    if not flights:
        return []
    touches = [_start_of(flights[0])]
    for first, second in pairwise(flights):
        meeting = meet(first, second)
        if meeting.miss < WIDEST_MEETING:
            touches.append(Touch(meeting.time, meeting.point, first, second))
        else:
            touches += [_end_of(first), _start_of(second)]
    touches.append(_end_of(flights[-1]))
    return sorted(touches, key=lambda touch: touch.time)


def _start_of(flight: Flight) -> Touch:
    return Touch(flight.start, flight.points[0], None, flight)


def _end_of(flight: Flight) -> Touch:
    return Touch(flight.end, flight.points[-1], flight, None)


def tidy(flights: Sequence[Flight]) -> list[Flight]:
    """Cut each flight off where it meets the next, and join those that have no bend between."""
    tidied: list[Flight] = []
    for flight in flights:
        if not tidied:
            tidied.append(flight)
            continue
        last = tidied.pop()
        time = meet(last, flight).time
        first = _part(last, last.times <= time)
        second = _part(flight, flight.times > time)
        whole = _as_one(first, second)
        tidied += [first, second] if whole is None else [whole]
    return tidied


def _part(flight: Flight, kept: np.ndarray) -> Flight:
    if kept.all() or kept.sum() < FEWEST_POINTS:
        return flight
    times = flight.times[kept]
    points = flight.points[kept]
    return Flight.through(times, points, flight.evidence * float(kept.mean()))


def _as_one(first: Flight, second: Flight) -> Flight | None:
    if second.start <= first.end:
        return None
    times = np.concatenate([first.times, second.times])
    points = np.concatenate([first.points, second.points])
    arc = Arc.fit(times, points)
    for flight in (first, second):
        misses = np.linalg.norm(arc.at(flight.times) - flight.points, axis=1)
        if np.median(misses) > SAME_PATH:
            return None
    return Flight(times, points, arc, first.evidence + second.evidence)


LEAD = 1.5
"""Seconds before its first flight at which a passage starts."""

TAIL = 2.5
"""Seconds after its last flight at which it ends. By then a point is being celebrated."""

PAUSE = LEAD + TAIL
"""Seconds without a flight that end a passage. No ball stays above the image for so long."""

SPAN_SLACK = 0.3
"""Seconds by which a lead or a tail may fall short without a cut being the cause."""

LEAST_EVIDENCE = 20.0
"""What a passage's flights must have beyond their cost. It is about one clear second of flight,
and it spares the detector the passages that hands and heads make."""

LOOK_EVERY = 20.0
"""Seconds of candidates that are collected between two searches for flights."""

LONGEST_PASSAGE = 120.0
"""Seconds. A warm-up never pauses, so it is cut here to bound the memory. No rally is as long."""

NEAREST_SIGHTING = 0.03
"""Seconds. The ball is missing at a time that is further than this from every frame that has it."""


class Edges(NamedTuple):
    """The straight edges of the frame at ``time``, as ``ends [E, 2, 2]`` in its own pixels."""

    time: float
    ends: np.ndarray

    def to_json(self) -> dict[str, Any]:
        return {"time": self.time, "ends": self.ends.reshape(-1, 4).tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Edges":
        return cls(stored["time"], np.reshape(stored["ends"], (-1, 2, 2)))


@dataclass(frozen=True)
class Passage:
    """The flights of one ball, and the camera from a little before them to a little after.

    Attributes:
        flights: In order of time.
        camera: Relates the flights' steady pixels to the frames.
        shot: The number of cuts before the passage.
        second_ball: The share of the flights' time in which another ball flies as well.
        edges: Those of a frame near its middle, among which a sport may find its lines.
    """

    flights: list[Flight]
    camera: CameraPath
    shot: int = 0
    second_ball: float = 0.0
    edges: Edges | None = None

    @property
    def start(self) -> float:
        return float(self.camera.times[0])

    @property
    def end(self) -> float:
        return float(self.camera.times[-1])

    @property
    def opens_shot(self) -> bool:
        """Whether the footage begins too soon before the first flight to show what led to it."""
        return self.flights[0].start - self.start < LEAD - SPAN_SLACK

    @property
    def closes_shot(self) -> bool:
        """Whether the footage ends too soon after the last flight to show that play has stopped."""
        return self.end - self.flights[-1].end < TAIL - SPAN_SLACK

    @cached_property
    def touches(self) -> list[Touch]:
        return find_touches(self.flights)

    def ball_path(self) -> np.ndarray:
        """Return the time, x and y ``[P, 3]`` at each frame in which a flight is in the image.

        x and y are fractions of the image. The arc fills in where the ball was not seen.
        """
        times = self.camera.times
        points = np.full((len(times), 2), np.nan)
        for touch in self.touches:
            if touch.arriving is not None and touch.leaving is not None:
                before = (times > touch.arriving.end) & (times <= touch.time)
                points[before] = touch.arriving.arc.at(times[before])
                after = (times > touch.time) & (times < touch.leaving.start)
                points[after] = touch.leaving.arc.at(times[after])
        for flight in self.flights:
            during = (times >= flight.start) & (times <= flight.end)
            points[during] = flight.arc.at(times[during])

        fractions = self.camera.to_image(times, points)
        in_image = ((fractions >= 0) & (fractions <= 1)).all(1)
        return np.column_stack([times, fractions])[in_image]

    def to_json(self) -> dict[str, Any]:
        """The passage as it is stored. These keys are part of the format of ``passages.jsonl``."""
        return {
            "flights": [flight.to_json() for flight in self.flights],
            "camera": self.camera.to_json(),
            "shot": self.shot,
            "second_ball": self.second_ball,
            "edges": None if self.edges is None else self.edges.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Passage":
        flights = [Flight.from_json(flight) for flight in stored["flights"]]
        camera = CameraPath.from_json(stored["camera"])
        edges = Edges.from_json(stored["edges"]) if stored.get("edges") else None
        return cls(flights, camera, stored["shot"], stored["second_ball"], edges)


class Searched(NamedTuple):
    """A part of a video that needs no second look. A search can resume at its end.

    Attributes:
        passages: Those in it.
        until: The time of its last frame.
        shot: The number of cuts before that frame.
    """

    passages: list[Passage]
    until: float
    shot: int


def find_passages(candidates: Iterable[Candidates], size: tuple[int, int]) -> Iterator[Searched]:
    """Search a video's frames of the working ``size``, holding only a short part at a time."""
    for _, shot in groupby(candidates, key=lambda frame: frame.shot):
        waiting: list[Candidates] = []
        last_look = None
        for frame in shot:
            waiting.append(frame)
            if last_look is None:
                last_look = frame.time
            if frame.time - last_look < LOOK_EVERY:
                continue
            last_look = frame.time
            searched = _search(waiting, size, is_open=True)
            if searched is not None:
                waiting = [other for other in waiting if other.time > searched.until]
                yield searched

        searched = _search(waiting, size, is_open=False)
        if searched is not None:
            yield searched


def follow_through_clip(candidates: Iterable[Candidates], size: tuple[int, int]) -> np.ndarray:
    """Return the ball's time, x and y ``[P, 3]`` in a clip that is known to show play."""
    shots = groupby(candidates, key=lambda frame: frame.shot)
    return np.concatenate([_follow(list(frames), size).ball_path() for _, frames in shots])


def ball_at(path: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the ball's centre ``[K, 2]`` at ``times [K]``, and NaN where it is missing."""
    sightings, x, y = path.T
    centres = np.full((len(times), 2), np.nan, np.float32)
    if len(sightings) == 0:
        return centres
    lags = sightings[nearest_index(sightings, times)] - times
    is_seen = np.abs(lags) <= NEAREST_SIGHTING
    centres[is_seen, 0] = np.interp(times[is_seen], sightings, x)
    centres[is_seen, 1] = np.interp(times[is_seen], sightings, y)
    return centres


def _search(frames: list[Candidates], size: tuple[int, int], is_open: bool) -> Searched | None:
    """Return the passages that are over. If ``is_open``, more frames of the shot will follow."""
    if not frames:
        return None
    whole = _follow(frames, size)
    spans = _spans(whole.flights)

    until = whole.end
    if is_open and whole.end - whole.start < LONGEST_PASSAGE:
        until -= PAUSE
        for start, end in reversed(spans):
            if end > until:
                until = min(until, start)
    settled = [frame for frame in frames if frame.time <= until]
    if not settled:
        return None

    passages = []
    for start, end in spans:
        own_frames = [frame for frame in settled if start < frame.time <= end]
        if len(own_frames) == len(frames):
            passages.append(whole)
        elif own_frames:
            passages.append(_follow(own_frames, size))
    kept = [passage for passage in passages if path_evidence(passage.flights) >= LEAST_EVIDENCE]
    with_edges = [_with_edges(passage, settled) for passage in kept]
    return Searched(with_edges, settled[-1].time, whole.shot)


def _with_edges(passage: Passage, frames: Sequence[Candidates]) -> Passage:
    images = {frame.time: frame.grey for frame in frames if frame.grey is not None}
    times = [time for time in images if passage.start <= time <= passage.end]
    if not times:
        return passage
    middle = times[len(times) // 2]
    return replace(passage, edges=Edges(middle, find_edges(images[middle]).round(1)))


def _follow(frames: Sequence[Candidates], size: tuple[int, int]) -> Passage:
    """Follow one ball in the pixels of the middle frame, where a zoom or a roll distorts least."""
    to_middle = np.linalg.inv(frames[len(frames) // 2].pose)
    frames = [frame.moved(to_middle) for frame in frames]
    rivals = FlightFinder(frames, size).find()
    flights = follow_one_ball(rivals)

    times = np.array([frame.time for frame in frames])
    camera = CameraPath(times, np.array([frame.pose for frame in frames]), size)
    second_ball = second_ball_share(flights, rivals)
    return Passage(tidy(flights), camera, frames[0].shot, second_ball)


def _spans(flights: Sequence[Flight]) -> list[tuple[float, float]]:
    """Return the start and the end of each run of flights that is worth a closer look."""
    runs: list[list[Flight]] = []
    for flight in flights:
        if not runs or flight.start - runs[-1][-1].end > PAUSE:
            runs.append([])
        runs[-1].append(flight)
    return [(run[0].start - LEAD, run[-1].end + TAIL) for run in runs]
