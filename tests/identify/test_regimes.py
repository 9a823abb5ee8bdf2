import pytest
import torch
from torch.distributions import Normal
from torch.testing import assert_close

from gar.identify.experiment import identify
from gar.identify.regimes import LabelledRegimePrior, RegimePrior, independent_axes
from gar.identify.settings import load_experiment
from gar.latent.observed import Observed


def test_a_step_without_its_whole_past_has_the_starting_density():
    prior = RegimePrior(size=2, width=4, bends=0, lags=2, regimes=3)
    prior.start.data = torch.randn(2, 2)
    z = torch.randn(1, 5, 1, 2)
    visible = torch.tensor([True, True, False, True, True]).reshape(1, 5, 1)

    mean, log_scale = prior.start
    expected = Normal(mean, log_scale.exp()).log_prob(z[visible]).sum()
    assert_close(prior.log_prob(z, Observed(z, visible))[0], expected)


def test_each_step_gets_the_regime_that_explains_it():
    prior = RegimePrior(size=1, width=4, bends=0, lags=1, regimes=2)
    prior.flow.bias.data[0] = torch.tensor([-5.0, 5.0])  # each regime's location
    z = torch.tensor([0.0, 5.0, 5.0, -5.0]).reshape(1, 4, 1, 1)
    observed = Observed(z, torch.ones(1, 4, 1, dtype=torch.bool))
    assert prior.states(z, observed)["regime"][0, 1:, 0].tolist() == [1, 1, 0]


def test_an_hmm_on_the_latents_sends_them_no_gradient():
    prior = LabelledRegimePrior(2, 4, 0, lags=1, regimes=3, observed_size=None)
    z = torch.randn(2, 4, 1, 2, requires_grad=True)
    observed = Observed(torch.randn(2, 4, 1, 7), torch.ones(2, 4, 1, dtype=torch.bool))
    prior.own_loss(z, observed).backward()
    assert z.grad is None
    assert prior.hmm.flow.skip.grad.any()


def test_the_true_states_hold_the_regimes_and_the_linear_start_finds_them():
    untrained = ["process.sequences=400", "train={steps: 0, seed: 11}"]

    result = identify(load_experiment("cartpole-states", untrained))
    control = identify(load_experiment("cartpole-states", [*untrained, "model.linear_start=false"]))

    assert result["regime_accuracy"] > 0.7
    assert result["mcc"] > 0.97
    assert control["regime_accuracy"] < 0.5


def test_independent_axes_undo_a_mixing():
    mixing = torch.tensor([[1.0, 0.6], [-0.8, 1.0]], dtype=torch.float64)
    variances = torch.tensor([[1.0, 4.0], [3.0, 1.0], [1.0, 1.0]], dtype=torch.float64)
    covariances = mixing.T @ variances.diag_embed() @ mixing

    unmixed = (mixing @ independent_axes(covariances, counts=torch.ones(3))).abs()

    assert (unmixed.amin(0) / unmixed.amax(0)).tolist() == pytest.approx([0, 0], abs=1e-3)
