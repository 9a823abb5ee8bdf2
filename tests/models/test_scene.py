"""The whole frame as an actor, and the backbone's projection and batch norms."""

import pytest
import torch
from torch.testing import assert_close

from gar.models.backbone import Backbone
from gar.models.features import BALL, PLAYER, SCENE, FeatureExtractor
from gar.models.settings import ActorSettings, BackboneSettings
from tests.support import random_batch

SMALL = {"size": (32, 64), "stage": 1, "channels": 4, "scene": True, "finetune": True}


def batch_with_frames():
    pixels = torch.randint(256, (3, 3, 32, 64, 3), dtype=torch.uint8)
    return random_batch() | {"pixels": pixels}


def test_the_scene_sees_what_no_box_covers():
    backbone = Backbone(BackboneSettings(**SMALL))
    pixels = torch.zeros(2, 32, 64, 3, dtype=torch.uint8)
    pixels[1, :, -8:] = 255
    boxes = torch.tensor([0.0, 0.2, 0.1, 0.8]).expand(2, 1, 4)

    features = backbone.by_key(backbone(pixels, boxes, torch.ones(2, 1, dtype=torch.bool)))

    assert_close(*features["appearance"])
    assert not torch.allclose(*features["scene"])


def test_the_scene_has_the_last_slot_and_is_missing_with_the_players():
    extractor = FeatureExtractor(ActorSettings(frames=3, backbone=SMALL, ball={}))
    batch = batch_with_frames()
    batch["visible"][0, 0] = True
    batch["visible"][0, 1] = False

    actors = extractor(batch)

    assert actors.kind.tolist() == [*[PLAYER] * 5, BALL, SCENE]
    assert actors.visible[0, :2, -1].tolist() == [True, False]


def test_drawn_frames_are_described_as_in_the_whole_clip():
    extractor = FeatureExtractor(ActorSettings(frames=3, backbone=SMALL))
    batch = batch_with_frames()
    steps = torch.tensor([[0, 2], [1, 2], [0, 1]])
    shown = (torch.arange(3)[:, None], steps)

    whole = extractor.embed_pixels(batch)
    drawn = extractor.embed_pixels(batch | {"pixels": batch["pixels"][shown], "steps": steps})

    for name in ("appearance", "scene"):
        assert_close(drawn[name][shown], whole[name][shown])
        assert not drawn[name][0, 1].any()


def test_every_seed_starts_from_the_same_projection():
    first, second = (Backbone(BackboneSettings(**SMALL)) for _ in range(2))
    assert_close(first.projection.weight, second.projection.weight)


@pytest.mark.parametrize("train_norms", [False, True])
def test_batch_norms_learn_only_on_request(train_norms):
    backbone = Backbone(BackboneSettings(**SMALL, train_norms=train_norms)).train()
    batch = batch_with_frames()
    backbone(batch["pixels"], batch["boxes"], batch["visible"])
    assert bool(backbone.network.bn1.running_mean.any()) == train_norms
