"""Cut a stretch of play into activities, with a hidden Markov model.

The classifier's favourite label flickers from moment to moment. The hidden Markov model explains
the same probabilities by a few activities of believable length, in a believable order.

Each of the C labels has a row of A states, one for each age in steps. At every step an activity
either grows older or ends. When it ends, another label starts at its first age, or nothing
happens for a while, which is the one extra state "idle":

    label 0:   age 1 -> age 2 -> ... -> age A     (the last age can repeat)
    label 1:   age 1 -> age 2 -> ... -> age A
    ...
    idle

The chance of ending at an age is that age's *hazard*. The hazards decide how long activities last.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from gar.core.sequences import constant_runs
from gar.latent import hmm
from gar.recognition.order import LabelOrder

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


@dataclass(frozen=True)
class Activity:
    """Consecutive moments that were given the same label.

    Attributes:
        label: the index of the label.
        times: ``[M]``, the moments, in seconds.
        probabilities: ``[M]``, the classifier's probability of the label at each of them.

    Example:
        >>> activity = Activity(0, np.array([1.0, 1.1, 1.2]), np.array([0.5, 0.9, 0.6]))
        >>> activity.probability_at(1.12)
        0.9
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

    Example:
        The third moment favours label 1, but it is too brief to be an activity.

        >>> times = np.arange(12) * 0.1
        >>> probabilities = np.eye(2)[[0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1]] * 0.8 + 0.1
        >>> segmenter = Segmenter(classes=2, hop=0.1, order=None)
        >>> for activity in segmenter.find_activities(times, probabilities):
        ...     print(f"label {activity.label} for {len(activity.times)} moments")
        label 0 for 6 moments
        label 1 for 6 moments
    """

    def __init__(self, classes: int, hop: float, order: LabelOrder | None) -> None:
        self._hop = hop
        self._frequencies: np.ndarray | float
        if order is None:
            self._frequencies = 1 / classes
            next_label = np.ones((classes, classes))
            hazards = _steady_hazards(hop)
        else:
            self._frequencies = order.frequencies()
            next_label = order.next_label()
            hazards = _rally_hazards(hop)

        activity_labels = np.repeat(np.arange(classes), len(hazards))
        self._state_labels = np.append(activity_labels, IDLE)

        matrix = _transition_matrix(next_label, hazards, hop)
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
        path = hmm.viterbi(self._initial, self._transitions, emissions, tied=columns)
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


def _transition_matrix(next_label: np.ndarray, hazards: np.ndarray, hop: float) -> np.ndarray:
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


def _steady_hazards(hop: float) -> np.ndarray:
    """Return the hazards ``[A]`` of an activity that may go on for any time."""
    too_young = np.zeros(_steps_too_young(hop))
    return np.append(too_young, _steady_hazard(hop))


def _normal_cdf(values: np.ndarray) -> np.ndarray:
    """SciPy has this too, but is slow to import."""
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in values])


def _rally_hazards(hop: float) -> np.ndarray:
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
