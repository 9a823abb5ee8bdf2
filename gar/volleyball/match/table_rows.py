"""The rows of a label table that are about one video. That video need not be where it says."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath

from gar.core.cells import Row, is_clock_time, is_number
from gar.core.errors import bad_input
from gar.core.outputs import is_same_place
from gar.core.progress import notice
from gar.core.tables import read_rows
from gar.core.time_units import split_heading
from gar.datasets.table_sections import Section, read_sections, warn_of_other_units
from gar.timeline.results import Prediction
from gar.video.identity import recording_of
from gar.video.opening import VIDEO_SUFFIXES

COLUMNS = ("time", "label")
"""Those of a table that names no video, in their order when it has no header."""

LISTED_VIDEOS = 5

SectionRow = tuple[Section, Row]


def rows_of_video(path: Path, prediction: Prediction) -> list[SectionRow]:
    """Return the rows about the video of ``prediction``, or all those of a table of one."""
    rows = []
    for section in _sections(path):
        section.time.refuse_fractions_of_a_day(section.rows)
        rows += [(section, row) for row in section.rows]

    by_video: dict[str, list[SectionRow]] = {}
    spellings: dict[tuple[str, ...], str] = {}
    for section, row in rows:
        if len(row.cells) > len(section.headings):
            fix = "Put quotation marks round cells that hold a comma."
            raise row.error("the line has more cells than the header", fix)
        column = section.positions.get("video")
        typed = prediction.name if column is None else row.text(column, "video")
        spelling = spellings.setdefault(_parts(typed), typed)
        by_video.setdefault(spelling, []).append((section, row))
    if all("video" not in section.positions for section, _ in rows):
        return rows
    return by_video[_meant_video(path, list(by_video), prediction)]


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


def likeness(typed: str, folder: Path, prediction: Prediction) -> int:
    """Rate a path that a file in ``folder`` gives for its video.

    It is 2 if it leads to the predicted video, 1 if it only has that video's name, and else 0.
    """
    path = folder / typed.replace("\\", "/")
    names = [prediction.name]
    if os.path.exists(path):  # noqa: PTH110 - pathlib raises for a name that is too long
        content = prediction.original.hash if prediction.original else None
        if is_same_place(path, Path(prediction.input)) or recording_of(path)[1] == content:
            return 2
    else:
        names.append(Path(prediction.input).name)
    return int(any(_parts(typed)[-1] == _parts(name)[-1] for name in names))


def _meant_video(path: Path, listed: list[str], prediction: Prediction) -> str:
    name = prediction.name
    ratings = {typed: likeness(typed, path.parent, prediction) for typed in listed}
    most = max(ratings.values())
    best = [typed for typed in listed if ratings[typed] == most]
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
