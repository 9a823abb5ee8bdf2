"""What a serve, a pass, a set and an attack look like, and how much a touch looks like each.

The numbers are not fitted. They were set by judgement, from the size of the court and from how high
and how far each stroke sends the ball, with a few real rallies in view. They are wide on purpose,
to hold at any level of play. Evidence is a log-likelihood ratio against ``ANY_BEND``, which is a
bend of the ball's path outside a rally.

Shapes count H positions of the net, N touches and S states.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gar.core.results import View
from gar.perception.flights import Flight
from gar.perception.passages import Passage, Touch
from gar.perception.tracks import TrackerState, Trajectories
from gar.volleyball.rallies.lines import CourtLines, find_court

# A passage's touches in metres and seconds, as the camera sees them.
#
# A ball falls at 9.81 m/s², so the pull of gravity on the image says how many pixels make a metre
# at
# the ball's distance. That number is called the scale. It shrinks as the ball moves away.


GRAVITY = 9.81  # m/s²

PLAYER_HEIGHT = 1.7
"""Metres. This is the box of a typical player, who is seldom upright."""

# The error of a flight's log scale. The air and the camera's tilt set a floor, and the bend of an
# arc, from which gravity is read, grows with the square of its duration.
LEAST_SCALE_ERROR = 0.06
SCALE_ERROR_AT_ONE_SECOND = 0.08
SCALE_SPREAD = 0.35
"""The error of a log scale that is known only from the players."""

SHORTEST_RECESSION = 0.45
"""Seconds. A briefer flight does not show whether it comes or goes."""

EDGE_MARGIN = 0.025
"""Of the image. A flight that starts or stops this near to its edge only enters or leaves it."""

EDGE_SECONDS = 0.15
"""The same in time, at the start and at the end of the footage."""


class Velocity(NamedTuple):
    """The ball's velocity at each of N touches, NaN where it was not seen.

    Attributes:
        rightward: ``[N]``, in m/s.
        upward: ``[N]``, in m/s.
        recession: ``[N]``, the share by which its distance from the camera grows in a second.
    """

    rightward: np.ndarray
    upward: np.ndarray
    recession: np.ndarray

    @classmethod
    def of(cls, flights: list[Flight | None], times: np.ndarray, scales: np.ndarray) -> "Velocity":
        rightward, upward, recession = np.full((3, len(flights)), np.nan)
        for index, flight in enumerate(flights):
            if flight is None:
                continue
            time = times[[index]]
            ((right, down),) = flight.arc.velocity(time) / scales[index]
            rightward[index] = right
            upward[index] = -down
            if flight.duration >= SHORTEST_RECESSION:
                recession[index] = flight.arc.recession / flight.arc.distance(time).item()
        return cls(rightward, upward, recession)


class Surroundings(NamedTuple):
    """Where the ball is at one touch, measured from each of the P players in sight.

    Attributes:
        ids: ``[P]``, their tracks.
        x: ``[P]``, the middle of each box, in steady pixels.
        scales: ``[P]``, pixels a metre, going by each box's height.
        beside: ``[P]``, the metres from the middle of each box to the ball.
        above: ``[P]``, the metres from each player's feet up to the ball.
    """

    ids: np.ndarray
    x: np.ndarray
    scales: np.ndarray
    beside: np.ndarray
    above: np.ndarray

    @classmethod
    def of(
        cls, ids: np.ndarray, boxes: np.ndarray, ball: np.ndarray, scale: float
    ) -> "Surroundings":
        left, top, right, bottom = boxes.T
        ball_x, ball_y = ball
        x = (left + right) / 2
        scales = (bottom - top).clip(min=1) / PLAYER_HEIGHT
        return cls(ids, x, scales, (ball_x - x) / scale, (bottom - ball_y) / scale)


@dataclass(frozen=True)
class Measures:
    """The N touches of a passage.

    Attributes:
        times: ``[N]``.
        x: ``[N]``, in steady pixels.
        scales: ``[N]``, pixels a metre.
        scale_errors: ``[N]``, the standard deviation of each log scale.
        arriving: The velocity with which the ball comes.
        arriving_seconds: ``[N]``, for how long it was seen to come.
        leaving: The velocity with which it goes.
        at_image_edge: ``[N]``, true where a flight only enters or leaves the image.
        at_footage_edge: ``[N]``, true where the footage begins or ends in the middle of a flight.
        since_cut: ``[N]``, the seconds since the shot began, or infinity if that was long ago.
        until_cut: ``[N]``, the same until it ends.
        players: Those in sight at each touch.
        lines: The court, for each view in which its lines were found.
    """

    times: np.ndarray
    x: np.ndarray
    scales: np.ndarray
    scale_errors: np.ndarray
    arriving: Velocity
    arriving_seconds: np.ndarray
    leaving: Velocity
    at_image_edge: np.ndarray
    at_footage_edge: np.ndarray
    since_cut: np.ndarray
    until_cut: np.ndarray
    players: list[Surroundings]
    lines: dict[View, CourtLines]

    @classmethod
    def of(cls, passage: Passage, players: Trajectories) -> "Measures":
        """Measure the touches of a passage in which some players are in sight."""
        touches = passage.touches
        times = np.array([touch.time for touch in touches])
        points = np.array([touch.point for touch in touches])
        states = [_in_sight(players, time) for time in times.tolist()]

        usual_scale = player_scale(passage, players)
        scales, errors = np.array([_scale_at(touch, usual_scale) for touch in touches]).T
        surroundings = []
        for state, point, scale in zip(states, points, scales.tolist(), strict=True):
            boxes = _steady_boxes(passage, state)
            surroundings.append(Surroundings.of(state.ids, boxes, point, scale))

        arrivals = [touch.arriving for touch in touches]
        is_loose_end = np.array([None in (touch.arriving, touch.leaving) for touch in touches])
        fractions = passage.camera.to_image(times, points)
        to_image_edge = np.minimum(fractions, 1 - fractions).min(1)
        since_cut = times - (passage.start if passage.opens_shot else -np.inf)
        until_cut = (passage.end if passage.closes_shot else np.inf) - times
        return cls(
            times=times,
            x=points[:, 0],
            scales=scales,
            scale_errors=errors,
            arriving=Velocity.of(arrivals, times, scales),
            arriving_seconds=np.array([flight.duration if flight else 0 for flight in arrivals]),
            leaving=Velocity.of([touch.leaving for touch in touches], times, scales),
            at_image_edge=is_loose_end & (to_image_edge < EDGE_MARGIN),
            at_footage_edge=is_loose_end & (np.minimum(since_cut, until_cut) < EDGE_SECONDS),
            since_cut=since_cut,
            until_cut=until_cut,
            players=surroundings,
            lines=_find_lines(passage, players),
        )


def player_scale(passage: Passage, players: Trajectories) -> float:
    """Return the pixels a metre that the players' median height gives, or NaN with no players."""
    states = [_in_sight(players, touch.time) for touch in passage.touches]
    boxes = np.concatenate([_steady_boxes(passage, state) for state in states])
    if len(boxes) == 0:
        return np.nan
    _, top, _, bottom = boxes.T
    return float(np.median(bottom - top)) / PLAYER_HEIGHT


def ball_scale(passage: Passage) -> float:
    """Return the pixels a metre that gravity gives, over all the flights."""
    log_scales = [_log_scale(flight, flight.arc.origin) for flight in passage.flights]
    weights = [_scale_error(flight) ** -2 for flight in passage.flights]
    return float(np.exp(np.average(log_scales, weights=weights)))


def _find_lines(passage: Passage, players: Trajectories) -> dict[View, CourtLines]:
    if passage.edges is None:
        return {}
    time, ends = passage.edges
    camera = passage.camera
    edges = camera.to_steady(time, ends.reshape(-1, 2) / camera.size).reshape(-1, 2, 2)
    frame = camera.to_steady(time, np.array([[0.0, 0.0], [1.0, 1.0]]))

    left, top, right, bottom = _steady_boxes(passage, _in_sight(players, time)).T
    if len(left) == 0:
        return {}
    feet = np.column_stack([(left + right) / 2, bottom])
    scales = (bottom - top) / PLAYER_HEIGHT
    views: tuple[View, ...] = ("side", "end")
    found = {view: find_court(edges, frame, feet, scales, view) for view in views}
    return {view: court for view, court in found.items() if court is not None}


def _in_sight(players: Trajectories, time: float) -> TrackerState:
    state = players.at(time)
    return state.select(state.visible)


def _steady_boxes(passage: Passage, state: TrackerState) -> np.ndarray:
    corners = state.boxes.reshape(-1, 2)
    return passage.camera.to_steady(state.time, corners).reshape(-1, 4)


def _log_scale(flight: Flight, time: float) -> float:
    gravity = max(flight.arc.gravity, GRAVITY)  # a brief flight can seem to fall upwards
    distance = flight.arc.distance(np.array([time])).item()
    return float(np.log(gravity / GRAVITY / distance))


def _scale_error(flight: Flight) -> float:
    return float(np.hypot(LEAST_SCALE_ERROR, SCALE_ERROR_AT_ONE_SECOND / flight.duration**2))


def _scale_at(touch: Touch, usual_scale: float) -> tuple[float, float]:
    """Return the scale at a touch and the error of its logarithm, from both of its flights."""
    flights = [flight for flight in (touch.arriving, touch.leaving) if flight is not None]
    log_scales = [np.log(usual_scale), *(_log_scale(flight, touch.time) for flight in flights)]
    errors = np.array([SCALE_SPREAD, *map(_scale_error, flights)])
    weights = errors**-2
    return float(np.exp(np.average(log_scales, weights=weights))), float(weights.sum() ** -0.5)


# Touches in the court's own terms, so that one set of rules serves both views.
#
# The court's long axis runs from the left team to the right one in the side view, and from the near
# team to the far one in the end view. Every touch is placed for H positions of the net, and the
# rally
# decides between them. The court's lines suggest some, if found, and the players the rest.


NET_GUESSES = np.linspace(-2.5, 2.5, 21)
"""The positions that are tried, in standard deviations from the one that the players suggest."""

NET_SPREAD = 1.3
"""Metres. From the side, the median player is about this far from the net."""

LINE_GUESSES = np.linspace(-2, 2, 5)
LINE_SPREAD = 0.25
LINE_SCALE_SPREAD = 0.03
"""The same for the net that the lines give: in metres from the side, and in log scale from the end.
Gravity's scale is taken at the ball's height, where a tilted camera sees it a little larger."""

AGAINST_LINES = -4.0
"""The evidence against a net elsewhere than on the lines, which may be those of another court."""

SIDE_POSITION_ERROR = 0.6
"""Metres. It covers a camera that is not quite in line with the net."""

NET_SCALE_QUANTILE = 0.35
NET_SCALE_SPREAD = 0.17
"""From the end, far players are often missed, so those at the net are smaller than the median."""

NET_DISTANCES = (13.0, 19.0, 28.0)
"""Metres from an end-line camera to the net: from just behind the court to up in the stands."""

USUAL_DISTANCE = 18.0
"""Metres from any camera to the ball, by which a recession becomes a speed."""

DEPTH_SPEED_ERROR = 2.5
"""m/s. A speed towards the camera shows only in the lopsidedness of an arc."""


@dataclass(frozen=True)
class OnCourt:
    """N touches on the court, for each of H positions of the net. Speeds are NaN where unseen.

    Attributes:
        log_prior: ``[H]``, how well each position suits the lines or the players, at best zero.
        along: ``[H, N]``, metres from the net, negative on the left or the near side.
        along_error: ``[H, N]``, its standard deviation.
        stretch: ``[H, 1]``, the metres along the court that one metre of a usual camera becomes.
            A farther camera spreads the same image over more of the court.
        arriving_speed: ``[N]``, m/s along the court before the touch.
        leaving_speed: ``[N]``, the same after it.
        speed_error: The standard deviation of both.
        sideways_speed: ``[N]``, m/s across the court after the touch.
    """

    log_prior: np.ndarray
    along: np.ndarray
    along_error: np.ndarray
    stretch: np.ndarray
    arriving_speed: np.ndarray
    leaving_speed: np.ndarray
    speed_error: float
    sideways_speed: np.ndarray


def place_on_court(measures: Measures, view: View) -> OnCourt:
    return _from_the_side(measures) if view == "side" else _from_the_end(measures)


def _away_speed(velocity: Velocity) -> np.ndarray:
    return USUAL_DISTANCE * velocity.recession


def _with_lines(log_prior: np.ndarray) -> np.ndarray:
    """Return the prior of the players' guesses, followed by that of the lines' guesses."""
    return np.append(log_prior + AGAINST_LINES, -(LINE_GUESSES**2) / 2)


def _from_the_side(measures: Measures) -> OnCourt:
    """Along the court is along the image's x."""
    player_x = np.concatenate([players.x for players in measures.players])
    metre = np.median(measures.scales)
    nets = np.median(player_x) + NET_GUESSES * NET_SPREAD * metre
    log_prior = -(NET_GUESSES**2) / 2

    lines = measures.lines.get("side")
    if lines is not None:
        nets = np.append(nets, lines.net_x() + LINE_GUESSES * LINE_SPREAD * metre)
        log_prior = _with_lines(log_prior)

    along = (measures.x - nets[:, None]) / measures.scales
    return OnCourt(
        log_prior=log_prior,
        along=along,
        along_error=np.hypot(SIDE_POSITION_ERROR, along * measures.scale_errors),
        stretch=np.ones((len(nets), 1)),
        arriving_speed=measures.arriving.rightward,
        leaving_speed=measures.leaving.rightward,
        speed_error=0.0,
        sideways_speed=_away_speed(measures.leaving),
    )


def _from_the_end(measures: Measures) -> OnCourt:
    """Along the court is away from the camera, and a distance is the inverse of a scale."""
    player_scales = np.concatenate([players.scales for players in measures.players])
    guesses, distances = (grid.ravel() for grid in np.meshgrid(NET_GUESSES, NET_DISTANCES))
    net_scales = np.quantile(player_scales, NET_SCALE_QUANTILE) * np.exp(guesses * NET_SCALE_SPREAD)
    log_prior = -(guesses**2) / 2

    lines = measures.lines.get("end")
    if lines is not None:
        by_lines = lines.scale_at(0) * np.exp(LINE_GUESSES * LINE_SCALE_SPREAD)
        net_scales = np.append(net_scales, by_lines)
        distances = np.append(distances, np.full_like(by_lines, lines.distance_from_end()))
        log_prior = _with_lines(log_prior)

    depths = (distances * net_scales)[:, None] / measures.scales
    return OnCourt(
        log_prior=log_prior,
        along=depths - distances[:, None],
        along_error=depths * measures.scale_errors,
        stretch=distances[:, None] / USUAL_DISTANCE,
        arriving_speed=_away_speed(measures.arriving),
        leaving_speed=_away_speed(measures.leaving),
        speed_error=DEPTH_SPEED_ERROR,
        sideways_speed=measures.leaving.rightward,
    )


class Normal(NamedTuple):
    """A normal distribution."""

    mean: float
    std: float | np.ndarray

    def density(self, values: np.ndarray, error: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the density of ``values`` that were measured with this standard ``error``."""
        std = np.hypot(self.std, error)
        deviations = (values - self.mean) / std
        return np.exp(-(deviations**2) / 2) / (std * np.sqrt(2 * np.pi))


@dataclass(frozen=True)
class Role:
    """One kind of touch. Lengths are metres, and speeds m/s.

    Attributes:
        name: What the rules call it.
        activity: The second word of its events' label. A toss, a serve and a bounce have none.
        from_net: How far it is from the net, on the toucher's side.
        height: How high it is above the toucher's feet.
        incoming: How fast the ball comes from the direction of the net.
        forward: How fast it leaves towards the net.
        upward: How fast it rises.
        sideways: How fast it leaves across the court.
        arrives_unseen: The chance that the flight before it is not found.
        leaves_unseen: The same for the flight after it.
    """

    name: str
    activity: str | None
    from_net: Normal
    height: Normal
    incoming: Normal
    forward: Normal
    upward: Normal
    sideways: Normal
    arrives_unseen: float
    leaves_unseen: float


ANY_BEND = Role(
    name="any bend",
    activity=None,
    from_net=Normal(0, 6.5),
    height=Normal(1.5, 1.5),
    incoming=Normal(0, 7),
    forward=Normal(0, 7),
    upward=Normal(3, 4.5),
    sideways=Normal(0, 4),
    arrives_unseen=0.3,
    leaves_unseen=0.3,
)
TOSS = Role(
    name="toss",
    activity=None,
    from_net=Normal(11, 2.2),
    height=Normal(1.5, 0.7),
    incoming=Normal(0, 3),
    forward=Normal(1.2, 1.8),
    upward=Normal(5, 3),
    sideways=Normal(0, 2),
    arrives_unseen=0.7,
    leaves_unseen=0.08,
)
SERVE = Role(
    name="serve",
    activity=None,
    from_net=Normal(9, 1.8),
    height=Normal(2.6, 0.7),
    incoming=Normal(-1, 3),
    forward=Normal(15, 7),
    upward=Normal(1, 4),
    sideways=Normal(0, 4),
    arrives_unseen=0.4,
    leaves_unseen=0.25,
)
PASS = Role(
    name="first touch",
    activity="pass",
    from_net=Normal(4.8, 2.4),
    height=Normal(1.1, 0.65),
    incoming=Normal(7, 6),
    forward=Normal(1.8, 2.3),
    upward=Normal(8, 2.5),
    sideways=Normal(0, 3),
    arrives_unseen=0.35,
    leaves_unseen=0.05,
)
SET = Role(
    name="second touch",
    activity="set",
    from_net=Normal(1.9, 1.8),
    height=Normal(2.0, 0.7),
    incoming=Normal(-1.5, 2.3),
    forward=Normal(0.5, 1.8),
    upward=Normal(7, 2.6),
    sideways=Normal(0, 3.5),
    arrives_unseen=0.08,
    leaves_unseen=0.06,
)
ATTACK = Role(
    name="attack",
    activity="spike",
    from_net=Normal(1.4, 1.2),
    height=Normal(2.5, 0.6),
    incoming=Normal(-0.5, 1.8),
    forward=Normal(10, 11),  # a block can send it back before it is seen
    upward=Normal(-0.5, 3.8),
    sideways=Normal(0, 6),
    arrives_unseen=0.15,
    leaves_unseen=0.4,
)
FREE_BALL = Role(
    name="third touch that is no attack",
    activity="pass",
    from_net=Normal(4, 2.5),
    height=Normal(1.3, 0.7),
    incoming=Normal(-0.5, 2.5),
    forward=Normal(4.5, 2.5),
    upward=Normal(7, 2.5),
    sideways=Normal(0, 3),
    arrives_unseen=0.1,
    leaves_unseen=0.08,
)
FLOOR = Role(
    name="bounce on the floor",
    activity=None,
    from_net=Normal(5, 3),
    height=Normal(0.1, 0.3),
    incoming=Normal(7, 7),
    forward=Normal(-4.5, 4),  # unlike a passed ball, it carries on
    upward=Normal(5, 2.8),
    sideways=Normal(0, 4),
    arrives_unseen=0.3,
    leaves_unseen=0.45,
)
BY_SERVER = (TOSS, SERVE)
ROLES = (*BY_SERVER, PASS, SET, ATTACK, FREE_BALL, FLOOR)


class State(NamedTuple):
    """A role, played by the team on one ``side``: 0 for left or near, and 1 for right or far."""

    role: Role
    side: int

    @property
    def towards_net(self) -> int:
        """The sign of the direction along the court in which this team plays."""
        return 1 if self.side == 0 else -1


STATES = tuple(State(role, side) for role in ROLES for side in (0, 1))

MISMEASURED = 0.06
"""The share of measurements that say nothing, so that no single one can rule out a role."""

SLOWEST_SERVE = 6.0
"""m/s along the court. A slower ball would not get from the end line to the net."""

NEAREST_SERVE = 7.0
"""Metres from the net. The end line is 9 m from it, and a jump server lands inside the court."""

MID_FLIGHT = -2.5
"""Evidence against a touch where a flight only runs into the edge of the image or the footage."""

ARM_REACH = 0.7
"""Metres. The standard deviation of the ball's offset from the middle of its toucher's box."""

BOX_HEIGHT_ERROR = 0.25
"""Of the log scale that a box gives. Players crouch, stretch and differ in height."""

NOBODY_NEAR = 0.2
SOMEBODY_NEAR = 2.5
"""A touch's likelihood ratio is the first, plus the second times the best player's ``closeness``.
Neither is extreme, as a toucher can go undetected and a ball can bounce beside a player."""

MODEL_DOUBT = 0.08
MODEL_WEIGHT = 0.8
NEUTRAL_PROBABILITY = 0.4
"""The model has seen only real touches, so it must name one. Less than this counts against."""


def weigh_roles(measures: Measures, court: OnCourt) -> np.ndarray:
    """Return the evidence ``[H, N, S]`` that each touch is in each of ``STATES``."""
    evidence = []
    for state in STATES:
        by_flights = _by_speeds(state, measures, court) + _by_sight(state.role, measures)
        by_players = _by_reach(state.role, measures)
        evidence.append(_by_place(state, court) + by_flights + by_players)
    return np.stack(evidence, axis=-1)


def weigh_model(probabilities: np.ndarray) -> np.ndarray:
    """Turn the model's probabilities of the states' labels into evidence. NaN gives none."""
    ratio = (probabilities + MODEL_DOUBT) / (NEUTRAL_PROBABILITY + MODEL_DOUBT)
    return MODEL_WEIGHT * np.nan_to_num(np.log(ratio))


def closeness(role: Role, measures: Measures, touch: int) -> np.ndarray:
    """Return how well each player ``[P]`` is placed to make a touch in this role, from 0 to 1."""
    players: Surroundings = measures.players[touch]
    beside = players.beside / ARM_REACH
    above = (players.above - role.height.mean) / role.height.std
    depth_error = np.hypot(BOX_HEIGHT_ERROR, measures.scale_errors[touch])
    behind = np.log(players.scales / measures.scales[touch]) / depth_error
    return np.exp(-(beside**2 + above**2 + behind**2) / 2)


def _log_ratio(
    values: np.ndarray, expected: Normal, otherwise: Normal, error: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return the evidence of each of ``values``, which is zero for NaN."""
    limit = abs(otherwise.mean) + 3 * otherwise.std  # further out, both densities are guesses
    values = values.clip(-limit, limit)
    ratio = expected.density(values, error) / otherwise.density(values, error)
    return np.nan_to_num(np.log(MISMEASURED + (1 - MISMEASURED) * ratio))


def _by_place(state: State, court: OnCourt) -> np.ndarray:
    from_net = -state.towards_net * court.along
    anywhere = Normal(ANY_BEND.from_net.mean, ANY_BEND.from_net.std * court.stretch)
    evidence = _log_ratio(from_net, state.role.from_net, anywhere, court.along_error)
    if state.role not in BY_SERVER:
        return evidence
    return np.where(from_net + court.along_error > NEAREST_SERVE, evidence, -np.inf)


def _by_speeds(state: State, measures: Measures, court: OnCourt) -> np.ndarray:
    role = state.role
    incoming = -state.towards_net * court.arriving_speed
    forward = state.towards_net * court.leaving_speed
    evidence = (
        _log_ratio(incoming, role.incoming, ANY_BEND.incoming, court.speed_error)
        + _log_ratio(forward, role.forward, ANY_BEND.forward, court.speed_error)
        + _log_ratio(measures.leaving.upward, role.upward, ANY_BEND.upward)
        + _log_ratio(court.sideways_speed, role.sideways, ANY_BEND.sideways)
    )
    if role is SERVE:
        evidence[forward + court.speed_error < SLOWEST_SERVE] = -np.inf
    return evidence


def _by_sight(role: Role, measures: Measures) -> np.ndarray:
    """Weigh which of a touch's two flights were found."""

    def evidence(upward: np.ndarray, chance: float, usual_chance: float) -> np.ndarray:
        if_unseen = chance / usual_chance
        if_seen = (1 - chance) / (1 - usual_chance)
        return np.log(np.where(np.isnan(upward), if_unseen, if_seen))

    arriving = evidence(measures.arriving.upward, role.arrives_unseen, ANY_BEND.arrives_unseen)
    leaving = evidence(measures.leaving.upward, role.leaves_unseen, ANY_BEND.leaves_unseen)
    is_mid_flight = measures.at_footage_edge
    if role not in BY_SERVER:  # a server often stands just outside the image
        is_mid_flight = is_mid_flight | measures.at_image_edge
    return np.where(is_mid_flight, MID_FLIGHT, arriving + leaving)


def _by_reach(role: Role, measures: Measures) -> np.ndarray:
    count = len(measures.times)
    # A server stands off the court, and is often not taken for a player.
    if role in BY_SERVER or role is FLOOR:
        return np.zeros(count)
    best = np.array([closeness(role, measures, touch).max(initial=0) for touch in range(count)])
    return np.log(NOBODY_NEAR + SOMEBODY_NEAR * best)
