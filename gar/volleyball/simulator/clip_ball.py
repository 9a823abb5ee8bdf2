"""A simulated ball for a real training clip, made from the clip's label and its players' actions.

It is the ball around a simulated touch of the same skill, moved to the clip's acting player. It
gives the label away, and so only training may call this module.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gar.core.errors import bad_input
from gar.core.noise import Noise
from gar.datasets.volleyball_labels import ACTIONS, LABELS, TOUCHES_AND_POINT
from gar.models.ball import FAR
from gar.models.features import Batch
from gar.models.geometry import FrameMean, from_stance, to_stance
from gar.perception.tracks import NO_ACTION
from gar.volleyball.simulator.camera import Camera
from gar.volleyball.simulator.game import Game
from gar.volleyball.simulator.match import play_rally

LIKELY_ACTIONS = {
    "set": {"setting": 3, "digging": 2, "falling": 1},
    "spike": {"spiking": 3, "setting": 2, "jumping": 2},
    "pass": {"digging": 3, "setting": 2, "falling": 2},
    "winpoint": {},
}
"""How strongly each annotated action marks the player who touches the ball."""

WINPOINT = TOUCHES_AND_POINT.index("winpoint")
MISTAKES = 0.04  # the share of clips with a stray ball, and again with another activity's flights
EXAMPLES = 500  # of each activity
REACH = 2  # seconds that each has before and after its key frame
RATE = 100  # its points a second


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

    # Whoever is annotated as setting plays the ball overhead, and whoever digs does not.
    paths, is_overhead = _filmed_flights(stance.device)
    action = batch["actions"][clips, player, None]
    fits = is_overhead[activity] == (action != ACTIONS.index("digging"))
    is_told = (action == ACTIONS.index("setting")) | (action == ACTIONS.index("digging"))
    flights = paths[activity, (noise.uniform(aspect, EXAMPLES) + fits * is_told).argmax(1)]
    moments = (RATE * (times + REACH)).round().long().clamp(0, 2 * RATE * REACH)
    offsets = flights[:, moments].to(stance)

    # Real boxes are often larger than their players, and a real camera's pan is less regular.
    offsets = offsets * (0.65 + 0.5 * noise.uniform(aspect, 1, 2))
    offsets += 0.08 * noise.normal(aspect, 1, 2)
    offsets[..., 0] += 0.8 * noise.normal(aspect, 1) * times

    # Perspective makes a near player's box larger, but so does a stretch, so it counts by half.
    mean_height = FrameMean(visible.to(stance.dtype))(stance[..., 3])
    scale = (height * mean_height).sqrt()
    ball_x = x + forward * scale * offsets[..., 0]
    ball_y = y - height + scale * offsets[..., 1]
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


@cache
def _filmed_flights(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return paths ``[activities, EXAMPLES, moments, 2]``, and which are played overhead.

    A path is in body heights from the top of the acting player's box: towards the net, and down.
    """
    random = np.random.default_rng(0)
    offsets = np.linspace(-REACH, REACH, 2 * RATE * REACH + 1)
    paths: dict[str, list[np.ndarray]] = {activity: [] for activity in TOUCHES_AND_POINT}
    overhead: dict[str, list[bool]] = {activity: [] for activity in TOUCHES_AND_POINT}
    while min(map(len, paths.values())) < EXAMPLES:
        game = Game(random, size=6, level=random.uniform(0.7, 1))
        events = [event for _ in range(10) for event in play_rally(game)]
        place = random.uniform((-2, -28, 3), (2, -14, 10))
        camera = Camera(place, target=np.zeros(3), focal=2, follows=random.random(), lag=0.7)
        clock = np.arange(0, game.now, 0.1)
        pan = camera.frames(game, clock, random)[:, 0]
        boxes = camera.boxes(game.bodies_at(np.array([event.time for event in events])))

        for event, players in zip(events, boxes, strict=True):
            # A key frame is close to its touch, and at any time in the cheering.
            key = event.time + random.normal(0.02, 0.6 if event.activity == "winpoint" else 0.07)
            ball, _ = camera.project(game.ball_at(key + offsets)[0])
            ball[:, 0] -= np.interp(key + offsets, clock, pan) - np.interp(key, clock, pan)
            left, top, right, bottom = players[event.player]
            scale = np.sqrt((bottom - top) * np.mean(players[:, 3] - players[:, 1]))
            path = (ball - ((left + right) / 2, top)) / scale
            paths[event.activity].append(path * (1 - 2 * event.team, 1))
            (contact,), _ = game.ball_at(np.array([event.time]))
            overhead[event.activity].append(contact[2] > 0.95 * game.stature[event.player])
    examples = np.array([each[:EXAMPLES] for each in paths.values()], np.float32)
    is_overhead = np.array([each[:EXAMPLES] for each in overhead.values()])
    return torch.tensor(examples, device=device), torch.tensor(is_overhead, device=device)
