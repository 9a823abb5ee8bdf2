"""Measuring a prediction against a scouted match, as ``gar score FILE.dvw`` does."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from gar.app.datavolley import (
    ATTACK,
    DIG,
    ERROR,
    FREE_BALL,
    RECEPTION,
    SERVE,
    SET,
    Pair,
    ScoutedMatch,
    ScoutedRally,
    ScoutedTouch,
    read_dvw,
)
from gar.app.match import Teams
from gar.app.score import LabelledVideo, Moment, Scorer, Scores, match_moments, serve_label
from gar.app.scoreboard import SET_POINTS, Scoreboard, is_deciding, is_set_won
from gar.core.config import validate
from gar.core.errors import bad_input
from gar.core.files import list_folder
from gar.core.results import TIME_DECIMALS, Prediction, Rally, Side
from gar.core.sport import SIDES
from gar.video.read import VIDEO_SUFFIXES
from gar.volleyball.sport import is_point

# A scout's rallies in gar's terms: serves, passes, sets and spikes, each with a time.


TOLERANCE = 2.0
"""Seconds. A scout's times are whole seconds, and are often one or two off."""

SET_BEFORE_ATTACK = 1.0
"""Seconds. This is the median in scouted matches whose sets have times of their own."""

LISTED_LINES = 5

SCOUT_TOUCHES_SERVE = "serve"
ACTIVITIES = {
    SERVE: SCOUT_TOUCHES_SERVE,
    RECEPTION: "pass",
    DIG: "pass",
    FREE_BALL: "pass",
    SET: "set",
    ATTACK: "spike",
}


class Touch(NamedTuple):
    """A touch by the home team, 0, or by the visiting team, 1."""

    time: float
    team: int
    activity: str
    line: int

    def label(self, sides: tuple[str, str], left_team: int) -> str:
        side = sides[0] if self.team == left_team else sides[1]
        return f"{side}_{self.activity}"


@dataclass
class TimedPlay:
    """The touches of a scouted match that gar has labels for.

    Attributes:
        match: The file's content.
        touches: Those of each of its rallies.
        notes: What was left out or estimated.
    """

    match: ScoutedMatch
    touches: list[list[Touch]]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, match: ScoutedMatch) -> "TimedPlay":
        """Raises a ``GarError`` unless the touches have times in one video."""
        _check_times(match)
        play = cls(match, [])
        scouted = [touch for rally in match.rallies for touch in rally.touches]
        unlabelled = [touch.line for touch in scouted if not _has_label(touch)]
        untimed = [touch.line for touch in scouted if _has_label(touch) and touch.time is None]
        play._note(unlabelled, "block(s) or missed dig(s) are left out, as gar has no such label")
        play._note(untimed, "touch(es) have no video time, and take that of a neighbour")
        play._note(match.unread_lines, "code(s) are not understood, and are left out")

        copied = []
        for rally in match.rallies:
            touches = _timed_touches(rally, match)
            copied += _time_first_set(touches)
            play.touches.append(touches)
        estimate = f"are put {SET_BEFORE_ATTACK:g} s before their attack"
        play._note(copied, f"set(s) have only the time of their serve, and {estimate}")
        return play

    def _note(self, lines: list[int], what: str) -> None:
        if lines:
            listed = ", ".join(str(line) for line in lines[:LISTED_LINES])
            more = " and others" if len(lines) > LISTED_LINES else ""
            self.notes.append(f"{len(lines)} {what} (line {listed}{more})")


def _check_times(match: ScoutedMatch) -> None:
    touches = [touch for rally in match.rallies for touch in rally.touches]
    if not touches:
        cause = "it has no touches under [3SCOUT]"
        raise bad_input(match.path, cause, "Give the file of a match that has been scouted.")
    if len(match.video_numbers) > 1:
        cause = f"its times refer to {len(match.video_numbers)} video files"
        raise bad_input(match.path, cause, "Join the videos, and synchronise it with that one.")


def _has_label(touch: ScoutedTouch) -> bool:
    """A dig that is an error marks the player next to whom the ball fell."""
    is_missed_dig = touch.skill == DIG and touch.evaluation == ERROR
    return touch.skill in ACTIVITIES and not is_missed_dig


def _timed_touches(rally: ScoutedRally, match: ScoutedMatch) -> list[Touch]:
    times = [touch.time for touch in rally.touches if touch.time is not None]
    if rally.touches and not times:
        cause = "this rally has no video times"
        fix = "Synchronise the file with the video in the scouting program."
        raise bad_input(match.path, cause, fix, rally.touches[0].line)

    touches = []
    time = times[0] if times else 0.0
    for touch in rally.touches:
        if touch.time is not None:
            time = touch.time
        if _has_label(touch):
            touches.append(Touch(time, touch.team, ACTIVITIES[touch.skill], touch.line))
    return touches


def _time_first_set(touches: list[Touch]) -> list[int]:
    """Move a set that was entered in one go with the serve, and return its line if there is one."""
    activities = [touch.activity for touch in touches[:4]]
    if activities != [SCOUT_TOUCHES_SERVE, "pass", "set", "spike"]:
        return []
    serve, _, first_set, attack = touches[:4]
    estimate = attack.time - SET_BEFORE_ATTACK
    if first_set.time != serve.time or estimate <= serve.time:
        return []
    touches[2] = first_set._replace(time=estimate)
    return [first_set.line]


# Who plays a scouted match, over how many sets, and how it stands at the file's first rally.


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


# Putting a scout's home and visiting teams on the sides of a video.
#
# A ``.dvw`` file does not say where the teams stand. The rules give the changes of ends, and the
# prediction gives what the rules leave open: the first set, and the toss before a deciding set.


SIDES_OF_VIEW: dict[str, tuple[Side, Side]] = {"side": ("left", "right"), "end": ("near", "far")}

HOME_FIX = (
    "Give the home team's side with --home (home= in Python): left, right, near or far. "
    "With a deciding set, give one for each set, as in left,right,left."
)

CLEAR_LEAD = 10
CLEAR_RATIO = 2
"""To overrule the rules, the other ends must fit so many more touches, and so many times more."""


class Ends(NamedTuple):
    """Where the teams stand in one rally, and what the scoreboard must be told to agree."""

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


# Finer times for a scout's touches, which keep the scout's order.


SHORTEST_GAP = 0.2
"""Seconds. Touches that share a second are put so far apart, where there is room."""


def refine_times(
    scouted: Sequence[Moment], predicted: Sequence[Moment], duration: float
) -> tuple[list[float], int]:
    """Return a rising time in the video for each scouted touch, and how many are the model's.

    Arguments:
        scouted: In the order of play.
        predicted: In order of time.
        duration: The video's.
    """
    anchors = _same_touches(scouted, predicted)
    times: list[float] = []
    earliest = 0.0
    for index in [*anchors, len(scouted)]:
        latest = anchors.get(index, duration)
        rough = [moment.time for moment in scouted[len(times) : index]]
        times += _spread(rough, earliest, latest)
        if index in anchors:
            times.append(latest)
        earliest = latest
    return times, len(anchors)


def _same_touches(scouted: Sequence[Moment], predicted: Sequence[Moment]) -> dict[int, float]:
    """Pair as many touches as both orders allow, and return the model's time by the scout's index.

    Among such pairings, this one has the least total distance.
    """
    predicted_times = [moment.time for moment in predicted]
    pairs = []
    for index, (time, label) in enumerate(scouted):
        first = bisect_left(predicted_times, time - TOLERANCE)
        last = bisect_right(predicted_times, time + TOLERANCE)
        pairs += [(index, found.time) for found in predicted[first:last] if found.label == label]

    # For each pair, the best chain that ends with it: its length, its negated distance, and the
    # position of the pair before.
    empty = (0, 0.0, -1)
    chains: list[tuple[int, float, int]] = []
    for index, time in pairs:
        best = empty
        for position, (length, nearness, _) in enumerate(chains):
            earlier_index, earlier_time = pairs[position]
            if earlier_index < index and earlier_time < time:
                best = max(best, (length, nearness, position))
        length, nearness, before = best
        chains.append((length + 1, nearness - abs(time - scouted[index].time), before))

    chosen = []
    position = max(range(len(chains)), key=chains.__getitem__, default=-1)
    while position >= 0:
        chosen.append(pairs[position])
        _, _, position = chains[position]
    return dict(reversed(chosen))


def _spread(rough: list[float], earliest: float, latest: float) -> list[float]:
    """Move the times as far as is needed for them to rise between two others."""
    gap = min(SHORTEST_GAP, (latest - earliest) / (len(rough) + 1))
    times = []
    previous = earliest
    for index, time in enumerate(rough):
        room_for_the_rest = gap * (len(rough) - index)
        previous = min(max(time, previous + gap), latest - room_for_the_rest)
        times.append(round(previous, TIME_DECIMALS))
    return times


POINTS_NOTE = "a scout enters a point late, so the rallies' winners are scored and not their times"


@dataclass(frozen=True)
class ScoutedVideo:
    """A scouted match and its video.

    Attributes:
        play: The scout's touches.
        path: The video.
        placement: The teams' sides, which never come from the prediction that is scored.
    """

    play: TimedPlay
    path: Path
    placement: Placement

    @classmethod
    def open(cls, file: Path, video: Path | None = None, home: str | None = None) -> "ScoutedVideo":
        play = TimedPlay.of(read_dvw(file))
        path = video or _find_video(play.match)
        sides = (home or "").lower().replace(",", " ").split()
        return cls(play, path, place_as_told(play, sides))

    def view(self, asked: str) -> str:
        """Return the view to predict in. The names of the sides imply one."""
        implied = "side" if self.placement.sides == SIDES else "end"
        if asked in SIDES_OF_VIEW and asked != implied:
            sides = " or ".join(SIDES_OF_VIEW[asked])
            raise bad_input("home", f"the {asked} view has no such side", f"Give {sides}.")
        return implied

    def check_labels(self, labels: Sequence[str]) -> None:
        """Refuse a model that can never give the scout's touches."""
        for activity in ACTIVITIES.values():
            label = f"{SIDES[0]}_{activity}"
            if activity != SCOUT_TOUCHES_SERVE and label not in labels:
                cause = f"the model has no label '{label}' for its touches"
                raise bad_input(self.play.match.path, cause, "Score a volleyball model.")

    def score(self, scorer: Scorer, prediction: Prediction) -> Scores:
        """Return the scores of a table, with ``winners`` and ``assumptions`` added."""
        placement = self.placement
        moments = []
        for touches, ends in zip(self.play.touches, placement.ends, strict=True):
            for touch in touches:
                moments.append(Moment(touch.time, touch.label(placement.sides, ends.left_team)))
        video = LabelledVideo(self.path.name, self.path, sorted(moments))

        events = [event for event in prediction.events if not is_point(event.label)]
        scores = scorer.score([video], [prediction.model_copy(update={"events": events})])
        scores["winners"] = self._winners(placement, prediction)
        scores["assumptions"] = [*placement.notes, *self.play.notes, POINTS_NOTE]
        return scores

    def _winners(self, placement: Placement, prediction: Prediction) -> dict[str, int]:
        """Compare each scouted winner with that of the rally of gar's that shares most time."""
        counts = {"right": 0, "wrong": 0, "unknown": 0}
        for index, rally in enumerate(self.play.match.rallies):
            if rally.winner is None:
                continue
            found = _same_rally([touch.time for touch in self.play.touches[index]], prediction)
            if found is None or found.winner is None:
                counts["unknown"] += 1
            elif found.winner == placement.side_of(rally.winner, index):
                counts["right"] += 1
            else:
                counts["wrong"] += 1
        return counts


def _same_rally(times: list[float], prediction: Prediction) -> Rally | None:
    if not times:
        return None
    start = min(times) - TOLERANCE
    end = max(times) + TOLERANCE
    shared = [min(rally.end, end) - max(rally.start, start) for rally in prediction.rallies]
    most = max(shared, default=0)
    return prediction.rallies[shared.index(most)] if most > 0 else None


def _find_video(match: ScoutedMatch) -> Path:
    """Return the video that the file names, or else one beside it of that name or of its own."""
    folder = match.path.parent
    neighbours = list_folder(folder)
    if match.video is not None:
        named = folder / match.video.replace("\\", "/")
        with suppress(OSError):  # An address on the web can be too long for a path.
            if named.exists():
                return named
        for path in neighbours:
            if path.name.casefold() == PureWindowsPath(match.video).name.casefold():
                return path

    videos = [path for path in neighbours if path.suffix.lower() in VIDEO_SUFFIXES]
    namesakes = [path for path in videos if path.stem.casefold() == match.path.stem.casefold()]
    if len(namesakes) == 1:
        return namesakes[0]
    cause = "it names no video" if match.video is None else f"its video {match.video} is not here"
    count = "several are" if namesakes else "none is"
    cause += f", and {count} called {match.path.stem} beside it"
    raise bad_input(match.path, cause, "Give the video with --video (video= in Python).")
