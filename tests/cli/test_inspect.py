"""``gar inspect`` for models, and what ``gar export`` refuses."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from torch.torch_version import TorchVersion

from gar.core.tensors import load_tensors, save_tensors
from gar.models.store import FORMAT, VERSION, load_model

ONE_WEIGHT = {"weight": torch.zeros(1)}
"""The oldest safetensors that gar allows cannot store a header without any tensor."""


@pytest.fixture
def model(box_run):
    return box_run / "model.safetensors"


@pytest.fixture
def unfinished_run(box_run):
    folder = Path("unfinished")
    folder.mkdir()
    shutil.copy(box_run / "run.json", folder)
    return folder


@pytest.fixture
def with_own_head(model):
    """A model whose head was registered in the process that trained it, and is not in this one."""
    weights, header = load_tensors(model, FORMAT, VERSION)
    info = header["info"]
    info["model"]["head"]["kind"] = "made-elsewhere"
    path = Path("own.safetensors")
    save_tensors(path, FORMAT, VERSION, weights, {"info": info})
    return path


def test_a_model_is_described_in_words(gar, model):
    lines = gar("inspect", model).out.splitlines()

    assert lines[0].startswith(f"{model}: format version {VERSION}, ")
    assert "Sport: volleyball" in lines
    assert "Window: 12 actors at 3 step(s), 5 frame(s) apart" in lines
    assert "Features: box geometry" in lines
    assert "Latents: 4 for each actor" in lines
    assert "Head: attention, width 8, depth 1, 1 member(s)" in lines
    assert "Trained on: 3 simulated video(s)" in lines
    assert "Detector: facebook/detr-resnet-50, 2.5 times a second; players: everyone" in lines


def test_a_model_is_described_as_json(gar, model):
    loaded = load_model(model)

    description = gar("inspect", model, "--json").json

    assert description["file"] == str(model)
    assert description["labels"] == loaded.info.labels
    assert description["weights"] == sum(part.numel() for part in loaded.state_dict().values())
    assert description["model"]["latent"]["size"] == 4
    assert description["simulated"] is True


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
def test_a_run_folder_is_described_as_its_model(gar, box_run, model, flags):
    outcome = gar("inspect", box_run, *flags)
    assert outcome.code == 0
    assert outcome.out == gar("inspect", model, *flags).out


def test_the_bundled_model_is_described_by_name(gar):
    description = gar("inspect", "bundled", "--json").json

    assert description["sport"] == "volleyball"
    assert description["simulated"] is False
    assert description["has_rally_order"] is True
    assert "Latents: 16 for each actor" in gar("inspect", "bundled").out


def test_a_model_with_a_backbone_and_no_latents_is_described(gar, model):
    weights, header = load_tensors(model, FORMAT, VERSION)
    info = header["info"]
    info["actors"]["backbone"] = {"mode": "crop"}
    info["model"]["latent"] = None
    save_tensors(Path("crops.safetensors"), FORMAT, VERSION, weights, {"info": info})

    lines = gar("inspect", "crops.safetensors").out.splitlines()

    assert "Features: box geometry, appearance from resnet18.tv_in1k (crop)" in lines
    assert "Latents: none" in lines


def test_a_model_can_be_inspected_without_its_head(gar, with_own_head):
    assert "Head: made-elsewhere, " in gar("inspect", with_own_head).out
    assert gar("inspect", with_own_head, "--json").json["model"]["head"]["kind"] == "made-elsewhere"


def test_a_dataset_that_was_also_given_as_out_is_still_a_dataset(gar, simulated, box_run):
    shutil.copytree(simulated, "both")
    shutil.copytree(box_run, "both", dirs_exist_ok=True)
    assert gar("inspect", "both", "--json").json["clips"]["train"] == 12


@pytest.mark.parametrize("command", [["inspect"], ["export", "--out=model.onnx"]], ids=" ".join)
class TestAModelThatCannotBeRead:
    def test_an_unfinished_run(self, gar, unfinished_run, command):
        message = gar(*command, unfinished_run, "--json").error
        assert "unfinished: " in message
        assert "model.safetensors" in message

    def test_a_misspelt_name_of_one_of_gar_s_own(self, gar, command):
        assert "'bundled'" in gar(*command, "bundle", "--json").error

    def test_a_missing_file(self, gar, command):
        assert "none.safetensors" in gar(*command, "none.safetensors", "--json").error

    @pytest.mark.parametrize("kept_bytes", [0, 100, -100])
    def test_a_file_that_is_cut_short(self, gar, model, kept_bytes, command):
        Path("cut.safetensors").write_bytes(model.read_bytes()[:kept_bytes])
        message = gar(*command, "cut.safetensors", "--json").error
        assert message.startswith("error: cut.safetensors: ")
        assert "damaged" in message

    def test_a_file_of_another_kind(self, gar, command):
        save_tensors(Path("other.safetensors"), "gar-checkpoint", 1, ONE_WEIGHT, {})
        message = gar(*command, "other.safetensors", "--json").error
        assert "other.safetensors" in message
        assert "gar-model" in message

    def test_a_file_without_its_settings(self, gar, command):
        save_tensors(Path("bare.safetensors"), FORMAT, VERSION, ONE_WEIGHT, {})
        message = gar(*command, "bare.safetensors", "--json").error
        assert "bare.safetensors" in message


class TestExportRefuses:
    def test_a_name_that_does_not_end_in_onnx(self, gar, model):
        weights = model.read_bytes()
        message = gar("export", model, "--out", model, "--overwrite", "--json").error
        assert ".onnx" in message
        assert model.read_bytes() == weights

    def test_to_replace_a_file_unasked(self, gar):
        Path("model.onnx").write_text("my own")
        message = gar("export", "bundled", "--out", "model.onnx", "--json").error
        assert "model.onnx" in message
        assert "--overwrite" in message
        assert Path("model.onnx").read_text() == "my own"

    def test_a_head_that_is_not_registered(self, gar, with_own_head):
        message = gar("export", with_own_head, "--out", "model.onnx", "--json").error
        assert "'made-elsewhere'" in message
        assert "gar.register_head" in message

    def test_to_start_on_an_old_torch(self, gar, monkeypatch):
        monkeypatch.setattr("torch.__version__", TorchVersion("2.8.0+cpu"))
        message = gar("export", "bundled", "--out", "model.onnx", "--json").error
        assert "2.9" in message
        assert "2.8.0+cpu" in message

    def test_to_start_without_the_onnx_extra(self, gar, monkeypatch):
        def without_onnx(package):
            return None if package == "onnx" else find_spec(package)

        monkeypatch.setattr("torch.__version__", TorchVersion("2.10.0"))
        monkeypatch.setattr("gar.models.onnx.find_spec", without_onnx)
        message = gar("export", "bundled", "--out", "model.onnx", "--json").error
        assert "onnx" in message
        assert not Path("model.onnx").exists()


def test_a_track_file_is_described(gar, tmp_path):
    tracks = tmp_path / "tracks.txt"
    tracks.write_text("id,frame,x1,y1,x2,y2\n7,1,20,60,36,100\n7,2,22,60,38,100\n")
    described = gar("inspect", tracks).out
    assert "2 boxes of 1 track(s)" in described
    assert "by the header: frame 2" in described
    assert "x = 38 and y = 100" in described


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        ("data.labels=original actors.frames=3", []),
        ("train.seed=1 --reader pyav", ["train.seed"]),
    ],
)
def test_only_a_key_that_has_no_effect_is_warned_of(gar, simulated, arguments, unused):
    outcome = gar("inspect", simulated, *arguments.split())
    assert re.findall(r"Warning: '(.*?)'", outcome.err) == unused
    assert "'data.labels'" in gar("inspect", "bundled", "--labels", "original").err
