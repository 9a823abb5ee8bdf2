import pytest
import torch

from gar import GarError
from gar.identify.experiment import identify
from gar.identify.images import ImageDecoder, ImageEncoder
from gar.identify.settings import load_experiment


def test_the_image_networks_have_the_shapes_of_table_3():
    images = torch.rand(2, 3, 1, 64 * 64 * 3)
    z = ImageEncoder(outputs=6)(images)
    assert z.shape == (2, 3, 1, 6)
    assert ImageDecoder(inputs=6)(z).shape == images.shape


def test_too_few_keypoints_are_refused():
    overrides = ["process={sequences: 10, steps: 3}", "model={keypoints: 1, latents: 3}"]
    with pytest.raises(GarError, match=r"model\.keypoints.*1.*3"):
        identify(load_experiment("cartpole", overrides))
