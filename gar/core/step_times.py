"""Placing the rows of a table on evenly spaced steps, by their times."""

import math
from datetime import UTC, datetime

import numpy as np

from gar.core.cells import parse_clock_time, parse_number

GAP_INTERVALS = 1.5
"""An interval of this many times the usual one has a gap in it. A shorter one is jitter."""

FEWEST_COUNTED = 10
"""Fewer values than this may rise evenly by chance."""

EVEN_SHARE = 0.9
"""The share of a counter's intervals that are the usual one. The others are gaps."""

EVEN_TOLERANCE = 0.05
"""Of the usual interval. Times in milliseconds at 30 frames a second differ by 3% by rounding."""


def parse_instant(text: str) -> float:
    """Return a number, or a clock time or an ISO date in seconds. Any other text gives NaN.

    Example:
        >>> parse_instant("1:15.5"), parse_instant("1970-01-02 00:00:01"), parse_instant("noon")
        (75.5, 86401.0, nan)
    """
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
    """Return the step of each of two or more distinct ``times [T]``, counted from the earliest.

    Example:
        >>> step_numbers(np.array([0.033, 0.0, 0.067, 0.1, 0.2])).tolist()
        [1.0, 0.0, 2.0, 3.0, 6.0]
    """
    order = np.argsort(times)
    intervals = np.diff(times[order])
    usual = np.quantile(intervals, 1 / 2, method="lower")
    # Rounded times make any one interval inexact, and a long gap would multiply the error.
    step_length = intervals[intervals < GAP_INTERVALS * usual].mean()
    strides = np.round(intervals / step_length).clip(min=1)

    steps = np.zeros(len(times))
    steps[order[1:]] = np.cumsum(strides)
    return steps
