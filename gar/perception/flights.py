"""Flights: runs of the ball's candidates that lie on one arc.

Three candidates in a row seed a flight, which grows both ways for as long as an arc fits. That
gives rivals that overlap in time, between which ``follow_one_ball`` chooses.

Lengths are pixels of an image with the area of 960 by 540, and y points down. Times are seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from gar.perception.ball import MOST_CANDIDATES, Candidates
from gar.perception.camera import transform_each

# Fitting an arc. The prior settles what a few points cannot: gravity is 100 to 700 px/s² in usual
# views, and sideways only the air and the lens bend a flight.
USUAL_GRAVITY = 400.0
PRIOR_MEAN = np.array([0, 0, 0, 0, 0, USUAL_GRAVITY, 0])
PRIOR_STD = np.array([1e4, 1e4, 1e4, 1e4, 60, 250, 0.25])
POSITION_NOISE = 1.5  # pixels; the standard deviation of a candidate about the true centre
TIMING_NOISE = 0.008  # blur and uneven frame times add the way that the ball makes in this time

# Growing a flight.
GATE = 4.0  # pixels by which a candidate may miss the arc
BLUR_SECONDS = 0.004  # the centre of a fast ball is vaguer by as far as it moves in this time
TIMING_SLACK = 0.02  # a candidate may be this early or late, as converting a rate drops frames
LOOKAHEAD = 0.3  # seconds beyond its ends in which a flight looks for more candidates
DRIFT = 25.0  # pixels a second by which the gate widens beyond the ends
SEED_SPEEDS = (50.0, 2500.0)  # pixels a second; the hardest spike is slower than the second
FEWEST_POINTS = 4
GRAVITY_RANGE = (50.0, 2000.0)  # px/s², from the far end of a wide view to beside the camera
SLOW_SAG = 50.0  # pixels; under weaker gravity, a flight that bends so much is in slow motion
LONGEST_GAP = 2.5  # seconds for which a ball can be above the image and come down again
JOINED_SHARE = 0.85  # two flights may be one if this share of their points is near a common arc

# The evidence for a flight, in rough log-odds for each frame. A candidate that lies on an arc is
# evidence in itself, which the ball check's opinion adds to or takes from.
ON_ARC = 1.4
FRAME_SECONDS = (0.04, 0.06)  # within this range, a frame counts for as long as it lasts
CHECK_WEIGHT = 0.35
CLUTTER_WEIGHT = 0.45
LEAST_GAIN = 0.1  # however doubtful a candidate is, it does not count against its arc
UNSEEN = -0.6  # for a frame in which the ball should have been seen
HOVERING = 120.0  # pixels a second; a slower ball may go unseen, and a slower candidate proves less

# Linking flights.
FLIGHT_COST = 13.0  # what a flight must have in evidence, unless it meets others
MEETING_BONUS = 9.0  # what it is worth that two flights meet exactly
MEETING_PIXELS = 25.0  # flights that pass this far from each other earn about a third of that
LONGEST_OVERLAP = 0.5  # near a touch, a few candidates fit both flights
LONGEST_UNSEEN = 0.35  # a flight can be carried on for so long, behind a player, to meet another
UNRELATED_AFTER = 1.0  # after a longer gap the ball may be anywhere, and flights cannot meet
FASTEST_BALL = 1800.0  # pixels a second, from the end of one flight to the start of the next


@dataclass(frozen=True)
class Arc:
    """A parabola in perspective.

    In space the ball moves along a parabola, and its distance from a level camera changes
    steadily. Its image is therefore

        (x, y)(t) = (start + velocity * t + acceleration * t² / 2) / (1 + recession * t)

    where t is the time since the ``origin``. Multiplied by the denominator, this is linear in the
    seven ``coefficients``: the x and y of start, velocity and acceleration, and the recession.
    """

    origin: float
    coefficients: np.ndarray

    @classmethod
    def fit(cls, times: np.ndarray, points: np.ndarray) -> "Arc":
        """Return the most probable arc through ``points [P, 2]`` at ``times [P]``."""
        origin = (times[0] + times[-1]) / 2
        t = times - origin
        centre = points.mean(0)
        centred = points - centre

        by_axis = np.zeros((len(t), 2, 7))
        powers = np.stack([np.ones_like(t), t, t * t / 2], axis=1)
        by_axis[:, 0, 0:6:2] = powers
        by_axis[:, 1, 1:6:2] = powers
        by_axis[:, :, 6] = -centred * t[:, None]
        design = by_axis.reshape(-1, 7)

        way = np.hypot(*np.diff(points, axis=0).T).sum()
        noise = np.hypot(POSITION_NOISE, TIMING_NOISE * way / (times[-1] - times[0]))
        prior_weight = (noise / PRIOR_STD) ** 2
        precision = design.T @ design + np.diag(prior_weight)
        evidence = design.T @ centred.ravel() + prior_weight * PRIOR_MEAN
        coefficients = np.linalg.solve(precision, evidence)

        coefficients[0:2] += centre
        coefficients[2:4] += centre * coefficients[6]
        return cls(float(origin), coefficients)

    @property
    def gravity(self) -> float:
        """The pull of gravity at the origin, in px/s². It weakens with the distance."""
        return float(self.coefficients[5])

    @property
    def recession(self) -> float:
        """The share by which the distance from the camera grows in a second."""
        return float(self.coefficients[6])

    def distance(self, times: np.ndarray) -> np.ndarray:
        """Return the distances from the camera ``[P]``, as multiples of that at the origin."""
        distances = 1 + self.recession * (times - self.origin)
        return distances.clip(min=0.2)  # an arc that is carried on must not reach the camera

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the ball's places ``[P, 2]``."""
        start, velocity, acceleration = self.coefficients[:6].reshape(3, 2)
        t = (times - self.origin)[:, None]
        return (start + t * (velocity + t / 2 * acceleration)) / self.distance(times)[:, None]

    def velocity(self, times: np.ndarray) -> np.ndarray:
        """Return its velocities on the image ``[P, 2]``, in pixels a second."""
        _, velocity, acceleration = self.coefficients[:6].reshape(3, 2)
        t = (times - self.origin)[:, None]
        change = velocity + t * acceleration - self.recession * self.at(times)
        return change / self.distance(times)[:, None]


@dataclass(frozen=True)
class Flight:
    """The ball between two touches, as far as it was seen."""

    times: np.ndarray  # [P], of its candidates, in order
    points: np.ndarray  # [P, 2], in steady pixels
    arc: Arc
    evidence: float  # how much speaks for this being the ball, in rough log-odds

    @classmethod
    def through(cls, times: np.ndarray, points: np.ndarray, evidence: float) -> "Flight":
        return cls(times, points, Arc.fit(times, points), evidence)

    @property
    def start(self) -> float:
        return float(self.times[0])

    @property
    def end(self) -> float:
        return float(self.times[-1])

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def sag(self) -> float:
        """How far its middle is above the line between its ends, at any speed of playing."""
        return self.arc.gravity * self.duration**2 / 8

    @property
    def falls(self) -> bool:
        """Whether gravity allows it. A brief flight is a straight line as far as can be told."""
        least, most = GRAVITY_RANGE
        is_slowed = self.sag > SLOW_SAG and self.arc.gravity <= least
        return self.duration < 0.3 or least < self.arc.gravity < most or is_slowed

    def miss(self, arc: Arc) -> float:
        """Return by how many pixels ``arc`` typically misses its points."""
        return float(np.median(np.linalg.norm(arc.at(self.times) - self.points, axis=1)))

    def part(self, kept: np.ndarray) -> "Flight":
        """Return the flight through the points that a mask keeps, unless they are too few."""
        if kept.all() or kept.sum() < FEWEST_POINTS:
            return self
        evidence = self.evidence * float(kept.mean())
        return Flight.through(self.times[kept], self.points[kept], evidence)

    def joined(self, later: "Flight") -> "Flight":
        times = np.concatenate([self.times, later.times])
        points = np.concatenate([self.points, later.points])
        return Flight.through(times, points, self.evidence + later.evidence)


class FlightFinder:
    """Finds the flights among the candidates of F frames of one shot, which have this ``size``.

    A run of candidates is two arrays: their frames, and their slots among each frame's K.
    """

    def __init__(self, frames: Sequence[Candidates], size: tuple[int, int]) -> None:
        self.size = size
        self.times = np.array([frame.time for frame in frames])
        self.to_image = np.linalg.inv([frame.pose for frame in frames])
        self.points, log_odds = _padded(frames)
        self.gains = ON_ARC + CHECK_WEIGHT * log_odds.clip(-4, 4)
        intervals = np.gradient(self.times) if len(frames) > 1 else np.zeros(1)
        self.weights = intervals.clip(*FRAME_SECONDS) / FRAME_SECONDS[0]

        # Players stay within 25 pixels of one place for a second, and the ball does not.
        clutter = np.zeros(self.gains.shape)
        for lag in np.linspace(0.3, 1, 8).tolist():
            for others in np.searchsorted(self.times, [self.times - lag, self.times + lag]):
                has_other = (others > 0) & (others < len(frames))
                offsets = self.points[has_other, :, None] - self.points[others[has_other], None]
                clutter[has_other] += (np.square(offsets).sum(-1) < 25**2).sum(2)
        self.gains -= CLUTTER_WEIGHT * np.log1p(clutter)

    def find(self) -> list[Flight]:
        """Return every flight that gravity allows, rivals included."""
        flights = []
        is_used = np.zeros(self.gains.shape, bool)
        for frames, slots in self._seeds():
            if is_used[frames, slots].sum() > 1:
                continue
            frames, slots = self._grow(frames, slots)
            if len(frames) >= FEWEST_POINTS:
                is_used[frames, slots] = True
                flights.append(self._flight(frames, slots))
        flights = [flight for flight in flights if flight.evidence > 0 and flight.falls]

        # Two flights may be one, across a time out of sight.
        for first, second in combinations(sorted(flights, key=lambda flight: flight.start), 2):
            if not 0 < second.start - first.end < LONGEST_GAP:
                continue
            both = first.joined(second)
            velocities = both.arc.velocity(both.times)
            misses = _misses(both.points[:, None], both.arc.at(both.times), velocities)[:, 0]
            if np.mean(misses < 2 * _gate(velocities)) < JOINED_SHARE:
                continue
            frames, slots = self._on_arc(both.arc, first.start, second.end, LOOKAHEAD)
            if len(frames) < FEWEST_POINTS:
                continue
            frames, slots = self._grow(frames, slots)
            if len(frames) > max(len(first.times), len(second.times)):
                flights.append(self._flight(frames, slots))
        return [flight for flight in flights if flight.falls]

    def _seeds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the triples that move steadily, the likeliest first."""
        frames, slots = _steady_triples(self.times, self.points)
        gains = self.gains[frames, slots].sum(1)
        promising = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > ON_ARC)]
        return [(frames[index], slots[index]) for index in promising]

    def _grow(self, frames: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit an arc and collect the candidates on it by turns, until that adds nothing."""
        for _ in range(20):
            count = len(frames)
            arc = Arc.fit(self.times[frames], self.points[frames, slots])
            start, end = self.times[frames[[0, -1]]]
            lookahead = min(LOOKAHEAD, 1.5 * (end - start))  # a short flight's arc is vague
            frames, slots = self._on_arc(arc, start, end, lookahead)
            if len(frames) <= count:
                break
        return frames, slots

    def _on_arc(
        self, arc: Arc, start: float, end: float, lookahead: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the unbroken run of candidates on ``arc`` that has the most evidence."""
        frames = np.arange(*np.searchsorted(self.times, [start - lookahead, end + lookahead]))
        times = self.times[frames]
        beyond_ends = np.maximum(start - times, times - end).clip(min=0)
        places = arc.at(times)
        velocities = arc.velocity(times)

        misses = _misses(self.points[frames], places, velocities)
        misses /= (_gate(velocities) + DRIFT * beyond_ends)[:, None]
        fit = np.where(misses < 1, self.gains[frames] + 1 - misses**2, -np.inf)
        slots = fit.argmax(1)
        is_seen = fit.max(1) > -np.inf

        evidence = self._evidence(frames, slots, is_seen, places, velocities)
        totals = np.concatenate([[0], evidence.cumsum()])
        stop = (totals - np.minimum.accumulate(totals)).argmax()
        run = slice(totals[: stop + 1].argmin(), stop)
        return frames[run][is_seen[run]], slots[run][is_seen[run]]

    def _evidence(
        self,
        frames: np.ndarray,
        slots: np.ndarray,
        is_seen: np.ndarray,
        places: np.ndarray,
        velocities: np.ndarray,
    ) -> np.ndarray:
        """Return what each frame says for or against the ball being at its place."""
        on_image = transform_each(self.to_image[frames], places)
        in_sight = ((on_image >= 0) & (on_image < self.size)).all(1)
        briskness = (np.hypot(*velocities.T) / HOVERING).clip(max=1)
        gains = self.gains[frames, slots].clip(min=LEAST_GAIN)
        return np.where(is_seen, gains, UNSEEN * in_sight) * briskness * self.weights[frames]

    def _flight(self, frames: np.ndarray, slots: np.ndarray) -> Flight:
        times = self.times[frames]
        points = self.points[frames, slots]
        arc = Arc.fit(times, points)

        span = np.arange(frames[0], frames[-1] + 1)
        span_slots = np.zeros(len(span), int)
        span_slots[frames - frames[0]] = slots
        places = arc.at(self.times[span])
        velocities = arc.velocity(self.times[span])
        evidence = self._evidence(span, span_slots, np.isin(span, frames), places, velocities)
        return Flight(times, points, arc, float(evidence.sum()))


def may_be_flying(frames: Sequence[Candidates], least_log_odds: float) -> bool:
    """Say whether something that looks this much like a ball moves steadily in three ``frames``."""
    points, log_odds = _padded(frames)
    if len(frames) < 3 or log_odds.max(1).mean() < least_log_odds:
        return False
    triples = _steady_triples(np.array([frame.time for frame in frames]), points)
    return bool((log_odds[triples].mean(1) >= least_log_odds).any())


def _padded(frames: Sequence[Candidates]) -> tuple[np.ndarray, np.ndarray]:
    """Return the points ``[F, K, 2]``, which are NaN in spare slots, and log-odds ``[F, K]``."""
    points = np.full((len(frames), MOST_CANDIDATES, 2), np.nan)
    log_odds = np.full((len(frames), MOST_CANDIDATES), -np.inf)
    for index, frame in enumerate(frames):
        points[index, : len(frame.points)] = frame.points
        log_odds[index, : len(frame.points)] = frame.log_odds
    return points, log_odds


def _steady_triples(times: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames ``[S, 3]`` and slots ``[S, 3]`` of three candidates in a row that fly."""
    intervals = np.diff(times)[:, None, None, None]
    velocities = (points[1:, None] - points[:-1, :, None]) / intervals  # [F - 1, K, K, 2]
    speed = np.linalg.norm(velocities, axis=-1)[:-1, :, :, None]

    changes = velocities[1:, None] - velocities[:-1, :, :, None]  # [F - 2, K, K, K, 2]
    changes[..., 1] -= USUAL_GRAVITY * intervals[1:]
    misses = np.hypot(changes[..., 0], changes[..., 1]) * intervals[1:]
    is_steady = misses < GATE + TIMING_SLACK * speed / 2 + USUAL_GRAVITY * intervals[1:] ** 2
    slowest, fastest = SEED_SPEEDS
    found = np.argwhere(is_steady & (speed > slowest) & (speed < fastest))
    return found[:, :1] + np.arange(3), found[:, 1:]


def _gate(velocities: np.ndarray) -> np.ndarray:
    return GATE + BLUR_SECONDS * np.hypot(*velocities.T)


def _misses(points: np.ndarray, places: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """Return how far ``points [F, K, 2]`` are from the ball, give or take the timing slack."""
    offsets = points - places[:, None]
    velocities = velocities[:, None]
    lateness = (offsets * velocities).sum(-1) / (np.square(velocities).sum(-1) + 1)
    offsets -= lateness.clip(-TIMING_SLACK, TIMING_SLACK)[..., None] * velocities
    return np.hypot(offsets[..., 0], offsets[..., 1])


def follow_one_ball(rivals: list[Flight]) -> list[Flight]:
    """Return the sequence of flights with the most evidence, by dynamic programming."""
    flights = sorted(rivals, key=lambda flight: flight.end)
    totals = np.zeros(len(flights))  # of the best sequence that ends with each flight
    previous = np.full(len(flights), -1)
    for index, flight in enumerate(flights):
        best = 0.0
        for earlier in np.argsort(-totals[:index], kind="stable").tolist():
            if totals[earlier] + MEETING_BONUS <= best:
                break
            if flights[earlier].start >= flight.start:
                continue
            total = totals[earlier] + _link_score(flights[earlier], flight)
            if total > best:
                best = total
                previous[index] = earlier
        totals[index] = best + flight.evidence - FLIGHT_COST

    path = []
    last = int(totals.argmax()) if len(flights) and totals.max() > 0 else -1
    while last >= 0:
        path.append(flights[last])
        last = previous[last]
    return path[::-1]


def _link_score(first: Flight, second: Flight) -> float:
    """Return what it adds to the evidence that ``second`` follows ``first``."""
    gap = second.start - first.end
    if gap > UNRELATED_AFTER:
        return 0.0
    if gap < -LONGEST_OVERLAP:
        return -np.inf
    meeting = meet(first, second)
    jump = np.linalg.norm(second.points[0] - first.points[-1])
    if not (meeting.is_touch or jump < FASTEST_BALL * gap):
        return -np.inf

    counted_twice = []
    for flight, other in ((first, second), (second, first)):
        shared = (flight.times >= other.start) & (flight.times <= other.end)
        counted_twice.append(flight.evidence * float(shared.mean()))
    return MEETING_BONUS * meeting.closeness - max(counted_twice)


class Meeting(NamedTuple):
    """When and where two flights come closest, and by how many pixels they miss each other."""

    time: float
    point: np.ndarray
    miss: float

    @property
    def closeness(self) -> float:
        """From one for flights that meet exactly to zero for flights that do not meet."""
        return float(np.exp(-((self.miss / MEETING_PIXELS) ** 2)))

    @property
    def is_touch(self) -> bool:
        """Flights that miss each other by more have an unseen flight between them."""
        return self.miss < 2 * MEETING_PIXELS


def meet(first: Flight, second: Flight, margin: float = 0.1) -> Meeting:
    """Carry ``first`` on and ``second`` back. They may meet ``margin`` seconds inside either."""
    earliest, latest = sorted([first.end, second.start])
    times = np.linspace(earliest - margin, latest + margin, 41)
    arriving = first.arc.at(times)
    leaving = second.arc.at(times)

    # The time for which a flight is carried on counts as a miss, so that a nearer meeting wins.
    unseen = np.maximum(times - first.end, second.start - times).clip(min=0)
    overdue = (unseen - LONGEST_UNSEEN).clip(min=0)
    misses = np.linalg.norm(arriving - leaving, axis=1)
    misses += 40 * unseen + 200 * overdue
    best = misses.argmin()
    return Meeting(float(times[best]), (arriving[best] + leaving[best]) / 2, float(misses[best]))


def path_evidence(path: list[Flight]) -> float:
    """Return by how much the flights of a path exceed their cost, and how well they meet."""
    surplus = sum(max(flight.evidence - FLIGHT_COST, 0) for flight in path)
    meetings = sum(meet(first, second).closeness for first, second in pairwise(path))
    return surplus + MEETING_BONUS * meetings
