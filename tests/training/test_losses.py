"""The terms of both phases, the augmentation, and the val loss."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from gar.core.noise import Noise
from gar.models.settings import ActorSettings
from gar.perception.tracks import NO_ACTION
from gar.training.config import Augmentation, RuntimeSettings, TrainSettings
from gar.training.loop import Step
from gar.training.losses import ClassifierObjective, LatentObjective, augmented, validation_metrics
from gar.training.runtime import Runtime
from tests.models.helpers import (
    BOX_PRESETS,
    JUNK,
    config_of,
    fill_missing,
    model_of,
    small_model,
)
from tests.support import SMALL_BACKBONE, random_batch

PIXEL_SHAPES = {
    "volleyball": (3, 2, 32, 32, 3),
    "volleyball-paper": (3, 3, 32, 32, 3),
    "volleyball-crops": (3, 3, 5, 32, 32, 3),
}
"""The presets that fine-tune a backbone, with the shape of a batch's frames or crops."""


def step_at(index=0):
    return Step(Noise((0,)), index, progress=0.0)


def classifier_objective(model, **settings):
    """The objective of phase 2, with no augmentation."""
    runtime = Runtime(RuntimeSettings(device="cpu"))
    return ClassifierObjective(model, TrainSettings(**settings), runtime)


def losses_and_gradients(config, model, batch):
    """The loss of each phase, followed by its gradient for every parameter."""
    torch.manual_seed(0)  # for the layer that predicts actions
    objectives = [ClassifierObjective(model, config.train, Runtime(config.runtime))]
    if model.latent is not None:
        objectives.append(LatentObjective(model, config.train))

    results = []
    for objective in objectives:
        objective.to(model.device)
        loss = objective(batch, step_at())["loss"]
        gradients = torch.autograd.grad(loss, list(objective.parameters()), materialize_grads=True)
        results += [loss, *gradients]
    return results


@pytest.mark.parametrize("preset", BOX_PRESETS)
def test_whatever_a_missing_actor_holds_changes_no_loss_and_no_gradient(preset):
    config = config_of(preset, "actors.precomputed=6")
    model = model_of(config)
    batch = random_batch() | {"appearance": torch.randn(3, 3, 5, 6)}
    expected = losses_and_gradients(config, model, batch)

    for junk in JUNK:
        spoilt = dict(batch)
        for name in ("boxes", "appearance"):
            spoilt[name] = fill_missing(batch[name], batch["visible"], junk)
        assert_close(losses_and_gradients(config, model, spoilt), expected, atol=0, rtol=0)


@pytest.mark.parametrize("preset", BOX_PRESETS)
def test_a_clip_with_nobody_in_it_stays_finite(preset):
    config = config_of(preset)
    batch = random_batch()
    batch["visible"].fill_(False)
    for value in losses_and_gradients(config, model_of(config), batch):
        assert value.isfinite().all()


@pytest.mark.parametrize("preset", [*BOX_PRESETS, *PIXEL_SHAPES, "volleyball-ball"])
def test_no_tensor_is_left_on_another_device(preset):
    batch = random_batch()
    if preset in ("volleyball", "volleyball-ball"):
        batch["ball"] = torch.rand(3, 31, 2)
    if preset == "volleyball":
        batch["steps"] = torch.tensor([[0, 1], [0, 2], [1, 2]])
    overrides = ["train.augment.boxes={merge: 0.5, bystanders: 1}", "runtime.precision=fp32"]
    if preset in PIXEL_SHAPES:
        overrides += SMALL_BACKBONE
        batch["pixels"] = torch.zeros(PIXEL_SHAPES[preset], dtype=torch.uint8)
    config = config_of(preset, *overrides, "actors.frames=3")
    model = model_of(config).to("meta")
    batch = {name: values.to("meta") for name, values in batch.items()}

    results = losses_and_gradients(config, model, batch)

    assert {value.device.type for value in results} == {"meta"}


@pytest.mark.parametrize("preset", ["volleyball-boxes", "volleyball-boxes+mlp-head"])
def test_the_classifier_s_penalty_agrees_with_autograd(preset):
    model = small_model(preset).double()
    batch = random_batch(clips=2, dtype=torch.float64)
    actors = model.describer(batch)

    def summed_over_clips(z):
        return model.classify(z, actors).logits.mean(0).sum(0)

    whole = jacobian(summed_over_clips, model.encode(actors))  # [C, B, T, N, L]
    terms = classifier_objective(model, jacobian_exact=True)(batch, step_at())
    assert_close(terms["jacobian"], whole.norm(dim=0).sum() / 2)


def test_a_penalty_at_every_third_step_is_three_times_as_strong():
    objective = classifier_objective(small_model(), jacobian=0.5, jacobian_every=3)
    batch = random_batch()

    penalised = objective(batch, step_at(3))
    spared = objective(batch, step_at(4))

    assert_close(penalised["loss"], penalised["entropy"] + 1.5 * penalised["jacobian"])
    assert list(spared) == ["loss", "entropy"]
    assert spared["loss"] == spared["entropy"]


def test_each_member_of_the_head_has_its_own_cross_entropy():
    model = small_model("volleyball-boxes", "model.head.members=2")
    batch = random_batch()
    actors = model.describer(batch)
    members = model.classify(model.encode(actors), actors).logits
    losses = [cross_entropy(logits, batch["label"], label_smoothing=0.1) for logits in members]

    terms = classifier_objective(model, smoothing=0.1)(batch, step_at())

    assert_close(terms["entropy"], sum(losses) / 2)


def test_actions_are_averaged_over_each_clip_s_seen_and_annotated_actors():
    model = small_model("volleyball-boxes", "model.head.members=2")
    objective = classifier_objective(model, actions=2.0, jacobian=0)
    batch = random_batch(clips=2)
    batch["visible"].fill_(True)
    batch["visible"][0, :, 3:] = False
    batch["visible"][1, 0] = False
    batch["actions"][1, 4] = NO_ACTION
    counted = [slice(3), slice(4)]

    actors = model.describer(batch)
    tokens = model.classify(model.encode(actors), actors).tokens
    losses = []
    for logits in objective.actions(tokens):
        for clip, slots in enumerate(counted):
            losses.append(cross_entropy(logits[clip, slots], batch["actions"][clip, slots]))
    terms = objective(batch, step_at())

    assert_close(terms["actions"], torch.stack(losses).mean())
    assert_close(terms["loss"], terms["entropy"] + 2 * terms["actions"])


def test_a_sport_without_actions_learns_none():
    objective = classifier_objective(small_model(sport="generic"), actions=2.0)
    assert "actions" not in objective(random_batch(), step_at())


def test_building_an_objective_freezes_nothing():
    model = small_model()
    LatentObjective(model, TrainSettings())
    classifier_objective(model, freeze_encoder=True)
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_phase_2_trains_the_encoder_but_neither_the_decoder_nor_the_prior():
    model = small_model()
    objective = classifier_objective(model, actions=1.0)
    assert objective.trained == [
        model.heads,
        objective.own,
        model.latent.encoder,
        objective.actions,
    ]


@pytest.mark.parametrize("finetune", [False, True])
def test_only_phase_2_fine_tunes_the_backbone(finetune):
    model = small_model("volleyball", *SMALL_BACKBONE, f"actors.backbone.finetune={finetune}")
    backbone = model.describer.backbone
    assert backbone not in LatentObjective(model, TrainSettings()).trained
    assert (backbone in classifier_objective(model).trained) == finetune


def test_phase_1_tells_the_latent_model_which_actor_is_the_ball():
    model = model_of(config_of("volleyball-ball"))
    actors = model.info.actors
    batch = random_batch(4, actors.frames, actors.count)
    batch["ball"] = torch.rand(4, actors.ball.frames, 2)

    LatentObjective(model, TrainSettings())(batch, step_at())["loss"].backward()

    from_the_kind = model.latent.encoder.network[0].weight.grad[:, -1]
    assert from_the_kind.any()


EVERYTHING = Augmentation(
    camera={"zoom": 0.1, "tilt": 0.1, "perspective": 0.1, "pan": 0.1},
    boxes={"jitter": (0.1, 0.1, 0.1, 0.1), "miss": 0.1, "merge": 0.5, "bystanders": 1},
    vary_boxes=True,
    hide=0.3,
    key_frame_only=0.3,
)


def augment(batch, settings, noise):
    """The changes for a model that has no ball of its own to simulate."""
    return augmented(batch, SimpleNamespace(actors=ActorSettings()), settings, noise)


def all_visible(clips, steps=4):
    batch = random_batch(clips, steps)
    batch["visible"].fill_(True)
    return batch


def test_by_default_nothing_changes():
    batch = random_batch()
    assert_close(augment(batch, Augmentation(), Noise((0,))), batch, atol=0, rtol=0)


def test_the_caller_s_batch_is_left_alone():
    batch = random_batch(clips=20)
    before = copy.deepcopy(batch)
    augment(batch, EVERYTHING, Noise((0,)))
    assert_close(batch, before, atol=0, rtol=0)


def test_a_clip_is_changed_alike_in_any_part_of_the_batch():
    batch = random_batch(clips=8)
    rows = slice(5, 8)
    part = {name: values[rows] for name, values in batch.items()}

    of_whole = augment(batch, EVERYTHING, Noise((0,), total=8))
    of_part = augment(part, EVERYTHING, Noise((0,), total=8, rows=rows))

    assert_close(of_part, {name: values[rows] for name, values in of_whole.items()})


def test_the_asked_share_of_clips_keeps_only_the_key_frame():
    changed = augment(all_visible(2000), Augmentation(key_frame_only=0.3), Noise((0,)))
    lost_share_by_step = 1 - changed["visible"].float().mean((0, 2))
    assert lost_share_by_step.tolist() == pytest.approx([0.3, 0.3, 0, 0.3], abs=0.03)


def test_clips_lose_from_none_to_the_asked_share_of_their_actors():
    changed = augment(all_visible(500, steps=20), Augmentation(hide=0.4), Noise((0,)))
    hidden_share = 1 - changed["visible"].float().mean((1, 2))
    assert hidden_share.min() == 0
    assert hidden_share.mean() == pytest.approx(0.2, abs=0.02)
    assert hidden_share.max() == pytest.approx(0.4, abs=0.02)


def test_varied_noise_is_from_none_to_one_and_a_half_times_the_measured():
    batch = all_visible(500, steps=1)
    lowered_feet = Augmentation(boxes={"bias": (0, 0.1, 0, 0)}, vary_boxes=True)
    _, top, _, feet = batch["boxes"].unbind(-1)

    changed = augment(batch, lowered_feet, Noise((0,)))

    shift = changed["boxes"][..., 3] - feet
    strength = shift / (0.1 * (feet - top))
    assert strength.min() == pytest.approx(0, abs=0.02)
    assert strength.max() == pytest.approx(1.5, abs=0.02)


def test_a_bystander_does_not_inherit_the_action_of_its_slot():
    batch = all_visible(10)
    batch["visible"][:, :, -1] = False

    changed = augment(batch, Augmentation(boxes={"bystanders": 1}), Noise((0,)))

    assert changed["visible"].all()
    assert (changed["actions"][:, -1] == NO_ACTION).all()
    assert torch.equal(changed["actions"][:, :-1], batch["actions"][:, :-1])


def test_the_ball_moves_with_the_camera():
    batch = all_visible(8)
    top_left = batch["boxes"][:, 0, :1, :2]
    batch["ball"] = top_left.expand(-1, 5, -1)

    changed = augment(batch, Augmentation(camera={"pan": 0.2}), Noise((0,)))

    assert not torch.allclose(changed["ball"], batch["ball"])
    assert_close(changed["ball"][:, :1], changed["boxes"][:, 0, :1, :2])


def test_the_temperature_makes_the_confidence_equal_the_accuracy():
    logits = np.array([[2.0, 0.0]] * 4)
    metrics = validation_metrics(logits, labels=np.array([0, 0, 0, 1]))

    # Three of four are right, and sigmoid(2 / temperature) is 3/4 at this temperature.
    assert metrics["temperature"] == pytest.approx(2 / np.log(3), abs=1e-3)
    assert metrics["val_loss"] == pytest.approx(-np.log([0.75, 0.75, 0.75, 0.25]).mean())
    assert metrics["val_mca"] == 75


def test_clips_that_are_all_right_do_not_drive_the_temperature_to_zero():
    metrics = validation_metrics(np.eye(2), labels=np.array([0, 1]))
    assert metrics["temperature"] == pytest.approx(0.25, abs=1e-3)


def test_the_joint_term_is_weighted_and_trains_the_whole_latent_model():
    model = small_model()
    objective = classifier_objective(model, joint=0.5, jacobian=0)
    terms = objective(random_batch(), step_at())

    assert_close(terms["loss"], terms["entropy"] + 0.5 * terms["latent"])
    assert {model.latent.prior, model.latent.decoder} <= set(objective.trained)
