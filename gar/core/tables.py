"""The one reader of delimited text, and the writers of CSV and Markdown tables.

Annotations, tracks, label lists and series all come through ``iter_rows``. They therefore share
its tolerance of delimiters, decimal commas, titles and blank rows, and its error messages.
"""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from gar.core import limits
from gar.core.errors import GarError, bad_input
from gar.core.files import iter_lines, write_text

# Reading the cells of a table's row as text, numbers and times.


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


# The unit of a table's column of times, as its heading states it.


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
    """Divide a column's heading into its name and a remark or unit, both in lower case."""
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


# The delimiter and the decimal mark are decided from this many lines at the top of a table.
SAMPLE_LINES = 200

# The delimiters in order of preference. The comma is last, as it may also be a decimal mark.
DELIMITERS = (";", "\t", "|", ",")

# The delimiter of a table that has none of the above. It stands for any run of white space.
WHITE_SPACE = " "

# A row with fewer cells than this is not taken for the first row of data.
MIN_DATA_CELLS = 3

# Excel's way to state the delimiter: a first line such as "sep=;".
_DECLARED_DELIMITER = re.compile(r'"?sep=([,;\t|])"?\s*', re.IGNORECASE)

_QUOTED_TEXT = re.compile(r'"[^"]*"')
_MARKDOWN_SYNTAX = re.compile(r"([|<>`*\[\\])")
_CODE_FENCE = "```"
_ZERO_WIDTH_SPACE = "\u200b"
_BYTE_ORDER_MARK = "\ufeff"

# It is read as a last line, and is a noncharacter, which no text holds.
_END_OF_TABLE = "\uffff"

# A line's number, counted from 1, and its cells.
_Record = tuple[int, list[str]]


def iter_rows(path: Path, spaced: bool = False) -> Iterator[Row]:
    """Yield every row of a table that is not blank, without holding the file in memory.

    Empty columns on the left and empty cells on the right are dropped.

    Arguments:
        path: A text file whose cells are divided by one of ``DELIMITERS`` or by white space.
        spaced: Whether white space always divides cells, in a format whose cells hold none.
    """
    limits.check_table(path, limits.TRACK_BYTES, limits.TRACK_LINES)
    delimiter = _find_delimiter(path)
    margin = _margin(_records(path, delimiter, spaced))
    decimal_comma = delimiter == ";" or _shows_decimal_comma(_records(path, delimiter, spaced))
    for line, cells in _records(path, delimiter, spaced):
        yield Row(path, line, cells[margin:], decimal_comma)


def read_rows(path: Path, spaced: bool = False) -> list[Row]:
    """Return all the rows of ``iter_rows``."""
    limits.check_table(path)
    return list(iter_rows(path, spaced))


def data_rows(path: Path, spaced: bool = False) -> list[Row]:
    """Read a table of mostly numbers, without its ``#`` comments, its titles and its header."""
    rows = [row for row in read_rows(path, spaced) if not row.is_comment]
    return rows[_count_title_rows(rows) :]


def _clean_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a file, with accents composed and invisible characters removed."""
    for line in iter_lines(path):
        composed = unicodedata.normalize("NFC", line)
        yield composed.replace(_ZERO_WIDTH_SPACE, "").replace(_BYTE_ORDER_MARK, "")


def _find_delimiter(path: Path) -> str:
    """Return the delimiter that the first line declares, or else the one that the top shows."""
    lines = list(islice(_clean_lines(path), SAMPLE_LINES))
    declaration = _DECLARED_DELIMITER.fullmatch(lines[0]) if lines else None
    if declaration:
        return declaration.group(1)
    return _guess_delimiter(lines)


def _table_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a file, with a blank one in place of a declaration of the delimiter."""
    lines = _clean_lines(path)
    first_line = next(lines, "")
    yield "\n" if _DECLARED_DELIMITER.fullmatch(first_line) else first_line
    yield from lines


def _records(path: Path, delimiter: str, spaced: bool) -> Iterator[_Record]:
    """Yield the cells of each row that is not blank, from the top of the file."""
    if delimiter == WHITE_SPACE:
        return _without_blanks(_split_at_white_space(_table_lines(path)))
    return _without_blanks(_split_as_csv(path, delimiter, spaced))


def _guess_delimiter(lines: list[str]) -> str:
    """Return the first of ``DELIMITERS`` that is in at least half as many lines as the commonest.

    A comma must also be in at least half of all the lines, as it may be only a decimal mark.
    """
    sample = [_QUOTED_TEXT.sub("", line) for line in lines if line.strip()]
    line_counts = {}
    for delimiter in DELIMITERS:
        line_counts[delimiter] = sum(delimiter in line for line in sample)
    commonest = max(line_counts.values())

    for delimiter, count in line_counts.items():
        reference = len(sample) if delimiter == "," else commonest
        if count > 0 and count >= reference / 2:
            return delimiter
    return WHITE_SPACE


def _split_at_white_space(lines: Iterable[str]) -> Iterator[_Record]:
    for number, line in enumerate(lines, start=1):
        yield number, [cell.strip('"') for cell in line.split()]


def _split_as_csv(path: Path, delimiter: str, spaced: bool) -> Iterator[_Record]:
    # A quotation that is still open at the end of the file takes in this mark.
    lines = chain(_table_lines(path), [_END_OF_TABLE])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for raw_cells in reader:
            spans_lines = reader.line_num > line
            if spans_lines and any(_swallows_rows(cell, delimiter) for cell in raw_cells):
                raise _unclosed_quote(path, line)
            cells = [cell.removesuffix(_END_OF_TABLE).strip() for cell in raw_cells]
            if spaced:
                cells = _split_into_words(cells)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if reader.line_num > line:
            raise _unclosed_quote(path, line) from error
        raise bad_input(path, str(error), "Check that it is a table.", line) from error


def _swallows_rows(cell: str, delimiter: str) -> bool:
    """Tell whether a cell has several lines because of a stray quotation mark, and is not a note.

    That is so if it runs to the end of the file, or if it holds a row's worth of cells with a
    number or a time among them.
    """
    if cell.endswith(_END_OF_TABLE):
        return "\n" in cell.removesuffix(_END_OF_TABLE).strip()
    if "\n" not in cell:
        return False
    pieces = [piece.strip() for piece in cell.replace("\n", delimiter).split(delimiter)]
    holds_number = any(is_number(piece) or is_clock_time(piece) for piece in pieces)
    return holds_number and len(pieces) > MIN_DATA_CELLS


def _unclosed_quote(path: Path, line: int) -> GarError:
    cause = "a quotation mark is not closed on this line, and takes in the rows below"
    return bad_input(path, cause, "Close it or delete it.", line)


def _split_into_words(cells: list[str]) -> list[str]:
    """Divide each cell at its white space. An empty cell keeps its column."""
    words = []
    for cell in cells:
        words.extend(cell.split() or [""])
    return words


def _without_blanks(records: Iterable[_Record]) -> Iterator[_Record]:
    """Drop empty cells on the right, blank rows, and the fences of a pasted code block."""
    for line, cells in records:
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith(_CODE_FENCE):
            yield line, cells


def _margin(records: Iterable[_Record]) -> int:
    """Count the empty columns on the left. Most tables show on their first line that it is 0."""
    widths = set()
    for _, cells in records:
        widths.add(_leading_empty_cells(cells))
        if 0 in widths:
            break
    return min(widths, default=0)


def _leading_empty_cells(cells: list[str]) -> int:
    count = 0
    while not cells[count]:
        count += 1
    return count


def _shows_decimal_comma(records: Iterable[_Record]) -> bool:
    for _, cells in islice(records, SAMPLE_LINES):
        if any(has_decimal_comma(cell) for cell in cells):
            return True
    return False


def _count_title_rows(rows: list[Row]) -> int:
    """Count the rows above the data. A table without any row of numbers has no titles."""
    numeric_rows = (index for index, row in enumerate(rows) if _is_mostly_numbers(row))
    first_numeric = next(numeric_rows, 0)

    # A row that starts with the name of a frame is data, even if it holds few numbers.
    for index, row in enumerate(rows[:first_numeric]):
        if row.cells[0].lower().endswith((".jpg", ".png")):
            return index
    return first_numeric


def _is_mostly_numbers(row: Row) -> bool:
    cell_count = len(row.cells)
    number_count = sum(is_number(cell) for cell in row.cells)
    return cell_count >= MIN_DATA_CELLS and number_count > cell_count / 2


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV in which no text can run as a spreadsheet formula.

    Such text gets a leading apostrophe, which ``Row.text`` removes again. A table with accents
    gets a byte-order mark, without which Excel on Windows garbles them.
    """
    buffer = io.StringIO()
    plain_writer = csv.writer(buffer, lineterminator="\n")
    quoting_writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in [header, *rows]:
        needs_quotes = any(_holds_other_delimiter(cell) for cell in row)
        writer = quoting_writer if needs_quotes else plain_writer
        writer.writerow([_guard_formula(cell) for cell in row])
    text = buffer.getvalue()
    write_text(path, text if text.isascii() else _BYTE_ORDER_MARK + text)


def _holds_other_delimiter(cell: object) -> bool:
    """Tell whether ``read_rows`` could take a character of the unquoted cell for the delimiter."""
    if not isinstance(cell, str):
        return False
    return any(delimiter in cell for delimiter in DELIMITERS if delimiter != ",")


def _guard_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(FORMULA_START):
        return f"'{cell}"
    return cell


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a Markdown table. Markdown's syntax in a cell is escaped, and None is left blank."""
    rule = ["---"] * len(header)
    lines = []
    for row in [header, rule, *rows]:
        cells = " | ".join(_markdown_cell(cell) for cell in row)
        lines.append(f"| {cells} |\n")
    return "".join(lines)


def _markdown_cell(cell: object) -> str:
    if cell is None:
        return ""
    return _MARKDOWN_SYNTAX.sub(r"\\\1", str(cell))
