"""The architecture of a recogniser. The baselines are other settings of the same parts."""

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from gar.core.config import Settings
from gar.latent.loss import LossWeights


class LatentSettings(Settings):
    """The ``InterLatent`` of a recogniser, ``model.latent`` in a config.

    Example:
        >>> LatentSettings(size=8).weights.decoder
        0.001
    """

    size: int = Field(32, ge=1, le=1024)
    """The latent components of one actor, L."""
    width: int = Field(128, ge=1, le=8192)
    """The units in each hidden layer of the encoder and of the decoder."""
    depth: int = Field(1, ge=0, le=16)
    """The hidden layers of the encoder, and of the decoder."""
    prior_width: int = Field(16, ge=1, le=1024)
    """The hidden units of the network that predicts each component from the step before."""
    bends: int = Field(2, ge=0, le=64)
    """The learned bends in each component's noise distribution. With none, it is Gaussian."""
    past: NonNegativeInt = 0
    """How many earlier steps the encoder also sees, as in CaRiNG."""
    isotropic: bool = False
    """Give the posterior one scale for all of an actor's components, as the paper does."""
    leaky_outputs: bool = False
    """End the encoder and the decoder in LeakyReLU, as the paper does. Otherwise their last layers
    are linear."""
    carry: bool = False
    """Show the classifier an actor who has gone missing as the prior predicts them. By the paper's
    rule, the classifier does not see them."""
    weights: LossWeights = LossWeights()
    """The weights of the terms of the loss."""


class HeadSettings(Settings):
    """The classifier that reads the latents, ``model.head`` in a config.

    Example:
        >>> HeadSettings(kind="my-gru", options={"dropout": 0.1}).width
        64
    """

    kind: str = "attention"
    """``attention`` lets the actors attend to each other. ``mlp`` is the paper's classifier, which
    reads all the latents side by side. Any other name is a head that you have registered."""
    width: int = Field(64, ge=1, le=8192)
    """The units in each layer."""
    depth: int = Field(3, ge=0, le=48)
    """The number of layers. An attention head with none only pools the actors."""
    heads: PositiveInt = 4
    """The attention heads in each layer."""
    members: int = Field(1, ge=1, le=64)
    """How many copies train side by side on the same latents. Their logits are averaged."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Further settings, which are handed to a head of your own."""

    @model_validator(mode="after")
    def _check_width(self) -> "HeadSettings":
        if self.kind == "attention" and self.width % self.heads:
            raise ValueError("model.head.width must be a multiple of model.head.heads")
        return self


class ModelSettings(Settings):
    """The networks between the actors and the activity, ``model`` in a config.

    Example:
        >>> ModelSettings(latent=None).head.kind
        'attention'
    """

    latent: LatentSettings | None = LatentSettings()
    """The temporal latent model. With null, the head reads the actors' features."""
    head: HeadSettings = HeadSettings()
    """The classifier."""
    masked: bool = True
    """Tell the model who is missing. Otherwise it sees an actor whose features are all zero."""
