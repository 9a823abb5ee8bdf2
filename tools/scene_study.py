"""Leave out, one at a time, what the ``volleyball`` recipe adds and real tracks cannot test.

Every model trains on the train split and is scored on val. Finished runs are reused.

    python tools/recipe_ablations.py real data/volleyball runs/ablations
    python tools/recipe_ablations.py simulated data/simulated runs/simulated-ablations
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from torch.nn.functional import pad
from torch.utils.data import default_collate

import gar
from gar.core.tables import markdown_table
from gar.datasets.volleyball import OFFICIAL_SPLIT
from gar.models.geometry import GEOMETRY_SIZE, describe_geometry

app = typer.Typer(help=__doc__)

TRAIN_THEN_VAL = json.dumps({"train": OFFICIAL_SPLIT["train"], "test": OFFICIAL_SPLIT["val"]})
COMMON = [f"data.split={TRAIN_THEN_VAL}", "train.protocol=final"]

REAL_BASE = [
    "model.latent.size=128",
    "train.latent.epochs=2",
    "train.classifier={epochs: 30, warmup: 0.17}",
    "train.augment.hide=0.2",
    "train.jacobian_every=8",
]
REAL_CHANGES = {
    "32 latents": ["model.latent.size=32"],
    "no warm-up": ["train.classifier.warmup=0"],
    "10 epochs": ["train.classifier.epochs=10"],
}

# The ball and the boxes' places would tell the label by themselves, so only appearance is shown.
SIMULATED_BASE = [
    "data.boxes=annotated",
    "actors={ball: null, geometry: false, motion: false, frames: 1}",
    "actors.backbone={size: [180, 320], stage: -2, channels: 64}",
    "model.latent.size=32",
    "train.augment.frames=null",
    "train.latent.epochs=2",
    "train.classifier={epochs: 10, accumulate: 1}",
    "runtime.workers=0",
]
SIMULATED_CHANGES = {
    "fixed batch normalisation": ["actors.backbone.train_norms=false"],
    "2x1 cells": ["actors.backbone.grid=[2, 1]"],
    "no scene": ["actors.backbone.scene=false"],
}


def write_actors(volleyball: Path, path: Path, with_scene: bool) -> Path:
    """Write each key frame's players as ready-made features, with the scene as one more actor."""
    clips = gar.VolleyballDataset(volleyball, "all", frames=1, labels="corrected")
    batch = default_collate([clips[index] for index in range(len(clips))])
    features = describe_geometry(batch["boxes"], batch["visible"], batch["aspect"])
    visible = batch["visible"]

    if with_scene:
        stored = np.load(volleyball / "frame_features.npz")
        names = map("{}/{}".format, stored["video"], stored["clip"])
        by_name = dict(zip(names, stored["features"], strict=True))
        means = [by_name[name].astype(np.float32).mean(0) for name in clips.names]  # over frames
        scenes = torch.from_numpy(np.stack(means))[:, None, None]
        players = pad(features, (0, scenes.shape[-1]))
        features = torch.cat([players, pad(scenes, (GEOMETRY_SIZE, 0))], dim=2)
        visible = pad(visible, (0, 1), value=True)

    videos, keys = zip(*(name.split("/") for name in clips.names), strict=True)
    labels = np.array(clips.labels)[batch["label"]]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, features=features, visible=visible, label=labels, video=videos, clip=keys)
    return path


def val_mcas(config: str, data: Path, out: Path, changes: Sequence[str], seeds: int) -> np.ndarray:
    mcas = []
    for seed in range(seeds):
        overrides = [*COMMON, *changes, f"train.seed={seed}"]
        run = gar.train(config, data, out / f"seed{seed}", overrides, resume=True)
        mcas.append(gar.evaluate(run, data)["mca"])
    return np.array(mcas)


def table(results: Mapping[str, np.ndarray]) -> str:
    rows = [[name, f"{mca.mean():.1f} ± {mca.std(ddof=1):.1f}"] for name, mca in results.items()]
    return markdown_table(["model", "MCA on val, mean ± SD over seeds"], rows)


@app.command()
def real(volleyball: Path, out: Path, seeds: int = 3) -> None:
    """Use the real boxes of the key frames, and real features of the whole frame."""
    actors = write_actors(volleyball, out / "players-and-scene.npz", with_scene=True)
    players = write_actors(volleyball, out / "players.npz", with_scene=False)

    results = {"all": val_mcas("features", actors, out / "all", REAL_BASE, seeds)}
    results["no scene"] = val_mcas("features", players, out / "no scene", REAL_BASE, seeds)
    for name, changes in REAL_CHANGES.items():
        results[name] = val_mcas("features", actors, out / name, [*REAL_BASE, *changes], seeds)
    print(table(results))


@app.command()
def simulated(data: Path, out: Path, seeds: int = 3) -> None:
    """Fine-tune a small ``volleyball`` on simulated pixels."""
    results = {}
    for name, changes in {"all": [], **SIMULATED_CHANGES}.items():
        results[name] = val_mcas("volleyball", data, out / name, [*SIMULATED_BASE, *changes], seeds)
    print(table(results))


if __name__ == "__main__":
    app()
