"""Passages: the parts of a video in which a ball flies about, with the touches in them.

A passage ends at a cut, or when no flight is seen for a while. It may be a rally, a warm-up or a
ball thrown back to the server, which only the rules of a sport can tell apart.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from gar.core.arrays import nearest_index
from gar.perception.ball import Candidates
from gar.perception.camera import IDENTITY, CameraPath, transform
from gar.perception.flights import (
    Flight,
    FlightFinder,
    follow_one_ball,
    meet,
    path_evidence,
)

# In seconds.
LEAD = 1.5  # a passage starts so long before its first flight
TAIL = 2.5  # and ends so long after its last, by when a point is being celebrated
PAUSE = LEAD + TAIL  # without a flight, which ends a passage; no ball is above the image so long
LOOK_EVERY = 20.0  # candidates are collected for so long between two searches for flights
LONGEST_PASSAGE = 120.0  # a warm-up never pauses, so it is cut here to bound the memory
NEAREST_SIGHTING = 0.055  # further from every frame that has it, the ball is missing; 10 fps is not

SAME_PATH = 3.0  # two flights are one if a single arc is typically within so many pixels of each

# What a passage's flights must have beyond their cost. It is about one clear second of flight, and
# it spares the detector the passages that hands and heads make.
LEAST_EVIDENCE = 20.0


@dataclass(frozen=True)
class Touch:
    """A bend in the ball's path, by a hand, the net or the floor. An unseen flight is None."""

    time: float
    point: np.ndarray  # [2], in steady pixels
    arriving: Flight | None
    leaving: Flight | None


@dataclass(frozen=True)
class Passage:
    """The flights of one ball, and the camera from a little before them to a little after."""

    flights: list[Flight]  # in order of time
    camera: CameraPath
    shot: int = 0  # the number of cuts before it
    given: np.ndarray | None = None  # the user's own rows, which are then its ``ball_path``

    @property
    def start(self) -> float:
        return float(self.camera.times[0])

    @property
    def end(self) -> float:
        return float(self.camera.times[-1])

    @cached_property
    def touches(self) -> list[Touch]:
        touches = []
        for first, second in pairwise([None, *self.flights, None]):
            meeting = meet(first, second) if first and second else None
            if meeting and meeting.is_touch:
                touches.append(Touch(meeting.time, meeting.point, first, second))
                continue
            if first and not self._is_above(first, first.end + 0.1):
                touches.append(Touch(first.end, first.points[-1], first, None))
            if second and not self._is_above(second, second.start - 0.1):
                touches.append(Touch(second.start, second.points[0], None, second))
        return sorted(touches, key=lambda touch: touch.time)

    def _is_above(self, flight: Flight, time: float) -> bool:
        """Say whether a flight is over the image's top by then, so that it ends with no touch."""
        times = np.array([time])
        ((_, y),) = self.camera.to_image(times, flight.arc.at(times))
        return bool(y < 0)

    def ball_path(self) -> np.ndarray:
        """Return the time, x and y ``[P, 3]`` at each frame in which a flight is in the image.

        x and y are fractions of the image. The arc fills in where the ball was not seen.
        """
        if self.given is not None:
            return self.given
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
        """The passage as the log stores it. Arcs are fitted again when it is read."""
        flights = []
        for flight in self.flights:
            seen = {"times": flight.times.tolist(), "points": flight.points.tolist()}
            flights.append(seen | {"evidence": flight.evidence})
        poses = self.camera.poses[:, :2].reshape(-1, 6).tolist()
        camera = {"times": self.camera.times.tolist(), "poses": poses, "size": self.camera.size}
        given = None if self.given is None else self.given.tolist()
        return {"flights": flights, "camera": camera, "shot": self.shot, "given": given}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Passage":
        flights = []
        for flight in stored["flights"]:
            times = np.array(flight["times"], float)
            points = np.array(flight["points"], float).reshape(len(times), 2)
            flights.append(Flight.through(times, points, flight["evidence"]))

        times = np.array(stored["camera"]["times"], float)
        poses = np.tile(IDENTITY, (len(times), 1, 1))
        poses[:, :2] = np.reshape(stored["camera"]["poses"], (-1, 2, 3))
        width, height = stored["camera"]["size"]
        camera = CameraPath(times, poses, (width, height))

        given = None if stored["given"] is None else np.array(stored["given"])
        return cls(flights, camera, stored["shot"], given)


class Searched(NamedTuple):
    """A part of a video that needs no second look. A search can resume at its end."""

    passages: list[Passage]
    until: float  # the time of its last frame
    shot: int  # the number of cuts before that frame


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
            if searched := _search(waiting, size, is_open=True):
                waiting = [other for other in waiting if other.time > searched.until]
                yield searched

        if waiting and (searched := _search(waiting, size, is_open=False)):
            yield searched


def _search(frames: list[Candidates], size: tuple[int, int], is_open: bool) -> Searched | None:
    """Return the passages that are over. If ``is_open``, more frames of the shot will follow."""
    whole = _follow(frames, size)
    runs: list[list[Flight]] = []
    for flight in whole.flights:
        if not runs or flight.start - runs[-1][-1].end > PAUSE:
            runs.append([])
        runs[-1].append(flight)
    spans = [(run[0].start - LEAD, run[-1].end + TAIL) for run in runs]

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
        own = [frame for frame in settled if start < frame.time <= end]
        if not own:
            continue
        passage = whole if len(own) == len(frames) else _follow(own, size)
        if path_evidence(passage.flights) >= LEAST_EVIDENCE:
            passages.append(passage)
    return Searched(passages, settled[-1].time, whole.shot)


def _follow(frames: Sequence[Candidates], size: tuple[int, int]) -> Passage:
    """Follow one ball in the pixels of the middle frame, where a zoom or a roll distorts least."""
    to_middle = np.linalg.inv(frames[len(frames) // 2].pose)
    frames = [
        frame._replace(pose=to_middle @ frame.pose, points=transform(to_middle, frame.points))
        for frame in frames
    ]
    path = follow_one_ball(FlightFinder(frames, size).find())

    times = np.array([frame.time for frame in frames])
    camera = CameraPath(times, np.array([frame.pose for frame in frames]), size)
    return Passage(_tidy(path), camera, frames[0].shot)


def _tidy(path: list[Flight]) -> list[Flight]:
    """Cut each flight off where it meets the next, and join those that have no bend between."""
    flights = path[:1]
    for flight in path[1:]:
        last = flights.pop()
        time = meet(last, flight).time
        first = last.part(last.times <= time)
        second = flight.part(flight.times > time)
        whole = first.joined(second) if first.end < second.start else None
        if whole and max(first.miss(whole.arc), second.miss(whole.arc)) <= SAME_PATH:
            flights.append(whole)
        else:
            flights += [first, second]
    return flights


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
