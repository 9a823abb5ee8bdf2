"""A court in three dimensions, which records how its ball and its players move.

Places are metres from the middle of the net's foot: along the court, across it, and up. Team 0
plays at negative x. ``game.py`` decides what happens, and this module does the physics.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

GRAVITY = 9.81
DRAG = 0.035  # a volleyball slows by this times its speed squared
BALL_RADIUS = 0.105


class Touch(NamedTuple):
    time: float
    skill: str  # serve, pass, set, spike or block
    team: int
    player: int


class Point(NamedTuple):
    """A rally, from its serve until the ball is dead."""

    start: float
    end: float
    winner: int | None


class Bodies(NamedTuple):
    """Where P people are at T times, and how they hold themselves."""

    feet: np.ndarray  # [T, P, 3]; they are above the floor in a jump, or in the stands
    stature: np.ndarray  # [P], metres
    crouch: np.ndarray  # [T, P], from 0 for upright to 1 for a deep crouch
    arms: np.ndarray  # [T, P], from 0 for hanging to 1 for straight up


class Court:
    """Two teams of ``size``. Each method that moves the ball or the players takes its time."""

    def __init__(self, random: np.random.Generator, size: int, stature: float, sand: bool) -> None:
        self.random = random
        self.size = size
        self.sand = sand
        self.length = 8.0 if sand else 9.0  # of each half, which is square
        self.net = 2.43 if stature > 1.82 else 2.24
        self.teams = np.repeat([0, 1], size)
        self.stature = random.normal(stature, 0.07, 2 * size)
        self.readiness = random.uniform(0.1, 0.8)  # the deepest crouch of a player who waits
        self._rhythms = random.uniform(0.4, 1.5, 2 * size)
        self.touches: list[Touch] = []
        self.points: list[Point] = []

        self.now = 0.0
        self.ball = np.array([0, 0, BALL_RADIUS])
        self.velocity = np.zeros(3)
        self.places = random.uniform((1, -4), (8, 4), (2 * size, 2))
        self.places[:size] *= -1
        self._steps = [(0.0, self.places)]
        self._paths: list[list[float]] = []  # start, place, velocity, drag and gravity
        self._gestures: list[tuple[float, int, float, float, float]] = []

    def run(self, seconds: float, targets: np.ndarray, speed: float | np.ndarray) -> None:
        """Let ``seconds`` pass, in which the players go towards ``targets [P, 2]``."""
        ways = targets - self.places
        shares = (speed * seconds / np.hypot(*ways.T).clip(min=1e-6)).clip(max=1)
        self.places = self.places + ways * shares[:, None]
        self.now += seconds
        self._steps.append((self.now, self.places))

    def gesture(self, player: int, jump: float = 0, crouch: float = 0, arms: float = 0) -> None:
        """Give a player a pose that is at its height now."""
        self._gestures.append((self.now, player, jump, crouch, arms))

    def hit(self, target: np.ndarray, seconds: float, spin: float = 1.0) -> None:
        """Send the ball on the flight that reaches ``target`` in ``seconds``.

        Topspin pulls it down as if gravity were ``spin`` times as strong.
        """
        velocity, drag = self._launch(target, seconds, spin)
        self._paths.append([self.now, *self.ball, *velocity, drag, GRAVITY * spin])
        fall = np.array([0, 0, GRAVITY * spin / drag])
        self.velocity = (velocity + fall) * math.exp(-drag * seconds) - fall
        self.ball = target

    def over_net(self, target: np.ndarray, seconds: float, spin: float = 1.0) -> float:
        """Return the least time of flight from ``seconds`` on with which the ball gets over."""
        if self.ball[0] * target[0] >= 0:
            return seconds

        share = self.ball[0] / (self.ball[0] - target[0])
        while seconds < 2.5:
            velocity, drag = self._launch(target, seconds, spin)
            spent = share * -math.expm1(-drag * seconds)
            at_net = -math.log1p(-spent) / drag
            fall = GRAVITY * spin / drag
            if self.ball[2] + (velocity[2] + fall) * spent / drag - fall * at_net > self.net + 0.1:
                break
            seconds *= 1.08
        return seconds

    def carry(self, target: np.ndarray, seconds: float) -> None:
        """Let the ball roll, or be carried, straight to ``target``."""
        self._paths.append([self.now, *self.ball, *(target - self.ball) / seconds, 1e-4, 0])
        self.ball = target

    def bounce(self, targets: np.ndarray, speed: float) -> None:
        """Let a ball that has reached the floor bounce until it rolls, or meets a wall."""
        spring = self.random.uniform(*((0.05, 0.3) if self.sand else (0.55, 0.78)))
        walls = np.array([self.length, self.length / 2]) + self.random.uniform(2, 8, 2)
        for _ in range(self.random.integers(1, 7)):
            seconds = 2 * spring * min(abs(self.velocity[2]), 13) / GRAVITY
            if seconds < 0.15:
                break
            way = self.velocity[:2] * seconds * (0.25 if self.sand else 0.65)
            self.hit(np.append((self.ball[:2] + way).clip(-walls, walls), BALL_RADIUS), seconds)
            self.run(seconds, targets, speed)

    def ball_at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ball's places ``[T, 3]``, and its flight's number ``[T]`` or else -1."""
        paths = np.array(self._paths)
        numbers = (np.searchsorted(paths[:, 0], times, side="right") - 1).clip(min=0)
        start, origin, velocity, drag, gravity = np.split(paths[numbers], [1, 4, 7, 8], axis=1)
        elapsed = times.clip(0, self.now)[:, None] - start
        fall = gravity / drag * [0, 0, 1]
        places = origin - (velocity + fall) * np.expm1(-drag * elapsed) / drag - fall * elapsed
        return places, np.where((gravity[:, 0] > 0) & (times <= self.now), numbers, -1)

    def bodies_at(self, times: np.ndarray) -> Bodies:
        """Return the players at rising ``times``."""
        step_times, places = zip(*self._steps, strict=True)
        floor = PchipInterpolator(step_times, places)(times.clip(0, self.now))
        jumps, crouch, arms = np.zeros((3, len(times), len(self.teams)))

        # In a rally the players stay low, each by turns more and less, and in their own time.
        readiness = self.readiness * np.sin(times[:, None] * self._rhythms + 9 * self._rhythms) ** 2
        for point in self.points:
            during = slice(*np.searchsorted(times, [point.start - 6, point.end + 3]))
            sinking = (times[during, None] - point.start) * self._rhythms / 2 + 1.2
            rising = (point.end - times[during, None]) * self._rhythms / 1.5 + 0.8
            crouch[during] += readiness[during] * np.minimum(sinking, rising).clip(0, 1)

        for time, player, jump, bend, reach in self._gestures:
            if not times[0] - 1 < time < times[-1] + 1:
                continue
            near = slice(*np.searchsorted(times, [time - 1, time + 1]))
            squared_lag = np.square(times[near] - time)
            jumps[near, player] += (jump - GRAVITY / 2 * squared_lag).clip(min=0)
            crouch[near, player] += bend * np.exp(-squared_lag / 0.3)
            arms[near, player] += reach * np.exp(-squared_lag / 0.12)
        arms = arms.clip(0, 1)
        return Bodies(
            np.dstack([floor, jumps]), self.stature, crouch.clip(0, 1) * (1 - arms / 2), arms
        )

    def _launch(self, target: np.ndarray, seconds: float, spin: float) -> tuple[np.ndarray, float]:
        """Return the first velocity of a flight, and its drag, which is taken to be linear."""
        way = target - self.ball
        drag = DRAG * math.hypot(math.dist(target, self.ball) / seconds, GRAVITY * seconds / 4)
        fall = np.array([0, 0, GRAVITY * spin / drag])
        return (way + fall * seconds) * drag / -math.expm1(-drag * seconds) - fall, drag
