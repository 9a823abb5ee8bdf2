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

VERSION = 1
"""Of the records' format. Each version has a folder of its own."""

PREFIX_LENGTH = 2
"""A key's first characters name its subfolder, so that no one folder holds every file."""


class Cache:
    """Records of named arrays, each stored as one structured ``.npy``.

    Arguments:
        folder: where to keep them. The default is ``GAR_CACHE``, else the user's cache folder.
    """

    def __init__(self, folder: str | None = None) -> None:
        base = folder or cache_folder()
        self.root = Path(base).expanduser() / f"v{VERSION}"

    @classmethod
    def temporary(cls) -> "Cache":
        """Return an empty cache, which is deleted once nothing refers to it."""
        folder = tempfile.mkdtemp(prefix="gar-")
        cache = cls(folder)
        weakref.finalize(cache, shutil.rmtree, folder, ignore_errors=True)
        return cache

    def path(self, key: str) -> Path:
        return self.root / key[:PREFIX_LENGTH] / f"{key}.npy"

    def get(self, key: str) -> np.ndarray | None:
        """The record, mapped and not yet read, or None if it is absent or damaged."""
        try:
            stored = np.load(self.path(key), mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError):
            return None
        if not stored.dtype.names:
            return None
        return stored[0]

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
