"""How well predicted timelines agree with labelled videos. This is what ``gar score`` prints."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gar.core.errors import GarError, bad_input
from gar.core.sport import END_SIDES, SIDES, Sport, side_of
from gar.datasets.clips import VideoSteps
from gar.datasets.settings import DataSettings
from gar.datasets.table import read_label_table
from gar.models.settings import ActorSettings

if TYPE_CHECKING:
    from gar.core.results import Prediction


# Pairing the predicted moments of a video with its labelled ones.


ROUNDING = 1e-6
"""Seconds. Without this allowance, 0.55 would be more than 0.25 after 0.3."""


class Moment(NamedTuple):
    """Something that happens at one time, in seconds."""

    time: float
    label: str


class Outcome(NamedTuple):
    """A labelled moment, a predicted one, or the two together if they match.

    Attributes:
        label: their label.
        labelled: the labelled time, or None for an extra prediction.
        predicted: the predicted time, or None for a miss.
    """

    label: str
    labelled: float | None
    predicted: float | None

    @property
    def error(self) -> float | None:
        """The seconds by which the prediction is late, or None if this is no match."""
        if self.labelled is None or self.predicted is None:
            return None
        return self.predicted - self.labelled


def match_times(
    labelled: Sequence[float], predicted: Sequence[float], tolerance: float
) -> list[tuple[int, int]]:
    """Return the indices of pairs of times that are at most ``tolerance`` apart.

    No time is in two pairs. There are as many pairs as possible, and among such pairings this one
    has the least total distance.
    """
    distances = np.abs(np.subtract.outer(labelled, predicted))
    allowed = distances <= tolerance + ROUNDING
    # One forbidden pair costs more than all the allowed ones together, so the count comes first.
    forbidden_cost = distances[allowed].sum() + 1
    rows, columns = linear_sum_assignment(np.where(allowed, distances, forbidden_cost))
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [pair for pair in pairs if allowed[pair]]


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

        taken = set(partners.values())
        for index, time in enumerate(times):
            if index not in taken:
                outcomes.append(Outcome(label, None, time))
    return outcomes


# A table of ``video,time,label``, read as the truth that predictions are scored against.


SIDES_OF_VIEW = {"side": SIDES, "end": END_SIDES}


def serve_label(side: str) -> str:
    """What a table calls a serve by this side."""
    return f"{side}_serve"


SERVE_LABELS = tuple(serve_label(side) for side in (*SIDES, *END_SIDES))


@dataclass
class LabelledVideo:
    """One video of a table, with all that happens in it.

    Attributes:
        name: the video's path from the table's folder.
        path: where it is.
        moments: its rows, in order of time.
    """

    name: str
    path: Path
    moments: list[Moment] = field(default_factory=list)

    @property
    def view(self) -> str | None:
        """The view whose sides the labels name, or None if they name those of both or neither."""
        views = []
        for view, sides in SIDES_OF_VIEW.items():
            if any(side_of(moment.label, sides) for moment in self.moments):
                views.append(view)
        return views[0] if len(views) == 1 else None


def read_labelled_videos(table: Path, labels: Sequence[str], sport: Sport) -> list[LabelledVideo]:
    """Read a table for scoring a model of these ``labels``.

    Raises:
        GarError: for a faulty row, such as one whose label the model can never give.
    """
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
        video = videos.setdefault(path, LabelledVideo(clip.video, path))
        video.moments.append(Moment(clip.time, clip.label))
    return list(videos.values())


Scores = dict[str, Any]

POINT_TOLERANCE = 1.5
"""Seconds. A point has no sharp moment: the ball lands, the whistle goes and a team celebrates."""

NEARBY = 1.0
"""Seconds. A miss is listed with the nearest extra within this time, which often explains it."""

KINDS = ("touches", "serves", "points", "events")
"""In the order of the result. The last is the one kind of a sport without rallies."""

UNKNOWN_VIEW = "unknown"
ERROR_DECIMALS = 3


@dataclass(frozen=True)
class Scorer:
    """Scores the predictions of one model.

    Attributes:
        labels: the model's labels.
        sport: the model's sport.
        tolerance: the most seconds by which a prediction may be early or late.
    """

    labels: Sequence[str]
    sport: Sport
    tolerance: float

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            fix = "Give seconds, such as 0.25."
            raise bad_input(f"tolerance {self.tolerance}", "this is not a length of time", fix)

    @property
    def point_tolerance(self) -> float:
        return max(self.tolerance, POINT_TOLERANCE)

    def tolerance_of(self, label: str) -> float:
        return self.point_tolerance if self.sport.is_point(label) else self.tolerance

    def kind_of(self, label: str) -> str:
        if not self.sport.has_rallies:
            return "events"
        if label in SERVE_LABELS:
            return "serves"
        return "points" if self.sport.is_point(label) else "touches"

    def score(self, videos: Sequence[LabelledVideo], predictions: Sequence["Prediction"]) -> Scores:
        """Score each video's prediction. The manual's page on scoring lists the result's keys."""
        in_table = {moment.label for video in videos for moment in video.moments}
        lists_serves = not in_table.isdisjoint(SERVE_LABELS)

        outcomes: list[Outcome] = []
        by_view: dict[str, list[Outcome]] = defaultdict(list)
        by_video = []
        misses = []
        extras = []
        warnings = []
        for video, prediction in zip(videos, predictions, strict=True):
            predicted = self._predicted_moments(prediction, lists_serves)
            matched = match_moments(video.moments, predicted, self.tolerance_of)
            outcomes += matched

            # The labels come first, so that a view that was misjudged counts against the true one.
            labelled_view = video.view if self.sport.has_rallies else None
            by_view[labelled_view or prediction.view or UNKNOWN_VIEW] += matched
            about = {"video": video.name, "view": prediction.view, "labelled_view": labelled_view}
            by_video.append(about | self._tally_with_kinds(matched))

            misses += _list_misses(video, matched)
            extras += _list_extras(video, matched)
            warnings += _warnings(video, prediction)

        has_serves = any(rally.serve for each in predictions for rally in each.rallies)
        if has_serves and not lists_serves:
            warnings.append("the table has no serve, so the rallies' serves are not scored")

        by_label = _group(outcomes, lambda label: label)
        return {
            "tolerance": self.tolerance,
            "point_tolerance": self.point_tolerance,
            **self._tally_with_kinds(outcomes),
            "views": {view: self._tally_with_kinds(group) for view, group in by_view.items()},
            "videos": by_video,
            "labels": {label: tally(by_label[label]) for label in sorted(by_label)},
            "misses": misses,
            "extras": extras,
            "warnings": warnings,
        }

    def _predicted_moments(self, prediction: "Prediction", with_serves: bool) -> list[Moment]:
        moments = [Moment(event.time, event.label) for event in prediction.events]
        if not with_serves:
            return moments

        # A model that was trained on serves has already given them as events.
        event_labels = self.sport.result_labels(self.labels)
        for rally in prediction.rallies:
            if rally.serve is None:
                continue
            label = serve_label(rally.serve.side)
            if label not in event_labels:
                moments.append(Moment(rally.serve.time, label))
        return moments

    def _tally_with_kinds(self, outcomes: Sequence[Outcome]) -> Scores:
        by_kind = _group(outcomes, self.kind_of)
        kinds = {kind: tally(by_kind[kind]) for kind in KINDS if kind in by_kind}
        return {**tally(outcomes), "kinds": kinds}


def tally(outcomes: Sequence[Outcome]) -> Scores:
    """Return the counts, the percentages and the timing error of some outcomes."""
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    found = len(errors)
    missed = sum(outcome.predicted is None for outcome in outcomes)
    extra = sum(outcome.labelled is None for outcome in outcomes)
    return {
        "precision": _percentage(found, found + extra),
        "recall": _percentage(found, found + missed),
        "f1": _percentage(2 * found, 2 * found + missed + extra),
        "found": found,
        "missed": missed,
        "extra": extra,
        "timing_error": _timing_error(errors),
    }


def _percentage(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _timing_error(errors: Sequence[float]) -> dict[str, float] | None:
    if not errors:
        return None
    distances = [abs(error) for error in errors]
    return {
        "median_absolute": round(median(distances), ERROR_DECIMALS),
        "mean_absolute": round(mean(distances), ERROR_DECIMALS),
        "mean_signed": round(mean(errors), ERROR_DECIMALS),
    }


def _group(outcomes: Iterable[Outcome], key_of: Callable[[str], str]) -> dict[str, list[Outcome]]:
    """Group the outcomes by a function of their labels."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key_of(outcome.label)].append(outcome)
    return groups


def _missed_moments(outcomes: Iterable[Outcome]) -> list[Moment]:
    moments = []
    for label, labelled, predicted in outcomes:
        if labelled is not None and predicted is None:
            moments.append(Moment(labelled, label))
    return sorted(moments)


def _extra_moments(outcomes: Iterable[Outcome]) -> list[Moment]:
    moments = []
    for label, labelled, predicted in outcomes:
        if labelled is None and predicted is not None:
            moments.append(Moment(predicted, label))
    return sorted(moments)


def _list_misses(video: LabelledVideo, outcomes: Sequence[Outcome]) -> list[Scores]:
    extras = _extra_moments(outcomes)
    misses = []
    for miss in _missed_moments(outcomes):
        nearest = _nearest(extras, miss.time)
        instead = None if nearest is None else nearest._asdict()
        misses.append({"video": video.name, **miss._asdict(), "instead": instead})
    return misses


def _nearest(moments: Iterable[Moment], time: float) -> Moment | None:
    nearby = [moment for moment in moments if abs(moment.time - time) <= NEARBY]
    return min(nearby, key=lambda moment: abs(moment.time - time), default=None)


def _list_extras(video: LabelledVideo, outcomes: Sequence[Outcome]) -> list[Scores]:
    return [{"video": video.name, **extra._asdict()} for extra in _extra_moments(outcomes)]


def _warnings(video: LabelledVideo, prediction: "Prediction") -> list[str]:
    warnings = list(prediction.warnings)
    too_late = sum(moment.time > prediction.duration for moment in video.moments)
    if too_late:
        end = f"{prediction.duration:.2f} s"
        warnings.append(f"{too_late} label(s) come after its end at {end}; times are in seconds")
    return [f"{video.name}: {warning}" for warning in warnings]
