import numpy as np
import pytest

from gar.identify.metrics import match_regimes, mean_correlation, score
from gar.identify.series import Series

SHAPE = (4000, 3)
TRUTH = np.random.default_rng(0).normal(size=SHAPE)
ACTIVE = np.random.default_rng(1).random(SHAPE) > 0.3


def test_mcc_ignores_order_sign_scale_and_missing_entries():
    active_part = np.where(ACTIVE, TRUTH, 0)
    rescaled = active_part * [-2, 1, 5] + 7

    mcc, _, estimated = mean_correlation(TRUTH, rescaled[:, [2, 0, 1]], ACTIVE)

    assert mcc == pytest.approx(1)
    assert estimated.tolist() == [1, 2, 0]


def test_only_spearman_s_mcc_ignores_a_monotonic_bend():
    bent = TRUTH**5
    assert mean_correlation(TRUTH, bent, ACTIVE)[0] < 0.7
    assert mean_correlation(TRUTH, bent, ACTIVE, ranks=True)[0] > 0.999


def test_noise_has_an_mcc_near_zero():
    noise = np.random.default_rng(2).normal(size=SHAPE)
    assert mean_correlation(TRUTH, noise, ACTIVE)[0] < 0.06


def test_a_latent_without_an_estimate_counts_as_zero():
    assert mean_correlation(TRUTH, TRUTH[:, :2], ACTIVE)[0] == pytest.approx(2 / 3)


def test_regime_accuracy_takes_the_best_renaming():
    accuracy, order = match_regimes(np.array([0, 0, 1, 1, 2]), np.array([2, 2, 0, 1, 1]))
    assert accuracy == 0.8
    assert order.tolist() == [2, 0, 1]


def test_supports_are_compared_in_the_matched_order_and_missing_is_the_positive_class():
    truth = Series(x=TRUTH[None], z=TRUTH[None], support=ACTIVE[None])
    order = [2, 0, 1]
    z = truth.z[..., order]

    exact = score(truth, {"z": z, "support": truth.support[..., order]}, lags=1)
    never_missing = score(truth, {"z": z, "support": np.ones(z.shape, bool)}, lags=1)

    assert exact["support_f1"] == 1
    assert never_missing["support_f1"] == 0


def test_regimes_are_scored_after_the_lags_and_transitions_in_the_matched_order():
    truth = Series(
        x=np.zeros((1, 6, 1)),
        regime=np.array([[0, 0, 0, 0, 1, 1]]),
        transitions=np.array([[0.9, 0.1], [0.4, 0.6]]),
    )
    renamed_and_wrong_at_first = {
        "regime": np.array([[0, 0, 1, 1, 0, 0]]),
        "transitions": np.array([[0.6, 0.4], [0.1, 0.9]]),
    }

    metrics = score(truth, renamed_and_wrong_at_first, lags=2)

    assert metrics == {"regime_accuracy": 1, "transition_mse": 0}
