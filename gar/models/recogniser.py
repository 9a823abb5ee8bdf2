"""Classifying clips of any size. The ``Predictor`` and the ONNX graph both run this module."""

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
from gar.models.settings import ActorSettings, LatentSettings, ModelSettings
from gar.perception.detector import CORNERS, has_swapped_corners, is_far_outside

# What a saved model says about itself.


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


# The whole model: from actors to latents to an activity.


MIN_INFLUENCE = 1e-12
"""Keeps the shares of a clip with nobody in it at zero."""


class Classified(NamedTuple):
    """What the M members of a recogniser's head say.

    Attributes:
        logits: ``[M, B, C]``.
        tokens: ``[M, B, N, W]``, one for each actor, if the head makes any.
    """

    logits: Tensor
    tokens: Tensor | None


def _build_latent_model(input_dim: int, kinds: int, settings: LatentSettings) -> InterLatent:
    return InterLatent(
        input_dim,
        settings.size,
        hidden_dim=settings.width,
        encoder_depth=settings.depth,
        decoder_depth=settings.depth,
        prior_dim=settings.prior_width,
        bends=settings.bends,
        past=settings.past,
        kinds=kinds,
        isotropic=settings.isotropic,
        leaky_outputs=settings.leaky_outputs,
        weights=settings.weights,
    )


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


class Recogniser(nn.Module):
    """InterLatent for group activities (section 5.2), in which each actor is a block of latents.

    Attributes:
        info: The model's settings and labels.
        describer: The ``FeatureExtractor``. Saved weights call it by this name.
        latent: The ``InterLatent``, or None if the head reads the features themselves.
        heads: The members of the classifier, whose logits are averaged.
        head_spec: What each member was built from.
        token_dim: The size of the token that the head gives each actor, if it gives one.
    """

    def __init__(self, info: ModelInfo) -> None:
        super().__init__()
        self.info = info
        self.describer = FeatureExtractor(info.actors)

        self.latent: InterLatent | None = None
        latent_dim = self.describer.size
        if info.model.latent is not None:
            self.latent = _build_latent_model(latent_dim, self.describer.kinds, info.model.latent)
            latent_dim = self.latent.latent_dim

        head = info.model.head
        classes = len(info.labels)
        self.head_spec = HeadSpec(latent_dim, info.actors.frames, info.actors.slots, classes, head)
        self.heads = nn.ModuleList(build_head(self.head_spec) for _ in range(head.members))
        self.token_dim: int | None = getattr(self.heads[0], "token_dim", None)

    @property
    def device(self) -> torch.device:
        return self.describer.centre.device

    @property
    def carries_latents(self) -> bool:
        """Whether the prior stands in for an actor who has gone missing."""
        settings = self.info.model.latent
        return settings is not None and settings.carry

    def observe(self, actors: Actors) -> tuple[Tensor, Tensor]:
        """Return the features and the mask that the networks are shown."""
        x = zero_missing(actors.features, actors.visible)
        return x, self._known_visibility(actors)

    def encode(self, actors: Actors) -> Tensor:
        """Return the latents z(1:T), ``[B, T, N, L]``. The ball and the scene come last."""
        x, visible = self.observe(actors)
        if self.latent is None:
            return x
        return self.latent.encode(x, visible, actors.kind)

    def classify(self, z: Tensor, actors: Actors) -> Classified:
        """Run every member of the head on the latents ``z`` of ``actors``."""
        visible = self._known_visibility(actors)
        z = zero_missing(z, visible)
        if self.latent is not None and self.carries_latents:
            z, visible = self.latent.carry_forward(z, visible, actors.kind)
        wants_order = getattr(self.heads[0], "ordered", False)
        if not wants_order or actors.position is None:
            return self._run_heads(z, visible)

        order = stable_argsort(actors.position)
        logits, tokens = self._run_heads(take_actors(z, order), take_actors(visible, order))
        if tokens is not None:
            by_clip = tokens.transpose(0, 1)
            tokens = take_actors(by_clip, order.argsort()).transpose(0, 1)
        return Classified(logits, tokens)

    def forward(self, actors: Actors) -> Tensor:
        """Return the logits ``[B, C]``."""
        z = self.encode(actors)
        logits = self.classify(z, actors).logits.mean(0)

        # Torch's attention gives NaN when everyone is masked, which would spoil a whole val loss.
        is_empty = ~actors.visible.flatten(1).any(1, keepdim=True)
        return logits.masked_fill(is_empty & logits.isnan(), 0)

    def logits(self, batch: Batch) -> Tensor:
        """Return the uncalibrated logits ``[B, C]`` of a batch.

        A model that sees only boxes averages each clip with its mirror image, at next to no cost.
        """
        logits = self(self.describer(batch))
        if self.info.mirror is None or self.describer.backbone is not None:
            return logits
        mirrored_batch = {**batch, **mirrored(batch)}
        mirrored_logits = self(self.describer(mirrored_batch))
        return (logits + mirrored_logits[:, self.info.mirror]) / 2

    def probabilities(self, batch: Batch) -> Tensor:
        """Return the calibrated probabilities ``[B, C]`` of a batch."""
        return (self.logits(batch) / self.info.temperature).softmax(-1)

    def influence(self, batch: Batch, labels: Tensor) -> Tensor:
        """Return each player's share ``[B, N]`` of ‖∂ log-odds / ∂z‖ for the ``labels [B]``."""
        actors = self.describer(batch)
        gradient = self._log_odds_gradient(self.encode(actors), actors, labels)
        players = batch["visible"].shape[2]
        gradient = zero_missing(gradient, actors.visible)[:, :, :players]
        norms = gradient.square().sum((1, 3)).sqrt()
        return norms / norms.sum(1, keepdim=True).clamp(min=MIN_INFLUENCE)

    def _log_odds_gradient(self, z: Tensor, actors: Actors, labels: Tensor) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad(), differentiable_kernels():
            # Autograd takes no tensor that was made under inference_mode, but it takes a clone.
            z = z.detach().clone().requires_grad_()
            actors = replace(actors, visible=actors.visible.clone())
            labels = labels.clone()

            logits = self.classify(z, actors).logits.mean(0)
            log_odds = logits.gather(1, labels[:, None]) - logits.mean(1, keepdim=True)
            (gradient,) = torch.autograd.grad(log_odds.sum(), z)
        return gradient

    def _known_visibility(self, actors: Actors) -> Tensor:
        if self.info.model.masked:
            return actors.visible
        return torch.ones_like(actors.visible)

    def _run_heads(self, z: Tensor, visible: Tensor) -> Classified:
        outputs = [head(z, visible) for head in self.heads]
        name = self.info.model.head.kind
        check_output(name, outputs[0], z, len(self.info.labels), self.token_dim)
        if self.token_dim is None:
            return Classified(torch.stack(outputs), None)
        logits, tokens = zip(*outputs, strict=True)
        return Classified(torch.stack(logits), torch.stack(tokens))


def _select(values: Tensor, dim: int, indices: Tensor) -> Tensor:
    """Pick ``indices`` along ``dim``. An index beyond either end gives zeros."""
    size = values.shape[dim]
    blank_shape = list(values.shape)
    blank_shape[dim] = 1
    with_blank = torch.cat([values, values.new_zeros(blank_shape)], dim)
    exists = (indices >= 0) & (indices < size)
    return with_blank.index_select(dim, torch.where(exists, indices, size))


def _around_key_frame(values: Tensor, steps: int) -> Tensor:
    """Crop or pad ``values [B, T, ...]`` to ``steps``, around its key frame."""
    first = values.shape[1] // 2 - steps // 2
    return _select(values, 1, torch.arange(steps, device=values.device) + first)


def _ranking(seen: Tensor) -> Tensor:
    """Rank the actors ``[B, N]`` as ``Tracks.ranking`` does, from ``seen [B, T, N]`` of 0 and 1."""
    steps = seen.shape[1]
    in_key_frame = seen[:, steps // 2]
    claim = in_key_frame * (steps + 1) + seen.sum(1)
    return stable_argsort(-claim)


def _check_values(inputs: Mapping[str, Tensor]) -> None:
    """Refuse numbers that would silently give NaN or nonsense. A missing actor's do not count."""
    visible = inputs["visible"].bool()
    for name in ("boxes", "appearance"):
        if name in inputs and not inputs[name][visible].isfinite().all():
            raise ValueError(f"{name} must be finite wherever visible is not zero.")
    if "scene" in inputs and not inputs["scene"][visible.any(-1)].isfinite().all():
        raise ValueError("scene must be finite at every step at which anyone is visible.")
    if "boxes" in inputs:
        boxes = inputs["boxes"][visible]
        _check_fractions("boxes", boxes)
        if has_swapped_corners(boxes):
            raise ValueError(f"One of the boxes ends before it begins. {CORNERS}")
    if "ball" in inputs:
        _check_fractions("ball", inputs["ball"])


def _check_fractions(name: str, coordinates: Tensor) -> None:
    if is_far_outside(coordinates):
        raise ValueError(
            f"{name} must be in fractions of the image, but some values are far outside 0..1 and "
            "seem to be in pixels. Divide x by the image's width, and y by its height."
        )


def _aspect_of_each(aspect: Tensor, clips: int) -> Tensor:
    """Return ``[clips]`` from one aspect for all the clips, or from one for each."""
    aspect = aspect.flatten()
    if len(aspect) not in (1, clips):
        raise ValueError(f"aspect must be one number or one for each clip, not {len(aspect)}.")
    if not (aspect.isfinite() & (aspect > 0)).all():
        raise ValueError("aspect must be the image's width over its height, which is above 0.")
    return aspect.expand(clips)


class ClipClassifier(nn.Module):
    """A ``Recogniser`` that takes any number of steps T and of actors N.

    The steps are as far apart as the model's own, and the key frame is step T // 2. Steps beyond
    the model's window are left out, and those that a short clip lacks are missing. With more actors
    than slots, those in the key frame come first, and then those who are seen longest.
    """

    def __init__(self, model: Recogniser) -> None:
        super().__init__()
        self.model = model

    @property
    def input_names(self) -> list[str]:
        """The arguments of ``forward`` that this model reads. Only ``ball`` may be left out."""
        names = ["visible"]
        if not self.model.info.actors.precomputed:
            names += ["boxes", "aspect"]
        if self.model.describer.appearance_size:
            names.append("appearance")
        if self.model.info.actors.ball:
            names.append("ball")
        if self.model.info.actors.has_scene:
            names.append("scene")
        return names

    def forward(
        self,
        visible: Tensor,
        boxes: Tensor | None = None,
        aspect: Tensor | None = None,
        appearance: Tensor | None = None,
        ball: Tensor | None = None,
        scene: Tensor | None = None,
    ) -> Tensor:
        """Return the probabilities ``[B, C]``, which are uniform for a clip with nobody in it.

        Arguments:
            visible: ``[B, T, N]``, zero where an actor is missing.
            boxes: ``[B, T, N, 4]``, each x1 y1 x2 y2 in fractions of the image.
            aspect: ``[B]``, the image's width over its height.
            appearance: ``[B, T, N, A]``, the backbone's features or ready-made ones.
            ball: ``[B, K, 2]``, its centre at ``actors.ball.offset_seconds``, NaN out of sight.
            scene: ``[B, T, A]``, the backbone's features of the whole frame.
        """
        settings = self.model.info.actors
        given = {"visible": visible.bool().float(), "boxes": boxes, "appearance": appearance}
        batch = {
            name: _around_key_frame(values, settings.frames)
            for name, values in given.items()
            if values is not None
        }

        # Ready-made features have no boxes to order them by, so they keep their slots.
        if not settings.precomputed:
            ranking = _ranking(batch["visible"])
            batch = {name: take_actors(values, ranking) for name, values in batch.items()}
        slots = torch.arange(settings.count, device=visible.device)
        batch = {name: _select(values, 2, slots) for name, values in batch.items()}

        batch["visible"] = batch["visible"].bool()
        if aspect is not None:
            batch["aspect"] = aspect
        if ball is not None:
            batch["ball"] = ball
        if scene is not None:
            batch["scene"] = _around_key_frame(scene, settings.frames)
        return self.classify(batch)

    def classify(self, batch: Batch) -> Tensor:
        """Return the same for a batch that already has the model's own steps and slots."""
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
        for name, expected in self._expected_shapes(shape).items():
            found = list(inputs[name].shape) if name in inputs else expected
            if found != expected:
                raise ValueError(f"{name} must have the shape {expected}, not {found}.")
        _check_values(inputs)

        if len(shape) == 2:
            inputs = {name: values[None] for name, values in inputs.items()}
        if "aspect" in inputs:
            inputs["aspect"] = _aspect_of_each(inputs["aspect"], len(inputs["visible"]))
        return inputs

    def _expected_shapes(self, visible: list[int]) -> dict[str, list[int]]:
        """Return the shape that each input must have, given the shape of ``visible``."""
        shapes = {
            "boxes": [*visible, 4],
            "appearance": [*visible, self.model.describer.appearance_size],
            "scene": [*visible[:-1], self.model.describer.appearance_size],
        }
        ball = self.model.info.actors.ball
        if ball is not None:
            shapes["ball"] = [*visible[:-2], ball.frames, 2]
        return shapes
