"""Correcting the ends after a scout's file was imported, which tells teams and no sides."""

from gar.app.corrections import Corrections
from gar.app.review import Review
from gar.app.teams import ReviewedRally
from gar.core.sport import SIDES_OF_VIEW

OPPOSITES: dict[str, str] = {}
for first, second in SIDES_OF_VIEW.values():
    OPPOSITES |= {first: second, second: first}


def with_teams_kept(earlier: Review, changed: Corrections) -> Corrections:
    """Return the ``changed`` corrections with other sides wherever the teams' ends have changed."""
    later = Review(earlier.prediction, changed)
    if changed.scout_file is None or _ends(later) == _ends(earlier):
        return changed

    events = dict(changed.events)
    for key in later.events.keys() & earlier.events.keys() & events.keys():
        event = later.events[key]
        if earlier.match.team_of(event) != later.match.team_of(event):
            label = "_".join(OPPOSITES.get(word, word) for word in event.label.split("_"))
            events[key] = events[key].model_copy(update={"now": (event.time, label)})

    rallies = dict(changed.rallies)
    before = dict(zip(earlier.rallies, earlier.match.standings, strict=True))
    after = dict(zip(later.rallies, later.match.standings, strict=True))
    for key in before.keys() & after.keys() & rallies.keys():
        if before[key].left_team != after[key].left_team:
            rallies[key] = rallies[key].model_copy(update={"now": _turned(later.rallies[key])})
    return changed.with_changes(events=events, rallies=rallies)


def _ends(review: Review) -> object:
    """Return all that an analyst can change of where the teams stand."""
    swaps = [key for key, rally in review.rallies.items() if rally.swaps_ends]
    return review.corrections.teams, swaps


def _turned(rally: ReviewedRally) -> ReviewedRally:
    serve = rally.serve and rally.serve.model_copy(update={"side": OPPOSITES[rally.serve.side]})
    winner = rally.winner and OPPOSITES[rally.winner]
    return rally.model_copy(update={"serve": serve, "winner": winner})
