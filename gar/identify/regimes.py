"""Priors whose dynamics switch between R hidden regimes c(t), which follow a Markov chain.

Reference:
    Song et al., "Temporally Disentangled Representation Learning under Unknown
    Nonstationarity" (NCTRL), NeurIPS 2023.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.distributions import MultivariateNormal, Normal

from gar.latent.flow_encoder import FlowEncoder
from gar.latent.flows import ComponentFlow, ConditionalFlow
from gar.latent.hmm import MarkovChain, log_likelihood
from gar.latent.observed import Observed, history, zero_missing
from gar.latent.priors import Prior, TransitionPrior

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


# A linear autoregressive HMM fitted by EM, as a start for a model of regimes.
#
# Gradient descent finds regimes poorly where they differ by much less than the latents vary, as in
# a
# smooth motion. Least squares does not mind that.
#
# Shapes: B sequences of T steps, L latents, R regimes and C = lags * L numbers in the past.


TRIALS = 6
"""EM stops at a local optimum, so it runs from this many random starts."""

ITERATIONS = 40
"""The rounds of EM from each start."""

MAX_SEQUENCES = 2000
"""A start gains nothing from more."""

AXES_ITERATIONS = 200
"""The most steps of L-BFGS in the search for the axes."""

RIDGE = 1e-6
"""Added to each matrix that is inverted, so that an empty regime does no harm."""


@dataclass
class LinearRegimes:
    """In regime c, z(t) = [past, 1] @ weights[c] + noise of the covariance covariances[c].

    Attributes:
        weights: ``[R, C + 1, L]``.
        covariances: ``[R, L, L]``.
        transitions: The probabilities of moving from a row's regime to a column's, ``[R, R]``.
        log_likelihood: That of the sequences to which it was fitted.
    """

    weights: Tensor
    covariances: Tensor
    transitions: Tensor
    log_likelihood: float

    def along(self, axes: Tensor) -> "LinearRegimes":
        """Return the same model for the latents ``z @ axes``."""
        lags = self.weights.shape[1] // len(axes)
        undo = torch.block_diag(*[axes.inverse()] * lags, axes.new_ones(1, 1))
        weights = undo @ self.weights @ axes
        return replace(self, weights=weights, covariances=axes.T @ self.covariances @ axes)


class _Steps:
    """The steps ``targets [B, T, L]``, their ``inputs [B, T, C + 1]``, and which are ``whole``."""

    def __init__(self, latents: Observed, lags: int) -> None:
        z = latents.x[:MAX_SEQUENCES, :, 0].double()
        visible = latents.visible[:MAX_SEQUENCES]  # [B, T, 1]
        self.targets = z
        self.inputs = torch.cat([history(z, lags), torch.ones_like(z[..., :1])], dim=-1)
        self.whole = visible & history(visible, lags).all(-1, keepdim=True)

    def residuals(self, weights: Tensor) -> Tensor:
        """Return each regime's errors, ``[B, T, R, L]``."""
        return self.targets[:, :, None] - torch.einsum("btc,rcl->btrl", self.inputs, weights)

    def regress(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights and covariances that fit best, for ``shares [B, T, R]``."""
        shares = shares * self.whole
        weighted = shares[..., None] * self.inputs[:, :, None]
        gram = torch.einsum("btrc,btd->rcd", weighted, self.inputs)
        moments = torch.einsum("btrc,btl->rcl", weighted, self.targets)
        weights = torch.linalg.solve(_with_ridge(gram), moments)

        residuals = self.residuals(weights)
        scatter = torch.einsum("btrk,btrl->rkl", shares[..., None] * residuals, residuals)
        counts = shares.sum((0, 1)).clamp(min=1)
        return weights, _with_ridge(scatter / counts[:, None, None])

    def emissions(self, weights: Tensor, covariances: Tensor) -> Tensor:
        """Return each step's log density in each regime, ``[B, T, R]``."""
        mean = torch.zeros_like(covariances[:, 0])
        noise = MultivariateNormal(mean, covariances, validate_args=False)
        return noise.log_prob(self.residuals(weights)) * self.whole


def _with_ridge(matrices: Tensor) -> Tensor:
    return matrices + RIDGE * torch.eye(matrices.shape[-1], dtype=matrices.dtype)


def _run_em(steps: _Steps, regimes: int) -> LinearRegimes:
    """Start with each sequence wholly in a random regime."""
    sequences, length, _ = steps.targets.shape
    eye = torch.eye(regimes, dtype=torch.float64)
    shares = eye[torch.randint(regimes, (sequences, 1)).expand(-1, length)]
    transitions = INITIAL_STAY * eye + (1 - INITIAL_STAY) / regimes
    initial = torch.full_like(eye[0], 1 / regimes).log()

    for _ in range(ITERATIONS):
        weights, covariances = steps.regress(shares)
        emissions = steps.emissions(weights, covariances).requires_grad_()
        log_transitions = transitions.log().requires_grad_()
        evidence = log_likelihood(initial, log_transitions, emissions).sum()

        # The derivative by a log probability is the expected number of times that it is used.
        shares, moves = torch.autograd.grad(evidence, [emissions, log_transitions])
        moves = moves + 1  # so that no move becomes impossible
        transitions = moves / moves.sum(1, keepdim=True)
    return LinearRegimes(weights, covariances, transitions, evidence.item())


def fit_linear_regimes(latents: Observed, regimes: int, lags: int) -> LinearRegimes:
    """Return the likeliest of several fits to ``latents [B, T, 1, L]``."""
    steps = _Steps(latents, lags)
    fits = [_run_em(steps, regimes) for _ in range(TRIALS)]
    return max(fits, key=lambda fit: fit.log_likelihood)


def independent_axes(covariances: Tensor, counts: Tensor) -> Tensor:
    """Return the map ``[L, L]`` after which ``covariances [G, L, L]`` are nearest to diagonal.

    It maximises the likelihood of independent Gaussians, for ``counts [G]`` samples of each.

    Reference:
        Pham and Cardoso, "Blind Separation of Instantaneous Mixtures of Nonstationary Sources",
        IEEE Transactions on Signal Processing, 2001.
    """
    axes = torch.eye(covariances.shape[-1], dtype=covariances.dtype, requires_grad=True)
    optimizer = torch.optim.LBFGS([axes], max_iter=AXES_ITERATIONS, line_search_fn="strong_wolfe")

    def dependence() -> Tensor:
        variances = (axes.T @ covariances @ axes).diagonal(dim1=1, dim2=2)
        per_group = variances.log().sum(1) - 2 * axes.slogdet().logabsdet
        loss = (counts * per_group).sum() / counts.sum()
        optimizer.zero_grad()
        loss.backward()
        return loss

    optimizer.step(dependence)
    return axes.detach()


def start_from_linear_regimes(encoder: FlowEncoder, prior: RegimePrior, observed: Observed) -> None:
    """Fit linear regimes to an untrained encoder's latents, and start both parts from them.

    The encoder is turned to the axes along which the noise is independent in every regime, as are
    the steps that have no past.
    """
    with torch.no_grad():
        latents = Observed(encoder.encode(observed), observed.visible)
    linear = fit_linear_regimes(latents, prior.regimes, prior.lags)

    has_past = history(latents.visible, prior.lags).all(-1, keepdim=True)
    first_steps = latents.x[latents.visible & ~has_past].double()
    first_covariance = first_steps.T.cov().reshape_as(linear.covariances[:1])
    regime_count = int((latents.visible & has_past).sum()) / prior.regimes
    counts = torch.tensor([regime_count] * prior.regimes + [len(first_steps)])
    axes = independent_axes(torch.cat([linear.covariances, first_covariance]), counts)

    unit_axes = axes / axes.norm(dim=0)  # these keep the whitened latents' variance at one
    matrix = encoder.whitening.matrix
    matrix.copy_(matrix.double() @ unit_axes)
    _start_prior(prior, linear.along(unit_axes))


@torch.no_grad()
def _start_prior(prior: RegimePrior, linear: LinearRegimes) -> None:
    """Make the prior the linear model, without the correlations of its noise."""
    flow = prior.flow
    by_component = linear.weights.mT.flatten(0, 1)  # [R * L, C + 1]
    variances = linear.covariances.diagonal(dim1=1, dim2=2).flatten()
    flow.output.zero_()
    flow.skip.copy_(by_component[:, :-1])
    flow.bias.copy_(torch.stack([by_component[:, -1], variances.log() / 2]))
    prior.chain.transitions.copy_(linear.transitions.log())
