"""A log from which slow work carries on after an interruption.

Each line is one JSON object. The first is a header with the format and with the identity of the
work, and each of the others is an entry. The log of other work is never erased, as it may have
taken hours. It moves to the hidden folder, where that work finds it again.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from gar.core.files import cannot_write, check_format, make_folder
from gar.core.hashing import hash_of
from gar.core.outputs import PRIVATE_FOLDER


class _Storable(Protocol):
    def to_json(self) -> dict[str, Any]: ...


Entry = TypeVar("Entry", bound=_Storable)

LONGEST_HEADER = 1000  # bytes


class ResumeLog(Generic[Entry]):
    """One log file. ``append`` carries on after what ``read`` has found.

    A subclass names the format and says how to ``parse`` an entry.

    Attributes:
        path: the file, which need not exist.
        identity: a hash of all that decides the entries. A log with another one counts as empty.
        good_bytes: the length of the part of the file that is kept.

    Example:
        >>> class Steps(ResumeLog):
        ...     format, version = "steps", 1
        >>> Steps(getfixture("tmp_path") / "steps.jsonl", identity="match").read()
        []
    """

    format: ClassVar[str]
    version: ClassVar[int]

    def __init__(self, path: Path, identity: str) -> None:
        self.path = path
        self.identity = identity
        self.good_bytes = 0
        is_users_file = path.exists() and not self._is_log()
        if is_users_file or self._hidden_path(identity).exists():
            self.path = self._hidden_path(identity)
            make_folder(self.path.parent)

    def _hidden_path(self, identity: str) -> Path:
        return self.path.parent / PRIVATE_FOLDER / f"{hash_of(identity)}-{self.path.name}"

    def _first_line(self) -> bytes:
        with self.path.open("rb") as file:
            return file.readline(LONGEST_HEADER)

    def _is_log(self) -> bool:
        """Say whether the file starts as a log does, even if a kill has torn its header."""
        opening = json.dumps({"format": self.format}).encode().removesuffix(b"}")
        return self.path.is_file() and opening.startswith(self._first_line()[: len(opening)])

    def _hide_other_work(self) -> None:
        with suppress(FileNotFoundError, ValueError, KeyError):
            identity = json.loads(self._first_line())["identity"]
            if identity != self.identity:
                make_folder(self._hidden_path(identity).parent)
                self.path.replace(self._hidden_path(identity))

    def parse(self, stored: dict[str, Any]) -> Entry:
        raise NotImplementedError

    def read(self) -> list[Entry]:
        """The entries before the first damaged line.

        Raises:
            GarError: if the header is that of another format, or of a later version.
        """
        entries = []
        self.good_bytes = 0
        missing_or_damaged = suppress(FileNotFoundError, ValueError, KeyError, TypeError)
        with missing_or_damaged, self.path.open("rb") as file:
            first_line = file.readline()
            header = json.loads(first_line)
            check_format(self.path, header, self.format, self.version)
            if header["identity"] != self.identity:
                return []
            self.good_bytes = len(first_line)

            for line in file:
                if not line.endswith(b"\n"):
                    break  # a kill can tear the last line
                entries.append(self.parse(json.loads(line)))
                self.good_bytes += len(line)
        return entries

    def start_again(self) -> None:
        """Make the next entry the first."""
        self.good_bytes = 0

    def append(self, entry: Entry) -> None:
        """Write an entry at once, so that a kill does not lose it."""
        if self.good_bytes == 0:
            self._hide_other_work()
            header = {"format": self.format, "version": self.version, "identity": self.identity}
            self._write_line(header)
        self._write_line(entry.to_json())

    def _write_line(self, value: dict[str, Any]) -> None:
        line = json.dumps(value).encode() + b"\n"
        try:
            with self.path.open("ab") as file:
                file.truncate(self.good_bytes)
                file.write(line)
        except OSError as error:
            raise cannot_write(self.path, error) from error
        self.good_bytes += len(line)
