"""Densities over latent sequences: the paper's transition prior, and one that infers a support."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from gar.core.registry import PRIORS
from gar.latent.flows import ComponentFlow, ConditionalFlow
from gar.latent.hmm import MarkovChain
from gar.latent.networks import safe_sqrt
from gar.latent.observed import Observed, delayed, history, sum_per_sequence, zero_missing

Factory = TypeVar("Factory", bound=Callable[["PriorSpec"], "Prior"])


@dataclass(frozen=True)
class PriorSpec:
    """All that a registered prior is built from.

    Attributes:
        latent_dim: The latent components of one actor, L.
        kinds: How many kinds of actor there are, such as players, a ball and a scene.
        options: The config's ``model.latent.options``.

    Example:
        >>> PriorSpec(latent_dim=32, options={"step": 0.5}).options["step"]
        0.5
    """

    latent_dim: int
    kinds: int = 1
    options: Mapping[str, Any] = field(default_factory=dict)


class Prior(nn.Module):
    """A density over latent sequences ``z [B, T, N, L]``. A subclass defines ``log_prob``.

    Pass an instance as ``InterLatent(prior=...)``. Each method gets ``z`` and an ``Observed``,
    which has ``visible [B, T, N]`` and ``kind [N]``. Its ``total`` sums over the visible actors.
    The other methods are optional: to add a term to the loss, define ``own_loss``.

    Example:
        >>> import torch
        >>> class LaplacePrior(Prior):
        ...     def log_prob(self, z, observed):
        ...         return observed.total(torch.distributions.Laplace(0, 1).log_prob(z))
        >>> z = torch.zeros(1, 2, 1, 1)
        >>> LaplacePrior().log_prob(z, Observed.of(z))  # twice log 1/2
        tensor([-1.3863])
    """

    def __init__(self, spec: PriorSpec | None = None) -> None:
        super().__init__()

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z) of the visible actors, ``[B]``."""
        raise NotImplementedError

    def jacobian_norms(
        self, z: Tensor, observed: Observed, scale: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the penalties |J_f|₁,₁ and |J_f|₂,₁ of Eq. 10, as means over the visible actors.

        J_f is ∂z(t)/∂z(t-1), with each component measured in units of ``scale [L]`` if that is
        given. A prior that has no transition f returns zeros.
        """
        return z.new_zeros(()), z.new_zeros(())

    def own_loss(self, z: Tensor, observed: Observed) -> Tensor:
        """Return a scalar to add to the loss, as for parts that the density does not train."""
        return z.new_zeros(())

    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        """Return the discrete states that the prior infers, such as ``support`` or ``regime``."""
        return {}

    def activity(self, z: Tensor, observed: Observed) -> Tensor:
        """Return the probability that each component is active, for ``InterLatent.support``."""
        raise TypeError("A support needs infer_support=True, and no prior of your own.")

    def carry_forward(self, latents: Observed) -> tuple[Tensor, Tensor]:
        """Fill the gaps in ``latents.x``, for ``InterLatent.carry_forward``."""
        raise TypeError("Only the default prior can carry latents forward.")


def register_prior(name: str) -> Callable[[Factory], Factory]:
    """Return a decorator that offers a ``Prior`` as ``model.latent.prior=name``.

    gar builds it from a ``PriorSpec``. A saved model holds only its name and its weights.

    Example:
        >>> @register_prior("laplace")
        ... class LaplacePrior(Prior):
        ...     def log_prob(self, z, observed):
        ...         return observed.total(torch.distributions.Laplace(0, 1).log_prob(z))
    """
    return PRIORS.decorator(name, "spec")


class TransitionPrior(Prior):
    """p(z(t) | z(t-1)) of Eq. 8, with a ``ConditionalFlow`` over an actor's ``size`` components.

    The flows are conditioned on a context, which holds these parts for each of ``lags`` steps::

        the actor's own latents                              L numbers
        for each kind, the mean latents of the other actors  kinds * L, only with neighbours
        whether the actor was visible                        1, only with neighbours

    The actor's kind and ``extra`` numbers, such as a regime's embedding, follow the last step. A
    mean implies no order of the actors, and a mean for each kind keeps a ball from being averaged
    with the players.

    A missing component is in nobody's context. It gets the unconditional flow, as does a component
    that has no visible past.
    """

    def __init__(
        self,
        size: int,
        width: int,
        bends: int,
        lags: int = 1,
        neighbours: bool = False,
        extra: int = 0,
        kinds: int = 1,
    ) -> None:
        super().__init__()
        self.size = size
        self.lags = lags
        self.neighbours = neighbours
        self.kinds = kinds

        step_size = size
        if neighbours:
            step_size += kinds * size + 1
        kind_size = kinds - 1  # the first kind needs no indicator
        self.flow = ConditionalFlow(lags * step_size + kind_size + extra, size, width, bends)

    def forward(self, z: Tensor, observed: Observed, extra: Tensor | None = None) -> ComponentFlow:
        """Return the distribution of each component of ``z`` given the steps before it."""
        context, conditioned = self.context(z, observed)
        if extra is not None:
            context = torch.cat([context, extra], dim=-1)
        return self.flow(context, conditioned)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        return observed.total(self(z, observed).log_prob(z))

    def context(self, z: Tensor, observed: Observed) -> tuple[Tensor, Tensor]:
        """Return each actor's context ``[B, T, N, C]``, and which components are conditioned on it.

        The second is a mask that broadcasts to ``[B, T, N, L]``.
        """
        own = torch.where(observed.active, z, 0)
        visible = observed.visible[..., None]
        if self.neighbours:
            means = []
            for of_kind in observed.membership(self.kinds).split(1, dim=-1):
                count = _sum_over_others(visible * of_kind).clamp(min=1)
                means.append(_sum_over_others(own * of_kind) / count)
            step = torch.cat([own, *means, visible.to(z.dtype)], dim=-1)
            step_is_known = visible.any(dim=2, keepdim=True)
        else:
            step = own
            step_is_known = visible

        context = observed.with_kind(history(step, self.lags), self.kinds)
        past_is_known = history(step_is_known, self.lags).all(-1, keepdim=True)
        return context, observed.active & past_is_known

    def jacobian_norms(
        self, z: Tensor, observed: Observed, scale: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Add up the L1 norms of the columns of J_f, and their L2 norms, without forming it.

        J_f is an NL x NL matrix over all the actors. A column belongs to one component of one actor
        at t-1, which acts in two ways: on the same actor at t, and on every other actor through the
        mean of that actor's neighbours.
        """
        context, conditioned = self.context(z, observed)

        # A CPU is three times as quick with a million entries at a time, which stay in its cache.
        clips = max(1, 2**20 // (context[0].numel() * self.size)) if z.is_cpu else len(z)
        l1_sums = []
        square_sums = []
        for some in zip(*(each.split(clips) for each in (z, context, conditioned)), strict=True):
            by_context = self.flow.jacobian(*some)  # [clips, T, N, L, C]
            if scale is not None:
                by_context = by_context / scale[:, None]
            l1_sums.append(by_context.abs().sum(-2))
            square_sums.append(by_context.square().sum(-2))
        l1_parts = torch.cat(l1_sums).split(self.size, dim=-1)
        square_parts = torch.cat(square_sums).split(self.size, dim=-1)

        # What a component does to its own actor. Both sums are [B, T, N, L], one for each column.
        column_l1 = l1_parts[0]
        column_squares = square_parts[0]

        # What it does to the others. A mean of n actors changes by 1/n of any one of them.
        was_visible = delayed(observed.visible, 1)[..., None]
        kind_masks = observed.membership(self.kinds).split(1, dim=-1) if self.neighbours else ()
        for part, of_kind in enumerate(kind_masks, start=1):
            share = 1 / _sum_over_others(was_visible * of_kind).clamp(min=1)
            l1 = l1_parts[part] * share
            squares = square_parts[part] * share.square()
            column_l1 = column_l1 + _sum_over_others(l1) * of_kind
            column_squares = column_squares + _sum_over_others(squares) * of_kind
        if scale is not None:
            column_l1 = column_l1 * scale
            column_squares = column_squares * scale.square()

        # A component that was missing at t-1 has no column.
        was_active = delayed(observed.active, 1)
        norm_11 = sum_per_sequence(column_l1 * was_active)
        norm_21 = sum_per_sequence(safe_sqrt(column_squares) * was_active)
        return observed.mean(norm_11), observed.mean(norm_21)

    def carry_forward(self, latents: Observed) -> tuple[Tensor, Tensor]:
        """Fill each gap, step by step, with the location of p(z(t) | z(t-1))."""
        known = latents.visible.cumsum(1) > 0
        z = latents.x[:, :1]
        for step in range(1, known.shape[1]):
            z = torch.cat([z, latents.x[:, step, None]], dim=1)
            recent = slice(max(0, step - self.lags), step + 1)
            window = Observed(z[:, recent], known[:, recent], kind=latents.kind)
            predicted = self(window.x, window).loc[:, -1:]

            is_carried = known[:, step, None] & ~latents.visible[:, step, None]
            newest = torch.where(is_carried[..., None], predicted, z[:, -1:])
            z = torch.cat([z[:, :-1], newest], dim=1)
        return z, known


def _sum_over_others(values: Tensor) -> Tensor:
    """For each actor of ``values [B, T, N, ...]``, sum the values of all the other actors."""
    return values.sum(dim=2, keepdim=True) - values


class SupportPrior(Prior):
    """A transition prior whose components are switched on and off. It is not in the paper.

    Each component has its own hidden Markov chain, the support s(t), which is summed out exactly.
    While on, the component follows the transition prior. While off, it is a Laplace spike at zero
    with the density exp(-|z| / b) / 2b, whose width b is learned. Where the support is given, the
    chain is held to it.
    """

    def __init__(
        self,
        size: int,
        width: int,
        bends: int,
        lags: int = 1,
        neighbours: bool = False,
        kinds: int = 1,
    ) -> None:
        super().__init__()
        self.on = TransitionPrior(size, width, bends, lags, neighbours, kinds=kinds)
        self.log_width = nn.Parameter(-torch.ones(size))
        self.chain = MarkovChain(states=2, stay=0.85, batch_shape=(size,))

    def emissions(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z(t) | past, s(t)) for off and for on, ``[B, N, L, T, 2]``."""
        inverse_width = torch.exp(-self.log_width)
        log_off = -z.abs() * inverse_width - self.log_width - math.log(2)
        log_on = self.on(z, observed).log_prob(z)
        if observed.support is not None:
            ruled_out = -1e4  # unlike -inf, it has a gradient
            log_off = log_off.masked_fill(observed.support, ruled_out)
            log_on = log_on.masked_fill(~observed.support, ruled_out)

        log_off = zero_missing(log_off, observed.visible)
        log_on = zero_missing(log_on, observed.visible)
        return torch.stack([log_off, log_on], dim=-1).movedim(1, 3)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        per_component = self.chain.log_likelihood(self.emissions(z, observed))
        return per_component.sum((1, 2))

    def jacobian_norms(
        self, z: Tensor, observed: Observed, scale: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return self.on.jacobian_norms(z, observed, scale)

    def activity(self, z: Tensor, observed: Observed) -> Tensor:
        _, is_on = self.chain.posteriors(self.emissions(z, observed)).unbind(-1)
        return zero_missing(is_on.movedim(3, 1), observed.visible)

    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        return {"support": self.activity(z, observed) > 0.5}

    def carry_forward(self, latents: Observed) -> tuple[Tensor, Tensor]:
        return self.on.carry_forward(latents)
