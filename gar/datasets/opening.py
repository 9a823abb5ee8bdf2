"""Recognising a dataset by its layout, and reading it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from gar.core.errors import bad_input, suggest
from gar.core.labels import side_of
from gar.datasets.clips import Dataset
from gar.datasets.features import read_features
from gar.datasets.footage import VideoSteps
from gar.datasets.label_folders import read_label_folders
from gar.datasets.label_table import TABLE_SUFFIXES, read_label_table
from gar.datasets.layouts import dataset_files, labelling_file
from gar.datasets.settings import DataSettings
from gar.datasets.splits import assign_splits
from gar.features.settings import ActorSettings
from gar.registry import DATASET_READERS
from gar.sport import GENERIC, choose_sport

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

    Example:
        >>> bool(DATASET_READERS["collective"].recognises(Path(__file__).parent))
        False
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

    Example:
        >>> mirror_indices(["left_goal", "pause", "right_goal"], [("left_goal", "right_goal")])
        [2, 1, 0]
    """
    partners = dict(pairs)
    partners |= {second: first for first, second in pairs}
    if any(side_of(label) and label not in partners for label in labels):
        return None
    flipped = [partners.get(label, label) for label in labels]
    if sorted(flipped) != sorted(labels):
        return None
    return [labels.index(label) for label in flipped]
