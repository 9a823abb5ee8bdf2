"""Features of the ball: where it is among the players, who is near it, and how it flies.

A ball's path is ``[B, K, 2]``: its centre at K times, in fractions of the image, and NaN where it
is out of sight. Lengths are in the players' mean height.

Saved models depend on every number here, and on the order of the features. This module is exported
to ONNX with the model, so no control flow may depend on a tensor's values.
"""

import torch
from torch import Tensor

from gar.models.geometry import RANK_SHARPNESS, FrameMean, Layout, to_stance

STRETCH_CENTRES = (-0.4, -0.24, -0.1, 0.1, 0.24, 0.4)  # seconds from a step
STRETCH_REACH = 0.13  # seconds; a sighting's weight in a stretch falls to zero at this distance
MAX_AGE = 0.25  # seconds; the ball is missing at a step that is further from every sighting
TYPICAL_SPEED = 2  # body heights a second; faster speeds count by their logarithm
HEAD_REACHES = (0.25, 0.7)  # body heights; the radii within which players are near the ball
FAR = 1e4  # beyond any time or squared distance, to mask a minimum

BALL_SIZE = 7 + 6 * len(HEAD_REACHES) + 5 * len(STRETCH_CENTRES)


def describe_ball(
    path: Tensor,
    path_times: Tensor,
    step_times: Tensor,
    boxes: Tensor,
    visible: Tensor,
    aspect: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the ball's features ``[B, T, BALL_SIZE]``, and whether it is there ``[B, T]``.

    ``path_times [K]`` and ``step_times [T]`` are seconds from the key frame. The ball's place at a
    step is its nearest sighting in time. It is measured against the players' ``boxes [B, T, N, 4]``
    at the nearest step that has any, so it is missing throughout a clip with no players.
    """
    clips = torch.arange(path.shape[0], device=path.device)[:, None]
    reference, _ = _nearest(step_times - step_times[:, None], visible.any(-1))
    visible = visible[clips, reference]
    players = Layout(boxes[clips, reference], visible, aspect)
    mean = players.mean

    seen = in_sight(path)
    path = torch.where(seen[..., None], path, 0)
    points = to_stance(torch.cat([path, path], dim=-1), aspect)[..., :2]
    lags = path_times - step_times[:, None]
    sighting, lag = _nearest(lags, seen)
    place = points[clips, sighting]  # [B, T, 2]

    # Where it is among the players.
    across = (place[..., :1] - mean(players.x)) / players.body_height
    top = (place[..., 1:] - mean(players.y)) / players.body_height + 1
    beside = across - players.across  # [B, T, N]
    rank = mean(torch.tanh(RANK_SHARPNESS * beside))
    share_under = mean(torch.exp(-(beside / 0.7).square() / 2))
    features = [lag[..., None] / MAX_AGE, across / 2, top]
    features += [across / players.spread, 2 * rank, 4 * share_under, across.tanh()]

    # Whose heads are near it.
    below = top - players.top
    squared_distance = torch.where(visible, beside.square() + below.square(), FAR)
    for reach in HEAD_REACHES:
        log_closeness = -squared_distance / (2 * reach**2)
        nearest = FrameMean(log_closeness.softmax(-1))
        features += [
            log_closeness.exp().sum(-1, keepdim=True),
            2 * _compress(nearest(beside)),
            2 * _compress(nearest(below)),
            2 * nearest(players.down),
            4 * nearest(players.log_height),
            nearest(squared_distance).sqrt().log1p(),
        ]

    # How it flies before and after the step.
    offsets = (points[:, None] - place[:, :, None]) / players.body_height[..., None]
    features += _fit_stretches(offsets, seen, lags)

    is_there = (lag.abs() <= MAX_AGE) & visible.any(-1)
    return torch.where(is_there[..., None], torch.cat(features, dim=-1), 0), is_there


def _fit_stretches(offsets: Tensor, seen: Tensor, lags: Tensor) -> list[Tensor]:
    """Fit a line to each of S stretches of the path. Return its offset, velocity and completeness.

    ``offsets [B, T, K, 2]`` and ``lags [T, K]`` lead from the ball at each step to each point of
    its path. A stretch with no point ``seen [B, K]`` has no offset, and with one it has no slope.
    """
    time = lags[:, None] - lags.new_tensor(STRETCH_CENTRES)[:, None]  # [T, S, K]
    kernel = (1 - time.abs() / STRETCH_REACH).clamp(min=0)
    weight = kernel * seen[:, None, None]  # [B, T, S, K]
    total = weight.sum(-1, keepdim=True)
    completeness = total / kernel.sum(-1, keepdim=True).clamp(min=1e-3)
    weight = weight / total.clamp(min=1e-3)

    centred_time = time - (weight * time).sum(-1, keepdim=True)
    variance = (weight * centred_time.square()).sum(-1, keepdim=True)
    slope_weight = weight * centred_time / (variance + 1e-4)

    offset = _compress(weight @ offsets)  # [B, T, S, 2]
    velocity = _compress(slope_weight @ offsets / TYPICAL_SPEED)
    return [offset.flatten(2), velocity.flatten(2), completeness.flatten(2)]


def _nearest(lags: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Return the index and the lag ``[B, T]`` of the ``present [B, S]`` entry nearest each step."""
    lags = torch.where(present[:, None], lags, FAR)
    index = lags.abs().argmin(-1, keepdim=True)
    return index[..., 0], lags.gather(-1, index)[..., 0]


def _compress(values: Tensor) -> Tensor:
    """Keep small values as they are, and let large ones grow by their logarithm."""
    return values.sign() * values.abs().log1p()


def in_sight(path: Tensor) -> Tensor:
    return path.isfinite().all(-1)
