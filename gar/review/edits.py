"""The changes that the review page asks for.

Each says what its event, rally or teams were in the page, and is refused if they have changed
since. So two tabs can work on one match, and neither overwrites the other in silence.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from gar.core.config import Settings
from gar.core.errors import GarError
from gar.review.corrections import Corrections, EventCorrection, RallyCorrection, model_id
from gar.review.match import ReviewedRally, Teams
from gar.timeline.results import TIME_DECIMALS, Prediction

Id = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,40}$")]


class ConflictError(GarError):
    """The page no longer shows what the folder holds.

    Example:
        >>> isinstance(ConflictError(CHANGED_ELSEWHERE), GarError)
        True
    """


CHANGED_ELSEWHERE = "This was changed in another tab, so your change was not made. Look again."


class EventState(Settings):
    """An event as the page edits it. It is ``checked`` once it has been changed or confirmed.

    Example:
        >>> EventState(time=4.4, label="right_set", checked=True).label
        'right_set'
    """

    time: float
    label: str
    checked: bool


class EventEdit(Settings):
    """A change to one event. None stands for an event that is not there.

    Example:
        >>> added = EventState(time=4.4, label="right_set", checked=True)
        >>> EventEdit(kind="event", id="a7", before=None, after=added).after.time
        4.4
    """

    kind: Literal["event"]
    id: Id
    before: EventState | None
    after: EventState | None


class RallyEdit(Settings):
    """A change to one rally, in the same way.

    Example:
        >>> RallyEdit(kind="rally", id="m0", before=ReviewedRally(start=0, end=9), after=None).id
        'm0'
    """

    kind: Literal["rally"]
    id: Id
    before: ReviewedRally | None
    after: ReviewedRally | None


class TeamsEdit(Settings):
    """A change to the teams.

    Example:
        >>> TeamsEdit(kind="teams", before=Teams(), after=Teams(best_of=3)).after.best_of
        3
    """

    kind: Literal["teams"]
    before: Teams
    after: Teams


Edit = Annotated[EventEdit | RallyEdit | TeamsEdit, Field(discriminator="kind")]


def with_edit(
    corrections: Corrections, edit: Edit, prediction: Prediction, labels: Collection[str]
) -> Corrections:
    """Return the corrections with one more change, whose label must be among ``labels``."""
    if isinstance(edit, EventEdit):
        return _with_event(corrections, edit, prediction, labels)
    if isinstance(edit, RallyEdit):
        return _with_rally(corrections, edit, prediction)

    if corrections.teams != edit.before:
        raise ConflictError(CHANGED_ELSEWHERE)
    first, second = edit.after.names
    if first == second:
        raise GarError("The teams have the same name. Give each its own.")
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
    if state != edit.before:
        raise ConflictError(CHANGED_ELSEWHERE)

    now = None
    if edit.after is not None:
        _check_times(prediction.duration, edit.after.time)
        if edit.after.label not in labels:
            raise GarError(f"There is no label '{edit.after.label}'. Choose one from the list.")
        now = (edit.after.time, edit.after.label)
        if mark is None or mark[0] != now[0]:
            _check_is_free(corrections, prediction, now[0])

    was = predicted if earlier is None else earlier.was
    events = corrections.events | {edit.id: EventCorrection(was=was, now=now)}
    is_unchecked = edit.after is None or not edit.after.checked
    if now == was == predicted and is_unchecked:
        del events[edit.id]
    return corrections.with_changes(events=events)


def _with_rally(corrections: Corrections, edit: RallyEdit, prediction: Prediction) -> Corrections:
    if corrections.rallies_by_id(prediction).get(edit.id) != edit.before:
        raise ConflictError(CHANGED_ELSEWHERE)
    predicted = Corrections().rallies_by_id(prediction).get(edit.id)
    was = None if predicted is None else (predicted.start, predicted.end)
    rallies = corrections.rallies | {edit.id: RallyCorrection(was=was, now=edit.after)}
    if edit.after == predicted:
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


def _check_is_free(corrections: Corrections, prediction: Prediction, time: float) -> None:
    events = corrections.events_by_id(prediction).values()
    if any(event.time == round(time, TIME_DECIMALS) for event in events):
        raise GarError("Another event is at that time. Change that one, or give another time.")


def _check_times(duration: float, *times: float) -> None:
    if not all(0 <= time <= duration for time in times):
        raise GarError(f"That time is outside the video. Give one from 0 to {duration} s.")
