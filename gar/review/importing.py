"""Corrections from outside the review page: a table of events, or a browser's storage."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import NonNegativeFloat

from gar.core.config import Settings, validate
from gar.core.contents import has_format
from gar.core.files import read_json
from gar.review.corrections import FORMAT as CORRECTIONS_FORMAT
from gar.review.corrections import Corrections, EventCorrection, Mark, RallyCorrection, model_id
from gar.review.match import ReviewedRally, Teams
from gar.review.rebasing import pair_marks, pair_spans, rebase
from gar.review.review import Review
from gar.timeline.results import Prediction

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

    Example:
        >>> Labelled([(1.2, "right_pass")]).rallies is None
        True
    """

    events: Sequence[Mark]
    rallies: Sequence[ReviewedRally] | None = None
    teams: Teams | None = None


def import_file(
    review: Review, path: Path, read: Callable[[Path, Prediction, Teams], Labelled]
) -> Corrections:
    """Return the corrections after importing a file. ``read`` reads one that gar did not write."""
    if has_format(path, CORRECTIONS_FORMAT):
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
