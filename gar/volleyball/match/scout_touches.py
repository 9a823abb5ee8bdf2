"""A scout's rallies in gar's terms: serves, passes, sets and spikes, each with a time."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gar.core.errors import bad_input
from gar.volleyball.match import dvw_format as dvw
from gar.volleyball.match.dvw_reading import ScoutedMatch, ScoutedRally, ScoutedTouch

TOLERANCE = 2.0
"""Seconds. A scout's times are whole seconds, and are often one or two off."""

SET_BEFORE_ATTACK = 1.0
"""Seconds. This is the median in scouted matches whose sets have times of their own."""

LISTED_LINES = 5

SERVE = "serve"
ACTIVITIES = {
    dvw.SERVE: SERVE,
    dvw.RECEPTION: "pass",
    dvw.DIG: "pass",
    dvw.FREE_BALL: "pass",
    dvw.SET: "set",
    dvw.ATTACK: "spike",
}


class Touch(NamedTuple):
    """A touch by the home team, 0, or by the visiting team, 1.

    Example:
        >>> Touch(time=410, team=1, activity="pass", line=112).label(("near", "far"), left_team=0)
        'far_pass'
    """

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

    Example:
        >>> from pathlib import Path
        >>> attack = ScoutedTouch(0, "A", "#", time=7, line=1)
        >>> rally = ScoutedRally(1, [attack, ScoutedTouch(1, "B", "=", time=7, line=2)])
        >>> match = ScoutedMatch(Path("final.dvw"), ("Lions", "Owls"), (0, 0), {}, None, [rally])
        >>> TimedPlay.of(match).touches
        [[Touch(time=7, team=0, activity='spike', line=1)]]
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
    is_missed_dig = touch.skill == dvw.DIG and touch.evaluation == dvw.ERROR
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
    if activities != [SERVE, "pass", "set", "spike"]:
        return []
    serve, _, first_set, attack = touches[:4]
    estimate = attack.time - SET_BEFORE_ATTACK
    if first_set.time != serve.time or estimate <= serve.time:
        return []
    touches[2] = first_set._replace(time=estimate)
    return [first_set.line]
