"""A match as the analyst has left it: the corrected events and rallies, the teams and the score.

A side is a place in the image, and a team is 0 or 1. The teams change sides as a match goes on.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Protocol

from pydantic import Field, StringConstraints

from gar.core.config import Settings
from gar.core.results import Event, Prediction, Rally
from gar.core.sport import END_SIDES, SIDES, side_of

TeamName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Count = Annotated[int, Field(ge=0, le=99)]


class Teams(Settings):
    """Who plays, and how the match stands when the video begins. Pairs are in the teams' order."""

    names: tuple[TeamName, TeamName] = ("Team A", "Team B")
    first_starts_left: bool = True
    """Whether the first team begins on the left, or from behind the end line on the near side."""
    best_of: Literal[1, 3, 5] = 5
    sets_before: tuple[Count, Count] = (0, 0)
    points_before: tuple[Count, Count] = (0, 0)


class ReviewedRally(Rally):
    """A rally, with what only an analyst can tell."""

    opens_set: bool = False
    """A new set begins with this rally, whatever the score says."""
    swaps_ends: bool = False
    """From this rally on, the teams stand at the other ends than the rules would put them."""
    checked: bool = False
    """The analyst has changed or confirmed it."""


class Standing(NamedTuple):
    """How the match stands after one rally. Pairs are in the teams' order, and None is unknown."""

    set_number: int  # counted from 1
    points: tuple[int, int]
    sets: tuple[int, int]
    left_team: int  # or, in the end view, the near one
    server: int | None
    winner: int | None
    is_sure: bool = True  # until the first rally whose winner is not known

    def team_on(self, side: str) -> int:
        return team_on(side, self.left_team)


def team_on(side: str, left_team: int) -> int:
    return left_team if side in (SIDES[0], END_SIDES[0]) else 1 - left_team


class Figure(NamedTuple):
    """One of a team's statistics, and the indices of the rallies or the events behind it."""

    title: str
    team: int
    text: str
    rallies: Sequence[int] = ()
    events: Sequence[int] = ()


class MatchRules(Protocol):
    """What a sport knows of a whole match."""

    scout_file: str
    """The name of the export for the sport's own scouting programs."""

    def keep_score(self, rallies: Sequence[ReviewedRally], teams: Teams) -> list[Standing]:
        """Return the standing at each rally."""

    def figures(self, match: "Match") -> list[Figure]:
        """Return what coaches look at, for both teams."""

    def write_scout_file(self, path: Path, match: "Match") -> None:
        """Write that export."""


@dataclass(frozen=True)
class Match:
    """A video's corrected events and rallies, each in order of time. Rallies do not overlap.

    ``prediction`` is the model's own result. An event that the analyst has changed or confirmed has
    a confidence of 1. Only a sport with teams and a score has ``rules``.
    """

    prediction: Prediction
    events: list[Event]
    rallies: list[ReviewedRally]
    teams: Teams
    rules: MatchRules | None = None

    @cached_property
    def standings(self) -> list[Standing]:
        """The standing at each rally. It is empty for a sport that keeps no score."""
        return [] if self.rules is None else self.rules.keep_score(self.rallies, self.teams)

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

    def rally_at(self, time: float) -> int | None:
        """Return the index of the rally that holds ``time``, if any does."""
        latest = bisect_right(self._starts, time) - 1
        return latest if latest >= 0 and self.rallies[latest].holds(time) else None

    def team_of(self, event: Event) -> int | None:
        """Return the team of the side that an event's label names, if the sport has teams."""
        side = side_of(event.label, (*SIDES, *END_SIDES))
        if side is None or self.rules is None:
            return None
        if not self.standings:
            return team_on(side, left_team=0 if self.teams.first_starts_left else 1)
        latest = max(bisect_right(self._starts, event.time) - 1, 0)
        return self.standings[latest].team_on(side)

    def team_name(self, event: Event) -> str | None:
        team = self.team_of(event)
        return None if team is None else self.teams.names[team]

    def as_prediction(self) -> Prediction:
        """Return the model's result with the corrected events and rallies in place of its own."""
        return self.prediction.model_copy(update={"events": self.events, "rallies": self.rallies})
