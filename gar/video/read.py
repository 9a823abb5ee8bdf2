"""Opening a video or a folder of frames, and telling one recording from another."""

from pathlib import Path
from typing import Any

from gar.core.errors import bad_input
from gar.core.files import fingerprint
from gar.core.hashing import content_hash, hash_of
from gar.core.outputs import Origin, OutputFolder
from gar.video.decord import DecordSource
from gar.video.folder import FolderSource, numbered_frames
from gar.video.frames import DEFAULT_FPS, Reader, Source
from gar.video.images import list_images
from gar.video.joined import JoinedSource
from gar.video.pyav import PyAVSource

VIDEO_SUFFIXES = (
    ".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"
)  # fmt: skip
"""The videos in a folder are found by these. A file that is given by name may have any."""

COPY_NAMES = ("video.mp4", "video-copy.mp4")
"""What a results folder calls its copy of the recording."""


def open_source(path: Path, reader: Reader = "pyav", fps: float = DEFAULT_FPS) -> Source:
    """Open a video file with a ``reader``, or a folder of frames at ``fps``."""
    if path.is_dir():
        return FolderSource(path, fps)
    if not path.is_file():
        raise bad_input(path, "no such file or folder", "Check the path.")
    if reader == "decord":
        return DecordSource(path)
    return PyAVSource(path)


def pixels_identity(source: Source) -> list[Any]:
    """Return all that decides the frames of a source, and their times."""
    if isinstance(source, JoinedSource):
        return [pixels_identity(part) for part in source.parts]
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
    images, positions = numbered_frames(path, fps, warn=lambda _: None)
    found = [fingerprint(image) for image in images]
    has_gaps = positions != list(range(len(images)))
    return [*found, positions] if has_gaps else found


def recording_of(path: Path, *later: Path) -> tuple[str, str]:
    """Return the name and the hash of a video or a folder of frames, and any that continue it.

    A results folder's copy has other bytes than its original, and counts as that original.
    """
    if later:
        names, hashes = zip(*map(recording_of, [path, *later]), strict=True)
        return names[0], hash_of(*hashes)

    path = path.resolve()
    if path.is_dir():
        images = list_images(path)
        samples = [images[0], images[len(images) // 2], images[-1]] if images else []
        return path.name, hash_of(len(images), [content_hash(image) for image in samples])

    if path.name in COPY_NAMES:
        origin = OutputFolder(path.parent, Origin(command="")).origin_of(path.name)
        if origin is not None and origin.content:
            return origin.input, origin.content
    return path.name, content_hash(path)
