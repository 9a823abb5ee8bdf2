"""Keeping a model near the one that it starts from."""

import pytest
import torch

from gar.models.store import load_model
from gar.training.run import train
from tests.support import random_batch, weight_gap
from tests.training.runs import tiny_config

HASTY = ["train.latent.epochs=0", "train.classifier={epochs: 8, lr: 0.01}", "train.jacobian=0"]


@pytest.fixture
def adapted(simulated, box_run, tmp_path):
    def run(name, *overrides):
        config = tiny_config(*HASTY, f"train.init={box_run}", *overrides, preset="adapt")
        return train(config, simulated, tmp_path / name)

    return run


def test_distillation_keeps_the_old_answers_on_clips_that_it_never_saw(adapted, box_run):
    batch = random_batch(clips=50, count=12)
    old = load_model(box_run).probabilities(batch)

    free = load_model(adapted("free", "train.anchor=null")).probabilities(batch)
    held = load_model(adapted("held", "train.anchor.interpolate=0")).probabilities(batch)
    assert (held - old).abs().mean() < (free - old).abs().mean() / 3


def test_interpolation_takes_the_weights_that_share_of_the_way_back(adapted, box_run):
    free = adapted("free", "train.anchor=null")
    pulled = adapted("pulled", "train.anchor={clips: 0, interpolate: 0.75}")
    assert weight_gap(free, box_run) > 0.01
    assert weight_gap(pulled, box_run) == pytest.approx(weight_gap(free, box_run) / 4, rel=1e-3)


def test_a_model_that_learns_other_labels_is_not_held_back(adapted):
    renamed = "data.merge={left_set: left_toss, right_set: right_toss}"
    free = load_model(adapted("free", renamed, "train.anchor=null"))
    held = load_model(adapted("held", renamed))
    torch.testing.assert_close(held.state_dict(), free.state_dict())
