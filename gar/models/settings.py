"""What a model sees and how it is built. These settings travel with a saved model.

The baselines are other settings of the same parts. Reading a config needs no torch, so nothing
here may import it.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from gar.core import limits
from gar.core.config import Settings
from gar.core.errors import bad_input
from gar.core.registry import HEADS, PRIORS
from gar.latent.settings import LossWeights
from gar.perception.settings import DetectorSettings

if TYPE_CHECKING:
    from gar.latent.interlatent import InterLatent


class BackboneSettings(Settings):
    """The image network that describes each actor, ``actors.backbone`` in a config."""

    name: str = "resnet18.tv_in1k"
    """Any timm model that gives feature maps. These are torchvision's weights, which the default
    ``backbone_lr`` suits. The larger weights of ``resnet18.a1_in1k`` need ten times that rate."""
    weights: str = "pretrained"
    """``pretrained``, ``random``, or a folder that holds the model's ``model.safetensors``."""
    mode: Literal["roi", "crop"] = "roi"
    """``roi`` runs the backbone on the whole frame and pools its map over each actor's box.
    ``crop`` runs it on each actor's own crop."""
    size: tuple[PositiveInt, PositiveInt] = (720, 1280)
    """The height and the width of what the backbone sees: the frame, or a crop."""
    stage: int = -1
    """Which of the backbone's feature maps is used. The last is -1."""
    grid: tuple[PositiveInt, PositiveInt] = (2, 1)
    """The rows and the columns that an actor's features are pooled to."""
    channels: PositiveInt | None = None
    """The channels that a learned projection keeps in each cell of the grid. With null, there is
    no projection."""
    scene: bool = False
    """Make the whole frame an actor too, in a slot of its own. It is pooled to the same grid, and
    is missing at a step with nobody in it."""
    finetune: bool = False
    """Train the backbone together with the classifier."""
    train_norms: bool = False
    """While fine-tuning, let batch normalisation take its statistics from each micro-batch. Phase
    2 then starts from other features than phase 1 has learned, and the result depends on how a
    batch is split, so no preset does it. Otherwise the pretrained statistics stay."""


class BallSettings(Settings):
    """How much of the ball's path the model sees, ``actors.ball`` in a config."""

    frames: int = Field(31, ge=1, le=1000)
    """The points of the path, K. The key frame is point K // 2."""
    fps: float = Field(25.0, gt=0, le=1000)
    """The points in a second. Footage of any frame rate is sampled at these times, which must be
    at least 10."""

    @property
    def offset_seconds(self) -> np.ndarray:
        """Each point's distance from the key frame, ``[K]``, in seconds."""
        return (np.arange(self.frames) - self.frames // 2) / self.fps


class ActorSettings(Settings):
    """What the model sees of a clip, ``actors`` in a config."""

    count: int = Field(12, ge=1, le=limits.ACTORS_PER_FRAME)
    """The slots for actors, N. In a clip with fewer actors, the spare slots are missing."""
    frames: int = Field(10, ge=1, le=1000)
    """The steps in a clip, T. The key frame, to which the label belongs, is step T // 2."""
    stride: PositiveInt = 1
    """The frames from one step to the next."""
    fps: PositiveFloat = 25.0
    """The frame rate at which ``stride`` is counted. Other footage is sampled at the same times."""
    geometry: bool = True
    """Describe each actor by the place and the shape of its box."""
    motion: bool = False
    """Describe each actor by the velocity of its box too."""
    backbone: BackboneSettings | None = None
    """The image network that describes each actor's appearance. With null, there is none."""
    precomputed: int = Field(0, ge=0)
    """The size of an actor's ready-made features. gar fills it in from the dataset."""
    ball: BallSettings | None = None
    """Makes the ball an actor, in a slot of its own beside the ``count`` others. With null, the
    model sees no ball. Write ``{}`` for the defaults."""
    detector: DetectorSettings = DetectorSettings()
    """How people are found where no boxes are given."""

    @model_validator(mode="after")
    def _check(self) -> "ActorSettings":
        if self.backbone and max(self.backbone.size) > limits.IMAGE_SIDE:
            limit = f"{limits.IMAGE_SIDE} pixels a side"
            raise ValueError(f"actors.backbone.size is over the limit of {limit}")
        return self

    @property
    def reads_boxes(self) -> bool:
        """Only a model of ready-made features can do without them."""
        return not self.precomputed or self.geometry or self.motion or self.ball is not None

    @property
    def has_scene(self) -> bool:
        return self.backbone is not None and self.backbone.scene

    @property
    def slots(self) -> int:
        """The slots that the networks see: those of ``count``, then the ball's and the scene's."""
        return self.count + (self.ball is not None) + self.has_scene

    @property
    def offsets(self) -> np.ndarray:
        """Each step's distance from the key frame, ``[T]``, in frames."""
        return (np.arange(self.frames) - self.frames // 2) * self.stride

    @property
    def offset_seconds(self) -> np.ndarray:
        return self.offsets / self.fps

    @property
    def step_seconds(self) -> float:
        return self.stride / self.fps


class LatentSettings(Settings):
    """The ``InterLatent`` of a recogniser, ``model.latent`` in a config."""

    size: int = Field(32, ge=1, le=1024)
    """The latent components of one actor, L."""
    width: int = Field(128, ge=1, le=8192)
    """The units in each hidden layer of the encoder and of the decoder."""
    depth: int = Field(1, ge=0, le=16)
    """The hidden layers of the encoder, and of the decoder."""
    prior: str | None = None
    """The name of a prior that you have registered. With null, it is the paper's."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings that are handed to a prior of your own."""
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

    def build(self, input_dim: int, kinds: int) -> "InterLatent":
        from gar.latent.interlatent import InterLatent
        from gar.latent.priors import Prior, PriorSpec

        prior = None
        if self.prior is not None:
            prior = PRIORS[self.prior](PriorSpec(self.size, kinds, self.options))
            if not isinstance(prior, Prior):
                cause = f"a {type(prior).__name__} is not a prior"
                raise bad_input(f"prior '{self.prior}'", cause, "Derive it from gar.Prior.")

        return InterLatent(
            input_dim,
            self.size,
            hidden_dim=self.width,
            encoder_depth=self.depth,
            decoder_depth=self.depth,
            prior_dim=self.prior_width,
            bends=self.bends,
            past=self.past,
            kinds=kinds,
            isotropic=self.isotropic,
            leaky_outputs=self.leaky_outputs,
            weights=self.weights,
            prior=prior,
        )


class HeadSettings(Settings):
    """The classifier that reads the latents, ``model.head`` in a config."""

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
    """The networks between the actors and the activity, ``model`` in a config."""

    latent: LatentSettings | None = LatentSettings()
    """The temporal latent model. With null, the head reads the actors' features."""
    head: HeadSettings = HeadSettings()
    """The classifier."""
    masked: bool = True
    """Tell the model who is missing. Otherwise it sees an actor whose features are all zero."""

    def check_registered(self, source: Path | str) -> None:
        HEADS.check(self.head.kind, source, "model.head.kind")
        if self.latent is not None and self.latent.prior is not None:
            PRIORS.check(self.latent.prior, source, "model.latent.prior")

    def sources(self) -> dict[str, str]:
        """Return a hash of the code of each part that is a user's own."""
        prior = self.latent.prior if self.latent else None
        return HEADS.sources(self.head.kind) | PRIORS.sources(prior)


class ReaderSettings(Settings):
    """The network that reads a whole match, ``reader.model`` in a config."""

    latent: LatentSettings | None = LatentSettings(size=24, width=64, prior_width=4, bends=0)
    """Its temporal latent model. With null, it reads the actors' features."""

    backbone: BackboneSettings | None = None
    """An image network, which is not fine-tuned, that also describes each person wherever there
    are frames. With null, the reader sees only boxes and the ball."""

    noise: bool = True
    """Also read the prior's estimate of each latent's noise, which is large at a touch."""

    width: int = Field(128, ge=2, le=8192, multiple_of=2)
    """The units of a step. Each person has half as many."""

    dilations: tuple[PositiveInt, ...] = (1, 2, 4, 8, 16, 32, 1, 3, 9)
    """How many steps away each convolution over time looks. A step is a tenth of a second."""

    @model_validator(mode="after")
    def _check_prior(self) -> "ReaderSettings":
        if self.latent is not None and self.latent.prior is not None:
            raise ValueError("a prior of your own goes under model.latent, and not under reader")
        return self
