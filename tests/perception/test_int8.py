from unittest.mock import Mock

import pytest
import timm
import torch

from gar.core.devices import cpu_has_int8, pick_detector_dtype, threads
from gar.core.tensors import fold_batch_norms
from gar.perception.int8 import (
    QuantisedConv,
    QuantisedResNet,
    cached_integers,
    dead_leaves,
    is_plain_resnet,
    quantise,
    round_conv,
)

INTEGERS = {"conv1.weight": torch.tensor([-127, 5], dtype=torch.int8)}

NARROW = {"channels": (32, 64, 64, 128)}

needs_int8 = pytest.mark.skipif(not cpu_has_int8(), reason="this CPU has no 8-bit convolutions")


def folded_network(name):
    torch.manual_seed(0)
    network = timm.create_model(name, features_only=True, zero_init_last=False, **NARROW)
    network.eval().requires_grad_(False)
    fold_batch_norms(network)
    return network


def normalised_image(height, width):
    image = torch.tensor(dead_leaves(height, width))
    pixels = image[None].permute(0, 3, 1, 2)
    return (pixels - 128.0) / 64


@pytest.fixture(scope="module")
def network():
    return folded_network("resnet26")


@pytest.fixture(scope="module")
def quantised(network):
    return QuantisedResNet(network, quantise(network, normalised_image(96, 96)))


@needs_int8
def test_integer_features_follow_the_floats_on_another_image_of_an_odd_size(network, quantised):
    image = normalised_image(75, 131)

    (features,) = quantised(image)

    exact = network(image)[-1]
    assert features.shape == exact.shape
    assert (features - exact).norm() < 0.1 * exact.norm()


@needs_int8
def test_the_integers_do_not_depend_on_the_number_of_threads(network):
    image = normalised_image(160, 160)

    with threads(1):
        (on_one,) = QuantisedResNet(network, quantise(network, image))(image)
    with threads(2):
        (on_two,) = QuantisedResNet(network, quantise(network, image))(image)

    assert torch.equal(on_one, on_two)


@pytest.mark.parametrize(
    ("name", "plain"),
    [("resnet26", True), ("resnet18", False), ("resnet26d", False), ("seresnet50", False)],
)
def test_only_resnets_with_the_known_layers_are_quantised(name, plain):
    assert is_plain_resnet(folded_network(name)) == plain


def test_a_named_precision_or_another_device_is_never_quantised():
    cpu = torch.device("cpu")
    assert pick_detector_dtype(cpu, "fp32") == torch.float32
    assert pick_detector_dtype(torch.device("mps")) == torch.float32
    assert (pick_detector_dtype(cpu) == torch.int8) == cpu_has_int8()


@needs_int8
def test_the_bias_makes_up_for_weights_that_round_to_zero():
    conv = torch.nn.Conv2d(101, 1, kernel_size=1).requires_grad_(False)
    conv.bias.zero_()
    conv.weight.fill_(0.003)  # under half a step of the rounded weights
    conv.weight[0, 0] = 1.0
    example = torch.full((1, 101, 2, 2), 100.0)
    integers = round_conv(conv, "conv", example, torch.ones(101), torch.ones(1))

    output = QuantisedConv(conv, "conv", integers)(example.to(torch.uint8))

    assert output.unique().tolist() == [130]


@needs_int8
def test_weights_are_laid_out_once_for_each_size_and_give_the_same_features(quantised, monkeypatch):
    image = normalised_image(64, 96)
    (first,) = quantised(image)
    quantised(normalised_image(96, 32))

    shapes = []
    pack = torch.ops.onednn.qconv_prepack

    def note_shape(**arguments):
        shapes.append(arguments["x_shape"])
        return pack(**arguments)

    monkeypatch.setattr(torch.ops.onednn, "qconv_prepack", note_shape)
    (again,) = quantised(image)
    assert torch.equal(first, again)
    assert shapes[0] == [1, 3, 64, 96]

    shapes.clear()
    quantised(image)
    assert shapes == []


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GAR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def weights(tmp_path, cache):
    path = tmp_path / "model.safetensors"
    path.write_text("weights")
    return path


def is_made(weights, settings="usual"):
    """Ask for the integers, check them, and say whether they had to be made."""
    make = Mock(return_value=INTEGERS)
    torch.testing.assert_close(cached_integers(weights, settings, make), INTEGERS)
    return make.called


def test_the_integers_are_made_once(weights):
    assert is_made(weights)
    assert not is_made(weights)


def test_other_weights_settings_or_libraries_replace_the_entry(weights, cache, monkeypatch):
    assert is_made(weights)
    weights.write_text("other weights")
    assert is_made(weights)
    monkeypatch.setattr("torch.__version__", "99.0")
    assert is_made(weights)
    assert is_made(weights, settings="other")
    assert len(list(cache.glob("*/*"))) == 1


@pytest.mark.parametrize("kept_bytes", [0, 20, -1])
def test_a_damaged_entry_is_made_again(weights, cache, kept_bytes):
    is_made(weights)
    (entry,) = cache.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:kept_bytes])

    assert is_made(weights)
    assert not is_made(weights)


def test_a_cache_that_cannot_be_written_is_done_without(weights, cache):
    cache.write_text("a file in the folder's place")
    assert is_made(weights)
    assert is_made(weights)
