"""Reading DataVolley's ``.dvw`` files.

A file is a list of sections such as ``[3TEAMS]``, whose lines are fields divided by semicolons and
never quoted. Each line of ``[3SCOUT]`` starts with a code. In ``a13RQ+``, the visiting team's
number 13 receives (R) a jump serve (Q) well (+). The home team is team 0, and the visitors are 1.
"""

import io
import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gar.app.teams import Pair, with_point
from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import read_text, text_encoding
from gar.core.tables import Row, parse_number

TEAM_MARKS = "*a"
SERVE = "S"
RECEPTION = "R"
SET = "E"
ATTACK = "A"
BLOCK = "B"
DIG = "D"
FREE_BALL = "F"

ACTIVITIES = {
    SERVE: "serve",
    RECEPTION: "pass",
    DIG: "pass",
    FREE_BALL: "pass",
    SET: "set",
    ATTACK: "spike",
}

# Positions in a line of [3SCOUT], counted from 0.
SET_FIELD = 8
VIDEO_NUMBER_FIELD = 11
VIDEO_TIME_FIELD = 12

_TOUCH = re.compile(r"(?P<team>[*a])(?P<shirt>-?[0-9]+|\$\$)(?P<skill>[SREABDF])(?P<rest>.{0,2})")
_POINT = re.compile(r"(?P<team>[*a])p(?P<home>[0-9]{2}|[0-9](?=:)):?(?P<visiting>[0-9]{1,2})")
_END_OF_SET = re.compile(r"\*\*(?P<number>[0-9]{1,2})set", re.IGNORECASE)
# Setters, rotations, substitutions, time-outs, unexplained points, and remarks such as cards.
_NOT_PLAY = re.compile(r"[*a](?:[PzcT]|\$\$&)|>")
# A name is given again as this character, the number of hexadecimal digits to a letter, and then
# the digits. That copy does not depend on the file's encoding, and can hold a semicolon.
_EXACT_NAME = re.compile(r"\x0f(?:2(?P<narrow>(?:[0-9A-F]{2})+)|4(?P<wide>(?:[0-9A-F]{4})+))")


class Touch(NamedTuple):
    team: int
    skill: str
    evaluation: str  # its grade, such as # for a winner and = for an error, or ~ if it has none
    time: float  # the second of the video, or NaN
    line: int = 0
    shirt: int | None = None


@dataclass
class ScoutedRally:
    """The lines from a serve, or from the point before, to a point or to the next serve."""

    set_number: int
    before: Pair = (0, 0)  # the score
    touches: list[Touch] = field(default_factory=list)
    winner: int | None = None
    points: Pair | None = None  # the score after it
    point_time: float = math.nan  # when the scout entered that
    point_line: int = 0

    @property
    def serve(self) -> Touch | None:
        return next((touch for touch in self.touches if touch.skill == SERVE), None)

    @property
    def is_rally(self) -> bool:
        """False for touches that have neither a serve before them nor a point after them."""
        return self.winner is not None or self.serve is not None

    @property
    def line(self) -> int:
        return self.touches[0].line if self.touches else self.point_line


@dataclass
class ScoutedMatch:
    """The content of a ``.dvw`` file."""

    path: Path
    encoding: str
    lines: list[str]  # as they are in the file, with their ends
    sections: dict[str, list[Row]]
    names: tuple[str, str]
    sets_won: Pair
    is_beach: bool
    video: str | None = None  # its path or address
    players: dict[tuple[int, int], str] = field(default_factory=dict)  # by team and shirt
    set_scores: dict[int, Pair] = field(default_factory=dict)  # the last ones, by set number
    rallies: list[ScoutedRally] = field(default_factory=list)
    ended_sets: set[int] = field(default_factory=set)
    video_numbers: set[str] = field(default_factory=set)  # of the files that its times refer to
    unread_lines: list[int] = field(default_factory=list)  # whose code is not understood

    @cached_property
    def touch_at(self) -> dict[int, Touch]:
        """Each touch by its line."""
        return {touch.line: touch for rally in self.rallies for touch in rally.touches}

    def player(self, touch: Touch) -> str | None:
        """Return the shirt number and the name of whoever made a touch."""
        if touch.shirt is None:
            return None
        return f"{touch.shirt} {self.players.get((touch.team, touch.shirt), '')}".strip()


def is_dvw(path: Path) -> bool:
    return path.suffix.lower() == ".dvw"


def read_dvw(path: Path) -> ScoutedMatch:
    """Read the teams, the players, the sets, the rallies and the touches. Zones are not read."""
    read_text(path, limits.SCOUT_BYTES)  # which refuses what is not text
    encoding = text_encoding(path)
    return parse_dvw(path.read_bytes().decode(encoding), encoding, path)


@lru_cache(2)
def parse_dvw(text: str, encoding: str, path: Path) -> ScoutedMatch:
    lines = io.StringIO(text, newline="").readlines()
    sections = _sections(lines, path)
    if "SCOUT" not in sections or len(sections["TEAMS"]) < 2:
        cause = "it lacks the two teams under [3TEAMS], or the play under [3SCOUT]"
        raise bad_input(path, cause, "Save it from the scouting program again, as a .dvw file.")
    about = sections["MATCH"][0] if sections["MATCH"] else Row(path, 0, [], True)

    def name(row: Row, plain: int, exact: int) -> str:
        return _name(row.cell(plain), row.cell(exact), encoding, code_page=about.cell(8))

    home, visiting = sections["TEAMS"][:2]
    names = (name(home, 1, 6) or "Home", name(visiting, 1, 6) or "Visitors")
    sets_won = (_count(home.cell(2)), _count(visiting.cell(2)))
    is_beach = about.cell(9) == "2"
    match = ScoutedMatch(path, encoding, lines, sections, names, sets_won, is_beach)
    for team, section in enumerate(["PLAYERS-H", "PLAYERS-V"]):
        for row in sections[section]:
            shirt = _count(row.cell(1))
            surname = name(row, 9, 17)
            first_name = name(row, 10, 18)
            match.players[team, shirt] = f"{first_name} {surname}".strip()
    for number, row in enumerate(sections["SET"], start=1):
        if score := re.fullmatch(r"([0-9]{1,2}) *- *([0-9]{1,2})", row.cell(4)):
            match.set_scores[number] = (int(score[1]), int(score[2]))
    if sections["VIDEO"]:  # a line for each camera, such as Camera0=D:\final.mp4
        _, _, video = sections["VIDEO"][0].cells[0].partition("=")
        match.video = video.strip() or None
    _read_play(sections["SCOUT"], match)
    return match


def _sections(lines: list[str], path: Path) -> dict[str, list[Row]]:
    sections: dict[str, list[Row]] = defaultdict(list)
    rows: list[Row] = []
    for number, line in enumerate(lines, start=1):
        text = line.strip("\ufeff\x1a").strip()  # Windows tools may begin and end a file with those
        if heading := re.fullmatch(r"\[3([A-Z-]+)\];*", text):
            begins_match = heading[1] in ("DATAVOLLEYSCOUT", "TEAMS")
            if begins_match and heading[1] in sections and "SCOUT" in sections:
                cause = f"{text} is there twice, as if two matches had been joined"
                raise bad_input(path, cause, "Keep each match in a file of its own.", number)
            rows = sections[heading[1]]
        elif text:
            # A semicolon may be part of the path of a video.
            is_path = rows is sections.get("VIDEO")
            cells = [text] if is_path else [cell.strip(" \t") for cell in text.split(";")]
            rows.append(Row(path, number, cells, decimal_comma=True))
    return sections


def _name(plain: str, exact: str, encoding: str, code_page: str) -> str:
    """Decode a name by itself, since programs write UTF-8 into files that state a code page."""
    digits = _EXACT_NAME.fullmatch(exact)
    if digits and digits["wide"]:
        return bytes.fromhex(digits["wide"]).decode("utf-16-be", "replace").strip()
    stored = bytes.fromhex(digits["narrow"]) if digits else plain.encode(encoding)
    with suppress(UnicodeError):
        return stored.decode("utf-8").strip()
    with suppress(LookupError, UnicodeError):  # Older files state no code page.
        if digits or encoding != "utf_16":
            return stored.decode("latin-1" if digits else f"cp{code_page}").strip()
    return plain.strip()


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
                # Some programs mark a new set only in this field.
                is_new_set = rally.set_number + 1 == _count(row.cell(SET_FIELD))
                before = (0, 0) if is_new_set else rally.before
                rally = ScoutedRally(rally.set_number + is_new_set, before)
                rallies.append(rally)
            team = TEAM_MARKS.index(touch["team"])
            time = _video_time(row)
            shirt = int(touch["shirt"]) if touch["shirt"].isdigit() else None
            grade = touch["rest"][1:]
            if touch["rest"][:1] in tuple("#+!-/="):  # the kind of touch is left out
                grade = touch["rest"][0]
            rally.touches.append(Touch(team, touch["skill"], grade, time, row.line, shirt))
            if not math.isnan(time) and row.cell(VIDEO_NUMBER_FIELD):
                match.video_numbers.add(row.cell(VIDEO_NUMBER_FIELD))
        elif point := _POINT.match(code):
            rally.winner = TEAM_MARKS.index(point["team"])
            rally.points = (int(point["home"]), int(point["visiting"]))
            rally.before = with_point(rally.points, rally.winner, -(rally.points[rally.winner] > 0))
            rally.point_time = _video_time(row)
            rally.point_line = row.line
            rallies.append(ScoutedRally(rally.set_number, rally.points))
        elif end := _END_OF_SET.match(code):
            match.ended_sets.add(int(end["number"]))
            rallies.append(ScoutedRally(max(int(end["number"]) + 1, rally.set_number)))
        elif code and not _NOT_PLAY.match(code):
            match.unread_lines.append(row.line)

    match.rallies = [rally for rally in rallies if rally.touches or rally.is_rally]
    for earlier, later in pairwise(match.rallies):
        if not later.is_rally:  # Touches in a break do not begin a set.
            later.set_number, later.before = earlier.set_number, earlier.before


def _video_time(row: Row) -> float:
    text = row.cell(VIDEO_TIME_FIELD)
    time = math.nan if text.upper() in ("", "NA", "NULL") else parse_number(text)
    if time is None:
        cause = f"the video time '{text}' is not a number"
        raise row.error(cause, "Write whole seconds in the 13th field.")
    return time
