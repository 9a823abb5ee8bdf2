"""Does an inferred support tell where a tracker wrongly calls a player visible?

The tracks are real, and the tracker's errors are simulated on them. The model is never told where
they are, and is scored on videos that it has not seen.

    python tools/support_study.py data/volleyball
"""

from pathlib import Path

import numpy as np
import torch
import typer
from occlusion_study import hidden_in_runs
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.utils.data import default_collate

import gar
from gar.core.noise import Noise
from gar.core.tables import markdown_table

WRONG_SHARE = 0.2
HELD_OUT_VIDEO = "10"


def frozen(boxes: Tensor, wrong: Tensor) -> Tensor:
    """The tracker keeps a lost player's box where it last was."""
    boxes = boxes.clone()
    for step in range(1, boxes.shape[1]):
        boxes[:, step] = torch.where(wrong[:, step, :, None], boxes[:, step - 1], boxes[:, step])
    return boxes


def switched(boxes: Tensor, wrong: Tensor) -> Tensor:
    """The tracker follows another player instead."""
    return torch.where(wrong[..., None], boxes.roll(1, dims=2), boxes)


ERRORS = {"a frozen box": frozen, "another player's box": switched}


def tracked_clips(data: Path) -> tuple[Tensor, Tensor, Tensor]:
    """Return the ``boxes`` and ``visible`` of the clips with tracks, and which are held out."""
    clips = gar.VolleyballDataset(data, "train", frames=10)
    batch = default_collate([clips[index] for index in range(len(clips))])
    has_tracks = batch["visible"].any(2).all(1)
    held_out = torch.tensor([name.startswith(f"{HELD_OUT_VIDEO}/") for name in clips.names])
    return batch["boxes"][has_tracks], batch["visible"][has_tracks], held_out[has_tracks]


def describe(boxes: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
    """Return each box with its movement, ``[B, T - 1, N, 8]``, and where both are known."""
    features = torch.cat([boxes[:, 1:], boxes.diff(dim=1)], dim=-1)
    known = visible[:, 1:] & visible[:, :-1]
    return (features - features[known].mean(0)) / features[known].std(0), known


def train(x: Tensor, visible: Tensor, steps: int = 1500, batch: int = 8) -> gar.InterLatent:
    size = x.shape[-1]
    model = gar.InterLatent(size, size, infer_support=True, hidden_dim=32, bends=0, kinds=1)
    model.start_from(x, visible)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=steps)
    for step in range(steps):
        rows = torch.randint(len(x), (batch,))
        loss = model.loss(x[rows], visible[rows], progress=step / steps)
        optimizer.zero_grad()
        loss.total.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=5)
        optimizer.step()
        schedule.step()
    return model


def areas(boxes: Tensor, visible: Tensor, held_out: Tensor, error: str, seed: int) -> list[float]:
    """Return the area under the ROC curve of the inferred support, and that of the box's speed."""
    torch.manual_seed(seed)
    wrong = hidden_in_runs(visible, WRONG_SHARE, 1 / 25, Noise((seed,)))  # at 25 steps a second
    wrong &= visible & visible.roll(1, dims=2)
    x, known = describe(ERRORS[error](boxes, wrong), visible)
    model = train(x[~held_out], known[~held_out])

    x = x[held_out]
    known = known[held_out]
    with torch.no_grad():
        inactive_share = 1 - model.support(x, known).mean(-1)
    stillness = -x[..., 4:].norm(dim=-1)
    truth = wrong[held_out, 1:][known]
    return [roc_auc_score(truth, score[known]) for score in (inactive_share, stillness)]


def main(data: Path, seeds: int = 3) -> None:
    boxes, visible, held_out = tracked_clips(data)
    print(f"{int((~held_out).sum())} clips to train on, and {int(held_out.sum())} held out")
    rows = []
    for error in ERRORS:
        by_seed = np.array([areas(boxes, visible, held_out, error, seed) for seed in range(seeds)])
        cells = [f"{each.mean():.2f} ± {each.std(ddof=1):.2f}" for each in by_seed.T]
        rows.append([error, *cells])
    print(markdown_table(["the tracker gives", "inferred support", "the box's stillness"], rows))


if __name__ == "__main__":
    typer.run(main)
