"""What a saved model says about itself."""

from typing import Any

from pydantic import Field, PositiveFloat, model_validator

from gar.core.config import Settings
from gar.features.settings import ActorSettings
from gar.recognition.order import LabelOrder
from gar.recognition.settings import ModelSettings
from gar.sport import GENERIC


class KnownVideo(Settings):
    """A video of a dataset that a model was made from, or one row of ready-made features."""

    name: str
    """What that dataset called it."""
    split: str | None = None
    """The split that it was in."""
    learned: list[float] = Field(default_factory=list)
    """The times of the clips that the weights have seen. An unknown time counts as 0."""


class ModelInfo(Settings):
    """Everything about a model except its weights.

    Example:
        >>> info = ModelInfo(actors=ActorSettings(), model=ModelSettings(), labels=["walk", "run"])
        >>> info.sport, info.temperature
        ('generic', 1.0)
    """

    actors: ActorSettings
    """What the model sees of a clip."""
    model: ModelSettings
    """Its architecture."""
    labels: list[str]
    """The activities, in the order of its outputs."""
    sport: str = GENERIC.name
    """The name of the sport whose rules apply to its events."""
    mirror: list[int] | None = None
    """What each label becomes in a flipped image, if the model was trained with flips."""
    temperature: PositiveFloat = 1.0
    """The logits are divided by this, which calibrates the probabilities."""
    order: LabelOrder | None = None
    """The order and the rhythm of a rally, by which a video is decoded into events."""
    context_order: LabelOrder | None = None
    """The order of the labels in a sport with no rallies. Only ``gar test --context`` uses it."""
    data: dict[str, Any] = Field(default_factory=dict)
    """The config's ``data`` section, so that testing needs no config."""
    trained_on: list[str] = Field(default_factory=list)
    """The names of the videos that the weights have seen."""
    videos: dict[str, KnownVideo] = Field(default_factory=dict)
    """The videos of every split by the hash of their content, but not a published dataset's."""
    annotations: list[str] | None = None
    """The kinds of annotation that the weights have learned from, if that was recorded."""
    warnings: list[str] = Field(default_factory=list)
    """What was amiss with the training data. Every test of the model repeats it."""
    plugins: dict[str, str] = Field(default_factory=dict)
    """The names of the user's own ``detector`` and ``tracker``, if training used them."""
    simulated: bool = False
    """Whether the training data was simulated."""

    @property
    def trained_on_by_name(self) -> set[str]:
        """Those of ``trained_on`` of which only the name is known."""
        return set(self.trained_on) - {each.name for each in self.videos.values() if each.learned}

    @model_validator(mode="after")
    def _check_mirror(self) -> "ModelInfo":
        every_label = list(range(len(self.labels)))
        if self.mirror is not None and sorted(self.mirror) != every_label:
            raise ValueError("the mirrored labels do not match the labels")
        return self
