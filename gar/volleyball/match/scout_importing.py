"""A scouted match as the corrected events, rallies and teams of its video."""

import math
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path, PureWindowsPath

from gar.core.errors import bad_input, suggest
from gar.core.files import text_encoding
from gar.core.progress import notice
from gar.evaluation.matching import Moment
from gar.review.corrections import Mark
from gar.review.importing import Labelled
from gar.review.match import ReviewedRally, Teams
from gar.timeline.results import Prediction, Serve
from gar.volleyball.match.dvw_reading import read_dvw
from gar.volleyball.match.scout_sides import Placement, place_teams, predicted_touches
from gar.volleyball.match.scout_times import refine_times
from gar.volleyball.match.scout_touches import SERVE, TOLERANCE, TimedPlay
from gar.volleyball.match.spans import rally_spans
from gar.volleyball.match.table_rows import likeness
from gar.volleyball.rules import POINT_FOLLOWS_WITHIN

LARGEST_STEP_BACK = 10.0
"""Seconds. A touch that is timed so much before the last one is not merely rough."""

NO_TOUCH = ""
"""The label of the one moment of a point that is given without play, as for a red card."""


def read_scouted(path: Path, prediction: Prediction, teams: Teams) -> Labelled:
    """Read a ``.dvw`` file of the video of ``prediction``, and say what was assumed."""
    play = TimedPlay.of(read_dvw(path))
    placement = place_teams(play, prediction, teams)
    _check_touches(play, placement, prediction)

    scouted = _scouted_moments(play, placement)
    in_order = [moment for moments in scouted for moment in moments]
    times, refined = refine_times(in_order, predicted_touches(prediction), prediction.duration)
    remaining = iter(times)
    rally_times = [list(islice(remaining, len(moments))) for moments in scouted]

    events: list[Mark] = []
    for (_, label), time in zip(in_order, times, strict=True):
        if label != NO_TOUCH and (_is_known(label, prediction) or not label.endswith(SERVE)):
            events.append((time, label))
    rallies = _rallies(play, placement, rally_times, prediction.duration)
    events += _agreeing_points(rallies, events, prediction)

    timing = f"{refined} of {sum(map(len, play.touches))} touch(es) take gar's finer time"
    for note in [*play.notes, *placement.notes, timing, *_encoding_notes(path, placement.teams)]:
        notice(f"{path}: {note}.")
    _warn_of_other_video(path, play.match.video, prediction)
    return Labelled(sorted(events), rallies, placement.teams)


def _warn_of_other_video(path: Path, video: str | None, prediction: Prediction) -> None:
    if video is not None and not likeness(video, path.parent, prediction):
        doubt = f"it names another video, {PureWindowsPath(video).name}"
        notice(f"Warning: {path}: {doubt}, and is taken to be about {prediction.name}.")


def _is_known(label: str, prediction: Prediction) -> bool:
    return label in prediction.probabilities


def _check_touches(play: TimedPlay, placement: Placement, prediction: Prediction) -> None:
    path = play.match.path
    touches = [touch for rally in play.touches for touch in rally]
    for touch in touches:
        label = touch.label(placement.sides, left_team=0)
        if touch.activity != SERVE and not _is_known(label, prediction):
            cause = f"the model has no label '{label}' for this touch"
            fix = f"Predict with a volleyball model. {suggest(label, prediction.probabilities)}"
            raise bad_input(path, cause, fix, touch.line)
        if not -TOLERANCE <= touch.time <= prediction.duration + TOLERANCE:
            cause = f"{touch.time:g} s is outside the video, which lasts {prediction.duration:g} s"
            raise bad_input(path, cause, "Synchronise the file with this video.", touch.line)
    for earlier, later in pairwise(touches):
        if later.time < earlier.time - LARGEST_STEP_BACK:
            cause = f"the video time goes back from {earlier.time:g} s to {later.time:g} s"
            raise bad_input(path, cause, "Synchronise the file with this video.", later.line)


def _scouted_moments(play: TimedPlay, placement: Placement) -> list[list[Moment]]:
    """Return the moments of each rally. A point without play comes straight after the last."""
    rallies = []
    latest = 0.0
    for rally, touches, ends in zip(play.match.rallies, play.touches, placement.ends, strict=True):
        moments = []
        for touch in touches:
            moments.append(Moment(touch.time, touch.label(placement.sides, ends.left_team)))
        if rally.is_rally and not moments:
            moments.append(Moment(rally.point_time or latest, NO_TOUCH))
        if moments:
            latest = moments[-1].time
        rallies.append(moments)
    return rallies


def _rallies(
    play: TimedPlay, placement: Placement, times: list[list[float]], duration: float
) -> list[ReviewedRally]:
    indices = [index for index, rally in enumerate(play.match.rallies) if rally.is_rally]
    spans = rally_spans([times[index] for index in indices], duration)
    rallies = []
    for index, (start, end) in zip(indices, spans, strict=True):
        touches = play.touches[index]
        serve = None
        if touches and touches[0].activity == SERVE:
            serve = Serve(time=start, side=placement.side_of(touches[0].team, index))
        winner = play.match.rallies[index].winner
        rally = ReviewedRally(
            start=start,
            end=end,
            serve=serve,
            winner=None if winner is None else placement.side_of(winner, index),
            opens_set=placement.ends[index].opens_set,
            swaps_ends=placement.ends[index].swaps_ends,
        )
        rallies.append(rally)
    return rallies


def _agreeing_points(
    rallies: list[ReviewedRally], touches: Sequence[Mark], prediction: Prediction
) -> list[Mark]:
    """Return the model's points that the file confirms, and lengthen their rallies to hold them.

    A scout enters a point long after it is won, so the file's own time is of no use.
    """
    points = []
    next_starts = [rally.start for rally in rallies[1:]] + [math.inf]
    for index, (rally, next_start) in enumerate(zip(rallies, next_starts, strict=False)):
        last_touch = max((time for time, _ in touches if rally.holds(time)), default=rally.start)
        latest = min(last_touch + POINT_FOLLOWS_WITHIN, next_start)
        for event in prediction.events:
            if event.label == f"{rally.winner}_winpoint" and last_touch < event.time < latest:
                points.append((event.time, event.label))
                rallies[index] = rally.model_copy(update={"end": max(rally.end, event.time)})
                break
    return points


def _encoding_notes(path: Path, teams: Teams) -> list[str]:
    if text_encoding(path).startswith("utf") or all(name.isascii() for name in teams.names):
        return []
    names = " and ".join(teams.names)
    return [f"it is not Unicode, and the teams are read as {names}. Rename any that is misspelt"]
