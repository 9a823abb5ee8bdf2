"""``gar inspect`` for datasets: everything that is wrong, before any training starts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from gar.core.config import Settings, load_config, override_tree, validate
from gar.core.errors import GarError
from gar.datasets.clips import Dataset
from gar.datasets.footage import VideoSteps
from gar.datasets.label_folders import is_frame_folder
from gar.datasets.label_table import TABLE_SUFFIXES
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.features.settings import ActorSettings
from gar.video.opening import open_source

DATASET_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".npz")
"""A file with one of these is inspected as a dataset, and any other file as a video."""


class InspectionSettings(Settings):
    """The sections of a config that decide how a dataset is read. The others are ignored.

    Example:
        >>> inspection_settings(None, ["actors.frames=3", "train.seed=1"]).actors.frames
        3
    """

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
