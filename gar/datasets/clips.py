"""What every dataset is read into."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gar.core.errors import GarError
from gar.core.progress import notice
from gar.datasets.footage import FrameFiles, VideoSteps
from gar.datasets.reading import Reading
from gar.datasets.settings import SPLITS
from gar.sport import GENERIC, Sport
from gar.tracking.tracks import Tracks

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

    Example:
        >>> clip = Clip("final@75.500", video="final", time=75.5, label="goal", split="test")
        >>> clip.tracks is None
        True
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

    Example:
        >>> dataset = Dataset(Path("clips"), [Clip("goal/1.mp4", "1", 0.0, "goal", "train")])
        >>> dataset.counts()
        {'train': 1, 'val': 0, 'test': 0}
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
