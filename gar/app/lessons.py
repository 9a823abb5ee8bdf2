"""What the reader learns from a reviewed folder, and how well it reads that folder's rallies."""

from collections.abc import Sequence

import numpy as np

from gar.app.match import Match
from gar.app.reviewed import ReviewedFolder
from gar.app.score import Moment, match_moments, views_of
from gar.app.teams import ReviewedRally
from gar.core.arrays import nearest_index
from gar.core.errors import bad_input
from gar.core.results import View
from gar.core.sport import SIDES_OF_VIEW
from gar.models.reader import SKILLS, Reader
from gar.models.sight import STEP
from gar.volleyball.answers import UNKNOWN_PLAYER
from gar.volleyball.match import decode
from gar.volleyball.reading import read
from gar.volleyball.sights import Recording
from gar.volleyball.simulator.court import Point, Touch

LONGEST_BREAK = 60.0  # seconds; a longer one may hide a rally that nobody has added
TOLERANCE = 0.3  # seconds


def reviewed_recording(folder: ReviewedFolder, times: Sequence[float]) -> Recording:
    """Return the folder's tracks and ball, labelled in the rallies that hold any of ``times``.

    So is the break between two such rallies, and a checked rally that is only a serve.
    """
    match = folder.match()
    view = _view(folder)
    chosen = {match.rally_at(time) for time in times}
    touches: list[Touch] = []
    points = []
    spans: list[tuple[float, float]] = []
    for index, rally in enumerate(match.rallies):
        own = _touches(match, rally, view)
        if not own or not (index in chosen or (rally.checked and not match.event_indices[index])):
            continue
        chosen.add(index)
        touches += own
        sides = SIDES_OF_VIEW[view]
        side = match.winning_side(index)
        winner = sides.index(side) if side in sides else None
        points.append(Point(own[0].time, own[-1].time + 1, winner))  # it lands in about a second

        # Before a rally whose serve is not known, nobody can say when the play began.
        start = rally.start if rally.serve else max(rally.start, own[0].time - TOLERANCE)
        if rally.serve and spans and index - 1 in chosen and start - spans[-1][1] < LONGEST_BREAK:
            spans.append((spans[-1][1], start))
        spans.append((start, rally.end))

    prediction = match.prediction
    ball = np.reshape(prediction.ball, (-1, 3))
    aspect = prediction.width / prediction.height
    return Recording(folder.players(), ball, aspect, view, touches, points, spans)


def is_read_rightly(reader: Reader, folder: ReviewedFolder, times: Sequence[float]) -> np.ndarray:
    """Say whether each event at ``times`` is found, and is not the nearest to an extra one."""
    match = folder.match()
    recording = reviewed_recording(folder, times)
    wrong = set()
    for index in {match.rally_at(time) for time in times} - {None}:
        assert index is not None
        rally = match.rallies[index]
        steps = np.arange(
            max(0, rally.start - 3), min(rally.end + 3, match.prediction.duration), STEP
        )
        stretch = read(reader, steps, recording.players, recording.ball, recording.aspect)
        events = decode([stretch], None, recording.view).events

        found = [Moment(event.time, event.label) for event in events]
        found = [each for each in found if rally.holds(each.time) and _is_touch(each.label)]
        own = [match.events[each] for each in match.event_indices[index]]
        labelled = [Moment(event.time, event.label) for event in own if _is_touch(event.label)]
        moments = [moment.time for moment in labelled]
        for _, true_time, time in match_moments(labelled, found, lambda _: TOLERANCE):
            if true_time is None or time is None:
                wrong.add(moments[nearest_index(moments, np.array([true_time or time or 0]))[0]])
    return np.array([time not in wrong for time in times], bool)


def _view(folder: ReviewedFolder) -> View:
    views = views_of({event.label for event in folder.match().events})
    if len(views) > 1:
        cause = "its events name the teams both as left and right, and as near and far"
        raise bad_input(folder.path, cause, "Adapt to the footage of one camera at a time.")
    return "end" if views == ["end"] else "side"


def _touches(match: Match, rally: ReviewedRally, view: View) -> list[Touch]:
    moments = [(event.time, event.label) for event in match.events if rally.holds(event.time)]
    if rally.serve:
        moments.insert(0, (rally.serve.time, f"{rally.serve.side}_serve"))

    touches = []
    for time, label in moments:
        side, _, skill = label.partition("_")
        if side in SIDES_OF_VIEW[view] and skill in SKILLS:
            touches.append(Touch(time, skill, SIDES_OF_VIEW[view].index(side), UNKNOWN_PLAYER))
    return touches


def _is_touch(label: str) -> bool:
    return label.partition("_")[2] in SKILLS
