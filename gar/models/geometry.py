"""Features of where actors stand and how their boxes are shaped.

A box is ``(x1, y1, x2, y2)`` in fractions of the image. A stance is the same box as ``(x, y,
width, height)``, where ``(x, y)`` is the point between the feet.

This module is exported to ONNX with the model, so no control flow may depend on a tensor's values.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MIN_SIZE = 1e-3  # image heights; keeps the logarithm of an empty box's size finite
ARM_REACH = 0.3  # body heights; the radius of the small neighbourhood
BODY_REACH = 1.0  # body heights; the radius of the large neighbourhood
MIN_LOG_CLOSENESS = -30  # keeps the weights of distant neighbours from underflowing
RANK_SHARPNESS = 4  # per body height; how quickly "beside" turns into "to the right of"

# Added to denominators, so that a feature fades to zero where there is little to measure it by.
ACROSS_VARIANCE_FLOOR = 0.05
DOWN_VARIANCE_FLOOR = 0.01
PERSPECTIVE_VARIANCE_FLOOR = 0.02
CROWDING_FLOOR = 0.2


class Scaling(NamedTuple):
    """Brings a feature to about unit size, as ``(value + offset) * scale + shift``."""

    offset: float = 0
    scale: float = 1
    shift: float = 0


# Saved models depend on the order of these features and on every number here.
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


def _per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Reshape ``values [B]`` to broadcast against ``like [B, ...]``."""
    trailing = [1] * (like.ndim - 1)
    return values.reshape(-1, *trailing)


def to_stance(boxes: Tensor, aspect: Tensor) -> Tensor:
    """Convert ``boxes [B, ..., 4]`` to stances of the same shape.

    The unit is the image's height and the origin is its centre, so shapes are true whatever the
    ``aspect [B]``, which is the image's width over its height.
    """
    x1, y1, x2, y2 = boxes.unbind(-1)
    aspect = _per_sample(aspect, x1)
    x = (x1 + x2 - 1) / 2 * aspect
    y = y2 - 0.5
    width = (x2 - x1) * aspect
    height = y2 - y1
    return torch.stack([x, y, width, height], dim=-1)


def from_stance(stance: Tensor, aspect: Tensor) -> Tensor:
    """Convert ``stance [B, ..., 4]`` back to boxes. This is the inverse of ``to_stance``."""
    x, y, width, height = stance.unbind(-1)
    aspect = _per_sample(aspect, x)
    x1 = (x - width / 2) / aspect + 0.5
    x2 = (x + width / 2) / aspect + 0.5
    y2 = y + 0.5
    y1 = y2 - height
    return torch.stack([x1, y1, x2, y2], dim=-1)


def mirror_boxes(boxes: Tensor) -> Tensor:
    """Return ``boxes [..., 4]`` as they are in the image flipped left to right."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    return torch.stack([1 - x2, y1, 1 - x1, y2], dim=-1)


class FrameMean:
    """A weighted mean over the people of each frame, from ``[..., N]`` to ``[..., 1]``.

    Arguments:
        weight: Each person's weight, ``[..., N]``.
        min_total: The least that a sum is divided by, so that an empty frame's mean is zero.
    """

    def __init__(self, weight: Tensor, min_total: float = 1) -> None:
        self.weight = weight
        self.total = weight.sum(-1, keepdim=True).clamp(min=min_total)

    def __call__(self, values: Tensor) -> Tensor:
        return (values * self.weight).sum(-1, keepdim=True) / self.total


class Layout(NamedTuple):
    """Where each person is among the others of the frame, in body heights.

    Attributes:
        across: How far the person stands to the right of the mean, ``[..., N]``.
        down: How far the feet are below the mean, ``[..., N]``.
        top: How far the head is below that of a typical person at the mean, ``[..., N]``.
        log_height: The logarithm of the person's height, ``[..., N]``.
    """

    across: Tensor
    down: Tensor
    top: Tensor
    log_height: Tensor

    @classmethod
    def of(
        cls, x: Tensor, y: Tensor, height: Tensor, mean: FrameMean, body_height: Tensor
    ) -> "Layout":
        """Centre stances ``[..., N]`` on their ``mean`` and divide by ``body_height [..., 1]``."""
        across = (x - mean(x)) / body_height
        down = (y - mean(y)) / body_height
        relative_height = height / body_height
        top = down - relative_height + 1
        return cls(across, down, top, relative_height.log())


def _differences(values: Tensor) -> Tensor:
    """From ``[..., N]`` to ``[..., N, N]``, where entry (i, j) is value i minus value j."""
    return values[..., :, None] - values[..., None, :]


def _group_features(layout: Layout, log_width: Tensor, mean: FrameMean) -> dict[str, Tensor]:
    """Compare each actor with all the visible actors of its frame."""
    across, down, top, log_height = layout
    across_variance = mean(across.square())
    down_variance = mean(down.square())

    # Perspective makes people look taller the lower their feet are. What a regression on the feet
    # leaves unexplained is a jump or a reach.
    perspective = mean(down * log_height) / (down_variance + PERSPECTIVE_VARIANCE_FLOOR)
    excess_height = log_height - down * perspective

    # A smooth rank, from about -1 for the leftmost actor to about 1 for the rightmost.
    is_right_of = torch.tanh(RANK_SHARPNESS * _differences(across))
    rank = (is_right_of * mean.weight[..., None, :]).sum(-1) / mean.total

    return {
        "across": across,
        "down": down,
        "top": top,
        "log_height": log_height,
        "log_width": log_width,
        "log_aspect": log_width - log_height,
        "across_standardised": across / (across_variance + ACROSS_VARIANCE_FLOOR).sqrt(),
        "down_standardised": down / (down_variance + DOWN_VARIANCE_FLOOR).sqrt(),
        "excess_height": excess_height,
        "excess_width": log_width - mean(log_width),
        "rank_across": rank,
    }


def _neighbour_features(layout: Layout, weight: Tensor) -> dict[str, Tensor]:
    """Measure how crowded it is round each actor, and how the actor differs from those there."""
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
        closeness = log_closeness.clamp(min=MIN_LOG_CLOSENESS).exp() * is_neighbour
        crowding = closeness.sum(-1)
        features[f"{neighbourhood}_crowding"] = crowding
        for name, difference in differences.items():
            total = (closeness * difference).sum(-1)
            features[f"{neighbourhood}_{name}"] = total / (crowding + CROWDING_FLOOR)
    return features


def _fourier_features(layout: Layout) -> dict[str, Tensor]:
    phases = {
        "across": layout.across,
        "2_across": 2 * layout.across,
        "4_across": 4 * layout.across,
        "6_top": 6 * layout.top,
    }
    features = {}
    for name, phase in phases.items():
        features[f"sin_{name}"] = phase.sin()
        features[f"cos_{name}"] = phase.cos()
    return features


def _stack_and_scale(features: dict[str, Tensor]) -> Tensor:
    stacked = torch.stack([features[name] for name in FEATURE_SCALING], dim=-1)
    table = stacked.new_tensor(list(FEATURE_SCALING.values()))
    offset, scale, shift = table.T.contiguous()
    return (stacked + offset) * scale + shift


def describe_geometry(boxes: Tensor, visible: Tensor, aspect: Tensor) -> Tensor:
    """Compute the features that ``FEATURE_SCALING`` lists, for every actor.

    Arguments:
        boxes: The actors' boxes, ``[B, ..., N, 4]``. A missing actor's box may hold anything.
        visible: Which actors are there, ``[B, ..., N]``.
        aspect: Each clip's image width over its height, ``[B]``.

    Returns:
        The features ``[B, ..., N, 30]``, which are zero for a missing actor.
    """
    weight = visible.to(boxes.dtype)
    mean = FrameMean(weight)

    boxes = torch.where(visible[..., None], boxes, 0)
    x, y, width, height = to_stance(boxes, aspect).unbind(-1)
    width = width.clamp(min=MIN_SIZE)
    height = height.clamp(min=MIN_SIZE)

    body_height = mean(height).clamp(min=MIN_SIZE)
    layout = Layout.of(x, y, height, mean, body_height)
    log_width = (width / body_height).log()

    features = {"image_x": x, "image_y": y, "image_log_height": height.log()}
    features |= _group_features(layout, log_width, mean)
    features |= _neighbour_features(layout, weight)
    features |= _fourier_features(layout)
    return _stack_and_scale(features) * weight[..., None]


# Features of how each actor's box moves, which one frame cannot show: a jump, a run or a dive.
#
# This module is exported to ONNX with the model, so no control flow may depend on a tensor's
# values.


# Saved models depend on every number here, and on the order of the features.
REACH = 0.15  # seconds; the standard deviation of the window in which a velocity is fitted
TIME_VARIANCE_FLOOR = 1e-3  # square seconds; an actor who is seen once has no velocity
MIN_WEIGHT = 1e-6  # keeps the mean of an empty window at zero
TYPICAL_SPEED = 0.5  # body heights a second; faster speeds count by their logarithm

MOTION_SIZE = 6


def _velocities(values: Tensor, visible: Tensor, times: Tensor) -> Tensor:
    """Fit a line to the visible ``values [B, T, N, K]`` near each step, and return its slope."""
    lags = times - times[:, None]  # [T, S], from each step to each of the same S steps
    kernel = torch.exp(-(lags / REACH).square() / 2)
    weight = kernel[..., None] * visible[:, None]  # [B, T, S, N]
    weight = weight / weight.sum(2, keepdim=True).clamp(min=MIN_WEIGHT)

    mean_lag = (weight * lags[..., None]).sum(2, keepdim=True)
    centred_lags = lags[..., None] - mean_lag
    variance = (weight * centred_lags.square()).sum(2, keepdim=True)
    slope_weight = weight * centred_lags / (variance + TIME_VARIANCE_FLOOR)
    return torch.einsum("btsn,bsnk->btnk", slope_weight, values)


def describe_motion(boxes: Tensor, visible: Tensor, aspect: Tensor, times: Tensor) -> Tensor:
    """Return the velocities of each actor's box, ``[B, T, N, MOTION_SIZE]``.

    They are measured against the mean of all the actors, which takes out the camera's pan. The
    features are the velocities across, of the feet, of the head and of the width, and then the
    speeds across and of the head. They are zero for a missing actor.

    Arguments:
        boxes: The actors' boxes, ``[B, T, N, 4]``. A missing actor's box may hold anything.
        visible: Which actors are there, ``[B, T, N]``.
        aspect: Each clip's image width over its height, ``[B]``.
        times: The seconds from the key frame to each step, ``[T]``.
    """
    weight = visible.to(boxes.dtype)
    mean = FrameMean(weight)
    boxes = torch.where(visible[..., None], boxes, 0)
    x, feet, width, height = to_stance(boxes, aspect).unbind(-1)
    body_height = mean(height).clamp(min=MIN_SIZE)

    edges = torch.stack([x, feet, feet - height, width], dim=-1)
    velocities = _velocities(edges, weight, times).unbind(-1)
    across, of_feet, of_head, of_width = ((each - mean(each)) / body_height for each in velocities)

    features = torch.stack([across, of_feet, of_head, of_width, across.abs(), of_head.abs()], -1)
    return torch.asinh(features / TYPICAL_SPEED) * weight[..., None]
