"""All that a table or a scout's file says of a video, and what reading the two has in common."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from gar.app.corrections import Mark, ScoutFile, Span
from gar.app.teams import ReviewedRally, Teams
from gar.core.outputs import is_same_place
from gar.core.results import TIME_DECIMALS, Prediction
from gar.video.read import recording_of

AFTER_LAST_MOMENT = 1.5  # seconds to a rally's end, by when the ball has landed


class Labelled(NamedTuple):
    """A file need not tell the rallies and the teams."""

    events: Sequence[Mark]
    rallies: Sequence[ReviewedRally] | None = None
    teams: Teams | None = None
    scout_file: ScoutFile | None = None
    lines: Mapping[Mark | ReviewedRally | None, int | None] = {}  # of each in that file


def rally_spans(rallies: list[list[float]], duration: float) -> list[Span]:
    """Return spans that share no moment and lie in the video, for each rally's ordered times."""
    limits = [round(times[0] - 10**-TIME_DECIMALS, TIME_DECIMALS) for times in rallies[1:]]
    spans = []
    for times, limit in zip(rallies, [*limits, duration], strict=False):
        end = round(times[-1] + AFTER_LAST_MOMENT, TIME_DECIMALS)
        spans.append((times[0], max(min(end, limit), times[-1])))
    return spans


def path_parts(typed: str) -> tuple[str, ...]:
    """Divide a path from any system, so that slashes, case and the form of accents do not count."""
    return PureWindowsPath(unicodedata.normalize("NFC", typed).casefold()).parts or (typed,)


def likeness(typed: str, folder: Path, prediction: Prediction) -> int:
    """Return 2 if a path leads to the predicted video, 1 if it only has its name, and else 0."""
    path = folder / typed.replace("\\", "/")
    names = [prediction.name]
    if os.path.exists(path):  # noqa: PTH110 - pathlib raises for a name that is too long
        content = prediction.original.hash if prediction.original else None
        if is_same_place(path, Path(prediction.input)) or recording_of(path)[1] == content:
            return 2
    else:
        names.append(Path(prediction.input).name)
    return int(any(path_parts(typed)[-1] == path_parts(name)[-1] for name in names))
