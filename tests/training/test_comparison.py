import shutil
from pathlib import Path

import pytest

import gar as api
from gar.models.store import MODEL_FILE, load_model, model_file, save_model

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
    assert "with 4 videos, p cannot fall below 0.05" in result["warnings"][-1]

    low, high = result["interval"]
    swapped = api.compare(box_run, "bundled-boxes", simulated, split="all", labels="original")
    assert low < result["difference"] < high
    assert swapped["interval"] == pytest.approx([-high, -low])
    assert swapped["p"] == result["p"]


def test_a_model_does_not_differ_from_itself(simulated, box_run, gar):
    printed = gar("compare", box_run, box_run, "--data", simulated).out
    assert "+0.0  (95%: +0.0 to +0.0), p = 1\n" in printed
    assert "there is one video" in printed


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
        ({"labels": "corrected"}, "the original labels, and the other the corrected ones"),
        ({"split": {"test": ["3"]}}, r"scored on different clips \(6 and 6\)"),
        ({"merge": {"left_pass": "left_set", "right_pass": "right_set"}}, "the same classes"),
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
