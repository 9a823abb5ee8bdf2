"""A match as the analyst has left it: the corrected events and rallies, the teams and the score."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gar.app.datavolley import ScoutedMatch, ScoutedRally, Touch
from gar.app.scoreboard import keep_score
from gar.app.scouted_score import follow_scout
from gar.app.teams import ReviewedRally, Standing, Teams, team_on
from gar.core.results import Event, Prediction, Side
from gar.core.sport import END_SIDES, SIDES, SIDES_OF_VIEW, side_of


class Scouting(NamedTuple):
    """An imported scout's file, and what it has for the match's events and rallies, by index."""

    file: ScoutedMatch
    touches: Mapping[int, Touch]
    rallies: Mapping[int, ScoutedRally]
    removed: Sequence[ScoutedRally]  # by the analyst
    rough_times: Mapping[int, float | None]  # as in ``corrections.ScoutFile``


@dataclass(frozen=True)
class Match:
    """A video's corrected events and rallies, each in order of time. Rallies do not overlap.

    ``prediction`` is the model's own result. An event that the analyst has changed or confirmed has
    a confidence of 1.
    """

    prediction: Prediction
    events: list[Event]
    rallies: list[ReviewedRally]
    teams: Teams
    keeps_score: bool = False
    scouting: Scouting | None = None

    @cached_property
    def standings(self) -> list[Standing]:
        """The standing at each rally. It is empty for a sport that keeps no score."""
        if not self.keeps_score:
            return []
        if self.scouting is None:
            return keep_score(self.rallies, self.teams)
        file, _, scouted, removed, _ = self.scouting
        return follow_scout(self.rallies, self.teams, file, scouted, removed)

    @property
    def sets(self) -> list[Standing]:
        """The last standing of each set."""
        return list({standing.set_number: standing for standing in self.standings}.values())

    @cached_property
    def _starts(self) -> list[float]:
        return [rally.start for rally in self.rallies]

    @cached_property
    def event_indices(self) -> list[list[int]]:
        """The indices of each rally's events."""
        indices: list[list[int]] = [[] for _ in self.rallies]
        for index, event in enumerate(self.events):
            rally = self.rally_at(event.time)
            if rally is not None:
                indices[rally].append(index)
        return indices

    @cached_property
    def event_teams(self) -> list[int | None]:
        return [self.team_of(event) for event in self.events]

    def rally_at(self, time: float) -> int | None:
        """Return the index of the rally that holds ``time``, if any does."""
        latest = bisect_right(self._starts, time) - 1
        return latest if latest >= 0 and self.rallies[latest].holds(time) else None

    def team_of(self, event: Event) -> int | None:
        """Return the team of the side that an event's label names, if the sport has teams."""
        side = side_of(event.label, (*SIDES, *END_SIDES))
        if side is None or not self.keeps_score:
            return None
        if not self.standings:
            return team_on(side, left_team=0 if self.teams.first_starts_left else 1)
        latest = max(bisect_right(self._starts, event.time) - 1, 0)
        return self.standings[latest].team_on(side)

    def team_name(self, event: Event) -> str | None:
        team = self.team_of(event)
        return None if team is None else self.teams.names[team]

    def winning_side(self, rally: int) -> Side | None:
        """Return the side that has won a rally, which the score may tell if the rally does not."""
        own = self.rallies[rally]
        if not self.standings or self.standings[rally].winner is None:
            return own.winner
        named = own.serve.side if own.serve else own.winner
        sides = SIDES_OF_VIEW[self.prediction.view or "side"]
        sides = next((pair for pair in SIDES_OF_VIEW.values() if named in pair), sides)
        return sides[self.standings[rally].winner != self.standings[rally].left_team]

    def scouted_touch(self, event: int) -> Touch | None:
        """Return the scout's touch, with its player and its grade, if it is still that team's."""
        touch = self.scouting.touches.get(event) if self.scouting else None
        return touch if touch and touch.team == self.event_teams[event] else None

    def as_prediction(self) -> Prediction:
        """Return the model's result with the corrected events and rallies in place of its own."""
        return self.prediction.model_copy(update={"events": self.events, "rallies": self.rallies})
