"""The report page: one HTML file that works offline, beside the video that it plays.

``page/report.html`` is the template. The style, the scripts and the match are written into it. A
page that is opened from disk may not load modules from files, so an import map holds them.
"""

import json
import re
from base64 import b64encode
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gar.app.exports import write_events_csv, write_rallies_csv, write_sportscode, write_webvtt
from gar.app.names import ANNOTATED, EVENTS, OF_THE_MATCH, RALLIES, REPORT, SPORTSCODE, SUBTITLES
from gar.app.review import Review
from gar.app.videos import SECONDS_AFTER, SECONDS_BEFORE, render
from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import atomic_write, check_format, read_text, write_text
from gar.core.results import TIME_DECIMALS, Prediction
from gar.perception.tracks import TrackerState, Trajectories
from gar.video.frames import Source
from gar.video.pyav import PyAVSource
from gar.video.write import copy_video

# Where the players and the ball are, compactly, for drawing them without the models.
#
# After a header, each line of ``movement.jsonl`` is a JSON object for one stretch of the video, so
# that the report page need only parse the stretch that it shows. Places are whole numbers, in
# ``UNITS`` of the image.


FORMAT = "gar-movement"
VERSION = 1

STRETCH_SECONDS = 10
SAMPLE_SECONDS = 0.2
"""A player moves nearly straight for so long, so the boxes in between can be interpolated."""

UNITS = 2000


class Movement(NamedTuple):
    """The lines of a file after its header, not yet parsed, and the video's frame rate.

    Each line has ``people``, as ``[time, [[id, left, top, right, bottom, is_hidden], ...]]`` for
    each sample with anyone in it, and ``ball``, as ``[time, x, y]`` for each frame.
    """

    stretches: list[str]
    fps: float

    @classmethod
    def read(cls, path: Path) -> "Movement":
        first_line, *stretches = read_text(path, limits.JSON_BYTES).splitlines() or [""]
        try:
            header = json.loads(first_line)
        except ValueError as error:
            raise bad_input(path, "the file is damaged", "Run gar predict again.") from error
        check_format(path, header, FORMAT, VERSION)
        return cls(stretches, header["fps"])

    @classmethod
    def at_events(cls, prediction: Prediction, fps: float) -> "Movement":
        """Return what a timeline tells by itself: the ball, and the players at its events."""
        samples = []
        for event in prediction.events:
            people = [[each.id, *_units(each.box), int(each.hidden)] for each in event.players]
            samples.append([event.time, people])
        return cls(list(_stretches(samples, prediction)), fps)

    def players(self) -> Trajectories:
        states: list[TrackerState] = []
        shot = 0
        for line in self.stretches:
            for time, people in json.loads(line)["people"]:
                follows_gap = bool(states) and time - states[-1].time > 1.5 * SAMPLE_SECONDS
                shot += follows_gap
                table = np.array(people, np.float32).reshape(-1, 6)
                ids = table[:, 0].astype(np.int64)
                boxes = table[:, 1:5] / UNITS
                unseen = table[:, 5] * SAMPLE_SECONDS
                states.append(TrackerState(time, ids, boxes, unseen, np.ones(len(ids)), shot=shot))
        return Trajectories(states, margin=SAMPLE_SECONDS / 2)


def write_movement(path: Path, players: Trajectories, prediction: Prediction, fps: float) -> None:
    header = {"format": FORMAT, "version": VERSION, "fps": fps}
    with atomic_write(path) as partial, partial.open("w", encoding="ascii", newline="") as file:
        print(json.dumps(header), file=file)
        for line in _stretches(_samples(players, prediction.duration), prediction):
            print(line, file=file)


def _units(fractions: Any) -> Any:
    return np.round(np.multiply(fractions, UNITS)).astype(int).tolist()


def _samples(players: Trajectories, duration: float) -> Iterator[list[Any]]:
    for time in np.arange(0, duration, SAMPLE_SECONDS).round(TIME_DECIMALS).tolist():
        state = players.at(time)
        if len(state.ids):
            columns = [state.ids, _units(state.boxes), ~state.visible]
            yield [time, np.column_stack(columns).tolist()]


def _stretches(samples: Iterable[list[Any]], prediction: Prediction) -> Iterator[str]:
    remaining = iter(samples)
    sample = next(remaining, None)
    for start in range(0, int(prediction.duration) + 1, STRETCH_SECONDS):
        end = start + STRETCH_SECONDS
        people = []
        while sample is not None and sample[0] < end:
            people.append(sample)
            sample = next(remaining, None)

        first = bisect_left(prediction.ball, start, key=itemgetter(0))
        stop = bisect_left(prediction.ball, end, key=itemgetter(0))
        ball = [[time, *_units([x, y])] for time, x, y in prediction.ball[first:stop]]
        yield json.dumps({"people": people, "ball": ball}, separators=(",", ":"))


# JSON's own escapes for the characters of markup, so that no name can close the data's script tag.
MARKUP_ESCAPES = {"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"}

PLACEHOLDER = re.compile(r"/\*([A-Z]+)\*/")


class Footage(NamedTuple):
    """The name of the video file beside the page, and what the page draws over it."""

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
    for asset in sorted((files("gar.app") / "page").iterdir(), key=str):
        if asset.name.endswith(".js"):
            code = _read_asset(asset.name).replace(' from "./', ' from "gar/')
            encoded = b64encode(code.encode()).decode()
            modules[f"gar/{asset.name}"] = f"data:text/javascript;charset=utf-8;base64,{encoded}"
    return json.dumps({"imports": modules})


def _read_asset(name: str) -> str:
    asset = files("gar.app") / "page" / name
    return asset.read_text(encoding="utf-8")
