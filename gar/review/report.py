"""The report page: one HTML file that works offline, beside the video that it plays.

``page/report.html`` is the template. The style, the scripts and the match are written into it. A
page that is opened from disk may not load modules from files, so an import map holds them.
"""

import json
import re
from base64 import b64encode
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from gar.core.files import write_text
from gar.review.exports import write_events_csv, write_rallies_csv, write_sportscode, write_webvtt
from gar.review.movement import SAMPLE_SECONDS, STRETCH_SECONDS, UNITS, Movement
from gar.review.names import ANNOTATED, EVENTS, OF_THE_MATCH, RALLIES, REPORT, SPORTSCODE, SUBTITLES
from gar.review.overlay import SECONDS_AFTER, SECONDS_BEFORE, render
from gar.review.review import Review
from gar.timeline.results import Prediction
from gar.video.pyav import PyAVSource
from gar.video.source import Source
from gar.video.writer import copy_video

# JSON's own escapes for the characters of markup, so that no name can close the data's script tag.
MARKUP_ESCAPES = {"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"}

PLACEHOLDER = re.compile(r"/\*([A-Z]+)\*/")


class Footage(NamedTuple):
    """The name of the video file beside the page, and what the page draws over it.

    Example:
        >>> Footage("video.mp4", Movement([], fps=25)).video
        'video.mp4'
    """

    video: str
    movement: Movement


def report_page(review: Review, footage: Footage, token: str | None = None) -> str:
    """Return the page. Only with the server's ``token`` can it change the match."""
    is_annotated = footage.video == ANNOTATED  # it has its own drawings
    stretches = [] if is_annotated else footage.movement.stretches
    data = {"report": _facts(review.prediction, footage, token), "match": review.for_page()}
    parts = {
        "STYLE": _read_asset("report.css"),
        "MODULES": _import_map(),
        "DATA": _as_script_text(json.dumps(data)),
        "MOVEMENT": _as_script_text("\n".join(stretches)),
    }
    return PLACEHOLDER.sub(lambda found: parts[found[1]], _read_asset("report.html"))


def match_file_names(review: Review) -> list[str]:
    rules = review.match.rules
    return [*OF_THE_MATCH] if rules is None else [*OF_THE_MATCH, rules.scout_file]


def write_match_files(folder: Path, review: Review, footage: Footage) -> None:
    """Write the page and the exports, all of which show the corrected match."""
    match = review.match
    write_events_csv(folder / EVENTS, match)
    write_rallies_csv(folder / RALLIES, match)
    write_webvtt(folder / SUBTITLES, match)
    write_sportscode(folder / SPORTSCODE, match)
    write_text(folder / REPORT, report_page(review, footage))
    if match.rules is not None:
        match.rules.write_scout_file(folder / match.rules.scout_file, match)


def provide_video(path: Path, source: Source, prediction: Prediction) -> None:
    """Put a video that browsers play at ``path``, with nothing that tells where it was filmed."""
    if isinstance(source, PyAVSource) and source.can_be_copied:
        copy_video(path, source)
    elif prediction.complete:  # After Ctrl-C nobody wants to wait for a conversion.
        render(path, source, None, prediction)


def _facts(prediction: Prediction, footage: Footage, token: str | None) -> dict[str, Any]:
    """Return what ``page/types.js`` calls a ``Report``."""
    shown = {"duration", "width", "height", "view", "warnings"}
    return {
        **prediction.model_dump(mode="json", include=shown),
        "name": prediction.name,
        "video": footage.video,
        "fps": footage.movement.fps,
        "token": token,
        "clip": {"before": SECONDS_BEFORE, "after": SECONDS_AFTER},
        "movement": {"stretch": STRETCH_SECONDS, "sample": SAMPLE_SECONDS, "units": UNITS},
    }


def _as_script_text(text: str) -> str:
    for character, escape in MARKUP_ESCAPES.items():
        text = text.replace(character, escape)
    return text


@cache
def _import_map() -> str:
    modules = {}
    for asset in sorted((files("gar.review") / "page").iterdir(), key=str):
        if asset.name.endswith(".js"):
            code = _read_asset(asset.name).replace(' from "./', ' from "gar/')
            encoded = b64encode(code.encode()).decode()
            modules[f"gar/{asset.name}"] = f"data:text/javascript;charset=utf-8;base64,{encoded}"
    return json.dumps({"imports": modules})


def _read_asset(name: str) -> str:
    asset = files("gar.review") / "page" / name
    return asset.read_text(encoding="utf-8")
