"""How well latents, supports and regimes were recovered. Nothing here may steer training.

A model finds latents and regimes only up to their order, so each metric first matches the
estimates to the truth with the Hungarian algorithm.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata
from sklearn.metrics import f1_score

from gar.identify.series import Series


def score(truth: Series, inferred: dict[str, np.ndarray], lags: int) -> dict[str, float]:
    """Compute every metric that the truth and the result of ``Fitted.infer`` both allow."""
    metrics = {}
    visible = truth.visible
    if truth.z is not None:
        samples = (truth.z[visible], inferred["z"][visible], active_latents(truth))
        metrics["mcc"], true, estimated = mean_correlation(*samples)
        metrics["mcc_spearman"], _, _ = mean_correlation(*samples, ranks=True)
        if truth.support is not None and "support" in inferred:
            true_missing = ~truth.support[visible][:, true]
            estimated_missing = ~inferred["support"][visible][:, estimated]
            f1 = f1_score(true_missing.ravel(), estimated_missing.ravel(), zero_division=1.0)
            metrics["support_f1"] = float(f1)

    if truth.regime is not None and "regime" in inferred:
        scored = visible.copy()
        scored[:, :lags] = False  # a regime acts only on a whole past
        _, true_labels = np.unique(truth.regime[scored], return_inverse=True)
        metrics["regime_accuracy"], order = match_regimes(true_labels, inferred["regime"][scored])
        if truth.transitions is not None:
            transitions = inferred["transitions"]
            if truth.transitions.shape == transitions.shape == (len(order), len(order)):
                error = transitions[order][:, order] - truth.transitions
                metrics["transition_mse"] = float(np.square(error).mean())
    return metrics


def mean_correlation(
    truth: np.ndarray, estimate: np.ndarray, active: np.ndarray, ranks: bool = False
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the mean correlation coefficient (MCC), and the true and estimated index of each pair.

    Each latent of ``truth [S, N]`` is scored where it is ``active [S, N]``. One that is left
    without a column of ``estimate [S, L]`` counts as zero. With ``ranks``, the correlation is
    Spearman's instead of Pearson's.
    """
    correlations = np.zeros((truth.shape[1], estimate.shape[1]))
    for latent, rows in enumerate(active.T):
        if rows.sum() < 2:
            continue
        columns = np.column_stack([truth[rows, latent], estimate[rows]]).astype(float)
        if ranks:
            columns = rankdata(columns, axis=0)
        deviation = columns.std(0).clip(min=1e-30)  # a constant has a correlation of zero
        standardised = (columns - columns.mean(0)) / deviation
        correlations[latent] = np.abs(standardised[:, 0] @ standardised[:, 1:]) / len(columns)

    true, estimated = linear_sum_assignment(correlations, maximize=True)
    ever_active = active.any(0).sum()
    mcc = correlations[true, estimated].sum() / max(ever_active, 1)
    return float(mcc), true, estimated


def match_regimes(truth: np.ndarray, estimate: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the labels' accuracy under the best renaming, and each true regime's estimated one."""
    regimes = max(truth.max(), estimate.max()) + 1
    confusion = np.zeros((regimes, regimes))
    np.add.at(confusion, (truth, estimate), 1)
    true, estimated = linear_sum_assignment(confusion, maximize=True)
    return float(confusion[true, estimated].sum() / len(truth)), estimated


def active_latents(series: Series) -> np.ndarray:
    """Return which true latents are active at each visible step, ``[S, N]``."""
    assert series.z is not None
    support = np.ones(series.z.shape, bool) if series.support is None else series.support
    return support[series.visible]
