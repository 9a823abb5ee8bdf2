"""An analyst's corrections, as data apart from the model's own result.

An event or a rally of the model's is known by its index, as in ``m12``. One that the analyst has
added has any other id. ``rebase`` carries corrections over to another prediction, and
``with_edit`` makes the changes that the review page asks for.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Field, StringConstraints, field_validator
from scipy.optimize import linear_sum_assignment

from gar.app.teams import ReviewedRally, Teams
from gar.core.config import Settings, validate
from gar.core.errors import GarError
from gar.core.files import ENCODINGS, read_json, write_text
from gar.core.results import TIME_DECIMALS, Event, Prediction

FORMAT = "gar-corrections"
VERSION = 2
CORRECTIONS_FILE = "corrections.json"

ADDED_EVENT_REACH = 0.25
"""Seconds on each side of an added event for which its label holds."""

SAME_LABEL_REACH = 1.0
"""Seconds. Two models can time one event so differently, and a team does not repeat it so soon."""

OTHER_LABEL_REACH = 0.25
"""Seconds. With other labels, only events this near are one, since a dig follows a spike soon."""

Mark = tuple[float, str]  # an event's time and label
Span = tuple[float, float]  # a rally's start and end


class EventCorrection(Settings):
    """What a model said of one event, and what is right. None stands for no event."""

    was: Mark | None = None
    now: Mark | None
    line: int | None = None
    """Its line in the scout's file, if it is from there."""


class RallyCorrection(Settings):
    """The same for one rally."""

    was: Span | None = None
    now: ReviewedRally | None
    line: int | None = None


class ScoutFile(Settings):
    """An imported ``.dvw`` file, whose video's path is only a name."""

    text: str
    encoding: str
    rough_times: dict[int, float | None]
    """By its line, each imported touch's time as it was taken from the scout, or None if it was
    gar's. A touch that still has this time keeps the scout's own when it is exported."""

    @field_validator("encoding")
    @classmethod
    def _check(cls, encoding: str) -> str:
        if encoding not in ENCODINGS:
            raise ValueError(f"there is no encoding '{encoding}'")
        return encoding


class Corrections(Settings):
    """The content of ``corrections.json``."""

    revision: int = 0
    """How often they have been changed."""
    teams: Teams = Teams()
    events: dict[str, EventCorrection] = Field(default_factory=dict)
    rallies: dict[str, RallyCorrection] = Field(default_factory=dict)
    has_all_events: bool = False
    has_all_rallies: bool = False
    """True after a table was imported. Whatever else another model finds is then left out."""
    model_events: list[Mark] = Field(default_factory=list)
    model_rallies: list[Span] = Field(default_factory=list)
    """The prediction that the ids refer to."""
    scout_file: ScoutFile | None = None

    @classmethod
    def none_of(cls, prediction: Prediction) -> "Corrections":
        marks = [(event.time, event.label) for event in prediction.events]
        spans = [(rally.start, rally.end) for rally in prediction.rallies]
        return cls(model_events=marks, model_rallies=spans)

    @classmethod
    def load(cls, path: Path) -> "Corrections":
        stored = read_json(path, FORMAT, VERSION)
        del stored["format"], stored["version"]
        return validate(cls, stored, path, "Restore it, or move it away to start again.")

    def save(self, path: Path) -> None:
        header = f'{{"format":"{FORMAT}","version":{VERSION},'
        write_text(path, header + self.model_dump_json().removeprefix("{") + "\n")

    def with_changes(self, **changes: object) -> "Corrections":
        return self.model_copy(update=changes)

    def events_by_id(self, prediction: Prediction) -> dict[str, Event]:
        """Return the corrected events, in order of time."""
        events = {model_id(index): event for index, event in enumerate(prediction.events)}
        for key, correction in self.events.items():
            predicted = events.pop(key, None)
            if correction.now is not None:
                events[key] = _corrected_event(predicted, correction.now, prediction.duration)
        ordered = sorted(events, key=lambda key: events[key].time)

        for earlier, later in pairwise(ordered):
            first = events[earlier]
            second = events[later]
            if (earlier in self.events or later in self.events) and first.end > second.start:
                border = round((first.time + second.time) / 2, TIME_DECIMALS)
                events[earlier] = first.model_copy(update={"end": min(first.end, border)})
                events[later] = second.model_copy(update={"start": max(second.start, border)})
        return {key: events[key] for key in ordered}

    def rallies_by_id(self, prediction: Prediction) -> dict[str, ReviewedRally]:
        """Return the corrected rallies, in order of time."""
        rallies = {}
        for index, rally in enumerate(prediction.rallies):
            rallies[model_id(index)] = ReviewedRally(**dict(rally))
        for key, correction in self.rallies.items():
            rallies.pop(key, None)
            if correction.now is not None:
                rallies[key] = correction.now
        return dict(sorted(rallies.items(), key=lambda item: item[1].start))


def model_id(index: int) -> str:
    return f"m{index}"


def _corrected_event(predicted: Event | None, mark: Mark, duration: float) -> Event:
    """Return an event of which the analyst is sure. It keeps its players unless it has moved."""
    time, label = mark
    if predicted is not None and abs(predicted.time - time) <= ADDED_EVENT_REACH:
        span = {"start": min(predicted.start, time), "end": max(predicted.end, time)}
        return predicted.model_copy(update=span | {"time": time, "label": label, "confidence": 1.0})
    start = max(time - ADDED_EVENT_REACH, 0)
    end = max(min(time + ADDED_EVENT_REACH, duration), time)
    return Event.rounded(time, start, end, label, confidence=1.0)


def rebase(corrections: Corrections, prediction: Prediction) -> Corrections:
    """Return the corrections with ids that refer to another prediction of the same video.

    Each new event is paired with at most one that was there before, corrected or not. So a
    correction follows its own event, and never takes its neighbour.
    """
    fresh = Corrections.none_of(prediction)
    same_events = fresh.model_events == corrections.model_events
    if same_events and fresh.model_rallies == corrections.model_rallies:
        return corrections
    return corrections.with_changes(
        events=_rebased_events(corrections, fresh.model_events),
        rallies=_rebased_rallies(corrections, fresh.model_rallies),
        model_events=fresh.model_events,
        model_rallies=fresh.model_rallies,
    )


def pair_marks(known: Mapping[str, Sequence[Mark]], found: Sequence[Mark]) -> dict[int, str]:
    """Return the key of the known event that each found one is, by any of that event's marks."""
    times = np.array([time for time, _ in found])
    labels = np.array([label for _, label in found], dtype=str)
    likeness = np.zeros((len(known), len(found)))
    for row, marks in enumerate(known.values()):
        for time, label in marks:
            reach = np.where(labels == label, SAME_LABEL_REACH, OTHER_LABEL_REACH)
            likeness[row] = np.maximum(likeness[row], reach - np.abs(times - time))
    return _best_pairs(list(known), likeness)


def pair_spans(known: Mapping[str, Span], found: Sequence[Span]) -> dict[int, str]:
    """Do the same for rallies, by the seconds that they share."""
    starts, ends = np.reshape(found, (-1, 2)).T
    shared = [np.minimum(ends, end) - np.maximum(starts, start) for start, end in known.values()]
    return _best_pairs(list(known), np.reshape(shared, (len(known), len(found))).clip(min=0))


def _best_pairs(keys: list[str], likeness: np.ndarray) -> dict[int, str]:
    pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    return {int(column): keys[row] for row, column in pairs if likeness[row, column] > 0}


def _rebased_events(corrections: Corrections, found: Sequence[Mark]) -> dict[str, EventCorrection]:
    known = {model_id(index): [mark] for index, mark in enumerate(corrections.model_events)}
    for key, correction in corrections.events.items():
        known[key] = [mark for mark in (correction.was, correction.now) if mark is not None]
    pairs = pair_marks(known, found)

    rebased = {}
    for index, mark in enumerate(found):
        earlier = corrections.events.get(pairs.get(index, ""))
        if earlier is not None or corrections.has_all_events:
            earlier = earlier or EventCorrection(now=None)
            rebased[model_id(index)] = earlier.model_copy(update={"was": mark})
    return rebased | _unpaired(corrections.events, pairs)


def _rebased_rallies(corrections: Corrections, found: Sequence[Span]) -> dict[str, RallyCorrection]:
    known = {model_id(index): span for index, span in enumerate(corrections.model_rallies)}
    kept = []
    for key, correction in corrections.rallies.items():
        if correction.now is not None:
            known[key] = (correction.now.start, correction.now.end)
            kept.append(known[key])
        elif correction.was is not None:
            known[key] = correction.was
    pairs = pair_spans(known, found)

    rebased = {}
    for index, (start, end) in enumerate(found):
        earlier = corrections.rallies.get(pairs.get(index, ""))
        overlaps = any(start < other_end and other_start < end for other_start, other_end in kept)
        if earlier is not None or overlaps or corrections.has_all_rallies:
            earlier = earlier or RallyCorrection(now=None)
            rebased[model_id(index)] = earlier.model_copy(update={"was": (start, end)})
    return rebased | _unpaired(corrections.rallies, pairs)


Correction = TypeVar("Correction", EventCorrection, RallyCorrection)


def _unpaired(own: Mapping[str, Correction], pairs: Mapping[int, str]) -> dict[str, Correction]:
    """Return the corrections whose event this model lacks. A removal waits for the next model."""
    paired = set(pairs.values())
    unpaired = [correction for key, correction in own.items() if key not in paired]
    return {f"a{number}": correction for number, correction in enumerate(unpaired)}


Id = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,40}$")]
CHANGED_ELSEWHERE = "It was changed in another tab, or the change before was not saved. Look again."


class ConflictError(GarError):
    """The page no longer shows what the folder holds."""


class EventState(Settings):
    """An event as the page edits it. It is ``checked`` once it has been changed or confirmed."""

    time: float
    label: str
    checked: bool


class EventEdit(Settings):
    kind: Literal["event"]
    id: Id
    before: EventState | None
    after: EventState | None


class RallyEdit(Settings):
    kind: Literal["rally"]
    id: Id
    before: ReviewedRally | None
    after: ReviewedRally | None


class TeamsEdit(Settings):
    kind: Literal["teams"]
    before: Teams
    after: Teams


Edit = Annotated[EventEdit | RallyEdit | TeamsEdit, Field(discriminator="kind")]


def with_edit(
    corrections: Corrections, edit: Edit, prediction: Prediction, labels: Collection[str]
) -> Corrections:
    """Return the corrections with one more change, whose label must be among ``labels``.

    An edit says how things were ``before`` in the page, and is refused if they have changed since.
    So two tabs can work on one match, and neither overwrites the other in silence. An edit whose
    ``after`` holds already is not refused, so the page can send one again if it had no answer.
    """
    if isinstance(edit, EventEdit):
        return _with_event(corrections, edit, prediction, labels)
    if isinstance(edit, RallyEdit):
        return _with_rally(corrections, edit, prediction)

    _check_unchanged(corrections.teams, edit)
    edit.after.check()
    return corrections.with_changes(teams=edit.after)


def _with_event(
    corrections: Corrections, edit: EventEdit, prediction: Prediction, labels: Collection[str]
) -> Corrections:
    by_id = {model_id(index): mark for index, mark in enumerate(corrections.model_events)}
    predicted = by_id.get(edit.id)
    earlier = corrections.events.get(edit.id)
    mark = predicted if earlier is None else earlier.now
    state = None
    if mark is not None:
        state = EventState(time=mark[0], label=mark[1], checked=earlier is not None)
    _check_unchanged(state, edit)

    now = None
    if edit.after is not None:
        _check_times(prediction.duration, edit.after.time)
        if edit.after.label not in labels:
            raise GarError(f"There is no label '{edit.after.label}'. Choose one from the list.")
        now = (edit.after.time, edit.after.label)
        if mark is None or mark[0] != now[0]:
            taken = {event.time for event in corrections.events_by_id(prediction).values()}
            if round(now[0], TIME_DECIMALS) in taken:
                fix = "Change that one, or give another time."
                raise GarError(f"Another event is at that time. {fix}")

    was = predicted if earlier is None else earlier.was
    line = earlier.line if earlier else None
    events = corrections.events | {edit.id: EventCorrection(was=was, now=now, line=line)}
    is_unchecked = edit.after is None or not edit.after.checked
    if now == was == predicted and is_unchecked and line is None:
        del events[edit.id]
    return corrections.with_changes(events=events)


def _with_rally(corrections: Corrections, edit: RallyEdit, prediction: Prediction) -> Corrections:
    current = corrections.rallies_by_id(prediction).get(edit.id)
    if corrections.scout_file and current and edit.before and edit.after:
        # A swap of ends turns a scouted rally round, which is no conflict when it is undone.
        swap = edit.after.model_dump(include={"swaps_ends", "checked"})
        if edit.before.swaps_ends != edit.after.swaps_ends:
            swapped = current.model_copy(update=swap)
            edit = edit.model_copy(update={"before": current, "after": swapped})
    _check_unchanged(current, edit)
    predicted = Corrections().rallies_by_id(prediction).get(edit.id)
    was = None if predicted is None else (predicted.start, predicted.end)
    line = corrections.rallies[edit.id].line if edit.id in corrections.rallies else None
    rallies = corrections.rallies | {edit.id: RallyCorrection(was=was, now=edit.after, line=line)}
    if edit.after == predicted and line is None:
        del rallies[edit.id]
    changed = corrections.with_changes(rallies=rallies)
    if edit.after is None:
        return changed

    rally = edit.after
    _check_times(prediction.duration, rally.start, rally.end)
    if rally.start >= rally.end:
        raise GarError("The rally would end before it starts. Change its other time first.")
    if rally.serve is not None and not rally.holds(rally.serve.time):
        raise GarError("The serve would be outside its rally. Change the serve's time first.")
    for earlier, later in pairwise(changed.rallies_by_id(prediction).values()):
        if rally in (earlier, later) and earlier.end > later.start:
            raise GarError("The rally would overlap its neighbour. Shorten or remove that first.")
    return changed


def _check_unchanged(state: Settings | None, edit: Edit) -> None:
    if state not in (edit.before, edit.after):
        raise ConflictError(CHANGED_ELSEWHERE)


def _check_times(duration: float, *times: float) -> None:
    if not all(0 <= time <= duration for time in times):
        raise GarError(f"That time is outside the video. Give one from 0 to {duration} s.")
