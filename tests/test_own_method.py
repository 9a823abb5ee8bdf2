"""A researcher's own head, prior, loss term and dataset go everywhere that gar's do."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import gar as api
from gar.core.own_code import import_plugin, source_hash
from gar.models.onnx import missing_for_export
from gar.models.store import load_model
from tests.support import TINY, BlobDetector, moving_blobs

pytestmark = pytest.mark.usefixtures("empty_registries")

EXAMPLE = Path(__file__).parents[1] / "examples/own_method.py"
OWN = ["model.head.kind=gru", "model.latent.prior=random-walk", "train.losses.latent.smooth=0.1"]
QUICK = [*TINY, "train.protocol=final", "train.classifier={epochs: 4, batch: 16, lr: 0.02}"]


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def slopes(clips=120):
    """Noisy features that rise or fall, so that only the order of the steps tells the label."""
    random = np.random.default_rng(0)
    rises = random.random(clips) < 0.5
    trends = np.outer(2 * rises - 1, np.linspace(-1, 1, 4))[:, :, None, None]
    features = trends + random.normal(0, 0.3, (clips, 4, 2, 3))
    return {"features": features, "label": np.where(rises, "rise", "fall")}


@pytest.fixture
def data():
    np.savez("slopes.npz", **slopes())
    return "slopes.npz"


def history(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def test_one_file_adds_three_rows_and_editing_it_retrains_only_those(gar, data):
    shutil.copy(EXAMPLE, "mine.py")
    configs = ["features", "features+tdrl", *(f"features+{change}" for change in OWN)]
    command = ["--plugin", "mine.py", "benchmark", *configs, *QUICK, "--data", data, "--seeds", 1]

    def benchmark():
        rows = gar(*command, "--out", "table", "--json").json
        models = Path("table").glob("*/seed0/model.safetensors")
        return rows, {model.parts[1]: model.stat().st_mtime_ns for model in models}

    rows, saved = benchmark()
    assert [row["config"] for row in rows] == configs
    assert rows[2]["mca"] > 90  # chance is 50
    assert benchmark() == (rows, saved)

    source = Path("mine.py").read_text()
    Path("mine.py").write_text(source.replace("(states[:, -1])", "(states[:, -1]) * 0"))
    edited_rows, edited = benchmark()
    assert edited_rows[2]["mca"] < 70
    assert {name for name in saved if saved[name] == edited[name]} == {"features", "features+tdrl"}


def test_all_three_are_trained_saved_tested_and_exported(gar, data, empty_registries):
    plugin = ["--plugin", EXAMPLE]
    assert gar(*plugin, "train", "features", *QUICK, *OWN, "--data", data, "--out", "run").code == 0
    assert load_model("run").latent.prior.log_step.abs().min() > 0
    assert history("run")[0]["own/smooth"] > 0
    assert "head 'gru', prior 'random-walk'" in Path("run/README.md").read_text()

    empty_registries()
    assert "--plugin" in gar("test", "--model", "run", "--data", data).error
    assert gar(*plugin, "test", "--model", "run", "--data", data, "--json").json["mca"] > 90
    explained = gar(*plugin, "explain", "--model", "run", "--data", data, "--json").json
    assert list(explained["sparsity"]) == ["decoder", "classifier"]
    if not missing_for_export():
        assert gar(*plugin, "export", "run", "--out", "own.onnx").code == 0


def test_a_model_says_when_its_head_has_been_edited_and_its_run_does_not_go_on(data, capfd):
    shutil.copy(EXAMPLE, "mine.py")
    import_plugin("mine.py")
    api.train("features", data, "run", [*QUICK, OWN[0]])
    api.load("run")
    assert "has changed" not in capfd.readouterr().err

    Path("mine.py").write_text(Path("mine.py").read_text().replace("amax", "mean"))
    import_plugin("mine.py")
    api.load("run")
    assert "head 'gru' has changed" in capfd.readouterr().err
    with pytest.raises(api.GarError, match="earlier version of the head 'gru'"):
        api.train("features", data, "run", [*QUICK, OWN[0]], resume=True)


def test_a_helper_beside_the_plugin_is_part_of_its_source(monkeypatch):
    Path("beside.py").write_text("def scale():\n    return 1\n")
    monkeypatch.syspath_prepend(".")
    Path("mine.py").write_text("from beside import scale\ndef term(inputs):\n    return scale()\n")
    import_plugin("mine.py")
    term = sys.modules["gar_plugin_mine"].term
    before = source_hash(term)
    Path("beside.py").write_text("def scale():\n    return 2\n")
    assert source_hash(term) != before


def test_a_class_with_no_file_is_known_by_what_it_does():
    def typed(number, blank_lines=0):
        names = {"__name__": "__main__"}
        exec("\n" * blank_lines + f"class Head:\n  def f(self):\n    return {number}", names)
        return source_hash(names["Head"])

    assert typed(1) == typed(1, blank_lines=3) != typed(2)


@pytest.mark.parametrize("phase", ["latent", "classifier"])
def test_a_term_with_weights_is_trained_in_its_own_phase(data, phase):
    saw_labels = set()

    @api.register_loss("to-one")
    class ToOne(torch.nn.Module):
        def __init__(self, spec):
            super().__init__()
            self.number = torch.nn.Parameter(torch.zeros(()))

        def forward(self, inputs):
            saw_labels.add(inputs.labels is not None)
            return (self.number - 1).square()

    api.train("features", data, "run", [*QUICK, f"train.losses.{phase}.to-one=1"])
    logged = [record for record in history("run") if "own/to-one" in record]
    assert {record["stage"] for record in logged} == {f"final/{phase}"}
    assert logged[-1]["own/to-one"] < logged[0]["own/to-one"]
    assert saw_labels == {phase == "classifier"}


def test_a_term_or_a_prior_of_the_wrong_shape_is_refused(data):
    api.register_loss("each")(lambda inputs: inputs.z.sum((1, 2, 3)))
    with pytest.raises(api.GarError, match=r"loss term 'each'.*\[6\]"):
        api.train("features", data, "one", [*QUICK, "train.losses.latent.each=1"])

    @api.register_prior("summed")
    class Summed(api.Prior):
        def log_prob(self, z, observed):
            return -z.square().sum()

    with pytest.raises(ValueError, match="for each clip"):
        api.train("features", data, "two", [*QUICK, "model.latent.prior=summed"])


@pytest.mark.parametrize(
    "key", ["model.latent.prior=x", "train.losses.classifier.x=1", "data.layout=x"]
)
def test_a_name_that_is_not_registered_says_how_to_register_it(data, key):
    with pytest.raises(api.GarError, match=r"'x'.*gar\.register_"):
        api.train("features", data, "run", [key])


def test_a_dataset_of_arrays_is_read_again_in_the_test():
    api.register_dataset("counted")(lambda path: slopes(int(path.read_text())))
    Path("count.txt").write_text("100")
    run = api.train("features", "count.txt", "run", [*QUICK, "data.layout=counted"])
    assert api.evaluate(run, "count.txt", split="all")["clips"] == 100


def test_a_dataset_of_videos_goes_through_the_detector(tmp_path):
    moving_blobs(tmp_path / "game.mp4", seconds=1)
    columns = {"video": ["game.mp4"] * 2, "time": [0.3, 0.6], "label": ["Goal", "save"]}
    api.register_dataset("games")(lambda folder: columns)
    changes = [*TINY, "data.layout=games", "actors.backbone=null"]
    run = api.train("custom", tmp_path, "run", changes, detector=BlobDetector())
    assert api.load(run).labels == ["goal", "save"]

    columns |= {"time": [0.3, 0.3], "label": ["goal", "goal"], "split": ["train", "test"]}
    with pytest.raises(api.GarError, match=r"game\.mp4@0\.300"):
        api.train("custom", tmp_path, "leak", changes, detector=BlobDetector())


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [("none.py", "no such plugin"), ("no_such_module", "no such module"), ("bad.py", "line 2")],
)
def test_a_plugin_that_cannot_be_imported_gets_one_message(gar, plugin, cause):
    Path("bad.py").write_text("import gar\ndef f(:\n")
    assert cause in gar("--plugin", plugin, "presets").error


def test_an_installed_package_registers_itself_by_an_entry_point(monkeypatch, data):
    shutil.copy(EXAMPLE, "installed_method.py")
    Path("method-1.dist-info").mkdir()
    Path("method-1.dist-info/METADATA").write_text("Name: method\nVersion: 1\n")
    points = "[gar.plugins]\nmethod = installed_method\n"
    Path("method-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("gar.core.own_code._has_imported", False)

    run = api.train("features", data, "run", [*QUICK, OWN[0]])
    assert type(load_model(run).heads[0]).__name__ == "GRUHead"
