"""Features of the actors' boxes: where they stand, how they are shaped and how they move.

A box is ``(x1, y1, x2, y2)`` in fractions of the image, and a missing actor's may hold anything. A
stance is the same box as ``(x, y, width, height)``, where ``(x, y)`` is the point between the feet.
``aspect [B]`` is each clip's image width over its height.

Saved models depend on every number here, and on the order of the features. This module is exported
to ONNX with the model, so no control flow may depend on a tensor's values.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MIN_SIZE = 1e-3  # image heights; keeps the logarithm of an empty box's size finite
ARM_REACH = 0.3  # body heights; the radius of the small neighbourhood
BODY_REACH = 1.0  # body heights; the radius of the large neighbourhood
RANK_SHARPNESS = 4  # per body height; how quickly "beside" turns into "to the right of"


class Scaling(NamedTuple):
    """Brings a feature to about unit size, as ``(value + offset) * scale + shift``."""

    offset: float = 0
    scale: float = 1
    shift: float = 0


FEATURE_SCALING = {
    # Relative to the frame's visible actors, in units of their mean height.
    "across": Scaling(scale=0.5),
    "down": Scaling(scale=2),
    "top": Scaling(scale=2),
    "log_height": Scaling(scale=4),
    "log_width": Scaling(offset=0.7, scale=3),
    "log_aspect": Scaling(offset=0.7, scale=3),
    "across_standardised": Scaling(),
    "down_standardised": Scaling(),
    "excess_height": Scaling(scale=5),
    "excess_width": Scaling(scale=3),
    "rank_across": Scaling(scale=2),
    # In the image. Only these three change when the camera pans or zooms.
    "image_x": Scaling(scale=2),
    "image_y": Scaling(scale=5, shift=-0.5),
    "image_log_height": Scaling(offset=1.8, scale=3),
    # Compared with the neighbours within an arm's reach.
    "arm_crowding": Scaling(scale=1.55, shift=-1),
    "arm_across": Scaling(scale=2 / ARM_REACH),
    "arm_top": Scaling(scale=5),
    "arm_log_height": Scaling(scale=5),
    # Compared with the neighbours within a body's length.
    "body_crowding": Scaling(scale=0.5, shift=-1),
    "body_across": Scaling(scale=2 / BODY_REACH),
    "body_top": Scaling(scale=5),
    "body_log_height": Scaling(scale=5),
    # Fourier features, which let a small network resolve fine spacing.
    "sin_across": Scaling(),
    "sin_2_across": Scaling(),
    "sin_4_across": Scaling(),
    "sin_6_top": Scaling(),
    "cos_across": Scaling(),
    "cos_2_across": Scaling(),
    "cos_4_across": Scaling(),
    "cos_6_top": Scaling(),
}
GEOMETRY_SIZE = len(FEATURE_SCALING)
MOTION_SIZE = 6


def describe_geometry(boxes: Tensor, visible: Tensor, aspect: Tensor) -> Tensor:
    """Map ``boxes [B, ..., N, 4]`` to the features above, which are zero for a missing actor."""
    layout = Layout(boxes, visible, aspect)
    mean = layout.mean
    across = layout.across
    down = layout.down
    log_height = layout.log_height
    log_width = (layout.width / layout.body_height).log()

    # Perspective makes people look taller the lower their feet are. What a regression on the feet
    # leaves unexplained is a jump or a reach. Here and below, what is added to a denominator lets
    # a feature fade to zero where there is little to measure it by.
    down_variance = mean(down.square())
    perspective = mean(down * log_height) / (down_variance + 0.02)

    # A smooth rank, from about -1 for the leftmost actor to about 1 for the rightmost.
    is_right_of = torch.tanh(RANK_SHARPNESS * _differences(across))
    rank = (is_right_of * mean.weight[..., None, :]).sum(-1) / mean.total

    features = {
        "across": across,
        "down": down,
        "top": layout.top,
        "log_height": log_height,
        "log_width": log_width,
        "log_aspect": log_width - log_height,
        "across_standardised": across / layout.spread,
        "down_standardised": down / (down_variance + 0.01).sqrt(),
        "excess_height": log_height - down * perspective,
        "excess_width": log_width - mean(log_width),
        "rank_across": rank,
        "image_x": layout.x,
        "image_y": layout.y,
        "image_log_height": layout.height.log(),
        **_neighbour_features(layout),
    }
    phases = {
        "across": across,
        "2_across": 2 * across,
        "4_across": 4 * across,
        "6_top": 6 * layout.top,
    }
    for name, phase in phases.items():
        features[f"sin_{name}"] = phase.sin()
        features[f"cos_{name}"] = phase.cos()

    stacked = torch.stack([features[name] for name in FEATURE_SCALING], dim=-1)
    offset, scale, shift = stacked.new_tensor(list(FEATURE_SCALING.values())).T.contiguous()
    return ((stacked + offset) * scale + shift) * mean.weight[..., None]


def _neighbour_features(layout: "Layout") -> dict[str, Tensor]:
    """Measure how crowded it is round each actor, and how the actor differs from those there."""
    weight = layout.mean.weight
    itself = torch.eye(weight.shape[-1], dtype=weight.dtype, device=weight.device)
    is_neighbour = weight[..., None, :] * (1 - itself)
    differences = {
        "across": _differences(layout.across),
        "top": _differences(layout.top),
        "log_height": _differences(layout.log_height),
    }
    squared_distance = differences["across"].square() + _differences(layout.down).square()

    features = {}
    for neighbourhood, reach in {"arm": ARM_REACH, "body": BODY_REACH}.items():
        log_closeness = -squared_distance / (2 * reach**2)
        closeness = log_closeness.clamp(min=-30).exp() * is_neighbour  # so that none underflows
        crowding = closeness.sum(-1)
        features[f"{neighbourhood}_crowding"] = crowding
        for name, difference in differences.items():
            total = (closeness * difference).sum(-1)
            features[f"{neighbourhood}_{name}"] = total / (crowding + 0.2)
    return features


def _differences(values: Tensor) -> Tensor:
    """From ``[..., N]`` to ``[..., N, N]``, where entry (i, j) is value i minus value j."""
    return values[..., :, None] - values[..., None, :]


def describe_motion(boxes: Tensor, visible: Tensor, aspect: Tensor, times: Tensor) -> Tensor:
    """Map ``boxes [B, T, N, 4]`` at ``times [T]``, in seconds, to velocities ``[B, T, N, 6]``.

    They show what one frame cannot: a jump, a run or a dive. They are measured against the mean of
    all the actors, which takes out the camera's pan, and are zero for a missing actor.
    """
    window = 0.15  # seconds; the standard deviation of the kernel in which a velocity is fitted
    typical_speed = 0.5  # body heights a second; faster speeds count by their logarithm

    mean = FrameMean(visible.to(boxes.dtype))
    boxes = torch.where(visible[..., None], boxes, 0)
    x, feet, width, height = to_stance(boxes, aspect).unbind(-1)
    body_height = mean(height).clamp(min=MIN_SIZE)
    edges = torch.stack([x, feet, feet - height, width], dim=-1)

    # The slope of a weighted regression on time. An actor who is seen once has none.
    lags = (times - times[:, None])[..., None]  # [T, S, 1], from each step to each of the same
    weight = torch.exp(-(lags / window).square() / 2) * mean.weight[:, None]  # [B, T, S, N]
    weight = weight / weight.sum(2, keepdim=True).clamp(min=1e-6)
    centred_lags = lags - (weight * lags).sum(2, keepdim=True)
    variance = (weight * centred_lags.square()).sum(2, keepdim=True)
    slope_weight = weight * centred_lags / (variance + 1e-3)
    velocities = torch.einsum("btsn,bsnk->btnk", slope_weight, edges).unbind(-1)

    across, of_feet, of_head, of_width = ((each - mean(each)) / body_height for each in velocities)
    features = torch.stack([across, of_feet, of_head, of_width, across.abs(), of_head.abs()], -1)
    return torch.asinh(features / typical_speed) * mean.weight[..., None]


class Layout:
    """Where each person is among the others of the frame: ``[..., N]``, or ``[..., 1]`` for all."""

    def __init__(self, boxes: Tensor, visible: Tensor, aspect: Tensor) -> None:
        self.mean = FrameMean(visible.to(boxes.dtype))
        boxes = torch.where(visible[..., None], boxes, 0)
        self.x, self.y, width, height = to_stance(boxes, aspect).unbind(-1)
        self.width = width.clamp(min=MIN_SIZE)
        self.height = height.clamp(min=MIN_SIZE)
        self.body_height = self.mean(self.height).clamp(min=MIN_SIZE)  # the unit of what follows

        relative_height = self.height / self.body_height
        self.log_height = relative_height.log()
        self.across = (self.x - self.mean(self.x)) / self.body_height  # to the right of the mean
        self.down = (self.y - self.mean(self.y)) / self.body_height  # the feet, below the mean
        self.top = self.down - relative_height + 1  # the head, below a typical one at the mean
        self.spread = (self.mean(self.across.square()) + 0.05).sqrt()


class FrameMean:
    """A mean over the people of each frame by ``weight [..., N]``. An empty frame's is zero."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        self.total = weight.sum(-1, keepdim=True).clamp(min=1)

    def __call__(self, values: Tensor) -> Tensor:
        return (values * self.weight).sum(-1, keepdim=True) / self.total


def to_stance(boxes: Tensor, aspect: Tensor) -> Tensor:
    """Convert ``boxes [B, ..., 4]`` to stances, in image heights from the image's centre."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    aspect = aspect.reshape(-1, *[1] * (x1.ndim - 1))
    x = (x1 + x2 - 1) / 2 * aspect
    return torch.stack([x, y2 - 0.5, (x2 - x1) * aspect, y2 - y1], dim=-1)


def from_stance(stance: Tensor, aspect: Tensor) -> Tensor:
    x, y, width, height = stance.unbind(-1)
    aspect = aspect.reshape(-1, *[1] * (x.ndim - 1))
    x1 = (x - width / 2) / aspect + 0.5
    x2 = (x + width / 2) / aspect + 0.5
    y2 = y + 0.5
    return torch.stack([x1, y2 - height, x2, y2], dim=-1)


def mirror_boxes(boxes: Tensor) -> Tensor:
    """Return ``boxes [..., 4]`` as they are in the image flipped left to right."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    return torch.stack([1 - x2, y1, 1 - x1, y2], dim=-1)
