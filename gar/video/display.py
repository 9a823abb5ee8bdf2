"""Turning a decoded frame into the image that a video player shows."""

from dataclasses import dataclass
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

# Tone mapping: showing high dynamic range (HDR) video in the ordinary range of 8 bits.
#
# The curves and the primaries are those of ITU-R BT.2100. FFmpeg's ``scale`` filter can do this
# too,
# but it either darkens the picture or clips its highlights, and takes seconds to start.


PQ = 16
HLG = 18
"""FFmpeg's numbers for the two HDR transfer curves. An iPhone records HLG."""

WHITE_NITS = 203
"""The brightness of white paper in HDR, by ITU-R BT.2408."""

KNEE = 0.5
"""Light up to this share of white is kept as it is. All that is brighter is squeezed in above."""

BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)

LEVELS = 2**16
LEVELS_OF_WHITE = 2**13
"""Linear light is held in 16 bits, which reach to eight times white."""


def tone_mapped(image: np.ndarray, transfer: int) -> np.ndarray:
    """Turn an HDR image, ``uint16`` RGB ``[H, W, 3]`` or grey ``[H, W]``, into ``uint8`` BT.709."""
    light = _light_of_signal(transfer).take(image)
    if image.ndim == 3:
        light = cv2.transform(light, BT2020_TO_BT709)
    return _signal_of_light().take(light)


@cache
def _light_of_signal(transfer: int) -> np.ndarray:
    signal = np.linspace(0, 1, LEVELS)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        ratio = (root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        upper_half = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal < 0.5, signal**2 / 3, upper_half)
        nits = 1000 * scene**1.2
    levels = nits / WHITE_NITS * LEVELS_OF_WHITE
    return levels.round().clip(max=LEVELS - 1).astype(np.uint16)


@cache
def _signal_of_light() -> np.ndarray:
    light = np.arange(LEVELS) / LEVELS_OF_WHITE
    excess = (light - KNEE).clip(min=0)
    shown = light.clip(max=KNEE) + excess / (1 + excess / (1 - KNEE))
    return (255 * shown ** (1 / 2.4)).round().astype(np.uint8)


# A pixel aspect ratio this close to 1 is an encoder's rounding, and not anamorphic video.
SQUARE_TOLERANCE = 0.02

# The pixel formats whose first plane is the brightness, in one byte a pixel.
LUMA_PIXEL_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12")


@dataclass(frozen=True)
class Orientation:
    """A rotation by quarter turns, with or without mirroring.

    Attributes:
        transpose: Whether rows and columns are swapped, which is done first.
        flip_vertical: Whether the rows are then reversed.
        flip_horizontal: Whether the columns are then reversed.
    """

    transpose: bool = False
    flip_vertical: bool = False
    flip_horizontal: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """Read the orientation from the frame's display matrix, if it has one."""
        side_data = frame.side_data.get("DISPLAYMATRIX")
        if side_data is None:
            return cls()

        # FFmpeg shows the stored point (x, y) at (a x + c y, b x + d y).
        matrix = np.frombuffer(bytes(side_data), np.int32).tolist()
        a, b = matrix[0:2]
        c, d = matrix[3:5]
        if abs(b) > abs(a):
            return cls(transpose=True, flip_vertical=b < 0, flip_horizontal=c < 0)
        return cls(transpose=False, flip_vertical=d < 0, flip_horizontal=a < 0)

    @property
    def mirrors(self) -> bool:
        """Whether it is more than a rotation."""
        return self.transpose ^ self.flip_vertical ^ self.flip_horizontal

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Return an image ``[H, W, ...]`` in this orientation, contiguous in memory."""
        if self.transpose:
            image = image.swapaxes(0, 1)
        if self.flip_vertical:
            image = image[::-1]
        if self.flip_horizontal:
            image = image[:, ::-1]
        return np.ascontiguousarray(image)


def square_pixel_size(frame: av.VideoFrame, stream: VideoStream) -> tuple[int, int]:
    """Return the frame's width and height once its pixels are stretched to be square."""
    pixel_aspect = float(stream.sample_aspect_ratio or 1)
    if abs(pixel_aspect - 1) < SQUARE_TOLERANCE:
        return frame.width, frame.height
    width = max(1, round(frame.width * pixel_aspect))
    return width, frame.height


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (PQ, HLG)


def displayed_image(
    frame: av.VideoFrame,
    converter: VideoReformatter,
    size: tuple[int, int],
    orientation: Orientation,
    grey: bool = False,
) -> np.ndarray:
    """Convert a frame to RGB ``uint8 [H, W, 3]``. Of an interlaced frame, one field is kept.

    Arguments:
        frame: The decoded frame.
        converter: The converter of pixel formats to use.
        size: The width and height to scale the frame to, before it is turned.
        orientation: How to turn and mirror it.
        grey: Give only the brightness of an HDR frame, ``[H, W]``, which is much quicker.
    """
    if is_hdr(frame):
        deep = converter.reformat(frame, format="gray16le" if grey else "rgb48le", threads=1)
        image = tone_mapped(deep.to_ndarray(), frame.color_trc)
    else:
        image = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    if frame.interlaced_frame:
        image = image[::2]
    height, width = image.shape[:2]
    if (width, height) != size:
        image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    return orientation.apply(image)


def luma_plane(frame: av.VideoFrame) -> np.ndarray:
    """Return the brightness ``uint8 [H, W]`` as it is stored, without converting any colour."""
    plane = frame.planes[0]
    rows = np.frombuffer(memoryview(plane), np.uint8, plane.height * plane.line_size)
    return rows.reshape(plane.height, plane.line_size)[:, : plane.width]
