"""From a batch of boxes and images to actors, the one type that latent models read.

A batch is the same in training and in prediction:

| key | shape | holds |
|---|---|---|
| ``visible`` | ``[B, T, N]`` | false where an actor is missing |
| ``boxes`` | ``[B, T, N, 4]`` | x1 y1 x2 y2, in fractions of the image |
| ``aspect`` | ``[B]`` | the image's width over its height |
| ``appearance`` | ``[B, T, N, A]`` | the backbone's features, or ready-made ones |
| ``scene`` | ``[B, T, A]`` | the backbone's features of the whole frame |
| ``pixels`` | ``[B, S, ..., H, W, 3]`` | in place of those two, for fine-tuning |
| ``steps`` | ``[B, S]`` | the steps that ``pixels`` shows, if it does not show all T |
| ``ball`` | ``[B, K, 2]`` | the ball's centre in fractions of the image, NaN out of sight |
| ``hides_ball``, ``hides_scene`` | ``[B, T]`` | true where that actor is to be missing |
| ``flipped_appearance``, ``flipped_scene`` | as above | the features of the mirror image |
| ``actions`` | ``[B, N]`` | each actor's annotated action |
| ``label`` | ``[B]`` | the index of the clip's activity |

Only ``visible`` is always there. The ball's K times are ``actors.ball.offset_seconds``. Without
``ball`` it is missing throughout, and a model that has no ``actors.ball`` ignores it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gar.models.backbone import Backbone
from gar.models.ball import BALL_SIZE, describe_ball
from gar.models.geometry import (
    GEOMETRY_SIZE,
    MOTION_SIZE,
    describe_geometry,
    describe_motion,
    mirror_boxes,
)
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks

Batch = Mapping[str, Tensor]
Sample = dict[str, np.ndarray]  # one clip: the same keys, without the first dimension

# The kinds of actor, as InterLatent counts them.
PLAYER = 0
BALL = 1
SCENE = 2

APPEARANCE_VARIANCE = 64  # these features share so much, so that they do not drown the geometry
STD_FLOOR = 0.1  # this share of the mean deviation is added to each, so none is blown up


@dataclass
class Actors:
    """The actors of a batch of clips. The ball and the scene have the last slots."""

    features: Tensor  # [B, T, N, D]; what a missing actor's hold has no effect
    visible: Tensor  # [B, T, N]
    position: Tensor | None = None  # [B, N], the mean x; infinite for all but players who are seen
    kind: Tensor | None = None  # [N]; with None, all are players

    def with_slot(self, features: Tensor, visible: Tensor, kind: int) -> "Actors":
        """Add one more actor, with ``features [B, T, D]`` and ``visible [B, T]``."""
        assert self.position is not None
        kinds = self.kind
        if kinds is None:  # they stay on the CPU, where checking them does not wait for a GPU
            kinds = torch.tensor([PLAYER] * self.visible.shape[2])
        return Actors(
            torch.cat([self.features, features[:, :, None]], dim=2),
            torch.cat([self.visible, visible[:, :, None]], dim=2),
            pad(self.position, (0, 1), value=torch.inf),
            pad(kinds, (0, 1), value=kind),
        )


class FeatureExtractor(nn.Module):
    """Gives each actor ``size`` features: geometry, motion, standardised appearance and flight.

    A player has the first three, the scene has an appearance, and the ball has its flight. What an
    actor does not have is zero.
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

    def forward(self, batch: Batch) -> Actors:
        settings = self.settings
        batch = self.embed_pixels(batch)
        visible = batch["visible"]
        actors = self._players(batch)

        if settings.ball is not None:
            boxes = batch["boxes"]
            path = batch.get("ball")
            if path is None:
                path = boxes.new_full((boxes.shape[0], settings.ball.frames, 2), torch.nan)
            path_times = boxes.new_tensor(settings.ball.offset_seconds.tolist())
            step_times = boxes.new_tensor(settings.offset_seconds.tolist())
            flight, is_there = describe_ball(
                path.to(boxes.dtype), path_times, step_times, boxes, visible, batch["aspect"]
            )
            if "hides_ball" in batch:
                is_there = is_there & ~batch["hides_ball"]
            actors.features = pad(actors.features, (0, BALL_SIZE))
            actors = actors.with_slot(pad(flight, (self.size - BALL_SIZE, 0)), is_there, BALL)

        if settings.has_scene:
            scene = (batch["scene"].to(self.centre.dtype) - self.scene_centre) * self.scene_scale
            after = BALL_SIZE if settings.ball else 0
            before = self.size - self.appearance_size - after
            is_there = visible.any(-1)
            if "hides_scene" in batch:
                is_there = is_there & ~batch["hides_scene"]
            actors = actors.with_slot(pad(scene, (before, after)), is_there, SCENE)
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
        players = Actors(torch.cat(parts, dim=-1), visible)

        if "boxes" in batch:
            centres = (batch["boxes"][..., 0] + batch["boxes"][..., 2]) / 2
            steps_seen = visible.sum(1)
            mean_x = torch.where(visible, centres, 0).sum(1) / steps_seen.clamp(min=1)
            players.position = torch.where(steps_seen > 0, mean_x, torch.inf)
        return players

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

        _standardise(torch.cat(players).float(), self.centre, self.scale)
        if scenes:
            _standardise(torch.cat(scenes).float(), self.scene_centre, self.scene_scale)


def _standardise(features: Tensor, centre: Tensor, scale: Tensor) -> None:
    """Set ``centre [A]`` and ``scale [A]`` from ``features [P, A]``, in which NaN is unknown."""
    if len(features) < 2:
        return
    features = torch.where(features.isnan(), features.nanmean(0).nan_to_num(), features)
    std = features.std(0)
    std = std + STD_FLOOR * std.mean()
    variance_each = min(1, APPEARANCE_VARIANCE / len(scale))
    centre.copy_(features.mean(0))
    scale.copy_(variance_each**0.5 / std.clamp(min=1e-12))


def interpolated(features: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Fill the holes in ``features [T, N, D]`` of visible actors from their own other steps.

    A feature that an actor never has stays NaN, for which the model takes its mean in training.
    """
    is_known = np.isfinite(features)
    if is_known[visible].all():
        return features

    count = len(features)
    steps = np.arange(count)[:, None, None]
    before = np.maximum.accumulate(np.where(is_known, steps, -1))
    after = np.minimum.accumulate(np.where(is_known, steps, count)[::-1])[::-1]
    before = np.where(before < 0, after, before).clip(max=count - 1)
    after = np.where(after == count, before, after)

    known = np.where(is_known, features, np.nan)
    start = np.take_along_axis(known, before, axis=0)
    end = np.take_along_axis(known, after, axis=0)
    share = (steps - before) / (after - before).clip(min=1)
    return (start + share * (end - start)).astype(features.dtype)


def sample_of(tracks: Tracks, aspect: float) -> Sample:
    return {
        "boxes": tracks.boxes,
        "visible": tracks.visible,
        "actions": tracks.actions,
        "aspect": np.array(aspect, np.float32),
    }


def collate(samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Stack samples into a batch, which shares no memory with them."""
    batch = {}
    for name in samples[0]:
        batch[name] = torch.from_numpy(np.array([sample[name] for sample in samples]))
    return batch


def mirrored(batch: Batch) -> dict[str, Tensor]:
    """Return the boxes, the ball and any flipped features, as the flipped image has them."""
    flipped = {"boxes": mirror_boxes(batch["boxes"])}
    for name in ("appearance", "scene"):
        if f"flipped_{name}" in batch:
            flipped[name] = batch[f"flipped_{name}"]
    if "ball" in batch:
        x, y = batch["ball"].unbind(-1)
        flipped["ball"] = torch.stack([1 - x, y], dim=-1)
    return flipped
