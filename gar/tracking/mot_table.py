"""The rows of a track file, streamed into one compact array."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gar.core.cells import Row, is_number
from gar.core.errors import bad_input
from gar.core.tables import MIN_DATA_CELLS, iter_rows
from gar.tracking.mot_columns import (
    FEWEST_COLUMNS,
    FORMAT,
    MOT_ORDER,
    RESULT_COLUMNS,
    Columns,
    box_layout,
    named_places,
)

RECORD = np.dtype(
    [
        ("line", np.int32),
        ("frame", np.int32),
        ("id", np.int32),
        ("box", np.float32, 4),  # x1 y1 x2 y2 in fractions of the image
        ("class", np.int32),  # an index into the table's classes
        ("visible", bool),
        ("has_visibility", bool),  # false where the visibility is 0
        ("has_area", bool),
    ]
)

NO_ID = -1

TELLING_ROWS = 5
"""A header or a row of data is among this many at the top, after any titles and comments."""

GROUPED_THOUSANDS = re.compile(r"[1-9]\.[0-9]{3}")
"""A spreadsheet in German or Spanish can save 1026 as 1.026."""


@dataclass
class MotTable:
    """A track file as it was read, before it is compared with its video.

    Attributes:
        path: The file.
        columns: What its columns hold.
        records: One ``RECORD`` for each box, in the file's order.
        classes: The values of the class column, each with the index that stands for it.
        warnings: What was left out or assumed.

    Example:
        >>> path = getfixture("tmp_path") / "tracks.csv"
        >>> _ = path.write_text("id,frame,x1,y1,x2,y2\\n7,1,25,25,50,75\\n")
        >>> records = MotTable.read(path, width=100, height=100).records
        >>> records["id"].tolist(), records["box"].tolist()
        ([7], [[0.25, 0.25, 0.5, 0.75]])
    """

    path: Path
    columns: Columns = field(init=False)
    records: np.ndarray = field(init=False)
    classes: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _largest_visibility: float = 0.0
    _has_decimals: bool = False
    _maybe_thousands: tuple[int, str] | None = None  # the first such line and cell

    @classmethod
    def read(cls, path: Path, width: int, height: int) -> "MotTable":
        """Read the boxes of a video of ``width`` by ``height`` pixels."""
        table = cls(path)
        rows = table._data_rows()
        records = (table._record(row, width, height) for row in rows)
        table.records = np.fromiter(records, RECORD)
        table._refuse_grouped_thousands()
        table._apply_visibility()
        table._drop_flat_boxes()
        if not table.records["visible"].any():
            table.warn("every box is marked as missing; give those that are seen a confidence of 1")
        return table

    def warn(self, message: str) -> None:
        """Record something that the user should know about this file."""
        self.warnings.append(f"{self.path.name}: {message}")

    def _data_rows(self) -> Iterator[Row]:
        """Settle the columns from the top of the file, and yield the rows of boxes."""
        rows = iter_rows(self.path)
        header = None
        for first in rows:
            if _is_data(first, header):
                break
            if header is None or _likeness_to_header(first) >= _likeness_to_header(header):
                header = first
        else:
            raise bad_input(self.path, "it holds no boxes", FORMAT)

        self.columns = self._columns_under(header, first)
        header_cells = header.cells if header else []
        fewest = self.columns.fewest
        most = max(RESULT_COLUMNS, len(first.cells))
        if self.columns.is_named:
            most = max(most, len(header_cells))
        video = self.columns.text(first, "video")
        for row in chain([first], rows):
            if row.is_comment or row.cells == header_cells:
                continue
            if not fewest <= len(row.cells) <= most:
                raise row.error(f"the line has {len(row.cells)} values", FORMAT)
            own_video = self.columns.text(row, "video")
            if own_video not in (video, ""):
                cause = f"the boxes of '{video}' are followed by a row of '{own_video}'"
                raise row.error(cause, "Keep only the rows of one video.")
            yield row

    def _columns_under(self, header: Row | None, first: Row) -> Columns:
        in_mot_order = Columns.in_mot_order(len(first.cells))
        if header is None:
            return in_mot_order
        numbered = Columns.of_numbered_header(header)
        if numbered is not None:
            return numbered
        named = Columns.of_header(header)
        if named is not None:
            seventh = in_mot_order.text(header, "confidence")
            is_used = MOT_ORDER.index("confidence") in named.places.values()
            if seventh and not is_used and "confidence" not in named.places:
                self.warn(f"the column '{seventh}' is not known as a confidence, and was not used")
            return named
        if len(header.cells) < in_mot_order.fewest:
            return in_mot_order  # it is a title

        for name, place in named_places(header).items():
            expected = {"x": "left", "y": "top"}.get(name, name)
            if place < in_mot_order.fewest and MOT_ORDER[place] != expected:
                raise header.error("the header does not name the four columns of a box", FORMAT)
        order = ", ".join(MOT_ORDER[: in_mot_order.fewest])
        self.warn(
            f"the names on line {header.line} are not known; the columns were read as {order}"
        )
        return in_mot_order

    def _record(self, row: Row, width: int, height: int) -> tuple[object, ...]:
        columns = self.columns
        frame = row.integer(columns.places["frame"], "frame")
        if frame < 0:
            raise row.error("the frame is negative", FORMAT)
        track_id = NO_ID
        if "id" in columns.places:
            track_id = row.integer(columns.places["id"], "id")

        self._note_points(row)
        left, top, right, bottom = columns.box(row)
        box = (left / width, top / height, right / width, bottom / height)
        has_area = right > left and bottom > top

        class_index = self.classes.setdefault(columns.text(row, "class"), len(self.classes))
        is_lost = columns.number(row, "lost", default=0) != 0
        visible = columns.number(row, "confidence", default=1) != 0 and not is_lost
        visibility = columns.number(row, "visibility", default=1)
        self._largest_visibility = max(self._largest_visibility, abs(visibility))
        return row.line, frame, track_id, box, class_index, visible, visibility != 0, has_area

    def _note_points(self, row: Row) -> None:
        for name in self.columns.layout:
            cell = self.columns.text(row, name)
            if self._has_decimals or "." not in cell:
                continue
            if not GROUPED_THOUSANDS.fullmatch(cell):
                self._has_decimals = True
            elif self._maybe_thousands is None:
                self._maybe_thousands = (row.line, cell)

    def _refuse_grouped_thousands(self) -> None:
        """Refuse coordinates such as 1.026 in a file whose other coordinates are all whole."""
        if self._maybe_thousands is None or self._has_decimals:
            return
        line, cell = self._maybe_thousands
        cause = f"the point in the coordinate '{cell}' could mark decimals or thousands"
        raise bad_input(self.path, cause, "Save the file with no thousands separator.", line)

    def _apply_visibility(self) -> None:
        """Mark a box with no visibility as missing, unless an unnamed column is something else."""
        if self.columns.is_named or 0 < self._largest_visibility <= 1:
            self.records["visible"] &= self.records["has_visibility"]
        elif not self.records["has_visibility"].all():
            self.warn("the ninth column is not a visibility between 0 and 1, so it was not used")

    def _drop_flat_boxes(self) -> None:
        flat_lines = self.records["line"][~self.records["has_area"]]
        if not len(flat_lines):
            return
        share = f"{len(flat_lines)} of {len(self.records)}"
        if len(flat_lines) >= len(self.records) / 2:
            cause = f"the box has no area, like {share} in the file"
            raise bad_input(self.path, cause, FORMAT, int(flat_lines[0]))
        self.warn(f"left out the boxes with no area: {share}, the first on line {flat_lines[0]}")
        self.records = self.records[self.records["has_area"]]


def starts_like_tracks(path: Path) -> bool:
    """Tell a table of boxes from a table of labels, by its first rows."""
    for row in islice(iter_rows(path), TELLING_ROWS):
        places = named_places(row)
        if {"video", "time", "class"} <= places.keys():
            return False
        starts_with_numbers = sum(map(is_number, row.cells[:FEWEST_COLUMNS])) == FEWEST_COLUMNS
        if box_layout(places) or starts_with_numbers:
            return True
    return False


def _likeness_to_header(row: Row) -> tuple[int, int]:
    """Rank the rows above the data: by the names that are known, and then by their length."""
    return len(named_places(row)), len(row.cells)


def _is_data(row: Row, header: Row | None) -> bool:
    """Tell a row of values from a comment, a title and a header."""
    if row.is_comment or (header is None and Columns.of_numbered_header(row)):
        return False
    numbers = sum(is_number(cell) for cell in row.cells)
    if header is not None and Columns.of_header(header) is not None:
        return numbers >= MIN_DATA_CELLS
    return len(row.cells) >= MIN_DATA_CELLS and numbers > len(row.cells) / 2
