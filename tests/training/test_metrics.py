import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import beta, permutation_test

from gar.datasets.volleyball_labels import LABELS, MERGED_CLASSES
from gar.training.metrics import (
    accuracy,
    bootstrap_interval,
    calibration_error,
    paired_difference,
)


def score(truth, predicted):
    return accuracy(np.array(truth), np.array(predicted), LABELS, MERGED_CLASSES)


def test_accuracies_by_hand():
    scores = score(truth=[0, 0, 0, 1, 6], predicted=[0, 0, 2, 1, 2])
    assert scores["clips"] == 5
    assert scores["mca"] == pytest.approx(60)
    assert scores["mpca"] == pytest.approx(100 * (2 / 3 + 1) / 3)
    assert scores["merged_mca"] == pytest.approx(80)


def test_no_answer_is_wrong_for_every_class():
    scores = score(truth=range(8), predicted=[-1] * 8)
    assert scores["mca"] == scores["mpca"] == scores["merged_mca"] == 0


def test_each_interval_belongs_to_its_own_accuracy():
    scores = score(truth=[0, 0, 0, 1, 6] * 100, predicted=[0, 0, 2, 1, 2] * 100)
    for name in ("mca", "mpca", "merged_mca"):
        middle = np.mean(scores["intervals"][name])
        assert middle == pytest.approx(scores[name], abs=0.5)


def test_the_interval_near_95_on_the_test_split_is_about_a_point():
    scores = score(truth=[0] * 1337, predicted=[1] * 67 + [0] * 1270)
    assert scores["intervals"]["mca"] == pytest.approx((93.69, 96.04), abs=0.01)


def test_with_one_class_mpca_has_jeffreys_s_interval():
    scores = score(truth=[0] * 10, predicted=[0] * 8 + [1] * 2)
    expected = 100 * np.array(beta.interval(0.95, 8.5, 2.5))
    assert scores["intervals"]["mpca"] == pytest.approx(expected, abs=1)


def test_mpca_lies_within_its_interval_even_at_the_extremes():
    all_right = score(truth=[0, 1], predicted=[0, 1])
    assert all_right["intervals"]["mpca"][1] == 100

    all_wrong = score(truth=[0, 1], predicted=[1, 0])
    assert all_wrong["intervals"]["mpca"][0] == 0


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


def videos_of(count, clips):
    return np.repeat(np.arange(count), clips).astype(str).tolist()


def intervals(is_right, videos=()):
    truth = np.arange(len(is_right)) % 2
    predicted = np.where(is_right, truth, 1 - truth)
    return accuracy(truth, predicted, ["rise", "fall"], {}, videos)["intervals"]


@pytest.mark.parametrize("name", ["mca", "mpca", "merged_mca"])
def test_errors_that_gather_in_whole_videos_widen_the_interval(name):
    is_right = np.repeat([True] * 12 + [False] * 4, 80)
    assert intervals(is_right)[name] == pytest.approx((72.6, 77.3), abs=0.2)
    assert intervals(is_right, videos_of(16, 80))[name] == pytest.approx((50, 93.75))


@pytest.mark.parametrize("videos", [1, 4, 40])
def test_videos_that_agree_leave_the_interval_of_independent_clips(videos):
    is_right = np.ones(40, bool)
    assert intervals(is_right, videos_of(videos, 40 // videos)) == intervals(is_right)


def test_mpca_is_resampled_as_a_mean_over_the_classes_that_are_drawn():
    classes = np.array([0, 0, 0, 1] * 3 + [0] * 4)
    assert bootstrap_interval(classes == 0, videos_of(4, 4), classes) == (0.5, 1)


def test_the_interval_holds_the_truth_when_videos_differ():
    random = np.random.default_rng(0)
    videos = videos_of(16, 80)
    held = []
    for _ in range(100):
        chances = expit(random.normal(size=16)).repeat(80)  # their mean is one half
        low, high = bootstrap_interval(random.random(len(videos)) < chances, videos)
        held.append(low <= 0.5 <= high)
    assert 0.9 <= np.mean(held) < 1


@pytest.mark.parametrize(("count", "tolerance"), [(8, 1e-9), (17, 0.02)])
def test_p_is_that_of_scipy_s_test_on_the_videos_totals(count, tolerance):
    gains = np.random.default_rng(1).choice([-1, 0, 1], count * 10, p=[0.2, 0.5, 0.3])
    totals = gains.reshape(count, 10).sum(1)
    expected = permutation_test(
        (totals,), np.sum, permutation_type="samples", n_resamples=20_000, random_state=0
    )
    result = paired_difference(gains, videos_of(count, 10))
    assert result.difference == gains.mean()
    assert result.p == pytest.approx(expected.pvalue, abs=tolerance)


def test_the_interval_ends_where_p_passes_five_percent():
    gains = np.random.default_rng(0).normal(size=55)
    videos = np.repeat(np.arange(10), np.arange(1, 11)).astype(str).tolist()
    low, high = paired_difference(gains, videos).interval
    for end, outward in ((low, -1e-6), (high, 1e-6)):
        assert paired_difference(gains - (end + outward), videos).p <= 0.05
        assert paired_difference(gains - (end - outward), videos).p > 0.05


def test_a_large_lead_in_one_video_alone_shows_nothing():
    gains = np.repeat([1] + [0] * 15, 80)
    result = paired_difference(gains, videos_of(16, 80))
    assert result.p == 1
    assert result.interval[0] == 0
