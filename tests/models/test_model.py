from dataclasses import replace

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from gar.models.geometry import mirror_boxes
from gar.models.recogniser import stable_argsort
from gar.models.store import load_model
from tests.models.helpers import BOX_PRESETS, JUNK, MIRROR, fill_missing, small_model
from tests.support import random_batch


@pytest.mark.parametrize("preset", BOX_PRESETS)
@pytest.mark.parametrize("junk", JUNK)
def test_a_missing_actor_s_features_change_no_logit_and_get_no_gradient(preset, junk):
    model = small_model(preset, "actors.precomputed=6")
    actors = model.describer(random_batch() | {"appearance": torch.randn(3, 3, 5, 6)})
    spoilt = fill_missing(actors.features, actors.visible, junk).requires_grad_()

    logits = model(replace(actors, features=spoilt))
    (gradient,) = torch.autograd.grad(logits.sum(), spoilt)

    assert torch.equal(logits, model(actors))
    assert not gradient[~actors.visible].any()


@pytest.mark.parametrize("preset", BOX_PRESETS)
def test_the_order_of_the_actors_does_not_matter(preset):
    model = small_model(preset).double()
    batch = random_batch(dtype=torch.float64)
    order = [3, 0, 4, 1, 2]
    shuffled = {name: batch[name][:, :, order] for name in ("boxes", "visible")}
    assert_close(model.logits(batch | shuffled), model.logits(batch))


def test_spare_slots_do_not_change_the_attention_model():
    model = small_model()
    batch = random_batch()
    padded = dict(batch)
    for name in ("boxes", "visible"):
        padded[name] = torch.cat([batch[name], torch.zeros_like(batch[name])], dim=2)
    assert_close(model.logits(padded), model.logits(batch))


def test_a_mirrored_clip_gets_the_mirrored_label():
    model = load_model()
    batch = random_batch(count=12)
    mirrored = model.probabilities(batch | {"boxes": mirror_boxes(batch["boxes"])})
    assert_close(mirrored[:, MIRROR], model.probabilities(batch), atol=1e-4, rtol=0)


def test_the_temperature_divides_the_logits():
    model = small_model(temperature=2.5)
    batch = random_batch()
    expected = torch.softmax(model.logits(batch) / 2.5, dim=-1)
    assert_close(model.probabilities(batch), expected)


def test_influence_is_shared_among_the_visible_only():
    batch = random_batch()
    shares = load_model().influence(batch, batch["label"])
    assert_close(shares.sum(1), torch.ones(3))
    assert torch.equal(shares > 0, batch["visible"].any(1))


def test_influence_is_each_actor_s_share_of_the_gradient_of_the_log_odds():
    model = small_model()
    batch = random_batch(clips=1)
    actors = model.describer(batch)
    label = 5

    def log_odds(z):
        (logits,) = model.classify(z, actors).logits.mean(0)
        return logits[label] - logits.mean()

    gradient = jacobian(log_odds, model.encode(actors))
    norms = torch.linalg.vector_norm(gradient, dim=(1, 3))
    assert_close(model.influence(batch, torch.tensor([label])), norms / norms.sum())


def test_the_stable_sort_keeps_ties_in_their_order():
    keys = torch.randint(4, (20, 30)).float()
    keys[keys == 3] = torch.inf
    assert torch.equal(stable_argsort(keys), keys.argsort(stable=True))
