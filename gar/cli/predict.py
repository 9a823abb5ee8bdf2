"""``gar predict`` and ``gar score``: from videos to events, and how many of those are right."""

import gc
import os
import sys
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.output import BAD_INPUT, listing, print_error, score_line, show, warning_lines, working
from gar.core.errors import GarError, bad_input

CTRL_C = 130  # the exit code, as shells report it


class Outcome(NamedTuple):
    """What is printed of one input, as JSON or as lines."""

    result: dict[str, Any]
    lines: list[str]
    exit_code: int


def predict(
    inputs: Annotated[list[Path], Argument(help="Videos, or folders of frames.")],
    model: options.Model = None,
    out: Annotated[
        Path | None,
        Option(help="Write the exports and the report here, a subfolder each for several inputs."),
    ] = None,
    tracks: options.Tracks = None,
    ball: options.Ball = None,
    join: Annotated[
        bool, Option("--join", help="Read the inputs as one match, in the order given.")
    ] = False,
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
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Recognise the activities in videos."""
    with working():
        start_quickly()
        from gar.app.folder import folders_for
        from gar.app.names import REPORT
        from gar.core.results import Interrupted
        from gar.video.joined import recordings_among

        matches = recordings_among(inputs)
        if join:
            matches = [[path for recording in matches for path in recording]]
        for kind, file in (("tracks", tracks), ("ball", ball)):
            if file and len(matches) > 1:
                cause = f"one {kind} file cannot serve several inputs"
                raise bad_input(file, cause, "Give one input at a time.")

        predictor = gar.load(
            model,
            device=device,
            precision=precision,
            detector=detector,
            detector_height=detector_height,
            rate=rate,
        )
        folders = folders_for([paths[0] for paths in matches], out, needed=render or bool(clips))
        outcomes: dict[int, Outcome] = {}
        for index in own_share(len(matches)):
            folder = folders[index]
            try:
                prediction = predictor.predict(
                    matches[index],
                    out=folder,
                    tracks=tracks,
                    ball=ball,
                    render=render,
                    clips=clips or [],
                    view=view.value,
                    court=court,
                    fps=fps,
                    reader=reader.value,
                    overwrite=overwrite,
                )
            except Interrupted as interruption:
                prediction = interruption.prediction
            except GarError as error:  # a bad input does not stop the rest
                if len(matches) == 1:
                    raise
                print_error(str(error))
                result: dict[str, Any] = {"input": str(matches[index][0]), "error": str(error)}
                outcomes[index] = Outcome(result, [], BAD_INPUT)
                continue

            lines = prediction_lines(prediction)
            if folder is not None:
                lines.append(f"  Open {folder / REPORT}, or correct it with gar review")
            result = {**prediction.model_dump(mode="json"), "out": folder}
            outcomes[index] = Outcome(result, lines, 0 if prediction.complete else CTRL_C)
            if not prediction.complete:
                break
        ordered = gathered(outcomes)

    if ordered:
        results = [outcome.result for outcome in ordered]
        lines = [line for outcome in ordered for line in outcome.lines]
        show(results if len(matches) > 1 else results[0], as_json, lines)
        raise typer.Exit(max(outcome.exit_code for outcome in ordered))


def own_share(count: int) -> range:
    """Return which of so many videos this process reads. Without torchrun, that is all."""
    return range(int(os.getenv("RANK", "0")), count, int(os.getenv("WORLD_SIZE", "1")))


def gathered(outcomes: dict[int, Outcome]) -> list[Outcome]:
    """Return the outcomes of all the processes in order to the first, and none to the others."""
    if int(os.getenv("WORLD_SIZE", "1")) == 1:
        return list(outcomes.values())
    from torch import distributed

    from gar.training.runtime import leave_process_group

    # One process may have hours more to do than another.
    distributed.init_process_group("gloo", timeout=timedelta(days=7))
    shares: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(shares, outcomes)
    is_first = distributed.get_rank() == 0
    leave_process_group()
    merged = {index: outcome for share in shares for index, outcome in share.items()}
    return [merged[index] for index in sorted(merged)] if is_first else []


def start_quickly() -> None:
    """Import the predictor in a way that changes the whole process, as only a command may."""
    if "torch" in sys.modules:
        return
    # If another program has one of the cores, spinning makes the detector several times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # torch makes a great many lasting objects, which the collector would search again and again.
    gc.disable()
    try:
        import_module("gar.predictor")
    finally:
        gc.freeze()
        gc.enable()


def prediction_lines(prediction: "gar.Prediction") -> list[str]:
    from gar.app.review import Review
    from gar.app.stats import sets_of

    label = prediction.label
    middle = "no activity" if label is None else f"{label} ({prediction.probabilities[label]:.0%})"
    lines = [f"{prediction.name}: {middle} at the middle; {len(prediction.events)} event(s)"]
    if prediction.view is not None:
        place = "the side" if prediction.view == "side" else "behind the end line"
        lines.append(f"  View: from {place}")
    for event in prediction.events:
        toucher = "" if event.player is None else f"  track {event.player}"
        lines.append(f"  {event.time:8.2f} s  {event.label:<16}{event.confidence:4.0%}{toucher}")
    for number, rally in enumerate(prediction.rallies, start=1):
        span = f"{rally.start:.2f} s to {rally.end:.2f} s"
        serve = "serve not seen"
        if rally.serve is not None:
            serve = f"{rally.serve.side} serves at {rally.serve.time:.2f} s"
        winner = "winner not seen" if rally.winner is None else f"{rally.winner} wins"
        lines.append(f"  Rally {number}: {span}; {serve}; {winner}")
    if len(prediction.rallies) > 1 and (sets := sets_of(Review.of(prediction).match)):
        first = "near" if prediction.view == "end" else "left"
        title = f"Each set's points, with the team that starts {first} first"
        lines.append(f"  {title}: {score_line(sets)}")
    return lines + [f"  Warning: {warning}" for warning in prediction.warnings]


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
    ball: options.Ball = None,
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
        start_quickly()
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
            ball=ball,
            view=view.value,
            court=court,
            fps=fps,
            reader=reader.value,
            overwrite=overwrite,
        )
    show(result, as_json, _score_lines(result))


def _score_lines(result: dict[str, Any]) -> list[str]:
    within = f"{result['tolerance']:g} s"
    if "points" in result["kinds"]:
        within += f", or {result['point_tolerance']:g} s for a point"
    lines = [
        f"An event is found if gar gives its label within {within}.",
        "The last three columns are timing errors in seconds. A signed one above 0 is late.",
        "",
        *_score_table(result),
    ]

    for title, key in (("Missed", "misses"), ("Extra", "extras")):
        moments = []
        for moment in result[key]:
            line = f"{moment['video']}  {moment['time']:.2f} s  {moment['label']}"
            if moment.get("instead"):
                line += "  (gar gave {label} at {time:.2f} s)".format(**moment["instead"])
            moments.append(line)
        lines.append(f"{title}:" if moments else f"{title}: none")
        lines += listing(moments)
    if "winners" in result:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in result["winners"].items())
        lines.append(f"Winners of rallies: {counts}")
    lines += [f"Assumed: {assumption}" for assumption in result.get("assumptions", [])]
    return lines + warning_lines(result)


def _score_table(result: dict[str, Any]) -> list[str]:
    """Return one table, with sections for everything, the views, the videos and the labels."""

    def with_kinds(title: str, scores: dict[str, Any]) -> list[tuple[str, Any]]:
        kinds = {} if scores["kinds"].keys() == {"events"} else scores["kinds"]
        return [(title, scores), *((f"  {kind}", kinds[kind]) for kind in kinds)]

    views = []
    if result["views"].keys() != {"unknown"}:
        for view, scores in result["views"].items():
            views += with_kinds(f"{view} view", scores)
    videos = []
    for video in result["videos"]:
        view = video["view"]
        if video["labelled_view"] not in (None, view):
            view = f"{view or 'no view'}, labelled {video['labelled_view']}"
        videos.append((f"{video['video']} ({view})" if view else video["video"], video))
    sections = [with_kinds("all", result), views, videos, list(result["labels"].items())]

    width = max(len(title) for rows in sections for title, _ in rows)
    row_of = "{}  {:>5}  {:>6}  {:>5}  {:>9}  {:>6}  {:>5}  {:>6}  {:>5}  {:>6}".format
    counts = ("found", "missed", "extra")
    percentages = ("precision", "recall", "f1")
    timings = {"median_absolute": ".2f", "mean_absolute": ".2f", "mean_signed": "+.2f"}
    lines = [row_of(" " * width, *counts, *percentages, "median", "mean", "signed")]
    for rows in filter(None, sections):
        for title, scores in rows:
            timing = scores["timing_error"]
            cells = [scores[key] for key in counts]
            cells += ["-" if scores[key] is None else f"{scores[key]:.1f}" for key in percentages]
            cells += [format(timing[key], timings[key]) if timing else "-" for key in timings]
            lines.append(row_of(title.ljust(width), *cells))
        lines.append("")
    return lines
