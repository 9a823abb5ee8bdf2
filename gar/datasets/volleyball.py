"""The Volleyball dataset (Ibrahim et al., CVPR 2016): its reader, and a plain torch dataset.

Videos are numbered, and a clip is named after its key frame::

    videos/<video>/annotations.txt                           labels, and boxes in the key frames
    videos/<video>/<key>/<frame>.jpg                         frames
    reannotations/<video>/annotations_corrected.txt          corrected labels
    volleyball_tracking_annotation/<video>/<key>/<key>.txt   tracks
    tracks_normalized.pkl                                    tracks, for clips without the above
    volleyball_ball_annotation/<video>/<key>.txt             the ball, for a model that sees it

Only the annotations are needed. A copy with no frames is a whole dataset for a model of boxes.
"""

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
from gar.core.sport import SPORTS
from gar.core.tables import data_rows
from gar.datasets.cache import Cache
from gar.datasets.clips import (
    Clip,
    Dataset,
    FrameFiles,
    frame_files,
    numbered_images,
    numbered_videos,
)
from gar.datasets.extraction import ReadyClip
from gar.datasets.loader import ClipDataset
from gar.datasets.opening import DatasetReader, check_split, in_split, open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.volleyball_files import (
    BALL_FRAMES,
    Annotation,
    PickledTracks,
    parse_annotation,
    read_ball_text,
    read_track_text,
)
from gar.datasets.volleyball_labels import ACTIONS, LABELS
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks
from gar.video.images import image_size, resize_image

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
SPLIT_OF_VIDEO = {video: split for split, videos in OFFICIAL_SPLIT.items() for video in videos}

FULL_HD_VIDEOS = (2, 37, 38, 39, 40, 41, 44, 45)  # the others are 1280 by 720
FPS = 25.0

TRACK_FOLDER = "volleyball_tracking_annotation"
BALL_FOLDER = "volleyball_ball_annotation"
TRACK_PICKLE = "tracks_normalized.pkl"


def is_volleyball(root: Path) -> bool:
    return any((folder / "annotations.txt").is_file() for folder in numbered_videos(root))


def read_volleyball(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read a clip for each annotated key frame. Faults are added to the errors and the notes."""
    reader = _Reader(root, data, actors)
    for folder in numbered_videos(root):
        with reader.dataset.collecting_errors():
            reader.add_video(folder)
    return reader.dataset


READER = DatasetReader(recognises=is_volleyball, read=read_volleyball)


class _Reader:
    """Fills ``dataset``, one video at a time."""

    def __init__(self, root: Path, data: DataSettings, actors: ActorSettings) -> None:
        self.root = root
        self.data = data
        self.actors = actors
        self.dataset = Dataset(
            root, labels=list(LABELS), sport=SPORTS["volleyball"], label_set=data.labels
        )
        takes_annotated = data.tracks is not None or data.boxes != "detected"
        self.wants_boxes = data.features is None and takes_annotated

        # The tracks are those that data.tracks names, or else the dataset's own.
        self.track_folder: Path | None = None
        self.pickled: PickledTracks | None = None
        if self.wants_boxes and data.tracks is not None:
            given = root / Path(data.tracks).expanduser()
            if not given.exists():
                fix = f"Give a pickle like {TRACK_PICKLE}, or a folder like {TRACK_FOLDER}."
                raise bad_input(given, "no such tracks", fix)
            if given.is_dir():
                self.track_folder = given
            else:
                self.pickled = PickledTracks(given)
        elif self.wants_boxes and data.boxes != "key":
            self.track_folder = root / TRACK_FOLDER
            places = (root / TRACK_PICKLE, root / "videos" / TRACK_PICKLE)
            self.pickled = next((PickledTracks(path) for path in places if path.exists()), None)

    def add_video(self, folder: Path) -> None:
        dataset = self.dataset
        annotations = self._read_annotations(folder)
        clips = [self._clip_with_frames(folder, annotation) for annotation in annotations]
        dataset.note_missing_frames(folder, clips)

        size = _image_size(int(folder.name), clips)
        width, height = size
        for clip, annotation in zip(clips, annotations, strict=True):
            clip.aspect = width / height
            key_boxes = np.reshape(annotation.boxes, (-1, 4)) / [width, height, width, height]
            dataset.note_outside(folder / "annotations.txt", clip.name, key_boxes)
            with dataset.collecting_errors():
                self._add_ball(clip, annotation.key, size)
            if self.wants_boxes:
                annotated = Tracks.on_key_frame(key_boxes, self.actors.frames)
                annotated.actions[:] = annotation.actions
                with dataset.collecting_errors():
                    self._add_tracks(clip, annotation.key, size, annotated)
        dataset.clips += clips

        empty = sum(clip.tracks is not None and not clip.tracks.visible.any() for clip in clips)
        if empty:
            fault = f"the tracks of {empty} of {len(clips)} clips have nobody in them"
            dataset.notes.append(f"{folder}: {fault}")

    def _read_annotations(self, folder: Path) -> list[Annotation]:
        """One annotation for each key frame, in the frames' order. A faulty line is left out."""
        path = folder / "annotations.txt"
        if self.data.labels == "corrected":
            path = self.root / "reannotations" / folder.name / "annotations_corrected.txt"
            if not path.exists():
                fix = "Add them, or pass --labels original (labels='original' in Python)."
                raise bad_input(path, "the corrected labels are not here", fix)

        by_key: dict[int, Annotation] = {}
        for row in data_rows(path, spaced=True):
            with self.dataset.collecting_errors():
                annotation = parse_annotation(row)
                first = by_key.setdefault(annotation.key, annotation)
                if annotation.label != first.label or annotation.boxes != first.boxes:
                    cause = f"key frame {annotation.key} is annotated twice, differently"
                    raise row.error(cause, "Delete one of the lines.")
        return [by_key[key] for key in sorted(by_key)]

    def _clip_with_frames(self, folder: Path, annotation: Annotation) -> Clip:
        video = int(folder.name)
        key = annotation.key
        clip = Clip(f"{video}/{key}", str(video), key / FPS, annotation.label)
        clip.split = SPLIT_OF_VIDEO.get(video)
        images = numbered_images(folder / str(key))
        clip.footage = frame_files(folder / str(key), images, key + self.actors.offsets)
        if self.actors.ball is not None and self.data.tracks_ball:
            offsets = np.round(self.actors.ball.offset_seconds * FPS).astype(int)
            clip.ball_footage = frame_files(folder / str(key), images, key + offsets)
        return clip

    def _add_ball(self, clip: Clip, key: int, size: tuple[int, int]) -> None:
        """Give the clip its annotated ball, if the config asks for it and there is a file of it."""
        if self.actors.ball is None or not self.data.ball or self.data.tracks_ball:
            return
        source = self.root / BALL_FOLDER / clip.video / f"{key}.txt"
        if not source.exists():
            return
        clip.ball = read_ball_text(source, self.actors.ball.offset_seconds * FPS, size)
        outside = np.count_nonzero(((clip.ball < 0) | (clip.ball > 1)).any(-1))
        if outside:
            fault = f"has its ball outside the picture in {outside} frame(s)"
            self.dataset.notes.append(f"{source}: clip {clip.name} {fault}")

    def _add_tracks(self, clip: Clip, key: int, size: tuple[int, int], annotated: Tracks) -> None:
        """Give the clip its track file's boxes, or the pickle's, or else the ``annotated`` ones.

        Those never stand in for tracks that show nobody, which would hide a detector's failures.
        """
        frames = key + self.actors.offsets
        source = self.track_folder and self.track_folder / clip.video / str(key) / f"{key}.txt"
        absent = 0
        if source and source.exists():
            clip.track_source = "track_files"
            clip.tracks, absent = read_track_text(source, frames, size)
        elif self.pickled is not None:
            source = self.pickled.path
            clip.track_source = "pickle"
            tracks, absent = self.pickled.read(int(clip.video), key, frames)
            self.pickled.assign_actions(tracks, annotated, clip.name)
            clip.tracks = tracks
        elif self.data.tracks is not None:
            clip.track_source = "track_files"
            clip.tracks = Tracks.empty(len(frames), 0)
        else:
            clip.tracks = annotated
            clip.key_frame_only = True

        if absent:
            shortfall = f"{absent} of {len(frames)} frames"
            fault = f"the tracks of clip {clip.name} are shorter than the window by {shortfall}"
            self.dataset.notes.append(f"{source}: {fault}")


def _image_size(video: int, clips: list[Clip]) -> tuple[int, int]:
    """A video's width and height: those of a frame that can be read, or else the published ones."""
    for clip in clips:
        if isinstance(clip.footage, FrameFiles):
            with suppress(GarError):
                return image_size(next(path for path in clip.footage.paths if path is not None))
    return (1920, 1080) if video in FULL_HD_VIDEOS else (1280, 720)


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
        >>> from gar.datasets.simulation import write_dataset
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
        for name, value in {"frames": frames, "stride": stride, "actors": actors}.items():
            if not _is_count(value):
                fix = "Give a whole number above 0."
                raise bad_input(f"{name}={value!r}", "this is no count", fix)
        if labels not in ("original", "corrected"):
            fix = suggest(labels, ("original", "corrected"))
            raise bad_input(f"labels={labels}", "there are no such annotations", fix)
        if image_size is not None:
            is_pair = isinstance(image_size, tuple | list) and len(image_size) == 2
            if not is_pair or not all(map(_is_count, image_size)):
                fix = "Give (height, width) in pixels, such as (720, 1280)."
                raise bad_input(f"{image_size=}", "this is not the size of an image", fix)
        window: dict[str, Any] = {"frames": frames, "stride": stride, "count": actors}
        if ball:
            window["ball"] = {"frames": BALL_FRAMES}
        settings = validate(ActorSettings, window, type(self).__name__)

        root = as_path(root, "root").expanduser()
        if not root.is_dir() or not is_volleyball(root):
            fix = "Give the folder that holds videos/1/annotations.txt."
            raise bad_input(root, "this is not the Volleyball dataset's folder", fix)
        dataset = open_dataset(root, DataSettings(labels=labels), settings)
        dataset.check()
        clips = [clip for clip in dataset.clips if in_split(clip, split)]
        if videos is not None:
            clips = _of_videos(videos, dataset.clips, split)
        if not clips:
            raise bad_input(root, f"it has no {split} clips", "Choose another split.")
        for clip in clips:
            if image_size is not None and clip.footage is None:
                fix = "Download them, or leave image_size out to get the boxes alone."
                raise bad_input(root, f"the frames of clip {clip.name} are missing", fix)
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
