"""Recognising a dataset by its layout, and reading it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from gar.core.config import Settings, load_config, override_tree, validate
from gar.core.errors import GarError, bad_input, suggest
from gar.core.registry import DATASET_READERS
from gar.core.sport import GENERIC, choose_sport, side_of
from gar.datasets.clips import Clip, Dataset, VideoSteps
from gar.datasets.folders import dataset_files, is_frame_folder, labelling_file, read_label_folders
from gar.datasets.npz import read_features
from gar.datasets.settings import SPLITS, DataSettings, SplitSettings
from gar.datasets.table import TABLE_SUFFIXES, read_label_table
from gar.models.settings import ActorSettings
from gar.video.read import open_source

# Dividing clips into train, val and test.
#
# Neighbouring clips share frames, so the division is by video: a video is never in two splits.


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


LAYOUTS = (
    "Give a Volleyball, NBA or Collective Activity folder, a folder of clips per label, "
    "a CSV or an .npz."
)


@dataclass(frozen=True)
class DatasetReader:
    """The reader of one published dataset's own layout.

    Attributes:
        recognises: returns something true for a folder that has this layout.
        read: reads such a folder.
    """

    recognises: Callable[[Path], object]
    read: Callable[[Path, DataSettings, ActorSettings], Dataset]


def _read_published(folder: Path, data: DataSettings, actors: ActorSettings) -> Dataset | None:
    """The dataset in ``folder``, if a registered reader knows its layout."""
    for name in DATASET_READERS:
        reader = DATASET_READERS[name]
        if reader.recognises(folder):
            dataset = reader.read(folder, data, actors)
            dataset.reading.layout = dataset.reading.layout or f"the {name} dataset"
            return dataset
    return None


def _read_own_folder(folder: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """A folder of clips per label, or else the table or ``.npz`` in it that holds the labels."""
    dataset = read_label_folders(folder, data, actors)
    file = labelling_file(dataset)
    if file is not None:
        return _read(file, data, actors)

    for table in dataset_files(folder):
        if table.suffix.lower() in TABLE_SUFFIXES:
            warning = "it is not read, and the names of the folders beside it are the labels"
            dataset.reading.warnings.append(f"{table}: {warning}")
    return dataset


def _read(path: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    if not path.exists():
        raise bad_input(path, "no such dataset", LAYOUTS)
    if path.is_dir() and data.features:
        path = path / data.features

    if path.suffix.lower() == ".npz":
        labels_only = data.model_copy(update={"features": path.name})
        return read_features(path, _read_published(path.parent, labels_only, actors))
    if path.is_file():
        return read_label_table(path, data, actors)
    return _read_published(path, data, actors) or _read_own_folder(path, data, actors)


def _check_tracks_are_used(dataset: Dataset, data: DataSettings) -> None:
    if data.tracks is None:
        return
    if not any(clip.track_source and clip.features is None for clip in dataset.clips):
        dataset.check()
        cause = "only the Volleyball dataset takes such tracks, and not with ready-made features"
        raise bad_input(data.tracks, cause, "Leave out --tracks, or set data.tracks=null.")


def _settle_sport(dataset: Dataset, data: DataSettings) -> None:
    """Decide the sport, and spell the labels in its way."""
    if data.sport is not None or dataset.sport is GENERIC:
        dataset.sport = choose_sport(data.sport, (clip.label for clip in dataset.clips))
    for clip in dataset.clips:
        clip.label = dataset.sport.spell(clip.label)
    dataset.labels = [dataset.sport.spell(label) for label in dataset.labels]
    if not dataset.labels:
        dataset.labels = sorted({clip.label for clip in dataset.clips})


def _mirror_pairs(dataset: Dataset, data: DataSettings, merged: set[str]) -> list[tuple[str, str]]:
    """The pairs of ``data.mirror``, then the sport's own for the labels that it leaves out."""
    spell = dataset.sport.spell
    labels = set(dataset.labels)
    pairs = [(spell(first), spell(second)) for first, second in data.mirror]
    for pair in pairs:
        if (labels | merged).isdisjoint(pair):
            cause = f"data.mirror names '{pair[0]}', which is not a label"
            dataset.errors.append(f"{dataset.path}: {cause}. {suggest(pair[0], dataset.labels)}")

    declared = {label for pair in pairs for label in pair}
    for pair in dataset.sport.mirror_pairs:
        if not labels.isdisjoint(pair) and declared.isdisjoint(pair):
            pairs.append(pair)
    return pairs


def _settle_labels(dataset: Dataset, data: DataSettings) -> None:
    """Find the mirror pairs, and apply ``data.merge`` to them and to every label."""
    spell = dataset.sport.spell
    new_names = {spell(old): spell(new) for old, new in data.merge.items()}
    pairs = _mirror_pairs(dataset, data, merged=set(new_names.values()))
    for old in new_names:
        if old not in dataset.labels:
            cause = f"data.merge names '{old}', which is not a label, so that entry has no effect"
            fix = suggest(old, dataset.labels)
            dataset.reading.warnings.append(f"{dataset.path}: {cause}. {fix}")

    def rename(label: str) -> str:
        return new_names.get(label, label)

    for clip in dataset.clips:
        clip.label = rename(clip.label)
    renamed_pairs = [(rename(first), rename(second)) for first, second in pairs]
    dataset.mirror = list(dict.fromkeys(renamed_pairs))
    dataset.labels = list(dict.fromkeys(map(rename, dataset.labels)))


def _add_ball_footage(dataset: Dataset, data: DataSettings, actors: ActorSettings) -> None:
    """Say in which frames to follow the ball, for each clip that is part of a video."""
    if actors.ball is None or not data.tracks_ball:
        return
    offsets = tuple(actors.ball.offset_seconds.tolist())
    for clip in dataset.clips:
        if isinstance(clip.footage, VideoSteps):
            clip.ball_footage = replace(clip.footage, offsets=offsets)


def open_dataset(path: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read any supported layout.

    Faults in single clips are collected and not raised, so call ``check`` before using the clips.
    """
    dataset = _read(path, data, actors)
    if not dataset.clips:
        dataset.check()
        raise bad_input(path, "no clips were found here", LAYOUTS)
    _check_tracks_are_used(dataset, data)
    _add_ball_footage(dataset, data, actors)
    _settle_sport(dataset, data)
    _settle_labels(dataset, data)
    assign_splits(dataset, data.split)
    left_out = dict.fromkeys(clip.video for clip in dataset.clips if clip.split is None)
    dataset.reading.skip("video(s) that are in no split", list(left_out))
    return dataset


def mirror_indices(labels: list[str], pairs: list[tuple[str, str]]) -> list[int] | None:
    """The index of what each label becomes in a flipped image.

    It is None if clips cannot be flipped, because a label names a side and has no partner.
    """
    partners = dict(pairs)
    partners |= {second: first for first, second in pairs}
    if any(side_of(label) and label not in partners for label in labels):
        return None
    flipped = [partners.get(label, label) for label in labels]
    if sorted(flipped) != sorted(labels):
        return None
    return [labels.index(label) for label in flipped]


# ``gar inspect`` for datasets: everything that is wrong, before any training starts.


DATASET_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".npz")
"""A file with one of these is inspected as a dataset, and any other file as a video."""


class InspectionSettings(Settings):
    """The sections of a config that decide how a dataset is read. The others are ignored."""

    model_config = ConfigDict(extra="ignore")

    data: DataSettings = DataSettings()
    """Which labels, boxes and split are read."""
    actors: ActorSettings = ActorSettings()
    """The window of frames that each clip needs."""


def inspection_settings(config: str | None, overrides: Sequence[str]) -> InspectionSettings:
    """The settings of a preset or a YAML file, or else the defaults, with ``overrides`` applied."""
    if config is None:
        return validate(InspectionSettings, override_tree(overrides), "gar inspect")
    return load_config(InspectionSettings, "recognition", config, overrides)


def is_dataset(path: Path) -> bool:
    """Whether ``path`` is a dataset, as opposed to a video or a folder of one video's frames."""
    if not path.is_dir():
        return path.suffix.lower() in DATASET_SUFFIXES
    has_videos_folder = (path / "videos").is_dir()
    return has_videos_folder or not is_frame_folder(path)


def inspect_dataset(path: Path, settings: InspectionSettings) -> dict[str, Any]:
    """Read a dataset and describe it.

    Returns:
        JSON values under these keys:

        - ``sport``: the name of the sport whose rules apply.
        - ``read``: how the files were understood, as the fields of a ``Reading``.
        - ``clips``: the number of clips in each split.
        - ``videos``: the number of recordings that they are from.
        - ``labels``: the number of clips with each label.
        - ``ball_clips``: how many clips show the ball. It is there only with ``actors.ball``,
          and an annotated ball.
        - ``problems``: a message for each fault.
        - ``blocking``: how many of the problems stop training. These are listed first.
    """
    dataset = open_dataset(path, settings.data, settings.actors)
    clips_per_label = Counter(clip.label for clip in dataset.clips)
    unusable = _clips_without_frames(dataset, settings.actors)
    problems = [
        *dataset.errors,
        *dataset.reading.warnings,
        *unusable,
        *_video_problems(dataset),
        *dataset.notes,
    ]
    description: dict[str, Any] = {
        "sport": dataset.sport.name,
        "read": asdict(dataset.reading),
        "clips": dataset.counts(),
        "videos": dataset.video_count(),
        "labels": {label: clips_per_label[label] for label in dataset.labels},
        "problems": problems,
        "blocking": len(dataset.errors),
    }
    if settings.actors.ball is not None and not settings.data.tracks_ball:
        description["ball_clips"] = sum(clip.shows_ball for clip in dataset.clips)
    return description


def _clips_without_frames(dataset: Dataset, actors: ActorSettings) -> list[str]:
    """One message for all the clips that a backbone could not see, if there is a backbone."""
    lacking = sum(clip.lacks_input(for_backbone=True) for clip in dataset.clips)
    if actors.backbone is None or not lacking:
        return []
    share = f"{lacking} of {len(dataset.clips)} clips"
    return [f"{dataset.path}: {share} have no frames, so this config would leave them out"]


def _video_problems(dataset: Dataset) -> list[str]:
    """A message for each video that cannot be opened, and each clip past its video's end."""
    open_once = cache(open_source)
    problems = []
    for clip in dataset.clips:
        steps = clip.footage
        if not isinstance(steps, VideoSteps):
            continue
        try:
            duration = open_once(steps.path, "pyav", steps.fps).duration
        except GarError as error:
            problems.append(str(error))
            continue

        # A duration of 0 means that the video does not state one.
        if steps.time is not None and 0 < duration < steps.time:
            cause = f"frames are missing for the clip at {steps.time} s"
            problems.append(f"{steps.path}: {cause}; it ends at {duration:.2f} s")

    without_repeats = dict.fromkeys(problems)
    return list(without_repeats)
