"""A camera anywhere around a simulated court, and the bystanders whom it sees too."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gar.volleyball.simulator.court import Bodies, Court


@dataclass(frozen=True)
class Camera:
    """A lens at ``place`` that looks at ``target``. It maps metres to a plane that never moves.

    The plane's unit is the image's height, and y points down. The image is a window onto it, which
    a pan or a zoom moves.

    Attributes:
        focal: The focal length, in the plane's units.
        bend: From 0 for a lens that keeps lines straight to 1 for a fisheye.
        roll: Radians by which the horizon is tilted.
        follows: The share of the ball's sideways movement that the window makes too.
        lag: The seconds over which that movement is smoothed.
        zoom: By how much the logarithm of the window's size wanders.
        shake: By how much its place trembles.
    """

    place: np.ndarray
    target: np.ndarray
    focal: float
    aspect: float = 16 / 9
    bend: float = 0.0
    roll: float = 0.0
    follows: float = 0.0
    lag: float = 1.0
    zoom: float = 0.0
    shake: float = 0.0

    @classmethod
    def drawn(cls, random: np.random.Generator, length: float = 9.0) -> "Camera":
        """Return a camera behind an end line, at the side or anywhere between."""
        angle = random.choice([0, math.pi / 2, random.uniform(0, math.pi)], p=[0.42, 0.38, 0.2])
        angle += random.normal(0, 0.13) + math.pi * random.integers(2)
        direction = np.array([math.cos(angle), math.sin(angle)])
        to_line = 1 / (np.abs(direction) / (length, length / 2)).max()
        beyond = _log_uniform(random, 2, 26)
        height = _log_uniform(random, 0.9 + beyond / 20, min(14, 1.5 + beyond))
        distance = to_line + beyond
        if random.random() < 0.25:  # high in the stands, as a broadcaster's is
            height = min(14, distance * random.uniform(0.25, 0.55))

        # The lens is about as wide as the court, as seen from there.
        half_width = abs(direction[1]) * length + abs(direction[0]) * length / 2
        half_angle = math.atan2(half_width + 1, beyond + 0.35 * to_line)
        aspect = random.choice([16 / 9, 4 / 3, 2.17, 9 / 16], p=[0.75, 0.08, 0.08, 0.09])
        pans = aspect < 1 or random.random() < 0.25
        tightness = _log_uniform(random, 0.7, 1.9 if pans else 1.4)
        focal = tightness * 8 / 9 / math.tan(half_angle)
        raised = random.uniform(-0.08, 0.22) * distance / focal
        return cls(
            np.append(distance * direction, height),
            np.append(random.normal(0, 0.7, 2) + 0.1 * to_line * direction, 1 + raised),
            focal,
            aspect,
            bend=random.random() * (random.random() < 0.5),
            roll=random.normal(0, 0.025),
            follows=pans * random.uniform(0.7 if aspect < 1 else 0.2, 1),
            lag=_log_uniform(random, 0.1 if aspect < 1 else 0.4, 1.5),
            zoom=0.15 * random.random() * (random.random() < 0.15),
            shake=0.01 * random.random() * (random.random() < 0.2),
        )

    @classmethod
    def hand_held(cls, random: np.random.Generator, subject: np.ndarray) -> "Camera":
        """Return a phone whose owner stands on the court, a few metres from ``subject [2]``."""
        angle = random.uniform(0, 2 * math.pi)
        place = subject + _log_uniform(random, 2, 8) * np.array([math.cos(angle), math.sin(angle)])
        return cls(
            np.append(place, random.uniform(0.9, 1.7)),
            np.append(subject, random.uniform(1.2, 2.2)),
            focal=_log_uniform(random, 0.5, 1.2),
            aspect=random.choice([16 / 9, 1, 9 / 16]),
            bend=random.random(),
            roll=random.normal(0, 0.04),
            follows=random.random(),
            lag=_log_uniform(random, 0.2, 1),
            shake=0.01 * random.random(),
        )

    @property
    def axes(self) -> np.ndarray:
        """The directions ``[3, 3]`` that are rightward, downward and forward in the image."""
        x, y, z = forward = (self.target - self.place) / math.dist(self.target, self.place)
        level = math.hypot(x, y)
        right = np.array([y, -x, 0]) / level
        down = np.array([x * z / level, y * z / level, -level])
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        return np.array([cos * right + sin * down, cos * down - sin * right, forward])

    def project(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where ``places [..., 3]`` are on the plane, and their distances in metres."""
        seen = (places - self.place) @ self.axes.T
        off_axis = np.hypot(seen[..., 0], seen[..., 1]).clip(min=1e-6)
        angle = np.arctan2(off_axis, seen[..., 2])
        radius = self.bend * angle + (1 - self.bend) * np.tan(angle.clip(max=1.45))
        points = seen[..., :2] * (self.focal * radius / off_axis)[..., None]
        return points, np.hypot(off_axis, seen[..., 2])

    def boxes(self, bodies: Bodies) -> np.ndarray:
        """Return the boxes ``[T, P, 4]`` on the plane that enclose people."""
        heights = bodies.stature * (1 - 0.38 * bodies.crouch + 0.22 * bodies.arms)
        widths = bodies.stature * (0.32 + 0.28 * bodies.crouch)
        feet, distances = self.project(bodies.feet)
        heads, _ = self.project(bodies.feet + heights[..., None] * [0, 0, 1])
        steepness = np.abs(self.place[2] - 1) / distances
        stretch = np.hypot(*(heads - feet).T).T / heights / np.sqrt((1 - steepness**2).clip(0.2))
        margins = np.dstack([widths, widths * steepness * 0.6]) * stretch[..., None] / 2
        return np.dstack([np.minimum(feet, heads) - margins, np.maximum(feet, heads) + margins])

    def frames(self, court: Court, times: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return the image's edges ``[T, 4]`` on the plane at evenly spaced ``times``."""
        centres = random.normal(0, self.shake, (len(times), 2))
        if self.follows:
            ball = court.ball_at(times)[0].clip((-10, -5, 0), (10, 5, 4))
            ball_x = self.project(ball)[0][:, 0].clip(-1.5, 1.5)
            steps = self.lag / (times[1] - times[0])
            centres[:, 0] += self.follows * gaussian_filter1d(ball_x, steps, mode="nearest")
        heights = np.exp(self.zoom * np.sin(times / 3))
        halves = np.outer(heights, (self.aspect / 2, 1 / 2))
        return np.hstack([centres - halves, centres + halves])


def bystanders_at(
    court: Court, camera: Camera, times: np.ndarray, random: np.random.Generator
) -> Bodies:
    """Draw officials, benches, spectators, passers-by and a neighbouring court's players."""
    length = court.length
    side = random.choice([-1, 1])

    # Each row is a place, a crouch, and how far and how briskly that person wanders.
    rows = []
    if random.random() < 0.6:
        rows.append([0, side * (length / 2 + 1), random.uniform(0.8, 1.5), 0, 0, 0])
        rows.append([0, -side * (length / 2 + 1.3), 0, 0, 0.5, 0.5])
        for x in random.choice([-1, 1], random.integers(4)) * random.uniform(3, length):  # coaches
            rows.append([x, -side * (length / 2 + random.uniform(1, 3)), 0, 0, 1, 0.3])
        for x, y in random.choice([-1, 1], (random.integers(4), 2)):
            rows.append([x * (length + 1.5), y * (length / 2 + 1), 0, 0, 0.1, 0.5])
    for _ in range(random.poisson(1.4)):  # a group beside a sideline or behind an end line
        x, y = random.uniform(-1.4, 1.4) * length, length / 2 + random.uniform(1.5, 6)
        if random.random() < 0.35:
            x, y = length + random.uniform(1.5, 6), random.uniform(0, length)
        x, y = (x, y) * random.choice([-1, 1], 2)
        crouch = random.choice([0, random.uniform(0.7, 1.2)], p=[0.6, 0.4])
        for _ in range(random.integers(1, 6)):
            wander = 0 if crouch else random.exponential(0.6)
            rows.append([x + random.normal(), y + random.normal(0, 0.3), 0, crouch, wander, 0.4])
    if random.random() < 0.35:  # stands opposite the camera, and sometimes rows in front of it
        base, rise = random.uniform((0.3, 0.4), (3, 0.9))
        towards_camera = math.atan2(camera.place[1], camera.place[0])
        for is_near in random.random(random.poisson(16)) < random.choice([0, 0.3]):
            angle = towards_camera + (0 if is_near else math.pi) + random.uniform(-0.7, 0.7)
            row = random.uniform(0, 8)
            direction = np.array([math.cos(angle), math.sin(angle)])
            x, y = direction / (np.abs(direction) / (length + 5 + row, length / 2 + 3 + row)).max()
            height = 0 if is_near else base + rise * row
            rows.append([x, y, height, random.uniform(0.9, 1.8), 0, 0])
    if random.random() < 0.2:
        middle = random.choice([-1, 1]) * (length + random.uniform(3, 8))
        for x, y in random.uniform((-7, -3), (7, 3), (2 * court.size, 2)):
            rows.append([x, middle + y, 0, 0.2, 1.5, 1.2])

    return _wandering(np.reshape(rows, (-1, 6)), times, random)


def passers_by_at(times: np.ndarray, random: np.random.Generator) -> Bodies:
    """Draw people who stroll about a place where nobody plays."""
    places = random.uniform((-12, -10), (12, 10), (random.integers(3, 16), 2))
    places = np.vstack([places, places[::2] + random.normal(0, 0.6, places[::2].shape)])
    habits = np.tile([0, 0, random.uniform(1, 8), 0.15], (len(places), 1))
    return _wandering(np.hstack([places, habits]), times, random)


def _wandering(rows: np.ndarray, times: np.ndarray, random: np.random.Generator) -> Bodies:
    count = len(rows)
    places, crouches, reaches, paces = np.hsplit(rows, [3, 4, 5])
    rates = paces * random.uniform(0.3, 1.2, (count, 2))
    waves = np.sin(times[:, None, None] * rates + random.uniform(0, 7, (count, 2)))
    feet = np.tile(places, (len(times), 1, 1))
    feet[..., :2] += reaches * waves
    crouch = np.tile(crouches.T, (len(times), 1))
    return Bodies(feet, random.normal(1.74, 0.09, count), crouch, np.zeros_like(crouch))


def _log_uniform(random: np.random.Generator, least: float, most: float) -> float:
    return math.exp(random.uniform(math.log(least), math.log(most)))
