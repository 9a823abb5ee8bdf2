"""``InterLatent(infer_support=True)``, used as a researcher uses it."""

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.distributions import Normal
from torch.testing import assert_close

from gar import InterLatent
from gar.core.noise import Noise
from gar.identify.metrics import score
from gar.identify.processes import simulate
from gar.identify.settings import ProcessSettings
from gar.latent.flow_encoder import FlowEncoder
from gar.latent.observed import Observed
from tests.latent.helpers import perturbed

STEPS = 1000


def test_it_recovers_the_latents_and_the_support_of_a_small_process():
    series = simulate(ProcessSettings(latents=3, missing=1, layers=2, sequences=3000), seed=11)
    x = torch.tensor(series.x[:, :, None]).float()
    train, test = x[500:], x[:500]
    model = InterLatent(3, 3, infer_support=True, hidden_dim=32, encoder_depth=5, bends=0, kinds=1)
    model.start_from(train)

    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=STEPS)
    for step in range(STEPS):
        batch = train[torch.randint(len(train), (48,))]
        optimizer.zero_grad()
        model.loss(batch, progress=step / STEPS).total.backward()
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
    epsilon = encoder.offsets(observed, Noise((0,)))

    def latents(epsilon):
        return encoder.transform(observed, epsilon, 0.1)[0]

    draw = encoder.sample(observed, Noise((0,)), progress=0)
    log_volume = jacobian(latents, epsilon).reshape(60, 60).slogdet().logabsdet
    assert_close(draw.z, latents(epsilon))
    assert_close(draw.log_q[0], Normal(0, 1).log_prob(epsilon).sum() - log_volume)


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
    [({"latent_dim": 5}, "at most input_dim"), ({"latent_dim": 2, "past": 1}, "its own encoder")],
)
def test_options_that_cannot_be_inverted_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        InterLatent(4, infer_support=True, **options)


def test_data_with_too_few_directions_is_refused(x):
    with pytest.raises(ValueError, match="only 1 independent directions"):
        InterLatent(4, 2, infer_support=True).start_from(x[..., :1].expand_as(x))


@pytest.mark.parametrize(("scale", "offset"), [(100, 0), (1, 100)])
def test_features_that_are_far_from_standardised_get_a_warning(scale, offset):
    model = InterLatent(input_dim=3, latent_dim=3, infer_support=True)

    with pytest.warns(UserWarning, match="Standardise each feature"):
        model.start_from(offset + scale * torch.rand(40, 9, 1, 3))
