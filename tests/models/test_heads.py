from functools import partial

import pytest
import torch
from torch import nn
from torch.autograd.functional import jacobian
from torch.testing import assert_close

import gar
from gar import GarError, register_head
from gar.core.noise import Noise
from gar.core.registry import HEADS
from gar.models.features import Actors
from gar.models.heads import EXCLUDED, AttentionLayer, TimePooling, differentiable_kernels
from gar.models.store import describe_model, load_model, save_model
from gar.training.config import RuntimeSettings, TrainSettings
from gar.training.loop import Step
from gar.training.losses import ClassifierObjective
from gar.training.runtime import Runtime
from tests.models.custom_heads import GRUHead, LSTMHead, MeanHead, OrderedHead, TransformerHead
from tests.models.helpers import config_of, small_model
from tests.support import TINY, random_batch

WIDTH = 12
ATTENTION_HEADS = 3
MISSING = torch.tensor([[False, False, False, False], [False, True, False, True]])
BIAS = MISSING[:, None, :, None] * EXCLUDED


@pytest.fixture
def layer():
    return AttentionLayer(WIDTH, ATTENTION_HEADS)


@pytest.fixture
def tokens():
    return torch.randn(*MISSING.shape, WIDTH)


def pytorch_layer_like(layer):
    reference = nn.TransformerEncoderLayer(
        WIDTH,
        ATTENTION_HEADS,
        dim_feedforward=2 * WIDTH,
        dropout=0,
        activation=nn.SiLU(),
        batch_first=True,
        norm_first=True,
    )
    reference.norm1 = layer.project[0]
    reference.self_attn.in_proj_weight = layer.project[1].weight
    reference.self_attn.in_proj_bias = layer.project[1].bias
    reference.self_attn.out_proj = layer.mix
    reference.norm2 = layer.update[0]
    reference.linear1 = layer.update[1]
    reference.linear2 = layer.update[3]
    return reference


def test_it_computes_what_the_layer_of_pytorch_does(layer, tokens):
    expected = pytorch_layer_like(layer)(tokens, src_key_padding_mask=MISSING)
    torch.testing.assert_close(layer(tokens, BIAS), expected)


def test_a_set_with_no_member_gives_finite_tokens(layer, tokens):
    nobody = torch.full_like(BIAS, EXCLUDED)
    assert layer(tokens, nobody).isfinite().all()


def test_it_has_a_second_derivative(layer, tokens):
    tokens = tokens.double().requires_grad_()
    assert torch.autograd.gradgradcheck(layer.double(), (tokens, BIAS), fast_mode=True)


def test_the_bias_of_the_keys_gets_no_gradient_at_all(layer, tokens):
    layer(tokens, BIAS).square().sum().backward()
    of_queries, of_keys, of_values = layer.project[1].bias.grad.chunk(3)
    assert not of_keys.any()
    assert of_queries.all()
    assert of_values.all()


STEPS = 5
LATENT_DIM = 3


@pytest.fixture
def pooling():
    return TimePooling(LATENT_DIM, STEPS, width=8)


def visible_at(steps):
    visible = torch.zeros(1, STEPS, 1, dtype=torch.bool)
    visible[0, steps] = True
    return visible


@pytest.mark.parametrize(
    ("seen", "anchor"), [([0, 1, 2, 3, 4], 2), ([0, 3, 4], 3), ([1, 3], 1), ([0, 4], 0)]
)
def test_the_anchor_is_nearest_the_key_frame_and_the_earlier_of_two(pooling, seen, anchor):
    z = torch.randn(1, STEPS, 1, LATENT_DIM, requires_grad=True)
    assert not pooling.motion.any(), "so a new token depends on its anchor alone"

    pooling(z, visible_at(seen)).sum().backward()

    steps_used = z.grad[0, :, 0].any(-1).nonzero().flatten()
    assert steps_used.tolist() == [anchor]


def test_an_actor_who_is_seen_once_has_no_movement(pooling):
    z = torch.randn(1, STEPS, 1, LATENT_DIM)
    once = pooling(z, visible_at([1]))
    twice = pooling(z, visible_at([1, 4]))

    pooling.motion.data.normal_()

    assert_close(pooling(z, visible_at([1])), once)
    assert not torch.allclose(pooling(z, visible_at([1, 4])), twice)


with_any_head = pytest.mark.parametrize(
    "head", [MeanHead, OrderedHead, TransformerHead, GRUHead, LSTMHead]
)


def model_with(head, *overrides):
    register_head("mine")(head)
    settings = ["model.head={kind: mine, width: 8, members: 2}", "model.latent.size=4"]
    return small_model("volleyball-boxes", *settings, *overrides)


def classifier_terms(model, batch, **settings):
    runtime = Runtime(RuntimeSettings(device="cpu"))
    objective = ClassifierObjective(model, TrainSettings(**settings), runtime)
    return objective(batch, Step(Noise((0,)), index=0, progress=0.0))


class Returning(nn.Module):
    """Returns ``output``, whatever it is shown."""

    def __init__(self, spec, output, token_dim):
        super().__init__()
        self.output = output
        self.token_dim = token_dim

    def forward(self, z, visible):
        return self.output


class TestRegistering:
    def test_the_decorator_returns_the_class_and_a_second_use_replaces_the_first(self):
        assert register_head("mine")(MeanHead) is MeanHead
        register_head("mine")(GRUHead)
        assert HEADS["mine"] is GRUHead

    def test_one_of_gar_s_own_names_is_refused(self):
        with pytest.raises(GarError, match="head 'attention'"):
            register_head("attention")(MeanHead)

    def test_a_decorator_without_a_name_is_refused(self):
        with pytest.raises(TypeError, match="register_head"):
            register_head(MeanHead)

    @pytest.mark.parametrize(
        ("factory", "cause"),
        [
            (nn.Identity(), "instance of Identity"),
            (nn.Linear, "one spec"),
            (lambda spec: None, "NoneType"),
            (nn.Identity, "forward"),
        ],
    )
    def test_what_cannot_be_a_head_is_refused(self, factory, cause):
        with pytest.raises(GarError, match=f"head 'mine': .*{cause}"):
            model_with(factory)

    def test_a_misspelt_name_gets_a_suggestion(self):
        register_head("my-gru")(GRUHead)
        with pytest.raises(GarError, match=r"model\.head\.kind.*'my-gru'"):
            config_of("volleyball-boxes", "model.head.kind=my_gru")


def test_each_member_is_built_from_the_config():
    specs = []

    def build(spec):
        specs.append(spec)
        return MeanHead(spec)

    model = model_with(build, "model.head.options={rates: [1, 2], pool: max}")

    assert len(specs) == len(model.heads) == 2
    spec = specs[0]
    assert spec == gar.HeadSpec(latent_dim=4, steps=3, actors=5, classes=8, settings=spec.settings)
    assert spec.settings.width == 8
    assert spec.settings.options == {"rates": [1, 2], "pool": "max"}


def test_a_head_is_shown_a_boolean_mask_and_zeros_for_missing_actors():
    model = model_with(MeanHead)
    shown = []
    model.heads[0].register_forward_pre_hook(lambda _, arguments: shown.extend(arguments))
    actors = model.describer(random_batch())

    logits, tokens = model.classify(torch.ones(3, 3, 5, 4), actors)

    z, visible = shown
    assert_close(visible, actors.visible)
    assert_close(z, visible[..., None].float().expand_as(z))
    assert logits.shape == (2, 3, 8)
    assert tokens is None


def test_an_ordered_head_gets_actors_from_left_to_right_and_its_tokens_are_put_back():
    model = model_with(OrderedHead)
    z = torch.randn(2, 3, 5, 4)
    position = torch.tensor([[0.3, 0.9, 0.1, 0.5, 0.7], [torch.inf, 0.2, 0.2, 0.8, 0.1]])
    visible = position.isfinite()[:, None].expand(2, 3, 5)
    z[~visible] = 0

    _, tokens = model.classify(z, Actors(z, visible, position))

    for of_member in tokens:
        assert of_member[..., 0].tolist() == [[1, 4, 0, 2, 3], [4, 1, 2, 3, 0]]
        assert_close(of_member[..., 1:], z.mean(1))


@with_any_head
@pytest.mark.parametrize("exact", [False, True])
def test_the_jacobian_penalty_trains_any_head(head, exact):
    model = model_with(head)
    terms = classifier_terms(model, random_batch(), jacobian_exact=exact)
    terms["jacobian"].backward()

    for name, parameter in model.heads.named_parameters():
        if "weight" in name:
            assert parameter.grad.isfinite().all(), name
            assert parameter.grad.any(), name


@with_any_head
def test_the_exact_penalty_of_any_head_agrees_with_autograd(head):
    model = model_with(head)
    batch = random_batch(clips=1)
    actors = model.describer(batch)
    whole = jacobian(lambda z: model.classify(z, actors).logits.mean((0, 1)), model.encode(actors))
    terms = classifier_terms(model, batch, jacobian_exact=True)
    assert_close(terms["jacobian"], whole.norm(dim=0).sum())


@with_any_head
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_any_head_gives_influence_where_gradients_are_off(head, mode, tmp_path):
    model = model_with(head).eval()
    save_model(model, tmp_path / "model.safetensors")
    batch = random_batch()
    expected = model.influence(batch, batch["label"])

    with mode():
        batch = {name: values.clone() for name, values in batch.items()}
        shares = load_model(tmp_path).influence(batch, batch["label"])

    assert_close(shares, expected)
    assert_close(shares.sum(1), torch.ones(3))
    assert torch.equal(shares > 0, batch["visible"].any(1))


@with_any_head
@torch.no_grad()
def test_a_clip_with_nobody_in_it_has_finite_logits(head):
    batch = random_batch()
    batch["visible"][1] = False
    assert model_with(head).eval().logits(batch).isfinite().all()


@pytest.fixture
def _convolutions_without_tf32():
    """Torch's newer way to turn TF32 off, after which ``cudnn.flags`` raises."""
    if not hasattr(torch.backends.cudnn, "conv"):  # an older torch has no such setting
        yield
        return
    before = torch.backends.cudnn.conv.fp32_precision
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    yield
    torch.backends.cudnn.conv.fp32_precision = before


@pytest.mark.usefixtures("_convolutions_without_tf32")
def test_cudnn_is_off_only_while_a_head_is_differentiated():
    with differentiable_kernels():
        assert not torch.backends.cudnn.enabled
    assert torch.backends.cudnn.enabled


def test_only_a_head_with_tokens_learns_actions():
    batch = random_batch()
    assert classifier_terms(model_with(TransformerHead), batch, actions=1.0)["actions"] > 0
    with pytest.raises(GarError, match=r"head 'mine': .*train\.actions=0"):
        classifier_terms(model_with(MeanHead), batch, actions=1.0)


LOGITS = torch.zeros(3, 8)
TOKENS = torch.zeros(3, 5, 4)


@pytest.mark.parametrize(
    ("output", "token_dim", "facts"),
    [
        (torch.zeros(3, 7), None, ["[3, 7]", "[3, 8]"]),
        (torch.zeros(8), None, ["[8]", "[3, 8]"]),
        (None, None, ["NoneType"]),
        ((LOGITS, TOKENS), None, ["[3, 5, 4]", "token_dim"]),
        (LOGITS, 4, ["[3, 5, 4]", "token_dim"]),
        ((LOGITS, TOKENS), 6, ["[3, 5, 4]", "[3, 5, 6]"]),
        ((LOGITS, None), 4, ["NoneType", "[3, 5, 4]"]),
    ],
)
def test_a_wrong_output_is_explained(output, token_dim, facts):
    model = model_with(partial(Returning, output=output, token_dim=token_dim))
    with pytest.raises(GarError, match="head 'mine'") as error:
        model.logits(random_batch())
    assert all(fact in str(error.value) for fact in facts)


def test_a_saved_model_whose_head_is_not_registered_gives_one_message(gar, monkeypatch, tmp_path):
    path = tmp_path / "custom.safetensors"
    save_model(model_with(MeanHead), path)
    monkeypatch.setattr(HEADS, "_added", {})

    message = gar("export", path, "--out", "custom.onnx").error

    assert f"{path}: " in message
    assert "'mine'" in message
    assert "gar.register_head" in message
    assert describe_model(path)["model"]["head"]["kind"] == "mine"


def test_a_head_is_trained_saved_and_loaded_with_its_options(simulated, tmp_path):
    register_head("mine")(TransformerHead)
    overrides = [
        *TINY,
        "model.head={kind: mine, options: {dropout: 0.25}}",
        "train.protocol=select",
    ]

    gar.train("volleyball-boxes", simulated, out=tmp_path / "run", overrides=overrides)
    (head,) = gar.load(tmp_path / "run", device="cpu").model.heads

    assert isinstance(head, TransformerHead)
    assert head.layer.dropout.p == 0.25
    assert not head.training


def test_a_saved_model_whose_head_has_changed_says_so(tmp_path):
    save_model(model_with(MeanHead), tmp_path / "model.safetensors")
    register_head("mine")(GRUHead)
    with pytest.raises(GarError, match=r"'mine'.*Register"):
        gar.load(tmp_path)


class Mistyped(MeanHead):
    def forward(self, z, visible):
        return super().forward(z[..., 1:], visible)


class Detached(MeanHead):
    def forward(self, z, visible):
        return super().forward(z, visible).detach()


class OneLogitShort(MeanHead):
    def forward(self, z, visible):
        return super().forward(z, visible)[:, 1:]


@pytest.mark.parametrize(
    ("head", "actions", "error", "message"),
    [
        (Mistyped, 0, RuntimeError, r"head 'mine'.*\[2, 3, 12, 4\]"),
        (Detached, 0, GarError, "gradient"),
        (OneLogitShort, 0, GarError, r"\[2, 7\]"),
        (MeanHead, 1, GarError, "token"),
    ],
)
def test_a_broken_head_fails_before_any_slow_work(
    simulated, monkeypatch, head, actions, error, message
):
    monkeypatch.setattr("gar.training.run.extract_together", lambda *_: pytest.fail("too late"))
    register_head("mine")(head)
    overrides = [*TINY, "model.head.kind=mine", f"train.actions={actions}"]
    with pytest.raises(error, match=message):
        gar.train("volleyball-boxes", simulated, "run", overrides)
