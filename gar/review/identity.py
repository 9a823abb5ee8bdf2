"""Telling whether a results folder belongs to a video."""

from pathlib import Path

from gar.core.contents import content_hash
from gar.core.hashing import hash_of
from gar.review.names import VIDEO
from gar.timeline.results import Prediction
from gar.video.images import list_images
from gar.video.pyav import PyAVSource
from gar.video.source import Source

SAME_DURATION = 0.1
"""Seconds. Two readings of one video's length differ by a frame or two at most."""


def source_hash(source: Source) -> str:
    """Return a hash of a video's content, or of some frames of a folder."""
    if not source.path.is_dir():
        return content_hash(source.path)
    images = list_images(source.path)
    samples = [images[0], images[len(images) // 2], images[-1]]
    return hash_of(len(images), [content_hash(image) for image in samples])


def could_be_of(folder: Path, earlier: Prediction, source: Source) -> bool:
    """Say whether a folder of release 0.1, which has no hash of its video, fits this one."""
    if (earlier.width, earlier.height) != (source.width, source.height):
        return False

    was_copied = isinstance(source, PyAVSource) and source.plays_in_browsers
    copy = folder / VIDEO
    if was_copied and copy.exists() and content_hash(copy) != content_hash(source.path):
        return False

    knows_lengths = earlier.complete and source.duration > 0 and not source.path.is_dir()
    if not knows_lengths or abs(earlier.duration - source.duration) <= SAME_DURATION:
        return True
    return abs(earlier.duration - source.info().duration) <= SAME_DURATION  # a header can lie
