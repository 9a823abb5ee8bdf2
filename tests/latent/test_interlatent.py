"""``gar.InterLatent`` as a researcher uses it."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from gar import InterLatent, LossWeights, Prior
from gar.identify.baselines import IndependentPrior

INPUT_DIM = 6
LATENT_DIM = 3
KIND = [0, 0, 1, 2]

PENALTIES = {"decoder": 0.1, "transition_rows": 0.1, "transition_columns": 0.1}
WEIGHTS = {
    "estimated": LossWeights(**PENALTIES),
    "exact": LossWeights(**PENALTIES, exact=True),
    "normalised": LossWeights(**PENALTIES, normalise=True),
}
with_any_weights = pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)

MASK_FORMS = {
    "float": lambda mask: mask * 0.5,
    "uint8": lambda mask: mask.to(torch.uint8) * 255,
    "int": lambda mask: mask.long(),
    "numpy bool": lambda mask: mask.numpy(),
    "numpy float": lambda mask: mask.double().numpy(),
    "numpy reversed": lambda mask: mask.flip(1).numpy()[:, ::-1],
    "list": lambda mask: mask.tolist(),
}

SNIPPET = """
import sys
import torch
from gar import InterLatent

x = torch.randn(2, 10, 12, 64)
visible = torch.rand(2, 10, 12) > 0.2
model = InterLatent(input_dim=64, latent_dim=8)
model.loss(x, visible).total.backward()
z = model.encode(x, visible)

assert z.shape == (2, 10, 12, 8)
assert all(parameter.grad is not None for parameter in model.parameters())
print(*sys.modules)
"""


def new_model(**options):
    return InterLatent(INPUT_DIM, LATENT_DIM, hidden_dim=16, prior_dim=4, **options)


@pytest.fixture
def model():
    return new_model()


@pytest.fixture
def x():
    return torch.randn(2, 5, 4, INPUT_DIM)


@pytest.fixture
def visible():
    return torch.rand(2, 5, 4) > 0.3


def seeded_loss(model, *arguments, seed=0, **options):
    return model.loss(*arguments, generator=torch.Generator().manual_seed(seed), **options)


def gradients(model, loss):
    return torch.autograd.grad(loss.total, list(model.parameters()), materialize_grads=True)


def assert_equal(actual, expected):
    assert_close(actual, expected, atol=0, rtol=0)


def assert_finite(tensors):
    for tensor in tensors:
        assert tensor.isfinite().all()


def test_the_basic_use_needs_no_video_library():
    modules = subprocess.check_output([sys.executable, "-c", SNIPPET], text=True).split()
    assert not {"av", "decord", "cv2", "timm", "torchvision", "transformers"} & set(modules)


def test_calling_the_model_encodes(model, x, visible):
    assert_equal(model(x, visible, KIND), model.encode(x, visible, KIND))


def test_it_learns_in_a_plain_adam_loop(model):
    walk = torch.randn(16, 8, 4, LATENT_DIM).cumsum(1) / 2
    x = walk @ torch.randn(LATENT_DIM, INPUT_DIM)
    visible = torch.rand(16, 8, 4) > 0.2
    x[~visible] = torch.nan
    before = model.loss(x, visible)

    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(120):
        optimiser.zero_grad()
        model.loss(x, visible).total.backward()
        optimiser.step()

    assert model.loss(x, visible).reconstruction < 0.03 * before.reconstruction
    z = model.encode(x, visible)[visible].detach()
    with_intercept = torch.cat([z, torch.ones(len(z), 1)], dim=1)
    fitted = with_intercept @ torch.linalg.lstsq(with_intercept, walk[visible]).solution
    unexplained = (fitted - walk[visible]).var() / walk[visible].var()
    assert unexplained < 0.1


class TestMissingActors:
    @with_any_weights
    @pytest.mark.parametrize("junk", [torch.nan, torch.inf, -torch.inf])
    def test_their_features_change_no_term_and_no_gradient(self, x, visible, weights, junk):
        model = new_model(weights=weights, past=1)
        spoilt = x.masked_fill(~visible[..., None], junk)

        expected = seeded_loss(model, x, visible, KIND)
        loss = seeded_loss(model, spoilt, visible, KIND)

        assert_equal(loss, expected)
        assert_equal(gradients(model, loss), gradients(model, expected))
        assert_equal(model.encode(spoilt, visible), model.encode(x, visible))

    def test_their_features_get_no_gradient(self, model, x, visible):
        x[~visible] = torch.nan
        model.loss(x.requires_grad_(), visible).total.backward()
        assert not x.grad[~visible].any()
        assert x.grad[visible].all()

    def test_their_latents_are_zero(self, model, x, visible):
        z = model.encode(x, visible)
        assert not z[~visible].any()
        assert z[visible].all()

    @pytest.mark.parametrize("junk", [torch.nan, torch.inf])
    def test_without_a_mask_one_bad_feature_marks_them(self, model, x, visible, junk):
        expected = seeded_loss(model, x, visible)
        x[..., 0][~visible] = junk
        assert_equal(seeded_loss(model, x), expected)

    @pytest.mark.parametrize("form", MASK_FORMS)
    def test_the_mask_may_have_any_type(self, model, x, visible, form):
        mask = MASK_FORMS[form](visible)
        assert_equal(seeded_loss(model, x, mask), seeded_loss(model, x, visible))
        assert_equal(model.encode(x, mask), model.encode(x, visible))

    def test_an_inactive_component_is_not_decoded(self, model, x):
        support = torch.zeros(2, 5, 4, LATENT_DIM)
        loss = model.loss(x, support=support)
        of_nothing = model.decoder(torch.zeros(LATENT_DIM + model.kinds - 1))
        assert_close(loss.reconstruction, (x - of_nothing).square().sum(-1).mean())
        assert loss.decoder == 0


class TestKinds:
    def test_actors_are_of_kind_0_by_default(self, model, x):
        assert_equal(seeded_loss(model, x, None, [0, 0, 0, 0]), seeded_loss(model, x))

    def test_a_kind_changes_the_latents_of_its_own_actor_only(self, model, x):
        changed = model.encode(x, kind=KIND) != model.encode(x)
        assert not changed[:, :, :2].any()
        assert changed[:, :, 2:].all()

    def test_the_prior_and_the_decoder_are_told_the_kinds_too(self, x):
        model = new_model(encoder=nn.Linear(INPUT_DIM, 2 * LATENT_DIM))
        assert_equal(model.encode(x, kind=KIND), model.encode(x))

        with_kinds = seeded_loss(model, x, None, KIND)
        without = seeded_loss(model, x)

        assert with_kinds.kl != without.kl
        assert with_kinds.reconstruction != without.reconstruction

    @pytest.mark.parametrize("kind", [torch.tensor(KIND), np.uint8(KIND), np.float32(KIND)])
    def test_they_may_have_any_type(self, model, x, kind):
        assert_equal(model.encode(x, kind=kind), model.encode(x, kind=KIND))


class TestRandomNumbers:
    def test_torch_s_seed_governs_the_loss(self, model, x):
        torch.manual_seed(7)
        first = model.loss(x)
        second = model.loss(x)
        torch.manual_seed(7)
        assert_equal(model.loss(x), first)
        assert second.total != first.total

    def test_a_given_generator_governs_it_and_torch_s_is_left_alone(self, model, x):
        before = torch.get_rng_state()
        first = seeded_loss(model, x, seed=1)
        assert_equal(seeded_loss(model, x, seed=1), first)
        assert seeded_loss(model, x, seed=2).total != first.total
        assert_equal(torch.get_rng_state(), before)

    def test_encoding_draws_none(self, model, x):
        before = torch.get_rng_state()
        model.encode(x)
        assert_equal(torch.get_rng_state(), before)


@with_any_weights
class TestModesAndPrecisions:
    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
    def test_the_terms_are_the_same_without_gradients(self, x, visible, weights, mode):
        model = new_model(weights=weights)
        expected = seeded_loss(model, x, visible, KIND)
        with mode():
            loss = seeded_loss(model.eval(), x.clone(), visible.clone(), KIND)

        assert_close(loss, expected)
        for term in loss:
            assert term > 0
            assert not term.requires_grad

    def test_float64_is_kept_throughout(self, x, visible, weights):
        model = new_model(weights=weights).double()
        loss = model.loss(x.double(), visible, KIND)
        assert {term.dtype for term in loss} == {torch.float64}
        assert model.encode(x.double()).dtype == torch.float64

    def test_a_model_in_bfloat16_is_close_to_float32(self, x, visible, weights):
        model = new_model(weights=weights)
        expected = seeded_loss(model, x, visible, KIND)

        loss = seeded_loss(model.bfloat16(), x.bfloat16(), visible, KIND)

        assert_close(loss, expected, rtol=0.05, atol=0)
        assert_finite(gradients(model, loss))
        assert model.encode(x.bfloat16()).dtype == torch.bfloat16

    def test_autocast_is_close_to_float32(self, x, visible, weights):
        model = new_model(weights=weights)
        expected = seeded_loss(model, x, visible, KIND)
        with torch.autocast("cpu", torch.bfloat16):
            loss = seeded_loss(model, x, visible, KIND)

        assert_close(loss, expected, rtol=0.05, atol=0)
        assert loss.total != expected.total
        assert_finite(gradients(model, loss))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int64])
def test_features_are_converted_to_the_model_s_dtype(model, x, dtype):
    features = x.to(dtype)
    assert_equal(seeded_loss(model, features), seeded_loss(model, features.float()))


def test_a_long_sequence_does_not_overflow_float16(model):
    x = 10 * torch.randn(1, 100, 4, INPUT_DIM)
    assert x.square().sum() > torch.finfo(torch.float16).max
    assert_finite(model.half().loss(x.half()))


@with_any_weights
class TestSmallestInputs:
    @pytest.mark.parametrize("shape", [(2, 1, 4), (2, 5, 1), (1, 1, 1)], ids=str)
    def test_one_step_or_one_actor_is_enough(self, weights, shape):
        model = new_model(weights=weights, past=2)
        x = torch.randn(*shape, INPUT_DIM)

        loss = model.loss(x)

        assert_finite(loss)
        assert_finite(gradients(model, loss))
        assert model.encode(x).shape == (*shape, LATENT_DIM)
        has_transitions = shape[1] > 1
        assert (loss.transition_rows > 0) == has_transitions

    def test_with_nobody_visible_there_is_no_loss_and_no_gradient(self, weights):
        model = new_model(weights=weights)
        loss = model.loss(torch.full((2, 5, 4, INPUT_DIM), torch.nan))
        for value in (*loss, *gradients(model, loss)):
            assert not value.any()


class TestCopies:
    def test_the_state_dict_holds_all_that_is_learned(self, model, x, tmp_path):
        model.loss(x).total.backward()
        torch.optim.Adam(model.parameters(), lr=0.1).step()
        torch.save(model.state_dict(), tmp_path / "weights.pt")

        restored = new_model()
        restored.load_state_dict(torch.load(tmp_path / "weights.pt", weights_only=True))

        assert_equal(seeded_loss(restored, x), seeded_loss(model, x))

    def test_a_model_that_has_been_used_can_be_copied_and_pickled(self, x):
        model = new_model(weights=WEIGHTS["exact"])
        expected = seeded_loss(model, x)
        copied = copy.deepcopy(model)
        unpickled = pickle.loads(pickle.dumps(model))
        for parameter in model.parameters():
            parameter.data.zero_()

        assert_equal(seeded_loss(copied, x), expected)
        assert_equal(seeded_loss(unpickled, x), expected)


def test_the_encoder_sees_as_many_earlier_steps_as_past_says(x):
    model = new_model(past=2)
    other = x.clone()
    other[:, 1] += 1
    changed = model.encode(other) != model.encode(x)
    assert changed.any((0, 2, 3)).tolist() == [False, True, True, True, False]


def test_every_network_can_be_replaced(x):
    encoder = nn.Linear(INPUT_DIM, 2 * LATENT_DIM)
    decoder = nn.Linear(LATENT_DIM, INPUT_DIM)
    weights = WEIGHTS["exact"]
    model = new_model(encoder=encoder, prior=IndependentPrior(), decoder=decoder, weights=weights)

    loss = model.loss(x, kind=KIND)

    assert_close(model.encode(x), encoder(x)[..., :LATENT_DIM])
    assert_close(loss.decoder, decoder.weight.norm(dim=0).sum())
    assert loss.transition_rows == 0


def test_decode_gives_the_features_that_the_loss_compares(monkeypatch):
    monkeypatch.setattr("gar.core.noise.Noise.normal", lambda _, like: torch.zeros_like(like))
    model = InterLatent(INPUT_DIM, LATENT_DIM, weights=LossWeights())
    x = torch.randn(1, 5, len(KIND), INPUT_DIM)
    visible = torch.rand(x.shape[:3]) > 0.3
    z = model.encode(x, visible, KIND)

    decoded = model.decode(z.double(), visible, KIND)

    errors = (decoded - x)[visible].square().sum(-1)
    assert_close(errors.mean(), model.loss(x, visible, KIND).reconstruction)
    assert not decoded[~visible].any()
    assert_close(model.decode(z.masked_fill(~visible[..., None], torch.nan), kind=KIND), decoded)


def test_a_prior_of_your_own_adds_its_loss_and_its_penalties(x):
    class Penalised(Prior):
        def log_prob(self, z, observed):
            return observed.total(-z.abs())

        def own_loss(self, z, observed):
            return torch.tensor(100.0)

        def jacobian_norms(self, z, observed, scale):
            return torch.tensor(2.0), torch.tensor(3.0)

    weights = LossWeights(beta=0, decoder=0, transition_rows=1, transition_columns=10)
    loss = new_model(prior=Penalised(), weights=weights).loss(x)
    assert_close(loss.total, loss.reconstruction + 100 + 2 + 30)


@pytest.mark.parametrize("method", ["encode", "loss"])
@pytest.mark.parametrize(
    ("arguments", "error", "facts"),
    [
        ({"x": torch.ones(5, 4, 6)}, ValueError, ["[B, T, N, D]", "[5, 4, 6]"]),
        ({"x": torch.ones(2, 5, 4, 7)}, ValueError, ["7", "input_dim", "6"]),
        ({"x": torch.ones(2, 0, 4, 6)}, ValueError, ["[2, 0, 4, 6]"]),
        ({"x": torch.ones(2, 5, 0, 6)}, ValueError, ["[2, 5, 0, 6]"]),
        ({"x": np.ones((2, 5, 4, 6))}, TypeError, ["tensor", "ndarray"]),
        ({"visible": torch.ones(2, 5)}, ValueError, ["visible", "[2, 5, 4]", "[2, 5]"]),
        ({"visible": torch.ones(2, 4, 5)}, ValueError, ["visible", "[2, 5, 4]"]),
        ({"visible": torch.ones(2, 5, 4, 1)}, ValueError, ["visible", "[2, 5, 4]"]),
        ({"visible": torch.ones(1, 5, 4)}, ValueError, ["visible", "[2, 5, 4]"]),
        ({"kind": [0, 0, 0, 3]}, ValueError, ["kind", "2", "3"]),
        ({"kind": [0, -1, 0, 0]}, ValueError, ["kind", "-1"]),
        ({"kind": [0, 0.5, 0, 0]}, ValueError, ["kind", "0.5"]),
        ({"kind": [0, np.nan, 0, 0]}, ValueError, ["kind", "nan"]),
        ({"kind": ["player", "player", "ball", "scene"]}, ValueError, ["kind", "ball"]),
        ({"kind": [0, 1]}, ValueError, ["kind", "[4]", "[2]"]),
    ],
)
def test_bad_actors_are_refused(model, x, method, arguments, error, facts):
    with pytest.raises(error) as refusal:
        getattr(model, method)(**{"x": x} | arguments)
    assert all(fact in str(refusal.value) for fact in facts)


@pytest.mark.parametrize("method", ["decode", "carry_forward"])
@pytest.mark.parametrize(
    ("arguments", "facts"),
    [
        ({"z": torch.zeros(1, 2, 1, INPUT_DIM)}, "6.*latent_dim.*3"),
        ({"z": torch.zeros(2, LATENT_DIM)}, r"^z .*\[2, 3\]"),
        ({"visible": torch.ones(2)}, r"visible.*\bz\b"),
        ({"kind": [3]}, "kind.*3"),
    ],
)
def test_bad_latents_are_refused(model, method, arguments, facts):
    good = {"z": torch.zeros(1, 2, 1, LATENT_DIM), "visible": None}
    with pytest.raises(ValueError, match=facts):
        getattr(model, method)(**good | arguments)


def test_a_support_of_the_wrong_shape_is_refused(model, x, visible):
    with pytest.raises(ValueError, match=r"support.*\[2, 5, 4, 3\]"):
        model.loss(x, support=visible)


@pytest.mark.parametrize(
    ("options", "error", "facts"),
    [
        ({"latent_dim": 0}, ValueError, "latent_dim.*1.*0"),
        ({"kinds": 0}, ValueError, "kinds.*1.*0"),
        ({"past": -1}, ValueError, "past.*0.*-1"),
        ({"weights": {"beta": 0.1}}, TypeError, "LossWeights"),
        ({"prior": nn.Identity()}, TypeError, "Prior"),
    ],
)
def test_bad_options_are_refused(options, error, facts):
    with pytest.raises(error, match=facts):
        InterLatent(**{"input_dim": 6, "latent_dim": 3} | options)


def test_what_the_parts_cannot_do_is_refused(model, x, visible):
    for method in (model.start_from, model.support):
        with pytest.raises(TypeError, match="infer_support"):
            method(x)
    with pytest.raises(TypeError, match="prior"):
        new_model(prior=IndependentPrior()).carry_forward(model.encode(x), visible)
