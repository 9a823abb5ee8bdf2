"""The Volleyball dataset for a plain ``DataLoader``."""

from collections.abc import Iterable
from contextlib import suppress
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset as TorchDataset

from gar.core.config import validate
from gar.core.errors import GarError, as_path, bad_input, suggest
from gar.core.files import list_folder
from gar.core.sport import SPORTS
from gar.core.tables import data_rows
from gar.datasets.cache import Cache
from gar.datasets.clips import Clip, Dataset, FrameFiles, frame_files, numbered_images
from gar.datasets.extraction import ReadyClip
from gar.datasets.loader import ClipDataset
from gar.datasets.opening import DatasetReader, check_split, in_split, open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.volleyball_files import (
    LINE_COUNT,
    Annotation,
    ClipTracks,
    PickledTracks,
    assign_actions,
    check_axes,
    parse_annotation,
    read_ball_text,
    read_track_text,
)
from gar.datasets.volleyball_labels import ACTIONS, LABELS
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks
from gar.video.images import image_size, resize_image

# The Volleyball dataset (Ibrahim et al., CVPR 2016), in its own layout.
#
# Videos are numbered, and a clip is named after its key frame::
#
#     videos/<video>/annotations.txt                           labels, and boxes in the key frames
#     videos/<video>/<key>/<frame>.jpg                         frames
#     reannotations/<video>/annotations_corrected.txt          corrected labels
#     volleyball_tracking_annotation/<video>/<key>/<key>.txt   tracks
#     tracks_normalized.pkl                                    tracks, for clips without the above
#     volleyball_ball_annotation/<video>/<key>.txt             the ball, for a model that sees it
#
# Only the annotations are needed. A copy with no frames is a whole dataset for a model of boxes.
#
# The key frame's boxes serve only a clip that has no track file, in a copy that has no pickle. They
# never stand in for tracks that show nobody, since that would hide a detector's failures.


# fmt: off
OFFICIAL_SPLIT = {
    "train": (
        1, 3, 6, 7, 10, 13, 15, 16, 18, 22, 23, 31,
        32, 36, 38, 39, 40, 41, 42, 48, 50, 52, 53, 54,
    ),
    "val": (0, 2, 8, 12, 17, 19, 24, 26, 27, 28, 30, 33, 46, 49, 51),
    "test": (4, 5, 9, 11, 14, 20, 21, 25, 29, 34, 35, 37, 43, 44, 45, 47),
}
# fmt: on

FULL_HD_VIDEOS = (2, 37, 38, 39, 40, 41, 44, 45)
"""The other videos are HD. This gives the size of the image in a copy that has no frames."""

FULL_HD = (1920, 1080)
HD = (1280, 720)
FPS = 25.0

ANNOTATIONS = "annotations.txt"
TRACK_FOLDER = "volleyball_tracking_annotation"
BALL_FOLDER = "volleyball_ball_annotation"
TRACK_PICKLE = "tracks_normalized.pkl"

TRACKS_FIX = f"Give a pickle like {TRACK_PICKLE}, or a folder like {TRACK_FOLDER}."


def video_folders(root: Path) -> list[Path]:
    """The numbered folders in ``root/videos``, or else in ``root`` itself.

    The list is empty if none of them has annotations, which means that this is another dataset.
    """
    base = root / "videos" if (root / "videos").is_dir() else root
    numbered = [path for path in list_folder(base) if path.name.isdecimal() and path.is_dir()]
    is_annotated = any((folder / ANNOTATIONS).is_file() for folder in numbered)
    return numbered if is_annotated else []


def read_volleyball(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read a clip for each annotated key frame. Faults are added to the errors and the notes."""
    reader = _Reader(root, data, actors)
    for folder in video_folders(root):
        with reader.dataset.collecting_errors():
            reader.add_video(folder)
    return reader.dataset


class _Reader:
    """Fills ``dataset``, one video at a time."""

    def __init__(self, root: Path, data: DataSettings, actors: ActorSettings) -> None:
        self.root = root
        self.data = data
        self.actors = actors
        self.dataset = Dataset(
            root, labels=list(LABELS), sport=SPORTS["volleyball"], label_set=data.labels
        )
        self.has_given_tracks = data.tracks is not None
        self.wants_boxes = data.features is None and (
            self.has_given_tracks or data.boxes != "detected"
        )

        self.track_folder: Path | None = None
        self.pickled: PickledTracks | None = None
        if self.wants_boxes:
            self._open_tracks()

    def _open_tracks(self) -> None:
        """Find the tracks that ``data.tracks`` names, or else the dataset's own."""
        if self.data.tracks is None:
            if self.data.boxes != "key":
                self.track_folder = self.root / TRACK_FOLDER
                self.pickled = _open_pickle(self.root)
            return

        given = self.root / Path(self.data.tracks).expanduser()
        if not given.exists():
            raise bad_input(given, "no such tracks", TRACKS_FIX)
        if given.is_dir():
            self.track_folder = given
        else:
            self.pickled = PickledTracks(given)

    def add_video(self, folder: Path) -> None:
        annotations = self._read_annotations(self._annotation_file(folder))
        clips = [self._clip_without_boxes(folder, annotation) for annotation in annotations]
        self._note_missing_frames(folder, clips)

        width, height = _image_size(int(folder.name), clips)
        for clip, annotation in zip(clips, annotations, strict=True):
            clip.aspect = width / height
            pixels = np.reshape(annotation.boxes, (-1, 4))
            key_boxes = pixels / [width, height, width, height]
            self.dataset.note_outside(folder / ANNOTATIONS, clip.name, key_boxes)
            with self.dataset.collecting_errors():
                clip.ball = self._read_ball(clip, annotation.key, (width, height))
            if self.wants_boxes:
                annotated = Tracks.on_key_frame(key_boxes, self.actors.frames)
                annotated.actions[:] = annotation.actions
                with self.dataset.collecting_errors():
                    self._add_tracks(clip, annotation.key, (width, height), annotated)
        self._note_empty_tracks(folder, clips)
        self.dataset.clips += clips

    def _annotation_file(self, folder: Path) -> Path:
        if self.data.labels == "original":
            return folder / ANNOTATIONS
        path = self.root / "reannotations" / folder.name / "annotations_corrected.txt"
        if not path.exists():
            fix = "Add them, or pass --labels original (labels='original' in Python)."
            raise bad_input(path, "the corrected labels are not here", fix)
        return path

    def _read_annotations(self, path: Path) -> list[Annotation]:
        """One annotation for each key frame, in the frames' order. A faulty line is left out."""
        by_key: dict[int, Annotation] = {}
        for row in data_rows(path, spaced=True):
            with self.dataset.collecting_errors():
                annotation = parse_annotation(row)
                first = by_key.setdefault(annotation.key, annotation)
                if annotation.contradicts(first):
                    cause = f"key frame {annotation.key} is annotated twice, differently"
                    raise row.error(cause, "Delete one of the lines.")
        return [by_key[key] for key in sorted(by_key)]

    def _clip_without_boxes(self, folder: Path, annotation: Annotation) -> Clip:
        video = int(folder.name)
        key = annotation.key
        clip_folder = folder / str(key)
        images = numbered_images(clip_folder)
        ball_footage = None
        if self.actors.ball is not None and self.data.tracks_ball:
            offsets = np.round(self.actors.ball.offset_seconds * FPS).astype(int)
            ball_footage = frame_files(clip_folder, images, key + offsets)
        return Clip(
            name=f"{video}/{key}",
            video=str(video),
            time=key / FPS,
            label=annotation.label,
            split=_official_split(video),
            footage=frame_files(clip_folder, images, key + self.actors.offsets),
            ball_footage=ball_footage,
        )

    def _note_missing_frames(self, folder: Path, clips: list[Clip]) -> None:
        """Note each clip that lacks some of its frames. Those that have none share one note."""
        for clip in clips:
            self.dataset.note_missing_frames(clip)
        without_frames = sum(clip.footage is None for clip in clips)
        if without_frames:
            fault = f"{without_frames} of {len(clips)} clips are missing all their frames"
            self.dataset.notes.append(f"{folder}: {fault}")

    def _read_ball(self, clip: Clip, key: int, size: tuple[int, int]) -> np.ndarray | None:
        """The ball's path, if the config asks for it and the clip has a file of it."""
        if self.actors.ball is None or not self.data.ball or self.data.tracks_ball:
            return None
        source = self.root / BALL_FOLDER / clip.video / f"{key}.txt"
        if not source.exists():
            return None

        path = read_ball_text(source, self.actors.ball.offset_seconds * FPS, size)
        outside = np.count_nonzero(((path < 0) | (path > 1)).any(-1))
        if outside:
            fault = f"has its ball outside the picture in {outside} frame(s)"
            self.dataset.notes.append(f"{source}: clip {clip.name} {fault}")
        return path

    def _add_tracks(self, clip: Clip, key: int, size: tuple[int, int], annotated: Tracks) -> None:
        """Give the clip its track file's boxes, or the pickle's, or else the ``annotated`` ones."""
        frames = key + self.actors.offsets
        track_file = self._track_file(clip.video, key)
        if track_file is not None:
            clip.track_source = "track_files"
            self._take(clip, read_track_text(track_file, frames, size), track_file)
        elif self.pickled is not None:
            clip.track_source = "pickle"
            found = self.pickled.read(int(clip.video), key, frames)
            if found is not None:
                check_axes(found.tracks, annotated, self.pickled.path, clip.name)
                assign_actions(found.tracks, annotated)
            self._take(clip, found, self.pickled.path)
        elif self.has_given_tracks:
            clip.track_source = "track_files"
            clip.tracks = Tracks.empty(len(frames), count=0)
        else:
            clip.tracks = annotated
            clip.key_frame_only = True

    def _track_file(self, video: str, key: int) -> Path | None:
        if self.track_folder is None:
            return None
        path = self.track_folder / video / str(key) / f"{key}.txt"
        return path if path.exists() else None

    def _take(self, clip: Clip, found: ClipTracks | None, source: Path) -> None:
        """Give the clip what was ``found`` in ``source``. With None, it has nobody in it."""
        steps = self.actors.frames
        if found is None:
            clip.tracks = Tracks.empty(steps, count=0)
            return

        clip.tracks = found.tracks
        if found.absent_frames:
            shortfall = f"{found.absent_frames} of {steps} frames"
            fault = f"the tracks of clip {clip.name} are shorter than the window by {shortfall}"
            self.dataset.notes.append(f"{source}: {fault}")

    def _note_empty_tracks(self, folder: Path, clips: list[Clip]) -> None:
        tracks = [clip.tracks for clip in clips if clip.tracks is not None]
        empty = sum(not each.visible.any() for each in tracks)
        if empty:
            fault = f"the tracks of {empty} of {len(clips)} clips have nobody in them"
            self.dataset.notes.append(f"{folder}: {fault}")


def _open_pickle(root: Path) -> PickledTracks | None:
    for path in (root / TRACK_PICKLE, root / "videos" / TRACK_PICKLE):
        if path.exists():
            return PickledTracks(path)
    return None


def _official_split(video: int) -> str | None:
    for split, videos in OFFICIAL_SPLIT.items():
        if video in videos:
            return split
    return None


def _image_size(video: int, clips: list[Clip]) -> tuple[int, int]:
    """A video's width and height: those of a frame that can be read, or else the published ones."""
    for clip in clips:
        if isinstance(clip.footage, FrameFiles):
            frames = [path for path in clip.footage.paths if path is not None]
            with suppress(GarError):
                return image_size(frames[0])
    return FULL_HD if video in FULL_HD_VIDEOS else HD


READER = DatasetReader(recognises=video_folders, read=read_volleyball)


DATASET_ANNOTATIONS = ("original", "corrected")


class VolleyballDataset(TorchDataset[dict[str, Tensor]]):
    """The annotated clips of the Volleyball dataset (Ibrahim et al., CVPR 2016), map-style.

    An item is a dictionary of tensors, for a clip of T steps with N slots for players:

    - ``boxes``, ``[T, N, 4]``: x1 y1 x2 y2 in fractions of the image.
    - ``visible``, ``[T, N]``: false where a player is lost or not annotated, or the slot is spare.
    - ``label``: the index of the group activity in ``labels``.
    - ``actions``, ``[N]``: the index of each player's action in ``actions``, or -100 for none.
    - ``aspect``: the image's width over its height.
    - ``ball``, ``[41, 2]``: only with ``ball=True``. It is the ball's centre in fractions of the
      image, from 20 frames before the key frame to 20 after, and NaN where it is out of sight or
      not annotated.
    - ``images``, ``[T, 3, H, W]``: RGB bytes, only with ``image_size``. A step whose frame is not
      on disk is black, and all its players are missing.

    The key frame, to which the label belongs, is step T // 2. A clip that has no tracks has boxes
    on its key frame alone.

    Arguments:
        root: The dataset's folder.
        split: ``train``, ``val``, ``test`` or ``all``, by the official split of the videos.
        frames: The steps in a clip, T.
        stride: The frames from one step to the next.
        actors: The slots for players, N.
        labels: Which annotations to read, ``original`` or ``corrected``.
        image_size: The height and the width to give the frames in. By default they are not read.
        ball: Also read the folder ``volleyball_ball_annotation``.
        videos: Keep only the clips of these videos, such as ``[7, 10]``. They must be in ``split``.

    Attributes:
        labels: The names of the group activities.
        actions: The names of the players' actions.
        names: Each clip's video and key frame, such as ``4/24745``.

    Example:
        >>> from torch.utils.data import DataLoader
        >>> from gar.volleyball.simulator.match import write_dataset
        >>> root = getfixture("tmp_path")
        >>> write_dataset(root, (1, 1, 1), 4, [0])  # a simulated stand-in
        >>> clips = VolleyballDataset(root, split="test")
        >>> batch = next(iter(DataLoader(clips, batch_size=2)))
        >>> batch["boxes"].shape, batch["visible"].shape, batch["label"].shape
        (torch.Size([2, 10, 12, 4]), torch.Size([2, 10, 12]), torch.Size([2]))
    """

    actions = ACTIONS

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        *,
        frames: int = 10,
        stride: int = 1,
        actors: int = 12,
        labels: Literal["original", "corrected"] = "original",
        image_size: tuple[int, int] | None = None,
        ball: bool = False,
        videos: Iterable[int | str] | None = None,
    ) -> None:
        check_split(split, f"split={split}")
        _check_counts(frames=frames, stride=stride, actors=actors)
        _check_labels(labels)
        _check_image_size(image_size)
        window: dict[str, Any] = {"frames": frames, "stride": stride, "count": actors}
        if ball:
            window["ball"] = {"frames": LINE_COUNT}
        settings = validate(ActorSettings, window, type(self).__name__)

        root = as_path(root, "root").expanduser()
        if not root.is_dir() or not READER.recognises(root):
            fix = "Give the folder that holds videos/1/annotations.txt."
            raise bad_input(root, "this is not the Volleyball dataset's folder", fix)
        dataset = open_dataset(root, DataSettings(labels=labels), settings)
        dataset.check()
        clips = [clip for clip in dataset.clips if in_split(clip, split)]
        if videos is not None:
            clips = _of_videos(videos, dataset.clips, split)
        _check_clips(root, split, clips, needs_frames=image_size is not None)
        if ball and not (root / BALL_FOLDER).is_dir():
            raise bad_input(root / BALL_FOLDER, "no such folder", "Add it, or leave ball out.")

        self.labels = dataset.labels
        self.names = [clip.name for clip in clips]
        self.image_size = image_size
        ready = [ReadyClip.annotated(clip, actors) for clip in clips]
        self._data = ClipDataset(ready, settings, self.labels, Cache())

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        item = self._data[index]
        if self.image_size is None:
            return item

        footage = self._data.clips[index].clip.footage
        assert footage is not None
        images = np.zeros((len(item["boxes"]), *self.image_size, 3), np.uint8)
        for step, image in enumerate(footage.read()):
            if image is None:
                item["visible"][step] = False
            else:
                images[step] = resize_image(image, *self.image_size)
        item["images"] = torch.from_numpy(images).permute(0, 3, 1, 2)
        return item


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0


def _check_counts(**counts: int) -> None:
    for name, value in counts.items():
        if not _is_count(value):
            raise bad_input(f"{name}={value!r}", "this is no count", "Give a whole number above 0.")


def _check_labels(labels: str) -> None:
    if labels not in DATASET_ANNOTATIONS:
        fix = suggest(labels, DATASET_ANNOTATIONS)
        raise bad_input(f"labels={labels}", "there are no such annotations", fix)


def _check_image_size(size: Any) -> None:
    if size is None:
        return
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or not all(_is_count(side) for side in size):
        fix = "Give (height, width) in pixels, such as (720, 1280)."
        raise bad_input(f"image_size={size!r}", "this is not the size of an image", fix)


def _of_videos(videos: Iterable[int | str], clips: list[Clip], split: str) -> list[Clip]:
    """Return the clips of ``videos``, each of which must be there and in ``split``."""
    source = f"videos={videos!r}"
    is_list = isinstance(videos, Iterable) and not isinstance(videos, str)
    wanted = [str(video) for video in videos] if is_list else []
    if not wanted:
        raise bad_input(source, "this is not a list of videos", "Give one such as [7, 10].")

    clip_of_video = {clip.video: clip for clip in clips}
    for video in wanted:
        clip = clip_of_video.get(video)
        if clip is None:
            fix = f"Choose from: {', '.join(clip_of_video)}."
            raise bad_input(source, f"there is no video {video}", fix)
        if not in_split(clip, split):
            cause = f"video {video} is not in the split '{split}'"
            raise bad_input(source, cause, "Pass split='all' to choose among every video.")
    return [clip for clip in clips if clip.video in wanted]


def _check_clips(root: Path, split: str, clips: list[Clip], needs_frames: bool) -> None:
    if not clips:
        raise bad_input(root, f"it has no {split} clips", "Choose another split.")
    for clip in clips:
        if needs_frames and clip.footage is None:
            fix = "Download them, or leave image_size out to get the boxes alone."
            raise bad_input(root, f"the frames of clip {clip.name} are missing", fix)
