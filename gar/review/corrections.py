"""An analyst's corrections, as data apart from the model's own result.

An event or a rally of the model's is known by its index, as in ``m12``. One that the analyst has
added has any other id. ``rebasing`` carries corrections over to another prediction.
"""

from itertools import pairwise
from pathlib import Path

from pydantic import Field

from gar.core.config import Settings, validate
from gar.core.files import read_json, write_text
from gar.review.match import Match, MatchRules, ReviewedRally, Teams
from gar.timeline.results import TIME_DECIMALS, Event, Prediction

FORMAT = "gar-corrections"
VERSION = 1
CORRECTIONS_FILE = "corrections.json"

ADDED_EVENT_REACH = 0.25
"""Seconds on each side of an added event for which its label holds."""

Mark = tuple[float, str]
"""An event's time and label."""

Span = tuple[float, float]
"""A rally's start and end."""


class EventCorrection(Settings):
    """What the analyst says of one event.

    Example:
        >>> EventCorrection(was=(4.4, "right_spike"), now=None).now is None  # it is removed
        True
    """

    was: Mark | None = None
    """What a model said, or None for an added event."""
    now: Mark | None
    """What is right, or None if there is no event."""


class RallyCorrection(Settings):
    """What the analyst says of one rally, in the same way.

    Example:
        >>> RallyCorrection(now=ReviewedRally(start=3, end=9)).was is None  # it is added
        True
    """

    was: Span | None = None
    now: ReviewedRally | None


class Corrections(Settings):
    """The content of ``corrections.json``.

    Example:
        >>> from gar.volleyball.match.examples import example_prediction
        >>> prediction = example_prediction(rallies=1)
        >>> removal = EventCorrection(was=(3.0, "right_pass"), now=None)
        >>> corrections = Corrections.none_of(prediction).with_changes(events={"m0": removal})
        >>> [event.label for event in corrections.apply(prediction).events]
        ['right_set', 'right_spike']
    """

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

    @classmethod
    def none_of(cls, prediction: Prediction) -> "Corrections":
        marks = [(event.time, event.label) for event in prediction.events]
        spans = [(rally.start, rally.end) for rally in prediction.rallies]
        return cls(model_events=marks, model_rallies=spans)

    @classmethod
    def load(cls, path: Path) -> "Corrections":
        stored = read_json(path, FORMAT, VERSION)
        del stored["format"]
        del stored["version"]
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
            is_corrected = earlier in self.events or later in self.events
            if is_corrected and events[earlier].end > events[later].start:
                events[earlier], events[later] = _parted(events[earlier], events[later])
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

    def apply(self, prediction: Prediction, rules: MatchRules | None = None) -> Match:
        events = list(self.events_by_id(prediction).values())
        rallies = list(self.rallies_by_id(prediction).values())
        return Match(prediction, events, rallies, self.teams, rules)


def model_id(index: int) -> str:
    return f"m{index}"


def _corrected_event(predicted: Event | None, mark: Mark, duration: float) -> Event:
    """Return an event of which the analyst is sure. It keeps its players unless it has moved."""
    time, label = mark
    if predicted is not None and abs(predicted.time - time) <= ADDED_EVENT_REACH:
        span = {"start": min(predicted.start, time), "end": max(predicted.end, time)}
        return predicted.model_copy(
            update={"time": time, "label": label, "confidence": 1.0, **span}
        )
    start = max(time - ADDED_EVENT_REACH, 0)
    end = max(min(time + ADDED_EVENT_REACH, duration), time)
    return Event.rounded(time, start, end, label, confidence=1.0)


def _parted(earlier: Event, later: Event) -> tuple[Event, Event]:
    """Let one event end where the next starts, halfway between them."""
    border = round((earlier.time + later.time) / 2, TIME_DECIMALS)
    first = earlier.model_copy(update={"end": min(earlier.end, border)})
    second = later.model_copy(update={"start": max(later.start, border)})
    return first, second
