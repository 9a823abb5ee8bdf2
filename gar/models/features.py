"""From a batch of boxes and images to actors, the one type that latent models read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gar.models.backbone import Backbone
from gar.models.ball import BALL_SIZE, describe_ball, mirror_ball
from gar.models.geometry import (
    GEOMETRY_SIZE,
    MOTION_SIZE,
    describe_geometry,
    describe_motion,
    mirror_boxes,
)
from gar.models.settings import ActorSettings, BallSettings
from gar.perception.tracks import Tracks

# The batch that a model reads, in training and in prediction alike.
#
# | key | shape | holds |
# |---|---|---|
# | ``visible`` | ``[B, T, N]`` | false where an actor is missing |
# | ``boxes`` | ``[B, T, N, 4]`` | x1 y1 x2 y2, in fractions of the image |
# | ``aspect`` | ``[B]`` | the image's width over its height |
# | ``appearance`` | ``[B, T, N, A]`` | the backbone's features, or ready-made ones |
# | ``scene`` | ``[B, T, A]`` | the backbone's features of the whole frame |
# | ``pixels`` | ``[B, S, ..., H, W, 3]`` | in place of those two, for fine-tuning |
# | ``steps`` | ``[B, S]`` | the steps that ``pixels`` shows, if it does not show all T |
# | ``ball`` | ``[B, K, 2]`` | the ball's centre in fractions of the image, NaN out of sight |
# | ``actions`` | ``[B, N]`` | each actor's annotated action |
# | ``label`` | ``[B]`` | the index of the clip's activity |
#
# Only ``visible`` is always there. The ball's K times are ``actors.ball.offset_seconds``. Without
# ``ball`` it is missing throughout, and a model that has no ``actors.ball`` ignores it.


Sample = dict[str, np.ndarray]
"""One clip: the same keys, without the first dimension."""

Batch = Mapping[str, Tensor]


def sample_of(tracks: Tracks, aspect: float) -> Sample:
    """Return the sample of a clip with these boxes."""
    return {
        "boxes": tracks.boxes,
        "visible": tracks.visible,
        "actions": tracks.actions,
        "aspect": np.array(aspect, np.float32),
    }


def mirrored(batch: Batch) -> dict[str, Tensor]:
    """Return the batch's boxes and its ball, if it has one, as they are in the flipped image."""
    flipped = {"boxes": mirror_boxes(batch["boxes"])}
    if "ball" in batch:
        flipped["ball"] = mirror_ball(batch["ball"])
    return flipped


def collate(samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Stack samples into a batch, which shares no memory with them."""
    batch = {}
    for name in samples[0]:
        stacked = np.array([sample[name] for sample in samples])
        batch[name] = torch.from_numpy(stacked)
    return batch


PLAYER = 0
BALL = 1
SCENE = 2
"""The kinds of actor, as ``InterLatent`` counts them."""

APPEARANCE_VARIANCE = 64
"""The appearance features share this much variance, so that they do not drown the geometry."""

STD_FLOOR = 0.1
"""This share of the mean standard deviation is added to each, so no quiet feature is blown up."""

MIN_STD = 1e-12
"""Keeps the scale finite when no feature varies at all."""


@dataclass
class Actors:
    """The actors of a batch of clips.

    Attributes:
        features: ``[B, T, N, D]``. What a missing actor's features hold has no effect.
        visible: ``[B, T, N]``, false where an actor is missing.
        position: ``[B, N]``, each actor's mean distance from the image's left edge. It is infinite
            for an actor who is never seen, and None for features that come without boxes.
        kind: ``[N]``, ``PLAYER``, ``BALL`` or ``SCENE``. With None, all are players. The ball and
            the scene have the last slots, and infinite positions that keep them last in any order.
    """

    features: Tensor
    visible: Tensor
    position: Tensor | None = None
    kind: Tensor | None = None


def _mean_position(boxes: Tensor, visible: Tensor) -> Tensor:
    centres = (boxes[..., 0] + boxes[..., 2]) / 2
    total = torch.where(visible, centres, 0).sum(1)
    steps_seen = visible.sum(1)
    return torch.where(steps_seen > 0, total / steps_seen.clamp(min=1), torch.inf)


def _with_slot(actors: Actors, features: Tensor, visible: Tensor, kind: int) -> Actors:
    """Add a slot for one more actor, with ``features [B, T, D]`` and ``visible [B, T]``."""
    assert actors.position is not None
    # The kinds stay on the CPU, where checking them does not wait for a GPU.
    kinds = actors.kind
    if kinds is None:
        kinds = torch.tensor([PLAYER] * actors.visible.shape[2])
    return Actors(
        torch.cat([actors.features, features[:, :, None]], dim=2),
        torch.cat([actors.visible, visible[:, :, None]], dim=2),
        pad(actors.position, (0, 1), value=torch.inf),
        pad(kinds, (0, 1), value=kind),
    )


def _standardise(samples: list[Tensor], centre: Tensor, scale: Tensor) -> None:
    """Set ``centre [A]`` and ``scale [A]`` from features that are each ``[P, A]``."""
    features = torch.cat(samples).float()
    if len(features) < 2:
        return
    features = torch.where(features.isnan(), features.nanmean(0).nan_to_num(), features)
    std = features.std(0)
    std = std + STD_FLOOR * std.mean()
    variance_each = min(1, APPEARANCE_VARIANCE / len(scale))
    centre.copy_(features.mean(0))
    scale.copy_(variance_each**0.5 / std.clamp(min=MIN_STD))


class FeatureExtractor(nn.Module):
    """Describes each actor by its geometry, its motion and its standardised appearance.

    The ball's features come after those. They are zero for a player, as a player's are for it. The
    scene has an appearance and nothing else.

    Attributes:
        backbone: The image network, if the settings have one.
        appearance_size: A, the features from the backbone or the ready-made ones. It may be zero.
        size: D, all the features of an actor.
        kinds: How many kinds of actor there are.
        centre: What is subtracted from the appearance, ``[A]``.
        scale: What it is then multiplied by, ``[A]``. A scene has its own ``scene_centre`` and
            ``scene_scale``.
    """

    centre: Tensor
    scale: Tensor
    scene_centre: Tensor
    scene_scale: Tensor

    def __init__(self, settings: ActorSettings) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = Backbone(settings.backbone) if settings.backbone else None
        self.appearance_size = self.backbone.size if self.backbone else settings.precomputed

        geometry_size = GEOMETRY_SIZE if settings.geometry else 0
        motion_size = MOTION_SIZE if settings.motion else 0
        ball_size = BALL_SIZE if settings.ball else 0
        self.size = geometry_size + motion_size + self.appearance_size + ball_size
        self.register_buffer("centre", torch.zeros(self.appearance_size))
        self.register_buffer("scale", torch.ones(self.appearance_size))

        self.kinds = BALL + 1 if settings.ball else PLAYER + 1
        if settings.has_scene:
            self.kinds = SCENE + 1
            self.register_buffer("scene_centre", torch.zeros(self.appearance_size))
            self.register_buffer("scene_scale", torch.ones(self.appearance_size))

    def standardise_by(self, batches: Iterable[Batch]) -> None:
        """Set ``centre`` and ``scale`` from the appearance of the visible actors in ``batches``."""
        if not self.appearance_size:
            return
        players = []
        scenes = []
        for batch in batches:
            players.append(batch["appearance"][batch["visible"]])
            if self.settings.has_scene:
                scenes.append(batch["scene"][batch["visible"].any(-1)])

        _standardise(players, self.centre, self.scale)
        if scenes:
            _standardise(scenes, self.scene_centre, self.scene_scale)

    def embed_pixels(self, batch: Batch) -> Batch:
        """Return the batch with its ``pixels``, if it has any, turned into ``appearance``."""
        if self.backbone is None or "pixels" not in batch:
            return batch
        embedded = dict(batch)
        pixels = embedded.pop("pixels")
        steps = embedded.pop("steps", None)
        boxes = batch["boxes"]
        visible = batch["visible"]
        if steps is None:
            return embedded | self.backbone.by_key(self.backbone(pixels, boxes, visible))

        shown = (torch.arange(len(steps), device=steps.device)[:, None], steps)
        described = self.backbone(pixels, boxes[shown], visible[shown])
        features = described.new_zeros(*visible.shape[:2], *described.shape[2:])
        return embedded | self.backbone.by_key(features.index_put(shown, described))

    def forward(self, batch: Batch) -> Actors:
        """Describe the actors of a batch, whose keys ``gar.models.features`` lists."""
        batch = self.embed_pixels(batch)
        actors = self._players(batch)
        if self.settings.ball is not None:
            actors = self._with_ball(actors, batch, self.settings.ball)
        if self.settings.has_scene:
            actors = self._with_scene(actors, batch)
        return actors

    def _players(self, batch: Batch) -> Actors:
        visible = batch["visible"]
        parts = []
        if self.settings.geometry:
            parts.append(describe_geometry(batch["boxes"], visible, batch["aspect"]))
        if self.settings.motion:
            times = batch["boxes"].new_tensor(self.settings.offset_seconds.tolist())
            parts.append(describe_motion(batch["boxes"], visible, batch["aspect"], times))
        if self.appearance_size:
            appearance = batch["appearance"].to(self.centre.dtype)
            if self.settings.precomputed:
                appearance = torch.where(appearance.isnan(), self.centre, appearance)
            parts.append((appearance - self.centre) * self.scale)

        position = _mean_position(batch["boxes"], visible) if "boxes" in batch else None
        return Actors(torch.cat(parts, dim=-1), visible, position)

    def _with_ball(self, players: Actors, batch: Batch, settings: BallSettings) -> Actors:
        """Return the players, followed by one more slot that holds the ball."""
        boxes = batch["boxes"]
        path = batch.get("ball")
        if path is None:
            path = boxes.new_full((boxes.shape[0], settings.frames, 2), torch.nan)
        path_times = boxes.new_tensor(settings.offset_seconds.tolist())
        step_times = boxes.new_tensor(self.settings.offset_seconds.tolist())
        ball = describe_ball(
            path.to(boxes.dtype), path_times, step_times, boxes, players.visible, batch["aspect"]
        )

        players = replace(players, features=pad(players.features, (0, BALL_SIZE)))
        ball_features = pad(ball.features, (self.size - BALL_SIZE, 0))
        return _with_slot(players, ball_features, ball.visible, BALL)

    def _with_scene(self, actors: Actors, batch: Batch) -> Actors:
        """Return the actors, followed by one more slot that holds the scene."""
        appearance = batch["scene"].to(self.centre.dtype)
        appearance = (appearance - self.scene_centre) * self.scene_scale
        after = BALL_SIZE if self.settings.ball else 0
        before = self.size - self.appearance_size - after
        features = pad(appearance, (before, after))
        return _with_slot(actors, features, batch["visible"].any(-1), SCENE)
