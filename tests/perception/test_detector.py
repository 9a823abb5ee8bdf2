import numpy as np
import pytest
import torch
from PIL import Image

from gar import Detections, GarError
from gar.perception.detector import match, run_detector

IMAGE = np.zeros((100, 200, 3), np.uint8)
BOX = [50, 25, 100, 75]
FRACTIONS = [0.4, 0.2, 0.6, 0.8]


class Fixed:
    def __init__(self, result):
        self.result = result

    def detect(self, image):
        return self.result

    def detect_batch(self, images):
        return self.result


@pytest.mark.parametrize(
    ("boxes", "scores", "image", "fact"),
    [
        ([[0.25, 0.25, 0.5, 1.02]], [0.9], IMAGE, "fractions"),
        ([[500, 250, 600, 450]], [0.9], IMAGE, "200x100"),
        ([[*BOX, 0.9, 0]], [0.9], IMAGE, "(1, 6)"),
        (BOX, [0.9], IMAGE, "(4,)"),
        ([BOX], [0.9, 0.9], IMAGE, "(2,)"),
        ([BOX, BOX[:3]], [0.9, 0.9], IMAGE, "numbers"),
        ([[0, 0, np.inf, 50]], [0.9], IMAGE, "infinity"),
        ([BOX], [0.9], torch.zeros(3, 100, 200), "(3, 100, 200)"),
        ([BOX], [0.9], IMAGE[None], "(1, 100, 200, 3)"),
        ([BOX], [0.9], np.array([100, 200]), "(2,)"),
        ([BOX], [0.9], (100, 200), "tuple"),
        ([BOX], [0.9], Image.fromarray(IMAGE), "Image"),
    ],
)
def test_a_mistake_in_pixels_is_named(boxes, scores, image, fact):
    with pytest.raises(GarError, match="from_pixels") as error:
        Detections.from_pixels(boxes, scores, image)
    assert fact in str(error.value)


@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 0]], ids=["colour", "grey"])
def test_a_box_may_be_tiny_or_stick_out_of_the_image(image):
    boxes = torch.tensor([[0, 0, 2, 1], [-20, 50, 220, 150]])
    found = Detections.from_pixels(boxes, torch.ones(2), image)
    np.testing.assert_allclose(found.boxes, [[0, 0, 0.01, 0.01], [-0.1, 0.5, 1.1, 1.5]])


def test_there_may_be_nobody():
    assert Detections.from_pixels([], [], IMAGE).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("result", "images", "fact"),
    [
        (None, 1, "NoneType"),
        (([FRACTIONS], [0.9]), 1, "tuple"),
        (Detections(FRACTIONS, [0.9]), 1, "(4,)"),
        (Detections([FRACTIONS], [0.9, 0.9]), 1, "(2,)"),
        (Detections([FRACTIONS], None), 1, "scores ()"),
        (Detections([FRACTIONS, FRACTIONS[:3]], [0.9, 0.9]), 1, "numbers"),
        (Detections([[0, 0, np.nan, 1]], [0.9]), 1, "NaN"),
        (Detections([BOX], [0.9]), 1, "from_pixels"),
        (Detections([[0.4, 0.2, 0.1, 0.3]], [0.9]), 1, "x1 y1 x2 y2"),
        (Detections([[-40, 0.2, 0.6, 0.8]], [0.9]), 1, "outside"),
        (Detections([FRACTIONS], [90]), 1, "0 and 1"),
        (Detections([FRACTIONS] * 300, [0.9] * 300), 1, "300"),
        (None, 4, "detect_batch"),
        ([], 4, "detect_batch"),
        ([Detections([BOX], [0.9])] * 4, 4, "from_pixels"),
    ],
)
def test_a_detectors_bad_result_is_named(result, images, fact):
    with pytest.raises(GarError, match="detector Fixed") as error:
        run_detector(Fixed(result), [IMAGE] * images)
    assert fact in str(error.value)


def test_two_fair_pairs_are_preferred_to_one_exact_pair():
    found = np.array([[0, 0, 10, 1], [-4, 0, 6, 1]], float)
    truth = np.array([[0, 0, 10, 1], [4, 0, 14, 1]], float)
    assert np.array(match(found, truth)).tolist() == [[0, 1], [1, 0]]
