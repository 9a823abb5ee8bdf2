import copy
import math

import pytest
import torch
from torch import nn

from gar.models.heads import AttentionLayer
from gar.training.config import Schedule
from gar.training.optimizers import Muon, Updater, build_optimizers

CPU = torch.device("cpu")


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
    (adamw,) = build_optimizers(model, Schedule(lr=0.1, backbone_lr=0.02, weight_decay=0.3))
    groups = groups_by_name(model, adamw)
    treatments = {name: (group["peak"], group["weight_decay"]) for name, group in groups.items()}

    assert treatments["backbone.weight"] == (0.02, 0.3)
    assert treatments["backbone.bias"] == (0.02, 0)
    assert treatments["output.weight"] == (0.1, 0.3)
    assert treatments["output.bias"] == (0.1, 0)
    assert "frozen.weight" not in treatments


def test_muon_trains_the_matrices_of_attention_layers_and_adamw_the_rest():
    model = make_model()
    adamw, muon = build_optimizers(model, Schedule(optimizer="muon"))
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
    (adamw,) = build_optimizers(model, Schedule(weight_decay=weight_decay))
    assert list(groups_by_name(model, adamw)) == order


@pytest.mark.parametrize("scale_loss", [False, True])
@pytest.mark.parametrize(("clip", "expected"), [(1, [0.6, 0.8]), (10, [3, 4])])
def test_a_long_gradient_is_shortened_whatever_the_loss_scale(scale_loss, clip, expected):
    layer = nn.Linear(2, 1, bias=False)
    updater = Updater(layer, Schedule(clip=clip), CPU, scale_loss)
    updater.backward(layer(torch.tensor([3.0, 4.0])).sum())

    assert updater.clip_gradients()
    assert layer.weight.grad[0].tolist() == pytest.approx(expected)


def test_a_step_clears_the_gradients():
    layer = nn.Linear(2, 1)
    updater = Updater(layer, Schedule(), CPU)
    updater.backward(layer.weight.sum())
    updater.step(rate=1)
    assert layer.weight.grad is None


def test_an_overflow_under_loss_scaling_skips_the_update_and_lowers_the_scale():
    layer = nn.Linear(2, 1, bias=False)
    weight_before = layer.weight.clone()
    updater = Updater(layer, Schedule(), CPU, scale_loss=True)
    scale_before = updater.scaler.get_scale()

    updater.backward(math.inf * layer.weight.sum())
    assert updater.clip_gradients()
    updater.step(rate=1)

    assert torch.equal(layer.weight, weight_before)
    assert updater.scaler.get_scale() < scale_before


DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("overflow", [math.inf, math.nan])
@pytest.mark.parametrize("culprit", ["attention.mix.weight", "output.weight"])
def test_an_overflow_in_one_optimizer_skips_the_update_of_both(culprit, overflow, device):
    model = make_model().to(device)
    before = copy.deepcopy(model.state_dict())
    schedule = Schedule(optimizer="muon", weight_decay=0.1)
    updater = Updater(model, schedule, torch.device(device), scale_loss=True)
    scale_before = updater.scaler.get_scale()

    def update(factor):
        sound_loss = sum(each.sum() for each in updater.parameters)
        updater.backward(sound_loss + factor * model.get_parameter(culprit).sum())
        assert updater.clip_gradients()
        updater.step(rate=1)

    update(overflow)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert updater.scaler.get_scale() == scale_before / 2

    update(1)
    for name in ("attention.mix.weight", "output.weight"):
        assert model.get_parameter(name).isfinite().all()
        assert not torch.equal(model.get_parameter(name), before[name])


def channels_last_layer(device="cpu"):
    return nn.Conv2d(4, 4, 3).to(device, memory_format=torch.channels_last)


def test_adamw_is_fused_or_else_updates_many_tensors_at_once():
    (for_contiguous,) = build_optimizers(nn.Conv2d(4, 4, 3), Schedule())
    (for_channels_last,) = build_optimizers(channels_last_layer(), Schedule())

    assert all(group["fused"] for group in for_contiguous.param_groups)
    assert all(group["foreach"] for group in for_channels_last.param_groups)


@pytest.mark.parametrize("device", DEVICES)
def test_adamw_s_restored_state_is_laid_out_as_its_channels_last_weights(device):
    layer = channels_last_layer(device)
    (adamw,) = build_optimizers(layer, Schedule())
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
