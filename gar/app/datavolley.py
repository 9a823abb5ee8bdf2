"""A volleyball match as the review sees it."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from gar.app.match import Figure, Match, ReviewedRally, Standing, Teams
from gar.app.scoreboard import is_set_won, keep_score, team_figures
from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import iter_lines, text_encoding, write_text
from gar.core.sport import Sport
from gar.core.tables import parse_number
from gar.volleyball.sport import is_point

# What the reader and the writer of DataVolley's ``.dvw`` files both know.
#
# A file is a list of sections such as ``[3TEAMS]``, whose lines are fields divided by semicolons
# and
# never quoted. Each line of ``[3SCOUT]`` starts with a code. In ``a13RQ+``, the visiting team's
# number 13 receives (R) a jump serve (Q) well (+).


SUFFIX = ".dvw"

TEAM_MARKS = ("*", "a")
"""A code starts with one of these. The home team is team 0, and the visiting team is team 1."""

UNKNOWN_PLAYER = "$$"

SERVE = "S"
RECEPTION = "R"
SET = "E"
ATTACK = "A"
BLOCK = "B"
DIG = "D"
FREE_BALL = "F"

WINNING = "#"
ERROR = "="
NOT_GIVEN = "~"

# Positions in a line of [3SCOUT], counted from 0. The line-ups come after these.
SET_FIELD = 8
VIDEO_NUMBER_FIELD = 11
VIDEO_TIME_FIELD = 12
SCOUT_FIELDS = 27

# Positions in a line of [3TEAMS].
NAME_FIELD = 1
SETS_WON_FIELD = 2
EXACT_NAME_FIELD = 6

CODE_PAGE_FIELD = 8
"""Its position in the first line of ``[3MATCH]``. Older files have 1 there, which names none."""

FINAL_SCORE_FIELD = 4
"""Its position in a line of ``[3SET]``."""

# A name is given again as this character, the number of hexadecimal digits to a letter, and then
# the digits. That copy does not depend on the file's encoding, and can hold a semicolon.
_EXACT_MARK = "\x0f"
_EXACT_TEXT = re.compile(_EXACT_MARK + r"(?:2((?:[0-9A-F]{2})+)|4((?:[0-9A-F]{4})+))")
_LAST_LATIN_1_LETTER = "\xff"


def encode_exactly(text: str) -> str:
    r"""Return the field that holds a name's exact copy."""
    if all(letter <= _LAST_LATIN_1_LETTER for letter in text):
        return _EXACT_MARK + "2" + text.encode("latin-1").hex().upper()
    return _EXACT_MARK + "4" + text.encode("utf-16-be", errors="replace").hex().upper()


def decode_exactly(field: str) -> str | None:
    """Return the name of which ``field`` is the exact copy, or None if it is no such copy."""
    found = _EXACT_TEXT.fullmatch(field)
    if found is None:
        return None
    narrow, wide = found.groups()
    if narrow:
        return bytes.fromhex(narrow).decode("latin-1")
    return bytes.fromhex(wide).decode("utf-16-be", errors="replace")


# Reading a DataVolley file as it stands: teams and not sides, and times in whole seconds.


UNNAMED_TEAMS = ("Home", "Visitors")

_SECTION = re.compile(r"\[3([A-Z-]+)\];*")
_TOUCH = re.compile(r"(?P<team>[*a])(?:[0-9]+|\$\$)(?P<skill>[SREABDF]).?(?P<evaluation>.?)")
_POINT = re.compile(r"(?P<team>[*a])p(?P<home>[0-9]{1,2}):(?P<visiting>[0-9]{1,2})")
_END_OF_SET = re.compile(r"\*\*(?P<number>[0-9]{1,2})set", re.IGNORECASE)
_SCORE = re.compile(r"([0-9]{1,2}) *- *([0-9]{1,2})")

# Setters, rotations, substitutions, time-outs, unexplained points, and remarks such as cards.
_NOT_PLAY = re.compile(r"[*a](?:[PzcT]|\$\$&)|>")

Pair = tuple[int, int]
"""A count for the home team and one for the visiting team."""


class ScoutedTouch(NamedTuple):
    """One touch of the ball.

    Attributes:
        team: 0 for the home team, and 1 for the visiting team.
        skill: Its letter in the code.
        evaluation: Its sign in the code.
        time: The second of the video, if the file gives it.
        line: The file's line.
    """

    team: int
    skill: str
    evaluation: str
    time: float | None
    line: int


@dataclass
class ScoutedRally:
    """The lines from a serve, or from the point before, to a point or to the next serve.

    Attributes:
        set_number: Its set, counted from 1.
        touches: In the order of play.
        winner: The team that gets the point, if the file gives one.
        points: The score after that point.
        point_time: The second at which the scout entered it.
    """

    set_number: int
    touches: list[ScoutedTouch] = field(default_factory=list)
    winner: int | None = None
    points: Pair | None = None
    point_time: float | None = None

    @property
    def is_rally(self) -> bool:
        """False for touches that have neither a serve before them nor a point after them."""
        return self.winner is not None or any(touch.skill == SERVE for touch in self.touches)


@dataclass
class ScoutedMatch:
    """The content of a ``.dvw`` file.

    Attributes:
        path: The file.
        names: The home team's and the visiting team's.
        sets_won: By each team, in the whole match.
        set_scores: The last score of each set that has one, by the set's number.
        video: The path or the address of the video that the file names, if it names one.
        rallies: In the order of play.
        ended_sets: The numbers of the sets whose end is marked.
        video_numbers: Those of the video files that the touches' times refer to.
        unread_lines: The lines of play whose code is not understood.
    """

    path: Path
    names: tuple[str, str]
    sets_won: Pair
    set_scores: dict[int, Pair]
    video: str | None
    rallies: list[ScoutedRally] = field(default_factory=list)
    ended_sets: set[int] = field(default_factory=set)
    video_numbers: set[str] = field(default_factory=set)
    unread_lines: list[int] = field(default_factory=list)


class _Line(NamedTuple):
    number: int
    text: str

    def field(self, position: int) -> str:
        fields = self.text.split(";")
        return fields[position].strip(" \t") if position < len(fields) else ""

    def whole_number(self, position: int, default: int) -> int:
        number = parse_number(self.field(position))
        return int(number) if number is not None and number.is_integer() else default


def is_dvw(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def read_dvw(path: Path) -> ScoutedMatch:
    """Read the teams, the sets, the rallies and the touches. Players and zones are not read."""
    sections = _read_sections(path)
    teams = sections.get("TEAMS", [])
    if "SCOUT" not in sections or len(teams) < len(TEAM_MARKS):
        cause = "it lacks the two teams under [3TEAMS], or the play under [3SCOUT]"
        raise bad_input(path, cause, "Save it from the scouting program again, as a .dvw file.")

    home, visiting = (_in_stated_code_page(team, sections, path) for team in teams[:2])
    match = ScoutedMatch(
        path=path,
        names=(_name(home) or UNNAMED_TEAMS[0], _name(visiting) or UNNAMED_TEAMS[1]),
        sets_won=(_sets_won(home), _sets_won(visiting)),
        set_scores=_set_scores(sections.get("SET", [])),
        video=_video(sections.get("VIDEO", [])),
    )
    _read_play(sections["SCOUT"], match)
    return match


def _read_sections(path: Path) -> dict[str, list[_Line]]:
    sections: dict[str, list[_Line]] = {}
    lines: list[_Line] = []
    limits.check_table(path)
    for number, raw in enumerate(iter_lines(path), start=1):
        text = raw.strip()
        heading = _SECTION.fullmatch(text)
        if heading and heading[1] in sections:
            cause = f"{text} is there twice, as if two matches had been joined"
            raise bad_input(path, cause, "Keep each match in a file of its own.", number)
        if heading:
            lines = sections.setdefault(heading[1], [])
        elif text:
            lines.append(_Line(number, text))
    return sections


def _in_stated_code_page(line: _Line, sections: dict[str, list[_Line]], path: Path) -> _Line:
    """Decode a line again if the file states a code page, since a few names hardly show which."""
    guessed = text_encoding(path)
    if sections.get("MATCH") and not guessed.startswith("utf"):
        stated = "cp" + sections["MATCH"][0].field(CODE_PAGE_FIELD)
        with suppress(LookupError, UnicodeError):
            return line._replace(text=line.text.encode(guessed).decode(stated))
    return line


def _name(team: _Line) -> str:
    exact = decode_exactly(team.field(EXACT_NAME_FIELD))
    return (exact or team.field(NAME_FIELD)).strip()


def _sets_won(team: _Line) -> int:
    return team.whole_number(SETS_WON_FIELD, default=0)


def _set_scores(lines: list[_Line]) -> dict[int, Pair]:
    scores = {}
    for number, line in enumerate(lines, start=1):
        score = _SCORE.fullmatch(line.field(FINAL_SCORE_FIELD))
        if score:
            scores[number] = (int(score[1]), int(score[2]))
    return scores


def _video(lines: list[_Line]) -> str | None:
    """Return the first camera's file, from a line such as ``Camera0=D:\\final.mp4``."""
    if not lines:
        return None
    _, _, video = lines[0].text.partition("=")
    return video.strip() or None


def _read_play(lines: list[_Line], match: ScoutedMatch) -> None:
    first_set = lines[0].whole_number(SET_FIELD, default=1) if lines else 1
    rallies = [ScoutedRally(max(first_set, 1))]
    for line in lines:
        code = line.field(0)
        set_number = rallies[-1].set_number
        if touch := _TOUCH.match(code):
            if touch["skill"] == SERVE:
                rallies.append(ScoutedRally(set_number))
            rallies[-1].touches.append(_touch(touch, line, match))
        elif point := _POINT.match(code):
            rallies[-1].winner = TEAM_MARKS.index(point["team"])
            rallies[-1].points = (int(point["home"]), int(point["visiting"]))
            rallies[-1].point_time = _video_time(line, match.path)
            rallies.append(ScoutedRally(set_number))
        elif end := _END_OF_SET.match(code):
            match.ended_sets.add(int(end["number"]))
            rallies.append(ScoutedRally(int(end["number"]) + 1))
        elif code and not _NOT_PLAY.match(code):
            match.unread_lines.append(line.number)
    match.rallies = [rally for rally in rallies if rally.touches or rally.is_rally]
    for earlier, later in pairwise(match.rallies):
        if not later.is_rally:  # Touches in a break do not begin a set.
            later.set_number = earlier.set_number


def _touch(code: re.Match[str], line: _Line, match: ScoutedMatch) -> ScoutedTouch:
    time = _video_time(line, match.path)
    video_number = line.field(VIDEO_NUMBER_FIELD)
    if time is not None and video_number:
        match.video_numbers.add(video_number)
    team = TEAM_MARKS.index(code["team"])
    return ScoutedTouch(team, code["skill"], code["evaluation"], time, line.number)


def _video_time(line: _Line, path: Path) -> float | None:
    text = line.field(VIDEO_TIME_FIELD)
    if text.upper() in ("", "NA", "NULL"):
        return None
    time = parse_number(text)
    if time is None:
        cause = f"the video time '{text}' is not a number"
        raise bad_input(path, cause, "Write whole seconds in the 13th field.", line.number)
    return time


# Writing a match as a DataVolley file. The first team is the home team.
#
# Shirt numbers, line-ups, the date and the kind and quality of a touch are not known, and are
# marked
# so or left empty. The one evaluation is that of an attack that wins its rally.


SKILLS = {
    "serve": SERVE,
    "pass": DIG,
    "set": SET,
    "spike": ATTACK,
    "block": BLOCK,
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


class _DvwWritingLine(NamedTuple):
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
        lines.append(f"{team + 1};{plain};{sets[team]};;;;{encode_exactly(name)};;;")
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


def _scout_line(line: _DvwWritingLine) -> str:
    fields = [""] * SCOUT_FIELDS
    fields[0] = line.code
    fields[SET_FIELD] = str(line.set_number)
    fields[VIDEO_NUMBER_FIELD] = "1"
    fields[VIDEO_TIME_FIELD] = str(round(line.time))
    return ";".join(fields)


def _play(match: Match) -> list[_DvwWritingLine]:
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


def _rally_lines(match: Match, index: int) -> list[_DvwWritingLine]:
    rally = match.rallies[index]
    standing = match.standings[index]
    touches = _touches(match, match.event_indices[index])
    has_serve_event = any(touch.skill == SERVE for touch in touches)
    if rally.serve is not None and not has_serve_event:
        serve = _Touch(rally.serve.time, standing.team_on(rally.serve.side), SERVE)
        touches = sorted([serve, *touches], key=attrgetter("time"))

    ends_in_attack = bool(touches) and touches[-1].skill == ATTACK
    is_kill = ends_in_attack and touches[-1].team == standing.winner
    lines = _touch_lines(touches, standing.set_number, is_kill)
    for code in _point_codes(standing, is_kill):
        lines.append(_DvwWritingLine(code, standing.set_number, rally.end))
    if _ends_set(match, index):
        lines.append(_DvwWritingLine(f"**{standing.set_number}set", standing.set_number, rally.end))
    return lines


def _touch_lines(
    touches: list[_Touch], set_number: int, is_kill: bool = False
) -> list[_DvwWritingLine]:
    lines = []
    previous = None
    for touch in touches:
        skill = _kind_of_pass(touch, previous) if touch.skill == DIG else touch.skill
        evaluation = WINNING if is_kill and touch is touches[-1] else NOT_GIVEN
        code = _player_code(touch.team, skill + NOT_GIVEN + evaluation)
        lines.append(_DvwWritingLine(code, set_number, touch.time))
        previous = touch
    return lines


def _kind_of_pass(touch: _Touch, previous: _Touch | None) -> str:
    if previous is None or previous.team == touch.team:
        return DIG
    if previous.skill == SERVE:
        return RECEPTION
    return DIG if previous.skill in (ATTACK, BLOCK) else FREE_BALL


def _point_codes(standing: Standing, is_kill: bool) -> list[str]:
    """Return the codes of a point. DataVolley expects one that wins it and one that loses it."""
    if standing.winner is None:
        return []
    codes = []
    if not is_kill:
        codes.append(_player_code(standing.winner, UNEXPLAINED + WINNING))
    codes.append(_player_code(1 - standing.winner, UNEXPLAINED + ERROR))
    home, visiting = standing.points
    codes.append(f"{TEAM_MARKS[standing.winner]}p{home:02}:{visiting:02}")
    return codes


def _player_code(team: int, action: str) -> str:
    return TEAM_MARKS[team] + UNKNOWN_PLAYER + action


def _ends_set(match: Match, index: int) -> bool:
    standings = match.standings
    standing = standings[index]
    if index + 1 < len(standings):
        return standings[index + 1].set_number > standing.set_number
    return is_set_won(standing.points, standing.set_number, match.teams.best_of)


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
