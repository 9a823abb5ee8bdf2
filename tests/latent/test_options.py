"""The options that follow the paper to the letter, and carrying a hidden actor forward."""

import torch
from torch.testing import assert_close

from gar import InterLatent, LossWeights
from gar.latent.observed import Observed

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
