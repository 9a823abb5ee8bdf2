"""Reading and writing DataVolley's ``.dvw`` files.

A file is a list of sections such as ``[3TEAMS]``, whose lines are fields divided by semicolons and
never quoted. Each line of ``[3SCOUT]`` starts with a code. In ``a13RQ+``, the visiting team's
number 13 receives (R) a jump serve (Q) well (+). The home team is team 0, and the visitors are 1.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gar.app.match import Figure, Match, ReviewedRally, Standing, Teams
from gar.app.scoreboard import is_set_won, keep_score, team_figures
from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import iter_lines, text_encoding, write_text
from gar.core.sport import Sport
from gar.core.tables import Row, parse_number
from gar.volleyball.sport import is_point

TEAM_MARKS = "*a"
SERVE = "S"
RECEPTION = "R"
SET = "E"
ATTACK = "A"
BLOCK = "B"
DIG = "D"
FREE_BALL = "F"

# Positions in a line of [3SCOUT], counted from 0.
SET_FIELD = 8
VIDEO_NUMBER_FIELD = 11
VIDEO_TIME_FIELD = 12

_TOUCH = re.compile(r"(?P<team>[*a])(?:[0-9]+|\$\$)(?P<skill>[SREABDF]).?(?P<evaluation>.?)")
_POINT = re.compile(r"(?P<team>[*a])p(?P<home>[0-9]{1,2}):(?P<visiting>[0-9]{1,2})")
_END_OF_SET = re.compile(r"\*\*(?P<number>[0-9]{1,2})set", re.IGNORECASE)
# Setters, rotations, substitutions, time-outs, unexplained points, and remarks such as cards.
_NOT_PLAY = re.compile(r"[*a](?:[PzcT]|\$\$&)|>")
# A name is given again as this character, the number of hexadecimal digits to a letter, and then
# the digits. That copy does not depend on the file's encoding, and can hold a semicolon.
_EXACT_NAME = re.compile(r"\x0f(?:2(?P<narrow>(?:[0-9A-F]{2})+)|4(?P<wide>(?:[0-9A-F]{4})+))")
_LINE_BREAK = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")

Pair = tuple[int, int]  # a count for each team


class Touch(NamedTuple):
    team: int
    skill: str
    evaluation: str  # such as # for a winner and = for an error, or ~ if it is not given
    time: float  # the second of the video, or NaN
    line: int = 0


@dataclass
class ScoutedRally:
    """The lines from a serve, or from the point before, to a point or to the next serve."""

    set_number: int
    touches: list[Touch] = field(default_factory=list)
    winner: int | None = None
    points: Pair | None = None  # the score after it
    point_time: float = math.nan  # when the scout entered that

    @property
    def is_rally(self) -> bool:
        """False for touches that have neither a serve before them nor a point after them."""
        return self.winner is not None or any(touch.skill == SERVE for touch in self.touches)


@dataclass
class ScoutedMatch:
    """The content of a ``.dvw`` file."""

    path: Path
    names: tuple[str, str]
    sets_won: Pair
    video: str | None = None  # its path or address
    set_scores: dict[int, Pair] = field(default_factory=dict)  # the last ones, by set number
    rallies: list[ScoutedRally] = field(default_factory=list)
    ended_sets: set[int] = field(default_factory=set)
    video_numbers: set[str] = field(default_factory=set)  # of the files that its times refer to
    unread_lines: list[int] = field(default_factory=list)  # whose code is not understood


def is_dvw(path: Path) -> bool:
    return path.suffix.lower() == ".dvw"


def read_dvw(path: Path) -> ScoutedMatch:
    """Read the teams, the sets, the rallies and the touches. Players and zones are not read."""
    sections = _read_sections(path)
    if "SCOUT" not in sections or len(sections["TEAMS"]) < 2:
        cause = "it lacks the two teams under [3TEAMS], or the play under [3SCOUT]"
        raise bad_input(path, cause, "Save it from the scouting program again, as a .dvw file.")

    home, visiting = sections["TEAMS"][:2]
    code_page = sections["MATCH"][0].cell(8) if sections["MATCH"] else ""
    match = ScoutedMatch(
        path,
        names=(_name(home, code_page) or "Home", _name(visiting, code_page) or "Visitors"),
        sets_won=(_count(home.cell(2)), _count(visiting.cell(2))),
    )
    for number, row in enumerate(sections["SET"], start=1):
        if score := re.fullmatch(r"([0-9]{1,2}) *- *([0-9]{1,2})", row.cell(4)):
            match.set_scores[number] = (int(score[1]), int(score[2]))
    if sections["VIDEO"]:  # a line for each camera, such as Camera0=D:\final.mp4
        _, _, video = sections["VIDEO"][0].cells[0].partition("=")
        match.video = video.strip() or None
    _read_play(sections["SCOUT"], match)
    return match


def _read_sections(path: Path) -> dict[str, list[Row]]:
    limits.check_table(path)
    sections: dict[str, list[Row]] = defaultdict(list)
    rows: list[Row] = []
    for line, text in enumerate(map(str.strip, iter_lines(path)), start=1):
        if heading := re.fullmatch(r"\[3([A-Z-]+)\];*", text):
            if heading[1] in sections:
                cause = f"{text} is there twice, as if two matches had been joined"
                raise bad_input(path, cause, "Keep each match in a file of its own.", line)
            rows = sections[heading[1]]
        elif text:
            # A semicolon may be part of the path of a video.
            is_path = rows is sections.get("VIDEO")
            cells = [text] if is_path else [cell.strip(" \t") for cell in text.split(";")]
            rows.append(Row(path, line, cells, decimal_comma=True))
    return sections


def _name(team: Row, code_page: str) -> str:
    if exact := _EXACT_NAME.fullmatch(team.cell(6)):
        digits = bytes.fromhex(exact["narrow"] or exact["wide"])
        return digits.decode("latin-1" if exact["narrow"] else "utf-16-be", "replace").strip()
    # A few names hardly show their encoding, so the stated one is better. Older files state none.
    guessed = text_encoding(team.path)
    if not guessed.startswith("utf"):
        with suppress(LookupError, UnicodeError):
            return team.cell(1).encode(guessed).decode(f"cp{code_page}").strip()
    return team.cell(1).strip()


def _count(cell: str) -> int:
    number = parse_number(cell)
    return int(number) if number is not None and number.is_integer() else 0


def _read_play(rows: list[Row], match: ScoutedMatch) -> None:
    first_set = _count(rows[0].cell(SET_FIELD)) if rows else 1
    rallies = [ScoutedRally(max(first_set, 1))]
    for row in rows:
        code = row.cells[0]
        rally = rallies[-1]
        if touch := _TOUCH.match(code):
            if touch["skill"] == SERVE:
                rally = ScoutedRally(rally.set_number)
                rallies.append(rally)
            team = TEAM_MARKS.index(touch["team"])
            time = _video_time(row)
            rally.touches.append(Touch(team, touch["skill"], touch["evaluation"], time, row.line))
            if not math.isnan(time) and row.cell(VIDEO_NUMBER_FIELD):
                match.video_numbers.add(row.cell(VIDEO_NUMBER_FIELD))
        elif point := _POINT.match(code):
            rally.winner = TEAM_MARKS.index(point["team"])
            rally.points = (int(point["home"]), int(point["visiting"]))
            rally.point_time = _video_time(row)
            rallies.append(ScoutedRally(rally.set_number))
        elif end := _END_OF_SET.match(code):
            match.ended_sets.add(int(end["number"]))
            rallies.append(ScoutedRally(int(end["number"]) + 1))
        elif code and not _NOT_PLAY.match(code):
            match.unread_lines.append(row.line)

    match.rallies = [rally for rally in rallies if rally.touches or rally.is_rally]
    for earlier, later in pairwise(match.rallies):
        if not later.is_rally:  # Touches in a break do not begin a set.
            later.set_number = earlier.set_number


def _video_time(row: Row) -> float:
    text = row.cell(VIDEO_TIME_FIELD)
    time = math.nan if text.upper() in ("", "NA", "NULL") else parse_number(text)
    if time is None:
        cause = f"the video time '{text}' is not a number"
        raise row.error(cause, "Write whole seconds in the 13th field.")
    return time


def write_dvw(path: Path, match: Match) -> None:
    """Write the serves, touches, points and sets. The first team is the home team.

    Shirt numbers, line-ups, the date and the kind and quality of a touch are not known, and are
    marked so or left empty. The one evaluation is that of an attack that wins its rally.
    """
    header = ["FILEFORMAT: 2.0"]
    for author in ("GENERATOR", "LASTCHANGE"):
        for key in ("DAY", "IDP", "PRG", "REL", "VER", "NAM"):
            header.append(f"{author}-{key}: {'gar' if key == 'PRG' else ''}")

    sets_won = match.standings[-1].sets if match.standings else match.teams.sets_before
    teams = []
    for team, name in enumerate(match.teams.names):
        # Some readers take "[3" for the start of a section wherever it stands.
        plain = _LINE_BREAK.sub(" ", name).replace(";", ",").replace("[3", "[ 3")
        digits, encoding = (2, "latin-1") if max(name) <= "\xff" else (4, "utf-16-be")
        exact = name.encode(encoding, errors="replace").hex().upper()
        teams.append(f"{team + 1};{plain};{sets_won[team]};;;;\x0f{digits}{exact};;;")

    scores = {each.set_number: f"{each.points[0]}-{each.points[1]}" for each in match.standings}
    set_numbers = range(1, max([5, *scores]) + 1)  # five are listed, played or not
    sections = {
        "DATAVOLLEYSCOUT": header,
        "MATCH": [";;;;;;;;UTF-8;1;Z;0;", ";;;;;;;;"],  # with rally-point scoring and zones
        "TEAMS": teams,
        "MORE": [";;;;;;", ";0;0;"],  # the referees, the hall and the like
        "COMMENTS": [_comment(match)],
        "SET": [f"True;;;;{scores.get(number, '')};;" for number in set_numbers],
        "PLAYERS-H": [],
        "PLAYERS-V": [],
        "ATTACKCOMBINATION": [],
        "SETTERCALL": [],
        # For each skill, the usual evaluations that lose and that win a point.
        "WINNINGSYMBOLS": ["=~~~#~~~=~~~~~~~=/~~#~~~/~~~#~~~=~~~~~~~=~~~~~~~=~~~~~~~"],
        "RESERVE": [],
        "VIDEO": ["Camera0=" + _LINE_BREAK.sub(" ", Path(match.prediction.input).name)],
        "SCOUT": _play_lines(match),
    }
    lines = []
    for name, content in sections.items():
        lines += [f"[3{name}]", *content]
    write_text(path, "\r\n".join(lines) + "\r\n")  # DataVolley runs on Windows.


def _comment(match: Match) -> str:
    text = "Written by gar. Shirt numbers, line-ups and most evaluations are not known."
    if undecided := sum(standing.winner is None for standing in match.standings):
        text += f" The winner of {undecided} rally(s) is not known, so the score is unsure."
    actions = sum(not is_point(event.label) for event in match.events)
    if left_out := actions - len(_touches(match, range(len(match.events)))):
        text += f" {left_out} event(s) with no team or no DataVolley skill are left out."
    return text


def _touches(match: Match, indices: Iterable[int]) -> list[Touch]:
    skills = {"serve": SERVE, "pass": DIG, "set": SET, "spike": ATTACK, "block": BLOCK}
    touches = []
    for index in indices:
        event = match.events[index]
        team = match.team_of(event)
        _, _, activity = event.label.partition("_")
        if team is not None and activity in skills:
            touches.append(Touch(team, skills[activity], "~", event.time))
    return touches


def _play_lines(match: Match) -> list[str]:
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


def _rally_lines(match: Match, index: int) -> list[str]:
    rally = match.rallies[index]
    standing = match.standings[index]
    winner = standing.winner
    touches = _touches(match, match.event_indices[index])
    if rally.serve is not None and not any(touch.skill == SERVE for touch in touches):
        serve = Touch(standing.team_on(rally.serve.side), SERVE, "~", rally.serve.time)
        touches = sorted([serve, *touches], key=lambda touch: touch.time)

    codes = []
    if winner is not None:
        # DataVolley expects a code that wins a point and one that loses it. &H gives no reason.
        if touches and (touches[-1].team, touches[-1].skill) == (winner, ATTACK):
            touches[-1] = touches[-1]._replace(evaluation="#")
        else:
            codes.append(f"{TEAM_MARKS[winner]}$$&H#")
        codes.append(f"{TEAM_MARKS[1 - winner]}$$&H=")
        codes.append(f"{TEAM_MARKS[winner]}p{standing.points[0]:02}:{standing.points[1]:02}")

    number = standing.set_number
    ends_set = is_set_won(standing.points, number, match.teams.best_of)
    if index + 1 < len(match.standings):
        ends_set = match.standings[index + 1].set_number > number
    if ends_set:
        codes.append(f"**{number}set")
    return _touch_lines(touches, number) + [_line(code, number, rally.end) for code in codes]


def _touch_lines(touches: list[Touch], set_number: int) -> list[str]:
    """What the other team did before a pass can make it a reception or a free ball."""
    lines = []
    for previous, touch in zip([None, *touches], touches, strict=False):
        skill = touch.skill
        if skill == DIG and previous and previous.team != touch.team:
            skill = {SERVE: RECEPTION, ATTACK: DIG, BLOCK: DIG}.get(previous.skill, FREE_BALL)
        code = f"{TEAM_MARKS[touch.team]}$${skill}~{touch.evaluation}"  # $$ is an unknown player
        lines.append(_line(code, set_number, touch.time))
    return lines


def _line(code: str, set_number: int, time: float) -> str:
    fields = [code] + [""] * 26
    fields[SET_FIELD] = str(set_number)
    fields[VIDEO_NUMBER_FIELD] = "1"
    fields[VIDEO_TIME_FIELD] = str(round(time))
    return ";".join(fields)


class VolleyballMatchRules:
    """The ``MatchRules`` of indoor volleyball."""

    scout_file = "events.dvw"

    def keep_score(self, rallies: Sequence[ReviewedRally], teams: Teams) -> list[Standing]:
        return keep_score(rallies, teams)

    def figures(self, match: Match) -> list[Figure]:
        return [*team_figures(match, 0), *team_figures(match, 1)]

    def write_scout_file(self, path: Path, match: Match) -> None:
        write_dvw(path, match)


def rules_of(sport: Sport) -> VolleyballMatchRules | None:
    """Only volleyball has teams and a score."""
    return VolleyballMatchRules() if sport.name == "volleyball" else None
