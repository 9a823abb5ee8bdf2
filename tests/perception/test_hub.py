import json
from copy import deepcopy
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn

from gar import GarError
from gar.core.devices import cpu_has_int8
from gar.core.tensors import local_file
from gar.perception import hub
from gar.perception.detector import Detections, match
from gar.perception.detr import SIZES, Detr
from gar.perception.hub import (
    HubDetector,
    LazyHubDetector,
    Published,
    load_published,
    load_with_transformers,
    one_box_each,
)
from gar.perception.int8 import QuantisedResNet, dead_leaves
from gar.perception.settings import DetectorSettings
from gar.volleyball.calibration import read_stills

NAME = DetectorSettings().name
FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
CPU = torch.device("cpu")
CLASSES = {0: "ball", 1: "Person", 2: "player"}


needs_int8 = pytest.mark.skipif(not cpu_has_int8(), reason="this CPU has no 8-bit convolutions")


class FakeNetwork(nn.Module):
    """Remembers its input, and predicts nothing."""

    def __init__(self, classes):
        super().__init__()
        self.config = SimpleNamespace(id2label=classes, model_type="fake")

    def forward(self, pixel_values):
        self.pixels = pixel_values
        return SimpleNamespace(logits=torch.zeros(0), pred_boxes=torch.zeros(0))


class FakeProcessor:
    """Reports the given ``(class, score, box)`` objects in every image."""

    image_mean = (0.2, 0.4, 0.6)
    image_std = (0.1, 0.2, 0.4)

    def __init__(self, objects=(), size=None, do_normalize=True):
        self.objects = objects
        self.size = size or {"shortest_edge": 800}
        self.do_normalize = do_normalize

    def post_process_object_detection(self, output, threshold):
        objects = [found for found in self.objects if found[1] > threshold]
        labels = torch.tensor([label for label, _, _ in objects])
        scores = torch.tensor([score for _, score, _ in objects])
        boxes = torch.tensor([box for _, _, box in objects]).reshape(-1, 4)
        return [{"labels": labels, "scores": scores, "boxes": boxes}]


@pytest.fixture
def fake_detector(monkeypatch):
    def build(processor, classes=CLASSES):
        monkeypatch.setattr(
            hub, "load_with_transformers", lambda _: (FakeNetwork(classes), processor)
        )
        return HubDetector(DetectorSettings(name="no/such/folder", height=288), CPU, torch.float32)

    return build


@pytest.fixture(scope="module")
def reference():
    """The default detector in transformers, whose version 4 must not fetch the backbone again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("timm.models._builder.load_pretrained", Mock(side_effect=ConnectionError))
        return load_with_transformers(NAME)


@pytest.fixture
def folder(reference, tmp_path):
    """A folder that holds the default detector."""
    for file in FILES:
        (tmp_path / file).symlink_to(local_file(NAME, file))
    return tmp_path


def replace_file(path, text):
    path.unlink()  # it is a link into the hub's cache
    path.write_text(text)


def is_quantised(detector):
    return any(isinstance(layer, QuantisedResNet) for layer in detector.network.modules())


def white_image(height=36, width=64):
    return np.full((height, width, 3), 255, np.uint8)


def test_half_a_body_is_not_another_person_but_a_sure_neighbour_is():
    body = [0.1, 0.1, 0.2, 0.5]
    upper_half = [0.1, 0.1, 0.2, 0.3]
    neighbour = [0.12, 0.2, 0.2, 0.5]
    boxes = np.array([body, upper_half, neighbour])
    scores = np.array([0.995, 0.8, 0.99])

    kept = one_box_each(Detections(boxes, scores))

    assert kept.scores.tolist() == [0.995, 0.99]


def test_each_person_in_the_image_is_reported_once(fake_detector):
    objects = {
        "player at the edge": (2, 0.5, [0.9, 0.1, 1.1, 0.5]),
        "person": (1, 0.99, [0.1, 0.1, 0.2, 0.5]),
        "the same person": (1, 0.98, [0.11, 0.1, 0.21, 0.5]),
        "half of that person": (1, 0.6, [0.1, 0.1, 0.2, 0.3]),
        "ball": (0, 0.9, [0.5, 0.5, 0.6, 0.6]),
        "outside the image": (1, 0.9, [0.3, 1.1, 0.4, 1.5]),
        "below the threshold": (1, 0.2, [0.7, 0.1, 0.8, 0.5]),
    }
    detector = fake_detector(FakeProcessor(objects.values()))

    found = detector.detect(white_image())

    np.testing.assert_allclose(found.boxes, [[0.1, 0.1, 0.2, 0.5], [0.9, 0.1, 1.0, 0.5]])
    np.testing.assert_allclose(found.scores, [0.99, 0.5])


def test_a_detector_without_a_class_for_people_is_refused(fake_detector):
    with pytest.raises(GarError, match=r"no/such/folder.*'person'"):
        fake_detector(FakeProcessor(), classes={0: "ball"})


@pytest.mark.parametrize(
    ("image_size", "fixed_size", "expected"),
    [
        ((720, 1280), None, (288, 512)),
        ((1280, 720), None, (512, 288)),
        ((100, 100), None, (384, 384)),
        ((1, 1024), None, (32, 12288)),
        ((720, 1280), {"height": 64, "width": 96}, (64, 96)),
    ],
)
def test_images_are_scaled_to_one_area_unless_the_detector_has_a_size(
    fake_detector, image_size, fixed_size, expected
):
    detector = fake_detector(FakeProcessor(size=fixed_size))
    detector.detect(white_image(*image_size))
    assert detector.network.pixels.shape == (1, 3, *expected)


@pytest.mark.parametrize(("do_normalize", "expected"), [(True, [8, 3, 1]), (False, [1, 1, 1])])
def test_colours_are_normalised_as_the_processor_says(fake_detector, do_normalize, expected):
    detector = fake_detector(FakeProcessor(do_normalize=do_normalize))
    detector.detect(white_image())
    assert detector.network.pixels[0, :, 0, 0].tolist() == pytest.approx(expected)


def test_gars_own_detr_finds_what_transformers_finds(reference, folder):
    network, processor = reference
    theirs = Published(network, network.config.id2label, processor.to_dict(), processor=processor)
    images = torch.tensor(dead_leaves(128, 96)).reshape(2, 64, 96, 3)
    pixels = images.permute(0, 3, 1, 2) / 64 - 2
    own = load_published(str(folder))

    found = own.find(pixels, threshold=1e-3)

    assert isinstance(own.network, Detr)
    assert (own.size, own.mean, own.std) == (theirs.size, theirs.mean, theirs.std)
    assert own.class_names["1"] == "person"
    assert all(len(scores) > 0 for _, scores, _ in found)
    torch.testing.assert_close(found, theirs.find(pixels, threshold=1e-3), atol=1e-4, rtol=0)


def test_the_run_that_downloads_the_weights_uses_the_same_network_as_later_ones(
    folder, monkeypatch
):
    def download(name):
        (folder / "elsewhere").rename(folder / "config.json")
        return None, None

    (folder / "config.json").rename(folder / "elsewhere")
    monkeypatch.setattr(hub, "load_with_transformers", download)
    assert isinstance(load_published(str(folder)).network, Detr)


@pytest.mark.parametrize(
    "change",
    [{"dilation": True}, {"activation_function": "gelu"}, {"encoder_layers": 5}, {"d_model": None}],
)
def test_another_network_is_left_to_transformers(folder, reference, monkeypatch, change):
    config = json.loads((folder / "config.json").read_text())
    replace_file(folder / "config.json", json.dumps(config | change))
    monkeypatch.setattr(hub, "load_with_transformers", lambda name: reference)
    assert load_published(str(folder)).network is reference[0]


@pytest.mark.parametrize("file", FILES)
def test_a_damaged_file_is_refused(folder, file):
    replace_file(folder / file, "damaged")
    with pytest.raises(GarError, match=folder.name):
        load_published(str(folder))


@needs_int8
def test_the_integer_detector_finds_the_players_of_a_real_still(real):
    stills = read_stills(real / "players")
    still = next(still for still in stills if still.venue == "broadcast")
    detector = HubDetector(DetectorSettings(), CPU, torch.int8)

    found, _ = match(detector.detect(still.image()).boxes, still.players)

    assert is_quantised(detector)
    assert len(found) >= 0.8 * len(still.players)


@needs_int8
def test_a_second_start_reads_the_integers_and_computes_the_same(monkeypatch):
    first = HubDetector(DetectorSettings(), CPU, torch.int8)
    monkeypatch.delattr("gar.perception.int8.quantise")
    second = HubDetector(DetectorSettings(), CPU, torch.int8)

    pixels = torch.randn(1, 3, 64, 96, dtype=first.dtype)
    torch.testing.assert_close(second.network(pixels), first.network(pixels), rtol=0, atol=0)


@needs_int8
def test_the_resnet_of_a_detr_in_transformers_is_quantised_too(reference, monkeypatch):
    monkeypatch.setattr(hub, "load_with_transformers", lambda name: deepcopy(reference))
    monkeypatch.setattr("gar.perception.int8.dead_leaves", partial(dead_leaves, 64, 64))
    detector = HubDetector(DetectorSettings(name="no/such/folder", height=64), CPU, torch.int8)
    assert is_quantised(detector)
    assert detector.detect(white_image()).boxes.shape[1] == 4


def test_a_torch_with_other_operators_falls_back_to_floats(monkeypatch, capsys):
    refuse = Mock(side_effect=RuntimeError("expected at most 3 arguments"))
    monkeypatch.setattr("gar.perception.int8.QuantisedResNet", refuse)
    detector = HubDetector(DetectorSettings(height=64), CPU, torch.int8)

    assert detector.detect(white_image()).boxes.shape[1] == 4
    assert "expected at most 3 arguments" in " ".join(capsys.readouterr().err.split())


def small_random_detr(name):
    torch.manual_seed(0)
    sizes = SIZES | {"d_model": 32, "num_queries": 6, "encoder_layers": 1, "decoder_layers": 1}
    network = Detr(sizes, classes=1).eval().requires_grad_(False)
    network.queries.normal_()
    network.input_projection.weight.mul_(100)  # so that the image matters more than the biases
    return Published(network, {0: "person"}, {"size": {}, "do_normalize": False})


def test_boxes_are_not_rounded_to_bfloat16(monkeypatch):
    monkeypatch.setattr(hub, "load_published", small_random_detr)
    detector = HubDetector(DetectorSettings(), CPU, torch.bfloat16)
    pixels = torch.zeros(1, 3, 32, 32, dtype=torch.bfloat16)

    logits, boxes = detector.network(pixels)

    assert logits.dtype == torch.bfloat16
    assert boxes.dtype == torch.float32


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_batch_gives_what_its_images_give_alone(monkeypatch, device):
    monkeypatch.setattr(hub, "load_published", small_random_detr)
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)
    settings = DetectorSettings(height=64, threshold=0.01)
    detector = LazyHubDetector(settings, torch.device(device), torch.float32)
    images = [dead_leaves(72, 128), white_image(), dead_leaves(128, 72), dead_leaves(36, 64)]

    together = detector.detect_batch(images)

    alone = [detector.detect(image) for image in images]
    assert np.abs(alone[0].boxes[0] - alone[1].boxes[0]).max() > 1e-3
    for found, expected in zip(together, alone, strict=True):
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-4)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize(("device", "batch_size"), [("cpu", 1), ("cuda", 8)])
def test_only_a_gpu_is_given_batches(device, batch_size):
    detector = LazyHubDetector(DetectorSettings(), torch.device(device), torch.float32)
    assert detector.batch_size == batch_size
