"""Which frames the detector sees. Videos and training clips share these schedules."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import chain, count, pairwise
from numbers import Integral

import numpy as np

from gar.perception.detector import Detections, Detector, run_detector
from gar.video.frames import Frame, FrameCursor, nearest

Schedule = Iterable[tuple[Frame, bool]]
"""Frames, and whether to detect in each or only to move the boxes by optical flow."""

Batch = list[tuple[Frame, np.ndarray | None]]
"""Frames, with the images of those in which to detect."""

LONGEST_FLOW_STEP = 0.16  # seconds; optical flow loses players over longer steps
SHARED_DETECTION = 0.4  # seconds; touches so close share a detection, as a spike and its block do
MOST_FRAMES_AHEAD = 32  # no more wait for a detection, since each is held in memory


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
    detector: Detector, schedule: Schedule, after: float = -math.inf, pool: Executor | None = None
) -> Iterator[tuple[Frame, Detections | None]]:
    """Pair each frame with the people in it, or with None if it is not one to detect in.

    Frames up to the time ``after`` are not detected in. Nothing is read ahead, unless the detector
    takes batches or works in a ``pool``.
    """
    size = getattr(detector, "batch_size", None) if hasattr(detector, "detect_batch") else None
    batch_size = max(int(size), 1) if isinstance(size, Integral) else 1
    batches = _batches(schedule, batch_size, after)

    def detect(batch: Batch) -> list[tuple[Frame, Detections | None]]:
        found = iter(run_detector(detector, [image for _, image in batch if image is not None]))
        return [(frame, None if image is None else next(found)) for frame, image in batch]

    if pool is None:
        yield from chain.from_iterable(map(detect, batches))
        return
    ahead: deque[Future[list[tuple[Frame, Detections | None]]]] = deque()
    for batch in batches:
        ahead.append(pool.submit(detect, batch))
        while ahead and (ahead[0].done() or len(ahead) > MOST_FRAMES_AHEAD // 2):
            yield from ahead.popleft().result()
    while ahead:
        yield from ahead.popleft().result()


def _batches(schedule: Schedule, size: int, after: float) -> Iterator[Batch]:
    batch: Batch = []
    for frame, detect in schedule:
        is_due = detect and frame.time > after  # a slow video repeats its frames
        if is_due:
            after = frame.time
        batch.append((frame, frame.image if is_due else None))
        detections = sum(image is not None for _, image in batch)
        if detections in (0, size) or len(batch) == MOST_FRAMES_AHEAD:
            yield batch
            batch = []
    yield batch
