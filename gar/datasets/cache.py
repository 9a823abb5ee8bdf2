"""A memory-mapped cache with one file per clip.

A file's name is a hash of its input and of every setting that affects it, and the file appears
whole or not at all. So a killed run loses one clip at most, and any number of processes can fill or
read the cache at once without a lock.
"""

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gar.core.errors import bad_input
from gar.core.files import atomic_write, cache_folder

VERSION = 1  # of the records' format; each has a folder of its own


class Cache:
    """Records of named arrays, in ``folder``, else ``GAR_CACHE``, else the user's cache folder."""

    def __init__(self, folder: str | None = None) -> None:
        self.root = Path(folder or cache_folder()).expanduser() / f"v{VERSION}"

    @classmethod
    def temporary(cls) -> "Cache":
        """Return an empty cache, which is deleted once nothing refers to it."""
        folder = tempfile.mkdtemp(prefix="gar-")
        cache = cls(folder)
        weakref.finalize(cache, shutil.rmtree, folder, ignore_errors=True)
        return cache

    def path(self, key: str) -> Path:
        return self.root / key[:2] / f"{key}.npy"  # no one folder holds every file

    def get(self, key: str) -> np.ndarray | None:
        """The record, mapped and not yet read, or None if it is absent or damaged."""
        try:
            stored = np.load(self.path(key), mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError):
            return None
        return stored[0] if stored.dtype.names else None

    def require(self, key: str) -> np.ndarray:
        """The record that this process has already found or written."""
        record = self.get(key)
        if record is None:
            raise bad_input(self.path(key), "this cache file has gone", "Run the command again.")
        return record

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
        record = np.zeros(1, dtype=fields)
        for name, array in arrays.items():
            record[name] = array
        with atomic_write(self.path(key)) as partial:
            np.save(partial, record)
