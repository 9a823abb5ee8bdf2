"""A user's own path of the ball, in the format of ``ball.csv``, as passages."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from gar.core.errors import GarError, bad_input
from gar.core.tables import Record, read_rows, read_table, split_heading
from gar.perception.ball import Candidates
from gar.perception.camera import IDENTITY, CameraPath, working_size
from gar.perception.detector import is_far_outside
from gar.perception.flights import Flight
from gar.perception.passages import LEAD, LONGEST_PASSAGE, PAUSE, TAIL, Passage, find_passages
from gar.video.frames import Source

UNSEEN_CELLS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
UNSEEN_PLACES = ([0, 0], [-1, -1])  # as the Volleyball dataset and TrackNet mark a lost ball
IN_SECONDS = "Give seconds from the first frame, in a column 'time'."


def read_ball(path: Path, source: Source) -> tuple[list[Passage], list[str]]:
    """Return the passages of a table of ``time,x,y`` for this video, and any warnings."""
    rows = _read_rows(path, source)
    if len(rows) == 0:
        return [], [f"{path.name}: it has no place of the ball"]
    times = rows[:, 0]
    if len(times) > 2 and (times % 1 == 0).all():
        raise bad_input(
            path, "its times are all whole numbers, so they look like frames", IN_SECONDS
        )

    warnings = []
    duration = source.duration
    if times[-1] > duration:  # a header can lie
        duration = source.info().duration
    is_inside = times <= duration
    overrun = f"it goes on to {times[-1]:g} s, and the video ends at {duration:.1f} s"
    if is_inside.mean() < 0.9:
        raise bad_input(path, overrun, f"Check that it was made on this video. {IN_SECONDS}")
    if not is_inside.all():
        warnings.append(f"{path.name}: {overrun}")
    rows = rows[is_inside]

    size = working_size(source.width, source.height)
    flights = _flights(rows, size)
    sample = rows[:1000]
    as_given = [flight for flight in flights if flight.end <= sample[-1, 0]]
    upturned = _flights(sample * (1, 1, -1) + (0, 0, 1), size)
    falls, rises = (sum(max(0, flight.sag) for flight in each) for each in (as_given, upturned))
    if rises > 2 * falls + 25:  # pixels
        raise bad_input(path, "the ball falls upwards", "Count y from the top of the image.")

    runs = np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) > PAUSE) + 1)
    runs = [part for run in runs for part in _shortened(run, flights)]
    passages = []
    start = 0.0
    for run, following in zip(runs, [*runs[1:], None], strict=True):
        first, last = run[[0, -1], 0]
        start = max(start, first - LEAD)
        end = min(last + TAIL, duration if following is None else following[0, 0])
        frame_times = np.arange(start, max(end, start + 1e-6), 1 / source.fps)
        camera = CameraPath(frame_times, np.tile(IDENTITY, (len(frame_times), 1, 1)), size)
        own = [flight for flight in flights if first <= flight.start <= last]
        passages.append(Passage(own, camera, given=run))
        start = end
    return passages, warnings


def _read_rows(path: Path, source: Source) -> np.ndarray:
    """Return the time, x and y ``[P, 3]`` of the rows in which the ball is seen, in order."""
    try:
        table = read_table(path, ("time", "x", "y"))
    except GarError as error:
        for row in read_rows(path)[:5]:
            names = [split_heading(cell)[0] for cell in row.cells]
            if {"frame", "x", "y"} <= set(names) and "time" not in names:
                raise row.error("it counts frames", IN_SECONDS) from error
        raise

    places: dict[float, list[float]] = {}
    for record in table.records:
        record.check_width()
        place = _place(record)
        if place is None:
            continue
        if is_far_outside(np.array(place)):
            cause = f"x and y are {place[0]:g} and {place[1]:g}, which look like pixels"
            size = f"{source.width} by {source.height}"
            fix = f"Give fractions of the image, by dividing by its size. This video is {size}."
            raise record.row.error(cause, fix)
        time = record.seconds()
        if not np.allclose(places.setdefault(time, place), place, atol=0.01):
            cause = f"the ball is in two places at {time:g} s"
            raise record.row.error(cause, "Give one row for each time, with enough decimals.")
    return np.reshape([[time, *place] for time, place in sorted(places.items())], (-1, 3))


def _place(record: Record) -> list[float] | None:
    if all(record.cell(name).lower() in UNSEEN_CELLS for name in "xy"):
        return None
    place = [record.row.number(record.header.columns[name], name) for name in "xy"]
    return None if place in UNSEEN_PLACES else place


def _flights(rows: np.ndarray, size: tuple[int, int]) -> list[Flight]:
    """Fit flights to the rows. Their bends say when people are worth detecting."""
    sure = np.array([10.0])  # log-odds
    frames = (Candidates(row[0], 0, IDENTITY, row[None, 1:] * size, sure) for row in rows)
    passages = chain.from_iterable(part.passages for part in find_passages(frames, size))
    return [flight for passage in passages for flight in passage.flights]


def _shortened(run: np.ndarray, flights: list[Flight]) -> Iterator[np.ndarray]:
    """Divide a path that follows the ball through the breaks, where it rests for longest."""
    first, last = run[[0, -1], 0]
    if last - first <= LONGEST_PASSAGE:
        yield run
        return
    inside = [flight for flight in flights if first < flight.start and flight.end < last]
    ends = np.array([first, *(flight.end for flight in inside)])
    starts = np.array([*(flight.start for flight in inside), last])
    longest = np.argmax(starts - ends)
    middle = np.searchsorted(run[:, 0], (ends[longest] + starts[longest]) / 2)
    for half in np.split(run, [np.clip(middle, 1, len(run) - 1)]):
        yield from _shortened(half, flights)
