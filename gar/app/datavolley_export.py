"""Writing a match as a ``.dvw`` file: a new one, or the scout's own with gar's times.

openvolley's readers end a rally at its point. So every rally that is written has one, unless it is
the last, and a rally that gives no point is left out.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gar.app import datavolley as dv
from gar.app.match import Match, Scouting
from gar.core.files import atomic_write
from gar.volleyball.sport import is_point

SKILLS = {"serve": dv.SERVE, "pass": dv.DIG, "set": dv.SET, "spike": dv.ATTACK, "block": dv.BLOCK}
_LINE_BREAK = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")


class Play(NamedTuple):
    """A line of ``[3SCOUT]``. One of the scout's has its number, and None for what stays."""

    code: str | None
    time: float | None
    set_number: int
    rally: int | None
    line: int = 0


def write_dvw(path: Path, match: Match) -> None:
    """Write the serves, touches, points and sets. The first team is the home team."""
    if match.scouting is None:
        content = "".join(f"{line}\r\n" for line in _new_lines(match)).encode("utf-8", "replace")
    else:
        text = "".join(_scouts_lines(match, match.scouting))
        content = text.encode(match.scouting.file.encoding, "replace")
    with atomic_write(path) as partial:
        partial.write_bytes(content)


def _new_lines(match: Match) -> Iterator[str]:
    """Shirt numbers, line-ups, the date and the kind of a touch are not known, and left empty."""
    header = ["FILEFORMAT: 2.0"]
    for author in ("GENERATOR", "LASTCHANGE"):
        for key in ("DAY", "IDP", "PRG", "REL", "VER", "NAM"):
            header.append(f"{author}-{key}: {'gar' if key == 'PRG' else ''}")

    sets_won = match.standings[-1].sets if match.standings else match.teams.sets_before
    teams = []
    for team, name in enumerate(match.teams.names):
        plain, exact = _name_cells(name)
        teams.append(f"{team + 1};{plain};{sets_won[team]};;;;{exact};;;")

    finals = dict(enumerate(match.teams.set_scores, start=1))
    finals |= {standing.set_number: standing.points for standing in match.sets}
    scores = {number: f"{home}-{visiting}" for number, (home, visiting) in finals.items()}
    set_numbers = range(1, max([5, *scores]) + 1)  # five are listed, played or not

    # openvolley's reader in R numbers the sets by counting their ends.
    plays = [_line(f"**{number}set", number, 0) for number in range(1, match.teams.first_set)]
    plays += [_line(play.code, play.set_number, play.time) for play in _plays(match)]
    scoring = 2 if match.teams.beach else 1  # both are with rally points
    sections = {
        "DATAVOLLEYSCOUT": header,
        "MATCH": [f";;;;;;;;UTF-8;{scoring};Z;0;", ";;;;;;;;"],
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
        "SCOUT": plays,
    }
    for name, content in sections.items():
        yield from [f"[3{name}]", *content]


def _name_cells(name: str) -> tuple[str, str]:
    # Some readers take "[3" for the start of a section wherever it stands.
    plain = _LINE_BREAK.sub(" ", name).replace(";", ",").replace("[3", "[ 3")
    digits, encoding = (2, "latin-1") if name.isascii() else (4, "utf-16-be")
    return plain, f"\x0f{digits}{name.encode(encoding, 'replace').hex().upper()}"


def _comment(match: Match) -> str:
    text = "Written by gar. Shirt numbers, line-ups and most evaluations are not known."
    if unsure := [str(standing.set_number) for standing in match.sets if not standing.is_sure]:
        text += f" The score is unsure in set {', '.join(unsure)}."
    if undecided := sum(standing.winner is None for standing in match.standings):
        text += f" The winner of {undecided} rally(s) is not known."
    if extra := sum(standing.scorer is None for standing in match.standings[:-1]):
        text += f" Of those, {extra} give no point and are left out."
    actions = sum(not is_point(event.label) for event in match.events)
    if left_out := actions - len(_touches(match, range(len(match.events)))):
        text += f" {left_out} event(s) with no team or no DataVolley skill are left out."
    return text


def _with_new_header(match: Match, file: dv.ScoutedMatch) -> dict[int, str]:
    """Return the file's lines by number, with the corrected names and final scores."""
    lines = dict(enumerate(file.lines, start=1))
    for team, name in enumerate(match.teams.names):
        number = file.sections["TEAMS"][team].line
        plain, exact = _name_cells(name)
        if name != file.names[team]:
            lines[number] = _with_cell(lines[number], 6, exact)
            if plain.encode(file.encoding, "ignore").decode(file.encoding) == plain:
                lines[number] = _with_cell(lines[number], 1, plain)
    for standing in match.sets:
        if not standing.is_sure and standing.set_number in file.set_scores:
            number = file.sections["SET"][standing.set_number - 1].line
            lines[number] = _with_cell(lines[number], 4, "{}-{}".format(*standing.points))
    return lines


def _scouts_lines(match: Match, scouting: Scouting) -> Iterator[str]:
    """Keep every line of the scout's file but those that the analyst has deleted."""
    file = scouting.file
    lines = _with_new_header(match, file)
    plays = list(_plays(match))
    added = defaultdict(list)  # by the number of the line that they follow
    last = file.sections["SCOUT"][0].line - 1
    rally = None
    for play in plays:
        if play.rally is not None and play.rally != rally:
            rally = play.rally
            following = next((each for at, each in scouting.rallies.items() if at >= rally), None)
            if following and following.set_number == play.set_number:
                last = following.line - 1
        if not play.line:
            added[last].append(_line(play.code, play.set_number, play.time))
            continue
        last = play.line
        if play.code is not None:
            lines[last] = _with_cell(lines[last], 0, play.code)
        if play.time is not None:
            lines[last] = _with_cell(lines[last], dv.VIDEO_TIME_FIELD, str(round(play.time)))

    deleted = set(scouting.rough_times)
    for gone in scouting.removed:
        deleted.update(range(gone.line, (gone.point_line or gone.touches[-1].line) + 1))
    deleted -= {play.line for play in plays}
    newline = file.lines[0].removeprefix(file.lines[0].rstrip("\r\n"))
    for number, line in lines.items():
        if number not in deleted:
            yield line.rstrip("\r\n\x1a") + newline if added[number] else line
        yield from (each + newline for each in added[number])


def _with_cell(line: str, column: int, text: str) -> str:
    content = line.rstrip("\r\n")
    cells = content.split(";")
    cells += [""] * (column + 1 - len(cells))
    cells[column] = text
    return ";".join(cells) + line.removeprefix(content)


def _line(code: str | None, set_number: int, time: float | None) -> str:
    fields = [code or ""] + [""] * 26
    fields[dv.SET_FIELD] = str(set_number)
    fields[dv.VIDEO_NUMBER_FIELD] = "1"
    fields[dv.VIDEO_TIME_FIELD] = str(round(time or 0))
    return ";".join(fields)


def _plays(match: Match) -> Iterator[Play]:
    """Yield the lines of every rally, with the touches outside rallies where they fall."""
    in_rallies = {index for indices in match.event_indices for index in indices}
    strays = _touches(match, [at for at in range(len(match.events)) if at not in in_rallies])
    number = match.teams.first_set
    for index, standing in enumerate(match.standings):
        number = standing.set_number
        start = match.rallies[index].start
        yield from _touch_plays(match, [touch for touch in strays if touch.time < start], number)
        strays = [touch for touch in strays if touch.time >= start]
        yield from _rally_plays(match, index)
    yield from _touch_plays(match, strays, number)


def _touches(match: Match, indices: Iterable[int]) -> list[dv.Touch]:
    """Return these events as touches. One that the scout has too has the scout's line."""
    touches = []
    for index in indices:
        event = match.events[index]
        team = match.event_teams[index]
        _, _, activity = event.label.partition("_")
        if team is not None and activity in SKILLS:
            scouted = match.scouting.touches.get(index) if match.scouting else None
            line = scouted.line if scouted else 0
            touches.append(dv.Touch(team, SKILLS[activity], "~", event.time, line))
    return touches


def _rally_plays(match: Match, index: int) -> Iterator[Play]:
    rally = match.rallies[index]
    standing = match.standings[index]
    number = standing.set_number
    scorer = standing.scorer
    later = match.standings[index + 1 : index + 2]
    told = match.scouting.rallies.get(index) if match.scouting else None

    touches = _touches(match, match.event_indices[index])
    if rally.serve is not None and not any(touch.skill == dv.SERVE for touch in touches):
        line = told.serve.line if told and told.serve else 0
        serve = dv.Touch(standing.team_on(rally.serve.side), dv.SERVE, "~", rally.serve.time, line)
        touches = sorted([serve, *touches], key=lambda touch: touch.time)
    if scorer is None and told is None and later:
        touches = [touch for touch in touches if touch.line]

    ending = []
    if scorer is not None:
        home, visiting = standing.points
        point = f"{dv.TEAM_MARKS[scorer]}p{home:02}:{visiting:02}"
        if told and told.point_line:
            is_same = (scorer, standing.points) == (told.winner, told.points)
            ending = [Play(None if is_same else point, None, number, index, told.point_line)]
        else:
            # DataVolley expects a code that wins a point and one that loses it. &H gives no reason.
            codes = [f"{dv.TEAM_MARKS[scorer]}$$&H#", f"{dv.TEAM_MARKS[1 - scorer]}$$&H=", point]
            if touches and (touches[-1].team, touches[-1].skill) == (standing.winner, dv.ATTACK):
                touches[-1] = touches[-1]._replace(evaluation="#")
                del codes[0]
            ending = [Play(code, rally.end, number, index) for code in codes]
    yield from _touch_plays(match, touches, number, index)
    yield from ending

    sets_before = match.standings[index - 1].sets if index else match.teams.sets_before
    ends_set = later[0].set_number > number if later else standing.sets != sets_before
    if ends_set and match.scouting is None:
        yield Play(f"**{number}set", rally.end, number, index)


def _touch_plays(
    match: Match, touches: list[dv.Touch], set_number: int, rally: int | None = None
) -> Iterator[Play]:
    for previous, touch in zip([None, *touches], touches, strict=False):
        # What the other team did before a pass can make it a reception or a free ball.
        skill = touch.skill
        if skill == dv.DIG and previous and previous.team != touch.team:
            after = {dv.SERVE: dv.RECEPTION, dv.ATTACK: dv.DIG, dv.BLOCK: dv.DIG}
            skill = after.get(previous.skill, dv.FREE_BALL)

        shirt = "$$"  # an unknown player
        is_same = is_rough = False
        if touch.line and match.scouting:
            scouted = match.scouting.file.touch_at[touch.line]
            if scouted.team == touch.team and scouted.shirt is not None:
                shirt = f"{scouted.shirt:02}"
            is_same = (scouted.team, SKILLS[dv.ACTIVITIES[scouted.skill]]) == touch[:2]
            is_rough = touch.time == match.scouting.rough_times.get(touch.line)
        code = None if is_same else f"{dv.TEAM_MARKS[touch.team]}{shirt}{skill}~{touch.evaluation}"
        yield Play(code, None if is_rough else touch.time, set_number, rally, touch.line)
