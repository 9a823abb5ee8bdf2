"""Carrying corrections over to another prediction of the same video.

Each event of the new prediction is paired with at most one that was there before, whether that was
corrected or not. So a correction follows its own event, and never takes its neighbour.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from gar.review.corrections import (
    Corrections,
    EventCorrection,
    Mark,
    RallyCorrection,
    Span,
    model_id,
)
from gar.timeline.results import Prediction

SAME_LABEL_REACH = 1.0
"""Seconds. Two models can time one event so differently, and a team does not repeat it so soon."""

OTHER_LABEL_REACH = 0.25
"""Seconds. With other labels, only events this near are one, since a dig follows a spike soon."""

Correction = TypeVar("Correction", EventCorrection, RallyCorrection)


def rebase(corrections: Corrections, prediction: Prediction) -> Corrections:
    """Return the corrections with ids that refer to ``prediction``."""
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
    """Return the key of the known event that each found one is, where there is any.

    Arguments:
        known: For each event, the marks by which it may be found: as it was, and as it is now.
        found: The events to look for.

    Example:
        >>> pair_marks({"a": [(4.4, "spike")], "b": [(4.7, "pass")]}, [(4.6, "spike")])
        {0: 'a'}
    """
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
            now = None if earlier is None else earlier.now
            rebased[model_id(index)] = EventCorrection(was=mark, now=now)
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
            now = None if earlier is None else earlier.now
            rebased[model_id(index)] = RallyCorrection(was=(start, end), now=now)
    return rebased | _unpaired(corrections.rallies, pairs)


def _unpaired(own: Mapping[str, Correction], pairs: Mapping[int, str]) -> dict[str, Correction]:
    """Return the corrections whose event this model lacks. A removal waits for the next model."""
    paired = set(pairs.values())
    unpaired = [correction for key, correction in own.items() if key not in paired]
    return {f"a{number}": correction for number, correction in zip(count(), unpaired)}
