"""How the simulated ball flies: under gravity, from each touch to the next.

Lengths are in pixels and times in frames, and y points down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

# What happens in a simulated match: rallies of pass, set and spike, at one event a second.


FPS = 25
FRAMES_PER_EVENT = 25

SIDES = ("left", "right")
TEAM_SIZE = 6  # players 0 to 5 are on the left, and 6 to 11 on the right
PLAYERS = 2 * TEAM_SIZE
FRONT_ROW = 3  # the first three players of a team stand at the net, and only they spike
KILL_PROBABILITY = 0.7  # that a spike wins the point; otherwise the other side passes it


@dataclass(frozen=True)
class Event:
    """One activity of one team.

    Attributes:
        frame: The key frame, where the activity is at its height.
        side: The team, as an index into ``SIDES``.
        activity: ``pass``, ``set``, ``spike`` or ``winpoint``.
        position: Which of the team's players acts, from 0 to 5.

    Example:
        >>> event = Event(frame=25, side=1, activity="spike", position=2)
        >>> event.label, event.player, event.opponent
        ('right_spike', 8, 2)
    """

    frame: int
    side: int
    activity: str
    position: int

    @property
    def label(self) -> str:
        return f"{SIDES[self.side]}_{self.activity}"

    @property
    def player(self) -> int:
        """The player who acts."""
        return self.side * TEAM_SIZE + self.position

    @property
    def opponent(self) -> int:
        """The player in the same position across the net, who blocks a spike."""
        return (1 - self.side) * TEAM_SIZE + self.position


def play_rallies(count: int, rng: np.random.Generator) -> list[Event]:
    """Return ``count`` events in the order of play, beginning with a pass."""
    side = int(rng.integers(len(SIDES)))
    activity = "pass"
    events = []
    for number in range(1, count + 1):
        candidates = FRONT_ROW if activity == "spike" else TEAM_SIZE
        position = int(rng.integers(candidates))
        events.append(Event(number * FRAMES_PER_EVENT, side, activity, position))
        side, activity = _next_turn(side, activity, rng)
    return events


def _next_turn(side: int, activity: str, rng: np.random.Generator) -> tuple[int, str]:
    """Return the side that acts next, and what it does."""
    if activity == "pass":
        return side, "set"
    if activity == "set":
        return side, "spike"
    if activity == "spike" and rng.random() < KILL_PROBABILITY:
        return side, "winpoint"
    return 1 - side, "pass"


# How a simulated match looks: the court, stick figures and pillars. Lengths are in pixels.


WIDTH = 640
HEIGHT = 360

WALL_BOTTOM = 130
COURT_CORNERS = np.array([(90, 190), (550, 190), (630, 352), (10, 352)])
LINE_COLOUR = (250, 250, 250)
NET_X = WIDTH // 2
NET_ENDS = ((NET_X, 95), (NET_X, 352))
NET_COLOUR = (245, 245, 245)

PILLAR_WIDTH = 50
PILLAR_GREY = 70

BALL_RADIUS = 4
BALL_COLOUR = (255, 235, 20)

TRUNK_THICKNESS = 11
LIMB_THICKNESS = 5

# The proportions of a stick figure, as shares of its size.
HIP_HEIGHT = 0.45
HIP_DROP = 0.13  # how much lower the hip is in a deep crouch
TRUNK_LENGTH = 0.33
ARM_LENGTH = 0.36
NECK_LENGTH = 0.1  # to the centre of the head
HEAD_RADIUS = 0.085
FOOT_SPREAD = 0.1  # to each side
KNEE_SPREAD = 0.06
CROUCH_KNEE_SPREAD = 0.14  # how much further out the knees are in a deep crouch


@dataclass(frozen=True)
class StickFigure:
    """One player's shape in one frame.

    Attributes:
        trunk: The hip and the neck ``[2, 2]``, each as x and y.
        limbs: Two arms ``[2, 2]`` and two legs ``[3, 2]``, each a line through its joints.
        head: The centre of the head ``[2]``.
        head_radius: Its radius.
    """

    trunk: np.ndarray
    limbs: list[np.ndarray]
    head: np.ndarray
    head_radius: int

    @classmethod
    def posed(
        cls, feet: np.ndarray, size: float, arm_angles: np.ndarray, knee_bend: float
    ) -> "StickFigure":
        """Build a figure upwards from the point ``[2]`` between its feet.

        Arguments:
            feet: That point, as x and y.
            size: About the figure's height.
            arm_angles: Each arm's angle ``[2]``, in degrees from straight down.
            knee_bend: 0 is upright, and 1 is a deep crouch.
        """
        hip_height = size * (HIP_HEIGHT - HIP_DROP * knee_bend)
        hip = feet - (0, hip_height)
        neck = hip - (0, size * TRUNK_LENGTH)
        head = neck - (0, size * NECK_LENGTH)

        limbs = []
        for angle in np.radians(arm_angles):
            direction = np.array([np.sin(angle), np.cos(angle)])
            hand = neck + size * ARM_LENGTH * direction
            limbs.append(np.array([neck, hand]))

        knee_spread = size * (KNEE_SPREAD + CROUCH_KNEE_SPREAD * knee_bend)
        between_knees = (hip + feet) / 2
        for outwards in (-1, 1):
            knee = between_knees + (outwards * knee_spread, 0)
            foot = feet + (outwards * size * FOOT_SPREAD, 0)
            limbs.append(np.array([hip, knee, foot]))

        trunk = np.array([hip, neck])
        return cls(trunk, limbs, head, head_radius=round(size * HEAD_RADIUS))

    def draw(self, canvas: np.ndarray, colour: Sequence[int]) -> None:
        """Draw on an image or a mask. ``colour`` has a value for each channel."""
        _draw_line(canvas, self.trunk, colour, TRUNK_THICKNESS)
        for limb in self.limbs:
            _draw_line(canvas, limb, colour, LIMB_THICKNESS)
        centre = self.head.round().astype(int).tolist()
        cv2.circle(canvas, centre, self.head_radius, colour, cv2.FILLED)


def draw_court(floor_colour: np.ndarray, wall_colour: np.ndarray) -> np.ndarray:
    """Return an RGB image ``[HEIGHT, WIDTH, 3]`` of the empty court, seen from the side."""
    image = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    image[:WALL_BOTTOM] = wall_colour
    image[WALL_BOTTOM:] = floor_colour
    cv2.polylines(image, [COURT_CORNERS], isClosed=True, color=LINE_COLOUR, thickness=2)
    cv2.line(image, *NET_ENDS, NET_COLOUR, thickness=3)
    return image


def draw_ball(image: np.ndarray, centre: np.ndarray) -> None:
    """Draw the ball around its ``centre [2]``."""
    cv2.circle(image, centre.round().astype(int).tolist(), BALL_RADIUS, BALL_COLOUR, cv2.FILLED)


def pillar_columns(distance: float) -> slice:
    """Return the columns covered by a pillar that has drifted ``distance`` from the left.

    A pillar that has left on the right comes in again on the left.
    """
    right = int(distance % (WIDTH + PILLAR_WIDTH))
    left = max(right - PILLAR_WIDTH, 0)
    return slice(left, right)


def _draw_line(
    canvas: np.ndarray, points: np.ndarray, colour: Sequence[int], thickness: int
) -> None:
    pixels = points.round().astype(np.int32)
    cv2.polylines(canvas, [pixels], isClosed=False, color=colour, thickness=thickness)


# How simulated players move. They sway around their spots, and act out the nearest event.
#
# A set and a winpoint both raise the arms, and differ in how the team moves. A spike and a block
# both jump, and differ in the arms. Lengths are in pixels.


class _Pose(NamedTuple):
    leading_arm: float  # degrees from straight down, towards the net
    trailing_arm: float
    knee_bend: float  # 0 is upright, and 1 is a deep crouch


POSES = {
    "stand": _Pose(leading_arm=15, trailing_arm=-15, knee_bend=0.0),
    "pass": _Pose(leading_arm=65, trailing_arm=55, knee_bend=0.9),
    "set": _Pose(leading_arm=160, trailing_arm=200, knee_bend=0.2),
    "spike": _Pose(leading_arm=175, trailing_arm=-85, knee_bend=0.0),
    "block": _Pose(leading_arm=150, trailing_arm=140, knee_bend=0.0),
    "cheer": _Pose(leading_arm=125, trailing_arm=235, knee_bend=0.0),
}

# Where a team's players stand: the distance from the net, and the row of the image.
FRONT_SPOTS = [(50, 215), (75, 275), (55, 335)]
BACK_SPOTS = [(170, 205), (205, 270), (180, 340)]
SPOTS = np.array(FRONT_SPOTS + BACK_SPOTS, float)
AWAY_FROM_NET = np.repeat([-1.0, 1.0], TEAM_SIZE)  # for each player, as a direction along x

# Perspective: a player is larger the lower they stand in the image.
REFERENCE_ROW = 200
REFERENCE_SIZE = 62  # pixels
SIZE_PER_ROW = 0.16

# Each player sways with four sine waves: slow in x and y, then fast in x and y.
SWAY_FREQUENCIES = np.array([0.031, 0.023, 0.083, 0.067])  # radians a frame
SLOW_SWAY = (26, 14)  # amplitudes in x and y
FAST_SWAY = (10, 4)
POSE_SWAY = _Pose(leading_arm=10, trailing_arm=10, knee_bend=0.1)  # follows the last three waves

RAMP_STEEPNESS = 2.2  # above 1, so that an action is held in full around its key frame
JUMP_HEIGHT = 22
JUMP_FRAMES_PER_RADIAN = 10  # a jump follows a cosine that peaks at the key frame
HUDDLE_PULL = 0.25  # the share of the way to their centre that the winners of a point move
CHEERING_PLAYERS = 3


@dataclass
class Bodies:
    """Where the 12 players are in one frame, and how they hold themselves.

    Attributes:
        positions: Each player's point on the floor ``[12, 2]``, as x and y.
        jumps: Each player's height above that point ``[12]``.
        arm_angles: Degrees from straight down ``[12, 2]``, positive towards the image's right.
        knee_bends: How deep each player crouches ``[12]``.
    """

    positions: np.ndarray
    jumps: np.ndarray
    arm_angles: np.ndarray
    knee_bends: np.ndarray


def move_players(frame: int, event: Event, phases: np.ndarray) -> Bodies:
    """Return the players' bodies in one frame.

    Arguments:
        frame: The number of the frame.
        event: The event nearest to the frame.
        phases: The phases ``[12, 4]`` of each player's sway, in radians.
    """
    waves = np.sin(frame * SWAY_FREQUENCIES + phases)
    positions = _swaying_positions(waves)
    poses = POSES["stand"] + waves[:, 1:] * POSE_SWAY
    jumps = np.zeros(PLAYERS)

    frames_after_key = frame - event.frame
    strength = _action_strength(frames_after_key)
    roles = _roles(event)
    for player, role in roles.items():
        poses[player] += strength * (POSES[role] - poses[player])

    if event.activity == "spike":
        arc = np.cos(frames_after_key / JUMP_FRAMES_PER_RADIAN)
        jumps[[event.player, event.opponent]] = JUMP_HEIGHT * strength * arc
    elif event.activity == "winpoint":
        team = _team(event.side)
        centre = positions[team].mean(axis=0)
        positions[team] += HUDDLE_PULL * strength * (centre - positions[team])

    towards_net = -AWAY_FROM_NET[:, None]
    arm_angles = poses[:, :2] * towards_net
    return Bodies(positions, jumps, arm_angles, knee_bends=poses[:, 2])


def player_sizes(bodies: Bodies) -> np.ndarray:
    """Return about each player's height ``[12]``."""
    floor_y = bodies.positions[:, 1]
    return REFERENCE_SIZE + (floor_y - REFERENCE_ROW) * SIZE_PER_ROW


def _swaying_positions(waves: np.ndarray) -> np.ndarray:
    spots = np.tile(SPOTS, (2, 1))
    slow = waves[:, :2] * SLOW_SWAY
    fast = waves[:, 2:] * FAST_SWAY
    from_net, y = (spots + slow + fast).T
    x = NET_X + AWAY_FROM_NET * from_net
    return np.column_stack([x, y])


def _action_strength(frames_after_key: int) -> float:
    """Return 1 around the key frame, falling to 0 halfway to the next event."""
    distance = abs(frames_after_key) / (FRAMES_PER_EVENT / 2)
    return float(np.clip(RAMP_STEEPNESS * (1 - distance), 0, 1))


def _roles(event: Event) -> dict[int, str]:
    """Return the name of the pose of each player who takes part in an event."""
    if event.activity == "spike":
        return {event.player: "spike", event.opponent: "block"}
    if event.activity == "winpoint":
        team = np.roll(_team(event.side), -event.position)
        return dict.fromkeys(team[:CHEERING_PLAYERS].tolist(), "cheer")
    return {event.player: event.activity}


def _team(side: int) -> np.ndarray:
    """Return the players ``[6]`` of one side."""
    return side * TEAM_SIZE + np.arange(TEAM_SIZE)


GRAVITY = np.array([0, 0.65])  # 9.8 m/s² at 25 fps, where a player of 1.8 m is 75 pixels tall

CONTACT_HEIGHT = {"pass": 0.55, "set": 1.15, "spike": 1.2}  # above the feet, in player sizes
CONTACT_REACH = {"pass": 0.3, "set": 0.0, "spike": 0.1}  # towards the net, in player sizes

SERVE_FRAMES = 20  # short enough to begin after the winpoint of the rally before
SERVE_DISTANCE = 300  # from the net
SERVE_ROW = 150

KILL_FRAMES = 8  # from a winning spike to the floor
DROP_FRAMES = 25  # from any other last touch to the floor
LANDING_DISTANCE = 130  # from the net
BOUNCE_FRAMES = 14  # after which a dead ball is out of sight
BOUNCE = np.array([0.5, -0.5])  # what the floor does to the velocity


@dataclass(frozen=True)
class Flight:
    """The ball's path between two contacts.

    Attributes:
        start: The frame at which it begins.
        end: The frame at which it ends.
        origin: The ball's centre ``[2]`` at the start.
        velocity: Its velocity ``[2]`` there.
    """

    start: int
    end: int
    origin: np.ndarray
    velocity: np.ndarray

    @classmethod
    def between(cls, start: int, origin: np.ndarray, end: int, target: np.ndarray) -> "Flight":
        """Return the one flight that leaves ``origin`` and reaches ``target`` at these frames."""
        frames = end - start
        velocity = (target - origin) / frames - GRAVITY * frames / 2
        return cls(start, end, origin, velocity)

    def at(self, frame: int) -> np.ndarray:
        """Return the ball's centre ``[2]``."""
        elapsed = frame - self.start
        return self.origin + self.velocity * elapsed + GRAVITY * elapsed**2 / 2

    def bounced(self) -> "Flight":
        """Return the flight that follows if this one ends on the floor."""
        arrival = self.velocity + GRAVITY * (self.end - self.start)
        return Flight(self.end, self.end + BOUNCE_FRAMES, self.at(self.end), arrival * BOUNCE)


def _contact(event: Event, phases: np.ndarray) -> np.ndarray:
    """Return where the ball's centre ``[2]`` is when the player of an event touches it."""
    bodies = move_players(event.frame, event, phases)
    x, floor_y = bodies.positions[event.player]
    size = player_sizes(bodies)[event.player]
    reach = -AWAY_FROM_NET[event.player] * size * CONTACT_REACH[event.activity]
    height = bodies.jumps[event.player] + size * CONTACT_HEIGHT[event.activity]
    return np.array([x + reach, floor_y - height])


def _serve(reception: Event, phases: np.ndarray) -> Flight:
    origin = np.array([NET_X - AWAY_FROM_NET[reception.player] * SERVE_DISTANCE, SERVE_ROW])
    start = reception.frame - SERVE_FRAMES
    return Flight.between(start, origin, reception.frame, _contact(reception, phases))


def _to_floor(touch: Event, phases: np.ndarray) -> Flight:
    """Return the flight after a rally's last touch. Only a spike crosses the net."""
    is_spike = touch.activity == "spike"
    half = AWAY_FROM_NET[touch.opponent if is_spike else touch.player]
    _, floor_y = move_players(touch.frame, touch, phases).positions[touch.player]
    landing = np.array([NET_X + half * LANDING_DISTANCE, floor_y])
    end = touch.frame + (KILL_FRAMES if is_spike else DROP_FRAMES)
    return Flight.between(touch.frame, _contact(touch, phases), end, landing)


def plan_flights(events: Sequence[Event], phases: np.ndarray) -> list[Flight]:
    """Return the flights of a match, in order: each rally's serve, its touches and a bounce.

    Arguments:
        events: The match's events.
        phases: The phases of the players' sway, as ``move_players`` takes them.
    """
    touches = [None if event.activity == "winpoint" else event for event in events]
    flights = []
    for earlier, touch, later in zip([None, *touches], touches, [*touches[1:], None], strict=False):
        if touch is None:
            continue
        if earlier is None:
            flights.append(_serve(touch, phases))
        if later is None:
            last = _to_floor(touch, phases)
            flights += [last, last.bounced()]
        else:
            origin = _contact(touch, phases)
            target = _contact(later, phases)
            flights.append(Flight.between(touch.frame, origin, later.frame, target))
    return flights
