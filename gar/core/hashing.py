"""A short name for a set of inputs and settings, for use as a cache key."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.limits import MIB

# The number of hexadecimal digits that are kept, which is 128 bits.
HASH_LENGTH = 32


def hash_of(*parts: Any) -> str:
    """Return hexadecimal digits that change with any of these JSON values or arrays."""
    text = json.dumps(parts, sort_keys=True, default=_hash_array)
    digits = hashlib.sha256(text.encode()).hexdigest()
    return digits[:HASH_LENGTH]


def _hash_array(array: np.ndarray) -> str:
    raw = np.ascontiguousarray(array).tobytes()
    return hashlib.sha256(raw).hexdigest()


# Telling files apart by what they hold, so that they can be moved, copied or zipped.


BLOCKS = 64
BLOCK_BYTES = MIB
"""Of a larger file, so many evenly spaced blocks are read. A match's video would take a minute."""

UNREADABLE = ""


def content_hash(path: Path) -> str:
    """Return a hash of a file's size and bytes, or ``UNREADABLE`` for a folder or a lost file."""
    try:
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            for start in _block_starts(size):
                file.seek(start)
                digest.update(file.read(BLOCK_BYTES))
    except OSError:
        return UNREADABLE
    return digest.hexdigest()[:HASH_LENGTH]


def _block_starts(size: int) -> list[int]:
    if size <= BLOCKS * BLOCK_BYTES:
        return list(range(0, size, BLOCK_BYTES))
    last_start = size - BLOCK_BYTES
    return [last_start * block // (BLOCKS - 1) for block in range(BLOCKS)]
