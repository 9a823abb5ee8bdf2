import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian

from gar.identify.processes import Mixing
from gar.identify.settings import ProcessSettings


@pytest.mark.parametrize(
    "changes",
    [{}, {"activation": "tanh"}, {"layers": 5}, {"observed": 10}, {"orthogonal": False}],
    ids=str,
)
def test_the_mixing_keeps_every_active_latent_and_no_missing_one(changes):
    mixing = Mixing(ProcessSettings(**changes), np.random.default_rng(0))
    active = torch.tensor([False, True, True, False, True])

    slopes = jacobian(lambda z: mixing(z * active), torch.randn(5).double())

    reaches_x = (slopes != 0).any(0)
    assert torch.equal(reaches_x, active)
    assert torch.linalg.matrix_rank(slopes) == active.sum()


def test_observation_noise_is_a_share_of_each_value_s_deviation():
    random = np.random.default_rng(0)
    mixing = Mixing(ProcessSettings(noise=0.1), random)
    z = 20 * torch.randn(500, 9, 5).double()

    clean = mixing(z).numpy()
    noise = mixing.observe(z, random) - clean

    assert noise.std((0, 1)) == pytest.approx(0.1 * clean.std((0, 1)), rel=0.05)
