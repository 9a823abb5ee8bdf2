"""A dataset in a layout of the user's own, which a function that they register reads."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gar.core.errors import bad_input, first_line
from gar.core.registry import OWN_DATASETS
from gar.core.sport import canonical
from gar.datasets.clips import Clip, Dataset, Reading, video_steps
from gar.datasets.npz import read_arrays, split_named, texts
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings

Reader = TypeVar("Reader", bound=Callable[[Path], Mapping[str, Any]])

COLUMNS = "Return a dictionary with the arrays of an .npz, or with video, time and label."


def register_dataset(name: str) -> Callable[[Reader], Reader]:
    """Return a decorator that offers a dataset's layout as ``data.layout=name``.

    The function is given the path of the data, and returns a dictionary with an entry for each clip
    under every key. The keys are either those of an ``.npz``, or the columns of a table of labels:
    ``video``, ``time`` in seconds, ``label`` and perhaps ``split``. A video is a file or a folder
    of frames, and its path may be relative to the data's folder.

    Example:
        >>> @register_dataset("named-clips")
        ... def named_clips(folder):
        ...     videos = sorted(folder.glob("*.mp4"))  # such as goal-17.mp4
        ...     labels = [video.name.split("-")[0] for video in videos]
        ...     return {"video": videos, "time": [1.0] * len(videos), "label": labels}
    """
    return OWN_DATASETS.decorator(name, "path")


def read_own_dataset(path: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    assert data.layout is not None
    OWN_DATASETS.check(data.layout, path, "data.layout")
    returned = OWN_DATASETS[data.layout](path)
    if not isinstance(returned, Mapping):
        cause = f"it returned a {type(returned).__name__}"
        raise bad_input(f"dataset '{data.layout}'", cause, COLUMNS)
    try:
        arrays = {key: np.asarray(values) for key, values in returned.items()}
    except ValueError as error:
        cause = f"its clips do not all have one shape ({first_line(error)})"
        raise bad_input(f"dataset '{data.layout}'", cause, "Fill them up with NaN.") from error

    if arrays.keys() & {"features", "poses", "boxes"}:
        dataset = read_arrays(path, arrays, lambda: None, data.ball)
    else:
        dataset = _read_moments(path, arrays, data, actors)
    dataset.reading.layout = f"the dataset '{data.layout}'"
    return dataset


def _read_moments(
    path: Path, arrays: Mapping[str, np.ndarray], data: DataSettings, actors: ActorSettings
) -> Dataset:
    source = f"dataset '{data.layout}'"
    if lacking := [key for key in ("video", "time", "label") if key not in arrays]:
        raise bad_input(source, f"it gave no '{lacking[0]}'", COLUMNS)
    keys = [key for key in ("video", "time", "label", "split") if key in arrays]
    columns = [texts(path, key, arrays[key], arrays["label"].size) for key in keys]
    if arrays["time"].dtype.kind not in "fiu" or not 0 <= arrays["time"].min(initial=0) < math.inf:
        raise bad_input(source, "a 'time' is not in seconds", "Give numbers.")

    folder = (path if path.is_dir() else path.parent).resolve()
    clips: dict[str, Clip] = {}
    for typed, seconds, label, *split in zip(*columns, strict=True):
        video = Path(typed).resolve() if Path(typed).exists() else folder / typed
        if not video.exists():
            raise bad_input(video, "there is no such video", f"Correct the {source}.")
        name = (video.relative_to(folder) if video.is_relative_to(folder) else video).as_posix()
        time = float(seconds)
        clip = Clip(f"{name}@{time:.3f}", name, time, canonical(label))
        clip.split = split_named(path, split[0]) if split else None
        clip.footage = video_steps(video, time, data, actors)
        first = clips.setdefault(clip.name, clip)
        if (first.label, first.split) != (clip.label, clip.split):
            raise bad_input(source, f"it gives {clip.name} two labels or splits", "Keep one.")
    return Dataset(path, list(clips.values()), reading=Reading(columns=keys))
