import numpy as np
import pytest
import torch

from gar.models.backbone import AppearanceExtractor, Backbone
from gar.models.settings import BackboneSettings
from gar.perception.tracks import Tracks

BOXES = np.array([[0.125, 0.25, 0.375, 0.75], [0.5, 0.0, 0.75, 0.5]], np.float32)
MIRRORED_BOXES = np.array([[0.625, 0.25, 0.875, 0.75], [0.25, 0.0, 0.5, 0.5]], np.float32)


@pytest.fixture(params=["roi", "crop"])
def extractor(request):
    backbone = Backbone(BackboneSettings(mode=request.param, size=(32, 32), stage=1))
    return AppearanceExtractor(backbone, torch.device("cpu"), torch.float32)


@pytest.fixture
def image():
    return np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def test_flipping_describes_the_mirror_image(extractor, image):
    tracks = Tracks.on_key_frame(BOXES, steps=1)
    mirrored_tracks = Tracks.on_key_frame(MIRRORED_BOXES, steps=1)
    expected = extractor.describe([image[:, ::-1].copy()], mirrored_tracks)

    flipped = extractor.describe_views([image], tracks, flips=True)[1]

    np.testing.assert_allclose(flipped, expected, atol=0.01)
    assert not np.allclose(flipped, extractor.describe([image], tracks), atol=0.01)


def test_only_a_visible_actor_has_an_appearance(extractor, image):
    tracks = Tracks.on_key_frame(BOXES, steps=3)
    tracks.visible[1, 1] = False
    appearance = extractor.describe([None, image, image], tracks)
    assert np.array_equal(appearance.any(-1), tracks.visible)


def test_the_backbone_that_it_is_given_can_still_learn(extractor, image):
    extractor.describe([image], Tracks.on_key_frame(BOXES, steps=1))
    assert all(parameter.requires_grad for parameter in extractor.backbone.parameters())
