"""``gar.InterLatent`` as a researcher uses it. Its formula is checked in test_equation_10.py."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from gar import InterLatent, LossWeights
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

    @pytest.mark.parametrize(
        ("kind", "message"),
        [
            ([0, 0, 0, 3], "from 0 to 2, not 3"),
            ([0, -1, 0, 0], "from 0 to 2, not -1"),
            ([0, 0.5, 0, 0], "whole numbers"),
            ([0, np.nan, 0, 0], "whole numbers"),
            (["player", "player", "ball", "scene"], "whole numbers"),
            ([0, 1], r"kind must have the shape \[4\] to match x, not \[2\]"),
        ],
    )
    def test_bad_ones_are_refused(self, model, x, kind, message):
        with pytest.raises(ValueError, match=message):
            model.encode(x, kind=kind)
        with pytest.raises(ValueError, match=message):
            model.loss(x, kind=kind)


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


class TestMistakes:
    @pytest.mark.parametrize(
        ("shape", "message"),
        [
            ((5, 4, 6), r"x must be \[B, T, N, D\], but its shape is \[5, 4, 6\]"),
            ((2, 5, 4, 7), "x has 7 features, but input_dim is 6"),
            ((2, 0, 4, 6), "x is empty"),
            ((2, 5, 0, 6), "x is empty"),
        ],
    )
    def test_features_of_the_wrong_shape(self, model, shape, message):
        with pytest.raises(ValueError, match=message):
            model.loss(torch.randn(shape))

    def test_features_that_are_no_tensor(self, model, x):
        with pytest.raises(TypeError, match="x must be a torch tensor, but its type is ndarray"):
            model.encode(x.numpy())

    @pytest.mark.parametrize("shape", [(2, 5), (2, 4, 5), (2, 5, 4, 1), (1, 5, 4)], ids=str)
    def test_a_mask_of_the_wrong_shape(self, model, x, shape):
        with pytest.raises(ValueError, match=r"visible must have the shape \[2, 5, 4\]"):
            model.encode(x, torch.ones(shape))

    def test_a_support_of_the_wrong_shape(self, model, x, visible):
        with pytest.raises(ValueError, match=r"support must have the shape of z, \[2, 5, 4, 3\]"):
            model.loss(x, support=visible)

    @pytest.mark.parametrize(("name", "size"), [("latent_dim", 0), ("kinds", 0), ("past", -1)])
    def test_a_size_that_is_too_small(self, name, size):
        sizes = {"input_dim": 6, "latent_dim": 3, name: size}
        with pytest.raises(ValueError, match=f"{name} must be at least {size + 1}, not {size}"):
            InterLatent(**sizes)

    def test_weights_in_a_dictionary(self):
        with pytest.raises(TypeError, match=r"gar\.LossWeights"):
            new_model(weights={"beta": 0.1})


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([torch.zeros(1, 2, 1, INPUT_DIM)], "z has 6 latents, but latent_dim is 3"),
        ([torch.zeros(2, LATENT_DIM)], "z must be"),
        ([torch.zeros(1, 2, 1, LATENT_DIM), torch.ones(2)], "to match z"),
        ([torch.zeros(1, 2, 1, LATENT_DIM), None, [3]], "kind must be from 0 to 2"),
    ],
)
def test_decode_explains_a_mistake(arguments, message):
    with pytest.raises(ValueError, match=message):
        InterLatent(INPUT_DIM, LATENT_DIM).decode(*arguments)


def test_a_prior_must_be_a_prior():
    with pytest.raises(TypeError, match=r"subclass of gar\.Prior"):
        InterLatent(INPUT_DIM, LATENT_DIM, prior=nn.Identity())
