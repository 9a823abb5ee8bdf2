"""Training whole recognisers: the protocols, the two phases and the anchor."""

import json
import shutil

import numpy as np
import pytest
import torch

from gar import GarError
from gar.models.order import LabelOrder
from gar.models.store import load_model
from gar.training import run
from gar.training.losses import ClassifierObjective, LatentObjective
from gar.training.run import train
from tests.support import SMALL_BACKBONE, moving_blobs, random_batch, weight_gap
from tests.training.runs import SAVE_EVERY_STEP, STRONG_PENALTIES, killed_at, tiny_config

TRAIN_VIDEOS = ["1", "3"]
VAL_VIDEOS = ["0"]
CLIPS_PER_VIDEO = 6
VAL_CLIPS = CLIPS_PER_VIDEO * len(VAL_VIDEOS)


def read_log(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def logged_epochs(folder, stage):
    return [record["epoch"] for record in read_log(folder) if record["stage"] == stage]


@pytest.fixture
def enough_val_clips(monkeypatch):
    monkeypatch.setattr(run, "FEWEST_VAL_CLIPS", VAL_CLIPS)


@pytest.fixture(scope="module")
def unbroken(simulated, tmp_path_factory):
    """A run that chose on val, trained its final model, and was never stopped."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "FEWEST_VAL_CLIPS", VAL_CLIPS)
        return train(tiny_config(), simulated, tmp_path_factory.mktemp("unbroken"))


@pytest.mark.usefixtures("enough_val_clips")
@pytest.mark.parametrize(
    ("objective", "call"),
    [
        pytest.param(LatentObjective, 3, id="select/latent"),
        pytest.param(ClassifierObjective, 1, id="start of select/classifier"),
        pytest.param(ClassifierObjective, 4, id="end of select/classifier"),
        pytest.param(LatentObjective, 7, id="final/latent"),
        pytest.param(ClassifierObjective, 7, id="final/classifier"),
    ],
)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(
    simulated, tmp_path, unbroken, objective, call
):
    folder = tmp_path / "run"
    with killed_at(objective, "forward", call):
        train(tiny_config(SAVE_EVERY_STEP), simulated, folder)
    resumed = train(tiny_config(), simulated, folder)

    assert weight_gap(unbroken.model, resumed.model) == 0
    assert resumed.chosen
    assert resumed.chosen == unbroken.chosen
    assert read_log(folder) == read_log(unbroken.model.parent)


def test_the_model_that_chooses_on_val_has_seen_only_the_train_split(simulated, tmp_path):
    result = train(tiny_config("train.protocol=select"), simulated, tmp_path / "run")
    info = load_model(result).info
    assert info.trained_on == TRAIN_VIDEOS
    assert info.temperature == result.chosen["temperature"]


def test_the_final_model_adds_val_but_never_test(unbroken):
    info = load_model(unbroken).info
    assert info.trained_on == sorted(TRAIN_VIDEOS + VAL_VIDEOS)
    assert info.temperature == unbroken.chosen["temperature"]


@pytest.mark.usefixtures("enough_val_clips")
def test_the_final_model_trains_for_as_many_epochs_as_were_chosen(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "chosen_epoch", lambda records: records[1])
    folder = tmp_path / "run"
    result = train(tiny_config("train.classifier.epochs=3"), simulated, folder)

    assert result.chosen["epoch"] == 2
    assert logged_epochs(folder, "select/classifier") == [1, 2, 3]
    assert logged_epochs(folder, "final/classifier") == [1, 2]


def test_too_few_val_clips_choose_nothing(box_run):
    stages = {record["stage"] for record in read_log(box_run)}
    assert stages == {"final/latent", "final/classifier"}

    info = load_model(box_run).info
    assert info.trained_on == sorted(TRAIN_VIDEOS + VAL_VIDEOS)
    assert info.temperature == 1


def test_choosing_without_val_clips_is_refused(simulated, tmp_path):
    config = tiny_config("train.protocol=select", "data.split={train: [1, 3], test: [4]}")
    with pytest.raises(GarError, match=r"val clips.*train\.protocol"):
        train(config, simulated, tmp_path / "run")


def test_a_run_with_no_usable_clips_names_the_first_failure(simulated, tmp_path):
    without_frames = shutil.ignore_patterns("*.jpg")
    data = shutil.copytree(simulated, tmp_path / "data", ignore=without_frames)
    with pytest.raises(GarError, match=r"training clips.*0/25.*frames"):
        train(tiny_config("data.boxes=detected"), data, tmp_path / "run")


def test_the_order_of_a_rally_is_learned_from_the_training_clips_and_their_mirror_images(
    simulated, tmp_path, monkeypatch
):
    monkeypatch.setattr(LabelOrder, "known", True)  # so few clips would teach none
    result = train(tiny_config("train.protocol=select"), simulated, tmp_path / "run")
    info = load_model(result).info

    pairs = np.sum(info.order.counts, axis=0)
    assert pairs.sum() == len(TRAIN_VIDEOS) * (CLIPS_PER_VIDEO - 1)
    assert np.array_equal(pairs[np.ix_(info.mirror, info.mirror)], pairs)


def test_an_adapted_model_keeps_what_its_start_had_learned_besides_weights(simulated, tmp_path):
    config = tiny_config("data.split={train: [4]}", preset="adapt")
    adapted = load_model(train(config, simulated, tmp_path / "run")).info

    bundled = load_model().info
    assert adapted.temperature == bundled.temperature
    assert adapted.order == bundled.order
    assert set(adapted.trained_on) == {*bundled.trained_on, "4"}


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


HASTY = ["train.latent.epochs=0", "train.classifier={epochs: 8, lr: 0.01}", "train.jacobian=0"]


@pytest.fixture
def adapted(simulated, box_run, tmp_path):
    def run(name, *overrides):
        config = tiny_config(*HASTY, f"train.init={box_run}", *overrides, preset="adapt")
        return train(config, simulated, tmp_path / name)

    return run


def test_distillation_keeps_the_old_answers_on_clips_that_it_never_saw(adapted, box_run):
    batch = random_batch(clips=50, count=12)
    old = load_model(box_run).probabilities(batch)

    free = load_model(adapted("free", "train.anchor=null")).probabilities(batch)
    held = load_model(adapted("held", "train.anchor.interpolate=0")).probabilities(batch)
    assert (held - old).abs().mean() < (free - old).abs().mean() / 3


def test_interpolation_takes_the_weights_that_share_of_the_way_back(adapted, box_run):
    free = adapted("free", "train.anchor=null")
    pulled = adapted("pulled", "train.anchor={clips: 0, interpolate: 0.75}")
    assert weight_gap(free, box_run) > 0.01
    assert weight_gap(pulled, box_run) == pytest.approx(weight_gap(free, box_run) / 4, rel=1e-3)


def test_a_model_that_learns_other_labels_is_not_held_back(adapted):
    renamed = "data.merge={left_set: left_toss, right_set: right_toss}"
    free = load_model(adapted("free", renamed, "train.anchor=null"))
    held = load_model(adapted("held", renamed))
    torch.testing.assert_close(held.state_dict(), free.state_dict())
