"""The unit of a table's column of times, as its heading states it."""

import re
from dataclasses import dataclass

from gar.core.cells import Row, is_clock_time, parse_number

SECONDS_IN = {
    "microseconds": 1e-6,
    "milliseconds": 1e-3,
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3600.0,
    "days": 86_400.0,
}

SPELLINGS = {
    "microseconds": ("us", "μs", "usec", "microsecond", "microseconds"),
    "milliseconds": ("ms", "msec", "msecs", "millis", "millisec", "millisecond", "milliseconds"),
    "seconds": ("s", "ss", "sec", "secs", "second", "seconds"),
    "minutes": ("m", "mm", "min", "mins", "minute", "minutes"),
    "hours": ("h", "hh", "hr", "hrs", "hour", "hours"),
    "days": ("d", "day", "days"),
    "frames": ("f", "ff", "fr", "frame", "frames"),
}

TYPED_DECIMALS = 3
"""People give seconds to the millisecond at most. A fraction of a day needs more decimals."""

SHORTEST_FRAME = 0.01
"""Seconds. No moment is labelled between this and zero, but 0.01 days are 14 minutes."""

WRITE_SECONDS = "Write seconds (75.5) or minutes and seconds (1:15.5)"

_UNIT_OF_WORD = {word: unit for unit, words in SPELLINGS.items() for word in words}
_WORD = re.compile(r"[^\W\d_]+")
_BRACKET = re.compile(r"[(\[]")


def split_heading(heading: str) -> tuple[str, str]:
    """Divide a column's heading into its name and a remark or unit, both in lower case.

    Example:
        >>> split_heading("Time [ms]"), split_heading("time_ms"), split_heading("time_out")
        (('time', 'ms'), ('time', 'ms'), ('time_out', ''))
    """
    name, *remarks = _BRACKET.split(heading.casefold(), maxsplit=1)
    name = name.strip()
    if remarks:
        return name, remarks[0].rstrip(")] ")
    words = [word for word in _WORD.findall(name) if word != "in"]
    if len(words) == 2 and words[1] in _UNIT_OF_WORD:
        return words[0], words[1]
    return name, ""


def names_time_unit(remark: str) -> bool:
    """Tell whether the remark of a heading is a unit of time, and not one such as ``°f``."""
    return remark in _UNIT_OF_WORD


@dataclass(frozen=True)
class TimeColumn:
    """A column of times, whose plain numbers are in the unit that its heading states.

    Attributes:
        position: Its place among the columns, counted from 0.
        stated_unit: A key of ``SECONDS_IN``, or None if the heading names no unit.

    Example:
        >>> from pathlib import Path
        >>> header = Row(Path("events.csv"), 1, ["time (ms)"], decimal_comma=False)
        >>> row = Row(Path("events.csv"), 2, ["75500"], decimal_comma=False)
        >>> TimeColumn.under(header, 0).seconds(row)
        75.5
    """

    position: int
    stated_unit: str | None = None

    @classmethod
    def under(cls, header: Row, position: int) -> "TimeColumn":
        """Read the unit from the header, and refuse one that has no fixed length in seconds."""
        heading = header.cells[position]
        _, remark = split_heading(heading)
        units = [_UNIT_OF_WORD[word] for word in _WORD.findall(remark) if word in _UNIT_OF_WORD]
        fix = f"{WRITE_SECONDS}, and call the column 'time'."
        if "frames" in units:
            cause = f"'{heading}' counts frames, whose rate and first number it does not give"
            raise header.error(cause, fix)

        is_clock = ":" in remark and "seconds" in units
        if is_clock or not units:
            return cls(position)
        if len(set(units)) > 1 and units[0] != "seconds":
            raise header.error(f"'{heading}' names more than one unit", fix)
        return cls(position, units[0])

    @property
    def unit(self) -> str:
        """The unit in which plain numbers are read."""
        return self.stated_unit or "seconds"

    def seconds(self, row: Row) -> float:
        """Return the row's time in seconds."""
        time = row.seconds(self.position, "time")
        cell = row.cells[self.position]
        if not is_clock_time(cell):
            if self.unit == "seconds":
                return time
            return round(time * SECONDS_IN[self.unit], ndigits=6)
        if self.unit == "hours" and cell.count(":") == 1:
            cause = f"the time '{cell}' could start with hours or with minutes"
            raise row.error(cause, "Write all three parts, as in 0:01:15.")
        return time

    def refuse_fractions_of_a_day(self, rows: list[Row]) -> None:
        """Refuse what a spreadsheet leaves of times such as 1:15 when their format is lost.

        Those are small numbers with many decimals. They cannot be converted unasked, because the
        spreadsheet may have taken 1:15 for an hour and a quarter.
        """
        if self.unit != "seconds":
            return
        numbers = [(row, number) for row in rows if (number := self._plain_number(row))]
        are_all_small = self.stated_unit is None and all(number < 1 for _, number in numbers)
        for row, number in numbers:
            has_many_decimals = number < 1 and number != round(number, TYPED_DECIMALS)
            if has_many_decimals and (are_all_small or number < SHORTEST_FRAME):
                cell = row.cells[self.position]
                cause = f"the time '{cell}' looks like a spreadsheet's fraction of a day"
                fix = (
                    f"{WRITE_SECONDS} with at most {TYPED_DECIMALS} decimals, "
                    "or call the column 'time (days)'."
                )
                raise row.error(cause, fix)

    def _plain_number(self, row: Row) -> float | None:
        """Return the row's time if it is written as a number that is not negative."""
        if self.position >= len(row.cells):
            return None
        number = parse_number(row.cells[self.position])
        return number if number is not None and number >= 0 else None
