"""Finding the court among the straight edges of an image, as Farin et al. (2004) do.

Any two level lines and two steep ones may be four of the court's, which fixes a homography from the
floor to the image. A homography is dropped if the players would not fit on that court. Of the rest,
the best is the one whose other lines fall on edges too.

Floor places are metres from the middle of the net's foot: along the court, and across it.
"""

from dataclasses import dataclass
from itertools import combinations, product

import cv2
import numpy as np

from gar.core.results import View
from gar.perception.passages import edge_lengths

HALF_LENGTH = 9.0
HALF_WIDTH = 4.5
ATTACK_LINE = 3.0
CROSS_LINES = (-HALF_LENGTH, -ATTACK_LINE, 0.0, ATTACK_LINE, HALF_LENGTH)
SIDE_LINES = (-HALF_WIDTH, HALF_WIDTH)

FARTHEST_CAMERA = 60.0
"""Metres from the net. From further away, the lines would show too little perspective to tell."""

STEEP = np.radians(12)
"""A line that runs away from the camera is steeper on the image than this, and others are not."""

ON_LINE = 3.5
"""Pixels. Both edges of a painted line are this near to it, even through a lens that bends it."""

MOST_LINES = 10
"""So many of the longest level lines are tried, and as many steep ones."""

SIZE_RATIOS = (0.65, 1.4)
"""Of a player's size by the court's scale to a typical player's, from a crouch to a jump."""

BESIDE_COURT = 1.5
"""Metres outside the lines within which most players stand."""
LEAST_ON_COURT = 0.75
LEAST_TO_SCALE = 0.7
LEAST_IN_A_HALF = 0.2
"""Shares of the players. A far team is often missed in part, but never as a whole."""

SAMPLES = 24
"""The points of each court line at which an edge is looked for."""

UNSEEN_COST = 0.5
"""A pixel of line that lies on no edge counts so much against a court. Players hide some."""

LEAST_SEEN_SHARE = 0.7
"""Of all the lines' length in the image. A wrong court would do more harm than none."""

FEWEST_SEEN_LINES = 5
SEEN_LINE_SHARE = 0.4
"""Four lines fit any quadrilateral, so five must each have this share of their length on edges."""


@dataclass(frozen=True)
class CourtLines:
    """Where the court lies in the steady pixels of a passage.

    Attributes:
        homography: ``[3, 3]``, from floor places to pixels.
    """

    homography: np.ndarray

    def pixels(self, places: np.ndarray) -> np.ndarray:
        return _project(self.homography[None], places)[0]

    def net_x(self) -> float:
        """Return the column of the middle of the net's foot."""
        return float(self.pixels(np.zeros((1, 2)))[0, 0])

    def scale_at(self, along: float) -> float:
        """Return the pixels a metre across the court, seen from behind the end line."""
        ends = self.pixels(np.array([(along, across) for across in SIDE_LINES]))
        return float(edge_lengths(ends)) / (2 * HALF_WIDTH)

    def distance_from_end(self) -> float:
        """Return the metres from such a camera to the net, from how the scale falls off."""
        near = self.scale_at(-ATTACK_LINE)
        far = self.scale_at(ATTACK_LINE)
        if near <= far:
            return FARTHEST_CAMERA
        return min(ATTACK_LINE * (near + far) / (near - far), FARTHEST_CAMERA)


def find_court(
    edges: np.ndarray, frame: np.ndarray, feet: np.ndarray, scales: np.ndarray, view: View
) -> CourtLines | None:
    """Return the court as it would be seen in this view, or None if the edges do not show one.

    Arguments:
        edges: ``[E, 2, 2]``, the ends of the straight edges.
        frame: ``[2, 2]``, the top left and the bottom right of the image that they were found in.
        feet: ``[P, 2]``, where players stand.
        scales: ``[P]``, the pixels a metre that each one's height gives.
        view: Where the camera is taken to stand.
    """
    # The far lines are behind the farthest player by less than a player is tall.
    floor_top = feet[:, 1].min() - 2 * np.median(scales)
    edges = edges[edges[..., 1].max(1) > floor_top]
    is_steep = _is_steep(edges)
    level_lines = _longest_lines(edges[~is_steep])
    steep_lines = _longest_lines(edges[is_steep])
    if min(len(level_lines), len(steep_lines)) < 2:
        return None

    homographies = _homographies(level_lines, steep_lines, frame.mean(0), view)
    homographies = homographies[_fits_players(homographies, feet, scales, view)]
    if len(homographies) == 0:
        return None

    seen, in_image = _lengths_on_edges(homographies, edges, frame, view, ON_LINE)
    exact, _ = _lengths_on_edges(homographies, edges, frame, view, ON_LINE / 2)
    scores = ((seen + exact) / 2 - UNSEEN_COST * (in_image - seen)).sum(1)
    best = scores.argmax()
    seen_lines = (seen[best] > SEEN_LINE_SHARE * in_image[best]).sum()
    seen_share = seen[best].sum() / max(in_image[best].sum(), 1)
    is_clear = seen_lines >= FEWEST_SEEN_LINES and seen_share >= LEAST_SEEN_SHARE
    return CourtLines(homographies[best]) if is_clear else None


def court_lines() -> np.ndarray:
    """Return the ends ``[7, 2, 2]`` of the five lines across the court and the two side lines."""
    cross = [[(along, across) for across in SIDE_LINES] for along in CROSS_LINES]
    sides = [[(-HALF_LENGTH, across), (HALF_LENGTH, across)] for across in SIDE_LINES]
    return np.array(cross + sides)


def _is_steep(edges: np.ndarray) -> np.ndarray:
    run, rise = np.abs(edges[:, 1] - edges[:, 0]).T
    return np.arctan2(rise, run) > STEEP


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def _project(homographies: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map ``points [P, 2]`` by each of ``homographies [C, 3, 3]`` to ``[C, P, 2]``."""
    mapped = _homogeneous(points) @ homographies.transpose(0, 2, 1)
    return mapped[..., :2] / mapped[..., 2:]


def _longest_lines(edges: np.ndarray) -> np.ndarray:
    """Join the edges that lie on one line, and return a, b, c ``[L, 3]`` of ax + by + c = 0."""
    lines = []
    lengths = []
    edges = edges[np.argsort(-edge_lengths(edges), kind="stable")]
    while len(edges):
        is_on_line = np.arange(len(edges)) == 0
        for _ in range(2):  # a line through more edges reaches further ones
            line = _line_through(edges[is_on_line])
            is_on_line |= np.abs(_homogeneous(edges) @ line).max(1) < ON_LINE
        lines.append(_line_through(edges[is_on_line]))
        lengths.append(edge_lengths(edges[is_on_line]).sum())
        edges = edges[~is_on_line]
    longest = np.argsort(lengths, kind="stable")[::-1][:MOST_LINES]
    return np.reshape(lines, (-1, 3))[longest]


def _line_through(edges: np.ndarray) -> np.ndarray:
    points = edges.reshape(-1, 2)
    centre = points.mean(0)
    *_, (_, normal) = np.linalg.svd(points - centre, full_matrices=False)
    return np.append(normal, -normal @ centre)


def _homographies(
    level: np.ndarray, steep: np.ndarray, centre: np.ndarray, view: View
) -> np.ndarray:
    """Return a homography ``[C, 3, 3]`` for each way in which four lines can be the court's."""
    centre_x, centre_y = centre
    rows = -(level[:, 0] * centre_x + level[:, 2]) / level[:, 1]
    near_to_far = level[np.argsort(-rows, kind="stable")]
    # Steep lines meet towards the horizon, so their order is taken on the nearest level line.
    columns = -(steep[:, 1] * max(rows.max(), centre_y) + steep[:, 2]) / steep[:, 0]
    left_to_right = steep[np.argsort(columns, kind="stable")]
    cross, sides = (left_to_right, near_to_far) if view == "side" else (near_to_far, left_to_right)

    pairs = product(combinations(cross, 2), combinations(sides, 2))
    corners = np.array([list(product(*pair)) for pair in pairs])  # [Q, 4, 2 lines, 3]
    in_image = _from_basis(np.cross(corners[:, :, 0], corners[:, :, 1]))
    places = [list(product(alongs, SIDE_LINES)) for alongs in combinations(CROSS_LINES, 2)]
    on_floor = _from_basis(_homogeneous(np.array(places)))
    homographies = (in_image[:, None] @ np.linalg.inv(on_floor)).reshape(-1, 3, 3)
    return homographies[np.linalg.matrix_rank(homographies) == 3]


def _from_basis(corners: np.ndarray) -> np.ndarray:
    """Return the maps ``[Q, 3, 3]`` from the projective basis to ``corners [Q, 4, 3]``."""
    corners = corners / np.linalg.norm(corners, axis=-1, keepdims=True)
    first_three = corners[:, :3].transpose(0, 2, 1)
    weights = np.linalg.pinv(first_three) @ corners[:, 3, :, None]
    return first_three * weights.transpose(0, 2, 1)


def _fits_players(
    homographies: np.ndarray, feet: np.ndarray, scales: np.ndarray, view: View
) -> np.ndarray:
    """Say for each court whether the players stand on it, and have their true size there."""
    to_floor = np.linalg.inv(homographies)
    places = _project(to_floor, feet)
    reach = np.array([HALF_LENGTH, HALF_WIDTH]) + BESIDE_COURT
    is_on_court = (np.abs(places) < reach).all(-1).mean(1) >= LEAST_ON_COURT
    in_first_half = (places[..., 0] < 0).mean(1)
    has_two_teams = np.minimum(in_first_half, 1 - in_first_half) >= LEAST_IN_A_HALF

    # A step of one metre to the right must be as long on the floor, and run the right way.
    steps = _project(to_floor, feet + np.outer(scales, (1, 0))) - places
    rightward = steps[..., 0 if view == "side" else 1]
    smallest, largest = SIZE_RATIOS
    has_true_size = (smallest < rightward) & (rightward < largest)
    is_to_scale = has_true_size.mean(1) >= LEAST_TO_SCALE

    corners = _homogeneous(court_lines().reshape(-1, 2))
    depths = homographies[:, 2] @ corners.T
    is_in_front = (depths > 0).all(1) | (depths < 0).all(1)
    return is_on_court & has_two_teams & is_to_scale & is_in_front


def _lengths_on_edges(
    homographies: np.ndarray, edges: np.ndarray, frame: np.ndarray, view: View, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels ``[C, 7]`` of each line that lie on edges, and those in the image."""
    origin = frame[0]
    width, height = np.ceil(frame[1] - origin).astype(int)
    is_steep = _is_steep(edges)
    near_level = _near_edges(edges[~is_steep] - origin, width, height, reach)
    near_steep = _near_edges(edges[is_steep] - origin, width, height, reach)

    seen = []
    in_image = []
    for index, (start, end) in enumerate(court_lines()):
        is_cross_line = index < len(CROSS_LINES)
        near_edge = near_steep if is_cross_line == (view == "side") else near_level
        points = _project(homographies, np.linspace(start, end, SAMPLES + 1)) - origin
        lengths = np.linalg.norm(np.diff(points, axis=1), axis=-1)
        middles = (points[:, 1:] + points[:, :-1]) / 2
        is_inside = ((middles >= 0) & (middles < (width, height))).all(-1)
        x, y = np.where(is_inside[..., None], middles, 0).astype(int).transpose(2, 0, 1)
        seen.append((lengths * is_inside * near_edge[y, x]).sum(1))
        in_image.append((lengths * is_inside).sum(1))
    return np.stack(seen, axis=1), np.stack(in_image, axis=1)


def _near_edges(edges: np.ndarray, width: int, height: int, reach: float) -> np.ndarray:
    """Return an image ``[H, W]`` that is one within ``reach`` of these edges, else zero."""
    image = np.zeros((height, width), np.uint8)
    thickness = round(2 * reach)
    cv2.polylines(image, list(edges.round().astype(np.int32)), False, (1,), thickness)
    return image
