"""The rules of a set, by the FIVB's rules 6, 7 and 18, and the division of a match into sets.

The division goes by the breaks and the serves. It uses the rallies' own winners only where those
are lacking, so that a wrong winner spoils no other set. Costs are negative log-odds.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gar.app.teams import Pair, ReviewedRally, Teams, team_on

WRONG_POINT = 2.0  # for each point by which a set's rallies miss a final score
NO_PLAY = 5.5  # for a run of rallies that are in no set, as at a warm-up
NO_PLAY_RALLY = 0.8  # and for each rally in it
LONGEST_SET = 110  # rallies


class Set(NamedTuple):
    number: int
    beach: bool
    is_deciding: bool
    first_left: int  # the team that is on the left, or near, at 0-0
    before: Pair = (0, 0)  # the points when the video begins
    final: Pair | None = None  # if the user has given it
    is_unmarked: bool = False  # whether its start or its end is only a guess

    @classmethod
    def of(cls, teams: Teams, number: int) -> "Set":
        """Return a set whose ends follow from the first set's. A toss is taken to change them."""
        is_deciding = teams.best_of > 1 and number == teams.best_of
        final = teams.set_scores[number - 1] if number <= len(teams.set_scores) else None
        if number == 3 == len(teams.set_scores):  # a short third set is the last of three
            is_deciding |= max(teams.set_scores[2]) < 25 <= max(teams.set_scores[0])
        if number > teams.first_set:
            left = 1 - cls.of(teams, number - 1).first_left
            return cls(number, teams.beach, is_deciding, left, final=final)
        at_start = cls(number, teams.beach, is_deciding, int(not teams.first_starts_left))
        left = at_start.left_team(teams.points_before)
        return at_start._replace(first_left=left, before=teams.points_before, final=final)

    @property
    def is_tossed(self) -> bool:
        """Whether a team chooses its end. On the beach, one does so before every set."""
        return self.beach or self.is_deciding

    def swapped(self) -> "Set":
        return self._replace(first_left=1 - self.first_left)

    def left_team(self, points: Sequence[float]) -> int:
        """Return the team that plays the next rally on the left, or near."""
        if self.beach:
            changes = int(sum(points)) // (5 if self.is_deciding else 7)
        else:
            changes = self.is_deciding and max(points) >= 8
        return (self.first_left + changes) % 2

    def lacking(self, points: Sequence[float]) -> float:
        """Return the points that are needed to end the set. It is negative past the end."""
        target = 15 if self.is_deciding else 21 if self.beach else 25
        if self.final is None:
            return max(target, min(points) + 2) - max(points)

        # A set of any length ends with its winner's last point, and a usual one by the rules too.
        gaps = [goal - own for goal, own in zip(self.final, points, strict=True)]
        winner = self.final.index(max(self.final))
        is_over = min(gaps) < 0 or gaps[winner] == 0
        if max(self.final) - min(self.final) == 2:
            is_over |= max(points) >= max(target, min(points) + 2)
        return (abs(gaps[0]) + abs(gaps[1])) * (-1 if is_over else 1)


class Clue(NamedTuple):
    """What a rally says of the sets. A side is 0 for the left or the near one, and else 1."""

    cut: float  # the cost of a set's end just before it
    opens_set: bool
    next_server: int | None  # its side
    winner: int | None  # its side


Division = list[tuple[Set, range]]  # each set, with the indices of its rallies


def divide_into_sets(
    rallies: Sequence[ReviewedRally], swaps: Sequence[int], pauses: Sequence[float], teams: Teams
) -> Division:
    """A rally may be in no set. Each has a pause before it, and 1 if its ends are swapped."""
    time_out, interval = (60, 100) if teams.beach else (100, 180)  # with the walk to the bench
    cuts = np.interp(pauses, [time_out / 2, time_out, interval], [6, 3, -6])
    shortest = cuts[1:].min(initial=6)
    has_breaks = bool(shortest < 3)
    cuts -= max(0, shortest)  # as where an editor has cut the breaks out

    clues = []
    for index, (rally, cut) in enumerate(zip(rallies, cuts.tolist(), strict=True)):
        serve = rallies[index + 1].serve if index + 1 < len(rallies) else None
        server = team_on(serve.side, swaps[index + 1]) if serve else None
        winner = team_on(rally.winner, swaps[index]) if rally.winner else None
        clues.append(Clue(cut, rally.opens_set, server, None if serve and has_breaks else winner))

    def is_marked(start: int) -> bool:
        if start in (0, len(clues)) or clues[start].opens_set:
            return True
        return clues[start].cut <= 4 if has_breaks else clues[start - 1].winner is not None

    division = []
    for own, indices in _likeliest_division(tuple(clues), teams, has_breaks):
        is_unmarked = not (is_marked(indices.start) and is_marked(indices.stop))
        division.append((own._replace(is_unmarked=is_unmarked), indices))
    return _with_given_ends(division, clues)


@lru_cache(8)
def _likeliest_division(clues: tuple[Clue, ...], teams: Teams, has_breaks: bool) -> Division:
    count = len(clues)
    cuts = [*(clue.cut for clue in clues), 0]
    opened = [index for index, clue in enumerate(clues) if clue.opens_set]

    # By the first rally that is left and the number of the next set: the least cost, and its sets.
    best: list[dict[int, tuple[float, Division]]] = [{} for _ in range(count + 1)]
    best[0][teams.first_set] = (0, [])

    def offer(stop: int, number: int, cost: float, sets: Division) -> None:
        if number not in best[stop] or cost + cuts[stop] < best[stop][number][0]:
            best[stop][number] = (cost + cuts[stop], sets)

    for start in range(count):
        limit = next((index for index in opened if index > start), count)
        stops = [stop for stop in range(start + 1, limit) if cuts[stop] < 0] + [limit]
        # A path that has come further at a far lower cost will not be overtaken.
        least = min((cost for later in best[start:] for cost, _ in later.values()), default=0)
        for number, (cost, sets) in best[start].items():
            if cost > least + 25 and start not in opened:
                continue
            if number > teams.best_of or not clues[start].opens_set:
                for stop in stops:
                    offer(stop, number, cost + NO_PLAY + NO_PLAY_RALLY * (stop - start), sets)
            if number > teams.best_of:
                continue

            own = Set.of(teams, number)
            played = clues[start : min(limit, start + LONGEST_SET)]
            fits = _misfits(own, played)
            if own.final is not None:  # which may show that the teams are at the other ends
                fits = map(min, fits, _misfits(own.swapped(), played))
            for stop, (wrong, lacking) in enumerate(fits, start + 1):
                if stop == count:  # the video may end before the set does
                    wrong -= max(0, lacking - (1.5 if has_breaks else 0.5))
                elif lacking > 3:  # many rallies are missed together, as when a camera is off
                    wrong -= 0.75 * (lacking - 3)
                with_it = [*sets, (own, range(start, stop))]
                offer(stop, number + 1, cost + WRONG_POINT * wrong, with_it)

    _, sets = min(best[count].values(), key=lambda choice: choice[0])
    return sets


def _misfits(own: Set, clues: Sequence[Clue]) -> Iterator[tuple[float, float]]:
    """Yield the points that are wrong if a set ends with each rally, and those of them that lack.

    A point that would end the set sooner is wrong too. One whose winner is open is shared.
    """
    points = [float(each) for each in own.before]
    too_soon = 0
    # The lacking points that the shared ones could make up for. Those around a change of ends at 8
    # are open too, as the next serve then comes from the same side whoever has won.
    slack = 2.0 if own.is_deciding and not own.beach else 0.0
    for clue in clues:
        first, second = points
        winner = None if clue.winner is None else clue.winner ^ own.left_team(points)
        endings = []
        for team, ended in enumerate([(first + 1, second), (first, second + 1)]):
            lacking = max(0, abs(own.lacking(ended)) - slack)
            endings.append((too_soon + lacking + (winner == 1 - team), lacking))
        yield min(endings)

        shared = [first + 0.5, second + 0.5]
        following = points.copy()
        if clue.next_server is not None:  # on the beach the ends may change, whoever has won
            following[clue.next_server ^ own.left_team(shared if own.beach else points)] += 1
        elif winner is not None:
            following[winner] += 1
        else:
            following = shared
            slack += 1 if own.final else 0.5
        if own.lacking(following) > -slack:
            points = following
        else:
            too_soon += 1


def _with_given_ends(sets: Division, clues: Sequence[Clue]) -> Division:
    """Put the teams at the ends at which their rallies fit the given final scores better."""

    def gain(own: Set, rallies: range) -> float:
        played = clues[rallies.start : rallies.stop]
        *_, (kept, _) = _misfits(own, played)
        *_, (swapped, _) = _misfits(own.swapped(), played)
        return kept - swapped if own.final else 0

    by_the_rules = sum(gain(*each) for each in sets if not each[0].is_tossed)
    placed = []
    for own, rallies in sets:
        swaps = (gain(own, rallies) if own.is_tossed else by_the_rules) > 0
        placed.append((own.swapped() if swaps else own, rallies))
    return placed
