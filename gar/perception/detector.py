"""What a detector is, the checks on what it gives, and how boxes are compared and paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input

if TYPE_CHECKING:
    from torch import Tensor

LARGEST_OVERHANG = 1.0  # of the image; a box may reach past the edge, but further out is a mistake
CORNERS = "Give each box as x1 y1 x2 y2, not as a corner or a centre with a size."


@dataclass(frozen=True)
class Detections:
    """The people in one image.

    Attributes:
        boxes: ``[P, 4]``, each ``x1 y1 x2 y2`` in fractions of the image's width and height.
        scores: ``[P]``, the probability that each box holds a person. Unless a sport's player
            filter decides, a person counts only while their scores are above 0.5.

    Example:
        >>> image = np.zeros((100, 200, 3), np.uint8)
        >>> Detections.from_pixels([[50, 25, 100, 75]], [0.9], image).boxes.tolist()
        [[0.25, 0.25, 0.5, 0.75]]
    """

    boxes: np.ndarray
    scores: np.ndarray

    @classmethod
    def from_pixels(cls, boxes: Any, scores: Any, image: np.ndarray) -> "Detections":
        """Detections from boxes in pixels of ``image``. Lists, arrays and tensors all do.

        Arguments:
            boxes: ``[P, 4]``, each ``x1 y1 x2 y2``.
            scores: ``[P]``, between 0 and 1.
            image: ``[H, W, 3]``, the image in which the boxes were measured.
        """
        source = "Detections.from_pixels"
        fix = "Give the image that detect was given, which is [H, W, 3]."
        if not hasattr(image, "shape"):
            raise bad_input(source, f"its image is of the type {type(image).__name__}", fix)
        shape = tuple(image.shape)
        if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
            raise bad_input(source, f"its image has the shape {shape}", fix)
        height, width = shape[:2]

        pixels, scores = _as_arrays(boxes, scores, source, "Give boxes [P, 4] and scores [P].")
        if pixels.any() and (pixels <= 1 + LARGEST_OVERHANG).all():
            fix = "Give pixels, or pass fractions to gar.Detections(boxes, scores) as they are."
            raise bad_input(source, "its boxes look like fractions of the image", fix)

        fractions = pixels / np.array([width, height, width, height], np.float32)
        if is_far_outside(fractions):
            cause = f"one of its boxes lies far outside the image of {width}x{height} pixels"
            fix = "If your network sees a resized image, give that image, or scale the boxes back."
            raise bad_input(source, cause, fix)
        return cls(fractions, scores)

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, kept: np.ndarray) -> "Detections":
        """The detections that a mask or an array of indices picks."""
        return Detections(self.boxes[kept], self.scores[kept])


@runtime_checkable
class Detector(Protocol):
    """Any object with a ``detect`` method. It does not need to inherit from this class.

    A detector may also have an attribute ``identity``: a text that changes whenever its results
    would, such as the name and version of its weights. Only then are its results cached.

    A detector that is quicker on several images at once may have a method ``detect_batch(images)``,
    which returns a list with the ``Detections`` of each, and a whole number ``batch_size``. If it
    has both, it is given up to that many images at a time.

    Example:
        >>> class Centre:
        ...     def detect(self, image):
        ...         return Detections(np.array([[0.4, 0.2, 0.6, 0.8]]), np.array([1.0]))
        >>> isinstance(Centre(), Detector)
        True
    """

    def detect(self, image: np.ndarray) -> Detections:
        """The people in an RGB image, which is ``uint8 [H, W, 3]``."""


def run_detector(detector: Any, images: Sequence[np.ndarray]) -> list[Detections]:
    """The result for each image of a batch as float32 arrays, or an error that names the fault."""
    source = f"the detector {type(detector).__name__}"
    if len(images) <= 1:
        return [_checked(detector.detect(image), source) for image in images]

    found = detector.detect_batch(images)
    if not isinstance(found, Sequence) or len(found) != len(images):
        cause = f"detect_batch did not return a list of {len(images)} results"
        raise bad_input(source, cause, "Return one gar.Detections for each image.")
    return [_checked(detections, source) for detections in found]


def _checked(found: object, source: str) -> Detections:
    fix = "Return gar.Detections(boxes [P, 4], scores [P])."
    if not isinstance(found, Detections):
        raise bad_input(source, f"it returned a {type(found).__name__}", fix)

    boxes, scores = _as_arrays(found.boxes, found.scores, source, fix)
    if len(scores) > limits.ACTORS_PER_FRAME:
        cause = f"it found {len(scores)} people, and the limit is {limits.ACTORS_PER_FRAME}"
        raise bad_input(source, cause, "Keep only the surest.")
    if has_swapped_corners(boxes):
        raise bad_input(source, "one of its boxes ends before it begins", CORNERS)
    if (boxes > 1 + LARGEST_OVERHANG).any():
        fix = "Give fractions of the image, or use gar.Detections.from_pixels."
        raise bad_input(source, "its boxes look like pixels", fix)
    if is_far_outside(boxes):
        raise bad_input(source, "one of its boxes lies far outside the image", "Leave it out.")
    if not ((scores >= 0) & (scores <= 1)).all():
        raise bad_input(source, "its scores are not between 0 and 1", "Give probabilities.")
    return Detections(boxes, scores)


def _as_arrays(boxes: Any, scores: Any, source: str, fix: str) -> tuple[np.ndarray, np.ndarray]:
    """Finite boxes ``[P, 4]`` and scores ``[P]`` in float32, or an error that gives ``fix``."""
    try:
        boxes = as_array(boxes, np.float32)
        scores = as_array(scores, np.float32)
    except (TypeError, ValueError) as error:
        raise bad_input(source, "its boxes or scores are not arrays of numbers", fix) from error
    if not boxes.size:
        boxes = boxes.reshape(0, 4)
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        cause = f"its boxes have the shape {boxes.shape} and its scores {scores.shape}"
        raise bad_input(source, cause, fix)
    if not np.isfinite(boxes).all():
        raise bad_input(source, "its boxes hold NaN or infinity", "Leave such boxes out.")
    return boxes, scores


def as_array(values: Any, dtype: type | None = None) -> np.ndarray:
    """A copy of a list, an array or a tensor on any device."""
    return np.array(values.tolist() if hasattr(values, "detach") else values, dtype)


def is_far_outside(coordinates: "np.ndarray | Tensor") -> bool:
    """Whether any of these is too far outside 0..1 to be a fraction of the image. NaN is not."""
    too_low = coordinates < -LARGEST_OVERHANG
    too_high = coordinates > 1 + LARGEST_OVERHANG
    return bool(too_low.any() or too_high.any())


def has_swapped_corners(boxes: "np.ndarray | Tensor") -> bool:
    """Whether any of ``boxes [P, 4]`` ends before it begins, as most in ``x y w h`` do."""
    return bool((boxes[:, 2:] < boxes[:, :2]).any())


def areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas ``[P]`` of ``boxes [P, 4]``. A box that is inside out has none."""
    return (boxes[:, 2:] - boxes[:, :2]).clip(min=0).prod(1)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the area ``[P, Q]`` that each of ``first [P, 4]`` shares with ``second [Q, 4]``."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    return (bottom_right - top_left).clip(min=0).prod(2)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union ``[P, Q]`` of ``first [P, 4]`` and ``second [Q, 4]``."""
    intersection = intersections(first, second)
    union = areas(first)[:, None] + areas(second) - intersection
    return intersection / union.clip(min=1e-12)


def containment(boxes: np.ndarray) -> np.ndarray:
    """Return, for every pair ``[P, P]``, the share of the smaller box that lies in the other."""
    area = areas(boxes)
    smaller_area = np.minimum.outer(area, area)
    return intersections(boxes, boxes) / smaller_area.clip(min=1e-9)


def assign(cost: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the cheapest pairing below ``limit``. NaN is never paired."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and not always needed

    capped = np.minimum(np.nan_to_num(cost, nan=limit), limit)
    rows, columns = linear_sum_assignment(capped)
    allowed = cost[rows, columns] < limit
    return rows[allowed], columns[allowed]


def match(
    found: np.ndarray, truth: np.ndarray, least_iou: float = 0.4
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of as many one-to-one pairs of boxes as reach ``least_iou``."""
    overlap = iou(found, truth)
    reward = 1 + overlap / 100  # one more pair outweighs better overlaps
    return assign(np.where(overlap >= least_iou, -reward, 0), limit=0)
