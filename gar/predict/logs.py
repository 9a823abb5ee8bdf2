"""What tracking has found in a video, and the log from which it carries on after an interruption.

The log is a cache in a results folder's hidden folder, with one step of tracking on each line. It
is named after all that decides its content, so other work never erases it.
"""

import json
from array import array
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gar.core.files import cannot_write
from gar.core.hashing import hash_of
from gar.core.outputs import PRIVATE_FOLDER
from gar.perception.passages import Passage
from gar.perception.tracks import TrackerState

VERSION = 4
"""It must rise whenever the format changes, or tracking gives other results."""


@dataclass
class VideoTracks:
    """What was found in a video as far as tracking has come, or in one step of that.

    Attributes:
        states: The people after each detection.
        times: The time of every frame.
        passages: The parts in which a ball flies, if the ball is followed.
        shot: The number of cuts that the search for the ball has passed.
        warnings: The faults that were met in the video or in the track file.
        complete: Whether the end of the video was reached.
    """

    states: list[TrackerState] = field(default_factory=list)
    times: array = field(default_factory=partial(array, "d"))
    passages: list[Passage] = field(default_factory=list)
    shot: int = 0
    warnings: list[str] = field(default_factory=list)
    complete: bool = False

    @property
    def last_time(self) -> float:
        """The time of the last frame so far, or 0 if there is none."""
        return self.times[-1] if self.times else 0.0

    def add(self, step: "VideoTracks") -> None:
        self.states.extend(step.states)
        self.times.extend(step.times)
        self.passages.extend(step.passages)
        self.shot = step.shot
        self.warnings.extend(step.warnings)
        self.complete = step.complete

    def to_json(self) -> dict[str, Any]:
        states = [state.to_json() for state in self.states]
        passages = [passage.to_json() for passage in self.passages]
        return vars(self) | {"states": states, "times": self.times.tolist(), "passages": passages}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "VideoTracks":
        states = [TrackerState.from_json(state) for state in stored["states"]]
        passages = [Passage.from_json(passage) for passage in stored["passages"]]
        times = array("d", stored["times"])
        return cls(states, times, passages, stored["shot"], stored["warnings"], stored["complete"])


class TrackLog:
    """The log of the work that ``identity`` describes. ``append`` follows what ``read`` found."""

    def __init__(self, folder: Path, identity: object) -> None:
        self.path = folder / PRIVATE_FOLDER / f"{hash_of(VERSION, identity)}.jsonl"
        self._good_bytes = 0

    def read(self) -> VideoTracks:
        """Return the sum of the steps before the first damaged line."""
        tracks = VideoTracks()
        self._good_bytes = 0
        missing_or_damaged = suppress(OSError, ValueError, KeyError, TypeError)
        with missing_or_damaged, self.path.open("rb") as file:
            for line in file:
                if not line.endswith(b"\n"):
                    break  # a kill can tear the last line
                tracks.add(VideoTracks.from_json(json.loads(line)))
                self._good_bytes += len(line)
        return tracks

    def start_again(self) -> None:
        """Make the next step the first."""
        self._good_bytes = 0

    def append(self, step: VideoTracks) -> None:
        """Write a step at once, so that a kill does not lose it."""
        line = json.dumps(step.to_json()).encode() + b"\n"
        try:
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                file.truncate(self._good_bytes)
                file.write(line)
        except OSError as error:
            raise cannot_write(self.path, error) from error
        self._good_bytes += len(line)
