"""The command that measures predictions against a user's own labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.output import listing, show, working
from gar.core.imports import let_idle_threads_sleep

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


def _describe(result: Scores) -> list[str]:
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
    show(result, as_json, _describe(result))
