"""Corrections from outside the review page, as ``gar review --import`` takes them.

A table of ``time,label`` and a scout's ``.dvw`` file each give all that happens in a video.
"""

import math
import os
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pydantic import NonNegativeFloat

from gar.app.corrections import (
    FORMAT,
    Corrections,
    EventCorrection,
    Mark,
    RallyCorrection,
    Span,
    model_id,
    pair_marks,
    pair_spans,
    rebase,
)
from gar.app.datavolley import SERVE, is_dvw
from gar.app.match import ReviewedRally, Teams
from gar.app.review import Review
from gar.app.score import Moment, predicted_moments, views_of
from gar.app.scout import TOLERANCE, ScoutedPlay
from gar.core.config import Settings, validate
from gar.core.errors import bad_input, suggest
from gar.core.files import has_format, read_json, text_encoding
from gar.core.outputs import is_same_place
from gar.core.progress import notice
from gar.core.results import TIME_DECIMALS, Prediction, Serve, Side
from gar.core.sport import SIDES_OF_VIEW, canonical
from gar.core.tables import Record
from gar.datasets.table import read_moments
from gar.datasets.volleyball_labels import spell
from gar.video.read import recording_of
from gar.volleyball.sport import POINT_FOLLOWS_WITHIN, is_point

BROWSER_FORMAT = "gar-browser-corrections"

# Seconds from a rally's last moment to its end. By then the ball has landed.
AFTER_LAST_MOMENT = 1.5
# Seconds. A time-out is shorter, and the three minutes between sets are longer. The first serve of
# a set does not tell who won the rally before it.
LONGEST_BREAK = 150.0
# Seconds. A scout's touch that is timed so much before the last one is not merely rough.
LARGEST_STEP_BACK = 10.0
# Seconds. A scout's touches that share a second are put so far apart, where there is room.
SHORTEST_GAP = 0.2


class Labelled(NamedTuple):
    """All that happens in a video. A file need not tell the rallies and the teams."""

    events: Sequence[Mark]
    rallies: Sequence[ReviewedRally] | None = None
    teams: Teams | None = None


class _BrowserFile(Settings):
    """What the report page saves of the changes that release 0.1 left in a browser."""

    format: str
    version: int
    changes: list[tuple[NonNegativeFloat, str]]


def import_file(review: Review, path: Path) -> Corrections:
    """Return the corrections after importing a table, a scout's file or other corrections."""
    if has_format(path, FORMAT):
        return rebase(Corrections.load(path), review.prediction)
    if has_format(path, BROWSER_FORMAT):
        stored = read_json(path, BROWSER_FORMAT, 1)
        saved = validate(_BrowserFile, stored, path, "Save it from the report page again.")
        return with_browser_changes(review.corrections, saved.changes)
    # A file with rough times takes finer ones from the match, and the analyst's are the best.
    labelled = read_labelled(path, review.match.as_prediction(), review.corrections.teams)
    before = len(review.match.events)
    notice(f"{path}: its {len(labelled.events)} event(s) replace the {before} of the result.")
    return with_table(review.corrections, labelled)


def read_labelled(path: Path, prediction: Prediction, teams: Teams) -> Labelled:
    """Return all that a file says of the video of ``prediction``, and say what was assumed.

    ``teams`` holds where a ``.dvw`` file does not tell.
    """
    return _read_scouted(path, prediction, teams) if is_dvw(path) else _read_table(path, prediction)


def with_table(corrections: Corrections, table: Labelled) -> Corrections:
    """Return corrections after which the match is exactly what the table says."""
    marks = {f"a{number}": mark for number, mark in enumerate(table.events)}
    pairs = pair_marks({key: [mark] for key, mark in marks.items()}, corrections.model_events)
    events = {}
    for index, mark in enumerate(corrections.model_events):
        paired = marks.pop(pairs.get(index, ""), None)
        events[model_id(index)] = EventCorrection(was=mark, now=paired)
    events |= {key: EventCorrection(now=mark) for key, mark in marks.items()}
    teams = table.teams or corrections.teams
    corrections = corrections.with_changes(events=events, has_all_events=True, teams=teams)
    if table.rallies is None:
        return corrections

    checked = [rally.model_copy(update={"checked": True}) for rally in table.rallies]
    given = {f"a{number}": rally for number, rally in enumerate(checked)}
    spans = {key: (rally.start, rally.end) for key, rally in given.items()}
    pairs = pair_spans(spans, corrections.model_rallies)
    rallies = {}
    for index, span in enumerate(corrections.model_rallies):
        now = given.pop(pairs.get(index, ""), None)
        rallies[model_id(index)] = RallyCorrection(was=span, now=now)
    rallies |= {key: RallyCorrection(now=rally) for key, rally in given.items()}
    return corrections.with_changes(rallies=rallies, has_all_rallies=True)


def with_browser_changes(corrections: Corrections, changes: Sequence[Mark]) -> Corrections:
    """Add changes that each give a time and the right label, which is empty for no event."""
    predicted = {model_id(index): mark for index, mark in enumerate(corrections.model_events)}
    known = {key: [mark] for key, mark in predicted.items()}
    for key, correction in corrections.events.items():
        known[key] = [mark for mark in (correction.was, correction.now) if mark is not None]
    # The label is what the event is not yet, so only its time tells which one is meant.
    pairs = pair_marks(known, [(time, "") for time, _ in changes])

    events = dict(corrections.events)
    for index, (time, label) in enumerate(changes):
        key = pairs.get(index, f"b{time}")
        if label:
            events[key] = EventCorrection(was=predicted.get(key), now=(time, label))
        else:
            events[key] = EventCorrection(was=predicted.get(key, (time, "")), now=None)
    return corrections.with_changes(events=events)


def _read_table(path: Path, prediction: Prediction) -> Labelled:
    """Read the rows about the video of ``prediction``. They give rallies if any is a serve."""
    labels = [*prediction.probabilities, *(event.label for event in prediction.events)]
    sides = [side for view in views_of(labels) for side in SIDES_OF_VIEW[view]]
    # A serve that the model itself gives is an event.
    serves = {f"{side}_serve": side for side in sides if f"{side}_serve" not in labels}
    spellings = {canonical(label): label for label in [*labels, *serves]}

    end = round(prediction.duration, TIME_DECIMALS)
    records = _records_of_video(path, prediction)
    seen: dict[float, tuple[str, int]] = {}
    for record in records:
        time = round(record.seconds(), TIME_DECIMALS)
        label = _known_label(record, spellings)
        if time > end:
            cause = f"{time:g} s is after the video's end at {end:g} s"
            raise record.row.error(cause, "Give seconds from the first frame, or delete the line.")
        first_label, line = seen.setdefault(time, (label, record.row.line))
        if first_label != label:
            cause = f"line {line} gives this moment the label '{first_label}'"
            raise record.row.error(cause, "Delete one of the two lines.")
    if repeats := len(records) - len(seen):
        notice(f"{path}: {repeats} line(s) repeat an earlier one, and count once.")
    if not records and prediction.events:
        raise bad_input(path, "it has no rows", "Add a row of time,label for each event.")

    moments = sorted(Moment(time, label) for time, (label, _) in seen.items())
    events = [(time, label) for time, label in moments if label not in serves]
    if len(events) == len(moments):
        return Labelled(events)
    return Labelled(events, _rallies_from_serves(moments, serves, prediction.duration))


def _records_of_video(path: Path, prediction: Prediction) -> list[Record]:
    """Return the rows about the predicted video, which need not be where the table says."""
    table = read_moments(path, optional=["video"])
    table.refuse_fractions_of_a_day()
    name = prediction.name
    by_video: dict[str, list[Record]] = {}
    spellings: dict[tuple[str, ...], str] = {}
    for record in table.records:
        record.check_width()
        typed = record.text("video") if "video" in record.header.columns else name
        by_video.setdefault(spellings.setdefault(_parts(typed), typed), []).append(record)
    if not table.texts("video"):
        return table.records

    ratings = {typed: _likeness(typed, path.parent, prediction) for typed in by_video}
    most = max(ratings.values())
    best = [typed for typed in by_video if ratings[typed] == most]
    if len(best) > 1:
        verdict = f"{'several have' if most else 'none has'} the name {name}"
        cause = f"it lists {len(by_video)} videos, and {verdict} ({', '.join(best[:5])})"
        raise bad_input(path, cause, "Keep only the rows of this video.")
    if not most:
        notice(f"Warning: {path}: its rows name {best[0]}, and are taken to be about {name}.")
    elif len(by_video) > 1:
        notice(f"{path}: the rows of {len(by_video) - 1} other video(s) are not used.")
    return by_video[best[0]]


def _parts(typed: str) -> tuple[str, ...]:
    """Divide a path from any system, so that slashes, case and the form of accents do not count."""
    return PureWindowsPath(unicodedata.normalize("NFC", typed).casefold()).parts or (typed,)


def _likeness(typed: str, folder: Path, prediction: Prediction) -> int:
    """Return 2 if a path leads to the predicted video, 1 if it only has its name, and else 0."""
    path = folder / typed.replace("\\", "/")
    names = [prediction.name]
    if os.path.exists(path):  # noqa: PTH110 - pathlib raises for a name that is too long
        content = prediction.original.hash if prediction.original else None
        if is_same_place(path, Path(prediction.input)) or recording_of(path)[1] == content:
            return 2
    else:
        names.append(Path(prediction.input).name)
    return int(any(_parts(typed)[-1] == _parts(name)[-1] for name in names))


def _known_label(record: Record, spellings: dict[str, str]) -> str:
    typed = record.text("label")
    if typed in spellings.values():
        return typed
    for spelling in (canonical(typed), spell(typed)):
        if spelling in spellings:
            return spellings[spelling]

    fix = suggest(canonical(typed), spellings.values())
    typed_views = views_of([canonical(typed)])
    own_views = views_of(spellings)
    if typed_views and own_views and typed_views[0] not in own_views:
        sides = " and ".join(SIDES_OF_VIEW[own_views[0]])
        fix = f"Call the sides {sides}, or predict again with --view {typed_views[0]}."
    raise record.row.error(f"this result has no label '{typed}'", fix)


def _rallies_from_serves(
    moments: list[Moment], serves: dict[str, Side], duration: float
) -> list[ReviewedRally]:
    """Begin a rally at each serve, and with any play whose serve the table does not have.

    Its winner is the side whose point ends it, or else the side that serves next.
    """
    groups = [[moments[0]]]
    for previous, moment in pairwise(moments):
        if moment.label in serves or (is_point(previous.label) and not is_point(moment.label)):
            groups.append([])
        groups[-1].append(moment)

    points = {f"{side}_winpoint": side for side in serves.values()}
    spans = _spans([[moment.time for moment in group] for group in groups], duration)
    rallies = []
    for group, following, (start, end) in zip(groups, [*groups[1:], None], spans, strict=True):
        server = serves.get(group[0].label)
        serve = Serve(time=start, side=server) if server else None
        winner = points.get(group[-1].label)
        if not winner and following and following[0].time - group[-1].time <= LONGEST_BREAK:
            winner = serves.get(following[0].label)
        rallies.append(ReviewedRally(start=start, end=end, serve=serve, winner=winner))
    return rallies


def _spans(rallies: list[list[float]], duration: float) -> list[Span]:
    """Return spans that share no moment and lie in the video, for each rally's ordered times."""
    limits = [round(times[0] - 10**-TIME_DECIMALS, TIME_DECIMALS) for times in rallies[1:]]
    spans = []
    for times, limit in zip(rallies, [*limits, duration], strict=False):
        end = round(times[-1] + AFTER_LAST_MOMENT, TIME_DECIMALS)
        spans.append((times[0], max(min(end, limit), times[-1])))
    return spans


def _read_scouted(path: Path, prediction: Prediction, teams: Teams) -> Labelled:
    play = ScoutedPlay(path, prediction.view or "side", teams)
    if prediction.view is None:
        play.notes.insert(0, "the camera's view is not known, and is taken to be from the side")
    play.place_to_fit(prediction)
    _check_touches(play, prediction)

    # A point that is given without play, as for a red card, is one moment without a label.
    groups = []
    latest = 0.0
    for index, rally in enumerate(play.rallies):
        group = play.moments(index)
        if rally.is_rally and not group:
            is_timed = rally.point_time and not math.isnan(rally.point_time)
            group = [Moment(rally.point_time if is_timed else latest, "")]
        latest = group[-1].time if group else latest
        groups.append(group)

    scouted = [moment for group in groups for moment in group]
    finer = _same_touches(scouted, predicted_moments(prediction))
    times = _rising_times([moment.time for moment in scouted], finer, prediction.duration)
    marks = zip(times, [moment.label for moment in scouted], strict=True)
    events = [(time, label) for time, label in marks if label in prediction.probabilities]
    remaining = iter(times)
    rally_times = [list(islice(remaining, len(group))) for group in groups]
    rallies = _scouted_rallies(play, rally_times, prediction.duration)
    events += _confirmed_points(rallies, events, prediction)

    timing = f"{len(finer)} of {sum(map(len, play.touches))} touch(es) take gar's finer time"
    notes = [*play.touch_notes, *play.notes, timing]
    names = " and ".join(play.teams.names)
    if not names.isascii() and not text_encoding(path).startswith("utf"):
        guess = f"it is not Unicode, and the teams are read as {names}"
        notes.append(f"{guess}. Rename any that is misspelt")
    for note in notes:
        notice(f"{path}: {note}.")
    if play.match.video and not _likeness(play.match.video, path.parent, prediction):
        doubt = f"it names another video, {PureWindowsPath(play.match.video).name}"
        notice(f"Warning: {path}: {doubt}, and is taken to be about {prediction.name}.")
    return Labelled(sorted(events), rallies, play.teams)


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
        first = bisect_left(times, time - TOLERANCE)
        last = bisect_right(times, time + TOLERANCE)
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
    spans = _spans([times[index] for index in indices], duration)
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
            opens_set=index in play.opens_set,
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
