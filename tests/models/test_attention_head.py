import pytest
import torch
from torch.testing import assert_close

from gar.models.heads import TimePooling

STEPS = 5
LATENT_DIM = 3


@pytest.fixture
def pooling():
    return TimePooling(LATENT_DIM, STEPS, width=8)


def visible_at(steps):
    visible = torch.zeros(1, STEPS, 1, dtype=torch.bool)
    visible[0, steps] = True
    return visible


@pytest.mark.parametrize(
    ("seen", "anchor"), [([0, 1, 2, 3, 4], 2), ([0, 3, 4], 3), ([1, 3], 1), ([0, 4], 0)]
)
def test_the_anchor_is_nearest_the_key_frame_and_the_earlier_of_two(pooling, seen, anchor):
    z = torch.randn(1, STEPS, 1, LATENT_DIM, requires_grad=True)
    assert not pooling.motion.any(), "so a new token depends on its anchor alone"

    pooling(z, visible_at(seen)).sum().backward()

    steps_used = z.grad[0, :, 0].any(-1).nonzero().flatten()
    assert steps_used.tolist() == [anchor]


def test_an_actor_who_is_seen_once_has_no_movement(pooling):
    z = torch.randn(1, STEPS, 1, LATENT_DIM)
    once = pooling(z, visible_at([1]))
    twice = pooling(z, visible_at([1, 4]))

    pooling.motion.data.normal_()

    assert_close(pooling(z, visible_at([1])), once)
    assert not torch.allclose(pooling(z, visible_at([1, 4])), twice)
