"""Corrections from outside the review page: a table of events, or a browser's storage."""

import math
import os
import unicodedata
from collections.abc import Callable, Collection, Sequence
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
from gar.app.datavolley import is_dvw, read_dvw
from gar.app.match import ReviewedRally, Teams
from gar.app.review import Review
from gar.app.score import Moment, serve_label
from gar.app.scout import (
    SCOUT_TOUCHES_SERVE,
    SIDES_OF_VIEW,
    TOLERANCE,
    Placement,
    TimedPlay,
    place_teams,
    predicted_touches,
    refine_times,
)
from gar.core.config import Settings, validate
from gar.core.errors import bad_input, suggest
from gar.core.files import has_format, read_json, text_encoding
from gar.core.outputs import is_same_place
from gar.core.progress import notice
from gar.core.results import TIME_DECIMALS, Prediction, Serve, Side
from gar.core.sport import canonical, side_of
from gar.core.tables import Row, is_clock_time, is_number, read_rows, split_heading
from gar.datasets.table import Section, read_sections, warn_of_other_units
from gar.datasets.volleyball_labels import spell
from gar.video.read import VIDEO_SUFFIXES, recording_of
from gar.volleyball.sport import POINT_FOLLOWS_WITHIN, is_point

BROWSER_FORMAT = "gar-browser-corrections"
BROWSER_VERSION = 1

NO_EVENT = ""
"""The label that the page of release 0.1 gave to a removed event."""


class Labelled(NamedTuple):
    """All that happens in a video, as a table or a scout's file has it.

    Attributes:
        events: Every event.
        rallies: Every rally, or None if the file does not tell them.
        teams: The teams, if it names them.
    """

    events: Sequence[Mark]
    rallies: Sequence[ReviewedRally] | None = None
    teams: Teams | None = None


def import_file(
    review: Review, path: Path, read: Callable[[Path, Prediction, Teams], Labelled]
) -> Corrections:
    """Return the corrections after importing a file. ``read`` reads one that gar did not write."""
    if has_format(path, FORMAT):
        return rebase(Corrections.load(path), review.prediction)
    if has_format(path, BROWSER_FORMAT):
        return with_browser_changes(review.corrections, read_browser_changes(path))

    # A file with rough times takes finer ones from the match, and the analyst's are the best.
    labelled = read(path, review.match.as_prediction(), review.corrections.teams)
    return with_table(review.corrections, labelled)


def with_table(corrections: Corrections, table: Labelled) -> Corrections:
    """Return corrections after which the match is exactly what the table says."""
    rows = {f"a{number}": mark for number, mark in enumerate(table.events)}
    pairs = pair_marks({key: [mark] for key, mark in rows.items()}, corrections.model_events)
    events = {}
    for index, mark in enumerate(corrections.model_events):
        now = rows.pop(pairs.get(index, ""), None)
        events[model_id(index)] = EventCorrection(was=mark, now=now)
    events |= {key: EventCorrection(now=mark) for key, mark in rows.items()}

    teams = table.teams or corrections.teams
    corrections = corrections.with_changes(events=events, has_all_events=True, teams=teams)
    return corrections if table.rallies is None else _with_rallies(corrections, table.rallies)


def _with_rallies(corrections: Corrections, given: Sequence[ReviewedRally]) -> Corrections:
    checked = [rally.model_copy(update={"checked": True}) for rally in given]
    rows = {f"a{number}": rally for number, rally in enumerate(checked)}
    spans = {key: (rally.start, rally.end) for key, rally in rows.items()}
    pairs = pair_spans(spans, corrections.model_rallies)
    rallies = {}
    for index, span in enumerate(corrections.model_rallies):
        now = rows.pop(pairs.get(index, ""), None)
        rallies[model_id(index)] = RallyCorrection(was=span, now=now)
    rallies |= {key: RallyCorrection(now=rally) for key, rally in rows.items()}
    return corrections.with_changes(rallies=rallies, has_all_rallies=True)


class _BrowserFile(Settings):
    format: str
    version: int
    changes: list[tuple[NonNegativeFloat, str]]


def read_browser_changes(path: Path) -> list[Mark]:
    """Read the file in which the report page saves what release 0.1 left in a browser."""
    stored = read_json(path, BROWSER_FORMAT, BROWSER_VERSION)
    return validate(_BrowserFile, stored, path, "Save it from the report page again.").changes


def with_browser_changes(corrections: Corrections, changes: Sequence[Mark]) -> Corrections:
    """Add changes that each give a time, and the right label or ``NO_EVENT``."""
    known = {model_id(index): [mark] for index, mark in enumerate(corrections.model_events)}
    predicted = {key: mark for key, (mark,) in known.items()}
    for key, correction in corrections.events.items():
        known[key] = [mark for mark in (correction.was, correction.now) if mark is not None]
    # The label is what the event is not yet, so only its time tells which one is meant.
    pairs = pair_marks(known, [(time, NO_EVENT) for time, _ in changes])

    events = dict(corrections.events)
    for index, (time, label) in enumerate(changes):
        key = pairs.get(index, f"b{time}")
        if label == NO_EVENT:
            events[key] = EventCorrection(was=predicted.get(key, (time, NO_EVENT)), now=None)
        else:
            events[key] = EventCorrection(was=predicted.get(key), now=(time, label))
    return corrections.with_changes(events=events)


# Where rallies start and end, when only the moments in them are known.


AFTER_LAST_MOMENT = 1.5
"""Seconds. By then the ball has landed."""

BETWEEN_RALLIES = 10**-TIME_DECIMALS
"""Seconds. A rally ends at least so long before the next, so that no moment is in both."""


def rally_spans(moments: Sequence[Sequence[float]], duration: float) -> list[Span]:
    """Return spans that do not overlap and lie in the video, for each rally's ordered times."""
    spans = []
    for index, times in enumerate(moments):
        limit = duration
        if index + 1 < len(moments):
            limit = round(moments[index + 1][0] - BETWEEN_RALLIES, TIME_DECIMALS)
        end = round(times[-1] + AFTER_LAST_MOMENT, TIME_DECIMALS)
        spans.append((times[0], max(min(end, limit), times[-1])))
    return spans


# The rows of a label table that are about one video. That video need not be where it says.


COLUMNS = ("time", "label")
"""Those of a table that names no video, in their order when it has no header."""

LISTED_VIDEOS = 5

SectionRow = tuple[Section, Row]


def rows_of_video(path: Path, prediction: Prediction) -> list[SectionRow]:
    """Return the rows about the video of ``prediction``, or all those of a table of one."""
    rows = []
    for section in _sections(path):
        section.time.refuse_fractions_of_a_day(section.rows)
        rows += [(section, row) for row in section.rows]

    by_video: dict[str, list[SectionRow]] = {}
    spellings: dict[tuple[str, ...], str] = {}
    for section, row in rows:
        if len(row.cells) > len(section.headings):
            fix = "Put quotation marks round cells that hold a comma."
            raise row.error("the line has more cells than the header", fix)
        column = section.positions.get("video")
        typed = prediction.name if column is None else row.text(column, "video")
        spelling = spellings.setdefault(_parts(typed), typed)
        by_video.setdefault(spelling, []).append((section, row))
    if all("video" not in section.positions for section, _ in rows):
        return rows
    return by_video[_meant_video(path, list(by_video), prediction)]


def _sections(path: Path) -> list[Section]:
    rows = read_rows(path)
    headers = [row for row in rows if set(COLUMNS) <= _names(row)]
    if any("video" in _names(header) for header in headers):
        return read_sections(path)[0]
    if not headers:
        if rows and rows[0].cells[0].lower().endswith(VIDEO_SUFFIXES):
            return read_sections(path)[0]
        if not rows or len(rows[0].cells) != len(COLUMNS) or not _is_time(rows[0].cells[0]):
            cause = "there is no header with the columns time and label"
            raise bad_input(path, cause, "Add it as the first line.", line=1)
        headers = [Row(path, 0, list(COLUMNS), decimal_comma=False)]

    sections = [Section.under(headers[0])]
    titles = []
    for row in rows:
        time_column = sections[-1].time.position
        has_time = time_column < len(row.cells) and _is_time(row.cells[time_column])
        is_title = row.line < headers[0].line and not has_time
        if row in headers:
            sections.append(Section.under(row))
        elif is_title:
            titles.append(row)
        elif has_time or not row.is_comment:
            sections[-1].rows.append(row)
    for section in sections:
        warn_of_other_units(section, titles)
    return sections


def _names(row: Row) -> set[str]:
    return {split_heading(cell)[0] for cell in row.cells}


def _is_time(cell: str) -> bool:
    return is_number(cell) or is_clock_time(cell)


def _parts(typed: str) -> tuple[str, ...]:
    """Divide a path from any system, so that slashes, case and the form of accents do not count."""
    return PureWindowsPath(unicodedata.normalize("NFC", typed).casefold()).parts or (typed,)


def likeness(typed: str, folder: Path, prediction: Prediction) -> int:
    """Rate a path that a file in ``folder`` gives for its video.

    It is 2 if it leads to the predicted video, 1 if it only has that video's name, and else 0.
    """
    path = folder / typed.replace("\\", "/")
    names = [prediction.name]
    if os.path.exists(path):  # noqa: PTH110 - pathlib raises for a name that is too long
        content = prediction.original.hash if prediction.original else None
        if is_same_place(path, Path(prediction.input)) or recording_of(path)[1] == content:
            return 2
    else:
        names.append(Path(prediction.input).name)
    return int(any(_parts(typed)[-1] == _parts(name)[-1] for name in names))


def _meant_video(path: Path, listed: list[str], prediction: Prediction) -> str:
    name = prediction.name
    ratings = {typed: likeness(typed, path.parent, prediction) for typed in listed}
    most = max(ratings.values())
    best = [typed for typed in listed if ratings[typed] == most]
    if len(best) > 1:
        examples = ", ".join(best[:LISTED_VIDEOS])
        verdict = "several have" if most else "none has"
        cause = f"it lists {len(listed)} videos, and {verdict} the name {name} ({examples})"
        raise bad_input(path, cause, "Keep only the rows of this video.")

    if not most:
        notice(f"Warning: {path}: its rows name {best[0]}, and are taken to be about {name}.")
    elif len(listed) > 1:
        notice(f"{path}: the rows of {len(listed) - 1} other video(s) are not used.")
    return best[0]


# A table of ``time,label`` as the corrected events of a video, and its serves as rallies.


LONGEST_BREAK = 150.0
"""Seconds. A time-out is shorter, and the three minutes between sets are longer. The first serve
of a set does not tell who won the rally before it."""


def read_table(path: Path, prediction: Prediction) -> Labelled:
    """Read the rows about the video of ``prediction``. They give rallies if any is a serve."""
    labels = [*prediction.probabilities, *(event.label for event in prediction.events)]
    labels = list(dict.fromkeys(labels))
    serves = _serves(labels)
    marks = _read_marks(path, prediction, [*labels, *serves])
    if not marks and prediction.events:
        raise bad_input(path, "it has no rows", "Add a row of time,label for each event.")

    events = [(time, label) for time, label in marks if label not in serves]
    if len(events) == len(marks):
        return Labelled(events)
    return Labelled(events, _rallies(marks, serves, prediction.duration))


def _serves(labels: Sequence[str]) -> dict[str, Side]:
    """Return the side of each label for a serve. One that the model itself gives is an event."""
    serves: dict[str, Side] = {}
    for view in _views(labels):
        serves |= {serve_label(side): side for side in SIDES_OF_VIEW[view]}
    return {label: side for label, side in serves.items() if label not in labels}


def _read_marks(path: Path, prediction: Prediction, labels: Sequence[str]) -> list[Mark]:
    spellings = {canonical(label): label for label in labels}
    end = round(prediction.duration, TIME_DECIMALS)
    marks: dict[float, str] = {}
    lines: dict[float, int] = {}
    repeats = 0
    for section, row in rows_of_video(path, prediction):
        time = round(section.time.seconds(row), TIME_DECIMALS)
        label = _known_label(row, section.positions["label"], spellings)
        if time > end:
            cause = f"{time:g} s is after the video's end at {end:g} s"
            raise row.error(cause, "Give seconds from the first frame, or delete the line.")
        if marks.get(time, label) != label:
            cause = f"line {lines[time]} gives this moment the label '{marks[time]}'"
            raise row.error(cause, "Delete one of the two lines.")
        repeats += time in marks
        marks[time] = label
        lines.setdefault(time, row.line)
    if repeats:
        notice(f"{path}: {repeats} line(s) repeat an earlier one, and count once.")
    return sorted(marks.items())


def _known_label(row: Row, column: int, spellings: dict[str, str]) -> str:
    typed = row.text(column, "label")
    if typed in spellings.values():
        return typed
    for spelling in (canonical(typed), spell(typed)):
        if spelling in spellings:
            return spellings[spelling]

    fix = suggest(canonical(typed), spellings.values())
    typed_views = _views([canonical(typed)])
    own_views = _views(spellings)
    if typed_views and own_views and typed_views[0] not in own_views:
        sides = " and ".join(SIDES_OF_VIEW[own_views[0]])
        fix = f"Call the sides {sides}, or predict again with --view {typed_views[0]}."
    raise row.error(f"this result has no label '{typed}'", fix)


def _views(labels: Collection[str]) -> list[str]:
    """Return the views whose sides the labels name."""
    views = []
    for view, sides in SIDES_OF_VIEW.items():
        if any(side_of(label, sides) for label in labels):
            views.append(view)
    return views


def _rallies(marks: list[Mark], serves: dict[str, Side], duration: float) -> list[ReviewedRally]:
    """Begin a rally at each serve, and with any play whose serve the table does not have."""
    groups: list[list[Mark]] = []
    for time, label in marks:
        follows_point = bool(groups) and is_point(groups[-1][-1][1])
        if not groups or label in serves or (follows_point and not is_point(label)):
            groups.append([])
        groups[-1].append((time, label))

    spans = rally_spans([[time for time, _ in group] for group in groups], duration)
    rallies = []
    for index, (start, end) in enumerate(spans):
        _, first_label = groups[index][0]
        serve = Serve(time=start, side=serves[first_label]) if first_label in serves else None
        following = groups[index + 1][0] if index + 1 < len(groups) else None
        winner = _winner(groups[index][-1], following, serves)
        rallies.append(ReviewedRally(start=start, end=end, serve=serve, winner=winner))
    return rallies


def _winner(last: Mark, following: Mark | None, serves: dict[str, Side]) -> Side | None:
    """Return the side whose point ends the rally, or else the side that serves next."""
    last_time, last_label = last
    for side in serves.values():
        if last_label == f"{side}_winpoint":
            return side
    if following is None:
        return None
    next_time, next_label = following
    return serves.get(next_label) if next_time - last_time <= LONGEST_BREAK else None


# A scouted match as the corrected events, rallies and teams of its video.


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
        if label != NO_TOUCH and (
            _is_known(label, prediction) or not label.endswith(SCOUT_TOUCHES_SERVE)
        ):
            events.append((time, label))
    rallies = _scout_importing_rallies(play, placement, rally_times, prediction.duration)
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
        if touch.activity != SCOUT_TOUCHES_SERVE and not _is_known(label, prediction):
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


def _scout_importing_rallies(
    play: TimedPlay, placement: Placement, times: list[list[float]], duration: float
) -> list[ReviewedRally]:
    indices = [index for index, rally in enumerate(play.match.rallies) if rally.is_rally]
    spans = rally_spans([times[index] for index in indices], duration)
    rallies = []
    for index, (start, end) in zip(indices, spans, strict=True):
        touches = play.touches[index]
        serve = None
        if touches and touches[0].activity == SCOUT_TOUCHES_SERVE:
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


# Reading what ``gar review --import`` is given: a scout's file or a table.


def read_labelled(path: Path, prediction: Prediction, teams: Teams) -> Labelled:
    """Return all that a ``.dvw`` file or a table says of the video of ``prediction``.

    Arguments:
        path: The file. What was assumed in reading it is said in notices.
        prediction: The model's result, which gives the labels, the view and the video's length.
        teams: What is known of the teams so far. It holds where a ``.dvw`` file does not tell.

    Raises:
        GarError: for a label that the model lacks, or a time outside the video.
    """
    if is_dvw(path):
        return read_scouted(path, prediction, teams)
    return read_table(path, prediction)
