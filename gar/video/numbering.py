"""Which images of a folder are frames, and where in time their names put them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median_low

from gar.core.errors import bad_input
from gar.core.files import list_folder
from gar.video.clock import LONGEST_GAP
from gar.video.images import is_image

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

    Example:
        >>> folder = getfixture("tmp_path")
        >>> for name in ("0_cover.png", "8.jpg", "9.jpg", "9.png", "12.jpg"):
        ...     (folder / name).touch()
        >>> frames = NumberedFrames.of(folder, fps=25)
        >>> [path.name for path in frames.paths], frames.positions
        (['8.jpg', '9.jpg', '12.jpg'], [0, 1, 4])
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
