"""A prior that infers which latents are active, which the paper's objective never does."""

import math

import torch
from torch import Tensor, nn

from gar.latent.hmm import MarkovChain
from gar.latent.observed import Observed, zero_missing
from gar.latent.prior import Prior
from gar.latent.transition import TransitionPrior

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

    Example:
        A component that rests at zero is found to be off.

        >>> prior = SupportPrior(size=2, width=8, bends=0)
        >>> z = torch.tensor([0.0, 2.0]).expand(1, 3, 1, 2)
        >>> observed = Observed(z, visible=torch.ones(1, 3, 1, dtype=torch.bool))
        >>> prior.states(z, observed)["support"][0, :, 0].tolist()
        [[False, True], [False, True], [False, True]]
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
