import pytest
import torch
from torch import nn

from gar.training.optimizers import Muon, orthogonalised

SHAPES = [(6, 6), (4, 12), (12, 4), (4, 12)]


@pytest.mark.parametrize("shape", [(4, 12), (12, 4)])
def test_singular_values_come_near_one_and_singular_vectors_stay(shape):
    scales = torch.tensor([1e-3, 1.0, 1e3])
    matrices = torch.randn(3, *shape) * scales[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)

    in_singular_basis = left.mT @ orthogonalised(matrices) @ right.mT
    values = in_singular_basis.diagonal(dim1=-2, dim2=-1)
    torch.testing.assert_close(in_singular_basis, values.diag_embed(), atol=1e-4, rtol=0)
    assert values.min() > 0.65
    assert values.max() < 1.25


def test_a_gradient_of_zeros_gives_no_update():
    zeros = torch.zeros(1, 3, 3)
    assert torch.equal(orthogonalised(zeros), zeros)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon")
def test_the_weights_follow_those_of_torch_s_muon():
    ours = [nn.Parameter(torch.randn(shape)) for shape in SHAPES]
    theirs = [nn.Parameter(weight.detach().clone()) for weight in ours]
    our_muon = Muon([{"params": ours, "lr": 0.1, "weight_decay": 0.5}])
    their_muon = torch.optim.Muon(theirs, lr=0.1, weight_decay=0.5, adjust_lr_fn="match_rms_adamw")

    for _ in range(5):
        for our_weight, their_weight in zip(ours, theirs, strict=True):
            our_weight.grad = torch.randn_like(our_weight)
            their_weight.grad = our_weight.grad.clone()
        our_muon.step()
        their_muon.step()

    # A step moves a weight by about 0.02. The tolerance is for torch's bfloat16.
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)
