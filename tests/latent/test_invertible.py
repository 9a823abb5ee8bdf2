import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.distributions import Normal
from torch.testing import assert_close

from gar.core.noise import Noise
from gar.identify.baselines import IndependentPrior
from gar.latent.flow_encoder import FlowEncoder, FlowModel, InvertibleMLP, Whitening
from gar.latent.observed import Observed
from tests.latent.helpers import perturbed


def flow_model(noise):
    encoder = FlowEncoder(1, 1, layers=2, widths=noise)
    encoder.start_from(Observed.of(torch.rand(200, 1, 1, 1)))
    return FlowModel(encoder, IndependentPrior())


def test_whitening_gives_unit_covariance():
    sources = np.random.default_rng(0).laplace(size=(2000, 3))
    mixing = np.array([[5, 1, 0], [0, 2, 1], [1, 0, 0.1]])
    samples = sources @ mixing + 7
    whitening = Whitening(inputs=3, size=3)
    whitening.fit(samples, seed=0)
    whitened = whitening(torch.tensor(samples).float())
    assert_close(whitened.T.cov(), torch.eye(3), atol=0.01, rtol=0)


def test_the_flow_encoder_starts_as_the_identity():
    x = torch.randn(2, 4)
    z, _ = InvertibleMLP(4, layers=5)(x)
    assert_close(z, x, atol=1e-4, rtol=0)


def test_the_flow_encoder_knows_its_determinant():
    encoder = perturbed(InvertibleMLP(4, layers=5))
    x = torch.randn(2, 4).double()

    _, log_determinants = encoder(x)
    whole, _ = jacobian(encoder, x)

    of_second_sample = whole[1, :, 1]
    assert_close(log_determinants[1], of_second_sample.slogdet().logabsdet)


def test_the_loss_is_the_change_of_variables_formula_in_whitened_units():
    model = flow_model(noise=(1e-9, 1e-9))
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    x = torch.rand(4, 3, 1, 1, requires_grad=True)
    observed = Observed(x, torch.ones(4, 3, 1, dtype=torch.bool))

    z = model.encoder.encode(observed)
    (dz_dx,) = torch.autograd.grad(z.sum(), x)
    slope = dz_dx / model.encoder.whitening.matrix
    log_likelihood = Normal(0, 1).log_prob(z) + slope.abs().log()
    assert_close(model.loss(observed, Noise((0,), 4)), -log_likelihood.mean())


def test_the_input_noise_falls_geometrically_and_then_stays():
    model = flow_model(noise=(0.4, 0.1))
    levels = [model.encoder.width(progress) for progress in (0, 0.4, 0.8, 1)]
    assert levels == pytest.approx([0.4, 0.2, 0.1, 0.1])


def test_a_missing_step_is_encoded_as_zero():
    visible = torch.tensor([True, False]).reshape(1, 2, 1)
    z = flow_model(noise=(0.2, 0.01)).encoder.encode(Observed(torch.ones(1, 2, 1, 1), visible))
    assert (z != 0).flatten().tolist() == [True, False]
