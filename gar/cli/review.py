"""``gar review``, ``stats`` and ``adapt``: correcting a match, and making use of that."""

import re
import webbrowser
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.output import listing, score_line, show, warning_lines, working
from gar.core.errors import GarError, bad_input
from gar.core.progress import notice


def review(
    folder: Annotated[Path, Argument(help="A results folder of gar predict.")],
    table: Annotated[
        Path | None,
        Option("--import", help="Take this CSV or .dvw as the corrected events, and exit."),
    ] = None,
    sets: Annotated[
        str | None,
        Option(help="Fit the score to the sets' final scores, such as 25-20,18-25, and exit."),
    ] = None,
    best_of: Annotated[
        int | None, Option(help="Set the match to 1, 3 or 5 sets, and exit.")
    ] = None,
    beach: Annotated[
        bool | None, Option("--beach/--indoor", help="Score it by these rules, and exit.")
    ] = None,
    render: Annotated[
        bool, Option("--render", help="Write the annotated video and the outputs, and exit.")
    ] = False,
    port: Annotated[int, Option(min=0, max=65535, help="Default: any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Correct a match in your browser, or import corrections."""
    told = {
        "set_scores": _set_scores(sets),
        "best_of": best_of or (3 if beach else None),
        "beach": beach,
    }
    teams = {key: value for key, value in told.items() if value is not None}
    if table is not None or teams or render:
        with working():
            result = gar.apply_corrections(
                folder, table, teams=teams, render=render, overwrite=overwrite
            )
        summary = "Events: {events}. Changes: {changed}. Rallies: {rallies}.".format(**result)
        score = [f"Sets: {score_line(result['sets'])}"] if result["sets"] else []
        lines = [summary, *score, *listing(result["doubts"]), f"Open {result['report']}"]
        show(result, as_json, lines)
        return

    with working():
        from gar.app.reviewed import ReviewedFolder
        from gar.app.server import address_of, listen, make_server

        reviewed = ReviewedFolder(folder)
        if reviewed.is_read_only:
            notice(f"{folder} is read-only, so the page only shows it. Copy it to correct it.")
        else:
            reviewed.check(overwrite)
            try:
                reviewed.write_outputs()
            except GarError as error:
                notice(f"Warning: do not send this folder on, as it is out of date. {error}")

    first_revision = reviewed.corrections.revision
    listener = listen(port)
    address = address_of(listener)
    show({"url": address}, as_json, [f"Reviewing at {address}", "Press Ctrl-C to stop."])
    if browser:
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    with listener, suppress(KeyboardInterrupt):
        make_server(reviewed).run([listener])

    outdated = reviewed.rendered_videos()
    if outdated and reviewed.corrections.revision != first_revision:
        notice(f"To bring {', '.join(outdated)} up to date, run gar review again with --render.")


def _set_scores(typed: str | None) -> list[tuple[int, int]] | None:
    if typed is None:
        return None
    pair = r"([0-9]+) *[-:\u2013] *([0-9]+)"
    if re.sub(pair, "", typed).strip(",; "):
        raise bad_input(f"--sets {typed}", "these are not scores", "Write them as 25-20,18-25.")
    return [(int(first), int(second)) for first, second in re.findall(pair, typed)]


def stats(
    folders: Annotated[list[Path], Argument(help="Results folders of gar predict.")],
    csv: Annotated[Path | None, Option(help="Write the figures to this CSV file too.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Count the side-outs, the kills and the other figures of a match or a season."""
    with working():
        result = gar.stats(folders, csv, overwrite=overwrite)

    lines = []
    for match in result["matches"]:
        teams = " against ".join(match["teams"])
        lines.append(f"{match['folder']}: {teams}; {score_line(match['sets']) or 'no rally'}")

    of_teams = [row for row in result["figures"] if row["player"] is None]
    names = list(dict.fromkeys(row["team"] for row in of_teams))
    for first in range(0, len(names), 4):  # so many fit side by side
        rows = [row for row in of_teams if row["team"] in names[first : first + 4]]
        lines += _figure_lines("", rows, down="figure", across="team")
    for team in dict.fromkeys(row["team"] for row in result["figures"] if row["player"]):
        rows = [row for row in result["figures"] if row["player"] and row["team"] == team]
        lines += _figure_lines(team, rows, down="player", across="figure")
    show(result, as_json, [*lines, *warning_lines(result)])


def _figure_lines(title: str, figures: list[dict[str, Any]], down: str, across: str) -> list[str]:
    """Lay figures out in a table, with one of their keys down it and another across."""
    from gar.app.figures import text_of

    columns = list(dict.fromkeys(figure[across] for figure in figures))
    texts: dict[str, dict[str, str]] = defaultdict(lambda: dict.fromkeys(columns, ""))
    for own in figures:
        texts[own[down]][own[across]] = text_of(own["figure"], own["count"], own["of"])
    table = [[title, *columns]] + [[name, *row.values()] for name, row in texts.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]


def adapt(
    sources: Annotated[
        list[str],
        Argument(
            help="Reviewed results folders, tables of labels or datasets, "
            "and key.path=value changes to the preset adapt-reader."
        ),
    ],
    out: Annotated[Path, Option(help="The run's folder, which gets the new model.")],
    model: options.Model = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Learn from your corrections, and say whether that gave a better model."""
    paths, overrides = options.names_and_overrides(sources, "folder")
    with working():
        result = gar.adapt(paths, out, overrides, model=model, overwrite=overwrite)

    lines = []
    for key, title in (("learned", "Learned from"), ("held_out", "Held out")):
        counts = result[key]
        noun = "rally" if counts["rallies"] == 1 else "rallies"
        lines.append(f"{title}: {counts['events']} event(s) of {counts['rallies']} {noun}")

    events = result["held_out"]["events"]
    if events:
        for key in ("before", "after"):
            score = result[key]
            right = f"{score['right']} of {events} right"
            lines.append(f"{key.capitalize():<7}{score['accuracy']:5.1f}%  ({right})")
    show(result, as_json, [*lines, result["verdict"], f"New model: {result['model']}"])
