"""One video's way to a timeline: by the ball where that can be done, and else by the players."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from gar.detection.ball_check import BallCheck
from gar.recognition.model import Recogniser
from gar.registry import SPORTS
from gar.sport import RallyDecoder
from gar.timeline.analysis import LONGEST_CLIP, analyse, analyse_rallies
from gar.timeline.ball_search import LONGEST_GAP, BallSearch
from gar.timeline.passage_log import PASSAGE_LOG_FILE, PassageLog
from gar.timeline.results import Prediction, View
from gar.timeline.track_log import LOG_FILE, TrackLog
from gar.timeline.tracked_video import TrackedVideo
from gar.tracking.pipeline import TrackingPipeline
from gar.tracking.trajectories import Trajectories
from gar.video.source import Source

VIEW_STATES = 5000
"""The view is told from at most this many states, since those of a whole match are many."""


@dataclass(frozen=True)
class VideoJob:
    """What is to be analysed, and with what.

    Attributes:
        model: Names the activities.
        dtype: What its backbone computes in.
        source: The video.
        pipeline: Detects and tracks the people.
        track_file: The user's own tracks, to use in place of the pipeline.
        folder: Where the slow work is logged, if anywhere.
        view: Where the camera stands, if the user has said so.
        longest_gap: The most seconds between two detections while a ball flies.

    Example:
        >>> from gar.detection.settings import DetectorSettings
        >>> from gar.recognition.store import load_model
        >>> from gar.tracking.plugins import NO_PLUGINS
        >>> from gar.video.opening import open_source
        >>> from gar.volleyball.simulator.writing import write_match
        >>> video, tracks = (getfixture("tmp_path") / name for name in ("match.mp4", "match.txt"))
        >>> events = write_match(video, tracks, seed=0, events=1)
        >>> pipeline = NO_PLUGINS.pipeline(DetectorSettings(), torch.device("cpu"))
        >>> job = VideoJob(load_model(), torch.float32, open_source(video), pipeline, tracks)
        >>> len(job.track_everywhere().players.at(0.5).ids)
        12
    """

    model: Recogniser
    dtype: torch.dtype
    source: Source
    pipeline: TrackingPipeline
    track_file: Path | None = None
    folder: Path | None = None
    view: View | None = None
    longest_gap: float = LONGEST_GAP

    def run(self) -> tuple[TrackedVideo, Prediction]:
        """Return the tracks and the timeline. After Ctrl-C, they are not ``complete``."""
        if self.folder is not None:
            TrackLog.put_away(self.folder / LOG_FILE)
            PassageLog.put_away(self.folder / PASSAGE_LOG_FILE)

        check = self._ball_check()
        decoder = SPORTS[self.model.info.sport].rally_decoder(self.model.info.labels)
        if check is None or decoder is None:
            video = self.track_everywhere()
            return video, analyse(self.model, video, self.dtype, self.view)

        if self.track_file is not None:
            return self._run_on_given_tracks(decoder)

        video = self._track_near_ball(check)
        prediction = analyse_rallies(self.model, video, self.dtype, decoder, self.view)
        if prediction.rallies or not self._may_hide_play(video):
            return video, prediction

        everyone = self._track_people(self._any_view_pipeline())
        video = replace(everyone, passages=video.passages)
        return video, analyse(self.model, video, self.dtype, self.view)

    def track_everywhere(self) -> TrackedVideo:
        """Track the players all through the video, and the ball too if the model sees it."""
        video = self._track_people(self.pipeline)
        check = self._ball_check()
        if check is None or not video.tracks.complete:
            return video
        findings = BallSearch(check).run(self.source, self.folder)
        tracks = replace(video.tracks, complete=findings.tracks.complete)
        return replace(video, tracks=tracks, passages=findings.passages)

    def _run_on_given_tracks(self, decoder: RallyDecoder) -> tuple[TrackedVideo, Prediction]:
        video = self.track_everywhere()
        prediction = analyse_rallies(self.model, video, self.dtype, decoder, self.view)
        if prediction.rallies:
            return video, prediction
        return video, analyse(self.model, video, self.dtype, self._view_of_players(video))

    def _view_of_players(self, video: TrackedVideo) -> View | None:
        """Return the user's view, or else the one that the players show."""
        if self.view is not None:
            return self.view
        states = video.players.states
        stride = max(1, math.ceil(len(states) / VIEW_STATES))
        sample = Trajectories(states[::stride], video.players.margin)
        return SPORTS[self.model.info.sport].find_view(sample, video.aspect)

    def _ball_check(self) -> BallCheck | None:
        info = self.model.info
        return None if info.actors.ball is None else SPORTS[info.sport].ball_check()

    def _any_view_pipeline(self) -> TrackingPipeline:
        classifier = self.pipeline.settings.players_sport().any_view_classifier()
        return replace(self.pipeline, classifier=classifier)

    def _track_people(self, pipeline: TrackingPipeline) -> TrackedVideo:
        if self.track_file is not None:
            return TrackedVideo.from_file(self.source, self.track_file, pipeline.court)
        count = self.model.info.actors.count
        return TrackedVideo.detect(self.source, pipeline, count, self.folder, self.view)

    def _track_near_ball(self, check: BallCheck) -> TrackedVideo:
        pipeline = self._any_view_pipeline()
        findings = BallSearch(check, pipeline, self.longest_gap).run(self.source, self.folder)
        return TrackedVideo.near_ball(self.source, findings, pipeline, self.model.info.actors.count)

    def _may_hide_play(self, video: TrackedVideo) -> bool:
        """Say whether a video with no rally is worth asking the players about.

        A clip need not show a flight. A user's own detector may know more than the pixels show,
        as ``--tracks`` does.
        """
        is_clip = video.duration <= LONGEST_CLIP
        has_own_detector = self.pipeline.detector_dtype is None  # gar sets only its own one's type
        is_blank_but_detected = has_own_detector and not video.passages
        return video.tracks.complete and (is_clip or is_blank_but_detected)
