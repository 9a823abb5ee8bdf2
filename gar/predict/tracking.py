"""The slow pass over a video, which gives a ``TrackedVideo``.

``track_video`` finds everyone all through. ``BallSearch`` follows the ball everywhere, and finds
people only near it.
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gar.core.arrays import nearest_index
from gar.core.devices import threads
from gar.core.hashing import hash_of
from gar.core.progress import notice, progress
from gar.core.results import View
from gar.core.sport import Play
from gar.perception.ball import BallCheck, find_candidates
from gar.perception.camera import steady_frames, working_size
from gar.perception.mot import stream_mot
from gar.perception.passages import Passage, Searched, ball_at, find_passages
from gar.perception.pipeline import TrackingPipeline
from gar.perception.players import Court, PackedStates, without_the_departed
from gar.perception.schedule import times_around_touches
from gar.perception.tracks import TrackerState, Trajectories
from gar.predict.logs import (
    LOG_FILE,
    PASSAGE_LOG_FILE,
    LogEntry,
    PassageEntry,
    PassageLog,
    TrackLog,
)
from gar.video.frames import EPSILON, Frame, FrameCursor, Source
from gar.video.images import one_opencv_thread
from gar.video.read import pixels_identity

LONGEST_GAP = 1.5
"""Seconds between two detections of a passage. Optical flow keeps most players for so long."""

ROUNDING = 1e-6
"""Lets a quotient that should be whole count as whole."""

PASSAGE_MARGIN = 0.25
"""Seconds before a passage's first detection and after its last for which its players stay."""


@dataclass(frozen=True)
class TrackedVideo:
    """A video whose players are known.

    Attributes:
        source: The video.
        tracks: Everyone who was tracked, the frames' times, and whether the end was reached.
            The people of a track file are only in ``players``.
        players: Those who play, at any time.
        play: When the sport is played. With None, it is whenever anyone is visible.
        passages: The parts in which a ball flies, if the ball was followed.
    """

    source: Source
    tracks: "VideoTracks"
    players: Trajectories
    play: Play | None = None
    passages: Sequence[Passage] = ()

    @classmethod
    def from_file(cls, source: Source, path: Path, court: Court | None) -> "TrackedVideo":
        """Take the players from a MOT text file. The user has chosen them, so all of them play."""
        with closing(source.frames()) as frames:
            times = array("d", (frame.time for frame in frames))
        size = (source.width, source.height)
        everyone, warnings = stream_mot(path, times, *size)
        if court is not None:
            everyone = (state.select(court.holds(state.boxes, *size)) for state in everyone)
        states = PackedStates(without_the_departed(PackedStates(everyone)))

        tracks = VideoTracks(times=times, warnings=warnings, complete=True)
        half_a_frame = 0.5 / source.fps
        return cls(source, tracks, Trajectories(states, margin=half_a_frame))

    @classmethod
    def detect(
        cls,
        source: Source,
        pipeline: TrackingPipeline,
        count: int,
        folder: Path | None,
        view: View | None = None,
    ) -> "TrackedVideo":
        """Find up to ``count`` players at a time. The work is logged in ``folder``, if any."""
        tracks = track_video(source, pipeline, folder)
        states = pipeline.players(tracks.states, count)
        sport = pipeline.settings.players_sport()
        aspect = source.width / source.height
        play = sport.find_play(states, aspect, pipeline.court is not None, view)
        one_detection = 1 / pipeline.settings.rate
        return cls(source, tracks, Trajectories(states, margin=one_detection), play)

    @classmethod
    def near_ball(
        cls, source: Source, findings: "Findings", pipeline: TrackingPipeline, count: int
    ) -> "TrackedVideo":
        """Take up to ``count`` players at a time from the people who were found near the ball."""
        players = Trajectories(pipeline.players(findings.tracks.states, count), PASSAGE_MARGIN)
        return cls(source, findings.tracks, players, passages=findings.passages)

    @cached_property
    def ball(self) -> np.ndarray:
        """The ball's time, x and y ``[P, 3]`` at each frame in which it is followed."""
        paths = [passage.ball_path() for passage in self.passages]
        return np.concatenate([np.zeros((0, 3)), *paths])

    def ball_at(self, times: np.ndarray) -> np.ndarray:
        """Return the ball's centre ``[K, 2]`` at rising ``times [K]``, NaN where it is missing."""
        nearby = [times[0] - 1, times[-1] + 1]  # a whole match's sightings would be slow to search
        first, stop = np.searchsorted(self.ball[:, 0], nearby)
        return ball_at(self.ball[first:stop], times)

    @property
    def aspect(self) -> float:
        """The image's width over its height."""
        return self.source.width / self.source.height

    @property
    def duration(self) -> float:
        """The seconds until the last tracked frame ends."""
        return self.tracks.last_time + 1 / self.source.fps

    @property
    def warnings(self) -> list[str]:
        """The faults that were met so far in the video or in the track file, each named once."""
        return list(dict.fromkeys([*self.tracks.warnings, *self.source.warnings]))

    def times_every(self, seconds: float) -> np.ndarray:
        """Return evenly spaced times, from zero up to the last tracked frame."""
        intervals = int(self.tracks.last_time / seconds + ROUNDING)
        return np.arange(intervals + 1) * seconds

    def in_play(self, times: np.ndarray) -> np.ndarray:
        """Say for each of ``times`` whether the sport's rules see play at the nearest detection."""
        if self.play is None or not self.players.times:
            return np.ones(len(times), bool)
        return self.play.in_play[nearest_index(self.players.times, times)]


@dataclass
class VideoTracks:
    """Everyone who was tracked in a video, as far as tracking has come.

    Attributes:
        states: the tracks after each detection.
        times: the time of every frame up to the last state, or of all frames once ``complete``.
        warnings: the faults that were met in the video or in the track file.
        complete: whether the end of the video was reached.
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
    """Holds the times of the frames that the pipeline reads, which runs ahead of its states."""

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


@dataclass
class Findings:
    """What the search has found in a video so far.

    Attributes:
        passages: The parts in which a ball flies.
        tracks: The people in those parts, the times of all frames, and whether the end was reached.
        reached: The last part that was searched.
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
