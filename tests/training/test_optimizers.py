"""Which optimizer trains each parameter, and Muon."""

import pytest
import torch
from torch import nn

from gar.models.heads import AttentionLayer
from gar.training.config import Schedule
from gar.training.optimizers import Muon, build_optimizers, orthogonalised


def optimizers_of(module, schedule):
    trained = {parameter for parameter in module.parameters() if parameter.requires_grad}
    return build_optimizers(module, trained, schedule)


def make_model():
    frozen = nn.Linear(2, 2).requires_grad_(False)
    layers = {
        "backbone": nn.Conv2d(1, 1, 3),
        "frozen": frozen,
        "attention": AttentionLayer(4, heads=1),
        "output": nn.Linear(4, 2),
    }
    return nn.ModuleDict(layers)


def groups_by_name(model, optimizer):
    """The group of each parameter that the optimizer trains, in the optimizer's own order."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    groups = {}
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            groups[names[parameter]] = group
    return groups


def test_the_backbone_has_its_own_rate_and_only_matrices_and_kernels_decay():
    model = make_model()
    (adamw,) = optimizers_of(model, Schedule(lr=0.1, backbone_lr=0.02, weight_decay=0.3))
    groups = groups_by_name(model, adamw)
    treatments = {name: (group["peak"], group["weight_decay"]) for name, group in groups.items()}

    assert treatments["backbone.weight"] == (0.02, 0.3)
    assert treatments["backbone.bias"] == (0.02, 0)
    assert treatments["output.weight"] == (0.1, 0.3)
    assert treatments["output.bias"] == (0.1, 0)
    assert "frozen.weight" not in treatments


def test_muon_trains_the_matrices_of_attention_layers_and_adamw_the_rest():
    model = make_model()
    adamw, muon = optimizers_of(model, Schedule(optimizer="muon"))
    for_muon = groups_by_name(model, muon).keys()
    for_adamw = groups_by_name(model, adamw).keys()

    assert isinstance(muon, Muon)
    assert len(for_muon) == 4
    assert "attention.mix.weight" in for_muon
    assert for_adamw >= {"attention.mix.bias", "output.weight"}
    assert for_adamw.isdisjoint(for_muon)


@pytest.mark.parametrize(
    ("weight_decay", "order"),
    [
        (0.0, ["0.weight", "0.bias", "1.weight", "1.bias"]),
        (0.1, ["0.weight", "1.weight", "0.bias", "1.bias"]),
    ],
)
def test_parameters_keep_the_places_that_stored_checkpoints_know_them_by(weight_decay, order):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    (adamw,) = optimizers_of(model, Schedule(weight_decay=weight_decay))
    assert list(groups_by_name(model, adamw)) == order


DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def channels_last_layer(device="cpu"):
    return nn.Conv2d(4, 4, 3).to(device, memory_format=torch.channels_last)


def test_adamw_is_fused_or_else_updates_many_tensors_at_once():
    (for_contiguous,) = optimizers_of(nn.Conv2d(4, 4, 3), Schedule())
    (for_channels_last,) = optimizers_of(channels_last_layer(), Schedule())

    assert all(group["fused"] for group in for_contiguous.param_groups)
    assert all(group["foreach"] for group in for_channels_last.param_groups)


@pytest.mark.parametrize("device", DEVICES)
def test_adamw_s_restored_state_is_laid_out_as_its_channels_last_weights(device):
    layer = channels_last_layer(device)
    (adamw,) = optimizers_of(layer, Schedule())
    layer(torch.randn(1, 4, 5, 5, device=device)).square().sum().backward()
    adamw.step()
    average = adamw.state[layer.weight]["exp_avg"].clone()

    stored = adamw.state_dict()
    for index, state in stored["state"].items():
        stored["state"][index] = {name: each.cpu().contiguous() for name, each in state.items()}
    adamw.load_state_dict(stored)

    restored = adamw.state[layer.weight]["exp_avg"]
    assert restored.stride() == layer.weight.stride()
    assert torch.equal(restored, average)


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
