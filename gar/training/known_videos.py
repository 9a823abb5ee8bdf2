"""A model's memory of its videos, by which it is never tested on what it has learned.

Videos are known by their content, so they can be renamed, moved, or joined by others.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from gar.core.hashing import hash_of
from gar.datasets.clips import Clip, Dataset, VideoSteps
from gar.models.recogniser import KnownVideo, ModelInfo
from gar.video.read import recording_of


def add_contents(dataset: Dataset) -> None:
    """Give each clip of a user's own dataset the hash of its video, or of its features."""
    if dataset.is_published:
        return
    recording = cache(recording_of)
    repeats: Counter[str] = Counter()
    for clip in dataset.clips:
        if dataset.is_arrays:
            own = clip.features if clip.features is not None else clip.tracks and clip.tracks.boxes
            features = hash_of(own)
            repeats[features] += 1  # Equal rows, such as blank ones, are still different clips.
            clip.content = hash_of(features, repeats[features])
        elif isinstance(clip.footage, VideoSteps):
            _, clip.content = recording(clip.footage.path)


def stored_name(clip: Clip) -> str:
    """Return what a saved model calls a clip's video. A path may hold its user's name."""
    path = PureWindowsPath(clip.video)
    return path.name if clip.line is not None or path.anchor else clip.video


def remembered(before: ModelInfo, clips: Sequence[Clip], learned: Sequence[Clip]) -> dict[str, Any]:
    """Return a model's ``videos`` and ``trained_on`` once it has learned some of these clips."""
    times = {content: set(video.learned) for content, video in before.videos.items()}
    for clip in learned:
        if clip.content is not None:
            times.setdefault(clip.content, set()).add(float(np.nan_to_num(clip.time)))

    videos = dict(before.videos)
    for content, clip in {clip.content: clip for clip in (*clips, *learned)}.items():
        if content is not None:
            seen = sorted(times.get(content, ()))
            videos[content] = KnownVideo(name=stored_name(clip), split=clip.split, learned=seen)
    names = {*before.trained_on, *map(stored_name, learned)}
    return {"videos": videos, "trained_on": sorted(names)}


def keep_split(dataset: Dataset, info: ModelInfo, trains: bool) -> None:
    """Put the videos that a model knows back in their splits, where gar chooses the split.

    A video whose content is unknown goes by its name, as it may have been encoded again. The new
    ones stay where they are if the model ``trains`` further. Otherwise they are left out,
    so that its score stays comparable, unless it has no other videos to be tested on.
    """
    if dataset.has_own_split:
        return
    present = {clip.content for clip in dataset.clips}
    by_name = {video.name: video for key, video in info.videos.items() if key not in present}
    split_of: dict[str, str | None] = {}
    for clip in dataset.clips:
        known = info.videos.get(clip.content or "") or by_name.get(stored_name(clip))
        if known is not None and split_of.get(clip.video, "test") == "test":
            split_of[clip.video] = known.split
    if not split_of:
        return

    new = {clip.video: clip.split for clip in dataset.clips if clip.video not in split_of}
    if trains:
        split_of |= new
    elif "test" in split_of.values():
        dataset.reading.skip("video(s) added since training, which data.split can name", list(new))
    else:
        split_of |= dict.fromkeys(new, "test")
    for clip in dataset.clips:
        clip.split = split_of.get(clip.video)


def learned_videos(info: ModelInfo, clips: Sequence[Clip], by_name: bool) -> set[str]:
    """Name the clips' videos that the weights have seen.

    ``by_name`` also counts those that only share their name with one of unknown content.
    """
    contents = {content for content, video in info.videos.items() if video.learned}
    names = info.trained_on_by_name if by_name else set()
    return {clip.video for clip in clips if clip.content in contents or clip.video in names}
