"""One video's way to a timeline: by the ball where that can be done, and else by the players.

``VideoJob`` does the slow tracking. Then ``analyse_rallies`` has the sport's reader and
rules find the events, or ``analyse`` takes them from the players alone.
"""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gar.core.results import TIME_DECIMALS, Event, Original, Prediction, View
from gar.core.sport import SPORTS, Decoded, RallyDecoder, allowed_events
from gar.models.recogniser import ClipClassifier, Recogniser
from gar.perception.passages import Passage
from gar.perception.pipeline import TrackingPipeline
from gar.perception.settings import EVERYONE
from gar.perception.tracks import Trajectories
from gar.predict.decode import Scores, decode_events, score_windows
from gar.predict.tracking import LONGEST_GAP, Ball, TrackedVideo, track_video
from gar.predict.windows import WINDOWS_AT_ONCE, Windows, with_players
from gar.video.frames import Source
from gar.video.read import recording_of

MIDDLE_TOLERANCE = 1e-3
"""Seconds. A container may round a frame's time to the millisecond."""

LONGEST_CLIP = 3.0
"""Seconds. So short an input was cut around one activity, which is at its middle."""

PEOPLE_READ = 24
"""A reader is shown both teams and as many others, if they are the detector's likeliest."""

BALL_DECIMALS = 4

NO_RALLY = "no rally was found: something moves like a ball, but it is not played as in a match"
NOBODY = "no rally was found: something moves like a ball, but nobody was found in the picture"
UNREAD = (
    "there may be play that gave no rally, {}; "
    "if it is not a warm-up or a drill, add the rally with gar review"
)
NO_BALL = (
    "no ball in flight was found, and so no play; if the ball is too small or faint to see, "
    "--model bundled-boxes guesses the events from the players alone"
)
NEEDS_BALL = (
    "the camera seems to be behind the end line, where events come only from a rally of the ball, "
    "and none was found; if it is at the side, say so with --view side"
)
MIXED_VIEWS = "the rallies are seen both from the side and from behind the end line"
NOT_AT_MIDDLE = (
    "there is no play at the middle of the input, so rely on the events and not on the label"
)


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
        given_ball: The user's own path of the ball, to use in place of the search for it.
    """

    model: Recogniser
    dtype: torch.dtype
    source: Source
    pipeline: TrackingPipeline
    track_file: Path | None = None
    folder: Path | None = None
    view: View | None = None
    longest_gap: float = LONGEST_GAP
    given_ball: list[Passage] | None = None

    def run(self) -> tuple[TrackedVideo, Prediction]:
        """Return the tracks and the timeline. After Ctrl-C, they are not ``complete``."""
        info = self.model.info
        sport = SPORTS[info.sport]
        decoder = self.rally_decoder()
        reader = self.model.reader or sport.reader()
        ball = self._ball()
        if ball is None or decoder is None:
            video = self.track_everywhere()
            return video, analyse(self.model, video, self.dtype, self.view)

        # A reader judges who plays, unless the user has done so.
        pipeline = self.pipeline
        judges = pipeline.settings.players == sport.name and not (pipeline.court or self.track_file)
        count = info.actors.count
        if reader is not None:
            decoder = partial(decoder, reader=reader, looks=reader.looks_in(self._image_at))
            count = PEOPLE_READ
            if pipeline.settings.players == sport.name:
                everyone = pipeline.settings.model_copy(update={"players": EVERYONE})
                pipeline = replace(pipeline, settings=everyone)

        if self.track_file is None:
            tracks = track_video(self.source, pipeline, self.folder, ball, self.longest_gap)
            video = TrackedVideo.near_ball(self.source, tracks, pipeline, count)
        else:
            video = self._with_ball(self._track_people())
        video, prediction = analyse_rallies(
            self.model, video, self.dtype, decoder, self.view, judges
        )
        if prediction.rallies or not self._may_hide_play(video):
            return video, prediction

        view = self.view
        if self.track_file is None:
            video = replace(self._track_people(), passages=video.passages)
        elif view is None and info.actors.ball is not None:
            view = sport.find_view(video.players, video.aspect)
        return video, analyse(self.model, video, self.dtype, view)

    def rally_decoder(self) -> RallyDecoder | None:
        """Return what reads rallies from the ball, unless this model goes by the players alone."""
        info = self.model.info
        sport = SPORTS[info.sport]
        can_read = info.actors.ball or self.model.reader or sport.reader()
        return sport.rally_decoder(info.labels) if can_read and not info.by_players else None

    def track_everywhere(self) -> TrackedVideo:
        """Track the players all through the video, and the ball too if the model sees it."""
        video = self._track_people()
        return video if self.model.info.actors.ball is None else self._with_ball(video)

    def _with_ball(self, video: TrackedVideo) -> TrackedVideo:
        ball = self._ball()
        if ball is None or not video.tracks.complete:
            return video
        if isinstance(ball, list):
            return replace(video, passages=ball)
        found = track_video(self.source, None, self.folder, ball)
        tracks = replace(video.tracks, complete=found.complete)
        return replace(video, tracks=tracks, passages=found.passages)

    def _image_at(self, time: float) -> np.ndarray | None:
        (frame,) = self.source.frames_at([time])
        return None if frame is None else frame.image

    def _ball(self) -> Ball | None:
        if self.given_ball is not None:
            return self.given_ball
        return SPORTS[self.model.info.sport].ball_check()

    def _track_people(self) -> TrackedVideo:
        if self.track_file is not None:
            return TrackedVideo.from_file(self.source, self.track_file, self.pipeline.court)
        count = self.model.info.actors.count
        return TrackedVideo.detect(self.source, self.pipeline, count, self.folder, self.view)

    def _may_hide_play(self, video: TrackedVideo) -> bool:
        """Say whether a video with no rally is worth asking the players about.

        A clip need not show a flight. A user's own tracks or detector may know more than the
        pixels show, and a model that sees no ball may be meant for footage that shows none.
        """
        is_clip = video.duration <= LONGEST_CLIP
        has_only_tracks = self.track_file is not None and self.given_ball is None
        has_own_detector = self.pipeline.detector_dtype is None  # gar sets only its own one's type
        needs_no_ball = has_own_detector or self.model.info.actors.ball is None
        is_blank = needs_no_ball and not video.passages
        return video.tracks.complete and (is_clip or has_only_tracks or is_blank)


def analyse_rallies(
    model: Recogniser,
    video: TrackedVideo,
    dtype: torch.dtype,
    decoder: RallyDecoder,
    view: View | None = None,
    judges: bool = False,
) -> tuple[TrackedVideo, Prediction]:
    """Find a video's rallies and their events. ``dtype`` is the backbone's.

    If the decoder ``judges`` who plays, the video is returned with only those people.
    """
    labels = list(model.info.labels)
    middle = _middle_time(video.tracks.times)
    ask = partial(_ask, model, video, dtype)
    decoded = decoder(video.at_real_speed(), video.players, ask, view)
    warnings = _warnings_about_rallies(video, decoded, view)
    if judges:
        video = _with_only(video, decoded.players)

    with closing(Windows(model, video, dtype)) as windows:
        events = [with_players(event, model, windows) for event in decoded.events]
        probabilities, _ = _classify(model, windows, middle)

    at_middle = next((rally for rally in decoded.rallies if rally.holds(middle)), None)
    own_events = [event for event in events if at_middle and at_middle.holds(event.time)]
    view_labels = SPORTS[model.info.sport].view_labels(labels, decoded.view)
    nearest = min(own_events, key=lambda event: abs(event.time - middle), default=None)
    if nearest is None or nearest.label not in view_labels:
        verdict = _no_verdict(view_labels)
    elif view_labels == labels and _is_clip_between_touches(video, nearest, middle):
        verdict = _verdict(probabilities)
    else:
        verdict = _verdict_of_event(nearest, view_labels)

    if any(event.label not in view_labels for event in events):
        warnings.append(MIXED_VIEWS)
    found = {"events": events, "rallies": decoded.rallies, "view": decoded.view}
    return video, _prediction(video, *warnings, **found, **verdict)


def _with_only(video: TrackedVideo, players: set[int] | None) -> TrackedVideo:
    """Return the video with only the people who have these ids. With None, all of them stay."""
    if players is None:
        return video
    states = []
    for state in video.players.states:
        plays = [person in players for person in state.ids.tolist()]
        states.append(state.select(np.array(plays, bool)))
    return replace(video, players=Trajectories(states, video.players.margin))


def analyse(
    model: Recogniser, video: TrackedVideo, dtype: torch.dtype, view: View | None = None
) -> Prediction:
    """Find a video's events and the activity at its middle. ``dtype`` is the backbone's."""
    info = model.info
    sport = SPORTS[info.sport]
    sees_ball = info.actors.ball is not None
    if view is None and sees_ball and video.play is not None:
        view = video.play.view
    view_labels = sport.view_labels(info.labels, view)
    if view_labels != list(info.labels):
        return _prediction(video, NEEDS_BALL, events=[], view=view, **_no_verdict(view_labels))

    middle = _middle_time(video.tracks.times)
    with closing(Windows(model, video, dtype)) as windows:
        scores = score_windows(model, windows)
        events = decode_events(scores, info.labels, info.order, video.duration)
        events = allowed_events(sport, events, info.labels)
        events = [with_players(event, model, windows) for event in events]
        probabilities, anyone_at_middle = _classify(model, windows, middle)

    has_play = anyone_at_middle and scores.in_play.any()
    verdict = _verdict(probabilities) if has_play else _no_verdict(info.labels)

    warning = _warning_about_play(video, scores, middle, anyone_at_middle)
    return _prediction(video, warning, events=events, view=view, **verdict)


def _middle_time(times: Sequence[float]) -> float:
    """Return the middle frame's time. At a steady rate that is frame n // 2, a clip's key frame."""
    if not times:
        return 0.0
    index = bisect_left(times, times[-1] / 2 - MIDDLE_TOLERANCE)
    return times[min(index, len(times) - 1)]


def _is_clip_between_touches(video: TrackedVideo, nearest: Event, middle: float) -> bool:
    """Say whether the input is a clip at whose middle the ball shows no event."""
    is_at_middle = nearest.start <= middle <= nearest.end
    return video.duration <= LONGEST_CLIP and not is_at_middle


@torch.no_grad()
def _ask(
    model: Recogniser,
    video: TrackedVideo,
    dtype: torch.dtype,
    times: Sequence[float],
    players: set[int] | None = None,
) -> dict[str, np.ndarray]:
    """Return each label's probabilities at these times, going by these ``players``."""
    reach = model.info.actors.offset_seconds[[0, -1]] + (-3, 3)  # to the detections either side
    nearby = video.players.between(times[0] + reach[0], times[-1] + reach[1])
    shown = _with_only(replace(video, players=Trajectories(nearby, video.players.margin)), players)
    parts = []
    with closing(Windows(model, shown, dtype)) as windows:
        for start in range(0, len(times), WINDOWS_AT_ONCE):
            batch, _ = windows.batch(times[start : start + WINDOWS_AT_ONCE])
            parts.append(model.probabilities(batch).cpu().numpy())
    return dict(zip(model.info.labels, np.concatenate(parts).T, strict=True))


@torch.no_grad()
def _classify(model: Recogniser, windows: Windows, time: float) -> tuple[dict[str, float], bool]:
    """Return each label's probability at one time, and whether anyone is in sight then."""
    batch, _ = windows.batch([time])
    (probabilities,) = ClipClassifier(model).classify(batch).tolist()
    return dict(zip(model.info.labels, probabilities, strict=True)), bool(batch["visible"].any())


def _verdict(probabilities: dict[str, float]) -> dict[str, Any]:
    likeliest = max(probabilities, key=probabilities.__getitem__)
    return {"label": likeliest, "probabilities": probabilities}


def _no_verdict(labels: Sequence[str]) -> dict[str, Any]:
    return {"label": None, "probabilities": dict.fromkeys(labels, 1 / len(labels))}


def _verdict_of_event(event: Event, labels: Sequence[str]) -> dict[str, Any]:
    """Give an event's label its confidence, and let the other labels share the rest."""
    confidence = max(event.confidence, 1 / len(labels))  # no other label may be likelier
    others_share = (1 - confidence) / (len(labels) - 1)
    probabilities = dict.fromkeys(labels, others_share) | {event.label: confidence}
    return {"label": event.label, "probabilities": probabilities}


def _warnings_about_rallies(
    video: TrackedVideo, decoded: Decoded, given_view: View | None
) -> list[str]:
    """Name each stretch of unread play, and the cause if there is no rally at all."""
    clocks = [[timedelta(seconds=int(time)) for time in span] for span in decoded.unread]
    spans = ", ".join(f"from {start} to {end}" for start, end in clocks)
    warnings = [UNREAD.format(spans)] if spans else []

    if decoded.rallies or video.slow_motion or not video.tracks.complete:
        return warnings
    if not video.passages:
        return [NO_BALL]
    if not any(state.visible.any() for state in video.players.states):
        return [NOBODY]
    advice = f"; check that --view {given_view} is right" if given_view else ""
    if video.passages[0].given is not None:
        advice += "; check that the --ball file is this video's"
    return [NO_RALLY + advice, *warnings]


def _warning_about_play(
    video: TrackedVideo, scores: Scores, middle: float, anyone_at_middle: bool
) -> str | None:
    play = video.play
    if play is not None and play.warning:
        return play.warning
    if not scores.in_play.any():
        return play.if_absent if play else "nobody was found"
    middle_index = np.abs(scores.times - middle).argmin()
    if anyone_at_middle and scores.in_play[middle_index]:
        return None
    return NOT_AT_MIDDLE


def _prediction(video: TrackedVideo, *remarks: str | None, **found: Any) -> Prediction:
    """Return what was ``found`` together with the facts of the video."""
    warnings = video.warnings + [remark for remark in remarks if remark]
    if not video.tracks.complete:
        advice = "with an output folder, the same command carries on from there"
        warnings.append(f"stopped at {video.duration:.1f} s; {advice}")

    ball_times = video.ball[:, :1].round(TIME_DECIMALS)
    ball_places = video.ball[:, 1:].round(BALL_DECIMALS)
    name, content = recording_of(*video.source.paths)
    return Prediction(
        input=str(video.source.path.resolve()),
        original=Original(name=name, hash=content),
        warnings=warnings,
        duration=round(video.duration, TIME_DECIMALS),
        width=video.source.width,
        height=video.source.height,
        complete=video.tracks.complete,
        ball=np.hstack([ball_times, ball_places]).tolist(),
        **found,
    )
