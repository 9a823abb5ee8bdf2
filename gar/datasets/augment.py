"""Random changes to boxes and to the ball: other cameras, a tracker's mistakes, and occlusion.

Boxes are ``[B, T, N, 4]``, ``visible`` is ``[B, T, N]``, a ball's path is ``[B, K, 2]``, and
``aspect [B]`` is the image's width over its height. Boxes are changed as stances, which
``gar.models.geometry`` defines: ``(x, y)`` of the feet, width and height, in image heights.
"""

import torch
from torch import Tensor

from gar.core.noise import Noise
from gar.datasets.settings import BallNoise, BoxNoise, CameraNoise
from gar.models.ball import FAR, in_sight
from gar.models.features import Batch
from gar.models.geometry import MIN_SIZE, FrameMean, from_stance, to_stance


def change_camera(
    boxes: Tensor, visible: Tensor, aspect: Tensor, settings: CameraNoise, noise: Noise
) -> Tensor:
    """Return the boxes as another camera might show them."""
    stance = to_stance(boxes, aspect)
    if settings.perspective:
        growth = settings.perspective * noise.normal(boxes, 1, 1, 1).abs()
        stance = _add_perspective(stance, visible, growth)
    if settings.pan:
        deviation = stance.new_tensor([settings.pan, settings.pan, 0, 0])
        stance = stance + noise.normal(boxes, 1, 1, 4) * deviation

    draws = noise.normal(stance, 8, 1, 1)
    log_zoom, shift_x, shift_y = (draws[:, :3] * settings.zoom).unbind(1)
    stretch_x, stretch_y, shear, roll, stretch_width = (draws[:, 3:] * settings.tilt).unbind(1)

    # A camera that stands elsewhere shears the floor most, and rolls it least.
    x, y, width, height = stance.unbind(-1)
    new_x = x * stretch_x.exp() + 2 * shear * y + shift_x / 2
    new_y = y * (1.5 * stretch_y).exp() + 0.2 * roll * x + shift_y / 2
    stance = torch.stack([new_x, new_y, width * stretch_width.exp(), height], dim=-1)
    return from_stance(stance * log_zoom.exp()[..., None], aspect)


def _add_perspective(stance: Tensor, visible: Tensor, growth: Tensor) -> Tensor:
    """Enlarge the near side of the floor, with the people on it, and shrink the far side."""
    mask = visible[..., None]
    total = torch.where(mask, stance, 0).sum((1, 2), keepdim=True)
    mean_stance = total / mask.sum((1, 2), keepdim=True).clamp(min=1)
    body_height = mean_stance[..., 3:].clamp(min=MIN_SIZE)

    # Positions are scaled about the mean position, and sizes about zero.
    centre = mean_stance * mean_stance.new_tensor([1, 1, 0, 0])
    centred = stance - centre
    nearness = (centred[..., 1:2] / body_height).clamp(-2, 2)
    return centre + centred * (growth * nearness).exp()


def imitate_detector(
    boxes: Tensor,
    visible: Tensor,
    aspect: Tensor,
    settings: BoxNoise,
    noise: Noise,
    strength: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Give annotated boxes a detector's errors: lost players, bystanders and jitter.

    ``strength [B]`` scales every kind of error. Returns the boxes, who is detected ``[B, T, N]``,
    and which slots a bystander took ``[B, N]``.
    """
    if strength is None:
        strength = torch.ones_like(aspect)
    strength = strength[:, None, None]

    detected = visible & (noise.uniform(visible) >= settings.miss * strength)
    if settings.merge:
        is_behind = (covered(boxes) & visible[..., None, :]).any(-1)
        merges = noise.uniform(visible) < settings.merge * strength
        detected &= ~(is_behind & merges)

    stance = to_stance(boxes, aspect)
    bystander = torch.zeros_like(visible[:, 0])
    if settings.bystanders:
        free = ~detected.any(1)  # the slots that are empty for a whole clip
        chance = settings.bystanders * strength[:, 0] / free.sum(1, keepdim=True).clamp(min=1)
        bystander = free & (noise.uniform(free) < chance)
        bystander_stance = _draw_bystanders(stance, visible, noise)
        stance = torch.where(bystander[:, None, :, None], bystander_stance, stance)
        detected |= bystander[:, None] & visible.any(2, keepdim=True)

    deviation = stance.new_tensor(settings.jitter)
    bias = stance.new_tensor(settings.bias)
    error = (noise.normal(stance) * deviation + bias) * strength[..., None]
    position_error, log_size_error = error.chunk(2, dim=-1)
    position, size = stance.chunk(2, dim=-1)
    stance = torch.cat([position + position_error * size, size * log_size_error.exp()], dim=-1)
    return from_stance(stance, aspect), detected, bystander


def covered(boxes: Tensor, share: float = 0.4) -> Tensor:
    """Return ``[..., N, N]``, true where box j is nearer to the camera than box i and overlaps it.

    They overlap if they have more than ``share`` of the smaller one in common.
    """
    box_i = boxes[..., :, None, :]
    box_j = boxes[..., None, :, :]
    top_left = torch.maximum(box_i[..., :2], box_j[..., :2])
    bottom_right = torch.minimum(box_i[..., 2:], box_j[..., 2:])
    intersection = (bottom_right - top_left).clamp(min=0).prod(-1)

    area = (boxes[..., 2:] - boxes[..., :2]).prod(-1)
    smaller_area = torch.minimum(area[..., :, None], area[..., None, :])
    is_nearer = box_j[..., 3] > box_i[..., 3]
    return (intersection > share * smaller_area) & is_nearer


def _draw_bystanders(stance: Tensor, visible: Tensor, noise: Noise) -> Tensor:
    """Draw a stance ``[B, 1, N, 4]`` for every slot, just beyond the players, like an official."""
    mask = visible[..., None]
    outside = 10  # beyond any real coordinate
    left, furthest, _, _ = torch.where(mask, stance, outside).amin((1, 2)).split(1, dim=-1)
    right, nearest, _, _ = torch.where(mask, stance, -outside).amax((1, 2)).split(1, dim=-1)
    total_height = torch.where(visible, stance[..., 3], 0).sum((1, 2))
    body_height = (total_height / visible.sum((1, 2)).clamp(min=1))[:, None]

    # One on the near side is larger than the players, and one on the far side smaller.
    along, side, gap, size = noise.uniform(stance, 4, stance.shape[2]).unbind(1)
    is_near = side < 0.5
    x = torch.lerp(left - body_height, right + body_height, along)
    y = torch.where(is_near, nearest + 0.6 * gap * body_height, furthest - 0.4 * gap * body_height)
    height = body_height * torch.where(is_near, 1.0 + 0.3 * size, 0.6 + 0.4 * size)
    width = height * 0.38
    return torch.stack([x, y, width, height], dim=-1)[:, None]


def hide_actors(visible: Tensor, share: Tensor | float, noise: Noise) -> Tensor:
    """Occlude each actor for one stretch of ``share`` of the clip.

    A stretch may wrap round the end of the clip, so the same share is hidden at every step.
    """
    steps, slots = visible.shape[1:]
    start = noise.uniform(visible, 1, slots)
    elapsed = torch.arange(steps, device=visible.device)[:, None] / steps
    phase = (start + elapsed) % 1
    return visible & (phase >= share)


def occluded(batch: Batch, share: float, noise: Noise) -> Batch:
    """Return the batch with that done to every actor: the people, the ball and the scene."""
    visible = hide_actors(batch["visible"], share, noise)
    shown = hide_actors(visible.new_ones(*visible.shape[:2], 2), share, noise)
    return {
        **batch,
        "visible": visible,
        "hides_ball": ~shown[..., 0],
        "hides_scene": ~shown[..., 1],
    }


def follow_camera(path: Tensor, before: Tensor, after: Tensor, visible: Tensor) -> Tensor:
    """Move and scale the ball's path as a change of camera did the nearest player's box.

    The ball's depth is unknown, but at a touch it is that player's.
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

    ``times [K]`` are seconds from the key frame. The players' boxes give the jitter its scale.
    """
    heights = torch.where(visible, _heights(boxes)[..., 0], 0)
    body_height = FrameMean(visible.flatten(1).to(path.dtype))(heights.flatten(1))
    deviation = settings.jitter * body_height * noise.uniform(path, 1)
    per_axis = torch.cat([deviation / aspect[:, None], deviation], dim=-1)
    path = path + per_axis[:, None] * noise.normal(path)

    whole, flight, which_flight = noise.uniform(path, 3, 1).unbind(1)
    touch = 0.06 * noise.normal(path, 1)  # seconds from the key frame
    in_lost_flight = torch.where(which_flight < 0.5, times < touch, times > touch)

    # There may be two gaps, each of up to half a second.
    has_gap, place, length = noise.uniform(path, 3, 2, 1).unbind(1)
    middle = torch.lerp(times[0], times[-1], place)
    in_gap = (times - middle).abs() < length / 4

    lost = (in_gap & (has_gap < settings.gap)).any(1)
    lost |= in_lost_flight & (flight < settings.one_flight)
    lost |= whole < settings.hide
    return path.masked_fill(lost[..., None], torch.nan)


def _heights(boxes: Tensor) -> Tensor:
    return (boxes[..., 3:] - boxes[..., 1:2]).clamp(min=MIN_SIZE)


def _heads(boxes: Tensor) -> Tensor:
    """Return the middle ``[..., 2]`` of each box's top edge."""
    x1, y1, x2, _ = boxes.unbind(-1)
    return torch.stack([(x1 + x2) / 2, y1], dim=-1)
