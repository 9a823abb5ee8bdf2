"""Hashes of what a run or a score was made from, by which a stale one is noticed.

They depend on contents and never on paths or dates, so a dataset can be copied or moved.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from gar.core.hashing import hash_of
from gar.core.tensors import digest
from gar.datasets.box_sources import box_source
from gar.datasets.clips import Clip
from gar.datasets.footage import FrameFiles, VideoSteps
from gar.datasets.settings import DataSettings
from gar.recognition.info import ModelInfo
from gar.recognition.model import Recogniser
from gar.training.setup import TrainSetup
from gar.video.images import list_images

Inputs = dict[str, str]
"""A hash for each kind of input, such as ``labels`` or ``boxes``. The names are stored."""

SAMPLE_BYTES = 4096
"""So much is read from the middle of a video or a frame. All of them would take many minutes."""

SOURCES_THAT_READ_FRAMES = ("detected", "tracked")


def training_inputs(setup: TrainSetup, clips: Sequence[Clip]) -> Inputs:
    """Hash the clips of a run, and the weights that it starts from."""
    backbone = setup.info.actors.backbone
    weights: str | list[str] | None = None
    if setup.start is not None:
        weights = digest(setup.start.state_dict())
    elif backbone is not None and backbone.weights not in ("pretrained", "random"):
        weights = _local_weights(backbone.weights)
    return {**_clip_inputs(clips, setup.info, setup.config.data), "weights": hash_of(weights)}


def scoring_inputs(model: Recogniser, clips: Sequence[Clip], data: DataSettings) -> Inputs:
    """Hash a model, and the clips that it is scored on."""
    model_hash = hash_of(digest(model.state_dict()), model.info.model_dump(mode="json"))
    return {**_clip_inputs(clips, model.info, data), "model": model_hash}


def changed_inputs(stored: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Name the inputs that differ. One that was not stored is not known to differ.

    Example:
        >>> stored = {"labels": "1", "boxes": "2"}
        >>> changed_inputs(stored, {"labels": "1", "boxes": "3", "ball": "4"})
        ['boxes']
    """
    return [name for name in current if name in stored and stored[name] != current[name]]


def _clip_inputs(clips: Sequence[Clip], info: ModelInfo, data: DataSettings) -> Inputs:
    sources = [box_source(clip, data) for clip in clips]
    labels = [(clip.name, clip.video, clip.time, clip.label, clip.split) for clip in clips]

    footages = []
    for clip, source in zip(clips, sources, strict=True):
        if info.actors.backbone is not None or source in SOURCES_THAT_READ_FRAMES:
            footages.append(clip.footage)
        if clip.ball_footage is not None:
            footages.append(clip.ball_footage)

    detector = _local_weights(info.actors.detector.name) if "detected" in sources else None
    return {
        "labels": hash_of(labels, info.labels),
        "boxes": hash_of([_boxes(clip) for clip in clips], detector),
        "ball": hash_of([clip.ball for clip in clips]),
        "features": hash_of([clip.features for clip in clips]),
        "frames": hash_of(_frames(footages)),
    }


def _boxes(clip: Clip) -> Any:
    tracks = clip.tracks
    if tracks is None:
        return None
    return [tracks.boxes, tracks.visible, tracks.actions, clip.aspect]


def _frames(footages: Sequence[FrameFiles | VideoSteps | None]) -> list[str | None]:
    sample_video = cache(_sample_video)  # many clips share one video
    samples: list[str | None] = []
    for footage in footages:
        if footage is None:
            samples.append(None)
        elif isinstance(footage, FrameFiles):
            samples.append(_sample_files([path for path in footage.paths if path is not None]))
        else:
            samples.append(sample_video(footage.path))
    return samples


def _sample_video(path: Path) -> str | None:
    return _sample_files(list_images(path) if path.is_dir() else [path])


def _sample_files(paths: Sequence[Path]) -> str | None:
    """Hash every file's size and a sample of the middle file, or return None if one is gone."""
    if not paths:
        return None
    middle = len(paths) // 2
    try:
        sizes = [path.stat().st_size for path in paths]
        with paths[middle].open("rb") as file:
            file.seek(sizes[middle] // 2)
            sample = file.read(SAMPLE_BYTES)
    except OSError:  # extraction reports the clip
        return None
    return hash_of(sizes, sample.hex())


def _local_weights(name: str) -> list[str] | None:
    """Hash the weights in the folder ``name``. A model on the hub is known by its name alone."""
    folder = Path(name)
    if not folder.is_dir():
        return None
    hashes = []
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashes
