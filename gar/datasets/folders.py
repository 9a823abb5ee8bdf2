"""A user's own clips, sorted into a folder for each label: ``[split/]label/[video/]clip``.

A clip is a video file or a folder of frames, with the activity at its middle. Clips are from the
same video if they share a ``video`` folder, or their names up to a double underscore::

    goal/game1__0412.mp4
    corner/game1__0977.mp4
    corner/game2/0031.mp4
"""

import re
from collections.abc import Iterator
from pathlib import Path

from gar.core.errors import GarError, bad_input
from gar.core.files import list_folder
from gar.core.sport import canonical
from gar.core.tables import read_rows
from gar.datasets.clips import SPLIT_SPELLINGS, UNKNOWN_TIME, Clip, Dataset, Reading, video_steps
from gar.datasets.settings import SPLITS, DataSettings
from gar.datasets.table import TABLE_SUFFIXES, find_videos, read_moments
from gar.models.settings import ActorSettings
from gar.video.images import list_images
from gar.video.read import VIDEO_SUFFIXES

# The name of an image that a file manager shows for a folder.
COVER_IMAGE = re.compile(r"folder|cover|poster|thumb|thumbnail|albumart.*", re.IGNORECASE)
# Fewer images than this are stills and not frames, if they have no numbers or lie beside clips.
FEWEST_DOUBTFUL_FRAMES = 5


def read_label_folders(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read every clip under ``root``, with the name of its label's folder as its label."""
    dataset = Dataset(root, reading=Reading("a folder of clips for each label"))
    top = [path for path in list_folder(root) if path.is_dir()]
    label_folders = top
    if splits := _split_folders(top):
        dataset.reading.layout += ", in a folder for each split"
        label_folders = [path for split in splits for path in list_folder(split) if path.is_dir()]
        for folder in top:
            if folder not in splits and any(_clips_under(folder)):
                cause = f"it holds clips and lies beside {splits[0].name}/, but it is not a split"
                fix = "Move it out of the dataset, or move its clips into train/, val/ or test/."
                dataset.errors.append(f"{folder}: {cause}. {fix}")

    for folder in label_folders:
        for path in _clips_under(folder):
            name = path.relative_to(root).as_posix()
            video = name  # A clip that names no video counts as a video of its own.
            if path.parent != folder:
                video = path.relative_to(folder).parts[0]
            elif "__" in path.name:
                video = path.name.split("__")[0]
            clip = Clip(
                name=name,
                video=video,
                time=UNKNOWN_TIME,
                label=canonical(folder.name),
                split=SPLIT_SPELLINGS[folder.parent.name.lower()] if splits else None,
                footage=video_steps(path, None, data, actors),
            )
            dataset.clips.append(clip)

    unread = _unread(root, {root / clip.name for clip in dataset.clips})
    names = [path.relative_to(root).as_posix() for path in unread]
    dataset.reading.skip("file(s) or folder(s) that are not clips of a label", names)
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


def _split_folders(top: list[Path]) -> list[Path]:
    """Return the top folders that are splits. A lone ``training`` among others is a label."""
    named = [folder for folder in top if folder.name.lower() in SPLIT_SPELLINGS]
    if len(named) != 1 or named == top:
        return named
    (folder,) = named
    holds_clips_itself = any(clip.parent == folder for clip in _clips_under(folder))
    return named if folder.name.lower() in SPLITS and not holds_clips_itself else []


def _clips_under(folder: Path) -> Iterator[Path]:
    """Yield the video files and the folders of frames, at any depth."""
    for path in list_folder(folder):
        if path.is_dir():
            yield from [path] if is_frame_folder(path) else _clips_under(path)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            yield path


def _unread(root: Path, clips: set[Path]) -> Iterator[Path]:
    """Yield what is under ``root`` and in no clip. A folder without any clip is given whole."""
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


def dataset_files(folder: Path) -> list[Path]:
    suffixes = (*TABLE_SUFFIXES, ".npz")
    return [path for path in list_folder(folder) if path.suffix.lower() in suffixes]


def labelling_file(folders: Dataset) -> Path | None:
    """Return the file that is the dataset, or None if the ``folders`` rightly give the labels."""
    files = dataset_files(folders.path)
    labels = {clip.label for clip in folders.clips}
    if len(files) == 1 and len(labels) < 2:
        return files[0]
    if labels:
        tables = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES]
        files = [table for table in tables if _has_other_labels(table, labels)]
    if not files:
        return None
    if len(files) > 1:
        cause = f"both {files[0].name} and {files[1].name} could be the dataset"
        raise bad_input(folders.path, cause, "Give one of them.")

    (table,) = files
    videos, _ = find_videos(table, read_moments(table).texts("video"))
    if not any(table.parent.resolve() in video.parent.parents for video in videos.values()):
        cause = f"both {table.name} and the names of the folders could be the labels"
        raise bad_input(folders.path, cause, "Give the table, or move it out of this folder.")
    return table


def _has_other_labels(table: Path, folder_labels: set[str]) -> bool:
    """Whether a table is one of labels, none of which is the name of a folder."""
    try:
        typed = read_moments(table).texts("label")
    except GarError:
        # It is some other table, unless its name says that it is a faulty table of labels.
        if "label" not in table.stem.lower():
            return False
        typed = [cell for row in read_rows(table) for cell in row.cells]
    return bool(typed) and folder_labels.isdisjoint(map(canonical, typed))
