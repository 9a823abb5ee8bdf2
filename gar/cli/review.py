"""``gar review`` and ``gar adapt``: correcting a match, and learning from the corrections."""

import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.output import show, working
from gar.core.errors import GarError
from gar.core.progress import notice


def review(
    folder: Annotated[Path, Argument(help="A results folder of gar predict.")],
    table: Annotated[
        Path | None,
        Option("--import", help="Take this CSV or .dvw as the corrected events, and exit."),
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
    if table is not None or render:
        with working():
            result = gar.apply_corrections(folder, table, render=render, overwrite=overwrite)
        summary = "Events: {events}. Changes: {changed}. Rallies: {rallies}.".format(**result)
        show(result, as_json, [summary, f"Open {result['report']}"])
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
