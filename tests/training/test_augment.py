import copy

import pytest
import torch
from torch.testing import assert_close

from gar.core.noise import Noise
from gar.perception.tracks import NO_ACTION
from gar.training.config import Augmentation
from gar.training.losses import augment
from tests.support import random_batch

EVERYTHING = Augmentation(
    camera={"zoom": 0.1, "tilt": 0.1, "perspective": 0.1, "pan": 0.1},
    boxes={"jitter": (0.1, 0.1, 0.1, 0.1), "miss": 0.1, "merge": 0.5, "bystanders": 1},
    vary_boxes=True,
    hide=0.3,
    key_frame_only=0.3,
)


def all_visible(clips, steps=4):
    batch = random_batch(clips, steps)
    batch["visible"].fill_(True)
    return batch


def test_by_default_nothing_changes():
    batch = random_batch()
    assert_close(augment(batch, Augmentation(), Noise((0,))), batch, atol=0, rtol=0)


def test_the_caller_s_batch_is_left_alone():
    batch = random_batch(clips=20)
    before = copy.deepcopy(batch)
    augment(batch, EVERYTHING, Noise((0,)))
    assert_close(batch, before, atol=0, rtol=0)


def test_a_clip_is_changed_alike_in_any_part_of_the_batch():
    batch = random_batch(clips=8)
    rows = slice(5, 8)
    part = {name: values[rows] for name, values in batch.items()}

    of_whole = augment(batch, EVERYTHING, Noise((0,), total=8))
    of_part = augment(part, EVERYTHING, Noise((0,), total=8, rows=rows))

    assert_close(of_part, {name: values[rows] for name, values in of_whole.items()})


def test_the_asked_share_of_clips_keeps_only_the_key_frame():
    changed = augment(all_visible(2000), Augmentation(key_frame_only=0.3), Noise((0,)))
    lost_share_by_step = 1 - changed["visible"].float().mean((0, 2))
    assert lost_share_by_step.tolist() == pytest.approx([0.3, 0.3, 0, 0.3], abs=0.03)


def test_clips_lose_from_none_to_the_asked_share_of_their_actors():
    changed = augment(all_visible(500, steps=20), Augmentation(hide=0.4), Noise((0,)))
    hidden_share = 1 - changed["visible"].float().mean((1, 2))
    assert hidden_share.min() == 0
    assert hidden_share.mean() == pytest.approx(0.2, abs=0.02)
    assert hidden_share.max() == pytest.approx(0.4, abs=0.02)


def test_varied_noise_is_from_none_to_one_and_a_half_times_the_measured():
    batch = all_visible(500, steps=1)
    lowered_feet = Augmentation(boxes={"bias": (0, 0.1, 0, 0)}, vary_boxes=True)
    _, top, _, feet = batch["boxes"].unbind(-1)

    changed = augment(batch, lowered_feet, Noise((0,)))

    shift = changed["boxes"][..., 3] - feet
    strength = shift / (0.1 * (feet - top))
    assert strength.min() == pytest.approx(0, abs=0.02)
    assert strength.max() == pytest.approx(1.5, abs=0.02)


def test_a_bystander_does_not_inherit_the_action_of_its_slot():
    batch = all_visible(10)
    batch["visible"][:, :, -1] = False

    changed = augment(batch, Augmentation(boxes={"bystanders": 1}), Noise((0,)))

    assert changed["visible"].all()
    assert (changed["actions"][:, -1] == NO_ACTION).all()
    assert torch.equal(changed["actions"][:, :-1], batch["actions"][:, :-1])


def test_the_ball_moves_with_the_camera():
    batch = all_visible(8)
    top_left = batch["boxes"][:, 0, :1, :2]
    batch["ball"] = top_left.expand(-1, 5, -1)

    changed = augment(batch, Augmentation(camera={"pan": 0.2}), Noise((0,)))

    assert not torch.allclose(changed["ball"], batch["ball"])
    assert_close(changed["ball"][:, :1], changed["boxes"][:, 0, :1, :2])
