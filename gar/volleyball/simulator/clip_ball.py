"""A simulated ball for a real training clip, made from the clip's label and its players' actions.

The ball flies under gravity into the acting player and out again. The touch before and the touch
after may fall within the clip too, so a path has up to four flights. It gives the label away, and
so only training may call this module.

Lengths are in the acting player's scale of body heights, as the image shows them. x points towards
the net and y points up. The ranges were set by eye to cover the annotated ball of the Volleyball
dataset's videos 7 and 10, and were widened for cameras that do not pan.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gar.core.errors import bad_input
from gar.core.noise import Noise
from gar.datasets.volleyball_labels import ACTIONS, LABELS, TOUCHES_AND_POINT
from gar.models.ball import FAR
from gar.models.features import Batch
from gar.models.geometry import FrameMean, from_stance, to_stance
from gar.perception.tracks import NO_ACTION

Range = tuple[float, float]


class Flight(NamedTuple):
    """The uniform ranges of a kind of flight that ends or begins at the clip's touch."""

    share: float  # how often a flight is of this kind
    forward: Range  # its speed towards the net at that touch, in body heights a second
    up: Range
    seconds: Range = (1, 2)  # how long it lasts
    further_forward: Range = (0, 0)  # the speeds of the flight beyond it, where the two meet
    further_up: Range = (0, 0)


INCOMING = {
    "set": (
        Flight(0.85, (-1, 3), (-5.5, -2)),  # a high pass
        Flight(0.15, (-2, 4), (-3.5, -0.5), (0.4, 0.9), (-8, -2), (-5, -1)),  # a flat dig
    ),
    "spike": (
        Flight(0.75, (-1.2, 1.5), (-4.5, -0.5)),  # a high set
        Flight(0.2, (-1, 1), (-1.5, 2), (0.25, 0.7), (-0.5, 2.5), (-5, -2)),  # a quick set
        Flight(0.05, (-3, 3), (-4, -1)),  # a pass from either side
    ),
    "pass": (
        Flight(0.5, (-7, -1.5), (-4.5, -1), (0.7, 1.4), (-1, 1), (-3, 0)),  # a serve or free ball
        Flight(0.3, (-11, -3), (-6, -1), (0.2, 0.65), (-1, 1), (-4, 0)),  # a spike
        Flight(0.15, (-3.5, 0.3), (-5.5, -1.5), (0.25, 1), (-8, 8), (-2, 1)),  # off the block
        Flight(0.05, (-2, 2), (-5.5, -2.5)),  # a team-mate's ball that cannot be attacked
    ),
    "winpoint": (Flight(1.0, (-4, 4), (-6, -0.5)),),  # a dead ball that falls to the floor
}
OUTGOING = {
    "set": (
        Flight(0.75, (-1.8, 1.8), (2.5, 6)),  # a high set
        Flight(0.25, (-1.5, 1.2), (1, 4), (0.25, 0.8), (2, 9), (-5, 0.5)),  # a quick set
    ),
    "spike": (
        Flight(0.5, (3, 11), (-6, 0.5), (0.2, 0.6), (-3, 5), (1.5, 6)),  # to the floor or a dig
        Flight(0.3, (3, 9), (-3, 1), (0.03, 0.16), (-6, 5), (-5, 4)),  # into the block
        Flight(0.2, (1, 5), (-1, 3), (0.5, 1.2), (-2, 1), (2, 5)),  # a tip or a roll shot
    ),
    "pass": (
        Flight(0.8, (0, 3.5), (2.5, 6.5)),  # to the setter
        Flight(0.13, (-3, 5), (0.5, 6)),  # astray
        Flight(0.07, (2.5, 6), (2, 5)),  # over the net
    ),
    "winpoint": (Flight(1.0, (-4, 4), (0.5, 5)),),
}

CONTACT = {
    "set": ((-0.15, 0.15), (-0.2, 0.2)),
    "spike": ((-0.1, 0.4), (-0.1, 0.35)),
    "pass": ((-0.1, 0.55), (-0.55, 0.1)),
    "winpoint": ((-6, 6), (-1.5, 1)),
}
"""The ranges of x and y from the top of the acting player's box to the ball at the touch."""

LIKELY_ACTIONS = {
    "set": {"setting": 3, "digging": 2, "falling": 1},
    "spike": {"spiking": 3, "setting": 2, "jumping": 2},
    "pass": {"digging": 3, "setting": 2, "falling": 2},
    "winpoint": {},
}
"""How strongly each annotated action marks the player who touches the ball."""

WINPOINT = TOUCHES_AND_POINT.index("winpoint")
MISTAKES = 0.04  # the share of clips with a stray ball, and again with another activity's flights


def simulate_ball(batch: Batch, labels: Sequence[str], times: Tensor, noise: Noise) -> Tensor:
    """Return a path ``[B, K, 2]`` at ``times [K]`` from the key frame, in fractions of the image.

    It is NaN outside the image, and throughout a clip whose players have no annotated actions.
    """
    for label in labels:
        if label not in LABELS:
            cause = f"no ball can be simulated for the label '{label}'"
            raise bad_input("train.augment.ball.simulate", cause, "Set it to false.")
    targets = batch["label"]
    sides, names = zip(*(label.split("_") for label in labels), strict=True)
    activity = targets.new_tensor([TOUCHES_AND_POINT.index(name) for name in names])[targets]
    forward = targets.new_tensor([1 if side == "left" else -1 for side in sides])[targets, None]

    aspect = batch["aspect"]
    key_frame = batch["boxes"].shape[1] // 2
    visible = batch["visible"][:, key_frame]
    stance = to_stance(batch["boxes"][:, key_frame], aspect)
    player = _acting_player(stance, visible, batch["actions"], activity, forward, noise)
    clips = torch.arange(len(player), device=player.device)
    x, y, _, height = stance[clips, player].split(1, dim=-1)

    is_stray, is_other, which = noise.uniform(aspect, 3).unbind(1)
    activity = torch.where(is_other < MISTAKES, (which * len(TOUCHES_AND_POINT)).long(), activity)
    activity = activity.masked_fill(is_stray < MISTAKES, WINPOINT)
    offsets = _draw_offsets(activity, times, aspect, noise)

    # Perspective makes a near player's box larger, but so does a stretch, so it counts by half.
    mean_height = FrameMean(visible.to(stance.dtype))(stance[..., 3])
    scale = (height * mean_height).sqrt()
    ball_x = x + forward * scale * offsets[..., 0]
    ball_y = y - height - scale * offsets[..., 1]
    no_size = torch.zeros_like(ball_x)
    path = from_stance(torch.stack([ball_x, ball_y, no_size, no_size], dim=-1), aspect)[..., :2]

    has_actions = (visible & (batch["actions"] != NO_ACTION)).any(1)
    in_image = ((path >= 0) & (path <= 1)).all(-1)
    seen = in_image & has_actions[:, None]
    return path.masked_fill(~seen[..., None], torch.nan)


def _acting_player(
    stance: Tensor,
    visible: Tensor,
    actions: Tensor,
    activity: Tensor,
    forward: Tensor,
    noise: Noise,
) -> Tensor:
    """Choose the slot ``[B]`` of the player who touches the ball, from the key frame's players."""
    table = [
        [LIKELY_ACTIONS[name].get(action, 0) for action in ACTIONS] for name in TOUCHES_AND_POINT
    ]
    is_annotated = actions != NO_ACTION
    marks = stance.new_tensor(table)[activity].gather(1, actions * is_annotated) * is_annotated

    x, _, _, height = stance.unbind(-1)
    net = x.masked_fill(~visible, torch.nan).nanquantile(0.5, dim=1, keepdim=True)
    on_own_side = (x - net) * forward < 0.7 * height  # the median is only a guess at the net
    score = marks + 2.5 * on_own_side + noise.uniform(x)
    return score.masked_fill(~visible, -FAR).argmax(1)


def _draw_offsets(activity: Tensor, times: Tensor, like: Tensor, noise: Noise) -> Tensor:
    """Draw the ball's path ``[B, K, 2]``, measured from the top of the acting player's box."""
    # On average a touch is just before the key frame. A dead ball bounces at any time.
    deviation = torch.where((activity == WINPOINT)[:, None], 0.6, 0.07)
    time = times + 0.02 - deviation * noise.normal(like, 1)

    gravity = 4.0 + 2.5 * noise.uniform(like, 1)  # 9.8 m/s² is 5.4 for a box of 1.8 m
    before = _draw_flight(INCOMING, activity, time, gravity, noise)
    after = _draw_flight(OUTGOING, activity, time, gravity, noise)
    offsets = torch.where(time[..., None] < 0, before, after)
    offsets[..., 0] += 1.2 * noise.normal(like, 1) * time.square() / 2  # a pan, and the air

    contact_ranges = like.new_tensor([CONTACT[name] for name in TOUCHES_AND_POINT])
    contact = _within(contact_ranges[activity], noise)
    contact = contact + 0.06 * noise.normal(contact)
    return offsets + contact[:, None]


def _draw_flight(
    kinds: Mapping[str, Sequence[Flight]],
    activity: Tensor,
    time: Tensor,
    gravity: Tensor,
    noise: Noise,
) -> Tensor:
    """Draw a flight for each clip, and return its offset ``[B, K, 2]`` at ``time [B, K]``."""
    shares = []
    ranges = []
    for index, name in enumerate(TOUCHES_AND_POINT):
        for share, *numbers in kinds[name]:
            shares.append(share * (activity == index))
            ranges.append(numbers)
    cumulative = torch.stack(shares, dim=1).cumsum(1)
    draw = noise.uniform(gravity, 1) * cumulative[:, -1:]
    chosen = (cumulative > draw).int().argmax(1)
    flight = _within(gravity.new_tensor(ranges)[chosen], noise)

    velocity, seconds, further_velocity = flight[:, None].split([2, 1, 2], dim=-1)
    time = time[..., None]
    first_time = time.clamp(-seconds, seconds)
    further_time = time - first_time
    drift = velocity * first_time + further_velocity * further_time
    drop = gravity[..., None] * (first_time.square() + further_time.square()) / 2
    return drift - drop * drift.new_tensor([0, 1])


def _within(ranges: Tensor, noise: Noise) -> Tensor:
    """Draw uniformly from ``ranges [B, R, 2]``, to ``[B, R]``."""
    low, high = ranges.unbind(-1)
    return torch.lerp(low, high, noise.uniform(low))
