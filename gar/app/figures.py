"""What coaches look at in a volleyball match: each team's figures, and each player's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gar.app import datavolley as dv
from gar.app.match import Match, Scouting
from gar.volleyball.sport import is_point

ROTATIONS = 6
MEANS = ("Touches in a rally won", "Seconds in a rally won")

# A player's figures: the skill, the grades that count, and whether they are a share of that skill.
OF_PLAYERS = {
    "Aces": (dv.SERVE, "#", True),
    "Serve errors": (dv.SERVE, "=", True),
    "Good receptions": (dv.RECEPTION, "#+", True),
    "Kills": (dv.ATTACK, "#", True),
    "Attack errors": (dv.ATTACK, "=/", True),
    "Blocks": (dv.BLOCK, "#", False),
}


class Figure(NamedTuple):
    """A count, perhaps ``of`` a total, and the indices of the rallies or the events behind it."""

    title: str
    team: int
    count: float  # type: ignore[assignment]
    of: int | None = None
    rallies: Sequence[int] = ()
    events: Sequence[int] = ()
    player: str | None = None


class PlayersTouch(NamedTuple):
    touch: dv.Touch
    rally: int
    event: int | None = None  # a serve or a block is no event


def value_of(title: str, count: float, of: int | None) -> float | None:
    """Return a figure as one number: a count, a mean or a percentage."""
    if not of:
        return count if of is None else None
    return round(count / of * (1 if title in MEANS else 100), 1)


def text_of(title: str, count: float, of: int | None) -> str:
    if not of:
        return f"{count:g}" if of is None else "none"
    ratio = count / of
    if title in MEANS:
        return f"{ratio:.1f}"
    return f"{count:g} of {of} ({ratio:.0%})"


def figures_of(match: Match) -> list[Figure]:
    if not match.keeps_score:
        return []
    figures = [*_team_figures(match, 0), *_team_figures(match, 1)]
    return figures + (_player_figures(match, match.scouting) if match.scouting else [])


def _team_figures(match: Match, team: int) -> Iterator[Figure]:
    """A side-out is a rally won on the other team's serve, and a break point one won on its own."""
    standings = match.standings

    def rate(title: str, rallies: Sequence[int]) -> Figure:
        decided = [index for index in rallies if standings[index].winner is not None]
        own = [index for index in decided if standings[index].winner == team]
        return Figure(title, team, len(own), len(decided), rallies=own)

    # A team rotates whenever it wins the serve back.
    served = []
    rotations = {}  # at each rally in which the team receives
    rotation = 0
    server = None
    for index, standing in enumerate(standings):
        if index and standing.set_number > standings[index - 1].set_number:
            rotation, server = 0, None
        if standing.scorer is None or standing.server is None:
            continue
        rotation += (server, standing.server) == (1 - team, team)
        server = standing.server
        if server == team:
            served.append(index)
        else:
            rotations[index] = rotation % ROTATIONS

    events = match.events
    spikes = [index for index, event in enumerate(events) if event.label.endswith("_spike")]
    attacks = [index for index in spikes if match.event_teams[index] == team]
    won = [index for index, standing in enumerate(standings) if standing.winner == team]
    is_attack = set(attacks)
    kills = []
    count = 0
    seconds = 0.0  # from the serve to the last touch
    for rally in won:
        touches = [at for at in match.event_indices[rally] if not is_point(events[at].label)]
        kills += [at for at in touches if at in is_attack and _is_kill(match, at, touches[-1])]
        times = [events[touch].time for touch in touches]
        if serve := match.rallies[rally].serve:
            times.append(serve.time)
        count += len(touches)
        seconds += max(times) - min(times) if times else 0

    yield rate("Side-outs", list(rotations))
    yield rate("Break points", served)
    yield Figure("Attacks", team, len(attacks), events=attacks)
    yield Figure("Kills", team, len(kills), len(attacks), events=kills)
    for title, total in zip(MEANS, (count, round(seconds, 1)), strict=True):
        yield Figure(title, team, total, len(won), rallies=won)
    for own in range(0 if match.teams.beach else ROTATIONS):
        received = [index for index, rotation in rotations.items() if rotation == own]
        yield rate(f"Side-outs in rotation {own + 1}", received)


def _is_kill(match: Match, attack: int, last_touch: int) -> bool:
    """Judge an attack in a rally that its team has won. A scout's grade says best."""
    touch = match.scouted_touch(attack)
    if touch is not None and touch.skill == dv.ATTACK and touch.evaluation not in ("", "~"):
        return touch.evaluation == "#"
    return attack == last_touch


def _player_figures(match: Match, scouting: Scouting) -> list[Figure]:
    """Count the scout's touches, but for those that the analyst has deleted or changed."""
    made = defaultdict(list)  # by team and shirt
    for index, rally in scouting.rallies.items():
        for touch in rally.touches:
            if touch.shirt is not None and touch.skill in (dv.SERVE, dv.BLOCK):
                made[touch.team, touch.shirt].append(PlayersTouch(touch, index))
        for event in match.event_indices[index]:
            own = match.scouted_touch(event)
            label = match.events[event].label
            if own and own.shirt is not None and label.endswith(dv.ACTIVITIES[own.skill]):
                made[own.team, own.shirt].append(PlayersTouch(own, index, event))

    figures = []
    for (team, _), of_player in sorted(made.items()):
        player = scouting.file.player(of_player[0].touch)
        for title, (skill, grades, is_share) in OF_PLAYERS.items():
            touches = [each for each in of_player if each.touch.skill == skill]
            counted = [each for each in touches if each.touch.evaluation in tuple(grades)]
            if title == "Kills":
                counted = [each for each in counted if match.standings[each.rally].winner == team]
            rallies = [rally for _, rally, event in counted if event is None]
            events = [event for _, _, event in counted if event is not None]
            total = len(touches) if is_share else None
            figures.append(Figure(title, team, len(counted), total, rallies, events, player))
    return figures
