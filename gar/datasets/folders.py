"""Deciding whether a user's folder is labelled by its subfolders or by a file in it."""

import re
from collections.abc import Iterator
from pathlib import Path

from gar.core.errors import GarError, bad_input
from gar.core.files import list_folder
from gar.core.sport import canonical
from gar.core.tables import read_rows
from gar.datasets.clips import SPLIT_SPELLINGS, UNKNOWN_TIME, Clip, Dataset, Reading, video_steps
from gar.datasets.settings import SPLITS, DataSettings
from gar.datasets.table import TABLE_SUFFIXES, TableVideos, read_sections
from gar.models.settings import ActorSettings
from gar.video.images import list_images
from gar.video.read import VIDEO_SUFFIXES

# A user's own clips, sorted into a folder for each label.
#
# The layout is ``[split/]label/[video/]clip``. A clip is a video file or a folder of frames, with
# the
# activity at its middle. Clips are from the same video if they share a ``video`` folder, or if
# their
# names are the same up to a double underscore::
#
#     goal/game1__0412.mp4
#     corner/game1__0977.mp4
#     corner/game2/0031.mp4


VIDEO_NAME_END = "__"
"""What divides the name of a video from the rest of a clip's name."""

COVER_IMAGE = re.compile(r"(folder|cover|poster|thumb|thumbnail|albumart.*)", re.IGNORECASE)
"""The name, without its suffix, of an image that a file manager shows for a folder."""

FEWEST_DOUBTFUL_FRAMES = 5
"""Fewer images than this are stills and not frames, if they have no numbers or lie beside clips."""


def read_label_folders(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read every clip under ``root``, with the name of its label's folder as its label."""
    dataset = Dataset(root, reading=Reading("a folder of clips for each label"))
    top_folders = _subfolders(root)
    split_folders = _split_folders(top_folders)
    label_folders: list[tuple[str | None, Path]] = [(None, folder) for folder in top_folders]
    if split_folders:
        dataset.reading.layout += ", in a folder for each split"
        label_folders = list(_label_folders_of_splits(split_folders))
        _report_other_folders(dataset, top_folders, split_folders)

    clip_paths = set()
    for split, label_folder in label_folders:
        for path in _clips_under(label_folder):
            clip = Clip(
                name=path.relative_to(root).as_posix(),
                video=_video_name(path, label_folder, root),
                time=UNKNOWN_TIME,
                label=canonical(label_folder.name),
                split=split,
                footage=video_steps(path, None, data, actors),
            )
            dataset.clips.append(clip)
            clip_paths.add(path)

    unread = [path.relative_to(root).as_posix() for path in _unread(root, clip_paths)]
    dataset.reading.skip("file(s) or folder(s) that are not clips of a label", unread)
    return dataset


def is_frame_folder(folder: Path) -> bool:
    """Whether a folder is one clip's frames, and not a folder of clips with stray images."""
    images = [image for image in list_images(folder) if not COVER_IMAGE.fullmatch(image.stem)]
    if not images:
        return False
    clips = list(_clips_under(folder))
    if not clips:
        are_numbered = any(letter.isdecimal() for image in images for letter in image.stem)
        return are_numbered or len(images) >= FEWEST_DOUBTFUL_FRAMES
    clip_names = {name for clip in clips for name in (clip.stem, clip.name)}
    frames = [image for image in images if image.stem not in clip_names]  # not their thumbnails
    return len(frames) >= FEWEST_DOUBTFUL_FRAMES and len(frames) > len(clips)


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in list_folder(folder) if path.is_dir()]


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def _split_folders(top_folders: list[Path]) -> list[Path]:
    """The top folders that are splits. A lone ``training`` among other folders is a label."""
    named = [folder for folder in top_folders if folder.name.lower() in SPLIT_SPELLINGS]
    if len(named) != 1 or named == top_folders:
        return named
    (folder,) = named
    holds_clips_itself = any(clip.parent == folder for clip in _clips_under(folder))
    return named if folder.name.lower() in SPLITS and not holds_clips_itself else []


def _label_folders_of_splits(split_folders: list[Path]) -> Iterator[tuple[str, Path]]:
    for split_folder in split_folders:
        for label_folder in _subfolders(split_folder):
            yield SPLIT_SPELLINGS[split_folder.name.lower()], label_folder


def _report_other_folders(dataset: Dataset, top_folders: list[Path], splits: list[Path]) -> None:
    """Add an error for each folder beside the splits that holds clips."""
    for folder in top_folders:
        if folder not in splits and any(_clips_under(folder)):
            cause = f"it holds clips and lies beside {splits[0].name}/, but it is not a split"
            fix = "Move it out of the dataset, or move its clips into train/, val/ or test/."
            dataset.errors.append(f"{folder}: {cause}. {fix}")


def _clips_under(folder: Path) -> Iterator[Path]:
    """The video files and the folders of frames, at any depth."""
    for path in list_folder(folder):
        if not path.is_dir():
            if _is_video(path):
                yield path
        elif is_frame_folder(path):
            yield path
        else:
            yield from _clips_under(path)


def _unread(root: Path, clips: set[Path]) -> Iterator[Path]:
    """What is under ``root`` and in no clip. A folder without any clip is given as a whole."""
    folders_with_clips = {folder for clip in clips for folder in clip.parents}
    unlisted = [root]
    for folder in unlisted:
        for path in list_folder(folder):
            if path in folders_with_clips:
                unlisted.append(path)
            elif path not in clips:
                yield path
            elif path.is_dir():
                yield from _clips_under(path)


def _video_name(clip: Path, label_folder: Path, root: Path) -> str:
    """The video that a clip was cut from. A clip that names none counts as a video of its own."""
    if clip.parent != label_folder:
        return clip.relative_to(label_folder).parts[0]
    if VIDEO_NAME_END in clip.name:
        return clip.name.split(VIDEO_NAME_END)[0]
    return clip.relative_to(root).as_posix()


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
