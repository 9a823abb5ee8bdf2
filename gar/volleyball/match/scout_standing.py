"""Who plays a scouted match, over how many sets, and how it stands at the file's first rally."""

from collections.abc import Iterable

from gar.core.config import validate
from gar.review.match import Teams
from gar.volleyball.match.dvw_reading import Pair, ScoutedMatch
from gar.volleyball.match.score import SET_POINTS, is_set_won

SHORT_MATCH = 3
LONG_MATCH = 5
"""The most sets that a match can have."""


def teams_before(match: ScoutedMatch, known: Teams, notes: list[str]) -> Teams:
    """Return the teams with the home team first. Any guess is added to ``notes``."""
    is_reversed = match.names[0] == known.names[1] or match.names[1] == known.names[0]
    teams = {
        "names": match.names,
        "first_starts_left": known.first_starts_left != is_reversed,
        "best_of": _best_of(match, known.best_of),
        "sets_before": _sets_before(match, notes),
        "points_before": _points_before(match),
    }
    return validate(Teams, teams, match.path, "Correct the teams in the scouting program.")


def _last_scores(match: ScoutedMatch) -> dict[int, Pair]:
    return {rally.set_number: rally.points for rally in match.rallies if rally.points}


def _best_of(match: ScoutedMatch, known: int) -> int:
    """The file does not say, but the third set of three is short, and that of five is not."""
    last_set = max(rally.set_number for rally in match.rallies)
    if last_set > SHORT_MATCH:
        return LONG_MATCH
    third = _last_scores(match).get(SHORT_MATCH)
    if third is not None:
        has_ended = SHORT_MATCH in match.ended_sets
        if has_ended and max(third) < SET_POINTS and is_set_won(third, SHORT_MATCH, SHORT_MATCH):
            return SHORT_MATCH
        before_last_point = (max(third) - 1, min(third))
        if is_set_won(before_last_point, SHORT_MATCH, SHORT_MATCH):
            return LONG_MATCH
    return known if known >= last_set else LONG_MATCH


def _sets_before(match: ScoutedMatch, notes: list[str]) -> Pair:
    played = match.rallies[0].set_number - 1
    listed = _wins(score for number, score in match.set_scores.items() if number <= played)
    if sum(listed) == played:
        return listed

    scores = _last_scores(match)
    later = _wins(score for number, score in scores.items() if number in match.ended_sets)
    remaining = (match.sets_won[0] - later[0], match.sets_won[1] - later[1])
    if min(remaining) >= 0 and sum(remaining) == played:
        return remaining

    guess = (played - played // 2, played // 2)
    notes.append(f"it does not say who won the earlier sets, taken to be {guess[0]}-{guess[1]}")
    return guess


def _wins(scores: Iterable[Pair]) -> Pair:
    margins = [home - visiting for home, visiting in scores]
    return sum(margin > 0 for margin in margins), sum(margin < 0 for margin in margins)


def _points_before(match: ScoutedMatch) -> Pair:
    first_set = match.rallies[0].set_number
    for rally in match.rallies:
        if rally.set_number == first_set and rally.points is not None:
            home, visiting = rally.points
            if rally.winner == 0:
                return max(home - 1, 0), visiting
            return home, max(visiting - 1, 0)
    return 0, 0
