"""No score counts what the model has learned, or leaves out what it has failed on."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import gar as api
from gar.models.recogniser import Recogniser
from gar.models.store import load_model
from tests.support import BRIEF, TINY, moving_blobs

QUICK = [*TINY, "train.latent.epochs=0", "train.classifier.epochs=1"]


def write_features(names, path="data.npz", **more):
    """Two clips for each video, whose features depend on its place in ``names`` alone."""
    features = np.random.default_rng(0).normal(size=(2 * len(names), 2, 2, 3))
    labels = ["goal", "foul"] * len(names)
    np.savez(path, features=features, label=labels, video=np.repeat(names, 2), **more)
    return path


def scored_videos(model, data, split="test"):
    api.evaluate(model, data, split=split, out="scores")
    with Path("scores/predictions.csv").open() as file:
        return {row["clip"].replace("@", "/").split("/")[0] for row in csv.DictReader(file)}


@pytest.mark.parametrize("count", [3, 9])
def test_adding_and_renaming_videos_moves_none(count):
    names = [f"game{number}" for number in range(30)]
    run = api.train("features", write_features(names[:count]), "run", QUICK)
    before = {split: scored_videos(run, "data.npz", split) for split in ("train", "val", "test")}
    assert all(before.values())

    for more in (count + 1, 30):
        write_features([f"new-{name}" for name in names[:more]])
        for split, videos in before.items():
            assert scored_videos(run, "data.npz", split) == {f"new-{name}" for name in videos}


def test_a_model_trained_further_keeps_the_split_of_its_start():
    names = [f"game{number}" for number in range(30)]
    first = api.train("features", write_features(names[:9]), "first", QUICK)
    tested = scored_videos(first, "data.npz")

    second = api.train("adapt", write_features(names), "second", [*BRIEF, "train.init=first"])

    assert tested <= scored_videos(second, "data.npz")
    assert not scored_videos(second, "data.npz") & set(load_model(second).info.trained_on)


def test_a_copy_of_a_training_video_is_never_tested_on(gar, blobs):
    moving_blobs(Path("a.mp4"), seconds=0.8)
    moving_blobs(Path("b.mp4"), seconds=0.8, seed=1)
    shutil.copy("a.mp4", "copy.mp4")
    splits = {"a": "train", "copy": "test", "b": "test"}
    moments = ["0.2,goal", "0.5,foul"]
    rows = [f"{name}.mp4,{moment},{split}" for name, split in splits.items() for moment in moments]
    Path("labels.csv").write_text("\n".join(["video,time,label,split", *rows]))
    run = api.train("volleyball-boxes", "labels.csv", "run", QUICK)

    assert scored_videos(run, "labels.csv") == {"b.mp4"}
    only_copy = ["--data", "labels.csv", "data.split={test: [copy.mp4]}"]
    assert "trained on" in gar("test", "--model", "run", *only_copy).error
    as_val = ["--data", "labels.csv", "data.split={train: [a.mp4], val: [copy.mp4]}"]
    assert "copy of a.mp4" in gar("benchmark", "volleyball-boxes", *as_val, "--split", "val").error
    warnings = api.score(run, "labels.csv")["warnings"]
    assert sum("trained on" in warning for warning in warnings) == 2


def test_a_benchmark_never_trains_on_the_split_that_it_scores(gar, simulated):
    command = ["benchmark", "volleyball-boxes", *QUICK, "--data", simulated, "--seeds", 1]
    command += ["--out", "runs", "train.protocol=final", "--json"]

    for split in ("val", "test"):
        (row,) = gar(*command, "--split", split).json
        assert row["warnings"] == []
    for split in ("train", "all"):
        assert "val or test" in gar(*command, "--split", split).error

    assert len(load_model("runs/val/volleyball-boxes/seed0").info.trained_on) == 2
    assert len(load_model("runs/volleyball-boxes/seed0").info.trained_on) == 3


def test_damaged_clips_count_as_wrong(box_run, simulated, blobs, monkeypatch):
    data = shutil.copytree(simulated, Path("data"))
    shutil.rmtree(data / "videos/4/50")
    (data / "videos/4/75/75.jpg").write_bytes(b"damaged")
    options = ["data.boxes=detected", "data.cache=cache"]

    monkeypatch.setattr(Recogniser, "probabilities", lambda _, batch: torch.eye(8)[batch["label"]])
    result = api.evaluate(box_run, data, options, out="scores")

    assert (result["clips"], result["unreadable"]) == (6, 2)
    assert result["mca"] == result["merged_mca"] == pytest.approx(100 * 4 / 6)
    assert result["mpca"] < 100
    assert len(Path("scores/predictions.csv").read_text().splitlines()) == 1 + 6
    assert api.compare(box_run, box_run, data, options)["a"]["mca"] == pytest.approx(result["mca"])


def test_poses_with_hidden_joints_are_learned_and_their_origin_is_unknown(gar):
    random = np.random.default_rng(0)
    labels = np.arange(240) % 2
    poses = 300 + random.normal(size=(240, 3, 2, 34)) + labels[:, None, None, None]
    poses[random.random(poses.shape) < 0.1] = np.nan
    poses[::7, :, :, 0] = np.nan
    np.savez("poses.npz", features=poses, label=labels, visible=np.ones((240, 3, 2)))

    (problem,) = gar("inspect", "poses.npz", "--json").json["problems"]
    schedule = ["train.classifier={epochs: 6, batch: 24, lr: 0.02}", "train.latent.epochs=0"]
    api.train("features", "poses.npz", "run", [*TINY, *schedule, "train.protocol=final"])
    result = api.evaluate("run", "poses.npz")

    assert "filled in" in problem
    assert result["mca"] > 95
    assert (result["label_set"], result["annotations"]["testing"]) == ("unknown", ["unknown"])


def test_rows_without_a_video_are_known_in_any_order():
    features = np.random.default_rng(0).normal(size=(60, 2, 2, 3))
    labels = np.array(["goal", "foul"] * 30)
    np.savez("data.npz", features=features[:40], label=labels[:40])
    run = api.train("features", "data.npz", "run", QUICK)
    np.savez("more.npz", features=features[::-1], label=labels[::-1])

    rows = {59 - int(row) for row in scored_videos(run, "more.npz")}

    assert rows == set(map(int, scored_videos(run, "data.npz")))
