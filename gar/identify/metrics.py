"""How well latents, supports and regimes were recovered. Nothing here may steer training.

A model finds latents and regimes only up to their order, so each metric first matches the
estimates to the truth with the Hungarian algorithm.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata
from sklearn.metrics import f1_score

from gar.core.plots import figure
from gar.identify.series import Series

MIN_DEVIATION = 1e-30
"""The floor of a standard deviation, so that a constant estimate has a correlation of zero."""


@dataclass(frozen=True)
class Matching:
    """The best one-to-one assignment of estimated latents to true ones.

    Attributes:
        mcc: The mean absolute correlation of the pairs.
        true: The index of each pair's true latent, ``[pairs]``.
        estimated: The index of each pair's estimate, ``[pairs]``.
    """

    mcc: float
    true: np.ndarray
    estimated: np.ndarray


def _absolute_correlations(latent: np.ndarray, estimate: np.ndarray, ranks: bool) -> np.ndarray:
    """Return the absolute correlation of ``latent [S]`` with each column of ``estimate``."""
    columns = np.column_stack([latent, estimate]).astype(float)
    if ranks:
        columns = rankdata(columns, axis=0)
    deviation = columns.std(0).clip(min=MIN_DEVIATION)
    standardised = (columns - columns.mean(0)) / deviation
    products = standardised[:, 0] @ standardised[:, 1:]
    return np.abs(products) / len(columns)


def mean_correlation(
    truth: np.ndarray, estimate: np.ndarray, active: np.ndarray, ranks: bool = False
) -> Matching:
    """Compute the mean correlation coefficient (MCC) under the best assignment.

    Arguments:
        truth: The true latents, ``[S, N]``. One that is left without an estimate counts as zero.
        estimate: The estimated latents, ``[S, any number]``.
        active: The samples over which each true latent is scored, ``[S, N]``.
        ranks: Whether to take Spearman's correlation instead of Pearson's.
    """
    correlations = np.zeros((truth.shape[1], estimate.shape[1]))
    for latent, rows in enumerate(active.T):
        if rows.sum() > 1:
            true_values = truth[rows, latent]
            correlations[latent] = _absolute_correlations(true_values, estimate[rows], ranks)

    true, estimated = linear_sum_assignment(correlations, maximize=True)
    ever_active = active.any(0).sum()
    mcc = correlations[true, estimated].sum() / max(ever_active, 1)
    return Matching(float(mcc), true, estimated)


def match_regimes(truth: np.ndarray, estimate: np.ndarray) -> tuple[float, np.ndarray]:
    """Match estimated regime labels ``[S]`` to true ones ``[S]``.

    Returns:
        The accuracy under the best renaming, and the estimated regime for each true one, ``[R]``.
    """
    regimes = max(truth.max(), estimate.max()) + 1
    confusion = np.zeros((regimes, regimes))
    np.add.at(confusion, (truth, estimate), 1)
    true, estimated = linear_sum_assignment(confusion, maximize=True)
    accuracy = confusion[true, estimated].sum() / len(truth)
    return float(accuracy), estimated


def active_entries(series: Series) -> np.ndarray:
    """Return which true latents are active at a visible step, ``[B, T, N]``."""
    assert series.z is not None
    visible = np.broadcast_to(series.visible[..., None], series.z.shape)
    if series.support is None:
        return visible
    return visible & series.support


def _latent_metrics(truth: Series, inferred: dict[str, np.ndarray]) -> dict[str, float]:
    """Return both MCCs and, where both supports are known, the F1 of "missing"."""
    if truth.z is None:
        return {}
    visible = truth.visible
    true_z = truth.z[visible]
    estimated_z = inferred["z"][visible]
    active = active_entries(truth)[visible]

    pearson = mean_correlation(true_z, estimated_z, active)
    spearman = mean_correlation(true_z, estimated_z, active, ranks=True)
    metrics = {"mcc": pearson.mcc, "mcc_spearman": spearman.mcc}

    if truth.support is not None and "support" in inferred:
        true_missing = ~truth.support[visible][:, pearson.true]
        estimated_missing = ~inferred["support"][visible][:, pearson.estimated]
        f1 = f1_score(true_missing.ravel(), estimated_missing.ravel(), zero_division=1.0)
        metrics["support_f1"] = float(f1)
    return metrics


def _regime_metrics(truth: Series, inferred: dict[str, np.ndarray], lags: int) -> dict[str, float]:
    """Return the regimes' accuracy and, where the matrices match in size, their squared error."""
    if truth.regime is None or "regime" not in inferred:
        return {}
    scored = truth.visible.copy()
    scored[:, :lags] = False
    _, true_labels = np.unique(truth.regime[scored], return_inverse=True)
    accuracy, order = match_regimes(true_labels, inferred["regime"][scored])
    metrics = {"regime_accuracy": accuracy}

    if truth.transitions is None:
        return metrics
    estimated = inferred["transitions"]
    if truth.transitions.shape == estimated.shape == (len(order), len(order)):
        error = estimated[order][:, order] - truth.transitions
        metrics["transition_mse"] = float(np.square(error).mean())
    return metrics


def score(truth: Series, inferred: dict[str, np.ndarray], lags: int) -> dict[str, float]:
    """Compute every metric that the truth and the model both allow.

    Arguments:
        truth: The series, with whatever is known about it.
        inferred: The model's ``z``, and its ``support`` or its ``regime`` and ``transitions``.
        lags: The first step at which regimes are scored, since they act only on a whole past.
    """
    return _latent_metrics(truth, inferred) | _regime_metrics(truth, inferred, lags)


# The plots of an identifiability experiment. Their sizes are in inches.


PALETTE = ListedColormap(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))
"""The colours of regimes and of methods: ten hues, and then their light shades."""

MAX_POINTS = 1500
"""The most samples in one panel of the scatter grid."""

MAX_LATENTS = 8
"""The most rows and columns of the scatter grid."""

MAX_RECORDINGS = 4
"""The most recordings in a segmentation."""

MAX_STEPS = 900
"""The most steps of each recording in a segmentation."""

MAX_TRACES = 5
"""The most observed values drawn over a segmentation."""

TRACE_SPACING = 6
"""The distance between two traces, in standard deviations."""

MAX_NAME_LENGTH = 16
"""The most characters of a recording's name on an axis."""

BAR_GROUP_WIDTH = 0.85
"""The share of a scenario's space that its bars fill together."""


def _draw_points(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, label: str) -> None:
    axes.plot(x, y, ".", markersize=1.5, color=colour, label=label)


def _draw_pair(
    axes: Axes, true: np.ndarray, estimate: np.ndarray, active: np.ndarray, matched: bool
) -> None:
    """Draw one estimate against one true latent. A matched pair also shows its missing samples."""
    colour = "tab:green" if matched else "0.6"
    _draw_points(axes, true[active], estimate[active], colour, "active")
    if matched and not active.all():
        _draw_points(axes, true[~active], estimate[~active], "tab:red", "missing")
    axes.set(xticks=[], yticks=[])


def plot_scatter(path: Path, truth: Series, z: np.ndarray, title: str) -> None:
    """Plot each estimate in ``z [B, T, N]`` against each true latent, as the paper's Figure 4.

    Matched pairs are on the diagonal, and each label gives the latent's index in its array.
    """
    assert truth.z is not None
    true = truth.z[truth.visible]
    estimate = z[truth.visible]
    active = active_entries(truth)[truth.visible]
    matching = mean_correlation(true, estimate, active)

    stride = len(true) // MAX_POINTS + 1
    true = true[::stride, matching.true]
    active = active[::stride, matching.true]
    estimate = estimate[::stride, matching.estimated]

    count = min(len(matching.true), MAX_LATENTS)
    grid_size = 1.3 * count
    with figure(path, width=2 + grid_size, height=1.5 + grid_size) as canvas:
        canvas.suptitle(title)
        grid = canvas.subplots(count, count, squeeze=False)
        for (row, column), axes in np.ndenumerate(grid):
            matched = row == column
            _draw_pair(axes, true[:, column], estimate[:, row], active[:, column], matched)
        for index in range(count):
            grid[-1, index].set_xlabel(f"true z[{matching.true[index]}]")
            grid[index, 0].set_ylabel(f"found z[{matching.estimated[index]}]")
        if not active[:, 0].all():
            lines = grid[0, 0].get_lines()
            canvas.legend(
                handles=lines, loc="outside lower center", ncols=2, markerscale=8, frameon=False
            )


def _draw_recording(axes: Axes, values: np.ndarray, regime: np.ndarray) -> None:
    """Draw the traces of ``values [T, K]`` over the colours of ``regime [T]``."""
    steps, traces = values.shape
    colour_index = np.ma.masked_less(regime, 0) % PALETTE.N
    axes.imshow(
        colour_index[None],
        aspect="auto",
        extent=(-0.5, steps - 0.5, -1, traces),
        cmap=PALETTE,
        vmin=0,
        vmax=PALETTE.N - 1,
        interpolation="nearest",
    )
    stacked = values / TRACE_SPACING + np.arange(traces)
    axes.plot(stacked, color="black", linewidth=0.6)


def plot_segmentation(path: Path, series: Series, regime: np.ndarray) -> None:
    """Plot the start of the first recordings over the colours of ``regime [B, T]``."""
    count = min(len(regime), MAX_RECORDINGS)
    with figure(path, width=12, height=0.8 + 1.7 * count) as canvas:
        panels = canvas.subplots(count, squeeze=False, sharex=True)[:, 0]
        for index, axes in enumerate(panels):
            values = series.x[index, :MAX_STEPS, :MAX_TRACES]
            _draw_recording(axes, values, regime[index, :MAX_STEPS])
            name = series.names[index] if series.names else f"sequence {index + 1}"
            axes.set(yticks=[], ylabel=name[:MAX_NAME_LENGTH])
        panels[-1].set_xlabel("step (the lines are observed values; white is a dropped step)")
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))

        shown = np.unique(regime[:count, :MAX_STEPS])
        key = [Patch(color=PALETTE(each % PALETTE.N), label=each) for each in shown[shown >= 0]]
        canvas.legend(handles=key, title="regime", loc="outside right center", frameon=False)


def _draw_method(
    axes: Axes, scores: Mapping[str, Mapping[str, float]], method: str, colour: tuple[float, ...]
) -> None:
    """Draw a method's bar in each scenario that has it."""
    positions = []
    heights = []
    widths = []
    for group, scenario in enumerate(scores.values()):
        if method not in scenario:
            continue
        slot = list(scenario).index(method)
        offset = (slot + 0.5) / len(scenario) - 0.5
        positions.append(group + BAR_GROUP_WIDTH * offset)
        heights.append(scenario[method])
        widths.append(BAR_GROUP_WIDTH / len(scenario))
    axes.bar(positions, heights, widths, label=method, color=colour)


def plot_bars(path: Path, scores: Mapping[str, Mapping[str, float]]) -> None:
    """Plot the MCC ``scores[scenario][method]`` as groups of bars, as the paper's Figure 3."""
    methods = dict.fromkeys(method for scenario in scores.values() for method in scenario)
    with figure(path, width=3.5 + 1.5 * len(scores), height=4.5) as canvas:
        axes = canvas.add_subplot(ylabel="MCC (simulated data)", ylim=(0, 1))
        for index, method in enumerate(methods):
            _draw_method(axes, scores, method, PALETTE(index % PALETTE.N))
        axes.set_xticks(range(len(scores)), list(scores), rotation=20, ha="right")
        canvas.legend(loc="outside right center", frameon=False, fontsize="small")
