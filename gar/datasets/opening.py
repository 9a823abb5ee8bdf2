"""Opening a dataset of any layout, settling its labels and its split, and inspecting it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ConfigDict

from gar.core.arrays import read_npz
from gar.core.config import Overrides, Settings, load_config, override_tree, validate
from gar.core.errors import GarError, bad_input, suggest
from gar.core.registry import DATASET_READERS
from gar.core.sport import GENERIC, choose_sport, side_of
from gar.datasets.clips import Clip, Dataset, VideoSteps
from gar.datasets.folders import dataset_files, is_frame_folder, labelling_file, read_label_folders
from gar.datasets.npz import read_arrays
from gar.datasets.own import read_own_dataset
from gar.datasets.settings import SPLITS, DataSettings, SplitSettings
from gar.datasets.table import TABLE_SUFFIXES, read_label_table
from gar.models.settings import ActorSettings
from gar.video.read import open_source

EVERY_SPLIT = "all"

LAYOUTS = (
    "Give a Volleyball, NBA or Collective Activity folder, a folder of clips per label, "
    "a CSV or an .npz."
)


class DatasetReader(NamedTuple):
    """Reads a published dataset's folder, for which ``recognises`` returns something true."""

    recognises: Callable[[Path], object]
    read: Callable[[Path, DataSettings, ActorSettings], Dataset]


def open_dataset(path: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read any supported layout.

    Faults in single clips are collected and not raised, so call ``check`` before using the clips.
    """
    dataset = _read(path, data, actors)
    clips = dataset.clips
    if not clips:
        dataset.check()
        raise bad_input(path, "no clips were found here", LAYOUTS)

    uses_tracks = any(clip.track_source and clip.features is None for clip in clips)
    if data.tracks is not None and not uses_tracks:
        dataset.check()
        cause = "only the Volleyball dataset takes such tracks, and not with ready-made features"
        raise bad_input(data.tracks, cause, "Leave out --tracks, or set data.tracks=null.")

    if actors.ball is not None and data.tracks_ball:
        offsets = tuple(actors.ball.offset_seconds.tolist())
        for clip in clips:
            if isinstance(clip.footage, VideoSteps):
                clip.ball_footage = replace(clip.footage, offsets=offsets)

    _settle_labels(dataset, data)
    assign_splits(dataset, data.split)
    left_out = dict.fromkeys(clip.video for clip in clips if clip.split is None)
    dataset.reading.skip("video(s) that are in no split", list(left_out))
    return dataset


def _read(path: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    if not path.exists():
        raise bad_input(path, "no such dataset", LAYOUTS)
    if data.layout is not None:
        return read_own_dataset(path, data, actors)
    if path.is_dir() and data.features:
        path = path / data.features

    if path.suffix.lower() == ".npz":
        labels_only = data.model_copy(update={"features": path.name})
        read_labelled = partial(_read_published, path.parent, labels_only, actors)
        return read_arrays(path, read_npz(path), read_labelled, data.ball)
    if path.is_file():
        return read_label_table(path, data, actors)
    published = _read_published(path, data, actors)
    if published is not None:
        return published

    # A folder of clips per label, unless a table or an .npz in it holds the labels.
    dataset = read_label_folders(path, data, actors)
    file = labelling_file(dataset)
    if file is not None:
        return _read(file, data, actors)
    for table in dataset_files(path):
        if table.suffix.lower() in TABLE_SUFFIXES:
            warning = "it is not read, and the names of the folders beside it are the labels"
            dataset.reading.warnings.append(f"{table}: {warning}")
    return dataset


def _read_published(folder: Path, data: DataSettings, actors: ActorSettings) -> Dataset | None:
    for name in DATASET_READERS:
        reader = DATASET_READERS[name]
        if reader.recognises(folder):
            dataset = reader.read(folder, data, actors)
            dataset.reading.layout = dataset.reading.layout or f"the {name} dataset"
            return dataset
    return None


def _settle_labels(dataset: Dataset, data: DataSettings) -> None:
    """Decide the sport, spell the labels in its way, pair them, and apply ``data.merge``."""
    if data.sport is not None or dataset.sport is GENERIC:
        dataset.sport = choose_sport(data.sport, (clip.label for clip in dataset.clips))
    spell = dataset.sport.spell
    labels = [spell(label) for label in dataset.labels]
    labels = labels or sorted({spell(clip.label) for clip in dataset.clips})

    new_names = {spell(old): spell(new) for old, new in data.merge.items()}
    for old in new_names:
        if old not in labels:
            cause = f"data.merge names '{old}', which is not a label, so that entry has no effect"
            dataset.reading.warnings.append(f"{dataset.path}: {cause}. {suggest(old, labels)}")

    # The pairs of data.mirror come first, then the sport's own for the labels that they leave out.
    pairs = [(spell(first), spell(second)) for first, second in data.mirror]
    for pair in pairs:
        if {*labels, *new_names.values()}.isdisjoint(pair):
            cause = f"data.mirror names '{pair[0]}', which is not a label"
            dataset.errors.append(f"{dataset.path}: {cause}. {suggest(pair[0], labels)}")
    declared = {label for pair in pairs for label in pair}
    for pair in dataset.sport.mirror_pairs:
        if not set(labels).isdisjoint(pair) and declared.isdisjoint(pair):
            pairs.append(pair)

    def rename(label: str) -> str:
        return new_names.get(label, label)

    for clip in dataset.clips:
        clip.label = rename(spell(clip.label))
    dataset.labels = list(dict.fromkeys(map(rename, labels)))
    dataset.mirror = list(dict.fromkeys((rename(first), rename(second)) for first, second in pairs))


def mirror_indices(labels: list[str], pairs: list[tuple[str, str]]) -> list[int] | None:
    """The index of what each label becomes in a flipped image.

    It is None if clips cannot be flipped, because a label names a side and has no partner.
    """
    partners = dict(pairs) | {second: first for first, second in pairs}
    if any(side_of(label) and label not in partners for label in labels):
        return None
    flipped = [partners.get(label, label) for label in labels]
    if sorted(flipped) != sorted(labels):
        return None
    return [labels.index(label) for label in flipped]


def assign_splits(dataset: Dataset, settings: SplitSettings) -> None:
    """Apply the config's split, or else keep the dataset's own, or else make one.

    Neighbouring clips share frames, so the division is by video. A video that is in two splits, or
    is named and not there, is added to ``dataset.errors``.
    """
    chosen = settings.given()
    if chosen is None and all(clip.split is None for clip in dataset.clips):
        chosen = _automatic_split(dataset.clips)
        dataset.has_own_split = False

    if chosen is None:
        places = [(clip.video, clip.split) for clip in dataset.clips if clip.split is not None]
    else:
        places = [(video, split) for split, videos in chosen.items() for video in videos]
        split_of_video = dict(places)
        for clip in dataset.clips:
            clip.split = split_of_video.get(clip.video)
        absent = split_of_video.keys() - {clip.video for clip in dataset.clips}
        if absent:
            cause = f"data.split names video {min(absent)}, which is not here"
            fix = "Correct it, or pass data.split=null to use the dataset's own split."
            dataset.errors.append(f"{dataset.path}: {cause}. {fix}")

    splits_of_video = defaultdict(list)
    for video, split in sorted(set(places)):
        splits_of_video[video].append(split)
    for video, splits in splits_of_video.items():
        if len(splits) > 1:
            cause = f"video {video} is in two splits ({' and '.join(splits)})"
            dataset.errors.append(f"{dataset.path}: {cause}. Keep one.")


def _automatic_split(clips: list[Clip], share: float = 0.15) -> dict[str, list[str]]:
    """Hold out ``share`` of the videos for test, and again for val."""
    labels_of_video = defaultdict(set)
    for clip in clips:
        labels_of_video[clip.video].add(clip.label)

    def shuffle_key(video: str) -> bytes:  # the same on every machine, and needs no seed
        return hashlib.sha256(video.encode(errors="replace")).digest()

    # If every video has a single label, each label is divided apart, so that each split gets it.
    by_label = all(len(labels) == 1 for labels in labels_of_video.values())
    strata = defaultdict(list)
    for video in sorted(labels_of_video, key=shuffle_key):
        strata[min(labels_of_video[video]) if by_label else None].append(video)

    chosen: dict[str, list[str]] = {split: [] for split in SPLITS}
    for videos in strata.values():
        # One video is always left to train on. With only two, the other goes to test.
        held_out = max(1, round(share * len(videos)))
        test_end = held_out if len(videos) > 1 else 0
        val_end = test_end + (held_out if len(videos) > 2 else 0)
        chosen["test"] += videos[:test_end]
        chosen["val"] += videos[test_end:val_end]
        chosen["train"] += videos[val_end:]
    return chosen


def check_split(split: str, source: str) -> None:
    """Raise an error that names ``source`` unless ``split`` is one that a user can ask for."""
    choices = (*SPLITS, EVERY_SPLIT)
    if split not in choices:
        raise bad_input(source, "there is no such split", suggest(split, choices))


def in_split(clip: Clip, split: str) -> bool:
    return split in (clip.split, EVERY_SPLIT)


class InspectionSettings(Settings):
    """The sections of a config that decide how a dataset is read. The others are ignored."""

    model_config = ConfigDict(extra="ignore")

    data: DataSettings = DataSettings()
    """Which labels, boxes and split are read."""
    actors: ActorSettings = ActorSettings()
    """The window of frames that each clip needs."""


def inspection_settings(config: str | None, overrides: Overrides) -> InspectionSettings:
    """The settings of a preset or a YAML file, or else the defaults, with ``overrides`` applied."""
    if config is None:
        return validate(InspectionSettings, override_tree(overrides), "gar inspect")
    return load_config(InspectionSettings, "recognition", config, overrides)


def is_dataset(path: Path) -> bool:
    """Whether ``path`` is a dataset, as opposed to a video or a folder of one video's frames."""
    if not path.is_dir():
        return path.suffix.lower() in (*TABLE_SUFFIXES, ".txt", ".npz")
    return (path / "videos").is_dir() or not is_frame_folder(path)


def inspect_dataset(path: Path, settings: InspectionSettings) -> dict[str, Any]:
    """Describe a dataset in JSON values. The first ``blocking`` of its problems stop training."""
    dataset = open_dataset(path, settings.data, settings.actors)
    clips = dataset.clips
    problems = [*dataset.errors, *dataset.reading.warnings]
    lacking = sum(clip.lacks_input(for_backbone=True) for clip in clips)
    if settings.actors.backbone is not None and lacking:
        cause = f"{lacking} of {len(clips)} clips have no frames"
        problems.append(f"{dataset.path}: {cause}, so this config would leave them out")
    problems += _video_problems(clips) + dataset.notes

    clips_per_label = Counter(clip.label for clip in clips)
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
        description["ball_clips"] = sum(clip.shows_ball for clip in clips)
    return description


def _video_problems(clips: list[Clip]) -> list[str]:
    """A message for each video that cannot be opened, and each clip past its video's end."""
    open_once = cache(open_source)
    problems = []
    for clip in clips:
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
    return list(dict.fromkeys(problems))
