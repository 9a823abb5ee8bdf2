"""Choosing the source for a path."""

from pathlib import Path
from typing import Any

from gar.core.errors import bad_input
from gar.core.files import fingerprint
from gar.video.decord import DecordSource
from gar.video.folder import FolderSource
from gar.video.numbering import NumberedFrames
from gar.video.pyav import PyAVSource
from gar.video.source import DEFAULT_FPS, Reader, Source

# The suffixes by which the videos in a folder are found. A file given by name may have any.
VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".m4v",
    ".mkv",
    ".webm",
    ".avi",
    ".ts",
    ".mts",
    ".m2ts",
    ".mpg",
    ".mpeg",
    ".wmv",
)


def open_source(path: Path, reader: Reader = "pyav", fps: float = DEFAULT_FPS) -> Source:
    """Open a video file or a folder of frames.

    Arguments:
        path: The file or folder.
        reader: The library that decodes a video file.
        fps: The frame rate of a folder of frames. A video file has its own.

    Raises:
        GarError: If the path does not exist or holds no frame.
    """
    if path.is_dir():
        return FolderSource(path, fps)
    if not path.is_file():
        raise bad_input(path, "no such file or folder", "Check the path.")
    if reader == "decord":
        return DecordSource(path)
    return PyAVSource(path)


def pixels_identity(source: Source) -> list[Any]:
    """Return all that decides the frames of a source, and their times."""
    identity = [fingerprints(source.path, source.fps), source.fps]
    if isinstance(source, DecordSource):
        identity.append("decord")
    if isinstance(source, PyAVSource) and source.is_hdr:
        identity.append("tone-mapped")
    return identity


def fingerprints(path: Path, fps: float) -> list[Any]:
    """Return what tells this video, or this folder of frames, from any other."""
    if not path.is_dir():
        return [fingerprint(path)]
    frames = NumberedFrames.of(path, fps)
    found: list[Any] = [fingerprint(image) for image in frames.paths]
    has_gaps = list(frames.positions) != list(range(len(frames.paths)))
    return [*found, list(frames.positions)] if has_gaps else found
