import torch
from torch.testing import assert_close

from gar.latent.observed import Observed
from gar.latent.priors import SupportPrior


def test_a_missing_step_adds_nothing_and_has_no_active_component():
    prior = SupportPrior(size=2, width=4, bends=0)
    z = torch.full((1, 3, 1, 2), 2.0)
    visible = torch.tensor([True, True, False]).reshape(1, 3, 1)
    observed = Observed(z, visible)
    shorter = Observed(z[:, :2], visible[:, :2])

    assert_close(prior.log_prob(z, observed), prior.log_prob(z[:, :2], shorter))
    support = prior.states(z, observed)["support"]
    assert torch.equal(support, visible[..., None].expand_as(z))
