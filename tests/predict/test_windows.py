"""A window that is cut from a video must be the clip that training and testing would read."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch

import gar as api
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.features import collate
from gar.models.settings import ActorSettings
from gar.models.store import load_model, save_model
from gar.training.evaluate import read_split
from gar.volleyball.simulator.drawing import HEIGHT, WIDTH
from tests.support import SMALL_BACKBONE, TINY

WINDOW = ["actors.frames=3", "actors.stride=2", "runtime.precision=fp32"]
"""It spans five of a clip's eleven frames, so a window that is a step off is still in the clip."""

PRESETS = {
    "volleyball-boxes": [*TINY, *WINDOW],
    "volleyball-crops": [*TINY, *SMALL_BACKBONE, *WINDOW],
    "volleyball-tracks": [*TINY, *SMALL_BACKBONE, *WINDOW],
}

TOLERANCE = 2e-4
"""gar test writes each probability with four decimals."""

CLEARLY_DIFFERENT = 10 * TOLERANCE


def sensitive_model(preset, data):
    """Train briefly, and then shake the head, whose weights for motion start at zero."""
    run = api.train(preset, data, "run", PRESETS[preset])
    model = load_model(run)
    for weights in model.heads.parameters():
        weights.data += 0.8 * torch.randn_like(weights)
    if model.describer.backbone is not None:  # only a test gives such a model the mirror image
        model.info = model.info.model_copy(update={"mirror": None})
    save_model(model, run.model)
    return run.model


def write_tracks_of_clip(data, name):
    """Write the annotated boxes of all the clip's frames as a MOT file."""
    clips = open_dataset(data, DataSettings(), ActorSettings(frames=11)).clips
    tracks = next(clip.tracks for clip in clips if clip.name == name)
    pixels = (tracks.boxes * [WIDTH, HEIGHT, WIDTH, HEIGHT]).round()

    lines = []
    for step, actor in np.argwhere(tracks.visible):
        left, top, right, bottom = pixels[step, actor]
        lines.append(f"{step + 1},{actor},{left},{top},{right - left},{bottom - top}\n")
    path = Path("mot.txt")
    path.write_text("".join(lines))
    return path


def mistaken_versions(clip):
    """The batch of one clip, as each mistake in cutting a window would leave it."""
    over_time = clip.keys() & {"boxes", "visible", "appearance"}
    mistakes = {
        "time reversed": {name: clip[name].flip(1) for name in over_time},
        "a step late": {name: clip[name].roll(-1, dims=1) for name in over_time},
    }
    if "appearance" in clip:
        mistakes["a neighbour's appearance"] = {"appearance": clip["appearance"].roll(1, dims=2)}
    return {mistake: clip | changes for mistake, changes in mistakes.items()}


@torch.no_grad()
def assert_that_mistakes_would_show(model, data):
    """Check that the model, on the first test clip, is not blind to what is being tested."""
    clip = collate([read_split(model, data, overrides=["runtime.precision=fp32"]).data[0]])
    right = model.probabilities(clip)
    for mistake, mistaken in mistaken_versions(clip).items():
        difference = (model.probabilities(mistaken) - right).abs().max()
        assert difference > CLEARLY_DIFFERENT, mistake


@pytest.mark.parametrize("preset", PRESETS)
def test_prediction_and_testing_share_one_path(simulated, preset):
    model = sensitive_model(preset, simulated)
    assert_that_mistakes_would_show(load_model(model), simulated)
    predictor = api.load(model, device="cpu", precision="fp32")

    api.evaluate(model, simulated, ["runtime={device: cpu, precision: fp32}"], out="test")
    with Path("test/predictions.csv").open() as file:
        row = next(csv.DictReader(file))
    tested = {label: float(row[label]) for label in predictor.labels}

    frames = simulated / "videos" / row["clip"]
    tracks = write_tracks_of_clip(simulated, row["clip"])
    predicted = predictor.predict(frames, tracks=tracks).probabilities

    assert predicted == pytest.approx(tested, abs=TOLERANCE)
