import math
from copy import deepcopy

import pytest
import torch

from gar.identify.regimes import RegimePrior
from gar.identify.repairs import (
    NoiseAxes,
    better_axes,
    regime_worth,
    spare_regime,
    split_busiest_regime,
    turn,
)
from gar.latent.flow_encoder import FlowEncoder
from gar.latent.observed import Observed, history
from tests.latent.helpers import perturbed

MEANS = torch.tensor([[-4.0, 0.0], [4.0, 0.0], [0.0, 8.0]])


def prior_with_means(means, shared=True):
    """A prior whose regimes are unit Gaussians around ``means [R, L]``, whatever the past."""
    prior = RegimePrior(size=2, width=4, bends=2, lags=1, regimes=len(means), shared=shared)
    prior.flow.output.data *= 0.01
    prior.flow.bias.data[0] = means.flatten()
    return prior


def sequences_in(regimes, scales=None):
    """Latents whose sequence i stays in ``regimes[i]``."""
    regimes = torch.tensor(regimes)
    noise = torch.randn(len(regimes), 6, 1, 2)
    if scales is not None:
        noise = noise * scales[regimes, None, None]
    return Observed.of(MEANS[regimes, None, None] + noise)


def test_no_regime_is_spare_when_each_explains_steps_of_its_own():
    latents = sequences_in([0, 1, 2] * 20)

    assert spare_regime(prior_with_means(MEANS), latents) is None


def test_a_regime_that_no_step_uses_is_spare():
    latents = sequences_in([0, 2] * 20)

    assert spare_regime(prior_with_means(MEANS), latents) == 1


def test_twin_regimes_are_worth_nothing_although_they_are_used():
    latents = sequences_in([0, 1] * 20)

    worth = regime_worth(prior_with_means(MEANS[[0, 1, 1]]), latents)

    assert worth[0] > 1000
    assert worth[1:].max() <= 0


@pytest.mark.parametrize("shared", [True, False])
def test_a_split_gives_the_spare_regime_the_density_of_the_busiest(shared):
    prior = perturbed(prior_with_means(MEANS, shared), by=0.05).float()
    latents = sequences_in([0] * 10 + [2] * 30)
    before = prior.emissions(latents.x, latents)[10:, :, 1:]

    split_busiest_regime(prior, latents, spare=1)

    after = prior.emissions(latents.x, latents)[10:, :, 1:]
    assert torch.equal(after[..., 0], before[..., 0])
    for half in (1, 2):
        assert (after[..., half] - before[..., 2]).abs().mean() < 0.05
    assert not torch.equal(after[..., 1], after[..., 2])


def encoder_that_applies(matrix):
    encoder = FlowEncoder(input_dim=2, latent_dim=2, layers=0)
    encoder.whitening.is_fitted.fill_(True)
    encoder.network.weights.data[-1] = matrix
    return encoder


def test_a_turn_undoes_a_rotation_of_the_latents():
    scales = torch.tensor([[0.3, 1.0], [1.0, 0.3], [0.5, 0.5]])
    truth = sequences_in([0, 1, 2] * 200, scales)
    truth.x[:, 0] = torch.randn(600, 1, 2)
    by_45_degrees = torch.tensor([[1.0, 1.0], [-1.0, 1.0]]) / math.sqrt(2)
    encoder = encoder_that_applies(by_45_degrees)
    prior = prior_with_means(MEANS @ by_45_degrees)
    latents = Observed.of(encoder.encode(truth).detach())

    turn(encoder, prior, better_axes(prior, latents, held_out=latents))

    from_truth = encoder.network.weights[-1].abs()
    assert from_truth.amax(0).min() > 0.99
    assert from_truth.amin(0).max() < 0.05


def test_no_axes_are_better_when_the_noise_is_the_same_in_every_direction():
    latents = sequences_in([0, 1, 2] * 50)
    held_out = sequences_in([0, 1, 2] * 50)

    assert better_axes(prior_with_means(MEANS), latents, held_out) is None


def test_a_turned_prior_predicts_the_same_means_along_the_new_axes():
    prior = perturbed(RegimePrior(size=2, width=4, bends=0, lags=2, regimes=3))
    earlier = deepcopy(prior)
    encoder = encoder_that_applies(torch.eye(2)).double()
    latents = Observed.of(torch.randn(50, 6, 1, 2, dtype=torch.float64))
    axes = torch.tensor([[0.9, -0.3], [0.5, 1.2]], dtype=torch.float64)

    turn(encoder, prior, NoiseAxes(axes, log_scales=torch.zeros(4, 2)))

    def means(of_prior, z):
        return of_prior.flow(history(z, 2), torch.tensor(True)).loc.unflatten(-1, (3, 2))

    assert torch.allclose(encoder.encode(latents), latents.x @ axes)
    assert torch.allclose(means(prior, latents.x @ axes), means(earlier, latents.x) @ axes)
