"""``Detections.from_pixels``."""

import numpy as np
import pytest
import torch
from PIL import Image

from gar import Detections, GarError

IMAGE = np.zeros((100, 200, 3), np.uint8)
BOX = [50, 25, 100, 75]

MISTAKES = {
    "its boxes look like fractions": ([[0.25, 0.25, 0.5, 1.02]], [0.9], IMAGE),
    "far outside the image of 200x100 pixels": ([[500, 250, 600, 450]], [0.9], IMAGE),
    "its boxes have the shape (1, 6) and": ([[*BOX, 0.9, 0]], [0.9], IMAGE),
    "its boxes have the shape (4,) and": (BOX, [0.9], IMAGE),
    "and its scores (2,)": ([BOX], [0.9, 0.9], IMAGE),
    "not arrays of numbers": ([BOX, BOX[:3]], [0.9, 0.9], IMAGE),
    "its boxes hold NaN or infinity": ([[0, 0, np.inf, 50]], [0.9], IMAGE),
    "its image has the shape (3, 100, 200)": ([BOX], [0.9], torch.zeros(3, 100, 200)),
    "its image has the shape (1, 100, 200, 3)": ([BOX], [0.9], IMAGE[None]),
    "its image has the shape (2,)": ([BOX], [0.9], np.array([100, 200])),
    "its image is of the type tuple": ([BOX], [0.9], (100, 200)),
    "its image is of the type Image": ([BOX], [0.9], Image.fromarray(IMAGE)),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(cause):
    with pytest.raises(GarError, match=r"^Detections\.from_pixels: ") as error:
        Detections.from_pixels(*MISTAKES[cause])
    assert cause in str(error.value)


@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 0]], ids=["colour", "grey"])
def test_a_box_may_be_tiny_or_stick_out_of_the_image(image):
    boxes = torch.tensor([[0, 0, 2, 1], [-20, 50, 220, 150]])
    found = Detections.from_pixels(boxes, torch.ones(2), image)
    np.testing.assert_allclose(found.boxes, [[0, 0, 0.01, 0.01], [-0.1, 0.5, 1.1, 1.5]])


def test_there_may_be_nobody():
    assert Detections.from_pixels([], [], IMAGE).boxes.shape == (0, 4)
