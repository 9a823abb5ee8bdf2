"""Which frames the detector sees. Videos and training clips share these schedules."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from numbers import Integral

import numpy as np

from gar.perception.detector import Detections, Detector, run_detector
from gar.video.frames import Frame, FrameCursor, nearest

Schedule = Iterable[tuple[Frame, bool]]
"""Frames, and whether to detect in each or only to move the boxes by optical flow."""

LONGEST_FLOW_STEP = 0.16  # seconds; optical flow loses players over longer steps
SHARED_DETECTION = 0.4  # seconds; touches so close share a detection, as a spike and its block do
MOST_FRAMES_AHEAD = 32  # no more wait for their batch to fill, since each is held in memory


def schedule_video(frames: Iterable[Frame], rate: float, start: float) -> Schedule:
    """The frames nearest to fixed times, so that any frame rate gives the same tracks.

    ``rate`` is in detections a second. ``start`` is zero, or the time of the one to resume from.
    """
    period = math.ceil(1 / rate / LONGEST_FLOW_STEP)  # in steps
    step = 1 / (rate * period)
    times = (index * step for index in count(round(start * rate) * period))
    # A time that is only a little after the last frame is still served by that frame.
    for time, frame in nearest(frames, times, margin=step / 4):
        yield frame, round(time / step) % period == 0


def schedule_clip(frames: Sequence[Frame], rate: float, step: float) -> Schedule:
    """Every frame of a clip whose key frame is at time zero.

    The first and the last frame are detections too, since no other lies beyond them.
    """
    for frame in frames:
        is_end = frame is frames[0] or frame is frames[-1]
        yield frame, is_end or round(frame.time / step) % max(1, round(1 / rate / step)) == 0


def schedule_times(cursor: FrameCursor, times: Sequence[float]) -> Schedule:
    """The frames nearest to these detection ``times``, and enough between them for optical flow."""
    for time, is_detection in _subdivided(times, LONGEST_FLOW_STEP):
        frame = cursor.advance_to(time)
        if frame is not None:
            yield frame, is_detection


def times_around_touches(
    touches: Sequence[float], start: float, end: float, longest_gap: float
) -> list[float]:
    """When to detect from ``start`` to ``end``: at the touches, and as seldom as may be between."""
    shared = min(SHARED_DETECTION, longest_gap)
    groups: list[list[float]] = []
    for time in touches:
        if not groups or time - groups[-1][0] > shared:
            groups.append([])
        groups[-1].append(time)
    # A spike comes before its block, and the spiker is soon down again.
    needed = [min(sum(group) / len(group), group[0] + 0.08) for group in groups]
    if not needed or needed[0] - start > shared / 2:
        needed.insert(0, start)
    if end - needed[-1] > shared / 2:
        needed.append(end)
    return [time for time, _ in _subdivided(needed, longest_gap)]


def _subdivided(times: Sequence[float], longest_step: float) -> Iterator[tuple[float, bool]]:
    """Yield ``times`` with evenly spaced ones between them, and whether each was given."""
    for before, after in pairwise(times):
        steps = math.ceil((after - before) / longest_step)
        for time in np.linspace(before, after, steps, endpoint=False).tolist():
            yield time, time == before
    yield times[-1], True


def with_detections(
    detector: Detector, schedule: Schedule, after: float = -math.inf
) -> Iterator[tuple[Frame, Detections | None]]:
    """Pair each frame with the people in it, or with None if it is not one to detect in.

    Frames up to the time ``after`` are not detected in. If the detector takes no batches, nothing
    is read ahead.
    """
    size = getattr(detector, "batch_size", None) if hasattr(detector, "detect_batch") else None
    batch_size = max(int(size), 1) if isinstance(size, Integral) else 1
    waiting: list[tuple[Frame, bool]] = []

    def detect_waiting() -> Iterator[tuple[Frame, Detections | None]]:
        found = iter(run_detector(detector, [frame.image for frame, is_due in waiting if is_due]))
        for frame, is_due in waiting:
            yield frame, next(found) if is_due else None
        waiting.clear()

    for frame, detect in schedule:
        waiting.append((frame, detect and frame.time > after))  # a slow video repeats its frames
        if detect:
            after = max(after, frame.time)
        detections = sum(is_due for _, is_due in waiting)
        if detections in (0, batch_size) or len(waiting) == MOST_FRAMES_AHEAD:
            yield from detect_waiting()
    yield from detect_waiting()
