"""The logs from which tracking and the search for the ball carry on after an interruption.

Each line is one JSON object. The first is a header with the format and with the identity of the
work, and each of the others is an entry. The log of other work is never erased, as it may have
taken hours. It moves to the hidden folder, where that work finds it again.
"""

import json
from array import array
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from gar.core.files import cannot_write, check_format, make_folder
from gar.core.hashing import hash_of
from gar.core.outputs import PRIVATE_FOLDER
from gar.perception.passages import Passage, Searched
from gar.perception.tracks import TrackerState

LOG_FILE = "sightings.jsonl"
PASSAGE_LOG_FILE = "passages.jsonl"
LONGEST_HEADER = 1000  # bytes


class _Storable(Protocol):
    def to_json(self) -> dict[str, Any]: ...


Entry = TypeVar("Entry", bound=_Storable)


def _hidden_path(path: Path, identity: str) -> Path:
    return path.parent / PRIVATE_FOLDER / f"{hash_of(identity)}-{path.name}"


class ResumeLog(Generic[Entry]):
    """One log file. ``append`` carries on after what ``read`` has found.

    A subclass names the format and says how to ``parse`` an entry.

    Attributes:
        path: the file, which need not exist.
        identity: a hash of all that decides the entries. A log with another one counts as empty.
        good_bytes: the length of the part of the file that is kept.
    """

    format: ClassVar[str]
    version: ClassVar[int]

    def __init__(self, path: Path, identity: str) -> None:
        self.path = path
        self.identity = identity
        self.good_bytes = 0
        if self.put_away(path, unless=identity):
            return
        hidden = _hidden_path(path, identity)
        if path.exists():  # a file of the user's has this name
            make_folder(hidden.parent)
            self.path = hidden
        elif hidden.exists():
            hidden.replace(path)

    @classmethod
    def put_away(cls, path: Path, unless: str | None = None) -> bool:
        """Move a log to the hidden folder, unless it has this identity. Say whether it has."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            first_line = file.readline(LONGEST_HEADER)
        opening = json.dumps({"format": cls.format}).encode().removesuffix(b"}")
        if not opening.startswith(first_line[: len(opening)]):
            return False

        try:
            header = json.loads(first_line)
        except ValueError:  # A kill has torn the header, so there are no entries.
            path.unlink()
            return False
        check_format(path, header, cls.format, cls.version)
        identity = str(header.get("identity"))
        if identity != unless:
            make_folder(path.parent / PRIVATE_FOLDER)
            path.replace(_hidden_path(path, identity))
        return identity == unless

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


class LogEntry(NamedTuple):
    """What tracking has found since the entry before.

    Attributes:
        state: the tracks after a detection, or None at the end of the video.
        times: the times of the frames since the entry before, up to and with the state's own.
        warnings: the faults of the video that no earlier entry has.
    """

    state: TrackerState | None
    times: array
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        """The entry as it is stored. These keys are part of the format."""
        state = None if self.state is None else self.state.to_json()
        return {"sighting": state, "frames": self.times.tolist(), "warnings": self.warnings}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "LogEntry":
        """The inverse of ``to_json``."""
        state = None
        if stored["sighting"] is not None:
            state = TrackerState.from_json(stored["sighting"])
        times = array("d", stored["frames"])
        return cls(state, times, list(stored["warnings"]))


class TrackLog(ResumeLog[LogEntry]):
    """The log of tracking all through a video."""

    format = "gar-sightings"
    version = 1

    def parse(self, stored: dict[str, Any]) -> LogEntry:
        return LogEntry.from_json(stored)


class PassageEntry(NamedTuple):
    """What the search has found since the entry before.

    Attributes:
        searched: the next part of the video and its passages, or None at the end of the video.
        states: the tracks after each detection in those passages.
        times: the times of that part's frames.
        warnings: the faults of the video that no earlier entry has.
    """

    searched: Searched | None
    states: list[TrackerState]
    times: array
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        """The entry as it is stored. These keys are part of the format."""
        searched = None
        if self.searched is not None:
            passages = [passage.to_json() for passage in self.searched.passages]
            searched = {**self.searched._asdict(), "passages": passages}
        return {
            "searched": searched,
            "sightings": [state.to_json() for state in self.states],
            "frames": self.times.tolist(),
            "warnings": self.warnings,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "PassageEntry":
        """The inverse of ``to_json``."""
        searched = stored["searched"]
        if searched is not None:
            passages = [Passage.from_json(passage) for passage in searched["passages"]]
            searched = Searched(passages, searched["until"], searched["shot"])
        states = [TrackerState.from_json(state) for state in stored["sightings"]]
        return cls(searched, states, array("d", stored["frames"]), list(stored["warnings"]))


class PassageLog(ResumeLog[PassageEntry]):
    """The log of a video's passages, and of the people in them."""

    format = "gar-passages"
    version = 1

    def parse(self, stored: dict[str, Any]) -> PassageEntry:
        return PassageEntry.from_json(stored)
