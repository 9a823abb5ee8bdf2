"""Keeping a quantised ResNet in gar's cache folder, as making it takes about a second."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from gar.core.devices import threads
from gar.core.errors import GarError
from gar.core.files import atomic_write, cache_folder, fingerprint
from gar.core.hashing import hash_of

# A ResNet in 8-bit integers, on oneDNN's fused convolutions.
#
# Activations are bytes, and each channel has a scale: the real value of one unit of its byte. The
# scales are folded into the weights, so the bytes pass straight from one convolution to the next.
#
# The detector measures the scales on a generated image, ``dead_leaves``. So no data is needed, any
# weights work, and the result does not depend on which frame of a video came first.


Integers = dict[str, Tensor]
"""A quantised ResNet as named tensors: each convolution's ``_Rounded``, and the outer scales."""

MAX_BYTE = 255
SIGNED_ZERO = 128  # the byte that stands for zero where values can be negative
SIGNED_SCALE = 2.0  # signed values have twice the range to cover, so their units are twice as large

# The range of a byte, as a multiple of the peak on the generated image. Photographs excite the late
# stages more than shapes do.
STEM_HEADROOM = 0.8
STAGE_HEADROOM = {"layer1": 0.8, "layer2": 1.0, "layer3": 1.5, "layer4": 2.0}
QUIET_CHANNEL_LIFT = 0.5  # how far a quiet channel's range is raised towards the loudest's

# These keep the scales of layers and weights that are all zero above zero.
MIN_ACTIVATION_PEAK = 1e-6
MIN_WEIGHT_PEAK = 1e-12


def is_plain_resnet(network: nn.Module) -> bool:
    """Tell whether ``network`` is timm's bottleneck ResNet, with no option that changes layers."""
    from timm.models.resnet import Bottleneck

    children = [name for name, _ in network.named_children()]
    if children != ["conv1", "bn1", "act1", "maxpool", *STAGE_HEADROOM]:
        return False
    known = (nn.Conv2d, nn.Identity, nn.ReLU, nn.MaxPool2d, nn.Sequential, Bottleneck)
    _, *layers = network.modules()
    all_known = all(isinstance(layer, known) for layer in layers)
    ungrouped = all(getattr(layer, "groups", 1) == 1 for layer in layers)
    return all_known and ungrouped and isinstance(network.conv1, nn.Conv2d)


def max_weight() -> int:
    """Without VNNI, products are summed in 16 bits, which 8-bit weights would overflow."""
    has_vnni = getattr(torch.cpu, "_is_vnni_supported", lambda: False)
    return 127 if has_vnni() else 63


def _channel_peaks(activation: Tensor) -> Tensor:
    return activation.abs().amax((0, 2, 3))


def _activation_scale(examples: list[Tensor], headroom: float) -> Tensor:
    """Choose the scale ``[C]`` at which bytes hold activations like ``examples [1, C, H, W]``."""
    peaks = torch.stack([_channel_peaks(example) for example in examples]).amax(0)
    loudest = peaks.max().clamp(min=MIN_ACTIVATION_PEAK)
    return headroom * torch.lerp(peaks, loudest, QUIET_CHANNEL_LIFT) / MAX_BYTE


class _Rounded(NamedTuple):
    """A convolution's integer weights, the scale ``[C_out]`` of each filter, and its bias."""

    weight: Tensor
    weight_scale: Tensor
    bias: Tensor

    def named(self, layer: str) -> Integers:
        return {f"{layer}.{name}": tensor.contiguous() for name, tensor in self._asdict().items()}

    @classmethod
    def of(cls, layer: str, integers: Integers) -> "_Rounded":
        return cls(*(integers[f"{layer}.{name}"] for name in cls._fields))


def _round_conv(conv: Any, example: Tensor, input_scale: Tensor, output_scale: Tensor) -> _Rounded:
    """Turn a convolution into one from bytes to bytes.

    Arguments:
        conv: The float convolution, which has a bias.
        example: A typical float input, ``[1, C_in, H, W]``.
        input_scale: The scale of the input, ``[C_in]``.
        output_scale: The scale of the output, ``[C_out]``.
    """
    weight = conv.weight * input_scale[:, None, None] / output_scale[:, None, None, None]
    peak = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=MIN_WEIGHT_PEAK)
    weight_scale = peak / max_weight()
    rounded = (weight / weight_scale).round()

    # The bias makes up for the mean error that rounding the weights causes on the example.
    rounding_error = (weight - rounded * weight_scale).sum((2, 3))
    mean_input = example.mean((0, 2, 3)) / input_scale
    bias = conv.bias / output_scale + rounding_error @ mean_input
    return _Rounded(rounded.to(torch.int8), weight_scale.flatten(), bias)


def _round_block(
    block: Any, example: Tensor, input_scale: Tensor, output_scale: Tensor, headroom: float
) -> dict[str, _Rounded]:
    """Do the same for each convolution of a bottleneck block."""
    hidden1 = block.conv1(example).relu()
    hidden2 = block.conv2(hidden1).relu()
    scale1 = _activation_scale([hidden1], headroom)
    scale2 = _activation_scale([hidden2], headroom)
    convs = {
        "conv1": _round_conv(block.conv1, example, input_scale, scale1),
        "conv2": _round_conv(block.conv2, hidden1, scale1, scale2),
        "conv3": _round_conv(block.conv3, hidden2, scale2, output_scale),
    }
    if block.downsample is not None:
        convs["downsample"] = _round_conv(block.downsample[0], example, input_scale, output_scale)
    return convs


# The last bits of the scales decide every rounding, and would vary with the number of threads.
@threads(1)
@torch.no_grad()
def quantise(resnet: Any, example: Tensor) -> Integers:
    """Round a ResNet's weights. A change to the result needs a new ``quantised_cache.VERSION``.

    Arguments:
        resnet: A ``ResNet50`` or a network that passes ``is_plain_resnet``, with its batch norms
            folded.
        example: The normalised image ``[1, 3, H, W]`` that the scales are measured on.
    """
    activation = resnet.maxpool(resnet.conv1(example).relu())
    scale = _activation_scale([activation], STEM_HEADROOM)
    input_scale = _channel_peaks(example) / (MAX_BYTE - SIGNED_ZERO)
    integers = _round_conv(resnet.conv1, example, input_scale, scale).named("conv1")

    for name, headroom in STAGE_HEADROOM.items():
        stage = resnet.get_submodule(name)
        shortcut = stage[0].downsample(activation)
        inputs = []
        outputs = []
        for block in stage:
            inputs.append(activation)
            activation = block(activation)
            outputs.append(activation)

        # Each block adds to the output of the one before, so a stage's blocks share a scale.
        stage_scale = _activation_scale([shortcut, *outputs], headroom)
        for index, block in enumerate(stage):
            convs = _round_block(block, inputs[index], scale, stage_scale, headroom)
            for conv_name, rounded in convs.items():
                integers |= rounded.named(f"{name}.{index}.{conv_name}")
            scale = stage_scale
    return integers | {"input_scale": input_scale, "output_scale": scale}


class _QuantisedConv:
    """A convolution from bytes to bytes.

    Arguments:
        conv: The float convolution, of which only the shape is read.
        rounded: Its weights.
        input_zero: The input byte that stands for zero.
    """

    def __init__(self, conv: Any, rounded: _Rounded, input_zero: int = 0) -> None:
        self.weight = rounded.weight.clone()
        self.input_zero = input_zero
        self.layer = {
            "x_scale": 1.0,
            "stride": list(conv.stride),
            "padding": list(conv.padding),
            "dilation": list(conv.dilation),
            "groups": 1,
        }
        self.constants = {
            **self.layer,
            "x_zero_point": input_zero,
            "w_scale": rounded.weight_scale.clone(),
            "w_zero_point": torch.zeros(conv.out_channels, dtype=torch.long),
            "bias": rounded.bias.clone(),
            "output_dtype": None,
        }
        self.packed: dict[torch.Size, Tensor] = {}

    def _arguments(self, x: Tensor) -> dict[str, Any]:
        """Return the operator's arguments, with the weights laid out for the shape of ``x``.

        The best layout depends on that shape. Given another, oneDNN rearranges the weights in every
        call, which can take far longer than the convolution.
        """
        weight = self.packed.get(x.shape)
        if weight is None:
            weight = torch.ops.onednn.qconv_prepack(
                weight=self.weight,
                w_scales=self.constants["w_scale"],
                x_zp=self.input_zero,
                x_shape=list(x.shape),
                **self.layer,
            )
            self.packed = {x.shape: weight}  # a video's frames all have one shape
        return {**self.constants, "qw": weight}

    def _convolve(self, x: Tensor, activation: str, scale: float, zero: int) -> Tensor:
        return torch.ops.onednn.qconv2d_pointwise(
            x,
            **self._arguments(x),
            output_scale=scale,
            output_zero_point=zero,
            attr=activation,
            scalars=[],
            algorithm="",
        )

    def relu(self, x: Tensor) -> Tensor:
        """Return ``relu(conv(x))``."""
        return self._convolve(x, "relu", scale=1.0, zero=0)

    def signed(self, x: Tensor) -> Tensor:
        """Return ``conv(x)`` as signed bytes."""
        return self._convolve(x, "none", scale=SIGNED_SCALE, zero=SIGNED_ZERO)

    def add_relu(self, x: Tensor, shortcut: Tensor, shortcut_is_signed: bool) -> Tensor:
        """Return ``relu(conv(x) + shortcut)``, which is written over ``shortcut``."""
        return torch.ops.onednn.qconv2d_pointwise.binary(
            x,
            **self._arguments(x),
            qaccum=shortcut,
            accum_scale=SIGNED_SCALE if shortcut_is_signed else 1.0,
            accum_zero_point=SIGNED_ZERO if shortcut_is_signed else 0,
            output_scale=1.0,
            output_zero_point=0,
            binary_attr="sum",
            alpha=1.0,
            unary_attr="relu",
            unary_scalars=[],
            unary_algorithm="",
        )


class _QuantisedBottleneck:
    """A bottleneck block from bytes to bytes, whose weights are under ``name`` in ``integers``."""

    def __init__(self, block: Any, name: str, integers: Integers) -> None:
        self.conv1 = _QuantisedConv(block.conv1, _Rounded.of(f"{name}.conv1", integers))
        self.conv2 = _QuantisedConv(block.conv2, _Rounded.of(f"{name}.conv2", integers))
        self.conv3 = _QuantisedConv(block.conv3, _Rounded.of(f"{name}.conv3", integers))
        self.downsample = None
        if block.downsample is not None:
            projection = _Rounded.of(f"{name}.downsample", integers)
            self.downsample = _QuantisedConv(block.downsample[0], projection)

    def __call__(self, x: Tensor) -> Tensor:
        hidden = self.conv1.relu(x)
        hidden = self.conv2.relu(hidden)
        if self.downsample is None:
            return self.conv3.add_relu(hidden, x, shortcut_is_signed=False)
        shortcut = self.downsample.signed(x)
        return self.conv3.add_relu(hidden, shortcut, shortcut_is_signed=True)


def _max_pool(x: Tensor) -> Tensor:
    """Max pooling of size 3 and stride 2. Torch's own refuses large images of bytes."""
    x = functional.pad(x, (1, 1, 1, 1))
    for dim in (2, 3):
        first, second, third = x.unfold(dim, size=3, step=2).unbind(-1)
        x = first.maximum(second).maximum(third)
    return x


class QuantisedResNet(nn.Module):
    """Computes the last feature map of a ResNet in integers, on a CPU.

    It maps normalised images ``[B, 3, H, W]`` to a list of one map ``[B, C, H / 32, W / 32]``.

    Arguments:
        resnet: The float network, of which only the shapes are read.
        integers: What ``quantise`` made of it.

    Raises:
        RuntimeError: If this torch has other operators, which are not in its stable interface.
    """

    def __init__(self, resnet: Any, integers: Integers) -> None:
        super().__init__()
        # Whatever is kept is copied, so that a file which holds the integers is not kept open.
        self.input_scale = integers["input_scale"].clone()
        self.output_scale = integers["output_scale"].clone()
        self.stem = _QuantisedConv(resnet.conv1, _Rounded.of("conv1", integers), SIGNED_ZERO)
        self.blocks = []
        for name in STAGE_HEADROOM:
            for index, block in enumerate(resnet.get_submodule(name)):
                self.blocks.append(_QuantisedBottleneck(block, f"{name}.{index}", integers))

        # The first block uses every operator, so one that is missing fails now and not in a video.
        pixel = torch.zeros(1, resnet.conv1.out_channels, 1, 1, dtype=torch.uint8)
        self.blocks[0](pixel)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        x = pixels / self.input_scale[:, None, None] + SIGNED_ZERO
        x = x.round_().clamp_(0, MAX_BYTE).to(torch.uint8)
        x = self.stem.relu(x)
        x = _max_pool(x)
        for block in self.blocks:
            x = block(x)
        features = x * self.output_scale[:, None, None]
        return [features.to(pixels.dtype)]


VERSION = 1
"""It must rise whenever ``quantise`` or the image that it measures on gives other results."""


def cached_integers(weights: Path, settings: object, make: Callable[[], Integers]) -> Integers:
    """Return what ``make`` returns, from the cache if it is there.

    Each file of weights has one entry. An entry that is stale or damaged is made again, and a
    cache that cannot be written is done without.

    Arguments:
        weights: The file of the float weights.
        settings: Whatever else the integers depend on. Its ``repr`` is compared.
        make: Quantises the weights.
    """
    name = hash_of(str(weights.resolve()))
    path = cache_folder() / f"detectors-v{VERSION}" / f"{name}.safetensors"
    metadata = {"made_from": repr([fingerprint(weights), settings, _arithmetic()])}
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as stored:
        if stored.metadata() == metadata:
            return load_file(path)

    integers = make()
    with suppress(OSError, GarError), atomic_write(path) as partial:
        partial.write_bytes(save(integers, metadata))
    return integers


def _arithmetic() -> list[object]:
    """What decides the last bits of the scales, and with them how the weights are rounded."""
    libraries = [torch.__version__, np.__version__, cv2.__version__]
    return [*libraries, torch.backends.cpu.get_cpu_capability(), max_weight()]
