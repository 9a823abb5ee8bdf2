"""Where a clip's frames are: in image files, or in a video.

Both kinds of footage have ``read``, which gives an RGB image ``[H, W, 3]`` for each step and None
for a step that has no frame, and ``identity``, a JSON value that is part of the clip's cache key.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.errors import bad_input
from gar.core.files import fingerprint
from gar.video.images import list_images, read_image
from gar.video.opening import fingerprints, open_source
from gar.video.source import Reader


@dataclass(frozen=True, slots=True)
class FrameFiles:
    """A clip's steps as image files.

    Attributes:
        folder: where the files are.
        names: each step's file, or None where it is not there.

    Example:
        >>> FrameFiles(Path("videos/1/100"), ("99.jpg", "100.jpg", None)).missing
        1
    """

    folder: Path
    names: tuple[str | None, ...]

    @property
    def paths(self) -> list[Path | None]:
        return [None if name is None else self.folder / name for name in self.names]

    @property
    def missing(self) -> int:
        """How many steps have no file."""
        return self.names.count(None)

    def read(self) -> list[np.ndarray | None]:
        return [None if path is None else read_image(path) for path in self.paths]

    def read_steps(self, steps: Sequence[int]) -> list[np.ndarray | None]:
        """The images of these steps alone."""
        return replace(self, names=tuple(self.names[step] for step in steps)).read()

    def identity(self) -> Any:
        return [None if path is None else fingerprint(path) for path in self.paths]


@dataclass(frozen=True, slots=True)
class VideoSteps:
    """A clip's steps as moments of a video.

    The video is opened only by ``read``, so inside whichever worker process calls it.

    Attributes:
        path: a video, or a folder of its frames.
        time: the key frame's time in seconds, or None for the middle of the video.
        offsets: each step's distance from the key frame, in seconds.
        fps: the rate of a folder of frames, which states none of its own.
        reader: the library that decodes the video.

    Example:
        >>> steps = VideoSteps(Path("final.mp4"), 75.5, (-0.5, 0.0, 0.5), 25.0, "pyav")
        >>> steps.times_around(steps.time)
        [75.0, 75.5, 76.0]
    """

    path: Path
    time: float | None
    offsets: tuple[float, ...]
    fps: float
    reader: Reader

    def times_around(self, key_time: float) -> list[float]:
        """Each step's time in the video."""
        return [key_time + offset for offset in self.offsets]

    def read(self) -> list[np.ndarray | None]:
        source = open_source(self.path, self.reader, self.fps)
        key_time = self.time
        if key_time is None:
            info = source.info()
            middle_frame = info.frames // 2
            key_time = middle_frame / info.fps

        frames = source.frames_at(self.times_around(key_time))
        key_frame = frames[len(frames) // 2]
        if key_frame is None:
            raise bad_input(self.path, f"it has no frame at {key_time:.2f} s", "Correct the time.")
        return [None if frame is None else frame.image for frame in frames]

    def read_steps(self, steps: Sequence[int]) -> list[np.ndarray | None]:
        """The images of these steps alone. A video has to be decoded through the others anyway."""
        images = self.read()
        return [images[step] for step in steps]

    def identity(self) -> Any:
        return [fingerprints(self.path, self.fps), self.time, self.offsets, self.fps, self.reader]


def has_gaps(footage: FrameFiles | VideoSteps | None) -> bool:
    """Whether these are image files, of which some are not there."""
    return isinstance(footage, FrameFiles) and footage.missing > 0


def numbered_images(folder: Path, prefix: str = "") -> dict[int, str]:
    """The names of a folder's images by frame number, where a name is ``<prefix><number>.jpg``."""
    if not folder.is_dir():
        return {}
    names = {}
    for path in list_images(folder):
        number = path.stem.lower().removeprefix(prefix)
        if number.isdecimal():
            names[int(number)] = path.name
    return names


def frame_files(folder: Path, available: dict[int, str], numbers: np.ndarray) -> FrameFiles | None:
    """The frames with these ``numbers`` ``[T]``, or None if not one of them is ``available``."""
    names = tuple(available.get(number) for number in numbers.tolist())
    return FrameFiles(folder, names) if any(names) else None
