"""A simulated detector that doubts and misses small people, such as the far team."""

import numpy as np
from numpy.random import Generator

from gar.volleyball.players.scene_detector import (
    MAX_LOG_ODDS,
    MIN_LOG_ODDS,
    SimulatedDetections,
    occlusions,
    simulate_detector,
)
from gar.volleyball.players.scene_people import HEIGHT, STANDING_HEIGHTS

# Each scene draws one of each, since detectors and the sharpness of footage differ.
CLEAR_HEIGHTS = (0.08, 0.2)  # of the image; a smaller box has a lower score
DOUBT_POWERS = (0.3, 1.5)  # how quickly the score falls with the box's height
SMALL_MISS_RATES = (0, 0.5)  # of a box of no size; the rate falls to 0 at the clear height
SCORE_GAINS = (0.9, 1.4)  # on the margin of each score above the threshold

# Of someone who stands behind another, the detector often boxes only the upper part.
HIDDEN_SHARE = 0.3  # of the box
PARTIAL_RATES = (0.2, 0.8)  # among those who are hidden; each scene draws one
STRAY_PARTIAL_RATE = 0.04  # among the others, as behind a post or the net's band
PARTIAL_SHARES = (0.35, 0.8)  # of the height

PLAIN_SEATED_SHARES = (0, 0.6)  # of seated people, who are as plain to see as those who stand
STANDING_HEIGHT = STANDING_HEIGHTS[1]


def detect(
    boxes: np.ndarray, people: np.ndarray, playing: np.ndarray, rng: Generator
) -> SimulatedDetections:
    """Return what a detector would report of ``people [P, 5]``, with the highest score first.

    Arguments:
        boxes: Their true boxes ``[P, 4]``, which may reach outside the image.
        playing: Whether each ``[P]`` is a player.
        rng: Draws the detector's errors.
    """
    is_plain = rng.random(len(people)) < rng.uniform(*PLAIN_SEATED_SHARES)
    heights = np.where(is_plain, STANDING_HEIGHT, people[:, HEIGHT])
    found = simulate_detector(_upper_parts(boxes, rng), heights, playing, rng)

    box_heights = found.boxes[:, 3] - found.boxes[:, 1]
    clearness = (box_heights / rng.uniform(*CLEAR_HEIGHTS)).clip(max=1)
    gain = rng.uniform(*SCORE_GAINS) * clearness ** rng.uniform(*DOUBT_POWERS)
    margins = (found.log_odds - MIN_LOG_ODDS) * gain
    log_odds = (MIN_LOG_ODDS + margins).clip(max=MAX_LOG_ODDS)

    miss_rates = rng.uniform(*SMALL_MISS_RATES) * (1 - clearness)
    kept = np.flatnonzero(rng.random(len(log_odds)) >= miss_rates)
    kept = kept[np.argsort(-log_odds[kept], kind="stable")]
    return SimulatedDetections(found.boxes[kept], log_odds[kept], found.playing[kept])


def _upper_parts(boxes: np.ndarray, rng: Generator) -> np.ndarray:
    """Cut the lower part off some of ``boxes [P, 4]``, mostly those of half-hidden people."""
    count = len(boxes)
    is_hidden = occlusions(boxes) > HIDDEN_SHARE
    rates = np.where(is_hidden, rng.uniform(*PARTIAL_RATES), STRAY_PARTIAL_RATE)
    is_partial = rng.random(count) < rates
    shares = np.where(is_partial, rng.uniform(*PARTIAL_SHARES, size=count), 1)

    left, top, right, bottom = boxes.T
    return np.column_stack([left, top, right, top + shares * (bottom - top)])
