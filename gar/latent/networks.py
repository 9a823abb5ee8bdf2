"""The MLP and the Gaussian encoder of Eq. 7 and 9, and the L2,1 norm of a network's Jacobian."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from gar.core.noise import Noise
from gar.latent.observed import Observed, history, zero_missing

NEGATIVE_SLOPE = 0.2  # of every LeakyReLU, as in NCTRL (Song et al., NeurIPS 2023)


def mlp(
    inputs: int, outputs: int, width: int, depth: int, leaky_output: bool = False
) -> nn.Sequential:
    """Build ``depth`` hidden layers and an output, which Eq. 7 and 9 end in LeakyReLU too."""
    sizes = [inputs] + [width] * depth
    layers: list[nn.Module] = []
    for size_in, size_out in pairwise(sizes):
        layers.append(nn.Linear(size_in, size_out))
        layers.append(nn.LeakyReLU(NEGATIVE_SLOPE))
    layers.append(nn.Linear(sizes[-1], outputs))
    if leaky_output:
        layers.append(nn.LeakyReLU(NEGATIVE_SLOPE))
    return nn.Sequential(*layers)


class GaussianEncoder(nn.Module):
    """q(z(t) | x(t)) of Eq. 7, with the same weights for all blocks. A missing one gets N(0, 1).

    The network maps ``[..., D * (past + 1) + kinds - 1]`` to means and raw scales, ``[..., 2L]``.
    CaRiNG differs from TDRL in seeing a ``past``. An ``isotropic`` block has one scale.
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
        # The scale starts narrow, at exp(-2), so that the decoder gets a signal from the first
        # step on. It is bounded, so that it can neither vanish nor overflow.
        log_scale = 6 * torch.tanh(raw_scale / 6) - 2

        mean = zero_missing(mean, observed.visible)
        log_scale = zero_missing(log_scale, observed.visible)
        return Normal(mean, log_scale.exp(), validate_args=False)

    def encode(self, observed: Observed) -> Tensor:
        return self(observed).mean

    def sample(self, observed: Observed, noise: Noise, progress: float) -> tuple[Tensor, Tensor]:
        """Draw ``z [B, T, N, L]``, with log q(z) ``[B]``. A learned width needs no ``progress``."""
        posterior = self(observed)
        epsilon = noise.normal(posterior.mean).to(observed.x.dtype)
        z = posterior.mean + posterior.stddev * epsilon
        return z, observed.total(posterior.log_prob(z))

    def start_from(self, observed: Observed, seed: int) -> None:
        raise TypeError("Only a model with infer_support=True starts from ICA.")


def column_norms(outputs: Tensor, inputs: Tensor, noise: Noise | None = None) -> Tensor:
    """Return ‖∂outputs / ∂input‖₂ for every entry of ``inputs``. Their sum is the L2,1 norm.

    Each entry must reach only one vector of ``outputs [..., K]``: that of its own sample or block.
    With ``noise``, the norms are unbiased estimates that cost one backward pass. Without it, they
    are exact and cost K passes. Either can itself be differentiated.
    """
    if noise is not None:
        # For a column c and a direction v ~ N(0, I), the mean of |vᵀc| is √(2/π) ‖c‖₂.
        direction = noise.normal(outputs)
        (projection,) = torch.autograd.grad(outputs, inputs, direction, create_graph=True)
        return projection.abs() * math.sqrt(math.pi / 2)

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


def safe_sqrt(values: Tensor) -> Tensor:
    """Return a square root whose gradient at zero is zero."""
    positive = values > 0
    roots = torch.where(positive, values, 1).sqrt()
    return torch.where(positive, roots, 0)
