"""Corrections from outside the review page, as ``gar review --import`` takes them.

A table of ``time,label`` and a scout's ``.dvw`` file each give all that happens in a video.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat

from gar.app.corrections import (
    FORMAT,
    Corrections,
    EventCorrection,
    Mark,
    RallyCorrection,
    model_id,
    pair_marks,
    pair_spans,
    rebase,
)
from gar.app.datavolley import is_dvw
from gar.app.labelled import Labelled, likeness, path_parts, rally_spans
from gar.app.review import Review
from gar.app.score import Moment, views_of
from gar.app.scout_import import read_scouted
from gar.app.scouted_ends import with_teams_kept
from gar.app.teams import ReviewedRally, Teams
from gar.core.config import Settings, validate
from gar.core.errors import GarError, bad_input, suggest
from gar.core.files import has_format, read_json
from gar.core.progress import notice
from gar.core.results import TIME_DECIMALS, Prediction, Serve, Side
from gar.core.sport import SIDES_OF_VIEW, canonical
from gar.core.tables import Record
from gar.datasets.table import read_moments
from gar.datasets.volleyball_labels import spell
from gar.volleyball.sport import is_point

BROWSER_FORMAT = "gar-browser-corrections"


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
    corrections = review.corrections
    rough = corrections.scout_file.rough_times.values() if corrections.scout_file else ()
    labelled = read_labelled(path, review.match.as_prediction(), corrections.teams, set(rough))
    before = len(review.match.events)
    rallies = "" if labelled.rallies is None else f"{len(labelled.rallies)} rally(s) and "
    counts = f"its {rallies}{len(labelled.events)} event(s)"
    notice(f"{path}: {counts} replace those of the result, which has {before} event(s).")
    return with_table(corrections, labelled)


def read_labelled(
    path: Path, prediction: Prediction, teams: Teams, rough: Collection[float | None] = ()
) -> Labelled:
    """Return all that a file says of the video of ``prediction``, and say what was assumed.

    ``teams`` holds where a ``.dvw`` file does not tell. The ``rough`` times are an earlier scout's.
    """
    if is_dvw(path):
        return read_scouted(path, prediction, teams, rough)
    return _read_table(path, prediction)


def with_teams(review: Review, changes: Mapping[str, Any]) -> Corrections:
    """Return the corrections with these changes to the fields of their ``Teams``."""
    fix = "A match has 1, 3 or 5 sets, and a team has up to 99 points in one."
    teams = validate(Teams, review.corrections.teams.model_dump() | dict(changes), "teams", fix)
    if not review.match.keeps_score:
        raise GarError("This sport has no teams and no score. Give a volleyball match.")
    if review.match.scouting and teams.set_scores:
        raise GarError("The scout's file gives the sets' scores. Correct a rally's winner instead.")
    teams.check()
    return with_teams_kept(review, review.corrections.with_changes(teams=teams))


def with_table(corrections: Corrections, table: Labelled) -> Corrections:
    """Return corrections after which the match is exactly what the table says."""
    lines = dict(table.lines)
    if table.rallies is None:  # the rallies stay, and so does what a scout has told of the events
        scouted = {
            key: [own.now] for key, own in corrections.events.items() if own.now and own.line
        }
        for index, key in pair_marks(scouted, table.events).items():
            lines[table.events[index]] = corrections.events[key].line

    marks = {f"a{number}": mark for number, mark in enumerate(table.events)}
    pairs = pair_marks({key: [mark] for key, mark in marks.items()}, corrections.model_events)
    events = {}
    for index, mark in enumerate(corrections.model_events):
        paired = marks.pop(pairs.get(index, ""), None)
        events[model_id(index)] = EventCorrection(was=mark, now=paired, line=lines.get(paired))
    events |= {key: EventCorrection(now=mark, line=lines.get(mark)) for key, mark in marks.items()}
    teams = table.teams or corrections.teams
    corrections = corrections.with_changes(events=events, has_all_events=True, teams=teams)
    if table.rallies is None:
        return corrections

    given = {}
    for number, rally in enumerate(table.rallies):
        checked = rally.model_copy(update={"checked": True})
        given[f"a{number}"] = RallyCorrection(now=checked, line=lines.get(rally))
    spans = {key: (rally.start, rally.end) for key, rally in zip(given, table.rallies, strict=True)}
    pairs = pair_spans(spans, corrections.model_rallies)
    rallies = {}
    for index, span in enumerate(corrections.model_rallies):
        paired_rally = given.pop(pairs.get(index, ""), RallyCorrection(now=None))
        rallies[model_id(index)] = paired_rally.model_copy(update={"was": span})
    rallies |= given
    return corrections.with_changes(
        rallies=rallies, has_all_rallies=True, scout_file=table.scout_file
    )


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
        by_video.setdefault(spellings.setdefault(path_parts(typed), typed), []).append(record)
    if not table.texts("video"):
        return table.records

    ratings = {typed: likeness(typed, path.parent, prediction) for typed in by_video}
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
    """Begin a rally at each serve, and with any play whose serve the table does not have."""
    groups = [[moments[0]]]
    for previous, moment in pairwise(moments):
        if moment.label in serves or (is_point(previous.label) and not is_point(moment.label)):
            groups.append([])
        groups[-1].append(moment)

    points = {f"{side}_winpoint": side for side in serves.values()}
    spans = rally_spans([[moment.time for moment in group] for group in groups], duration)
    rallies = []
    for group, (start, end) in zip(groups, spans, strict=True):
        server = serves.get(group[0].label)
        serve = Serve(time=start, side=server) if server else None
        winner = points.get(group[-1].label)
        rallies.append(ReviewedRally(start=start, end=end, serve=serve, winner=winner))
    return rallies
