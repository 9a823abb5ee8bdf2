"""Files that release 0.1 wrote. Every later release must open them, so never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from gar import GarError, Prediction
from gar.core.files import read_json
from gar.datasets.cache import Cache
from gar.datasets.extraction import stored_tracks
from gar.identify import experiment as identify
from gar.models.store import load_model
from gar.training import benchmark
from gar.training import evaluate as report
from gar.training.config import load_train_config
from gar.training.run_folder import as_run_began
from tests.support import REFITTED, weight_gap

STORED = Path(__file__).with_name("v1")

OTHER_SPORT = Path(__file__).with_name("v1-other-sport")
"""A run, and the model that it led to, with the labels goal, Corner kick and l-pass."""


def test_a_model_gives_the_probabilities_it_gave():
    stored = json.loads((STORED / "model-output.json").read_text())
    batch = {name: torch.tensor(stored[name]) for name in ("boxes", "visible", "aspect")}
    expected = torch.tensor(stored["probabilities"])

    probabilities = load_model(STORED).probabilities(batch)
    torch.testing.assert_close(probabilities, expected, atol=1e-4, rtol=0)


def test_a_model_keeps_volleyball_s_rules_and_its_player_filter():
    info = load_model(STORED).info
    assert info.sport == "volleyball"
    assert info.actors.detector.players == "volleyball"


def test_an_unfinished_run_resumes_to_the_model_it_would_have_made(gar, tmp_path):
    shutil.copytree(STORED / "run", tmp_path / "run")
    config = STORED / "config.yaml"
    outcome = gar("train", config, "--data", STORED / "data", "--out", "run", "--json")

    assert weight_gap(outcome.json["model"], STORED, but=REFITTED) < 1e-3
    assert "Resuming" in outcome.err
    assert "final/latent" not in outcome.err


def test_a_run_that_began_from_the_bundled_model_keeps_the_one_of_its_release(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    stored = json.loads((run / "run.json").read_text())
    stored["recipe"]["train"]["init"] = "bundled"
    (run / "run.json").write_text(json.dumps(stored))

    config = load_train_config("adapt")
    assert as_run_began(config, run).train.init == "bundled-boxes"
    assert as_run_began(config, tmp_path / "new").train.init == "bundled"


def test_a_run_with_other_labels_resumes_under_the_rules_that_it_began_with(gar, tmp_path):
    shutil.copytree(OTHER_SPORT / "run", tmp_path / "run")
    config = OTHER_SPORT / "config.yaml"
    outcome = gar("train", config, "--data", OTHER_SPORT / "features.npz", "--out", "run", "--json")
    assert "Resuming" in outcome.err

    model = outcome.json["model"]
    assert weight_gap(model, OTHER_SPORT, but=REFITTED) < 1e-3
    assert load_model(model).info.sport == "volleyball"
    assert load_model(model).info.labels == ["corner_kick", "goal", "left_pass"]


def test_a_model_with_other_labels_is_tested_with_the_spelling_that_it_learned(gar):
    data = OTHER_SPORT / "features.npz"
    outcome = gar("test", "--model", OTHER_SPORT, "--data", data, "--split", "all", "--json")
    assert outcome.json["clips"] == 6


def test_a_finished_benchmark_is_not_trained_again_and_scores_as_it_did(gar, tmp_path):
    folder = tmp_path / "benchmark/config.yaml/seed0"
    folder.mkdir(parents=True)
    shutil.copy(STORED / "model.safetensors", folder)
    shutil.copy(STORED / "benchmark-test.json", folder)
    run = json.loads((STORED / "run/run.json").read_text())
    (folder / "run.json").write_text(json.dumps({**run, "finished": True}))

    shutil.copy(STORED / "config.yaml", tmp_path)
    options = ["--data", STORED / "data", "--seeds", 1, "--out", "benchmark", "--json"]
    (row,) = gar("benchmark", "config.yaml", *options).json

    stored = json.loads((STORED / "benchmark-test.json").read_text())
    assert row["mca"] == stored["mca"]
    assert row["seconds"] == stored["seconds"]


def test_a_cache_record():
    record = Cache(str(STORED / "cache")).get("00")
    assert stored_tracks(record).boxes.tolist() == [[[0.25, 0.25, 0.5, 0.75]]]
    assert record["appearance"].tolist() == [[[[1, 2]]], [[[3, 4]]]]


def test_a_timeline():
    stored = json.loads((STORED / "timeline.json").read_text())
    assert stored.pop("format") == "gar-timeline"
    assert stored.pop("version") == 1

    prediction = Prediction.load(STORED / "timeline.json")
    assert prediction.model_dump(mode="json", exclude_unset=True) == stored
    assert prediction.complete
    assert prediction.events[0].players[0].hidden


def test_a_timeline_has_the_defaults_of_what_version_2_added():
    prediction = Prediction.load(STORED / "timeline.json")
    assert prediction.view is None
    assert prediction.rallies == []
    assert prediction.ball == []
    assert prediction.events[0].player is None


def test_a_newer_timeline_is_refused(tmp_path):
    stored = json.loads((STORED / "timeline.json").read_text())
    newer = tmp_path / "timeline.json"
    newer.write_text(json.dumps({**stored, "version": 99}))
    with pytest.raises(GarError, match=r"timeline\.json.*version 99.*Upgrade gar"):
        Prediction.load(newer)


@pytest.mark.parametrize(
    ("name", "writer", "metric"),
    [
        ("metrics.json", report, "mca"),
        ("benchmark-test.json", benchmark, "mca"),
        ("result.json", identify, "mcc"),
    ],
)
def test_results(name, writer, metric):
    assert metric in read_json(STORED / name, writer.FORMAT, writer.VERSION)


def test_latents():
    with np.load(STORED / "latents.npz") as latents:
        assert latents["z"].shape == (12, 3, 2)
