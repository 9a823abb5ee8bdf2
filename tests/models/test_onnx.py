"""An export takes many seconds, so a few tiny models stand for every kind."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import gar
from gar import GarError, register_head
from gar.models import onnx as export
from gar.models.onnx import export_onnx
from gar.models.recogniser import ClipClassifier
from gar.models.store import save_model
from tests.models.custom_heads import MeanHead
from tests.models.helpers import fill_missing, needs_export, small_model
from tests.support import random_batch

pytestmark = needs_export

FEATURES = 6
READY_MADE = [f"actors.precomputed={FEATURES}", "actors.geometry=false"]
TINY_HEAD = "model.head={width: 8, depth: 1, heads: 2, members: 1}"

SIZES = [(1, 3, 5), (4, 1, 5), (2, 2, 5), (2, 8, 3), (2, 40, 12), (3, 3, 1), (2, 5, 40), (1, 1, 1)]
"""Numbers of clips, steps and actors. The models have 3 steps and 5 slots."""


@dataclass
class Exported:
    model_file: Path
    graph_file: Path
    summary: dict
    session: Any

    def run(self, inputs):
        (probabilities,) = self.session.run(["probabilities"], inputs)
        return probabilities


def exported_from(model, folder):
    import onnxruntime

    model_file = folder / "model.safetensors"
    graph_file = folder / "model.onnx"
    save_model(model, model_file)
    summary = gar.export(str(model_file), str(graph_file))
    return Exported(model_file, graph_file, summary, onnxruntime.InferenceSession(graph_file))


@pytest.fixture(scope="module")
def of_boxes(tmp_path_factory):
    """An attention model of boxes and the ball, with a temperature."""
    torch.manual_seed(0)
    overrides = [TINY_HEAD, "actors.ball={}"]
    model = small_model("volleyball-boxes", *overrides, temperature=0.3, mirror=None)
    return exported_from(model, tmp_path_factory.mktemp("boxes"))


@pytest.fixture(scope="module")
def predictor(of_boxes):
    return gar.load(of_boxes.model_file, device="cpu")


def box_inputs(clips, steps, actors):
    """Clips in which what is missing is NaN. Of several, the first has no ball, the last nobody."""
    batch = random_batch(clips, steps, actors)
    visible = batch["visible"]
    visible[0, steps // 2, 0] = True
    ball = torch.rand(clips, 31, 2)
    ball[:, 3:9] = torch.nan
    if clips > 1:
        ball[0] = torch.nan
        visible[-1] = False
    return {
        "visible": visible.numpy(),
        "boxes": fill_missing(batch["boxes"], visible, torch.nan).numpy(),
        "aspect": np.linspace(1, 2, clips, dtype=np.float32),
        "ball": ball.numpy(),
    }


def model_of_features(head, latent="null"):
    register_head("mine")(head)
    overrides = [*READY_MADE, TINY_HEAD, "model.head.kind=mine", f"model.latent={latent}"]
    return small_model("volleyball-boxes", *overrides, mirror=None)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_onnx_runtime_gives_the_predictor_s_probabilities(of_boxes, predictor, size):
    inputs = box_inputs(*size)
    expected = predictor.classify(**inputs)
    assert expected[0].std() > 0.01, "a model that is uniform would prove nothing"
    assert_close(of_boxes.run(inputs), expected, atol=1e-4, rtol=0)


def test_the_graph_says_what_it_takes_and_gives(of_boxes, predictor):
    types = {value.name: value.type for value in of_boxes.session.get_inputs()}
    metadata = of_boxes.session.get_modelmeta().custom_metadata_map

    assert of_boxes.summary["inputs"] == list(types) == ["visible", "boxes", "aspect", "ball"]
    assert list(types.values()) == ["tensor(bool)", *["tensor(float)"] * 3]
    assert json.loads(metadata["format"]) == "gar-onnx"
    assert json.loads(metadata["version"]) == 1
    assert json.loads(metadata["labels"]) == predictor.labels
    assert json.loads(metadata["step_seconds"]) == 0.2
    assert len(json.loads(metadata["ball_seconds"])) == len(of_boxes.summary["ball_seconds"]) == 31


@torch.no_grad()
def test_the_graph_averages_a_clip_with_its_mirror_image(tmp_path):
    register_head("mine")(MeanHead)
    overrides = ["actors={geometry: false, motion: true}", "model.latent=null"]
    model = small_model("volleyball-boxes", *overrides, TINY_HEAD, "model.head.kind=mine")
    inputs = box_inputs(3, 4, 6)
    del inputs["ball"]

    expected = ClipClassifier(model)(**{name: torch.tensor(inputs[name]) for name in inputs})
    assert_close(exported_from(model, tmp_path).run(inputs), expected.numpy(), atol=1e-5, rtol=0)


def test_the_graph_names_no_folder_of_this_machine(of_boxes):
    content = of_boxes.graph_file.read_bytes()
    for package in (gar, torch):
        folder = Path(package.__file__).parent
        assert content.count(bytes(folder)) == 0


@torch.no_grad()
def test_a_head_of_one_s_own_on_ready_made_features(tmp_path):
    model = model_of_features(MeanHead, latent="{past: 2}")
    exported = exported_from(model, tmp_path)

    assert exported.summary["inputs"] == ["visible", "appearance"]
    for size in SIZES:
        visible = torch.rand(size) > 0.3
        appearance = fill_missing(torch.randn(*size, FEATURES), visible, torch.nan)
        expected = ClipClassifier(model)(visible, appearance=appearance)
        found = exported.run({"visible": visible.numpy(), "appearance": appearance.numpy()})
        assert_close(found, expected.numpy(), atol=1e-4, rtol=0)


def test_a_graph_that_disagrees_with_torch_is_not_written(tmp_path):
    class DiffersWhenExported(MeanHead):
        def forward(self, z, visible):
            logits = super().forward(z, visible)
            return -logits if torch.compiler.is_exporting() else logits

    with pytest.raises(GarError, match=r"head 'mine'.*ONNX Runtime"):
        export_onnx(model_of_features(DiffersWhenExported), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_head_that_cannot_be_traced_is_named(tmp_path):
    class Branches(MeanHead):
        def forward(self, z, visible):
            if z.sum() > 0:
                z = -z
            return super().forward(z, visible)

    with pytest.raises(GarError, match=r"head 'mine'.*torch\.export"):
        export_onnx(model_of_features(Branches), tmp_path / "model.onnx")


def test_a_name_of_another_kind_of_file_is_refused(tmp_path):
    with pytest.raises(GarError, match=r"model\.pt: .*\.onnx"):
        export_onnx(small_model(), tmp_path / "model.pt")


def test_a_file_that_exists_is_kept(tmp_path):
    out = tmp_path / "model.onnx"
    out.write_text("mine")
    with pytest.raises(GarError, match="--overwrite"):
        export_onnx(small_model(), out)
    assert out.read_text() == "mine"


def test_a_predictor_s_own_weights_are_exported_from_a_copy(monkeypatch):
    monkeypatch.setattr(export, "export_onnx", lambda *arguments: arguments)
    predictor = gar.load(device="cpu")
    predictor.model.heads[0].classify.weight.data.zero_()

    model, out, overwrite, _inputs = gar.export(predictor, "model.onnx", overwrite=True)

    assert model is not predictor.model
    assert_close(model.state_dict(), predictor.model.state_dict())
    assert (out, overwrite) == (Path("model.onnx"), True)


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(GarError, match=r"onnxscript.*onnx extra"):
        export_onnx(small_model(), tmp_path / "model.onnx")
