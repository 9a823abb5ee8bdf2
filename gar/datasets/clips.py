"""What every dataset is read into: clips, where their frames are, and what was found amiss."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.errors import GarError, bad_input
from gar.core.files import fingerprint, list_folder
from gar.core.progress import notice
from gar.core.sport import GENERIC, Sport
from gar.datasets.settings import SPLITS, DataSettings
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks
from gar.video.frames import Reader
from gar.video.images import list_images, read_image
from gar.video.read import fingerprints, open_source

UNKNOWN_TIME = float("nan")

SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}

# A simulator leaves this file in the dataset's folder, so that results are marked as simulated.
SIMULATED_MARKER = "SIMULATED.txt"


@dataclass(slots=True)
class Clip:
    """One labelled moment of a recording, with whatever the dataset has of it."""

    name: str
    video: str  # a video is never in two splits
    time: float  # seconds into the video
    label: str
    split: str | None = None
    footage: "Footage | None" = None
    tracks: Tracks | None = None  # annotated boxes; without them, the actors have to be detected
    key_frame_only: bool = False  # whether the tracks have boxes on the key frame alone
    aspect: float = 16 / 9  # the image's width over its height
    features: np.ndarray | None = None  # ready-made, [T, N, D], NaN where unknown
    ball: np.ndarray | None = None  # its centre [K, 2] in fractions of the image, NaN where unseen
    track_source: str | None = None  # the kind of file that held the tracks, such as "pickle"
    ball_footage: "Footage | None" = None  # the frames in which gar's tracker is to find the ball
    line: int | None = None  # in a table of labels
    content: str | None = None  # a hash of its video or features; published clips need none

    @property
    def shows_ball(self) -> bool:
        return self.ball is not None and bool(np.isfinite(self.ball).any())

    def lacks_input(self, for_backbone: bool) -> bool:
        """Whether it has no frames, although a backbone or the detector would need them."""
        needs_frames = self.features is None and (for_backbone or self.tracks is None)
        return needs_frames and self.footage is None


@dataclass
class Reading:
    """How a dataset was understood, so that nothing is guessed or left out in silence."""

    layout: str = ""
    columns: list[str] = field(default_factory=list)  # those used, or the arrays of an .npz
    time_unit: str | None = None
    encoding: str | None = None
    skipped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # doubtful guesses, options without effect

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


@dataclass
class Dataset:
    """The clips of every split, and what was found wrong with them."""

    path: Path
    clips: list[Clip] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # in the order of a model's outputs
    mirror: list[tuple[str, str]] = field(default_factory=list)  # labels that swap in a flip
    errors: list[str] = field(default_factory=list)  # faults that stop training
    notes: list[str] = field(default_factory=list)  # faults that do not
    sport: Sport = GENERIC
    reading: Reading = field(default_factory=Reading)
    label_set: str = "unknown"  # "original" or "corrected" for a published dataset
    has_own_split: bool = True  # false if gar made the split, and not the files or the config
    arrays: dict[str, list[int]] = field(default_factory=dict)  # a clip's shape in a user's own

    @property
    def is_arrays(self) -> bool:
        """Whether the clips' own shapes decide a model's steps and slots."""
        return bool(self.arrays)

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
        """Note any of a clip's ``boxes [N, 4]``, in 0..1, that cross the image's edge."""
        rounding = 1e-6
        count = np.count_nonzero(((boxes < -rounding) | (boxes > 1 + rounding)).any(-1))
        if count:
            fault = f"has {count} box(es) partly or wholly outside the picture"
            self.notes.append(f"{source}: clip {clip} {fault}")

    def note_missing_frames(self, folder: Path, clips: Sequence[Clip]) -> None:
        """Note each of a video's clips that lacks some frames. Those with none share one note."""
        for clip in clips:
            kinds = {"frames": clip.footage, "frames for following the ball": clip.ball_footage}
            for frames, footage in kinds.items():
                if isinstance(footage, FrameFiles) and footage.missing:
                    fault = f"is missing {footage.missing} of its {len(footage.names)} {frames}"
                    self.notes.append(f"{footage.folder}: clip {clip.name} {fault}")
        without_frames = sum(clip.footage is None for clip in clips)
        if without_frames:
            fault = f"{without_frames} of {len(clips)} clips are missing all their frames"
            self.notes.append(f"{folder}: {fault}")


@dataclass(frozen=True, slots=True)
class FrameFiles:
    """A clip's steps as image files in one folder. A step whose file is not there has None."""

    folder: Path
    names: tuple[str | None, ...]

    @property
    def paths(self) -> list[Path | None]:
        return [None if name is None else self.folder / name for name in self.names]

    @property
    def missing(self) -> int:
        return self.names.count(None)

    def read(self) -> list[np.ndarray | None]:
        return [None if path is None else read_image(path) for path in self.paths]

    def read_steps(self, steps: Sequence[int]) -> list[np.ndarray | None]:
        return FrameFiles(self.folder, tuple(self.names[step] for step in steps)).read()

    def identity(self) -> Any:
        return [None if path is None else fingerprint(path) for path in self.paths]


@dataclass(frozen=True, slots=True)
class VideoSteps:
    """A clip's steps as moments of a video, which only the worker that reads them opens."""

    path: Path  # a video, or a folder of its frames
    time: float | None  # of the key frame in seconds, or None for the middle of the video
    offsets: tuple[float, ...]  # seconds from the key frame to each step
    fps: float  # the rate of a folder of frames, which states none of its own
    reader: Reader

    def read(self) -> list[np.ndarray | None]:
        source = open_source(self.path, self.reader, self.fps)
        key_time = self.time
        if key_time is None:
            info = source.info()
            key_time = (info.frames // 2) / info.fps

        frames = source.frames_at([key_time + offset for offset in self.offsets])
        if frames[len(frames) // 2] is None:
            raise bad_input(self.path, f"it has no frame at {key_time:.2f} s", "Correct the time.")
        return [None if frame is None else frame.image for frame in frames]

    def read_steps(self, steps: Sequence[int]) -> list[np.ndarray | None]:
        images = self.read()  # a video has to be decoded through the other steps anyway
        return [images[step] for step in steps]

    def identity(self) -> Any:
        return [fingerprints(self.path, self.fps), self.time, self.offsets, self.fps, self.reader]


Footage = FrameFiles | VideoSteps
"""``read`` gives each step's RGB image ``[H, W, 3]`` or None. ``identity`` keys the cache."""


def video_steps(
    video: Path, time: float | None, data: DataSettings, actors: ActorSettings
) -> VideoSteps:
    """The steps of the clip at ``time`` seconds, or at the video's middle if that is None."""
    seconds = actors.offsets / actors.fps
    return VideoSteps(video, time, tuple(seconds.tolist()), actors.fps, data.reader)


def numbered_videos(root: Path) -> list[Path]:
    """The numbered folders in ``root/videos``, or else in ``root`` itself."""
    base = root / "videos" if (root / "videos").is_dir() else root
    return [path for path in list_folder(base) if path.name.isdecimal() and path.is_dir()]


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
    """The frames with these ``numbers [T]``, or None if not one of them is ``available``."""
    names = tuple(available.get(number) for number in numbers.tolist())
    return FrameFiles(folder, names) if any(names) else None


def examples(names: Sequence[object], most: int = 3) -> str:
    """The first few names, and a count of the rest."""
    text = ", ".join(str(name) for name in names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


def is_simulated(path: Path) -> bool:
    return (path / SIMULATED_MARKER).exists()
