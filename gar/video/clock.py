"""Rising times for frames whose timestamps may be missing or wrong."""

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

    Example:
        Two recordings are joined, and the timestamps of the second start again from zero.

        >>> clock = FrameClock(fps=1.0)
        >>> [clock.tick(timestamp) for timestamp in (0.0, 1.0, 2.0, 0.0, 1.5, None)]
        [0.0, 1.0, 2.0, 3.0, 4.5, 5.5]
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
