"""The rows of a label table that are about one video. That video need not be where it says."""

import unicodedata
from pathlib import Path, PureWindowsPath

from gar.core.cells import Row, is_clock_time, is_number
from gar.core.errors import bad_input
from gar.core.progress import notice
from gar.core.tables import read_rows
from gar.core.time_units import split_heading
from gar.datasets.table_sections import Section, read_sections, warn_of_other_units
from gar.video.opening import VIDEO_SUFFIXES

COLUMNS = ("time", "label")
"""Those of a table that names no video, in their order when it has no header."""

LISTED_VIDEOS = 5

SectionRow = tuple[Section, Row]


def rows_of_video(path: Path, video: str) -> list[SectionRow]:
    """Return the rows whose file name is that of ``video``, or all those of a table of one."""
    rows = []
    for section in _sections(path):
        section.time.refuse_fractions_of_a_day(section.rows)
        rows += [(section, row) for row in section.rows]

    by_video: dict[str, list[SectionRow]] = {}
    for section, row in rows:
        if len(row.cells) > len(section.headings):
            fix = "Put quotation marks round cells that hold a comma."
            raise row.error("the line has more cells than the header", fix)
        column = section.positions.get("video")
        typed = video if column is None else row.text(column, "video")
        by_video.setdefault("/".join(_parts(typed)), []).append((section, row))
    return by_video[_meant_video(path, list(by_video), video)] if rows else []


def _sections(path: Path) -> list[Section]:
    rows = read_rows(path)
    headers = [row for row in rows if set(COLUMNS) <= _names(row)]
    if any("video" in _names(header) for header in headers):
        return read_sections(path)[0]
    if not headers:
        if rows and rows[0].cells[0].lower().endswith(VIDEO_SUFFIXES):
            return read_sections(path)[0]
        if not rows or len(rows[0].cells) != len(COLUMNS) or not _is_time(rows[0].cells[0]):
            cause = "there is no header with the columns time and label"
            raise bad_input(path, cause, "Add it as the first line.", line=1)
        headers = [Row(path, 0, list(COLUMNS), decimal_comma=False)]

    sections = [Section.under(headers[0])]
    titles = []
    for row in rows:
        time_column = sections[-1].time.position
        has_time = time_column < len(row.cells) and _is_time(row.cells[time_column])
        is_title = row.line < headers[0].line and not has_time
        if row in headers:
            sections.append(Section.under(row))
        elif is_title:
            titles.append(row)
        elif has_time or not row.is_comment:
            sections[-1].rows.append(row)
    for section in sections:
        warn_of_other_units(section, titles)
    return sections


def _names(row: Row) -> set[str]:
    return {split_heading(cell)[0] for cell in row.cells}


def _is_time(cell: str) -> bool:
    return is_number(cell) or is_clock_time(cell)


def _parts(typed: str) -> tuple[str, ...]:
    """Divide a path from any system, so that slashes, case and the form of accents do not count."""
    return PureWindowsPath(unicodedata.normalize("NFC", typed).casefold()).parts or (typed,)


def _shared_parts(first: str, second: str) -> int:
    """Count the parts at the end of two paths that are the same."""
    count = 0
    for one, other in zip(reversed(_parts(first)), reversed(_parts(second)), strict=False):
        if one != other:
            break
        count += 1
    return count


def _meant_video(path: Path, listed: list[str], video: str) -> str:
    """Choose by the file's name, and among videos of one name by the folders above it."""
    name = PureWindowsPath(video).name
    shared = {typed: _shared_parts(typed, video) for typed in listed}
    most = max(shared.values())
    best = [typed for typed in listed if shared[typed] == most]
    if len(best) > 1:
        examples = ", ".join(best[:LISTED_VIDEOS])
        verdict = "several have" if most else "none has"
        cause = f"it lists {len(listed)} videos, and {verdict} the name {name} ({examples})"
        raise bad_input(path, cause, "Keep only the rows of this video.")

    if not most:
        notice(f"Warning: {path}: its rows name {best[0]}, and are taken to be about {name}.")
    elif len(listed) > 1:
        notice(f"{path}: the rows of {len(listed) - 1} other video(s) are not used.")
    return best[0]
