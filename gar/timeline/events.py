"""From a probability for every moment to a few events, with a hidden Markov model of the rally."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch

from gar.latent import hmm
from gar.recognition.rallies import RallyOrder
from gar.timeline.results import Event

SHORTEST, USUAL = 0.3, 1.2  # seconds that an activity lasts
INDEPENDENT_SECONDS = 0.25  # windows nearer than this say much the same, so together they count once
TO_IDLE = 0.05
LEAST_PROBABILITY = 0.01  # so that a few moments cannot veto an activity that the order of play calls for
LEAST_PEAK = 0.3
LONGEST_TOUCH = 5.0  # nobody passes, sets or spikes for longer, so such a stretch is a break
POINT_FOLLOWS = 5.0


@dataclass(frozen=True)
class Scores:
    """``probabilities [S, C]`` at the evenly spaced ``times [S]``, and whether there is play in which ``shots``."""

    times: np.ndarray
    hop: float
    probabilities: np.ndarray
    live: np.ndarray
    shots: np.ndarray


def _chain(following: np.ndarray, hop: float) -> tuple[np.ndarray, np.ndarray]:
    """Log transitions between states, and each state's label. Idle is the last state, and has label -1.

    An activity is a row of states that must be walked through, which gives it a shortest duration.
    """
    classes, length = len(following), max(1, round(SHORTEST / hop))
    owners = np.append(np.repeat(np.arange(classes), length), -1)
    leave = min(0.9, hop / (USUAL - SHORTEST))
    following = following * (1 - np.eye(classes))
    matrix = np.eye(len(owners), k=1)
    firsts, lasts = np.arange(classes) * length, np.arange(classes) * length + length - 1
    matrix[lasts] = 0
    matrix[np.ix_(lasts, firsts)] = leave * (1 - TO_IDLE) * following / following.sum(1, keepdims=True)
    matrix[lasts, lasts], matrix[lasts, -1] = 1 - leave, leave * TO_IDLE
    matrix[-1, firsts], matrix[-1, -1] = leave / classes, 1 - leave
    return np.log(matrix.clip(min=1e-30)), owners


def _labels_over_time(probabilities: np.ndarray, hop: float, order: RallyOrder | None) -> np.ndarray:
    classes = probabilities.shape[1]
    transitions, owners = _chain(order.next_label() if order else np.ones((classes, classes)), hop)
    usual = order.frequencies() if order else 1 / classes
    evidence = np.log(probabilities.clip(min=LEAST_PROBABILITY) / usual) * min(1, hop / INDEPENDENT_SECONDS)
    emissions = np.column_stack([evidence, np.zeros(len(evidence))])[:, owners]
    return owners[hmm.viterbi(torch.zeros(len(owners)), torch.tensor(transitions), torch.tensor(emissions)).numpy()]


def _moment(times: np.ndarray, values: np.ndarray) -> float:
    """The centre of the first peak of probability. Players hold their places after a touch, so later ones echo it."""
    high = values > values.max() / 2
    first = int(high.argmax())
    peak = np.minimum.accumulate(high[first:]) & (times[first:] <= times[first] + USUAL)
    return float(np.average(times[first:][peak], weights=values[first:][peak] ** 4))


def _in_rally(events: list[Event]) -> list[Event]:
    """Drop what the classifier makes of a break: a touch that goes on and on, or a point with no rally before it."""
    kept: list[Event] = []
    for event in events:
        if event.label.endswith("_winpoint"):
            after_play = (
                kept and not kept[-1].label.endswith("_winpoint") and event.start - kept[-1].end < POINT_FOLLOWS
            )
            kept += [event] if after_play or (not kept and event.start < POINT_FOLLOWS) else []
        elif event.end - event.start <= LONGEST_TOUCH:
            kept.append(event)
    return kept


def decode_events(scores: Scores, labels: list[str], order: RallyOrder | None, duration: float) -> list[Event]:
    """Each stretch of play is decoded on its own."""
    events = []
    for (live, _), members in groupby(range(len(scores.times)), lambda i: (scores.live[i], scores.shots[i])):
        stretch = np.array(list(members))
        if not live:
            continue
        path = _labels_over_time(scores.probabilities[stretch], scores.hop, order)
        for label, steps in groupby(range(len(path)), path.__getitem__):
            run = stretch[list(steps)]
            times, values = scores.times[run], scores.probabilities[run, label]
            if label < 0 or values.max() < LEAST_PEAK:
                continue
            time = _moment(times, values)
            start, end = max(0.0, times[0] - scores.hop / 2), min(duration, times[-1] + scores.hop / 2)
            confidence = round(float(values[np.abs(times - time).argmin()]), 4)
            span = {"time": round(time, 3), "start": round(start, 3), "end": round(end, 3)}
            events.append(Event(**span, label=labels[label], confidence=confidence))
    return _in_rally(events) if any(label.endswith("_winpoint") for label in labels) else events
