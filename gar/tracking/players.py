"""Which of the tracked people are players."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gar.detection.detector import Detections
from gar.sport import PlayerClassifier
from gar.tracking.court import Court
from gar.tracking.state import TrackerState

EVIDENCE_SECONDS = 1.5
"""A person is classified by their detections this long before and after each moment."""

STRONGEST_EVIDENCE = 4.0
"""Log-odds. One odd frame must not outvote the rest."""

SURE_DETECTION = 5.0
"""The log-odds of playing that a score of 1 gives when the detector is the only evidence."""


@dataclass(frozen=True)
class PlayerEvidence:
    """What one frame says about who plays.

    A ``court`` that the user has outlined decides. Otherwise the sport's ``classifier`` does, and
    without one everybody plays whose score is above one half. A user's detector may score on any
    scale, so with ``rescales`` its scores count as shares of its best one.

    Example:
        >>> boxes = np.array([[0.1, 0.2, 0.2, 0.6], [0.5, 0.2, 0.6, 0.6]])
        >>> detections = Detections(boxes, scores=np.array([1.0, 0.25]))
        >>> image = np.zeros((90, 160, 3), np.uint8)
        >>> playing, view = PlayerEvidence().of_frame(image, detections)
        >>> playing.tolist()
        [5.0, -2.5]
    """

    classifier: PlayerClassifier | None = None
    court: Court | None = None
    rescales: bool = False

    def of_frame(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Each person's log-odds ``[P]`` of playing, and the probability of each camera view."""
        by_score = 2 * SURE_DETECTION * detections.scores - SURE_DETECTION
        playing = by_score
        view: tuple[float, ...] = ()
        if self.classifier is not None:
            playing, view = self.classifier.classify(image, self._as_classified(detections))
        if self.court is not None:
            height, width = image.shape[:2]
            on_court = self.court.holds(detections.boxes, width, height)
            playing = np.where(on_court, by_score, -np.inf)
        return playing, view

    def _as_classified(self, detections: Detections) -> Detections:
        """A classifier weighs the scores as those of gar's own detector, whose best are near 1."""
        best = detections.scores.max(initial=0)
        if not self.rescales or best == 0:
            return detections
        return Detections(detections.boxes, detections.scores / best)

    def of_movement(self, speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """The log-odds ``[P]`` to add for ``speeds [P]``, which are in body heights a second."""
        if self.classifier is None or self.court is not None:
            return np.zeros(len(speeds))
        return self.classifier.movement_odds(speeds, playing)


class _TrackHistory:
    """The times at which one person was detected, with running totals of their log-odds."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.totals = [0.0]

    def add(self, time: float, log_odds: float) -> None:
        self.times.append(time)
        self.totals.append(self.totals[-1] + log_odds)

    def mean_log_odds(self, time: float, time_since_update: float) -> float:
        """The mean evidence near ``time``, or minus infinity if the person is never seen again."""
        last_detected = time - time_since_update
        first = bisect_left(self.times, last_detected - EVIDENCE_SECONDS)
        last = bisect_right(self.times, time + EVIDENCE_SECONDS)
        if first == last or self.times[-1] < time:
            return -np.inf
        return (self.totals[last] - self.totals[first]) / (last - first)


def _histories(states: Sequence[TrackerState]) -> dict[tuple[int, int], _TrackHistory]:
    """Each person's history by shot and id. After a cut, a tracker may use an id again."""
    histories: dict[tuple[int, int], _TrackHistory] = defaultdict(_TrackHistory)
    for state in states:
        ids = state.ids[state.visible]
        evidence = state.playing[state.visible].clip(-STRONGEST_EVIDENCE, STRONGEST_EVIDENCE)
        for track_id, log_odds in zip(ids.tolist(), evidence.tolist(), strict=True):
            histories[state.shot, track_id].add(state.time, log_odds)
    return histories


def on_full_scale(states: Sequence[TrackerState]) -> list[TrackerState]:
    """The states as if the detector's best score had been 1, where scores are the only evidence."""
    best = max((state.playing.max(initial=-np.inf) for state in states), default=-np.inf)
    if best <= -SURE_DETECTION:
        return list(states)
    gain = 2 * SURE_DETECTION / (best + SURE_DETECTION)
    scaled = (gain * (state.playing + SURE_DETECTION) - SURE_DETECTION for state in states)
    return [replace(state, playing=playing) for state, playing in zip(states, scaled, strict=True)]


def keep_players(states: Sequence[TrackerState], count: int) -> list[TrackerState]:
    """Each state with only its ``count`` likeliest players, the visible before the lost."""
    histories = _histories(states)
    kept = []
    for state in states:
        scores = np.zeros(len(state.ids))
        ages = state.time_since_update.tolist()
        for index, track_id in enumerate(state.ids.tolist()):
            history = histories[state.shot, track_id]
            scores[index] = history.mean_log_odds(state.time, ages[index])

        ranking = np.lexsort((-scores, ~state.visible))
        players = ranking[scores[ranking] > 0]
        kept.append(state.select(np.sort(players[:count])))
    return kept
