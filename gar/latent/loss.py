"""The terms of InterLatent's objective, Eq. 10, and their weights."""

import math
from typing import NamedTuple

from pydantic import NonNegativeFloat
from torch import Tensor

from gar.core.config import Settings

MIN_SQUARED_ERROR = 1e-12
"""Keeps the likelihood of a perfect reconstruction finite."""


class LossWeights(Settings):
    """The weights of the terms of Eq. 10. With the three penalties at zero, the loss is TDRL's.

    Example:
        >>> LossWeights(beta=0.1).decoder  # a weight that is not named keeps its default
        0.001
    """

    beta: NonNegativeFloat = 0.02
    """The weight of the KL divergence from the posterior to the prior."""
    decoder: NonNegativeFloat = 1e-3
    """The weight of the L2,1 norm of the decoder's Jacobian, which lets a latent drop out of the
    observation."""
    transition_rows: NonNegativeFloat = 1e-4
    """The weight of the L1,1 norm of the transition's Jacobian, which makes each latent depend on
    few earlier ones."""
    transition_columns: NonNegativeFloat = 1e-4
    """The weight of the L2,1 norm of the transition's Jacobian, which lets a latent have no effect
    on the next step."""
    exact: bool = False
    """Compute the decoder's whole Jacobian. Otherwise its norm is estimated from one random
    projection, which is much quicker."""
    normalise: bool = False
    """Measure the latents in their standard deviations over the batch, so that the model cannot
    shrink the penalties by growing the latents."""
    mean_error: bool = False
    """Average the squared error over an actor's features, as the paper does. Otherwise it is summed
    over them, which is a Gaussian log-likelihood."""


class Loss(NamedTuple):
    """Eq. 10 and its unweighted terms. Each is a scalar, and a mean over the visible blocks.

    A penalty whose weight is zero is not computed, and is given as zero.

    Attributes:
        total: The weighted sum, which is what to minimise.
        reconstruction: The squared error of the decoded observations.
        kl: The KL divergence from the posterior to the prior, estimated from one sample.
        decoder: |J_g|₂,₁, the norm of the decoder's Jacobian.
        transition_rows: |J_f|₁,₁, a norm of the transition's Jacobian.
        transition_columns: |J_f|₂,₁, another norm of it.

    Example:
        >>> import torch
        >>> from gar import InterLatent
        >>> loss = InterLatent(input_dim=6, latent_dim=2).loss(torch.randn(4, 9, 3, 6))
        >>> list(loss._asdict())
        ['total', 'reconstruction', 'kl', 'decoder', 'transition_rows', 'transition_columns']
    """

    total: Tensor
    reconstruction: Tensor
    kl: Tensor
    decoder: Tensor
    transition_rows: Tensor
    transition_columns: Tensor


def logged_terms(loss: Loss, weights: LossWeights) -> dict[str, Tensor]:
    """Return the terms that were computed, under the names that a run's log gives them."""
    terms = {"loss": loss.total, "reconstruction": loss.reconstruction}
    if weights.decoder:
        terms["decoder"] = loss.decoder
    if weights.transition_rows or weights.transition_columns:
        terms["transition_rows"] = loss.transition_rows
        terms["transition_columns"] = loss.transition_columns
    terms["kl"] = loss.kl
    return terms


def negative_elbo(reconstruction: float, kl: float, input_dim: int) -> float:
    """Return a bound on the negative log-likelihood of a block, from two terms of a ``Loss``.

    It takes β = 1 and the Gaussian noise that fits best, so it can compare models that were
    trained with different weights.
    """
    squared_error = max(reconstruction, MIN_SQUARED_ERROR)
    log_normaliser = math.log(2 * math.pi * squared_error / input_dim)
    return input_dim / 2 * (1 + log_normaliser) + kl
