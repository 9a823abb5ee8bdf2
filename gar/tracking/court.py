"""A court that the user has outlined."""

import re
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path

import cv2
import numpy as np

from gar.core.errors import bad_input
from gar.core.files import read_text

MAX_JUMP = 0.4  # of a box's height; how far above the floor a player's feet may be
MAX_FRACTION = 2  # an outline with any larger coordinate is in pixels, not fractions of the frame
MAX_COORDINATE = 1e6  # pixels; far outside any frame
MIN_CORNERS = 3
GRID = 512  # cells along a side of the frame, on which the part of a court in sight is measured

ONLY_NUMBERS = re.compile(r"[-+0-9.,;\s\[\]()]*")  # any other text is the name of a file
SEPARATORS = re.compile(r"[,;\s\[\]()]+")


def _read_numbers(text: str) -> list[float]:
    """Return the numbers in ``text`` or in the file that it names, or none if there is more."""
    try:
        if not ONLY_NUMBERS.fullmatch(text):
            text = read_text(Path(text))
        return [float(part) for part in SEPARATORS.split(text) if part]
    except (ValueError, OSError):
        return []


def _is_polygon(coordinates: list[float]) -> bool:
    """Tell whether ``x, y, x, y, ...`` are corners that enclose some area."""
    if len(coordinates) % 2 or len(coordinates) < 2 * MIN_CORNERS:
        return False
    if not all(abs(value) < MAX_COORDINATE for value in coordinates):
        return False
    outline = np.array(coordinates, np.float32).reshape(-1, 2)
    return cv2.contourArea(outline) > 0


def _side(start: np.ndarray, end: np.ndarray, point: np.ndarray) -> float:
    """Return 1 or -1 by the side of a line that ``point`` is on, and 0 if it is on the line."""
    along_x, along_y = end - start
    to_x, to_y = point - start
    return np.sign(along_x * to_y - along_y * to_x)


def _crosses_itself(coordinates: list[float]) -> bool:
    """Tell whether two sides of the outline ``x, y, x, y, ...`` pass through each other."""
    if len(coordinates) % 2 or not all(abs(value) < MAX_COORDINATE for value in coordinates):
        return False
    closed = np.reshape(coordinates + coordinates[:2], (-1, 2))
    for (a, b), (c, d) in combinations(pairwise(closed), 2):
        if _side(a, b, c) * _side(a, b, d) < 0 and _side(c, d, a) * _side(c, d, b) < 0:
            return True
    return False


def _contains(outline: np.ndarray, x: float, y: float) -> bool:
    return cv2.pointPolygonTest(outline, (x, y), measureDist=False) >= 0


@dataclass(frozen=True)
class Court:
    """The polygon on the floor where the players stand.

    Attributes:
        corners: The ``(x, y)`` corners in order. They are pixels of the frame as it is shown, or
            fractions of it if no coordinate is above ``MAX_FRACTION``.

    Example:
        >>> court = Court.parse("100,600 400,300 900,300 1200,600")
        >>> boxes = np.array([[0.45, 0.4, 0.5, 0.6], [0.0, 0.1, 0.05, 0.3]])
        >>> court.holds(boxes, width=1280, height=720).tolist()
        [True, False]
    """

    corners: tuple[tuple[float, float], ...]

    @classmethod
    def parse(cls, text: str) -> "Court":
        """Read ``x,y x,y x,y ...``, the same as a JSON list, or a file that holds either."""
        coordinates = _read_numbers(text)
        if _crosses_itself(coordinates):
            fix = "Give the corners in order round the court."
            raise bad_input(f"--court {text[:80]}", "two of its sides cross", fix)
        if not _is_polygon(coordinates):
            fix = (
                "Give three or more corners in order round the court: "
                '"100,600 400,300 900,300 1200,600".'
            )
            raise bad_input(f"--court {text[:80]}", "this is not a polygon", fix)
        xs = coordinates[0::2]
        ys = coordinates[1::2]
        return cls(tuple(zip(xs, ys, strict=True)))

    def check(self, width: int, height: int) -> str | None:
        """Refuse a court that was not drawn on a frame of ``width`` by ``height`` pixels.

        A real court may reach out of sight, and a generous outline may enclose most of the frame.

        Returns:
            A warning if a corner is outside the frame.
        """
        outline = self._in_fractions(width, height)
        if outline.min() >= 0 and outline.max() <= 1:
            return None

        grid = np.zeros((GRID, GRID), np.uint8)
        cv2.fillPoly(grid, [np.round(outline * GRID).astype(np.int32)], color=(1,))
        share_of_frame = grid.mean()
        share_in_sight = min(1.0, share_of_frame / cv2.contourArea(outline))
        outside = f"{1 - share_in_sight:.0%} of the court is outside the {width}x{height} image"
        if share_in_sight < 1 / 2 and share_of_frame < 1 / 2:
            corners = " ".join(f"{x:g},{y:g}" for x, y in self.corners)
            fix = (
                "If it was drawn on a copy of another size, "
                "give the corners in this video's pixels or in fractions of the image."
            )
            raise bad_input(f"--court {corners[:80]}", outside, fix)
        return f"{outside}; check that --court was drawn on a frame of this size"

    def _in_fractions(self, width: int, height: int) -> np.ndarray:
        outline = np.array(self.corners, np.float32)
        if np.abs(outline).max() > MAX_FRACTION:
            outline /= (width, height)
        return outline

    def holds(self, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
        """Tell for each of ``boxes [P, 4]`` whether the person is on the court or jumps above it.

        The boxes are in fractions of a frame of ``width`` by ``height`` pixels.
        """
        outline = self._in_fractions(width, height)
        on_court = []
        for left, top, right, feet in boxes.tolist():
            x = (left + right) / 2
            floor_if_jumping = feet + MAX_JUMP * (feet - top)
            on_court.append(_contains(outline, x, feet) or _contains(outline, x, floor_if_jumping))
        return np.array(on_court, bool)
