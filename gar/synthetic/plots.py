"""The plots of an identifiability experiment. Their sizes are in inches."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gar.core.plots import figure
from gar.synthetic.metrics import active_entries, mean_correlation
from gar.synthetic.series import Series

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
