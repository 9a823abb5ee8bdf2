import csv
import re
import shlex
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gar.training.benchmark import plot_occlusion, summarise, table
from tests.support import SMALL_BACKBONE, TINY
from tests.training.plots import axes_of
from tests.training.runs import SAVE_EVERY_STEP, killed_at_first_classifier_step

OURS = "volleyball-boxes"
PUBLISHED = "volleyball-boxes+tdrl"
QUICK = [*TINY, "train.latent.epochs=0", "train.classifier.epochs=1"]


def result_of_seed(mca, seconds):
    return {
        "clips": 100,
        "mca": mca,
        "mpca": mca - 1,
        "merged_mca": mca + 1,
        "intervals": {"mca": [mca - 5, mca + 5]},
        "hidden": [mca - 10 * step for step in range(6)],
        "parameters": 1000,
        "seconds": seconds,
        "label_set": "original",
        "classes": 8,
        "box_sources": {},
        "annotations": {},
        "warnings": [],
    }


def test_a_benchmark_keeps_published_figures_apart_and_reuses_its_runs(simulated, gar, tmp_path):
    options = ["--data", simulated, "--seeds", 2, "--out", "out", "--json"]
    command = ["benchmark", OURS, PUBLISHED, *QUICK, *options]
    rows = gar(*command).json

    assert [row["config"] for row in rows] == [OURS, PUBLISHED]
    assert [row["published_mca"] for row in rows] == [None, 92.9]
    for row in rows:
        assert len(row["mca_by_seed"]) == 2
        assert row["mca"] == pytest.approx(statistics.mean(row["mca_by_seed"]))
        assert row["mca"] == pytest.approx(row["hidden"]["0%"])

    out = tmp_path / "out"
    first_seed = (out / OURS / "seed0/model.safetensors").read_bytes()
    assert (out / OURS / "seed1/model.safetensors").read_bytes() != first_seed
    assert "(simulated)" in (out / "benchmark.md").read_text()
    assert "not measured here" in (out / "benchmark.csv").read_text()
    with Image.open(out / "occlusion.png") as plot:
        assert plot.width > 300

    again = gar(*command)
    assert again.json == rows
    assert "Training" not in again.err
    assert "Resuming" not in again.err


def test_two_configs_cannot_share_a_folder(simulated, gar, tmp_path):
    names = ["my config.yaml", "my_config.yaml"]
    for name in names:
        (tmp_path / name).write_text(f"extends: {OURS}")
    assert "run folder" in gar("benchmark", *names, "--data", simulated).error


def test_a_row_of_the_table_by_hand():
    runs = [result_of_seed(80.0, seconds=12.4), result_of_seed(90.0, seconds=None)]
    header, (cells,) = table([summarise("ours", runs, published_mca=95.7)])

    assert dict(zip(header, cells, strict=True)) == {
        "config": "ours",
        "MCA": 85,
        "SD over seeds": 7.1,
        "95% low": 80,
        "95% high": 90,
        "MPCA": 84,
        "merged MCA": 86,
        "MCA, 30% hidden": 55,
        "parameters": 1000,
        "seconds": 12,
        "published MCA (full RGB Volleyball; not measured here)": 95.7,
    }


def test_a_resumed_run_does_not_pass_its_last_part_off_as_its_time(simulated, gar):
    command = ["benchmark", OURS, *TINY, SAVE_EVERY_STEP, "--data", simulated, "--seeds", 1]
    with killed_at_first_classifier_step():
        gar(*command)
    (row,) = gar(*command, "--json").json
    assert row["seconds"] is None


def test_both_tables_tell_of_the_overrides_and_of_missing_frames(simulated, gar):
    data = shutil.copytree(simulated, Path("data"))
    (data / "videos/1/25/24.jpg").unlink()
    (data / "videos/4/50/49.jpg").unlink()
    (data / "videos/4/75/77.jpg").unlink()  # only the ball's frames reach so far
    overrides = [*QUICK, *SMALL_BACKBONE, "actors.ball={frames: 5}", "data.boxes=annotated"]
    options = ["--data", data, "--seeds", 1, "--out", "out", "--json"]
    outcome = gar("benchmark", "volleyball", *overrides, *options)

    (row,) = outcome.json
    facts = [
        "in training, 1 of 18 .*actors",
        "in training, 1 of 18 .*ball",
        "1 of 6 .*actors",
        "2 of 6 .*ball",
    ]
    for pattern, warning in zip(facts, row["warnings"], strict=True):
        assert re.match(pattern, warning)
    assert "Warning: 1 of 18 " in outcome.err

    page = Path("out/benchmark.md").read_text()
    assert all(warning in page for warning in row["warnings"])
    assert f"ball in sight: {row['ball_clips']} of 6" in page
    assert shlex.split(page.splitlines()[-1]) == overrides

    (line,) = csv.DictReader(Path("out/benchmark.csv").read_text("utf-8-sig").splitlines())
    assert (line["clips"], line["simulated"], line["labels"]) == ("6", "yes", "original")
    assert line["warnings"].split("; ") == row["warnings"]
    assert shlex.split(line["overrides"]) == overrides


@pytest.mark.parametrize(
    ("config", "override", "cause"),
    [
        ("volleyball", "data.boxes=annotated", "no frames"),
        (OURS, "data.boxes=detected", "no frames"),
        (OURS, "data.split={train: [1]}", "no test clips"),
    ],
)
def test_nothing_is_trained_that_could_not_be_tested(simulated, gar, config, override, cause):
    data = shutil.copytree(simulated, Path("data"))
    for frame in data.glob("videos/4/*/*.jpg"):
        frame.unlink()
    outcome = gar("benchmark", config, *TINY, override, "--data", data, "--out", "out")

    assert cause in outcome.error
    assert not Path("out").exists()


def test_a_config_s_folder_in_place_of_a_model_points_to_its_run(simulated, box_run, gar):
    run = shutil.copytree(box_run, Path("table/volleyball/seed0"))
    outcome = gar("test", "--model", run.parent, "--data", simulated)
    assert str(run) in outcome.error


def test_an_occlusion_curve_is_the_mean_over_seeds_within_their_range(tmp_path):
    mca = np.array([[90, 85, 80, 75, 70, 60], [80, 75, 70, 65, 60, 40]])
    axes = axes_of(plot_occlusion, tmp_path / "plot.png", {"ours": mca}, "title")

    (curve,) = axes.lines
    assert curve.get_label() == "ours"
    assert curve.get_xdata() == pytest.approx([0, 10, 20, 30, 40, 50])
    assert curve.get_ydata().tolist() == [85, 80, 75, 70, 65, 50]

    (outline,) = axes.collections[0].get_paths()
    assert {(0, 80), (0, 90), (50, 40), (50, 60)} <= {tuple(point) for point in outline.vertices}
