import torch
from torch.testing import assert_close

from gar.models.geometry import describe_motion, mirror_boxes
from tests.support import random_batch

TIMES = torch.tensor([-0.1, 0.0, 0.1])
ACROSS = 0


def motion_of(batch, **changes):
    batch = batch | changes
    return describe_motion(batch["boxes"], batch["visible"], batch["aspect"], TIMES)


def test_a_camera_that_pans_moves_nobody():
    batch = random_batch()
    batch["visible"].fill_(True)
    pan = TIMES[:, None, None] * torch.tensor([0.5, 0.2, 0.5, 0.2])
    assert_close(motion_of(batch, boxes=batch["boxes"] + pan), motion_of(batch), atol=1e-4, rtol=0)


def test_a_flip_turns_only_the_velocity_across():
    batch = random_batch()
    expected = motion_of(batch)
    expected[..., ACROSS] *= -1
    assert expected[..., ACROSS].abs().max() > 1
    assert_close(motion_of(batch, boxes=mirror_boxes(batch["boxes"])), expected, atol=1e-4, rtol=0)


def test_a_missing_actors_box_has_no_effect():
    batch = random_batch()
    spoilt = batch["boxes"].masked_fill(~batch["visible"][..., None], torch.nan)
    motion = motion_of(batch, boxes=spoilt)
    assert_close(motion, motion_of(batch))
    assert not motion[~batch["visible"]].any()


def test_actors_who_are_seen_once_stand_still():
    batch = random_batch()
    batch["visible"][:, 1:] = False
    assert motion_of(batch).abs().max() < 1e-4
