"""Decoding and resizing JPEG frames on the device, so that the host only reads their bytes."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.torch_version import TorchVersion

from gar.core.errors import bad_input, first_line
from gar.video.images import AREA_SHRINK_FACTOR


def has_decoder() -> bool:
    """Say whether this torchvision can do it. Version 0.29 announces the decoder's removal."""
    import torchvision

    # This is the first that decodes a list of images in one call, which a GPU needs to be quick.
    is_recent = TorchVersion(torchvision.__version__) >= "0.20"
    return is_recent and hasattr(torchvision.io, "decode_jpeg")


def read_jpeg(path: Path | None) -> np.ndarray:
    """Return the bytes of a file, and none for a step that has no frame."""
    if path is None:
        return np.zeros(0, np.uint8)
    try:
        return np.fromfile(path, np.uint8)
    except OSError as error:
        cause = f"cannot read this image ({first_line(error)})"
        raise bad_input(path, cause, "Replace or delete it.") from error


def decode_jpegs(files: Sequence[Tensor], size: tuple[int, int], device: torch.device) -> Tensor:
    """Decode files' bytes to images ``uint8 [F, H, W, 3]`` of a height and a width, on ``device``.

    An empty file gives a black image. Only CUDA has a decoder, so for any other the CPU decodes.
    """
    from torchvision.io import ImageReadMode, decode_jpeg

    images = torch.zeros(len(files), *size, 3, dtype=torch.uint8, device=device)
    present = [index for index, file in enumerate(files) if len(file)]
    if not present:
        return images

    decoder = device if device.type == "cuda" else "cpu"
    if device.type == "cuda":
        # The decoder writes on a stream of its own, into memory that queued kernels may still read.
        torch.cuda.current_stream(device).synchronize()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        decoded = decode_jpeg([files[index] for index in present], ImageReadMode.RGB, decoder)
    for index, image in zip(present, decoded, strict=True):
        if image.shape[1:] != size:  # scale it by the same rule as resize_image
            mode = "area" if image.shape[1] > AREA_SHRINK_FACTOR * size[0] else "bilinear"
            resized = functional.interpolate(image[None].float(), size, mode=mode)
            image = resized[0].round().to(torch.uint8)
        images[index] = image.permute(1, 2, 0)
    return images
