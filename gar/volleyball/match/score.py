"""The score and the teams' ends, from the rallies' winners, by the FIVB's rules 6 and 18."""

from collections.abc import Sequence
from dataclasses import dataclass

from gar.review.match import ReviewedRally, Standing, Teams, team_on

SET_POINTS = 25
DECIDING_SET_POINTS = 15
WINNING_LEAD = 2

CHANGE_OF_ENDS = 8
"""In a deciding set, the teams change ends when one of them reaches so many points."""


def keep_score(rallies: Sequence[ReviewedRally], teams: Teams) -> list[Standing]:
    """Return the standing at each rally. A rally with no known winner gives nobody a point.

    The ends of a deciding set are tossed for. They are taken to change as before any other set.

    Example:
        >>> rallies = [ReviewedRally(start=n, end=n + 0.5, winner="left") for n in range(26)]
        >>> last = keep_score(rallies, Teams())[-1]
        >>> last.set_number, last.sets, last.points
        (2, (1, 0), (0, 1))
    """
    board = Scoreboard.before(teams)
    standings = []
    for rally in rallies:
        left_team = board.begin_rally(rally.opens_set, rally.swaps_ends)
        server = None if rally.serve is None else team_on(rally.serve.side, left_team)
        winner = None if rally.winner is None else team_on(rally.winner, left_team)
        standings.append(board.end_rally(server, winner))
    return standings


def is_deciding(set_number: int, best_of: int) -> bool:
    return best_of > 1 and set_number == best_of


def is_set_won(points: Sequence[int], set_number: int, best_of: int) -> bool:
    target = DECIDING_SET_POINTS if is_deciding(set_number, best_of) else SET_POINTS
    return max(points) >= target and max(points) - min(points) >= WINNING_LEAD


@dataclass
class Scoreboard:
    """The state of a match, which is told of each rally's beginning and end.

    Example:
        >>> board = Scoreboard.before(Teams(points_before=(24, 20)))
        >>> board.begin_rally()  # the team on the left
        0
        >>> board.end_rally(server=1, winner=0).sets
        (1, 0)
        >>> board.begin_rally()
        1
    """

    best_of: int
    set_number: int
    sets: list[int]
    points: list[int]
    left_team: int
    last_winner: int | None = None
    is_set_over: bool = False
    has_played: bool = False
    is_sure: bool = True

    @classmethod
    def before(cls, teams: Teams) -> "Scoreboard":
        return cls(
            best_of=teams.best_of,
            set_number=sum(teams.sets_before) + 1,
            sets=list(teams.sets_before),
            points=list(teams.points_before),
            left_team=0 if teams.first_starts_left else 1,
        )

    def begin_rally(self, opens_set: bool = False, swaps_ends: bool = False) -> int:
        """Return the team that plays the rally on the left, or on the near side."""
        if self.is_set_over or (opens_set and self.has_played):
            self._begin_set()
        if swaps_ends:
            self._change_ends()
        self.has_played = True
        return self.left_team

    def end_rally(self, server: int | None, winner: int | None) -> Standing:
        """Count the point. A ``server`` that was not seen is the last rally's winner."""
        left_team = self.left_team
        if server is None:
            server = self.last_winner
        self.last_winner = winner
        if winner is None:
            self.is_sure = False
        else:
            self._give_point(winner)

        points = (self.points[0], self.points[1])
        sets = (self.sets[0], self.sets[1])
        return Standing(self.set_number, points, sets, left_team, server, winner, self.is_sure)

    def _give_point(self, winner: int) -> None:
        self.points[winner] += 1
        own = self.points[winner]
        other = self.points[1 - winner]
        is_last_set = is_deciding(self.set_number, self.best_of)
        if is_last_set and own == CHANGE_OF_ENDS and other < own:
            self._change_ends()

        if own > other and is_set_won(self.points, self.set_number, self.best_of):
            self.sets[winner] += 1
            self.is_set_over = True

    def _begin_set(self) -> None:
        if not self.is_set_over:  # rallies were missed, so the set goes to whoever leads
            self.is_sure = False
            first, second = self.points
            if first != second:
                self.sets[0 if first > second else 1] += 1
        self.set_number += 1
        self.points = [0, 0]
        self.last_winner = None
        self.is_set_over = False
        self._change_ends()

    def _change_ends(self) -> None:
        self.left_team = 1 - self.left_team
