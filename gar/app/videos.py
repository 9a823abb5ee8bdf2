"""Videos made from a prediction: the annotated video, and highlight reels."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gar.app.drawing import annotate_frame, trail_at
from gar.core.errors import bad_input, suggest
from gar.core.progress import progress
from gar.core.results import Event, Prediction
from gar.core.sport import Sport
from gar.perception.tracks import Trajectories
from gar.video.frames import Source
from gar.video.write import Span, write_video

# Which events each highlight reel holds.


LONGEST_NAME = 50
"""Characters of a reel's name that reach its file's name."""


class Reel(NamedTuple):
    """A highlight reel of the events that have any of these labels."""

    name: str
    labels: list[str]

    @property
    def file_name(self) -> str:
        safe_name = re.sub(r"\W+", "_", self.name)
        return f"highlights-{safe_name[:LONGEST_NAME]}.mp4"

    def select(self, events: Sequence[Event]) -> list[Event]:
        return [event for event in events if event.label in self.labels]


def choose_reels(names: Sequence[str], labels: Sequence[str], sport: Sport) -> list[Reel]:
    """Return a reel for each name, which is a label or one word of some labels, such as spike.

    The reels are chosen before the view is known, so the model's ``labels`` count in every view.
    """
    if isinstance(names, str):
        names = [names]
    spelt_names = dict.fromkeys(sport.spell(name) for name in names)
    possible = sport.result_labels(labels)
    return [Reel(name, _labels_called(name, possible)) for name in spelt_names]


def possible_reels(labels: Sequence[str]) -> list[Reel]:
    """Return every reel that can be asked for."""
    words = [word for label in labels for word in label.split("_") if word]
    return [Reel(name, _labels_called(name, labels)) for name in dict.fromkeys([*labels, *words])]


def _labels_called(name: str, labels: Sequence[str]) -> list[str]:
    if name in labels:
        return [name]
    with_word = [label for label in labels if name in label.split("_")]
    if not with_word:
        words = [word for label in labels for word in label.split("_")]
        known = dict.fromkeys([*labels, *words])
        raise bad_input(f"--clips {name}", "the model has no such label", suggest(name, known))
    return with_word


TimedImage = tuple[float, np.ndarray]

# How much of the video a highlight shows on each side of its event.
SECONDS_BEFORE = 2.0
SECONDS_AFTER = 1.5


def render(
    path: Path, source: Source, tracked: Trajectories | None, prediction: Prediction, note: str = ""
) -> None:
    """Write the annotated video, with every frame at its own time and with the sound.

    Arguments:
        path: The MP4 file to write.
        source: The input of the prediction.
        tracked: The players to draw. Without them nothing is drawn, and the input is converted.
        prediction: The events to name on their frames, and the ball to draw.
        note: Text to add after the legend.
    """

    def images() -> Iterator[TimedImage]:
        with (
            closing(source.frames()) as frames,
            progress(f"Writing {path.name}", prediction.duration) as report,
        ):
            for frame in frames:
                image = frame.image
                if tracked is not None:
                    people = tracked.at(frame.time)
                    event = event_at(prediction.events, frame.time)
                    trail = trail_at(prediction.ball, frame.time) if prediction.ball else None
                    image = annotate_frame(image, people, event, note, trail)
                yield frame.time, image
                report(frame.time)

    write_video(path, images(), source.fps, source)


def event_at(events: Sequence[Event], time: float) -> Event | None:
    """Return the event that is under way at ``time``, if any. The events are in order of time."""
    started = bisect_right(events, time, key=attrgetter("start"))
    if started == 0:
        return None
    latest = events[started - 1]
    return latest if time < latest.end else None


def highlight_spans(events: Sequence[Event], duration: float) -> list[Span]:
    """Return the start and end of a highlight around each event, joining those that overlap."""
    spans: list[Span] = []
    for event in events:
        start = max(0.0, event.time - SECONDS_BEFORE)
        end = min(duration, event.time + SECONDS_AFTER)
        overlaps_previous = bool(spans) and start <= spans[-1][1]
        if overlaps_previous:
            start, _ = spans.pop()
        spans.append((start, end))
    return spans


def cut_highlights(path: Path, source: Source, spans: Sequence[Span]) -> None:
    """Write the spans of a video one after another, with their sound and nothing drawn."""

    def images() -> Iterator[TimedImage]:
        reel_length = 0.0
        with progress(f"Writing {path.name}", len(spans)) as report:
            for done, (start, end) in enumerate(spans, start=1):
                with closing(source.frames(start)) as frames:
                    for frame in frames:
                        if frame.time >= end:
                            break
                        time_in_span = max(0.0, frame.time - start)
                        yield reel_length + time_in_span, frame.image
                reel_length += end - start
                report(done)

    write_video(path, images(), source.fps, source, spans)
