"""Reading a DataVolley file as it stands: teams and not sides, and times in whole seconds."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gar.core import limits
from gar.core.cells import parse_number
from gar.core.errors import bad_input
from gar.core.files import iter_lines, text_encoding
from gar.volleyball.match import dvw_format as dvw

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

    Example:
        >>> ScoutedTouch(team=1, skill="R", evaluation="+", time=410, line=112).time
        410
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

    Example:
        >>> ScoutedRally(set_number=1, winner=0, points=(1, 0)).is_rally  # a penalty
        True
    """

    set_number: int
    touches: list[ScoutedTouch] = field(default_factory=list)
    winner: int | None = None
    points: Pair | None = None
    point_time: float | None = None

    @property
    def is_rally(self) -> bool:
        """False for touches that have neither a serve before them nor a point after them."""
        return self.winner is not None or any(touch.skill == dvw.SERVE for touch in self.touches)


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

    Example:
        >>> from gar.volleyball.match.dvw_writing import write_dvw
        >>> from gar.volleyball.match.examples import example_match
        >>> path = getfixture("tmp_path") / "match.dvw"
        >>> write_dvw(path, example_match(rallies=3))
        >>> [rally.points for rally in read_dvw(path).rallies]
        [(0, 1), (1, 1), (1, 2)]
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
    return path.suffix.lower() == dvw.SUFFIX


def read_dvw(path: Path) -> ScoutedMatch:
    """Read the teams, the sets, the rallies and the touches. Players and zones are not read."""
    sections = _read_sections(path)
    teams = sections.get("TEAMS", [])
    if "SCOUT" not in sections or len(teams) < len(dvw.TEAM_MARKS):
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
        stated = "cp" + sections["MATCH"][0].field(dvw.CODE_PAGE_FIELD)
        with suppress(LookupError, UnicodeError):
            return line._replace(text=line.text.encode(guessed).decode(stated))
    return line


def _name(team: _Line) -> str:
    exact = dvw.decode_exactly(team.field(dvw.EXACT_NAME_FIELD))
    return (exact or team.field(dvw.NAME_FIELD)).strip()


def _sets_won(team: _Line) -> int:
    return team.whole_number(dvw.SETS_WON_FIELD, default=0)


def _set_scores(lines: list[_Line]) -> dict[int, Pair]:
    scores = {}
    for number, line in enumerate(lines, start=1):
        score = _SCORE.fullmatch(line.field(dvw.FINAL_SCORE_FIELD))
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
    first_set = lines[0].whole_number(dvw.SET_FIELD, default=1) if lines else 1
    rallies = [ScoutedRally(max(first_set, 1))]
    for line in lines:
        code = line.field(0)
        set_number = rallies[-1].set_number
        if touch := _TOUCH.match(code):
            if touch["skill"] == dvw.SERVE:
                rallies.append(ScoutedRally(set_number))
            rallies[-1].touches.append(_touch(touch, line, match))
        elif point := _POINT.match(code):
            rallies[-1].winner = dvw.TEAM_MARKS.index(point["team"])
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
    video_number = line.field(dvw.VIDEO_NUMBER_FIELD)
    if time is not None and video_number:
        match.video_numbers.add(video_number)
    team = dvw.TEAM_MARKS.index(code["team"])
    return ScoutedTouch(team, code["skill"], code["evaluation"], time, line.number)


def _video_time(line: _Line, path: Path) -> float | None:
    text = line.field(dvw.VIDEO_TIME_FIELD)
    if text.upper() in ("", "NA", "NULL"):
        return None
    time = parse_number(text)
    if time is None:
        cause = f"the video time '{text}' is not a number"
        raise bad_input(path, cause, "Write whole seconds in the 13th field.", line.number)
    return time
