"""Priors whose dynamics switch between R hidden regimes c(t), which follow a Markov chain.

Reference:
    Song et al., "Temporally Disentangled Representation Learning under Unknown
    Nonstationarity" (NCTRL), NeurIPS 2023.
"""

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from gar.latent.flow import ComponentFlow, ConditionalFlow
from gar.latent.hmm import MarkovChain
from gar.latent.observed import Observed, history, zero_missing
from gar.latent.prior import Prior
from gar.latent.transition import TransitionPrior

INITIAL_STAY = 0.9
"""The probability, before training, that a regime lasts for another step."""


class RegimePrior(Prior):
    """An autoregressive HMM, p(z) = Σ_c p(c) Πₜ p(z(t) | z(t-1), ..., z(t-lags), c(t)).

    Each regime has its own flow per component, and the regimes are summed out exactly. A step
    without ``lags`` visible steps before it has one Gaussian density for all regimes, so it says
    nothing about them.

    Arguments:
        size: The latent components in a block, L.
        width: The hidden units of each component's flow.
        bends: The terms of each component's ``MonotonicTransform``.
        lags: The steps of the past that a component depends on.
        regimes: The number of regimes, R.
        shared: Whether the components of one regime read the same hidden layer.

    Example:
        >>> prior = RegimePrior(size=2, width=8, bends=0, lags=2, regimes=3)
        >>> z = torch.randn(4, 9, 1, 2)
        >>> observed = Observed(z, visible=torch.ones(4, 9, 1, dtype=torch.bool))
        >>> states = prior.states(z, observed)
        >>> states["regime"].shape
        torch.Size([4, 9, 1])
        >>> states["transitions"][0].detach()
        tensor([0.9000, 0.0500, 0.0500])
    """

    def __init__(
        self, size: int, width: int, bends: int, lags: int, regimes: int, shared: bool = True
    ) -> None:
        super().__init__()
        self.lags = lags
        self.regimes = regimes
        self.flow = ConditionalFlow(
            context=size * lags,
            components=size * regimes,
            width=width,
            bends=bends,
            share=size if shared else 1,
        )
        self.start = nn.Parameter(torch.zeros(2, size))  # the mean and log scale with no past
        self.chain = MarkovChain(regimes, INITIAL_STAY)

    def _start_log_prob(self, z: Tensor) -> Tensor:
        """Return the log density of a step that has no past, ``[B, T, N, 1]``."""
        mean, log_scale = self.start
        gaussian = Normal(mean, log_scale.exp(), validate_args=False)
        return gaussian.log_prob(z).sum(-1, keepdim=True)

    def given_past(self, z: Tensor, visible: Tensor) -> tuple[ComponentFlow, Tensor]:
        """Return every regime's flows, ``[B, T, N, R * L]``, and ``has_past [B, T, N, 1]``."""
        past_visible = history(visible[..., None], self.lags)
        has_past = past_visible.all(-1, keepdim=True)
        return self.flow(history(z, self.lags), has_past), has_past

    def emissions(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z(t) | past, c(t)), ``[B, N, T, R]``. It is zero for a missing block."""
        z = zero_missing(z, observed.visible)
        flows, has_past = self.given_past(z, observed.visible)
        per_component = flows.log_prob(z.tile(self.regimes))  # [B, T, N, R * L]
        per_regime = per_component.unflatten(-1, (self.regimes, -1)).sum(-1)

        emissions = torch.where(has_past, per_regime, self._start_log_prob(z))
        emissions = zero_missing(emissions, observed.visible)
        return emissions.transpose(1, 2)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z) of the visible blocks, ``[B]``. Each block has its own regimes."""
        per_block = self.chain.log_likelihood(self.emissions(z, observed))
        return per_block.sum(1)

    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        """Return the most probable ``regime [B, T, N]`` and the chain's ``transitions [R, R]``."""
        path = self.chain.viterbi(self.emissions(z, observed))
        return {"regime": path.transpose(1, 2), "transitions": self.chain.transition_matrix()}


class LabelledRegimePrior(Prior):
    """NCTRL as published: a separate HMM labels the regimes, and a transition prior reads them.

    The HMM is autoregressive and is trained by its own likelihood. Its Viterbi labels reach the
    transition prior through an embedding.

    Arguments:
        size: The latent components in a block, L.
        width: Half the hidden units of each component's flow, in the HMM and in the prior.
        bends: The terms of each ``MonotonicTransform`` in the prior. The HMM is Gaussian.
        lags: The steps of the past that a component depends on.
        regimes: The number of regimes, R.
        observed_size: The observed numbers in a block, D, which the HMM models. With None, as for
            images, it models the latents instead and sends no gradients to them.

    Example:
        >>> prior = LabelledRegimePrior(2, width=8, bends=2, lags=2, regimes=3, observed_size=6)
        >>> x = torch.randn(4, 9, 1, 6)
        >>> z = torch.randn(4, 9, 1, 2)
        >>> observed = Observed(x, visible=torch.ones(4, 9, 1, dtype=torch.bool))
        >>> prior.log_prob(z, observed).shape, prior.states(z, observed)["regime"].shape
        (torch.Size([4]), torch.Size([4, 9, 1]))
    """

    def __init__(
        self, size: int, width: int, bends: int, lags: int, regimes: int, observed_size: int | None
    ) -> None:
        super().__init__()
        self.hmm_reads_x = observed_size is not None
        hmm_size = observed_size or size
        self.hmm = RegimePrior(hmm_size, 2 * width, bends=0, lags=lags, regimes=regimes)
        self.embedding = nn.Embedding(regimes, regimes)
        self.transition = TransitionPrior(size, 2 * width, bends, lags, extra=regimes)

    def _hmm_input(self, z: Tensor, observed: Observed) -> Tensor:
        return observed.x if self.hmm_reads_x else z.detach()

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """Return log p(z | c) of the visible blocks for the HMM's labels c, ``[B]``."""
        labels = self.states(z, observed)["regime"]
        flows = self.transition(z, observed, self.embedding(labels))
        return observed.total(flows.log_prob(z))

    def own_loss(self, z: Tensor, observed: Observed) -> Tensor:
        """Return the HMM's negative log-likelihood of a visible block, as a scalar."""
        log_likelihood = self.hmm.log_prob(self._hmm_input(z, observed), observed)
        return -observed.mean(log_likelihood)

    @torch.no_grad()
    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        """Return the HMM's ``regime [B, T, N]`` and ``transitions [R, R]``."""
        return self.hmm.states(self._hmm_input(z, observed), observed)
