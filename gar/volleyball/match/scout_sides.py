"""Putting a scout's home and visiting teams on the sides of a video.

A ``.dvw`` file does not say where the teams stand. The rules give the changes of ends, and the
prediction gives what the rules leave open: the first set, and the toss before a deciding set.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from gar.evaluation.labelled_videos import serve_label
from gar.evaluation.matching import Moment, match_moments
from gar.review.match import Teams
from gar.timeline.results import Prediction, Side
from gar.volleyball.match.score import Scoreboard, is_deciding
from gar.volleyball.match.scout_standing import teams_before
from gar.volleyball.match.scout_touches import TOLERANCE, TimedPlay

SIDES_OF_VIEW: dict[str, tuple[Side, Side]] = {"side": ("left", "right"), "end": ("near", "far")}

CLEAR_LEAD = 10
CLEAR_RATIO = 2
"""To overrule the rules, the other ends must fit so many more touches, and so many times more."""


class Ends(NamedTuple):
    """Where the teams stand in one rally, and what the scoreboard must be told to agree.

    Example:
        >>> Ends(left_team=1).swaps_ends
        False
    """

    left_team: int
    opens_set: bool = False
    swaps_ends: bool = False


@dataclass
class Placement:
    """The teams' sides throughout a scouted match.

    Attributes:
        sides: What the two sides are called in this view.
        teams: The home team is the first.
        ends: Those of each of the match's ``rallies``.
        notes: What was assumed.

    Example:
        >>> Placement(("near", "far"), Teams(), [Ends(left_team=1)], []).side_of(0, rally=0)
        'far'
    """

    sides: tuple[Side, Side]
    teams: Teams
    ends: list[Ends]
    notes: list[str]

    def side_of(self, team: int, rally: int) -> Side:
        return self.sides[0] if team == self.ends[rally].left_team else self.sides[1]


def place_teams(
    play: TimedPlay, prediction: Prediction, known: Teams, home_starts_left: bool | None = None
) -> Placement:
    """Decide the sides of every rally.

    Arguments:
        play: The scouted match.
        prediction: gar's result for its video.
        known: What holds where neither the file nor the prediction tells.
        home_starts_left: Whether the home team begins on the left or near side, if that is known.
    """
    notes: list[str] = []
    if prediction.view is None:
        notes.append("the camera's view is not known, and is taken to be from the side")
    sides = SIDES_OF_VIEW[prediction.view or "side"]
    teams = teams_before(play.match, known, notes)
    if home_starts_left is not None:
        teams = teams.model_copy(update={"first_starts_left": home_starts_left})
    placement = Placement(sides, teams, _ends_by_the_rules(play, teams, notes), notes)

    rallies_of_set = defaultdict(list)
    for index, rally in enumerate(play.match.rallies):
        rallies_of_set[rally.set_number].append(index)
    predicted = predicted_touches(prediction)
    for number, rallies in rallies_of_set.items():
        kept = _agreement(play, placement, rallies, predicted, swapped=False)
        swapped = _agreement(play, placement, rallies, predicted, swapped=True)
        is_first = rallies[0] == 0
        is_given = is_first and home_starts_left is not None
        is_open = is_first or is_deciding(number, teams.best_of)
        if not is_given and _should_swap(kept, swapped, is_open):
            _swap_from(placement, rallies[0])
            kept, swapped = swapped, kept
        elif not is_open:
            continue
        reason = _reason(kept, swapped, is_given)
        side = placement.side_of(0, rallies[0])
        notes.append(f"{teams.names[0]} (home) begins set {number} on the {side} side, {reason}")
    if len(rallies_of_set) > 1:
        notes.append("otherwise the teams change ends by the rules")
    return placement


def predicted_touches(prediction: Prediction) -> list[Moment]:
    """Return a prediction's events and serves, in order of time."""
    moments = {Moment(event.time, event.label) for event in prediction.events}
    for rally in prediction.rallies:
        if rally.serve is not None:
            moments.add(Moment(rally.serve.time, serve_label(rally.serve.side)))
    return sorted(moments)


def _ends_by_the_rules(play: TimedPlay, teams: Teams, notes: list[str]) -> list[Ends]:
    board = Scoreboard.before(teams)
    ends: list[Ends] = []
    disputed_sets = []
    set_number = board.set_number
    for rally in play.match.rallies:
        if not rally.is_rally:
            ends.append(Ends(ends[-1].left_team if ends else board.left_team))
            continue
        opens_set = rally.set_number > set_number and not board.is_set_over
        set_number = rally.set_number
        ends.append(Ends(board.begin_rally(opens_set), opens_set))
        standing = board.end_rally(server=None, winner=rally.winner)
        if rally.points is not None and rally.points != standing.points:
            disputed_sets.append(rally.set_number)
    if disputed_sets:
        cause = f"from set {disputed_sets[0]}, its score does not follow from its rallies' winners"
        notes.append(f"{cause}, so the score and the ends may be wrong")
    return ends


def _agreement(
    play: TimedPlay, placement: Placement, rallies: list[int], found: list[Moment], swapped: bool
) -> int:
    """Count the touches of these rallies that gar has found too."""
    scouted = []
    for index in rallies:
        left_team = placement.ends[index].left_team
        if swapped:
            left_team = 1 - left_team
        for touch in play.touches[index]:
            scouted.append(Moment(touch.time, touch.label(placement.sides, left_team)))
    outcomes = match_moments(scouted, found, lambda _: TOLERANCE)
    return sum(outcome.error is not None for outcome in outcomes)


def _should_swap(kept: int, swapped: int, is_open: bool) -> bool:
    if is_open:
        return swapped > kept
    return swapped >= kept + CLEAR_LEAD and swapped >= kept * CLEAR_RATIO


def _swap_from(placement: Placement, first: int) -> None:
    """Put the teams at the other ends, from the rally ``first`` on."""
    ends = placement.ends
    for index in range(first, len(ends)):
        ends[index] = ends[index]._replace(left_team=1 - ends[index].left_team)
    if first == 0:
        starts_left = not placement.teams.first_starts_left
        placement.teams = placement.teams.model_copy(update={"first_starts_left": starts_left})
    else:
        ends[first] = ends[first]._replace(swaps_ends=True)


def _reason(kept: int, swapped: int, is_given: bool) -> str:
    fit = f"gar finds {kept} touch(es) that way and {swapped} the other way"
    if is_given:
        return f"as given; {fit}"
    return f"because {fit}" if kept > swapped else f"which is a guess, because {fit}"
