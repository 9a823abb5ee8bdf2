"""Deciding whether a user's folder is labelled by its subfolders or by a file in it."""

from pathlib import Path

from gar.core.errors import GarError, bad_input
from gar.core.files import list_folder
from gar.core.labels import canonical
from gar.core.tables import read_rows
from gar.datasets.clips import Dataset
from gar.datasets.label_table import TABLE_SUFFIXES
from gar.datasets.table_sections import read_sections
from gar.datasets.table_videos import TableVideos


def dataset_files(folder: Path) -> list[Path]:
    """The tables and the ``.npz`` files in a folder."""
    suffixes = (*TABLE_SUFFIXES, ".npz")
    return [path for path in list_folder(folder) if path.suffix.lower() in suffixes]


def labelling_file(folders: Dataset) -> Path | None:
    """The file that is the dataset, or None if the names of the subfolders are the labels.

    Arguments:
        folders: the folder, read as if those names were the labels.
    """
    files = dataset_files(folders.path)
    folder_labels = {clip.label for clip in folders.clips}
    if len(files) == 1 and len(folder_labels) < 2:
        return files[0]

    if folder_labels:
        tables = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES]
        files = [table for table in tables if _has_other_labels(table, folder_labels)]
    if not files:
        return None
    if len(files) > 1:
        cause = f"both {files[0].name} and {files[1].name} could be the dataset"
        raise bad_input(folders.path, cause, "Give one of them.")

    (table,) = files
    if not _names_video_in_subfolder(table):
        cause = f"both {table.name} and the names of the folders could be the labels"
        raise bad_input(folders.path, cause, "Give the table, or move it out of this folder.")
    return table


def _has_other_labels(table: Path, folder_labels: set[str]) -> bool:
    """Whether a table is one of labels, none of which is the name of a folder."""
    try:
        sections, _ = read_sections(table)
    except GarError:
        # It is some other table, unless its name says that it is a faulty table of labels.
        if "label" not in table.stem.lower():
            return False
        typed = [cell for row in read_rows(table) for cell in row.cells]
    else:
        typed = [label for section in sections for label in section.texts("label")]
    return bool(typed) and folder_labels.isdisjoint(map(canonical, typed))


def _names_video_in_subfolder(table: Path) -> bool:
    sections, _ = read_sections(table)
    typed_paths = [typed for section in sections for typed in section.texts("video")]
    folder = table.parent.resolve()
    videos = TableVideos(table, typed_paths).names
    return any(folder in video.parent.parents for video in videos)
