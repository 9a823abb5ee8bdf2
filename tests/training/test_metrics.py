import numpy as np
import pytest
from scipy.stats import beta

from gar.datasets.volleyball_labels import LABELS, MERGED_CLASSES
from gar.training.metrics import accuracy, calibration_error, confusion


def score(truth, predicted):
    return accuracy(np.array(truth), np.array(predicted), LABELS, MERGED_CLASSES)


def test_accuracies_by_hand():
    scores = score(truth=[0, 0, 0, 1, 6], predicted=[0, 0, 2, 1, 2])
    assert scores.clips == 5
    assert scores.mca == pytest.approx(60)
    assert scores.mpca == pytest.approx(100 * (2 / 3 + 1) / 3)
    assert scores.merged_mca == pytest.approx(80)


def test_each_interval_belongs_to_its_own_accuracy():
    scores = score(truth=[0, 0, 0, 1, 6] * 100, predicted=[0, 0, 2, 1, 2] * 100)
    for name in ("mca", "mpca", "merged_mca"):
        middle = np.mean(scores.intervals[name])
        assert middle == pytest.approx(getattr(scores, name), abs=0.5)


def test_the_interval_near_95_on_the_test_split_is_about_a_point():
    scores = score(truth=[0] * 1337, predicted=[1] * 67 + [0] * 1270)
    assert scores.intervals["mca"] == pytest.approx((93.69, 96.04), abs=0.01)


def test_with_one_class_mpca_has_jeffreys_s_interval():
    scores = score(truth=[0] * 10, predicted=[0] * 8 + [1] * 2)
    expected = 100 * np.array(beta.interval(0.95, 8.5, 2.5))
    assert scores.intervals["mpca"] == pytest.approx(expected, abs=1)


def test_mpca_lies_within_its_interval_even_at_the_extremes():
    all_right = score(truth=[0, 1], predicted=[0, 1])
    assert all_right.intervals["mpca"][1] == 100

    all_wrong = score(truth=[0, 1], predicted=[1, 0])
    assert all_wrong.intervals["mpca"][0] == 0


def test_the_confusion_matrix_has_a_row_for_every_true_class():
    counts = confusion(np.array([0, 0, 2]), np.array([2, 2, 2]), classes=3)
    assert counts.tolist() == [[0, 0, 2], [0, 0, 0], [0, 0, 1]]


def test_calibration_error_by_hand():
    probabilities = np.array([[0.95, 0.05]] * 4)
    assert calibration_error(np.array([0, 0, 0, 1]), probabilities) == pytest.approx(20)


def test_too_much_confidence_in_one_bin_does_not_cancel_too_little_in_another():
    probabilities = np.array([[0.75, 0.25], [0.65, 0.35]])
    error = calibration_error(np.array([1, 0]), probabilities)
    assert error == pytest.approx((75 + 35) / 2)


def test_certainty_shares_the_last_bin():
    probabilities = np.array([[1.0, 0.0], [0.92, 0.08]])
    error = calibration_error(np.array([1, 0]), probabilities)
    assert error == pytest.approx(96 - 50)
