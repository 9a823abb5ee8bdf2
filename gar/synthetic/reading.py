"""A user's own series, from NPZ, HDF5 or CSV."""

from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted, ns

from gar.core import limits
from gar.core.arrays import read_npz
from gar.core.errors import bad_input, first_line
from gar.core.progress import notice
from gar.synthetic.csv_recordings import read_csv_recordings
from gar.synthetic.series import Series
from gar.synthetic.settings import MIN_STEPS

NUMBER_KINDS = "fiu"
"""NumPy's codes for floats, signed integers and unsigned integers."""

TRUTH_KINDS = NUMBER_KINDS + "b"
"""The truth may also be boolean, as a support is."""

TRUTH_AXES = {"z": 3, "support": 3, "regime": 2}
"""The arrays of truth that an NPZ file may hold beside ``x``, and how many axes each has."""

MIN_VISIBLE_STEPS = 30
"""The fewest complete steps that a series may have."""

MIN_STEPS_PER_VALUE = 4
"""The fewest complete steps that a series may have for each observed value."""


def _check_recordings(path: Path, recordings: dict[str, np.ndarray]) -> None:
    """Refuse anything but one or more arrays of numbers ``[T, K]`` with the same K."""
    if not recordings:
        fix = "Store x [B, T, K], or an array [T, K] for each recording."
        raise bad_input(path, "it holds no recordings", fix)

    first = next(iter(recordings.values()))
    for name, values in recordings.items():
        is_table = values.ndim == 2 and values.dtype.kind in NUMBER_KINDS
        if not is_table or values.shape[1] != first.shape[1]:
            fix = "Store each recording as numbers [T, K], with one K."
            raise bad_input(path, f"'{name}' has the shape {values.shape}", fix)


def _stack(path: Path, recordings: dict[str, np.ndarray]) -> Series:
    """Join recordings ``[T, K]`` of any lengths into one series, padded with NaN."""
    _check_recordings(path, recordings)
    arrays = list(recordings.values())
    lengths = tuple(len(values) for values in arrays)
    steps = max(lengths)
    size = arrays[0].shape[1]
    padded_bytes = len(arrays) * steps * size * np.dtype(float).itemsize
    limits.check_bytes(path, padded_bytes, limits.ARRAY_BYTES)

    x = np.full((len(arrays), steps, size), np.nan)
    for index, values in enumerate(arrays):
        x[index, : len(values)] = values
    return Series(x, names=tuple(recordings), lengths=lengths)


def _check_truth(path: Path, truth: dict[str, np.ndarray], x: np.ndarray) -> None:
    """Refuse an array of truth that does not have an entry for each step of ``x``."""
    for name, values in truth.items():
        has_shape = values.ndim == TRUTH_AXES[name] and values.shape[:2] == x.shape[:2]
        if not has_shape or values.dtype.kind not in TRUTH_KINDS:
            fix = "Give it the same B and T, or leave it out."
            raise bad_input(path, f"'{name}' does not match x", fix)

    if "z" in truth and truth["z"].shape[-1] == 0:
        raise bad_input(path, "'z' holds no latents", "Leave it out.")
    if "z" in truth and "support" in truth and truth["support"].shape != truth["z"].shape:
        cause = f"'support' is {truth['support'].shape[-1]} wide, and 'z' {truth['z'].shape[-1]}"
        raise bad_input(path, cause, "Give it a column for each latent of z, or leave it out.")


def _check_truth_is_finite(path: Path, truth: dict[str, np.ndarray], series: Series) -> None:
    """Refuse NaN where it would be scored. A dropped step and a missing latent are not."""
    for name, values in truth.items():
        is_faulty = ~np.isfinite(values)
        is_faulty[~series.visible] = False
        if name == "z" and series.support is not None:
            is_faulty &= series.support
        if is_faulty.any():
            recording, step = np.argwhere(is_faulty)[0][:2]
            cause = f"'{name}' is NaN or infinite at step {step} of recording {recording}"
            fix = f"Fill it in, drop that step with a NaN in x, or leave '{name}' out."
            raise bad_input(path, cause, fix)


def _read_npz_series(path: Path) -> Series:
    """Read ``x`` with any truth beside it, or else an array for each recording."""
    arrays = read_npz(path)
    if "x" not in arrays:
        return _stack(path, arrays)

    x = arrays["x"]
    if x.ndim not in (2, 3) or x.dtype.kind not in NUMBER_KINDS:
        raise bad_input(path, f"x has the shape {x.shape}", "Store it as numbers [B, T, K].")
    truth = {name: arrays[name] for name in TRUTH_AXES if name in arrays}
    if x.ndim == 2:  # a single sequence
        x = x[None]
        truth = {name: values[None] for name, values in truth.items()}
    _check_truth(path, truth, x)

    support = truth["support"] > 0 if "support" in truth else None
    series = Series(x.astype(float), z=truth.get("z"), support=support, regime=truth.get("regime"))
    _check_truth_is_finite(path, truth, series)

    unused = [name for name in arrays if name != "x" and name not in truth]
    if unused:
        notice(f"{path}: these arrays are not read: {', '.join(unused)}")
    return series


def _read_scores(path: Path, file: Any) -> dict[str, np.ndarray]:
    """Read the datasets under ``scores/`` of an open HDF5 file, with 9 before 10."""
    import h5py

    group = file.get("scores")
    if not isinstance(group, h5py.Group):
        fix = "Store a dataset [T, K] for each recording under scores/."
        raise bad_input(path, "it has no group 'scores'", fix)

    names = natsorted(group, alg=ns.IGNORECASE)
    datasets = {name: group[name] for name in names if isinstance(group[name], h5py.Dataset)}
    total_bytes = sum(dataset.nbytes for dataset in datasets.values())
    limits.check_bytes(path, total_bytes, limits.ARRAY_BYTES)
    return {name: np.asarray(dataset) for name, dataset in datasets.items()}


def _read_hdf5_recordings(path: Path) -> dict[str, np.ndarray]:
    """Read a file in MoSeq's layout."""
    import h5py

    limits.check_file(path, limits.ARRAY_BYTES)
    try:
        with h5py.File(path, "r") as file:
            return _read_scores(path, file)
    except (OSError, KeyError, RuntimeError) as error:
        cause = f"cannot read it as HDF5 ({first_line(error)})"
        raise bad_input(path, cause, "Copy or export it again.") from error


def _check_enough_steps(path: Path, series: Series) -> None:
    _, steps, size = series.x.shape
    visible_steps = series.visible.sum()
    needed = max(MIN_VISIBLE_STEPS, MIN_STEPS_PER_VALUE * size)
    if steps < MIN_STEPS or visible_steps < needed or size == 0:
        cause = f"{visible_steps} complete steps in recordings of up to {steps} are too few to fit"
        fix = (
            f"Give at least {MIN_VISIBLE_STEPS} steps, and {MIN_STEPS_PER_VALUE} for each "
            f"observed value, in recordings of {MIN_STEPS} or more."
        )
        raise bad_input(path, cause, fix)


def read_series(path: Path) -> Series:
    """Read a series in the format that the file's suffix names. A step with a NaN is dropped.

    ``.npz`` holds ``x [B, T, K]`` with optional ``z``, ``support`` and ``regime``, or an array
    ``[T, K]`` for each recording. ``.h5`` and ``.hdf5`` hold a dataset ``[T, K]`` for each
    recording under ``scores/``. Any other file is read as CSV, with a row for each step.
    """
    suffix = path.suffix.lower()
    if suffix == ".npz":
        series = _read_npz_series(path)
    elif suffix in (".h5", ".hdf5"):
        series = _stack(path, _read_hdf5_recordings(path))
    else:
        series = _stack(path, read_csv_recordings(path))
    _check_enough_steps(path, series)

    recordings, _, size = series.x.shape
    complete_steps = series.visible.sum()
    notice(f"{path}: {recordings} recording(s), {complete_steps} complete steps of {size} values")
    return series
