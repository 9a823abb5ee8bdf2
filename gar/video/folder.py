"""A folder of numbered images, read as a video."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median_low

import numpy as np

from gar.core.errors import GarError, bad_input
from gar.core.files import list_folder
from gar.video.frames import DEFAULT_FPS, EPSILON, LONGEST_GAP, Frame, Source
from gar.video.images import IMAGE_SUFFIXES, image_size, read_image

NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")

SHORTEST_SERIES = 3
"""Fewer images with one pattern of name, such as a cover, are no series of frames."""

UNREAD_SUFFIXES = (".tif", ".tiff", ".gif", ".heic", ".avif", ".jp2", ".jxl", ".ppm", ".exr")

Warn = Callable[[str], object]


class FolderSource(Source):
    """The images of a folder, at the times that ``fps`` and the numbers in their names give them.

    Every image is scaled to the size of the first. An unreadable one is skipped with a warning.
    """

    def __init__(self, path: Path, fps: float = DEFAULT_FPS) -> None:
        self.path = path
        self.fps = fps
        self.warnings = []
        self._paths, self._positions = numbered_frames(path, fps, self.warn)
        if not self._paths:
            fix = "Give a video, or a folder of JPEG or PNG frames."
            raise bad_input(path, "the folder holds no images", fix)
        self.duration = (self._positions[-1] + 1) / fps

        first = self._paths[0]  # If none can be decoded, its header gives a size or the error.
        for image in self._paths:
            with suppress(GarError):
                read_image(image)
                first = image
                break
        self.width, self.height = image_size(first)

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        first = bisect_left(self._positions, math.ceil((start - EPSILON) * self.fps))
        for index in range(first, len(self._paths)):
            path = self._paths[index]
            time = self._positions[index] / self.fps
            try:
                image = read_image(path, (self.width, self.height))
            except GarError:
                self.warn(f"{path.name}, at {time:.2f} s, is damaged and was skipped")
                continue
            yield Frame(time, partial(np.asarray, image))


def numbered_frames(folder: Path, fps: float, warn: Warn) -> tuple[list[Path], list[int]]:
    """Return the frames in order, and their times in frame intervals, with room for any missing."""
    paths = _frame_files(folder, warn)
    numbers = _frame_numbers(paths)
    if numbers is None:
        if len(paths) > 1:
            order = f"in order of name, from {paths[0].name} to {paths[-1].name}"
            warn(f"the images are not numbered as one series, so they were read {order}")
        return paths, list(range(len(paths)))

    paths = [path for _, path in sorted(zip(numbers, paths, strict=True))]
    gaps = [later - earlier for earlier, later in pairwise(sorted(numbers))]
    step = min(gaps)
    if any(gap / step != round(gap / step) for gap in gaps):
        step = median_low(gaps)  # the numbers are rounded times, such as 0, 33, 67, 100
    if step != 1:
        reading = f"that step was read as 1/{fps:g} s; --fps gives another rate"
        warn(f"the images' numbers rise by {step}, and {reading}")

    positions = [0]
    for path, gap in zip(paths[1:], gaps, strict=True):
        intervals = max(1, round(gap / step))
        if intervals >= LONGEST_GAP * fps:
            warn(f"the numbering starts afresh at {path.name}; no time was added")
            intervals = 1
        positions.append(positions[-1] + intervals)

    expected = positions[-1] + 1
    if expected > len(paths):
        after_gap = next(index for index, place in enumerate(positions) if place != index)
        lack = f"the numbering lacks {expected - len(paths)} of {expected} frames"
        warn(f"{lack}, first after {paths[after_gap - 1].name}; the others keep their times")
    return paths, positions


def _frame_files(folder: Path, warn: Warn) -> list[Path]:
    """Return the images that are frames, in order of name, and warn of the others."""

    def leave_out(paths: Iterable[Path], reason: str) -> None:
        names = sorted(path.name for path in paths)
        if names:
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            warn(f"left out {', '.join(names[:3])}{more}, as {reason}")

    files = list_folder(folder)
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    by_stem = defaultdict(list)
    for path in images:
        by_stem[path.stem].append(path)
    others = [path for path in files if path.stem not in by_stem]
    unread = [path for path in others if path.suffix.lower() in UNREAD_SUFFIXES]
    leave_out(unread, "that format is not read; save the frames as JPEG or PNG")

    suffixes = Counter(path.suffix.lower() for path in images)
    paths = [max(same, key=lambda path: suffixes[path.suffix.lower()]) for same in by_stem.values()]
    leave_out(set(images) - set(paths), "a frame of the same name is there in another format")

    counts = Counter(map(_pattern, paths))
    commonest = max(counts.values(), default=0)
    if commonest > len(paths) / 2:
        enough = min(SHORTEST_SERIES, commonest)
        strays = {path for path in paths if counts[_pattern(path)] < enough}
        leave_out(strays, "the frames are named in another way")
        paths = [path for path in paths if path not in strays]

    # Frames and their masks alternate. Names that hold a hash share a pattern only by chance.
    counts = Counter(map(_pattern, paths))
    runs = [next(run) for _, run in groupby(paths, key=_pattern)]
    if len(runs) > len(counts) and min(counts.values()) >= SHORTEST_SERIES:
        cause = f"it mixes series of images, such as {runs[0].name} and {runs[1].name}"
        raise bad_input(folder, cause, "Put the frames in a folder of their own.")
    return paths


def _pattern(path: Path) -> str:
    """Return a name without its numbers and its suffix, such as ``frame_#``."""
    return NUMBER.sub("#", path.stem.lower())


def _frame_numbers(paths: list[Path]) -> list[Decimal] | None:
    """Return the first number in the names that varies, if it tells all the frames apart."""
    for texts in zip(*(NUMBER.findall(path.stem) for path in paths), strict=False):
        numbers = [Decimal(text) for text in texts]
        distinct = len(set(numbers))
        if distinct > 1:
            return numbers if distinct == len(paths) else None
    return None
