"""Passages: the parts of a video in which a ball flies about.

A passage ends at a cut, or when no flight is seen for a while. It may be a rally, a warm-up or a
ball thrown back to the server, which only the rules of a sport can tell apart.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gar.core.sequences import nearest_index
from gar.detection.edges import find_edges
from gar.tracking.ball_path import follow_one_ball, path_evidence, second_ball_share
from gar.tracking.camera import CameraPath
from gar.tracking.candidates import Candidates
from gar.tracking.flights import Flight, FlightFinder
from gar.tracking.touches import Touch, find_touches, tidy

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
    """The straight edges of the frame at ``time``, as their ``ends [E, 2, 2]`` in its own pixels.

    Example:
        >>> edges = Edges(2.0, np.array([[[0.0, 300.0], [960.0, 300.0]]]))
        >>> edges.to_json()
        {'time': 2.0, 'ends': [[0.0, 300.0, 960.0, 300.0]]}
    """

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

    Example:
        >>> times = np.linspace(0, 1, 26)
        >>> points = np.stack([480 * times, 270 - 400 * times * (1 - times)], axis=1)
        >>> camera = CameraPath(times, np.tile(np.eye(3), (26, 1, 1)), size=(960, 540))
        >>> passage = Passage([Flight.through(times, points, evidence=40.0)], camera)
        >>> passage.ball_path()[-1].round(2).tolist()  # the time, x and y
        [1.0, 0.5, 0.5]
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

    Example:
        >>> nothing = np.zeros((0, 2))
        >>> frames = [Candidates(n / 25, 0, np.eye(3), nothing, np.zeros(0)) for n in range(51)]
        >>> list(find_passages(frames, size=(960, 540)))
        [Searched(passages=[], until=2.0, shot=0)]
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
    """Return the ball's centre ``[K, 2]`` at ``times [K]``, and NaN where it is missing.

    Example:
        >>> path = np.array([[0.0, 0.25, 0.5], [0.04, 0.75, 0.5]])  # the time, x and y
        >>> ball_at(path, np.array([0.02, 1.0])).tolist()
        [[0.5, 0.5], [nan, nan]]
    """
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
