"""The one reader of delimited text, and the writers of CSV and Markdown tables.

Annotations, tracks, label lists and series all come through ``iter_rows``. They therefore share
its tolerance of delimiters, decimal commas, titles and blank rows, and its error messages.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from gar.core import limits
from gar.core.cells import FORMULA_START, Row, has_decimal_comma, is_clock_time, is_number
from gar.core.errors import GarError, bad_input
from gar.core.files import iter_lines, write_text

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
    """Format a Markdown table. Markdown's syntax in a cell is escaped, and None is left blank.

    Example:
        >>> print(markdown_table(["label", "recall"], [["set", 91.5], ["a|b", None]]), end="")
        | label | recall |
        | --- | --- |
        | set | 91.5 |
        | a\\|b |  |
    """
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
