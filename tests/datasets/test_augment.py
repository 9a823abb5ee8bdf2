import torch

from gar.core.noise import Noise
from gar.datasets.augment import change_camera, hide_actors, imitate_detector
from gar.datasets.settings import BoxNoise, CameraNoise

FAR = [0.2, 0.3, 0.25, 0.5]
NEAR = [0.6, 0.5, 0.65, 0.7]
BEHIND_NEAR = [0.6, 0.45, 0.65, 0.65]
MISSING = [torch.nan] * 4


def clips_of(boxes, count=50):
    """The boxes, visibility and aspect of identical clips of one square frame."""
    boxes = torch.tensor(boxes).expand(count, 1, -1, 4)
    visible = boxes.isfinite().all(-1)
    return boxes, visible, torch.ones(count)


def test_hiding_takes_the_asked_share_at_every_step():
    everyone = torch.ones(2000, 10, 4, dtype=torch.bool)
    visible = hide_actors(everyone, 0.3, Noise((0,), 2000))
    share_by_step = visible.float().mean((0, 2))
    torch.testing.assert_close(share_by_step, torch.full((10,), 0.7), atol=0.02, rtol=0)


def test_a_nearer_camera_enlarges_near_players_and_shrinks_far_ones():
    clips = clips_of([FAR, NEAR, MISSING])
    boxes = change_camera(*clips, CameraNoise(perspective=0.2), Noise((0,), 50))
    heights = boxes[..., 3] - boxes[..., 1]
    far, near, _ = heights.unbind(-1)
    assert (far < 0.2).all()
    assert (near > 0.2).all()


def test_the_further_of_two_overlapping_players_is_the_one_lost():
    clips = clips_of([FAR, NEAR, BEHIND_NEAR])
    _, visible, _ = imitate_detector(*clips, BoxNoise(merge=1), Noise((0,), 50))
    assert (visible == torch.tensor([True, True, False])).all()


def test_a_bystander_takes_an_empty_slot_and_stands_beyond_the_players():
    clips = clips_of([FAR, NEAR, MISSING])
    boxes, visible, bystander = imitate_detector(*clips, BoxNoise(bystanders=3), Noise((0,), 50))
    assert (bystander == torch.tensor([False, False, True])).all()
    assert visible.all()
    feet = boxes[:, 0, 2, 3]
    assert ((feet < FAR[3]) | (feet > NEAR[3])).all()
