"""Turning a decoded frame into the image that a video player shows."""

from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

LUMA_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12")
"""The pixel formats whose first plane is the brightness, in one byte a pixel."""

PQ = 16
HLG = 18
"""FFmpeg's numbers for the two transfer curves of high dynamic range. An iPhone records HLG."""

BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)

LEVELS = 2**16
LEVELS_OF_WHITE = 2**13
"""Linear light is held in 16 bits, which reach to eight times white."""

Orientation = tuple[bool, bool, bool]
"""Whether to swap rows and columns, then to reverse the rows, and then the columns."""


def displayed_image(
    frame: av.VideoFrame,
    converter: VideoReformatter,
    size: tuple[int, int],
    orientation: Orientation,
    grey: bool = False,
) -> np.ndarray:
    """Return a frame as RGB ``uint8 [H, W, 3]``, scaled to a width and a height and then turned.

    ``grey`` gives only the brightness ``[H, W]`` of an HDR frame, which is much quicker.
    """
    if is_hdr(frame):
        deep = converter.reformat(frame, format="gray16le" if grey else "rgb48le", threads=1)
        image = tone_mapped(deep.to_ndarray(), frame.color_trc)
    else:
        image = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    if frame.interlaced_frame:
        image = image[::2]  # one field
    if (image.shape[1], image.shape[0]) != size:
        image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)

    transpose, flip_vertical, flip_horizontal = orientation
    if transpose:
        image = image.swapaxes(0, 1)
    if flip_vertical:
        image = image[::-1]
    if flip_horizontal:
        image = image[:, ::-1]
    return np.ascontiguousarray(image)


def orientation_of(frame: av.VideoFrame) -> Orientation:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    # FFmpeg shows the stored point (x, y) at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        return True, b < 0, c < 0
    return False, d < 0, a < 0


def luma_plane(frame: av.VideoFrame) -> np.ndarray:
    """Return the brightness ``uint8 [H, W]`` as it is stored, without converting any colour."""
    plane = frame.planes[0]
    rows = np.frombuffer(memoryview(plane), np.uint8, plane.height * plane.line_size)
    return rows.reshape(plane.height, plane.line_size)[:, : plane.width]


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (PQ, HLG)


def tone_mapped(image: np.ndarray, transfer: int) -> np.ndarray:
    """Turn an HDR image, ``uint16`` RGB ``[H, W, 3]`` or grey ``[H, W]``, into ``uint8`` BT.709.

    The curves and the primaries are those of ITU-R BT.2100. FFmpeg's ``scale`` filter can do this
    too, but it either darkens the picture or clips its highlights, and takes seconds to start.
    """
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
    levels = nits / 203 * LEVELS_OF_WHITE  # white paper has 203 nits, by ITU-R BT.2408
    return levels.round().clip(max=LEVELS - 1).astype(np.uint16)


@cache
def _signal_of_light() -> np.ndarray:
    knee = 0.5  # Light up to this share of white is kept, and all above it is squeezed in.
    light = np.arange(LEVELS) / LEVELS_OF_WHITE
    excess = (light - knee).clip(min=0)
    shown = light.clip(max=knee) + excess / (1 + excess / (1 - knee))
    return (255 * shown ** (1 / 2.4)).round().astype(np.uint8)
