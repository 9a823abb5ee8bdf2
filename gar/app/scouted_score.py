"""The score of a match whose scout's file has been imported. Its sets and points are the truth."""

from collections.abc import Mapping, Sequence

from gar.app.datavolley import ScoutedMatch, ScoutedRally
from gar.app.sets import Set
from gar.app.teams import ReviewedRally, Standing, Teams, team_on, with_point

ADDED = "The scout's file has no point for this rally."
CHANGED = "The scout's file gives this rally to the other team."
REMOVED = "The scout's file has one more rally before this one."


def follow_scout(
    rallies: Sequence[ReviewedRally],
    teams: Teams,
    file: ScoutedMatch,
    scouted: Mapping[int, ScoutedRally],
    removed: Sequence[ScoutedRally],
) -> list[Standing]:
    """Return the standing at each rally. ``scouted`` has the file's rallies by those indices.

    A rally that the analyst has changed, added or ``removed`` changes the points of its own set. An
    added one first takes any point that the file has without a rally.
    """
    standings: list[Standing] = []
    first = min((each.set_number for each in scouted.values()), default=teams.first_set)
    own = Set.of(teams, first)
    filed = teams.points_before  # the file's points
    moved = (0, 0)  # what the analyst has added to them
    line = 0
    swap = 0
    for index, rally in enumerate(rallies):
        told = scouted.get(index)
        following = told or next((each for at, each in scouted.items() if at > index), None)
        if following and following.set_number > own.number and (told or any(following.before)):
            own, filed, moved = Set.of(teams, following.set_number), (0, 0), (0, 0)
        filed = told.before if told else filed
        swap ^= rally.swaps_ends
        left_team = own.left_team(filed) ^ swap
        server = None if rally.serve is None else team_on(rally.serve.side, left_team)
        winner = None if rally.winner is None else team_on(rally.winner, left_team)

        doubt = None
        if told is not None:
            for gone in removed:
                if line < gone.line < told.line and gone.set_number == own.number:
                    moved, doubt = with_point(moved, gone.winner, -1), REMOVED
            line = told.line
            winner = told.winner if winner is None else winner
            doubt = CHANGED if told.winner not in (None, winner) else doubt
            filed = told.points or filed
            moved = with_point(with_point(moved, winner), told.winner, -1)
        elif winner is not None and (not following or following.before[winner] > filed[winner]):
            filed = with_point(filed, winner)
        else:
            moved, doubt = with_point(moved, winner), ADDED

        points = (filed[0] + moved[0], filed[1] + moved[1])
        standing = Standing(own.number, points, (0, 0), left_team, server, winner, winner)
        standings.append(standing._replace(doubt=doubt))
    return _with_sets(standings, teams, file)


def _with_sets(standings: list[Standing], teams: Teams, file: ScoutedMatch) -> list[Standing]:
    """Count the sets that are won. One that now ends otherwise than in the file is unsure."""
    last_rallies = {standing.set_number: index for index, standing in enumerate(standings)}
    filed = {rally.set_number: rally.points for rally in file.rallies if rally.points}
    sets = teams.sets_before
    counted = []
    for index, standing in enumerate(standings):
        number = standing.set_number
        final = standings[last_rallies[number]].points
        is_over = number < max(last_rallies) or Set.of(teams, number).lacking(final) <= 0
        is_over |= number in file.ended_sets and final == file.set_scores.get(number)
        if is_over and index == last_rallies[number] and final[0] != final[1]:
            sets = with_point(sets, final.index(max(final)))
        counted.append(standing._replace(sets=sets, is_sure=final == filed.get(number, final)))
    return counted
