"""Frames and their times: what every source gives, and finding the frame nearest to a time."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

Reader = Literal["pyav", "decord"]

DEFAULT_FPS = 25.0
"""The frame rate of a source that states none, such as a folder of images."""

EPSILON = 1e-4
"""Two times that differ by fewer seconds are the same time."""

LONGEST_GAP = 600
"""So many seconds between two frames are a break in the clock, and not a pause."""


class Frame:
    """One frame, ``time`` seconds after the first. Its pixels are converted only when needed."""

    def __init__(
        self,
        time: float,
        load: Callable[[], np.ndarray],
        load_grey: Callable[[], np.ndarray] | None = None,
    ) -> None:
        self.time = time
        self._load = load
        self._load_grey = load_grey  # where that is quicker than colour

    @cached_property
    def image(self) -> np.ndarray:
        """The RGB image, ``uint8 [H, W, 3]``."""
        return self._load()

    def brightness(self) -> np.ndarray:
        """Return the image in grey, ``uint8 [H, W]``."""
        if self._load_grey is None:
            return cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY)
        return self._load_grey()

    def grey(self, width: int, height: int) -> np.ndarray:
        """Return the image in grey at another size, ``uint8 [height, width]``."""
        grey = self.brightness()
        # Halving by area is quick, and what is then left to shrink is too little to alias.
        while grey.shape[1] >= 2 * width and grey.shape[0] >= 2 * height:
            grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        if grey.shape == (height, width):
            return grey.copy()

        # This is a linear resize, in half the time that cv2.resize takes.
        x, y = grey.shape[1] / width, grey.shape[0] / height
        to_source = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(grey, to_source, (width, height), None, flags, cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class VideoInfo:
    """What reading a whole video finds. ``duration`` ends with the last frame, in seconds."""

    frames: int
    width: int
    height: int
    duration: float
    fps: float
    warnings: list[str]


class Source:
    """A video or a folder of frames. A subclass sets the attributes and implements ``frames``.

    A source holds no open file between calls, so it can be sent to a worker process.
    """

    path: Path
    width: int
    height: int
    fps: float  # as the header states it; only the frames' own times are exact
    duration: float  # likewise, in seconds
    warnings: list[str]  # the faults that were met so far
    can_seek: bool = True  # without decoding all that comes before

    @property
    def paths(self) -> list[Path]:
        """All the files that it reads. ``path`` is the first."""
        return [self.path]

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        """Yield from ``start`` seconds on the very frames that reading from the beginning gives."""
        raise NotImplementedError

    def key_times(self, times: list[float]) -> list[float]:
        """Return for each time the last one before it from which reading wastes no decoding."""
        return times

    def frames_around(self, time: float) -> Generator[Frame, None, None]:
        """Yield the frames from just before ``time`` on, so that the nearest is among them."""
        return self.frames(max(0.0, time - 2 / self.fps))

    def frames_at(self, times: list[float]) -> list[Frame | None]:
        """Return the frame nearest to each of the rising ``times``, or None outside the video."""
        margin = 0.5 / self.fps + EPSILON
        with closing(self.frames_around(times[0])) as frames:
            found = dict(nearest(frames, times, margin))
        return [found.get(time) if time > -margin else None for time in times]

    def twin(self) -> "Source":
        """Return the same source with warnings of its own, for another thread to read."""
        twin = copy(self)
        twin.warnings = []
        return twin

    def warn(self, message: str) -> None:
        warning = f"{self.path.name}: {message}"
        if warning not in self.warnings:
            self.warnings.append(warning)

    def info(self) -> VideoInfo:
        """Measure the video by reading every frame, as headers are often wrong."""
        count = 0
        last_time = 0.0
        interval = 1 / self.fps
        for frame in self.frames():
            count += 1
            if frame.time != last_time:
                interval = frame.time - last_time
            last_time = frame.time

        # The last frame lasts as long as the one before it. But timestamps are often rounded, and
        # a gap in a folder's numbering is no slower rate.
        if abs(interval * self.fps - 1) < 0.1 or self.path.is_dir():
            interval = 1 / self.fps
        duration = last_time + interval
        size = (self.width, self.height)
        return VideoInfo(count, *size, round(duration, 6), count / duration, self.warnings)


class _Lookahead:
    """A position in a stream of frames that also knows the frame after it."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._stream = iter(frames)
        self.current = next(self._stream, None)
        self.following = next(self._stream, None)

    def advance_to(self, time: float) -> Frame | None:
        """Move on to the frame nearest to ``time``. Of two equally near, the earlier is kept."""
        while self.current is not None and self.following is not None:
            if self.following.time - time >= time - self.current.time - EPSILON:
                break
            self.current = self.following
            self.following = next(self._stream, None)
        return self.current


def nearest(
    frames: Iterable[Frame], times: Iterable[float], margin: float = 0.0
) -> Iterator[tuple[float, Frame]]:
    """Pair the rising ``times`` with their nearest frames, until ``margin`` s after the last."""
    position = _Lookahead(frames)
    for time in times:
        frame = position.advance_to(time)
        if frame is None or (position.following is None and time > frame.time + margin):
            return
        yield time, frame


class FrameCursor:
    """Gives the frame nearest to each time that is asked for. Rising times decode none twice."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._frames: Generator[Frame, None, None] | None = None
        self._position: _Lookahead | None = None
        self._last_time = -math.inf

    def advance_to(self, time: float) -> Frame | None:
        """After the end this gives the last frame, or None if the cursor has jumped there."""
        # A frame more than five seconds ahead is reached sooner from its own key frame.
        is_far_ahead = self.source.can_seek and time > self._last_time + 5.0
        if self._position is None or time < self._last_time or is_far_ahead:
            self.close()
            self._frames = self.source.frames_around(time)
            self._position = _Lookahead(self._frames)
        self._last_time = time
        return self._position.advance_to(time)

    def close(self) -> None:
        """Release the open file. A later ``advance_to`` opens it again."""
        if self._frames is not None:
            self._frames.close()
        self._frames = None
        self._position = None


class FrameClock:
    """Gives rising times to frames whose timestamps may be missing or wrong.

    A frame keeps its own where that is plausible, and otherwise comes one interval after the last.
    """

    def __init__(self, fps: float) -> None:
        self.last_time: float | None = None
        self._interval = 1 / fps
        self._offset = 0.0  # seconds added to timestamps, to bridge the breaks so far

    @property
    def next_time(self) -> float:
        return 0.0 if self.last_time is None else self.last_time + self._interval

    def tick(self, timestamp: float | None) -> float:
        """Return the next frame's time, given its timestamp in seconds if it has a usable one."""
        time = self.next_time if timestamp is None else timestamp + self._offset
        last = self.last_time
        if last is not None and not last < time < last + LONGEST_GAP:
            if is_new_clock(last, time):
                self._offset += self.next_time - time
            time = self.next_time
        self.last_time = time
        return time


def is_new_clock(last_time: float, time: float) -> bool:
    """Say whether another recording has begun. Up to a second back is only a stray timestamp."""
    return not last_time - 1 <= time < last_time + LONGEST_GAP
