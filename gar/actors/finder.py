"""From frames to tracked people: detect a few times a second, and carry the boxes in between."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gar.actors.court import Court
from gar.actors.detector import Detector
from gar.actors.motion import carry, grey
from gar.actors.players import PlayerFilter, load_filter
from gar.actors.settings import DetectorSettings
from gar.actors.tracker import Sighting, advance
from gar.actors.tracks import Tracks
from gar.actors.trajectories import Trajectories, keep_players
from gar.core.files import entries, fingerprint
from gar.core.tensors import digest
from gar.video.source import Frame, nearest

WHOLE_PICTURE = (0.0, 1.0)
FULL_LOOK_SECONDS = 2.0
FEWEST_FOR_BAND = 6
LONGEST_CARRY = 0.11  # seconds; flow loses players over longer steps
HOPELESS = -5.0  # log-odds of playing below which a person is not worth tracking


def _band(last: Sighting) -> tuple[float, float]:
    """The heights between which players will be found next: where they are, with room to jump and to run."""
    players = last.boxes[last.playing > 0]
    if len(players) < FEWEST_FOR_BAND:
        return WHOLE_PICTURE
    room = 0.5 * float(np.median(players[:, 3] - players[:, 1]))
    return max(0.0, float(players[:, 1].min()) - room), min(1.0, float(players[:, 3].max()) + room)


def _grid(rate: float, first: int) -> Iterator[float]:
    while True:
        yield first / rate
        first += 1


class ActorFinder:
    """Detects, judges and tracks people. The networks load on first use."""

    def __init__(
        self, settings: DetectorSettings, device: torch.device, dtype: torch.dtype, court: Court | None = None
    ) -> None:
        self.settings, self.device, self.dtype, self.court = settings, device, dtype, court

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.settings, self.device, self.dtype)

    @cached_property
    def filter(self) -> PlayerFilter | None:
        return load_filter() if self.settings.players == "volleyball" else None

    @cached_property
    def identity(self) -> list[Any]:
        """Everything that decides who is found."""
        local = Path(self.settings.name)
        files = [fingerprint(path) for path in entries(local)] if local.is_dir() else []
        judge = self.filter and digest(self.filter.state_dict())
        return [self.settings.model_dump(), files, judge, str(self.dtype), self.court and self.court.corners]

    def _sight(self, last: Sighting, frame: Frame) -> Sighting:
        refresh = frame.time // FULL_LOOK_SECONDS != last.time // FULL_LOOK_SECONDS
        people = self.detector(frame.image, WHOLE_PICTURE if refresh or self.filter is None else _band(last))
        sure = people.scores * 10 - 5  # positive for anyone more likely than not to be a person
        playing, view = self.filter.judge(frame.image, people) if self.filter else (sure, last.view)
        height, width = frame.image.shape[:2]
        if self.court is not None:
            playing = np.where(self.court.holds(people.boxes, width, height), sure, -np.inf)
        kept = playing > HOPELESS
        return replace(advance(last, frame.time, people.boxes[kept], playing[kept], width / height), view=view)

    def follow(self, frames: Iterable[tuple[Frame, bool]], last: Sighting | None = None) -> Iterator[Sighting]:
        """Sight the people in each frame marked true, and carry their boxes through the others.

        A cut ends all tracks.
        """
        before = None
        for frame, detect in frames:
            last = last or Sighting(frame.time - 1)
            after = grey(frame.image)
            if before is not None:
                motion = carry(before, after, last.boxes)
                last = replace(last, boxes=motion.boxes)
                if motion.cut:
                    last = Sighting(last.time, shot=last.shot + 1, next_id=last.next_id)
            before = after
            if detect and frame.time > last.time:
                last = self._sight(last, frame)
                yield last

    def in_video(self, frames: Iterable[Frame], last: Sighting | None = None) -> Iterator[Sighting]:
        """Sightings at fixed times, whatever the frame rate.

        To resume, give ``last`` and the frames from its time on.
        """
        between = int(np.ceil(1 / self.settings.rate / LONGEST_CARRY))
        rate = self.settings.rate * between
        times = _grid(rate, round(last.time * self.settings.rate) * between if last else 0)
        marked = ((frame, round(time * rate) % between == 0) for time, frame in nearest(frames, times, 0.25 / rate))
        return self.follow(marked, last)

    def in_clip(self, images: Sequence[np.ndarray | None], offsets: Sequence[float], count: int) -> Tracks:
        """The tracks of a clip whose steps are ``offsets`` seconds from its key frame.

        A step with no picture is missing.
        """
        steps = [step for step, image in enumerate(images) if image is not None]
        spacing = offsets[1] - offsets[0] if len(offsets) > 1 else 1.0
        every = max(1, round(1 / self.settings.rate / spacing))
        detected = {steps[0], steps[-1], *(step for step in steps if (step - len(images) // 2) % every == 0)}
        frames = ((Frame(offsets[step], partial(np.asarray, images[step])), step in detected) for step in steps)
        sightings = keep_players(list(self.follow(frames)), count)
        tracks = Trajectories(sightings, margin=1e-6).window(offsets, count)[0]
        tracks.visible[[image is None for image in images]] = False
        return tracks


def track_outward(key_frame: Tracks, images: Sequence[np.ndarray | None]) -> Tracks:
    """Follow the key frame's boxes to both ends of a clip. An actor is missing wherever the flow cannot follow."""
    tracks = Tracks(key_frame.boxes.copy(), key_frame.visible.copy(), key_frame.actions)
    key = len(images) // 2
    pictures = {step: grey(image) for step, image in enumerate(images) if image is not None}
    for steps in (range(key + 1, len(images)), range(key - 1, -1, -1)) if key in pictures else ():
        last = key
        for step in filter(pictures.__contains__, steps):
            motion = carry(pictures[last], pictures[step], tracks.boxes[last])
            if motion.cut:
                break
            tracks.boxes[step], tracks.visible[step] = motion.boxes, motion.followed & tracks.visible[key]
            last = step
    return tracks
