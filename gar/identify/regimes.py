"""Priors whose dynamics switch between R hidden regimes c(t), which follow a Markov chain.

See NCTRL: Song et al., "Temporally Disentangled Representation Learning under Unknown
Nonstationarity", NeurIPS 2023.
"""

import torch
from torch import Tensor, nn
from torch.distributions import MultivariateNormal, Normal

from gar.latent.flow_encoder import FlowEncoder
from gar.latent.flows import ComponentFlow, ConditionalFlow
from gar.latent.hmm import MarkovChain, log_likelihood
from gar.latent.observed import Observed, history, zero_missing
from gar.latent.priors import Prior, TransitionPrior

INITIAL_STAY = 0.9  # the probability, before training, that a regime lasts for another step


class RegimePrior(Prior):
    """An autoregressive HMM, p(z) = Σ_c p(c) Πₜ p(z(t) | z(t-1), ..., z(t-lags), c(t)).

    Each regime has its own flow per component, and the regimes are summed out exactly. A step
    without ``lags`` visible steps before it has one Gaussian density for all regimes, so it says
    nothing about them. If ``shared``, the components of one regime read the same hidden layer.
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

        mean, log_scale = self.start
        without_past = Normal(mean, log_scale.exp(), validate_args=False).log_prob(z)
        emissions = torch.where(has_past, per_regime, without_past.sum(-1, keepdim=True))
        return zero_missing(emissions, observed.visible).transpose(1, 2)

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        per_block = self.chain.log_likelihood(self.emissions(z, observed))
        return per_block.sum(1)

    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        """Return the most probable ``regime [B, T, N]`` and the chain's ``transitions [R, R]``."""
        path = self.chain.viterbi(self.emissions(z, observed))
        return {"regime": path.transpose(1, 2), "transitions": self.chain.transition_matrix()}


class LabelledRegimePrior(Prior):
    """NCTRL as published: a separate HMM labels the regimes, and a transition prior reads them.

    The HMM is Gaussian and autoregressive, and is trained by its own likelihood. Its Viterbi labels
    reach the transition prior through an embedding. It models the observations, or without an
    ``observed_size`` the latents, to which it then sends no gradients.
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
        labels = self.states(z, observed)["regime"]
        flows = self.transition(z, observed, self.embedding(labels))
        return observed.total(flows.log_prob(z))

    def own_loss(self, z: Tensor, observed: Observed) -> Tensor:
        return -observed.mean(self.hmm.log_prob(self._hmm_input(z, observed), observed))

    @torch.no_grad()
    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        return self.hmm.states(self._hmm_input(z, observed), observed)


def start_from_linear_regimes(encoder: FlowEncoder, prior: RegimePrior, observed: Observed) -> None:
    """Fit a linear autoregressive HMM to an untrained encoder's latents, and start both from it.

    Gradient descent finds regimes poorly where they differ by much less than the latents vary, as
    in a smooth motion. Least squares does not mind that.
    """
    with torch.no_grad():
        z = encoder.encode(observed)
    visible = observed.visible
    has_past = history(visible, prior.lags).all(-1, keepdim=True)

    # EM stops at a local optimum, so it has several starts. It gains nothing from more sequences.
    targets = z[:2000, :, 0].double()
    is_whole = (visible & has_past)[:2000]
    fits = [_fit_linear_regimes(targets, is_whole, prior.regimes, prior.lags) for _ in range(6)]
    _, weights, covariances, transitions = max(fits, key=lambda fit: fit[0])

    # The new axes make the noise independent in every regime, and also the steps with no past.
    first_steps = z[visible & ~has_past].double()
    first_covariance = first_steps.T.cov().reshape_as(covariances[:1])
    regime_count = int((visible & has_past).sum()) / prior.regimes
    counts = torch.tensor([regime_count] * prior.regimes + [len(first_steps)])
    axes = independent_axes(torch.cat([covariances, first_covariance]), counts)

    # The prior becomes the linear model of ``z @ axes``, without the correlations of its noise.
    undo = torch.block_diag(*[axes.inverse()] * prior.lags, axes.new_ones(1, 1))
    by_component = (undo @ weights @ axes).mT.flatten(0, 1)  # [R * L, lags * L + 1]
    log_scales = variances_along(axes, covariances).flatten().log() / 2
    with torch.no_grad():
        encoder.whitening.matrix.copy_(encoder.whitening.matrix.double() @ axes)
        prior.flow.output.zero_()
        prior.flow.skip.copy_(by_component[:, :-1])
        prior.flow.bias.copy_(torch.stack([by_component[:, -1], log_scales]))
        prior.chain.transitions.copy_(transitions.log())


def _fit_linear_regimes(
    z: Tensor, is_whole: Tensor, regimes: int, lags: int
) -> tuple[float, Tensor, Tensor, Tensor]:
    """Fit z(t) = [past, 1] @ weights[c] + noise of the covariance covariances[c], by EM.

    A step of ``z [B, T, L]`` counts where it ``is_whole [B, T, 1]``: visible, with all its past.
    Returns the log-likelihood, the weights, the covariances and the transition matrix.
    """
    inputs = torch.cat([history(z, lags), torch.ones_like(z[..., :1])], dim=-1)
    eye = torch.eye(regimes, dtype=torch.float64)
    transitions = INITIAL_STAY * eye + (1 - INITIAL_STAY) / regimes
    initial = torch.full_like(eye[0], 1 / regimes).log()

    # Each step's shares of the regimes are [B, T, R]. A sequence starts wholly in a random one.
    shares = eye[torch.randint(regimes, (len(z), 1)).expand(-1, z.shape[1])]
    for _ in range(40):
        shares = shares * is_whole
        weighted = shares[..., None] * inputs[:, :, None]
        gram = torch.einsum("btrc,btd->rcd", weighted, inputs)
        moments = torch.einsum("btrc,btl->rcl", weighted, z)
        weights = torch.linalg.solve(_with_ridge(gram), moments)

        residuals = z[:, :, None] - torch.einsum("btc,rcl->btrl", inputs, weights)
        scatter = torch.einsum("btrk,btrl->rkl", shares[..., None] * residuals, residuals)
        counts = shares.sum((0, 1)).clamp(min=1)
        covariances = _with_ridge(scatter / counts[:, None, None])

        mean = torch.zeros_like(covariances[:, 0])
        noise = MultivariateNormal(mean, covariances, validate_args=False)
        emissions = (noise.log_prob(residuals) * is_whole).requires_grad_()
        log_transitions = transitions.log().requires_grad_()
        evidence = log_likelihood(initial, log_transitions, emissions).sum()

        # The derivative by a log probability is the expected number of times that it is used.
        shares, moves = torch.autograd.grad(evidence, [emissions, log_transitions])
        moves = moves + 1  # so that no move becomes impossible
        transitions = moves / moves.sum(1, keepdim=True)
    return evidence.item(), weights, covariances, transitions


def _with_ridge(matrices: Tensor) -> Tensor:
    """Keep the matrices invertible, so that an empty regime does no harm."""
    return matrices + 1e-6 * torch.eye(matrices.shape[-1], dtype=matrices.dtype)


def independent_axes(covariances: Tensor, counts: Tensor) -> Tensor:
    """Return the map ``[L, L]`` after which ``covariances [G, L, L]`` are nearest to diagonal.

    It maximises the likelihood of independent Gaussians, for ``counts [G]`` samples of each. Its
    columns have unit length, which keeps whitened latents' variance at one. See Pham and Cardoso,
    "Blind Separation of Instantaneous Mixtures of Nonstationary Sources", IEEE Transactions on
    Signal Processing, 2001.
    """
    axes = torch.eye(covariances.shape[-1], dtype=covariances.dtype, requires_grad=True)
    optimizer = torch.optim.LBFGS([axes], max_iter=200, line_search_fn="strong_wolfe")

    def dependence() -> Tensor:
        per_group = variances_along(axes, covariances).log().sum(1) - 2 * axes.slogdet().logabsdet
        loss = (counts * per_group).sum() / counts.sum()
        optimizer.zero_grad()
        loss.backward()
        return loss

    optimizer.step(dependence)
    return (axes / axes.norm(dim=0)).detach()


def variances_along(axes: Tensor, covariances: Tensor) -> Tensor:
    """Return the variances ``[G, L]`` of ``z @ axes``, where z has ``covariances [G, L, L]``."""
    return (axes.T @ covariances @ axes).diagonal(dim1=1, dim2=2)
