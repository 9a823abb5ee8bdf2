"""Telling volleyball players from bystanders, and the side view from other views."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from gar.core.tensors import digest, load_tensors, load_weights, save_tensors
from gar.models.geometry import to_stance
from gar.models.heads import EXCLUDED, AttentionLayer
from gar.perception.detector import Detections, containment


def mirrored(boxes: Tensor) -> Tensor:
    """Swap left and right in ``boxes [..., 4]``."""
    left, top, right, bottom = boxes.unbind(-1)
    return torch.stack([1 - right, top, 1 - left, bottom], dim=-1)


# The colours of people's shirts, of their legs and of the floor that they stand on.


Patch = tuple[float, float, float, float]
"""The left, top, right and bottom of a rectangle, in fractions of a person's box."""

SHIRT: list[Patch] = [(0.3, 0.22, 0.7, 0.45)]
LEGS: list[Patch] = [(0.25, 0.6, 0.75, 0.8)]
FLOOR: list[Patch] = [
    (-0.5, 0.88, 0.0, 1.04),  # left of the feet
    (1.0, 0.88, 1.5, 1.04),  # right of the feet
    (0.1, 1.0, 0.9, 1.08),  # below the feet
]

LAB_WEIGHTS = (0.5, 1, 1)  # lightness counts half, because shadows change it
SAMPLES_PER_SIDE = 5  # each patch is read at a square grid of points

_TICKS = np.linspace(0, 1, SAMPLES_PER_SIDE)
_UNIT_GRID = np.stack(np.meshgrid(_TICKS, _TICKS), axis=-1).reshape(-1, 2)


def median_colours(image: np.ndarray, boxes: np.ndarray, patches: Sequence[Patch]) -> np.ndarray:
    """Return the median Lab colour ``[P, 3]`` in the ``patches`` of each of ``boxes [P, 4]``.

    Arguments:
        image: An RGB image ``[H, W, 3]``. A point beyond its edge takes the nearest pixel.
    """
    grids = [_place_in(np.array(patch), _UNIT_GRID) for patch in patches]
    points = _place_in(boxes[:, None], np.concatenate(grids))

    height, width = image.shape[:2]
    columns = (points[..., 0] * width).astype(int).clip(0, width - 1)
    rows = (points[..., 1] * height).astype(int).clip(0, height - 1)
    lab = cv2.cvtColor(image[rows, columns], cv2.COLOR_RGB2Lab)
    return np.median(lab, axis=1) * LAB_WEIGHTS


def _place_in(boxes: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return the points that lie at ``fractions [K, 2]`` of the sides of ``boxes [..., 4]``."""
    top_left = boxes[..., :2]
    size = boxes[..., 2:] - top_left
    return top_left + fractions * size


# Evidence from an image and from movement that a person is a player.
#
# Every colour is compared with those of the other likely players in the same frame, never with a
# fixed one. On a plain wooden floor, the floor's feature is then simply the same for everyone.


FEATURES = (
    "layout",  # the log-odds of playing, from where everyone stands
    "confidence",  # the log-odds of the detector's score
    "floor",  # the outlier score of the floor's colour
    "shirt",  # the outlier score of the shirt's colour
    "legs",  # the outlier score of the legs' colour
    "inside",  # the largest overlap with a surer box, as a share of the smaller of the two
    "surplus",  # near 1 if two whole teams are likelier than this person, and else near -1
)

PLAYERS_ON_COURT = 12

# These keep any one feature from outweighing all the others.
SCORE_RANGE = (0.01, 0.998)
MAX_LAYOUT_ODDS = 8

# A colour is usual if this many likely players are close to it. For shirts one team-mate and a
# little more is enough.
SHIRT_NEIGHBOURS = 1.2
FLOOR_NEIGHBOURS = 2.5
LEGS_NEIGHBOURS = 2.5
COLOUR_NOISE = 8  # Lab units; smaller differences between colours say little
MIN_WEIGHT = 1e-6  # keeps a mean over the likely players defined when there are none

OUTLIER_PENALTY = 2  # log-odds for each unit of outlier score, when people are ranked
SURPLUS_SOFTNESS = 2  # ranks; how gradually the surplus turns from -1 to 1

# These two were fitted to the people in five clips of the Volleyball dataset's training split.
MOVEMENT_WEIGHT = 1.4  # log-odds for each unit of log speed
MOVEMENT_MARGIN = 0.4  # how far below the players' mean log speed the evidence is even

MOVEMENT_ODDS_RANGE = (-2.5, 1)  # standing still says more than moving does
SPEED_OFFSET = 0.05  # body heights a second; it keeps the log speed of a still person finite


def log_odds(scores: np.ndarray) -> np.ndarray:
    """Turn a detector's scores into log-odds, which are finite even for scores of 0 and 1."""
    scores = scores.clip(*SCORE_RANGE)
    return np.log(scores / (1 - scores))


def image_features(
    image: np.ndarray, detections: Detections, layout_odds: np.ndarray
) -> np.ndarray:
    """Return each person's ``FEATURES``, ``[P, 7]``.

    Arguments:
        image: An RGB image, ``[H, W, 3]``.
        detections: The P people in it.
        layout_odds: Their log-odds of playing from where they stand, ``[P]``.
    """
    if len(layout_odds) == 0:
        return np.zeros((0, len(FEATURES)))

    layout = layout_odds.clip(-MAX_LAYOUT_ODDS, MAX_LAYOUT_ODDS)
    confidence = log_odds(detections.scores)
    probability = detections.scores / (1 + np.exp(-layout))

    boxes = detections.boxes
    floor = _outlier_scores(median_colours(image, boxes, FLOOR), probability, FLOOR_NEIGHBOURS)
    shirt = _outlier_scores(median_colours(image, boxes, SHIRT), probability, SHIRT_NEIGHBOURS)
    legs = _outlier_scores(median_colours(image, boxes, LEGS), probability, LEGS_NEIGHBOURS)

    inside = _overlap_with_surer_box(detections)
    rough_odds = layout + confidence - OUTLIER_PENALTY * (floor + shirt)
    surplus = _surplus(rough_odds)
    return np.stack([layout, confidence, floor, shirt, legs, inside, surplus], axis=1)


def _outlier_scores(colours: np.ndarray, probability: np.ndarray, neighbours: float) -> np.ndarray:
    """Score how far each of ``colours [P, 3]`` is from the players' colours.

    The score is the log distance to the k-th nearest player, less its mean among the players.
    Here k is ``neighbours``, and each person counts by their ``probability [P]`` of playing.
    """
    count = len(colours)
    distances = np.linalg.norm(colours[:, None] - colours, axis=2)
    nearest_first = distances.argsort(axis=1)

    weight_of_others = probability * (1 - np.eye(count))
    players_within = np.take_along_axis(weight_of_others, nearest_first, axis=1).cumsum(axis=1)
    rank = (players_within < neighbours).sum(axis=1).clip(max=count - 1)
    radius = np.sort(distances, axis=1)[np.arange(count), rank]

    log_radius = np.log(COLOUR_NOISE + radius)
    return log_radius - np.average(log_radius, weights=probability + MIN_WEIGHT)


def _overlap_with_surer_box(detections: Detections) -> np.ndarray:
    other_is_surer = detections.scores > detections.scores[:, None]
    overlap = containment(detections.boxes) * other_is_surer
    return overlap.max(axis=1)


def _surplus(odds: np.ndarray) -> np.ndarray:
    """Tell softly, from -1 to 1, whether two whole teams have better ``odds [P]`` than a person."""
    likelier_people = (odds > odds[:, None]).sum(axis=1)
    boundary = PLAYERS_ON_COURT - 0.5  # between the last player and the first person too many
    return np.tanh((likelier_people - boundary) / SURPLUS_SOFTNESS)


def movement_odds(speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
    """Return the log-odds ``[P]`` of playing that each person's speed adds.

    Speeds are compared with those of the likely players, so a pause counts against nobody.

    Arguments:
        speeds: ``[P]``, in body heights a second, and NaN where unknown.
        playing: ``[P]``, each person's log-odds of playing so far.
    """
    log_speeds = np.log(speeds + SPEED_OFFSET)
    is_reference = np.isfinite(log_speeds) & (playing > 0)
    if not is_reference.any():
        return np.zeros(len(speeds))

    relative = log_speeds - log_speeds[is_reference].mean()
    odds = MOVEMENT_WEIGHT * (relative + MOVEMENT_MARGIN)
    return np.nan_to_num(odds).clip(*MOVEMENT_ODDS_RANGE)


# The inputs of the player filter's network: where each person stands among the others.
#
# Positions and sizes are relative to those of the surely detected people, so that the camera's zoom
# and framing matter little. The bundled weights depend on every number in this file.


class Scaling(NamedTuple):
    """Brings a feature near to zero mean and unit size."""

    factor: float = 1
    divisor: float = 1
    offset: float = 0

    def apply(self, feature: Tensor) -> Tensor:
        return feature * self.factor / self.divisor + self.offset


SCALING = {
    "x": Scaling(divisor=3),  # of the feet, in mean heights from the mean
    "y": Scaling(),  # the same, downwards
    "depth": Scaling(),  # y in its standard deviations
    "head_y": Scaling(offset=1),  # of the top of the box
    "log_relative_height": Scaling(factor=2),
    "unexplained_height": Scaling(factor=3),  # the part of that which perspective does not explain
    "log_shape": Scaling(factor=2, offset=1.5),  # width over height
    "confidence": Scaling(divisor=2, offset=-1),  # the log-odds of the detector's score
    "cut_off": Scaling(),  # 1 if the box reaches the bottom of the image
    "log_height": Scaling(offset=2),  # in image heights
}

WAVES = (("x", 1), ("x", 3), ("y", 3))
"""The positions that also enter as a sine and a cosine, each with its frequency."""

LAYOUT_SIZE = len(SCALING) + 2 * len(WAVES)

SURE_ODDS = 3  # a box whose score has these log-odds has half the full weight in a mean
IMAGE_BOTTOM = 0.99  # a box that ends below this is taken to be cut off
MAX_FEATURE = 6  # larger values are clamped, so that one stray box cannot dominate

# These keep logarithms and quotients finite.
MIN_SIDE = 1e-3
MIN_TOTAL_WEIGHT = 1e-6
MIN_DEPTH_VARIANCE = 0.02


def layout_features(boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor) -> Tensor:
    """Describe each person by ``LAYOUT_SIZE`` numbers, ``[B, P, 16]``.

    Arguments:
        boxes: The people's boxes, ``[B, P, 4]``.
        odds: The log-odds of the detector's scores, ``[B, P]``.
        present: False for a slot that holds nobody, ``[B, P]``.
        aspect: Each image's width over its height, ``[B]``.
    """
    features = _measure(boxes, odds, present, aspect)

    columns = [scaling.apply(features[name]) for name, scaling in SCALING.items()]
    scaled = torch.stack(columns, dim=-1).clamp(-MAX_FEATURE, MAX_FEATURE)

    phases = torch.stack([frequency * features[name] for name, frequency in WAVES], dim=-1)
    return torch.cat([scaled, phases.sin(), phases.cos()], dim=-1)


def _measure(boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor) -> dict[str, Tensor]:
    """Return each of the features ``[B, P]`` in ``SCALING``, before it is scaled."""
    weights = torch.sigmoid(odds - SURE_ODDS) * present
    total_weight = weights.sum(-1, keepdim=True).clamp(min=MIN_TOTAL_WEIGHT)

    def mean(values: Tensor) -> Tensor:
        return (values * weights).sum(-1, keepdim=True) / total_weight

    x, y, width, height = to_stance(boxes, aspect).unbind(-1)
    width = width.clamp(min=MIN_SIDE)
    height = height.clamp(min=MIN_SIDE)

    mean_height = mean(height.log()).exp()
    x = (x - mean(x)) / mean_height
    y = (y - mean(y)) / mean_height
    relative_height = height / mean_height
    log_relative_height = relative_height.log()

    # People lower in the image are nearer, and so taller. This is the least-squares line.
    variance = mean(y.square()) + MIN_DEPTH_VARIANCE
    covariance = mean(y * log_relative_height)
    explained_height = y * covariance / variance

    return {
        "x": x,
        "y": y,
        "depth": y / variance.sqrt(),
        "head_y": y - relative_height,
        "log_relative_height": log_relative_height,
        "unexplained_height": log_relative_height - explained_height,
        "log_shape": (width / height).log(),
        "confidence": odds,
        "cut_off": (boxes[..., 3] > IMAGE_BOTTOM).to(boxes.dtype),
        "log_height": height.log(),
    }


# Checks on the layout network's opinion of where the camera stands.
#
# The network learned from simulated scenes, and too readily says that it sees the side view.


VIEWS = ("side", "end", "other")

# The probabilities of ``VIEWS`` when there is no doubt.
SURELY_END = (0.0, 1.0, 0.0)
SURELY_OTHER = (0.0, 0.0, 1.0)

MIN_PLAYERS = 6  # with fewer, sizes and shirts are too few to compare
SHORT_AND_TALL = (0.15, 0.85)  # quantiles of the boxes' heights, which leave out stray boxes
MAX_HEIGHT_RATIO = 2.1  # of tall boxes to short ones; 99.9% of annotated key frames stay below 2
CONTRAST_MARGIN = 10.0  # Lab units; by how much one contrast must exceed another to count


def checked_view(
    image: np.ndarray, players: np.ndarray, view: tuple[float, ...]
) -> tuple[float, ...]:
    """Correct the probabilities of ``VIEWS`` where the players' sizes or shirts rule them out.

    People of very different sizes are not on one court. Teams that divide into near and far, and
    not into left and right, are seen from behind the end line.

    Arguments:
        image: An RGB image, ``[H, W, 3]``.
        players: The boxes of its likely players, ``[P, 4]``.
        view: The layout network's probabilities.
    """
    if len(players) < MIN_PLAYERS:
        return view

    left, top, right, bottom = players.T
    short, tall = np.quantile(bottom - top, SHORT_AND_TALL)
    if tall / short > MAX_HEIGHT_RATIO:
        return SURELY_OTHER

    shirts = median_colours(image, players, SHIRT)
    near_against_far = _contrast(shirts, positions=bottom)
    left_against_right = _contrast(shirts, positions=(left + right) / 2)
    if near_against_far > left_against_right + CONTRAST_MARGIN:
        return SURELY_END
    return view


def _contrast(colours: np.ndarray, positions: np.ndarray) -> float:
    """Measure how ``colours [P, 3]`` differ between the two sides of the median position."""
    first_half, second_half = np.array_split(colours[positions.argsort()], 2)
    difference = np.median(first_half, axis=0) - np.median(second_half, axis=0)
    return float(np.linalg.norm(difference))


# Inputs of the any-view network: where people are in the image, and where that is on the floor.
#
# On a flat floor, a person's height in the image grows in a straight line with the row of their
# feet. That line tells how high the camera is, and gives the scale at each person. The bundled
# weights depend on every number in this file.


PERSPECTIVE_SCALING = {
    "image_x": Scaling(factor=3),  # of the feet, in image widths from the centre
    "image_y": Scaling(factor=4),  # the same, in image heights
    "off_axis": Scaling(divisor=2),  # from the image's middle column, in body heights
    "off_group": Scaling(divisor=2),  # from the column of everyone's mean, in body heights
    "distance_off_group": Scaling(divisor=1.5, offset=-1),  # the same, to either side
    "beyond_group": Scaling(divisor=3),  # how much further away than that mean, in body heights
    "log_scale": Scaling(factor=3),  # of the expected height, against the mean height
    "log_stature": Scaling(factor=4),  # of the height, against the expected height
    "growth": Scaling(factor=3, offset=-1),  # a body's height over the camera's, roughly
    "cut_at_side": Scaling(),  # 1 if the box reaches the left or the right of the image
    "log_aspect": Scaling(offset=-0.5),  # of the image
    "log_company": Scaling(factor=1.5, offset=-1.5),  # of the number of people who stand close by
    "off_company": Scaling(divisor=1.5),  # across, from where people stand closest together
    "overlap": Scaling(factor=2),  # the largest IoU with a surer box
}

INPUT_SIZE = LAYOUT_SIZE + len(PERSPECTIVE_SCALING)

LINE_SURE_ODDS = 2  # a box whose score has these log-odds has half the full weight in the line
EDGE = 0.01  # a box that ends within this of the image's edge is taken to be cut off
UPRIGHT_SHAPE = 0.7  # width over height; a wider box is of someone who sits or is half hidden
PARTIAL_WEIGHT = 0.05  # in the line, of a box that is wide or cut off
MIN_FEET_VARIANCE = 0.01  # in squared mean heights; keeps the line level if all feet are
MIN_SCALE = 0.25  # of the mean height; the line reaches zero at the horizon
USUAL_FOCAL_LENGTH = 1.2  # in image heights; the true one is unknown, so depths are rough
CLOSE_BY = 1.5  # body heights


def any_view_features(boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor) -> Tensor:
    """Add those in ``PERSPECTIVE_SCALING`` to ``layout_features``, for ``[B, P, INPUT_SIZE]``."""
    features = _measure_perspective(boxes, odds, present, aspect)
    columns = [scaling.apply(features[name]) for name, scaling in PERSPECTIVE_SCALING.items()]
    scaled = torch.stack(columns, dim=-1).clamp(-MAX_FEATURE, MAX_FEATURE)

    layout = layout_features(boxes, odds, present, aspect)
    return torch.cat([layout, scaled], dim=-1)


def _measure_perspective(
    boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor
) -> dict[str, Tensor]:
    """Return each of the features ``[B, P]`` in ``PERSPECTIVE_SCALING``, unscaled."""
    left, _, right, bottom = boxes.unbind(-1)
    x, y, width, height = to_stance(boxes, aspect).unbind(-1)
    height = height.clamp(min=MIN_SIDE)

    is_whole = (bottom < 1 - EDGE) & (width < UPRIGHT_SHAPE * height)
    weights = torch.sigmoid(odds - LINE_SURE_ODDS) * present
    weights = weights * torch.where(is_whole, 1, PARTIAL_WEIGHT)
    total_weight = weights.sum(-1, keepdim=True).clamp(min=MIN_TOTAL_WEIGHT)

    def mean(values: Tensor) -> Tensor:
        return (values * weights).sum(-1, keepdim=True) / total_weight

    mean_height = mean(height).clamp(min=MIN_SIDE)
    nearness = (y - mean(y)) / mean_height
    variance = mean(nearness.square()) + MIN_FEET_VARIANCE
    growth = mean(nearness * height / mean_height) / variance
    scale = (1 + growth * nearness).clamp(min=MIN_SCALE)
    expected_height = scale * mean_height

    off_group = (x - mean(x)) / expected_height
    beyond_group = USUAL_FOCAL_LENGTH * (1 / expected_height - 1 / mean_height)
    company = _company(off_group, beyond_group, present)
    centre = mean(company.square() * x) / mean(company.square()).clamp(min=MIN_TOTAL_WEIGHT)
    cut_at_side = (left < EDGE) | (right > 1 - EDGE)
    return {
        "image_x": x / aspect[:, None],
        "image_y": y,
        "off_axis": x / expected_height,
        "off_group": off_group,
        "distance_off_group": off_group.abs(),
        "beyond_group": beyond_group,
        "log_scale": scale.log(),
        "log_stature": (height / expected_height).log(),
        "growth": growth.expand_as(x),
        "cut_at_side": cut_at_side.to(boxes.dtype),
        "log_aspect": aspect.log()[:, None].expand_as(x),
        "log_company": company.clamp(min=1).log(),
        "off_company": (x - centre) / expected_height,
        "overlap": _iou_with_surer_box(boxes, odds, present),
    }


def _company(across: Tensor, depth: Tensor, present: Tensor) -> Tensor:
    """Count softly the people ``[B, P]`` who stand close to each one, themselves included."""
    across_gaps = across[..., None] - across[:, None]
    depth_gaps = depth[..., None] - depth[:, None]
    squared_distances = across_gaps.square() + depth_gaps.square()
    closeness = 1 / (1 + squared_distances / CLOSE_BY**2)
    return (closeness * present[:, None]).sum(-1)


def _iou_with_surer_box(boxes: Tensor, odds: Tensor, present: Tensor) -> Tensor:
    """Return each box's largest IoU ``[B, P]`` with one of a higher score."""
    left, top, right, bottom = boxes.unbind(-1)
    shared = _shared_lengths(left, right) * _shared_lengths(top, bottom)
    areas = (right - left) * (bottom - top)
    unions = areas[..., None] + areas[:, None] - shared
    is_surer = (odds[:, None] > odds[..., None]) & present[:, None]
    return (is_surer * shared / unions.clamp(min=MIN_SIDE**2)).amax(-1)


def _shared_lengths(starts: Tensor, ends: Tensor) -> Tensor:
    """Return the length ``[B, P, P]`` that each two of the intervals ``[B, P]`` share."""
    latest_start = torch.maximum(starts[..., None], starts[:, None])
    earliest_end = torch.minimum(ends[..., None], ends[:, None])
    return (earliest_end - latest_start).clamp(min=0)


FORMAT = "gar-players"
VERSION = 1
BUNDLED = Path(__file__).resolve().parents[1] / "bundled" / "players.safetensors"

ANY_VIEW_FORMAT = "gar-any-view-players"
BUNDLED_ANY_VIEW = BUNDLED.with_name("players-any-view.safetensors")

VIEW_DOUBT = 0.03
"""The share of probability that is spread evenly over ``VIEWS``, since real footage can be unlike
any simulated scene. One image then gives odds of at most about 100 to 1."""

LAYOUT_LENIENCE = 1.0  # log-odds for keeping someone; a lost player misleads more than a bystander

SURE_SCORE = 0.99  # what the detector gives a player in plain sight

MOST_PEOPLE = 32  # the network sees the surest detections; any beyond these are taken for crowd

# The size of the transformer.
WIDTH = 48
DEPTH = 3
HEADS = 3


class PlayerFilter(nn.Module):
    """Decides who plays volleyball, in two steps. It is the sport's ``PlayerClassifier``.

    First the layout network, a small transformer over everyone detected, scores each person by
    where they stand among the others. Then a logistic regression weighs that score against the
    evidence of the image, such as the colours of the person's shirt and of the floor.

    Attributes:
        cue_weights: The regression's weight for each of ``FEATURES``, and then its intercept.
    """

    cue_weights: Tensor

    file_format = FORMAT
    input_size = LAYOUT_SIZE
    describe = staticmethod(layout_features)

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(self.input_size, WIDTH),
            nn.SiLU(),
            nn.Linear(WIDTH, WIDTH),
        )
        self.layers = nn.ModuleList(AttentionLayer(WIDTH, HEADS) for _ in range(DEPTH))
        self.output = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1 + len(VIEWS)))

        # Until the regression is fitted, only the layout counts.
        weights = torch.zeros(len(FEATURES) + 1)
        weights[FEATURES.index("layout")] = 1
        self.register_buffer("cue_weights", weights)

    @property
    def identity(self) -> str:
        """A checksum of the weights. It keys cached tracks."""
        return digest(self.state_dict())

    def forward(
        self, boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the layout network. The arguments are those of ``layout_features``.

        Returns:
            Each person's log-odds of playing ``[B, P]``, and the logits of ``VIEWS``, ``[B, 3]``.
        """
        tokens = self.embed(self.describe(boxes, odds, present, aspect))
        mask = present[..., None].to(tokens.dtype)
        attention_bias = (1 - mask[:, None]) * EXCLUDED
        for layer in self.layers:
            tokens = layer(tokens, attention_bias)
        outputs = self.output(tokens)

        playing = outputs[..., 0]
        view_votes = outputs[..., 1:] * mask
        view_logits = view_votes.sum(1) / mask.sum(1).clamp(min=1)
        return playing, view_logits

    def classify(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Classify the P people in an RGB image ``[H, W, 3]``.

        Returns:
            Each person's log-odds of playing ``[P]``, and the probability of each of ``VIEWS``.
        """
        features, view = self.features(image, detections)
        odds = playing_odds(features, self.cue_weights.numpy())
        players = detections.boxes[likely_players(odds)]
        return odds, checked_view(image, players, view)

    def features(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Return each person's ``FEATURES``, ``[P, 7]``, and the network's view probabilities."""
        height, width = image.shape[:2]
        layout_odds, view = self._score_layout(detections, aspect=width / height)
        return image_features(image, detections, layout_odds), view

    def movement_odds(self, speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """Return the log-odds ``[P]`` of playing that each person's speed adds."""
        return movement_odds(speeds, playing)

    @torch.no_grad()
    def _score_layout(
        self, detections: Detections, aspect: float
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        layout_odds = np.full(len(detections.scores), -np.inf)
        if len(layout_odds) == 0:
            return layout_odds, SURELY_OTHER

        surest = np.argsort(-detections.scores, kind="stable")[:MOST_PEOPLE]
        boxes = torch.tensor(detections.boxes[surest]).float()
        odds = torch.tensor(log_odds(detections.scores)[surest]).float()
        present = torch.ones(len(surest), dtype=torch.bool)
        playing, view_logits = self(boxes[None], odds[None], present[None], torch.tensor([aspect]))

        layout_odds[surest] = playing[0].numpy()
        view = view_logits[0].softmax(0)
        return layout_odds, tuple(view.tolist())


class AnyViewFilter(PlayerFilter):
    """A player filter for footage from the side or from behind the end line.

    Its network also knows where people are in the image, and how their size changes with depth.
    The view comes from the boxes alone, since both teams may wear the same shirts.
    """

    file_format = ANY_VIEW_FORMAT
    input_size = INPUT_SIZE
    describe = staticmethod(any_view_features)

    def forward(
        self, boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the layout network. Once trained, it averages over the image and its mirror image."""
        playing, view_logits = super().forward(boxes, odds, present, aspect)
        if self.training:
            return playing, view_logits

        mirror_playing, mirror_logits = super().forward(mirrored(boxes), odds, present, aspect)
        return (playing + mirror_playing) / 2, (view_logits + mirror_logits) / 2

    def classify(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Classify the P people in an RGB image ``[H, W, 3]``.

        Returns:
            Each person's log-odds of playing ``[P]``, and the probability of each of ``VIEWS``.
            No probability is zero, so their logarithms can be added up.
        """
        features, view = self.features(image, detections)

        # The regression was fitted on side views. From the end it would hold the far team's low
        # scores against them, so there the layout decides alone.
        from_the_side = playing_odds(features, self.cue_weights.numpy())
        by_layout = features[:, FEATURES.index("layout")] + LAYOUT_LENIENCE
        side = view[VIEWS.index("side")]
        odds = side * from_the_side + (1 - side) * by_layout

        doubted_view = (1 - VIEW_DOUBT) * np.array(view) + VIEW_DOUBT / len(VIEWS)
        return odds, tuple(doubted_view.tolist())

    def view_of(self, boxes: np.ndarray, aspect: float) -> tuple[float, ...]:
        """Return the probabilities of ``VIEWS`` from the ``boxes [P, 4]`` of known players."""
        detections = Detections(boxes, np.full(len(boxes), SURE_SCORE))
        return self._score_layout(detections, aspect)[1]


Filter = TypeVar("Filter", bound=PlayerFilter)


def playing_odds(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn ``features [P, F]`` into log-odds ``[P]``, with F weights and then an intercept."""
    return features @ weights[:-1] + weights[-1]


def likely_players(odds: np.ndarray) -> np.ndarray:
    """Return the indices of those who more likely play than not, best first, up to two teams."""
    likeliest = np.argsort(-odds, kind="stable")[:PLAYERS_ON_COURT]
    return likeliest[odds[likeliest] > 0]


def save_filter(player_filter: PlayerFilter, path: Path) -> None:
    """Write a filter's weights, with the names of the features that they are for."""
    weights = player_filter.state_dict()
    save_tensors(path, player_filter.file_format, VERSION, weights, {"cues": FEATURES})


def load_filter(path: Path = BUNDLED) -> PlayerFilter:
    """Read a filter, by default the one that comes with gar. Torch's random state is kept."""
    return _load(PlayerFilter, path)


def load_any_view_filter(path: Path = BUNDLED_ANY_VIEW) -> AnyViewFilter:
    """Read the filter for footage from the side or from behind the end line."""
    return _load(AnyViewFilter, path)


def _load(filter_class: type[Filter], path: Path) -> Filter:
    with torch.random.fork_rng([]):
        player_filter = filter_class()
    weights, _ = load_tensors(path, filter_class.file_format, VERSION)
    load_weights(player_filter, weights, path)
    return player_filter.eval()
