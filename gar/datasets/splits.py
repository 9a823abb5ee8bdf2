"""Dividing clips into train, val and test.

Neighbouring clips share frames, so the division is by video: a video is never in two splits.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping

from gar.core.errors import bad_input, suggest
from gar.datasets.clips import Clip, Dataset
from gar.datasets.settings import SPLITS, SplitSettings

EVERY_SPLIT = "all"

HELD_OUT = 0.15
"""The share of the videos that an automatic split gives to val, and again to test."""


def assign_splits(dataset: Dataset, settings: SplitSettings) -> None:
    """Apply the config's split, or else keep the dataset's own, or else make one.

    A video that is in two splits, or is named and not there, is added to ``dataset.errors``.
    """
    videos_by_split = settings.given()
    has_own_split = any(clip.split is not None for clip in dataset.clips)
    if videos_by_split is None and has_own_split:
        _report_overlaps(dataset, _own_split(dataset.clips))
        return

    if videos_by_split is None:
        videos_by_split = _automatic_split(dataset.clips)
        dataset.has_own_split = False
    _apply(dataset, videos_by_split)
    _report_overlaps(dataset, videos_by_split)


def _own_split(clips: list[Clip]) -> dict[str, list[str]]:
    """The videos of each split, as the dataset's reader assigned them."""
    videos_by_split = defaultdict(list)
    for clip in clips:
        if clip.split is not None:
            videos_by_split[clip.split].append(clip.video)
    return videos_by_split


def _automatic_split(clips: list[Clip]) -> dict[str, list[str]]:
    """Hold out videos for test and for val. The same clips always give the same split."""
    videos_by_split: dict[str, list[str]] = {split: [] for split in SPLITS}
    for videos in _shuffled_strata(clips):
        # One video is always left to train on. With only two, the other goes to test.
        held_out = max(1, round(HELD_OUT * len(videos)))
        test_count = held_out if len(videos) > 1 else 0
        val_count = held_out if len(videos) > 2 else 0

        val_end = test_count + val_count
        videos_by_split["test"] += videos[:test_count]
        videos_by_split["val"] += videos[test_count:val_end]
        videos_by_split["train"] += videos[val_end:]
    return videos_by_split


def _shuffled_strata(clips: list[Clip]) -> list[list[str]]:
    """The groups of videos that are each divided separately, in a fixed shuffled order.

    If every video has a single label, there is a group for each label, so that each split gets
    every label. Otherwise all the videos are one group.
    """
    labels_of_video = defaultdict(set)
    for clip in clips:
        labels_of_video[clip.video].add(clip.label)
    videos = sorted(labels_of_video, key=_shuffle_key)
    if any(len(labels) > 1 for labels in labels_of_video.values()):
        return [videos]

    videos_of_label = defaultdict(list)
    for video in videos:
        (label,) = labels_of_video[video]
        videos_of_label[label].append(video)
    return list(videos_of_label.values())


def _shuffle_key(video: str) -> bytes:
    """A hash of the name, which is the same on every machine and needs no seed."""
    return hashlib.sha256(video.encode(errors="replace")).digest()


def _apply(dataset: Dataset, videos_by_split: Mapping[str, list[str]]) -> None:
    """Put each clip in its video's split, or in none if the video is not listed."""
    split_of_video = {}
    for split, videos in videos_by_split.items():
        for video in videos:
            split_of_video[video] = split
    for clip in dataset.clips:
        clip.split = split_of_video.get(clip.video)

    present = {clip.video for clip in dataset.clips}
    absent = split_of_video.keys() - present
    if absent:
        cause = f"data.split names video {min(absent)}, which is not here"
        fix = "Correct it, or pass data.split=null to use the dataset's own split."
        dataset.errors.append(f"{dataset.path}: {cause}. {fix}")


def _report_overlaps(dataset: Dataset, videos_by_split: Mapping[str, list[str]]) -> None:
    """Add an error for each video that is in more than one split."""
    splits_of_video = defaultdict(set)
    for split, videos in videos_by_split.items():
        for video in videos:
            splits_of_video[video].add(split)

    for video, splits in sorted(splits_of_video.items()):
        if len(splits) > 1:
            names = " and ".join(sorted(splits))
            cause = f"video {video} is in two splits ({names})"
            dataset.errors.append(f"{dataset.path}: {cause}. Keep one.")


def check_split(split: str, source: str) -> None:
    """Raise an error that names ``source`` unless ``split`` is one that a user can ask for."""
    choices = (*SPLITS, EVERY_SPLIT)
    if split not in choices:
        raise bad_input(source, "there is no such split", suggest(split, choices))


def in_split(clip: Clip, split: str) -> bool:
    """Whether ``clip`` is in the split that the user asked for."""
    return split in (clip.split, EVERY_SPLIT)
