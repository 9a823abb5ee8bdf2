"""Events from the players alone: the model slides along the video, and is asked all the time.

This serves when the ball is not followed, or the model's labels are not its sport's. Otherwise the
sport's ``rally_decoder`` finds the events.

1. ``score_windows`` gives the labels' probabilities at every moment. A break or a camera cut ends a
   stretch of play.
2. ``Segmenter`` cuts each stretch into activities. The classifier's favourite label flickers, so a
   hidden Markov model explains its probabilities by a few activities of believable length, in a
   believable order.
3. ``event_times`` finds the moment of each activity's event. Alone, it is at the first peak of its
   label's probability. In a rally, the usual gaps between labels say more. Each event then gets K
   candidate times round its peak, which are the states of a second hidden Markov model.

In step 2, each of the C labels has a row of A states, one for each age in steps. At every step an
activity either grows older or ends. When it ends, another label starts at its first age, or nothing
happens for a while, which is the one extra state "idle":

    label 0:   age 1 -> age 2 -> ... -> age A     (the last age can repeat)
    label 1:   age 1 -> age 2 -> ... -> age A
    ...
    idle

The chance of ending at an age is that age's *hazard*. The hazards decide how long activities last.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from gar.core.arrays import constant_runs
from gar.core.progress import progress
from gar.core.results import Event
from gar.latent.hmm import posteriors, viterbi
from gar.models.order import LabelOrder
from gar.models.recogniser import Recogniser
from gar.predict.tracking import ROUNDING
from gar.predict.windows import WINDOWS_AT_ONCE, Windows

HOP_SECONDS = 0.1
"""The classifier is asked at least this often, which is several times within the briefest event."""

LEAST_PEAK = 0.3
"""An activity whose probability never reaches this is too doubtful to be an event."""

IDLE = -1
"""The label of a moment at which no activity happens."""

SHORTEST_DURATION = 0.3
"""Seconds. No activity ends sooner, so a briefer flicker of another label is overruled."""

USUAL_DURATION = 1.2
"""The seconds that a typical activity lasts."""

LOG_DURATION_STD = 0.45
"""The standard deviation of the logarithm of an activity's duration in a rally."""

OLDEST_AGE = 2 * USUAL_DURATION
"""Seconds. All greater ages share one state, which keeps the model small."""

YOUNGEST_AGE = 1e-3
"""Seconds. It stands in for an age of 0, which has no logarithm."""

HIGHEST_STEADY_HAZARD = 0.9
"""However long a step is, what has no rhythm keeps some chance of lasting through it."""

IDLE_AFTER_ACTIVITY = 0.05
"""The chance that an activity is followed by idleness, and not by another activity."""

IMPOSSIBLE = 1e-30
"""It stands in for a probability of 0, which has no logarithm."""

LEAST_PROBABILITY = 0.01
"""Lower probabilities count as this, so that a few moments cannot veto an activity that the order
of play calls for."""

INDEPENDENT_SECONDS = 0.25
"""Moments that are nearer than this say much the same, so together they count once."""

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


@dataclass(frozen=True)
class Scores:
    """What the classifier says of C labels at S evenly spaced moments of a video.

    Attributes:
        times: ``[S]``, the moments, in seconds.
        hop: the seconds from one moment to the next.
        probabilities: ``[S, C]``. Those of the moments without play are not used.
        in_play: ``[S]``, true for the moments at which events may happen.
        shots: ``[S]``, the number of camera cuts before each moment.
    """

    times: np.ndarray
    hop: float
    probabilities: np.ndarray
    in_play: np.ndarray
    shots: np.ndarray

    def stretches_of_play(self) -> list[slice]:
        """Return the runs of moments that are in play and have no cut between them."""
        stretches = constant_runs(self.in_play, self.shots)
        return [stretch for stretch in stretches if self.in_play[stretch.start]]


@torch.no_grad()
def score_windows(model: Recogniser, windows: Windows) -> Scores:
    """Classify a window at every hop at which somebody is visible and there is play."""
    video = windows.video
    hop = _hop(model.info.actors.step_seconds)
    times = video.times_every(hop)

    anyone_visible = np.zeros(len(times), bool)
    shots = np.zeros(len(times), int)
    for index, time in enumerate(times.tolist()):
        state = video.players.at(time)
        anyone_visible[index] = state.visible.any()
        shots[index] = state.shot
    in_play = anyone_visible & video.in_play(times)

    probabilities = np.zeros((len(times), len(model.info.labels)), np.float32)
    wanted = np.flatnonzero(in_play)
    with progress("Recognising", len(wanted)) as report:
        for start in range(0, len(wanted), WINDOWS_AT_ONCE):
            chosen = wanted[start : start + WINDOWS_AT_ONCE]
            batch, _ = windows.batch(times[chosen].tolist())
            probabilities[chosen] = model.probabilities(batch).cpu().numpy()
            report(start + len(chosen))
    return Scores(times, hop, probabilities, in_play, shots)


def _hop(step: float) -> float:
    """Return the time between windows, for a model whose steps are ``step`` seconds apart.

    It is a whole part or a multiple of the step, so that windows share their frames.
    """
    if step > HOP_SECONDS:
        return step / math.ceil(step / HOP_SECONDS - ROUNDING)
    return step * (HOP_SECONDS // step)


def decode_events(
    scores: Scores, labels: Sequence[str], order: LabelOrder | None, duration: float
) -> list[Event]:
    """Return the events of a video, without their players. Each stretch of play is decoded alone.

    Arguments:
        scores: the probabilities at every moment.
        labels: the name of each of the C labels.
        order: how labels follow each other in a rally, or None if the model has learned no order.
        duration: the length of the video in seconds. No event ends later.
    """
    segmenter = Segmenter(len(labels), scores.hop, order)
    events = []
    for stretch in scores.stretches_of_play():
        activities = _confident_activities(segmenter, scores, stretch)
        times = event_times(activities, scores.hop, order)
        for activity, time in zip(activities, times, strict=True):
            events.append(_make_event(activity, time, labels, scores.hop, duration))
    return events


def _confident_activities(
    segmenter: "Segmenter", scores: Scores, stretch: slice
) -> list["Activity"]:
    times = scores.times[stretch]
    probabilities = scores.probabilities[stretch]
    activities = segmenter.find_activities(times, probabilities)
    return [activity for activity in activities if activity.probabilities.max() >= LEAST_PEAK]


def _make_event(
    activity: "Activity", time: float, labels: Sequence[str], hop: float, duration: float
) -> Event:
    # Each moment stands for the half of a hop on either side of it.
    start = max(0.0, activity.times[0] - hop / 2)
    end = min(duration, activity.times[-1] + hop / 2)
    confidence = activity.probability_at(time)
    return Event.rounded(time, start, end, labels[activity.label], confidence)


@dataclass(frozen=True)
class Activity:
    """Consecutive moments that were given the same label.

    Attributes:
        label: the index of the label.
        times: ``[M]``, the moments, in seconds.
        probabilities: ``[M]``, the classifier's probability of the label at each of them.
    """

    label: int
    times: np.ndarray
    probabilities: np.ndarray

    def probability_at(self, time: float) -> float:
        """Return the probability of the label at the moment that is nearest to ``time``."""
        nearest = np.abs(self.times - time).argmin()
        return float(self.probabilities[nearest])


class Segmenter:
    """The hidden Markov model of activities. One serves every stretch of play of a video.

    Arguments:
        classes: the number of labels, C.
        hop: the seconds from one moment to the next.
        order: how labels follow each other in a rally. With None, any label may follow any other,
            and activities have no rhythm.
    """

    def __init__(self, classes: int, hop: float, order: LabelOrder | None) -> None:
        self._hop = hop
        self._frequencies: np.ndarray | float
        if order is None:
            self._frequencies = 1 / classes
            next_label = np.ones((classes, classes))
            hazards = steady_hazards(hop)
        else:
            self._frequencies = order.frequencies()
            next_label = order.next_label()
            hazards = rally_hazards(hop)

        activity_labels = np.repeat(np.arange(classes), len(hazards))
        self._state_labels = np.append(activity_labels, IDLE)

        matrix = transition_matrix(next_label, hazards, hop)
        log_matrix = np.log(matrix.clip(min=IMPOSSIBLE))
        self._transitions = torch.tensor(log_matrix)
        self._initial = torch.zeros(len(matrix))  # play may begin in any state

    def find_activities(self, times: np.ndarray, probabilities: np.ndarray) -> list[Activity]:
        """Return the activities that best explain the probabilities. Idle moments belong to none.

        Arguments:
            times: ``[S]``, consecutive moments of play, in seconds.
            probabilities: ``[S, C]``, the classifier's probability of each label at each moment.
        """
        emissions = self._emissions(probabilities)
        columns = torch.from_numpy(self._state_labels)  # IDLE reads the last
        path = viterbi(self._initial, self._transitions, emissions, tied=columns)
        labels = self._state_labels[path.numpy()]

        activities = []
        for run in constant_runs(labels):
            label = int(labels[run.start])
            if label != IDLE:
                activities.append(Activity(label, times[run], probabilities[run, label]))
        return activities

    def _emissions(self, probabilities: np.ndarray) -> torch.Tensor:
        """Return ``[S, C + 1]``, how strongly each moment speaks for each label, in log space.

        By Bayes' rule, p(moment | label) is proportional to p(label | moment) / p(label).
        """
        likelihood_ratios = probabilities.clip(min=LEAST_PROBABILITY) / self._frequencies
        weight = min(1, self._hop / INDEPENDENT_SECONDS)
        by_label = weight * np.log(likelihood_ratios)

        idle = np.zeros(len(probabilities))  # no moment speaks for idleness or against it
        return torch.from_numpy(np.column_stack([by_label, idle]))


def transition_matrix(next_label: np.ndarray, hazards: np.ndarray, hop: float) -> np.ndarray:
    """Return the chance of each step from a row's state to a column's, ``[C*A + 1, C*A + 1]``.

    Arguments:
        next_label: ``[C, C]``, how readily the column's label follows the row's.
        hazards: ``[A]``, the chance of ending at each age.
        hop: the seconds that a step takes.
    """
    classes = len(next_label)
    idle = classes * len(hazards)
    states_by_label = np.arange(idle).reshape(classes, -1)
    first_states = states_by_label[:, 0]
    matrix = np.zeros((idle + 1, idle + 1))

    for label, states in enumerate(states_by_label):
        # The activity ends, and one with another label starts.
        successors = next_label[label].copy()
        successors[label] = 0
        handing_over = hazards * (1 - IDLE_AFTER_ACTIVITY) / successors.sum()
        matrix[np.ix_(states, first_states)] = np.outer(handing_over, successors)

        # It ends, and nothing follows.
        matrix[states, idle] = hazards * IDLE_AFTER_ACTIVITY

        # It goes on.
        older_states = np.minimum(states + 1, states[-1])
        matrix[states, older_states] = 1 - hazards

    idle_hazard = _steady_hazard(hop)
    matrix[idle, first_states] = idle_hazard / classes
    matrix[idle, idle] = 1 - idle_hazard
    return matrix


def _steady_hazard(hop: float) -> float:
    """Return the chance of ending at each step, for something that has no rhythm."""
    mean_seconds_left = USUAL_DURATION - SHORTEST_DURATION
    return min(HIGHEST_STEADY_HAZARD, hop / mean_seconds_left)


def steady_hazards(hop: float) -> np.ndarray:
    """Return the hazards ``[A]`` of an activity that may go on for any time."""
    too_young = np.zeros(_steps_too_young(hop))
    return np.append(too_young, _steady_hazard(hop))


def _normal_cdf(values: np.ndarray) -> np.ndarray:
    """SciPy has this too, but is slow to import."""
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in values])


def rally_hazards(hop: float) -> np.ndarray:
    """Return the hazards ``[A]`` of an activity in a rally, whose duration is log-normal."""
    first_step = _steps_too_young(hop)
    last_step = max(round(OLDEST_AGE / hop), first_step + 1)
    ages = hop * np.arange(first_step, last_step + 1)
    ages = ages.clip(min=YOUNGEST_AGE)

    survival = _normal_cdf(np.log(USUAL_DURATION / ages) / LOG_DURATION_STD)  # p(duration > age)
    hazards = 1 - survival[1:] / survival[:-1]
    too_young = np.zeros(first_step)
    return np.append(too_young, hazards)


def _steps_too_young(hop: float) -> int:
    """Return the number of an activity's first steps after which it cannot yet end."""
    fewest_steps = max(1, round(SHORTEST_DURATION / hop))
    return fewest_steps - 1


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
    weights = posteriors(initial, torch.from_numpy(transitions), torch.from_numpy(emissions))
    expected_times = (weights.numpy() * candidates).sum(axis=1)
    return expected_times.tolist()


def first_peak(activity: Activity) -> float:
    """Return the time of the centre of the first peak in an activity's probability.

    People hold their places after an event, so later peaks only echo the first. The peak begins
    where the probability rises above half of its maximum. It ends where the probability falls to
    that again, or after the usual duration of an activity.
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
            scores[index] = log_normal_score(gaps, means[labels], stds[labels])
    return scores


def log_normal_score(gaps: np.ndarray, mean: float, std: float) -> np.ndarray:
    """Return the log-density of ``gaps`` whose logarithm is normal, without its constant term."""
    log_gaps = np.log(gaps.clip(min=LEAST_GAP))
    deviations = (log_gaps - mean) / std
    return -0.5 * deviations**2 - log_gaps
