"""A user's own series, from NPZ, HDF5 or a table with a row for each step."""

import math
import re
from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from gar.core import limits
from gar.core.arrays import read_npz
from gar.core.errors import bad_input, first_line
from gar.core.progress import notice
from gar.core.tables import (
    UNIT_OF_WORD,
    Row,
    is_number,
    parse_clock_time,
    parse_number,
    read_rows,
    split_heading,
)
from gar.identify.series import Series
from gar.identify.settings import MIN_STEPS

# The fewest complete steps that a series may have, in all and for each observed value.
MIN_VISIBLE_STEPS = 30
MIN_STEPS_PER_VALUE = 4
LARGEST_VALUE = 1e300  # A series may have any scale that float64 holds.

# The arrays of truth that an NPZ file may hold beside x, and how many axes each has.
TRUTH_AXES = {"z": 3, "support": 3, "regime": 2}

BLANK_CELLS = ("", "nan", "na", "n/a", "#n/a", "null", "none")
RECORDING_COLUMNS = ("recording", "sequence", "session")
SUBJECT_COLUMNS = (
    *("subject", "participant", "patient", "person", "player", "animal", "mouse", "user"),
    *("trial", "episode", "run", "track", "video", "clip", "file", "seq", "uuid", "id"),
)
# The most telling first. pandas leaves its index unnamed, and reads that back as "Unnamed: 0".
TIME_COLUMNS = (
    *("frame", "step", "timestep", "time", "t", "timestamp", "datetime", "date"),
    *("frames", "timestamps", "elapsed", "elapsedtime", "seconds"),
    *("sample", "index", "idx", "unnamed", ""),
)


def read_series(path: Path) -> Series:
    """Read a series in the format that the file's suffix names. A step with a NaN is dropped.

    ``.npz`` holds ``x [B, T, K]`` with optional ``z``, ``support`` and ``regime``, or an array
    ``[T, K]`` for each recording. ``.h5`` and ``.hdf5`` hold a dataset ``[T, K]`` for each
    recording under ``scores/``, as MoSeq's do. Any other file is read as a table.
    """
    suffix = path.suffix.lower()
    if suffix == ".npz":
        arrays = read_npz(path)
        series = _with_truth(path, arrays) if "x" in arrays else _stack(path, arrays)
    else:
        series = _stack(path, _read_hdf5(path) if suffix in (".h5", ".hdf5") else _read_csv(path))

    recordings, steps, size = series.x.shape
    complete = series.visible.sum()
    needed = max(MIN_VISIBLE_STEPS, MIN_STEPS_PER_VALUE * size)
    if steps < MIN_STEPS or complete < needed or size == 0:
        cause = f"{complete} complete steps in recordings of up to {steps} are too few to fit"
        fix = (
            f"Give at least {MIN_VISIBLE_STEPS} steps, and {MIN_STEPS_PER_VALUE} for each "
            f"observed value, in recordings of {MIN_STEPS} or more."
        )
        raise bad_input(path, cause, fix)
    notice(f"{path}: {recordings} recording(s), {complete} complete steps of {size} values")
    return series


def _stack(path: Path, recordings: dict[str, np.ndarray]) -> Series:
    """Join recordings ``[T, K]`` of any lengths into one series, padded with NaN."""
    arrays = list(recordings.values())
    if not arrays:
        fix = "Store x [B, T, K], or an array [T, K] for each recording."
        raise bad_input(path, "it holds no recordings", fix)
    for name, array in recordings.items():
        if array.ndim != 2 or array.dtype.kind not in "fiu" or array.shape[1] != arrays[0].shape[1]:
            fix = "Store each recording as numbers [T, K], with one K."
            raise bad_input(path, f"'{name}' has the shape {array.shape}", fix)

    lengths = tuple(map(len, arrays))
    shape = (len(arrays), max(lengths), arrays[0].shape[1])
    limits.check_bytes(path, math.prod(shape) * np.dtype(float).itemsize, limits.ARRAY_BYTES)
    x = np.full(shape, np.nan)
    for index, array in enumerate(arrays):
        x[index, : len(array)] = array
    return Series(x, names=tuple(recordings), lengths=lengths)


def _with_truth(path: Path, arrays: dict[str, np.ndarray]) -> Series:
    x = arrays["x"]
    if x.ndim not in (2, 3) or x.dtype.kind not in "fiu":
        raise bad_input(path, f"x has the shape {x.shape}", "Store it as numbers [B, T, K].")
    truth = {name: arrays[name] for name in TRUTH_AXES if name in arrays}
    if x.ndim == 2:  # a single sequence
        x = x[None]
        truth = {name: values[None] for name, values in truth.items()}

    for name, values in truth.items():
        has_shape = values.ndim == TRUTH_AXES[name] and values.shape[:2] == x.shape[:2]
        if not has_shape or values.dtype.kind not in "fiub":
            fix = "Give it the same B and T, or leave it out."
            raise bad_input(path, f"'{name}' does not match x", fix)
    z = truth.get("z")
    support = truth["support"] > 0 if "support" in truth else None
    if z is not None and z.shape[-1] == 0:
        raise bad_input(path, "'z' holds no latents", "Leave it out.")
    if z is not None and support is not None and support.shape != z.shape:
        cause = f"'support' is {support.shape[-1]} wide, and 'z' {z.shape[-1]}"
        raise bad_input(path, cause, "Give it a column for each latent of z, or leave it out.")

    series = Series(x.astype(float), z=z, support=support, regime=truth.get("regime"))
    for name, values in truth.items():  # A dropped step and a missing latent are not scored.
        is_faulty = ~np.isfinite(values)
        is_faulty[~series.visible] = False
        if name == "z" and support is not None:
            is_faulty &= support
        if is_faulty.any():
            recording, step = np.argwhere(is_faulty)[0][:2]
            cause = f"'{name}' is NaN or infinite at step {step} of recording {recording}"
            fix = f"Fill it in, drop that step with a NaN in x, or leave '{name}' out."
            raise bad_input(path, cause, fix)

    if unused := [name for name in arrays if name != "x" and name not in truth]:
        notice(f"{path}: these arrays are not read: {', '.join(unused)}")
    return series


def _read_hdf5(path: Path) -> dict[str, np.ndarray]:
    import h5py

    limits.check_file(path, limits.ARRAY_BYTES)
    try:
        with h5py.File(path, "r") as file:
            group = file.get("scores")
            if not isinstance(group, h5py.Group):
                fix = "Store a dataset [T, K] for each recording under scores/."
                raise bad_input(path, "it has no group 'scores'", fix)
            names = natsorted(group, alg=ns.IGNORECASE)
            names = [name for name in names if isinstance(group[name], h5py.Dataset)]
            limits.check_bytes(path, sum(group[name].nbytes for name in names), limits.ARRAY_BYTES)
            return {name: np.asarray(group[name]) for name in names}
    except (OSError, KeyError, RuntimeError) as error:
        cause = f"cannot read it as HDF5 ({first_line(error)})"
        raise bad_input(path, cause, "Copy or export it again.") from error


def _read_csv(path: Path) -> dict[str, np.ndarray]:
    """Return each recording's values ``[T, K]`` by name, with NaN for a blank or a dropped step.

    Columns such as ``recording`` and ``subject`` divide the rows. Without one, the file is a single
    recording named after it. A column such as ``time`` or ``frame`` orders the rows and shows the
    gaps between them. Without one, a blank row is a dropped step.
    """
    all_rows = read_rows(path)
    names, rows = _split_header(path, all_rows)
    identifying, dividing = _recording_columns(names, rows)
    time_columns = _columns_named(names, TIME_COLUMNS)
    rows_of = _group(rows, dividing, time_columns)

    values = []
    for column, name in enumerate(names):
        if column in identifying + time_columns:
            continue
        if not any(is_number(row.cells[column]) for row in rows):
            notice(f"{path}: the column '{name}' holds no numbers and is left out")
        elif all(_counts_steps(own, column) for own in rows_of.values()):
            time_columns.append(column)
        else:
            values.append(column)
    clock = _find_clock(names, list(rows_of.values()), time_columns)

    strides = {} if clock else _strides(all_rows, rows)
    recordings = {}
    for name, own in rows_of.items():
        if clock:
            steps = _steps_by_time(own, clock, names[clock[-1]])
        else:
            steps = np.cumsum([0, *(strides.get(row.line, 1) for row in own[1:])])
        recordings[name] = np.full((steps.max() + 1, len(values)), np.nan)
        recordings[name][steps] = [[_value(row, column) for column in values] for row in own]

    left_out = sorted(set(identifying + time_columns) - set(dividing + clock))
    roles = {
        "values": values,
        "recordings by": dividing,
        "rows ordered by": clock,
        "left out": left_out,
    }
    listed = {role: ", ".join(f"'{names[column]}'" for column in roles[role]) for role in roles}
    notice(f"{path}: " + "; ".join(f"{role}: {text}" for role, text in listed.items() if text))
    if dropped := sum(map(len, recordings.values())) - len(rows):
        origin = "gaps in time" if clock else "blank rows"
        notice(f"{path}: {origin} count as {dropped} dropped step(s)")
    return recordings


def _split_header(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the columns' names or numbers, and the steps, each with a cell for every column."""
    for first, row in enumerate(rows):
        is_dropped = all(cell.lower() in BLANK_CELLS for cell in row.cells)
        if row.is_comment or not (is_dropped or sum(map(is_number, row.cells)) > 1):
            continue
        if not row.counts_up or first + 1 == len(rows):
            break
        # 0, 1, 2 is a header of pandas after an unnamed index or above decimals, and else a step.
        if row.cells[0] and all(cell.lstrip("-").isdecimal() for cell in rows[first + 1].cells):
            break
    else:
        fix = "Give a row for each step, with two or more values."
        raise bad_input(path, "it holds no rows of numbers", fix)

    steps = [row for row in rows[first:] if not row.is_comment]
    width = max(len(row.cells) for row in steps[:20])
    headers = [row.cells for row in rows[:first] if len(row.cells) >= width and not row.is_comment]
    if first and rows[first - 1].is_comment:  # NumPy writes its header as a comment.
        mark, *rest = rows[first - 1].cells
        words = rest if mark == "#" else [mark.lstrip("# "), *rest]
        # A sentence may have as many words by chance.
        is_known = mark != "#" or _columns_named(words[:1], (*TIME_COLUMNS, *RECORDING_COLUMNS))
        if len(words) == width and is_known:
            headers.append(words)
    names = headers[0] if headers else [str(column) for column in range(width)]

    steps = [row for row in steps if row.cells != names]  # Joined files repeat the header.
    for row in steps:
        if len(row.cells) > len(names):
            cause = f"the line has {len(row.cells)} cells for {len(names)} columns"
            raise row.error(cause, "Check its delimiters.")
        row.cells.extend([""] * (len(names) - len(row.cells)))
    return names, steps


def _columns_named(names: list[str], wanted: tuple[str, ...]) -> list[int]:
    """Return the columns with a ``wanted`` name, also as in ``frame_no``, in the order of those."""
    ranks = {}
    for column, heading in enumerate(names):
        name, remark = split_heading(heading)
        if name == "t" and remark and remark not in UNIT_OF_WORD:
            continue  # It is a temperature or a torque, such as T (°C).
        word = re.sub(r"[\s_.-]|: [0-9]+$", "", name)
        stem = re.sub(r"(id|idx|index|no|nr|num|number|name)$", "", word)
        if word in wanted:
            ranks[column] = wanted.index(word)
        elif len(stem) > 1 and stem in wanted:
            ranks[column] = wanted.index(stem)
    return sorted(ranks, key=ranks.__getitem__)


def _recording_columns(names: list[str], rows: list[Row]) -> tuple[list[int], list[int]]:
    """Return the columns that name a recording or a subject, and those that divide the rows."""
    identifying = sorted(_columns_named(names, RECORDING_COLUMNS))
    dividing = identifying[:1]
    for column in _columns_named(names, SUBJECT_COLUMNS):
        numbers = (parse_number(row.cells[column]) for row in rows)
        if all(number is None or number.is_integer() for number in numbers):  # or it is a value
            identifying.append(column)

    def count_groups(columns: list[int]) -> int:
        return len({tuple(row.cells[column] for column in columns) for row in rows})

    for column in identifying:
        # One that makes more groups than this only numbers the rows.
        if count_groups(dividing) < count_groups([*dividing, column]) <= len(rows) / 2:
            dividing.append(column)
    return identifying, dividing


def _group(rows: list[Row], dividing: list[int], times: list[int]) -> dict[str, list[Row]]:
    """Return each recording's rows, and refuse a row that is not a step, such as a total."""
    numeric_times = [column for column in times if not rows[0].cells[column].isalpha()]
    recordings = defaultdict(list)
    for row in rows:
        if any(row.cells[column].isalpha() for column in numeric_times):
            raise row.error("this line has a word for its time, so it is not a step", "Delete it.")
        name = "/".join(row.text(column, "recording") for column in dividing)
        recordings[name or row.path.stem].append(row)

    for name, steps in recordings.items():
        if len(steps) == 1:
            cause = f"this is the only step of the recording '{name[:40]}'"
            raise steps[0].error(cause, "Correct it or delete it.")
    return recordings


def _counts_steps(rows: list[Row], column: int) -> bool:
    """Whether a column always rises, and by the same amount but for a few gaps."""
    values = np.array([parse_number(row.cells[column]) for row in rows], float)
    if len(values) < 10 or not np.isfinite(values).all():  # A few may rise evenly by chance.
        return False
    intervals = np.diff(values)
    # Times in milliseconds at 30 frames a second differ by 3% by rounding.
    is_usual = np.isclose(intervals, np.median(intervals), rtol=0.05, atol=0)
    return bool((intervals > 0).all() and is_usual.mean() >= 0.9)


def _find_clock(names: list[str], recordings: list[list[Row]], columns: list[int]) -> list[int]:
    """Return the first of the time ``columns`` that gives each row a time of its own.

    The result is empty if none can be read as times, and has two columns for a date and a time.
    """
    candidates = [[column] for column in columns]
    if len(date_and_time := _columns_named(names, ("date", "time"))) == 2:
        candidates.insert(0, date_and_time)

    fault = None
    for candidate in candidates:
        times = [_times(rows, candidate) for rows in recordings]
        if not all((np.abs(each) <= LARGEST_VALUE).all() for each in times):
            continue
        repeats = []
        for rows, own_times in zip(recordings, times, strict=True):
            line_at: dict[float, int] = {}
            for row, time in zip(rows, own_times.tolist(), strict=True):
                if line_at.setdefault(time, row.line) != row.line:
                    repeats.append((row, line_at[time]))
        if not repeats:
            return candidate
        if fault is None and any(np.ptp(each) for each in times):  # A constant is no clock.
            row, line = repeats[0]
            cause = f"its '{names[candidate[-1]]}' is the same as that of line {line}"
            fix = "add a column 'recording' that tells their series apart."
            fault = row.error(cause, f"Delete one of the two, or {fix}")
    if fault:
        raise fault
    return []


def _times(rows: list[Row], columns: list[int]) -> np.ndarray:
    """Return each row's number, or its clock time or ISO date in seconds, or else NaN."""

    def parse(text: str) -> float:
        for parser in (parse_number, parse_clock_time):
            if (value := parser(text)) is not None:
                return value
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return math.nan
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    return np.array([parse(" ".join(row.cells[column] for column in columns)) for row in rows])


def _steps_by_time(rows: list[Row], clock: list[int], heading: str) -> np.ndarray:
    """Place the rows on evenly spaced steps, counted from the earliest."""
    times = _times(rows, clock)
    order = np.argsort(times)
    intervals = np.diff(times[order])
    usual = np.quantile(intervals, 1 / 2, method="lower")
    # Rounded times make any one interval inexact, and a long gap would multiply the error.
    step_length = intervals[intervals < 1.5 * usual].mean()
    strides = np.round(intervals / step_length).clip(min=1)
    if strides.sum() > 10 * len(rows):  # It would be nearly all gaps.
        cause = f"its '{heading}' comes {strides.max():,.0f} steps after the one before"
        fix = "Correct it, or start a new recording here with a column 'recording'."
        raise rows[order[strides.argmax() + 1]].error(cause, fix)

    steps = np.zeros(len(rows), int)
    steps[order[1:]] = np.cumsum(strides)
    return steps


def _strides(rows: list[Row], steps: list[Row]) -> dict[int, int]:
    """Return by line how many rows each step is below the last. A file may be double-spaced."""
    lines = {row.line for row in steps}
    distances = {}
    for previous, row in pairwise(rows):
        if previous.line in lines and row.line in lines:
            last_line = previous.line + sum(cell.count("\n") for cell in previous.cells)
            distances[row.line] = row.line - last_line
    spacing = min(distances.values(), default=1)
    return {line: distance // spacing for line, distance in distances.items()}


def _value(row: Row, column: int) -> float:
    is_blank = row.cells[column].lower() in BLANK_CELLS
    return math.nan if is_blank else row.number(column, "value", LARGEST_VALUE)
