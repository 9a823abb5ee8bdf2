"""The gated process meets the assumptions of the InterLatent paper, checked by autograd."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.distributions import Normal

from gar.identify.processes import GatedProcess
from gar.identify.settings import ProcessSettings


@pytest.fixture(params=[(m, s) for m in (1, 2, 3) for s in (False, True)], ids=str)
def process(request):
    missing, stationary = request.param
    settings = ProcessSettings(kind="gated", sequences=50, missing=missing, stationary=stationary)
    return GatedProcess(settings, np.random.default_rng(0))


def some_latents(process):
    return torch.tensor(process.sample().z[:10, 3])


def test_the_scenarios_have_their_supports_and_one_g(process):
    series = process.sample()

    assert ((~series.support).sum(-1) == process.settings.missing).all()
    assert (series.support == series.support[:, :1]).all() == process.settings.stationary
    np.testing.assert_allclose(series.x, process.g(torch.tensor(series.z)))


def test_g_loses_the_missing_latents_and_no_others(process):
    for z in some_latents(process):
        slopes = jacobian(process.g, z)

        assert torch.equal(slopes.any(0), z > 0)
        assert torch.linalg.matrix_rank(slopes) == (z > 0).sum()


def test_a_missing_latent_has_no_row_and_no_column_in_the_jacobian_of_f(process):
    for previous in some_latents(process):
        noise = torch.randn_like(previous)
        by_past, by_noise = jacobian(process.f, (previous, noise))
        active = process.f(previous, noise) > 0

        assert torch.equal(by_past != 0, active[:, None] & (previous > 0))
        assert torch.equal(by_noise != 0, torch.eye(5, dtype=torch.bool))  # independent latents


def score(process, z, previous):
    """∂ log p(z | previous) / ∂z, but for a part that does not depend on ``previous``."""
    z = z.clone().requires_grad_()
    mean, scale = process.mean_and_scale(previous)
    log_density = Normal(mean, scale).log_prob(z.expm1().log()).sum()
    return torch.autograd.grad(log_density, z, create_graph=True)[0]


def test_the_transitions_vary_enough(process):
    """Assumption iii: the mixed Hessians of log p span all matrices on the support."""
    count = 5 - process.settings.missing
    hessians = []
    for previous, z in torch.rand(40, 2, 5, dtype=torch.float64) + 0.1:
        previous[count:] = -1
        hessian = jacobian(partial(score, process, z), previous)
        hessians.append(hessian[:count, :count].flatten())

    assert torch.linalg.matrix_rank(torch.stack(hessians)) == count**2
