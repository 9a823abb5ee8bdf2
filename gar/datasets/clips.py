"""What every dataset is read into."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.errors import GarError, bad_input
from gar.core.files import fingerprint
from gar.core.progress import notice
from gar.core.sport import GENERIC, Sport
from gar.datasets.settings import SPLITS, DataSettings
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks
from gar.video.frames import Reader
from gar.video.images import list_images, read_image
from gar.video.read import fingerprints, open_source

# Where a clip's frames are: in image files, or in a video.
#
# Both kinds of footage have ``read``, which gives an RGB image ``[H, W, 3]`` for each step and None
# for a step that has no frame, and ``identity``, a JSON value that is part of the clip's cache key.


@dataclass(frozen=True, slots=True)
class FrameFiles:
    """A clip's steps as image files.

    Attributes:
        folder: where the files are.
        names: each step's file, or None where it is not there.
    """

    folder: Path
    names: tuple[str | None, ...]

    @property
    def paths(self) -> list[Path | None]:
        return [None if name is None else self.folder / name for name in self.names]

    @property
    def missing(self) -> int:
        """How many steps have no file."""
        return self.names.count(None)

    def read(self) -> list[np.ndarray | None]:
        return [None if path is None else read_image(path) for path in self.paths]

    def read_steps(self, steps: Sequence[int]) -> list[np.ndarray | None]:
        """The images of these steps alone."""
        return replace(self, names=tuple(self.names[step] for step in steps)).read()

    def identity(self) -> Any:
        return [None if path is None else fingerprint(path) for path in self.paths]


@dataclass(frozen=True, slots=True)
class VideoSteps:
    """A clip's steps as moments of a video.

    The video is opened only by ``read``, so inside whichever worker process calls it.

    Attributes:
        path: a video, or a folder of its frames.
        time: the key frame's time in seconds, or None for the middle of the video.
        offsets: each step's distance from the key frame, in seconds.
        fps: the rate of a folder of frames, which states none of its own.
        reader: the library that decodes the video.
    """

    path: Path
    time: float | None
    offsets: tuple[float, ...]
    fps: float
    reader: Reader

    def times_around(self, key_time: float) -> list[float]:
        """Each step's time in the video."""
        return [key_time + offset for offset in self.offsets]

    def read(self) -> list[np.ndarray | None]:
        source = open_source(self.path, self.reader, self.fps)
        key_time = self.time
        if key_time is None:
            info = source.info()
            middle_frame = info.frames // 2
            key_time = middle_frame / info.fps

        frames = source.frames_at(self.times_around(key_time))
        key_frame = frames[len(frames) // 2]
        if key_frame is None:
            raise bad_input(self.path, f"it has no frame at {key_time:.2f} s", "Correct the time.")
        return [None if frame is None else frame.image for frame in frames]

    def read_steps(self, steps: Sequence[int]) -> list[np.ndarray | None]:
        """The images of these steps alone. A video has to be decoded through the others anyway."""
        images = self.read()
        return [images[step] for step in steps]

    def identity(self) -> Any:
        return [fingerprints(self.path, self.fps), self.time, self.offsets, self.fps, self.reader]


def has_gaps(footage: FrameFiles | VideoSteps | None) -> bool:
    """Whether these are image files, of which some are not there."""
    return isinstance(footage, FrameFiles) and footage.missing > 0


def numbered_images(folder: Path, prefix: str = "") -> dict[int, str]:
    """The names of a folder's images by frame number, where a name is ``<prefix><number>.jpg``."""
    if not folder.is_dir():
        return {}
    names = {}
    for path in list_images(folder):
        number = path.stem.lower().removeprefix(prefix)
        if number.isdecimal():
            names[int(number)] = path.name
    return names


def frame_files(folder: Path, available: dict[int, str], numbers: np.ndarray) -> FrameFiles | None:
    """The frames with these ``numbers`` ``[T]``, or None if not one of them is ``available``."""
    names = tuple(available.get(number) for number in numbers.tolist())
    return FrameFiles(folder, names) if any(names) else None


# What the two layouts of a user's own footage, label folders and label tables, have in common.


SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}
"""The split that each name of a folder, or each word in a table, stands for."""


def video_steps(
    video: Path, time: float | None, data: DataSettings, actors: ActorSettings
) -> VideoSteps:
    """The steps of the clip at ``time`` seconds, or at the video's middle if that is None."""
    seconds = actors.offsets / actors.fps
    return VideoSteps(video, time, tuple(seconds.tolist()), actors.fps, data.reader)


# A reader's account of what it read, so that nothing is guessed or left out in silence.


MOST_EXAMPLES = 3
"""A message about many files or lines names this many of them."""


@dataclass
class Reading:
    """How a dataset was understood.

    Attributes:
        layout: the kind of dataset that it was taken for.
        columns: the columns of a table, or the arrays of an ``.npz``, that were used.
        time_unit: the unit of a table's times.
        encoding: the encoding of a table's text.
        skipped: a phrase for each kind of thing that was passed over.
        warnings: a message for each guess that may be wrong, and each option without an effect.
    """

    layout: str = ""
    columns: list[str] = field(default_factory=list)
    time_unit: str | None = None
    encoding: str | None = None
    skipped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def skip(self, what: str, names: Sequence[object]) -> None:
        """Record that the things with these ``names`` were passed over, if there are any."""
        if names:
            self.skipped.append(f"{len(names)} {what}: {examples(names)}")

    def lines(self) -> list[str]:
        """All but the warnings, as text."""
        parts = [self.layout]
        if self.columns:
            parts.append(f"with {', '.join(self.columns)}")
        if self.time_unit:
            parts.append(f"times in {self.time_unit}")
        if self.encoding:
            parts.append(f"text in {self.encoding}")
        skipped = [f"Skipped: {phrase}" for phrase in self.skipped]
        return [f"Read as: {'; '.join(parts)}", *skipped]


def examples(names: Sequence[object]) -> str:
    """The first few names, and a count of the rest."""
    text = ", ".join(str(name) for name in names[:MOST_EXAMPLES])
    if len(names) > MOST_EXAMPLES:
        text += f" and {len(names) - MOST_EXAMPLES} more"
    return text


UNKNOWN_TIME = float("nan")
"""The time of a clip whose place in its video is not known."""

EDGE_TOLERANCE = 1e-6
"""Of the image's size. A box that ends on the edge can pass it by this much through rounding."""


@dataclass(slots=True)
class Clip:
    """One labelled moment.

    Attributes:
        name: what messages and tables of results call the clip.
        video: the recording that it is from. A video is never in two splits.
        time: its place in that recording, in seconds.
        label: its group activity.
        split: ``train``, ``val`` or ``test``, or None if it is in none of them.
        footage: where its frames are, if it has any.
        tracks: its annotated boxes. Without them, its actors have to be detected.
        key_frame_only: whether ``tracks`` has boxes on the key frame alone.
        aspect: the image's width over its height.
        features: ready-made features ``[T, N, D]``, NaN where they are not known.
        ball: the ball's centre ``[K, 2]``, in fractions of the image, at the times of
            ``actors.ball``. It is NaN where the ball is out of sight.
        track_source: the kind of file that ``tracks`` was read from, such as ``pickle``.
        ball_footage: the frames at the ball's times, if gar's tracker is to find it in them.
        line: its line in a table of labels, if it is from one.
        content: a hash of its video or of its features, once ``add_contents`` has run. The clips
            of a published dataset have none, since its own split is fixed.
    """

    name: str
    video: str
    time: float
    label: str
    split: str | None = None
    footage: FrameFiles | VideoSteps | None = None
    tracks: Tracks | None = None
    key_frame_only: bool = False
    aspect: float = 16 / 9
    features: np.ndarray | None = None
    ball: np.ndarray | None = None
    track_source: str | None = None
    ball_footage: FrameFiles | VideoSteps | None = None
    line: int | None = None
    content: str | None = None

    @property
    def shows_ball(self) -> bool:
        """Whether the clip has a ball that is in sight at some time."""
        return self.ball is not None and bool(np.isfinite(self.ball).any())

    def lacks_input(self, for_backbone: bool) -> bool:
        """Whether it has no frames, although a backbone or the detector would need them."""
        needs_frames = self.features is None and (for_backbone or self.tracks is None)
        return needs_frames and self.footage is None


@dataclass
class Dataset:
    """Clips, and what was found wrong with them.

    Attributes:
        path: the file or folder that was read.
        clips: those of every split.
        labels: the classes, in the order of a model's outputs.
        mirror: pairs of labels that swap when an image is flipped.
        errors: faults that stop training.
        notes: faults that do not.
        sport: whose labels and rules apply.
        reading: how the files were understood, and what was passed over.
        label_set: ``original`` or ``corrected`` for a published dataset, and else ``unknown``.
        has_own_split: whether the files or the config give the split, which gar otherwise makes.
    """

    path: Path
    clips: list[Clip] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    mirror: list[tuple[str, str]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sport: Sport = GENERIC
    reading: Reading = field(default_factory=Reading)
    label_set: str = "unknown"
    has_own_split: bool = True

    @property
    def is_published(self) -> bool:
        return self.label_set != "unknown"

    def check(self) -> None:
        """Raise the first of ``errors``, if there are any."""
        if not self.errors:
            return
        message, *others = self.errors
        if others:
            message += f" gar inspect lists {len(others)} more."
        raise GarError(message)

    def counts(self) -> dict[str, int]:
        """The number of clips in each split."""
        counts = Counter(clip.split for clip in self.clips)
        return {split: counts[split] for split in SPLITS}

    def video_count(self) -> int:
        """The number of recordings that the clips are from."""
        return len({clip.video for clip in self.clips})

    def announce(self) -> None:
        """Tell the user what was read, what was passed over, and what may have been misread."""
        summary, *skipped = self.reading.lines()
        notice(f"{summary}; {len(self.clips)} clip(s) of {self.video_count()} video(s)")
        for line in skipped:
            notice(line)
        for warning in self.reading.warnings:
            notice(f"Warning: {warning}")

    @contextmanager
    def collecting_errors(self) -> Iterator[None]:
        """Add a ``GarError`` that ends the block to ``errors``, so that reading can go on."""
        try:
            yield
        except GarError as error:
            self.errors.append(str(error))

    def note_outside(self, source: Path, clip: str, boxes: np.ndarray) -> None:
        """Note any of a clip's ``boxes`` ``[N, 4]``, in 0..1, that cross the image's edge."""
        past_edge = (boxes < -EDGE_TOLERANCE) | (boxes > 1 + EDGE_TOLERANCE)
        count = np.count_nonzero(past_edge.any(-1))
        if count:
            fault = f"has {count} box(es) partly or wholly outside the picture"
            self.notes.append(f"{source}: clip {clip} {fault}")

    def note_missing_frames(self, clip: Clip) -> None:
        """Note a clip that has some of its image files, but not all."""
        kinds = {"frames": clip.footage, "frames for following the ball": clip.ball_footage}
        for frames, footage in kinds.items():
            if isinstance(footage, FrameFiles) and footage.missing:
                fault = f"is missing {footage.missing} of its {len(footage.names)} {frames}"
                self.notes.append(f"{footage.folder}: clip {clip.name} {fault}")


# Telling a simulated dataset from a real one, so that its results can be marked as simulated.


MARKER = "SIMULATED.txt"
"""The file that a simulator leaves in the folder of a dataset that it writes."""


def is_simulated(path: Path) -> bool:
    """Whether the dataset at ``path`` was written by a simulator."""
    return (path / MARKER).exists()
