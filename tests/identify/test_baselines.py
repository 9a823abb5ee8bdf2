import pytest
import torch
from torch.distributions import Laplace, Normal
from torch.testing import assert_close

from gar.identify.baselines import AdversarialPrior, AuxiliaryPrior, SlowPrior, build_model
from gar.identify.settings import MethodSettings
from gar.latent.observed import Observed


def fully_visible(x):
    return Observed(x, torch.ones(x.shape[:3], dtype=torch.bool))


def test_the_slow_prior_starts_again_after_a_missing_step():
    prior = SlowPrior(1)
    prior.log_rate.data.fill_(0.7)
    values = torch.tensor([0.3, 1.0, 9.0, -0.5])
    z = values.reshape(1, 4, 1, 1)
    visible = torch.tensor([True, True, False, True]).reshape(1, 4, 1)

    starts = Normal(0, 1).log_prob(values[[0, 3]]).sum()
    step = Laplace(values[0], torch.exp(-prior.log_rate)).log_prob(values[1])
    assert_close(prior.log_prob(z, Observed(z, visible)), starts + step)


def test_the_auxiliary_variable_is_the_previous_observation():
    x = torch.randn(1, 2, 1, 3, requires_grad=True)
    z = torch.randn(1, 2, 1, 2)
    AuxiliaryPrior(2, 3, 4).log_prob(z, fully_visible(x)).backward()
    assert x.grad[0, 0].all()
    assert not x.grad[0, 1].any()


def test_the_total_correlation_trains_the_latents_and_not_the_discriminator():
    prior = AdversarialPrior(2, 4, 0, 1, strength=0.0)
    z = torch.randn(4, 5, 1, 2, requires_grad=True)

    def gradients():
        loss = prior.own_loss(z, fully_visible(z))
        return torch.autograd.grad(loss, [z, prior.discriminator[0].weight])

    latents_without, discriminator_without = gradients()
    prior.strength = 1.0
    latents_with, discriminator_with = gradients()

    assert not latents_without.any()
    assert latents_with.all()
    assert_close(discriminator_with, discriminator_without)


def test_the_discriminator_learns_to_spot_dependent_noise():
    prior = AdversarialPrior(2, 4, 0, 1, strength=0.0)
    twins = torch.randn(200, 1, 1, 1).repeat(1, 1, 1, 2)
    optimiser = torch.optim.Adam(prior.discriminator.parameters(), lr=0.02)
    for _ in range(40):
        optimiser.zero_grad()
        prior.own_loss(twins, fully_visible(twins)).backward()
        optimiser.step()

    alike, opposed = prior.discriminator(torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    assert alike > 0 > opposed


def test_a_model_that_infers_its_support_has_the_settings_that_its_config_shows():
    method = MethodSettings(encoder="mlp", infer_support=True, noise=(0.3, 0.1))
    model = build_model(method, input_dim=3, latent_dim=3)
    assert model.weights.beta == method.weights.beta != 1
    assert model.encoder.width(progress=0) == 0.3


@pytest.mark.parametrize("preset", ["leap", "nctrl-paper"])
def test_a_flow_is_refused_a_prior_that_needs_a_loss_of_its_own(gar, preset):
    assert "model.encoder" in gar("identify", preset, "model.encoder=flow").error
