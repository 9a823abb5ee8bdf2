"""Who plays, what an analyst tells of a rally, and how the match stands after it.

A side is a place in the image, and a team is 0 or 1. The teams change sides as a match goes on.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StringConstraints

from gar.core.config import Settings
from gar.core.errors import GarError
from gar.core.results import Rally
from gar.core.sport import END_SIDES, SIDES, Sport

TeamName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Count = Annotated[int, Field(ge=0, le=99)]
Pair = tuple[int, int]  # a count for each team


class Teams(Settings):
    """Who plays, and how the match stands when the video begins. Pairs are in the teams' order."""

    names: tuple[TeamName, TeamName] = ("Team A", "Team B")
    first_starts_left: bool = True
    """Whether the first team begins on the left, or from behind the end line on the near side."""
    best_of: Literal[1, 3, 5] = 5
    beach: bool = False
    sets_before: tuple[Count, Count] = (0, 0)
    points_before: tuple[Count, Count] = (0, 0)
    set_scores: tuple[tuple[Count, Count], ...] = ()
    """The final scores from the first set on, as far as the user has given them."""

    @property
    def first_set(self) -> int:
        return sum(self.sets_before) + 1

    def check(self) -> None:
        """Refuse what a user cannot have meant. What is stored or scouted is taken as it is."""
        if self.names[0] == self.names[1]:
            raise GarError("The teams have the same name. Give each its own.")
        most = self.best_of // 2
        if max(self.sets_before) > most:
            cause = f"A best of {self.best_of} is over once a team has {most + 1} set(s)"
            raise GarError(f"{cause}. Give each at most {most}, or choose a longer match.")
        if len(self.set_scores) > self.best_of:
            cause = f"A best of {self.best_of} does not have {len(self.set_scores)} sets"
            raise GarError(f"{cause}. Give fewer final scores, or choose a longer match.")
        for first, second in self.set_scores:
            if first == second:
                raise GarError(f"A set cannot end {first}-{second}. Give its final score.")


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
    points: Pair
    sets: Pair
    left_team: int  # or, in the end view, the near one
    server: int | None = None
    winner: int | None = None
    scorer: int | None = None  # the team that is given the point, even if that is a guess
    is_sure: bool = True
    doubt: str | None = None  # what seems to be wrong at this rally

    def team_on(self, side: str) -> int:
        return team_on(side, self.left_team)


def keeps_score(sport: Sport) -> bool:
    """Only volleyball has teams and a score."""
    return sport.name == "volleyball"


def team_on(side: str, left_team: int) -> int:
    return left_team if side in (SIDES[0], END_SIDES[0]) else 1 - left_team


def with_point(points: Pair, team: int | None, count: int = 1) -> Pair:
    return points[0] + count * (team == 0), points[1] + count * (team == 1)
