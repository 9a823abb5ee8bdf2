"""The loss against Eq. 10 written out with autograd's Jacobians, and the options that change it."""

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from gar import InterLatent, Loss, LossWeights
from gar.latent.observed import Observed
from tests.latent.helpers import (
    norm_11,
    norm_21,
    perturbed,
    sequence_with_gaps,
    transition_jacobians,
)

LATENT_DIM = 2
ACTORS = 4
WEIGHTS = {"beta": 0.3, "decoder": 0.5, "transition_rows": 0.7, "transition_columns": 1.1}


def model_with(kinds=1, **changes):
    weights = LossWeights(**WEIGHTS | changes, exact=True)
    model = InterLatent(2, LATENT_DIM, hidden_dim=5, prior_dim=3, kinds=kinds, weights=weights)
    return perturbed(model)


def loss_of(model, observed):
    generator = torch.Generator().manual_seed(0)
    return model.loss(observed.x, observed.visible, observed.kind, generator=generator)


def written_out(model, observed):
    """The ``Loss`` of one sequence, from the same sample of z as ``loss_of`` draws."""
    seen = observed.visible
    posterior = model.encoder(observed)
    generator = torch.Generator().manual_seed(0)
    epsilon = torch.randn(posterior.mean.shape, generator=generator, dtype=torch.float64)
    z = (posterior.mean + posterior.stddev * epsilon).detach()

    decoder_inputs = observed.with_kind(z, model.kinds)[seen]
    error = model.decoder(decoder_inputs) - observed.x[seen]
    log_ratio = posterior.log_prob(z) - model.prior(z, observed).log_prob(z)
    of_decoder = [jacobian(model.decoder, inputs)[:, :LATENT_DIM] for inputs in decoder_inputs]
    of_transition = transition_jacobians(model.prior, z, observed)
    if model.weights.normalise:
        unit = z[seen].std(0)
        units = unit.repeat(ACTORS)
        of_decoder = [matrix * unit for matrix in of_decoder]
        of_transition = [matrix * units / units[:, None] for matrix in of_transition]

    count = seen.sum()
    reconstruction = error.square().sum() / count
    kl = log_ratio[seen].sum() / count
    decoder = norm_21(of_decoder) / count
    rows = norm_11(of_transition) / count
    columns = norm_21(of_transition) / count
    total = reconstruction + 0.3 * kl + 0.5 * decoder + 0.7 * rows + 1.1 * columns
    return Loss(total, reconstruction, kl, decoder, rows, columns)


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize(("kinds", "kind"), [(1, None), (3, None), (3, [0, 2, 0, 1])])
def test_the_loss_is_equation_10(kinds, kind, normalise):
    model = model_with(kinds, normalise=normalise)
    _, observed = sequence_with_gaps(actors=ACTORS, kind=kind)
    expected = written_out(model, observed)
    assert_close(loss_of(model, observed)._asdict(), expected._asdict())


def test_without_penalties_the_loss_is_tdrl_s():
    model = model_with(decoder=0, transition_rows=0, transition_columns=0)
    _, observed = sequence_with_gaps(actors=ACTORS)
    expected = written_out(model, observed)

    loss = loss_of(model, observed)

    assert_close(loss.total, expected.reconstruction + 0.3 * expected.kl)
    assert loss.decoder == 0
    assert loss.transition_rows == 0
    assert loss.transition_columns == 0


def test_the_gradient_agrees_with_finite_differences():
    model = model_with(kinds=2, normalise=True)
    x, observed = sequence_with_gaps(actors=ACTORS)

    def total(x):
        generator = torch.Generator().manual_seed(0)
        return model.loss(x, observed.visible, [0, 0, 0, 1], generator=generator).total

    assert torch.autograd.gradcheck(total, x.requires_grad_(), fast_mode=True)


X = torch.randn(2, 4, 3, 6, generator=torch.Generator().manual_seed(0))


def test_an_isotropic_posterior_has_one_scale_for_each_actor():
    posterior = InterLatent(6, 4, isotropic=True).encoder(Observed.of(X))
    scales = posterior.stddev
    assert_close(scales, scales[..., :1].expand_as(scales))
    assert scales[..., 0].std() > 0


def test_leaky_outputs_only_flatten_what_is_negative():
    linear = InterLatent(6, 4)
    leaky = InterLatent(6, 4, leaky_outputs=True)
    leaky.load_state_dict(linear.state_dict())
    activation = leaky.decoder[-1]

    z = linear.encode(X)
    assert isinstance(activation, torch.nn.LeakyReLU)
    assert_close(leaky.encode(X), activation(z))
    assert_close(leaky.decode(z), activation(linear.decode(z)))


def test_the_mean_error_is_the_sum_over_the_number_of_features():
    model = InterLatent(6, 4)
    summed = model.loss(X, generator=torch.Generator().manual_seed(1))
    model.weights = LossWeights(mean_error=True)
    averaged = model.loss(X, generator=torch.Generator().manual_seed(1))
    assert_close(averaged.reconstruction, summed.reconstruction / 6)


def test_a_hidden_actor_gets_the_priors_prediction_and_an_unseen_one_nothing():
    model = InterLatent(6, 4)
    for parameter in model.prior.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    visible = torch.ones(2, 4, 3, dtype=torch.bool)
    visible[:, 2, 0] = False
    visible[:, :2, 1] = False
    z = model.encode(X, visible)

    carried, known = model.carry_forward(z, visible)

    predicted = model.prior(z, Observed.of(z, known)).loc
    assert known[0].T.tolist() == [[True] * 4, [False, False, True, True], [True] * 4]
    assert_close(carried[visible], z[visible])
    assert_close(carried[:, 2, 0], predicted[:, 2, 0])
    assert carried[:, 2, 0].all()
    assert not carried[:, :2, 1].any()


def test_weights_that_are_not_named_keep_interlatent_s_defaults():
    default = InterLatent(6, 2).weights
    assert min(default.decoder, default.transition_rows, default.transition_columns) > 0
    assert LossWeights(beta=0.1) == default.model_copy(update={"beta": 0.1})
    assert InterLatent(6, 2, infer_support=True, weights=LossWeights(decoder=0)).weights.beta == 1
