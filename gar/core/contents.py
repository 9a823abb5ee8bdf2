"""Telling files apart by what they hold, so that they can be moved, copied or zipped."""

import hashlib
from pathlib import Path

from gar.core.errors import GarError
from gar.core.files import read_json
from gar.core.hashing import HASH_LENGTH
from gar.core.limits import MIB

BLOCKS = 64
BLOCK_BYTES = MIB
"""Of a larger file, so many evenly spaced blocks are read. A match's video would take a minute."""

UNREADABLE = ""

ANY_VERSION = 2**31


def content_hash(path: Path) -> str:
    """Return a hash of a file's size and bytes, or ``UNREADABLE`` for a folder or a lost file.

    Example:
        >>> folder = getfixture("tmp_path")
        >>> for name in ("a", "b"):
        ...     _ = (folder / name).write_text("the same")
        >>> content_hash(folder / "a") == content_hash(folder / "b")
        True
    """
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


def has_format(path: Path, kind: str) -> bool:
    """Say whether ``path`` is a JSON file that some release of gar stored in this format."""
    try:
        read_json(path, kind, ANY_VERSION)
    except GarError:
        return False
    return True
