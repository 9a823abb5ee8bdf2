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
from dataclasses import dataclass, field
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

NUMBER_KINDS = "fiu"
"""NumPy's codes for the dtypes of floats, signed integers and unsigned integers."""

NO_VALUE = ("", "nan")
"""What is left of a missing entry when an array becomes text."""


def read_features(path: Path, labelled: Dataset | None) -> Dataset:
    """Read a clip for each row of the file's ``features``.

    Arguments:
        path: the ``.npz``.
        labelled: the dataset in whose folder the file lies, if there is one. A file without labels
            gives its features to that dataset's clips, matched by name, and the dataset is
            returned with only those clips.
    """
    archive = _Archive(path, read_npz(path))
    features = archive.features()
    row_numbers = [str(row) for row in range(len(features))]
    videos = archive.column("video") or row_numbers
    keys = archive.column("clip") or row_numbers
    labels = archive.column("label")
    names = [f"{video}/{key}" for video, key in zip(videos, keys, strict=True)]

    if labels is None:
        if labelled is None:
            raise bad_input(path, "it has no 'label' array", LAYOUT)
        _refuse_repeated_names(path, names)
        layout = f"ready-made features, with the labels of {labelled.reading.layout}"
        labelled.reading = archive.reading(layout)
        features_by_name = dict(zip(names, features, strict=True))
        return _with_features(labelled, features_by_name)

    splits = [_parse_split(path, typed) for typed in archive.column("split") or []]
    dataset = Dataset(path, reading=archive.reading("ready-made features"))
    for row, name in enumerate(names):
        clip = Clip(
            name=name,
            video=videos[row],
            time=UNKNOWN_TIME,
            label=canonical(labels[row]),
            split=splits[row] if splits else None,
            features=features[row],
        )
        dataset.clips.append(clip)
    return dataset


@dataclass(frozen=True)
class _Archive:
    """The arrays of one file, each of which is checked as it is taken out."""

    path: Path
    arrays: dict[str, np.ndarray]
    used: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def take(self, *names: str) -> np.ndarray | None:
        """The array that has one of these names, or None if the file does not have it."""
        found = [name for name in names if name in self.arrays]
        self.used.extend(found[:1])
        return self.arrays[found[0]] if found else None

    def reading(self, layout: str) -> Reading:
        """Which arrays have been taken out, and which have not."""
        reading = Reading(layout, columns=list(self.used), warnings=self.warnings)
        reading.skip("array(s)", [name for name in self.arrays if name not in self.used])
        return reading

    def features(self) -> np.ndarray:
        """The features as ``float32 [clips, T, N, D]``, with NaN where an actor is missing."""
        stored = self.take("features")
        if stored is None or not _can_be_features(stored):
            raise bad_input(self.path, "it has no usable 'features' array", LAYOUT)

        features = stored.astype(np.float32, copy=False)
        if features.ndim == 3:
            features = np.expand_dims(features, axis=2)
        clips, steps, actors, _ = features.shape
        limits.check_actors(self.path, actors)

        visible = self._visible(clips, steps, actors)
        if visible is not None:
            features[~visible] = np.nan
        self._note_holes(features, visible)
        return features

    def _note_holes(self, features: np.ndarray, visible: np.ndarray | None) -> None:
        known = np.isfinite(features).sum(-1)
        partial = np.count_nonzero((known > 0) & (known < features.shape[-1]))
        if partial:
            share = f"{partial} of the {np.count_nonzero(known)} actors at a step"
            self.warnings.append(f"{self.path}: {share} lack some features, which are filled in")
        blank = 0 if visible is None else np.count_nonzero(visible & (known == 0))
        if blank:
            cause = f"'visible' is true for {blank} actors at a step whose features are all NaN"
            self.warnings.append(f"{self.path}: {cause}, so they count as missing")

    def _visible(self, clips: int, steps: int, actors: int) -> np.ndarray | None:
        """The array ``visible`` as ``bool [clips, T, N]``, or None if the file does not have it."""
        visible = self.take("visible")
        if visible is None:
            return None

        shape = (clips, steps, actors)
        same_order = (shape, (clips, steps * actors), (clips * steps * actors,))
        if _long_axes(visible.shape) not in map(_long_axes, same_order):
            cause = f"'visible' does not match 'features': its shape is {list(visible.shape)}"
            raise bad_input(self.path, cause, f"Give it the shape [clips, T, N], {list(shape)}.")
        if visible.dtype.kind not in NUMBER_KINDS + "b" or np.isnan(visible).any():
            cause = "'visible' holds NaN or text"
            raise bad_input(self.path, cause, "Store true or false for each actor.")
        return visible.astype(bool).reshape(shape)

    def column(self, name: str) -> list[str] | None:
        """An array with one entry a clip, as text, or None if the file does not have it."""
        values = self.take(name, f"{name}s")
        if values is None:
            return None

        stored_name = self.used[-1]
        clips = len(self.arrays["features"])
        if values.shape != (clips,):
            cause = f"'{stored_name}' does not have one entry for each of {clips} clips"
            raise bad_input(self.path, cause, LAYOUT)

        texts = self._as_text(stored_name, values)
        for row, text in enumerate(texts):
            if text.strip() in NO_VALUE:
                cause = f"'{stored_name}' is empty or NaN at index {row}"
                raise bad_input(self.path, cause, "Fill it in, or leave that clip out.")
        return texts

    def _as_text(self, name: str, values: np.ndarray) -> list[str]:
        try:
            if values.dtype.kind == "S":
                values = np.char.decode(values, "utf-8")
            return values.astype(str).tolist()
        except (ValueError, TypeError) as error:
            cause = f"'{name}' holds neither numbers nor UTF-8 text"
            raise bad_input(self.path, cause, "Store it as an array of str.") from error


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    """The shape without its axes of length 1, which do not change the order of the entries."""
    return [length for length in shape if length != 1]


def _can_be_features(array: np.ndarray) -> bool:
    holds_numbers = array.dtype.kind in NUMBER_KINDS
    return holds_numbers and array.ndim in (3, 4) and array.size > 0


def _parse_split(path: Path, typed: str) -> str:
    split = SPLIT_SPELLINGS.get(typed.strip().lower())
    if split is None:
        raise bad_input(path, f"unknown split '{typed}'", "Use train, val or test.")
    return split


def _refuse_repeated_names(path: Path, names: list[str]) -> None:
    ((name, count),) = Counter(names).most_common(1)
    if count > 1:
        raise bad_input(path, f"{count} rows are the clip {name}", "Keep one of them.")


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
