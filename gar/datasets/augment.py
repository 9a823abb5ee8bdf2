"""Random changes to the ball's path: another camera, and a ball tracker's mistakes.

A path is ``[B, K, 2]``, as in ``gar.models.ball``.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gar.core.noise import Noise
from gar.datasets.settings import BallNoise, BoxNoise, CameraNoise
from gar.models.ball import FAR, in_sight
from gar.models.geometry import MIN_SIZE, FrameMean, from_stance, to_stance

# Random changes to boxes: other cameras, a detector's mistakes, and occlusion.
#
# The changes are made to stances, which ``gar.models.geometry`` defines: ``(x, y)`` of the feet,
# width and height, in image heights.


# The standard deviations of three changes to the floor, as multiples of ``CameraNoise.tilt``.
SHEAR_PER_TILT = 2
DEPTH_STRETCH_PER_TILT = 1.5
ROLL_PER_TILT = 0.2

MAX_NEARNESS = 2  # body heights; perspective grows no further for feet beyond this from the mean
COVERED_SHARE = 0.4  # of the smaller box; two boxes that share more than this overlap
FAR_OUTSIDE = 10  # image heights; beyond any real coordinate, to mask a minimum or a maximum

# A simulated bystander, in the players' mean height. Each range is a uniform distribution.
NEAR_BYSTANDER_GAP = 0.6  # the feet are up to this far below the nearest player's
FAR_BYSTANDER_GAP = 0.4  # or up to this far above the furthest player's
NEAR_BYSTANDER_HEIGHT = 1.0
NEAR_BYSTANDER_HEIGHT_RANGE = 0.3
FAR_BYSTANDER_HEIGHT = 0.6
FAR_BYSTANDER_HEIGHT_RANGE = 0.4
BYSTANDER_ASPECT = 0.38  # width over height


class NoisyBoxes(NamedTuple):
    """What ``imitate_detector`` makes of a batch of clips.

    Attributes:
        boxes: The boxes with their errors, ``[B, T, N, 4]``.
        visible: Who is detected, ``[B, T, N]``.
        bystander: True for each slot that a bystander took, ``[B, N]``.
    """

    boxes: Tensor
    visible: Tensor
    bystander: Tensor


def _add_perspective(stance: Tensor, visible: Tensor, growth: Tensor) -> Tensor:
    """Enlarge the near side of the floor, with the people on it, and shrink the far side."""
    mask = visible[..., None]
    total = torch.where(mask, stance, 0).sum((1, 2), keepdim=True)
    count = mask.sum((1, 2), keepdim=True).clamp(min=1)
    mean_stance = total / count
    body_height = mean_stance[..., 3:].clamp(min=MIN_SIZE)

    # Positions are scaled about the mean position, and sizes about zero.
    centre = mean_stance * mean_stance.new_tensor([1, 1, 0, 0])
    centred = stance - centre
    nearness = (centred[..., 1:2] / body_height).clamp(-MAX_NEARNESS, MAX_NEARNESS)
    return centre + centred * (growth * nearness).exp()


def _tilt_and_zoom(stance: Tensor, settings: CameraNoise, noise: Noise) -> Tensor:
    draws = noise.normal(stance, 8, 1, 1)
    zoom_draws = draws[:, :3] * settings.zoom
    tilt_draws = draws[:, 3:] * settings.tilt
    log_zoom, shift_x, shift_y = zoom_draws.unbind(1)
    stretch_x, stretch_y, shear, roll, stretch_width = tilt_draws.unbind(1)

    x, y, width, height = stance.unbind(-1)
    tilted_x = x * stretch_x.exp() + SHEAR_PER_TILT * shear * y
    tilted_y = y * (DEPTH_STRETCH_PER_TILT * stretch_y).exp() + ROLL_PER_TILT * roll * x
    x = tilted_x + shift_x / 2
    y = tilted_y + shift_y / 2
    width = width * stretch_width.exp()
    return torch.stack([x, y, width, height], dim=-1) * log_zoom.exp()[..., None]


def change_camera(
    boxes: Tensor, visible: Tensor, aspect: Tensor, settings: CameraNoise, noise: Noise
) -> Tensor:
    """Return ``boxes [B, T, N, 4]`` as another camera might show them."""
    stance = to_stance(boxes, aspect)
    if settings.perspective:
        growth = settings.perspective * noise.normal(boxes, 1, 1, 1).abs()
        stance = _add_perspective(stance, visible, growth)
    if settings.pan:
        deviation = stance.new_tensor([settings.pan, settings.pan, 0, 0])
        stance = stance + noise.normal(boxes, 1, 1, 4) * deviation
    stance = _tilt_and_zoom(stance, settings, noise)
    return from_stance(stance, aspect)


def covered(boxes: Tensor) -> Tensor:
    """Return ``[..., N, N]``, true where box j overlaps box i and stands nearer to the camera."""
    box_i = boxes[..., :, None, :]
    box_j = boxes[..., None, :, :]
    top_left = torch.maximum(box_i[..., :2], box_j[..., :2])
    bottom_right = torch.minimum(box_i[..., 2:], box_j[..., 2:])
    intersection = (bottom_right - top_left).clamp(min=0).prod(-1)

    area = (boxes[..., 2:] - boxes[..., :2]).prod(-1)
    smaller_area = torch.minimum(area[..., :, None], area[..., None, :])
    overlaps = intersection > COVERED_SHARE * smaller_area
    is_nearer = box_j[..., 3] > box_i[..., 3]
    return overlaps & is_nearer


def _draw_detected(
    boxes: Tensor, visible: Tensor, settings: BoxNoise, strength: Tensor, noise: Noise
) -> Tensor:
    """Choose the visible actors ``[B, T, N]`` that are neither missed nor merged with another."""
    found = noise.uniform(visible) >= settings.miss * strength
    detected = visible & found
    if settings.merge:
        is_behind = (covered(boxes) & visible[..., None, :]).any(-1)
        merges = noise.uniform(visible) < settings.merge * strength
        detected &= ~(is_behind & merges)
    return detected


def _draw_bystander_slots(detected: Tensor, expected: Tensor, noise: Noise) -> Tensor:
    """Choose about ``expected [B, 1]`` of the slots ``[B, N]`` that are empty for a whole clip."""
    free = ~detected.any(1)
    chance = expected / free.sum(1, keepdim=True).clamp(min=1)
    return free & (noise.uniform(free) < chance)


def _draw_bystander_stances(stance: Tensor, visible: Tensor, noise: Noise) -> Tensor:
    """Draw a stance ``[B, 1, N, 4]`` for every slot, just beyond the players, like an official."""
    mask = visible[..., None]
    lowest = torch.where(mask, stance, FAR_OUTSIDE).amin((1, 2))
    highest = torch.where(mask, stance, -FAR_OUTSIDE).amax((1, 2))
    left, furthest, _, _ = lowest.split(1, dim=-1)
    right, nearest, _, _ = highest.split(1, dim=-1)

    total_height = torch.where(visible, stance[..., 3], 0).sum((1, 2))
    count = visible.sum((1, 2)).clamp(min=1)
    body_height = (total_height / count)[:, None]

    slots = stance.shape[2]
    along, side, gap, size = noise.uniform(stance, 4, slots).unbind(1)
    is_near = side < 0.5
    near_y = nearest + NEAR_BYSTANDER_GAP * gap * body_height
    far_y = furthest - FAR_BYSTANDER_GAP * gap * body_height
    near_height = NEAR_BYSTANDER_HEIGHT + NEAR_BYSTANDER_HEIGHT_RANGE * size
    far_height = FAR_BYSTANDER_HEIGHT + FAR_BYSTANDER_HEIGHT_RANGE * size

    x = torch.lerp(left - body_height, right + body_height, along)
    y = torch.where(is_near, near_y, far_y)
    height = body_height * torch.where(is_near, near_height, far_height)
    width = height * BYSTANDER_ASPECT
    return torch.stack([x, y, width, height], dim=-1)[:, None]


def _jitter(stance: Tensor, settings: BoxNoise, strength: Tensor, noise: Noise) -> Tensor:
    deviation = stance.new_tensor(settings.jitter)
    bias = stance.new_tensor(settings.bias)
    error = (noise.normal(stance) * deviation + bias) * strength[..., None]
    position_error, log_size_error = error.chunk(2, dim=-1)

    position, size = stance.chunk(2, dim=-1)
    position = position + position_error * size
    size = size * log_size_error.exp()
    return torch.cat([position, size], dim=-1)


def imitate_detector(
    boxes: Tensor,
    visible: Tensor,
    aspect: Tensor,
    settings: BoxNoise,
    noise: Noise,
    strength: Tensor | None = None,
) -> NoisyBoxes:
    """Give annotated boxes a detector's errors: lost players, bystanders and jitter.

    Arguments:
        boxes: The annotated boxes, ``[B, T, N, 4]``.
        visible: Which actors are there, ``[B, T, N]``.
        aspect: Each clip's image width over its height, ``[B]``.
        settings: The size of each kind of error.
        noise: The source of random numbers.
        strength: A factor on every kind of error, clip by clip, ``[B]``. The default is 1.
    """
    if strength is None:
        strength = torch.ones_like(aspect)
    strength = strength[:, None, None]

    detected = _draw_detected(boxes, visible, settings, strength, noise)
    stance = to_stance(boxes, aspect)
    bystander = torch.zeros_like(visible[:, 0])
    if settings.bystanders:
        expected = settings.bystanders * strength[:, 0]
        bystander = _draw_bystander_slots(detected, expected, noise)
        bystander_stance = _draw_bystander_stances(stance, visible, noise)
        stance = torch.where(bystander[:, None, :, None], bystander_stance, stance)
        frame_has_actors = visible.any(2, keepdim=True)
        detected |= bystander[:, None] & frame_has_actors

    stance = _jitter(stance, settings, strength, noise)
    return NoisyBoxes(from_stance(stance, aspect), detected, bystander)


def hide_actors(visible: Tensor, share: Tensor | float, noise: Noise) -> Tensor:
    """Occlude each actor of ``visible [B, T, N]`` for one stretch of ``share`` of the clip.

    A stretch may wrap round the end of the clip, so the same share is hidden at every step.
    """
    steps, slots = visible.shape[1:]
    start = noise.uniform(visible, 1, slots)
    elapsed = torch.arange(steps, device=visible.device)[:, None] / steps
    phase = (start + elapsed) % 1
    return visible & (phase >= share)


LONGEST_GAP = 0.5  # seconds
GAPS = 2  # the most stretches that one clip loses
CUT_DEVIATION = 0.06  # seconds; how far from the key frame a lost flight ends


def _heights(boxes: Tensor) -> Tensor:
    return (boxes[..., 3:] - boxes[..., 1:2]).clamp(min=MIN_SIZE)


def _heads(boxes: Tensor) -> Tensor:
    """Return the middle ``[..., 2]`` of the top edge of each of ``boxes [..., 4]``."""
    x1, y1, x2, _ = boxes.unbind(-1)
    return torch.stack([(x1 + x2) / 2, y1], dim=-1)


def follow_camera(path: Tensor, before: Tensor, after: Tensor, visible: Tensor) -> Tensor:
    """Move and scale a path as a change of camera did the player who is nearest to the ball.

    The ball's depth is unknown, but at a touch it is that player's.

    Arguments:
        path: The ball's centre, ``[B, K, 2]``.
        before: The players' boxes under the first camera, ``[B, T, N, 4]``.
        after: Their boxes under the second.
        visible: Which players are there, ``[B, T, N]``.
    """
    clips = torch.arange(len(path), device=path.device)
    points = torch.arange(path.shape[1], device=path.device)
    from_key_frame = (points - len(points) // 2).abs()
    nearest_point = torch.where(in_sight(path), from_key_frame, FAR).argmin(1)
    at_key_frame = path[clips, nearest_point].nan_to_num()

    before = before.flatten(1, 2)
    after = after.flatten(1, 2)
    distance = (_heads(before) - at_key_frame[:, None]).norm(dim=-1)
    player = torch.where(visible.flatten(1), distance, FAR).argmin(1)
    old_box = before[clips, player, None]
    new_box = after[clips, player, None]

    growth = _heights(new_box) / _heights(old_box)
    return _heads(new_box) + (path - _heads(old_box)) * growth


def _draw_lost(path: Tensor, times: Tensor, settings: BallNoise, noise: Noise) -> Tensor:
    """Choose the points ``[B, K]`` at which the ball is lost."""
    whole, flight, which_flight = noise.uniform(path, 3, 1).unbind(1)
    cut = CUT_DEVIATION * noise.normal(path, 1)
    in_lost_flight = torch.where(which_flight < 0.5, times < cut, times > cut)

    has_gap, place, length = noise.uniform(path, 3, GAPS, 1).unbind(1)
    middle = torch.lerp(times[0], times[-1], place)
    in_gap = (times - middle).abs() < length * LONGEST_GAP / 2

    lost = (in_gap & (has_gap < settings.gap)).any(1)
    lost |= in_lost_flight & (flight < settings.one_flight)
    return lost | (whole < settings.hide)


def imitate_ball_tracker(
    path: Tensor,
    times: Tensor,
    boxes: Tensor,
    visible: Tensor,
    aspect: Tensor,
    settings: BallNoise,
    noise: Noise,
) -> Tensor:
    """Return a path with a tracker's errors: jitter, gaps, a lost flight, or no ball at all.

    Arguments:
        path: The ball's centre, ``[B, K, 2]``.
        times: The seconds from the key frame to each point, ``[K]``.
        boxes: The players' boxes, ``[B, T, N, 4]``, which give the scale.
        visible: Which players are there, ``[B, T, N]``.
        aspect: Each clip's image width over its height, ``[B]``.
        settings: The size of each kind of error.
        noise: The source of random numbers.
    """
    heights = torch.where(visible, _heights(boxes)[..., 0], 0)
    body_height = FrameMean(visible.flatten(1).to(path.dtype))(heights.flatten(1))
    deviation = settings.jitter * body_height * noise.uniform(path, 1)
    per_axis = torch.cat([deviation / aspect[:, None], deviation], dim=-1)
    path = path + per_axis[:, None] * noise.normal(path)

    lost = _draw_lost(path, times, settings, noise)
    return path.masked_fill(lost[..., None], torch.nan)
