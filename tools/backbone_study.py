"""Choose how a backbone is fine-tuned, on real crops of players who are labelled with an action.

    python tools/backbone_study.py data/actions

The folder has numbered stills of one match, each with a YOLO text file. Neighbouring numbers are
neighbouring frames, so every fourth run of 70 stills is held out.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gar.core.devices import pick_dtype
from gar.core.tables import markdown_table
from gar.models.backbone import Backbone, clip_pixels
from gar.models.settings import BackboneSettings
from gar.perception.tracks import Tracks
from gar.training.config import Schedule
from gar.video.images import list_images, read_image

STEPS = 130
BATCH = 32
CROPS = BackboneSettings(mode="crop", size=(128, 64))

# The weights, their rate, and where batch normalisation takes its statistics from.
SETTINGS = [
    ("a1_in1k", 1e-4, "each batch"),
    ("a1_in1k", 1e-4, "ImageNet"),
    ("a1_in1k", 1e-3, "ImageNet"),
    ("tv_in1k", 1e-4, "each batch"),
    ("tv_in1k", 1e-4, "ImageNet"),
    ("tv_in1k", 3e-4, "ImageNet"),
    ("tv_in1k", 1e-4, "the crops, once"),
]


def read_crops(folder: Path) -> tuple[Tensor, Tensor, Tensor]:
    """Return the crops ``[P, H, W, 3]``, their actions, and which of them are held out."""
    crops, actions, held_out = [], [], []
    for number, path in enumerate(list_images(folder)):
        words = path.with_suffix(".txt").read_text().split()
        classes, centres, sizes = np.hsplit(np.array(words, float).reshape(-1, 5), [1, 3])
        if len(classes):
            tracks = Tracks.on_key_frame(np.hstack([centres - sizes / 2, centres + sizes / 2]), 1)
            crops.append(clip_pixels(CROPS, [read_image(path)], tracks)[0])
            actions += classes[:, 0].astype(int).tolist()
            held_out += [number // 70 % 4 == 3] * len(classes)
    return torch.from_numpy(np.concatenate(crops)), torch.tensor(actions), torch.tensor(held_out)


def accuracy(
    data: tuple[Tensor, Tensor, Tensor], weights: str, rate: float, norms: str, seed: int
) -> float:
    crops, actions, held_out = data
    torch.manual_seed(seed)
    backbone = Backbone(CROPS.model_copy(update={"name": f"resnet18.{weights}"}))
    backbone.load_pretrained()
    dtype = pick_dtype(torch.device("cpu"))

    def describe(pixels: Tensor) -> Tensor:
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            return backbone(pixels, torch.zeros(0), torch.ones(len(pixels), dtype=torch.bool))

    # As in gar train, the features are standardised by those that the backbone starts with.
    (learned,) = (~held_out).nonzero().T
    sample = crops[learned[torch.randperm(len(learned))[:128]]]
    with torch.no_grad():
        if norms == "the crops, once":
            for norm in backbone.modules():
                if isinstance(norm, nn.BatchNorm2d):
                    norm.momentum = 1.0
            backbone.network.train()
            describe(sample)
            backbone.network.eval()
        features = describe(sample)
    centre, spread = features.mean(0), 4 * (features.std(0) + 0.1 * features.std(0).mean())
    head = nn.Linear(backbone.size, int(actions.max()) + 1)

    optimizer = torch.optim.AdamW(backbone.parameters(), rate, weight_decay=0.05, foreach=True)
    optimizer.add_param_group({"params": head.parameters(), "lr": 1e-3})
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: Schedule().rate(at, STEPS))
    backbone.network.train(norms == "each batch")
    for _ in range(STEPS):
        batch = learned[torch.randint(len(learned), [BATCH])]
        is_flipped = torch.rand(BATCH, 1, 1, 1) < 0.5
        pixels = torch.where(is_flipped, crops[batch].flip(2), crops[batch])
        cross_entropy(head((describe(pixels) - centre) / spread), actions[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()

    backbone.network.eval()
    with torch.no_grad():
        predicted = head((describe(crops[held_out]) - centre) / spread).argmax(1)
    return 100 * (predicted == actions[held_out]).float().mean().item()


if __name__ == "__main__":
    data = read_crops(Path(sys.argv[1]))
    rows = []
    for weights, rate, norms in SETTINGS:
        scores = np.array([accuracy(data, weights, rate, norms, seed) for seed in range(3)])
        rows.append(
            [weights, f"{rate:g}", norms, f"{scores.mean():.1f} ± {scores.std(ddof=1):.1f}"]
        )
        print(*rows[-1], file=sys.stderr)
    print(markdown_table(["weights", "rate", "statistics", f"of {data[2].sum()} crops"], rows))
