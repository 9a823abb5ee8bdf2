"""The search for the ball's candidates in a whole video, shared among the cores.

Key frames divide the video into parts. Each is decoded and searched by itself, and the camera's
poses are then chained across the joins. So the result is the same on any number of cores, and
wherever a search is resumed.
"""

import itertools
import math
from array import array
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise, takewhile
from threading import Event

import numpy as np
import torch

from gar.perception.ball import BallCheck, Candidates, find_candidates
from gar.perception.camera import (
    IDENTITY,
    SteadyFrame,
    motion_between,
    steady_frames,
    transform,
    working_size,
)
from gar.perception.cores import in_threads
from gar.perception.flights import may_be_flying
from gar.video.frames import EPSILON, Frame, Source

PART_SECONDS = 15.0

# Most of a match is breaks, in which every second frame is enough to notice the next flight. Every
# third would lose a quarter of the path at a rally's opening.
GLANCE_SECONDS = 0.06
ALERT_SECONDS = 1.5  # every frame is searched for so long after a flight
OPENING_SECONDS = 0.5  # and for so long at a part's start, where a flight may be under way
ALERTING_LOG_ODDS = 2.0


@dataclass
class Part:
    """What was found in some seconds of a video. Its poses and shots count from its start."""

    times: array = field(default_factory=partial(array, "d"))  # of all its frames
    candidates: list[Candidates] = field(default_factory=list)
    ends: list[SteadyFrame] = field(default_factory=list)  # its first frame, and its last
    warnings: list[str] = field(default_factory=list)


def search_parts(source: Source, check: BallCheck, start: float) -> Generator[Part, None, None]:
    """Yield the parts in order, from the one that holds ``start``."""
    if source.can_seek and source.duration > 0:
        even_times = np.arange(PART_SECONDS, source.duration - PART_SECONDS / 2, PART_SECONDS)
        bounds = sorted({0.0, *source.key_times(even_times.tolist()), math.inf})
        spans = [(first, stop) for first, stop in pairwise(bounds) if stop - EPSILON > start]

        def search_span(span: tuple[float, float], stopped: Event) -> Part:
            first, stop = span
            reader = source.twin()
            with closing(reader.frames(first)) as frames:
                own = takewhile(lambda frame: frame.time < stop - EPSILON, frames)
                return _search(own, reader, check, stopped)

        yield from in_threads(search_span, spans, torch.get_num_threads())
        return

    # Any other video is read from its start, by one thread.
    reader = source.twin()
    with closing(reader.frames(start - start % PART_SECONDS)) as frames:
        groups = groupby(frames, key=lambda frame: frame.time // PART_SECONDS)

        def search_next(index: int, stopped: Event) -> Part:
            _, group = next(groups, (0, ()))
            return _search(group, reader, check, stopped)

        with closing(in_threads(search_next, itertools.count(), count=1)) as parts:
            yield from takewhile(lambda part: part.times, parts)


def _search(frames: Iterable[Frame], reader: Source, check: BallCheck, stopped: Event) -> Part:
    size = working_size(reader.width, reader.height)
    part = Part()
    last_flight = -math.inf

    def worth_a_look() -> Iterator[Frame]:
        for frame in takewhile(lambda _: not stopped.is_set(), frames):
            part.times.append(frame.time)
            is_opening = frame.time - part.times[0] < OPENING_SECONDS
            is_alert = is_opening or frame.time - last_flight < ALERT_SECONDS
            # A repeated frame is no look, so that the next new one is taken at its true time.
            if is_alert or frame.time - part.ends[-1].time >= GLANCE_SECONDS:
                yield frame

    def steady() -> Iterator[SteadyFrame]:
        for frame in steady_frames(worth_a_look(), size):
            part.ends[1:] = [frame]
            yield frame

    for candidates in find_candidates(steady(), check):
        part.candidates.append(candidates)
        if may_be_flying(part.candidates[-3:], ALERTING_LOG_ODDS):
            last_flight = candidates.time
    part.warnings = list(reader.warnings)
    return part


def chained(parts: Iterable[Part], after: float, shot: int) -> Iterator[Candidates]:
    """Yield the candidates later than ``after`` as one run. The video was then in this ``shot``."""
    last = None
    pose = IDENTITY
    for part in parts:
        for own_shot, frames in groupby(part.candidates, key=lambda frame: frame.shot):
            motion: np.ndarray | None = None
            if own_shot == 0:
                motion = IDENTITY if last is None else motion_between(last, part.ends[0])
            origin = IDENTITY if motion is None else pose @ motion
            is_cut = motion is None
            for frame in frames:
                pose = origin @ frame.pose
                if frame.time > after:
                    shot += is_cut
                    points = transform(origin, frame.points)
                    yield frame._replace(shot=shot, pose=pose, points=points)
                is_cut = False
        last = part.ends[-1] if part.ends else last
