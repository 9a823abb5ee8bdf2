"""Measure what the scene costs, and whether hiding it in training helps, on real data.

    python tools/scene_study.py data/volleyball runs/scene

The actors are the real boxes of the key frames, and frozen features of the whole frame. Every model
trains on the train split and is scored on val. Finished runs are reused.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import default_collate

import gar
from gar.core.tables import markdown_table
from gar.datasets.volleyball import OFFICIAL_SPLIT
from gar.models.geometry import GEOMETRY_SIZE, describe_geometry
from gar.models.heads import AttentionHead

TRAIN_THEN_VAL = json.dumps({"train": OFFICIAL_SPLIT["train"], "test": OFFICIAL_SPLIT["val"]})
SETTINGS = [
    f"data.split={TRAIN_THEN_VAL}",
    "train.protocol=final",
    "model.latent.size=128",
    "train.latent.epochs=2",
    "train.classifier={epochs: 30, warmup: 0.17}",
    "train.augment.hide=0.2",
    "train.jacobian_every=8",
]


@gar.register_head("hiding-the-scene")
class HidingTheScene(AttentionHead):
    """Does to the last slot of ready-made features what ``train.augment.scene`` does to a scene."""

    def __init__(self, spec: gar.HeadSpec) -> None:
        super().__init__(spec)
        self.chance = float(str(spec.settings.options["chance"]))

    def forward(self, z: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        visible = visible.clone()
        if self.training:
            visible[:, :, -1] &= torch.rand(len(z), 1) >= self.chance
        return super().forward(z * visible[..., None], visible)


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


def main(volleyball: Path, out: Path, seeds: int = 3) -> None:
    actors = write_actors(volleyball, out / "players-and-scene.npz", with_scene=True)
    players = write_actors(volleyball, out / "players.npz", with_scene=False)

    def row(name: str, data: Path, changes: Sequence[str] = ()) -> list[str]:
        mcas = []
        for seed in range(seeds):
            overrides = [*SETTINGS, *changes, f"train.seed={seed}"]
            run = gar.train("features", data, out / name / f"seed{seed}", overrides, resume=True)
            mcas.append(gar.evaluate(run, data)["mca"])
        return [name, f"{np.mean(mcas):.1f} ± {np.std(mcas, ddof=1):.1f}"]

    rows = [row("always shown", actors), row("left out", players)]
    for chance in (0.5, 0.9):
        head = ["model.head.kind=hiding-the-scene", f"model.head.options.chance={chance}"]
        rows.append(row(f"hidden with chance {chance}", actors, head))
    print(markdown_table(["the scene is", "MCA on val, mean ± SD over seeds"], rows))


if __name__ == "__main__":
    typer.run(main)
