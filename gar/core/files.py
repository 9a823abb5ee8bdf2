"""Reading text files and folders, and writing so that a failure never damages what was there."""

import codecs
import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import charset_normalizer
from filelock import FileLock, Timeout
from natsort import natsorted, ns
from platformdirs import user_cache_path

from gar.core import limits
from gar.core.errors import GarError, bad_input, first_line

# The encodings of text files: Unicode, and what Windows saves in Western Europe and the Americas,
# in Central Europe, in Cyrillic, in Chinese (GBK) and in Japanese (Shift-JIS).
ENCODINGS = ("utf_8", "utf_16", "cp1252", "cp1250", "cp1251", "gbk", "cp932")

# charset-normalizer scores how garbled each reading looks, and breaks ties by the alphabet. Left
# to that, it reads "Genève" as cp1250's "Genčve", and a UTF-8 "5€" as Japanese. So the commonest
# encodings have this much taken off their scores. Other text is almost never valid Unicode.
_HEAD_START = {"utf_8": math.inf, "utf_16": math.inf, "cp1252": 0.15}

ANY_VERSION = 2**31
_PARTIAL_PREFIX = ".partial-"  # A file's name starts with this until it is completely written.


def read_text(path: Path, limit: int = limits.CONFIG_BYTES) -> str:
    """Read a whole text file of at most ``limit`` bytes, as ``iter_lines`` does."""
    limits.check_file(path, limit)
    return "".join(iter_lines(path))


def iter_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a file in one of the ``ENCODINGS``, each ending in ``\\n``."""
    encoding = text_encoding(path)
    try:
        with path.open(encoding=encoding) as file:
            for line in file:
                if "\0" in line:
                    raise bad_input(path, "this is not a text file", "Save it as UTF-8 text.")
                # Windows tools may start with a byte-order mark, and end with Ctrl-Z.
                yield line.removeprefix("\ufeff").rstrip("\x1a")
    except UnicodeError as error:
        cause = f"it starts as {encoding} text, and goes on as something else"
        raise bad_input(path, cause, "Save it as UTF-8 text.") from error
    except OSError as error:
        raise _cannot_read(path, error) from error


def text_encoding(path: Path) -> str:
    """Return which of the ``ENCODINGS`` a file is read in."""
    matches = charset_normalizer.from_bytes(
        _encoding_sample(path),
        cp_isolation=list(ENCODINGS),
        threshold=math.inf,  # A table does not look like prose in any encoding.
        preemptive_behaviour=False,
    )
    scores = {
        encoding: match.chaos - _HEAD_START.get(encoding, 0)
        for match in matches
        for encoding in match.could_be_from_charset
    }
    if not scores:
        raise bad_input(path, "this is not a text file", "Save it as UTF-8 text.")
    return min(scores, key=scores.__getitem__)


def _encoding_sample(path: Path) -> bytes:
    """Return the first lines that are not ASCII, since all the encodings agree on the others."""
    try:
        with path.open("rb") as file:
            while block := file.read(limits.MIB) + file.readline():
                if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    return block[:2]  # Its bytes do not divide into lines.
                if not block.isascii():
                    lines = [line for line in block.splitlines(keepends=True) if not line.isascii()]
                    # Without plain words, one symbol makes a short line look garbled.
                    return b"video time label\n" + b"".join(lines)
    except OSError as error:
        raise _cannot_read(path, error) from error
    return b""


def _cannot_read(path: Path, error: OSError) -> GarError:
    return bad_input(path, f"cannot read it ({first_line(error)})", "Check its permissions.")


def read_json(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read a JSON file that gar stored, and check its format as ``check_format`` does."""
    try:
        value: dict[str, Any] = json.loads(read_text(path, limits.JSON_BYTES))
    except (ValueError, RecursionError) as error:
        cause = f"the file is damaged ({first_line(error)})"
        raise bad_input(path, cause, "Restore it or delete it.") from error
    check_format(path, value, kind, version)
    return value


def check_format(source: Path, header: Any, kind: str, version: int) -> None:
    """Refuse a stored file unless its ``header`` gives this format, in this version or older."""
    is_right_kind = isinstance(header, dict) and header.get("format") == kind
    if not is_right_kind or not isinstance(header.get("version"), int):
        raise bad_input(source, f"this is not a {kind} file", "Check the path.")
    if header["version"] > version:
        cause = (
            f"it has {kind} format version {header['version']}, "
            f"and this gar reads up to version {version}"
        )
        raise bad_input(source, cause, "Upgrade gar.")


def has_format(path: Path, kind: str) -> bool:
    """Say whether ``path`` is a JSON file that some release of gar stored in this format."""
    try:
        read_json(path, kind, ANY_VERSION)
    except GarError:
        return False
    return True


def list_folder(folder: Path) -> list[Path]:
    """List a folder without the hidden files that operating systems leave in it.

    The order ignores case and follows the numbers in the names, so 9 comes before 10.
    """
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        cause = f"cannot list it ({first_line(error)})"
        raise bad_input(folder, cause, "Check the path.") from error
    paths = [path for path in paths if path.name != "__MACOSX"]
    return natsorted(paths, key=lambda path: path.name, alg=ns.IGNORECASE)


def fingerprint(path: Path) -> list[Any]:
    """Return JSON values that change when the file does, without reading the file."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns]


def cache_folder() -> Path:
    """Return the folder that ``GAR_CACHE`` names, or else the user's cache folder for gar."""
    return Path(os.environ.get("GAR_CACHE") or user_cache_path("gar")).expanduser()


def cannot_write(path: Path, error: BaseException) -> GarError:
    cause = f"cannot write it ({first_line(error)})"
    return bad_input(path, cause, "Free some disk space or choose a folder you can write to.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error


@contextmanager
def atomic_write(path: Path, flush: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces ``path`` if the block ends without error.

    With ``flush``, the disk holds the whole file before it takes that place.
    """
    make_folder(path.parent)
    unique = uuid.uuid4().hex[:12]
    partial = path.with_name(f"{_PARTIAL_PREFIX}{unique}{path.suffix}")
    try:
        yield partial
        if flush:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, with its line ends as they are."""
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


@contextmanager
def lock_directory(folder: Path) -> Iterator[None]:
    """Keep other gar processes out of ``folder`` while the block runs.

    It also deletes the partial files that a killed process left there.
    """
    make_folder(folder)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        cause = "another gar process is writing here"
        raise bad_input(folder, cause, "Wait for it or use another folder.") from error
    except OSError as error:
        raise cannot_write(folder, error) from error

    try:
        for partial in folder.glob(f"{_PARTIAL_PREFIX}*"):
            partial.unlink(missing_ok=True)
        yield
    finally:
        lock.release()
