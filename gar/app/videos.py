"""The videos of a results folder: the page's copy, the annotated video and highlight reels."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gar.app.drawing import annotate_frame
from gar.core.errors import bad_input, suggest
from gar.core.progress import progress
from gar.core.results import Event, Prediction
from gar.core.sport import Sport
from gar.perception.tracks import Trajectories
from gar.video.frames import Source
from gar.video.write import Span, can_be_copied, copy_video, write_video

# How much of the video a highlight shows on each side of its event.
SECONDS_BEFORE = 2.0
SECONDS_AFTER = 1.5


def provide_video(path: Path, source: Source, prediction: Prediction) -> None:
    """Put a video that browsers play at ``path``, with nothing that tells where it was filmed."""
    if can_be_copied(source):
        copy_video(path, source)
    elif prediction.complete:  # After Ctrl-C nobody wants to wait for a conversion.
        render(path, source, None, prediction)


def render(
    path: Path, source: Source, players: Trajectories | None, prediction: Prediction, note: str = ""
) -> None:
    """Write the annotated video, with its sound. Without ``players``, nothing is drawn."""

    def images() -> Iterator[tuple[float, np.ndarray]]:
        with (
            closing(source.frames()) as frames,
            progress(f"Writing {path.name}", prediction.duration) as report,
        ):
            for frame in frames:
                image = frame.image
                if players is not None:
                    people = players.at(frame.time)
                    event = event_at(prediction.events, frame.time)
                    image = annotate_frame(image, people, event, note, prediction.ball, frame.time)
                yield frame.time, image
                report(frame.time)

    write_video(path, images(), source.fps, source)


def event_at(events: Sequence[Event], time: float) -> Event | None:
    """Return the event that is under way at ``time``, if any. The events are in order of time."""
    latest = bisect_right(events, time, key=lambda event: event.start) - 1
    return events[latest] if latest >= 0 and time < events[latest].end else None


class Reel(NamedTuple):
    """A highlight reel of the events that have any of these labels."""

    name: str
    labels: list[str]

    @property
    def file_name(self) -> str:
        safe_name = re.sub(r"\W+", "_", self.name)
        return f"highlights-{safe_name[:50]}.mp4"

    def select(self, events: Sequence[Event]) -> list[Event]:
        return [event for event in events if event.label in self.labels]


def possible_reels(labels: Sequence[str]) -> list[Reel]:
    """Return a reel for each label, and for each word of some labels, such as spike."""
    reels = {label: Reel(label, [label]) for label in labels}
    for word in (word for label in labels for word in label.split("_") if word):
        with_word = [label for label in labels if word in label.split("_")]
        reels.setdefault(word, Reel(word, with_word))
    return list(reels.values())


def choose_reels(names: Sequence[str], labels: Sequence[str], sport: Sport) -> list[Reel]:
    """Return the reels of these names. The view is not known yet, so ``labels`` count in each."""
    if isinstance(names, str):
        names = [names]
    possible = {reel.name: reel for reel in possible_reels(sport.result_labels(labels))}
    spelt = dict.fromkeys(sport.spell(name) for name in names)
    for name in spelt:
        if name not in possible:
            fix = suggest(name, possible)
            raise bad_input(f"--clips {name}", "the model has no such label", fix)
    return [possible[name] for name in spelt]


def write_reels(
    folder: Path, source: Source, reels: Sequence[Reel], prediction: Prediction
) -> None:
    """Write each reel that has any event. Highlights that overlap are joined."""
    for reel in reels:
        spans: list[Span] = []
        for event in reel.select(prediction.events):
            start = max(0.0, event.time - SECONDS_BEFORE)
            if spans and start <= spans[-1][1]:
                start, _ = spans.pop()
            spans.append((start, min(prediction.duration, event.time + SECONDS_AFTER)))
        if spans:
            cut_highlights(folder / reel.file_name, source, spans)


def cut_highlights(path: Path, source: Source, spans: Sequence[Span]) -> None:
    """Write the spans of a video one after another, with their sound and nothing drawn."""

    def images() -> Iterator[tuple[float, np.ndarray]]:
        reel_length = 0.0
        with progress(f"Writing {path.name}", len(spans)) as report:
            for done, (start, end) in enumerate(spans, start=1):
                with closing(source.frames(start)) as frames:
                    for frame in frames:
                        if frame.time >= end:
                            break
                        yield reel_length + max(0.0, frame.time - start), frame.image
                reel_length += end - start
                report(done)

    write_video(path, images(), source.fps, source, spans)
