"""Putting a scout's home and visiting teams on the sides of a video.

A ``.dvw`` file does not say where the teams stand. The rules give the changes of ends, and the
prediction gives what the rules leave open: the first set, and the toss before a deciding set.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from gar.core.errors import bad_input
from gar.evaluation.labelled_videos import serve_label
from gar.evaluation.matching import Moment, match_moments
from gar.review.match import Teams
from gar.timeline.results import Prediction, Side
from gar.volleyball.match.score import Scoreboard, is_deciding
from gar.volleyball.match.scout_standing import teams_before
from gar.volleyball.match.scout_touches import TOLERANCE, TimedPlay

SIDES_OF_VIEW: dict[str, tuple[Side, Side]] = {"side": ("left", "right"), "end": ("near", "far")}

HOME_FIX = (
    "Give the home team's side with --home (home= in Python): left, right, near or far. "
    "With a deciding set, give one for each set, as in left,right,left."
)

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


def place_teams(play: TimedPlay, prediction: Prediction, known: Teams) -> Placement:
    """Decide the sides of every rally by what fits gar's result, as an import does.

    ``known`` holds where neither the file nor the prediction tells.
    """
    notes: list[str] = []
    if prediction.view is None:
        notes.append("the camera's view is not known, and is taken to be from the side")
    sides = SIDES_OF_VIEW[prediction.view or "side"]
    teams = teams_before(play.match, known, notes)
    placement = Placement(sides, teams, _ends_by_the_rules(play, teams, notes), notes)

    rallies_of_set = defaultdict(list)
    for index, rally in enumerate(play.match.rallies):
        rallies_of_set[rally.set_number].append(index)
    predicted = predicted_touches(prediction)
    for number, rallies in rallies_of_set.items():
        kept = _agreement(play, placement, rallies, predicted, swapped=False)
        swapped = _agreement(play, placement, rallies, predicted, swapped=True)
        is_open = rallies[0] == 0 or is_deciding(number, teams.best_of)
        if _should_swap(kept, swapped, is_open):
            _swap_from(placement, rallies[0])
            kept, swapped = swapped, kept
        elif not is_open:
            continue
        fit = f"gar finds {kept} touch(es) that way and {swapped} the other way"
        reason = f"because {fit}" if kept > swapped else f"which is a guess, because {fit}"
        side = placement.side_of(0, rallies[0])
        notes.append(f"{teams.names[0]} (home) begins set {number} on the {side} side, {reason}")
    if len(rallies_of_set) > 1:
        notes.append("otherwise the teams change ends by the rules")
    return placement


def place_as_told(play: TimedPlay, home: Sequence[str]) -> Placement:
    """Decide the sides without any prediction, so that one can be scored against them.

    ``home`` gives the side on which the home team begins each set. The rules give those that are
    left out, except in a deciding set, where a toss decides.
    """
    sides = next((pair for pair in SIDES_OF_VIEW.values() if set(home) <= set(pair)), None)
    if sides is None:
        raise bad_input(f"home {','.join(home)}", "these are not the sides of one view", HOME_FIX)
    notes: list[str] = []
    teams = teams_before(play.match, Teams(), notes)
    placement = Placement(sides, teams, _ends_by_the_rules(play, teams, notes), notes)

    set_numbers = [rally.set_number for rally in play.match.rallies]
    for number, told in zip_longest(dict.fromkeys(set_numbers), home):
        if number is None:
            raise bad_input(play.match.path, f"it has fewer than {len(home)} sets", HOME_FIX)
        if told is None and (number == set_numbers[0] or is_deciding(number, teams.best_of)):
            cause = f"it does not say where {teams.names[0]} (home) begins set {number}"
            raise bad_input(play.match.path, cause, HOME_FIX)
        first = set_numbers.index(number)
        if told not in (None, placement.side_of(0, first)):
            _swap_from(placement, first)
        reason = "by the rules" if told is None else "as given"
        side = placement.side_of(0, first)
        notes.append(f"{teams.names[0]} (home) begins set {number} on the {side} side, {reason}")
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
