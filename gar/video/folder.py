"""A folder of numbered images, read as a video."""

import math
from bisect import bisect_left
from collections.abc import Generator
from functools import partial
from pathlib import Path

import numpy as np

from gar.core.errors import GarError, bad_input
from gar.video.images import image_size, read_image
from gar.video.numbering import NumberedFrames
from gar.video.source import DEFAULT_FPS, EPSILON, Frame, Source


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

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name in ("9.png", "10.png"):
        ...         Image.new("RGB", (96, 64)).save(Path(folder, name))
        ...     source = FolderSource(Path(folder), fps=10)
        ...     [(frame.time, frame.image.shape) for frame in source.frames()]
        [(0.0, (64, 96, 3)), (0.1, (64, 96, 3))]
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
