"""The one reader of delimited text, and the writers of CSV and Markdown tables.

``iter_rows`` divides a file into cells, whatever its delimiter, decimal mark and blank rows.
``read_table`` also finds the header, so that cells are read by name and times in their unit.
"""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from gar.core import limits
from gar.core.errors import GarError, bad_input
from gar.core.files import iter_lines, write_text
from gar.core.progress import notice

# In order of preference. The comma is last, as it may also be a decimal mark.
DELIMITERS = (";", "\t", "|", ",")
# The delimiter and the decimal mark are decided from this many lines at the top.
SAMPLE_LINES = 200
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_START = ("=", "+", "-", "@", "\t", "\r")

# Each unit's length in seconds, and its spellings. A frame has no fixed length.
TIME_UNITS = {
    "microseconds": (1e-6, "us μs usec microsecond microseconds"),
    "milliseconds": (1e-3, "ms msec msecs millis millisec millisecond milliseconds"),
    "seconds": (1.0, "s ss sec secs second seconds"),
    "minutes": (60.0, "m mm min mins minute minutes"),
    "hours": (3600.0, "h hh hr hrs hour hours"),
    "days": (86_400.0, "d day days"),
    "frames": (math.nan, "f ff fr frame frames"),
}
UNIT_OF_WORD = {word: unit for unit, (_, words) in TIME_UNITS.items() for word in words.split()}

_WRITE_SECONDS = "Write seconds (75.5) or minutes and seconds (1:15.5)"
_WORD = re.compile(r"[^\W\d_]+")
# Unlike float(), this does not take "nan" or "1_000".
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
# A number such as 1,234, whose comma could mark either decimals or thousands.
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_CLOCK_TIME = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,5}):([0-5]?[0-9](?:[.,][0-9]+)?)")
# Excel's way to state the delimiter: a first line such as "sep=;".
_DECLARED_DELIMITER = re.compile(r'"?sep=([,;\t|])"?\s*', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, whose errors name the file and the line.

    Columns count from 0 and lines from 1. ``what`` says in a message what a cell should hold.
    """

    path: Path
    line: int
    cells: list[str]
    decimal_comma: bool  # whether the table is known to write decimals with a comma

    @property
    def is_comment(self) -> bool:
        """Whether it starts with ``#``, other than in a spreadsheet's error such as ``#REF!``."""
        first = self.cells[0]
        return first.startswith("#") and not re.fullmatch(r"#[A-Z/0]+[!?]?", first)

    @property
    def is_mostly_numbers(self) -> bool:
        """Whether it looks like data. One or two cells may be a title with a year in it."""
        return len(self.cells) >= 3 and sum(map(is_number, self.cells)) > len(self.cells) / 2

    @property
    def counts_up(self) -> bool:
        """Whether it is 0, 1, 2 and so on after any unnamed index, as pandas heads its columns."""
        names = self.cells if self.cells[0] else self.cells[1:]
        return names == [str(column) for column in range(len(names))]

    def error(self, cause: str, fix: str) -> GarError:
        return bad_input(self.path, cause, fix, self.line)

    def cell(self, column: int | None) -> str:
        """Return a cell, which is empty if the row has no such column."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def text(self, column: int, what: str) -> str:
        """Return a cell that must not be empty, without an apostrophe that guards a formula."""
        if column >= len(self.cells) or not self.cells[column]:
            raise self.error(f"the {what} is missing", "Fill it in or delete the line.")
        cell = self.cells[column]
        return cell[1:] if cell[0] == "'" and cell[1:].startswith(FORMULA_START) else cell

    def number(self, column: int, what: str, largest: float = 1e9) -> float:
        """Return a finite number whose magnitude is at most ``largest``."""
        cell = self.text(column, what)
        if not self.decimal_comma and _AMBIGUOUS_COMMA.fullmatch(cell):
            cause = f"the comma in the {what} '{cell}' could mark decimals or thousands"
            raise self.error(cause, "Write it with a decimal point and no thousands separator.")
        value = parse_number(cell)
        if value is None or not math.isfinite(value) or abs(value) > largest:
            cause = f"the {what} '{cell[:40]}' is not a usable number"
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
        time = self.number(column, what) if is_number(cell) else parse_clock_time(cell)
        if time is None or time < 0:
            raise self.error(f"'{cell[:40]}' is not a time", f"{_WRITE_SECONDS}.")
        return time


class Header(NamedTuple):
    row: Row  # its line is 0 if the table has no header of its own
    columns: dict[str, int]  # the position of each column that is used
    unit: str | None  # of the times, if their heading states one


class Record(NamedTuple):
    """A row of data with its header. Joined tables may differ in their columns and units."""

    row: Row
    header: Header

    def cell(self, name: str) -> str:
        return self.row.cell(self.header.columns.get(name))

    def text(self, name: str) -> str:
        return self.row.text(self.header.columns[name], name)

    def seconds(self) -> float:
        """Return the time. A plain number is in the header's unit."""
        time = self.row.seconds(self.header.columns["time"], "time")
        cell = self.cell("time")
        unit = self.header.unit or "seconds"
        if unit == "hours" and cell.count(":") == 1:
            cause = f"the time '{cell}' could start with hours or with minutes"
            raise self.row.error(cause, "Write all three parts, as in 0:01:15.")
        if ":" in cell or unit == "seconds":
            return time
        length, _ = TIME_UNITS[unit]
        return round(time * length, 6)

    def check_width(self) -> None:
        if len(self.row.cells) > len(self.header.row.cells):
            fix = "Put quotation marks round cells that hold a comma."
            raise self.row.error("the line has more cells than the header", fix)


class Table(NamedTuple):
    records: list[Record]
    headers: list[Header]
    remarks: list[Row]  # titles and comments

    def texts(self, name: str) -> list[str]:
        """Return what is written in a column, in the rows that fill it."""
        return [record.text(name) for record in self.records if record.cell(name)]

    def refuse_fractions_of_a_day(self) -> None:
        """Refuse what a spreadsheet leaves of times such as 1:15 when their format is lost.

        They cannot be converted unasked: it may have taken 1:15 for an hour and a quarter.
        """
        for header in self.headers:
            if header.unit not in (None, "seconds"):
                continue
            own = [record for record in self.records if record.header is header]
            times = [parse_number(record.cell("time")) or 0 for record in own]
            # No moment is labelled in the first 0.01 s, but 0.01 days are 14 minutes.
            limit = 1 if header.unit is None and max(times, default=0) < 1 else 0.01
            for record, time in zip(own, times, strict=True):
                if 0 < time < limit and time != round(time, 3):  # people type milliseconds at most
                    cell = record.cell("time")
                    cause = f"the time '{cell}' looks like a spreadsheet's fraction of a day"
                    fix = "with at most 3 decimals, or call the column 'time (days)'."
                    raise record.row.error(cause, f"{_WRITE_SECONDS} {fix}")


def read_table(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    is_data: Callable[[Record], bool] = lambda record: is_time(record.cell("time")),
) -> Table:
    """Read a table whose ``columns``, one of which is ``time``, may be in any order.

    A header may lack the ``optional`` names. It may stand under titles, and again wherever tables
    were joined. Without one, the table has the ``columns`` in order, with or without the optional.
    ``is_data`` tells a title from a row that has no header above it, as after sorting a sheet.
    """
    rows = read_rows(path)
    needed = [name for name in columns if name not in optional]
    headers = {
        row.line: _header(row, [*columns, *optional])
        for row in rows
        if set(needed) <= set(_column_names(row))
    }
    for layout in (columns, needed):
        if rows and not headers and len(rows[0].cells) == len(layout):
            implied = _header(Row(path, 0, list(layout), decimal_comma=False), layout)
            if is_data(Record(rows[0], implied)):
                headers[0] = implied
    if not headers:
        cause = f"there is no header with the columns {', '.join(needed[:-1])} and {needed[-1]}"
        raise bad_input(path, cause, "Add it as the first line.", line=1)

    first = headers[min(headers)]
    table = Table([], [first], [])
    for row in rows:
        record = Record(row, table.headers[-1])
        is_above = row.line < first.row.line
        # A name may start with "#", so a full row with a time or a file's name is no comment.
        has_data = is_time(record.cell("time")) or re.search(r"\.\w{2,4}$", row.cells[0])
        is_complete = has_data and len(row.cells) >= len(needed)
        if row.line in headers:
            if row.cells != record.header.row.cells:
                table.headers.append(headers[row.line])
        elif (row.is_comment and not is_complete) or (is_above and not is_data(record)):
            table.remarks.append(row)
        elif is_above and first.unit not in (None, "seconds"):
            cause = "this row is above the header, so the unit of its time is not known"
            raise row.error(cause, "Move the header to the first line.")
        else:
            table.records.append(record)
    _warn_of_other_units(table)
    return table


def _column_names(row: Row) -> list[str]:
    """Return the names without their remarks, so that ``Time (s)`` and ``time_ms`` are ``time``."""
    names = [cell.partition("(")[0].strip().lower() for cell in row.cells]
    if "time" not in names:  # Beside it, another column of times is an extra.
        for position, name in enumerate(names):
            if "time" in name and split_heading(row.cells[position])[0] == "time":
                names[position] = "time"
    return names


def _header(row: Row, used: Sequence[str]) -> Header:
    names = _column_names(row)
    for name in used:
        if names.count(name) > 1:
            raise row.error(f"the column '{name}' is there twice", "Delete one.")
    columns = {name: position for position, name in enumerate(names) if name in used}

    heading = row.cells[columns["time"]]
    _, remark = split_heading(heading)
    units = [UNIT_OF_WORD[word] for word in _WORD.findall(remark) if word in UNIT_OF_WORD]
    fix = f"{_WRITE_SECONDS}, and call the column 'time'."
    if "frames" in units:
        cause = f"'{heading}' counts frames, whose rate and first number it does not give"
        raise row.error(cause, fix)
    if not units or (":" in remark and "seconds" in units):  # a clock's format, such as mm:ss
        return Header(row, columns, None)
    if len(set(units)) > 1 and units[0] != "seconds":
        raise row.error(f"'{heading}' names more than one unit", fix)
    return Header(row, columns, units[0])


def _warn_of_other_units(table: Table) -> None:
    """Warn if a title or another column seems to give the times a unit that is not used."""
    titles = []
    for cell in chain.from_iterable(row.cells for row in table.remarks):
        # Other short words, as in "in US", are seldom units.
        words = re.findall(r"\bin (ms\b|\w{3,})", cell.casefold())
        if any(UNIT_OF_WORD.get(word, "seconds") != "seconds" for word in words):
            titles.append(cell)

    unit_column = re.compile(r"(time[ _])?units?|min(ute)?s?|hours?", re.IGNORECASE)
    for header in table.headers:
        hints = [*filter(unit_column.fullmatch, header.row.cells), *titles]
        if hints and not header.unit and any(each.header is header for each in table.records):
            cause = f"'{hints[0]}' is not used, and the times are read as seconds"
            fix = "Give another unit in their heading, as in 'time (min)'."
            notice(f"Warning: {header.row.path}: {cause}. {fix}")


def data_rows(path: Path, spaced: bool = False) -> list[Row]:
    """Read a table of mostly numbers, without its ``#`` comments, its titles and its header."""
    rows = [row for row in read_rows(path, spaced) if not row.is_comment]
    first = next((index for index, row in enumerate(rows) if row.is_mostly_numbers), 0)
    for index, row in enumerate(rows[:first]):
        if row.cells[0].lower().endswith((".jpg", ".png")):  # a frame's row may hold few numbers
            return rows[index:]
    return rows[first:]


def read_rows(path: Path, spaced: bool = False) -> list[Row]:
    """Return all the rows of ``iter_rows``."""
    limits.check_table(path)
    return list(iter_rows(path, spaced))


def iter_rows(path: Path, spaced: bool = False) -> Iterator[Row]:
    """Yield every row that is not blank, without holding the file in memory.

    Empty columns on the left and empty cells on the right are dropped. If ``spaced``, white space
    divides cells whatever the delimiter is.
    """
    limits.check_table(path, limits.TRACK_BYTES, limits.TRACK_LINES)
    delimiter = _find_delimiter(path)

    def filled_lines() -> Iterator[tuple[int, list[str]]]:
        for line, cells in _split_lines(path, delimiter):
            if spaced:  # An empty cell keeps its column.
                cells = [word for cell in cells for word in cell.split() or [""]]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("```"):  # the fence of a pasted code block
                yield line, cells

    margins = set()
    for _, cells in filled_lines():
        margins.add(next(column for column, cell in enumerate(cells) if cell))
        if 0 in margins:
            break
    margin = min(margins, default=0)

    sample = chain.from_iterable(cells for _, cells in islice(filled_lines(), SAMPLE_LINES))
    decimal_comma = delimiter == ";" or any(
        "," in cell and is_number(cell) and not _AMBIGUOUS_COMMA.fullmatch(cell) for cell in sample
    )
    for line, cells in filled_lines():
        yield Row(path, line, cells[margin:], decimal_comma)


def _clean_lines(path: Path) -> Iterator[str]:
    """Yield the lines with accents composed, and without zero-width spaces and byte-order marks."""
    for line in iter_lines(path):
        yield unicodedata.normalize("NFC", line).replace("\u200b", "").replace("\ufeff", "")


def _find_delimiter(path: Path) -> str | None:
    """Return the delimiter that is declared or that the top shows, or None for white space."""
    lines = list(islice(_clean_lines(path), SAMPLE_LINES))
    if lines and (declaration := _DECLARED_DELIMITER.fullmatch(lines[0])):
        return declaration[1]

    sample = [re.sub(r'"[^"]*"', "", line) for line in lines if line.strip()]
    counts = {delimiter: sum(delimiter in line for line in sample) for delimiter in DELIMITERS}
    for delimiter, count in counts.items():
        # A comma that is in under half of all the lines may be only a decimal mark.
        reference = len(sample) if delimiter == "," else max(counts.values())
        if count > 0 and count >= reference / 2:
            return delimiter
    return None


def _split_lines(path: Path, delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line and cells. A quoted note may span lines, and a stray quote may not."""
    lines = _clean_lines(path)
    first = next(lines, "")
    lines = chain(["\n" if _DECLARED_DELIMITER.fullmatch(first) else first], lines)
    if delimiter is None:
        for line, text in enumerate(lines, start=1):
            yield line, [cell.strip('"') for cell in text.split()]
        return

    end = "\uffff"  # No text holds this. A quotation that is open at the file's end takes it in.

    def swallows_rows(cell: str) -> bool:
        if cell.endswith(end):
            return "\n" in cell.removesuffix(end).strip()
        pieces = [piece.strip() for piece in cell.replace("\n", delimiter).split(delimiter)]
        return "\n" in cell and len(pieces) > 3 and any(map(is_time, pieces))

    unclosed = "a quotation mark is not closed on this line, and takes in the rows below"
    reader = csv.reader(chain(lines, [end]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and any(map(swallows_rows, cells)):
                raise bad_input(path, unclosed, "Close it or delete it.", line)
            yield line, [cell.removesuffix(end).strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        if reader.line_num > line:
            raise bad_input(path, unclosed, "Close it or delete it.", line) from error
        raise bad_input(path, str(error), "Check that it is a table.", line) from error


def parse_number(cell: str) -> float | None:
    """Return the number in a cell, taking any comma for a decimal mark, or None."""
    text = cell.removeprefix("'").replace("\N{MINUS SIGN}", "-").replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def parse_clock_time(cell: str) -> float | None:
    """Return the seconds of a time such as ``1:15.5`` or ``0:01:15.5``, or None."""
    clock = _CLOCK_TIME.fullmatch(cell)
    if not clock:
        return None
    hours, minutes, seconds = clock.groups("0")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))


def is_number(cell: str) -> bool:
    return parse_number(cell) is not None


def is_time(cell: str) -> bool:
    return is_number(cell) or parse_clock_time(cell) is not None


def split_heading(heading: str) -> tuple[str, str]:
    """Divide a column's heading into its name and a remark or unit, both in lower case."""
    name, *remarks = re.split(r"[(\[]", heading.casefold(), maxsplit=1)
    if remarks:
        return name.strip(), remarks[0].rstrip(")] ")
    words = [word for word in _WORD.findall(name) if word != "in"]
    if len(words) == 2 and words[1] in UNIT_OF_WORD:
        return words[0], words[1]
    return name.strip(), ""


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV in which no text can run as a spreadsheet formula.

    Such text gets a leading apostrophe, which ``Row.text`` removes again. A table with accents
    gets a byte-order mark, without which Excel on Windows garbles them.
    """
    buffer = io.StringIO()
    plain = csv.writer(buffer, lineterminator="\n")
    quoting = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in [header, *rows]:
        cells = list(row)
        writer = plain
        for column, cell in enumerate(row):
            if isinstance(cell, str) and cell.startswith(FORMULA_START):
                cells[column] = f"'{cell}"
            if isinstance(cell, str) and any(other in cell for other in DELIMITERS[:-1]):
                writer = quoting  # or else reading could take it for the delimiter
        writer.writerow(cells)
    text = buffer.getvalue()
    write_text(path, text if text.isascii() else "\ufeff" + text)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a Markdown table. Markdown's syntax in a cell is escaped, and None is left blank."""
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        texts = ["" if cell is None else str(cell) for cell in row]
        escaped = [re.sub(r"([|<>`*\[\\])", r"\\\1", text) for text in texts]
        lines.append(f"| {' | '.join(escaped)} |\n")
    return "".join(lines)
