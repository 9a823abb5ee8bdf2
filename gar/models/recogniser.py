"""The whole model: from a batch to actors, to their latents, and to an activity."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn

from gar.core.config import Settings
from gar.core.sport import GENERIC
from gar.latent.interlatent import InterLatent
from gar.latent.observed import zero_missing
from gar.models.features import Actors, Batch, FeatureExtractor, mirrored
from gar.models.heads import HeadSpec, build_head, check_output, differentiable_kernels
from gar.models.order import LabelOrder
from gar.models.reader import Reader
from gar.models.settings import ActorSettings, ModelSettings, ReaderSettings
from gar.perception.detector import CORNERS, has_swapped_corners, is_far_outside


class Classified(NamedTuple):
    """What the M members of a head say."""

    logits: Tensor  # [M, B, C]
    tokens: Tensor | None  # [M, B, N, W], if the head makes any


class Recogniser(nn.Module):
    """InterLatent for group activities (section 5.2), in which each actor is a block of latents.

    ``describer`` makes a batch into actors, ``latent`` encodes them, and the logits of ``heads``
    are averaged. A baseline with no ``latent`` classifies the actors' features themselves.
    All that is for a clip. A ``reader`` is a network of its own, for whole matches.
    """

    def __init__(self, info: "ModelInfo") -> None:
        super().__init__()
        self.info = info
        self.describer = FeatureExtractor(info.actors)

        self.latent: InterLatent | None = None
        latent_dim = self.describer.size
        settings = info.model.latent
        if settings is not None:
            self.latent = settings.build(self.describer.size, self.describer.kinds)
            latent_dim = self.latent.latent_dim
        self.carries_latents = settings is not None and settings.carry

        head = info.model.head
        classes = len(info.labels)
        self.head_spec = HeadSpec(latent_dim, info.actors.frames, info.actors.slots, classes, head)
        self.heads = nn.ModuleList(build_head(self.head_spec) for _ in range(head.members))
        self.token_dim: int | None = getattr(self.heads[0], "token_dim", None)

        self.reader = Reader(info.reader) if info.reader else None

    @property
    def device(self) -> torch.device:
        return self.describer.centre.device

    def set_reader(self, reader: Reader | None) -> None:
        self.reader = reader
        self.info = self.info.model_copy(update={"reader": reader and reader.settings})

    def probabilities(self, batch: Batch) -> Tensor:
        """Return the calibrated probabilities ``[B, C]``."""
        return (self.logits(batch) / self.info.temperature).softmax(-1)

    def logits(self, batch: Batch) -> Tensor:
        """Return ``[B, C]``. The mirror image is averaged in, if the batch can show it."""
        logits = self(self.describer(batch))
        can_flip = self.describer.backbone is None or "flipped_appearance" in batch
        if self.info.mirror is None or not can_flip:
            return logits
        mirrored_logits = self(self.describer({**batch, **mirrored(batch)}))
        return (logits + mirrored_logits[:, self.info.mirror]) / 2

    def forward(self, actors: Actors) -> Tensor:
        """Return the logits ``[B, C]``."""
        z = self.encode(actors)
        logits = self.classify(z, actors).logits.mean(0)

        # Torch's attention gives NaN when everyone is masked, which would spoil a whole val loss.
        is_empty = ~actors.visible.flatten(1).any(1, keepdim=True)
        return logits.masked_fill(is_empty & logits.isnan(), 0)

    def observe(self, actors: Actors) -> tuple[Tensor, Tensor]:
        """Return the features and the mask that the networks are shown."""
        return zero_missing(actors.features, actors.visible), self._mask(actors)

    def _mask(self, actors: Actors) -> Tensor:
        return actors.visible if self.info.model.masked else torch.ones_like(actors.visible)

    def encode(self, actors: Actors) -> Tensor:
        """Return the latents z(1:T), ``[B, T, N, L]``."""
        x, visible = self.observe(actors)
        if self.latent is None:
            return x
        return self.latent.encode(x, visible, actors.kind)

    def classify(self, z: Tensor, actors: Actors) -> Classified:
        """Run every member of the head on the latents ``z`` of ``actors``."""
        visible = self._mask(actors)
        z = zero_missing(z, visible)
        if self.latent is not None and self.carries_latents:
            z, visible = self.latent.carry_forward(z, visible, actors.kind)

        order = None
        if getattr(self.heads[0], "ordered", False) and actors.position is not None:
            order = stable_argsort(actors.position)
            z = take_actors(z, order)
            visible = take_actors(visible, order)

        outputs = [head(z, visible) for head in self.heads]
        name = self.info.model.head.kind
        check_output(name, outputs[0], z, len(self.info.labels), self.token_dim)
        if self.token_dim is None:
            return Classified(torch.stack(outputs), None)

        logits = torch.stack([output[0] for output in outputs])
        tokens = torch.stack([output[1] for output in outputs])
        if order is not None:
            tokens = take_actors(tokens.transpose(0, 1), order.argsort()).transpose(0, 1)
        return Classified(logits, tokens)

    def influence(self, batch: Batch, labels: Tensor) -> Tensor:
        """Return each player's share ``[B, N]`` of the ``sensitivity``."""
        norms = self.sensitivity(batch, labels)[:, : batch["visible"].shape[2]]
        return norms / norms.sum(1, keepdim=True).clamp(min=1e-12)

    def sensitivity(self, batch: Batch, labels: Tensor) -> Tensor:
        """Return ‖∂ log-odds / ∂z‖ of the ``labels [B]`` for every slot, the ball's too."""
        actors = self.describer(batch)
        z = self.encode(actors)
        with torch.inference_mode(False), torch.enable_grad(), differentiable_kernels():
            # Autograd takes no tensor that was made under inference_mode, but it takes a clone.
            z = z.detach().clone().requires_grad_()
            actors = replace(actors, visible=actors.visible.clone())
            logits = self.classify(z, actors).logits.mean(0)
            log_odds = logits.gather(1, labels.clone()[:, None]) - logits.mean(1, keepdim=True)
            (gradient,) = torch.autograd.grad(log_odds.sum(), z)

        return zero_missing(gradient, actors.visible).square().sum((1, 3)).sqrt()


class KnownVideo(Settings):
    """A video of a dataset that a model was made from, or one row of ready-made features."""

    name: str
    """What that dataset called it."""
    split: str | None = None
    """The split that it was in."""
    learned: list[float] = Field(default_factory=list)
    """The times of the clips that the weights have seen. An unknown time counts as 0."""


class ModelInfo(Settings):
    """Everything about a model except its weights."""

    actors: ActorSettings
    """What the model sees of a clip."""
    model: ModelSettings
    """Its architecture."""
    reader: ReaderSettings | None = None
    """That of the network that reads whole matches, if it has one of its own."""

    by_players: bool = False
    """Whether a video's events come from the players alone, even if the sport has a reader."""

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
    arrays: dict[str, list[int]] = Field(default_factory=dict)
    """A clip's shape in each of the user's arrays that it learned from, such as ``poses``."""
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
    sources: dict[str, str] = Field(default_factory=dict)
    """A hash of the code of each head, prior, loss term, dataset or sport of the user's own."""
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


class ClipClassifier(nn.Module):
    """A ``Recogniser`` for any number of steps T and of actors N, as ``Predictor`` and ONNX run it.

    The steps are as far apart as the model's own, and the key frame is step T // 2. Steps beyond
    the model's window are left out, and those that a short clip lacks are missing. With more actors
    than slots, those in the key frame come first, and then those who are seen longest.
    """

    def __init__(self, model: Recogniser) -> None:
        super().__init__()
        self.model = model
        settings = model.info.actors
        is_read = {
            "visible": True,
            "boxes": settings.reads_boxes,
            "aspect": settings.reads_boxes,
            "appearance": model.describer.appearance_size > 0,
            "ball": settings.ball is not None,  # the only one that a caller may leave out
            "scene": settings.has_scene,
        }
        self.input_names = [name for name in is_read if is_read[name]]

    def forward(
        self,
        visible: Tensor,
        boxes: Tensor | None = None,
        aspect: Tensor | None = None,
        appearance: Tensor | None = None,
        ball: Tensor | None = None,
        scene: Tensor | None = None,
    ) -> Tensor:
        return self.classify(self.fitted(visible, boxes, aspect, appearance, ball, scene))

    def fitted(
        self,
        visible: Tensor,
        boxes: Tensor | None = None,
        aspect: Tensor | None = None,
        appearance: Tensor | None = None,
        ball: Tensor | None = None,
        scene: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Return a batch in the model's steps and slots. ``numbers`` counts the actors from 1."""
        settings = self.model.info.actors
        key_frame = settings.frames // 2
        steps = torch.arange(settings.frames, device=visible.device)
        steps = steps + (visible.shape[1] // 2 - key_frame)
        batch = {"visible": _select(visible.bool().float(), 1, steps)}
        batch["numbers"] = torch.ones_like(batch["visible"]).cumsum(2)
        if boxes is not None:
            batch["boxes"] = _select(boxes, 1, steps)
        if appearance is not None:
            batch["appearance"] = _select(appearance, 1, steps)

        # Ready-made features keep their slots. Others are ranked as Tracks.ranking does it.
        if not settings.precomputed:
            seen = batch["visible"]
            claim = seen[:, key_frame] * (settings.frames + 1) + seen.sum(1)
            ranking = stable_argsort(-claim)
            batch = {name: take_actors(values, ranking) for name, values in batch.items()}
        slots = torch.arange(settings.count, device=visible.device)
        batch = {name: _select(values, 2, slots) for name, values in batch.items()}

        batch["visible"] = batch["visible"].bool()
        if aspect is not None:
            batch["aspect"] = aspect
        if ball is not None:
            batch["ball"] = ball
        if scene is not None:
            batch["scene"] = _select(scene, 1, steps)
        return batch

    def classify(self, batch: Batch) -> Tensor:
        """Return the probabilities ``[B, C]``, which are uniform for a clip with nobody in it."""
        anyone = batch["visible"].flatten(1).any(1, keepdim=True)
        uniform = 1 / len(self.model.info.labels)
        return torch.where(anyone, self.model.probabilities(batch), uniform)

    def as_inputs(self, given: Mapping[str, Any]) -> dict[str, Tensor]:
        """Check a caller's arrays for one clip or for a batch, and return those of ``forward``."""
        inputs = {}
        for name in self.input_names:
            values = given.get(name)
            if values is None and name == "ball":
                continue
            if values is None:
                raise ValueError(f"This model needs {name}.")
            if not isinstance(values, Tensor):
                values = np.array(values, np.float32)
            inputs[name] = torch.as_tensor(values, dtype=torch.float32, device=self.model.device)

        shape = list(inputs["visible"].shape)
        if len(shape) not in (2, 3) or shape[-2] == 0:
            raise ValueError(f"visible must be [T, N] or [B, T, N], but its shape is {shape}.")
        size = self.model.describer.appearance_size
        shapes = {"boxes": [*shape, 4], "appearance": [*shape, size], "scene": [*shape[:-1], size]}
        if self.model.info.actors.ball is not None:
            shapes["ball"] = [*shape[:-2], self.model.info.actors.ball.frames, 2]
        for name, values in inputs.items():
            found = list(values.shape)
            if name in shapes and found != shapes[name]:
                raise ValueError(f"{name} must have the shape {shapes[name]}, not {found}.")
        _check_values(inputs, has_gaps=self.model.info.actors.precomputed > 0)

        if len(shape) == 2:
            inputs = {name: values[None] for name, values in inputs.items()}
        if "aspect" in inputs:
            clips = len(inputs["visible"])
            count = inputs["aspect"].numel()
            if count not in (1, clips):
                raise ValueError(f"aspect must be one number or one for each clip, not {count}.")
            inputs["aspect"] = inputs["aspect"].flatten().expand(clips)
        return inputs


def _check_values(inputs: Mapping[str, Tensor], has_gaps: bool) -> None:
    """Refuse numbers that would silently give NaN or nonsense. A missing actor's do not count."""
    visible = inputs["visible"].bool()
    seen = dict(inputs)
    for name in ("boxes", "appearance"):
        if name in inputs:
            seen[name] = inputs[name][visible]
            if not (seen[name].isfinite() | (has_gaps and name == "appearance")).all():
                raise ValueError(f"{name} must be finite wherever visible is not zero.")
    if "scene" in seen and not seen["scene"][visible.any(-1)].isfinite().all():
        raise ValueError("scene must be finite at every step at which anyone is visible.")
    for name in ("boxes", "ball"):
        if name in seen and is_far_outside(seen[name]):
            raise ValueError(
                f"{name} must be in fractions of the image, but some values are far outside 0..1 "
                "and seem to be in pixels. Divide x by the image's width, and y by its height."
            )
    if "boxes" in seen and has_swapped_corners(seen["boxes"]):
        raise ValueError(f"One of the boxes ends before it begins. {CORNERS}")
    if "aspect" in seen and not (seen["aspect"].isfinite() & (seen["aspect"] > 0)).all():
        raise ValueError("aspect must be the image's width over its height, which is above 0.")


def stable_argsort(keys: Tensor) -> Tensor:
    """Return the indices that sort ``keys [B, N]``, with ties in their given order.

    It counts each key's rank, because ONNX has no stable sort.
    """
    index = torch.arange(keys.shape[1], device=keys.device)
    own = keys[:, :, None]
    other = keys[:, None, :]
    wins_tie = (other == own) & (index < index[:, None])
    rank = ((other < own) | wins_tie).sum(-1)
    return rank.argsort()


def take_actors(values: Tensor, order: Tensor) -> Tensor:
    """Pick the actors ``order [B, K]`` out of ``values [B, T, N, ...]``, as ``[B, T, K, ...]``."""
    clips = torch.arange(order.shape[0], device=order.device)[:, None]
    by_actor = values.transpose(1, 2)
    return by_actor[clips, order].transpose(1, 2)


def _select(values: Tensor, dim: int, indices: Tensor) -> Tensor:
    """Pick ``indices`` along ``dim``. An index beyond either end gives zeros."""
    size = values.shape[dim]
    blank_shape = list(values.shape)
    blank_shape[dim] = 1
    with_blank = torch.cat([values, values.new_zeros(blank_shape)], dim)
    exists = (indices >= 0) & (indices < size)
    return with_blank.index_select(dim, torch.where(exists, indices, size))
