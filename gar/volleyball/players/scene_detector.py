"""The detector of a simulated scene. Like a real one, it misses, doubles and misplaces people."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from gar.detection.boxes import areas, intersections

MIN_AREA = 1e-9  # avoids dividing by the area of an empty box

# Scores, all as log-odds.
CLEAR_LOG_ODDS = 5.0  # of a player, or of anyone who stands
SEATED_LOG_ODDS = 1.2
MAX_SEATED_HEIGHT = 1.5  # metres
OCCLUSION_PENALTY = 4  # for being wholly behind someone
TRUNCATION_PENALTY = 3  # for being wholly outside the image
MEAN_RANDOM_PENALTY = 1
LOG_ODDS_STD = 0.6  # of the noise on a whole scene, and again on each person
MIN_LOG_ODDS = -0.85  # the detector's threshold, a score of 0.3
MAX_LOG_ODDS = 6.2  # a score of 0.998
MEAN_DUPLICATE_MARGIN = 1.3  # above the threshold

# Misses.
MIN_SHARE_IN_IMAGE = 0.15
MISS_RATE = 0.03
HEAVY_OCCLUSION = 0.55  # the share of a box that is covered
EXTRA_MISS_RATE = 0.5  # under heavy occlusion

# Duplicates: a second, looser box on one person.
DUPLICATE_RATES = (0, 0.15)  # each scene draws one
LIGHT_OCCLUSION = 0.2
EXTRA_DUPLICATE_RATE = 0.4  # under at least light occlusion

# The standard deviations of x1, y1, x2 and y2, as shares of a box's width and height.
BOX_JITTER = (0.07, 0.03, 0.07, 0.03)
DUPLICATE_JITTER = (0.3, 0.2, 0.3, 0.2)
MIN_BOX_SIDE = 0.004  # as a share of the image


@dataclass(frozen=True)
class SimulatedDetections:
    """What the detector reports, with the truth about each box.

    Attributes:
        boxes: The boxes ``[D, 4]``, in fractions of the image.
        log_odds: The detector's scores ``[D]``.
        playing: Whether each box ``[D]`` is a player's. A duplicate never is.

    Example:
        >>> boxes = np.array([[0.4, 0.4, 0.5, 0.7], [1.2, 0.4, 1.3, 0.7]])  # one is out of view
        >>> heights = np.array([1.8, 1.8])
        >>> playing = np.array([True, False])
        >>> simulate_detector(boxes, heights, playing, np.random.default_rng(0)).playing.tolist()
        [True]
    """

    boxes: np.ndarray
    log_odds: np.ndarray
    playing: np.ndarray


def simulate_detector(
    boxes: np.ndarray, heights: np.ndarray, playing: np.ndarray, rng: Generator
) -> SimulatedDetections:
    """Return what a detector would report of some people, with the highest score first.

    Arguments:
        boxes: Their true boxes ``[P, 4]``, which may reach outside the image.
        heights: Their heights ``[P]`` in metres.
        playing: Whether each ``[P]`` is a player.
        rng: Draws the detector's errors.
    """
    occlusion = occlusions(boxes)
    share_in_image = _share_in_image(boxes)
    is_clear = playing | (heights > MAX_SEATED_HEIGHT)

    log_odds = _draw_log_odds(is_clear, occlusion, share_in_image, rng)
    found = _draw_found(occlusion, share_in_image, rng)
    duplicated = found & _draw_duplicated(occlusion, rng)

    duplicate_boxes = _jitter(boxes, DUPLICATE_JITTER, rng)[duplicated]
    found_boxes = _jitter(boxes, BOX_JITTER, rng)[found]
    duplicate_count = len(duplicate_boxes)
    duplicate_log_odds = MIN_LOG_ODDS + rng.exponential(MEAN_DUPLICATE_MARGIN, duplicate_count)
    duplicate_playing = np.zeros(duplicate_count, bool)

    return _postprocess(
        boxes=np.concatenate([found_boxes, duplicate_boxes]),
        log_odds=np.concatenate([log_odds[found], duplicate_log_odds]),
        playing=np.concatenate([playing[found], duplicate_playing]),
    )


def occlusions(boxes: np.ndarray) -> np.ndarray:
    """Return the largest share ``[P]`` of each box that one person in front of it covers."""
    clipped = boxes.clip(0, 1)
    own_areas = areas(clipped).clip(min=MIN_AREA)
    covered = intersections(clipped, clipped) / own_areas[:, None]
    bottoms = boxes[:, 3]
    in_front = bottoms[None, :] > bottoms[:, None]  # [i, j]: j stands lower in the image than i
    return np.where(in_front, covered, 0).max(axis=1)


def _share_in_image(boxes: np.ndarray) -> np.ndarray:
    full_areas = areas(boxes).clip(min=MIN_AREA)
    return areas(boxes.clip(0, 1)) / full_areas


def _draw_log_odds(
    is_clear: np.ndarray, occlusion: np.ndarray, share_in_image: np.ndarray, rng: Generator
) -> np.ndarray:
    count = len(is_clear)
    log_odds = np.where(is_clear, CLEAR_LOG_ODDS, SEATED_LOG_ODDS)
    log_odds += rng.normal(0, LOG_ODDS_STD)
    log_odds -= OCCLUSION_PENALTY * occlusion
    log_odds -= TRUNCATION_PENALTY * (1 - share_in_image)
    log_odds -= rng.exponential(MEAN_RANDOM_PENALTY, count)
    log_odds += rng.normal(0, LOG_ODDS_STD, count)
    return log_odds


def _draw_found(occlusion: np.ndarray, share_in_image: np.ndarray, rng: Generator) -> np.ndarray:
    extra_rates = np.where(occlusion > HEAVY_OCCLUSION, EXTRA_MISS_RATE, 0)
    noticed = rng.random(len(occlusion)) > MISS_RATE + extra_rates
    return noticed & (share_in_image > MIN_SHARE_IN_IMAGE)


def _draw_duplicated(occlusion: np.ndarray, rng: Generator) -> np.ndarray:
    draws = rng.random(len(occlusion))
    scene_rate = rng.uniform(*DUPLICATE_RATES)
    extra_rates = np.where(occlusion > LIGHT_OCCLUSION, EXTRA_DUPLICATE_RATE, 0)
    return draws < scene_rate + extra_rates


def _jitter(boxes: np.ndarray, std: tuple[float, ...], rng: Generator) -> np.ndarray:
    sizes = boxes[:, 2:] - boxes[:, :2]
    noise = rng.normal(0, std, boxes.shape)
    return boxes + np.tile(sizes, 2) * noise


def _postprocess(
    boxes: np.ndarray, log_odds: np.ndarray, playing: np.ndarray
) -> SimulatedDetections:
    """Clip the boxes to the image, drop the weak and the tiny, and sort the rest by score."""
    boxes = boxes.clip(0, 1)
    log_odds = log_odds.clip(max=MAX_LOG_ODDS)

    sizes = boxes[:, 2:] - boxes[:, :2]
    large_enough = (sizes > MIN_BOX_SIDE).all(axis=1)
    kept = np.flatnonzero(large_enough & (log_odds > MIN_LOG_ODDS))
    kept = kept[np.argsort(-log_odds[kept], kind="stable")]
    return SimulatedDetections(boxes[kept], log_odds[kept], playing[kept])
