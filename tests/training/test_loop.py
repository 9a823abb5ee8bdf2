"""The training loop, on a toy problem."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from gar import GarError
from gar.core.tensors import load_tensors
from gar.training.loop import chosen_epoch, fit, micro_batch_rows
from tests.training.toy import (
    BATCH,
    EPOCHS,
    SAMPLES,
    STEPS_PER_EPOCH,
    Killed,
    Regression,
    make_checkpointer,
    make_stage,
    scripted_validation,
    weights_of,
)

STEPS = EPOCHS * STEPS_PER_EPOCH


class Counting(nn.Module):
    """Its loss has a gradient of one, and its other terms tell which step they come from."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(()))

    def forward(self, batch, step):
        terms = {"loss": self.weight.clone(), "index": torch.tensor(float(step.index))}
        if step.index % 2 == 0:
            terms["even_index"] = terms["index"]
        return terms


class Diverging(Regression):
    """At the third step, its loss is passed through ``spoil``."""

    def __init__(self, spoil):
        super().__init__()
        self.spoil = spoil

    def forward(self, batch, step):
        terms = super().forward(batch, step)
        if step.index == 2:
            terms["loss"] = self.spoil(terms["loss"])
        return terms


def with_infinite_value(loss):
    return loss + math.inf


def with_infinite_gradient(loss):
    return (loss - loss.detach()).sqrt()


def trained(seed=0, **options):
    objective = Regression()
    fit(make_stage(objective, **options), make_checkpointer(), seed)
    return objective


def test_the_objective_is_told_each_step_and_its_share_of_the_stage():
    steps = trained().steps
    assert [step.index for step in steps] == list(range(STEPS))
    assert [step.progress for step in steps] == [index / STEPS for index in range(STEPS)]


def test_each_epoch_takes_the_samples_once_in_a_new_order():
    epochs = np.reshape(trained().samples, (EPOCHS, STEPS_PER_EPOCH * BATCH)).tolist()
    for samples in epochs:
        assert len(set(samples)) == len(samples)
    assert epochs[0] != epochs[1]


def test_each_step_has_noise_of_its_own():
    assert len(set(trained().draws)) == STEPS


@pytest.mark.parametrize("change", [{"seed": 1}, {"name": "other"}])
def test_the_seed_and_the_stage_s_name_decide_the_order_and_the_noise(change):
    first = trained()
    again = trained()
    assert again.samples == first.samples
    assert again.draws == first.draws

    other = trained(**change)
    assert other.samples != first.samples
    assert other.draws != first.draws


def test_the_weights_move_at_the_schedule_s_rates():
    stage = make_stage(Counting(), lr=0.1)
    positions = []

    def validate():
        positions.append(stage.objective.weight.item())
        return {"val_loss": 0.0}

    fit(replace(stage, validate=validate), make_checkpointer(), seed=0)

    # With a constant gradient, each of Adam's steps is as long as the learning rate.
    rates = [0.1 * stage.schedule.rate(index, STEPS) for index in range(STEPS)]
    after_each_epoch = np.cumsum(rates)[STEPS_PER_EPOCH - 1 :: STEPS_PER_EPOCH]
    assert positions == pytest.approx(-after_each_epoch, rel=1e-5)


def test_an_epoch_s_record_has_each_term_s_mean_over_the_steps_that_had_it():
    checkpointer = make_checkpointer()
    fit(make_stage(Counting()), checkpointer, seed=0)
    records = checkpointer.records("toy")
    assert [record["epoch"] for record in records] == [1, 2, 3]
    assert [record["index"] for record in records] == [1.5, 5.5, 9.5]
    assert [record["even_index"] for record in records] == [1, 5, 9]


@pytest.mark.parametrize("accumulate", [2, 3, 100])
def test_micro_batches_of_unequal_sizes_change_neither_weights_nor_losses(accumulate):
    whole = Regression()
    whole_run = make_checkpointer()
    fit(make_stage(whole), whole_run, seed=0)

    in_parts = Regression()
    parts_run = make_checkpointer()
    fit(make_stage(in_parts, accumulate=accumulate), parts_run, seed=0)

    assert len(in_parts.samples) == STEPS * min(accumulate, BATCH)
    torch.testing.assert_close(weights_of(in_parts), weights_of(whole))
    for term in ("loss", "error"):
        expected = whole_run.records("toy")[-1][term]
        assert parts_run.records("toy")[-1][term] == pytest.approx(expected, rel=1e-5)


def test_the_objective_is_in_training_mode_only_while_it_trains():
    objective = Regression()
    modes_in_validation = []

    def validate():
        modes_in_validation.append(objective.training)
        return {"val_loss": 0.0}

    fit(make_stage(objective, validate=validate), make_checkpointer(), seed=0)
    assert all(objective.modes)
    assert modes_in_validation == [False] * EPOCHS
    assert not trained().training


@pytest.mark.parametrize(
    ("val_losses", "epoch"),
    [
        ([0.9, 0.5, 0.7], 2),
        ([0.5, 0.9, 0.509], 3),
        ([0.5, 0.9, 0.511], 1),
        ([0.5, 0.508, 0.516], 2),
    ],
)
def test_a_validated_stage_ends_on_the_last_epoch_that_is_as_good_as_the_best(val_losses, epoch):
    objective = Regression()
    next_metrics = scripted_validation(val_losses)
    after_each_epoch = []

    def validate():
        after_each_epoch.append(weights_of(objective))
        return next_metrics()

    checkpointer = make_checkpointer()
    fit(make_stage(objective, validate=validate), checkpointer, seed=0)
    assert chosen_epoch(checkpointer.records("toy"))["epoch"] == epoch
    assert torch.equal(weights_of(objective), after_each_epoch[epoch - 1])


def test_only_the_trained_modules_learn_and_their_flags_are_put_back():
    objective = Regression()
    objective.output.requires_grad_(False)
    stage = replace(make_stage(objective), trained=[objective.output])
    fit(stage, make_checkpointer(), seed=0)

    untrained = Regression()
    assert torch.equal(weights_of(objective.attention), weights_of(untrained.attention))
    assert not torch.equal(weights_of(objective.output), weights_of(untrained.output))
    assert objective.attention.mix.weight.requires_grad
    assert not objective.output.weight.requires_grad


@pytest.mark.parametrize(
    ("precision", "has_images", "scaled"),
    [("fp16", True, True), ("fp16", False, False), ("bf16", True, False)],
)
def test_the_loss_is_scaled_only_for_images_in_float16(precision, has_images, scaled):
    objective = Counting()
    gradients = []
    objective.weight.register_hook(gradients.append)

    stage = replace(make_stage(objective), has_images=has_images)
    fit(stage, make_checkpointer(precision=precision), seed=0)
    assert (gradients[0].item() > 1) == scaled


def test_a_stage_of_no_epochs_changes_nothing():
    assert torch.equal(weights_of(trained(epochs=0)), weights_of(Regression()))


@pytest.mark.parametrize("spoil", [with_infinite_value, with_infinite_gradient])
def test_a_run_that_diverges_ends_with_a_good_checkpoint(tmp_path, spoil):
    with pytest.raises(GarError, match=r"step 3 .*toy.*checkpoint"):
        fit(make_stage(Diverging(spoil)), make_checkpointer(tmp_path), seed=0)

    tensors, header = load_tensors(tmp_path / "checkpoint.safetensors", "gar-checkpoint", 1)
    assert header["position"]["step"] == 1
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_a_val_loss_that_is_not_finite_ends_the_run():
    with pytest.raises(GarError, match=f"step {STEPS_PER_EPOCH} .*toy"):
        trained(validate=scripted_validation([math.nan]))


def test_a_batch_is_no_larger_than_the_data():
    (samples,) = trained(batch=64, epochs=1).samples
    assert sorted(samples) == list(range(SAMPLES))


@pytest.mark.parametrize("processes", [1, 2, 3, 7])
@pytest.mark.parametrize("accumulate", [1, 2, 50])
def test_the_processes_take_each_row_of_a_batch_once_in_as_many_parts_each(processes, accumulate):
    stage = make_stage(Counting(), batch=7, accumulate=accumulate)
    shares = [micro_batch_rows(stage, rank, processes) for rank in range(processes)]
    parts = [range(rows.start, rows.stop) for share in shares for rows in share]

    assert all(parts)
    assert sorted(row for part in parts for row in part) == list(range(7))
    assert len({len(share) for share in shares}) == 1


def test_more_processes_than_samples_in_a_batch_are_refused():
    with pytest.raises(GarError, match=r"2 .* 3 processes"):
        micro_batch_rows(make_stage(Counting(), batch=2), rank=0, processes=3)


class Sloping(nn.Module):
    """Its loss has the gradient (0.3, 0.4)."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2))

    def forward(self, batch, step):
        return {"loss": self.weight @ torch.tensor([0.3, 0.4])}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("clip", "expected"), [(0.1, [0.06, 0.08]), (1, [0.3, 0.4])])
def test_each_step_gets_its_own_gradient_shortened_whatever_the_loss_scale(
    precision, clip, expected
):
    stage = replace(make_stage(Sloping(), clip=clip), has_images=True)
    gradients = []
    with register_optimizer_step_pre_hook(
        lambda *_: gradients.append(stage.objective.weight.grad.tolist())
    ):
        fit(stage, make_checkpointer(precision=precision), seed=0)
    assert gradients == [pytest.approx(expected, rel=1e-4)] * STEPS


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("overflow", [math.inf, math.nan])
@pytest.mark.parametrize("culprit", ["attention.mix.weight", "output.weight"])
def test_an_overflow_in_float16_skips_the_update_of_both_optimizers_and_lowers_the_scale(
    tmp_path, culprit, overflow, device
):
    objective = Regression(killed_at=2).to(device)
    factors = iter([overflow, 1])
    objective.get_parameter(culprit).register_hook(lambda gradient: gradient * next(factors))
    seen = []
    objective.register_forward_pre_hook(lambda module, _: seen.append(weights_of(module)))

    stage = replace(make_stage(objective, optimizer="muon", weight_decay=0.1), has_images=True)
    checkpointer = make_checkpointer(tmp_path, precision="fp16", device=device)
    with pytest.raises(Killed):
        fit(stage, checkpointer, seed=0)

    at_first, after_overflow, after_sound_step = seen
    assert torch.equal(after_overflow, at_first)
    assert checkpointer.position.scaler["scale"] == 2**15
    assert after_sound_step.isfinite().all()
    for name in ("attention.mix.weight", "output.weight"):
        assert not torch.equal(
            objective.get_parameter(name).cpu(), Regression().get_parameter(name)
        )
