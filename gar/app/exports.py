"""Results in the formats that other tools import: CSV, WebVTT and Sportscode XML.

Labels, teams and file names come from users, so each writer keeps them from being read as markup.
"""

import html
import re
from pathlib import Path
from xml.etree import ElementTree

from gar.app.match import Match
from gar.core.files import write_text
from gar.core.results import Prediction
from gar.core.tables import write_csv

# The points have a column each, because a spreadsheet takes 12-10 for a date.
SCORE_COLUMNS = (
    "serving_team",
    "winning_team",
    "set",
    "first_team",
    "second_team",
    "first_points",
    "second_points",
    "score_is_sure",
)

# Control characters, surrogates and non-characters. XML forbids most of them, and a line break
# could end a WebVTT cue.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def write_events_csv(path: Path, match: Match) -> None:
    """Write a row for each event. The first three columns are those that ``gar train`` reads."""
    video = Path(match.prediction.input).name
    rows = []
    for event in match.events:
        rally = match.rally_at(event.time)
        number = None if rally is None else rally + 1
        row = [video, event.time, event.label, event.start, event.end, event.confidence]
        rows.append([*row, match.team_name(event), number, match.prediction.name])
    columns = ("video", "time", "label", "start", "end", "confidence", "team", "rally", "original")
    write_csv(path, columns, rows)


def write_rallies_csv(path: Path, match: Match) -> None:
    """Write a row for each rally, with the score after it. What is not known is left empty."""
    video = Path(match.prediction.input).name
    rows = []
    for index, rally in enumerate(match.rallies):
        serve = (rally.serve.time, rally.serve.side) if rally.serve else (None, None)
        row = [video, rally.start, rally.end, *serve, match.winning_side(index), index + 1]
        doubt = match.standings[index].doubt if match.standings else None
        rows.append([*row, *_score(match, index).values(), match.prediction.name, doubt])
    columns = ("video", "start", "end", "serve_time", "serve_side", "winner", "rally")
    write_csv(path, (*columns, *SCORE_COLUMNS, "original", "doubt"), rows)


def write_ball_csv(path: Path, prediction: Prediction) -> None:
    write_csv(path, ("time", "x", "y"), prediction.ball)


def write_webvtt(path: Path, match: Match) -> None:
    """Write subtitles that show each event's label from its start to its end."""
    blocks = ["WEBVTT\n"]
    for number, event in enumerate(match.events, start=1):
        text = html.escape(UNPRINTABLE.sub(" ", event.label), quote=False)
        blocks.append(f"{number}\n{_timestamp(event.start)} --> {_timestamp(event.end)}\n{text}\n")
    write_text(path, "\n".join(blocks))


def write_sportscode(path: Path, match: Match) -> None:
    """Write a Sportscode XML timeline, with an instance for each event and its label as code.

    Teams and rallies are the instances' labels. So the instances are the events and nothing else.
    """

    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = UNPRINTABLE.sub(" ", str(value))

    root = ElementTree.Element("file")
    instances = ElementTree.SubElement(root, "ALL_INSTANCES")
    for number, event in enumerate(match.events, start=1):
        instance = ElementTree.SubElement(instances, "instance")
        add(instance, ID=number, start=event.start, end=event.end, code=event.label)
        labels: dict[str, object] = {"team": match.team_name(event)}
        rally = match.rally_at(event.time)
        if rally is not None:
            score = _score(match, rally)
            labels["rally"] = rally + 1
            labels |= {group: score[group] for group in ("set", "serving_team", "winning_team")}
        for group, text in labels.items():
            if text is not None:
                add(ElementTree.SubElement(instance, "label"), group=group, text=text)

    ElementTree.indent(root)
    document = ElementTree.tostring(root, encoding="unicode")
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n')


def _score(match: Match, rally: int) -> dict[str, object]:
    """Return a rally's cells under ``SCORE_COLUMNS``. They are None in a sport without a score."""
    if not match.standings:
        return dict.fromkeys(SCORE_COLUMNS)
    standing = match.standings[rally]
    names = match.teams.names
    server = None if standing.server is None else names[standing.server]
    winner = None if standing.winner is None else names[standing.winner]
    is_sure = "yes" if standing.is_sure else "no"
    cells = (server, winner, standing.set_number, *names, *standing.points, is_sure)
    return dict(zip(SCORE_COLUMNS, cells, strict=True))


def _timestamp(time: float) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}.{milliseconds:03}"
