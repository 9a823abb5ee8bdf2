from functools import partial

import pytest
import torch
from torch.testing import assert_close

from gar.cli.speed_training import reference_log_prob
from gar.identify.baselines import AuxiliaryPrior, IndependentPrior, SlowPrior
from gar.identify.regimes import RegimePrior
from gar.latent.observed import Observed
from gar.latent.priors import SupportPrior, TransitionPrior
from tests.latent.helpers import (
    norm_11,
    norm_21,
    perturbed,
    sequence_with_gaps,
    transition_jacobians,
)

PRIORS = {
    "transition": partial(TransitionPrior, size=1, width=4, bends=3, neighbours=True),
    "support": partial(SupportPrior, size=1, width=4, bends=2),
    "regime": partial(RegimePrior, size=1, width=4, bends=2, lags=1, regimes=3),
    "slow": partial(SlowPrior, size=1),
    "auxiliary": partial(AuxiliaryPrior, size=1, observed_size=1, width=4),
    "independent": IndependentPrior,
}


@pytest.mark.parametrize("name", PRIORS)
@torch.no_grad()
def test_every_prior_integrates_to_one_over_two_steps(name):
    prior = perturbed(PRIORS[name](), by=0.2)
    axis = torch.linspace(-14, 14, 601, dtype=torch.float64)
    cell_area = (axis[1] - axis[0]) ** 2
    z = torch.cartesian_prod(axis, axis).reshape(-1, 2, 1, 1)

    density = prior.log_prob(z, Observed.of(torch.ones_like(z))).exp()

    assert float(density.sum() * cell_area) == pytest.approx(1, abs=3e-3)


def prior_with(**options):
    return perturbed(TransitionPrior(size=2, width=4, bends=2, **options))


def test_the_fast_prior_equals_the_plain_reference():
    prior = prior_with(lags=2)
    z, observed = sequence_with_gaps(steps=4)
    assert_close(prior(z, observed).log_prob(z), reference_log_prob(prior, z, observed))


@pytest.mark.parametrize(
    "options",
    [{}, {"neighbours": True}, {"kinds": 3}, {"neighbours": True, "kinds": 3}],
    ids=str,
)
def test_the_jacobian_s_norms_agree_with_autograd(options):
    prior = prior_with(**options)
    z, observed = sequence_with_gaps(steps=4, actors=5, kind=[0, 0, 1, 0, 2])
    matrices = transition_jacobians(prior, z, observed)

    rows, columns = prior.jacobian_norms(z, observed)

    assert_close(rows, norm_11(matrices) / observed.visible.sum())
    assert_close(columns, norm_21(matrices) / observed.visible.sum())


def test_the_norms_of_a_large_batch_are_the_means_of_its_clips():
    prior = perturbed(TransitionPrior(size=32, width=4, bends=2, neighbours=True))
    z = torch.randn(9, 10, 12, 32, dtype=prior.flow.skip.dtype)

    def norms(clips):
        return torch.stack(prior.jacobian_norms(clips, Observed.of(clips, None, None)))

    assert_close(norms(z), torch.stack([norms(clip) for clip in z.split(1)]).mean(0))


def test_a_missing_actor_takes_nothing_from_the_step_before_and_gives_nothing_to_the_next():
    prior = prior_with(neighbours=True)
    z, observed = sequence_with_gaps()
    first_actor = slice(0, 2)
    missing_actor = slice(2, 4)

    into_the_gap, out_of_the_gap = transition_jacobians(prior, z, observed)

    assert not into_the_gap[missing_actor].any()
    assert not out_of_the_gap[:, missing_actor].any()
    assert out_of_the_gap[missing_actor, first_actor].all(), "once back, it depends on the others"
    assert_close(prior(z, observed).loc[0, 1, 1], prior.flow.unconditional[0])


def test_the_context_holds_a_mean_of_the_visible_neighbours_of_each_kind():
    prior = TransitionPrior(size=1, width=4, bends=0, neighbours=True, kinds=2)
    first_step = [1.0, 2.0, 4.0, torch.nan, 100.0]  # four players, one missing, and a ball
    z = torch.tensor([first_step, [0.0] * 5]).reshape(1, 2, 5, 1)

    context, _ = prior.context(z, Observed.of(z, kind=[0, 0, 0, 0, 1]))

    own, players, ball, was_visible, is_ball = context[0, 1].T
    assert own.tolist() == [1, 2, 4, 0, 100]
    assert players.tolist() == pytest.approx([3, 2.5, 1.5, 7 / 3, 7 / 3])
    assert ball.tolist() == [100, 100, 100, 100, 0]
    assert was_visible.tolist() == [1, 1, 1, 0, 1]
    assert is_ball.tolist() == [0, 0, 0, 0, 1]


def test_a_step_after_an_empty_one_is_unconditional():
    prior = prior_with(neighbours=True)
    z = torch.randn(1, 4, 2, 2)
    z[0, 1] = torch.nan
    z[0, 2, 0] = torch.nan

    _, conditioned = prior.context(z, Observed.of(z))

    by_step = conditioned[0, :, :, 0].tolist()
    assert by_step == [[False, False], [False, False], [False, False], [True, True]]


def test_a_missing_step_adds_nothing_and_has_no_active_component():
    prior = SupportPrior(size=2, width=4, bends=0)
    z = torch.full((1, 3, 1, 2), 2.0)
    visible = torch.tensor([True, True, False]).reshape(1, 3, 1)
    observed = Observed(z, visible)
    shorter = Observed(z[:, :2], visible[:, :2])

    assert_close(prior.log_prob(z, observed), prior.log_prob(z[:, :2], shorter))
    support = prior.states(z, observed)["support"]
    assert torch.equal(support, visible[..., None].expand_as(z))
