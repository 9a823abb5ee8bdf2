"""What a trained model's latents do: its three Jacobians, and how well they rebuild the actors.

Each Jacobian is a mean of absolute values, with a column for each latent. A latent is measured in
its standard deviations, since the model is free to choose its unit.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gar.latent.interlatent import InterLatent
from gar.latent.observed import Observed, delayed
from gar.latent.priors import TransitionPrior
from gar.models.features import Actors, Batch
from gar.models.heads import differentiable_kernels
from gar.models.recogniser import Recogniser

NEAR_ZERO = 0.01  # of a Jacobian's largest entry


@torch.no_grad()
def reconstruction_r2(model: Recogniser, batch: Batch) -> float | None:
    """Return the share of the variance of the people's features that the decoder rebuilds."""
    if model.latent is None:
        return None
    actors = model.describer(batch)
    x, visible = model.observe(actors)
    rebuilt = model.latent.decode(model.encode(actors), visible, actors.kind)
    seen = _players(actors, batch)
    variance = (x[seen] - x[seen].mean(0)).square().sum()
    return float(1 - (x[seen] - rebuilt[seen]).square().sum() / variance) if variance else None


@torch.no_grad()
def jacobians(model: Recogniser, batch: Batch) -> dict[str, np.ndarray]:
    """Return those that the model has, for its people: ``[D, L]``, ``[L, L]`` and ``[C, L]``."""
    actors = model.describer(batch)
    z = model.encode(actors)
    seen = _players(actors, batch)
    if seen.sum() < 2:
        return {}
    spread = z[seen].std(0)

    found = {}
    latent = model.latent
    if latent is not None:
        samples = z[seen][:: 1 + int(seen.sum()) // 128]
        is_theirs = actors.features[seen].any(0)  # the others are the ball's
        found["decoder"] = _of_decoder(latent, samples)[is_theirs] * spread
    follows = seen & delayed(seen, 1)
    if latent is not None and isinstance(latent.prior, TransitionPrior) and follows.any():
        by_past = _of_transition(latent.prior, z, actors, follows)
        found["transition"] = by_past * spread / spread[:, None].clamp(min=1e-6)
    found["classifier"] = _of_classifier(model, z, actors, seen) * spread
    return {name: jacobian.cpu().numpy() for name, jacobian in found.items()}


def sparsity(jacobian: np.ndarray) -> float:
    return float((jacobian <= NEAR_ZERO * jacobian.max()).mean())


def _players(actors: Actors, batch: Batch) -> Tensor:
    slots = torch.arange(actors.visible.shape[2], device=actors.visible.device)
    return actors.visible & (slots < batch["visible"].shape[2])


def _of_decoder(latent: InterLatent, samples: Tensor) -> Tensor:
    z = samples[None, None]
    columns = []
    for direction in torch.eye(z.shape[-1], device=z.device):
        _, change = torch.autograd.functional.jvp(latent.decode, z, direction.expand_as(z))
        columns.append(change[0, 0].abs().mean(0))
    return torch.stack(columns, dim=1)


def _of_transition(prior: TransitionPrior, z: Tensor, actors: Actors, follows: Tensor) -> Tensor:
    """Return how an actor's latents depend on their own at the step before."""
    context, conditioned = prior.context(z, Observed(z, actors.visible, kind=actors.kind))
    every = 1 + int(follows.sum()) // 128
    inputs: Sequence[Tensor] = [each[follows][::every] for each in (z, context, conditioned)]
    return prior.flow.jacobian(*inputs)[..., : prior.size].abs().mean(0)


def _of_classifier(model: Recogniser, z: Tensor, actors: Actors, seen: Tensor) -> Tensor:
    with torch.enable_grad(), differentiable_kernels():
        z = z.clone().requires_grad_()
        logits = model.classify(z, actors).logits.mean(0)
        totals = (logits - logits.mean(1, keepdim=True)).sum(0)
        rows = [torch.autograd.grad(total, z, retain_graph=True)[0] for total in totals]
    return torch.stack([row[seen].abs().mean(0) for row in rows])
