"""The command with which an analyst corrects a match."""

import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import gar
from gar.cli.options import Json, Overwrite
from gar.cli.output import show, working
from gar.core.errors import GarError
from gar.core.progress import notice

if TYPE_CHECKING:
    from gar.review.reviewed import ReviewedFolder

HIGHEST_PORT = 65535


def review(
    folder: Annotated[Path, Argument(help="A results folder of gar predict.")],
    table: Annotated[
        Path | None,
        Option("--import", help="Take this CSV or .dvw as the corrected events, and exit."),
    ] = None,
    render: Annotated[
        bool, Option("--render", help="Write the annotated video and the outputs, and exit.")
    ] = False,
    port: Annotated[int, Option(min=0, max=HIGHEST_PORT, help="Default: any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Correct a match in your browser, or import corrections."""
    if table is not None or render:
        with working():
            result = gar.apply_corrections(folder, table, render=render, overwrite=overwrite)
        summary = "Events: {events}. Changes: {changed}. Rallies: {rallies}.".format(**result)
        show(result, as_json, [summary, f"Open {result['report']}"])
        return

    with working():
        from gar.review.reviewed import ReviewedFolder

        reviewed = ReviewedFolder(folder)
        if reviewed.is_read_only:
            notice(f"{folder} is read-only, so the page only shows it. Copy it to correct it.")
        else:
            reviewed.check(overwrite)
            try:
                reviewed.write_outputs()
            except GarError as error:
                notice(f"Warning: do not send this folder on, as it is out of date. {error}")
    _serve(reviewed, port, browser, as_json)


def _serve(reviewed: "ReviewedFolder", port: int, browser: bool, as_json: bool) -> None:
    from gar.review.server import address_of, listen, make_server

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
