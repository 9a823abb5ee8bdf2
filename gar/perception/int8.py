"""A ResNet in 8-bit integers, on oneDNN's fused convolutions.

Activations are bytes, and each channel has a scale: the real value of one unit of its byte. The
scales are folded into the weights, so the bytes pass straight from one convolution to the next.

The scales are measured on a generated image, ``dead_leaves``. So no data is needed, any weights
work, and the result does not depend on which frame of a video came first.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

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

Integers = dict[str, Tensor]
"""Each convolution's ``weight``, ``weight_scale`` and ``bias``, and the network's outer scales."""

VERSION = 1  # of the cache; it must rise whenever quantise or dead_leaves gives other results

SIGNED_ZERO = 128  # the byte that stands for zero where values can be negative
SIGNED_SCALE = 2.0  # signed values have twice the range to cover, so their units are twice as large

# The range of a byte, as a multiple of the peak on the generated image. Photographs excite the late
# stages more than shapes do.
STEM_HEADROOM = 0.8
STAGE_HEADROOM = {"layer1": 0.8, "layer2": 1.0, "layer3": 1.5, "layer4": 2.0}
QUIET_CHANNEL_LIFT = 0.5  # how far a quiet channel's range is raised towards the loudest's


class QuantisedResNet(nn.Module):
    """Maps images ``[B, 3, H, W]`` to a list of one map ``[B, C, H / 32, W / 32]``, on a CPU.

    ``integers`` are what ``quantise`` made of ``resnet``, of which only the shapes are read. They
    are copied, so that their file is not kept open. A torch whose operators differ raises a
    ``RuntimeError``.
    """

    def __init__(self, resnet: Any, integers: Integers) -> None:
        super().__init__()
        self.input_scale = integers["input_scale"].clone()
        self.output_scale = integers["output_scale"].clone()
        self.stem = QuantisedConv(resnet.conv1, "conv1", integers, SIGNED_ZERO)
        self.blocks = []
        for stage in STAGE_HEADROOM:
            for index, block in enumerate(resnet.get_submodule(stage)):
                self.blocks.append(QuantisedBottleneck(block, f"{stage}.{index}", integers))

        # The first block uses every operator, so one that is missing fails here and not in a video.
        self.blocks[0](torch.zeros(1, resnet.conv1.out_channels, 1, 1, dtype=torch.uint8))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        x = pixels / self.input_scale[:, None, None]
        x = self.stem(x.add_(SIGNED_ZERO).round_().clamp_(0, 255).to(torch.uint8))

        # Max pooling of size 3 and stride 2. Torch's own refuses large images of bytes.
        x = functional.pad(x, (1, 1, 1, 1))
        for dim in (2, 3):
            first, second, third = x.unfold(dim, size=3, step=2).unbind(-1)
            x = first.maximum(second).maximum(third)

        for block in self.blocks:
            x = block(x)
        features = x * self.output_scale[:, None, None]
        return [features.to(pixels.dtype)]


class QuantisedBottleneck:
    def __init__(self, block: Any, name: str, integers: Integers) -> None:
        self.conv1 = QuantisedConv(block.conv1, f"{name}.conv1", integers)
        self.conv2 = QuantisedConv(block.conv2, f"{name}.conv2", integers)
        self.conv3 = QuantisedConv(block.conv3, f"{name}.conv3", integers)
        self.downsample = None
        if block.downsample is not None:
            self.downsample = QuantisedConv(block.downsample[0], f"{name}.downsample", integers)

    def __call__(self, x: Tensor) -> Tensor:
        hidden = self.conv2(self.conv1(x))
        if self.downsample is None:
            return self.conv3.add_relu(hidden, x, signed=False)
        return self.conv3.add_relu(hidden, self.downsample(x, signed=True), signed=True)


class QuantisedConv:
    """A convolution from bytes to bytes, whose weights are under ``name`` in ``integers``."""

    def __init__(self, conv: Any, name: str, integers: Integers, input_zero: int = 0) -> None:
        self.weight = integers[f"{name}.weight"].clone()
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
            "w_scale": integers[f"{name}.weight_scale"].clone(),
            "w_zero_point": torch.zeros(conv.out_channels, dtype=torch.long),
            "bias": integers[f"{name}.bias"].clone(),
            "output_dtype": None,
        }
        self.packed: dict[torch.Size, Tensor] = {}

    def __call__(self, x: Tensor, signed: bool = False) -> Tensor:
        """Return ``relu(conv(x))``, or else ``conv(x)`` as ``signed`` bytes."""
        return torch.ops.onednn.qconv2d_pointwise(
            x,
            **self._arguments(x),
            output_scale=SIGNED_SCALE if signed else 1.0,
            output_zero_point=SIGNED_ZERO if signed else 0,
            attr="none" if signed else "relu",
            scalars=[],
            algorithm="",
        )

    def add_relu(self, x: Tensor, shortcut: Tensor, signed: bool) -> Tensor:
        """Write ``relu(conv(x) + shortcut)`` over ``shortcut``, which may be ``signed``."""
        return torch.ops.onednn.qconv2d_pointwise.binary(
            x,
            **self._arguments(x),
            qaccum=shortcut,
            accum_scale=SIGNED_SCALE if signed else 1.0,
            accum_zero_point=SIGNED_ZERO if signed else 0,
            output_scale=1.0,
            output_zero_point=0,
            binary_attr="sum",
            alpha=1.0,
            unary_attr="relu",
            unary_scalars=[],
            unary_algorithm="",
        )

    def _arguments(self, x: Tensor) -> dict[str, Any]:
        """Return the operator's arguments, with the weights laid out for the shape of ``x``.

        Given another layout, oneDNN rearranges the weights in every call, which can take far longer
        than the convolution.
        """
        weight = self.packed.get(x.shape)
        if weight is None:
            weight = torch.ops.onednn.qconv_prepack(
                weight=self.weight,
                w_scales=self.constants["w_scale"],
                x_zp=self.constants["x_zero_point"],
                x_shape=list(x.shape),
                **self.layer,
            )
            self.packed = {x.shape: weight}  # a video's frames all have one shape
        return {**self.constants, "qw": weight}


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


# The last bits of the scales decide every rounding, and would vary with the number of threads.
@threads(1)
@torch.no_grad()
def quantise(resnet: Any, example: Tensor) -> Integers:
    """Round a plain ResNet with folded batch norms, for images like ``example [1, 3, H, W]``."""
    x = resnet.maxpool(resnet.conv1(example).relu())
    scale = _activation_scale([x], STEM_HEADROOM)
    input_scale = example.abs().amax((0, 2, 3)) / (255 - SIGNED_ZERO)
    integers = round_conv(resnet.conv1, "conv1", example, input_scale, scale)

    for stage_name, headroom in STAGE_HEADROOM.items():
        stage = resnet.get_submodule(stage_name)
        shortcut = stage[0].downsample(x)
        activations = [x]
        for block in stage:
            activations.append(block(activations[-1]))
        # Each block adds to the output of the one before, so a stage's blocks share a scale.
        stage_scale = _activation_scale([shortcut, *activations[1:]], headroom)

        for index, block in enumerate(stage):
            name = f"{stage_name}.{index}"
            hidden1 = block.conv1(x).relu()
            hidden2 = block.conv2(hidden1).relu()
            scale1 = _activation_scale([hidden1], headroom)
            scale2 = _activation_scale([hidden2], headroom)
            integers |= round_conv(block.conv1, f"{name}.conv1", x, scale, scale1)
            integers |= round_conv(block.conv2, f"{name}.conv2", hidden1, scale1, scale2)
            integers |= round_conv(block.conv3, f"{name}.conv3", hidden2, scale2, stage_scale)
            if block.downsample is not None:
                projection = block.downsample[0]
                integers |= round_conv(projection, f"{name}.downsample", x, scale, stage_scale)
            x = activations[index + 1]
            scale = stage_scale
    return integers | {"input_scale": input_scale, "output_scale": scale}


def _activation_scale(examples: list[Tensor], headroom: float) -> Tensor:
    """Choose the scale ``[C]`` at which bytes hold activations like ``examples [1, C, H, W]``."""
    peaks = torch.stack([example.abs().amax((0, 2, 3)) for example in examples]).amax(0)
    loudest = peaks.max().clamp(min=1e-6)
    return headroom * torch.lerp(peaks, loudest, QUIET_CHANNEL_LIFT) / 255


def round_conv(
    conv: Any, name: str, example: Tensor, input_scale: Tensor, output_scale: Tensor
) -> Integers:
    """Round a convolution that has a bias, for a typical float input ``example [1, C, H, W]``."""
    weight = conv.weight * input_scale[:, None, None] / output_scale[:, None, None, None]
    peak = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
    weight_scale = peak / _max_weight()
    rounded = (weight / weight_scale).round()

    # The bias makes up for the mean error that rounding the weights causes on the example.
    rounding_error = (weight - rounded * weight_scale).sum((2, 3))
    mean_input = example.mean((0, 2, 3)) / input_scale
    return {
        f"{name}.weight": rounded.to(torch.int8).contiguous(),
        f"{name}.weight_scale": weight_scale.flatten().contiguous(),
        f"{name}.bias": conv.bias / output_scale + rounding_error @ mean_input,
    }


def _max_weight() -> int:
    """Without VNNI, products are summed in 16 bits, which 8-bit weights would overflow."""
    has_vnni = getattr(torch.cpu, "_is_vnni_supported", lambda: False)
    return 127 if has_vnni() else 63


def dead_leaves(height: int = 320, width: int = 480) -> np.ndarray:
    """Draw an RGB image of overlapping ellipses of all sizes, which is the same every time.

    This is the dead leaves model, whose edges and contrasts resemble a photograph's.
    """
    random = np.random.default_rng(0)
    image = np.full((height, width, 3), 128, np.uint8)
    radii = 3 / np.sqrt(random.uniform(0.002, 1, size=2500))
    for radius in radii.tolist():
        grey = random.uniform(0, 255)
        colour = (grey + random.normal(0, 50, size=3)).clip(0, 255)
        centre = random.uniform(0, (width, height))
        axes = radius * random.uniform(0.3, 3, size=2)
        ellipse = (centre.tolist(), axes.tolist(), random.uniform(0, 180))
        cv2.ellipse(image, ellipse, colour.tolist(), cv2.FILLED, cv2.LINE_AA)
    return image


def cached_integers(
    weights: Path | None, settings: object, make: Callable[[], Integers]
) -> Integers:
    """Return what ``make`` takes about a second to return, from the cache if it is there.

    Each file of float ``weights`` has one entry, and the ``repr`` of ``settings`` is whatever else
    that depends on. A stale or damaged entry is made again, and an unwritable cache done without.
    """
    if weights is None:
        return make()
    name = hash_of(str(weights.resolve()))
    path = cache_folder() / f"detectors-v{VERSION}" / f"{name}.safetensors"
    # These decide the last bits of the scales, and with them how the weights are rounded.
    libraries = [torch.__version__, np.__version__, cv2.__version__]
    arithmetic = [*libraries, torch.backends.cpu.get_cpu_capability(), _max_weight()]
    metadata = {"made_from": repr([fingerprint(weights), settings, arithmetic])}
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as stored:
        if stored.metadata() == metadata:
            return load_file(path)

    integers = make()
    with suppress(OSError, GarError), atomic_write(path) as partial:
        partial.write_bytes(save(integers, metadata))
    return integers
