import numpy as np
import pytest
from scipy.stats import lognorm

from gar.models.order import LabelOrder
from gar.predict.decode import Activity, _log_normal_score, event_times, first_peak

HOP = 0.1
SHORT_BIN = 0  # up to 0.7 s
LONG_BIN = 2  # from 1.3 to 2 s
FLAT_SECOND = [0.9] * 10


def make_activity(probabilities, start=0.0, label=0):
    times = start + HOP * np.arange(len(probabilities))
    return Activity(label, times, np.array(probabilities))


@pytest.fixture
def order():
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


def test_fewer_than_two_events_have_no_gap_to_go_by(order):
    assert event_times([], HOP, order) == []
    assert event_times([make_activity(FLAT_SECOND)], HOP, order) == pytest.approx([0.45])


@pytest.mark.parametrize(("labels", "shortest", "longest"), [((0, 1), 1.3, 2), ((1, 0), 0.3, 0.7)])
def test_adjacent_events_move_towards_the_usual_gap_of_their_labels(
    order, labels, shortest, longest
):
    first = make_activity(FLAT_SECOND, start=0.0, label=labels[0])
    second = make_activity(FLAT_SECOND, start=1.0, label=labels[1])
    earlier, later = event_times([first, second], HOP, order)
    assert shortest < later - earlier < longest


def test_events_with_a_pause_between_them_do_not_move_each_other(order):
    first = make_activity(FLAT_SECOND, start=0.0, label=1)
    second = make_activity(FLAT_SECOND, start=1.1, label=0)
    assert event_times([first, second], HOP, order) == pytest.approx([0.45, 1.55], abs=0.03)


def test_a_sharp_peak_outweighs_the_usual_gap(order):
    sharp = [0.01] * 4 + [0.9] + [0.01] * 5
    first = make_activity(sharp, start=0.0, label=0)
    second = make_activity(sharp, start=1.0, label=1)
    assert event_times([first, second], HOP, order) == pytest.approx([0.4, 1.4], abs=HOP)


def test_of_equally_probable_times_those_near_the_peak_count_most(order):
    plateau = make_activity([0.9] * 100, start=5.0)
    unrelated = make_activity(FLAT_SECOND, start=30.0)
    time, _ = event_times([plateau, unrelated], HOP, order)
    assert time == pytest.approx(first_peak(plateau), abs=0.15)


def test_gaps_are_scored_by_the_log_normal_density():
    gaps = np.array([0.5, 1.0, 2.5])
    scores = _log_normal_score(gaps, mean=0.2, std=0.4)
    expected = lognorm.logpdf(gaps, s=0.4, scale=np.exp(0.2))
    assert np.diff(scores) == pytest.approx(np.diff(expected))
