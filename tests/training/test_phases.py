import numpy as np
import pytest
import torch

from gar.models.store import load_model
from gar.training.run import train
from tests.support import SMALL_BACKBONE, moving_blobs, weight_gap
from tests.training.runs import STRONG_PENALTIES, tiny_config

LABEL_TABLE = """video,time,label
blobs.mp4,0.5,a
blobs.mp4,1.0,b
blobs.mp4,1.5,a
"""


@pytest.fixture
def model_after(simulated, tmp_path):
    """Trains a model whose classifier gets so many epochs. Its first phase is always the same."""

    def train_and_load(epochs, *overrides, preset="volleyball-boxes"):
        config = tiny_config(*overrides, f"train.classifier.epochs={epochs}", preset=preset)
        return load_model(train(config, simulated, tmp_path / f"epochs-{epochs}"))

    return train_and_load


@pytest.mark.parametrize("frozen", [True, False])
def test_the_encoder_stays_frozen_only_if_asked(model_after, frozen):
    setting = f"train.freeze_encoder={frozen}"
    early = model_after(1, setting).latent.encoder
    late = model_after(2, setting).latent.encoder

    is_unchanged = torch.equal(early.network[0].weight, late.network[0].weight)
    assert is_unchanged == frozen


@pytest.mark.parametrize("finetune", [True, False])
def test_the_backbone_learns_only_when_fine_tuned(model_after, finetune):
    settings = [*SMALL_BACKBONE, f"actors.backbone.finetune={finetune}"]
    early = model_after(1, *settings, preset="volleyball-tracks").describer.backbone.network
    late = model_after(2, *settings, preset="volleyball-tracks").describer.backbone.network

    has_learned = not torch.equal(early.conv1.weight, late.conv1.weight)
    assert has_learned == finetune
    assert torch.equal(early.bn1.running_mean, late.bn1.running_mean)


def write_features(path, mean):
    """Ready-made features of eight training clips, scattered closely around ``mean``."""
    features = np.random.default_rng(0).normal(mean, 0.1, size=(8, 3, 2, 4))
    np.savez(path, features=features, label=["a", "b"] * 4, split=["train"] * 8)
    return path


def test_a_new_model_is_standardised_by_its_data_and_an_adapted_one_is_not(tmp_path):
    first_data = write_features(tmp_path / "first.npz", mean=5)
    first = train(tiny_config(preset="features"), first_data, tmp_path / "first")
    centre = load_model(first).describer.centre
    assert centre.tolist() == pytest.approx([5] * 4, abs=0.1)

    second_data = write_features(tmp_path / "second.npz", mean=-5)
    config = tiny_config(f"train.init={first.model}", preset="features")
    adapted = train(config, second_data, tmp_path / "adapted")
    assert torch.equal(load_model(adapted).describer.centre, centre)


def test_accumulating_gradients_changes_nothing(simulated, tmp_path):
    in_parts = ["train.latent.accumulate=4", "train.classifier.accumulate=3"]
    whole = train(tiny_config(*STRONG_PENALTIES), simulated, tmp_path / "whole")
    parts = train(tiny_config(*STRONG_PENALTIES, *in_parts), simulated, tmp_path / "parts")
    assert weight_gap(whole.model, parts.model) < 1e-4


@pytest.mark.usefixtures("blobs")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_videos_are_opened_in_loader_workers(tmp_path, start_method):
    moving_blobs(tmp_path / "blobs.mp4", seconds=2)
    table = tmp_path / "labels.csv"
    table.write_text(LABEL_TABLE)
    finetune = [*SMALL_BACKBONE, "actors.backbone.finetune=true", "train.classifier.epochs=1"]
    one_worker = ["runtime.workers=1", f"runtime.start_method={start_method}"]

    here = train(tiny_config(*finetune, preset="custom"), table, tmp_path / "here")
    there = train(tiny_config(*finetune, *one_worker, preset="custom"), table, tmp_path / "there")
    assert weight_gap(here.model, there.model) == 0
