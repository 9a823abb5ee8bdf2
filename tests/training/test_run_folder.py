"""No run is resumed, replaced or reused unless it is what the command asks for."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import gar as api
from gar import GarError
from gar.datasets.volleyball import BALL_FOLDER, TRACK_FOLDER
from gar.models.store import load_model, save_model
from gar.training.config import load_train_config
from gar.training.losses import ClassifierObjective, LatentObjective
from gar.training.run import train
from gar.training.run_folder import RunRecord, as_run_began
from gar.training.setup import TrainSetup
from tests.datasets.reading import write
from tests.support import TINY, moving_blobs
from tests.training.runs import (
    SAVE_EVERY_STEP,
    killed_at,
    killed_at_first_classifier_step,
    tiny_config,
)


@pytest.fixture(scope="module")
def killed_run(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    with killed_at(LatentObjective, "forward", call=2):
        train(tiny_config(SAVE_EVERY_STEP), simulated, folder)
    return folder


@pytest.fixture
def unfinished(killed_run, tmp_path):
    """The folder of a run that was killed after its first checkpoint."""
    return shutil.copytree(killed_run, tmp_path / "run")


def test_a_run_is_not_overwritten_unless_asked(simulated, gar, tmp_path):
    command = ["train", "volleyball-boxes", "--data", simulated, "--out", "run", *TINY, "--json"]
    first = gar(*command, "runtime.tensorboard=true")
    model = tmp_path / first.json["model"]
    first_weights = model.read_bytes()
    assert list((tmp_path / "run/tensorboard").glob("events.*"))
    assert not (tmp_path / "run/checkpoint.safetensors").exists()

    assert "finished run" in gar(*command).error
    assert "train.seed" in gar(*command, "--seed", 1).error
    assert gar(*command, "--resume").code == 0
    assert model.read_bytes() == first_weights

    assert gar(*command, "--seed", 1, "--overwrite").code == 0
    assert model.read_bytes() != first_weights
    assert not list((tmp_path / "run/tensorboard").iterdir())


def test_a_run_is_not_resumed_after_a_label_has_changed(simulated, unfinished, tmp_path):
    data = shutil.copytree(simulated, tmp_path / "data")
    annotations = data / "videos/1/annotations.txt"
    annotations.write_text(annotations.read_text().replace("pass", "set"))
    with pytest.raises(GarError, match="labels"):
        train(tiny_config(), data, unfinished)


def test_a_run_is_resumed_after_its_data_and_its_cache_have_moved(
    simulated, unfinished, tmp_path, capfd
):
    data = shutil.copytree(simulated, tmp_path / "data")
    train(tiny_config("data.cache=elsewhere"), data, unfinished)
    assert "Resuming" in capfd.readouterr().err


def test_a_run_is_not_resumed_as_another_sport(simulated, unfinished):
    with pytest.raises(GarError, match=r"data\.sport"):
        train(tiny_config("data.sport=generic"), simulated, unfinished)


def test_a_run_that_failed_before_its_first_checkpoint_is_replaced(simulated, unfinished):
    (unfinished / "checkpoint.safetensors").unlink()
    result = train(tiny_config("train.seed=1"), simulated, unfinished)
    assert result.model.exists()


def test_a_model_that_no_run_describes_is_kept(simulated, box_run, tmp_path):
    shutil.copy(box_run / "model.safetensors", tmp_path)
    with pytest.raises(GarError, match=r"model.*--overwrite"):
        train(tiny_config(), simulated, tmp_path)


STORED = Path(__file__).parents[1] / "stored/v1"
TEST_CLIPS = slice(8, None)
LABELS = np.array(["rise", "fall"] * 6)


@pytest.fixture
def data(simulated, tmp_path):
    """A copy of the simulated dataset, whose files have new dates."""
    return shutil.copytree(simulated, tmp_path / "data", copy_function=shutil.copy)


def write_features(changed=slice(0), labels=LABELS):
    features = np.random.default_rng(0).normal(size=(12, 3, 2, 4))
    features[changed] *= -1
    np.savez("features.npz", features=features, label=labels, split=["train"] * 8 + ["test"] * 4)
    return Path("features.npz")


def inputs_of(data, *overrides, preset="volleyball-boxes"):
    setup = TrainSetup.make(tiny_config(*overrides, preset=preset), data)
    return RunRecord.of(setup.config, setup, setup.dataset.clips).inputs


def changed_inputs(before, after):
    return [name for name in before if before[name] != after[name]]


def delete_tracks(data, video):
    shutil.rmtree(data / TRACK_FOLDER / str(video))


def replace_frame(data):
    frame = data / "videos/1/50/50.jpg"
    with Image.open(frame) as image:
        image.rotate(180).save(frame)


def add_ball(data):
    write(data / BALL_FOLDER / "1/50.txt", "20 20\n" * 41)


@pytest.mark.parametrize(
    ("change", "override", "expected"),
    [
        (lambda data: None, "data.boxes=detected", []),
        (lambda data: delete_tracks(data, 1), "data.boxes=annotated", ["boxes"]),
        (lambda data: delete_tracks(data, 1), "data.boxes=detected", []),
        (replace_frame, "data.boxes=detected", ["frames"]),
        (replace_frame, "actors.backbone={weights: random}", ["frames"]),
        (replace_frame, "data.boxes=annotated", []),
        (add_ball, "actors.ball={}", ["ball"]),
        (add_ball, "actors.ball=null", []),
    ],
)
def test_a_change_counts_only_if_the_run_reads_it(simulated, data, change, override, expected):
    change(data)
    assert changed_inputs(inputs_of(simulated, override), inputs_of(data, override)) == expected


@pytest.mark.parametrize(("source", "expected"), [("tracked", ["frames"]), ("annotated", [])])
def test_a_frame_that_only_the_ball_s_tracker_reads_is_a_change(simulated, data, source, expected):
    (data / "videos/1/50/53.jpg").unlink()  # the actors are seen in frames 45, 50 and 55
    overrides = ["actors.ball={}", "data.boxes=detected", f"data.ball_source={source}"]
    assert changed_inputs(inputs_of(simulated, *overrides), inputs_of(data, *overrides)) == expected


def test_a_replaced_video_is_a_change():
    table = write(Path("labels.csv"), "video,time,label\na.mp4,0.2,rise\na.mp4,0.6,fall\n")
    settings = "data.split={train: [a.mp4]}"
    moving_blobs(Path("a.mp4"), seconds=1)
    before = inputs_of(table, settings)
    moving_blobs(Path("a.mp4"), seconds=2)
    assert changed_inputs(before, inputs_of(table, settings)) == ["frames"]


@pytest.mark.parametrize(
    ("override", "expected"),
    [("actors.backbone={weights: mine}", "weights"), ("actors.detector.name=mine", "boxes")],
)
def test_other_weights_in_a_local_folder_are_a_change(simulated, override, expected):
    Path("mine").mkdir()
    inputs = []
    for value in (0.0, 1.0):
        save_file({"weight": torch.tensor(value)}, "mine/model.safetensors")
        inputs.append(inputs_of(simulated, override, "data.boxes=detected"))
    assert changed_inputs(*inputs) == [expected]


def test_another_model_to_start_from_is_a_change(simulated, box_run):
    shutil.copy(box_run / "model.safetensors", "start.safetensors")
    before = inputs_of(simulated, "train.init=start.safetensors")
    negate_weights("start.safetensors")
    after = inputs_of(simulated, "train.init=start.safetensors")
    assert changed_inputs(before, after) == ["weights"]


def negate_weights(path):
    model = load_model(path)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.neg_()
    save_model(model, Path(path))


def test_a_run_is_not_resumed_on_other_boxes(data, unfinished):
    delete_tracks(data, 1)
    with pytest.raises(GarError, match=r"run: .*boxes.*--overwrite"):
        train(tiny_config(), data, unfinished)


def test_a_released_run_says_what_it_cannot_check_and_records_it_from_then_on(tmp_path, capsys):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    api.train(STORED / "config.yaml", STORED / "data", run)
    assert "--overwrite" in capsys.readouterr().err
    assert "boxes" in json.loads((run / "run.json").read_text())["inputs"]


def test_a_new_model_does_not_keep_the_old_one_s_scores():
    data = write_features()
    run = api.train("features", data, "run", TINY)
    api.evaluate(run, data, out="run/test")
    write(Path("run/test/notes.txt"), "mine")

    api.train("features", data, "run", TINY, resume=True)
    assert Path("run/test/metrics.json").exists()

    api.train("features", data, "run", [*TINY, "train.seed=1"], overwrite=True)
    assert [path.name for path in Path("run/test").glob("[!.]*")] == ["notes.txt"]


BENCHMARK = ["benchmark", "features", *TINY, "--data", "features.npz", "--seeds", 1, "--out", "out"]
SEED = Path("out/features/seed0")


def test_a_benchmark_refuses_a_run_that_was_trained_on_other_features(gar):
    write_features()
    gar(*BENCHMARK)
    write_features(changed=slice(1))
    assert "other features" in gar(*BENCHMARK).error


@pytest.mark.parametrize(
    "change",
    [
        lambda: write_features(changed=TEST_CLIPS),
        lambda: write_features(labels=[*LABELS[:-1], "rise"]),
        lambda: negate_weights(SEED / "model.safetensors"),
    ],
    ids=["features", "labels", "model"],
)
def test_a_benchmark_tests_again_after_a_change(gar, change):
    def stored_error():
        return json.loads((SEED / "benchmark-test.json").read_text())["calibration_error"]

    data = write_features()
    (first,) = gar(*BENCHMARK, "--json").json
    stale_error = stored_error()
    assert "benchmark-test.json" not in gar(*BENCHMARK).err

    change()
    outcome = gar(*BENCHMARK, "--json")
    expected = api.evaluate(SEED, data)
    assert "Training" not in outcome.err
    assert outcome.json[0]["mca"] == expected["mca"]
    assert outcome.json[0]["seconds"] == first["seconds"]
    assert stored_error() == expected["calibration_error"] != stale_error


def test_a_benchmark_follows_the_test_clips_boxes_and_names_their_source(gar, data):
    command = ["benchmark", "volleyball-boxes", *TINY, "--data", data, "--seeds", 1, "--out", "out"]
    assert "track_files 6" in gar(*command).out
    delete_tracks(data, 4)
    assert gar(*command, "--json").json[0]["box_sources"] == {"key_frame": 6}
    assert "key_frame 6" in Path("out/benchmark.md").read_text()


def mark_as_version(version, folder):
    stored = json.loads((folder / "run.json").read_text())
    del stored["first_version"]
    (folder / "run.json").write_text(json.dumps({**stored, "version": version}))


@pytest.mark.parametrize("version", [1, 2])
def test_an_unfinished_run_of_an_earlier_version_keeps_its_config_and_says_so(
    simulated, unfinished, capfd, version
):
    mark_as_version(version, unfinished)
    today = tiny_config("model.latent.size=6", "train.seed=1")
    with killed_at_first_classifier_step():
        train(today, simulated, unfinished)
    model = load_model(train(today, simulated, unfinished))

    assert model.info.model.latent.size == 4
    messages = capfd.readouterr().err
    assert messages.count("model.latent.size") == messages.count("train.seed") == 2


def test_it_still_takes_the_runtime_and_the_cache_of_the_command(unfinished):
    mark_as_version(2, unfinished)
    today = tiny_config("train.seed=1", "runtime.workers=3", "data.cache=elsewhere")
    config = as_run_began(today, unfinished)
    assert (config.train.seed, config.runtime.workers, config.data.cache) == (0, 3, "elsewhere")


def test_it_says_nothing_if_the_command_is_the_same(unfinished, capfd):
    mark_as_version(1, unfinished)
    as_run_began(tiny_config(), unfinished)
    assert capfd.readouterr().err == ""


def test_it_keeps_the_detector_of_the_model_that_it_started_from(simulated, box_run):
    start = f"train.init={box_run}"
    with killed_at(ClassifierObjective, "forward", call=2):
        train(tiny_config(start, "train.latent.epochs=0", preset="adapt"), simulated, Path("run"))
    mark_as_version(2, Path("run"))
    assert as_run_began(load_train_config("adapt", [start]), Path("run")).keeps_detector_of_init


def test_it_carries_on_although_the_bundled_model_has_a_new_decoder(simulated):
    config = tiny_config("train.init=bundled-boxes", "train.latent.epochs=0", preset="adapt")
    with killed_at(ClassifierObjective, "forward", call=2):
        train(config, simulated, Path("run"))
    stored = json.loads(Path("run/run.json").read_text())
    stored["inputs"]["weights"] = "those of the release"
    Path("run/run.json").write_text(json.dumps(stored))
    with pytest.raises(GarError, match="other weights"):
        train(config, simulated, Path("run"))

    mark_as_version(2, Path("run"))
    assert train(config, simulated, Path("run")).model.exists()


@pytest.mark.parametrize("version", [1, 2])
def test_a_finished_run_of_an_earlier_version_is_reused_only_with_its_settings(
    simulated, box_run, version
):
    folder = shutil.copytree(box_run, Path("run"))
    mark_as_version(version, folder)
    same = ["actors.detector.players=everyone"]

    assert not train(tiny_config(*same), simulated, folder, resume=True).fresh
    with pytest.raises(GarError, match=r"train\.smoothing"):
        train(tiny_config(*same, "train.smoothing=0.3"), simulated, folder, resume=True)
