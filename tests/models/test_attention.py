import pytest
import torch
from torch import nn

from gar.models.heads import EXCLUDED, AttentionLayer

WIDTH = 12
HEADS = 3
MISSING = torch.tensor([[False, False, False, False], [False, True, False, True]])
BIAS = MISSING[:, None, :, None] * EXCLUDED


@pytest.fixture
def layer():
    return AttentionLayer(WIDTH, HEADS)


@pytest.fixture
def tokens():
    return torch.randn(*MISSING.shape, WIDTH)


def pytorch_layer_like(layer):
    reference = nn.TransformerEncoderLayer(
        WIDTH,
        HEADS,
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
