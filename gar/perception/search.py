"""The search for the ball's candidates in a whole video, shared among the cores.

The clock divides the video into parts. Each is decoded and searched by itself, and the camera's
poses are then chained across the joins. So the result is the same on any number of cores, and
wherever a search is resumed. Threads suffice, as FFmpeg, OpenCV and torch release Python's lock.
"""

import math
import sys
from array import array
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, takewhile
from threading import Event

import numpy as np
import torch

from gar.core.devices import threads
from gar.core.progress import run_ahead
from gar.perception.ball import BallCheck, Candidates, find_candidates
from gar.perception.camera import (
    IDENTITY,
    SteadyFrame,
    motion_between,
    steady_frames,
    transform,
    working_size,
)
from gar.video.frames import EPSILON, Frame, Source
from gar.video.images import one_opencv_thread

PART_SECONDS = 30.0  # each part also decodes the frames since the key frame before it


@dataclass
class Part:
    """What was found in some seconds of a video. Its poses and shots count from its start."""

    times: array = field(default_factory=partial(array, "d"))  # of all its frames
    candidates: list[Candidates] = field(default_factory=list)
    ends: list[SteadyFrame] = field(default_factory=list)  # its first frame, and its last
    warnings: list[str] = field(default_factory=list)


def search_parts(source: Source, check: BallCheck, start: float) -> Generator[Part, None, None]:
    """Yield the parts in order, from the one that holds ``start``. The next are under way."""
    size = working_size(source.width, source.height)
    can_split = source.can_seek and source.duration > 0
    last_index = math.ceil(source.duration / PART_SECONDS) - 1 if can_split else sys.maxsize
    stopped = Event()

    def index_at(time: float) -> int:
        return min(int((time + EPSILON) // PART_SECONDS), last_index)  # a header may be too short

    def search(frames: Iterable[Frame], reader: Source) -> Part:
        torch.set_num_threads(1)
        part = _search(takewhile(lambda _: not stopped.is_set(), frames), size, check)
        part.warnings = list(reader.warnings)
        return part

    def new_reader() -> Source:
        reader = copy(source)
        reader.warnings = []  # its own, so that they reach the user in the video's order
        return reader

    def seek_and_search(index: int) -> Part:
        reader = new_reader()
        with closing(reader.frames(index * PART_SECONDS)) as frames:
            return search(takewhile(lambda frame: index_at(frame.time) <= index, frames), reader)

    cores = torch.get_num_threads()
    indices = range(index_at(start), last_index + 1)
    if can_split:
        futures = run_ahead(seek_and_search, indices, cores)
    else:
        reader = new_reader()
        frames = reader.frames(indices[0] * PART_SECONDS)
        groups = (group for _, group in groupby(frames, lambda frame: index_at(frame.time)))
        futures = run_ahead(lambda _: search(next(groups, ()), reader), indices, threads=1)

    with threads(cores), one_opencv_thread(), closing(futures):
        try:
            for future in futures:
                part = future.result()
                if not (part.times or can_split):
                    return
                yield part
        finally:
            stopped.set()


def _search(frames: Iterable[Frame], size: tuple[int, int], check: BallCheck) -> Part:
    part = Part()

    def timed() -> Iterator[Frame]:
        for frame in frames:
            part.times.append(frame.time)
            yield frame

    def steady() -> Iterator[SteadyFrame]:
        for frame in steady_frames(timed(), size):
            part.ends[1:] = [frame]
            yield frame

    part.candidates = list(find_candidates(steady(), check))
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
