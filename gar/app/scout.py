"""A scouted match in gar's terms, and the score of a prediction against it.

A ``.dvw`` file has teams, and does not say where they stand. The rules give the changes of ends.
What they leave open, the first set and the toss before a deciding set, comes from the prediction
in an import, and from the user in a score.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise, zip_longest
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from gar.app import datavolley as dv
from gar.app.score import (
    LabelledVideo,
    Moment,
    Scorer,
    Scores,
    match_moments,
    predicted_moments,
    tally,
)
from gar.app.sets import Set
from gar.app.teams import Pair, Teams
from gar.core.config import validate
from gar.core.errors import bad_input
from gar.core.files import list_folder
from gar.core.results import Prediction, Side
from gar.core.sport import SIDES_OF_VIEW
from gar.video.read import VIDEO_SUFFIXES
from gar.volleyball.sport import is_point

# Seconds. A scout's times are whole seconds, and are often one or two off.
TOLERANCE = 2.0
# Seconds. This is the median in scouted matches whose sets have times of their own.
SET_BEFORE_ATTACK = 1.0
# To overrule the rules, the other ends must fit so many more touches, and twice as many.
CLEAR_LEAD = 10

HOME_FIX = (
    "Give the home team's side with --home (home= in Python): left, right, near or far. "
    "With a deciding set, give one for each set, as in left,right,left."
)


class ScoutedPlay:
    """The touches that gar has labels for, and the teams' ends, by the index of their rally.

    The ends follow the rules until they are placed. ``known`` holds where the file does not tell.
    """

    def __init__(self, path: Path, view: str, known: Teams) -> None:
        self.match = dv.read_dvw(path)
        self.sides = SIDES_OF_VIEW[view]
        self.touch_notes: list[str] = []  # what is left out or estimated
        self.rallies = _rallies_in_video(self.match, self.touch_notes)
        self.touches = _timed_touches(self.match, self.rallies, self.touch_notes)
        self.notes: list[str] = []  # what was assumed of the teams and their ends
        self.teams = _teams_before(self.match, self.rallies[0], known, self.notes)
        self.left_team = [
            self._set(each.set_number).left_team(each.before) for each in self.rallies
        ]
        self.swaps_ends: set[int] = set()  # the rallies from which the ends are not the rules'

    def side_of(self, team: int, rally: int) -> Side:
        return self.sides[0] if team == self.left_team[rally] else self.sides[1]

    def moments(self, *rallies: int) -> list[Moment]:
        return [
            Moment(touch.time, f"{self.side_of(touch.team, rally)}_{dv.ACTIVITIES[touch.skill]}")
            for rally in rallies
            for touch in self.touches[rally]
        ]

    def place_to_fit(self, prediction: Prediction) -> None:
        """Decide each set's ends by how many of its touches gar has found too."""
        predicted = predicted_moments(prediction)
        sets = self._sets()
        for number, rallies in sets.items():
            counts = []
            for _ in range(2):
                outcomes = match_moments(self.moments(*rallies), predicted, lambda _: TOLERANCE)
                counts.append(tally(outcomes)["found"])
                self._swap_from(rallies[0])
            kept, swapped = counts

            is_open = rallies[0] == 0 or self._set(number).is_tossed
            if swapped >= (kept + 1 if is_open else max(kept + CLEAR_LEAD, 2 * kept)):
                self._swap_from(rallies[0])
            elif not is_open:
                continue
            fit = f"gar finds {max(counts)} touch(es) that way and {min(counts)} the other way"
            guess = "which is a guess, " if kept == swapped else ""
            self._note_side(number, rallies[0], f"{guess}because {fit}")
        if len(sets) > 1:
            self.notes.append("otherwise the teams change ends by the rules")

    def place_as_told(self, home: Sequence[str]) -> None:
        """Put the home team on these sides, set by set. The rules give the rest, bar a toss."""
        sets = self._sets()
        if len(home) > len(sets):
            raise bad_input(self.match.path, f"it has fewer than {len(home)} sets", HOME_FIX)
        for number, told in zip_longest(sets, home):
            first = sets[number][0]
            if told is None and (first == 0 or self._set(number).is_tossed):
                cause = f"it does not say where {self.teams.names[0]} (home) begins set {number}"
                raise bad_input(self.match.path, cause, HOME_FIX)
            if told not in (None, self.side_of(0, first)):
                self._swap_from(first)
            self._note_side(number, first, "by the rules" if told is None else "as given")

    def _sets(self) -> dict[int, list[int]]:
        sets: dict[int, list[int]] = {}
        for index, rally in enumerate(self.rallies):
            sets.setdefault(rally.set_number, []).append(index)
        return sets

    def _set(self, number: int) -> Set:
        return Set.of(self.teams, number)

    def _swap_from(self, rally: int) -> None:
        """Put the teams at the other ends from this rally on. Doing so twice undoes it."""
        self.left_team[rally:] = [1 - team for team in self.left_team[rally:]]
        if rally == 0:
            starts_left = not self.teams.first_starts_left
            self.teams = self.teams.model_copy(update={"first_starts_left": starts_left})
        else:
            self.swaps_ends ^= {rally}

    def _note_side(self, set_number: int, rally: int, reason: str) -> None:
        place = f"begins set {set_number} on the {self.side_of(0, rally)} side"
        self.notes.append(f"{self.teams.names[0]} (home) {place}, {reason}")


def _times(rally: dv.ScoutedRally) -> list[float]:
    times = [*(touch.time for touch in rally.touches), rally.point_time]
    return [time for time in times if not math.isnan(time)]


def _rallies_in_video(match: dv.ScoutedMatch, notes: list[str]) -> list[dv.ScoutedRally]:
    """Return the rallies of the sets that have video times. The others were not filmed."""
    if not any(rally.touches for rally in match.rallies):
        cause = "it has no touches under [3SCOUT]"
        raise bad_input(match.path, cause, "Give the file of a match that has been scouted.")
    if len(match.video_numbers) > 1:
        cause = f"its times refer to {len(match.video_numbers)} video files"
        raise bad_input(match.path, cause, "Join the videos, and synchronise it with that one.")
    timed = [rally.set_number for rally in match.rallies if _times(rally)]
    if not timed:
        fix = "Synchronise the file with the video in the scouting program."
        raise bad_input(match.path, "it has no video times", fix, match.rallies[0].line)

    rallies = [rally for rally in match.rallies if timed[0] <= rally.set_number <= timed[-1]]
    if left_out := len(match.rallies) - len(rallies):
        notes.append(f"{left_out} rally(s) are in sets that have no video times, and are left out")
    return rallies


def _timed_touches(
    match: dv.ScoutedMatch, rallies: list[dv.ScoutedRally], notes: list[str]
) -> list[list[dv.Touch]]:
    """Return each rally's touches that have a label, and note what is left out or estimated."""
    starts = {index: times[0] for index, times in enumerate(map(_times, rallies)) if times}
    timed = []
    unlabelled = []
    untimed = []
    moved = []
    for index, rally in enumerate(rallies):
        time = float(np.interp(index, list(starts), list(starts.values())))
        touches: list[dv.Touch] = []
        for touch in rally.touches:
            time = time if math.isnan(touch.time) else touch.time
            # A dig that is an error, or follows a kill, marks the player beside whom the ball fell.
            follows_kill = touches and touches[-1][1:3] == (dv.ATTACK, "#")
            is_missed = touch.skill == dv.DIG and (touch.evaluation == "=" or follows_kill)
            if touch.skill not in dv.ACTIVITIES or is_missed:
                unlabelled.append(touch.line)
                continue
            if math.isnan(touch.time):
                untimed.append(touch.line)
            touches.append(touch._replace(time=time))

        # A scout often enters the first set in one go with the serve.
        activities = [dv.ACTIVITIES[touch.skill] for touch in touches[:4]]
        if activities == ["serve", "pass", "set", "spike"]:
            serve, _, first_set, attack = touches[:4]
            if first_set.time == serve.time < attack.time - SET_BEFORE_ATTACK:
                touches[2] = first_set._replace(time=attack.time - SET_BEFORE_ATTACK)
                moved.append(first_set.line)
        timed.append(touches)

    skips = []
    for earlier, later in pairwise(rallies):
        expected = earlier.points or earlier.before
        if later.set_number != earlier.set_number:
            expected = (0, 0)
        if later.points and later.before != expected:
            skips.append(later.point_line)

    estimate = f"are put {SET_BEFORE_ATTACK:g} s before their attack"
    for lines, what in [
        (unlabelled, "block(s) or missed dig(s) are left out, as gar has no such label"),
        (untimed, "touch(es) have no video time, and take one from their neighbours"),
        (match.unread_lines, "code(s) are not understood, and are left out"),
        (moved, f"set(s) have only the time of their serve, and {estimate}"),
        (skips, "score(s) do not follow from the one before, and are taken as they are"),
    ]:
        if lines:
            listed = ", ".join(map(str, lines[:5])) + (" and others" if len(lines) > 5 else "")
            notes.append(f"{len(lines)} {what} (line {listed})")
    return timed


def _teams_before(
    match: dv.ScoutedMatch, first: dv.ScoutedRally, known: Teams, notes: list[str]
) -> Teams:
    """Return who plays, with the home team first, and how it stands at the ``first`` rally."""
    played = first.set_number - 1
    last_scores = {rally.set_number: rally.points for rally in match.rallies if rally.points}
    finals = last_scores | match.set_scores
    sets = _wins(score for number, score in finals.items() if number <= played)
    if sum(sets) != played:
        ended = [number for number in last_scores if number in match.ended_sets and number > played]
        later = _wins(last_scores[number] for number in ended)
        sets = (match.sets_won[0] - later[0], match.sets_won[1] - later[1])
    if sum(sets) != played or min(sets) < 0:
        sets = (played - played // 2, played // 2)
        notes.append(f"it does not say who won the earlier sets, taken to be {sets[0]}-{sets[1]}")

    is_reversed = match.names[0] == known.names[1] or match.names[1] == known.names[0]
    beach = match.is_beach or known.beach
    teams = {
        "names": match.names,
        "first_starts_left": known.first_starts_left != is_reversed,
        "best_of": _best_of(match, last_scores.get(3), 3 if beach else known.best_of),
        "beach": beach,
        "sets_before": sets,
        "points_before": first.before,
    }
    return validate(Teams, teams, match.path, "Correct the teams in the scouting program.")


def _wins(scores: Iterable[Pair]) -> Pair:
    margins = [home - visiting for home, visiting in scores]
    return sum(margin > 0 for margin in margins), sum(margin < 0 for margin in margins)


def _best_of(match: dv.ScoutedMatch, third: Pair | None, known: int) -> int:
    """The file does not say, but the ``third`` set of three is short, and that of five is not."""
    last_set = max(rally.set_number for rally in match.rallies)
    if last_set > 3:
        return 5
    if third is not None:
        lacking = Set.of(Teams(best_of=3), 3).lacking(third)
        if lacking < 0:  # it went on
            return 5
        if lacking == 0 and 3 in match.ended_sets and max(third) < 25:
            return 3
    return known if known >= last_set else 5


class ScoutedVideo(NamedTuple):
    """A scouted match and its video. The sides never come from the prediction that is scored."""

    play: ScoutedPlay
    path: Path

    @classmethod
    def open(cls, file: Path, video: Path | None = None, home: str | None = None) -> "ScoutedVideo":
        told = (home or "").lower().replace(",", " ").split()
        views = [view for view, sides in SIDES_OF_VIEW.items() if set(told) <= set(sides)]
        if not views:
            cause = "these are not the sides of one view"
            raise bad_input(f"home {','.join(told)}", cause, HOME_FIX)
        play = ScoutedPlay(file, views[0], Teams())
        path = video or _find_video(play.match)
        play.place_as_told(told)
        return cls(play, path)

    def view(self, asked: str) -> str:
        """Return the view to predict in. The names of the sides imply one."""
        implied = "side" if self.play.sides == SIDES_OF_VIEW["side"] else "end"
        if asked in SIDES_OF_VIEW and asked != implied:
            sides = " or ".join(SIDES_OF_VIEW[asked])
            raise bad_input("home", f"the {asked} view has no such side", f"Give {sides}.")
        return implied

    def check_labels(self, labels: Sequence[str]) -> None:
        """Refuse a model that can never give the scout's touches."""
        for label in ("left_pass", "left_set", "left_spike"):
            if label not in labels:
                cause = f"the model has no label '{label}' for its touches"
                raise bad_input(self.play.match.path, cause, "Score a volleyball model.")

    def score(self, scorer: Scorer, prediction: Prediction) -> Scores:
        """Return the scores of a table, with ``winners`` and ``assumptions`` added."""
        play = self.play
        moments = sorted(play.moments(*range(len(play.rallies))))
        video = LabelledVideo(self.path.name, self.path, moments)
        events = [event for event in prediction.events if not is_point(event.label)]
        scores = scorer.score([video], [prediction.model_copy(update={"events": events})])

        winners = {"right": 0, "wrong": 0, "unknown": 0}
        for index, rally in enumerate(play.rallies):
            if rally.winner is not None:
                found = _predicted_winner([touch.time for touch in play.touches[index]], prediction)
                verdict = "right" if found == play.side_of(rally.winner, index) else "wrong"
                winners[verdict if found else "unknown"] += 1
        late = "a scout enters a point late, so the rallies' winners are scored and not their times"
        return scores | {"winners": winners, "assumptions": [*play.notes, *play.touch_notes, late]}


def _predicted_winner(times: list[float], prediction: Prediction) -> Side | None:
    """Return the winner of the predicted rally that shares most time with these touches."""
    if not times:
        return None
    start = min(times) - TOLERANCE
    end = max(times) + TOLERANCE
    shared = [min(rally.end, end) - max(rally.start, start) for rally in prediction.rallies]
    most = max(shared, default=0)
    return prediction.rallies[shared.index(most)].winner if most > 0 else None


def _find_video(match: dv.ScoutedMatch) -> Path:
    """Return the video that the file names, or else one beside it of that name or of its own."""
    neighbours = list_folder(match.path.parent)
    if match.video is not None:
        named = match.path.parent / match.video.replace("\\", "/")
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
    cause += f", and {'several are' if namesakes else 'none is'} called {match.path.stem} beside it"
    raise bad_input(match.path, cause, "Give the video with --video (video= in Python).")
