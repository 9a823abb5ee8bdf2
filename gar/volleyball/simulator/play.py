"""What happens in a simulated match: its rallies, how the players move, and how the ball flies.

There is one event a second. Lengths are in pixels and times in frames, and y points down.
Published results on simulated data depend on every number here.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar.core.sport import SIDES

WIDTH = 640
HEIGHT = 360
NET_X = WIDTH // 2
FPS = 25
FRAMES_PER_EVENT = 25

TEAM_SIZE = 6  # players 0 to 5 are on the left, and 6 to 11 on the right
PLAYERS = 2 * TEAM_SIZE
FRONT_ROW = 3  # the first three players of a team stand at the net, and only they spike
AWAY_FROM_NET = np.repeat([-1.0, 1.0], TEAM_SIZE)  # for each player, as a direction along x

# Where a team's players stand: the distance from the net, and the row of the image.
SPOTS = np.array([(50, 215), (75, 275), (55, 335), (170, 205), (205, 270), (180, 340)], float)

# Each player sways with four sine waves: slow in x and y, then fast in x and y.
SWAY_FREQUENCIES = np.array([0.031, 0.023, 0.083, 0.067])  # radians a frame

# Each arm's degrees from straight down towards the net, and the knees' bend from 0 to 1. A set and
# a cheer both raise the arms, and differ in how the team moves. A spike and a block both jump.
POSES = {
    "stand": (15, -15, 0.0),
    "pass": (65, 55, 0.9),
    "set": (160, 200, 0.2),
    "spike": (175, -85, 0.0),
    "block": (150, 140, 0.0),
    "cheer": (125, 235, 0.0),
}

# Where the ball is touched, in the player's sizes: towards the net, and above the feet.
CONTACTS = {"pass": (0.3, 0.55), "set": (0.0, 1.15), "spike": (0.1, 1.2)}

GRAVITY = np.array([0, 0.65])  # 9.8 m/s² at 25 fps, where a player of 1.8 m is 75 pixels tall


class Event(NamedTuple):
    frame: int  # the key frame, where the activity is at its height
    side: int  # an index into SIDES
    activity: str  # pass, set, spike or winpoint
    position: int  # which of the team's players acts, from 0 to 5

    @property
    def label(self) -> str:
        return f"{SIDES[self.side]}_{self.activity}"

    @property
    def player(self) -> int:
        return self.side * TEAM_SIZE + self.position

    @property
    def opponent(self) -> int:
        """The player in the same position across the net, who blocks a spike."""
        return (1 - self.side) * TEAM_SIZE + self.position


def play_rallies(count: int, rng: np.random.Generator) -> list[Event]:
    """Return ``count`` events in the order of play, beginning with a pass."""
    side = int(rng.integers(2))
    activity = "pass"
    events = []
    for number in range(1, count + 1):
        position = int(rng.integers(FRONT_ROW if activity == "spike" else TEAM_SIZE))
        events.append(Event(number * FRAMES_PER_EVENT, side, activity, position))
        if activity == "pass":
            activity = "set"
        elif activity == "set":
            activity = "spike"
        elif activity == "spike" and rng.random() < 0.7:
            activity = "winpoint"
        else:
            side = 1 - side
            activity = "pass"
    return events


class Bodies(NamedTuple):
    """Where the 12 players are in one frame, and how they hold themselves."""

    positions: np.ndarray  # [12, 2], x and y of each one's point on the floor
    jumps: np.ndarray  # [12], the height above that point
    sizes: np.ndarray  # [12], about each one's height
    arm_angles: np.ndarray  # [12, 2], degrees from straight down, towards the image's right
    knee_bends: np.ndarray  # [12], from 0 for upright to 1 for a deep crouch


def move_players(frame: int, event: Event, phases: np.ndarray) -> Bodies:
    """Sway the players round their spots with ``phases [12, 4]``, and act out the nearest event."""
    waves = np.sin(frame * SWAY_FREQUENCIES + phases)
    spots = np.tile(SPOTS, (2, 1))
    wide_sway = waves[:, :2] * (26, 14)
    small_sway = waves[:, 2:] * (10, 4)
    from_net, y = (spots + wide_sway + small_sway).T
    positions = np.column_stack([NET_X + AWAY_FROM_NET * from_net, y])
    poses = POSES["stand"] + waves[:, 1:] * (10, 10, 0.1)
    jumps = np.zeros(PLAYERS)

    # An action is held in full around its key frame, and is over halfway to the next event.
    elapsed = frame - event.frame
    strength = float(np.clip(2.2 * (1 - abs(elapsed) / (FRAMES_PER_EVENT / 2)), 0, 1))
    roles = {event.player: event.activity}
    if event.activity == "spike":
        roles[event.opponent] = "block"
        jumps[list(roles)] = 22 * strength * np.cos(elapsed / 10)
    elif event.activity == "winpoint":  # three of the winners cheer, and all draw together
        team = event.side * TEAM_SIZE + np.arange(TEAM_SIZE)
        roles = dict.fromkeys(np.roll(team, -event.position)[:3].tolist(), "cheer")
        positions[team] += 0.25 * strength * (positions[team].mean(axis=0) - positions[team])
    for player, role in roles.items():
        poses[player] += strength * (POSES[role] - poses[player])

    sizes = 62 + (positions[:, 1] - 200) * 0.16  # by perspective, lower in the image is larger
    arm_angles = poses[:, :2] * -AWAY_FROM_NET[:, None]
    return Bodies(positions, jumps, sizes, arm_angles, knee_bends=poses[:, 2])


class Flight(NamedTuple):
    """The ball's path from frame ``start``, where it has this place and velocity, to ``end``."""

    start: int
    end: int
    origin: np.ndarray
    velocity: np.ndarray

    @classmethod
    def between(cls, start: int, origin: np.ndarray, end: int, target: np.ndarray) -> "Flight":
        frames = end - start
        return cls(start, end, origin, (target - origin) / frames - GRAVITY * frames / 2)

    def at(self, frame: int) -> np.ndarray:
        elapsed = frame - self.start
        return self.origin + self.velocity * elapsed + GRAVITY * elapsed**2 / 2

    def bounced(self) -> "Flight":
        """Return the short flight that follows if this one ends on the floor."""
        arrival = self.velocity + GRAVITY * (self.end - self.start)
        return Flight(self.end, self.end + 14, self.at(self.end), arrival * (0.5, -0.5))


def plan_flights(events: Sequence[Event], phases: np.ndarray) -> list[Flight]:
    """Return the flights of a match, in order: each rally's serve, its touches and a bounce."""

    def contact(touch: Event) -> np.ndarray:
        bodies = move_players(touch.frame, touch, phases)
        x, floor_y = bodies.positions[touch.player]
        reach, height = bodies.sizes[touch.player] * np.array(CONTACTS[touch.activity])
        x -= AWAY_FROM_NET[touch.player] * reach
        return np.array([x, floor_y - (bodies.jumps[touch.player] + height)])

    touches = [None if event.activity == "winpoint" else event for event in events]
    flights = []
    for earlier, touch, later in zip([None, *touches], touches, [*touches[1:], None], strict=False):
        if touch is None:
            continue
        if earlier is None:  # the serve is short enough to begin after the last rally's winpoint
            server = np.array([NET_X - AWAY_FROM_NET[touch.player] * 300, 150])
            flights.append(Flight.between(touch.frame - 20, server, touch.frame, contact(touch)))
        if later is not None:
            flights.append(Flight.between(touch.frame, contact(touch), later.frame, contact(later)))
            continue

        # After a rally's last touch the ball falls. Only a spike crosses the net, and quickly.
        is_spike = touch.activity == "spike"
        half = AWAY_FROM_NET[touch.opponent if is_spike else touch.player]
        _, floor_y = move_players(touch.frame, touch, phases).positions[touch.player]
        landing = np.array([NET_X + half * 130, floor_y])
        end = touch.frame + (8 if is_spike else 25)
        last = Flight.between(touch.frame, contact(touch), end, landing)
        flights += [last, last.bounced()]
    return flights
