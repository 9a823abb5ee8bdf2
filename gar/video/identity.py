"""Knowing a recording by its content, so that it can be moved, renamed or copied."""

from pathlib import Path

from gar.core.contents import content_hash
from gar.core.hashing import hash_of
from gar.core.outputs import Origin, OutputFolder
from gar.video.images import list_images

COPY_NAMES = ("video.mp4", "video-copy.mp4")
"""What a results folder calls its copy of the recording."""


def recording_of(path: Path) -> tuple[str, str]:
    """Return the name and the hash of a video or a folder of frames.

    A results folder's copy has other bytes than its original, and counts as that original.
    """
    path = path.resolve()
    if path.is_dir():
        images = list_images(path)
        samples = [images[0], images[len(images) // 2], images[-1]] if images else []
        return path.name, hash_of(len(images), [content_hash(image) for image in samples])

    if path.name in COPY_NAMES:
        origin = OutputFolder(path.parent, Origin(command=""), []).origin_of(path.name)
        if origin is not None and origin.content:
            return origin.input, origin.content
    return path.name, content_hash(path)
