"""The report page: one HTML file that works offline, beside the video that it plays.

``report.html`` is the template. The style, the script and the prediction are written into it.
"""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

from gar.core.files import atomic_write, write_text
from gar.core.labels import END_SIDES, SIDES, side_of
from gar.review.overlay import render
from gar.timeline.results import Prediction
from gar.video.pyav import PyAVSource
from gar.video.source import Source

# JSON's own escapes for the characters of markup, so that no name can close the data's script tag.
MARKUP_ESCAPES = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})


def write_report(path: Path, prediction: Prediction, video: str) -> None:
    """Write the report page.

    Arguments:
        path: The HTML file to write.
        prediction: What the page shows.
        video: The name of the video file beside the page.
    """
    data = json.dumps(_page_data(prediction, video))
    page = _read_asset("report.html")
    page = page.replace("/*STYLE*/", _read_asset("report.css"))
    page = page.replace("/*SCRIPT*/", _read_asset("report.js"))
    # The data goes in last, so that a name which looks like a placeholder is left alone.
    page = page.replace("/*DATA*/", data.translate(MARKUP_ESCAPES))
    write_text(path, page)


def provide_video(path: Path, source: Source, prediction: Prediction) -> None:
    """Put a video that browsers play at ``path``: the input if it will do, else a conversion."""
    if isinstance(source, PyAVSource) and source.plays_in_browsers:
        # A link would save space, but whoever edited it would edit the original.
        with atomic_write(path, flush=False) as partial:
            shutil.copyfile(source.path, partial)
    elif prediction.complete:  # After Ctrl-C nobody wants to wait for a conversion.
        render(path, source, None, prediction)


def _page_data(prediction: Prediction, video: str) -> dict[str, Any]:
    """Return what ``report.js`` knows as ``Report``."""
    data = prediction.model_dump(mode="json", exclude={"ball"})  # which is long, and is not shown
    data["video"] = video
    data["name"] = Path(prediction.input).name
    data["labels"] = _labels(prediction)
    return data


def _labels(prediction: Prediction) -> list[dict[str, str | None]]:
    """Return the labels that the user can choose from, each with its side."""
    of_events = [event.label for event in prediction.events]
    names = dict.fromkeys([*prediction.probabilities, *of_events])
    # In any other view, "near" is an ordinary word, as in near_miss.
    sides = (*SIDES, *END_SIDES) if prediction.view == "end" else SIDES
    return [{"name": name, "side": side_of(name, sides)} for name in names]


def _read_asset(name: str) -> str:
    asset = files("gar.review") / name
    return asset.read_text(encoding="utf-8")
