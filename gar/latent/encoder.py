"""The variational encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from gar.core.noise import Noise
from gar.latent.observed import Observed, history, zero_missing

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

    Example:
        >>> encoder = GaussianEncoder(nn.Linear(6, 2 * 3))
        >>> posterior = encoder(Observed.of(torch.randn(2, 5, 4, 6)))
        >>> posterior.mean.shape
        torch.Size([2, 5, 4, 3])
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
