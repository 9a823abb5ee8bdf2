"""A scripted rally as a camera would see it: the ball's flights and the players' boxes, no pixels.

Places are metres from the middle of the net's foot: along the court, across it, and up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gar.core.results import View
from gar.perception.camera import IDENTITY, CameraPath
from gar.perception.flights import Flight
from gar.perception.passages import LEAD, TAIL, Passage
from gar.perception.tracks import TrackerState, Trajectories
from gar.volleyball.simulator.court import GRAVITY

SIZE = (960, 540)
FPS = 25
PLAYER_HEIGHT = 1.85
PLAYER_WIDTH = 0.7
STANDING_REACH = 2.4  # a player jumps for a higher ball
EVIDENCE_PER_FRAME = 2.0
HORIZON = 0.3  # of the image's height

FRONT_ROW = [(1.5, -3), (1.5, 0), (1.5, 3)]
BACK_ROW = [(6, -3), (7, 0), (6, 3)]
HALF_FORMATION = np.array(FRONT_ROW + BACK_ROW)
FORMATION = np.concatenate([-HALF_FORMATION, HALF_FORMATION])


class Bend(NamedTuple):
    """A moment at which the ball changes its flight. A player is there, unless it bounces."""

    time: float
    along: float
    across: float
    height: float

    @property
    def place(self) -> np.ndarray:
        return np.array([self.along, self.across, self.height])


SIDE_OUT = (
    Bend(2.0, -9.0, 1.0, 2.6),
    Bend(3.0, 6.0, -1.0, 0.9),
    Bend(4.6, 1.2, 1.0, 2.3),
    Bend(5.8, 1.0, -3.5, 3.0),
    Bend(6.3, -6.5, 1.5, 0.1),
)
"""The left team serves, and the right team passes, sets and attacks onto the floor."""


@dataclass(frozen=True)
class Camera:
    """A level camera that looks at the middle of the net.

    Attributes:
        view: Whether it stands beside the court or behind the end line of the left team.
        distance: Metres to the net.
        height: Metres above the floor.
        scale: Pixels a metre at the net.
    """

    view: View = "side"
    distance: float = 18.0
    height: float = 4.0
    scale: float = 40.0

    def project(self, places: np.ndarray) -> np.ndarray:
        """Return the pixels ``[P, 2]`` of ``places [P, 3]``."""
        along, across, up = places.T
        rightward, away = (along, across) if self.view == "side" else (across, along)
        scales = self.scale * self.distance / (self.distance + away)
        width, height = SIZE
        x = width / 2 + scales * rightward
        y = height * HORIZON + scales * (self.height - up)
        return np.stack([x, y], axis=1)


def film_rally(
    bends: Sequence[Bend] = SIDE_OUT, camera: Camera | None = None
) -> tuple[Passage, Trajectories]:
    """Return the passage and the players that perfect tracking would find."""
    camera = camera or Camera()
    times = np.arange(bends[0].time - LEAD, bends[-1].time + TAIL, 1 / FPS)
    path = CameraPath(times, np.tile(IDENTITY, (len(times), 1, 1)), SIZE)
    flights = [_flight(start, end, times, camera) for start, end in pairwise(bends)]

    at_rest = [Bend(time, 0, 0, 0) for time in times[[0, -1]].tolist()]
    states = [_players(bend, camera) for bend in sorted([*bends, *at_rest])]
    return Passage(flights, path), Trajectories(states, margin=1 / FPS)


def later(bends, seconds):
    return [bend._replace(time=bend.time + seconds) for bend in bends]


def swapped(bends):
    """The same play by the other teams."""
    return [bend._replace(along=-bend.along) for bend in bends]


def _flight(start: Bend, end: Bend, times: np.ndarray, camera: Camera) -> Flight:
    times = times[(times >= start.time) & (times < end.time)]
    elapsed = times - start.time
    remaining = end.time - times
    share = elapsed / (end.time - start.time)
    places = start.place + np.outer(share, end.place - start.place)
    places[:, 2] += GRAVITY / 2 * elapsed * remaining
    return Flight.through(times, camera.project(places), EVIDENCE_PER_FRAME * len(times))


def _players(bend: Bend, camera: Camera) -> TrackerState:
    """Both teams in their places, but for the nearest player, who has gone to the ball."""
    feet = np.column_stack([FORMATION, np.zeros(len(FORMATION))])
    heights = np.full(len(FORMATION), PLAYER_HEIGHT)
    if bend.height > PLAYER_WIDTH / 2:
        spot = bend.place[:2]
        nearest = np.linalg.norm(FORMATION - spot, axis=1).argmin()
        feet[nearest] = (*spot, max(bend.height - STANDING_REACH, 0))
        heights[nearest] = min(PLAYER_HEIGHT, bend.height + 0.35)  # a low ball takes a crouch

    x, bottom = camera.project(feet).T
    _, top = camera.project(feet + np.outer(heights, (0, 0, 1))).T
    half_width = (bottom - top) * PLAYER_WIDTH / heights / 2
    boxes = np.stack([x - half_width, top, x + half_width, bottom], axis=1) / np.tile(SIZE, 2)
    count = len(boxes)
    return TrackerState(bend.time, np.arange(count) + 1, boxes, np.zeros(count), np.ones(count))
