"""Train the player filter for any view, and compare it with the filter for the side view.

    python tools/any_view_filter.py train DATA players-any-view.safetensors
    python tools/any_view_filter.py check DATA

DATA holds the dataset ``volleyball/``, the stills ``players/`` and the videos ``footage/``.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from gar.core.devices import pick_detector_dtype, pick_device
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.perception.detector import Detections, Detector
from gar.perception.hub import HubDetector
from gar.perception.players import Court
from gar.perception.settings import DetectorSettings
from gar.video.frames import nearest
from gar.video.read import open_source
from gar.volleyball.players.calibration import (
    ANY_VIEW,
    KEY_FRAMES,
    Still,
    calibrate,
    key_frames,
    precision_and_recall,
    read_stills,
    simulate_scenes,
)
from gar.volleyball.players.filter import (
    BUNDLED_ANY_VIEW,
    VIEWS,
    PlayerFilter,
    likely_players,
    load_any_view_filter,
    load_filter,
)

Detected = list[tuple[np.ndarray, Detections]]
"""Images, each with the people in it."""

Source = tuple[str, Detected, list[np.ndarray]]
"""A name, its images, and the boxes of each one's players if they are known."""

FRAMES_PER_VIDEO = 12

# Where the players' feet are in the end-line videos. These outlines are model-labelled.
ARENA = "0.29,0.44 0.40,0.40 0.74,0.40 0.75,0.46 0.81,0.52 1,0.71 1,1 0,1 0.18,0.64"
GYM = "0.37,0.39 0.62,0.39 0.69,0.53 0.81,0.78 0.20,0.78 0.30,0.53"
COURTS = {"end_line.mp4": ARENA, "end_line_gym_1.mp4": GYM, "end_line_gym_2.mp4": GYM}

app = typer.Typer(help=__doc__, add_completion=False)


@app.command()
def train(
    data: Path,
    out: Path,
    scenes: Annotated[int, typer.Option(min=1, help="Simulated scenes to train on.")] = 120_000,
) -> None:
    """Fit the filter as `gar calibrate` does, on scenes from all round the court."""
    settings = DetectorSettings()
    report = calibrate(data / "volleyball", data / "players", out, settings, scenes, ANY_VIEW)
    print(json.dumps(report, indent=2))


@app.command()
def check(data: Path, weights: Path = BUNDLED_ANY_VIEW) -> None:
    """Print both filters' mean probabilities of the views, and how well they pick the players."""
    filters = {"side view": load_filter(), "any view": load_any_view_filter(weights)}
    device = pick_device()
    detector = HubDetector(DetectorSettings(), device, pick_detector_dtype(device))
    dataset = open_dataset(data / "volleyball", DataSettings(boxes="key"), ActorSettings(frames=1))
    stills = [*read_stills(data / "players"), *key_frames(dataset, KEY_FRAMES)]

    sources = [*_venues(stills, detector), *_videos(data / "footage", detector)]
    for source, detected, players in sources:
        for name, player_filter in filters.items():
            print(f"{source}, {name}: {_scores(player_filter, detected, players)}")

    test_clips = [clip for clip in dataset.clips if clip.split == "test"]
    rng = np.random.default_rng(1)  # training uses 0
    scenes = simulate_scenes(test_clips, 3000, ANY_VIEW.make_scene, rng).tensors
    inputs = [scenes[name] for name in ("boxes", "odds", "present", "aspect")]
    with torch.no_grad():
        _, logits = filters["any view"](*inputs)
    confidence, view = logits.softmax(1).max(1)
    accuracy = (view == scenes["view"]).float().mean()
    scores = f"accuracy {accuracy:.3f}, mean confidence {confidence.mean():.3f}"
    print(f"simulated scenes, any view: {scores}")


def _venues(stills: list[Still], detector: Detector) -> Iterator[Source]:
    for venue in sorted({still.venue for still in stills}):
        chosen = [still for still in stills if still.venue == venue]
        images = [still.image() for still in chosen]
        detected = [(image, detector.detect(image)) for image in images]
        yield venue, detected, [still.players for still in chosen]


def _videos(folder: Path, detector: Detector) -> Iterator[Source]:
    for video in sorted(folder.glob("*.mp4")):
        source = open_source(video)
        times = (np.arange(FRAMES_PER_VIDEO) + 0.5) * source.duration / FRAMES_PER_VIDEO
        images = [frame.image for _, frame in nearest(source.frames(), times)]
        detected = [(image, detector.detect(image)) for image in images]

        players = []
        if video.name in COURTS:
            court = Court.parse(COURTS[video.name])
            for image, found in detected:
                height, width = image.shape[:2]
                players.append(found.boxes[court.holds(found.boxes, width, height)])
        yield video.name, detected, players


def _scores(player_filter: PlayerFilter, detected: Detected, players: list[np.ndarray]) -> str:
    views = []
    kept = []
    for image, found in detected:
        odds, view = player_filter.classify(image, found)
        views.append(view)
        kept.append(found.boxes[likely_players(odds)])

    scores = dict(zip(VIEWS, np.mean(views, axis=0), strict=True))
    if players:
        matches = precision_and_recall(list(zip(kept, players, strict=True)))
        scores["precision"] = matches["precision"]
        scores["recall"] = matches["recall"]
    return ", ".join(f"{name} {value:.2f}" for name, value in scores.items())


if __name__ == "__main__":
    app()
