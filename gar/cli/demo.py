"""``gar demo``: the whole chain on a simulated match."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gar.app.names import ANNOTATED, REPORT
from gar.core.errors import bad_input
from gar.core.files import list_folder
from gar.core.outputs import set_aside
from gar.core.progress import notice
from gar.core.results import Prediction
from gar.datasets.clips import is_simulated
from gar.models.store import load_model
from gar.predictor import Predictor
from gar.training.config import load_train_config
from gar.training.evaluate import read_split, score_model
from gar.training.run import train
from gar.training.runtime import Runtime
from gar.volleyball.simulator.match import write_dataset, write_match

VIDEOS_BY_SPLIT = (12, 3, 5)
"""The simulated videos for training, for validation and for testing."""

CLIPS_PER_VIDEO = 24

MATCH_SEED = 100
"""The seed of a match that is in no split."""

MATCH_EVENTS = 9


def run_demo(out: Path, overrides: Sequence[str]) -> tuple[dict[str, Any], Prediction]:
    """Simulate, train, test and predict in ``out``, after setting an earlier demo there aside.

    Returns:
        The test's metrics with the demo's files and events, and the prediction for the match.
    """
    data = out / "data"
    cache = out / "cache"
    run = out / "run"
    video = out / "simulated-match.mp4"
    tracks = out / "simulated-match.txt"
    results = out / "match"

    own_cache = f"data.cache={json.dumps(str(cache), ensure_ascii=False)}"
    config = load_train_config("simulated", [own_cache, *overrides])
    Runtime(config.runtime)  # a wrong device is refused before anything is moved
    if out.exists() and list_folder(out) and not _is_earlier_demo(out):
        cause = "it holds files that are not an earlier demo's"
        raise bad_input(out, cause, "Choose another --out.")

    notice("The demo's data is simulated.")
    set_aside(out, [path.name for path in (run, results, video, tracks, cache, data)])
    ball = config.actors.ball is not None
    write_dataset(data, VIDEOS_BY_SPLIT, CLIPS_PER_VIDEO, config.actors.offsets.tolist(), ball=ball)
    trained = train(config, data, run)

    model = load_model(trained)
    held_out = read_split(model, data, "test", [own_cache])
    metrics = score_model(model, held_out, run / "test")

    true_events = write_match(video, tracks, MATCH_SEED, MATCH_EVENTS, ball)
    predictor = Predictor(trained, config.runtime.device, config.runtime.precision)
    prediction = predictor.predict(video, out=results, tracks=tracks, render=True)

    summary = {
        **metrics,
        "model": trained.model,
        "video": results / ANNOTATED,
        "report": results / REPORT,
        "events": [[event.time, event.label] for event in prediction.events],
        "true_events": true_events,
    }
    return summary, prediction


def _is_earlier_demo(out: Path) -> bool:
    return any(map(is_simulated, [out / "data", *out.glob("earlier-*/data")]))
