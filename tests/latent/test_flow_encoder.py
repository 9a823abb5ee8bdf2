"""The invertible encoder, alone and as that of ``InterLatent(infer_support=True)``."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.distributions import Normal
from torch.testing import assert_close

from gar import InterLatent
from gar.core.noise import Noise
from gar.identify.baselines import IndependentPrior
from gar.identify.metrics import score
from gar.identify.processes import simulate
from gar.identify.settings import ProcessSettings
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


def test_it_recovers_the_latents_and_the_support_of_a_small_process():
    series = simulate(ProcessSettings(latents=3, missing=1, layers=2, sequences=3000), seed=11)
    x = torch.tensor(series.x[:, :, None]).float()
    train, test = x[500:], x[:500]
    model = InterLatent(3, 3, infer_support=True, hidden_dim=32, encoder_depth=5, bends=0, kinds=1)
    model.start_from(train)

    steps = 700
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=steps)
    for step in range(steps):
        batch = train[torch.randint(len(train), (48,))]
        optimizer.zero_grad()
        model.loss(batch, progress=step / steps).total.backward()
        optimizer.step()
        schedule.step()

    with torch.no_grad():
        z = model.encode(test)
        inferred = {"z": z[:, :, 0].numpy(), "support": model.support(test)[:, :, 0].numpy() > 0.5}
        error = (model.decode(z) - test).square().mean()
    scores = score(series.take(np.arange(500)), inferred, lags=1)
    assert scores["mcc"] > 0.97
    assert scores["support_f1"] > 0.9
    assert error < 0.02 * test.var()


def test_the_posterior_s_density_is_that_of_its_draws():
    observed = Observed.of(torch.randn(1, 30, 1, 2, dtype=torch.float64))
    encoder = perturbed(FlowEncoder(2, 2, layers=3, widths=(0.1, 0.1)))
    epsilon = torch.randn_like(observed.x)

    def draw(epsilon):
        noise = SimpleNamespace(normal=lambda *_: epsilon)
        return encoder.sample(observed, noise, progress=0)

    _, log_q = draw(epsilon)
    dz_depsilon, _ = jacobian(draw, epsilon)
    log_volume = dz_depsilon.reshape(60, 60).slogdet().logabsdet
    assert_close(log_q[0], Normal(0, 1).log_prob(epsilon).sum() - log_volume)


@pytest.fixture
def x():
    return torch.rand(8, 5, 3, 4)


def test_a_missing_actor_changes_nothing_and_has_no_support(x):
    visible = torch.rand(8, 5, 3) > 0.3
    spoilt = x.masked_fill(~visible[..., None], torch.nan)
    model = InterLatent(4, 2, infer_support=True)
    model.start_from(spoilt)

    assert_close(
        model.loss(x, visible, generator=Noise((0,))), model.loss(spoilt, generator=Noise((0,)))
    )
    assert torch.equal(model.support(spoilt).any(-1), visible)


def test_all_three_penalties_are_on(x):
    loss = InterLatent(4, 2, infer_support=True).loss(x)
    assert min(loss.decoder, loss.transition_rows, loss.transition_columns) > 0


def test_a_given_support_holds_the_chain(x):
    prior = InterLatent(4, 4, infer_support=True).prior
    support = torch.rand_like(x) > 0.5
    assert torch.equal(prior.states(x, Observed.of(x, support=support))["support"], support)


def test_a_loaded_model_does_not_start_again(x):
    model = InterLatent(4, 2, infer_support=True)
    model.start_from(x)
    loaded = InterLatent(4, 2, infer_support=True)
    loaded.load_state_dict(model.state_dict())

    assert_close(loaded.encode(x + 1), model.encode(x + 1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"latent_dim": 5}, "input_dim"), ({"latent_dim": 2, "past": 1}, "past")],
)
def test_options_that_cannot_be_inverted_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        InterLatent(4, infer_support=True, **options)


def test_data_with_too_few_directions_is_refused(x):
    with pytest.raises(ValueError, match=r"\b1\b.*latent_dim"):
        InterLatent(4, 2, infer_support=True).start_from(x[..., :1].expand_as(x))


@pytest.mark.parametrize(("scale", "offset"), [(100, 0), (1, 100)])
def test_features_that_are_far_from_standardised_get_a_warning(scale, offset):
    model = InterLatent(input_dim=3, latent_dim=3, infer_support=True)

    with pytest.warns(UserWarning, match="Standardise"):
        model.start_from(offset + scale * torch.rand(40, 9, 1, 3))


def test_carrying_forward_uses_the_transition_of_the_active_latents(x):
    model = InterLatent(4, 4, infer_support=True)
    visible = torch.rand(8, 5, 3) > 0.3
    expected = model.prior.on.carry_forward(Observed.of(x, visible))
    assert_close(model.carry_forward(x, visible), expected)
