"""The networks inside encoders and decoders.

They follow Tables 2 and 3 in the supplement of NCTRL (Song et al., "Temporally Disentangled
Representation Learning under Unknown Nonstationarity", NeurIPS 2023).
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from gar.core.devices import pick_dtype
from gar.core.noise import Noise
from gar.latent.observed import Observed, history, zero_missing

NEGATIVE_SLOPE = 0.2
"""The slope of every LeakyReLU below zero."""

IMAGE_SHAPE = (64, 64, 3)
"""The height, width and channels of an image, in the order in which it is flattened."""

IMAGE_FEATURES = 128
"""The channels of the 1x1 feature map between the convolutions and the linear layer."""


def mlp(
    inputs: int, outputs: int, width: int, depth: int, leaky_output: bool = False
) -> nn.Sequential:
    """Build the MLP of Eq. 7 and 9.

    Arguments:
        inputs: The size of the input.
        outputs: The size of the output.
        width: The units in each hidden layer.
        depth: The number of hidden layers, each followed by LeakyReLU.
        leaky_output: Whether LeakyReLU follows the last layer too, as those equations write.
    """
    sizes = [inputs] + [width] * depth
    layers: list[nn.Module] = []
    for size_in, size_out in pairwise(sizes):
        layers.append(nn.Linear(size_in, size_out))
        layers.append(nn.LeakyReLU(NEGATIVE_SLOPE))
    layers.append(nn.Linear(sizes[-1], outputs))
    if leaky_output:
        layers.append(nn.LeakyReLU(NEGATIVE_SLOPE))
    return nn.Sequential(*layers)


def _conv_block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """Follow a convolution with batch norm and LeakyReLU."""
    norm = nn.BatchNorm2d(convolution.out_channels)
    return nn.Sequential(convolution, norm, nn.LeakyReLU(NEGATIVE_SLOPE))


def _downsample(inputs: int, outputs: int) -> nn.Sequential:
    """Build a block that halves the height and the width."""
    return _conv_block(nn.Conv2d(inputs, outputs, kernel_size=4, stride=2, padding=1))


def _upsample(inputs: int, outputs: int) -> nn.Sequential:
    """Build a block that doubles the height and the width."""
    return _conv_block(nn.ConvTranspose2d(inputs, outputs, kernel_size=4, stride=2, padding=1))


def _run_in_mixed_precision(layers: nn.Module, inputs: Tensor) -> Tensor:
    """Run the layers in bfloat16 where the hardware has it. The result has the inputs' dtype."""
    has_bfloat16 = pick_dtype(inputs.device) == torch.bfloat16
    with torch.autocast(inputs.device.type, torch.bfloat16, enabled=has_bfloat16):
        return layers(inputs).to(inputs.dtype)


class ImageEncoder(nn.Module):
    """NCTRL's CNN encoder, from flattened 64x64 RGB images ``[..., 12288]`` to ``[..., outputs]``.

    Arguments:
        outputs: The size of the output.
    """

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _conv_block(nn.Conv2d(3, 32, kernel_size=3, padding=1)),  # 64x64
            _downsample(32, 32),  # 32x32
            _downsample(32, 32),  # 16x16
            _downsample(32, 64),  # 8x8
            _downsample(64, 64),  # 4x4
            _conv_block(nn.Conv2d(64, IMAGE_FEATURES, kernel_size=4)),  # 1x1
            nn.Flatten(),
        ).to(memory_format=torch.channels_last)
        self.output = nn.Linear(IMAGE_FEATURES, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Map ``x [..., 12288]`` to ``[..., outputs]``."""
        batch_shape = x.shape[:-1]
        images = x.reshape(-1, *IMAGE_SHAPE)
        images = images.permute(0, 3, 1, 2)
        features = _run_in_mixed_precision(self.layers, images)
        return self.output(features).unflatten(0, batch_shape)


class ImageDecoder(nn.Module):
    """NCTRL's CNN decoder, from ``[..., inputs]`` to flattened 64x64 RGB images ``[..., 12288]``.

    Arguments:
        inputs: The size of the input.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, IMAGE_FEATURES)
        self.layers = nn.Sequential(
            nn.LeakyReLU(NEGATIVE_SLOPE),
            nn.Unflatten(1, (IMAGE_FEATURES, 1, 1)),  # 1x1
            _conv_block(nn.ConvTranspose2d(IMAGE_FEATURES, 64, kernel_size=4)),  # 4x4
            _upsample(64, 64),  # 8x8
            _upsample(64, 32),  # 16x16
            _upsample(32, 32),  # 32x32
            _upsample(32, 32),  # 64x64
            nn.ConvTranspose2d(32, 3, kernel_size=3, padding=1),
        ).to(memory_format=torch.channels_last)

    def forward(self, z: Tensor) -> Tensor:
        """Map ``z [..., inputs]`` to ``[..., 12288]``."""
        batch_shape = z.shape[:-1]
        features = self.input(z.flatten(0, -2))
        images = _run_in_mixed_precision(self.layers, features)
        images = images.permute(0, 2, 3, 1)
        return images.reshape(*batch_shape, -1)


# The variational encoder.


INITIAL_LOG_SCALE = -2
"""The posterior starts narrow, so that the decoder gets a signal from the first step on."""

LOG_SCALE_RANGE = 6
"""The log scale stays within this of its start, so that it can neither vanish nor overflow."""


class Draw(NamedTuple):
    """Latents ``z [B, T, N, L]`` drawn from a posterior, and log q of the visible ones, ``[B]``."""

    z: Tensor
    log_q: Tensor


class GaussianEncoder(nn.Module):
    """q(z(t) | x(t)) of Eq. 7, with the same weights for all blocks. A missing one gets N(0, 1).

    Arguments:
        network: Maps ``[..., D * (past + 1) + kinds - 1]`` to means and raw scales, ``[..., 2L]``.
        past: How many earlier steps the encoder also sees. CaRiNG differs from TDRL in this.
        kinds: How many kinds of block the network tells apart.
        isotropic: Whether a block's components share one scale, the mean of the L raw ones.
    """

    def __init__(
        self, network: nn.Module, past: int = 0, kinds: int = 1, isotropic: bool = False
    ) -> None:
        super().__init__()
        self.network = network
        self.past = past
        self.kinds = kinds
        self.isotropic = isotropic

    def forward(self, observed: Observed) -> Normal:
        """Return the posterior over ``z [B, T, N, L]``."""
        inputs = observed.x
        if self.past:
            inputs = torch.cat([inputs, history(inputs, self.past)], dim=-1)
        inputs = observed.with_kind(inputs, self.kinds)

        outputs = self.network(inputs).to(inputs.dtype)
        mean, raw_scale = outputs.chunk(2, dim=-1)
        if self.isotropic:
            raw_scale = raw_scale.mean(-1, keepdim=True).expand_as(mean)
        log_scale = LOG_SCALE_RANGE * torch.tanh(raw_scale / LOG_SCALE_RANGE) + INITIAL_LOG_SCALE

        mean = zero_missing(mean, observed.visible)
        log_scale = zero_missing(log_scale, observed.visible)
        return Normal(mean, log_scale.exp(), validate_args=False)

    def encode(self, observed: Observed) -> Tensor:
        """Return the posterior mean, ``[B, T, N, L]``."""
        return self(observed).mean

    def sample(self, observed: Observed, noise: Noise, progress: float) -> Draw:
        """Draw latents from the posterior. Its width is learned, so ``progress`` plays no part."""
        posterior = self(observed)
        epsilon = noise.normal(posterior.mean).to(observed.x.dtype)
        z = posterior.mean + posterior.stddev * epsilon
        return Draw(z, observed.total(posterior.log_prob(z)))


# The L2,1 norm of a network's Jacobian, exactly or from one backward pass.


def safe_sqrt(values: Tensor) -> Tensor:
    """Return a square root whose gradient at zero is zero."""
    positive = values > 0
    roots = torch.where(positive, values, 1).sqrt()
    return torch.where(positive, roots, 0)


def column_norms(outputs: Tensor, inputs: Tensor, noise: Noise | None = None) -> Tensor:
    """Return ‖∂outputs / ∂input‖₂ for every entry of ``inputs``. Their sum is the L2,1 norm.

    The result can itself be differentiated.

    Arguments:
        outputs: ``[..., K]``, computed from ``inputs``.
        inputs: Each entry must reach only one vector of ``outputs``: that of its own sample, or
            of its own block.
        noise: With it, the norms are unbiased estimates that cost one backward pass. Without it,
            they are exact and cost K passes.
    """
    if noise is None:
        return _exact_column_norms(outputs, inputs)
    return _estimated_column_norms(outputs, inputs, noise)


def _estimated_column_norms(outputs: Tensor, inputs: Tensor, noise: Noise) -> Tensor:
    """For a column c and a direction v ~ N(0, I), the mean of |vᵀc| is √(2/π) ‖c‖₂."""
    direction = noise.normal(outputs)
    (projection,) = torch.autograd.grad(outputs, inputs, direction, create_graph=True)
    return projection.abs() * math.sqrt(math.pi / 2)


def _exact_column_norms(outputs: Tensor, inputs: Tensor) -> Tensor:
    """Take all K rows of the Jacobian in one batched backward pass."""
    size = outputs.shape[-1]
    basis = torch.eye(size, dtype=outputs.dtype, device=outputs.device)
    directions = basis.expand(*outputs.shape, size).movedim(-1, 0)  # [K, ..., K]
    (rows,) = torch.autograd.grad(
        outputs, inputs, directions, create_graph=True, is_grads_batched=True
    )
    return safe_sqrt(rows.square().sum(0))


def outputs_and_column_norms(
    network: Callable[[Tensor], Tensor], inputs: Tensor, noise: Noise | None
) -> tuple[Tensor, Tensor]:
    """Run ``network`` and return its outputs with their ``column_norms``.

    A Jacobian needs autograd, so this turns it on even under ``no_grad`` or ``inference_mode``.
    """
    wants_gradients = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.enable_grad():
        if not inputs.requires_grad:
            inputs = inputs.clone().requires_grad_()
        outputs = network(inputs).to(inputs.dtype)
        norms = column_norms(outputs, inputs, noise)
    if wants_gradients:
        return outputs, norms
    return outputs.detach(), norms.detach()
