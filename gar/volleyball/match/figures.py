"""What coaches look at. A rally counts for a rate only if its server and its winner are known."""

from statistics import mean

from gar.review.match import Figure, Match
from gar.volleyball.rules import is_point

NO_FIGURE = "none"


def team_figures(match: Match, team: int) -> list[Figure]:
    """Return a team's side-out and break-point rates, its attacks and kills, and rally length.

    A side-out is a rally won on the other team's serve, and a break point one won on its own.

    Example:
        >>> from gar.volleyball.match.examples import example_match
        >>> [figure.text for figure in team_figures(example_match(rallies=4), team=0)]
        ['100% (2 of 2)', '0% (0 of 2)', '2', '2 (100%)', '3.0 touches, 6.0 s']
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
