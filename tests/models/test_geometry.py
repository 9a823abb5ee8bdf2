import subprocess
import sys

import torch
from torch.testing import assert_close

from gar.models.geometry import (
    FEATURE_SCALING,
    describe_geometry,
    describe_motion,
    from_stance,
    mirror_boxes,
    to_stance,
)
from tests.support import random_batch


def named_features(boxes):
    """The features of one square frame in which everyone is visible, by name."""
    boxes = torch.tensor([boxes])
    visible = torch.ones(boxes.shape[:2], dtype=torch.bool)
    (features,) = describe_geometry(boxes, visible, torch.ones(1))
    return dict(zip(FEATURE_SCALING, features.T, strict=True))


def test_relative_geometry_ignores_pan_and_zoom():
    batch = random_batch(dtype=torch.float64)
    moved_boxes = batch["boxes"] * 0.7 + 0.1

    before = describe_geometry(batch["boxes"], batch["visible"], batch["aspect"])
    after = describe_geometry(moved_boxes, batch["visible"], batch["aspect"])

    change = (before - after).abs().amax((0, 1, 2))
    changed = (change > 1e-9).nonzero().flatten().tolist()
    assert changed == [11, 12, 13]
    assert list(FEATURE_SCALING)[11:14] == ["image_x", "image_y", "image_log_height"]


def test_a_missing_actor_has_no_features_and_changes_nobody_else_s():
    batch = random_batch(dtype=torch.float64)
    boxes = batch["boxes"]
    boxes[:, :, 0] = torch.nan
    visible = batch["visible"]
    visible[:, :, 0] = False

    with_slot = describe_geometry(boxes, visible, batch["aspect"])
    without_slot = describe_geometry(boxes[:, :, 1:], visible[:, :, 1:], batch["aspect"])

    assert not with_slot[:, :, 0].any()
    torch.testing.assert_close(with_slot[:, :, 1:], without_slot)


def test_an_actor_is_not_its_own_neighbour():
    pair = [[0.10, 0.5, 0.15, 0.6], [0.11, 0.5, 0.16, 0.6]]
    loner = [0.90, 0.5, 0.95, 0.6]
    crowding = named_features([*pair, loner])["arm_crowding"]
    assert crowding[0] > 0
    assert crowding[2] == FEATURE_SCALING["arm_crowding"].shift


def test_height_that_perspective_explains_is_no_excess():
    far = [0.1, 0.22, 0.15, 0.4]
    middle = [0.4, 0.40, 0.45, 0.6]
    near = [0.7, 0.58, 0.75, 0.8]
    reaching = [0.4, 0.34, 0.45, 0.6]

    standing = named_features([far, middle, near])
    with_reach = named_features([far, reaching, near])

    assert standing["log_height"][2] > 0.3
    assert standing["excess_height"].abs().max() < 0.05
    assert with_reach["excess_height"][1] > 0.5


def test_a_stance_converts_back_to_its_box():
    batch = random_batch()
    stance = to_stance(batch["boxes"], batch["aspect"])
    torch.testing.assert_close(from_stance(stance, batch["aspect"]), batch["boxes"])


TIMES = torch.tensor([-0.1, 0.0, 0.1])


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
    expected[..., 0] *= -1
    assert expected[..., 0].abs().max() > 1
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


def test_settings_need_no_torch_and_geometry_no_image_library():
    script = """
import sys, unittest.mock, gar.models.settings
assert "torch" not in sys.modules
sys.modules["torch"] = unittest.mock.Mock()  # the real one takes seconds to import
import gar.models.geometry
assert not {"torchvision", "cv2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
