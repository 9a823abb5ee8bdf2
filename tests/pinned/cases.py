"""Results that release 0.1 gave, measured through its public interface alone.

``released.json`` holds what each function here returned with that release. Never regenerate it.
"""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

import gar
from gar.cli import main

RELEASED_MODEL = "bundled-boxes"

TINY = [
    "model.head={width: 8, depth: 1, heads: 2, members: 2}",
    "model.latent={size: 4, width: 8, prior_width: 2}",
    "train.latent={epochs: 2, batch: 6}",
    "train.classifier={epochs: 3, batch: 6}",
    "train.protocol=select",
    "train.jacobian_every=2",
    "runtime={tensorboard: false, workers: 0, device: cpu, precision: fp32}",
]
SMALL_BACKBONE = ["actors.frames=3", "actors.backbone={weights: random, size: [32, 32], stage: 1}"]
RUNS = {
    "volleyball-bundled": ["data.labels=original", "train.augment.hide=0.2"],
    "volleyball-boxes+caring": [],
    "volleyball-boxes+mlp-head": ["model.head.kind=mlp", "train.jacobian_exact=true"],
    "volleyball-crops": SMALL_BACKBONE,
    "volleyball-tracks": SMALL_BACKBONE,
}
EXPERIMENTS = ["interlatent", "leap", "intermittent", "nctrl-a", "nctrl-paper"]


def _run(*arguments):
    with suppress(SystemExit):
        main([str(argument) for argument in arguments])


def bundled_probabilities(folder, seed):
    """The released model's probabilities for players who drift at random and are sometimes lost."""
    frames, players = 11, 8 + 2 * seed
    random = np.random.default_rng(seed)
    corners = random.uniform((40, 120), (560, 230), (players, 2))
    sizes = random.uniform((25, 60), (45, 100), (players, 2))
    lines = []
    (folder / "frames").mkdir()
    for frame in range(1, frames + 1):
        Image.new("RGB", (640, 360)).save(folder / "frames" / f"{frame}.png")
        corners += random.normal(0, 3, corners.shape)
        for player in np.flatnonzero(random.random(players) > 0.15):
            box = ",".join(f"{value:.1f}" for value in (*corners[player], *sizes[player]))
            lines.append(f"{frame},{player + 1},{box}\n")
    (folder / "tracks.txt").write_text("".join(lines))
    prediction = gar.load(RELEASED_MODEL, device="cpu").predict(
        folder / "frames", tracks=folder / "tracks.txt"
    )
    return prediction.probabilities


def events_from_tracks(real_data):
    """The released model's events for a real rally's tracks."""
    folder = real_data / "faults" / "mot"
    prediction = gar.load(RELEASED_MODEL, device="cpu").predict(
        folder / "blank.mp4", tracks=folder / "clean.txt"
    )
    return [
        {
            **event.model_dump(exclude={"players", "player"}),
            "driver": event.players[0].id,
            "influence": event.players[0].influence,
        }
        for event in prediction.events
    ]


def training_losses(folder, simulated, preset):
    """Each epoch's losses in a short seeded run on simulated clips."""
    _run("train", preset, "--data", simulated, "--out", folder, *TINY, *RUNS[preset])
    lines = Path(folder, "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def identify_scores(folder, preset, *overrides):
    """The held-out loss and the MCC of a short seeded identifiability experiment."""
    brief = ["train={steps: 12, restarts: 1, lr: 0.002}", "process.sequences=200"]
    _run("identify", preset, *brief, *overrides, "--out", folder)
    result = json.loads(Path(folder, "result.json").read_text())
    return {"held_out_loss": result["chosen"]["held_out_loss"], "mcc": result["mcc"]}
