import pytest
import torch
from torch import nn

from gar import GarError
from gar.core.tensors import fold_batch_norms
from gar.models.backbone import Backbone
from gar.models.settings import BackboneSettings
from gar.perception.hub import load_with_transformers


def offline(*_, **__):
    raise ConnectionError("no route")


def test_without_a_network_the_message_names_the_weights_and_the_way_round(monkeypatch):
    backbone = Backbone(BackboneSettings())

    monkeypatch.setattr("transformers.AutoImageProcessor.from_pretrained", offline)
    message = r"facebook/detr-resnet-50: these pretrained weights.*--detector FOLDER"
    with pytest.raises(GarError, match=message):
        load_with_transformers("facebook/detr-resnet-50")

    # This is patched last, or a lazy import in transformers would keep the stand-in.
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    message = r"timm/resnet18\.a1_in1k: these pretrained.*actors\.backbone\.weights=FOLDER"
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
