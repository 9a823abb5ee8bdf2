"""A volleyball match as the review sees it."""

from collections.abc import Sequence
from pathlib import Path

from gar.review.match import Figure, Match, ReviewedRally, Standing, Teams
from gar.volleyball.match.dvw_writing import write_dvw
from gar.volleyball.match.figures import team_figures
from gar.volleyball.match.score import keep_score


class VolleyballMatchRules:
    """The ``MatchRules`` of indoor volleyball.

    Example:
        >>> VolleyballMatchRules().keep_score([], Teams())
        []
    """

    scout_file = "events.dvw"

    def keep_score(self, rallies: Sequence[ReviewedRally], teams: Teams) -> list[Standing]:
        return keep_score(rallies, teams)

    def figures(self, match: Match) -> list[Figure]:
        return [*team_figures(match, 0), *team_figures(match, 1)]

    def write_scout_file(self, path: Path, match: Match) -> None:
        write_dvw(path, match)
