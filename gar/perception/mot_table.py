"""The rows of a track file, streamed into one compact array."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gar.core.errors import bad_input
from gar.core.tables import MIN_DATA_CELLS, Row, is_number, iter_rows

# What each column of a track file holds: by its header's names, or else in MOT's order.


FORMAT = "Write: frame, id, left, top, width, height, in pixels and with frames counted from 1."

MOT_ORDER = ("frame", "id", "left", "top", "width", "height", "confidence", "class", "visibility")
FEWEST_COLUMNS = MOT_ORDER.index("height") + 1

RESULT_COLUMNS = 10
"""A tracker's results have a position x, y, z in place of the class and the visibility."""

SPELLINGS = {
    "frame": "frame frameid frameidx frameindex framenumber framenum frameno framenr",
    "id": "trackid trackerid track tid objectid objid playerid personid targetid identity id",
    "left": "left x1 xmin minx xtl tlx topleftx xleft x0",
    "top": "top y1 ymin miny ytl tly toplefty ytop y0",
    "right": "right x2 xmax maxx xbr brx bottomrightx xright",
    "bottom": "bottom y2 ymax maxy ybr bry bottomrighty ybottom",
    "centre x": "cx xc xcenter xcentre centerx centrex",
    "centre y": "cy yc ycenter ycentre centery centrey",
    "x": "x",
    "y": "y",
    "width": "width w",
    "height": "height h",
    "confidence": "confidence conf score confidencescore notignored",
    "class": "classname label category class cls classid categoryid",
    "visibility": "visibility vis visible visibilityratio",
    "lost": "lost outside",
    "time": "time timestamp seconds",
    "video": "video videoname videoid videofile sequence",
}
"""The names that tools give each column. Of two in one header, the earlier here is taken."""

BOX_LAYOUTS = (
    ("left", "top", "width", "height"),
    ("left", "top", "right", "bottom"),
    ("centre x", "centre y", "width", "height"),
    ("x", "y", "width", "height"),
)

_UNIT = re.compile(r"[(\[].*[)\]]|[ _](px|pixels)$")
_CENTRE = re.compile(r"[(\[] *cent(er|re)\b")
_PUNCTUATION = re.compile(r"[\W_]")
_BOX_PREFIX = re.compile(r"^(bbox|box|bb)")

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Columns:
    """Where a track file's values are.

    Attributes:
        places: Each known column's place, counted from 0, by its key in ``SPELLINGS``.
        layout: The four columns of the box, which are one of ``BOX_LAYOUTS``.
        is_named: Whether a header has said so.
    """

    places: dict[str, int]
    layout: tuple[str, ...] = BOX_LAYOUTS[0]
    is_named: bool = False

    @classmethod
    def in_mot_order(cls, count: int) -> "Columns":
        """The columns of a file without a header, whose first row has ``count`` cells."""
        names: Sequence[str] = MOT_ORDER
        if count >= RESULT_COLUMNS:
            names = MOT_ORDER[: MOT_ORDER.index("class")]
        return cls({name: place for place, name in enumerate(names)})

    @classmethod
    def of_numbered_header(cls, header: Row) -> "Columns | None":
        """The columns under 0, 1, 2..., as pandas heads them, or None for any other row.

        They are in MOT's order, after any unnamed column of row numbers.
        """
        offset = int(header.cells[0] == "")
        names = header.cells[offset:]
        if len(names) < FEWEST_COLUMNS or names != [str(place) for place in range(len(names))]:
            return None
        places = cls.in_mot_order(len(names)).places
        return cls({name: place + offset for name, place in places.items()})

    @classmethod
    def of_header(cls, header: Row) -> "Columns | None":
        """The columns that a row names, or None if it does not name the four of a box."""
        places = named_places(header)
        layout = box_layout(places)
        if layout is None:
            return None

        # A frame or an id under a name that is not known here may still be where MOT has it.
        for place, name in enumerate(("frame", "id")):
            if name not in places and place not in places.values():
                places[name] = place
        if len(header.cells) == FEWEST_COLUMNS:
            # The rows may go on beyond the header, as those of MOT do.
            places.setdefault("confidence", MOT_ORDER.index("confidence"))
        if "frame" not in places:
            raise header.error("no column is named frame", FORMAT)
        return cls(places, layout, is_named=True)

    @property
    def fewest(self) -> int:
        """The number of cells that a row needs to hold its frame, its id and its box."""
        needed = ["frame", "id", *self.layout]
        return 1 + max(self.places.get(name, 0) for name in needed)

    def text(self, row: Row, name: str) -> str:
        """Return a row's cell in a column, which is empty if there is no such cell."""
        place = self.places.get(name, len(row.cells))
        return row.cells[place] if place < len(row.cells) else ""

    def number(self, row: Row, name: str, default: float) -> float:
        """Return a row's number in a column that it need not have."""
        return row.number(self.places[name], name) if self.text(row, name) else default

    def box(self, row: Row) -> Box:
        """Return a row's box as x1, y1, x2, y2."""
        x, y, third, fourth = (row.number(self.places[name], "coordinate") for name in self.layout)
        if "right" in self.layout:
            return x, y, third, fourth
        if "centre x" in self.layout:
            x -= third / 2
            y -= fourth / 2
        return x, y, x + third, y + fourth


def box_layout(places: dict[str, int]) -> tuple[str, ...] | None:
    """Return the first of ``BOX_LAYOUTS`` whose four columns all have a place."""
    return next((names for names in BOX_LAYOUTS if places.keys() >= set(names)), None)


def named_places(header: Row) -> dict[str, int]:
    """Return the place of each column whose name is among the ``SPELLINGS``."""
    cells = header.cells[1:] if header.cells[0] == "#" else header.cells
    names = [_plain(cell) for cell in cells]
    if {"x0", "x1"} <= set(names) and "x2" not in names:
        counted_from_one = {"x1": "x2", "y1": "y2"}
        names = [counted_from_one.get(name, name) for name in names]

    places = {}
    for column, spellings in SPELLINGS.items():
        found = [names.index(spelling) for spelling in spellings.split() if spelling in names]
        if found:
            places[column] = found[0]
    return places


def _plain(name: str) -> str:
    """Return a column's name without case, unit and punctuation: ``BB_Left (px)`` is ``left``."""
    without_unit = _UNIT.sub("", name.lower())
    letters = _PUNCTUATION.sub("", without_unit)
    plain = _BOX_PREFIX.sub("", letters)
    is_centre = plain in ("x", "y") and _CENTRE.search(name.lower())
    return f"c{plain}" if is_centre else plain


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
