"""Events from a classifier of clips, which slides along the video. This serves any sport.

1. ``score_windows`` gives the labels' probabilities at every moment.
2. ``find_activities`` cuts each stretch of play into activities. The classifier's favourite label
   flickers, so a hidden Markov model finds a few of believable length, in a believable order.
3. ``event_times`` puts each one's event at its first peak, as far as the usual gaps allow.

In step 2, each of the C labels has A states, one for each age in steps, and one more state is idle.
At every step an activity either grows older or ends. The chance of ending is that age's *hazard*.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr

from gar.core.arrays import constant_runs
from gar.core.progress import progress
from gar.core.results import Event
from gar.latent.hmm import posteriors, viterbi
from gar.models.order import LabelOrder
from gar.models.recogniser import Recogniser
from gar.predict.tracking import ROUNDING
from gar.predict.windows import WINDOWS_AT_ONCE, Windows

LEAST_PEAK = 0.3  # an activity whose probability never reaches this is too doubtful for an event
IDLE_AFTER_ACTIVITY = 0.05  # the chance that no other activity follows at once
IMPOSSIBLE = 1e-30  # stands in for a probability of 0, which has no logarithm

# In seconds.
LONGEST_HOP = 0.1
SHORTEST_DURATION = 0.3  # of an activity; a briefer flicker of another label is overruled
USUAL_DURATION = 1.2
INDEPENDENT_MOMENTS = 0.25  # nearer ones say much the same, so together they count once
PEAK_STD = 0.6  # of an event's true time round the peak of its probability


class Scores(NamedTuple):
    """What the classifier says of C labels at S moments of a video, ``hop`` seconds apart."""

    times: np.ndarray  # [S]
    hop: float
    probabilities: np.ndarray  # [S, C]
    in_play: np.ndarray  # [S]; the other moments have no events
    shots: np.ndarray  # [S], the number of cuts before each


class Activity(NamedTuple):
    """M consecutive moments that were given one label, and its probability at each."""

    label: int
    times: np.ndarray  # [M]
    probabilities: np.ndarray  # [M]


@torch.no_grad()
def score_windows(model: Recogniser, windows: Windows) -> Scores:
    """Classify a window at every hop at which somebody is visible and there is play."""
    video = windows.video

    # A hop is a whole part or a multiple of the model's step, so that windows share their frames.
    step = model.info.actors.step_seconds
    hop = step * (LONGEST_HOP // step) or step / math.ceil(step / LONGEST_HOP - ROUNDING)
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


def decode_events(
    scores: Scores, labels: Sequence[str], order: LabelOrder | None, duration: float
) -> list[Event]:
    """Return the events, without their players. With no ``order``, any label may follow any."""
    times, hop, probabilities, in_play, shots = scores
    events = []
    for stretch in constant_runs(in_play, shots):
        if not in_play[stretch.start]:
            continue
        activities = find_activities(times[stretch], probabilities[stretch], hop, order)
        activities = [each for each in activities if each.probabilities.max() >= LEAST_PEAK]
        for activity, time in zip(activities, event_times(activities, hop, order), strict=True):
            start = max(0.0, activity.times[0] - hop / 2)
            end = min(duration, activity.times[-1] + hop / 2)
            confidence = float(activity.probabilities[np.abs(activity.times - time).argmin()])
            events.append(Event.rounded(time, start, end, labels[activity.label], confidence))
    return events


def find_activities(
    times: np.ndarray, probabilities: np.ndarray, hop: float, order: LabelOrder | None
) -> list[Activity]:
    """Return the activities that best explain ``probabilities [S, C]``. Some moments have none."""
    classes = probabilities.shape[1]
    next_label = np.ones((classes, classes)) if order is None else order.next_label()
    hazards = steady_hazards(hop) if order is None else rally_hazards(hop)
    transitions = np.log(transition_matrix(next_label, hazards, hop).clip(min=IMPOSSIBLE))

    # By Bayes' rule, p(moment | label) goes as p(label | moment) / p(label). The floor keeps a few
    # moments from vetoing an activity, and no moment speaks for idleness or against it.
    ratios = probabilities.clip(min=0.01) / (1 / classes if order is None else order.frequencies())
    by_label = min(1, hop / INDEPENDENT_MOMENTS) * np.log(ratios)
    emissions = np.column_stack([by_label, np.zeros(len(times))])

    initial = torch.zeros(len(transitions))
    state_labels = torch.arange(len(transitions)) // len(hazards)  # idleness is label C
    path = viterbi(initial, torch.tensor(transitions), torch.tensor(emissions), tied=state_labels)
    labels = state_labels[path].numpy()
    runs = [(int(labels[run.start]), run) for run in constant_runs(labels)]
    return [Activity(c, times[run], probabilities[run, c]) for c, run in runs if c < classes]


def transition_matrix(next_label: np.ndarray, hazards: np.ndarray, hop: float) -> np.ndarray:
    """Return ``[CA + 1, CA + 1]`` from how readily labels follow ``[C, C]`` and hazards ``[A]``."""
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

    idle_hazard = steady_hazards(hop)[-1]
    matrix[idle, first_states] = idle_hazard / classes
    matrix[idle, idle] = 1 - idle_hazard
    return matrix


def steady_hazards(hop: float) -> np.ndarray:
    """Return the hazards ``[A]`` of an activity that has no rhythm, and may go on for any time."""
    hazards = np.zeros(max(1, round(SHORTEST_DURATION / hop)))
    hazards[-1] = min(0.9, hop / (USUAL_DURATION - SHORTEST_DURATION))
    return hazards


def rally_hazards(hop: float) -> np.ndarray:
    """Return the hazards ``[A]`` of an activity in a rally, whose duration is log-normal.

    All ages over twice the usual duration share the last state.
    """
    first_step = len(steady_hazards(hop)) - 1
    last_step = max(round(2 * USUAL_DURATION / hop), first_step + 1)
    ages = (hop * np.arange(first_step, last_step + 1)).clip(min=1e-3)
    survival = ndtr(np.log(USUAL_DURATION / ages) / 0.45)  # p(duration > age)
    return np.append(np.zeros(first_step), 1 - survival[1:] / survival[:-1])


def event_times(
    activities: Sequence[Activity], hop: float, order: LabelOrder | None
) -> list[float]:
    """Return the expected time of each event in one stretch of play.

    Each has K candidate times round its peak, which are the states of a hidden Markov model.
    """
    peaks = [first_peak(activity) for activity in activities]
    if order is None or len(activities) < 2:
        return peaks

    # A good candidate is near the peak, at a time when the label is probable.
    shifts = np.linspace(-2, 2, 49)  # in standard deviations
    candidates = np.add.outer(peaks, PEAK_STD * shifts)  # [E, K]
    emissions = np.zeros(candidates.shape)
    for index, (_, times, probabilities) in enumerate(activities):
        there = np.interp(candidates[index], times, probabilities, left=0, right=0)
        emissions[index] = 2 * np.log(there.clip(min=IMPOSSIBLE)) - shifts**2 / 2

    # The gap between adjacent activities is log-normal. Across a pause it may be anything.
    means, stds = order.log_gaps()
    transitions = np.zeros((len(peaks) - 1, len(shifts), len(shifts)))
    for index, (earlier, later) in enumerate(pairwise(activities)):
        if later.times[0] - earlier.times[-1] < 1.5 * hop:
            log_gaps = np.log((candidates[index + 1] - candidates[index, :, None]).clip(min=0.01))
            pair = (earlier.label, later.label)
            transitions[index] = -(((log_gaps - means[pair]) / stds[pair]) ** 2) / 2 - log_gaps

    initial = torch.zeros(len(shifts))
    weights = posteriors(initial, torch.from_numpy(transitions), torch.from_numpy(emissions))
    return (weights.numpy() * candidates).sum(axis=1).tolist()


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
    weights = probabilities[in_peak] ** 4  # so that the top counts most
    return float(np.average(times[in_peak], weights=weights))
