"""Where the players and the ball are, compactly, for drawing them without the models.

After a header, each line of ``movement.jsonl`` is a JSON object for one stretch of the video, so
that the report page need only parse the stretch that it shows. Places are whole numbers, in
``UNITS`` of the image.
"""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import atomic_write, check_format, read_text
from gar.timeline.results import TIME_DECIMALS, Prediction
from gar.tracking.state import TrackerState
from gar.tracking.trajectories import Trajectories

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

    Example:
        >>> line = '{"people": [[0.2, [[7, 200, 400, 300, 1200, 0]]]], "ball": []}'
        >>> Movement([line], fps=25).players().at(0.2).ids.tolist()
        [7]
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
