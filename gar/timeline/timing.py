"""When, within the time that an activity fills, its event happens.

Alone, an event is at the first peak of its label's probability. In a rally, the usual gaps between
labels say more. Each event then gets a grid of K candidate times round its peak, and a hidden
Markov model weighs them. That model has one step for each event, and its states are the candidates.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from gar.latent import hmm
from gar.recognition.order import LabelOrder
from gar.timeline.segmentation import IMPOSSIBLE, USUAL_DURATION, Activity

PEAK_POWER = 4
"""A moment of a peak weighs as its probability to this power, so that the top counts most."""

PEAK_STD = 0.6
"""Seconds. The standard deviation of an event's true time round the peak of its probability."""

CANDIDATE_SHIFTS = np.linspace(-2, 2, 49) * PEAK_STD
"""``[K]``, the seconds from a peak to its candidates: two standard deviations, in 0.05 s steps."""

CANDIDATE_POWER = 2
"""A candidate weighs as the probability of the label at its time, to this power."""

ADJACENT_HOPS = 1.5
"""Adjacent activities are one hop apart, and others at least two. This lies safely between."""

LEAST_GAP = 0.01
"""Seconds. It stands in for the gap between candidates that coincide or are in the wrong order."""


def event_times(
    activities: Sequence[Activity], hop: float, order: LabelOrder | None
) -> list[float]:
    """Return the expected time of each activity's event, in seconds.

    Arguments:
        activities: those of one stretch of play, in order of time.
        hop: the seconds from one moment of an activity to the next.
        order: the usual gaps between labels. With None, each event is at its peak.
    """
    peaks = [first_peak(activity) for activity in activities]
    if order is None or len(activities) < 2:
        return peaks

    candidates = np.add.outer(peaks, CANDIDATE_SHIFTS)  # [E, K]
    initial = torch.zeros(len(CANDIDATE_SHIFTS))
    transitions = _gap_scores(activities, candidates, hop, order)
    emissions = _candidate_scores(activities, candidates)
    weights = hmm.posteriors(initial, torch.from_numpy(transitions), torch.from_numpy(emissions))
    expected_times = (weights.numpy() * candidates).sum(axis=1)
    return expected_times.tolist()


def first_peak(activity: Activity) -> float:
    """Return the time of the centre of the first peak in an activity's probability.

    People hold their places after an event, so later peaks only echo the first. The peak begins
    where the probability rises above half of its maximum. It ends where the probability falls to
    that again, or after the usual duration of an activity.

    Example:
        >>> probabilities = np.array([0.2, 0.8, 0.2, 0.9])
        >>> first_peak(Activity(0, np.array([1.0, 2.0, 3.0, 4.0]), probabilities))
        2.0
    """
    high = activity.probabilities > activity.probabilities.max() / 2
    rise = high.argmax()
    times = activity.times[rise:]
    probabilities = activity.probabilities[rise:]

    still_high = np.logical_and.accumulate(high[rise:])
    in_peak = still_high & (times <= times[0] + USUAL_DURATION)
    weights = probabilities[in_peak] ** PEAK_POWER
    return float(np.average(times[in_peak], weights=weights))


def _candidate_scores(activities: Sequence[Activity], candidates: np.ndarray) -> np.ndarray:
    """Return ``[E, K]``, each candidate's log-weight if its activity is taken alone.

    A good candidate is near the peak, at a time when the label is probable.
    """
    nearness = -0.5 * (CANDIDATE_SHIFTS / PEAK_STD) ** 2
    scores = []
    for activity, times in zip(activities, candidates, strict=True):
        probabilities = np.interp(times, activity.times, activity.probabilities, left=0, right=0)
        log_probabilities = np.log(probabilities.clip(min=IMPOSSIBLE))
        scores.append(CANDIDATE_POWER * log_probabilities + nearness)
    return np.array(scores)


def _gap_scores(
    activities: Sequence[Activity], candidates: np.ndarray, hop: float, order: LabelOrder
) -> np.ndarray:
    """Return ``[E - 1, K, K]``, the log-weight of the gap from each candidate to the next event's.

    Activities with a pause between them say nothing of each other, so their scores are all 0.
    """
    means, stds = order.log_gaps()
    events, shifts = candidates.shape
    scores = np.zeros((events - 1, shifts, shifts))
    for index, (earlier, later) in enumerate(pairwise(activities)):
        pause = later.times[0] - earlier.times[-1]
        if pause < ADJACENT_HOPS * hop:
            gaps = candidates[index + 1] - candidates[index, :, None]
            labels = (earlier.label, later.label)
            scores[index] = _log_normal_score(gaps, means[labels], stds[labels])
    return scores


def _log_normal_score(gaps: np.ndarray, mean: float, std: float) -> np.ndarray:
    """Return the log-density of ``gaps`` whose logarithm is normal, without its constant term."""
    log_gaps = np.log(gaps.clip(min=LEAST_GAP))
    deviations = (log_gaps - mean) / std
    return -0.5 * deviations**2 - log_gaps
