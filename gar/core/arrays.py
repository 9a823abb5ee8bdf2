"""Reading and writing ``.npz`` files."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input, first_line
from gar.core.files import atomic_write

# What zipfile and NumPy raise for a file that is damaged or is not an archive of plain arrays.
_READ_ERRORS = (
    OSError,
    ValueError,
    EOFError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Return every array in the file. Pickled objects are refused, so reading runs no code."""
    limits.check_file(path, limits.ARRAY_BYTES)
    try:
        limits.check_bytes(path, _unpacked_size(path), limits.ARRAY_BYTES)
        with np.load(path, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except MemoryError as error:
        raise bad_input(path, "its arrays do not fit in memory", "Split it.") from error
    except _READ_ERRORS as error:
        cause = f"cannot read it as .npz ({first_line(error)})"
        fix = "Save plain arrays of numbers or strings with numpy.savez."
        raise bad_input(path, cause, fix) from error


def _unpacked_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def write_npz(path: Path, **arrays: Any) -> None:
    """Write the named arrays, uncompressed, in one atomic step."""
    with atomic_write(path) as partial:
        np.savez(partial, **arrays)
