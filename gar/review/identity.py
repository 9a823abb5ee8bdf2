"""Telling whether a results folder belongs to a video."""

from pathlib import Path

from gar.core.contents import content_hash
from gar.review.names import VIDEO
from gar.timeline.results import Prediction
from gar.video.pyav import PyAVSource
from gar.video.source import Source

SAME_DURATION = 0.1
"""Seconds. Two readings of one video's length differ by a frame or two at most."""


def could_be_of(folder: Path, earlier: Prediction, source: Source) -> bool:
    """Say whether a folder of release 0.1, which has no hash of its video, fits this one."""
    if (earlier.width, earlier.height) != (source.width, source.height):
        return False

    was_copied = isinstance(source, PyAVSource) and source.can_be_copied and source.as_stored
    copy = folder / VIDEO
    if was_copied and copy.exists() and content_hash(copy) != content_hash(source.path):
        return False

    knows_lengths = earlier.complete and source.duration > 0 and not source.path.is_dir()
    if not knows_lengths or abs(earlier.duration - source.duration) <= SAME_DURATION:
        return True
    return abs(earlier.duration - source.info().duration) <= SAME_DURATION  # a header can lie
