"""The one owner of output folders. Every command puts its results in place through it.

It records what gar wrote and from which input. Results are made in a hidden folder, and take the
old ones' place only when all are complete. A file is deleted only if gar wrote exactly those bytes.
Any other file that is in the way is set aside.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from gar.core.config import Settings, validate
from gar.core.contents import UNREADABLE, content_hash
from gar.core.errors import OTHER_OUT, bad_input
from gar.core.files import cannot_write, make_folder, read_json, write_json
from gar.core.progress import notice

FORMAT = "gar-outputs"
VERSION = 1

PRIVATE_FOLDER = ".gar"
"""In an output folder, this holds the record and all unfinished work."""

RECORD_FILE = "outputs.json"


class Origin(Settings):
    """What a result was made by and from.

    Example:
        >>> Origin(command="test").content
        ''
    """

    command: str
    input: str = ""
    """The path of the video or the dataset, for people to read."""
    content: str = ""
    """A hash of that input, if the command tells one input's results from another's."""


class _Written(Settings):
    origin: Origin
    hashes: list[str]
    """The file is as gar left it if it has one of these. There are two while it is replaced."""


class _Record(Settings):
    files: dict[str, _Written] = Field(default_factory=dict)
    inputs: list[str] = Field(default_factory=list)
    """The files of this folder that have been an input."""


@dataclass(frozen=True)
class OutputFolder:
    """A folder as one run of a command sees it.

    Attributes:
        path: The folder.
        origin: The command, and its main input.
        names: The files that it may write.
        inputs: All the files that it reads.
        unrecorded: The files that seem to be this command's, from a release that kept no record.
            They are replaced unasked, but set aside, as nobody knows whether they were edited.

    Example:
        >>> outputs = OutputFolder(getfixture("tmp_path"), Origin(command="count"), ["n.txt"])
        >>> for number in "12":
        ...     outputs.check(overwrite=False)
        ...     with outputs.replacing(keep_earlier=True) as staging:
        ...         _ = (staging / "n.txt").write_text(number)
        >>> [(outputs.path / name).read_text() for name in ("n.txt", "earlier-1/n.txt")]
        ['2', '1']
    """

    path: Path
    origin: Origin
    names: Sequence[str]
    inputs: Sequence[Path] = ()
    unrecorded: Collection[str] = ()

    def check(self, overwrite: bool) -> None:
        """Refuse to replace an input and, without ``overwrite``, a file that is not gar's."""
        for name in self.names:
            for path in self.inputs:
                if is_same_place(self.path / name, path):
                    cause = "the results would replace this input"
                    raise bad_input(path, cause, "Choose another --out.")
        self._check_can_write()

        record = self._read_record()
        present = [name for name in self.names if os.path.lexists(self.path / name)]
        foreign = [name for name in present if name not in record.files]
        if foreign and not overwrite:
            first, *others = foreign
            cause = "the results would replace this file, which gar did not write"
            if others:
                cause += f", and also {', '.join(others)}"
            raise bad_input(self.path / first, cause, OTHER_OUT)

    def earlier_origin(self) -> Origin | None:
        """Return the origin of this command's files in the folder, if any are still there."""
        own = self._own_files(self._read_record())
        origins = [written.origin for written in own.values()]
        return max(origins, key=lambda origin: bool(origin.content), default=None)

    def written_names(self) -> list[str]:
        """Return the names of this command's files in the folder."""
        return list(self._own_files(self._read_record()))

    def was_input(self, name: str) -> bool:
        return name in self._read_record().inputs

    @contextmanager
    def replacing(
        self, whole: bool = True, keep_earlier: bool = False, also_aside: Sequence[str] = ()
    ) -> Iterator[Path]:
        """Yield an empty folder, whose files become the results if the block ends without error.

        Arguments:
            whole: Also take away this command's earlier files that were not written again.
            keep_earlier: Set all earlier results aside, unless the new ones are the same.
            also_aside: Other files that belong to the earlier results, and are set aside.
        """
        staging = self.path / PRIVATE_FOLDER / "staging"
        with self._locked():
            shutil.rmtree(staging, ignore_errors=True)  # what a killed process has left
            make_folder(staging)
            try:
                yield staging
                self._put_in_place(files_under(staging), whole, keep_earlier, also_aside)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def take(self, files: Mapping[str, Path], whole: bool = False) -> None:
        """Make finished ``files`` the results of these names. Some may be in place already."""
        with self._locked():
            self._put_in_place(files, whole, keep_earlier=False, also_aside=())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        make_folder(self.path / PRIVATE_FOLDER)
        with FileLock(self.path / PRIVATE_FOLDER / "lock"):
            yield

    def _put_in_place(
        self, files: Mapping[str, Path], whole: bool, keep_earlier: bool, also_aside: Sequence[str]
    ) -> None:
        record = self._read_record()
        inputs = sorted({*record.inputs, *self._inputs_in_folder()})
        new = {name: content_hash(path) for name, path in files.items()}
        moving = [name for name, path in files.items() if path != self.path / name]
        outdated = []
        if whole:
            outdated = [name for name in self._own_files(record) if name not in {*new, *inputs}]

        in_the_way = [name for name in (*moving, *outdated) if os.path.lexists(self.path / name)]
        old = {name: content_hash(self.path / name) for name in in_the_way}
        differing = [name for name in old if old[name] != new.get(name)]
        if keep_earlier and differing:
            set_aside(self.path, [*old, *also_aside])
        else:
            edited = [name for name in differing if not _is_as_written(record, name, old[name])]
            set_aside(self.path, [*edited, *also_aside])

        # The record comes first and knows both versions, so a kill makes no file a stranger.
        during = dict(record.files)
        after = {name: written for name, written in during.items() if name not in outdated}
        for name, content in new.items():
            after[name] = _Written(origin=self.origin, hashes=[content])
            before = during.get(name, after[name])
            during[name] = _Written(origin=before.origin, hashes=[*before.hashes, content])
        self._write_record(_Record(files=during, inputs=inputs))

        for name in moving:
            make_folder((self.path / name).parent)
            files[name].replace(self.path / name)
        for name in outdated:
            (self.path / name).unlink(missing_ok=True)
        self._write_record(_Record(files=after, inputs=inputs))

    def _own_files(self, record: _Record) -> dict[str, _Written]:
        return {
            name: written
            for name, written in record.files.items()
            if written.origin.command == self.origin.command and (self.path / name).exists()
        }

    def _inputs_in_folder(self) -> list[str]:
        return [path.name for path in self.inputs if is_same_place(self.path / path.name, path)]

    def _check_can_write(self) -> None:
        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not nearest.is_dir():
            raise bad_input(nearest, "this is a file, and not a folder", "Choose another --out.")
        if not os.access(nearest, os.W_OK):
            raise cannot_write(self.path, PermissionError("permission denied"))

    def _read_record(self) -> _Record:
        """Return the record, with the ``unrecorded`` files if the command has left none in it."""
        path = self.path / PRIVATE_FOLDER / RECORD_FILE
        record = _Record()
        if path.exists():
            stored = read_json(path, FORMAT, VERSION)
            del stored["format"]
            del stored["version"]
            record = validate(_Record, stored, path, "Delete this file.")
            _refuse_names_outside(path, record.files)
        if self._own_files(record):
            return record

        unknown = _Written(origin=Origin(command=self.origin.command), hashes=[])
        adopted = {name: unknown for name in self.unrecorded if (self.path / name).exists()}
        return _Record(files=adopted | record.files, inputs=record.inputs)

    def _write_record(self, record: _Record) -> None:
        header = {"format": FORMAT, "version": VERSION}
        write_json(self.path / PRIVATE_FOLDER / RECORD_FILE, header | record.model_dump())


def _is_as_written(record: _Record, name: str, content: str) -> bool:
    return content != UNREADABLE and name in record.files and content in record.files[name].hashes


def _refuse_names_outside(record_file: Path, names: Iterable[str]) -> None:
    """A folder may come from somebody else, and its record must not reach beyond it."""
    for name in names:
        if Path(name).anchor or ".." in Path(name).parts:
            cause = f"it lists '{name}', which is outside the folder"
            raise bad_input(record_file, cause, "Delete this file.")


def files_under(folder: Path) -> dict[str, Path]:
    """Return the files in a folder and its subfolders, by their names from there."""
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return {path.relative_to(folder).as_posix(): path for path in paths}


def is_same_place(first: Path, second: Path) -> bool:
    """Say whether writing at one path would replace the other. A hard link is another place."""
    first = first.resolve()
    second = second.resolve()
    if first == second:
        return True
    # Some file systems ignore case.
    are_alike = str(first).casefold() == str(second).casefold()
    return are_alike and first.exists() and second.exists() and first.samefile(second)


def set_aside(folder: Path, names: Iterable[str]) -> None:
    """Move those of these files that exist into a new subfolder ``earlier-N``, and say so."""
    present = [name for name in names if os.path.lexists(folder / name)]
    if not present:
        return
    subfolders = (folder / f"earlier-{number}" for number in count(1))
    aside = next(path for path in subfolders if not os.path.lexists(path))
    for name in present:
        make_folder((aside / name).parent)
        try:
            (folder / name).rename(aside / name)
        except OSError as error:
            raise cannot_write(folder / name, error) from error
    notice(f"Set aside in {aside}: {', '.join(present)}")
