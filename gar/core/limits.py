"""Ceilings far above real use. Input beyond them is refused before it can exhaust memory.

A text file within them is read in under 3 GiB.
"""

from contextlib import suppress
from pathlib import Path

from gar.core.errors import bad_input

MIB = 2**20

IMAGE_SIDE = 16_384  # pixels along either side of an image or a video
ACTORS_PER_FRAME = 256  # boxes in one frame of annotations or tracks
CONFIG_BYTES = MIB  # a YAML config, or another short text
TABLE_BYTES = 64 * MIB  # a table, which is held in memory
SCOUT_BYTES = 4 * MIB  # a scout's file, which is kept with the corrections
TRACK_BYTES = 384 * MIB  # a track file, which is read a line at a time
JSON_BYTES = 128 * MIB  # one of gar's own files, such as a timeline
TABLE_LINES = 1_000_000
TRACK_LINES = 10_000_000
MODEL_BYTES = 4096 * MIB  # a model or a checkpoint
ARRAY_BYTES = 16_384 * MIB  # a file of arrays, both packed and unpacked


def check_file(path: Path, limit: int) -> None:
    """Refuse a path that is not a file, or is a file of more than ``limit`` bytes."""
    if not path.is_file():
        cause = "this is not a file" if path.exists() else "no such file"
        raise bad_input(path, cause, "Check the path.")
    check_bytes(path, path.stat().st_size, limit)


def check_table(path: Path, most_bytes: int = TABLE_BYTES, most_lines: int = TABLE_LINES) -> None:
    """Refuse a table that is too large. Memory goes by its lines as much as by its bytes."""
    check_file(path, most_bytes)
    lines = 0
    with suppress(OSError), path.open("rb") as file:  # Its reader says why it cannot be read.
        while block := file.read(MIB):
            ends = max(block.count(b"\n"), block.count(b"\r"))
            lines += ends
            if len(block) == MIB and not ends:
                raise bad_input(path, "it has a line of over 1 MiB", "Check that it is a table.")
            if lines > most_lines:
                cause = f"it has more lines than the limit for this kind of file, {most_lines:,}"
                raise bad_input(path, cause, "Check that it is the right file, or split it.")


def check_bytes(source: Path, size: int, limit: int) -> None:
    """Refuse ``source`` if its ``size`` is more than ``limit``. Both are in bytes."""
    if size > limit:
        cause = (
            f"it holds {size / MIB:,.0f} MiB, "
            f"and the limit for this kind of file is {limit // MIB:,} MiB"
        )
        raise bad_input(source, cause, "Check that it is the right file, or split it.")


def check_image(source: Path, width: int, height: int) -> None:
    if max(width, height) > IMAGE_SIDE:
        cause = f"the image is {width}x{height}, and the limit is {IMAGE_SIDE} pixels a side"
        raise bad_input(source, cause, "Scale it down.")


def check_actors(source: Path, count: int, line: int | None = None) -> None:
    if count > ACTORS_PER_FRAME:
        cause = f"{count} actors are in one frame, and the limit is {ACTORS_PER_FRAME}"
        raise bad_input(source, cause, "Keep only the people who take part.", line)
