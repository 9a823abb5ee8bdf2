"""Two moves that take a flow with a ``RegimePrior`` out of the optima in which its training stops.

In one optimum, a regime covers two true ones while another is spare. In the other, the regimes are
right but some latents are a rotation of the true ones. To undo that, the encoder and the prior must
turn together, which gradient steps do very slowly. Neither move uses the true latents.

Shapes: R regimes, L components, H hidden units and C numbers in the context.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import Normal

from gar.identify.fitting import Fitted, train_on
from gar.identify.regimes import INITIAL_STAY, RegimePrior, independent_axes
from gar.identify.series import Series
from gar.latent.flow_encoder import FlowEncoder
from gar.latent.flows import ConditionalFlow
from gar.latent.hmm import MarkovChain
from gar.latent.observed import Observed

SPARE_WORTH = 0.1
"""A regime is spare if it adds less than this share of what the mean one adds to the likelihood."""

CLEAR_GAIN = 3
"""New axes must raise the held-out likelihood by this many standard errors of the gain."""

SPLIT_NUDGE = 0.1
"""The halves of a split regime start this share of their weights' spread away from it."""


@torch.no_grad()
def regime_worth(prior: RegimePrior, latents: Observed) -> Tensor:
    """Return what each regime adds to the log-likelihood of the latents, ``[R]``.

    That is how much is lost when its steps have to use the best of the other regimes' flows. For
    a regime that is not needed, it can be below zero.
    """
    emissions = prior.emissions(latents.x, latents)
    with_all = prior.chain.log_likelihood(emissions).sum()

    losses = []
    for is_dropped in torch.eye(prior.regimes, dtype=torch.bool, device=emissions.device):
        best_other = emissions[..., ~is_dropped].amax(-1, keepdim=True)
        replaced = torch.where(is_dropped, best_other, emissions)
        without = prior.chain.log_likelihood(replaced).sum()
        losses.append(with_all - without)
    return torch.stack(losses)


def spare_regime(prior: RegimePrior, latents: Observed) -> int | None:
    """Return a regime that the likelihood of the latents hardly needs, if there is one."""
    worth = regime_worth(prior, latents)
    if worth.min() >= SPARE_WORTH * worth.mean():
        return None
    return int(worth.argmin())


@torch.no_grad()
def split_busiest_regime(prior: RegimePrior, latents: Observed, spare: int) -> None:
    """Make ``spare`` a near copy of the regime with the most steps, so that the two divide them.

    Reference:
        Ueda et al., "SMEM Algorithm for Mixture Models", Neural Computation, 2000.
    """
    regime = prior.states(latents.x, latents)["regime"]
    step_counts = regime[latents.visible].bincount(minlength=prior.regimes)
    step_counts[spare] = 0
    busiest = int(step_counts.argmax())

    for weights in _weights_by_regime(prior.flow, prior.regimes):
        weights[spare] = weights[busiest]

    output = prior.flow.output.unflatten(0, (prior.regimes, -1))
    nudge = SPLIT_NUDGE * output[busiest].std() * torch.randn_like(output[busiest])
    output[busiest] += nudge
    output[spare] -= nudge

    untrained_chain = MarkovChain(prior.regimes, INITIAL_STAY)
    prior.chain.load_state_dict(untrained_chain.state_dict())


def _weights_by_regime(flow: ConditionalFlow, regimes: int) -> list[Tensor]:
    """Return a view of each of the flow's parameters, whose first axis is the regime."""
    rows = [flow.hidden.weight, flow.hidden.bias, flow.output, flow.skip]
    columns = [flow.bias, flow.unconditional, *flow.warp.parameters()]
    by_component = rows + [weights.T for weights in columns]
    return [weights.unflatten(0, (regimes, -1)) for weights in by_component]


class NoiseAxes(NamedTuple):
    """Axes ``[L, L]`` for the latents, and the noise's log scales ``[R + 1, L]`` along them.

    The last row of scales is for the steps that have no past.
    """

    axes: Tensor
    log_scales: Tensor

    @classmethod
    def along(cls, axes: Tensor, covariances: Tensor) -> "NoiseAxes":
        """Take the scales from the noise's ``covariances [R + 1, L, L]``."""
        variances = (axes.T @ covariances @ axes).diagonal(dim1=1, dim2=2)
        return cls(axes, variances.log() / 2)

    def log_likelihoods(self, noises: list[Tensor]) -> Tensor:
        """Return that of each step, ``[S]``, if its noise is independent along the axes."""
        by_regime = []
        for noise, log_scale in zip(noises, self.log_scales, strict=True):
            gaussian = Normal(0, log_scale.exp())
            by_regime.append(gaussian.log_prob(noise @ self.axes).sum(-1))
        return torch.cat(by_regime) + self.axes.slogdet().logabsdet


def better_axes(prior: RegimePrior, latents: Observed, held_out: Observed) -> NoiseAxes | None:
    """Return the axes along which the noise is most independent in every regime.

    There are none unless they explain the ``held_out`` noise clearly better than the latents' own
    axes do. Where the regimes' scales do not pin a rotation down, the best axes are arbitrary.
    """
    noises = _noise_by_regime(prior, latents)
    covariances = torch.stack([_covariance(noise) for noise in noises])
    counts = torch.tensor([len(noise) for noise in noises])
    axes = independent_axes(covariances, counts)

    turned = NoiseAxes.along(axes / axes.norm(dim=0), covariances)
    unturned = NoiseAxes.along(torch.eye(len(axes), dtype=axes.dtype), covariances)
    held_out_noises = _noise_by_regime(prior, held_out)
    gains = turned.log_likelihoods(held_out_noises) - unturned.log_likelihoods(held_out_noises)

    standard_error = gains.std() / math.sqrt(len(gains))
    return turned if gains.mean() > CLEAR_GAIN * standard_error else None


@torch.no_grad()
def turn(encoder: FlowEncoder, prior: RegimePrior, to: NoiseAxes) -> None:
    """Turn both parts to the new axes.

    The prior predicts the same means as before, along the new axes. That is only possible if the
    components of a regime share their hidden layer. Its scales become constants again.
    """
    axes = to.axes.to(prior.start)
    for last_layer in (encoder.network.weights[-1], encoder.network.biases[-1]):
        last_layer.copy_(last_layer @ axes)
    _turn_means(prior, axes)

    log_scales = to.log_scales.to(prior.start)
    prior.flow.output[..., 1] = 0
    prior.flow.bias[1] = log_scales[:-1].flatten()
    prior.start[1] = log_scales[-1]


@torch.no_grad()
def _noise_by_regime(prior: RegimePrior, latents: Observed) -> list[Tensor]:
    """Return z minus its predicted mean, ``[S, L]`` for each regime and for steps with no past."""
    z = latents.x
    flows, has_past = prior.given_past(z, latents.visible)
    has_past = has_past.squeeze(-1)
    means = flows.loc.unflatten(-1, (prior.regimes, -1))
    regime = prior.states(z, latents)["regime"]

    noises = []
    for index in range(prior.regimes):
        in_regime = latents.visible & has_past & (regime == index)
        noises.append(z[in_regime] - means[in_regime][:, index])
    first_steps = z[latents.visible & ~has_past]
    noises.append(first_steps - prior.start[0])
    return [noise.cpu().double() for noise in noises]


def _covariance(noise: Tensor) -> Tensor:
    """Return the covariance ``[L, L]`` of ``noise [S, L]``, which has a mean of zero.

    It counts one more sample of unit variance, so that it has an inverse even with no samples.
    """
    scatter = noise.T @ noise + torch.eye(noise.shape[1])
    return scatter / (len(noise) + 1)


def _turn_means(prior: RegimePrior, axes: Tensor) -> None:
    """Make the prior predict the mean of ``z @ axes`` from the past of ``z @ axes``."""
    flow = prior.flow
    undo_in_context = torch.block_diag(*[axes.inverse().T] * prior.lags)  # [C, C]
    for reads_context in (flow.hidden.weight, flow.skip):
        reads_context.copy_(reads_context @ undo_in_context)

    for gives_mean in (flow.output[..., 0], flow.skip, flow.bias[0, :, None]):
        by_regime = gives_mean.unflatten(0, (prior.regimes, -1))  # [R, L, ...]
        by_regime.copy_(axes.T @ by_regime)
    prior.start[0] = prior.start[0] @ axes


# Finding a poor fit of the regimes by its held-out likelihood, and training it out of that.


SPLIT = "split"
TURN = "turn"

STEP_SHARE = 1 / 3
"""After a split, training goes on for this share of a new fit's steps."""

BLUR_SHARE = 0.2
"""Training goes on with this share of a new fit's input noise, to keep what has been learned."""


def _encoder(fitted: Fitted) -> FlowEncoder:
    assert isinstance(fitted.model.encoder, FlowEncoder)
    return fitted.model.encoder


def _prior(fitted: Fitted) -> RegimePrior:
    assert isinstance(fitted.model.prior, RegimePrior)
    return fitted.model.prior


def _copy(fitted: Fitted) -> Fitted:
    """Return a fit to repair."""
    copy = replace(fitted, model=deepcopy(fitted.model))
    first_width, last_width = fitted.experiment.model.noise
    _encoder(copy).widths = (max(BLUR_SHARE * first_width, last_width), last_width)
    return copy


def repairs(fitted: Fitted, train: Series, validation: Series) -> Iterator[tuple[str, Fitted]]:
    """Yield repaired copies of a flow with regimes, each with the name of its last repair.

    While a regime is spare and splitting helps, the busiest regime is split and training goes on.
    The latents are then turned if there are better axes, which needs no training. The caller
    chooses among the results. Other models get no repairs.
    """
    settings = fitted.experiment.train
    method = fitted.experiment.model
    is_regime_flow = method.encoder == "flow" and method.prior.kind == "regime"
    if not (settings.repair and settings.steps and is_regime_flow):
        return

    torch.manual_seed(settings.seed)
    steps = math.ceil(STEP_SHARE * settings.steps)

    for attempt in range(method.prior.regimes):
        held_out_latents = fitted.latents(validation)
        spare = spare_regime(_prior(fitted), held_out_latents)
        if spare is None:
            break

        repaired = _copy(fitted)
        split_busiest_regime(_prior(repaired), held_out_latents, spare)
        train_on(repaired, train, f"after split {attempt + 1}", steps, settings.seed)
        yield SPLIT, repaired
        if repaired.held_out_loss(validation) >= fitted.held_out_loss(validation):
            break
        fitted = repaired

    if method.prior.shared:
        axes = better_axes(_prior(fitted), fitted.latents(train), fitted.latents(validation))
        if axes is not None:
            repaired = _copy(fitted)
            turn(_encoder(repaired), _prior(repaired), axes)
            yield TURN, repaired
