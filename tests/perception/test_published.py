import json
from pathlib import Path

import pytest
import torch

from gar import GarError
from gar.core.tensors import local_file
from gar.perception import hub as published
from gar.perception.hub import (
    DETR_FILES,
    OwnDetr,
    TransformersDetector,
    dead_leaves,
    load_published,
    load_with_transformers,
    read_own_detr,
)
from gar.perception.settings import DetectorSettings

NAME = DetectorSettings().name


@pytest.fixture(scope="module")
def reference():
    return TransformersDetector(*load_with_transformers(NAME))


@pytest.fixture
def folder(reference, tmp_path):
    """A folder that holds the default detector."""
    for file in DETR_FILES:
        (tmp_path / file).symlink_to(local_file(NAME, file))
    return tmp_path


def replace_file(path, text):
    path.unlink()  # it is a link into the hub's cache
    path.write_text(text)


def test_gars_own_detr_finds_what_transformers_finds(reference):
    images = torch.tensor(dead_leaves(192, 160)).reshape(2, 96, 160, 3)
    pixels = images.permute(0, 3, 1, 2) / 64 - 2
    own = load_published(NAME)

    found = own.find(pixels, threshold=1e-3)

    assert isinstance(own, OwnDetr)
    assert own.input_format == reference.input_format
    assert list(own.class_names.items())[1] == ("1", "person")
    assert all(len(objects.scores) > 0 for objects in found)
    torch.testing.assert_close(found, reference.find(pixels, threshold=1e-3), atol=1e-4, rtol=0)


def test_the_run_that_downloads_the_weights_uses_the_same_network_as_later_ones(monkeypatch):
    before_and_after = iter([None, "gar's own"])
    monkeypatch.setattr(published, "read_own_detr", lambda name: next(before_and_after))
    monkeypatch.setattr(published, "load_with_transformers", lambda name: (None, None))
    assert load_published(NAME) == "gar's own"


def test_a_folder_is_read_like_the_hubs_cache(folder):
    assert isinstance(load_published(str(folder)), OwnDetr)


@pytest.mark.parametrize(
    "change",
    [{"dilation": True}, {"activation_function": "gelu"}, {"encoder_layers": 5}, {"d_model": None}],
)
def test_another_network_is_left_to_transformers(folder, change):
    config = json.loads((folder / "config.json").read_text())
    replace_file(folder / "config.json", json.dumps(config | change))
    assert read_own_detr(str(folder)) is None


@pytest.mark.parametrize("file", DETR_FILES)
def test_a_damaged_file_is_refused(folder, file):
    replace_file(folder / file, "damaged")
    with pytest.raises(GarError, match="cannot be loaded"):
        load_published(str(folder))


@pytest.mark.parametrize("name", ["nobody/no-such-detector", str(Path("no", "such", "folder"))])
def test_weights_that_are_not_on_the_disk_are_left_to_transformers(name):
    assert read_own_detr(name) is None


def test_the_resnet_of_a_detr_in_transformers_can_be_quantised(reference):
    resnet = reference.network.get_submodule(reference.plain_resnet_path())
    assert resnet.conv1.bias is not None  # its batch norms are folded


def test_loading_fetches_no_weights_for_the_backbone_alone(monkeypatch):
    """Transformers 4 would download them, only to replace them with the detector's own."""

    def refuse(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_pretrained", refuse)
    network, _ = load_with_transformers(NAME)
    assert network.config.model_type == "detr"
