"""The slow pass of a model that sees the ball: follow it everywhere, and people only near it."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gar.core.devices import threads
from gar.core.hashing import hash_of
from gar.core.progress import notice, progress
from gar.detection.ball_check import BallCheck
from gar.timeline.passage_log import PASSAGE_LOG_FILE, PassageEntry, PassageLog
from gar.timeline.video_tracks import FrameTimes, VideoTracks, new_warnings
from gar.tracking.camera import steady_frames, working_size
from gar.tracking.candidates import find_candidates
from gar.tracking.passages import Passage, Searched, find_passages
from gar.tracking.pipeline import TrackingPipeline
from gar.tracking.schedule import times_around_touches
from gar.tracking.state import TrackerState
from gar.video.images import one_opencv_thread
from gar.video.opening import pixels_identity
from gar.video.source import Frame, FrameCursor, Source

LONGEST_GAP = 1.5
"""Seconds between two detections of a passage. Optical flow keeps most players for so long."""


@dataclass
class Findings:
    """What the search has found in a video so far.

    Attributes:
        passages: The parts in which a ball flies.
        tracks: The people in those parts, the times of all frames, and whether the end was reached.
        reached: The last part that was searched.

    Example:
        >>> from array import array
        >>> findings = Findings()
        >>> findings.add(PassageEntry(None, [], array("d", [0.0, 0.04]), []))
        >>> findings.passages, findings.tracks.complete
        ([], True)
    """

    passages: list[Passage] = field(default_factory=list)
    tracks: VideoTracks = field(default_factory=VideoTracks)
    reached: Searched | None = None

    def add(self, entry: PassageEntry) -> None:
        """Take in the next step of the search."""
        if entry.searched is not None:
            self.passages.extend(entry.searched.passages)
            self.reached = entry.searched
        self.tracks.states.extend(entry.states)
        self.tracks.times.extend(entry.times)
        self.tracks.warnings.extend(entry.warnings)
        self.tracks.complete = entry.searched is None


@dataclass(frozen=True)
class BallSearch:
    """Finds a video's passages, and detects people at the touches in them.

    Attributes:
        check: Tells the ball from other things that move.
        pipeline: Detects and tracks the people. With None, only the ball is followed.
        longest_gap: The most seconds between two detections of a passage.

    Example:
        >>> from gar.video.opening import open_source
        >>> from gar.video.writer import write_video
        >>> import numpy as np
        >>> path = getfixture("tmp_path") / "black.mp4"
        >>> write_video(path, [(0.0, np.zeros((64, 96, 3), np.uint8))], fps=25)
        >>> BallSearch(BallCheck()).run(open_source(path)).passages
        []
    """

    check: BallCheck
    pipeline: TrackingPipeline | None = None
    longest_gap: float = LONGEST_GAP

    def run(self, source: Source, folder: Path | None = None) -> Findings:
        """Search a video. Ctrl-C ends it early, with tracks that are not ``complete``.

        The work is logged in ``folder``, so that a later call reuses it or carries on from it.
        """
        log = self._find_log(source, folder)
        findings = Findings()
        for entry in log.read() if log else []:
            findings.add(entry)
        if findings.tracks.complete:
            return findings

        if findings.tracks.last_time > 0:
            notice(f"Carrying on from {findings.tracks.last_time:.1f} s")
        with suppress(KeyboardInterrupt), closing(self._remainder(source, findings)) as entries:
            for entry in entries:
                if log is not None:
                    log.append(entry)
                findings.add(entry)
        return findings

    def _find_log(self, source: Source, folder: Path | None) -> PassageLog | None:
        people = None if self.pipeline is None else self.pipeline.identity
        is_unidentified = self.pipeline is not None and people is None
        if folder is None or is_unidentified:
            return None
        identity = hash_of(pixels_identity(source), self.check.identity, people, self.longest_gap)
        return PassageLog(folder / PASSAGE_LOG_FILE, identity)

    def _remainder(self, source: Source, findings: Findings) -> Generator[PassageEntry, None, None]:
        """The entries that follow ``findings``. The caller adds each before asking for the next."""
        reached = findings.reached or Searched([], until=-math.inf, shot=0)
        frame_times = FrameTimes(after=reached.until)
        size = working_size(source.width, source.height)

        with (
            closing(_with_progress(source, start=max(reached.until, 0.0))) as frames,
            closing(FrameCursor(source)) as cursor,
        ):
            steady = steady_frames(frame_times.record(frames), size, reached.shot)
            candidates = find_candidates(steady, self.check)
            unsearched = (frame for frame in candidates if frame.time > reached.until)
            for searched in _on_one_thread(find_passages(unsearched, size)):
                states = self._track_people(searched.passages, cursor, findings.tracks.states)
                times = frame_times.take_until(searched.until)
                yield PassageEntry(searched, states, times, new_warnings(source, findings.tracks))

        times = frame_times.take_until(math.inf)
        yield PassageEntry(None, [], times, new_warnings(source, findings.tracks))

    def _track_people(
        self, passages: list[Passage], cursor: FrameCursor, earlier: list[TrackerState]
    ) -> list[TrackerState]:
        states: list[TrackerState] = []
        if self.pipeline is None:
            return states
        for passage in passages:
            touches = [touch.time for touch in passage.touches]
            times = times_around_touches(touches, passage.start, passage.end, self.longest_gap)
            so_far = states or earlier
            states += self.pipeline.track_at(cursor, times, after=so_far[-1] if so_far else None)
        return states


def _with_progress(source: Source, start: float) -> Generator[Frame, None, None]:
    """Yield the frames from ``start`` on, and show how far they have come."""
    title = f"Following the ball in {source.path.name}"
    with progress(title, source.duration, start) as report, closing(source.frames(start)) as frames:
        for frame in frames:
            yield frame
            report(frame.time)


def _on_one_thread(parts: Iterator[Searched]) -> Iterator[Searched]:
    """Make each part on one thread. Its steps are so small that more would only spin and wait."""
    while True:
        with threads(1), one_opencv_thread():
            part = next(parts, None)
        if part is None:
            return
        yield part
