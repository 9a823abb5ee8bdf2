"""Reading and writing ``.npz`` files, and searching sequences."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input, first_line
from gar.core.files import atomic_write


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Return every array in the file. Pickled objects are refused, so reading runs no code."""
    limits.check_file(path, limits.ARRAY_BYTES)
    try:
        with ZipFile(path) as packed:
            unpacked_size = sum(member.file_size for member in packed.infolist())
        limits.check_bytes(path, unpacked_size, limits.ARRAY_BYTES)
        with np.load(path, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except MemoryError as error:
        raise bad_input(path, "its arrays do not fit in memory", "Split it.") from error
    except (OSError, ValueError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        cause = f"cannot read it as .npz ({first_line(error)})"
        fix = "Save plain arrays of numbers or strings with numpy.savez."
        raise bad_input(path, cause, fix) from error


def write_npz(path: Path, **arrays: Any) -> None:
    """Write the named arrays, uncompressed, in one atomic step."""
    with atomic_write(path) as partial:
        np.savez(partial, **arrays)


def constant_runs(*sequences: Iterable[object]) -> list[slice]:
    """Divide sequences of one length into the longest runs in which none of them changes."""
    runs = []
    start = 0
    for _, members in groupby(zip(*sequences, strict=True)):
        stop = start + len(list(members))
        runs.append(slice(start, stop))
        start = stop
    return runs


def nearest_index(sorted_values: Sequence[float] | np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of the value nearest to each query. A tie goes to the lower value."""
    values = np.asarray(sorted_values)
    midpoints = (values[:-1] + values[1:]) / 2
    return np.searchsorted(midpoints, queries)
