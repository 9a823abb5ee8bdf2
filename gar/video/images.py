"""Reading and resizing single images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from gar.core import limits
from gar.core.errors import bad_input, first_line
from gar.core.files import list_folder

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")

AREA_SHRINK_FACTOR = 1.5
"""An image that shrinks by more than this is averaged over areas, to avoid aliasing."""


def resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Scale an image ``[H, W, C]`` to ``[height, width, C]``. One of that size is not copied."""
    if image.shape[:2] == (height, width):
        return image
    shrinks_much = image.shape[0] > AREA_SHRINK_FACTOR * height
    interpolation = cv2.INTER_AREA if shrinks_much else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


def list_images(folder: Path) -> list[Path]:
    """List the images of a folder, sorted by the numbers in their names."""
    return [path for path in list_folder(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def image_size(path: Path) -> tuple[int, int]:
    """Return the image's width and height as it is shown, from its header alone."""
    with _open_image(path) as image:
        width, height = image.size
        if image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4:
            return height, width  # these orientations turn it by a quarter
        return width, height


def read_image(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """Read an image as it is shown, as RGB ``uint8 [H, W, 3]``, at any width and height."""
    with _open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            # This is 16-bit grey, which Pillow's conversion would clip instead of scaling.
            high_bytes = np.asarray(image) >> 8
            image = Image.fromarray(high_bytes.astype(np.uint8))
        rgb = image.convert("RGB")
        if size and size != rgb.size:
            rgb = rgb.resize(size)
        return np.array(rgb)


def read_grey(path: Path) -> np.ndarray:
    """Read an image as ``uint8 [H, W]``. Of a JPEG, only the brightness is decoded."""
    with _open_image(path) as image:
        if image.format == "JPEG" and image.mode == "RGB":
            image.draft("L", None)
            ImageOps.exif_transpose(image, in_place=True)
            return np.array(image.convert("L"))
    return cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY)


def is_plain_jpeg(path: Path) -> bool:
    """Say whether a file is an upright colour JPEG, which every decoder shows alike."""
    with _open_image(path) as image:
        if image.format != "JPEG" or image.mode != "RGB":
            return False
        return image.getexif().get(ExifTags.Base.Orientation, 1) == 1


@contextmanager
def one_opencv_thread() -> Iterator[None]:
    """Keep OpenCV on one thread, for steps so small that more would only spin and wait."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image and check its size. Pillow's errors within the block become ``GarError``."""
    try:
        with Image.open(path) as image:
            limits.check_image(path, image.width, image.height)
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = f"cannot read this image ({first_line(error)})"
        raise bad_input(path, cause, "Replace or delete it.") from error
