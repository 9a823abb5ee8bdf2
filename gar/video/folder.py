"""A folder of numbered images, read as a video."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median_low

import numpy as np

from gar.core.errors import GarError, bad_input
from gar.core.files import list_folder
from gar.video.frames import DEFAULT_FPS, EPSILON, LONGEST_GAP, Frame, Source
from gar.video.images import image_size, is_image, read_image

# Which images of a folder are frames, and where in time their names put them.


# A whole or a decimal number in a name, such as 0012 or 0.48.
NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")

# Fewer images than this with one pattern of name, such as a cover, are no series of frames.
SHORTEST_SERIES = 3

# Images that a camera or a converter may leave among the frames, and that gar does not read.
UNREAD_SUFFIXES = (".tif", ".tiff", ".gif", ".heic", ".avif", ".jp2", ".jxl", ".ppm", ".exr")

# A warning lists at most this many names.
LISTED_NAMES = 3


@dataclass
class NumberedFrames:
    """The frames of a folder in order of time.

    Attributes:
        paths: Each frame's file.
        positions: Each frame's distance from the first, in frame intervals.
        warnings: What was left out or assumed.
    """

    paths: list[Path]
    positions: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, folder: Path, fps: float) -> "NumberedFrames":
        """Read the names in ``folder``, whose frames follow each other at ``fps``."""
        files = list_folder(folder)
        frames = cls([path for path in files if is_image(path)])
        frames._warn_of_unread_formats(files)
        frames._drop_second_formats()
        frames._drop_strays()
        _refuse_mixed_series(folder, frames.paths)
        frames._place(fps)
        return frames

    def _warn_of_unread_formats(self, files: list[Path]) -> None:
        stems = {path.stem for path in self.paths}
        images = [path for path in files if path.suffix.lower() in UNREAD_SUFFIXES]
        unread = [path for path in images if path.stem not in stems]
        self._warn_of(unread, "that format is not read; save the frames as JPEG or PNG")

    def _drop_second_formats(self) -> None:
        """Of images that differ only in their suffix, keep the one with the commonest suffix."""
        suffix_counts = Counter(path.suffix.lower() for path in self.paths)
        by_stem = defaultdict(list)
        for path in self.paths:
            by_stem[path.stem].append(path)
        kept = [
            max(copies, key=lambda path: suffix_counts[path.suffix.lower()])
            for copies in by_stem.values()
        ]
        self._keep(kept, "a frame of the same name is there in another format")

    def _drop_strays(self) -> None:
        """Drop the odd images from a folder in which most are named by one pattern."""
        counts = Counter(map(_pattern, self.paths))
        commonest = max(counts.values(), default=0)
        if commonest <= len(self.paths) / 2:
            return
        enough = min(SHORTEST_SERIES, commonest)
        kept = [path for path in self.paths if counts[_pattern(path)] >= enough]
        self._keep(kept, "the frames are named in another way")

    def _keep(self, kept: list[Path], reason: str) -> None:
        self._warn_of(set(self.paths) - set(kept), reason)
        self.paths = kept

    def _warn_of(self, left_out: Iterable[Path], reason: str) -> None:
        dropped = sorted(path.name for path in left_out)
        if dropped:
            names = ", ".join(dropped[:LISTED_NAMES])
            if len(dropped) > LISTED_NAMES:
                names += f" and {len(dropped) - LISTED_NAMES} more"
            self.warnings.append(f"left out {names}, as {reason}")

    def _place(self, fps: float) -> None:
        """Sort the frames by their numbers, and leave room for the numbers that are missing."""
        self.positions = list(range(len(self.paths)))
        if len(self.paths) <= 1:
            return
        numbers = _frame_numbers(self.paths)
        if numbers is None:
            self.warnings.append(
                "the images are not numbered as one series, so they were read in order of name, "
                f"from {self.paths[0].name} to {self.paths[-1].name}"
            )
            return

        self.paths = [path for _, path in sorted(zip(numbers, self.paths, strict=True))]
        gaps = [later - earlier for earlier, later in pairwise(sorted(numbers))]
        step = _usual_step(gaps)
        if step != 1:
            self.warnings.append(
                f"the images' numbers rise by {step}, and that step was read as 1/{fps:g} s; "
                "--fps gives another rate"
            )

        for index, gap in enumerate(gaps):
            intervals = max(1, round(gap / step))
            if intervals >= LONGEST_GAP * fps:
                name = self.paths[index + 1].name
                self.warnings.append(f"the numbering starts afresh at {name}; no time was added")
                intervals = 1
            self.positions[index + 1] = self.positions[index] + intervals
        self._warn_of_missing_frames()

    def _warn_of_missing_frames(self) -> None:
        expected = self.positions[-1] + 1
        missing = expected - len(self.paths)
        if not missing:
            return
        after_gap = next(index for index, place in enumerate(self.positions) if place != index)
        self.warnings.append(
            f"the numbering lacks {missing} of {expected} frames, first after "
            f"{self.paths[after_gap - 1].name}; the others keep their times"
        )


def _pattern(path: Path) -> str:
    """Return a name without its numbers and its suffix, such as ``frame_#``."""
    return NUMBER.sub("#", path.stem.lower())


def _refuse_mixed_series(folder: Path, paths: list[Path]) -> None:
    """Refuse series that alternate in order of name, as frames and their masks do."""
    counts = Counter(map(_pattern, paths))
    series = {pattern for pattern, count in counts.items() if count >= SHORTEST_SERIES}
    if not series.issuperset(counts):
        return  # names that hold a hash share a pattern only by chance
    runs = [next(run) for _, run in groupby(paths, key=_pattern)]
    if len(runs) > len(series):
        cause = f"it mixes series of images, such as {runs[0].name} and {runs[1].name}"
        raise bad_input(folder, cause, "Put the frames in a folder of their own.")


def _frame_numbers(paths: list[Path]) -> list[Decimal] | None:
    """Return the first number in the names that varies, if it tells all the frames apart."""
    by_name = [NUMBER.findall(path.stem) for path in paths]
    for texts in zip(*by_name, strict=False):
        numbers = [Decimal(text) for text in texts]
        distinct = len(set(numbers))
        if distinct > 1:
            return numbers if distinct == len(paths) else None
    return None


def _usual_step(gaps: list[Decimal]) -> Decimal:
    """Return how much the number rises from one frame to the next, where none is missing."""
    smallest = min(gaps)
    ratios = [gap / smallest for gap in gaps]
    if all(ratio == round(ratio) for ratio in ratios):
        return smallest
    return median_low(gaps)  # the numbers are rounded times, such as 0, 33, 67, 100


class FolderSource(Source):
    """The images of a folder, at the times that the numbers in their names give them.

    Every image is scaled to the size of the first. An unreadable one is skipped with a warning,
    and so are a stray image and a frame's copy in another format.

    Arguments:
        path: The folder.
        fps: The frame rate to assume, as images carry no times.

    Attributes:
        image_paths: Each frame's file.
        positions: Each frame's time, in frame intervals.
    """

    def __init__(self, path: Path, fps: float = DEFAULT_FPS) -> None:
        self.path = path
        self.fps = fps
        self.warnings = []
        numbered = NumberedFrames.of(path, fps)
        self.image_paths = numbered.paths
        self.positions = numbered.positions
        for warning in numbered.warnings:
            self.warn(warning)
        if not self.image_paths:
            fix = "Give a video, or a folder of JPEG or PNG frames."
            raise bad_input(path, "the folder holds no images", fix)
        self.duration = (self.positions[-1] + 1) / fps
        self.width, self.height = self._first_image_size()

    def _last_frame_seconds(self, last_interval: float) -> float:
        """Return one frame interval, even after a gap in the numbering."""
        return 1 / self.fps

    def _first_image_size(self) -> tuple[int, int]:
        for path in self.image_paths:
            try:
                read_image(path)
            except GarError:
                continue
            return image_size(path)
        # No image can be decoded. The first one's header gives either a size or the error.
        return image_size(self.image_paths[0])

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        first = bisect_left(self.positions, math.ceil((start - EPSILON) * self.fps))
        for index in range(first, len(self.image_paths)):
            path = self.image_paths[index]
            time = self.positions[index] / self.fps
            try:
                image = read_image(path, (self.width, self.height))
            except GarError:
                self.warn(f"{path.name}, at {time:.2f} s, is damaged and was skipped")
                continue
            yield Frame(time, partial(np.asarray, image))
