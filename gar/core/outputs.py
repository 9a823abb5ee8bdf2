"""The one way in which a command puts its results in a folder.

Results are staged in a hidden folder, and take the old ones' place only when all are complete. A
record says what gar wrote, and from which input. A file is deleted only if gar wrote exactly those
bytes. Any other file that is in the way is set aside, in a subfolder ``earlier-N``.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PureWindowsPath

from filelock import FileLock
from pydantic import Field, field_validator

from gar.core.config import Settings, validate
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.files import cannot_write, make_folder, read_json, write_json
from gar.core.hashing import UNREADABLE, content_hash
from gar.core.progress import notice

FORMAT = "gar-outputs"
VERSION = 1

PRIVATE_FOLDER = ".gar"
"""In an output folder, this holds the record and all unfinished work."""


class Origin(Settings):
    """What a result was made by and from."""

    command: str
    input: str = ""
    """The name of the video or the dataset, for people to read."""
    content: str = ""
    """A hash of that input, if the command tells one input's results from another's."""

    @field_validator("input")
    @classmethod
    def _without_folders(cls, path: str) -> str:
        """Output folders are handed on, and a path would give away its user's name."""
        return PureWindowsPath(path).name


class _Written(Settings):
    origin: Origin
    hashes: list[str]
    """The file is as gar left it if it has one of these. There are two while it is replaced."""


class _Record(Settings):
    files: dict[str, _Written] = Field(default_factory=dict)
    inputs: list[str] = Field(default_factory=list)
    """The files of this folder that have been an input."""

    def vouches_for(self, name: str, content: str) -> bool:
        return content != UNREADABLE and name in self.files and content in self.files[name].hashes


@dataclass(frozen=True)
class OutputFolder:
    """A folder as one run of a command sees it: ``check`` before the work, ``replacing`` after it.

    The run may write the files ``names``, and reads ``inputs``. The ``unrecorded`` files seem to be
    this command's, from a release that kept no record. They are replaced unasked, but set aside,
    as nobody knows whether they were edited.
    """

    path: Path
    origin: Origin
    names: Sequence[str] = ()
    inputs: Sequence[Path] = ()
    unrecorded: Collection[str] = ()

    def check(self, overwrite: bool) -> None:
        """Refuse to replace an input and, without ``overwrite``, a file that is not gar's."""
        for path in self.inputs:
            if any(is_same_place(self.path / name, path) for name in self.names):
                cause = "the results would replace this input"
                raise bad_input(path, cause, "Choose another --out.")

        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not nearest.is_dir():
            raise bad_input(nearest, "this is a file, and not a folder", "Choose another --out.")
        if not os.access(nearest, os.W_OK):
            raise cannot_write(self.path, PermissionError("permission denied"))

        record = self._read_record()
        foreign = [name for name in _present(self.path, self.names) if name not in record.files]
        if foreign and not overwrite:
            first, *others = foreign
            cause = "the results would replace this file, which gar did not write"
            if others:
                cause += f", and also {', '.join(others)}"
            raise bad_input(self.path / first, cause, OTHER_OUT)

    @contextmanager
    def replacing(
        self,
        whole: bool = True,
        keep_earlier: bool = False,
        also_aside: Sequence[str] = (),
        spared: Collection[str] = (),
        users: Sequence[str] = (),
    ) -> Iterator[Path]:
        """Yield an empty folder, whose files become the results if the block ends without error.

        A full disk changes nothing. A file that another program holds open stays as it is, and
        raises an error once all the others are in place.

        Arguments:
            whole: Also take away this command's earlier files, except the ``spared`` ones.
            keep_earlier: Set all earlier results aside, unless the new ones are the same.
            also_aside: Other files that belong to the earlier results, and are set aside.
            users: The new files that are the user's own work. They are put in place first and in
                this order, and are not recorded, so that no later command takes them away.
        """
        staging = self.path / PRIVATE_FOLDER / "staging"
        with self.locked():
            shutil.rmtree(staging, ignore_errors=True)  # what a killed process has left
            make_folder(staging)
            try:
                yield staging
                staged = [path for path in sorted(staging.rglob("*")) if path.is_file()]
                files = {path.relative_to(staging).as_posix(): path for path in staged}
                first = [(name, files.pop(name)) for name in users]
                outdated = self._outdated([*files, *spared]) if whole else []
                self._swap_in(files, outdated, keep_earlier, also_aside, first)
            except GarError as error:  # Its user knows the file by the place that it was to take.
                error.args = (str(error).replace(str(staging), str(self.path)),)
                raise
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def take(self, files: Mapping[str, Path], whole: bool = False) -> None:
        """Make finished ``files`` the results of these names. Some may be in place already."""
        with self.locked():
            self._swap_in(files, self._outdated(files) if whole else [])

    @contextmanager
    def locked(self, lock_name: str = "lock") -> Iterator[None]:
        """Let other threads and processes that ask for this lock wait while the block runs."""
        make_folder(self.path / PRIVATE_FOLDER)
        try:
            with FileLock(self.path / PRIVATE_FOLDER / lock_name):
                yield
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def written_names(self) -> list[str]:
        """Return the names of this command's files in the folder."""
        return self._own_names(self._read_record())

    def earlier_origin(self) -> Origin | None:
        """Return the origin of this command's files in the folder, if any are still there."""
        record = self._read_record()
        origins = [record.files[name].origin for name in self._own_names(record)]
        return max(origins, key=lambda origin: bool(origin.content), default=None)

    def origin_of(self, name: str) -> Origin | None:
        """Return the origin of a file that is exactly as gar wrote it."""
        record = self._read_record()
        is_as_written = record.vouches_for(name, content_hash(self.path / name))
        return record.files[name].origin if is_as_written else None

    def input_names(self) -> list[str]:
        """Return the folder's files that are an input, or have ever been one."""
        inside = [path.name for path in self.inputs if is_same_place(self.path / path.name, path)]
        return sorted({*self._read_record().inputs, *inside})

    def _outdated(self, current: Collection[str]) -> list[str]:
        wanted = {*current, *self.input_names()}
        return [name for name in self.written_names() if name not in wanted]

    def _swap_in(
        self,
        files: Mapping[str, Path],
        outdated: Sequence[str],
        keep_earlier: bool = False,
        also_aside: Sequence[str] = (),
        first: Sequence[tuple[str, Path]] = (),
    ) -> None:
        record = self._read_record()
        inputs = self.input_names()
        new = {name: content_hash(path) for name, path in files.items()}
        moving = [name for name, path in files.items() if path != self.path / name]
        moving.sort(key=lambda name: name.endswith(".json"))  # these vouch for the other files

        in_the_way = _present(self.path, [*moving, *outdated])
        old = {name: content_hash(self.path / name) for name in in_the_way}
        differing = [name for name in old if old[name] != new.get(name)]
        aside = [name for name in differing if not record.vouches_for(name, old[name])]
        if keep_earlier and differing:
            aside = in_the_way

        # The record is the last thing that needs space, so it is written before anything moves.
        # It knows both versions of each file, so a kill makes no file a stranger.
        during = dict(record.files)
        after = {name: written for name, written in during.items() if name not in outdated}
        for name, content in new.items():
            after[name] = _Written(origin=self.origin, hashes=[content])
            before = during.get(name, after[name])
            during[name] = _Written(origin=before.origin, hashes=[*before.hashes, content])
        self._write_record(_Record(files=during, inputs=inputs))

        held_open = _move_aside(self.path, [*also_aside, *aside])
        for name, path in first:
            make_folder((self.path / name).parent)
            path.replace(self.path / name)
        for name in (*outdated, *moving):
            if name in held_open:
                continue
            try:
                if name in outdated:
                    (self.path / name).unlink(missing_ok=True)
                else:
                    make_folder((self.path / name).parent)
                    files[name].replace(self.path / name)
            except PermissionError:
                held_open.append(name)

        after |= {name: during[name] for name in held_open if name in during}
        with suppress(GarError):  # The results are in place, and the record above still holds.
            self._write_record(_Record(files=after, inputs=inputs))
        _refuse_held_open(self.path, held_open)

    def _own_names(self, record: _Record) -> list[str]:
        return [
            name
            for name, written in record.files.items()
            if written.origin.command == self.origin.command and (self.path / name).exists()
        ]

    def _read_record(self) -> _Record:
        """Return the record, with the ``unrecorded`` files if the command has left none in it."""
        path = self.path / PRIVATE_FOLDER / "outputs.json"
        record = _Record()
        if path.exists():
            stored = read_json(path, FORMAT, VERSION)
            del stored["format"], stored["version"]
            record = validate(_Record, stored, path, "Delete this file.")
        for name in record.files:  # The folder may come from somebody else.
            if Path(name).anchor or ".." in Path(name).parts:
                cause = f"it lists '{name}', which is outside the folder"
                raise bad_input(path, cause, "Delete this file.")
        if self._own_names(record):
            return record

        unknown = _Written(origin=Origin(command=self.origin.command), hashes=[])
        adopted = {name: unknown for name in self.unrecorded if (self.path / name).exists()}
        return _Record(files=adopted | record.files, inputs=record.inputs)

    def _write_record(self, record: _Record) -> None:
        header = {"format": FORMAT, "version": VERSION}
        write_json(self.path / PRIVATE_FOLDER / "outputs.json", header | record.model_dump())


def is_same_place(first: Path, second: Path) -> bool:
    """Say whether writing at one path would replace the other. A hard link is another place."""
    first = first.resolve()
    second = second.resolve()
    if first == second:
        return True
    are_alike = str(first).casefold() == str(second).casefold()  # some file systems ignore case
    return are_alike and first.exists() and second.exists() and first.samefile(second)


def next_aside(folder: Path) -> str:
    """Return the name of the subfolder that the next files to be set aside go to."""
    names = (f"earlier-{number}" for number in count(1))
    return next(name for name in names if not os.path.lexists(folder / name))


def set_aside(folder: Path, names: Iterable[str]) -> None:
    """Move those of these files that exist into a new subfolder ``earlier-N``, and say so."""
    _refuse_held_open(folder, _move_aside(folder, names))


def _move_aside(folder: Path, names: Iterable[str]) -> list[str]:
    """Do that, and return the files that could not be moved because they are open."""
    present = _present(folder, names)
    aside = folder / next_aside(folder)
    for name in present:
        make_folder((aside / name).parent)

    held_open = []
    for name in present:
        try:
            (folder / name).rename(aside / name)
        except PermissionError:
            held_open.append(name)
        except OSError as error:
            raise cannot_write(folder / name, error) from error
    moved = [name for name in present if name not in held_open]
    if moved:
        notice(f"Set aside in {aside}: {', '.join(moved)}")
    return held_open


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if os.path.lexists(folder / name)]


def _refuse_held_open(folder: Path, names: Sequence[str]) -> None:
    """Windows lets nobody replace a file that Excel or a video player has open."""
    if names:
        files = ", ".join(str(folder / name) for name in names)
        cause = "this is locked by another program and is out of date, but all else was written"
        raise bad_input(files, cause, "Close it there, and run the command again.")
