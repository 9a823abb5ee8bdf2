"""The rows of a track file, streamed into one compact array.

The columns are what the header names, in any tool's words, or else they are in MOT's order.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gar.core.errors import bad_input
from gar.core.tables import Row, is_number, iter_rows

FORMAT = "Write: frame, id, left, top, width, height, in pixels and with frames counted from 1."

MOT_ORDER = ("frame", "id", "left", "top", "width", "height", "confidence", "class", "visibility")
FEWEST_COLUMNS = 6
RESULT_COLUMNS = 10  # A tracker's results have x, y, z in place of the class and the visibility.

# The names that tools give each column. Of two in one header, the earlier here is taken.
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

BOX_LAYOUTS = (
    ("left", "top", "width", "height"),
    ("left", "top", "right", "bottom"),
    ("centre x", "centre y", "width", "height"),
    ("x", "y", "width", "height"),
)

RECORD = np.dtype(
    [
        ("line", np.int32),
        ("frame", np.int32),
        ("id", np.int32),  # -1 for a plain detection
        ("box", np.float32, 4),  # x1 y1 x2 y2 in fractions of the image
        ("class", np.int32),  # an index into the table's classes
        ("visible", bool),
        ("has_visibility", bool),  # false where the visibility is 0
        ("has_area", bool),
    ]
)


class MotTable:
    """A track file of a video of ``width`` by ``height`` pixels, before it is compared with it."""

    def __init__(self, path: Path, width: int, height: int) -> None:
        self.path = path
        self.warnings: list[str] = []
        self.classes: dict[str, int] = {}  # the index that stands for each value of that column
        header, first, rows = _split_header(path)
        self.columns, self.has_header = self._find_columns(header, first)
        self.layout = _box_layout(self.columns)

        self._largest_visibility = 0.0
        boxes = self._without_thousands(self._rows_of_boxes(header, first, rows))
        self.records = np.fromiter((self._record(row, width, height) for row in boxes), RECORD)
        if self.has_header or 0 < self._largest_visibility <= 1:
            self.records["visible"] &= self.records["has_visibility"]
        elif not self.records["has_visibility"].all():
            self.warn("the ninth column is not a visibility between 0 and 1, so it was not used")

        flat = self.records["line"][~self.records["has_area"]]
        share = f"{len(flat)} of {len(self.records)}"
        if len(flat) >= len(self.records) / 2:
            cause = f"the box has no area, like {share} in the file"
            raise bad_input(path, cause, FORMAT, int(flat[0]))
        if len(flat):
            self.warn(f"left out the boxes with no area: {share}, the first on line {flat[0]}")
            self.records = self.records[self.records["has_area"]]
        if not self.records["visible"].any():
            self.warn("every box is marked as missing; give those that are seen a confidence of 1")

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.path.name}: {message}")

    def _find_columns(self, header: Row | None, first: Row) -> tuple[dict[str, int], bool]:
        """Return each known column's position, and whether the header has said so."""
        if header is None or (len(header.cells) < FEWEST_COLUMNS and not _names_box(header)):
            return _in_mot_order(first), False
        if _is_numbered(header):
            return _in_mot_order(header, start=int(not header.cells[0])), False

        columns = _named_columns(header)
        if not _box_layout(columns):
            for name, position in columns.items():
                expected = {"x": "left", "y": "top"}.get(name, name)
                if position < FEWEST_COLUMNS and MOT_ORDER[position] != expected:
                    raise header.error("the header does not name the four columns of a box", FORMAT)
            guess = f"the columns were read as {', '.join(MOT_ORDER[:FEWEST_COLUMNS])}"
            self.warn(f"the names on line {header.line} are not known; {guess}")
            return _in_mot_order(first), False

        # A frame or an id under a name that is not known here may still be where MOT has it.
        for position, name in enumerate(("frame", "id")):
            if position not in columns.values():
                columns.setdefault(name, position)
        if "frame" not in columns:
            raise header.error("no column is named frame", FORMAT)
        seventh = MOT_ORDER.index("confidence")
        if len(header.cells) == FEWEST_COLUMNS:  # The rows may go on, as those of MOT do.
            columns.setdefault("confidence", seventh)
        if header.cell(seventh) and seventh not in columns.values() and "confidence" not in columns:
            name = header.cell(seventh)
            self.warn(f"the column '{name}' is not known as a confidence, and was not used")
        return columns, True

    def _rows_of_boxes(self, header: Row | None, first: Row, rest: Iterator[Row]) -> Iterator[Row]:
        headings = header.cells if header else []
        fewest = 1 + max(self.columns.get(name, 0) for name in ("frame", "id", *self.layout))
        most = max(RESULT_COLUMNS, len(first.cells), len(headings) if self.has_header else 0)
        video = first.cell(self.columns.get("video"))
        for row in chain([first], rest):
            if row.is_comment or row.cells == headings:
                continue
            if not fewest <= len(row.cells) <= most:
                raise row.error(f"the line has {len(row.cells)} values", FORMAT)
            own_video = row.cell(self.columns.get("video"))
            if own_video not in (video, ""):
                cause = f"the boxes of '{video}' are followed by a row of '{own_video}'"
                raise row.error(cause, "Keep only the rows of one video.")
            yield row

    def _without_thousands(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Refuse 1.026 among whole coordinates: a spreadsheet in German can save 1026 so."""
        doubt = None
        for row in rows:
            yield row
            cells = [row.cells[self.columns[name]] for name in self.layout]
            dotted = [cell for cell in cells if "." in cell]
            if not all(re.fullmatch(r"[1-9]\.[0-9]{3}", cell) for cell in dotted):
                yield from rows  # The file has decimals.
                return
            if dotted and doubt is None:
                cause = (
                    f"the point in the coordinate '{dotted[0]}' could mark decimals or thousands"
                )
                doubt = row.error(cause, "Save the file with no thousands separator.")
        if doubt:
            raise doubt

    def _record(self, row: Row, width: int, height: int) -> tuple[object, ...]:
        columns = self.columns
        frame = row.integer(columns["frame"], "frame")
        if frame < 0:
            raise row.error("the frame is negative", FORMAT)
        track_id = row.integer(columns["id"], "id") if "id" in columns else -1

        left, top, third, fourth = (row.number(columns[name], "coordinate") for name in self.layout)
        if "centre x" in self.layout:
            left -= third / 2
            top -= fourth / 2
        right = third if "right" in self.layout else left + third
        bottom = fourth if "right" in self.layout else top + fourth
        box = (left / width, top / height, right / width, bottom / height)
        has_area = right > left and bottom > top

        class_index = self.classes.setdefault(row.cell(columns.get("class")), len(self.classes))
        is_lost = self._number(row, "lost", default=0) != 0
        visible = self._number(row, "confidence", default=1) != 0 and not is_lost
        visibility = self._number(row, "visibility", default=1)
        self._largest_visibility = max(self._largest_visibility, abs(visibility))
        return row.line, frame, track_id, box, class_index, visible, visibility != 0, has_area

    def _number(self, row: Row, name: str, default: float) -> float:
        return row.number(self.columns[name], name) if row.cell(self.columns.get(name)) else default


def starts_like_tracks(path: Path) -> bool:
    """Tell a table of boxes from a table of labels, by its first rows."""
    for row in islice(iter_rows(path), 5):
        if {"video", "time", "class"} <= _named_columns(row).keys():
            return False
        if _names_box(row) or sum(map(is_number, row.cells[:FEWEST_COLUMNS])) == FEWEST_COLUMNS:
            return True
    return False


def _split_header(path: Path) -> tuple[Row | None, Row, Iterator[Row]]:
    """Return the row above the data that is most like a header, the first row, and the rest."""
    rows = iter_rows(path)
    header = None
    best = (0, 0)
    for row in rows:
        if header is None:
            is_data = row.is_mostly_numbers and not _is_numbered(row)
        elif _names_box(header):  # Its other columns may hold any amount of text.
            is_data = sum(map(is_number, row.cells)) >= 3
        else:
            is_data = row.is_mostly_numbers
        if is_data and not row.is_comment:
            return header, row, rows
        likeness = (len(_named_columns(row)), len(row.cells))
        if likeness >= best:
            header = row
            best = likeness
    raise bad_input(path, "it holds no boxes", FORMAT)


def _is_numbered(row: Row) -> bool:
    return row.counts_up and sum(map(bool, row.cells)) >= FEWEST_COLUMNS


def _in_mot_order(row: Row, start: int = 0) -> dict[str, int]:
    names = MOT_ORDER[:-2] if len(row.cells) - start >= RESULT_COLUMNS else MOT_ORDER
    return {name: position for position, name in enumerate(names, start)}


def _named_columns(header: Row) -> dict[str, int]:
    """Look up the names without case, unit and punctuation: ``BB_Left (px)`` is ``left``."""
    names = []
    for cell in header.cells[1:] if header.cells[0] == "#" else header.cells:
        name = re.sub(r"[(\[].*[)\]]|[ _](px|pixels)$", "", cell.lower())
        name = re.sub(r"[\W_]", "", name)
        name = re.sub(r"^(bbox|box|bb)", "", name)
        is_centre = name in ("x", "y") and re.search(r"[(\[] *cent(er|re)\b", cell.lower())
        names.append(f"c{name}" if is_centre else name)
    if {"x0", "x1"} <= set(names) and "x2" not in names:  # The corners are counted from 0.
        names = [{"x1": "x2", "y1": "y2"}.get(name, name) for name in names]

    columns = {}
    for column, spellings in SPELLINGS.items():
        if found := [spelling for spelling in spellings.split() if spelling in names]:
            columns[column] = names.index(found[0])
    return columns


def _box_layout(columns: dict[str, int]) -> tuple[str, ...]:
    return next((names for names in BOX_LAYOUTS if columns.keys() >= set(names)), ())


def _names_box(row: Row) -> bool:
    return bool(_box_layout(_named_columns(row)))
