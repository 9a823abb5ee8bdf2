"""One-dimensional flows, one per latent component: the building block of every prior.

A component z with context c is mapped to standard normal noise ε in two steps:

    u = (z - loc(c)) / scale(c)     ConditionalFlow computes loc and scale
    ε = warp(u)                     MonotonicTransform

Shapes: L components, C numbers in the context, H hidden units and K bends.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class MonotonicTransform(nn.Module):
    """A learnable increasing map of each component, ε = u + Σₖ sₖ/bₖ · tanh(bₖu + cₖ).

    The slopes s sum to more than -1, so the map is a bijection of the real line and the density
    that it gives integrates to one. It starts as the identity, and with no bends it stays so.
    """

    def __init__(self, components: int, bends: int) -> None:
        super().__init__()
        self.bends = bends
        if bends:
            shifts = torch.linspace(-1.5, 1.5, bends)  # in standard deviations
            self.raw_slope = nn.Parameter(torch.zeros(bends, components))
            self.log_rate = nn.Parameter(torch.zeros(bends, components))
            self.shift = nn.Parameter(shifts[:, None].repeat(1, components))

    def slopes_and_rates(self) -> tuple[Tensor, Tensor]:
        """Return the slopes s and the rates b, each ``[K, L]``."""
        slope = self.raw_slope.expm1() * 0.95 / self.bends  # their sum stays above -0.95
        return slope, self.log_rate.exp()

    def forward(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """Return ε and log dε/du, both shaped like ``u [..., L]``."""
        if not self.bends:
            return u, torch.zeros_like(u)

        slope, rate = self.slopes_and_rates()
        bent = torch.tanh(u[..., None, :] * rate + self.shift)  # [..., K, L]
        noise = u + (slope / rate * bent).sum(-2)

        tanh_derivative = 1 - bent.square()
        extra_slope = (slope * tanh_derivative).sum(-2)
        return noise, extra_slope.log1p()


@dataclass
class ComponentFlow:
    """The distribution of Eq. 8, in which ε = warp((z - loc) / scale) is standard normal."""

    loc: Tensor  # [..., L]
    log_scale: Tensor  # [..., L]
    warp: MonotonicTransform

    def inverse(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the noise ε = f⁻¹(z) and log |∂ε/∂z|, both shaped like ``z [..., L]``.

        The Jacobian is diagonal, so the second sums to its log determinant.
        """
        centred = z - self.loc
        inverse_scale = torch.exp(-self.log_scale)
        noise, log_slope = self.warp(centred * inverse_scale)
        return noise, log_slope - self.log_scale

    def log_prob(self, z: Tensor) -> Tensor:
        """Return log p(z) = log |∂ε/∂z| + log N(ε; 0, 1) for each component, ``[..., L]``."""
        noise, log_slope = self.inverse(z)
        return log_slope - 0.5 * noise.square() - LOG_ROOT_TWO_PI


class ConditionalFlow(nn.Module):
    """A flow per component, whose location and scale come from a small MLP of a shared context.

    All the MLPs run as one matrix product. Each has one hidden layer of ``width`` tanh units, and a
    linear skip connection to the location.

    Groups of S = ``share`` neighbouring components read one hidden layer, so there are G = L / S.
    They stay independent given the context, and a rotation among them does not need the layer to be
    learned again.
    """

    def __init__(
        self, context: int, components: int, width: int, bends: int, share: int = 1
    ) -> None:
        super().__init__()
        self.width = width
        self.share = share
        self.hidden = nn.Linear(context, components // share * width)

        # An axis of size 2 holds the location and the log scale. The output weights start small,
        # so that a new flow is close to the standard normal.
        self.output = nn.Parameter(torch.randn(components, width, 2) * 0.1 / width**0.5)
        self.skip = nn.Parameter(torch.zeros(components, context))
        self.bias = nn.Parameter(torch.zeros(2, components))
        self.unconditional = nn.Parameter(torch.zeros(2, components))
        self.warp = MonotonicTransform(components, bends)

    def forward(self, context: Tensor, conditioned: Tensor) -> ComponentFlow:
        """Return the components' distribution given ``context [..., C]``.

        ``conditioned`` broadcasts to ``[..., L]``. Where it is false, the context is ignored.
        """
        output_weights = self.output.unflatten(0, (-1, self.share))  # [G, S, H, 2]
        units = self._hidden_units(context)
        outputs = torch.einsum("...gh,gsho->o...gs", units, output_weights)
        loc, log_scale = outputs.contiguous().flatten(-2)  # each [..., L]

        loc = loc + context @ self.skip.T + self.bias[0]
        loc = torch.where(conditioned, loc, self.unconditional[0])

        log_scale = log_scale + self.bias[1]
        log_scale = torch.where(conditioned, log_scale, self.unconditional[1])
        return ComponentFlow(loc, log_scale, self.warp)

    def jacobian(self, z: Tensor, context: Tensor, conditioned: Tensor) -> Tensor:
        """Return ∂z/∂context with the noise held fixed, ``[..., L, C]``, in closed form.

        As z = loc + scale · warp⁻¹(ε), this is ∂loc + (z - loc) ∂log scale. The lines below take
        that back through the MLP, one layer at a time. A row that is not ``conditioned`` is zero.
        """
        loc = self(context, conditioned).loc
        residual = (z - loc)[..., None]
        loc_weights = self.output[..., 0]
        scale_weights = self.output[..., 1]
        dz_dunits = loc_weights + residual * scale_weights  # [..., L, H]
        dz_dunits = dz_dunits.unflatten(-2, (-1, self.share))  # [..., G, S, H]

        tanh_derivative = 1 - self._hidden_units(context).square()
        dz_dhidden = dz_dunits * tanh_derivative[..., None, :]

        # The result is large, so it is made in one product, with the skip as one more hidden unit.
        by_unit = pad(dz_dhidden.flatten(-3, -2), (0, 1), value=1) * conditioned[..., None]
        hidden_weights = self.hidden.weight.unflatten(0, (-1, self.width))  # [G, H, C]
        hidden_weights = hidden_weights.repeat_interleave(self.share, dim=0)
        weights = torch.cat([hidden_weights, self.skip[:, None]], dim=1)  # [L, H + 1, C]
        return torch.einsum("...lh,lhc->...lc", by_unit, weights)

    def _hidden_units(self, context: Tensor) -> Tensor:
        """Return the hidden layers' activations, ``[..., G, H]``."""
        units = torch.tanh(self.hidden(context))
        return units.unflatten(-1, (-1, self.width))
