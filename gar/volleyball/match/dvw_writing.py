"""Writing a match as a DataVolley file. The first team is the home team.

Shirt numbers, line-ups, the date and the kind and quality of a touch are not known, and are marked
so or left empty. The one evaluation is that of an attack that wins its rally.
"""

import re
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from gar.core.files import write_text
from gar.review.match import Match, Standing
from gar.volleyball.match import dvw_format as dvw
from gar.volleyball.match.score import is_set_won
from gar.volleyball.rules import is_point

SKILLS = {
    "serve": dvw.SERVE,
    "pass": dvw.DIG,
    "set": dvw.SET,
    "spike": dvw.ATTACK,
    "block": dvw.BLOCK,
}
"""By a label's activity. What came before a pass can make it a reception or a free ball."""

HEADER_KEYS = ("DAY", "IDP", "PRG", "REL", "VER", "NAM")

MATCH_LINES = (";;;;;;;;UTF-8;1;Z;0;", ";;;;;;;;")
"""The encoding, rally-point scoring and zones. The date and the league are empty."""

MORE_LINES = (";;;;;;", ";0;0;")
"""The referees, the hall and the like."""

WINNING_SYMBOLS = "=~~~#~~~=~~~~~~~=/~~#~~~/~~~#~~~=~~~~~~~=~~~~~~~=~~~~~~~"
"""For each skill, the evaluations that lose and that win a point. These are the usual ones."""

LISTED_SETS = 5
"""``[3SET]`` has a line for so many sets, played or not."""

UNEXPLAINED = "&H"
"""In place of a skill, this says that a team won or lost the point in a way that is not given."""

LINE_END = "\r\n"
"""DataVolley runs on Windows."""

_BREAKS_A_LINE = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")


class _Touch(NamedTuple):
    time: float
    team: int
    skill: str


class _Line(NamedTuple):
    code: str
    set_number: int
    time: float


def write_dvw(path: Path, match: Match) -> None:
    """Write the serves, touches, points and sets, with video times to the nearest second."""
    sections = {
        "DATAVOLLEYSCOUT": _header_lines(),
        "MATCH": MATCH_LINES,
        "TEAMS": _team_lines(match),
        "MORE": MORE_LINES,
        "COMMENTS": [_comment(match)],
        "SET": _set_lines(match),
        "PLAYERS-H": [],
        "PLAYERS-V": [],
        "ATTACKCOMBINATION": [],
        "SETTERCALL": [],
        "WINNINGSYMBOLS": [WINNING_SYMBOLS],
        "RESERVE": [],
        "VIDEO": ["Camera0=" + _BREAKS_A_LINE.sub(" ", Path(match.prediction.input).name)],
        "SCOUT": [_scout_line(line) for line in _play(match)],
    }
    lines = []
    for name, content in sections.items():
        lines += [f"[3{name}]", *content]
    write_text(path, LINE_END.join(lines) + LINE_END)


def _header_lines() -> list[str]:
    lines = ["FILEFORMAT: 2.0"]
    for author in ("GENERATOR", "LASTCHANGE"):
        for key in HEADER_KEYS:
            value = "gar" if key == "PRG" else ""
            lines.append(f"{author}-{key}: {value}")
    return lines


def _team_lines(match: Match) -> list[str]:
    sets = match.standings[-1].sets if match.standings else match.teams.sets_before
    lines = []
    for team, name in enumerate(match.teams.names):
        # Some readers take "[3" for the start of a section wherever it stands.
        plain = _BREAKS_A_LINE.sub(" ", name).replace(";", ",").replace("[3", "[ 3")
        lines.append(f"{team + 1};{plain};{sets[team]};;;;{dvw.encode_exactly(name)};;;")
    return lines


def _comment(match: Match) -> str:
    sentences = ["Written by gar. Shirt numbers, line-ups and most evaluations are not known."]
    undecided = sum(standing.winner is None for standing in match.standings)
    if undecided:
        sentences.append(
            f"The winner of {undecided} rally(s) is not known, so the score is unsure."
        )
    actions = sum(not is_point(event.label) for event in match.events)
    left_out = actions - len(_touches(match, range(len(match.events))))
    if left_out:
        sentences.append(f"{left_out} event(s) with no team or no DataVolley skill are left out.")
    return " ".join(sentences)


def _set_lines(match: Match) -> list[str]:
    last_of_set = {standing.set_number: standing for standing in match.standings}
    lines = []
    for number in range(1, max([LISTED_SETS, *last_of_set]) + 1):
        score = ""
        if number in last_of_set:
            home, visiting = last_of_set[number].points
            score = f"{home}-{visiting}"
        lines.append(f"True;;;;{score};;")
    return lines


def _scout_line(line: _Line) -> str:
    fields = [""] * dvw.SCOUT_FIELDS
    fields[0] = line.code
    fields[dvw.SET_FIELD] = str(line.set_number)
    fields[dvw.VIDEO_NUMBER_FIELD] = "1"
    fields[dvw.VIDEO_TIME_FIELD] = str(round(line.time))
    return ";".join(fields)


def _play(match: Match) -> list[_Line]:
    """Return the lines of every rally, with the touches outside rallies where they fall."""
    in_rallies = {index for indices in match.event_indices for index in indices}
    strays = _touches(match, [at for at in range(len(match.events)) if at not in in_rallies])

    lines = []
    set_number = sum(match.teams.sets_before) + 1
    for index, standing in enumerate(match.standings):
        set_number = standing.set_number
        start = match.rallies[index].start
        lines += _touch_lines([touch for touch in strays if touch.time < start], set_number)
        strays = [touch for touch in strays if touch.time >= start]
        lines += _rally_lines(match, index)
    return lines + _touch_lines(strays, set_number)


def _touches(match: Match, indices: Iterable[int]) -> list[_Touch]:
    touches = []
    for index in indices:
        event = match.events[index]
        team = match.team_of(event)
        _, _, activity = event.label.partition("_")
        if team is not None and activity in SKILLS:
            touches.append(_Touch(event.time, team, SKILLS[activity]))
    return touches


def _rally_lines(match: Match, index: int) -> list[_Line]:
    rally = match.rallies[index]
    standing = match.standings[index]
    touches = _touches(match, match.event_indices[index])
    has_serve_event = any(touch.skill == dvw.SERVE for touch in touches)
    if rally.serve is not None and not has_serve_event:
        serve = _Touch(rally.serve.time, standing.team_on(rally.serve.side), dvw.SERVE)
        touches = sorted([serve, *touches], key=attrgetter("time"))

    ends_in_attack = bool(touches) and touches[-1].skill == dvw.ATTACK
    is_kill = ends_in_attack and touches[-1].team == standing.winner
    lines = _touch_lines(touches, standing.set_number, is_kill)
    for code in _point_codes(standing, is_kill):
        lines.append(_Line(code, standing.set_number, rally.end))
    if _ends_set(match, index):
        lines.append(_Line(f"**{standing.set_number}set", standing.set_number, rally.end))
    return lines


def _touch_lines(touches: list[_Touch], set_number: int, is_kill: bool = False) -> list[_Line]:
    lines = []
    previous = None
    for touch in touches:
        skill = _kind_of_pass(touch, previous) if touch.skill == dvw.DIG else touch.skill
        evaluation = dvw.WINNING if is_kill and touch is touches[-1] else dvw.NOT_GIVEN
        code = _player_code(touch.team, skill + dvw.NOT_GIVEN + evaluation)
        lines.append(_Line(code, set_number, touch.time))
        previous = touch
    return lines


def _kind_of_pass(touch: _Touch, previous: _Touch | None) -> str:
    if previous is None or previous.team == touch.team:
        return dvw.DIG
    if previous.skill == dvw.SERVE:
        return dvw.RECEPTION
    return dvw.DIG if previous.skill in (dvw.ATTACK, dvw.BLOCK) else dvw.FREE_BALL


def _point_codes(standing: Standing, is_kill: bool) -> list[str]:
    """Return the codes of a point. DataVolley expects one that wins it and one that loses it."""
    if standing.winner is None:
        return []
    codes = []
    if not is_kill:
        codes.append(_player_code(standing.winner, UNEXPLAINED + dvw.WINNING))
    codes.append(_player_code(1 - standing.winner, UNEXPLAINED + dvw.ERROR))
    home, visiting = standing.points
    codes.append(f"{dvw.TEAM_MARKS[standing.winner]}p{home:02}:{visiting:02}")
    return codes


def _player_code(team: int, action: str) -> str:
    return dvw.TEAM_MARKS[team] + dvw.UNKNOWN_PLAYER + action


def _ends_set(match: Match, index: int) -> bool:
    standings = match.standings
    standing = standings[index]
    if index + 1 < len(standings):
        return standings[index + 1].set_number > standing.set_number
    return is_set_won(standing.points, standing.set_number, match.teams.best_of)
