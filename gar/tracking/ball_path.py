"""Choosing, among rival flights, those that one ball made one after another."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gar.tracking.flights import Flight

FLIGHT_COST = 13.0
"""What a flight must have in evidence, unless it meets others."""

MEETING_BONUS = 9.0
"""What it is worth that two flights meet exactly."""

MEETING_PIXELS = 25.0
"""Flights that pass this far from each other earn about a third of that."""

LONGEST_OVERLAP = 0.5
"""Seconds. Near a touch, a few candidates fit both flights."""

LONGEST_UNSEEN = 0.35
"""Seconds for which a flight can be carried on, behind a player, to meet another."""

FASTEST_BALL = 1800.0
"""Pixels a second. The ball cannot get from one flight to the next any faster."""

UNSEEN_COST = 40.0
"""Pixels that each second of carrying a flight on counts as, so that a nearer meeting wins."""

OVERDUE_COST = 200.0
"""Pixels more for each second beyond ``LONGEST_UNSEEN``."""

MEETING_MARGIN = 0.1
"""Seconds by which a meeting may lie inside either flight."""

MEETING_STEPS = 41

UNRELATED_AFTER = 1.0
"""Seconds. After a longer gap the ball may be anywhere, and flights cannot meet."""

ANOTHER_BALL = 40.0
"""Pixels. A flight that stays this far from the ball is that of another."""


class Meeting(NamedTuple):
    """Where two flights come closest.

    Attributes:
        time: When they do.
        point: The place ``[2]`` between them then.
        miss: How far apart they are there, in pixels.

    Example:
        >>> Meeting(1.2, np.array([400.0, 250.0]), miss=3.0).closeness > 0.9
        True
    """

    time: float
    point: np.ndarray
    miss: float

    @property
    def closeness(self) -> float:
        """From one for flights that meet exactly to zero for flights that do not meet."""
        return float(np.exp(-((self.miss / MEETING_PIXELS) ** 2)))


def meet(first: Flight, second: Flight) -> Meeting:
    """Return where ``first``, carried on, comes closest to ``second``, carried back."""
    earliest = min(first.end, second.start) - MEETING_MARGIN
    latest = max(first.end, second.start) + MEETING_MARGIN
    times = np.linspace(earliest, latest, MEETING_STEPS)
    arriving = first.arc.at(times)
    leaving = second.arc.at(times)

    unseen = np.maximum(times - first.end, second.start - times).clip(min=0)
    misses = np.linalg.norm(arriving - leaving, axis=1)
    overdue = (unseen - LONGEST_UNSEEN).clip(min=0)
    misses += UNSEEN_COST * unseen + OVERDUE_COST * overdue
    best = misses.argmin()
    return Meeting(float(times[best]), (arriving[best] + leaving[best]) / 2, float(misses[best]))


def _evidence_in(flight: Flight, other: Flight) -> float:
    """Return the part of a flight's evidence that falls within the time of ``other``."""
    shared = (flight.times >= other.start) & (flight.times <= other.end)
    return flight.evidence * float(shared.mean())


def _link_score(first: Flight, second: Flight) -> float:
    """Return what it adds to the evidence that ``second`` follows ``first``."""
    gap = second.start - first.end
    if gap > UNRELATED_AFTER:
        return 0.0
    if gap < -LONGEST_OVERLAP:
        return -np.inf

    counted_twice = max(_evidence_in(first, second), _evidence_in(second, first))
    meeting = meet(first, second)
    jump = np.linalg.norm(second.points[0] - first.points[-1])
    is_possible = meeting.miss < 2 * MEETING_PIXELS or jump < FASTEST_BALL * gap
    if not is_possible:
        return -np.inf
    return MEETING_BONUS * meeting.closeness - counted_twice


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


def path_evidence(path: list[Flight]) -> float:
    """Return by how much the flights of a path exceed their cost, and how well they meet."""
    surplus = sum(max(flight.evidence - FLIGHT_COST, 0) for flight in path)
    meetings = sum(meet(first, second).closeness for first, second in pairwise(path))
    return surplus + MEETING_BONUS * meetings


def second_ball_share(path: list[Flight], rivals: list[Flight]) -> float:
    """Return the share of the sightings of ``path`` at which a clear rival flies elsewhere."""
    if not path:
        return 0.0
    times = np.concatenate([flight.times for flight in path])
    points = np.concatenate([flight.points for flight in path])
    has_company = np.zeros(len(times), bool)
    for rival in rivals:
        during = (times >= rival.start) & (times <= rival.end)
        if rival.evidence < 2 * FLIGHT_COST or not during.any():
            continue
        distances = np.linalg.norm(rival.arc.at(times[during]) - points[during], axis=1)
        if np.median(distances) > ANOTHER_BALL:
            has_company |= during
    return float(has_company.mean())
