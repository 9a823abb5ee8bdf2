"""The two recipes for the Volleyball benchmark learn what they are shown, in every layer."""

import functools

import numpy as np
import pytest
import torch

import gar
from gar.datasets import clips as footage
from gar.datasets.loader import ClipDataset
from gar.models.store import load_model
from gar.training.config import load_train_config
from gar.training.evaluate import read_split
from gar.training.setup import TrainSetup
from tests.support import SMALL_BACKBONE, TINY, BlobDetector, moving_blobs
from tests.training.runs import real_clips_with_frames

SEVEN_CLIPS = [
    "data={boxes: tracked, split: {train: [7, 10, 39, 41]}}",
    "actors.frames=2",
    "actors.backbone={weights: random, size: [72, 128], stage: 2}",
    "model.latent={size: 16, width: 64}",
    "train.latent.epochs=2",
    "train.classifier={epochs: 80, accumulate: 1, lr: 1.0e-3}",
    "train.augment={flip: true, scene: 0.5}",  # or so short a run would hardly meet the scene
    "runtime={workers: 0, device: cpu, precision: fp32, tensorboard: false}",
]


@pytest.mark.parametrize("recipe", ["volleyball", "volleyball-paper"])
def test_a_recipe_fits_the_real_clips_and_their_mirror_images(real, recipe, monkeypatch):
    monkeypatch.setattr(footage, "read_image", functools.cache(footage.read_image))  # for speed
    data = real_clips_with_frames(real)
    model = load_model(gar.train(recipe, data, "run", SEVEN_CLIPS))
    info = model.info
    held_out = read_split(model, data, "train", ["runtime.device=cpu"]).data
    clips = ClipDataset(held_out.clips, info.actors, info.labels, held_out.cache, info.mirror, True)

    batch = clips.batch(np.arange(2 * len(clips)))
    with torch.no_grad():
        plain, flipped = model.probabilities(batch).argmax(1).view(2, 7).tolist()
    assert plain == clips.targets.tolist()
    assert flipped == [info.mirror[label] for label in plain]

    untrained = TrainSetup.make(load_train_config(recipe, SEVEN_CLIPS), data).new_model()
    pairs = zip(model.named_parameters(), untrained.parameters(), strict=True)
    assert [name for (name, after), before in pairs if torch.equal(after, before)] == []


def test_a_model_with_a_scene_and_a_ball_predicts_and_encodes_a_video(simulated, tmp_path):
    settings = [*TINY, *SMALL_BACKBONE, "data.boxes=annotated", "actors.ball={frames: 3}"]
    run = gar.train("volleyball", simulated, "run", settings)
    predictor = gar.load(run, device="cpu", detector=BlobDetector())
    video = moving_blobs(tmp_path / "blobs.mp4", seconds=0.4)

    encoding = predictor.encode(video)
    probabilities = predictor.classify(
        encoding.boxes, encoding.visible, 16 / 9, encoding.appearance, scene=encoding.scene
    )

    assert encoding.scene_latents.any(1).all()
    assert probabilities.sum() == pytest.approx(1)
    assert predictor.predict(video, view="side").label in predictor.model.info.labels
    with pytest.raises(ValueError, match="scene"):
        predictor.classify(encoding.boxes, encoding.visible, 16 / 9, encoding.appearance)


@pytest.mark.parametrize("recipe", ["volleyball", "volleyball-paper"])
def test_phase_2_starts_from_the_features_that_phase_1_has_learned(recipe, simulated):
    changes = [*TINY, *SMALL_BACKBONE, "data.boxes=annotated", "actors.ball=null"]
    model = TrainSetup.make(load_train_config(recipe, changes), simulated).new_model()
    cached = read_split(model, simulated, "train", ["runtime.precision=fp32"]).data
    frames = ClipDataset(
        cached.clips, cached.settings, model.info.labels, cached.cache, pixels=True
    )

    items = np.arange(4)
    with torch.no_grad():
        first = model.eval().describer(cached.batch(items))
        second = model.train().describer(frames.batch(items))
    cosines = torch.cosine_similarity(first.features, second.features, dim=-1)
    assert cosines[first.visible].min() > 0.99
