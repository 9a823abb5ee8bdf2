"""A video's rallies and events, from its passages and its players."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gar.core.results import TIME_DECIMALS, Event, Rally, Serve, Side, View
from gar.core.sport import SIDES, Decoded, Recognise
from gar.perception.passages import Passage
from gar.perception.tracks import Trajectories
from gar.volleyball.play import FEWEST_PLAYERS
from gar.volleyball.rallies.search import Chain, Played, RallySearch, choose_views, shows_game
from gar.volleyball.rallies.touches import (
    FLOOR,
    PASS,
    SERVE,
    STATES,
    TOSS,
    Measures,
    closeness,
    place_on_court,
    weigh_model,
    weigh_roles,
)

# Who won a rally: the team that celebrates, or the team that serves next.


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


# Telling a ball that is thrown about in a break from a rally that was hardly seen.
#
# By its flights alone, a ball that is lobbed back to the server can look like a pass, a set and an
# attack. But it comes too soon after a rally, or too shortly before the next.


HURRIED_BREAK = 12.0
"""Seconds between two rallies. In two scouted matches, 99% of the breaks were longer."""

AGAINST_HURRY = 8.0
"""The evidence that a rally needs to make up for such a break. A whole one has far more."""


def without_throws(rallies: Sequence[FoundRally]) -> list[FoundRally]:
    """Return the rallies, without the doubtful ones that lie in the break of a likelier one."""
    return [found for found in rallies if not _is_throw(found, rallies)]


def _is_throw(found: FoundRally, rallies: Sequence[FoundRally]) -> bool:
    if found.evidence >= AGAINST_HURRY:
        return False
    # Across a cut, an editor may have shortened the break.
    neighbours = [other for other in rallies if other.shot == found.shot]
    likelier = [other for other in neighbours if other.evidence > found.evidence]
    return any(_break_between(found, other) < HURRIED_BREAK for other in likelier)


def _break_between(one: FoundRally, other: FoundRally) -> float:
    return max(one.rally.start - other.rally.end, other.rally.start - one.rally.end)


TEAMS: dict[View, tuple[Side, Side]] = {"side": ("left", "right"), "end": ("near", "far")}

SERVE_FLIGHT = 1.1
"""Seconds from a serve that was not seen to its reception."""

LONGEST_SERVE_FLIGHT = 1.5
"""Seconds. A ball that was seen to fly longer before a first touch was not served."""

SERVE_SLACK = 0.1
"""Seconds by which that estimate may lie before the footage, and the serve still be in it."""

BEFORE_FIRST_TOUCH = 1.0
AFTER_LAST_TOUCH = 1.5
"""Seconds by which a rally is longer than its touches."""

EVENT_REACH = 0.75
"""Seconds on each side of a touch for which its label holds, unless another touch is nearer."""

WITHIN_REACH = 0.02
"""A player whose closeness to the ball is less than this cannot have touched it."""


def decode_rallies(
    passages: Sequence[Passage], players: Trajectories, ask: Recognise, view: View | None
) -> Decoded:
    """Return the rallies of a video. With no ``view`` given, each shot's is found."""
    games = [passage for passage in passages if shows_game(passage, players, view is not None)]
    measures = [Measures.of(passage, players) for passage in games]
    views = [view] * len(games) if view else choose_views(games, measures, players)

    found: list[FoundRally] = []
    for passage, measured, own_view in zip(games, measures, views, strict=True):
        for rally in _PassageDecoder(passage, measured, own_view, players, ask).rallies():
            _append(found, rally)
    found = name_winners(without_throws(found))

    events = []
    for rally in found:
        events += rally.touches if rally.point is None else [*rally.touches, rally.point]
    counts = Counter(rally.view for rally in found)
    usual_view = max(counts, key=counts.__getitem__, default=view)
    return Decoded(usual_view, [rally.rally for rally in found], events)


def _append(rallies: list[FoundRally], found: FoundRally) -> None:
    """Add a rally, or join it to the last if only a cut has come between them."""
    if not rallies or not _carries_on(rallies[-1], found):
        rallies.append(found)
        return
    last = rallies.pop()
    whole = last.rally.model_copy(update={"end": found.rally.end})
    joined = found._replace(
        rally=whole,
        touches=last.touches + found.touches,
        evidence=last.evidence + found.evidence,
    )
    rallies.append(joined)


def _carries_on(last: FoundRally, found: FoundRally) -> bool:
    is_soon = found.rally.start - last.rally.end < BEFORE_FIRST_TOUCH
    return is_soon and found.view == last.view and found.rally.serve is None and last.point is None


@dataclass(frozen=True)
class _PassageDecoder:
    passage: Passage
    measures: Measures
    view: View
    players: Trajectories
    ask: Recognise

    def rallies(self) -> list[FoundRally]:
        court = place_on_court(self.measures, self.view)
        evidence = weigh_roles(self.measures, court)
        if self.view == "side":  # the model has learned no other view
            evidence += weigh_model(self._model_probabilities())
        search = RallySearch.of(self.measures, court, evidence)
        return [self._describe(chain) for chain in search.best_rallies()]

    def _model_probabilities(self) -> np.ndarray:
        """Return the probability ``[N, S]`` of each state's label, and NaN if it has none."""
        by_label = self.ask(self.measures.times.tolist())
        no_label = np.full(len(self.measures.times), np.nan)
        columns = []
        for role, side in STATES:
            # The model has seen no ball land, and takes that for a pass on the same side.
            activity = PASS.activity if role is FLOOR else role.activity
            columns.append(by_label.get(f"{TEAMS['side'][side]}_{activity}", no_label))
        return np.stack(columns, axis=1)

    def _describe(self, found: Chain) -> FoundRally:
        chain = found.touches
        serve = self._serve(chain)
        first_touch = min(chain[0].time, serve.time if serve else math.inf)
        last_touch = max(played.time for played in chain if played.state.role is not FLOOR)
        start = max(first_touch - BEFORE_FIRST_TOUCH, self.passage.start)
        end = min(chain[-1].time + AFTER_LAST_TOUCH, self.passage.end)

        times = np.array([played.time for played in chain])
        borders = [start, *(times[:-1] + times[1:]) / 2, end]
        touches = []
        for index, played in enumerate(chain):
            if played.state.role.activity is not None:
                touches.append(self._event(played, borders[index], borders[index + 1]))

        point = None
        if self.view == "side":
            point = find_point(last_touch, self.passage.end, self.players, self.ask)
        if point is not None:
            end = max(end, point.end)
        rally = Rally(start=round(start, TIME_DECIMALS), end=round(end, TIME_DECIMALS), serve=serve)
        return FoundRally(rally, touches, point, self.view, self.passage.shot, found.evidence)

    def _serve(self, chain: list[Played]) -> Serve | None:
        teams = TEAMS[self.view]
        for played in chain:
            if played.state.role is SERVE:
                return Serve(time=round(played.time, TIME_DECIMALS), side=teams[played.state.side])

        first = chain[0]
        if first.state.role is TOSS:  # the serve is where the toss ends, however it looked
            time = float(self.measures.times[first.touch + 1])
            return Serve(time=round(time, TIME_DECIMALS), side=teams[first.state.side])

        # A server is often outside the image. A rally that opens with a pass was then served.
        is_lofted = self.measures.arriving_seconds[first.touch] > LONGEST_SERVE_FLIGHT
        time = first.time - SERVE_FLIGHT
        is_before_footage = self.passage.opens_shot and time < self.passage.start - SERVE_SLACK
        if first.state.role is not PASS or is_lofted or is_before_footage:
            return None
        time = max(time, self.passage.start)
        return Serve(time=round(time, TIME_DECIMALS), side=teams[1 - first.state.side])

    def _event(self, played: Played, earliest: float, latest: float) -> Event:
        role, side = played.state
        start = max(earliest, played.time - EVENT_REACH)
        end = min(latest, played.time + EVENT_REACH)
        label = f"{TEAMS[self.view][side]}_{role.activity}"
        event = Event.rounded(played.time, start, end, label, played.probability)

        near_ball = closeness(role, self.measures, played.touch)
        if near_ball.max(initial=0) < WITHIN_REACH:
            return event
        toucher = self.measures.players[played.touch].ids[near_ball.argmax()]
        return event.model_copy(update={"player": int(toucher)})
