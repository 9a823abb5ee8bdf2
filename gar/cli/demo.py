"""``gar demo``: the whole chain on a simulated match."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import gar
from gar.cli import options
from gar.cli.output import accuracy_lines, show, working
from gar.cli.predict import prediction_lines
from gar.core.errors import bad_input
from gar.core.progress import notice

FOLDER = Path("results/demo")
VIDEOS_BY_SPLIT = (12, 3, 5)  # train, val and test
CLIPS_PER_VIDEO = 24
MATCH_SECONDS = 16


def demo(
    overrides: options.Overrides = None,
    out: Annotated[Path, Option(help="Where to put the data, run and video.")] = FOLDER,
    as_json: options.Json = False,
) -> None:
    """Simulate a match, train on it, test, and annotate a video. It needs no data."""
    with working():
        from gar.app.names import ANNOTATED, REPORT
        from gar.core.files import list_folder
        from gar.core.outputs import set_aside
        from gar.datasets.clips import is_simulated
        from gar.training.config import load_train_config
        from gar.training.runtime import Runtime
        from gar.volleyball.simulator.match import write_dataset, write_match

        data = out / "data"
        cache = out / "cache"
        run = out / "run"
        video = out / "simulated-match.mp4"
        tracks = out / "simulated-match.txt"
        results = out / "match"

        changes: list[Any] = [{"data.cache": cache, "actors.ball": {}}, *(overrides or [])]
        config = load_train_config("simulated", changes)
        Runtime(config.runtime)  # a wrong device is refused before anything is moved
        is_earlier_demo = any(map(is_simulated, [data, *out.glob("earlier-*/data")]))
        if out.exists() and list_folder(out) and not is_earlier_demo:
            cause = "it holds files that are not an earlier demo's"
            raise bad_input(out, cause, "Choose another --out.")

        notice("The demo's data is simulated.")
        set_aside(out, [path.name for path in (run, results, video, tracks, cache, data)])
        offsets = config.actors.offsets.tolist()
        write_dataset(data, VIDEOS_BY_SPLIT, CLIPS_PER_VIDEO, offsets, ball=True)
        trained = gar.train("simulated", data, run, changes)
        metrics = gar.evaluate(trained, data, {"data.cache": cache}, out=run / "test")

        seed = 100  # of a match that is in no split
        true_events = write_match(video, tracks, seed, MATCH_SECONDS, ball=True)
        predictor = gar.Predictor(trained, config.runtime.device, config.runtime.precision)
        prediction = predictor.predict(video, out=results, tracks=tracks, render=True)

    result = {
        **metrics,
        "model": trained.model,
        "video": results / ANNOTATED,
        "report": results / REPORT,
        "events": [[event.time, event.label] for event in prediction.events],
        "true_events": true_events,
    }
    lines = [
        "All data in this demo is simulated. Its accuracy says nothing about real footage.",
        f"{metrics['clips']} held-out simulated clips",
        *accuracy_lines(metrics, metrics["sport"]),
        *prediction_lines(prediction),
        f"Watch {result['video']}, or open {result['report']}",
    ]
    show(result, as_json, lines)
