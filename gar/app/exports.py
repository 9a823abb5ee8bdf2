"""Results in the formats that other tools import: CSV, WebVTT and Sportscode XML.

Labels, teams and file names come from users, so each writer keeps them from being read as markup.
"""

import html
import re
from pathlib import Path
from xml.etree import ElementTree

from gar.app.match import Match
from gar.core.files import write_text
from gar.core.results import Event
from gar.core.tables import write_csv

CSV_COLUMNS = ("video", "time", "label", "start", "end", "confidence", "team", "rally")
RALLY_COLUMNS = ("video", "start", "end", "serve_time", "serve_side", "winner", "rally")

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
SPORTSCODE_SCORE_GROUPS = ("set", "serving_team", "winning_team")
BALL_COLUMNS = ("time", "x", "y")
XML_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>'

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
    write_csv(path, (*CSV_COLUMNS, "original"), rows)


def write_rallies_csv(path: Path, match: Match) -> None:
    """Write a row for each rally, with the score after it. What is not known is left empty."""
    video = Path(match.prediction.input).name
    rows = []
    for index, rally in enumerate(match.rallies):
        serve_time = rally.serve.time if rally.serve else None
        serve_side = rally.serve.side if rally.serve else None
        row = [video, rally.start, rally.end, serve_time, serve_side, rally.winner, index + 1]
        score = _score_cells(match, index)
        rows.append([*row, *(score.get(column) for column in SCORE_COLUMNS), match.prediction.name])
    write_csv(path, (*RALLY_COLUMNS, *SCORE_COLUMNS, "original"), rows)


def write_ball_csv(path: Path, match: Match) -> None:
    """Write the ball's centre, in fractions of the image, at each frame in which it is followed."""
    write_csv(path, BALL_COLUMNS, match.prediction.ball)


def write_webvtt(path: Path, match: Match) -> None:
    """Write subtitles that show each event's label from its start to its end."""
    blocks = ["WEBVTT\n"]
    for number, event in enumerate(match.events, start=1):
        start = _timestamp(event.start)
        end = _timestamp(event.end)
        text = html.escape(_printable(event.label), quote=False)
        blocks.append(f"{number}\n{start} --> {end}\n{text}\n")
    write_text(path, "\n".join(blocks))


def write_sportscode(path: Path, match: Match) -> None:
    """Write a Sportscode XML timeline, with an instance for each event and its label as code.

    Teams and rallies are the instances' labels. So the instances are the events and nothing else.
    """
    root = ElementTree.Element("file")
    instances = ElementTree.SubElement(root, "ALL_INSTANCES")
    for number, event in enumerate(match.events, start=1):
        instance = ElementTree.SubElement(instances, "instance")
        ElementTree.SubElement(instance, "ID").text = str(number)
        ElementTree.SubElement(instance, "start").text = str(event.start)
        ElementTree.SubElement(instance, "end").text = str(event.end)
        ElementTree.SubElement(instance, "code").text = _printable(event.label)
        for group, text in _sportscode_labels(match, event).items():
            label = ElementTree.SubElement(instance, "label")
            ElementTree.SubElement(label, "group").text = group
            ElementTree.SubElement(label, "text").text = _printable(text)

    ElementTree.indent(root)
    document = ElementTree.tostring(root, encoding="unicode")
    write_text(path, f"{XML_DECLARATION}\n{document}\n")


def _sportscode_labels(match: Match, event: Event) -> dict[str, str]:
    """Return what is known of an event's team and rally, by the names of the CSV columns."""
    labels: dict[str, object] = {"team": match.team_name(event)}
    rally = match.rally_at(event.time)
    if rally is not None:
        labels["rally"] = rally + 1
        score = _score_cells(match, rally)
        labels |= {group: score.get(group) for group in SPORTSCODE_SCORE_GROUPS}
    return {group: str(value) for group, value in labels.items() if value is not None}


def _score_cells(match: Match, rally: int) -> dict[str, object]:
    """Return a rally's cells under ``SCORE_COLUMNS``. A sport that keeps no score has none."""
    if not match.standings:
        return {}
    standing = match.standings[rally]
    names = match.teams.names
    return {
        "serving_team": None if standing.server is None else names[standing.server],
        "winning_team": None if standing.winner is None else names[standing.winner],
        "set": standing.set_number,
        "first_team": names[0],
        "second_team": names[1],
        "first_points": standing.points[0],
        "second_points": standing.points[1],
        "score_is_sure": "yes" if standing.is_sure else "no",
    }


def _printable(text: str) -> str:
    return UNPRINTABLE.sub(" ", text)


def _timestamp(time: float) -> str:
    """Format a time in seconds as WebVTT does."""
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}.{milliseconds:03}"
