"""The processes meet the assumptions of the papers, checked by autograd."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.distributions import Normal

from gar.identify.processes import (
    GatedProcess,
    IntermittentProcess,
    Mixing,
    cycle_transitions,
    sample_regimes,
    simulate,
)
from gar.identify.settings import ProcessSettings


def test_the_transition_has_the_zero_rows_and_columns_of_the_missing_latents():
    process = IntermittentProcess(ProcessSettings(), np.random.default_rng(0))
    was_active = torch.tensor([True, False, True, True, False])
    active = torch.tensor([False, True, True, False, True])
    previous, noise = torch.randn(2, 5).double()

    slopes = jacobian(lambda z: process.step(z, was_active, active, noise), previous)

    assert torch.equal(slopes != 0, active[:, None] & was_active)


def test_a_missing_latent_does_not_reach_the_observation():
    process = IntermittentProcess(ProcessSettings(sequences=10), np.random.default_rng(0))
    series = process.sample()

    active_part = torch.tensor(series.z * series.support)

    np.testing.assert_allclose(series.x, process.mixing(active_part))


@pytest.mark.parametrize("stationary", [True, False])
@pytest.mark.parametrize("missing", [1, 2, 3])
def test_the_six_scenarios_are_seeded_and_have_their_supports(stationary, missing):
    settings = ProcessSettings(sequences=200, missing=missing, stationary=stationary)
    series = simulate(settings, seed=0)

    missing_counts = (~series.support).sum(-1)
    assert (missing_counts == missing).all()
    keeps_first_support = (series.support == series.support[:, :1]).all()
    assert keeps_first_support == stationary

    assert np.array_equal(series.x, simulate(settings, seed=0).x)
    assert not np.array_equal(series.x, simulate(settings, seed=1).x)


def test_regimes_follow_their_transition_matrix():
    regime = sample_regimes(sequences=500, steps=50, regimes=3, random=np.random.default_rng(0))

    counts = np.zeros((3, 3))
    np.add.at(counts, (regime[:, :-1], regime[:, 1:]), 1)
    frequencies = counts / counts.sum(1, keepdims=True)

    np.testing.assert_allclose(frequencies, cycle_transitions(3), atol=0.02)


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
