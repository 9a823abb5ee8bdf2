import numpy as np
import pytest

from gar.models.order import LabelOrder
from gar.predict.decode import Segmenter, _rally_hazards, _steady_hazards, _transition_matrix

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
    segmenter = Segmenter(len(rows[0]), hop, order)
    return segmenter.find_activities(times, np.array(rows))


def labels_of(activities):
    return [activity.label for activity in activities]


def test_an_activity_holds_its_moments_and_the_probabilities_of_its_own_label():
    first, second = segment((1, favouring(3, 0.9)), (0.5, favouring(1, 0.8)))
    assert labels_of([first, second]) == [3, 1]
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
    assert labels_of(segment(steady, other, steady, hop=hop)) == labels


def test_a_few_moments_cannot_veto_an_activity():
    steady = (1, favouring(0))
    certainly_not = (0.1, favouring(1, probability=1))
    assert labels_of(segment(steady, certainly_not, steady)) == [0]


def test_a_probability_counts_for_more_if_its_label_is_rare():
    counts = np.zeros((5, 2, 2))
    counts[-1, 0] = [900, 100]
    order = LabelOrder(counts=counts.tolist())
    doubtful = (1, [0.6, 0.4])
    assert labels_of(segment(doubtful, order=order)) == [1]
    assert labels_of(segment(doubtful, order=None)) == [0]


@pytest.mark.parametrize("make_hazards", [_steady_hazards, _rally_hazards])
@pytest.mark.parametrize("hop", [0.04, 0.1, 0.5, 3.0])
def test_the_transitions_from_each_state_are_probabilities(make_hazards, hop):
    next_label = np.array([[5.0, 1.0, 3.0], [1.0, 1.0, 1.0], [2.0, 0.1, 9.0]])
    matrix = _transition_matrix(next_label, make_hazards(hop), hop)
    assert matrix.min() >= 0
    assert matrix.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("make_hazards", [_steady_hazards, _rally_hazards])
def test_an_activity_can_first_end_after_its_shortest_duration(make_hazards):
    can_end = make_hazards(HOP) > 0
    assert can_end[:3].tolist() == [False, False, True]


def test_half_of_the_activities_of_a_rally_outlast_the_usual_duration():
    first_steps = _rally_hazards(HOP)[:12]
    assert np.prod(1 - first_steps) == pytest.approx(0.5, abs=0.01)
