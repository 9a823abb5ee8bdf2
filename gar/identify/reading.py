"""A user's own series, from NPZ, HDF5 or CSV."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted, ns

from gar.core import limits
from gar.core.arrays import read_npz
from gar.core.errors import bad_input, first_line
from gar.core.progress import notice
from gar.core.tables import (
    Row,
    is_number,
    names_time_unit,
    parse_clock_time,
    parse_number,
    read_rows,
    split_heading,
)
from gar.identify.series import Series
from gar.identify.settings import MIN_STEPS

# Placing the rows of a table on evenly spaced steps, by their times.


GAP_INTERVALS = 1.5
"""An interval of this many times the usual one has a gap in it. A shorter one is jitter."""

FEWEST_COUNTED = 10
"""Fewer values than this may rise evenly by chance."""

EVEN_SHARE = 0.9
"""The share of a counter's intervals that are the usual one. The others are gaps."""

EVEN_TOLERANCE = 0.05
"""Of the usual interval. Times in milliseconds at 30 frames a second differ by 3% by rounding."""


def parse_instant(text: str) -> float:
    """Return a number, or a clock time or an ISO date in seconds. Any other text gives NaN."""
    for parse in (parse_number, parse_clock_time):
        value = parse(text)
        if value is not None:
            return value
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def is_counter(values: np.ndarray) -> bool:
    """Tell whether ``values [T]`` always rise, and nearly always by the same amount."""
    if len(values) < FEWEST_COUNTED or not np.isfinite(values).all():
        return False
    intervals = np.diff(values)
    if not (intervals > 0).all():
        return False
    is_usual = np.isclose(intervals, np.median(intervals), rtol=EVEN_TOLERANCE, atol=0)
    return bool(is_usual.mean() >= EVEN_SHARE)


def step_numbers(times: np.ndarray) -> np.ndarray:
    """Return the step of each of two or more distinct ``times [T]``, counted from the earliest."""
    order = np.argsort(times)
    intervals = np.diff(times[order])
    usual = np.quantile(intervals, 1 / 2, method="lower")
    # Rounded times make any one interval inexact, and a long gap would multiply the error.
    step_length = intervals[intervals < GAP_INTERVALS * usual].mean()
    strides = np.round(intervals / step_length).clip(min=1)

    steps = np.zeros(len(times))
    steps[order[1:]] = np.cumsum(strides)
    return steps


# Recordings from a delimited text file, which has a row for each step.


BLANK_CELLS = ("", "nan", "na", "n/a", "#n/a", "null", "none")
"""The ways in which a missing value is written, in lower case."""

RECORDING_COLUMNS = ("recording", "sequence", "session")
"""The names of a column that says which recording a row belongs to."""

SUBJECT_COLUMNS = (
    *("subject", "participant", "patient", "person", "player", "animal", "mouse", "user"),
    *("trial", "episode", "run", "track", "video", "clip", "file", "seq", "uuid", "id"),
)
"""The names of other columns that divide the rows into recordings."""

TIME_COLUMNS = (
    *("frame", "step", "timestep", "time", "t", "timestamp", "datetime", "date"),
    *("frames", "timestamps", "elapsed", "elapsedtime", "seconds"),
    *("sample", "index", "idx", "unnamed", ""),
)
"""The names of a column that counts the steps and is not data, with the most telling first.

pandas leaves its index unnamed, and calls it ``Unnamed: 0`` when it reads the file back.
"""

NAME_ENDING = re.compile(r"(id|idx|index|no|nr|num|number|name)$")
"""What may follow one of those names, as in ``subject_id`` and ``frame_no``."""

MAX_STEPS_PER_ROW = 10
"""A recording may be this many times as long as its rows, once its gaps are opened."""

WIDTH_SAMPLE_ROWS = 20
"""How many rows of data are read to find the number of columns."""

LARGEST_VALUE = 1e300
"""The largest size of a value. A series may have any scale that float64 holds."""

MAX_QUOTED_LENGTH = 40
"""The most characters of a recording's name that a message repeats."""


def _is_blank(cell: str) -> bool:
    return cell.lower() in BLANK_CELLS


def _is_step(row: Row) -> bool:
    """Return whether the row holds two numbers or more, or is a dropped step."""
    numbers = sum(is_number(cell) for cell in row.cells)
    return numbers > 1 or all(_is_blank(cell) for cell in row.cells)


def _is_numbered_header(row: Row, next_row: Row) -> bool:
    """Return whether the row is 0, 1, 2 and so on above decimals, as pandas names its columns."""
    names = row.cells[1:] if not row.cells[0] else row.cells
    counts_up = names == [str(column) for column in range(len(names))]
    next_is_whole = all(cell.lstrip("-").isdecimal() for cell in next_row.cells)
    return counts_up and (not row.cells[0] or not next_is_whole)


def _first_step(path: Path, rows: list[Row]) -> int:
    """Return the index of the first row below the titles and the header."""
    for index, row in enumerate(rows):
        if row.is_comment or not _is_step(row):
            continue
        is_last = index + 1 == len(rows)
        if is_last or not _is_numbered_header(row, rows[index + 1]):
            return index
    fix = "Give a row for each step, with two or more values."
    raise bad_input(path, "it holds no rows of numbers", fix)


def _header(above: list[Row], steps: list[Row]) -> list[str]:
    """Return the first row above the steps that is as wide as they are, or else column numbers."""
    width = max(len(row.cells) for row in steps[:WIDTH_SAMPLE_ROWS])
    for row in above:
        if len(row.cells) >= width and not row.is_comment:
            return row.cells

    if above and above[-1].is_comment:  # NumPy writes its header as a comment.
        first_name, *names = above[-1].cells
        if first_name != "#":
            names.insert(0, first_name.lstrip("# "))
        if len(names) == width and _names_a_known_column(above[-1], names):
            return names
    return [str(column) for column in range(width)]


def _names_a_known_column(comment: Row, names: list[str]) -> bool:
    """Return whether a comment is a header, and not a sentence of the same number of words."""
    is_spaced = comment.cells[0] == "#"
    return not is_spaced or bool(_columns_named(names[:1], (*TIME_COLUMNS, *RECORDING_COLUMNS)))


@dataclass(frozen=True)
class _Table:
    """A file's steps.

    Attributes:
        names: The columns' names.
        rows: The steps, each with a cell for every column.
        blanks_above: How many blank rows lie between a step and the one before, by its line.
    """

    names: list[str]
    rows: list[Row]
    blanks_above: dict[int, int]


def _read_table(path: Path) -> _Table:
    rows = read_rows(path)
    first = _first_step(path, rows)
    body = [row for row in rows[first:] if not row.is_comment]
    header = _header(above=rows[:first], steps=body)
    steps = [row for row in body if row.cells != header]  # joined files repeat the header

    for row in steps:
        absent_cells = len(header) - len(row.cells)
        if absent_cells < 0:
            cause = f"the line has {len(row.cells)} cells for {len(header)} columns"
            raise row.error(cause, "Check its delimiters.")
        row.cells.extend([""] * absent_cells)
    return _Table(header, steps, _blanks_above(rows, steps))


def _blanks_above(rows: list[Row], steps: list[Row]) -> dict[int, int]:
    """Count the blank rows between steps. In a double-spaced file, every other line is no row."""
    step_lines = {row.line for row in steps}
    distances = {}
    for previous, row in pairwise(rows):
        if previous.line in step_lines and row.line in step_lines:
            last_line = previous.line + sum(cell.count("\n") for cell in previous.cells)
            distances[row.line] = row.line - last_line
    spacing = min(distances.values(), default=1)
    return {line: distance // spacing - 1 for line, distance in distances.items()}


def _columns_named(names: list[str], wanted: tuple[str, ...]) -> list[int]:
    """Return the columns with one of the ``wanted`` names, in the order of those."""
    ranks = {}
    for column, heading in enumerate(names):
        name, remark = split_heading(heading)
        if name == "t" and remark and not names_time_unit(remark):
            continue  # It is a temperature or a torque, such as T (°C).
        word = re.sub(r"[\s_.-]|: [0-9]+$", "", name)
        stem = NAME_ENDING.sub("", word)
        if word in wanted:
            ranks[column] = wanted.index(word)
        elif len(stem) > 1 and stem in wanted:
            ranks[column] = wanted.index(stem)
    return sorted(ranks, key=ranks.__getitem__)


def _subject_columns(table: _Table) -> list[int]:
    """Return the columns that name a subject. One with fractions is a value, whatever its name."""
    columns = []
    for column in _columns_named(table.names, SUBJECT_COLUMNS):
        numbers = (parse_number(row.cells[column]) for row in table.rows)
        if all(number is None or number.is_integer() for number in numbers):
            columns.append(column)
    return columns


def _count_groups(rows: list[Row], columns: list[int]) -> int:
    return len({tuple(row.cells[column] for column in columns) for row in rows})


def _dividing_columns(rows: list[Row], named: list[int], subjects: list[int]) -> list[int]:
    """Return the first ``named`` column, and each other one that divides the rows further."""
    columns = named[:1]
    for column in (*named[1:], *subjects):
        groups = _count_groups(rows, [*columns, column])
        numbers_the_rows = groups > len(rows) / 2
        if groups > _count_groups(rows, columns) and not numbers_the_rows:
            columns.append(column)
    return columns


def _value_columns(path: Path, table: _Table, skipped: list[int]) -> list[int]:
    """Return the columns that hold a number somewhere, and tell the user of the others."""
    columns = []
    for column, name in enumerate(table.names):
        if column in skipped:
            continue
        if any(is_number(row.cells[column]) for row in table.rows):
            columns.append(column)
        else:
            notice(f"{path}: the column '{name}' holds no numbers and is left out")
    return columns


def _group_by_recording(
    rows: list[Row], recording_columns: list[int], time_columns: list[int]
) -> dict[str, list[Row]]:
    """Return each recording's rows, and refuse a row that is not a step, such as a total."""
    word_columns = {column for column in time_columns if rows[0].cells[column].isalpha()}
    recordings = defaultdict(list)
    for row in rows:
        times = [row.cells[column] for column in time_columns if column not in word_columns]
        if any(time.isalpha() for time in times):
            raise row.error("this line has a word for its time, so it is not a step", "Delete it.")
        parts = [row.text(column, "recording") for column in recording_columns]
        recordings["/".join(parts) or row.path.stem].append(row)

    for name, steps in recordings.items():
        if len(steps) == 1:
            cause = f"this is the only step of the recording '{name[:MAX_QUOTED_LENGTH]}'"
            raise steps[0].error(cause, "Correct it or delete it.")
    return recordings


def _counts_steps(recordings: dict[str, list[Row]], column: int) -> bool:
    """Return whether a column rises evenly in every recording, whatever its name."""
    for rows in recordings.values():
        numbers = [parse_number(row.cells[column]) for row in rows]
        if not is_counter(np.array(numbers, float)):
            return False
    return True


def _times(rows: list[Row], columns: list[int]) -> np.ndarray:
    """Return each row's time, which may be a date and a time of day, or NaN if it has none."""
    texts = [" ".join(row.cells[column] for column in columns) for row in rows]
    return np.array([parse_instant(text) for text in texts])


def _clock(names: list[str], recordings: dict[str, list[Row]], columns: list[int]) -> list[int]:
    """Return the first of the time ``columns`` that gives each row a time of its own.

    The result is empty if none can be read as times, and has two columns for a date and a time.
    """
    candidates = [[column] for column in columns]
    date_and_time = _columns_named(names, ("date", "time"))
    if len(date_and_time) == 2:
        candidates.insert(0, date_and_time)

    repeats = []
    for candidate in candidates:
        times = [_times(rows, candidate) for rows in recordings.values()]
        if not all((np.abs(each) <= LARGEST_VALUE).all() for each in times):
            continue
        repeat = _first_repeat(recordings, times)
        if repeat is None:
            return candidate
        is_constant = all(np.ptp(each) == 0 for each in times)
        if not is_constant:
            repeats.append((candidate[-1], *repeat))

    if repeats:
        column, row, earlier = repeats[0]
        cause = f"its '{names[column]}' is the same as that of line {earlier.line}"
        fix = "Delete one of the two, or add a column 'recording' that tells their series apart."
        raise row.error(cause, fix)
    return []


def _first_repeat(
    recordings: dict[str, list[Row]], times: list[np.ndarray]
) -> tuple[Row, Row] | None:
    """Return a row that has the time of an earlier one in its recording, and that earlier one."""
    for rows, row_times in zip(recordings.values(), times, strict=True):
        row_at: dict[float, Row] = {}
        for row, time in zip(rows, row_times.tolist(), strict=True):
            earlier = row_at.setdefault(time, row)
            if earlier is not row:
                return row, earlier
    return None


def _steps_of_rows(table: _Table, rows: list[Row], clock: list[int]) -> np.ndarray:
    """Return each row's step: by its time, or else by its place among the rows and blank rows."""
    if not clock:
        strides = [1 + table.blanks_above.get(row.line, 0) for row in rows[1:]]
        return np.cumsum([0, *strides])

    steps = step_numbers(_times(rows, clock))
    if steps.max() > MAX_STEPS_PER_ROW * len(rows):
        order = np.argsort(steps)
        gaps = np.diff(steps[order])
        row_after_gap = rows[order[gaps.argmax() + 1]]
        cause = f"its '{table.names[clock[-1]]}' comes {gaps.max():,.0f} steps after the one before"
        fix = "Correct it, or start a new recording here with a column 'recording'."
        raise row_after_gap.error(cause, fix)
    return steps.astype(int)


def _value(row: Row, column: int) -> float:
    if _is_blank(row.cells[column]):
        return np.nan
    return row.number(column, "value", LARGEST_VALUE)


def _values(rows: list[Row], steps: np.ndarray, columns: list[int]) -> np.ndarray:
    """Return those columns of the rows as ``[T, K]``, with NaN at a step that has no row."""
    values = np.full((steps.max() + 1, len(columns)), np.nan)
    for row, step in zip(rows, steps, strict=True):
        values[step] = [_value(row, column) for column in columns]
    return values


def _announce(path: Path, names: list[str], roles: dict[str, list[int]]) -> None:
    """Say which columns were taken for what."""
    phrases = []
    for role, columns in roles.items():
        if columns:
            listed = ", ".join(f"'{names[column]}'" for column in columns)
            phrases.append(f"{role}: {listed}")
    notice(f"{path}: {'; '.join(phrases)}")


def read_csv_recordings(path: Path) -> dict[str, np.ndarray]:
    """Return each recording's values ``[T, K]`` by name, with NaN for a blank or a dropped step.

    Columns such as ``recording`` and ``subject`` divide the rows. Without one, the file is a single
    recording named after it. A column such as ``time`` or ``frame`` orders the rows and shows the
    gaps between them. Without one, a blank row is a dropped step.
    """
    table = _read_table(path)
    named = sorted(_columns_named(table.names, RECORDING_COLUMNS))
    subjects = _subject_columns(table)
    time_columns = _columns_named(table.names, TIME_COLUMNS)
    recording_columns = _dividing_columns(table.rows, named, subjects)
    rows_of = _group_by_recording(table.rows, recording_columns, time_columns)

    not_values = [*named, *subjects, *time_columns]
    numeric = _value_columns(path, table, not_values)
    counters = [column for column in numeric if _counts_steps(rows_of, column)]
    value_columns = [column for column in numeric if column not in counters]
    clock = _clock(table.names, rows_of, time_columns + counters)

    recordings = {}
    for name, rows in rows_of.items():
        recordings[name] = _values(rows, _steps_of_rows(table, rows, clock), value_columns)

    left_out = set(not_values + counters) - set(recording_columns + clock)
    roles = {
        "values": value_columns,
        "recordings by": recording_columns,
        "rows ordered by": clock,
        "left out": sorted(left_out),
    }
    _announce(path, table.names, roles)
    dropped_steps = sum(len(values) for values in recordings.values()) - len(table.rows)
    if dropped_steps:
        origin = "gaps in time" if clock else "blank rows"
        notice(f"{path}: {origin} count as {dropped_steps} dropped step(s)")
    return recordings


NUMBER_KINDS = "fiu"
"""NumPy's codes for floats, signed integers and unsigned integers."""

TRUTH_KINDS = NUMBER_KINDS + "b"
"""The truth may also be boolean, as a support is."""

TRUTH_AXES = {"z": 3, "support": 3, "regime": 2}
"""The arrays of truth that an NPZ file may hold beside ``x``, and how many axes each has."""

MIN_VISIBLE_STEPS = 30
"""The fewest complete steps that a series may have."""

MIN_STEPS_PER_VALUE = 4
"""The fewest complete steps that a series may have for each observed value."""


def _check_recordings(path: Path, recordings: dict[str, np.ndarray]) -> None:
    """Refuse anything but one or more arrays of numbers ``[T, K]`` with the same K."""
    if not recordings:
        fix = "Store x [B, T, K], or an array [T, K] for each recording."
        raise bad_input(path, "it holds no recordings", fix)

    first = next(iter(recordings.values()))
    for name, values in recordings.items():
        is_table = values.ndim == 2 and values.dtype.kind in NUMBER_KINDS
        if not is_table or values.shape[1] != first.shape[1]:
            fix = "Store each recording as numbers [T, K], with one K."
            raise bad_input(path, f"'{name}' has the shape {values.shape}", fix)


def _stack(path: Path, recordings: dict[str, np.ndarray]) -> Series:
    """Join recordings ``[T, K]`` of any lengths into one series, padded with NaN."""
    _check_recordings(path, recordings)
    arrays = list(recordings.values())
    lengths = tuple(len(values) for values in arrays)
    steps = max(lengths)
    size = arrays[0].shape[1]
    padded_bytes = len(arrays) * steps * size * np.dtype(float).itemsize
    limits.check_bytes(path, padded_bytes, limits.ARRAY_BYTES)

    x = np.full((len(arrays), steps, size), np.nan)
    for index, values in enumerate(arrays):
        x[index, : len(values)] = values
    return Series(x, names=tuple(recordings), lengths=lengths)


def _check_truth(path: Path, truth: dict[str, np.ndarray], x: np.ndarray) -> None:
    """Refuse an array of truth that does not have an entry for each step of ``x``."""
    for name, values in truth.items():
        has_shape = values.ndim == TRUTH_AXES[name] and values.shape[:2] == x.shape[:2]
        if not has_shape or values.dtype.kind not in TRUTH_KINDS:
            fix = "Give it the same B and T, or leave it out."
            raise bad_input(path, f"'{name}' does not match x", fix)

    if "z" in truth and truth["z"].shape[-1] == 0:
        raise bad_input(path, "'z' holds no latents", "Leave it out.")
    if "z" in truth and "support" in truth and truth["support"].shape != truth["z"].shape:
        cause = f"'support' is {truth['support'].shape[-1]} wide, and 'z' {truth['z'].shape[-1]}"
        raise bad_input(path, cause, "Give it a column for each latent of z, or leave it out.")


def _check_truth_is_finite(path: Path, truth: dict[str, np.ndarray], series: Series) -> None:
    """Refuse NaN where it would be scored. A dropped step and a missing latent are not."""
    for name, values in truth.items():
        is_faulty = ~np.isfinite(values)
        is_faulty[~series.visible] = False
        if name == "z" and series.support is not None:
            is_faulty &= series.support
        if is_faulty.any():
            recording, step = np.argwhere(is_faulty)[0][:2]
            cause = f"'{name}' is NaN or infinite at step {step} of recording {recording}"
            fix = f"Fill it in, drop that step with a NaN in x, or leave '{name}' out."
            raise bad_input(path, cause, fix)


def _read_npz_series(path: Path) -> Series:
    """Read ``x`` with any truth beside it, or else an array for each recording."""
    arrays = read_npz(path)
    if "x" not in arrays:
        return _stack(path, arrays)

    x = arrays["x"]
    if x.ndim not in (2, 3) or x.dtype.kind not in NUMBER_KINDS:
        raise bad_input(path, f"x has the shape {x.shape}", "Store it as numbers [B, T, K].")
    truth = {name: arrays[name] for name in TRUTH_AXES if name in arrays}
    if x.ndim == 2:  # a single sequence
        x = x[None]
        truth = {name: values[None] for name, values in truth.items()}
    _check_truth(path, truth, x)

    support = truth["support"] > 0 if "support" in truth else None
    series = Series(x.astype(float), z=truth.get("z"), support=support, regime=truth.get("regime"))
    _check_truth_is_finite(path, truth, series)

    unused = [name for name in arrays if name != "x" and name not in truth]
    if unused:
        notice(f"{path}: these arrays are not read: {', '.join(unused)}")
    return series


def _read_scores(path: Path, file: Any) -> dict[str, np.ndarray]:
    """Read the datasets under ``scores/`` of an open HDF5 file, with 9 before 10."""
    import h5py

    group = file.get("scores")
    if not isinstance(group, h5py.Group):
        fix = "Store a dataset [T, K] for each recording under scores/."
        raise bad_input(path, "it has no group 'scores'", fix)

    names = natsorted(group, alg=ns.IGNORECASE)
    datasets = {name: group[name] for name in names if isinstance(group[name], h5py.Dataset)}
    total_bytes = sum(dataset.nbytes for dataset in datasets.values())
    limits.check_bytes(path, total_bytes, limits.ARRAY_BYTES)
    return {name: np.asarray(dataset) for name, dataset in datasets.items()}


def _read_hdf5_recordings(path: Path) -> dict[str, np.ndarray]:
    """Read a file in MoSeq's layout."""
    import h5py

    limits.check_file(path, limits.ARRAY_BYTES)
    try:
        with h5py.File(path, "r") as file:
            return _read_scores(path, file)
    except (OSError, KeyError, RuntimeError) as error:
        cause = f"cannot read it as HDF5 ({first_line(error)})"
        raise bad_input(path, cause, "Copy or export it again.") from error


def _check_enough_steps(path: Path, series: Series) -> None:
    _, steps, size = series.x.shape
    visible_steps = series.visible.sum()
    needed = max(MIN_VISIBLE_STEPS, MIN_STEPS_PER_VALUE * size)
    if steps < MIN_STEPS or visible_steps < needed or size == 0:
        cause = f"{visible_steps} complete steps in recordings of up to {steps} are too few to fit"
        fix = (
            f"Give at least {MIN_VISIBLE_STEPS} steps, and {MIN_STEPS_PER_VALUE} for each "
            f"observed value, in recordings of {MIN_STEPS} or more."
        )
        raise bad_input(path, cause, fix)


def read_series(path: Path) -> Series:
    """Read a series in the format that the file's suffix names. A step with a NaN is dropped.

    ``.npz`` holds ``x [B, T, K]`` with optional ``z``, ``support`` and ``regime``, or an array
    ``[T, K]`` for each recording. ``.h5`` and ``.hdf5`` hold a dataset ``[T, K]`` for each
    recording under ``scores/``. Any other file is read as CSV, with a row for each step.
    """
    suffix = path.suffix.lower()
    if suffix == ".npz":
        series = _read_npz_series(path)
    elif suffix in (".h5", ".hdf5"):
        series = _stack(path, _read_hdf5_recordings(path))
    else:
        series = _stack(path, read_csv_recordings(path))
    _check_enough_steps(path, series)

    recordings, _, size = series.x.shape
    complete_steps = series.visible.sum()
    notice(f"{path}: {recordings} recording(s), {complete_steps} complete steps of {size} values")
    return series
