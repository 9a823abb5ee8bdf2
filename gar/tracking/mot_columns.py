"""What each column of a track file holds: by its header's names, or else in MOT's order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gar.core.cells import Row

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

    Example:
        >>> from pathlib import Path
        >>> header = Row(Path("tracks.csv"), 1, ["Frame", "x1", "y1", "x2", "y2"], False)
        >>> row = Row(Path("tracks.csv"), 2, ["1", "10", "20", "40", "80"], False)
        >>> Columns.of_header(header).box(row)
        (10.0, 20.0, 40.0, 80.0)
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
