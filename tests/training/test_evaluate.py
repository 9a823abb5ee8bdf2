import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gar as api
from gar import GarError
from gar.datasets.settings import BoxNoise
from gar.models.store import MODEL_FILE, load_model, model_file, save_model
from gar.training.evaluate import Answers, clip_probabilities, plot_confusion, read_split
from tests.training.plots import axes_of


@pytest.fixture
def model(box_run):
    return load_model(box_run)


def test_videos_that_the_model_was_trained_on_bring_a_warning(model, simulated):
    (warning,) = read_split(model, simulated, "val").warnings
    assert "trained on 1 " in warning


def test_the_split_of_training_holds_until_it_is_overridden(model, simulated):
    model.info = model.info.model_copy(update={"data": {"split": {"test": ["3"]}}})

    as_trained = read_split(model, simulated)
    assert {clip.video for clip in as_trained.clips} == {"3"}

    overridden = read_split(model, simulated, overrides=["data.split=null"])
    assert {clip.video for clip in overridden.clips} == {"4"}


def test_the_data_need_not_have_the_labels_that_training_mirrored(model, simulated):
    stored = {"mirror": [["home_goal", "away_goal"]]}
    model.info = model.info.model_copy(update={"data": stored})
    assert len(read_split(model, simulated).clips) == 6


@pytest.mark.parametrize(
    ("split", "override", "message"),
    [
        ("tset", "data.labels=original", "tset"),
        ("val", "data.split={test: [4]}", "val clips"),
        ("test", "train.seed=1", "'train'"),
        ("all", "data.merge={left_pass: left_dig}", "'left_dig'"),
    ],
)
def test_what_cannot_be_tested_is_refused(model, simulated, split, override, message):
    with pytest.raises(GarError, match=message):
        read_split(model, simulated, split, [override])


def test_testing_writes_predictions_that_agree_with_its_metrics(simulated, box_run, gar, tmp_path):
    result = gar("test", "--model", box_run, "--data", simulated, "--out", "out", "--json").json
    assert result["clips"] == 6
    assert result["simulated"] is True
    assert result["warnings"] == []

    out = tmp_path / "out"
    with (out / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 6
    is_right = [row["label"] == row["predicted"] for row in rows]
    assert result["mca"] == pytest.approx(100 * np.mean(is_right))

    labels = load_model(box_run).info.labels
    for row in rows:
        probabilities = {label: float(row[label]) for label in labels}
        assert probabilities[row["predicted"]] == max(probabilities.values())

    assert json.loads((out / "metrics.json").read_text())["mca"] == result["mca"]
    with Image.open(out / "confusion.png") as plot:
        assert plot.width > 300


@pytest.mark.parametrize(
    "disturbance",
    [{"hidden": 0.5}, {"box_noise": BoxNoise(jitter=(0.2, 0.2, 0.2, 0.2))}],
    ids=["occlusion", "detector noise"],
)
def test_a_disturbance_is_decided_by_its_draw_and_does_not_last(simulated, model, disturbance):
    held_out = read_split(model, simulated)
    clean = clip_probabilities(model, held_out)

    first = clip_probabilities(model, held_out, **disturbance, draw=0)
    repeated = clip_probabilities(model, held_out, **disturbance, draw=0)
    second = clip_probabilities(model, held_out, **disturbance, draw=1)

    assert np.array_equal(first, repeated)
    assert not np.allclose(first, second)
    assert not np.allclose(first, clean)
    assert np.array_equal(clip_probabilities(model, held_out), clean)


def test_clips_keep_their_order_across_batches(simulated, model, monkeypatch):
    held_out = read_split(model, simulated, "all")
    at_once = clip_probabilities(model, held_out)

    monkeypatch.setattr("gar.training.losses.CLIPS_AT_ONCE", 5)
    np.testing.assert_allclose(clip_probabilities(model, held_out), at_once, atol=1e-6)


def test_the_bundled_model_on_the_real_test_split(real, gar):
    result = gar("test", "--data", real / "volleyball", "--context", "--json").json
    assert result["clips"] == 1332
    assert result["labels"] == "corrected"
    assert result["warnings"] == []
    assert 87 <= result["mca"] < result["context"]["mca"]
    assert result["merged_mca"] > result["mca"]
    assert result["calibration_error"] < 5


ORIGINAL = ["--labels", "original"]


def with_data_settings(run, **data):
    model = load_model(run)
    model.info = model.info.model_copy(update={"data": data})
    save_model(model, Path("changed.safetensors"))
    return "changed.safetensors"


def test_the_difference_is_that_of_the_two_tests(simulated, box_run, gar):
    options = ["--data", simulated, "--split", "all", *ORIGINAL]
    result = gar("compare", "bundled-boxes", box_run, *options, "--json").json
    first = api.evaluate("bundled-boxes", simulated, split="all", labels="original")["mca"]
    second = api.evaluate(box_run, simulated, split="all")["mca"]

    assert first != second
    assert [result["a"]["mca"], result["b"]["mca"]] == pytest.approx([first, second])
    assert result["difference"] == pytest.approx(first - second)
    assert (result["clips"], result["videos"]) == (24, 4)
    assert "4 videos" in result["warnings"][-1]

    low, high = result["interval"]
    swapped = api.compare(box_run, "bundled-boxes", simulated, split="all", labels="original")
    assert low < result["difference"] < high
    assert swapped["interval"] == pytest.approx([-high, -low])
    assert swapped["p"] == result["p"]


def test_answers_are_paired_by_the_names_of_their_clips(simulated):
    model = load_model("bundled-boxes")
    held_out = read_split(model, simulated, "all", ["data.labels=original"])
    predicted = np.array(model.info.labels)[clip_probabilities(model, held_out).argmax(1)]
    pairs = zip(held_out.clips, predicted, strict=True)
    is_right = {clip.name: clip.label == label for clip, label in pairs}

    answers = Answers.of(model, held_out)

    assert [clip.name for clip in answers.clips] == sorted(is_right) != list(is_right)
    assert answers.is_right.tolist() == [is_right[name] for name in sorted(is_right)]


def test_a_model_does_not_differ_from_itself(simulated, box_run, gar):
    printed = gar("compare", box_run, box_run, "--data", simulated).out
    assert "+0.0  (95%: +0.0 to +0.0), p = 1\n" in printed
    assert "one video" in printed


def test_a_benchmark_s_seeds_are_averaged(simulated, box_run):
    for seed, model in enumerate([box_run, "bundled-boxes"]):
        Path(f"config/seed{seed}").mkdir(parents=True)
        shutil.copy(model_file(model), f"config/seed{seed}/{MODEL_FILE}")
    result = api.compare("config", api.load(box_run), simulated, split="all", labels="original")

    ours, bundled = result["a"]["mca_by_seed"]
    assert ours == result["b"]["mca"] != bundled
    assert result["difference"] == pytest.approx((bundled - ours) / 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"labels": "corrected"}, "original.*corrected.*--labels"),
        ({"split": {"test": ["3"]}}, r"6 and 6.*data\.split"),
        ({"merge": {"left_pass": "left_set", "right_pass": "right_set"}}, "_pass.*_set"),
    ],
)
def test_models_that_would_not_meet_the_same_task_are_refused(simulated, box_run, data, message):
    dataset = shutil.copytree(simulated, Path("data"))
    for labels in dataset.glob("videos/*/annotations.txt"):
        folder = dataset / "reannotations" / labels.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(labels, folder / "annotations_corrected.txt")

    with pytest.raises(api.GarError, match=message):
        api.compare(box_run, with_data_settings(box_run, **data), dataset)


def test_a_confusion_matrix_is_shaded_by_true_class_and_shows_its_counts(tmp_path):
    confusion = np.array([[3, 1, 0], [0, 2, 0], [0, 0, 0]])
    axes = axes_of(plot_confusion, tmp_path / "plot.png", confusion, list("abc"), "title")

    assert axes.images[0].get_array().tolist() == [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 0]]
    counts = {text.get_position(): (text.get_text(), text.get_color()) for text in axes.texts}
    assert counts == {(0, 0): ("3", "white"), (1, 0): ("1", "black"), (1, 1): ("2", "white")}
