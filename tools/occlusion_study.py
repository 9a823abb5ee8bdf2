"""Compare methods on real tracks with the ball, with actors hidden as real occlusion hides them.

Each video that has both tracks and a ball is held out in turn, and every method trains on the rest
of the train split. Finished runs and their scores are reused.

    python tools/occlusion_study.py data/volleyball runs/occlusion --seeds 5
"""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor

import gar
from gar.core.noise import Noise
from gar.core.tables import markdown_table
from gar.datasets.volleyball import OFFICIAL_SPLIT
from gar.models.features import Batch
from gar.models.recogniser import Recogniser
from gar.models.store import load_model
from gar.training.evaluate import read_split

BASE = "volleyball-occlusion"
HELD_OUT_VIDEOS = (7, 10)
HIDDEN_SHARES = (0.0, 0.3, 0.5)
DRAWS = 10
MEAN_RUN = 0.34  # seconds; in the dataset's tracks, a player stays lost for so long on average

UNHIDDEN = ["train.augment.hide=0", "train.augment.ball={hide: 0, one_flight: 0, gap: 0}"]
NO_PHASE_1 = "train.classifier.epochs=44"  # it gets the four epochs of phase 1 as well

# Each method's config, followed by its overrides.
METHODS = {
    "InterLatent": [BASE],
    "attention": [f"{BASE}+attention", NO_PHASE_1],
    "TDRL": [f"{BASE}+tdrl"],
    "CaRiNG": [f"{BASE}+caring"],
    "carry": [f"{BASE}+carry"],
    "joint": [f"{BASE}+joint"],
    "motion": [BASE, "actors.motion=true"],
    "random-steps": [BASE, "train.augment.frames=3"],
    "no-ball": [BASE, "actors.ball=null"],
    "unhidden-InterLatent": [BASE, *UNHIDDEN],
    "unhidden-attention": [f"{BASE}+attention", NO_PHASE_1, *UNHIDDEN],
}


def hidden_in_runs(like: Tensor, share: float, step_seconds: float, noise: Noise) -> Tensor:
    """Return which of ``like [B, T, N]`` a Markov chain hides, ``share`` of them at every step."""
    forgetting = 1 - np.exp(-step_seconds / (MEAN_RUN * (1 - share)))
    is_drawn_anew = noise.uniform(like) < forgetting
    hidden = noise.uniform(like) < share
    for step in range(1, like.shape[1]):
        hidden[:, step] = torch.where(is_drawn_anew[:, step], hidden[:, step], hidden[:, step - 1])
    return hidden


def occluded(model: Recogniser, batch: Batch, share: float, draw: int) -> Batch:
    """Hide the players and the ball. Every model meets the same occlusion in the same draw."""
    actors = model.info.actors
    noise = Noise((draw,))
    visible = batch["visible"]
    changed = dict(batch)
    changed["visible"] = visible & ~hidden_in_runs(visible, share, actors.step_seconds, noise)
    if actors.ball is not None:
        hidden = hidden_in_runs(batch["ball"][..., :1], share, 1 / actors.ball.fps, noise)
        changed["ball"] = batch["ball"].masked_fill(hidden, torch.nan)
    return changed


@torch.no_grad()
def share_right(model: Recogniser, data: Path) -> np.ndarray:
    """Return how often each held-out clip gets the right label, ``[hidden shares, clips]``."""
    clips = read_split(model, data, "test", ["runtime.device=cpu"]).data
    batch = clips.batch(np.arange(len(clips)))
    is_right = np.zeros((len(HIDDEN_SHARES), DRAWS, len(clips)))
    for row, share in enumerate(HIDDEN_SHARES):
        for draw in range(DRAWS):
            predicted = model.probabilities(occluded(model, batch, share, draw)).argmax(1)
            is_right[row, draw] = predicted == batch["label"]
    return is_right.mean(1)


def measure(method: str, seed: int, video: int, data: Path, out: Path) -> np.ndarray:
    """Train without ``video``, and return ``share_right`` on it."""
    config, *overrides = METHODS[method]
    others = [each for each in OFFICIAL_SPLIT["train"] if each != video]
    overrides += [f"train.seed={seed}", f"data.split={{train: {others}, test: [{video}]}}"]
    folder = out / method / f"seed{seed}-video{video}"
    run = gar.train(config, data, folder, overrides, resume=True)

    scores = folder / "occluded.json"
    if run.fresh or not scores.exists():
        scores.write_text(json.dumps(share_right(load_model(run), data).tolist()))
    return np.array(json.loads(scores.read_text()))


def paired_interval(gains: np.ndarray, draws: int = 10_000) -> tuple[float, float]:
    """Return a 95% interval for the mean of ``gains [seeds, clips]``, by resampling both."""
    random = np.random.default_rng(0)
    seeds, clips = gains.shape
    seed_weights = random.multinomial(seeds, np.full(seeds, 1 / seeds), draws) / seeds
    clip_weights = random.multinomial(clips, np.full(clips, 1 / clips), draws) / clips
    means = ((seed_weights @ gains) * clip_weights).sum(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def table(results: dict[str, np.ndarray]) -> str:
    """Compare the first method with the others, from percentages ``[seeds, shares, clips]``."""
    reference = next(iter(results.values()))
    header = ["method"]
    for share in HIDDEN_SHARES:
        header += [f"MCA, {share:.0%} hidden", "the first row's lead"]

    rows = []
    for method, scores in results.items():
        row = [method]
        for column in range(len(HIDDEN_SHARES)):
            by_seed = scores[:, column].mean(1)
            gains = reference[:, column] - scores[:, column]
            low, high = paired_interval(gains)
            row.append(f"{by_seed.mean():.1f} ± {by_seed.std(ddof=1):.1f}")
            lead = f"{gains.mean():.1f} ({low:.1f} to {high:.1f})"
            row.append("" if scores is reference else lead)
        rows.append(row)
    return markdown_table(header, rows)


def main(
    data: Path,
    out: Path,
    methods: Annotated[
        list[str] | None, typer.Argument(help=f"The default is all: {', '.join(METHODS)}.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=2)] = 5,
) -> None:
    """Print each method's MCA, and the first method's lead over it."""
    unknown = set(methods or []) - set(METHODS)
    if unknown:
        raise typer.BadParameter(f"there is no method {min(unknown)}")

    results = {}
    for method in methods or METHODS:
        by_seed = []
        for seed in range(seeds):
            by_video = [measure(method, seed, video, data, out) for video in HELD_OUT_VIDEOS]
            by_seed.append(np.concatenate(by_video, axis=1))
        results[method] = 100 * np.stack(by_seed)
    print(table(results))


if __name__ == "__main__":
    typer.run(main)
