import csv
import json

import numpy as np
import pytest
from PIL import Image

from gar.datasets.settings import BoxNoise
from gar.models.store import load_model
from gar.training.evaluate import clip_probabilities, read_split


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
def test_a_disturbance_is_decided_by_its_draw_and_does_not_last(simulated, box_run, disturbance):
    model = load_model(box_run)
    held_out = read_split(model, simulated)
    clean = clip_probabilities(model, held_out)

    first = clip_probabilities(model, held_out, **disturbance, draw=0)
    repeated = clip_probabilities(model, held_out, **disturbance, draw=0)
    second = clip_probabilities(model, held_out, **disturbance, draw=1)

    assert np.array_equal(first, repeated)
    assert not np.allclose(first, second)
    assert not np.allclose(first, clean)
    assert np.array_equal(clip_probabilities(model, held_out), clean)


def test_clips_keep_their_order_across_batches(simulated, box_run, monkeypatch):
    model = load_model(box_run)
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
