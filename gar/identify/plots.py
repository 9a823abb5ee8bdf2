"""The plots of an identifiability experiment, and of a table of them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gar.core.plots import figure
from gar.identify.metrics import active_latents, mean_correlation
from gar.identify.series import Series

PALETTE = ListedColormap(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))  # ten hues, then their shades


def plot_scatter(path: Path, truth: Series, z: np.ndarray, title: str) -> None:
    """Plot each estimate in ``z [B, T, L]`` against each true latent, as the paper's Figure 4.

    Matched pairs are on the diagonal, where the missing samples are shown too. Each label gives the
    latent's index in its array.
    """
    assert truth.z is not None
    true = truth.z[truth.visible]
    found = z[truth.visible]
    active = active_latents(truth)
    _, true_order, found_order = mean_correlation(true, found, active)

    stride = len(true) // 1500 + 1
    true = true[::stride, true_order]
    active = active[::stride, true_order]
    found = found[::stride, found_order]

    count = min(len(true_order), 8)
    with figure(path, width=2 + 1.3 * count, height=1.5 + 1.3 * count) as canvas:
        canvas.suptitle(title)
        grid = canvas.subplots(count, count, squeeze=False)
        for (row, column), axes in np.ndenumerate(grid):
            x = true[:, column]
            y = found[:, row]
            on = active[:, column]
            colour = "tab:green" if row == column else "0.6"
            axes.plot(x[on], y[on], ".", markersize=1.5, color=colour, label="active")
            if row == column and not on.all():
                axes.plot(x[~on], y[~on], ".", markersize=1.5, color="tab:red", label="missing")
            axes.set(xticks=[], yticks=[])
        for index in range(count):
            grid[-1, index].set_xlabel(f"true z[{true_order[index]}]")
            grid[index, 0].set_ylabel(f"found z[{found_order[index]}]")
        if not active[:, 0].all():
            lines = grid[0, 0].get_lines()
            canvas.legend(
                handles=lines, loc="outside lower center", ncols=2, markerscale=8, frameon=False
            )


def plot_segmentation(path: Path, series: Series, regime: np.ndarray) -> None:
    """Plot the start of the first recordings over the colours of ``regime [B, T]``."""
    regime = regime[:4, :900]
    values = series.x[:4, :900, :5]
    count, steps, traces = values.shape
    with figure(path, width=12, height=0.8 + 1.7 * count) as canvas:
        panels = canvas.subplots(count, squeeze=False, sharex=True)[:, 0]
        for index, axes in enumerate(panels):
            axes.imshow(
                np.ma.masked_less(regime[index, None], 0) % PALETTE.N,
                aspect="auto",
                extent=(-0.5, steps - 0.5, -1, traces),
                cmap=PALETTE,
                vmin=0,
                vmax=PALETTE.N - 1,
                interpolation="nearest",
            )
            stacked = values[index] / 6 + np.arange(traces)  # six standard deviations apart
            axes.plot(stacked, color="black", linewidth=0.6)
            name = series.names[index] if series.names else f"sequence {index + 1}"
            axes.set(yticks=[], ylabel=name[:16])
        panels[-1].set_xlabel("step (the lines are observed values; white is a dropped step)")
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))

        shown = np.unique(regime[regime >= 0])
        key = [Patch(color=PALETTE(each % PALETTE.N), label=each) for each in shown]
        canvas.legend(handles=key, title="regime", loc="outside right center", frameon=False)


def plot_bars(path: Path, scores: Mapping[str, Mapping[str, float]]) -> None:
    """Plot the MCC ``scores[scenario][method]`` as groups of bars, as the paper's Figure 3."""
    bars: dict[str, list[tuple[float, float, float]]] = {}
    for group, scenario in enumerate(scores.values()):
        width = 0.85 / len(scenario)
        for slot, (method, mcc) in enumerate(scenario.items()):
            position = group + width * (slot - (len(scenario) - 1) / 2)
            bars.setdefault(method, []).append((position, mcc, width))

    with figure(path, width=3.5 + 1.5 * len(scores), height=4.5) as canvas:
        axes = canvas.add_subplot(ylabel="MCC (simulated data)", ylim=(0, 1))
        for index, method in enumerate(bars):
            positions, heights, widths = zip(*bars[method], strict=True)
            axes.bar(positions, heights, widths, label=method, color=PALETTE(index % PALETTE.N))
        axes.set_xticks(range(len(scores)), list(scores), rotation=20, ha="right")
        canvas.legend(loc="outside right center", frameon=False, fontsize="small")
