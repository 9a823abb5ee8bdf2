"""The commands that turn video into a timeline."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.options import Device, Json, Model, Overrides, Overwrite
from gar.cli.output import BAD_INPUT, INTERRUPTED, accuracy_lines, print_error, show, working
from gar.core.errors import GarError, bad_input
from gar.core.imports import import_quickly, let_idle_threads_sleep

if TYPE_CHECKING:
    from gar.timeline.results import Prediction, Rally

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
    from gar.review.names import REPORT
    from gar.timeline.results import Interrupted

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
        from gar.review.outputs import folders_for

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
        from gar.volleyball.demo import run_demo

        result, prediction = run_demo(out, overrides or [])

    lines = [
        "All data in this demo is simulated. Its accuracy says nothing about real footage.",
        f"{result['clips']} held-out simulated clips",
        *accuracy_lines(result, result["sport"]),
        *_describe(prediction),
        f"Watch {result['video']}, or open {result['report']}",
    ]
    show(result, as_json, lines)
