"""Ready-made features in an ``.npz`` as a dataset.

The file holds these arrays, of which only ``features`` is always needed:

- ``features``: ``[clips, T, N, D]``, or ``[clips, T, D]`` for one actor. An actor is missing
  where all of its features are NaN. Single ones that are NaN are filled in.
- ``visible``: ``[clips, T, N]``, false where an actor is missing.
- ``label``, ``split``: ``[clips]``.
- ``video``, ``clip``: ``[clips]``, which together name each clip. Both default to its row number.

The last four may also be named in the plural.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gar.core import limits
from gar.core.arrays import read_npz
from gar.core.errors import bad_input
from gar.core.sport import canonical
from gar.datasets.clips import SPLIT_SPELLINGS, UNKNOWN_TIME, Clip, Dataset, Reading

LAYOUT = (
    "Store features [clips, T, N, D] or [clips, T, D], and label and video with one entry a clip."
)


def read_features(path: Path, read_labelled: Callable[[], Dataset | None]) -> Dataset:
    """Read a clip for each row of the file's ``features``.

    A file without labels takes them from ``read_labelled``, the dataset in whose folder it lies.
    """
    arrays = read_npz(path)
    reading = Reading("ready-made features")
    features = _features(path, arrays, reading)

    def column(name: str) -> list[str]:
        for stored_name in (name, f"{name}s"):
            if stored_name in arrays:
                reading.columns.append(stored_name)
                return _texts(path, stored_name, arrays[stored_name], len(features))
        return []

    row_numbers = [str(row) for row in range(len(features))]
    videos = column("video") or row_numbers
    keys = column("clip") or row_numbers
    labels = column("label")
    splits = column("split") if labels else []
    names = [f"{video}/{key}" for video, key in zip(videos, keys, strict=True)]
    reading.skip("array(s)", [name for name in arrays if name not in reading.columns])

    if not labels:
        labelled = read_labelled()
        if labelled is None:
            raise bad_input(path, "it has no 'label' array", LAYOUT)
        ((name, count),) = Counter(names).most_common(1)
        if count > 1:
            raise bad_input(path, f"{count} rows are the clip {name}", "Keep one of them.")
        reading.layout += f", with the labels of {labelled.reading.layout}"
        labelled.reading = reading
        return _with_features(labelled, dict(zip(names, features, strict=True)))

    dataset = Dataset(path, reading=reading)
    for row, name in enumerate(names):
        clip = Clip(name, videos[row], UNKNOWN_TIME, canonical(labels[row]), features=features[row])
        if splits:
            clip.split = SPLIT_SPELLINGS.get(splits[row].strip().lower())
            if clip.split is None:
                raise bad_input(path, f"unknown split '{splits[row]}'", "Use train, val or test.")
        dataset.clips.append(clip)
    return dataset


def _features(path: Path, arrays: dict[str, np.ndarray], reading: Reading) -> np.ndarray:
    """The features as ``float32 [clips, T, N, D]``, with NaN where an actor is missing."""
    stored = arrays.get("features", np.empty(0))
    if stored.dtype.kind not in "fiu" or stored.ndim not in (3, 4) or stored.size == 0:
        raise bad_input(path, "it has no usable 'features' array", LAYOUT)
    reading.columns.append("features")
    features = stored.astype(np.float32, copy=False)
    if features.ndim == 3:
        features = features[:, :, None]
    limits.check_actors(path, features.shape[2])

    visible = None
    if "visible" in arrays:
        reading.columns.append("visible")
        visible = _visible(path, arrays["visible"], features.shape[:3])
        features[~visible] = np.nan

    known = np.isfinite(features).sum(-1)
    partial = np.count_nonzero((known > 0) & (known < features.shape[-1]))
    if partial:
        share = f"{partial} of the {np.count_nonzero(known)} actors at a step"
        reading.warnings.append(f"{path}: {share} lack some features, which are filled in")
    blank = 0 if visible is None else np.count_nonzero(visible & (known == 0))
    if blank:
        cause = f"'visible' is true for {blank} actors at a step whose features are all NaN"
        reading.warnings.append(f"{path}: {cause}, so they count as missing")
    return features


def _visible(path: Path, stored: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask as ``bool [clips, T, N]``. It may be stored flattened, but not transposed."""
    clips, steps, actors = shape
    same_order = (shape, (clips, steps * actors), (clips * steps * actors,))
    squeezed = [tuple(length for length in each if length != 1) for each in same_order]
    if stored.squeeze().shape not in squeezed:
        cause = f"'visible' does not match 'features': its shape is {list(stored.shape)}"
        raise bad_input(path, cause, f"Give it the shape [clips, T, N], {list(shape)}.")
    if stored.dtype.kind not in "fiub" or np.isnan(stored).any():
        raise bad_input(path, "'visible' holds NaN or text", "Store true or false for each actor.")
    return stored.astype(bool).reshape(shape)


def _texts(path: Path, name: str, values: np.ndarray, clips: int) -> list[str]:
    """An array with one entry for each clip, as text."""
    if values.shape != (clips,):
        raise bad_input(path, f"'{name}' does not have one entry for each of {clips} clips", LAYOUT)
    try:
        if values.dtype.kind == "S":
            values = np.char.decode(values, "utf-8")
        texts = values.astype(str).tolist()
    except (ValueError, TypeError) as error:
        cause = f"'{name}' holds neither numbers nor UTF-8 text"
        raise bad_input(path, cause, "Store it as an array of str.") from error

    for row, text in enumerate(texts):
        if text.strip() in ("", "nan"):
            cause = f"'{name}' is empty or NaN at index {row}"
            raise bad_input(path, cause, "Fill it in, or leave that clip out.")
    return texts


def _with_features(dataset: Dataset, features_by_name: dict[str, np.ndarray]) -> Dataset:
    """Keep the dataset's clips that have features, and put these in place of frames and boxes."""
    annotated = dict.fromkeys(clip.name for clip in dataset.clips)
    without_features = [name for name in annotated if name not in features_by_name]
    without_label = [name for name in features_by_name if name not in annotated]
    dataset.reading.skip("annotated clip(s) without features", without_features)
    dataset.reading.skip("row(s) of features without an annotated clip", without_label)

    dataset.clips = [clip for clip in dataset.clips if clip.name in features_by_name]
    for clip in dataset.clips:
        clip.features = features_by_name[clip.name]
        clip.footage = None
        clip.tracks = None
    dataset.notes = []  # They are about the frames and boxes, which are no longer used.
    return dataset
