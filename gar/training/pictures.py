"""The pictures of ``gar explain``: one clip, as in the paper's Figure 5, and the Jacobians."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Rectangle

from gar.core.arrays import nearest_index
from gar.core.plots import figure
from gar.datasets.clips import Clip
from gar.models.features import Batch
from gar.models.jacobians import NEAR_ZERO, sparsity
from gar.models.recogniser import Recogniser

MISSING = "gold"  # as in the paper
SEEN = "#3f6f9f"
MATTERS = colormaps["cool"]

ROWS_OF = {"decoder": "feature", "transition": "latent at the next step", "classifier": ""}


@torch.no_grad()
def draw_clip(
    path: Path, model: Recogniser, clip: Clip, batch: Batch, facts: Mapping[str, Any], prefix: str
) -> None:
    """Draw up to three steps of the one clip in ``batch``, and under them every actor's part."""
    settings = model.info.actors
    visible = model.describer(batch).visible[0].cpu().numpy()  # [T, slots]
    influence = np.array(facts["influence"])
    colours = MATTERS(influence / max(influence[: settings.count].max(), 1e-12))

    key = settings.frames // 2
    (occupied,) = visible[:, : settings.count].any(1).nonzero()
    steps = sorted({key, *occupied[:1].tolist(), *occupied[-1:].tolist()})
    if "boxes" not in batch or not len(occupied):
        steps = []
    images = clip.footage.read_steps(steps) if clip.footage and steps else [None] * len(steps)

    with figure(path, 13, 5.6 if steps else 3) as canvas:
        answer = "true: {label}    predicted: {predicted} ({confidence:.0%})".format(**facts)
        colour = "darkgreen" if facts["label"] == facts["predicted"] else "firebrick"
        canvas.suptitle(f"{prefix}clip {facts['clip']}    {answer}", color=colour)
        canvas.set_layout_engine("none")  # which would take most of the time
        below = {"top": 0.42, "bottom": 0.09} if steps else {"top": 0.8, "bottom": 0.16}
        above = canvas.add_gridspec(
            1, len(steps) or 1, left=0.01, right=0.99, bottom=0.5, wspace=0.02
        )

        for column, (step, image) in enumerate(zip(steps, images, strict=True)):
            title = "key frame" if step == key else f"{settings.offset_seconds[step]:+.2f} s"
            axes = canvas.add_subplot(above[column], title=title)
            _draw_step(axes, image, batch, step, colours)

        # A person's slot that is empty throughout is left out.
        names = {slot: str(slot) for slot in range(settings.count) if visible[:, slot].any()}
        others = ["ball"] * (settings.ball is not None) + ["scene"] * settings.has_scene
        names = names | dict(enumerate(others, start=settings.count)) or {0: "0"}
        slots = list(names)

        left, right = canvas.subplots(1, 2, gridspec_kw={"left": 0.05, "right": 0.99, **below})
        left.set(title="who is missing (yellow)", xlabel="actor", ylabel="step")
        shades = ListedColormap([MISSING, SEEN])
        left.pcolor(visible[:, slots], cmap=shades, vmin=0, vmax=1, ec="white", lw=1)
        left.set_xticks(np.arange(len(slots)) + 0.5, names.values())
        left.set_yticks([key + 0.5], ["key"])
        left.invert_yaxis()
        right.set(title="who matters", xlabel="actor", ylabel="influence (%)")
        right.bar(list(names.values()), 100 * influence[slots], color=colours[slots])


def _draw_step(
    axes: Axes, image: np.ndarray | None, batch: Batch, step: int, colours: np.ndarray
) -> None:
    """Box each person by their influence. One who is missing is where they were seen nearest."""
    dimmed = np.full((1, 1, 3), 45, np.uint8) if image is None else image // 3 * 2
    axes.imshow(dimmed, extent=(0, 1, 1, 0), aspect=1 / float(batch["aspect"]))

    boxes = batch["boxes"][0].cpu().numpy()
    visible = batch["visible"][0].cpu().numpy()
    for slot in np.flatnonzero(visible.any(0)).tolist():
        (seen,) = visible[:, slot].nonzero()
        left, top, right, bottom = boxes[seen[nearest_index(seen, np.array([step]))[0]], slot]
        colour, style = (colours[slot], "-") if visible[step, slot] else (MISSING, "--")
        size = (right - left, bottom - top)
        axes.add_patch(Rectangle((left, top), *size, fill=False, ec=colour, ls=style, lw=1.6))
        axes.text(left, top, str(slot), color=colour, size=8, va="bottom", clip_on=True)
    if "ball" in batch:
        axes.plot(*batch["ball"][0].cpu().numpy().T, ".", color="white", ms=3)

    # Only the part with the people is shown, and the air above them.
    left, top = (boxes[visible][:, :2].min(0) - (0.03, 0.2)).clip(min=0)
    right, bottom = (boxes[visible][:, 2:].max(0) + 0.03).clip(max=1)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


def draw_jacobians(path: Path, matrices: Mapping[str, np.ndarray], labels: Sequence[str]) -> None:
    """Draw each as a share of its largest entry. What counts as zero is white."""
    shades = colormaps["Blues"].with_extremes(under="white", bad="white")
    with figure(path, 1 + 4 * len(matrices), 4.2) as canvas:
        panels = canvas.subplots(1, len(matrices), squeeze=False)[0]
        for axes, (name, matrix) in zip(panels, matrices.items(), strict=True):
            shares = matrix / max(matrix.max(), 1e-30)
            scale = LogNorm(NEAR_ZERO, 1)
            heat = axes.imshow(shares, shades, scale, aspect="auto", interpolation="nearest")
            title = f"{name}: {sparsity(matrix):.0%} near zero"
            axes.set(title=title, xlabel="latent", ylabel=ROWS_OF[name])
            axes.locator_params(integer=True)
            if name == "classifier" and len(labels) <= 30:
                axes.set_yticks(range(len(labels)), labels)
        canvas.colorbar(heat, ax=panels, format="%g", label="mean size, as a share of the largest")
