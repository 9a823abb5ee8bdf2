"""Candidates for the ball: small blobs that are in a frame, but not just before or just after it.

All images here are grey, ``uint8 [H, W]``, of about 960 by 540 pixels, and show the same view.
"""

from typing import NamedTuple

import cv2
import numpy as np

MOST_BLOBS = 64
"""Among moving players, a ball is rarely the strongest blob but nearly always one of these."""

FAINTEST = 1.0
"""Grey levels by which a blob's change must exceed that of its surroundings. Less is noise."""

# Sizes in the halved image: of a ball, of its surroundings, and of the space between two blobs.
BLOB_SIZE = (3, 3)
SURROUNDINGS = (11, 11)
BLOB_SPACING = np.ones((5, 5), np.uint8)

PATCH_SIZE = 24
"""The side in pixels of the square around a blob that the ball check sees."""


class Blobs(NamedTuple):
    """The P places in a frame where something small has come and gone.

    Attributes:
        points: Their centres ``[P, 2]``, as x and y in pixels.
        patches: The square around each, ``uint8 [P, 4, 24, 24]``: before, in the frame and after,
            and last the movement in a square four times as wide, which shows a body under a head.

    Example:
        >>> empty = np.zeros((540, 960), np.uint8)
        >>> with_ball = cv2.circle(empty.copy(), (301, 101), 3, 200, cv2.FILLED)
        >>> find_blobs(empty, with_ball, empty).points.tolist()
        [[300.5, 100.5]]
    """

    points: np.ndarray
    patches: np.ndarray


def _change(before: np.ndarray, image: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return by how much each pixel is brighter, or darker, than both other images are near it.

    Looking a pixel to each side forgives a camera that was not followed exactly.
    """
    brightest = cv2.dilate(cv2.max(before, after), None)
    darkest = cv2.erode(cv2.min(before, after), None)
    return cv2.max(cv2.subtract(image, brightest), cv2.subtract(darkest, image))


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _strongest_blobs(change: np.ndarray) -> np.ndarray:
    halved = _halved(change)
    centre = cv2.boxFilter(halved, cv2.CV_32F, BLOB_SIZE)
    contrast = centre - cv2.boxFilter(halved, cv2.CV_32F, SURROUNDINGS)

    highest_nearby = cv2.dilate(contrast, BLOB_SPACING)
    peaks = np.flatnonzero((contrast >= highest_nearby) & (contrast > FAINTEST))
    strongest = peaks[np.argsort(-contrast.take(peaks), kind="stable")[:MOST_BLOBS]]
    rows, columns = np.divmod(strongest, contrast.shape[1])
    return 2 * np.stack([columns, rows], axis=1) + 0.5


def _cut_patches(images: list[np.ndarray], points: np.ndarray) -> np.ndarray:
    height, width = images[0].shape
    offsets = np.arange(PATCH_SIZE) - PATCH_SIZE // 2 + 1
    x, y = points.astype(int).T
    columns = np.add.outer(x, offsets).clip(0, width - 1)
    rows = np.add.outer(y, offsets).clip(0, height - 1)
    pixels = rows[:, :, None] * width + columns[:, None, :]
    return np.stack([image.take(pixels) for image in images], axis=1)


def find_blobs(
    before: np.ndarray, image: np.ndarray, after: np.ndarray, unaligned: np.ndarray | None = None
) -> Blobs:
    """Find what is in ``image`` and in neither of the others.

    Arguments:
        before: An earlier frame, aligned to ``image``.
        image: The frame to search.
        after: A later frame, aligned to ``image``.
        unaligned: If the camera moves, the earlier frame as it was. A score graphic stays where it
            is on the screen, and would otherwise look like something fast.
    """
    change = _change(before, image, after)
    if unaligned is not None:
        change = cv2.min(change, cv2.absdiff(image, unaligned))
    points = _strongest_blobs(change)

    close_up = _cut_patches([before, image, after], points)
    movement = _halved(_halved(cv2.absdiff(image, before)))
    overview = _cut_patches([movement], points / 4)
    return Blobs(points, np.concatenate([close_up, overview], axis=1))
