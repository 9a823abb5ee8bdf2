"""Who won a rally: the team that celebrates, or the team that serves next."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gar.core.labels import SIDES
from gar.sport import Recognise
from gar.timeline.results import Event, Rally, Side, View
from gar.tracking.trajectories import Trajectories
from gar.volleyball.play import FEWEST_PLAYERS

CELEBRATION = np.arange(1.5, 4.01, 0.25)
"""The seconds after a rally's last touch at which the model looks for a team that has won."""

MOMENTS = 3
LEAST_POINT = 0.25
"""A celebration is seen if its probability is above this, on average over ``MOMENTS`` in a row.
It need not be high, as the ball has already told that the rally is over."""

SURE_SIDE = 0.9
"""The least share of all the points' probability that must be for one team."""

LONGEST_BREAK = 100.0
"""Seconds. A time-out is shorter, and a break between sets, when the teams change ends, longer."""


class FoundRally(NamedTuple):
    """A rally with its events, of which the last may be its point.

    ``evidence`` is its score in the search.

    Example:
        >>> point = Event(time=9.0, start=8.5, end=9.5, label="left_winpoint", confidence=0.9)
        >>> found = FoundRally(Rally(start=0, end=9.5), [], point, "side", shot=0)
        >>> found.with_winner().rally.winner
        'left'
    """

    rally: Rally
    touches: list[Event]
    point: Event | None
    view: View
    shot: int
    evidence: float = 0.0

    def with_winner(self, next_server: Side | None = None) -> "FoundRally":
        """Return the rally as won by ``next_server``, or else by the team of its point."""
        celebrating = None if self.point is None else self.point.label.partition("_")[0]
        winner = next_server or celebrating
        point = self.point if winner == celebrating else None
        return self._replace(rally=self.rally.model_copy(update={"winner": winner}), point=point)


def find_point(
    last_touch: float, end: float, players: Trajectories, ask: Recognise
) -> Event | None:
    """Return the point that the model sees from the side, between ``last_touch`` and ``end``.

    Its confidence is its team's share of the two teams' probabilities of having won.
    """
    times = last_touch + CELEBRATION
    times = times[times <= end]
    times = times[[players.at(time).visible.sum() >= FEWEST_PLAYERS for time in times.tolist()]]
    if len(times) < MOMENTS:
        return None

    probabilities = ask(times.tolist())
    labels = [f"{side}_winpoint" for side in SIDES]
    totals = np.array([probabilities[label].sum() for label in labels])
    label = labels[totals.argmax()]
    means = np.convolve(probabilities[label], np.ones(MOMENTS) / MOMENTS, "valid")
    if means.max() < LEAST_POINT or totals.max() < SURE_SIDE * totals.sum():
        return None

    run = times[means.argmax() :][:MOMENTS]
    return Event.rounded(run.mean(), run[0], run[-1], label, totals.max() / totals.sum())


def name_winners(rallies: Sequence[FoundRally]) -> list[FoundRally]:
    """Return the rallies with their winners, as far as the footage shows them."""
    named = [found.with_winner(_next_server(found, after)) for found, after in pairwise(rallies)]
    return named + [last.with_winner() for last in rallies[-1:]]


def _next_server(found: FoundRally, following: FoundRally) -> Side | None:
    """Return the team that serves the very next rally, which by the rules has won this one."""
    serve = following.rally.serve
    if serve is None or following.view != found.view:
        return None
    if serve.time - found.rally.end > LONGEST_BREAK:
        return None
    # An editor may have cut rallies out, so across a cut a celebration is the better evidence.
    if following.shot != found.shot and found.point is not None:
        return None
    return serve.side
