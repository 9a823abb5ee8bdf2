"""These tests decode with the bundled model's order of labels, which is that of real rallies."""

from dataclasses import replace

import numpy as np
import pytest

from gar.datasets.volleyball_labels import LABELS
from gar.models.store import load_model
from gar.predict.decode import Scores, decode_events
from gar.volleyball.sport import VOLLEYBALL

RATE = 10  # moments a second
UNLIKELY = 0.002  # the probability of each label that a part does not name
RALLY_LABELS = ["left_pass", "left_set", "left_spike", "right_pass"]
RALLY = [(1, {label: 0.9}) for label in RALLY_LABELS]


@pytest.fixture(scope="module")
def order():
    return load_model().info.order


def make_scores(*parts):
    """One stretch of play. Each part is a number of seconds and ``{label: probability}``."""
    rows = []
    for seconds, named in parts:
        row = [named.get(label, UNLIKELY) for label in LABELS]
        rows.extend([row] * round(seconds * RATE))
    return Scores(
        times=np.arange(len(rows)) / RATE,
        hop=1 / RATE,
        probabilities=np.array(rows),
        in_play=np.ones(len(rows), bool),
        shots=np.zeros(len(rows), int),
    )


def decode(scores, order):
    duration = len(scores.times) / RATE
    return decode_events(scores, LABELS, order, duration)


def labels_of(events):
    return [event.label for event in events]


def test_a_rally_gives_one_event_per_touch_at_its_centre():
    events = decode(make_scores(*RALLY), order=None)
    assert labels_of(events) == RALLY_LABELS
    assert [event.time for event in events] == [0.45, 1.45, 2.45, 3.45]
    assert [event.confidence for event in events] == [0.9] * 4


def test_events_reach_half_a_hop_beyond_their_moments_but_not_beyond_the_video():
    events = decode_events(make_scores(*RALLY), LABELS, order=None, duration=3.92)
    assert [event.start for event in events] == [0, 0.95, 1.95, 2.95]
    assert [event.end for event in events] == [0.95, 1.95, 2.95, 3.92]


def test_the_usual_gaps_move_events_within_their_spans(order):
    events = decode(make_scores(*RALLY), order)
    assert labels_of(events) == RALLY_LABELS
    passed, played, spiked, dug = events
    assert played.time - passed.time > 1.2, "a pass is long in the air"
    assert dug.time - spiked.time < 0.9, "a spike is not"
    for event in events:
        assert event.start < event.time < event.end


def test_a_rally_has_a_rhythm_that_finds_a_weak_touch_after_a_long_one(order):
    long_touch = (2, {"left_pass": 0.9})
    weak_touch = (1.2, {"left_pass": 0.5, "left_set": 0.45})
    scores = make_scores(long_touch, weak_touch)
    assert labels_of(decode(scores, order)) == ["left_pass", "left_set"]
    assert labels_of(decode(scores, order=None)) == ["left_pass"]


def test_an_event_is_timed_at_a_peak_and_not_in_the_dip_between_two(order):
    peak = (0.5, {"left_set": 0.8})
    dip = (0.2, {"left_set": 0.2})
    (event,) = decode(make_scores(peak, dip, peak), order)
    assert event.time == pytest.approx(0.2)
    assert event.confidence == pytest.approx(0.8)


def test_the_confidence_is_that_of_the_time_of_the_event_and_not_the_highest():
    first_peak = (0.5, {"left_set": 0.7})
    dip = (0.2, {"left_set": 0.2})
    echo = (0.5, {"left_set": 0.9})
    (event,) = decode(make_scores(first_peak, dip, echo), order=None)
    assert event.confidence == 0.7


def test_a_flicker_is_no_event(order):
    steady = (1, {"left_set": 0.9})
    flicker = (0.1, {"right_pass": 0.9})
    events = decode(make_scores(steady, flicker, steady), order)
    assert labels_of(events) == ["left_set"]


@pytest.mark.parametrize(("probability", "labels"), [(0.29, []), (0.3, ["left_set"])])
def test_a_doubtful_activity_is_no_event(probability, labels):
    scores = make_scores((2, {"left_set": probability}))
    assert labels_of(decode(scores, order=None)) == labels


def test_the_order_of_play_settles_a_doubtful_touch(order):
    doubtful = (1, {"left_set": 0.42, "right_spike": 0.56})
    scores = make_scores(RALLY[0], doubtful, RALLY[2])
    assert decode(scores, order)[1].label == "left_set"
    assert decode(scores, order=None)[1].label == "right_spike"


def test_no_event_comes_from_outside_play(order):
    scores = make_scores(*RALLY)
    scores = replace(scores, in_play=scores.times < 2)
    assert labels_of(decode(scores, order)) == ["left_pass", "left_set"]


def test_a_cut_ends_an_event():
    scores = make_scores((2, {"left_set": 0.9}))
    scores = replace(scores, shots=np.repeat([0, 1], RATE))
    events = decode(scores, order=None)
    assert [event.start for event in events] == [0, 0.95]


def test_a_break_stays_one_long_event_that_the_rules_can_drop(order):
    scores = make_scores((20, {"left_pass": 0.9}), (3, {"left_winpoint": 0.9}))
    events = decode(scores, order)
    assert labels_of(events) == ["left_pass", "left_winpoint"]
    assert VOLLEYBALL.apply_rules(events, LABELS) == []
