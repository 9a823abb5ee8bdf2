"""Flights: runs of candidates that lie on one arc.

Three candidates in a row seed a flight, which grows both ways for as long as an arc fits. The
result holds rivals that overlap in time, between which ``ball_path`` then chooses.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from gar.tracking.arc import Arc
from gar.tracking.camera import transform_each
from gar.tracking.candidates import MOST_CANDIDATES, Candidates

GATE = 4.0
"""Pixels by which a candidate may miss the arc."""

BLUR_SECONDS = 0.004
"""The centre of a fast ball is vaguer by as far as it moves in this time."""

TIMING_SLACK = 0.02
"""Seconds by which it may be early or late, since frame rates are converted by dropping frames."""

LOOKAHEAD = 0.3
"""Seconds beyond its ends in which a flight looks for more candidates."""

DRIFT = 25.0
"""Pixels a second by which the gate widens beyond the ends."""

SLOWEST_SEED = 50.0
FASTEST = 2500.0
"""Pixels a second. The hardest spike is slower than this."""

# The evidence for a flight, in rough log-odds for each 1/30 s. A candidate that lies on an arc is
# evidence in itself, which the ball check's opinion adds to or takes from.
ON_ARC = 1.4
CHECK_WEIGHT = 0.35
CHECK_RANGE = (-4, 4)
CLUTTER_WEIGHT = 0.45
UNSEEN = -0.6
"""For a frame in which the ball should have been seen."""

CLUTTER_PIXELS = 25.0
CLUTTER_FRAMES = range(9, 31, 3)
"""Players stay near one place for a second, and the ball does not."""

HOVERING = 120.0
"""Pixels a second. A slower ball may go unseen, and a slower candidate proves less."""

FEWEST_POINTS = 4

GRAVITY_RANGE = (50.0, 2000.0)
"""Px/s², from a server at the far end of a wide view to a ball beside the camera."""

GRAVITY_SHOWS_AFTER = 0.3
"""Seconds. A briefer flight is a straight line as far as can be told."""

LONGEST_GAP = 2.5
"""Seconds for which a ball can be above the image and come down again."""

JOINED_SHARE = 0.85
"""Two flights may be one if this share of their points is near a common arc."""

LEAST_GAIN = 0.1
"""However doubtful a candidate is, it does not count against the arc that it lies on."""

LOOKAHEAD_LENGTHS = 1.5
"""A short flight's arc is vague, so it looks no more than so many of its own lengths ahead."""

MOST_ROUNDS = 20


@dataclass(frozen=True)
class Flight:
    """The ball between two touches, as far as it was seen.

    Attributes:
        times: The times ``[P]`` of its candidates, in order.
        points: Their places ``[P, 2]``, in steady pixels.
        arc: The arc that fits them.
        evidence: How much speaks for this being the ball, in rough log-odds.

    Example:
        >>> times = np.array([1.0, 1.1, 1.2, 1.3])
        >>> points = np.stack([500 * times, 200 * times**2], axis=1)
        >>> flight = Flight.through(times, points, evidence=8.0)
        >>> flight.start, flight.end
        (1.0, 1.3)
    """

    times: np.ndarray
    points: np.ndarray
    arc: Arc
    evidence: float

    @property
    def start(self) -> float:
        return float(self.times[0])

    @property
    def end(self) -> float:
        return float(self.times[-1])

    @property
    def duration(self) -> float:
        return self.end - self.start

    @classmethod
    def through(cls, times: np.ndarray, points: np.ndarray, evidence: float) -> "Flight":
        """Return the flight whose arc fits these points."""
        return cls(times, points, Arc.fit(times, points), evidence)

    def to_json(self) -> dict[str, Any]:
        points = self.points.tolist()
        return {"times": self.times.tolist(), "points": points, "evidence": self.evidence}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Flight":
        times = np.array(stored["times"], float)
        points = np.array(stored["points"], float).reshape(len(times), 2)
        return cls.through(times, points, stored["evidence"])


class FlightFinder:
    """Finds the flights among the candidates of one shot.

    Arguments:
        frames: The candidates of consecutive frames.
        size: The width and the height of a frame, outside which the ball cannot be seen.

    Example:
        >>> def thrown(time):
        ...     point = [[100 + 300 * time, 300 - 400 * time + 200 * time**2]]
        ...     return Candidates(time, 0, np.eye(3), np.array(point), np.array([2.0]))
        >>> frames = [thrown(frame / 25) for frame in range(40)]
        >>> [len(flight.times) for flight in FlightFinder(frames, (960, 540)).find()]
        [40]
    """

    def __init__(self, frames: Sequence[Candidates], size: tuple[int, int]) -> None:
        self.size = size
        self.times = np.array([frame.time for frame in frames])
        self.to_image = np.linalg.inv([frame.pose for frame in frames])
        self.points = np.full((len(frames), MOST_CANDIDATES, 2), np.nan)
        self.gains = np.zeros((len(frames), MOST_CANDIDATES))
        for index, frame in enumerate(frames):
            count = len(frame.points)
            self.points[index, :count] = frame.points
            self.gains[index, :count] = ON_ARC + CHECK_WEIGHT * frame.log_odds.clip(*CHECK_RANGE)
        self.gains -= CLUTTER_WEIGHT * np.log1p(_clutter(self.points))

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
        plausible = [flight for flight in flights if flight.evidence > 0 and _falls(flight)]
        return plausible + self._joined(plausible)

    def _seeds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the frames and slots of triples that move steadily, the likeliest first."""
        intervals = np.diff(self.times)
        moves = self.points[1:, None] - self.points[:-1, :, None]  # [F - 1, K, K, 2]
        velocities = moves / intervals[:, None, None, None]
        speeds = np.linalg.norm(velocities, axis=-1)

        changes = velocities[1:, None] - velocities[:-1, :, :, None]  # [F - 2, K, K, K, 2]
        misses = np.linalg.norm(changes, axis=-1) * intervals[1:, None, None, None]
        speed = speeds[:-1, :, :, None]
        is_steady = misses < GATE + TIMING_SLACK * speed / 2
        is_seed = is_steady & (speed > SLOWEST_SEED) & (speed < FASTEST)

        found = np.argwhere(is_seed)
        frames = found[:, :1] + np.arange(3)
        slots = found[:, 1:]
        gains = self.gains[frames, slots].sum(1)
        promising = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > ON_ARC)]
        return [(frames[index], slots[index]) for index in promising]

    def _grow(self, frames: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit an arc and collect the candidates on it by turns, until that adds nothing."""
        for _ in range(MOST_ROUNDS):
            arc = Arc.fit(self.times[frames], self.points[frames, slots])
            start, end = self.times[frames[[0, -1]]]
            lookahead = min(LOOKAHEAD, LOOKAHEAD_LENGTHS * (end - start))
            new_frames, new_slots = self._on_arc(arc, start, end, lookahead)
            if len(new_frames) <= len(frames):
                break
            frames = new_frames
            slots = new_slots
        return new_frames, new_slots

    def _on_arc(
        self, arc: Arc, start: float, end: float, lookahead: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames and slots of the best unbroken run of candidates on ``arc``."""
        first, stop = np.searchsorted(self.times, [start - lookahead, end + lookahead])
        frames = np.arange(first, stop)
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
        run = _best_run(evidence)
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
        evidence = np.where(is_seen, gains, UNSEEN * in_sight)
        return evidence * briskness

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

    def _joined(self, flights: list[Flight]) -> list[Flight]:
        """Return the flights that two others make together, across a time out of sight."""
        joined = []
        for first, second in combinations(sorted(flights, key=lambda flight: flight.start), 2):
            if not 0 < second.start - first.end < LONGEST_GAP:
                continue
            times = np.concatenate([first.times, second.times])
            points = np.concatenate([first.points, second.points])
            arc = Arc.fit(times, points)
            velocities = arc.velocity(times)
            misses = _misses(points[:, None], arc.at(times), velocities)[:, 0]
            if np.mean(misses < 2 * _gate(velocities)) < JOINED_SHARE:
                continue
            frames, slots = self._on_arc(arc, first.start, second.end, LOOKAHEAD)
            if len(frames) < FEWEST_POINTS:
                continue
            frames, slots = self._grow(frames, slots)
            if len(frames) > max(len(first.times), len(second.times)):
                joined.append(self._flight(frames, slots))
        return [flight for flight in joined if _falls(flight)]


def _clutter(points: np.ndarray) -> np.ndarray:
    """Count the candidates that are near each of ``points [F, K, 2]`` a while before or after."""
    counts = np.zeros(points.shape[:2])
    for lag in CLUTTER_FRAMES:
        offsets = points[lag:, :, None] - points[:-lag, None]
        is_near = np.hypot(offsets[..., 0], offsets[..., 1]) < CLUTTER_PIXELS
        counts[lag:] += is_near.sum(2)
        counts[:-lag] += is_near.sum(1)
    return counts


def _gate(velocities: np.ndarray) -> np.ndarray:
    return GATE + BLUR_SECONDS * np.hypot(*velocities.T)


def _misses(points: np.ndarray, places: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """Return how far ``points [F, K, 2]`` are from the ball, give or take the timing slack."""
    offsets = points - places[:, None]
    velocities = velocities[:, None]
    lateness = (offsets * velocities).sum(-1) / (np.square(velocities).sum(-1) + 1)
    lateness = lateness.clip(-TIMING_SLACK, TIMING_SLACK)
    offsets -= lateness[..., None] * velocities
    return np.hypot(offsets[..., 0], offsets[..., 1])


def _best_run(values: np.ndarray) -> slice:
    """Return the consecutive values with the highest sum."""
    totals = np.concatenate([[0], values.cumsum()])
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    return slice(int(totals[: stop + 1].argmin()), stop)


def _falls(flight: Flight) -> bool:
    if flight.duration < GRAVITY_SHOWS_AFTER:
        return True
    least, most = GRAVITY_RANGE
    return least < flight.arc.gravity < most
