"""From probabilities to events. The order of labels is the bundled model's, or a made one."""

import numpy as np
import pytest

from gar.datasets.volleyball_labels import LABELS
from gar.models.order import LabelOrder
from gar.models.store import load_model
from gar.predict.decode import (
    Activity,
    Scores,
    decode_events,
    event_times,
    find_activities,
    first_peak,
    rally_hazards,
    steady_hazards,
    transition_matrix,
)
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
    scores = scores._replace(in_play=scores.times < 2)
    assert labels_of(decode(scores, order)) == ["left_pass", "left_set"]


def test_a_cut_ends_an_event():
    scores = make_scores((2, {"left_set": 0.9}))
    scores = scores._replace(shots=np.repeat([0, 1], RATE))
    events = decode(scores, order=None)
    assert [event.start for event in events] == [0, 0.95]


def test_a_break_stays_one_long_event_that_the_rules_can_drop(order):
    scores = make_scores((20, {"left_pass": 0.9}), (3, {"left_winpoint": 0.9}))
    events = decode(scores, order)
    assert labels_of(events) == ["left_pass", "left_winpoint"]
    assert VOLLEYBALL.apply_rules(events, LABELS) == []


HOP = 0.1
CLASSES = 8


def favouring(label, probability=0.93):
    """The probabilities at one moment. The other labels share what is left."""
    row = np.full(CLASSES, (1 - probability) / (CLASSES - 1))
    row[label] = probability
    return row


def segment(*parts, hop=HOP, order=None):
    """The activities in consecutive parts, each a number of seconds and its probabilities."""
    rows = []
    for seconds, row in parts:
        rows.extend([row] * round(seconds / hop))
    times = hop * np.arange(len(rows))
    return find_activities(times, np.array(rows), hop, order)


def indices_of(activities):
    return [activity.label for activity in activities]


def test_an_activity_holds_its_moments_and_the_probabilities_of_its_own_label():
    first, second = segment((1, favouring(3, 0.9)), (0.5, favouring(1, 0.8)))
    assert indices_of([first, second]) == [3, 1]
    assert second.times == pytest.approx([1.0, 1.1, 1.2, 1.3, 1.4])
    assert second.probabilities.tolist() == [0.8] * 5


def test_moments_that_favour_no_label_belong_to_no_activity():
    nothing = np.zeros(CLASSES)
    first, second = segment((1, favouring(0)), (3, nothing), (1, favouring(0)))
    assert first.times[-1] == pytest.approx(0.9)
    assert second.times[0] == pytest.approx(4.0)


@pytest.mark.parametrize("hop", [0.1, 0.02])
@pytest.mark.parametrize(("seconds", "labels"), [(0.2, [0]), (0.8, [0, 1, 0])])
def test_a_flicker_is_overruled_however_many_moments_it_has(hop, seconds, labels):
    steady = (1, favouring(0))
    other = (seconds, favouring(1))
    assert indices_of(segment(steady, other, steady, hop=hop)) == labels


def test_a_few_moments_cannot_veto_an_activity():
    steady = (1, favouring(0))
    certainly_not = (0.1, favouring(1, probability=1))
    assert indices_of(segment(steady, certainly_not, steady)) == [0]


def test_a_probability_counts_for_more_if_its_label_is_rare():
    counts = np.zeros((5, 2, 2))
    counts[-1, 0] = [900, 100]
    order = LabelOrder(counts=counts.tolist())
    doubtful = (1, [0.6, 0.4])
    assert indices_of(segment(doubtful, order=order)) == [1]
    assert indices_of(segment(doubtful, order=None)) == [0]


@pytest.mark.parametrize("make_hazards", [steady_hazards, rally_hazards])
@pytest.mark.parametrize("hop", [0.04, 0.1, 0.5, 3.0])
def test_the_transitions_from_each_state_are_probabilities(make_hazards, hop):
    next_label = np.array([[5.0, 1.0, 3.0], [1.0, 1.0, 1.0], [2.0, 0.1, 9.0]])
    matrix = transition_matrix(next_label, make_hazards(hop), hop)
    assert matrix.min() >= 0
    assert matrix.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("make_hazards", [steady_hazards, rally_hazards])
def test_an_activity_can_first_end_after_its_shortest_duration(make_hazards):
    can_end = make_hazards(HOP) > 0
    assert can_end[:3].tolist() == [False, False, True]


def test_half_of_the_activities_of_a_rally_outlast_the_usual_duration():
    first_steps = rally_hazards(HOP)[:12]
    assert np.prod(1 - first_steps) == pytest.approx(0.5, abs=0.01)


SHORT_BIN = 0  # up to 0.7 s
LONG_BIN = 2  # from 1.3 to 2 s
FLAT_SECOND = [0.9] * 10


def make_activity(probabilities, start=0.0, label=0):
    times = start + HOP * np.arange(len(probabilities))
    return Activity(label, times, np.array(probabilities))


@pytest.fixture
def long_and_short():
    """Label 1 comes long after label 0, and label 0 soon after label 1."""
    counts = np.zeros((5, 2, 2))
    counts[LONG_BIN, 0, 1] = 1000
    counts[SHORT_BIN, 1, 0] = 1000
    return LabelOrder(counts=counts.tolist())


def test_the_first_peak_is_taken_even_if_a_later_one_is_higher():
    activity = make_activity([0.1, 0.6, 0.6, 0.6, 0.1, 0.9, 0.9])
    assert first_peak(activity) == pytest.approx(0.2)


def test_a_bump_below_half_of_the_maximum_is_no_peak():
    activity = make_activity([0.4, 0.1, 0.9, 0.1])
    assert first_peak(activity) == pytest.approx(0.2)


def test_the_top_of_a_peak_counts_most():
    activity = make_activity([0.6, 0.6, 0.9])
    assert 0.15 < first_peak(activity) < 0.2


def test_a_long_plateau_is_timed_near_its_beginning():
    activity = make_activity([0.9] * 100, start=5.0)
    assert first_peak(activity) == pytest.approx(5.6, abs=HOP)


def test_without_an_order_each_event_is_at_its_peak():
    first = make_activity(FLAT_SECOND, start=0.0, label=0)
    second = make_activity(FLAT_SECOND, start=1.0, label=1)
    assert event_times([first, second], HOP, order=None) == pytest.approx([0.45, 1.45])


def test_fewer_than_two_events_have_no_gap_to_go_by(long_and_short):
    assert event_times([], HOP, long_and_short) == []
    assert event_times([make_activity(FLAT_SECOND)], HOP, long_and_short) == pytest.approx([0.45])


@pytest.mark.parametrize(("labels", "shortest", "longest"), [((0, 1), 1.3, 2), ((1, 0), 0.3, 0.7)])
def test_adjacent_events_move_towards_the_usual_gap_of_their_labels(
    long_and_short, labels, shortest, longest
):
    first = make_activity(FLAT_SECOND, start=0.0, label=labels[0])
    second = make_activity(FLAT_SECOND, start=1.0, label=labels[1])
    earlier, later = event_times([first, second], HOP, long_and_short)
    assert shortest < later - earlier < longest


def test_events_with_a_pause_between_them_do_not_move_each_other(long_and_short):
    first = make_activity(FLAT_SECOND, start=0.0, label=1)
    second = make_activity(FLAT_SECOND, start=1.1, label=0)
    assert event_times([first, second], HOP, long_and_short) == pytest.approx(
        [0.45, 1.55], abs=0.03
    )


def test_a_sharp_peak_outweighs_the_usual_gap(long_and_short):
    sharp = [0.01] * 4 + [0.9] + [0.01] * 5
    first = make_activity(sharp, start=0.0, label=0)
    second = make_activity(sharp, start=1.0, label=1)
    assert event_times([first, second], HOP, long_and_short) == pytest.approx([0.4, 1.4], abs=HOP)


def test_of_equally_probable_times_those_near_the_peak_count_most(long_and_short):
    plateau = make_activity([0.9] * 100, start=5.0)
    unrelated = make_activity(FLAT_SECOND, start=30.0)
    time, _ = event_times([plateau, unrelated], HOP, long_and_short)
    assert time == pytest.approx(first_peak(plateau), abs=0.15)
