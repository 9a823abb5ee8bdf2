"""Hashes of settings, for cache keys, and of files, so that they are known wherever they move."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.limits import MIB

BLOCKS = 64
"""Of a file of more MiB, so many evenly spaced ones are read. A match would take a minute."""

UNREADABLE = ""


def hash_of(*parts: Any) -> str:
    """Return 32 hexadecimal digits that change with any of these JSON values or arrays."""

    def hash_array(array: np.ndarray) -> str:
        return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()

    text = json.dumps(parts, sort_keys=True, default=hash_array)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def content_hash(path: Path) -> str:
    """Return a hash of a file's size and bytes, or ``UNREADABLE`` for a folder or a lost file."""
    try:
        size = path.stat().st_size
        if size <= BLOCKS * MIB:
            starts = list(range(0, size, MIB))
        else:
            starts = [(size - MIB) * block // (BLOCKS - 1) for block in range(BLOCKS)]
        digest = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            for start in starts:
                file.seek(start)
                digest.update(file.read(MIB))
    except OSError:
        return UNREADABLE
    return digest.hexdigest()[:32]
