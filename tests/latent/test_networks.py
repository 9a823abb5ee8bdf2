import pytest
import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from gar.core.noise import Noise
from gar.latent.networks import column_norms, mlp, safe_sqrt
from tests.latent.helpers import perturbed

DRAWS = 40_000


@pytest.fixture
def network():
    return perturbed(mlp(inputs=3, outputs=6, width=8, depth=2))


@pytest.fixture
def z():
    return torch.randn(3, dtype=torch.float64, requires_grad=True)


def test_exact_column_norms_agree_with_autograd(network, z):
    expected = jacobian(network, z).norm(dim=0)
    assert_close(column_norms(network(z), z), expected)


def test_estimated_column_norms_are_unbiased(network, z):
    expected = jacobian(network, z).norm(dim=0)
    copies = z.repeat(DRAWS, 1)
    estimates = column_norms(network(copies), copies, Noise((0,), DRAWS))
    assert_close(estimates.mean(0), expected, rtol=0.02, atol=0)


def test_the_safe_square_root_has_no_slope_at_zero():
    values = torch.tensor([0.0, 4.0], requires_grad=True)
    safe_sqrt(values).sum().backward()
    assert values.grad.tolist() == [0, 0.25]
