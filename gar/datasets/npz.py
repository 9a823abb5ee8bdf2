"""Arrays of a user's own as a dataset: ready-made features, poses, boxes and a ball.

docs/data.md lists the arrays and their shapes.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input
from gar.core.sport import canonical
from gar.datasets.clips import SPLIT_SPELLINGS, UNKNOWN_TIME, Clip, Dataset, Reading
from gar.models.poses import with_poses
from gar.perception.detector import CORNERS, has_swapped_corners, is_far_outside
from gar.perception.tracks import NO_ACTION, Tracks

Arrays = Mapping[str, np.ndarray]

LAYOUT = (
    "Store features [clips, T, N, D], poses [clips, T, N, joints, 2 or 3] or boxes "
    "[clips, T, N, 4], and label and video with one entry a clip."
)
IN_FRACTIONS = "Divide x by the image's width, and y by its height."


def read_arrays(
    path: Path, arrays: Arrays, read_labelled: Callable[[], Dataset | None], ball: bool = True
) -> Dataset:
    """Read a clip for each row of the ``arrays`` that ``path`` holds.

    Arrays without labels take them from ``read_labelled``, the dataset in whose folder they lie.
    """
    reading = Reading("ready-made features")
    features = _features(path, arrays, reading)
    shape = ("clips", "T", "N") if features is None else features.shape[:3]
    boxes = _fractions(path, arrays, "boxes", (*shape, 4), reading) if "boxes" in arrays else None
    actors = boxes if features is None else features
    if actors is None:
        raise bad_input(path, "it has no usable 'features' array", LAYOUT)
    limits.check_actors(path, actors.shape[2])
    _hide_the_missing(path, arrays, actors, reading)

    clips = [Clip("", "", UNKNOWN_TIME, "") for _ in actors]
    if features is not None:
        for clip, own in zip(clips, features, strict=True):
            clip.features = own
    if boxes is not None:
        _add_boxes(path, arrays, clips, boxes, reading)
    if boxes is None and "ball" in arrays:
        cause = "its 'ball' is not read, since a ball is measured against the actors' 'boxes'"
        reading.warnings.append(f"{path}: {cause}")
    elif ball and "ball" in arrays:
        paths = _fractions(path, arrays, "ball", (len(clips), "K", 2), reading)
        for clip, own in zip(clips, paths, strict=True):
            clip.ball = own

    def column(name: str) -> list[str]:
        for stored_name in (name, f"{name}s"):
            if stored_name in arrays:
                reading.columns.append(stored_name)
                return texts(path, stored_name, arrays[stored_name], len(clips))
        return []

    row_numbers = [str(row) for row in range(len(clips))]
    videos = column("video") or row_numbers
    keys = column("clip") or row_numbers
    labels = column("label")
    splits = column("split") if labels else []
    names = [f"{video}/{key}" for video, key in zip(videos, keys, strict=True)]
    reading.skip("array(s)", [name for name in arrays if name not in reading.columns])

    inputs = [name for name in ("features", "poses", "boxes", "ball") if name in reading.columns]
    shapes: dict[str, list[int]] = {name: list(arrays[name].shape[1:]) for name in inputs}
    if not labels:
        labelled = read_labelled()
        if labelled is None:
            raise bad_input(path, "it has no 'label' array", LAYOUT)
        ((name, count),) = Counter(names).most_common(1)
        if count > 1:
            raise bad_input(path, f"{count} rows are the clip {name}", "Keep one of them.")
        reading.layout += f", with the labels of {labelled.reading.layout}"
        labelled.reading = reading
        labelled.arrays = shapes
        return _with_arrays(labelled, dict(zip(names, clips, strict=True)))

    for row, clip in enumerate(clips):
        clip.name, clip.video, clip.label = names[row], videos[row], canonical(labels[row])
        clip.split = split_named(path, splits[row]) if splits else None
    return Dataset(path, clips, reading=reading, arrays=shapes)


def split_named(path: Path, name: str) -> str:
    split = SPLIT_SPELLINGS.get(name.strip().lower())
    if split is None:
        raise bad_input(path, f"unknown split '{name}'", "Use train, val or test.")
    return split


def _features(path: Path, arrays: Arrays, reading: Reading) -> np.ndarray | None:
    """The features and the poses together as ``float32 [clips, T, N, D]``, if there are any."""
    given = {name: arrays[name] for name in ("features", "poses") if name in arrays}
    for name, stored in given.items():
        if stored.dtype.kind not in "fiu" or stored.ndim < 3 or stored.size == 0:
            raise bad_input(path, f"it has no usable '{name}' array", LAYOUT)
    if not given:
        return None

    reading.columns += given
    features = given.get("features")
    if features is not None and features.ndim == 3:
        features = features[:, :, None]
    try:
        return with_poses(features, given.get("poses"), axes=3)
    except ValueError as error:
        raise bad_input(path, str(error), LAYOUT) from error


def _fractions(
    path: Path, arrays: Arrays, name: str, shape: tuple[int | str, ...], reading: Reading
) -> np.ndarray:
    """An array of places in the image. A text in its ``shape`` is any length."""
    stored = arrays[name]
    pairs = zip(shape, stored.shape, strict=False)
    fits = all(wanted == found or isinstance(wanted, str) for wanted, found in pairs)
    if not (fits and stored.ndim == len(shape) and stored.size and stored.dtype.kind in "fiu"):
        wanted = f"numbers in the shape [{', '.join(map(str, shape))}]"
        cause = (
            f"'{name}' has the shape {list(stored.shape)}, and the other arrays call for {wanted}"
        )
        raise bad_input(path, cause, "Give every array its axes in the order clips, T, N.")

    reading.columns.append(name)
    places = stored.astype(np.float32)
    is_finite = np.isfinite(places).all(-1)
    is_placeholder = (places == 0).all(-1) | (places == -1).all(-1)
    is_unseen = ~is_finite | is_placeholder
    places[is_unseen] = np.nan
    if is_far_outside(places[~is_unseen]):
        raise bad_input(path, f"'{name}' seems to be in pixels", IN_FRACTIONS)
    return places


def _add_boxes(
    path: Path, arrays: Arrays, clips: list[Clip], boxes: np.ndarray, reading: Reading
) -> None:
    has_box = np.isfinite(boxes[..., 0])
    if has_swapped_corners(boxes[has_box]):
        raise bad_input(path, "one of its 'boxes' ends before it begins", CORNERS)

    aspects = arrays.get("aspect", np.array(16 / 9)).ravel()
    are_numbers = aspects.dtype.kind in "fiu" and len(aspects) in (1, len(clips))
    if not are_numbers or not ((aspects > 0) & np.isfinite(aspects)).all():
        fix = "Store the image's width over its height, once or for each clip."
        raise bad_input(path, "its 'aspect' cannot be used", fix)
    if "aspect" in arrays:
        reading.columns.append("aspect")

    no_actions = np.full(boxes.shape[2], NO_ACTION)
    for row, clip in enumerate(clips):
        clip.tracks = Tracks(np.nan_to_num(boxes[row]), has_box[row], no_actions)
        clip.aspect = float(aspects[row % len(aspects)])


def _hide_the_missing(path: Path, arrays: Arrays, features: np.ndarray, reading: Reading) -> None:
    """Set to NaN the features, or else the boxes, of whoever is not ``visible``."""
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


def texts(path: Path, name: str, values: np.ndarray, clips: int) -> list[str]:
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


def _with_arrays(dataset: Dataset, by_name: dict[str, Clip]) -> Dataset:
    """Keep the dataset's clips that have a row, and put that in place of frames and boxes."""
    annotated = dict.fromkeys(clip.name for clip in dataset.clips)
    without_features = [name for name in annotated if name not in by_name]
    without_label = [name for name in by_name if name not in annotated]
    dataset.reading.skip("annotated clip(s) without features", without_features)
    dataset.reading.skip("row(s) of features without an annotated clip", without_label)

    kept = ("name", "video", "time", "label", "split")
    dataset.clips = [
        replace(by_name[clip.name], **{key: getattr(clip, key) for key in kept})
        for clip in dataset.clips
        if clip.name in by_name
    ]
    dataset.notes = []  # They are about the frames and boxes, which are no longer used.
    return dataset
