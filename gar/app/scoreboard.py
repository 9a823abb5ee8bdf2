"""The score of a volleyball match, as the likeliest path through the rules.

Each set is counted by itself, so an error stays in it. The path may take a rally to be missing or
extra, or a serve or a winner to be wrong. Each of those has a cost in log-odds, and leaves a doubt.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from operator import xor
from statistics import NormalDist, median
from typing import NamedTuple

from gar.app.sets import Set, divide_into_sets
from gar.app.teams import Pair, ReviewedRally, Standing, Teams, team_on, with_point

MISSED = 4.2  # for a rally that nobody has seen, with its winner: 3% of them are
MORE_MISSED = 1.1  # for each further one at the start or the end of a set, where a camera was off
EXTRA = 3.9  # for a rally that gives no point: 2% do not
EXTRA_WITHOUT_SERVE = 2.5
WRONG_SERVE = 4.6
WRONG_WINNER = 3.0  # if it is the model's
PAST_THE_END = 8.0
SHORTEST_SET = 1200.0  # seconds, with its breaks

# The time from one serve to the next, over the usual one, is a mixture of log-normals: ordinary
# breaks, those with a substitution or a time-out, and anything else.
SPACINGS = [(0.75, NormalDist(0, 0.25)), (0.23, NormalDist(0.7, 0.55)), (0.02, NormalDist(0, 1.5))]

DOUBTS = {
    "disputed": "The other team serves next, so this rally's winner or that serve seems wrong.",
    "missed": "The set seems to lack one or more rallies, most likely before this one.",
    "extra": "This rally seems to be extra, so it gives no point.",
    "serve": "The set adds up only if the other team serves here, and has won the rally before.",
    "winner": "The set adds up only if the other team has won this rally.",
    "past": "The set seems to be over before this rally.",
    "short": "The set ends here, with too few points. Add its rallies, or give its final score.",
    "no set": "This rally seems to be in no set, so it gives no point.",
    "toss": "The ends were tossed for, so the teams may be the other way round. "
    "Give the set's final score, or swap the ends here.",
    "gap": "A long gap earlier may hide a whole set, so the teams may be the other way round. "
    "Give the sets' final scores, or swap the ends.",
    "no break": 'No break marks where this set begins or ends. Tick "Opens a set" at both places.',
    "three": "The video ends before this set does. If it went to 15, choose the best of 3.",
    "guess": "The winner of this rally is not known.",
}


class Seen(NamedTuple):
    """A rally with its costs. A side is 0 for the left or the near one, and else 1."""

    server: int | None  # its side
    winner: int | None  # its side
    is_fixed: bool  # whether the analyst has settled that winner
    extra: float  # the cost of giving no point, which is negative if that is the likelier
    missed: tuple[float, float]  # that of a missing rally before it, and of each further one


class Node(NamedTuple):
    """The state of a set before a rally."""

    rally: int
    points: Pair
    server: int = -1  # the team, which is not known at first
    after_missed: bool = False


def keep_score(rallies: Sequence[ReviewedRally], teams: Teams) -> list[Standing]:
    """Return the standing at each rally."""
    if not rallies:
        return []
    swaps = list(accumulate((int(rally.swaps_ends) for rally in rallies), xor))
    pauses = [0.0] + [later.start - earlier.end for earlier, later in pairwise(rallies)]
    seen = _with_costs(rallies, swaps, pauses)

    left_team = int(not teams.first_starts_left)
    last = Standing(teams.first_set, teams.points_before, teams.sets_before, left_team)
    in_sets: dict[int, Standing] = {}
    for own, indices in divide_into_sets(rallies, swaps, pauses, teams):
        is_toss_known = own.final or rallies[indices.start].swaps_ends or not in_sets
        doubts = {0: "toss"} if own.is_tossed and not is_toss_known else {}
        if not is_toss_known and max(pauses[: indices.start + 1]) > SHORTEST_SET:
            doubts.setdefault(0, "gap")
        won = in_sets[max(in_sets)].sets if in_sets else teams.sets_before
        played = tuple(seen[indices.start : indices.stop])
        standings = _count_set(own, played, won, indices.stop == len(rallies), doubts)
        in_sets.update(zip(indices, standings, strict=True))

    standings = []
    for index, swap in enumerate(swaps):
        outside = last._replace(server=None, winner=None, scorer=None, doubt=DOUBTS["no set"])
        last = in_sets.get(index, outside)
        standings.append(last._replace(left_team=last.left_team ^ swap))
    return standings


def _with_costs(
    rallies: Sequence[ReviewedRally], swaps: Sequence[int], pauses: Sequence[float]
) -> list[Seen]:
    """Weigh the pauses: a long one has room for a missing rally, and two short ones may be one."""
    length = median(rally.end - rally.start for rally in rallies)
    usual = max(1, length + median(pauses[1:] or [0]))
    spacings = [1, *((length + pause) / usual for pause in pauses[1:]), 1]
    extras = []
    for rally, (before, after) in zip(rallies, pairwise(spacings), strict=True):
        timing = _surprise(before + after) - _surprise(before) - _surprise(after)
        extras.append(timing + (EXTRA if rally.serve else EXTRA_WITHOUT_SERVE))

    seen = []
    for index, (rally, swap) in enumerate(zip(rallies, swaps, strict=True)):
        # Of two rallies that are too close, only one is extra.
        extra = extras[index]
        if extra > min(extras[max(0, index - 1) : index + 2]):
            extra = max(extra, 0.5)
        one, two, three = (_surprise(spacings[index] / count) for count in (1, 2, 3))
        further = 1 if spacings[index] > 4 else max(1, MISSED + three - two)  # past any time-out
        missed = (max(1, MISSED + two - one), further)
        server = None if rally.serve is None else team_on(rally.serve.side, swap)
        winner = None if rally.winner is None else team_on(rally.winner, swap)
        # The model takes a winner from the next serve, and knows of no change of ends.
        following = [each.serve.side for each in rallies[index + 1 : index + 2] if each.serve]
        if [rally.winner] == following and not rally.checked:
            winner = None
        seen.append(Seen(server, winner, rally.checked and winner is not None, extra, missed))
    return seen


def _surprise(spacing: float) -> float:
    """Return the negative log-density of so many times the usual time between two serves."""
    spacing = max(spacing, 0.05)
    log_spacing = math.log(spacing)
    density = sum(share * normal.pdf(log_spacing) for share, normal in SPACINGS)
    return -math.log(density / spacing)


@lru_cache(64)
def _likeliest_path(own: Set, seen: tuple[Seen, ...], ends_video: bool) -> list[tuple[Node, Node]]:
    """Return each rally's state before and after it, by Dijkstra's search."""
    done = len(seen) + 1
    start = Node(0, own.before)
    queue = [(0.0, start, start)]
    came_from: dict[Node, Node] = {}
    while True:
        cost, node, previous = heapq.heappop(queue)
        if node in came_from:
            continue
        came_from[node] = previous
        if node.rally == done:
            break
        if node.rally < len(seen):
            moves = _moves(own, node, seen[node.rally])
        else:
            ending = _cost_of_ending(own, node.points)
            if ends_video and own.lacking(node.points) > 0:
                # It may stop at any rally, but seldom in a set whose final score is given.
                ending = min(ending, 1.4 * math.log(done) * (3 if own.final else 1))
            moves = iter([(ending, node._replace(rally=done))])
        for step, following in moves:
            heapq.heappush(queue, (cost + step, following, node))

    path = []
    node = came_from[node]
    while node != start:
        if came_from[node].rally < node.rally:
            path.append((came_from[node], node))
        node = came_from[node]
    return path[::-1]


def _moves(own: Set, node: Node, rally: Seen) -> Iterator[tuple[float, Node]]:
    """Yield each cost and state after a missing rally, an extra one or one that gives a point."""
    is_over = own.lacking(node.points) <= 0
    left_team = own.left_team(node.points)
    if not rally.is_fixed:
        yield max(0, rally.extra), Node(node.rally + 1, node.points, node.server)

    cost = max(0, -rally.extra) + PAST_THE_END * is_over
    if rally.server is not None and node.server not in (-1, rally.server ^ left_team):
        cost += WRONG_SERVE
    missed = rally.missed if node.rally else (MISSED, MORE_MISSED)
    for team in (0, 1):
        points = with_point(node.points, team)
        if not is_over:
            yield missed[node.after_missed], Node(node.rally, points, team, after_missed=True)
        if rally.winner is None or rally.winner ^ left_team == team:
            yield cost, Node(node.rally + 1, points, team)
        elif not rally.is_fixed:
            yield cost + WRONG_WINNER, Node(node.rally + 1, points, team)


def _cost_of_ending(own: Set, points: Pair) -> float:
    lacking = own.lacking(points)
    if own.final is not None:
        return PAST_THE_END * abs(lacking)
    return MISSED + (lacking - 1) * MORE_MISSED * 0.9 if lacking > 0 else 0


def _count_set(
    own: Set, seen: tuple[Seen, ...], sets: Pair, ends_video: bool, doubts: dict[int, str]
) -> list[Standing]:
    """Return the standings in a set, before which the teams have won so many ``sets``."""
    path = _likeliest_path(own, seen, ends_video)
    standings = []
    guesses = {}
    for index, (rally, (before, after)) in enumerate(zip(seen, path, strict=True)):
        left_team = own.left_team(before.points)
        server = None if rally.server is None else rally.server ^ left_team
        if server is None and before.server >= 0:
            server = before.server
        scorer = None if after.points == before.points else after.server
        next_side = seen[index + 1].server if index + 1 < len(seen) else None
        next_server = None if next_side is None else next_side ^ own.left_team(after.points)
        is_known = rally.winner is not None or next_side is not None
        is_known |= own.lacking(after.points) == 0

        if scorer is None:
            doubts[index] = "extra"
        elif rally.winner is not None and next_server not in (None, rally.winner ^ left_team):
            doubts[index] = "disputed"
        elif doubts.get(index - 1) == "disputed":
            pass  # which says what is odd here
        elif before.after_missed:
            doubts[index] = "missed"
        elif before.server not in (-1, server):
            doubts[index] = "serve"
        elif rally.winner is not None and rally.winner ^ left_team != scorer:
            doubts[index] = "winner"
        elif own.lacking(before.points) <= 0:
            doubts[index] = "past"
        elif not is_known:
            guesses[index] = "guess"

        points = after.points
        if not is_known and index + 1 == len(seen) and ends_video:
            scorer, points = None, before.points
        winner = scorer if is_known else None
        standings.append(Standing(own.number, points, sets, left_team, server, winner, scorer))

    points = standings[-1].points
    lacking = own.lacking(points)
    if own.is_unmarked:
        doubts.setdefault(len(seen) - 1, "no break")
    if lacking > 0 and not ends_video:
        doubts[len(seen) - 1] = "short"
    elif lacking > 0 and sets == (1, 1) and not own.is_deciding and max(points) >= 10:
        doubts[len(seen) - 1] = "three"
    if (lacking <= 0 or not ends_video) and points[0] != points[1]:
        standings[-1] = standings[-1]._replace(sets=with_point(sets, points.index(max(points))))

    # Any doubt but that of an unknown winner may lie elsewhere in the set.
    first_unsure = 0 if doubts else min(guesses, default=len(seen))
    doubts = guesses | doubts
    for index in range(first_unsure, len(seen)):
        doubt = DOUBTS[doubts[index]] if index in doubts else None
        standings[index] = standings[index]._replace(is_sure=False, doubt=doubt)
    return standings
