"""A folder of numbered pictures as a video."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from gar.core import limits
from gar.core.errors import GarError, bad_input, first_line
from gar.core.files import entries
from gar.video.source import EPSILON, Frame, Source

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
DEFAULT_FPS = 25.0


def pictures_in(folder: Path) -> list[Path]:
    """The pictures of a folder, sorted by the numbers in their names."""
    return [path for path in entries(folder) if path.suffix.lower() in PICTURE_SUFFIXES]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as picture:
            limits.check_picture(path, *picture.size)
            yield picture
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise bad_input(path, f"cannot read this picture ({first_line(error)})", "Replace or delete it.") from error


def picture_size(path: Path) -> tuple[int, int]:
    """Width and height as shown, from the header alone."""
    with _opened(path) as picture:
        turned = picture.format == "JPEG" and picture.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return picture.size[::-1] if turned else picture.size


def read_picture(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """The picture as shown, scaled to ``size`` (width, height) if that is given."""
    with _opened(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):  # 16-bit grey, which converting would clip
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        shown = picture.convert("RGB")
        return np.array(shown.resize(size) if size and size != shown.size else shown)


class FolderSource(Source):
    """Pictures carry no times, so they are taken to be ``fps`` a second.

    An unreadable one is skipped with a warning.
    """

    def __init__(self, path: Path, fps: float = DEFAULT_FPS) -> None:
        self.path, self.fps, self.warnings = path, fps, []
        self.pictures = pictures_in(path)
        if not self.pictures:
            raise bad_input(path, "the folder holds no pictures", "Give a video, or a folder of JPEG or PNG frames.")
        self.duration = len(self.pictures) / fps
        first = next((picture for picture in self.pictures if self._readable(picture)), self.pictures[0])
        self.width, self.height = picture_size(first)

    @staticmethod
    def _readable(picture: Path) -> bool:
        try:
            read_picture(picture)
        except GarError:
            return False
        return True

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        for index in range(max(0, math.ceil((start - EPSILON) * self.fps)), len(self.pictures)):
            try:
                image = read_picture(self.pictures[index], (self.width, self.height))
            except GarError:
                self.warn(f"{self.pictures[index].name}, at {index / self.fps:.2f} s, is damaged and was skipped")
            else:
                yield Frame(index / self.fps, partial(np.asarray, image))
