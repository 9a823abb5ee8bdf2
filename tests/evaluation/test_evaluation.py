import csv

import numpy as np
import pytest
from PIL import Image

from gar.core.labels import VOLLEYBALL
from gar.evaluation.metrics import accuracy, calibration_error
from tests.support import TINY


def test_accuracies_by_hand():
    scores = accuracy(np.array([0, 0, 0, 1, 6]), np.array([0, 0, 2, 1, 2]), VOLLEYBALL)
    assert (scores.mca, scores.mpca, scores.merged_mca) == pytest.approx((60, 100 * (2 / 3 + 1) / 3, 80))


def test_the_interval_near_95_on_the_test_split_is_about_a_point():
    predicted = (np.arange(1337) < 67).astype(int)
    assert accuracy(np.zeros(1337, int), predicted, VOLLEYBALL).intervals["mca"] == pytest.approx(
        (93.69, 96.04), abs=0.01
    )


def test_calibration_error_by_hand():
    assert calibration_error(np.array([0, 0, 0, 1]), np.array([[0.95, 0.05]] * 4)) == pytest.approx(20)


def test_testing_writes_predictions_that_agree_with_its_figure(simulated, box_run, gar, tmp_path):
    result = gar("test", "--model", box_run, "--data", simulated, "--out", "out", "--json").json
    with (tmp_path / "out/predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert result["mca"] == pytest.approx(100 * np.mean([row["label"] == row["predicted"] for row in rows]))
    assert (result["clips"], len(rows), result["simulated"], result["warnings"]) == (6, 6, True, [])
    assert Image.open(tmp_path / "out/confusion.png").width > 300
    assert (
        "trained on"
        in gar("test", "--model", box_run, "--data", simulated, "--split", "val", "--out", "out", "--json").json[
            "warnings"
        ][0]
    )


def test_the_bundled_model_on_the_real_test_split(real, gar):
    result = gar("test", "--data", real / "volleyball", "--context", "--json").json
    assert (result["clips"], result["labels"], result["warnings"]) == (1332, "corrected", [])
    assert 87 <= result["mca"] < result["context"]["mca"]
    assert result["calibration_error"] < 5


def test_a_benchmark_keeps_published_figures_apart_and_reuses_its_runs(simulated, gar, tmp_path):
    command = (
        "benchmark",
        "volleyball-boxes",
        "volleyball-boxes+tdrl",
        *TINY,
        "--data",
        simulated,
        "--seeds",
        2,
        "--out",
        "b",
        "--json",
    )
    rows = gar(*command).json
    assert [(row["config"], row["published_mca"], len(row["mca_by_seed"])) for row in rows] == [
        ("volleyball-boxes", None, 2),
        ("volleyball-boxes+tdrl", 92.9, 2),
    ]
    assert rows[0]["mca"] == pytest.approx(np.mean(rows[0]["mca_by_seed"])) == rows[0]["hidden"]["0%"]
    assert "(simulated)" in (tmp_path / "b/benchmark.md").read_text()
    assert "not measured here" in (tmp_path / "b/benchmark.csv").read_text()
    assert Image.open(tmp_path / "b/occlusion.png").width > 300
    again = gar(*command)
    assert (again.json, "Training" in again.err) == (rows, False)
