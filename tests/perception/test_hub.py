from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from gar import GarError
from gar.core.devices import cpu_has_int8
from gar.perception.detector import Detections, match
from gar.perception.detr import Detr, DetrSizes
from gar.perception.hub import (
    HubDetector,
    InputFormat,
    LazyHubDetector,
    OwnDetr,
    TransformersDetector,
    dead_leaves,
    without_fragments,
)
from gar.perception.int8 import QuantisedResNet
from gar.perception.settings import DetectorSettings
from gar.volleyball.players.calibration import read_stills

CPU = torch.device("cpu")
CLASSES = {0: "ball", 1: "Person", 2: "player"}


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
        loaded = TransformersDetector(FakeNetwork(classes), processor)
        monkeypatch.setattr("gar.perception.hub.load_published", lambda name: loaded)
        return HubDetector(DetectorSettings(height=288), CPU, torch.float32)

    return build


def white_image(height=36, width=64):
    return np.full((height, width, 3), 255, np.uint8)


def test_half_a_body_is_not_another_person_but_a_sure_neighbour_is():
    body = [0.1, 0.1, 0.2, 0.5]
    upper_half = [0.1, 0.1, 0.2, 0.3]
    neighbour = [0.12, 0.2, 0.2, 0.5]
    boxes = np.array([body, upper_half, neighbour])
    scores = np.array([0.995, 0.8, 0.99])

    kept = without_fragments(Detections(boxes, scores))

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
    with pytest.raises(GarError, match="no class 'person' or 'player'"):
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


def test_boxes_are_not_rounded_to_bfloat16():
    detector = HubDetector(DetectorSettings(), CPU, torch.bfloat16)
    pixels = torch.zeros(1, 3, 32, 32, dtype=torch.bfloat16)

    logits, boxes = detector.network(pixels)

    assert logits.dtype == torch.bfloat16
    assert boxes.dtype == torch.float32


@pytest.mark.skipif(not cpu_has_int8(), reason="this CPU has no 8-bit convolutions")
def test_the_integer_detector_finds_the_players_of_a_real_still(real):
    stills = read_stills(real / "players")
    still = next(still for still in stills if still.venue == "broadcast")
    detector = HubDetector(DetectorSettings(), CPU, torch.int8)

    found, _ = match(detector.detect(still.image()).boxes, still.players)

    assert any(isinstance(layer, QuantisedResNet) for layer in detector.network.modules())
    assert len(found) >= 0.8 * len(still.players)


@pytest.mark.skipif(not cpu_has_int8(), reason="this CPU has no 8-bit convolutions")
def test_a_second_start_reads_the_integers_and_computes_the_same(monkeypatch, tmp_path):
    monkeypatch.setenv("GAR_CACHE", str(tmp_path))
    first = HubDetector(DetectorSettings(), CPU, torch.int8)
    monkeypatch.delattr("gar.perception.hub.quantise")
    second = HubDetector(DetectorSettings(), CPU, torch.int8)

    pixels = torch.randn(1, 3, 64, 96, dtype=first.dtype)
    torch.testing.assert_close(second.network(pixels), first.network(pixels), rtol=0, atol=0)


def test_a_torch_with_other_operators_falls_back_to_floats(monkeypatch, capsys):
    def refuse(*_):
        raise RuntimeError("expected at most 3 arguments")

    monkeypatch.setattr("gar.perception.hub.QuantisedResNet", refuse)
    detector = HubDetector(DetectorSettings(height=64), CPU, torch.int8)

    assert detector.detect(dead_leaves()).boxes.shape[1] == 4
    message = " ".join(capsys.readouterr().err.split())
    assert "slower (expected at most 3 arguments)" in message


def small_random_detr(name):
    torch.manual_seed(0)
    sizes = DetrSizes(d_model=32, num_queries=6, encoder_layers=1, decoder_layers=1)
    network = Detr(sizes, classes=1).eval().requires_grad_(False)
    network.queries.normal_()
    network.input_projection.weight.mul_(100)  # so that the image matters more than the biases
    return OwnDetr(network, {0: "person"}, InputFormat())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_batch_gives_what_its_images_give_alone(monkeypatch, device):
    monkeypatch.setattr("gar.perception.hub.load_published", small_random_detr)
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
