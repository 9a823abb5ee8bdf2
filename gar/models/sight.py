"""What the reader sees of a stretch of video, and the features that it makes of that.

A *sight* has T steps, ten a second. Lengths are in image heights, on a plane from which the
camera's motion has been taken out where that is known.

| key | shape | holds |
|---|---|---|
| ``boxes`` | ``[B, T, N, 4]`` | x1 y1 x2 y2 of everyone, whether they play or not |
| ``ids`` | ``[B, T, N]`` | who is in each slot, or ``NOBODY`` |
| ``age`` | ``[B, T]`` | the seconds to the nearest detection, from which the boxes are |
| ``ball`` | ``[B, 3T, 2]`` | the ball's centre at each step and 1/30 s to either side, or NaN |
| ``frame`` | ``[B, T, 4]`` | the image's edges |
| ``within`` | ``[B, T]`` | false for the steps before a shot begins or after it ends |
| ``appearance`` | ``[B, T, N, A]`` | optional: a backbone's features, or zeros |

Saved readers depend on every number here, and on the order of the features.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from gar.core.arrays import nearest_index
from gar.models.features import BALL, PLAYER, Actors, Batch, Sample
from gar.perception.camera import CameraPath
from gar.perception.tracks import NOBODY, TrackerState, Trajectories

STEP = 0.1  # seconds
BALL_RATE = 30
SIGHT_SIZE = 28  # the features of an actor

Looks = Callable[[TrackerState], dict[int, np.ndarray]]
"""Gives the appearance of the people at one detection, by id, as far as it is known."""


def people_at(
    times: np.ndarray, detected_at: np.ndarray, boxes: np.ndarray, ids: np.ndarray
) -> Sample:
    """Return ``boxes``, ``ids`` and ``age`` at ``times``, from D detections ``[D, N, ...]``.

    The people are those of the nearest detection, on their way to where the other one has them.
    """
    near = nearest_index(detected_at, times)
    lags = times - detected_at[near]
    far = (near + np.sign(lags).astype(int)).clip(0, len(detected_at) - 1)
    age = np.abs(lags).astype("f4")
    shares = age / np.abs(detected_at[far] - detected_at[near]).clip(min=1e-6)
    shares = shares[:, None] * (ids[near] == ids[far])
    moved = boxes[near] + shares[..., None] * (boxes[far] - boxes[near])
    is_recent = age < 1.6  # seconds, after which people may be anywhere
    recent_ids = np.where(is_recent[:, None], ids[near], NOBODY)
    return {"boxes": moved.astype("f4"), "ids": recent_ids, "age": age}


def sight_of(
    times: np.ndarray,
    players: Trajectories,
    ball: np.ndarray,
    aspect: float,
    slots: int,
    camera: CameraPath | None = None,
    looks: Looks | None = None,
) -> Sample:
    """Return the sight of one shot at steps ``times``, with no batch dimension.

    ``ball [P, 3]`` has the time, x and y of each sighting, in fractions of the image.
    """

    def on_plane(moments: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Move points or boxes ``[M, ..., 2 or 4]``, each at its moment."""
        points = fractions.reshape(len(moments), fractions[:1].size // 2, 2)
        if camera is not None:
            poses = camera.poses[nearest_index(camera.times, moments)]
            steady = (points * camera.size) @ poses[:, :2, :2].transpose(0, 2, 1)
            points = (steady + poses[:, None, :2, 2]) / camera.size
        return (points * (aspect, 1)).reshape(fractions.shape)

    # A person keeps their slot for as long as they are tracked. The likeliest get one first.
    states = [TrackerState(-math.inf)]
    if players.times:
        indices = np.unique(nearest_index(players.times, times)).tolist()
        states = [players.states[index] for index in indices]
    boxes = np.zeros((len(states), slots, 4))
    ids = np.full((len(states), slots), NOBODY)
    slot_of: dict[int, int] = {}
    described: dict[tuple[int, int], np.ndarray] = {}
    for row, state in enumerate(states):
        state = state.select(state.visible)
        state = state.select(np.argsort(-state.playing, kind="stable")[:slots])
        people = state.ids.tolist()
        slot_of = {person: slot_of[person] for person in people if person in slot_of}
        free = iter(sorted(set(range(slots)) - set(slot_of.values())))
        slot_of |= {person: next(free) for person in people if person not in slot_of}
        filled = [slot_of[person] for person in people]
        boxes[row, filled] = state.boxes
        ids[row, filled] = state.ids
        if looks is not None:
            seen = looks(state)
            described |= {(row, slot_of[each]): seen[each] for each in people if each in seen}

    detected_at = np.array([state.time for state in states]).clip(min=times[0] - 10)
    sight = people_at(times, detected_at, on_plane(detected_at, boxes), ids)
    if described:
        appearance = np.zeros((len(states), slots, len(next(iter(described.values())))), "f2")
        appearance[tuple(np.transpose(list(described)))] = list(described.values())
        sight["appearance"] = appearance[nearest_index(detected_at, times)]

    first, stop = np.searchsorted(ball[:, 0], [times[0] - 1, times[-1] + 1])
    ball = ball[first:stop]
    path = np.column_stack([ball[:, 0], on_plane(ball[:, 0], ball[:, 1:])])
    frame = on_plane(times, np.tile([0.0, 0, 1, 1], (len(times), 1))).astype("f4")
    within = np.ones(len(times), bool)
    return sight | {"ball": ball_around(times, path), "frame": frame, "within": within}


def ball_around(times: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Return a sight's ``ball`` at steps ``times``, from sightings ``[P, 3]`` of time, x and y."""
    moments = np.add.outer(times, np.array([-1, 0, 1]) / BALL_RATE).ravel()
    if not len(path):
        return np.full((len(moments), 2), np.nan, "f4")

    seen_at, x, y = path.T
    bounds = np.concatenate([[-np.inf], seen_at, [np.inf]])
    after = np.searchsorted(bounds, moments)
    since = moments - bounds[after - 1]
    until = bounds[after] - moments
    is_known = (since + until < 0.27) | (np.minimum(since, until) < 0.5 / BALL_RATE)
    centres = np.column_stack([np.interp(moments, seen_at, x), np.interp(moments, seen_at, y)])
    return np.where(is_known[:, None], centres, np.nan).astype("f4")


def stretched(sight: Sample, factor: float) -> Sample:
    """Return a sight that is so many times as wide. A negative ``factor`` mirrors it."""
    changed = {name: sight[name].copy() for name in ("boxes", "frame", "ball")}
    for values in changed.values():
        values[..., ::2] = np.sort(factor * values[..., ::2])
    return sight | changed


def describe(sight: Batch) -> Actors:
    """Return the people and, in the last slot, the ball, with ``SIGHT_SIZE`` features each."""
    visible = sight["ids"] != NOBODY
    left, top, right, feet = sight["boxes"].unbind(-1)
    frame_start, frame_end = sight["frame"][:, :, None].split(2, dim=-1)
    frame_size = frame_end - frame_start
    heights = (feet - top).clamp(min=1e-3)
    heads = torch.stack([(left + right) / 2, top], dim=-1)
    in_image = (heads - frame_start) / frame_size - 0.5

    # The unit and the origin are the size and the place of those in the middle of the image.
    weights = visible * torch.exp(-4 * in_image.square().sum(-1))
    log_unit = _running_mean(heights.log()[..., None], weights, (frame_size[..., 1:] / 5).log())
    origin = _running_mean(heads, weights, (frame_start + frame_end) / 2)
    unit = log_unit.exp()

    place, lag, flight, log_gravity = _describe_flight(sight["ball"], unit)
    has_ball = lag.abs() < 1
    ball_in_image = (place - frame_start) / frame_size - 0.5
    contact, bend = _sharpest_bend(sight["ball"], unit, default=place)
    ball = [((place - origin) / unit / 2).asinh(), 2 * ball_in_image.clamp(-1, 1), lag]
    ball += [flight, bend]

    own = heights[..., None]
    to_ball = (place - heads) / own
    to_contact = (contact - heads) / own
    beside, above = to_contact.square().split(1, dim=-1)  # squared distances from the head
    spot = torch.cat([heads, feet[..., None]], dim=-1)
    earlier, later = (_change(spot, sight["ids"], steps) / own for steps in (-1, 1))
    people = [
        ((heads - origin) / unit / 2).asinh(),
        ((feet[..., None] - origin[..., 1:]) / unit - 1).asinh(),
        2 * (own.log() - log_unit),
        2 * ((right - left).clamp(min=1e-3) / heights / 0.45).log().clamp(-1.5, 1.5)[..., None],
        2 * in_image,
        torch.exp(-10 * (frame_end[..., 1:] - feet[..., None]).abs() / own),  # cut by the edge
        _among_others(heads[..., 0], feet, heights, visible, weights),
        (5 * (later - earlier)).asinh(),
        (3 * _change(spot, sight["ids"], -6) / own).asinh(),
        (3 * _change(spot, sight["ids"], 6) / own).asinh(),
        2 * torch.exp(-5 * sight["age"])[..., None, None].expand_as(own),
        has_ball * (2 * to_ball).asinh(),
        has_ball * (3 * to_contact).asinh(),
        has_ball * 3 * torch.exp(-2 * beside - above),
        has_ball * 3 * torch.exp(-8 * beside),
        # Gravity says how far away the ball is, and a person's height how far away they are.
        (2 * (log_gravity - own.log() + log_unit)).nan_to_num().clamp(-3, 3),
    ]

    of_people = torch.cat(people, -1)
    of_ball = pad(torch.cat(ball, -1), (0, 4))  # to the width of a person's features
    features = torch.cat([of_people, of_ball], dim=2)
    visible = torch.cat([visible, has_ball[..., 0]], dim=2) & sight["within"][..., None]
    kind = torch.tensor([PLAYER] * heights.shape[2] + [BALL])
    return Actors(torch.where(visible[..., None], features, 0), visible, kind=kind)


def _among_others(
    x: Tensor, feet: Tensor, heights: Tensor, visible: Tensor, weights: Tensor
) -> Tensor:
    """Return ``[B, T, N, 3]``: who is off the common floor, and who has company left and right."""
    shares = weights / weights.sum(2, keepdim=True).clamp(min=1e-6)
    mean_height = (shares * heights).sum(2, keepdim=True).clamp(min=1e-3)
    lower = (feet - (shares * feet).sum(2, keepdim=True)) / mean_height
    taller = heights / mean_height - 1
    growth = (shares * lower * taller).sum(2, keepdim=True)
    growth = growth / ((shares * lower.square()).sum(2, keepdim=True) + 1e-3)

    rightward = (x[:, :, None] - x[..., None]) / heights[..., None]
    downward = (feet[:, :, None] - feet[..., None]) / heights[..., None]
    company = visible[:, :, None] / (1 + rightward.square() / 4 + 4 * downward.square())
    to_the_right = (company * rightward.sign()).sum(3)
    off_floor = (3 * (taller - growth * lower)).asinh()
    return torch.stack([off_floor, company.sum(3) / 2 - 1.5, to_the_right / 2], dim=-1)


def _running_mean(values: Tensor, weights: Tensor, default: Tensor) -> Tensor:
    """Average ``values [B, T, N, K]`` over the people and over 3 s each way: ``[B, T, 1, K]``."""
    sums = torch.cat([values, torch.ones_like(values[..., :1])], -1) * weights[..., None]
    sums = avg_pool1d(sums.sum(2).mT, 61, stride=1, padding=30).mT[:, :, None]
    return (sums[..., :-1] + 1e-4 * default) / (sums[..., -1:] + 1e-4)


def _change(values: Tensor, ids: Tensor, steps: int) -> Tensor:
    """Return by how much ``values [B, T, N, K]`` differ ``steps`` later, for the same person."""
    others = (torch.arange(ids.shape[1], device=ids.device) + steps).clamp(0, ids.shape[1] - 1)
    return (values[:, others] - values) * (ids[:, others] == ids)[..., None]


def _sharpest_bend(path: Tensor, unit: Tensor, default: Tensor) -> tuple[Tensor, Tensor]:
    """Return where the ball would be touched within 1/6 s of a step, and that bend's lag and size.

    Each is ``[B, T, 1, 2]``. The end of a path counts as a slight bend.
    """
    reach = 5
    padded = pad(path, (0, 0, reach + 2, reach + 3), value=torch.nan)
    nearby = padded.unfold(1, 2 * reach + 7, 3).mT  # with 3 more sightings at each end
    places = nearby[:, :, 3:-3]
    before, after = nearby[:, :, :-6], nearby[:, :, 6:]
    turns = (before + after - 2 * places) / unit
    seen = nearby[..., 0].isfinite()
    is_end = ~(seen[:, :, 2:-4] & seen[:, :, 4:-2])
    sizes = turns.norm(dim=-1).nan_to_num() + 0.15 * is_end
    seen_sizes = torch.where(seen[:, :, 3:-3], sizes, -1)
    size, sharpest = seen_sizes.max(-1, keepdim=True)

    is_seen = size[..., None] >= 0
    contact = places.gather(2, sharpest[..., None].expand(-1, -1, 1, 2))
    bend = torch.stack([sharpest / reach - 1, (4 * size).asinh()], dim=-1)
    return torch.where(is_seen, contact, default), bend * is_seen


def _describe_flight(path: Tensor, unit: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the ball's place, that sighting's lag, its flight, and the log of gravity's pull.

    Each is ``[B, T, 1, ...]``. The lag is 1 or more where the ball is missing. The pull is relative
    to that on a ball beside a person of the height ``unit``, and NaN where it cannot be told.
    """
    reach = 10
    padded = pad(path, (0, 0, reach - 1, reach), value=torch.nan)  # a step is the second of three
    nearby = padded.unfold(1, 2 * reach + 1, 3).mT
    lags = torch.arange(-reach, reach + 1, device=path.device) / reach  # from -1 to 1
    seen = nearby[..., 0].isfinite()  # [B, T, 21]
    nearest = torch.where(seen, lags.abs(), 2).argmin(-1, keepdim=True)
    place = nearby.gather(2, nearest[..., None].expand(-1, -1, 1, 2)).nan_to_num()
    lag = torch.where(seen.any(-1, keepdim=True), lags[nearest], 2)

    # The way that it makes in the step before and in the step after, in units a second.
    offsets = (nearby - place) / unit
    ways = offsets[:, :, [reach, reach + 3]] - offsets[:, :, [reach - 3, reach]]
    features = [(ways / STEP / 2).asinh().nan_to_num().flatten(2)]

    # Parabolas through the third of a second before, through that after, and through both.
    seconds = reach / BALL_RATE
    weights = seen[:, :, None] * torch.stack([lags <= 0, lags >= 0, lags < 2]).to(path.dtype)
    powers = torch.stack([torch.ones_like(lags), lags, lags.square() / 2], dim=-1)  # [21, 3]
    offsets = offsets.nan_to_num()[:, :, None]
    weighted = (weights[..., None] * powers).mT
    ridge = torch.diag(lags.new_tensor([1e-4, 1e-3, 2e-3]))
    fits = torch.linalg.solve(weighted @ powers + ridge, weighted @ offsets)  # [B, T, 3, 3, 2]
    completeness = weights.sum(-1) / (reach + 1)
    pulls = fits[..., 2, 1] / seconds**2 / (9.81 / 1.7)
    misses = (weights[..., None] * (powers @ fits - offsets).square())[:, :, 2].sum((2, 3))
    misses = (misses / seen.sum(-1).clamp(min=1)).sqrt()
    features += [(fits[:, :, :2, 1] / seconds / 2).asinh().flatten(2), pulls.asinh(), completeness]

    is_clear = (completeness[..., 2] > 1.1) & (misses < 0.04 * pulls[..., 2])
    log_gravity = torch.where(is_clear, pulls[..., 2].clamp(0.1, 10).log(), torch.nan)
    across = (fits[:, :, 2, 2, 0] / seconds**2 / 3).asinh()
    features.append(torch.stack([across, (20 * misses).log1p(), 2 * log_gravity.nan_to_num()], -1))
    return place, lag[..., None], torch.cat(features, -1)[:, :, None], log_gravity[..., None, None]
