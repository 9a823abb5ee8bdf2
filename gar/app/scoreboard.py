"""What coaches look at. A rally counts for a rate only if its server and its winner are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from gar.app.match import Figure, Match, ReviewedRally, Standing, Teams, team_on
from gar.volleyball.sport import is_point

# The score and the teams' ends, from the rallies' winners, by the FIVB's rules 6 and 18.


SET_POINTS = 25
DECIDING_SET_POINTS = 15
WINNING_LEAD = 2

CHANGE_OF_ENDS = 8
"""In a deciding set, the teams change ends when one of them reaches so many points."""


def keep_score(rallies: Sequence[ReviewedRally], teams: Teams) -> list[Standing]:
    """Return the standing at each rally. A rally with no known winner gives nobody a point.

    The ends of a deciding set are tossed for. They are taken to change as before any other set.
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
    """The state of a match, which is told of each rally's beginning and end."""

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


NO_FIGURE = "none"


def team_figures(match: Match, team: int) -> list[Figure]:
    """Return a team's side-out and break-point rates, its attacks and kills, and rally length.

    A side-out is a rally won on the other team's serve, and a break point one won on its own.
    """
    attacks = [index for index in range(len(match.events)) if _is_attack(match, index, team)]
    won = [index for index, standing in enumerate(match.standings) if standing.winner == team]
    last_touches = [touch for rally in won for touch in _touches(match, rally)[-1:]]
    kills = [index for index in last_touches if _is_attack(match, index, team)]
    kills_text = f"{len(kills)} ({len(kills) / len(attacks):.0%})" if attacks else "0"
    return [
        _rate("Side-outs", match, team, server=1 - team),
        _rate("Break points", match, team, server=team),
        Figure("Attacks", team, str(len(attacks)), events=attacks),
        Figure("Kills", team, kills_text, events=kills),
        Figure("Mean length of rallies won", team, _mean_length(match, won), rallies=won),
    ]


def _is_attack(match: Match, index: int, team: int) -> bool:
    event = match.events[index]
    return event.label.endswith("_spike") and match.team_of(event) == team


def _touches(match: Match, rally: int) -> list[int]:
    indices = match.event_indices[rally]
    return [index for index in indices if not is_point(match.events[index].label)]


def _rate(title: str, match: Match, team: int, server: int) -> Figure:
    standings = enumerate(match.standings)
    winners = {index: each.winner for index, each in standings if each.server == server}
    decided = sum(winner is not None for winner in winners.values())
    won = [index for index, winner in winners.items() if winner == team]
    text = f"{len(won) / decided:.0%} ({len(won)} of {decided})" if decided else NO_FIGURE
    return Figure(title, team, text, rallies=won)


def _mean_length(match: Match, rallies: list[int]) -> str:
    if not rallies:
        return NO_FIGURE
    touches = mean(len(_touches(match, rally)) for rally in rallies)
    seconds = sum(_seconds_in_play(match, rally) for rally in rallies) / len(rallies)
    return f"{touches:.1f} touches, {seconds:.1f} s"


def _seconds_in_play(match: Match, index: int) -> float:
    """Return the time from the serve to the last touch."""
    serve = match.rallies[index].serve
    times = [match.events[touch].time for touch in _touches(match, index)]
    if serve is not None:
        times.append(serve.time)
    return max(times) - min(times) if times else 0.0
