import pytest
import torch
from torch.testing import assert_close

from gar.models.features import (
    APPEARANCE_VARIANCE,
    BALL,
    PLAYER,
    SCENE,
    STD_FLOOR,
    FeatureExtractor,
)
from gar.models.geometry import GEOMETRY_SIZE, describe_geometry
from gar.models.settings import ActorSettings, BackboneSettings
from tests.models.helpers import WITH_SCENE, batch_with_frames
from tests.support import random_batch


def batch_with_appearance(size, clips=3):
    """Every feature has a mean of 7 and a deviation of 3, and a missing actor's are NaN."""
    batch = random_batch(clips)
    appearance = 7 + 3 * torch.randn(clips, 3, 5, size)
    appearance[~batch["visible"]] = torch.nan
    return batch | {"appearance": appearance}


def test_geometry_comes_before_appearance():
    batch = batch_with_appearance(size=2)
    features = FeatureExtractor(ActorSettings(precomputed=2))(batch).features

    geometry, appearance = features.split([GEOMETRY_SIZE, 2], dim=-1)

    assert_close(geometry, describe_geometry(batch["boxes"], batch["visible"], batch["aspect"]))
    assert_close(appearance, batch["appearance"].nan_to_num())


@pytest.mark.parametrize(("size", "variance"), [(4, 4), (256, APPEARANCE_VARIANCE)])
def test_appearance_is_standardised_over_the_visible_and_its_variance_is_capped(size, variance):
    extractor = FeatureExtractor(ActorSettings(precomputed=size, geometry=False))
    batch = batch_with_appearance(size, clips=50)

    extractor.standardise_by([batch])

    features = extractor(batch).features[batch["visible"]]
    assert_close(features.mean(0), torch.zeros(size), atol=1e-4, rtol=0)
    assert features.var(0).sum() == pytest.approx(variance / (1 + STD_FLOOR) ** 2, rel=0.01)


def test_one_visible_actor_is_too_few_to_standardise_by():
    extractor = FeatureExtractor(ActorSettings(precomputed=2))
    alone = {
        "appearance": torch.randn(1, 1, 1, 2),
        "visible": torch.ones(1, 1, 1, dtype=torch.bool),
    }
    extractor.standardise_by([alone])
    assert extractor.scale.tolist() == [1, 1]


def test_an_actor_s_position_is_its_mean_centre_while_it_is_seen():
    missing = [torch.nan] * 4
    first_step = [[0.1, 0, 0.3, 1], [0.6, 0, 0.8, 1], missing]
    second_step = [[0.3, 0, 0.5, 1], missing, missing]
    boxes = torch.tensor([[first_step, second_step]])
    batch = {"boxes": boxes, "visible": boxes.isfinite().all(-1), "aspect": torch.ones(1)}

    actors = FeatureExtractor(ActorSettings())(batch)

    assert_close(actors.position, torch.tensor([[0.3, 0.7, torch.inf]]))


def test_pixels_become_appearance_and_the_caller_s_batch_is_kept():
    backbone = BackboneSettings(size=(32, 32), stage=1)
    extractor = FeatureExtractor(ActorSettings(backbone=backbone))
    batch = random_batch() | {"pixels": torch.randint(256, (3, 3, 32, 32, 3), dtype=torch.uint8)}

    embedded = extractor.embed_pixels(batch)

    assert "pixels" in batch
    assert "pixels" not in embedded
    assert_close(extractor(embedded).features, extractor(batch).features)


def test_the_scene_has_the_last_slot_and_is_missing_with_the_players():
    extractor = FeatureExtractor(ActorSettings(frames=3, backbone=WITH_SCENE, ball={}))
    batch = batch_with_frames()
    batch["visible"][0, 0] = True
    batch["visible"][0, 1] = False

    actors = extractor(batch)

    assert actors.kind.tolist() == [*[PLAYER] * 5, BALL, SCENE]
    assert actors.visible[0, :2, -1].tolist() == [True, False]


def test_drawn_frames_are_described_as_in_the_whole_clip():
    extractor = FeatureExtractor(ActorSettings(frames=3, backbone=WITH_SCENE))
    batch = batch_with_frames()
    steps = torch.tensor([[0, 2], [1, 2], [0, 1]])
    shown = (torch.arange(3)[:, None], steps)

    whole = extractor.embed_pixels(batch)
    drawn = extractor.embed_pixels(batch | {"pixels": batch["pixels"][shown], "steps": steps})

    for name in ("appearance", "scene"):
        assert_close(drawn[name][shown], whole[name][shown])
        assert not drawn[name][0, 1].any()


def test_the_ball_has_the_last_slot_and_changes_no_player():
    batch = random_batch() | {"ball": torch.rand(3, 31, 2)}
    actors = FeatureExtractor(ActorSettings(frames=3, ball={}))(batch)
    players = FeatureExtractor(ActorSettings(frames=3))(batch)

    assert actors.kind.tolist() == [*[PLAYER] * 5, BALL]
    assert torch.equal(actors.features[:, :, :5, :GEOMETRY_SIZE], players.features)
    assert not actors.features[:, :, :5, GEOMETRY_SIZE:].any()
