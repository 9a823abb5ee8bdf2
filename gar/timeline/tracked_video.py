"""The players of a whole video, and the times at which they play."""

from array import array
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gar.core.sequences import nearest_index
from gar.sport import Play
from gar.timeline.ball_search import Findings
from gar.timeline.results import View
from gar.timeline.video_tracks import VideoTracks, track_video
from gar.tracking.court import Court
from gar.tracking.mot import stream_mot
from gar.tracking.packed import PackedStates, without_the_departed
from gar.tracking.passages import Passage, ball_at
from gar.tracking.pipeline import TrackingPipeline
from gar.tracking.trajectories import Trajectories
from gar.video.source import Source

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

    Example:
        >>> from gar.video.opening import open_source
        >>> from gar.volleyball.simulator.writing import write_match
        >>> folder = getfixture("tmp_path")
        >>> events = write_match(folder / "match.mp4", folder / "match.txt", seed=0, events=1)
        >>> source = open_source(folder / "match.mp4")
        >>> video = TrackedVideo.from_file(source, folder / "match.txt", court=None)
        >>> len(video.players.at(0.5).ids)
        12
    """

    source: Source
    tracks: VideoTracks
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
        cls, source: Source, findings: Findings, pipeline: TrackingPipeline, count: int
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
