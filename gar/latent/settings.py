"""The weights of the latent model's loss. They are apart from it, so a config needs no torch."""

from pydantic import NonNegativeFloat

from gar.core.config import Settings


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
