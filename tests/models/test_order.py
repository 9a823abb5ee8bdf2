import numpy as np
import pytest

from gar.models.order import LabelOrder

BREAK = 10.0  # seconds


def learn(times, labels, classes=3, mirror=None):
    """The order of the clips of one video."""
    clips = [("video", float(time)) for time in times]
    return LabelOrder.learn(clips, labels, classes, mirror)


def nonzero_counts(order):
    """The counts by (gap bin, label, next label)."""
    counts = np.ndenumerate(order.counts)
    return {index: count for index, count in counts if count}


@pytest.fixture
def taking_turns():
    """The labels 0, 1 and 2 follow each other, a second apart."""
    clips = [(video, float(second)) for video in "abcdef" for second in range(9)]
    return LabelOrder.learn(clips, [0, 1, 2] * 18, 3, None)


@pytest.mark.parametrize(
    ("frames", "gap_bin"), [(10, 0), (25, 1), (40, 2), (60, 3), (80, 3), (81, 4)]
)
def test_a_pair_is_counted_in_the_bin_of_its_gap(frames, gap_bin):
    order = learn(times=[0, frames / 25], labels=[2, 1])
    assert nonzero_counts(order) == {(gap_bin, 2, 1): 1}


def test_clips_are_paired_by_time_and_only_within_their_video():
    clips = [("a", 6.0), ("b", 5.5), ("a", 5.0)]
    order = LabelOrder.learn(clips, [0, 1, 2], 3, None)
    assert nonzero_counts(order) == {(1, 2, 0): 1}


def test_half_of_a_count_goes_to_the_mirrored_pair():
    order = learn(times=[0, 1], labels=[0, 2], classes=4, mirror=(1, 0, 3, 2))
    assert nonzero_counts(order) == {(1, 0, 2): 0.5, (1, 1, 3): 0.5}


@pytest.mark.parametrize(
    ("pairs", "gap", "known"), [(9, 1, True), (8, 1, False), (99, BREAK, False)]
)
def test_an_order_is_known_from_three_close_pairs_for_each_label(pairs, gap, known):
    steps = np.arange(pairs + 1)
    assert learn(times=steps * gap, labels=steps % 3).known is known


def test_a_label_that_never_came_keeps_some_frequency():
    order = learn(times=[0, 1, 2, 2 + BREAK], labels=[0, 1, 1, 0])
    assert order.frequencies() == pytest.approx([2 / 6, 3 / 6, 1 / 6])


def test_what_follows_a_break_is_not_the_next_label_of_a_rally():
    order = learn(times=[0, 1, 1 + BREAK], labels=[0, 1, 2])
    after_0, after_1, _ = order.next_label()
    assert after_0 == pytest.approx([1 / 13, 11 / 13, 1 / 13])
    assert after_1 == pytest.approx([1 / 3, 1 / 3, 1 / 3])


def test_the_logarithms_of_the_gaps_are_spread_evenly_over_their_bins():
    counts = np.zeros((5, 2, 2))
    counts[1, 0, 1] = 1e6
    counts[3, 0, 1] = 1e6
    means, stds = LabelOrder(counts=counts.tolist()).log_gaps()

    gaps = np.append(np.geomspace(0.7, 1.3, 5000), np.geomspace(2.0, 3.21, 5000))
    assert means[0, 1] == pytest.approx(np.log(gaps).mean(), abs=1e-3)
    assert stds[0, 1] == pytest.approx(np.log(gaps).std(), abs=1e-3)


@pytest.mark.parametrize(
    ("videos", "gap", "expected"),
    [
        pytest.param("xxx", 1, [0, 1, 2], id="one rally"),
        pytest.param("xyz", 1, [0, 2, 2], id="three videos"),
        pytest.param("xxx", BREAK, [0, 2, 2], id="three rallies"),
    ],
)
def test_the_order_settles_a_doubtful_clip_only_within_a_rally(taking_turns, videos, gap, expected):
    clips = [(video, index * gap) for index, video in enumerate(videos)]
    doubtful = np.array([[0.98, 0.01, 0.01], [0.1, 0.4, 0.5], [0.01, 0.01, 0.98]])
    rescored = taking_turns.rescore(clips, doubtful)
    assert rescored.argmax(axis=1).tolist() == expected


def test_rescored_clips_come_back_in_the_order_given(taking_turns):
    clips = [("x", 1.0), ("x", 0.0)]
    probabilities = np.array([[0.1, 0.4, 0.5], [0.98, 0.01, 0.01]])
    rescored = taking_turns.rescore(clips, probabilities)
    assert rescored.argmax(axis=1).tolist() == [1, 0]


def test_a_lone_clip_keeps_its_probabilities_however_uneven_the_labels_are():
    order = learn(times=range(6), labels=[0, 0, 0, 0, 0, 1])
    probabilities = np.array([[0.2, 0.3, 0.5]])
    assert order.rescore([("x", 0.0)], probabilities) == pytest.approx(probabilities)
