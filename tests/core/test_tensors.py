"""Stored and pretrained weights."""

from pathlib import Path

import pytest
import torch
from torch import nn

from gar import GarError
from gar.core.tensors import fold_batch_norms, load_tensors, load_weights, save_tensors
from gar.models.backbone import Backbone
from gar.models.settings import BackboneSettings
from gar.perception.hub import load_with_transformers

WEIGHT = torch.arange(6.0).reshape(2, 3)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    tensors = {"weight": WEIGHT, "tied": WEIGHT}
    save_tensors(path, "gar-model", 2, tensors, header={"labels": ["set"]})
    return path


def test_tensors_and_their_header_come_back(saved):
    tensors, header = load_tensors(saved, "gar-model", version=2)

    assert torch.equal(tensors["weight"], WEIGHT)
    assert torch.equal(tensors["tied"], WEIGHT)
    assert header["labels"] == ["set"]


def test_one_changed_bit_is_noticed(saved):
    raw = bytearray(saved.read_bytes())
    raw[-1] ^= 1
    saved.write_bytes(raw)
    with pytest.raises(GarError, match="checksum"):
        load_tensors(saved, "gar-model", version=2)


def test_a_truncated_file_is_named(saved):
    saved.write_bytes(saved.read_bytes()[:-8])
    with pytest.raises(GarError, match=r"model\.safetensors"):
        load_tensors(saved, "gar-model", version=2)


def test_another_format_and_a_later_version_are_refused(saved):
    with pytest.raises(GarError, match="gar-checkpoint"):
        load_tensors(saved, "gar-checkpoint", version=2)
    with pytest.raises(GarError, match="Upgrade gar"):
        load_tensors(saved, "gar-model", version=1)


def test_weights_that_fit_are_loaded():
    layer = nn.Linear(3, 2, bias=False)
    load_weights(layer, {"weight": WEIGHT}, Path("model.safetensors"))
    assert torch.equal(layer.weight, WEIGHT)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"kernel": WEIGHT}, "'weight'.*'kernel'"),
        ({"weight": WEIGHT.T}, r"'weight'.*\[3, 2\].*\[2, 3\]"),
    ],
)
def test_weights_that_do_not_fit_are_named(weights, message):
    layer = nn.Linear(3, 2, bias=False)
    with pytest.raises(GarError, match=message):
        load_weights(layer, weights, Path("model.safetensors"))


def offline(*_, **__):
    raise ConnectionError("no route")


def test_without_a_network_the_message_names_the_weights_and_the_way_round(monkeypatch):
    backbone = Backbone(BackboneSettings())

    monkeypatch.setattr("transformers.AutoImageProcessor.from_pretrained", offline)
    message = r"facebook/detr-resnet-50.*--detector FOLDER"
    with pytest.raises(GarError, match=message):
        load_with_transformers("facebook/detr-resnet-50")

    # This is patched last, or a lazy import in transformers would keep the stand-in.
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    message = r"timm/resnet18\.tv_in1k.*actors\.backbone\.weights=FOLDER"
    with pytest.raises(GarError, match=message):
        backbone.load_pretrained()


@pytest.mark.parametrize("bias", [False, True])
def test_folding_a_batch_norm_keeps_the_outputs(bias):
    network = nn.Sequential(nn.Conv2d(3, 4, 3, bias=bias), nn.BatchNorm2d(4)).eval()
    for tensor in network[1].state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    images = torch.randn(2, 3, 8, 8)
    expected = network(images)

    fold_batch_norms(network)

    assert isinstance(network[1], nn.Identity)
    torch.testing.assert_close(network(images), expected)
