"""Features of the ball: where it is among the players, and how it flies before and after a step.

A ball's path is ``[B, K, 2]``: its centre at K times, in fractions of the image, and NaN where it
is out of sight. Every length here is in the players' mean height, and no player's features depend
on the ball.

This module is exported to ONNX with the model, so no control flow may depend on a tensor's values.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gar.models.geometry import (
    ACROSS_VARIANCE_FLOOR,
    MIN_SIZE,
    RANK_SHARPNESS,
    FrameMean,
    Layout,
    to_stance,
)

# Saved models depend on every number here, and on the order of the features.
STRETCH_CENTRES = (-0.4, -0.24, -0.1, 0.1, 0.24, 0.4)
"""Seconds from a step. The path around each of these times is summed up as a straight line."""

STRETCH_REACH = 0.13  # seconds; a sighting's weight in a stretch falls to zero at this distance
TIME_VARIANCE_FLOOR = 1e-4  # square seconds; a stretch with one sighting has no velocity
MIN_WEIGHT = 1e-3  # keeps the mean of a stretch with no sighting at zero
MAX_AGE = 0.25  # seconds; the ball is missing at a step that is further from every sighting
TYPICAL_SPEED = 2  # body heights a second; faster speeds count by their logarithm
HEAD_REACHES = (0.25, 0.7)  # body heights; the radii within which players are near the ball
SIDE_BY_SIDE = 0.7  # body heights; players within this distance across stand under the ball
FAR = 1e4  # beyond any time or squared distance, to mask a minimum

PLACE_SIZE = 7
NEAR_PLAYERS_SIZE = 6
STRETCH_SIZE = 5
BALL_SIZE = PLACE_SIZE + NEAR_PLAYERS_SIZE * len(HEAD_REACHES) + STRETCH_SIZE * len(STRETCH_CENTRES)


class DescribedBall(NamedTuple):
    """The ball as an actor.

    Attributes:
        features: ``[B, T, BALL_SIZE]``, zero where the ball is missing.
        visible: ``[B, T]``, false where it is.
    """

    features: Tensor
    visible: Tensor


def in_sight(path: Tensor) -> Tensor:
    """Return ``[...]``, true where ``path [..., 2]`` holds a point."""
    return path.isfinite().all(-1)


def mirror_ball(path: Tensor) -> Tensor:
    """Return ``path [..., 2]`` as it is in the image flipped left to right."""
    x, y = path.unbind(-1)
    return torch.stack([1 - x, y], dim=-1)


def _compress(values: Tensor) -> Tensor:
    """Keep small values as they are, and let large ones grow by their logarithm."""
    return values.sign() * values.abs().log1p()


def _take_steps(values: Tensor, steps: Tensor) -> Tensor:
    """Pick the entries ``steps [B, T]`` out of each clip's ``values [B, S, ...]``."""
    clips = torch.arange(steps.shape[0], device=steps.device)[:, None]
    return values[clips, steps]


def _nearest(lags: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Return the index ``[B, T]`` of the ``present [B, S]`` entry nearest each step, and its lag.

    ``lags [T, S]`` holds the time from each step to each entry.
    """
    lags = torch.where(present[:, None], lags, FAR)
    index = lags.abs().argmin(-1, keepdim=True)
    return index[..., 0], lags.gather(-1, index)[..., 0]


def _place_features(across: Tensor, top: Tensor, players: Layout, mean: FrameMean) -> list[Tensor]:
    """Compare the ball, at ``across`` and ``top`` ``[B, T, 1]``, with all the players."""
    spread = (mean(players.across.square()) + ACROSS_VARIANCE_FLOOR).sqrt()
    beside = across - players.across
    rank = mean(torch.tanh(RANK_SHARPNESS * beside))
    is_under = torch.exp(-(beside / SIDE_BY_SIDE).square() / 2)
    return [across / 2, top, across / spread, 2 * rank, 4 * mean(is_under), across.tanh()]


def _near_player_features(
    across: Tensor, top: Tensor, players: Layout, visible: Tensor
) -> list[Tensor]:
    """Describe the players whose heads are nearest to the ball."""
    beside = across - players.across
    below = top - players.top
    squared_distance = torch.where(visible, beside.square() + below.square(), FAR)

    features = []
    for reach in HEAD_REACHES:
        log_closeness = -squared_distance / (2 * reach**2)
        nearest = FrameMean(log_closeness.softmax(-1))
        crowding = log_closeness.exp().sum(-1, keepdim=True)
        features += [
            crowding,
            2 * _compress(nearest(beside)),
            2 * _compress(nearest(below)),
            2 * nearest(players.down),
            4 * nearest(players.log_height),
            nearest(squared_distance).sqrt().log1p(),
        ]
    return features


def _stretch_features(offsets: Tensor, seen: Tensor, lags: Tensor) -> list[Tensor]:
    """Fit a line to each stretch of the path, and return its offset, velocity and completeness.

    Arguments:
        offsets: From the ball at each step to each of its sightings, ``[B, T, K, 2]``.
        seen: Which sightings there are, ``[B, K]``.
        lags: The time from each step to each sighting, ``[T, K]``.
    """
    centres = lags.new_tensor(STRETCH_CENTRES)[:, None]
    time = lags[:, None] - centres  # [T, S, K]
    kernel = (1 - time.abs() / STRETCH_REACH).clamp(min=0)
    weight = kernel * seen[:, None, None]  # [B, T, S, K]
    total = weight.sum(-1, keepdim=True)
    completeness = total / kernel.sum(-1, keepdim=True).clamp(min=MIN_WEIGHT)
    weight = weight / total.clamp(min=MIN_WEIGHT)

    centred_time = time - (weight * time).sum(-1, keepdim=True)
    variance = (weight * centred_time.square()).sum(-1, keepdim=True)
    slope_weight = weight * centred_time / (variance + TIME_VARIANCE_FLOOR)

    offset = _compress(weight @ offsets)  # [B, T, S, 2]
    velocity = _compress(slope_weight @ offsets / TYPICAL_SPEED)
    return [offset.flatten(2), velocity.flatten(2), completeness.flatten(2)]


def describe_ball(
    path: Tensor,
    path_times: Tensor,
    step_times: Tensor,
    boxes: Tensor,
    visible: Tensor,
    aspect: Tensor,
) -> DescribedBall:
    """Compute the ball's features at each step of a batch of clips.

    The ball's place at a step is its nearest sighting in time. It is measured against the players
    of the nearest step that has any, so it is missing throughout a clip with no players.

    Arguments:
        path: The ball's centre, ``[B, K, 2]``.
        path_times: The seconds from the key frame to each point of the path, ``[K]``.
        step_times: The same for each step, ``[T]``.
        boxes: The players' boxes, ``[B, T, N, 4]``.
        visible: Which players are there, ``[B, T, N]``.
        aspect: Each clip's image width over its height, ``[B]``.
    """
    reference, _ = _nearest(step_times - step_times[:, None], visible.any(-1))
    visible = _take_steps(visible, reference)
    boxes = torch.where(visible[..., None], _take_steps(boxes, reference), 0)
    x, y, _, height = to_stance(boxes, aspect).unbind(-1)
    height = height.clamp(min=MIN_SIZE)
    mean = FrameMean(visible.to(boxes.dtype))
    body_height = mean(height).clamp(min=MIN_SIZE)
    players = Layout.of(x, y, height, mean, body_height)

    seen = in_sight(path)
    path = torch.where(seen[..., None], path, 0)
    points = to_stance(torch.cat([path, path], dim=-1), aspect)[..., :2]
    lags = path_times - step_times[:, None]
    sighting, lag = _nearest(lags, seen)
    place = _take_steps(points, sighting)  # [B, T, 2]
    across = (place[..., :1] - mean(x)) / body_height
    top = (place[..., 1:] - mean(y)) / body_height + 1
    offsets = (points[:, None] - place[:, :, None]) / body_height[..., None]

    features = [
        lag[..., None] / MAX_AGE,
        *_place_features(across, top, players, mean),
        *_near_player_features(across, top, players, visible),
        *_stretch_features(offsets, seen, lags),
    ]
    is_there = (lag.abs() <= MAX_AGE) & visible.any(-1)
    stacked = torch.cat(features, dim=-1)
    return DescribedBall(torch.where(is_there[..., None], stacked, 0), is_there)
