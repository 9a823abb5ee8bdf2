"""No run is resumed, and no score is reused, once something that it was made from has changed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import gar as api
from gar.datasets.volleyball import BALL_FOLDER, TRACK_FOLDER
from gar.models.store import load_model, save_model
from gar.training.losses import LatentObjective
from gar.training.run import train
from gar.training.run_folder import changed_inputs, training_inputs
from gar.training.setup import TrainSetup
from tests.datasets.reading import write
from tests.support import TINY, moving_blobs
from tests.training.runs import SAVE_EVERY_STEP, killed_at, tiny_config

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
    return training_inputs(setup, setup.dataset.clips)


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


def test_a_run_is_not_resumed_on_other_boxes(data, tmp_path):
    with killed_at(LatentObjective, "forward", call=2):
        train(tiny_config(SAVE_EVERY_STEP), data, tmp_path / "run")
    delete_tracks(data, 1)
    with pytest.raises(api.GarError, match=r"run: it holds a run with other boxes\..*--overwrite"):
        train(tiny_config(), data, tmp_path / "run")


def test_a_released_run_says_what_it_cannot_check_and_records_it_from_then_on(tmp_path, capsys):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    api.train(STORED / "config.yaml", STORED / "data", run)
    assert "recorded only its clips' names and labels" in capsys.readouterr().err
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
    assert "it holds a run with other features" in gar(*BENCHMARK).error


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
    assert "Testing again" not in gar(*BENCHMARK).err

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
