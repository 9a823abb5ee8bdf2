"""Importing a scout's file: its touches take gar's times where the two agree."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import islice, pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

from gar.app.corrections import Mark, ScoutFile
from gar.app.datavolley import SERVE, ScoutedMatch
from gar.app.labelled import Labelled, likeness, rally_spans
from gar.app.score import Moment, predicted_moments
from gar.app.scout import TOLERANCE, ScoutedPlay
from gar.app.teams import ReviewedRally, Teams
from gar.core.errors import bad_input, suggest
from gar.core.progress import notice
from gar.core.results import TIME_DECIMALS, Prediction, Serve
from gar.volleyball.sport import POINT_FOLLOWS_WITHIN

# In seconds.
SAME_TOUCH = 3.0  # a reception often has its serve's time, which is itself early
LARGEST_STEP_BACK = 10.0  # a touch that is timed so much before the last one is not merely rough
SHORTEST_GAP = 0.2  # touches that share a second are put so far apart, where there is room


def read_scouted(
    path: Path, prediction: Prediction, teams: Teams, rough: Collection[float | None]
) -> Labelled:
    play = ScoutedPlay(path, prediction.view or "side", teams)
    if prediction.view is None:
        play.notes.insert(0, "the camera's view is not known, and is taken to be from the side")
    play.place_to_fit(prediction)
    _check_touches(play, prediction)

    # A point that is given without play, as for a red card, is one moment without a label.
    groups = []
    lines = []  # of each moment's touch
    latest = 0.0
    for index, rally in enumerate(play.rallies):
        group = play.moments(index)
        if rally.is_rally and not group:
            is_timed = rally.point_time and not math.isnan(rally.point_time)
            group = [Moment(rally.point_time if is_timed else latest, "")]
        latest = group[-1].time if group else latest
        lines += [touch.line for touch in play.touches[index]] or [0] * len(group)
        groups.append(group)

    scouted = [moment for group in groups for moment in group]
    found = [moment for moment in predicted_moments(prediction) if moment.time not in rough]
    finer = _same_touches(scouted, found)
    times = _rising_times([moment.time for moment in scouted], finer, prediction.duration)
    marks = list(zip(times, [moment.label for moment in scouted], strict=True))
    events = [(time, label) for time, label in marks if label in prediction.probabilities]
    remaining = iter(times)
    rally_times = [list(islice(remaining, len(group))) for group in groups]
    rallies = _scouted_rallies(play, rally_times, prediction.duration)
    events += _confirmed_points(rallies, events, prediction)

    timing = f"{len(finer)} of {sum(map(len, play.touches))} touch(es) take gar's finer time"
    notes = [*play.touch_notes, *play.notes, timing]
    names = [*play.teams.names, *play.match.players.values()]
    accented = [name for name in names if not name.isascii()]
    if accented and not play.match.encoding.startswith("utf"):
        guess = f"it is not Unicode, and names are read as in {', '.join(accented[:3])}"
        notes.append(f"{guess}. If their letters are wrong, save it as UTF-8 and import it again")
    for note in notes:
        notice(f"{path}: {note}.")
    if play.match.video and not likeness(play.match.video, path.parent, prediction):
        doubt = f"it names another video, {PureWindowsPath(play.match.video).name}"
        notice(f"Warning: {path}: {doubt}, and is taken to be about {prediction.name}.")

    rough_times = {
        line: None if at in finer else times[at] for at, line in enumerate(lines) if line
    }
    text = _without_paths(play.match, prediction.name)
    file = ScoutFile(text=text, encoding=play.match.encoding, rough_times=rough_times)
    first_lines = [rally.line for rally in play.rallies if rally.is_rally]
    line_of: dict[Any, int] = dict(zip([*marks, *rallies], [*lines, *first_lines], strict=True))
    return Labelled(sorted(events), rallies, play.teams, file, line_of)


def _without_paths(match: ScoutedMatch, name: str) -> str:
    """Return a file's text with the videos' names alone. An address gives way to this ``name``."""
    lines = match.lines.copy()
    for row in match.sections["VIDEO"]:
        _, _, video = row.cells[0].partition("=")
        own_name = " ".join(name.split()) if "://" in video else PureWindowsPath(video).name
        index = row.line - 1
        lines[index] = lines[index].replace("=" + video, "=" + own_name)
    return "".join(lines)


def _check_touches(play: ScoutedPlay, prediction: Prediction) -> None:
    path = play.match.path
    touches = [touch for rally in play.touches for touch in rally]
    moments = play.moments(*range(len(play.rallies)))
    synchronise = "Synchronise the file with this video."
    for touch, (time, label) in zip(touches, moments, strict=True):
        if touch.skill != SERVE and label not in prediction.probabilities:
            cause = f"the model has no label '{label}' for this touch"
            fix = f"Predict with a volleyball model. {suggest(label, prediction.probabilities)}"
            raise bad_input(path, cause, fix, touch.line)
        if not -TOLERANCE <= time <= prediction.duration + TOLERANCE:
            cause = f"{time:g} s is outside the video, which lasts {prediction.duration:g} s"
            raise bad_input(path, cause, synchronise, touch.line)
    for earlier, later in pairwise(touches):
        if later.time < earlier.time - LARGEST_STEP_BACK:
            cause = f"the video time goes back from {earlier.time:g} s to {later.time:g} s"
            raise bad_input(path, cause, synchronise, later.line)


def _same_touches(scouted: list[Moment], predicted: list[Moment]) -> dict[int, float]:
    """Pair as many touches as both orders allow, and return the model's time by the scout's index.

    Among such pairings, this one has the least total distance.
    """
    times = [moment.time for moment in predicted]
    pairs = []
    for index, (time, label) in enumerate(scouted):
        first = bisect_left(times, time - SAME_TOUCH)
        last = bisect_right(times, time + SAME_TOUCH)
        pairs += [(index, found.time) for found in predicted[first:last] if found.label == label]

    # For each pair, the best chain that ends with it: its length, its negated distance, and the
    # position of the pair before.
    chains: list[tuple[int, float, int]] = []
    for index, time in pairs:
        best = (0, 0.0, -1)
        for position, (length, nearness, _) in enumerate(chains):
            earlier_index, earlier_time = pairs[position]
            if earlier_index < index and earlier_time < time:
                best = max(best, (length, nearness, position))
        length, nearness, before = best
        chains.append((length + 1, nearness - abs(time - scouted[index].time), before))

    chosen = []
    position = max(range(len(chains)), key=chains.__getitem__, default=-1)
    while position >= 0:
        chosen.append(pairs[position])
        _, _, position = chains[position]
    return dict(reversed(chosen))


def _rising_times(rough: list[float], finer: dict[int, float], duration: float) -> list[float]:
    """Take the ``finer`` times, and move the others as far as is needed to rise between them."""
    times: list[float] = []
    previous = 0.0
    for anchor, latest in [*finer.items(), (len(rough), duration)]:
        between = range(len(times), anchor)
        gap = min(SHORTEST_GAP, (latest - previous) / (len(between) + 1))
        for index in between:
            previous = min(max(rough[index], previous + gap), latest - gap * (anchor - index))
            times.append(round(previous, TIME_DECIMALS))
        times.append(latest)
        previous = latest
    return times[:-1]


def _scouted_rallies(
    play: ScoutedPlay, times: list[list[float]], duration: float
) -> list[ReviewedRally]:
    indices = [index for index, rally in enumerate(play.rallies) if rally.is_rally]
    spans = rally_spans([times[index] for index in indices], duration)
    rallies = []
    for index, (start, end) in zip(indices, spans, strict=True):
        touches = play.touches[index]
        serve = None
        if touches and touches[0].skill == SERVE:
            serve = Serve(time=start, side=play.side_of(touches[0].team, index))
        winner = play.rallies[index].winner
        rally = ReviewedRally(
            start=start,
            end=end,
            serve=serve,
            winner=None if winner is None else play.side_of(winner, index),
            swaps_ends=index in play.swaps_ends,
        )
        rallies.append(rally)
    return rallies


def _confirmed_points(
    rallies: list[ReviewedRally], touches: Sequence[Mark], prediction: Prediction
) -> list[Mark]:
    """Return the model's points that the scout confirms, and lengthen their rallies to hold them.

    A scout enters a point long after it is won, so the file's own time is of no use.
    """
    points = []
    next_starts = [rally.start for rally in rallies[1:]] + [math.inf]
    for index, rally in enumerate(rallies):
        last_touch = max((time for time, _ in touches if rally.holds(time)), default=rally.start)
        latest = min(last_touch + POINT_FOLLOWS_WITHIN, next_starts[index])
        for event in prediction.events:
            if event.label == f"{rally.winner}_winpoint" and last_touch < event.time < latest:
                points.append((event.time, event.label))
                rallies[index] = rally.model_copy(update={"end": max(rally.end, event.time)})
                break
    return points
