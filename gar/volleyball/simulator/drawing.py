"""Pictures of a simulated game, from a camera that stands still beside the court."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gar.volleyball.simulator.camera import Camera
from gar.volleyball.simulator.court import BALL_RADIUS, Bodies, Court

WIDTH = 640
HEIGHT = 360
CAMERA = Camera(place=np.array([1.8, -26, 9]), target=np.array([0, 0, 2.6]), focal=2.0)

BALL_COLOUR = (255, 235, 20)
SKIN_COLOUR = (205, 140, 95)
LINE_COLOUR = (245, 245, 245)
PILLAR_GREY = 70
PILLAR_WIDTH = 50

# Each joint of a figure in three poses: towards the net, to one side and up, in statures.
JOINTS = {
    # upright, in a deep crouch, and with the arms up
    "foot": [(0.03, 0.08, 0.02), (0.02, 0.16, 0.02), (0.03, 0.08, 0.02)],
    "knee": [(0.03, 0.07, 0.27), (0.16, 0.14, 0.2), (0.03, 0.07, 0.27)],
    "hip": [(0, 0, 0.5), (-0.14, 0, 0.28), (0, 0, 0.5)],
    "neck": [(0, 0, 0.8), (0.04, 0, 0.47), (0, 0, 0.8)],
    "head": [(0.01, 0, 0.92), (0.08, 0, 0.56), (-0.02, 0, 0.92)],
    "elbow": [(0.02, 0.13, 0.64), (0.16, 0.05, 0.38), (0.08, 0.12, 0.98)],
    "hand": [(0.07, 0.13, 0.5), (0.29, 0, 0.33), (0.04, 0.08, 1.2)],
}


class Picture(NamedTuple):
    image: np.ndarray  # RGB, [HEIGHT, WIDTH, 3]
    boxes: np.ndarray  # [P, 4], x1 y1 x2 y2 in whole pixels
    lost: np.ndarray  # [P], whether each player is mostly hidden, or outside the image


class Scene:
    """A game between a red and a blue team, in a hall whose colours ``random`` draws.

    ``pillars`` drift across the view and hide players. A ``ball`` changes nothing else.
    """

    def __init__(self, game: Court, random: np.random.Generator, pillars: int, ball: bool) -> None:
        self.game = game
        self.ball = ball
        tints = np.array([(130, 0, 0), (0, 20, 130)])
        self._shirts = (random.integers(0, 80, (2, 3)) + random.permutation(tints)).tolist()
        self._hall = _draw_hall(game, random)
        self._pillars = random.uniform((0, 40), (WIDTH, 100), (pillars, 2))  # start and speed

    def pictures(self, times: np.ndarray) -> Iterator[Picture]:
        """Draw the game at rising ``times``."""
        bodies = self.game.bodies_at(times)
        joints, scales = _pixels(_joints(bodies, self.game.teams))
        sizes = scales[:, :, 0, 0] * bodies.stature
        corners = CAMERA.boxes(bodies) * HEIGHT + np.tile((WIDTH / 2, HEIGHT / 2), 2)
        # A player outside the image keeps a sliver of a box, since readers warn of an empty one.
        corners = corners.clip((0, 0, 1, 1), (WIDTH - 1, HEIGHT - 1, WIDTH, HEIGHT))
        boxes = corners.round().astype(int)
        balls, ball_scales = _pixels(self.game.ball_at(times)[0])

        for step, time in enumerate(times):
            image = self._hall.copy()
            owners = np.zeros((HEIGHT, WIDTH), np.uint8)  # each pixel's player + 1, or else 0
            areas = np.ones(len(bodies.stature))
            regions = [owners[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes[step]]
            for player in np.argsort(-bodies.feet[step, :, 1]).tolist():  # from far to near
                figure = joints[step, player], sizes[step, player]
                shirt = self._shirts[self.game.teams[player]]
                _draw_figure(image, *figure, shirt, SKIN_COLOUR, cv2.LINE_AA)
                _draw_figure(owners, *figure, [player + 1], [player + 1], cv2.LINE_8)
                areas[player] += np.count_nonzero(regions[player] == player + 1)

            if self.ball:
                width = 2 * BALL_RADIUS * ball_scales[step]
                _draw_disc(image, balls[step], width, BALL_COLOUR, cv2.LINE_AA)
            for columns in self._pillars_at(time):
                image[:, columns] = PILLAR_GREY
                owners[:, columns] = 0
            seen = [np.count_nonzero(each == owner) for owner, each in enumerate(regions, start=1)]
            yield Picture(image, boxes[step], lost=seen < 0.4 * areas)

    def ball_at(self, times: np.ndarray) -> np.ndarray:
        """Return the ball's centre ``[T, 2]`` in pixels, which is NaN where it is out of sight."""
        centres, _ = _pixels(self.game.ball_at(times)[0])
        for time, centre in zip(times, centres, strict=True):
            x, y = centre
            is_hidden = any(each.start <= x < each.stop for each in self._pillars_at(time))
            if is_hidden or not (0 <= x < WIDTH and 0 <= y < HEIGHT):
                centre[:] = np.nan
        return centres

    def _pillars_at(self, time: float) -> Iterator[slice]:
        """Yield each pillar's columns. One that has left on the right comes in on the left."""
        for start, speed in self._pillars:
            right = int((start + speed * time) % (WIDTH + PILLAR_WIDTH))
            yield slice(max(right - PILLAR_WIDTH, 0), right)


def _pixels(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where ``places [..., 3]`` are in the image, and the pixels in a metre there."""
    points, distances = CAMERA.project(places)
    return points * HEIGHT + (WIDTH / 2, HEIGHT / 2), CAMERA.focal * HEIGHT / distances


def _joints(bodies: Bodies, teams: np.ndarray) -> np.ndarray:
    """Return the places ``[T, P, 2, J, 3]`` of the joints on both sides of each player."""
    upright, crouched, reaching = np.array(list(JOINTS.values())).swapaxes(0, 1)
    pose = upright + bodies.crouch[..., None, None] * (crouched - upright)
    pose += bodies.arms[..., None, None] * (reaching - upright)
    ahead, aside, up = np.moveaxis(pose[:, :, None], -1, 0)

    # A figure is half turned to the camera, so that both of its arms and legs show.
    aside = aside * np.array([[-1], [1]])
    to_net = (1 - 2 * teams)[:, None, None]
    offsets = np.stack(np.broadcast_arrays(to_net * (ahead + 0.7 * aside), 0.7 * aside, up), -1)
    return bodies.feet[:, :, None, None] + offsets * bodies.stature[:, None, None, None]


def _draw_hall(court: Court, random: np.random.Generator) -> np.ndarray:
    image = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    (_, horizon), _ = _pixels(np.array([0, 11, 0]))
    image[: int(horizon)] = random.integers(90, 140, size=3)
    image[int(horizon) :] = random.integers(150, 220, size=3)

    end = court.length
    side = court.length / 2
    post = side + 0.7
    lines = [[(-end, y, 0), (end, y, 0)] for y in (-side, side)]
    lines += [[(x, -side, 0), (x, side, 0)] for x in (-end, -3, 0, 3, end)]
    _draw_lines(image, _pixels(np.array(lines))[0], 1, LINE_COLOUR, cv2.LINE_AA)

    posts = [[(0, y, 0), (0, y, court.net)] for y in (-post, post)]
    net = [[(0, -post, z), (0, post, z)] for z in court.net - np.linspace(0, 1, 4)]
    net += [[(0, y, court.net - 1), (0, y, court.net)] for y in np.linspace(-side, side, 7)]
    _draw_lines(image, _pixels(np.array(net))[0], 1, LINE_COLOUR, cv2.LINE_AA)
    _draw_lines(image, _pixels(np.array(posts))[0], 2, (60, 60, 60), cv2.LINE_AA)
    return image


def _draw_figure(
    canvas: np.ndarray,
    joints: np.ndarray,
    size: float,
    shirt: Sequence[int],
    skin: Sequence[int],
    edge: int,
) -> None:
    """Draw ``joints [2, J, 2]`` as a figure whose stature is ``size`` pixels."""
    foot, knee, hip, neck, head, elbow, hand = joints.swapaxes(0, 1)
    _draw_lines(canvas, np.stack([foot, knee, hip], axis=1), 0.06 * size, shirt, edge)
    _draw_lines(canvas, np.stack([hip, neck], axis=1), 0.14 * size, shirt, edge)
    _draw_disc(canvas, head[0], 0.14 * size, skin, edge)
    _draw_lines(canvas, np.stack([neck, elbow, hand], axis=1), 0.04 * size, shirt, edge)


def _draw_lines(
    canvas: np.ndarray, lines: np.ndarray, width: float, colour: Sequence[int], edge: int
) -> None:
    sixteenths = (16 * lines).round().astype(np.int32)
    cv2.polylines(canvas, list(sixteenths), False, colour, round(width), edge, shift=4)


def _draw_disc(
    canvas: np.ndarray, centre: np.ndarray, width: float, colour: Sequence[int], edge: int
) -> None:
    sixteenths = (16 * centre).round().astype(int).tolist()
    cv2.circle(canvas, sixteenths, round(8 * width), colour, cv2.FILLED, edge, shift=4)
