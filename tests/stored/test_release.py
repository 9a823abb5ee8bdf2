"""A corrected match, a model and an unfinished run of release 0.2. Never regenerate them."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest

import gar as api
from gar.app.reviewed import ReviewedFolder
from gar.identify.settings import load_experiment
from gar.models.store import load_model
from gar.training.config import load_train_config
from tests.support import REFITTED, leaks, packets_of, weight_gap

STORED = Path(__file__).with_name("v2-release")
WEIGHTS = json.loads((STORED / "loss-weights.json").read_text())
"""The loss weights to which each preset resolved."""


@pytest.fixture
def match():
    return Path(shutil.copytree(STORED / "match", "match"))


def place_of(video):
    with av.open(str(video)) as container:
        return container.metadata.get("location")


def marks(folder):
    return [(event.time, event.label) for event in ReviewedFolder(folder).match().events]


@pytest.mark.parametrize("command", ["review", "predict"])
def test_a_results_folder_loses_its_path_and_its_place_and_nothing_else(gar, match, command):
    assert len(leaks(match, "coach")) == 6
    assert place_of(match / "video.mp4").startswith("+12.34")
    before = api.Prediction.load(match / "timeline.json")
    shutil.copy(match / "video.mp4", "final.mp4")

    if command == "review":
        api.apply_corrections(match)
        assert api.Prediction.load(match / "timeline.json").events == before.events
    else:
        tracks = ["--tracks", STORED / "match/tracks.txt"]
        assert gar("predict", "final.mp4", *tracks, "--out", match).code == 0

    assert leaks(match, "coach") == []
    assert place_of(match / "video.mp4") is None
    assert not list(match.glob("earlier-*"))
    assert marks(match) == [(0.6, "right_pass"), (1.5, "right_set")]
    assert packets_of(match / "video.mp4") == packets_of("final.mp4")
    assert gar("predict", "final.mp4", "--tracks", match / "tracks.txt", "--out", match).code == 0


def test_an_unfinished_run_keeps_the_loss_weights_that_its_config_left_out(gar):
    shutil.copytree(STORED / "run", "run")
    outcome = gar(
        "train", STORED / "config.yaml", "--data", STORED / "features.npz", "--out", "run"
    )

    assert "Resuming" in outcome.err
    assert weight_gap("run", STORED, but=REFITTED) < 1e-3
    assert load_model("run").info.model == load_model(STORED).info.model
    assert load_model(STORED).info.model.latent.weights.decoder == 0


def test_a_model_is_tested_on_its_own_split_and_never_on_a_video_that_it_names():
    assert api.evaluate(STORED, STORED / "features.npz")["mca"] == 50
    stored = np.load(STORED / "features.npz")
    more = {name: np.concatenate([stored[name], stored[name][:2]]) for name in stored}
    more["video"][-2:] = "last"
    np.savez("more.npz", **more)

    api.evaluate(STORED, "more.npz", out="scores")

    scored = Path("scores/predictions.csv").read_text()
    assert "game5/" in scored
    assert not any(f"{name}/" in scored for name in load_model(STORED).info.trained_on)


def test_a_model_keeps_the_collective_protocol_of_its_time():
    assert load_model(STORED).info.data["collective_protocol"] == "centred"


def test_no_preset_has_other_loss_weights():
    changed = [
        name
        for name, stored in WEIGHTS["recognition"].items()
        if load_train_config(name).model.latent.weights != api.LossWeights(**stored)
    ]
    assert changed == ["volleyball-paper"]  # whose penalties kept it from learning
    for name, stored in WEIGHTS["identify"].items():
        assert load_experiment(name).model.weights == api.LossWeights(**stored), name
