"""A video's rallies and events, from its passages and its players."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gar.sport import Decoded, Recognise
from gar.timeline.results import TIME_DECIMALS, Event, Rally, Serve, Side, View
from gar.tracking.passages import Passage
from gar.tracking.trajectories import Trajectories
from gar.volleyball.rallies.breaks import without_throws
from gar.volleyball.rallies.court import place_on_court
from gar.volleyball.rallies.measures import Measures
from gar.volleyball.rallies.points import FoundRally, find_point, name_winners
from gar.volleyball.rallies.roles import (
    FLOOR,
    PASS,
    SERVE,
    STATES,
    TOSS,
    closeness,
    weigh_model,
    weigh_roles,
)
from gar.volleyball.rallies.search import Chain, Played, RallySearch
from gar.volleyball.rallies.views import choose_views, shows_game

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
