"""The tracks of a whole video, and the slow pass that finds everyone."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gar.core.hashing import hash_of
from gar.core.progress import notice, progress
from gar.timeline.track_log import LOG_FILE, LogEntry, TrackLog
from gar.tracking.pipeline import TrackingPipeline
from gar.tracking.state import TrackerState
from gar.video.opening import pixels_identity
from gar.video.source import EPSILON, Frame, Source


@dataclass
class VideoTracks:
    """Everyone who was tracked in a video, as far as tracking has come.

    Attributes:
        states: the tracks after each detection.
        times: the time of every frame up to the last state, or of all frames once ``complete``.
        warnings: the faults that were met in the video or in the track file.
        complete: whether the end of the video was reached.

    Example:
        >>> tracks = VideoTracks()
        >>> tracks.add(LogEntry(TrackerState(0.08), array("d", [0.0, 0.04, 0.08]), []))
        >>> len(tracks.states), tracks.last_time, tracks.complete
        (1, 0.08, False)
    """

    states: list[TrackerState] = field(default_factory=list)
    times: array = field(default_factory=partial(array, "d"))
    warnings: list[str] = field(default_factory=list)
    complete: bool = False

    @property
    def last_time(self) -> float:
        """The time of the last frame so far, or 0 if there is none."""
        return self.times[-1] if self.times else 0.0

    def add(self, entry: LogEntry) -> None:
        """Take in the next step of tracking."""
        if entry.state is not None:
            self.states.append(entry.state)
        self.times.extend(entry.times)
        self.warnings.extend(entry.warnings)
        self.complete = entry.state is None


def track_video(source: Source, pipeline: TrackingPipeline, folder: Path | None) -> VideoTracks:
    """Find everyone in a video. Ctrl-C ends it early, with tracks that are not ``complete``.

    Arguments:
        source: the video.
        pipeline: detects and tracks the people.
        folder: where to log the work, so that a later call reuses it or carries on from it. A
            pipeline that has no ``identity`` neither reads nor writes the log. One that cannot
            resume reuses a complete log, and starts a partial one again.
    """
    log = _find_log(source, pipeline, folder)
    tracks = VideoTracks() if log is None else _restore(log, pipeline)
    if tracks.complete:
        return tracks

    if tracks.last_time > 0:
        notice(f"Carrying on from {tracks.last_time:.1f} s")
    with (
        suppress(KeyboardInterrupt),
        progress(f"Tracking {source.path.name}", source.duration, tracks.last_time) as report,
        closing(_track_remainder(source, pipeline, tracks)) as entries,
    ):
        for entry in entries:
            if log is not None:
                log.append(entry)
            tracks.add(entry)
            report(tracks.last_time)
    return tracks


def _find_log(source: Source, pipeline: TrackingPipeline, folder: Path | None) -> TrackLog | None:
    if folder is None or pipeline.identity is None:
        return None
    identity = hash_of(*pixels_identity(source), pipeline.identity)
    return TrackLog(folder / LOG_FILE, identity)


def _restore(log: TrackLog, pipeline: TrackingPipeline) -> VideoTracks:
    """The logged tracks, or empty ones if ``pipeline`` could not finish them."""
    tracks = VideoTracks()
    for entry in log.read():
        tracks.add(entry)
    if tracks.complete or pipeline.can_resume:
        return tracks
    log.start_again()
    return VideoTracks()


class FrameTimes:
    """Holds the times of the frames that the pipeline reads, which runs ahead of its states.

    Example:
        >>> frame_times = FrameTimes(after=0.0)
        >>> frames = list(frame_times.record(Frame(time, list) for time in (0.0, 0.5, 1.0)))
        >>> frame_times.take_until(0.5).tolist(), frame_times.take_until(9.0).tolist()
        ([0.5], [1.0])
    """

    def __init__(self, after: float) -> None:
        self._after = after
        self._times = array("d")

    def record(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Pass all the frames on, and note those that are later than ``after``."""
        for frame in frames:
            if frame.time > self._after + EPSILON:
                self._times.append(frame.time)
            yield frame

    def take_until(self, time: float) -> array:
        """Remove and return the noted times up to and with ``time``."""
        count = bisect_right(self._times, time)
        taken = self._times[:count]
        del self._times[:count]
        return taken


def _track_remainder(
    source: Source, pipeline: TrackingPipeline, tracks: VideoTracks
) -> Generator[LogEntry, None, None]:
    """The entries that follow ``tracks``. The caller adds each before it asks for the next."""
    if tracks.states:
        resume_from = tracks.states[-1]
        start = resume_from.time
        frame_times = FrameTimes(after=start)
    else:
        resume_from = None
        start = 0.0
        frame_times = FrameTimes(after=-math.inf)

    with closing(source.frames(start)) as frames:
        for state in pipeline.track_video(frame_times.record(frames), resume_from):
            times = frame_times.take_until(state.time)
            yield LogEntry(state, times, new_warnings(source, tracks))
    times = frame_times.take_until(math.inf)
    yield LogEntry(None, times, new_warnings(source, tracks))


def new_warnings(source: Source, tracks: VideoTracks) -> list[str]:
    """Return the faults of ``source`` that ``tracks`` does not yet hold."""
    return [warning for warning in source.warnings if warning not in tracks.warnings]
