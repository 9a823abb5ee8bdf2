"""Dividing a label table into its headers and the rows of data under each."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from gar.core.cells import Row, is_clock_time, is_number
from gar.core.errors import bad_input
from gar.core.progress import notice
from gar.core.tables import read_rows
from gar.core.time_units import SPELLINGS, TimeColumn, names_time_unit, split_heading
from gar.datasets.table_videos import TableVideos
from gar.video.identity import COPY_NAMES, recording_of
from gar.video.opening import VIDEO_SUFFIXES

COLUMNS = ("video", "time", "label")
"""The columns that every table needs, in the order of a table that has no header."""

USED_COLUMNS = (*COLUMNS, "split", "original")

UNIT_COLUMN = re.compile(r"(time[ _])?units?|min(ute)?s?|hours?", re.IGNORECASE)
"""A column that names the unit, or holds a larger part of the time. ``h`` may be a height."""

UNIT_IN_TITLE = re.compile(r"\bin (ms\b|\w{3,})")
"""The word that a title may give as a unit. Other short ones, as in "in US", seldom are."""


@dataclass
class Section:
    """The rows under one header. Tables that were joined may differ in their columns and units.

    Attributes:
        headings: the header's cells.
        positions: the position of each column that is used, by its name.
        time: the column of times.
        rows: the rows of data.

    Example:
        >>> header = Row(Path("events.csv"), 1, ["Label", "video", "time (ms)"], False)
        >>> section = Section.under(header)
        >>> section.positions, section.time.unit
        ({'label': 0, 'video': 1, 'time': 2}, 'milliseconds')
    """

    headings: list[str]
    positions: dict[str, int]
    time: TimeColumn
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def under(cls, header: Row) -> "Section":
        """Start the section of a header."""
        names = _column_names(header)
        for name in USED_COLUMNS:
            if names.count(name) > 1:
                raise header.error(f"the column '{name}' is there twice", "Delete one.")
        positions = {name: index for index, name in enumerate(names) if name in USED_COLUMNS}
        return cls(header.cells, positions, TimeColumn.under(header, positions["time"]))

    def texts(self, name: str) -> list[str]:
        """What is written in a column, in the rows that fill it."""
        column = self.positions[name]
        filled = [row for row in self.rows if column < len(row.cells) and row.cells[column]]
        return [row.text(column, name) for row in filled]


def read_sections(path: Path) -> tuple[list[Section], list[Row]]:
    """Return the table's sections, and its titles and comments."""
    rows = read_rows(path)
    first_header = next((row for row in rows if _is_header(row)), None)
    if first_header is None:
        if not rows or not _is_plain_data(rows[0]):
            cause = "there is no header with the columns video, time and label"
            raise bad_input(path, cause, "Add it as the first line.", line=1)
        first_header = Row(path, 0, list(COLUMNS), decimal_comma=False)

    # Sorting a sheet, or joining two, leaves data above the header. It has that header's columns.
    sections = [Section.under(first_header)]
    remarks = []
    for row in rows:
        is_above_header = row.line < first_header.line
        if _is_header(row):
            if row.cells != sections[-1].headings:
                sections.append(Section.under(row))
        elif _is_comment(row) or (is_above_header and not _looks_like_data(row, sections[0])):
            remarks.append(row)
        elif is_above_header and sections[0].time.unit != "seconds":
            cause = "this row is above the header, so the unit of its time is not known"
            raise row.error(cause, "Move the header to the first line.")
        else:
            sections[-1].rows.append(row)
    for section in sections:
        warn_of_other_units(section, remarks)
        if "original" in section.positions:
            _name_originals(section, path.parent)
    return sections, remarks


def _name_originals(section: Section, folder: Path) -> None:
    """Let rows of a results folder's ``events.csv`` name the original, once they have left it."""
    video = section.positions["video"]
    original = section.positions["original"]
    meant = {}
    for copy in COPY_NAMES:
        name, content = recording_of(folder / copy)
        meant[copy] = unicodedata.normalize("NFC", name) if content else None

    for row in section.rows:
        if max(video, original) >= len(row.cells) or row.cells[video] not in COPY_NAMES:
            continue
        copy = row.cells[video]
        if meant[copy] not in (copy, row.text(original, "original")):
            row.cells[video] = row.cells[original]


def _names_other_unit(title: str) -> bool:
    """Tell whether a title says "in minutes", or gives any other unit of time but seconds."""
    words = UNIT_IN_TITLE.findall(title.casefold())
    return any(names_time_unit(word) and word not in SPELLINGS["seconds"] for word in words)


def warn_of_other_units(section: Section, titles: list[Row]) -> None:
    """Warn if a title or another column seems to give the times a unit that is not used."""
    if section.time.stated_unit or not section.rows:
        return
    hints = [heading for heading in section.headings if UNIT_COLUMN.fullmatch(heading)]
    hints += [cell for title in titles for cell in title.cells if _names_other_unit(cell)]
    if hints:
        cause = f"'{hints[0]}' is not used, and the times are read as seconds"
        fix = "Give another unit in their heading, as in 'time (min)'."
        notice(f"Warning: {section.rows[0].path}: {cause}. {fix}")


def _column_names(header: Row) -> list[str]:
    """The names without their remarks, so that ``Time (s)`` and ``time_ms`` are ``time``."""
    names = [cell.partition("(")[0].strip().lower() for cell in header.cells]
    if "time" in names:
        return names  # Any other column of times, such as time_ms, is then an extra.
    for position, cell in enumerate(header.cells):
        if split_heading(cell)[0] == "time":
            names[position] = "time"
    return names


def _is_header(row: Row) -> bool:
    return set(COLUMNS) <= set(_column_names(row))


def _is_comment(row: Row) -> bool:
    """A row that fills the columns is data, for a video's name may start with "#"."""
    return row.is_comment and len(row.cells) < len(COLUMNS)


def _is_plain_data(row: Row) -> bool:
    """Whether a row is plainly ``video,time,label``, so that the table needs no header."""
    starts_with_video = row.cells[0].lower().endswith(VIDEO_SUFFIXES)
    return starts_with_video and len(row.cells) == len(COLUMNS)


def _looks_like_data(row: Row, section: Section) -> bool:
    """Whether a row has a time, and names a video or a folder of frames. A title does not."""
    has_time = any(is_number(cell) or is_clock_time(cell) for cell in row.cells)
    if not has_time or row.is_comment or len(row.cells) < len(COLUMNS):
        return False
    if any(cell.lower().endswith(VIDEO_SUFFIXES) for cell in row.cells):
        return True
    column = section.positions["video"]
    if column >= len(row.cells) or not row.cells[column]:
        return False
    return bool(TableVideos(row.path, [row.cells[column]]).names)
