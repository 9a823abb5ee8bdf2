"""A passage's touches in metres and seconds, as the camera sees them.

A ball falls at 9.81 m/s², so the pull of gravity on the image says how many pixels make a metre at
the ball's distance. That number is called the scale. It shrinks as the ball moves away.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gar.timeline.results import View
from gar.tracking.flights import Flight
from gar.tracking.passages import Passage
from gar.tracking.state import TrackerState
from gar.tracking.touches import Touch
from gar.tracking.trajectories import Trajectories
from gar.volleyball.rallies.lines import CourtLines, find_court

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

    Example:
        >>> times = np.linspace(0, 1, 26)
        >>> thrown = 50 * np.stack([2 * times, GRAVITY / 2 * times**2 - 5 * times], axis=1)
        >>> velocity = Velocity.of([Flight.through(times, thrown, 40.0)], times[:1], np.array([50]))
        >>> velocity.rightward.round().tolist(), velocity.upward.round().tolist()
        ([2.0], [5.0])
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

    Example:
        >>> boxes = np.array([[100.0, 200.0, 140.0, 285.0]])
        >>> ball = np.array([145.0, 185.0])
        >>> Surroundings.of(np.array([7]), boxes, ball, scale=50.0).above.tolist()
        [2.0]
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

    Example:
        >>> from gar.volleyball.simulator.filming import film_rally
        >>> passage, players = film_rally()
        >>> Measures.of(passage, players).leaving.upward[1:3].round().tolist()  # a pass and a set
        [9.0, 6.0]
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
