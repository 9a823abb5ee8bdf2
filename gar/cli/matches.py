"""The command that adapts a model to corrected rallies."""

import webbrowser
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.options import Device, Json, Model, Overrides, Overwrite
from gar.cli.output import (
    BAD_INPUT,
    INTERRUPTED,
    accuracy_lines,
    listing,
    print_error,
    show,
    working,
)
from gar.core.errors import GarError, bad_input
from gar.core.imports import import_quickly, let_idle_threads_sleep
from gar.core.progress import notice

if TYPE_CHECKING:
    from gar.app.reviewed import ReviewedFolder
    from gar.core.results import Prediction, Rally


# The commands that turn video into a timeline.


DEMO_FOLDER = Path("results/demo")

VIEW_NAMES = {"side": "from the side", "end": "from behind the end line"}


def _describe_rally(rally: "Rally") -> str:
    serve = "serve not seen"
    if rally.serve is not None:
        serve = f"{rally.serve.side} serves at {rally.serve.time:.2f} s"
    winner = "winner not seen" if rally.winner is None else f"{rally.winner} wins"
    return f"{rally.start:.2f} s to {rally.end:.2f} s; {serve}; {winner}"


def _describe(prediction: "Prediction") -> list[str]:
    label = prediction.label
    verdict = "no activity" if label is None else f"{label} ({prediction.probabilities[label]:.0%})"
    lines = [f"{prediction.name}: {verdict} at the middle; {len(prediction.events)} event(s)"]
    if prediction.view is not None:
        lines.append(f"  View: {VIEW_NAMES[prediction.view]}")
    for event in prediction.events:
        toucher = "" if event.player is None else f"  track {event.player}"
        finding = f"{event.label:<16}{event.confidence:4.0%}"
        lines.append(f"  {event.time:8.2f} s  {finding}{toucher}")
    for number, rally in enumerate(prediction.rallies, start=1):
        lines.append(f"  Rally {number}: {_describe_rally(rally)}")
    for warning in prediction.warnings:
        lines.append(f"  Warning: {warning}")
    return lines


class _Outcome(NamedTuple):
    results: list[dict[str, Any]]
    lines: list[str]
    exit_code: int


def _predict_each(
    predict: Callable[..., "Prediction"], inputs: list[Path], folders: Iterable[Path | None]
) -> _Outcome:
    """Predict every input. One that is bad does not stop the rest, but Ctrl-C does."""
    from gar.app.names import REPORT
    from gar.core.results import Interrupted

    results: list[dict[str, Any]] = []
    lines = []
    exit_code = 0
    for path, folder in zip(inputs, folders, strict=True):
        try:
            prediction = predict(path, out=folder)
        except Interrupted as interruption:
            prediction = interruption.prediction
        except GarError as error:
            if len(inputs) == 1:
                raise
            print_error(str(error))
            results.append({"input": str(path), "error": str(error)})
            exit_code = BAD_INPUT
            continue

        results.append({**prediction.model_dump(mode="json"), "out": folder})
        lines += _describe(prediction)
        if folder is not None:
            lines.append(f"  Open {folder / REPORT}, or correct it with gar review")
        if not prediction.complete:
            return _Outcome(results, lines, INTERRUPTED)
    return _Outcome(results, lines, exit_code)


def predict(
    inputs: Annotated[list[Path], Argument(help="Videos, or folders of frames.")],
    model: Model = None,
    out: Annotated[
        Path | None,
        Option(help="Write the exports and the report here, a subfolder each for several inputs."),
    ] = None,
    tracks: options.Tracks = None,
    render: Annotated[bool, Option("--render", help="Write an annotated video.")] = False,
    clips: Annotated[
        list[str] | None, Option(help="Cut a highlight reel of this label. Repeatable.")
    ] = None,
    view: options.CameraView = options.View.auto,
    court: options.Court = None,
    fps: options.Fps = None,
    rate: options.Rate = None,
    detector: options.Detector = None,
    detector_height: options.DetectorHeight = None,
    precision: options.Precision = "auto",
    reader: options.VideoReader = options.Reader.pyav,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Recognise the activities in videos."""
    if tracks and len(inputs) > 1:
        cause = "one tracks file cannot serve several inputs"
        raise bad_input(tracks, cause, "Give one input at a time.")

    with working():
        let_idle_threads_sleep()
        import_quickly("gar.predictor")
        from gar.app.folder import folders_for

        predictor = gar.load(
            model,
            device=device,
            precision=precision,
            detector=detector,
            detector_height=detector_height,
            rate=rate,
        )
        predict_one = partial(
            predictor.predict,
            tracks=tracks,
            render=render,
            clips=clips or [],
            view=view.value,
            court=court,
            fps=fps,
            reader=reader.value,
            overwrite=overwrite,
        )
        folders = folders_for(inputs, out, needed=render or bool(clips))
        results, lines, exit_code = _predict_each(predict_one, inputs, folders)

    show(results if len(inputs) > 1 else results[0], as_json, lines)
    raise typer.Exit(exit_code)


def demo(
    overrides: Overrides = None,
    out: Annotated[Path, Option(help="Where to put the data, run and video.")] = DEMO_FOLDER,
    as_json: Json = False,
) -> None:
    """Simulate a match, train on it, test, and annotate a video. It needs no data."""
    with working():
        from gar.cli.demo import run_demo

        result, prediction = run_demo(out, overrides or [])

    lines = [
        "All data in this demo is simulated. Its accuracy says nothing about real footage.",
        f"{result['clips']} held-out simulated clips",
        *accuracy_lines(result, result["sport"]),
        *_describe(prediction),
        f"Watch {result['video']}, or open {result['report']}",
    ]
    show(result, as_json, lines)


# The command with which an analyst corrects a match.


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
        from gar.app.reviewed import ReviewedFolder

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
    from gar.app.server import address_of, listen, make_server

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


# The command that measures predictions against a user's own labels.


Scores = dict[str, Any]
Row = tuple[str, Scores]

COUNTS = ("found", "missed", "extra")
PERCENTAGES = ("precision", "recall", "f1")
TIMING_FORMATS = {"median_absolute": ".2f", "mean_absolute": ".2f", "mean_signed": "+.2f"}
HEADER = (*COUNTS, *PERCENTAGES, "median", "mean", "signed")
NARROWEST_COLUMN = 5
NO_VALUE = "-"


def _cells(scores: Scores) -> list[str]:
    cells = [str(scores[key]) for key in COUNTS]
    for key in PERCENTAGES:
        cells.append(NO_VALUE if scores[key] is None else f"{scores[key]:.1f}")
    timing = scores["timing_error"]
    for key, style in TIMING_FORMATS.items():
        cells.append(NO_VALUE if timing is None else format(timing[key], style))
    return cells


def _table_line(title: str, cells: Sequence[str]) -> str:
    widths = [max(len(name), NARROWEST_COLUMN) for name in HEADER]
    aligned = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
    return "  ".join([title, *aligned])


def _table(sections: Sequence[Sequence[Row]]) -> list[str]:
    """Return one table, with a blank line after each section that has rows."""
    width = max(len(title) for rows in sections for title, _ in rows)
    lines = [_table_line(" " * width, HEADER)]
    for rows in filter(None, sections):
        lines += [_table_line(title.ljust(width), _cells(scores)) for title, scores in rows]
        lines.append("")
    return lines


def _rows_with_kinds(title: str, scores: Scores) -> list[Row]:
    kinds = [(f"  {kind}", of_kind) for kind, of_kind in scores["kinds"].items()]
    has_no_kinds = scores["kinds"].keys() == {"events"}
    return [(title, scores)] if has_no_kinds else [(title, scores), *kinds]


def _view_rows(result: Scores) -> list[Row]:
    if result["views"].keys() == {"unknown"}:
        return []
    rows = []
    for view, scores in result["views"].items():
        rows += _rows_with_kinds(f"{view} view", scores)
    return rows


def _video_title(video: Scores) -> str:
    view = video["view"]
    labelled = video["labelled_view"]
    if labelled is not None and view != labelled:
        return f"{video['video']} ({view or 'no view'}, labelled {labelled})"
    return video["video"] if view is None else f"{video['video']} ({view})"


def _moment_line(moment: Scores) -> str:
    line = f"{moment['video']}  {moment['time']:.2f} s  {moment['label']}"
    instead = moment.get("instead")
    if instead is not None:
        line += f"  (gar gave {instead['label']} at {instead['time']:.2f} s)"
    return line


def _scoring_describe(result: Scores) -> list[str]:
    within = f"{result['tolerance']:g} s"
    if "points" in result["kinds"]:
        within += f", or {result['point_tolerance']:g} s for a point"
    lines = [
        f"An event is found if gar gives its label within {within}.",
        "The last three columns are timing errors in seconds. A signed one above 0 is late.",
        "",
    ]

    overall = _rows_with_kinds("all", result)
    videos = [(_video_title(video), video) for video in result["videos"]]
    labels = list(result["labels"].items())
    lines += _table([overall, _view_rows(result), videos, labels])

    for title, key in (("Missed", "misses"), ("Extra", "extras")):
        moments = [_moment_line(moment) for moment in result[key]]
        lines.append(f"{title}:" if moments else f"{title}: none")
        lines += listing(moments)
    if "winners" in result:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in result["winners"].items())
        lines.append(f"Winners of rallies: {counts}")
    lines += [f"Assumed: {assumption}" for assumption in result.get("assumptions", [])]
    return lines + [f"Warning: {warning}" for warning in result["warnings"]]


def score(
    table: Annotated[
        Path,
        Argument(
            help="A table of video,time,label with every event, or a DataVolley .dvw file.",
            metavar="EVENTS.csv",
        ),
    ],
    model: options.Model = None,
    tolerance: Annotated[
        float | None,
        Option(
            help="The most seconds by which an event may be early or late. "
            "Default: 0.25, or 2 for a .dvw file."
        ),
    ] = None,
    video: Annotated[
        Path | None, Option(help="The video of a .dvw file. Default: the one that it names.")
    ] = None,
    home: Annotated[
        str | None,
        Option(help="Where a .dvw file's home team starts, as left, or by set as left,right,left."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="Keep each video's results in a subfolder of this, and reuse its detections."),
    ] = None,
    tracks: options.Tracks = None,
    view: options.CameraView = options.View.auto,
    court: options.Court = None,
    fps: options.Fps = None,
    rate: options.Rate = None,
    detector: options.Detector = None,
    detector_height: options.DetectorHeight = None,
    precision: options.Precision = "auto",
    reader: options.VideoReader = options.Reader.pyav,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure how many of the events that you labelled in videos are found."""
    with working():
        let_idle_threads_sleep()
        predictor = gar.load(
            model,
            device=device,
            precision=precision,
            detector=detector,
            detector_height=detector_height,
            rate=rate,
        )
        result = gar.score(
            predictor,
            table,
            tolerance=tolerance,
            out=out,
            video=video,
            home=home,
            tracks=tracks,
            view=view.value,
            court=court,
            fps=fps,
            reader=reader.value,
            overwrite=overwrite,
        )
    show(result, as_json, _scoring_describe(result))


def adapt(
    sources: Annotated[
        list[str],
        Argument(
            help="Reviewed results folders, tables of labels or datasets, "
            "and key.path=value changes to the preset adapt."
        ),
    ],
    out: Annotated[Path, Option(help="The run's folder, which gets the new model.")],
    model: Model = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Learn from your corrections, and say whether that gave a better model."""
    overrides = [item for item in sources if "=" in item and not Path(item).exists()]
    paths = [item for item in sources if item not in overrides]
    if not paths:
        raise typer.BadParameter("name at least one folder")

    with working():
        result = gar.adapt(paths, out, overrides, model=model, overwrite=overwrite)
    show(result, as_json, _lines(result))


def _lines(result: dict[str, Any]) -> list[str]:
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
    return [*lines, result["verdict"], f"New model: {result['model']}"]
