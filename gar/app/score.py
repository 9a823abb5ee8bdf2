"""How well predicted timelines agree with labelled videos. This is what ``gar score`` prints."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gar.core.errors import GarError, bad_input
from gar.core.results import Prediction
from gar.core.sport import SIDES_OF_VIEW, Sport, side_of
from gar.datasets.clips import VideoSteps
from gar.datasets.settings import DataSettings
from gar.datasets.table import read_label_table
from gar.models.settings import ActorSettings

SERVE_LABELS = [f"{side}_serve" for sides in SIDES_OF_VIEW.values() for side in sides]

# Seconds. A point has no sharp moment: the ball lands, the whistle goes and a team celebrates.
POINT_TOLERANCE = 1.5
# Seconds. A miss is listed with the nearest extra within this time, which often explains it.
NEARBY = 1.0

Scores = dict[str, Any]


class Moment(NamedTuple):
    time: float
    label: str


class Outcome(NamedTuple):
    """A match of two times. A miss has no predicted time, and an extra has no labelled one."""

    label: str
    labelled: float | None
    predicted: float | None


class LabelledVideo(NamedTuple):
    name: str  # its path from the table's folder
    path: Path
    moments: list[Moment]  # in order of time


class Scorer:
    """Scores the predictions of one model, which may be early or late by ``tolerance`` seconds."""

    def __init__(self, labels: Sequence[str], sport: Sport, tolerance: float) -> None:
        if not 0 <= tolerance < math.inf:
            fix = "Give seconds, such as 0.25."
            raise bad_input(f"tolerance {tolerance}", "this is not a length of time", fix)
        self.sport = sport
        self.tolerance = tolerance
        self.point_tolerance = max(tolerance, POINT_TOLERANCE)
        # A model that was trained on serves has already given them as events.
        self.rally_serves = set(SERVE_LABELS) - set(sport.result_labels(labels))

    def score(self, videos: Sequence[LabelledVideo], predictions: Sequence[Prediction]) -> Scores:
        """Score each video's prediction. The manual lists the result's keys."""
        has_serves = any(label in SERVE_LABELS for video in videos for _, label in video.moments)
        by_view: dict[str, list[Outcome]] = defaultdict(list)
        outcomes: list[Outcome] = []
        by_video = []
        misses = []
        extras = []
        warnings = []
        for video, prediction in zip(videos, predictions, strict=True):
            predicted = predicted_moments(prediction, self.rally_serves if has_serves else ())
            matched = match_moments(video.moments, predicted, self._tolerance_of)
            outcomes += matched

            # The labels come first, so that a view that was misjudged counts against the true one.
            views = views_of([label for _, label in video.moments])
            labelled_view = views[0] if len(views) == 1 and self.sport.has_rallies else None
            by_view[labelled_view or prediction.view or "unknown"] += matched
            about = {"video": video.name, "view": prediction.view, "labelled_view": labelled_view}
            by_video.append(about | self._tally_by_kind(matched))

            missed, extra = _unmatched(matched)
            misses += [{"video": video.name, **miss} for miss in missed]
            extras += [{"video": video.name, **moment} for moment in extra]
            warnings += [f"{video.name}: {warning}" for warning in prediction.warnings]
            if late := sum(time > prediction.duration for time, _ in video.moments):
                cause = f"{late} label(s) come after its end at {prediction.duration:.2f} s"
                warnings.append(f"{video.name}: {cause}; times are in seconds")

        if not has_serves and any(rally.serve for each in predictions for rally in each.rallies):
            warnings.append("the table has no serve, so the rallies' serves are not scored")
        by_label = _group(outcomes, lambda label: label)
        return {
            "tolerance": self.tolerance,
            "point_tolerance": self.point_tolerance,
            **self._tally_by_kind(outcomes),
            "views": {view: self._tally_by_kind(group) for view, group in by_view.items()},
            "videos": by_video,
            "labels": {label: tally(by_label[label]) for label in sorted(by_label)},
            "misses": misses,
            "extras": extras,
            "warnings": warnings,
        }

    def _tolerance_of(self, label: str) -> float:
        return self.point_tolerance if self.sport.is_point(label) else self.tolerance

    def _kind_of(self, label: str) -> str:
        if not self.sport.has_rallies:
            return "events"
        if label in SERVE_LABELS:
            return "serves"
        return "points" if self.sport.is_point(label) else "touches"

    def _tally_by_kind(self, outcomes: Sequence[Outcome]) -> Scores:
        groups = _group(outcomes, self._kind_of)
        kinds = [kind for kind in ("touches", "serves", "points", "events") if kind in groups]
        return tally(outcomes) | {"kinds": {kind: tally(groups[kind]) for kind in kinds}}


def match_moments(
    labelled: Sequence[Moment], predicted: Sequence[Moment], tolerance_of: Callable[[str], float]
) -> list[Outcome]:
    """Match the moments that have the same label, within that label's tolerance."""
    outcomes = []
    for label in sorted({moment.label for moment in [*labelled, *predicted]}):
        true_times = [moment.time for moment in labelled if moment.label == label]
        times = [moment.time for moment in predicted if moment.label == label]
        partners = dict(match_times(true_times, times, tolerance_of(label)))
        for index, true_time in enumerate(true_times):
            time = times[partners[index]] if index in partners else None
            outcomes.append(Outcome(label, true_time, time))
        unpaired = set(range(len(times))) - set(partners.values())
        outcomes += [Outcome(label, None, times[index]) for index in sorted(unpaired)]
    return outcomes


def match_times(
    labelled: Sequence[float], predicted: Sequence[float], tolerance: float
) -> list[tuple[int, int]]:
    """Return the indices of pairs of times that are at most ``tolerance`` apart.

    No time is in two pairs. There are as many pairs as possible, and among such pairings this one
    has the least total distance.
    """
    distances = np.abs(np.subtract.outer(labelled, predicted))
    allowed = distances <= tolerance + 1e-6  # or else 0.55 would be more than 0.25 after 0.3
    # One forbidden pair costs more than all the allowed ones together, so the count comes first.
    forbidden_cost = distances[allowed].sum() + 1
    rows, columns = linear_sum_assignment(np.where(allowed, distances, forbidden_cost))
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [pair for pair in pairs if allowed[pair]]


def tally(outcomes: Sequence[Outcome]) -> Scores:
    """Return the counts, the percentages and the timing error, which is positive when late."""
    errors = [time - true for _, true, time in outcomes if true is not None and time is not None]
    found = len(errors)
    missed = sum(outcome.predicted is None for outcome in outcomes)
    extra = sum(outcome.labelled is None for outcome in outcomes)
    timing_error = None
    if errors:
        timing_error = {
            "median_absolute": round(median(map(abs, errors)), 3),
            "mean_absolute": round(mean(map(abs, errors)), 3),
            "mean_signed": round(mean(errors), 3),
        }
    return {
        "precision": 100 * found / (found + extra) if found + extra else None,
        "recall": 100 * found / (found + missed) if found + missed else None,
        "f1": 200 * found / (2 * found + missed + extra) if outcomes else None,
        "found": found,
        "missed": missed,
        "extra": extra,
        "timing_error": timing_error,
    }


def _group(outcomes: Iterable[Outcome], key_of: Callable[[str], str]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key_of(outcome.label)].append(outcome)
    return groups


def _unmatched(outcomes: Sequence[Outcome]) -> tuple[list[Scores], list[Scores]]:
    """List the misses, each with what was predicted instead, and the extras."""
    missed = []
    extra = []
    for label, labelled, predicted in outcomes:
        if labelled is not None and predicted is None:
            missed.append(Moment(labelled, label))
        elif labelled is None and predicted is not None:
            extra.append(Moment(predicted, label))
    extra.sort()

    misses = []
    for miss in sorted(missed):
        nearby = [moment for moment in extra if abs(moment.time - miss.time) <= NEARBY]
        nearby.sort(key=lambda moment: abs(moment.time - miss.time))
        misses.append(miss._asdict() | {"instead": nearby[0]._asdict() if nearby else None})
    return misses, [moment._asdict() for moment in extra]


def predicted_moments(
    prediction: Prediction, serves: Collection[str] = SERVE_LABELS
) -> list[Moment]:
    """Return the events, and the rallies' serves that have these labels, in order of time."""
    moments = {Moment(event.time, event.label) for event in prediction.events}
    for rally in prediction.rallies:
        if rally.serve and (label := f"{rally.serve.side}_serve") in serves:
            moments.add(Moment(rally.serve.time, label))
    return sorted(moments)


def views_of(labels: Collection[str]) -> list[str]:
    """Return the views whose sides the labels name."""
    views = SIDES_OF_VIEW.items()
    return [view for view, sides in views if any(side_of(label, sides) for label in labels)]


def read_labelled_videos(table: Path, labels: Sequence[str], sport: Sport) -> list[LabelledVideo]:
    """Read a table of ``video,time,label``, and refuse any label that the model cannot give."""
    possible = sport.result_labels(labels)
    if sport.has_rallies:
        possible += [label for label in SERVE_LABELS if label not in possible]

    dataset = read_label_table(table, DataSettings(sport=sport.name), ActorSettings(), possible)
    if dataset.errors:
        message, *others = dataset.errors
        if others:
            message += f" The table has {len(others)} more faulty line(s)."
        raise GarError(message)
    if not dataset.clips:
        raise bad_input(table, "it has no rows", "Add a row of video,time,label for each event.")
    dataset.announce()

    videos: dict[Path, LabelledVideo] = {}
    for clip in dataset.clips:
        assert isinstance(clip.footage, VideoSteps)
        path = clip.footage.path
        video = videos.setdefault(path, LabelledVideo(clip.video, path, []))
        video.moments.append(Moment(clip.time, clip.label))
    return list(videos.values())
