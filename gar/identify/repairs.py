"""Two moves that take a flow with a ``RegimePrior`` out of the optima in which its training stops.

In one optimum, a regime covers two true ones while another is spare. In the other, the regimes are
right but some latents are a rotation of the true ones. To undo that, the encoder and the prior must
turn together, which gradient steps do very slowly. Neither move uses the true latents.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor
from torch.distributions import Normal

from gar.identify.fitting import Fitted
from gar.identify.regimes import INITIAL_STAY, RegimePrior, independent_axes, variances_along
from gar.identify.series import Series
from gar.latent.flow_encoder import FlowEncoder
from gar.latent.hmm import MarkovChain
from gar.latent.observed import Observed


def repairs(fitted: Fitted, train: Series, validation: Series) -> Iterator[tuple[str, Fitted]]:
    """Yield repaired copies of a flow with regimes, each with the name of its last repair.

    While a regime is spare and splitting helps, the busiest regime is split and training goes on
    for a third of a new fit's steps. The latents are then turned if there are better axes, which
    needs no training. The caller chooses among the results. Other models get no repairs.
    """
    settings = fitted.experiment.train
    method = fitted.experiment.model
    is_regime_flow = method.encoder == "flow" and method.prior.kind == "regime"
    if not (settings.repair and settings.steps and is_regime_flow):
        return

    torch.manual_seed(settings.seed)
    for attempt in range(method.prior.regimes):
        repaired, _, prior = _copy(fitted)
        held_out = fitted.latents(validation)
        spare = spare_regime(prior, held_out)
        if spare is None:
            break

        split_busiest_regime(prior, held_out, spare)
        steps = math.ceil(settings.steps / 3)
        repaired.train(train, f"after split {attempt + 1}", steps, settings.seed)
        yield "split", repaired
        if repaired.held_out_loss(validation) >= fitted.held_out_loss(validation):
            break
        fitted = repaired

    if method.prior.shared:
        repaired, encoder, prior = _copy(fitted)
        better = better_axes(prior, fitted.latents(train), fitted.latents(validation))
        if better is not None:
            turn(encoder, prior, *better)
            yield "turn", repaired


def _copy(fitted: Fitted) -> tuple[Fitted, FlowEncoder, RegimePrior]:
    """Return a fit to repair and its parts. It has less input noise, to keep what it learned."""
    model = deepcopy(fitted.model)
    assert isinstance(model.encoder, FlowEncoder)
    assert isinstance(model.prior, RegimePrior)
    first_width, last_width = fitted.experiment.model.noise
    model.encoder.widths = (max(0.2 * first_width, last_width), last_width)
    return replace(fitted, model=model), model.encoder, model.prior


def spare_regime(prior: RegimePrior, latents: Observed) -> int | None:
    """Return a regime that is worth less than a tenth of the mean one, if there is one."""
    worth = regime_worth(prior, latents)
    if worth.min() >= 0.1 * worth.mean():
        return None
    return int(worth.argmin())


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
        losses.append(with_all - prior.chain.log_likelihood(replaced).sum())
    return torch.stack(losses)


@torch.no_grad()
def split_busiest_regime(prior: RegimePrior, latents: Observed, spare: int) -> None:
    """Make ``spare`` a near copy of the regime with the most steps, so that the two divide them.

    See Ueda et al., "SMEM Algorithm for Mixture Models", Neural Computation, 2000.
    """
    regime = prior.states(latents.x, latents)["regime"]
    step_counts = regime[latents.visible].bincount(minlength=prior.regimes)
    step_counts[spare] = 0
    busiest = int(step_counts.argmax())

    flow = prior.flow
    rows = [flow.hidden.weight, flow.hidden.bias, flow.output, flow.skip]
    columns = [flow.bias, flow.unconditional, *flow.warp.parameters()]
    for weights in rows + [each.T for each in columns]:
        by_regime = weights.unflatten(0, (prior.regimes, -1))
        by_regime[spare] = by_regime[busiest]

    output = flow.output.unflatten(0, (prior.regimes, -1))
    nudge = 0.1 * output[busiest].std() * torch.randn_like(output[busiest])
    output[busiest] += nudge
    output[spare] -= nudge
    prior.chain.load_state_dict(MarkovChain(prior.regimes, INITIAL_STAY).state_dict())


def better_axes(
    prior: RegimePrior, latents: Observed, held_out: Observed
) -> tuple[Tensor, Tensor] | None:
    """Return the axes ``[L, L]`` along which the noise is most independent in every regime.

    They come with its log scales ``[R + 1, L]``, whose last row is for the steps with no past.
    There are none unless they explain the ``held_out`` noise better than the latents' own axes, by
    three standard errors. Where the regimes' scales pin no rotation down, the best are arbitrary.
    """
    noises = _noise_by_regime(prior, latents)
    counts = torch.tensor([len(noise) for noise in noises])
    own_axes = torch.eye(latents.x.shape[-1], dtype=torch.float64)
    # One more sample of unit variance gives even an empty regime's covariance an inverse.
    covariances = torch.stack([(each.T @ each + own_axes) / (len(each) + 1) for each in noises])
    new_axes = independent_axes(covariances, counts)
    held_out_noises = _noise_by_regime(prior, held_out)

    def log_likelihoods(axes: Tensor) -> Tensor:
        scales = variances_along(axes, covariances).sqrt()
        by_regime = []
        for noise, scale in zip(held_out_noises, scales, strict=True):
            by_regime.append(Normal(0, scale).log_prob(noise @ axes).sum(-1))
        return torch.cat(by_regime) + axes.slogdet().logabsdet

    gains = log_likelihoods(new_axes) - log_likelihoods(own_axes)
    if gains.mean() > 3 * gains.std() / math.sqrt(len(gains)):
        return new_axes, variances_along(new_axes, covariances).log() / 2
    return None


@torch.no_grad()
def turn(encoder: FlowEncoder, prior: RegimePrior, axes: Tensor, log_scales: Tensor) -> None:
    """Turn both parts to the result of ``better_axes``.

    The prior predicts the same means as before, along the new axes. That is only possible if the
    components of a regime share their hidden layer. Its scales become constants again.
    """
    axes = axes.to(prior.start)
    for last_layer in (encoder.network.weights[-1], encoder.network.biases[-1]):
        last_layer.copy_(last_layer @ axes)

    flow = prior.flow
    undo_in_context = torch.block_diag(*[axes.inverse().T] * prior.lags)
    for reads_context in (flow.hidden.weight, flow.skip):
        reads_context.copy_(reads_context @ undo_in_context)
    for gives_mean in (flow.output[..., 0], flow.skip, flow.bias[0, :, None]):
        by_regime = gives_mean.unflatten(0, (prior.regimes, -1))  # [R, L, ...]
        by_regime.copy_(axes.T @ by_regime)
    prior.start[0] = prior.start[0] @ axes

    log_scales = log_scales.to(prior.start)
    flow.output[..., 1] = 0
    flow.bias[1] = log_scales[:-1].flatten()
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
    noises.append(z[latents.visible & ~has_past] - prior.start[0])
    return [noise.cpu().double() for noise in noises]
