"""Finding the videos that the rows of a label table name, and giving each a name of its own."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from gar.core.cells import Row
from gar.core.files import list_folder

FOLDERS_ABOVE = 2
"""A video's path may start from the table's folder, or from one of this many folders above it."""

OUTSIDE_NAME_PARTS = 2
"""A video outside the table's folder goes by its folder and its name, if those tell it apart."""

QUOTED_PATH_LENGTH = 200
"""An error message quotes at most this many characters of a video's path."""


class TableVideos:
    """The file for each path that is typed in a table.

    A path that leads nowhere, as one from another computer does, stands for the file of that name
    beside the table. Cameras give the same names to different videos, so that holds only if no
    other path in the table leads to that file.

    Attributes:
        names: each video's name, by its file.
        stand_ins: the files that were found by their names alone, by the paths that were typed.

    Example:
        >>> folder = getfixture("tmp_path")
        >>> (folder / "final.mp4").touch()
        >>> videos = TableVideos(folder / "labels.csv", ["E:/cup/final.mp4"])
        >>> list(videos.names.values()), list(videos.stand_ins)
        (['final.mp4'], ['E:/cup/final.mp4'])
    """

    def __init__(self, table: Path, typed_paths: Iterable[str]) -> None:
        self._files: dict[str, Path] = {}
        namesakes: dict[str, Path] = {}
        for typed in dict.fromkeys(typed_paths):
            path = _as_path(typed)
            if video := _first_existing(_candidate_paths(table, path)):
                self._files[typed] = video
            elif video := _first_existing([table.parent / path.name]):
                namesakes[typed] = video

        self.stand_ins = _uncontested(namesakes, taken=set(self._files.values()))
        self._files |= self.stand_ins
        self.names = _distinct_names(set(self._files.values()), table.resolve().parent)

    def find(self, row: Row, column: int) -> Path:
        """The video that a row names, whichever way its slashes, accents and case were typed."""
        typed = row.text(column, "video")
        if typed in self._files:
            return self._files[typed]
        cause = f"the video '{typed[:QUOTED_PATH_LENGTH]}' is missing"
        fix = "Give its path from this file's folder."
        if not typed.isascii():
            fix += " If its letters are wrong here, save the table as UTF-8."
        raise row.error(cause, fix)


def _as_path(typed: str) -> Path:
    return Path(typed.replace("\\", "/"))


def _candidate_paths(table: Path, path: Path) -> list[Path]:
    """Where to look: from the table's folder, and then from those above it."""
    folders_above = table.resolve().parent.parents[:FOLDERS_ABOVE]
    return [folder / path for folder in (table.parent, *folders_above)]


def _first_existing(candidates: list[Path]) -> Path | None:
    for candidate in candidates:
        try:
            video = _existing_path(candidate)
        except OSError:  # The system cannot have such a path. It may be too long, for example.
            return None
        if video is not None:
            return video.resolve()
    return None


def _existing_path(path: Path) -> Path | None:
    """The path, or else one whose name differs only in case or in how its accents are encoded."""
    if path.exists():
        return path
    if not path.parent.is_dir():
        return None
    wanted = path.name.casefold()
    for sibling in list_folder(path.parent):
        name = unicodedata.normalize("NFC", sibling.name)  # the form that tables are read in
        if name.casefold() == wanted:
            return sibling
    return None


def _uncontested(namesakes: dict[str, Path], taken: set[Path]) -> dict[str, Path]:
    """Keep the ``namesakes`` that are not ``taken``, and that stand for a single path each."""
    paths_of_video = defaultdict(set)
    for typed, video in namesakes.items():
        paths_of_video[video].add(_as_path(typed.casefold()))
    return {
        typed: video
        for typed, video in namesakes.items()
        if video not in taken and len(paths_of_video[video]) == 1
    }


def _distinct_names(videos: set[Path], table_folder: Path) -> dict[Path, str]:
    """Each video's path from the table's folder, or else as much of its end as tells it apart."""
    inside = {video for video in videos if video.is_relative_to(table_folder)}
    names = {video: video.relative_to(table_folder).as_posix() for video in inside}

    unsettled = videos - inside
    part_count = OUTSIDE_NAME_PARTS
    while unsettled:
        for video in unsettled:
            names[video] = "/".join(video.parts[-part_count:])
        uses = Counter(names.values())
        unsettled = {video for video in unsettled if uses[names[video]] > 1}
        part_count += 1
    return names
