"""Reading the cells of a table's row as text, numbers and times."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from gar.core.errors import GarError, bad_input

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_START = ("=", "+", "-", "@", "\t", "\r")

# By default, a number of a greater magnitude than this is refused.
LARGEST_NUMBER = 1e9

# An error message quotes at most this many characters of a cell.
_QUOTED_LENGTH = 40

_MINUS_SIGN = "\u2212"

# A decimal number such as -12, .5 or 1.5e3. Unlike float(), it does not take "nan" or "1_000".
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)

# A number such as 1,234, whose comma could mark either decimals or thousands.
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")

# A time such as 1:15.5 or 0:01:15.5.
_CLOCK_TIME = re.compile(
    r"(?:(?P<hours>[0-9]{1,4}):)?"
    r"(?P<minutes>[0-9]{1,5}):"
    r"(?P<seconds>[0-5]?[0-9](?:[.,][0-9]+)?)"
)

# What a spreadsheet leaves in a cell whose formula failed, such as #REF! or #DIV/0!.
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")


def parse_number(cell: str) -> float | None:
    """Return the number in a cell, taking any comma for a decimal mark, or None."""
    text = cell.removeprefix("'")
    text = text.replace(_MINUS_SIGN, "-").replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return None
    return float(text)


def is_number(cell: str) -> bool:
    """Tell whether a cell holds a number, with a decimal point or a decimal comma."""
    return parse_number(cell) is not None


def parse_clock_time(cell: str) -> float | None:
    """Return the seconds of a time such as ``1:15.5`` or ``0:01:15.5``, or None."""
    clock = _CLOCK_TIME.fullmatch(cell)
    if not clock:
        return None
    hours = int(clock["hours"] or 0)
    minutes = int(clock["minutes"])
    seconds = float(clock["seconds"].replace(",", "."))
    return hours * 3600 + minutes * 60 + seconds


def is_clock_time(cell: str) -> bool:
    """Tell whether a cell holds a time such as ``1:15.5`` or ``0:01:15.5``."""
    return _CLOCK_TIME.fullmatch(cell) is not None


def has_decimal_comma(cell: str) -> bool:
    """Tell whether a cell holds a number whose comma can only mark decimals, as in ``12,5``."""
    return "," in cell and is_number(cell) and not _AMBIGUOUS_COMMA.fullmatch(cell)


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table. Its methods raise errors that name the file and the line.

    Each method that reads a cell takes its ``column``, counted from 0, and ``what`` the cell
    should hold, which the error message uses.

    Attributes:
        path: The table's file.
        line: The line of that file, counted from 1.
        cells: The cells, without the white space around them.
        decimal_comma: Whether the table is known to write decimals with a comma.

    Example:
        >>> row = Row(Path("events.csv"), 2, ["final.mp4", "1:15.5", "0,9"], decimal_comma=True)
        >>> row.text(0, "video"), row.seconds(1, "time"), row.number(2, "score")
        ('final.mp4', 75.5, 0.9)
    """

    path: Path
    line: int
    cells: list[str]
    decimal_comma: bool

    @property
    def is_comment(self) -> bool:
        """Whether the row starts with ``#``, other than in a spreadsheet error like ``#REF!``."""
        first_cell = self.cells[0]
        return first_cell.startswith("#") and not _SPREADSHEET_ERROR.fullmatch(first_cell)

    def error(self, cause: str, fix: str) -> GarError:
        """Build an error about this row."""
        return bad_input(self.path, cause, fix, self.line)

    def text(self, column: int, what: str) -> str:
        """Return a cell that must not be empty, without an apostrophe that guards a formula."""
        if column >= len(self.cells) or not self.cells[column]:
            raise self.error(f"the {what} is missing", "Fill it in or delete the line.")
        cell = self.cells[column]
        if cell[0] == "'" and cell[1:].startswith(FORMULA_START):
            return cell[1:]
        return cell

    def number(self, column: int, what: str, largest: float = LARGEST_NUMBER) -> float:
        """Return a finite number whose magnitude is at most ``largest``."""
        cell = self.text(column, what)
        if not self.decimal_comma and _AMBIGUOUS_COMMA.fullmatch(cell):
            cause = f"the comma in the {what} '{cell}' could mark decimals or thousands"
            raise self.error(cause, "Write it with a decimal point and no thousands separator.")

        value = parse_number(cell)
        if value is None or not math.isfinite(value) or abs(value) > largest:
            cause = f"the {what} '{cell[:_QUOTED_LENGTH]}' is not a usable number"
            raise self.error(cause, "Write a plain one, such as 12.5.")
        return value

    def integer(self, column: int, what: str) -> int:
        """Return a whole number, which may be written as ``3`` or as ``3.0``."""
        value = self.number(column, what)
        if not value.is_integer():
            cause = f"the {what} '{self.cells[column]}' is not a whole number"
            raise self.error(cause, "Correct it.")
        return int(value)

    def seconds(self, column: int, what: str) -> float:
        """Return a time in seconds, which may be written ``75.5``, ``1:15.5`` or ``0:01:15.5``."""
        cell = self.text(column, what)
        clock_time = parse_clock_time(cell)
        if clock_time is not None:
            return clock_time

        if is_number(cell):
            seconds = self.number(column, what)
            if seconds >= 0:
                return seconds
        cause = f"'{cell[:_QUOTED_LENGTH]}' is not a time"
        raise self.error(cause, "Write seconds (75.5) or minutes and seconds (1:15.5).")
