from functools import partial

import pytest
import torch

from gar.identify.baselines import AuxiliaryPrior, IndependentPrior, SlowPrior
from gar.identify.regimes import RegimePrior
from gar.latent.observed import Observed
from gar.latent.priors import SupportPrior, TransitionPrior
from tests.latent.helpers import perturbed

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
    axis = torch.linspace(-14, 14, 801, dtype=torch.float64)
    cell_area = (axis[1] - axis[0]) ** 2
    z = torch.cartesian_prod(axis, axis).reshape(-1, 2, 1, 1)

    density = prior.log_prob(z, Observed.of(torch.ones_like(z))).exp()

    assert float(density.sum() * cell_area) == pytest.approx(1, abs=3e-3)
