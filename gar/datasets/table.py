"""A user's own long videos, with a table of the moments that are labelled in them.

The columns may be in any order. An optional ``split`` column fixes the split::

    video,time,label
    game1.mp4,1:15.5,goal
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from gar.core.errors import bad_input, suggest
from gar.core.files import list_folder, text_encoding
from gar.core.progress import notice
from gar.core.sport import canonical, choose_sport
from gar.core.tables import (
    SPELLINGS,
    Row,
    TimeColumn,
    is_clock_time,
    is_number,
    names_time_unit,
    read_rows,
    split_heading,
)
from gar.datasets.clips import SPLIT_SPELLINGS, Clip, Dataset, Reading, examples, video_steps
from gar.datasets.settings import SPLITS, DataSettings
from gar.models.settings import ActorSettings
from gar.video.read import COPY_NAMES, VIDEO_SUFFIXES, recording_of

# Finding the videos that the rows of a label table name, and giving each a name of its own.


FOLDERS_ABOVE = 2
"""A video's path may start from the table's folder, or from one of this many folders above it."""

OUTSIDE_NAME_PARTS = 2
"""A video outside the table's folder goes by its folder and its name, if those tell it apart."""

QUOTED_PATH_LENGTH = 200
"""An error message quotes at most this many characters of a video's path."""


class TableVideos:
    """The file for each path that is typed in a table.

    A path that leads nowhere, as one from another computer does, stands for the file of that name
    beside the table. Cameras give the same names to different videos, so that holds only if no
    other path in the table leads to that file.

    Attributes:
        names: each video's name, by its file.
        stand_ins: the files that were found by their names alone, by the paths that were typed.
    """

    def __init__(self, table: Path, typed_paths: Iterable[str]) -> None:
        self._files: dict[str, Path] = {}
        namesakes: dict[str, Path] = {}
        for typed in dict.fromkeys(typed_paths):
            path = _as_path(typed)
            if video := _first_existing(_candidate_paths(table, path)):
                self._files[typed] = video
            elif video := _first_existing([table.parent / path.name]):
                namesakes[typed] = video

        self.stand_ins = _uncontested(namesakes, taken=set(self._files.values()))
        self._files |= self.stand_ins
        self.names = _distinct_names(set(self._files.values()), table.resolve().parent)

    def find(self, row: Row, column: int) -> Path:
        """The video that a row names, whichever way its slashes, accents and case were typed."""
        typed = row.text(column, "video")
        if typed in self._files:
            return self._files[typed]
        cause = f"the video '{typed[:QUOTED_PATH_LENGTH]}' is missing"
        fix = "Give its path from this file's folder."
        if not typed.isascii():
            fix += " If its letters are wrong here, save the table as UTF-8."
        raise row.error(cause, fix)


def _as_path(typed: str) -> Path:
    return Path(typed.replace("\\", "/"))


def _candidate_paths(table: Path, path: Path) -> list[Path]:
    """Where to look: from the table's folder, and then from those above it."""
    folders_above = table.resolve().parent.parents[:FOLDERS_ABOVE]
    return [folder / path for folder in (table.parent, *folders_above)]


def _first_existing(candidates: list[Path]) -> Path | None:
    for candidate in candidates:
        try:
            video = _existing_path(candidate)
        except OSError:  # The system cannot have such a path. It may be too long, for example.
            return None
        if video is not None:
            return video.resolve()
    return None


def _existing_path(path: Path) -> Path | None:
    """The path, or else one whose name differs only in case or in how its accents are encoded."""
    if path.exists():
        return path
    if not path.parent.is_dir():
        return None
    wanted = path.name.casefold()
    for sibling in list_folder(path.parent):
        name = unicodedata.normalize("NFC", sibling.name)  # the form that tables are read in
        if name.casefold() == wanted:
            return sibling
    return None


def _uncontested(namesakes: dict[str, Path], taken: set[Path]) -> dict[str, Path]:
    """Keep the ``namesakes`` that are not ``taken``, and that stand for a single path each."""
    paths_of_video = defaultdict(set)
    for typed, video in namesakes.items():
        paths_of_video[video].add(_as_path(typed.casefold()))
    return {
        typed: video
        for typed, video in namesakes.items()
        if video not in taken and len(paths_of_video[video]) == 1
    }


def _distinct_names(videos: set[Path], table_folder: Path) -> dict[Path, str]:
    """Each video's path from the table's folder, or else as much of its end as tells it apart."""
    inside = {video for video in videos if video.is_relative_to(table_folder)}
    names = {video: video.relative_to(table_folder).as_posix() for video in inside}

    unsettled = videos - inside
    part_count = OUTSIDE_NAME_PARTS
    while unsettled:
        for video in unsettled:
            names[video] = "/".join(video.parts[-part_count:])
        uses = Counter(names.values())
        unsettled = {video for video in unsettled if uses[names[video]] > 1}
        part_count += 1
    return names


# Dividing a label table into its headers and the rows of data under each.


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


TABLE_SUFFIXES = (".csv", ".tsv")

SAME_MOMENT = 0.015
"""Seconds. This is less than a frame at 60 frames a second."""


def read_label_table(
    path: Path,
    data: DataSettings,
    actors: ActorSettings,
    known_labels: Collection[str] | None = None,
) -> Dataset:
    """Read a clip for each row. A faulty row is left out, and is added to the dataset's errors.

    If ``known_labels`` are given, a row with any other label is faulty.
    """
    sections, remarks = read_sections(path)
    for section in sections:
        section.time.refuse_fractions_of_a_day(section.rows)
    typed_labels = [label for section in sections for label in section.texts("label")]
    typed_paths = [video for section in sections for video in section.texts("video")]
    videos = TableVideos(path, typed_paths)
    sport = choose_sport(data.sport, typed_labels)
    dataset = Dataset(path, sport=sport, reading=_describe(path, sections, remarks))

    clips: dict[str, Clip] = {}
    repeated_lines = []
    rows = [(section, row) for section in sections for row in section.rows]
    for section, row in rows:
        with dataset.collecting_errors():
            clip = _parse_row(row, section, videos, data, actors)
            clip.label = sport.spell(clip.label)
            if known_labels is not None and clip.label not in known_labels:
                cause = f"the model has no label '{clip.label}'"
                raise row.error(cause, suggest(clip.label, known_labels))
            first = clips.setdefault(clip.name, clip)
            if first is not clip:
                _check_is_repeat(row, clip, first)
                repeated_lines.append(row.line)

    dataset.clips = sorted(clips.values(), key=lambda clip: (clip.video, clip.time))
    dataset.reading.skip("line(s) that repeat an earlier one", repeated_lines)
    _warn_of_guesses(dataset, sections, videos)
    return dataset


def _describe(path: Path, sections: list[Section], remarks: list[Row]) -> Reading:
    used = []
    unused = []
    for section in sections:
        for position, heading in enumerate(section.headings):
            if position in section.positions.values():
                used.append(heading)
            else:
                unused.append(heading or "(unnamed)")

    units = dict.fromkeys(section.time.unit for section in sections)
    reading = Reading(
        layout=f"a table of labels, {path.name}",
        columns=list(dict.fromkeys(used)),
        time_unit=" and ".join(units),
        encoding=text_encoding(path),
    )
    reading.skip("column(s)", list(dict.fromkeys(unused)))
    reading.skip("line(s) of titles or comments", [row.line for row in remarks])
    return reading


def _warn_of_guesses(dataset: Dataset, sections: list[Section], videos: TableVideos) -> None:
    guesses = []
    for typed, video in videos.stand_ins.items():
        guesses.append(f"'{typed}' is not there, so {video.name} beside the table is used")

    for section in sections:
        heading = section.headings[section.time.position]
        _, remark = split_heading(heading)
        if remark and ":" not in remark and section.time.stated_unit is None:
            guesses.append(f"'{heading}' names no unit that gar knows, and is read as seconds")

    for first, second in pairwise(dataset.clips):
        if first.video == second.video and second.time - first.time < SAME_MOMENT:
            both = f"{first.label} at {first.time} s and {second.label} at {second.time} s"
            guesses.append(f"{both} are one moment of {first.video}, and both are used. Keep one")

    encoding = dataset.reading.encoding or ""
    accented = sorted({clip.label for clip in dataset.clips if not clip.label.isascii()})
    if accented and not encoding.startswith("utf"):
        guess = f"it is read as {encoding}, which gives the label(s) {examples(accented)}"
        guesses.append(f"{guess}. If their letters are wrong, save it as UTF-8")
    dataset.reading.warnings += [f"{dataset.path}: {guess}" for guess in guesses]


def _check_is_repeat(row: Row, clip: Clip, first: Clip) -> None:
    """Refuse a second row for one moment, unless it says the same as the first."""
    if first.label != clip.label:
        raise row.error("this moment already has another label", "Delete one of the two lines.")
    if first.split != clip.split:
        raise row.error("this moment already has another split", "Delete one of the two lines.")


def _parse_row(
    row: Row, section: Section, videos: TableVideos, data: DataSettings, actors: ActorSettings
) -> Clip:
    if len(row.cells) > len(section.headings):
        fix = "Put quotation marks round cells that hold a comma."
        raise row.error("the line has more cells than the header", fix)

    video = videos.find(row, section.positions["video"])
    video_name = videos.names[video]
    time = section.time.seconds(row)
    label = row.text(section.positions["label"], "label")
    return Clip(
        name=f"{video_name}@{time:.3f}",
        video=video_name,
        time=time,
        label=canonical(label),
        split=_parse_split(row, section),
        footage=video_steps(video, time, data, actors),
        line=row.line,
    )


def _parse_split(row: Row, section: Section) -> str | None:
    if "split" not in section.positions:
        return None
    typed = row.text(section.positions["split"], "split").lower()
    if typed not in SPLIT_SPELLINGS:
        raise row.error(f"unknown split '{typed}'", suggest(typed, SPLITS))
    return SPLIT_SPELLINGS[typed]
