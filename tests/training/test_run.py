import json
import shutil

import numpy as np
import pytest

from gar import GarError
from gar.models.order import LabelOrder
from gar.models.store import load_model
from gar.training import run
from gar.training.losses import ClassifierObjective, LatentObjective
from gar.training.run import train
from tests.support import weight_gap
from tests.training.runs import SAVE_EVERY_STEP, killed_at, tiny_config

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
    with pytest.raises(GarError, match="no usable val clips"):
        train(config, simulated, tmp_path / "run")


def test_a_run_with_no_usable_clips_names_the_first_failure(simulated, tmp_path):
    without_frames = shutil.ignore_patterns("*.jpg")
    data = shutil.copytree(simulated, tmp_path / "data", ignore=without_frames)
    with pytest.raises(GarError, match=r"no usable training clips \(0/25: its frames are missing"):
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
