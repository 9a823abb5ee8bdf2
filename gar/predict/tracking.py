"""The slow pass over a video, which gives a ``TrackedVideo``.

``track_video`` finds people only while the ball flies, or all through if no ball is followed.
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from threading import Event

import numpy as np

from gar.core.arrays import nearest_index
from gar.core.progress import notice, progress
from gar.core.results import View
from gar.core.sport import Play
from gar.perception.ball import BallCheck
from gar.perception.camera import working_size
from gar.perception.cores import in_threads, shared_cores
from gar.perception.mot import stream_mot
from gar.perception.passages import Passage, Searched, ball_at, find_passages
from gar.perception.pipeline import TrackingPipeline
from gar.perception.players import Court, PackedStates, without_the_departed
from gar.perception.schedule import times_around_touches
from gar.perception.search import Part, chained, search_parts
from gar.perception.slow_motion import slow_spans
from gar.perception.tracks import TrackerState, Trajectories
from gar.predict.logs import TrackLog, VideoTracks
from gar.video.frames import EPSILON, Frame, FrameCursor, Source
from gar.video.read import pixels_identity

Ball = BallCheck | list[Passage]
"""What finds the ball, or else the user's own path of it."""

LONGEST_GAP = 2.5
"""Seconds between two detections of a passage. Optical flow moves the boxes in between."""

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
    tracks: VideoTracks
    players: Trajectories
    play: Play | None = None
    passages: Sequence[Passage] = ()

    @classmethod
    def from_file(cls, source: Source, path: Path, court: Court | None) -> "TrackedVideo":
        """Take the players from a MOT text file. The user has chosen them, so all of them play."""
        times = array("d", (frame.time for frame in source.frames()))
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
        cls, source: Source, tracks: VideoTracks, pipeline: TrackingPipeline, count: int
    ) -> "TrackedVideo":
        """Take up to ``count`` players at a time from the people who were found near the ball."""
        players = Trajectories(pipeline.players(tracks.states, count), PASSAGE_MARGIN)
        return cls(source, tracks, players, passages=tracks.passages)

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

    @cached_property
    def slow_motion(self) -> list[tuple[float, float]]:
        """The start and the end of each stretch in which the ball falls too slowly."""
        everyone = Trajectories(self.tracks.states or self.players.states, PASSAGE_MARGIN)
        return slow_spans(self.passages, everyone)

    def at_real_speed(self) -> list[Passage]:
        """Return the passages but those that are mostly in slow motion, as a replay is."""
        starts, ends = np.reshape(self.slow_motion, (-1, 2)).T
        kept = []
        for passage in self.passages:
            shared = ends.clip(max=passage.end) - starts.clip(min=passage.start)
            if shared.clip(min=0).sum() <= (passage.end - passage.start) / 2:
                kept.append(passage)
        return kept

    @property
    def warnings(self) -> list[str]:
        """The faults that were met so far in the video or in the track file, each named once."""
        faults = [*self.tracks.warnings, *self.source.warnings]
        for start, end in self.slow_motion:
            cause = f"it is in slow motion from about {start:.1f} s to {end:.1f} s"
            advice = "events there may be missed or wrong, so export it at its real speed"
            faults.append(f"{self.source.path.name}: {cause}; {advice}")
        return list(dict.fromkeys(faults))

    def times_every(self, seconds: float) -> np.ndarray:
        """Return evenly spaced times, from zero up to the last tracked frame."""
        intervals = int(self.tracks.last_time / seconds + ROUNDING)
        return np.arange(intervals + 1) * seconds

    def in_play(self, times: np.ndarray) -> np.ndarray:
        """Say for each of ``times`` whether the sport's rules see play at the nearest detection."""
        if self.play is None or not self.players.times:
            return np.ones(len(times), bool)
        return self.play.in_play[nearest_index(self.players.times, times)]


def track_video(
    source: Source,
    pipeline: TrackingPipeline | None,
    folder: Path | None,
    ball: Ball | None = None,
    longest_gap: float = LONGEST_GAP,
) -> VideoTracks:
    """Track a video. Ctrl-C ends it early, with tracks that are not ``complete``.

    Arguments:
        source: The video.
        pipeline: Detects and tracks the people. With None, only the ball is followed.
        folder: Where to log the work, so that a later call reuses it or carries on from it. A
            pipeline that has no ``identity`` neither reads nor writes the log.
        ball: With this, people are detected only in its passages.
        longest_gap: The most seconds between two detections of a passage.
    """
    tracks = VideoTracks()
    log = None
    if folder is not None and (pipeline is None or pipeline.identity is not None):
        people = pipeline and pipeline.identity
        log = TrackLog(folder, [pixels_identity(source), people, _identity(ball), longest_gap])
        tracks = log.read()
        if tracks.complete:
            return tracks
        if ball is None and pipeline is not None and not pipeline.can_resume:
            log.start_again()
            tracks = VideoTracks()

    def take_steps(pipeline: TrackingPipeline | None) -> Generator[VideoTracks, None, None]:
        cores = pipeline.cores if pipeline else 1
        with shared_cores(cores) if cores > 1 else nullcontext() as pool:
            pipeline = pipeline and replace(pipeline, pool=pool)
            if ball is not None:
                yield from _steps_near_ball(source, pipeline, tracks, ball, longest_gap)
                return
            assert pipeline is not None, "there is nothing to track"
            yield from _steps_all_through(source, pipeline, tracks)

    if tracks.last_time > 0:
        notice(f"Carrying on from {tracks.last_time:.1f} s")
    with (
        suppress(KeyboardInterrupt),
        progress(f"Tracking {source.path.name}", source.duration, tracks.last_time) as report,
        closing(take_steps(pipeline)) as steps,
    ):
        for step in steps:
            faults = dict.fromkeys(source.warnings)
            step.warnings = [fault for fault in faults if fault not in tracks.warnings]
            if log is not None:
                log.append(step)
            tracks.add(step)
            report(tracks.last_time)
    return tracks


def _identity(ball: Ball | None) -> object:
    if isinstance(ball, list):
        return [passage.given for passage in ball]
    return None if ball is None else ball.identity


class FrameTimes:
    """The times of the frames that were read after those of ``tracks``, and are in no step yet."""

    def __init__(self, tracks: VideoTracks) -> None:
        self.after = tracks.last_time if tracks.times else -math.inf
        self._times = array("d")

    def extend(self, times: Iterable[float]) -> None:
        self._times.extend(time for time in times if time > self.after + EPSILON)

    def take_until(self, time: float) -> array:
        count = bisect_right(self._times, time)
        taken = self._times[:count]
        del self._times[:count]
        return taken


def _steps_all_through(
    source: Source, pipeline: TrackingPipeline, tracks: VideoTracks
) -> Generator[VideoTracks, None, None]:
    """Yield a step for each detection that follows ``tracks``."""
    times = FrameTimes(tracks)
    resume_from = tracks.states[-1] if tracks.states else None

    def timed(frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in frames:
            times.extend([frame.time])
            yield frame

    with closing(source.frames(tracks.last_time)) as frames:
        for state in pipeline.track_video(timed(frames), resume_from):
            yield VideoTracks([state], times.take_until(state.time))
    yield VideoTracks([], times.take_until(math.inf), complete=True)


def _steps_near_ball(
    source: Source,
    pipeline: TrackingPipeline | None,
    tracks: VideoTracks,
    ball: Ball,
    longest_gap: float,
) -> Generator[VideoTracks, None, None]:
    """Yield the passages that follow ``tracks``, with their people."""
    times = FrameTimes(tracks)

    def timed(parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            times.extend(part.times)
            source.warnings.extend(part.warnings)
            yield part

    def stretches() -> Generator[Searched, None, None]:
        if not isinstance(ball, BallCheck):
            times.extend(frame.time for frame in source.frames(tracks.last_time))
            yield from (Searched([each], each.end, 0) for each in ball[len(tracks.passages) :])
            return
        with closing(search_parts(source, ball, tracks.last_time)) as parts:
            candidates = chained(timed(parts), times.after, tracks.shot)
            yield from find_passages(candidates, working_size(source.width, source.height))

    last = tracks.states[-1] if tracks.states else None
    with (
        closing(stretches()) as searched,
        closing(_with_people(searched, source, pipeline, longest_gap, last)) as peopled,
    ):
        for (passages, until, shot), states in peopled:
            yield VideoTracks(states, times.take_until(until), passages, shot)
    yield VideoTracks([], times.take_until(math.inf), complete=True)


def _with_people(
    stretches: Iterable[Searched],
    source: Source,
    pipeline: TrackingPipeline | None,
    longest_gap: float,
    last: TrackerState | None,
) -> Generator[tuple[Searched, list[TrackerState]], None, None]:
    """Pair each stretch with the people in its passages, whose ids follow those of ``last``."""
    if pipeline is None:
        yield from ((stretch, []) for stretch in stretches)
        return

    def track(
        stretch: Searched, cursor: FrameCursor, after: TrackerState | None
    ) -> Iterator[TrackerState]:
        for passage in stretch.passages:
            touches = [touch.time for touch in passage.touches]
            times = times_around_touches(touches, passage.start, passage.end, longest_gap)
            for state in pipeline.track_at(cursor, times, after):
                after = state
                yield state

    def track_apart(stretch: Searched, stopped: Event) -> tuple[Searched, list[TrackerState]]:
        with closing(FrameCursor(source.twin())) as cursor:
            states = takewhile(lambda _: not stopped.is_set(), track(stretch, cursor, None))
            return stretch, list(states)

    if pipeline.pool is None or not (pipeline.can_resume and source.can_seek):
        with closing(FrameCursor(source)) as cursor:
            for stretch in stretches:
                states = list(track(stretch, cursor, last))
                last = states[-1] if states else last
                yield stretch, states
        return

    with closing(in_threads(track_apart, stretches, pipeline.cores)) as tracked:
        for stretch, own_states in tracked:
            states = [state.following(last) for state in own_states]
            last = states[-1] if states else last
            yield stretch, states
