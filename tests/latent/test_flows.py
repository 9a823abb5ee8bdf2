import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from gar.latent.flows import ConditionalFlow
from tests.latent.helpers import perturbed


def test_the_jacobian_is_diagonal_and_its_log_determinant_agrees_with_autograd():
    flow = perturbed(ConditionalFlow(context=3, components=4, width=5, bends=3))
    context = torch.randn(3).double()
    distribution = flow(context, conditioned=torch.tensor([True, True, False, True]))
    z = torch.randn(4).double()

    _, log_slopes = distribution.inverse(z)
    whole, _ = jacobian(distribution.inverse, z)

    assert_close(log_slopes.sum(), whole.slogdet().logabsdet)
    assert_close(whole, torch.diag(whole.diagonal()))
