"""Whether a track file belongs to a video: by the size of its image, and by its length."""

from collections.abc import Sequence

import numpy as np

from gar.core.errors import bad_input
from gar.tracking.mot_columns import FORMAT
from gar.tracking.mot_table import MotTable

LARGEST_FRACTION = 2
"""If no box ends further right than this many pixels, the boxes are fractions of the image."""

STRAY_SHARE = 0.1
"""A tracker follows a few people out of the image. More boxes than this share are a mistake."""

SMALLER_COPY = 2 / 3
"""The largest usual step down in size, from 1080 to 720 rows."""

TELLING_BOXES = 100
"""Fewer boxes than this can keep to one corner of the image by chance."""

RATE_RATIOS = range(2, 11)
"""By how much a tracker that skips frames, or a copy at another rate, changes their number."""

TELLING_FRAMES = 25
"""A smaller number of frames is too often such a part of another by chance."""

UNTRACKED_SHARE = 0.1
"""Tracks that end earlier than the video by this share of it, and by a second, get a warning."""


def check_boxes(table: MotTable, width: int, height: int) -> None:
    """Refuse boxes that are not in the pixels of an image of this size, and warn of odd ones."""
    left, top, right, bottom = table.records["box"].T
    image = f"the {width}x{height} image"
    extent = f"{right.max() * width:.0f}x{bottom.max() * height:.0f}"
    if right.max() * width <= LARGEST_FRACTION < width:
        raise bad_input(table.path, "its boxes look like fractions of the image", FORMAT)

    if not table.columns.is_named and _are_corners(table.records["box"]):
        cause = "its fifth and sixth columns look like a corner, and not like a width and a height"
        raise bad_input(table.path, cause, "If so, add the first line frame,id,x1,y1,x2,y2.")

    centre_is_beyond = (left + right > 2) | (top + bottom > 2)
    share_beyond = np.mean(centre_is_beyond & table.records["visible"])
    if share_beyond > STRAY_SHARE:
        cause = f"{share_beyond:.0%} of its boxes are outside {image}, and they reach to {extent}"
        fix = "If it was made on a larger copy, use that video or scale the boxes to this one."
        raise bad_input(table.path, cause, fix)

    is_outside = (left >= 1) | (top >= 1) | (right <= 0) | (bottom <= 0)
    lines = table.records["line"][is_outside & table.records["visible"]]
    if len(lines):
        table.warn(f"boxes lie outside {image}: {len(lines)}, the first on line {lines[0]}")
    if len(left) >= TELLING_BOXES and max(right.max(), bottom.max()) <= SMALLER_COPY:
        table.warn(f"its boxes reach only to {extent} of {image}; was it made on a smaller copy?")


def _are_corners(boxes: np.ndarray) -> bool:
    """Tell whether the sizes overshoot the image, and would all be right as second corners."""
    starts = boxes[:, :2]
    ends = boxes[:, 2:]
    if np.mean((ends > 1).any(axis=1)) <= STRAY_SHARE:
        return False
    return bool((ends - starts > starts).all())


def check_frames(table: MotTable, times: Sequence[float], first_number: int) -> None:
    """Refuse frame numbers that count another video's frames, and warn if they end elsewhere."""
    first = int(table.records["frame"].min())
    last = int(table.records["frame"].max())
    count = last - first_number + 1
    length = f"the video has {len(times)}"
    if first_number == 0:
        length += ", counted from 0 as in this file"
    if first - first_number >= len(times):
        raise bad_input(table.path, f"its first frame is {first}, and {length}", FORMAT)

    ratio = _whole_ratio(count, len(times))
    if ratio is not None and count < len(times):
        cause = f"it ends at frame {last} and {length}, so it seems to count one frame in {ratio}"
        fix = (
            "Use the video's own frame numbers. If the tracks do end there, "
            "add a line for the video's last frame with the confidence 0."
        )
        raise bad_input(table.path, cause, fix)
    if ratio is not None:
        cause = (
            f"it goes on to frame {last} and {length}, "
            f"so it seems to be of a copy with {ratio} times the frame rate"
        )
        fix = "Use that video. If this one is only shorter, delete the lines after its end."
        raise bad_input(table.path, cause, fix)

    if count > len(times):
        table.warn(f"it goes on to frame {last}, and {length}")
    elif times[-1] - times[count - 1] > max(1.0, UNTRACKED_SHARE * times[-1]):
        table.warn(f"it ends at frame {last}, and {length}; check that both have one frame rate")


def _whole_ratio(first: int, second: int) -> int | None:
    """Return N if one of two numbers of frames is what taking every Nth leaves of the other."""
    fewer, more = sorted([first, second])
    if fewer < TELLING_FRAMES:
        return None
    return next((ratio for ratio in RATE_RATIOS if abs(fewer - more / ratio) < 1), None)
