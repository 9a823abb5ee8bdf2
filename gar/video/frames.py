"""Rising times for frames whose timestamps may be missing or wrong."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

# The interface of every source of frames, and finding the frame nearest to a time.


Reader = Literal["pyav", "decord"]

# The frame rate of a source that states none, such as a folder of images.
DEFAULT_FPS = 25.0

# Two times that differ by less than this many seconds are the same time.
EPSILON = 1e-4

# Reading starts this many frames before a wanted time, as the nearest frame may come before it.
LEAD_FRAMES = 2

# A frame more than this many seconds ahead is reached sooner from its own key frame.
SEEK_BEYOND = 5.0

# Timestamps are often rounded to 1 ms. An interval within this fraction of 1 / fps is regular.
INTERVAL_TOLERANCE = 0.1


class Frame:
    """One frame of a video. Its pixels are converted only when they are first asked for.

    Arguments:
        time: Seconds from the first frame shown.
        load: A function that returns the image.
        load_grey: A function that returns the image in grey, where that is quicker than colour.
    """

    def __init__(
        self,
        time: float,
        load: Callable[[], np.ndarray],
        load_grey: Callable[[], np.ndarray] | None = None,
    ) -> None:
        self.time = time
        self._load = load
        self._load_grey = load_grey

    @cached_property
    def image(self) -> np.ndarray:
        """The RGB image, ``uint8 [H, W, 3]``."""
        return self._load()

    def grey(self, width: int, height: int) -> np.ndarray:
        """Return the image in grey at another size, ``uint8 [height, width]``."""
        if self._load_grey is None:
            grey = cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY)
        else:
            grey = self._load_grey()
        # Halving by area is quick, and what is then left to shrink is too little to alias.
        while grey.shape[1] >= 2 * width and grey.shape[0] >= 2 * height:
            grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return cv2.resize(grey, (width, height), interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class VideoInfo:
    """What reading a whole video finds.

    Attributes:
        frames: The number of frames that could be decoded.
        width: The width as shown, in pixels.
        height: The height as shown, in pixels.
        duration: Seconds from the start of the first frame to the end of the last.
        fps: The mean frame rate.
        warnings: The faults that were met while reading.
    """

    frames: int
    width: int
    height: int
    duration: float
    fps: float
    warnings: list[str]


class Source:
    """A video or a folder of frames. A subclass sets the attributes and implements ``frames``.

    A source holds no open file between calls, so it can be sent to a worker process.

    Attributes:
        path: The file or folder.
        width: The width of every image, in pixels.
        height: The height of every image, in pixels.
        fps: The frame rate that the header states. Only the frames' own times are exact.
        duration: The length that the header states, in seconds.
        warnings: The faults that were met so far while reading.
        can_seek: Whether ``frames`` can start anywhere without decoding all that comes before.
    """

    path: Path
    width: int
    height: int
    fps: float
    duration: float
    warnings: list[str]
    can_seek: bool = True

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        """Yield the frames from ``start`` seconds on.

        They are always the very frames that reading from the beginning gives.
        """
        raise NotImplementedError

    def frames_around(self, time: float) -> Generator[Frame, None, None]:
        """Yield the frames from just before ``time`` on, so that the nearest is among them."""
        start = time - LEAD_FRAMES / self.fps
        return self.frames(max(0.0, start))

    def frames_at(self, times: list[float]) -> list[Frame | None]:
        """Return the frame nearest to each of the rising ``times``, or None outside the video."""
        margin = 0.5 / self.fps + EPSILON
        with closing(self.frames_around(times[0])) as frames:
            found = dict(nearest(frames, times, margin))
        return [found.get(time) if time > -margin else None for time in times]

    def warn(self, message: str) -> None:
        """Record a fault in this source, unless it is already recorded."""
        warning = f"{self.path.name}: {message}"
        if warning not in self.warnings:
            self.warnings.append(warning)

    def info(self) -> VideoInfo:
        """Measure the video by reading every frame, as headers are often wrong."""
        count = 0
        last_time = 0.0
        last_interval = 1 / self.fps
        for frame in self.frames():
            count += 1
            if frame.time != last_time:
                last_interval = frame.time - last_time
            last_time = frame.time

        duration = last_time + self._last_frame_seconds(last_interval)
        return VideoInfo(
            frames=count,
            width=self.width,
            height=self.height,
            duration=round(duration, 6),
            fps=count / duration,
            warnings=self.warnings,
        )

    def _last_frame_seconds(self, last_interval: float) -> float:
        """Return how long the last frame is shown, which is as long as the one before it."""
        is_regular = abs(last_interval * self.fps - 1) < INTERVAL_TOLERANCE
        return 1 / self.fps if is_regular else last_interval


class _Lookahead:
    """A position in a stream of frames that also knows the frame after it."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._stream = iter(frames)
        self.current = next(self._stream, None)
        self.following = next(self._stream, None)

    def advance_to(self, time: float) -> Frame | None:
        """Move on to the frame nearest to ``time``. Of two equally near, the earlier is kept."""
        while self.current is not None and self.following is not None:
            behind = time - self.current.time
            ahead = self.following.time - time
            if ahead >= behind - EPSILON:
                break
            self.current = self.following
            self.following = next(self._stream, None)
        return self.current


def nearest(
    frames: Iterable[Frame], times: Iterable[float], margin: float = 0.0
) -> Iterator[tuple[float, Frame]]:
    """Pair each of the rising ``times`` with its nearest frame.

    It stops at the first time that is more than ``margin`` seconds after the last frame.
    """
    position = _Lookahead(frames)
    for time in times:
        frame = position.advance_to(time)
        if frame is None:
            return
        is_last = position.following is None
        if is_last and time > frame.time + margin:
            return
        yield time, frame


class FrameCursor:
    """Gives the frame nearest to each time that is asked for, while streaming forward.

    Rising times decode no frame twice. The source is reopened for a time earlier than the last
    one, and for one so much later that seeking is quicker.

    Arguments:
        source: The video to read.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self._frames: Generator[Frame, None, None] | None = None
        self._position: _Lookahead | None = None
        self._last_time = -math.inf

    def advance_to(self, time: float) -> Frame | None:
        """Return the frame nearest to ``time``, which after the end is the last frame.

        Returns:
            None if the source had no frame left where it was opened, which is just before the
            first time asked for, or before the latest jump.
        """
        is_far_ahead = self.source.can_seek and time > self._last_time + SEEK_BEYOND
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


# A gap between two frames of this many seconds or more is a break in the clock, not a pause.
LONGEST_GAP = 600

# A wrong timestamp up to this many seconds behind the last frame is a single stray one. One that
# is further off starts a new clock, as where two recordings are joined.
STRAY_SECONDS = 1


def is_new_clock(last_time: float, time: float) -> bool:
    """Tell whether a timestamp is so far from the one before that another recording has begun."""
    return not last_time - STRAY_SECONDS <= time < last_time + LONGEST_GAP


class FrameClock:
    """Gives each frame of a stream a time that is later than the time of the one before.

    A frame keeps its own timestamp where that is plausible. Otherwise it comes one frame interval
    after the last frame.

    Arguments:
        fps: The nominal frame rate.

    Attributes:
        last_time: The time of the latest frame, or None before the first.
    """

    def __init__(self, fps: float) -> None:
        self.last_time: float | None = None
        self._interval = 1 / fps
        self._offset = 0.0  # seconds added to timestamps, to bridge the breaks so far

    @property
    def next_time(self) -> float:
        """The time at which the next frame is expected."""
        if self.last_time is None:
            return 0.0
        return self.last_time + self._interval

    def tick(self, timestamp: float | None) -> float:
        """Return the next frame's time, given its timestamp in seconds if it has a usable one."""
        expected = self.next_time
        time = expected if timestamp is None else timestamp + self._offset

        last = self.last_time
        if last is not None and not last < time < last + LONGEST_GAP:
            if is_new_clock(last, time):
                self._offset += expected - time
            time = expected

        self.last_time = time
        return time
