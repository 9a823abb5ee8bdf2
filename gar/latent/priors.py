"""A prior that infers which latents are active, which the paper's objective never does."""

import math

import torch
from torch import Tensor, nn

from gar.latent.flows import ComponentFlow, ConditionalFlow
from gar.latent.hmm import MarkovChain
from gar.latent.networks import safe_sqrt
from gar.latent.observed import Observed, delayed, history, sum_per_sequence, zero_missing

# What every prior offers.


class Prior(nn.Module):
    """A density over latent sequences ``z [B, T, N, L]``. A subclass defines ``log_prob``.

    Pass an instance as ``InterLatent(prior=...)``. Each method gets ``z`` and an ``Observed``,
    which has ``visible [B, T, N]`` and ``kind [N]``. Its ``total`` sums over the visible actors.

    Example:
        >>> import torch
        >>> class LaplacePrior(Prior):
        ...     def log_prob(self, z, observed):
        ...         return observed.total(torch.distributions.Laplace(0, 1).log_prob(z))
        >>> z = torch.zeros(1, 2, 1, 1)
        >>> LaplacePrior().log_prob(z, Observed.of(z))  # twice log 1/2
        tensor([-1.3863])
    """

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z) of the visible actors, ``[B]``."""
        raise NotImplementedError

    def own_loss(self, z: Tensor, observed: Observed) -> Tensor | None:
        """Return a scalar that trains the parts of the prior that its density does not reach."""
        return None

    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        """Return the discrete states that the prior infers, such as ``support`` or ``regime``."""
        return {}


# InterLatent's transition prior, and the norms of its Jacobian.
#
# The paper calls the latents of one actor a block, and each of its L numbers a component.


ACTOR_AXIS = 2
"""Of any tensor ``[B, T, N, ...]``."""

ROW_AXIS = -2
"""Of Jacobians ``[..., L, L]``. A row is a component of z(t), and a column is one of z(t-1)."""


def _sum_over_others(values: Tensor) -> Tensor:
    """For each actor of ``values [B, T, N, ...]``, sum the values of all the other actors."""
    return values.sum(ACTOR_AXIS, keepdim=True) - values


def _count_neighbours(visible: Tensor, of_kind: Tensor) -> Tensor:
    """For each actor, count the others who are visible and ``of_kind [N, 1]``.

    The result is ``[B, T, N, 1]``. It is at least one, so that it can divide a sum.
    """
    counted = visible[..., None] * of_kind
    return _sum_over_others(counted).clamp(min=1)


class TransitionPrior(Prior):
    """p(z(t) | z(t-1)) of Eq. 8, with one flow for each component of an actor's latents.

    The flows are conditioned on a context, which holds these parts for each earlier step::

        the actor's own latents                              L numbers
        for each kind, the mean latents of the other actors  kinds * L, only with neighbours
        whether the actor was visible                        1, only with neighbours

    The actor's kind and any ``extra`` follow the last step. A mean implies no order of the actors,
    and a mean for each kind keeps a ball from being averaged with the players.

    A missing component is in nobody's context. It gets the unconditional flow, as does a component
    that has no visible past.

    Arguments:
        size: The components of one actor, L.
        width: The hidden units of each component's flow.
        bends: The terms of each component's ``MonotonicTransform``.
        lags: The steps of the past in the context.
        neighbours: Whether the context holds the other actors.
        extra: The size of a further context, such as the embedding of a regime.
        kinds: How many kinds of actor there are.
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
        context_size = lags * step_size + kind_size + extra
        self.flow = ConditionalFlow(context_size, size, width, bends)

    def forward(self, z: Tensor, observed: Observed, extra: Tensor | None = None) -> ComponentFlow:
        """Return the distribution of each component of ``z`` given the steps before it."""
        context, conditioned = self.context(z, observed)
        if extra is not None:
            context = torch.cat([context, extra], dim=-1)
        return self.flow(context, conditioned)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return Σₜ log p(z(t) | z(t-1)) over the visible actors, ``[B]``."""
        distribution = self(z, observed)
        return observed.total(distribution.log_prob(z))

    def carry_forward(self, latents: Observed) -> tuple[Tensor, Tensor]:
        """Fill each gap in ``latents``, step by step, with the location of p(z(t) | z(t-1)).

        Returns:
            The latents ``[B, T, N, L]``, and which of them ``[B, T, N]`` are now known.
        """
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

    def context(self, z: Tensor, observed: Observed) -> tuple[Tensor, Tensor]:
        """Return each actor's context ``[B, T, N, C]``, and which components are conditioned on it.

        The second is a mask that broadcasts to ``[B, T, N, L]``.
        """
        own = torch.where(observed.active, z, 0)
        visible = observed.visible[..., None]
        if self.neighbours:
            means = self._neighbour_means(own, observed)
            step = torch.cat([own, *means, visible.to(z.dtype)], dim=-1)
            step_is_known = visible.any(ACTOR_AXIS, keepdim=True)
        else:
            step = own
            step_is_known = visible

        past = history(step, self.lags)
        past_is_known = history(step_is_known, self.lags).all(-1, keepdim=True)
        context = observed.with_kind(past, self.kinds)
        conditioned = observed.active & past_is_known
        return context, conditioned

    def jacobian_norms(
        self, z: Tensor, observed: Observed, scale: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return Σₜ |J_f|₁,₁ and Σₜ |J_f|₂,₁ of Eq. 10, each ``[B]``.

        J_f = ∂z(t)/∂z(t-1) is an NL x NL matrix over all the actors. |J_f|₁,₁ adds up the L1 norms
        of its columns, and |J_f|₂,₁ their L2 norms. The matrix is never formed. A column belongs to
        one component of one actor at t-1, which acts in two ways: on the same actor at t, and on
        every other actor through the mean of that actor's neighbours.

        Arguments:
            z: The latents, ``[B, T, N, L]``.
            observed: Says which of them are active.
            scale: The unit in which each component is measured, ``[L]``.
        """
        by_own_past, *by_means = self._jacobians(z, observed, scale)

        # What a component does to its own actor. Both sums are [B, T, N, L], one for each column.
        column_l1 = by_own_past.abs().sum(ROW_AXIS)
        column_squares = by_own_past.square().sum(ROW_AXIS)

        # What it does to the others. A mean of n actors changes by 1/n of any one of them.
        was_visible = delayed(observed.visible, 1)
        for by_mean, of_kind in zip(by_means, self._kind_masks(observed), strict=False):
            share = 1 / _count_neighbours(was_visible, of_kind)
            l1 = by_mean.abs().sum(ROW_AXIS) * share
            squares = by_mean.square().sum(ROW_AXIS) * share.square()
            column_l1 = column_l1 + _sum_over_others(l1) * of_kind
            column_squares = column_squares + _sum_over_others(squares) * of_kind

        # A component that was missing at t-1 has no column.
        was_active = delayed(observed.active, 1)
        norm_11 = sum_per_sequence(column_l1 * was_active)
        norm_21 = sum_per_sequence(safe_sqrt(column_squares) * was_active)
        return norm_11, norm_21

    def _jacobians(self, z: Tensor, observed: Observed, scale: Tensor | None) -> list[Tensor]:
        """Return the derivatives of each actor's z(t) by the parts of its context at t-1.

        Each is ``[B, T, N, L, L]``. The first is by the actor's own latents. With ``neighbours``,
        those by each kind's mean follow.
        """
        context, conditioned = self.context(z, observed)
        by_context = self.flow.jacobian(z, context, conditioned)  # [B, T, N, L, C]

        mean_count = self.kinds if self.neighbours else 0
        by_part = by_context.split(self.size, dim=-1)
        jacobians = list(by_part[: 1 + mean_count])
        if scale is None:
            return jacobians
        change_of_units = scale / scale[:, None]
        return [jacobian * change_of_units for jacobian in jacobians]

    def _neighbour_means(self, z: Tensor, observed: Observed) -> list[Tensor]:
        """Return a mean ``[B, T, N, L]`` for each kind, over the other visible actors of it."""
        means = []
        for of_kind in self._kind_masks(observed):
            count = _count_neighbours(observed.visible, of_kind)
            total = _sum_over_others(z * of_kind)
            means.append(total / count)
        return means

    def _kind_masks(self, observed: Observed) -> tuple[Tensor, ...]:
        """Return a mask ``[N, 1]`` for each kind, which is one for the actors of that kind."""
        return observed.membership(self.kinds).split(1, dim=-1)


ON = 1
"""The chain's state for an active component. State 0 is off."""

INITIAL_STAY = 0.85
"""The probability, before training, that a component stays on, or stays off, for a step."""

RULED_OUT = -1e4
"""The log density of a state that a given support excludes. Unlike -inf, it has a gradient."""


class SupportPrior(Prior):
    """A transition prior whose components are switched on and off by hidden Markov chains.

    Each component has its own two-state chain, the support s(t), which is summed out exactly.
    While on, the component follows the transition prior. While off, it is a Laplace spike at zero
    with the density exp(-|z| / b) / 2b, whose width b is learned. Where the support is given, the
    chain is held to it.

    Arguments:
        size: The latent components in a block, L.
        width: The hidden units of each component's flow.
        bends: The terms of each component's ``MonotonicTransform``.
        lags: The steps of the past that a component depends on.
        neighbours: Whether an active component also depends on the other actors.
        kinds: How many kinds of actor there are.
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
        self.chain = MarkovChain(states=2, stay=INITIAL_STAY, batch_shape=(size,))

    def _emissions(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z(t) | past, s(t)) for off and for on, ``[B, N, L, T, 2]``."""
        inverse_width = torch.exp(-self.log_width)
        log_off = -z.abs() * inverse_width - self.log_width - math.log(2)
        log_on = self.on(z, observed).log_prob(z)
        if observed.support is not None:
            log_off = log_off.masked_fill(observed.support, RULED_OUT)
            log_on = log_on.masked_fill(~observed.support, RULED_OUT)

        log_off = zero_missing(log_off, observed.visible)
        log_on = zero_missing(log_on, observed.visible)
        emissions = torch.stack([log_off, log_on], dim=-1)  # [B, T, N, L, 2]
        return emissions.movedim(1, 3)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z) of the visible blocks, with the support summed out, ``[B]``."""
        per_component = self.chain.log_likelihood(self._emissions(z, observed))
        return per_component.sum((1, 2))

    def activity(self, z: Tensor, observed: Observed) -> Tensor:
        """Return the probability that each component is on, ``[B, T, N, L]``."""
        posteriors = self.chain.posteriors(self._emissions(z, observed))
        return zero_missing(posteriors[..., ON].movedim(3, 1), observed.visible)

    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        """Return ``support [B, T, N, L]``: true where a component is more likely on than off."""
        return {"support": self.activity(z, observed) > 0.5}
