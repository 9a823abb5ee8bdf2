"""Volleyball's score and changes of ends, by the FIVB's rules 6 and 18, and a team's figures."""

from collections.abc import Sequence
from statistics import mean

from gar.app.match import Figure, Match, ReviewedRally, Standing, Teams, team_on
from gar.volleyball.sport import is_point

SET_POINTS = 25
DECIDING_SET_POINTS = 15
CHANGE_OF_ENDS = 8  # in a deciding set, when a team first has so many points


def keep_score(rallies: Sequence[ReviewedRally], teams: Teams) -> list[Standing]:
    """Return the standing at each rally. A rally with no known winner gives nobody a point.

    The ends of a deciding set are tossed for. They are taken to change as before any other set.
    """
    board = Scoreboard(teams)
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
    return max(points) >= target and max(points) - min(points) >= 2


class Scoreboard:
    """The state of a match, which is told of each rally's beginning and end."""

    def __init__(self, teams: Teams) -> None:
        self.best_of = teams.best_of
        self.set_number = sum(teams.sets_before) + 1
        self.sets = list(teams.sets_before)
        self.points = list(teams.points_before)
        self.left_team = 0 if teams.first_starts_left else 1
        self.last_winner: int | None = None
        self.is_set_over = False
        self.has_played = False
        self.is_sure = True

    def begin_rally(self, opens_set: bool = False, swaps_ends: bool = False) -> int:
        """Return the team that plays the rally on the left, or on the near side."""
        if self.is_set_over or (opens_set and self.has_played):
            if not self.is_set_over:  # Rallies were missed, so the set goes to whoever leads.
                self.is_sure = False
                if self.points[0] != self.points[1]:
                    self.sets[self.points.index(max(self.points))] += 1
            self.set_number += 1
            self.points = [0, 0]
            self.last_winner = None
            self.is_set_over = False
            self.left_team = 1 - self.left_team
        if swaps_ends:
            self.left_team = 1 - self.left_team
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
            self.points[winner] += 1
            own = self.points[winner]
            leads = own > self.points[1 - winner]
            if leads and own == CHANGE_OF_ENDS and is_deciding(self.set_number, self.best_of):
                self.left_team = 1 - left_team
            if leads and is_set_won(self.points, self.set_number, self.best_of):
                self.sets[winner] += 1
                self.is_set_over = True

        points = (self.points[0], self.points[1])
        sets = (self.sets[0], self.sets[1])
        return Standing(self.set_number, points, sets, left_team, server, winner, self.is_sure)


def team_figures(match: Match, team: int) -> list[Figure]:
    """Return a team's side-out and break-point rates, its attacks and kills, and rally length.

    A side-out is a rally won on the other team's serve, and a break point one won on its own.
    """
    events = match.events
    spikes = [index for index, event in enumerate(events) if event.label.endswith("_spike")]
    attacks = [index for index in spikes if match.team_of(events[index]) == team]
    won = [index for index, standing in enumerate(match.standings) if standing.winner == team]

    kills = []
    counts = []
    seconds = []  # from the serve to the last touch
    for rally in won:
        touches = [at for at in match.event_indices[rally] if not is_point(events[at].label)]
        if touches and touches[-1] in attacks:
            kills.append(touches[-1])
        times = [events[touch].time for touch in touches]
        if serve := match.rallies[rally].serve:
            times.append(serve.time)
        counts.append(len(touches))
        seconds.append(max(times) - min(times) if times else 0.0)

    kills_text = f"{len(kills)} ({len(kills) / len(attacks):.0%})" if attacks else "0"
    length = f"{mean(counts):.1f} touches, {sum(seconds) / len(won):.1f} s" if won else "none"
    return [
        _rate("Side-outs", match, team, server=1 - team),
        _rate("Break points", match, team, server=team),
        Figure("Attacks", team, str(len(attacks)), events=attacks),
        Figure("Kills", team, kills_text, events=kills),
        Figure("Mean length of rallies won", team, length, rallies=won),
    ]


def _rate(title: str, match: Match, team: int, server: int) -> Figure:
    """A rally counts only if its server and its winner are known."""
    standings = enumerate(match.standings)
    winners = {index: each.winner for index, each in standings if each.server == server}
    decided = sum(winner is not None for winner in winners.values())
    won = [index for index, winner in winners.items() if winner == team]
    text = f"{len(won) / decided:.0%} ({len(won)} of {decided})" if decided else "none"
    return Figure(title, team, text, rallies=won)
