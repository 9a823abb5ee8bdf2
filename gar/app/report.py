"""The report page, which works offline, and the movement that it draws over its video.

``page/report.html`` is the template. The style, the scripts and the match are written into it.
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

from gar.app import exports, names
from gar.app.datavolley_export import write_dvw
from gar.app.review import Review
from gar.app.videos import SECONDS_AFTER, SECONDS_BEFORE
from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import check_format, read_text, write_text
from gar.core.results import TIME_DECIMALS, Prediction
from gar.perception.tracks import TrackerState, Trajectories

PAGE = files("gar.app") / "page"

FORMAT = "gar-movement"
VERSION = 1
UNITS = 2000
STRETCH_SECONDS = 10
SAMPLE_SECONDS = 0.2
"""A player moves nearly straight for so long, so the boxes in between can be interpolated."""


def write_match_files(folder: Path, review: Review, video: str, movement: "Movement") -> None:
    """Write the page and the exports, all of which show the corrected match."""
    match = review.match
    exports.write_events_csv(folder / names.EVENTS, match)
    exports.write_rallies_csv(folder / names.RALLIES, match)
    exports.write_webvtt(folder / names.SUBTITLES, match)
    exports.write_sportscode(folder / names.SPORTSCODE, match)
    write_text(folder / names.REPORT, report_page(review, video, movement))
    if match.keeps_score:
        write_dvw(folder / names.DATAVOLLEY, match)


def match_file_names(keeps_score: bool) -> list[str]:
    common = [names.EVENTS, names.RALLIES, names.SUBTITLES, names.SPORTSCODE, names.REPORT]
    return [*common, names.DATAVOLLEY] if keeps_score else common


def report_page(review: Review, video: str, movement: "Movement", token: str | None = None) -> str:
    """Return the page beside ``video``. Only with the server's ``token`` can it edit the match."""
    shown = {"duration", "width", "height", "view", "warnings"}
    report = {
        **review.prediction.model_dump(mode="json", include=shown),
        "name": review.prediction.name,
        "video": video,
        "fps": movement.fps,
        "token": token,
        "clip": {"before": SECONDS_BEFORE, "after": SECONDS_AFTER},
        "movement": {"stretch": STRETCH_SECONDS, "sample": SAMPLE_SECONDS, "units": UNITS},
    }
    stretches = [] if video == names.ANNOTATED else movement.stretches  # it has its own drawings
    parts = {
        "STYLE": (PAGE / "report.css").read_text("utf-8"),
        "MODULES": _import_map(),
        "DATA": _as_script_text(json.dumps({"report": report, "match": review.for_page()})),
        "MOVEMENT": _as_script_text("\n".join(stretches)),
    }
    template = (PAGE / "report.html").read_text("utf-8")
    return re.sub(r"/\*([A-Z]+)\*/", lambda placeholder: parts[placeholder[1]], template)


def _as_script_text(text: str) -> str:
    """Escape markup as JSON does, so that no name can close the data's script tag."""
    return text.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026")


@cache
def _import_map() -> str:
    """A page that is opened from disk may not load modules from files, so this holds them."""
    modules = {}
    for script in sorted(PAGE.iterdir(), key=str):
        if script.name.endswith(".js"):
            code = script.read_text("utf-8").replace(' from "./', ' from "gar/')
            encoded = b64encode(code.encode()).decode()
            modules[f"gar/{script.name}"] = f"data:text/javascript;charset=utf-8;base64,{encoded}"
    return json.dumps({"imports": modules})


class Movement(NamedTuple):
    """Where the players and the ball are: the lines of ``movement.jsonl`` after its header.

    Each is a JSON object for one stretch of the video, so that the page need only parse the one it
    shows. It has ``people``, as ``[time, [[id, left, top, right, bottom, is_hidden], ...]]`` for
    each sample with anyone in it, and ``ball``, as ``[time, x, y]`` for each frame. Places are
    whole ``UNITS`` of the image.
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
                if states and time - states[-1].time > 1.5 * SAMPLE_SECONDS:
                    shot += 1  # nobody is interpolated across a gap
                table = np.array(people, np.float32).reshape(-1, 6)
                ids = table[:, 0].astype(np.int64)
                boxes = table[:, 1:5] / UNITS
                unseen = table[:, 5] * SAMPLE_SECONDS
                states.append(TrackerState(time, ids, boxes, unseen, np.ones(len(ids)), shot=shot))
        return Trajectories(states, margin=SAMPLE_SECONDS / 2)


def write_movement(path: Path, players: Trajectories, prediction: Prediction, fps: float) -> None:
    def samples() -> Iterator[list[Any]]:
        for time in np.arange(0, prediction.duration, SAMPLE_SECONDS).round(TIME_DECIMALS).tolist():
            state = players.at(time)
            if len(state.ids):
                columns = [state.ids, _units(state.boxes), ~state.visible]
                yield [time, np.column_stack(columns).tolist()]

    header = json.dumps({"format": FORMAT, "version": VERSION, "fps": fps})
    write_text(path, "\n".join([header, *_stretches(samples(), prediction)]) + "\n")


def _units(fractions: Any) -> Any:
    return np.round(np.multiply(fractions, UNITS)).astype(int).tolist()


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
