"""Tone mapping: showing high dynamic range (HDR) video in the ordinary range of 8 bits.

The curves and the primaries are those of ITU-R BT.2100. FFmpeg's ``scale`` filter can do this too,
but it either darkens the picture or clips its highlights, and takes seconds to start.
"""

from functools import cache

import cv2
import numpy as np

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
