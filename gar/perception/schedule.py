"""Which frames the detector sees. Videos and training clips share this schedule."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from gar.perception.detector import Detections, Detector, batch_size_of, run_detector_on_batch
from gar.video.frames import Frame, FrameCursor, nearest

LONGEST_FLOW_STEP = 0.11
"""Seconds. Optical flow loses players over longer steps."""

END_MARGIN = 0.25
"""Of a step. A time this little after the last frame is still served by that frame."""

SHARED_DETECTION = 0.4
"""Seconds. Touches within this time share a detection, as a spike and its block do."""


class ScheduledFrame(NamedTuple):
    """A frame, and whether to ``detect`` in it or only to move the boxes by optical flow."""

    frame: Frame
    detect: bool


@dataclass(frozen=True)
class DetectionSchedule:
    """Steps of equal length counted from time zero, of which some are detections.

    Attributes:
        rate: detections a second. It is rounded to a whole number of steps.
        step: seconds from one step to the next.
    """

    rate: float
    step: float

    @property
    def steps_per_detection(self) -> int:
        return max(1, round(1 / self.rate / self.step))

    def is_due(self, time: float) -> bool:
        """Whether the step at ``time`` is a detection."""
        index = round(time / self.step)
        return index % self.steps_per_detection == 0


def schedule_video(frames: Iterable[Frame], rate: float, start: float) -> Iterator[ScheduledFrame]:
    """The frames nearest to fixed times, so that any frame rate gives the same tracks.

    ``start`` is zero, or the time of the detection to resume from.
    """
    steps_per_detection = math.ceil(1 / rate / LONGEST_FLOW_STEP)
    schedule = DetectionSchedule(rate, step=1 / (rate * steps_per_detection))

    first_index = round(start * rate) * steps_per_detection
    times = (index * schedule.step for index in count(first_index))
    for time, frame in nearest(frames, times, margin=END_MARGIN * schedule.step):
        yield ScheduledFrame(frame, schedule.is_due(time))


def schedule_clip(frames: Sequence[Frame], rate: float, step: float) -> Iterator[ScheduledFrame]:
    """Every frame of a clip whose key frame is at time zero.

    The first and the last frame are detections too, since no other lies beyond them.
    """
    schedule = DetectionSchedule(rate, step)
    for frame in frames:
        is_end = frame is frames[0] or frame is frames[-1]
        yield ScheduledFrame(frame, is_end or schedule.is_due(frame.time))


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
    needed = [sum(group) / len(group) for group in groups]
    if not needed or needed[0] - start > shared / 2:
        needed.insert(0, start)
    if end - needed[-1] > shared / 2:
        needed.append(end)
    return [time for time, _ in _subdivided(needed, longest_gap)]


def schedule_times(cursor: FrameCursor, times: Sequence[float]) -> Iterator[ScheduledFrame]:
    """The frames nearest to these detection ``times``, and enough between them for optical flow."""
    for time, is_detection in _subdivided(times, LONGEST_FLOW_STEP):
        frame = cursor.advance_to(time)
        if frame is not None:
            yield ScheduledFrame(frame, is_detection)


def _subdivided(times: Sequence[float], longest_step: float) -> Iterator[tuple[float, bool]]:
    """Yield ``times`` with evenly spaced ones between them, and whether each was given."""
    for before, after in pairwise(times):
        steps = math.ceil((after - before) / longest_step)
        for time in np.linspace(before, after, steps, endpoint=False).tolist():
            yield time, time == before
    yield times[-1], True


# Detecting in several scheduled frames at once, which is quicker on a GPU.


MOST_FRAMES_AHEAD = 32
"""No more frames than this wait for their batch to fill, since each is held in memory."""


def with_detections(
    detector: Detector, scheduled: Iterable[ScheduledFrame], after: float = -math.inf
) -> Iterator[tuple[Frame, Detections | None]]:
    """Pair each frame with the people in it, or with None if it is not one to detect in.

    Frames up to the time ``after`` are not detected in. If the detector takes no batches, nothing
    is read ahead.
    """
    for group in _groups(_once_each(scheduled, after), batch_size_of(detector)):
        images = [frame.image for frame, detect in group if detect]
        found = iter(run_detector_on_batch(detector, images))
        for frame, detect in group:
            yield frame, next(found) if detect else None


def _once_each(scheduled: Iterable[ScheduledFrame], after: float) -> Iterator[ScheduledFrame]:
    """Drop each detection that is no later than the last. A slow video repeats its frames."""
    for frame, detect in scheduled:
        is_due = detect and frame.time > after
        if is_due:
            after = frame.time
        yield ScheduledFrame(frame, is_due)


def _groups(scheduled: Iterable[ScheduledFrame], batch_size: int) -> Iterator[list[ScheduledFrame]]:
    """Cut the frames into runs that hold at most ``batch_size`` detections."""
    group = []
    detections = 0
    for step in scheduled:
        group.append(step)
        detections += step.detect
        has_nothing_to_wait_for = detections == 0
        is_full = detections == batch_size or len(group) == MOST_FRAMES_AHEAD
        if has_nothing_to_wait_for or is_full:
            yield group
            group = []
            detections = 0
    yield group
