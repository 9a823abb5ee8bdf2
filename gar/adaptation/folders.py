"""The rallies that an analyst has reviewed in a results folder, as clips.

The players and the ball are those that the prediction found, so no detector runs again.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gar.adaptation.rallies import RallyClips, split_at_pauses
from gar.core.errors import bad_input
from gar.core.progress import notice
from gar.datasets.clips import Clip
from gar.datasets.own import video_steps
from gar.datasets.settings import DataSettings
from gar.features.settings import ActorSettings
from gar.review.corrections import Corrections
from gar.review.match import Match
from gar.review.reviewed import ReviewedFolder
from gar.timeline.windows import TIME_DECIMALS
from gar.tracking.passages import ball_at

TRACK_SOURCE = "predicted"
"""What a clip calls boxes that were taken from a results folder."""


def reviewed_rallies(path: Path, actors: ActorSettings, data: DataSettings) -> list[RallyClips]:
    """Return each rally in which anything was changed or confirmed, with all of its events.

    Nobody may have looked at the other rallies, and a model learns nothing from its own answers.
    """
    if actors.precomputed:
        cause = "it holds boxes, and the model reads only ready-made features"
        raise bad_input(path, cause, "Give an .npz of features, or another --model.")

    folder = ReviewedFolder(path)
    match = folder.match()
    times = _reviewed_times(folder.corrections, match)
    if not times:
        fix = f"Correct or confirm some events first, with gar review {path}."
        raise bad_input(path, "no event or rally in this folder has been corrected", fix)

    rallies = _in_rallies(_clips(folder, match, actors, data), match)
    reviewed = [rally for rally in rallies if _holds_any(_span(rally, match), times)]
    if len(reviewed) < len(rallies):
        unseen = f"{len(rallies) - len(reviewed)} of {len(rallies)} rallies"
        notice(f"{path}: {unseen} are left out, as nothing in them was changed or confirmed.")
    return reviewed


def _reviewed_times(corrections: Corrections, match: Match) -> list[float]:
    """Return a time for each event and rally that the analyst has dealt with, removals included."""
    times = [(rally.start + rally.end) / 2 for rally in match.rallies if rally.checked]
    for correction in corrections.events.values():
        mark = correction.now or correction.was
        if mark is not None:
            time, _ = mark
            times.append(time)
    return times


def _clips(
    folder: ReviewedFolder, match: Match, actors: ActorSettings, data: DataSettings
) -> list[Clip]:
    """Return the window around each event, as ``gar.timeline.windows`` shows it to the model."""
    prediction = match.prediction
    video = prediction.name
    players = folder.players()
    content = folder.origin().content or None
    ball = np.array(prediction.ball).reshape(-1, 3)
    video_file = None if actors.backbone is None else folder.source().path

    clips = []
    for event in match.events:
        step_times = (event.time + actors.offset_seconds).round(TIME_DECIMALS)
        tracks, _ = players.window(step_times.tolist(), actors.count)
        clip = Clip(
            name=f"{video}@{event.time:.3f}",
            video=video,
            time=event.time,
            label=event.label,
            tracks=tracks,
            aspect=prediction.width / prediction.height,
            track_source=TRACK_SOURCE,
            content=content,
        )
        if actors.ball is not None and data.ball:
            clip.ball = ball_at(ball, event.time + actors.ball.offset_seconds)
        if video_file is not None:
            clip.footage = video_steps(video_file, event.time, data, actors)
        clips.append(clip)
    return clips


def _in_rallies(clips: Sequence[Clip], match: Match) -> list[RallyClips]:
    """Group the clip of each event by the match's rallies, and those outside them by pauses."""
    marked = [[clips[index] for index in indices] for indices in match.event_indices if indices]
    outside = [clip for clip in clips if match.rally_at(clip.time) is None]
    return marked + split_at_pauses(outside)


def _span(rally: RallyClips, match: Match) -> tuple[float, float]:
    index = match.rally_at(rally[0].time)
    if index is None:
        return rally[0].time, rally[-1].time
    return match.rallies[index].start, match.rallies[index].end


def _holds_any(span: tuple[float, float], times: Sequence[float]) -> bool:
    start, end = span
    return any(start <= time <= end for time in times)
