"""Make labelled test videos out of real footage: a match with breaks, and variants of any video.

    python tools/assemble_match.py match DATA out/match.mp4 --seconds 100
    python tools/assemble_match.py variant out/match.mp4 out/match.csv out/mirrored.mp4 --mirror

DATA holds ``footage/``, with its videos and ``events.csv``, and the stills ``players/club/``.
Each video is written with a table ``video,time,label`` of its events, under the same name. A match
also gets ``<name>.rallies.json``, and so does a variant of a match.
"""

import csv
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, cycle
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from gar.video.frames import EPSILON, Frame, nearest
from gar.video.images import list_images, read_image, resize_image
from gar.video.read import open_source
from gar.video.write import write_video

TimedImage = tuple[float, np.ndarray]
Shot = tuple[float, Iterable[TimedImage]]
"""A length in seconds, and images whose times count from the shot's start."""

HEIGHT = 720
WIDTH = 1280
FPS = 25.0
"""The match's nominal rate. Real footage keeps its own frames' times, so no flight is distorted."""

RALLY_VIDEOS = ("side_rally.mp4", "side_club.mp4", "side_broadcast.mp4")
SHARE_IN_PLAY = 0.25
PAN_SECONDS = 4.0
PAN_ZOOM = 1.1  # the still is this much larger than the picture, which leaves room to pan

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)


@dataclass
class Truth:
    """What happens in a video: events as ``(time, label)``, and rallies as ``(start, end)``."""

    events: list[tuple[float, str]] = field(default_factory=list)
    rallies: list[tuple[float, float]] = field(default_factory=list)

    @classmethod
    def read(cls, video: Path, table: Path) -> "Truth":
        truth = cls()
        with table.open(newline="", encoding="utf-8") as lines:
            for row in csv.DictReader(lines):
                if row["video"] == video.name:
                    truth.events.append((float(row["time"]), row["label"]))
        if rallies_path(video).exists():
            rallies = json.loads(rallies_path(video).read_text())
            truth.rallies = [(rally["start"], rally["end"]) for rally in rallies]
        return truth

    def write(self, video: Path) -> None:
        with video.with_suffix(".csv").open("w", newline="", encoding="utf-8") as lines:
            table = csv.writer(lines, lineterminator="\n")
            table.writerow(["video", "time", "label"])
            table.writerows([video.name, f"{time:.2f}", label] for time, label in self.events)
        if self.rallies:
            spans = np.round(self.rallies, 2).tolist()
            rallies = [{"start": start, "end": end} for start, end in spans]
            rallies_path(video).write_text(json.dumps(rallies, indent=2))

    def shifted(self, seconds: float) -> "Truth":
        """The same, ``seconds`` later. What then falls before the video's start is left out."""
        events = [(time + seconds, label) for time, label in self.events if time >= -seconds]
        spans = [(start + seconds, end + seconds) for start, end in self.rallies]
        return Truth(events, [(max(start, 0.0), end) for start, end in spans if end > 0])

    def mirrored(self) -> "Truth":
        events = [(time, mirrored_label(label)) for time, label in self.events]
        return Truth(events, self.rallies)


def rallies_path(video: Path) -> Path:
    return video.with_suffix(".rallies.json")


def mirrored_label(label: str) -> str:
    """Swap left and right. A mirror leaves near and far as they are."""
    side, separator, skill = label.partition("_")
    return {"left": "right", "right": "left"}.get(side, side) + separator + skill


def played(video: Path, start: float = 0.0) -> Iterator[TimedImage]:
    for frame in open_source(video).frames(start):
        yield max(frame.time - start, 0.0), frame.image


def back_and_forth(video: Path, start: float) -> Iterator[TimedImage]:
    """Play the end of ``video`` backwards and then forwards, for ever."""
    fps = open_source(video).fps
    images = [image for _, image in played(video, start)]
    there_and_back = images[::-1] + images[1:-1]
    for index, image in enumerate(cycle(there_and_back)):
        yield index / fps, image


def panned(still: Path) -> Iterator[TimedImage]:
    """Pan across a still from left to right, in ``PAN_SECONDS``."""
    width = round(WIDTH * PAN_ZOOM)
    height = round(HEIGHT * PAN_ZOOM)
    enlarged = resize_image(read_image(still), height, width)
    for index in count():
        time = index / FPS
        centre_x = WIDTH / 2 + (width - WIDTH) * time / PAN_SECONDS
        yield time, cv2.getRectSubPix(enlarged, (WIDTH, HEIGHT), (centre_x, height / 2))


def shots_without_play(data: Path) -> Iterator[Shot]:
    """Yield shots that show people but no ball in play, for ever."""
    stills = cycle(list_images(data / "players" / "club")[::10])  # neighbours look alike
    while True:
        # From 1.8 s on, the ball of this video is dead and out of the picture.
        yield 7.0, back_and_forth(data / "footage" / "side_club.mp4", start=1.8)
        yield PAN_SECONDS, panned(next(stills))
        yield 4.0, played(data / "footage" / "not_volleyball.mp4")
        yield PAN_SECONDS, panned(next(stills))


def cut_to(seconds: float, shots: Iterator[Shot]) -> Iterator[Shot]:
    """Take shots until they fill ``seconds``, and shorten the last one to fit."""
    while seconds > EPSILON:
        length, images = next(shots)
        yield min(length, seconds), images
        seconds -= length


def choose_rallies(footage: Path, seconds: float) -> list[tuple[Path, float]]:
    """Return videos and their lengths, taken in turn, whose sum is nearest to ``seconds``.

    There is always at least one.
    """
    videos = [footage / name for name in RALLY_VIDEOS]
    lengths = {video: open_source(video).info().duration for video in videos}
    chosen: list[tuple[Path, float]] = []
    for video in cycle(videos):
        if chosen and seconds < lengths[video] / 2:
            break
        chosen.append((video, lengths[video]))
        seconds -= lengths[video]
    return chosen


def plan_match(data: Path, seconds: float) -> tuple[list[Shot], Truth]:
    """Put equal breaks before, between and after the rallies."""
    rallies = choose_rallies(data / "footage", seconds * SHARE_IN_PLAY)
    in_play = sum(length for _, length in rallies)
    break_seconds = max(seconds - in_play, 0.0) / (len(rallies) + 1)
    fillers = shots_without_play(data)

    shots = list(cut_to(break_seconds, fillers))
    truth = Truth()
    start = break_seconds
    for video, length in rallies:
        own_truth = Truth.read(video, data / "footage" / "events.csv")
        truth.events += own_truth.shifted(start).events
        truth.rallies.append((start, start + length))
        shots.append((length, played(video)))
        shots.extend(cut_to(break_seconds, fillers))
        start += length + break_seconds
    return shots, truth


def joined(shots: list[Shot]) -> Iterator[TimedImage]:
    """Play the shots one after another. The list is emptied, so that their images are freed."""
    start = 0.0
    while shots:
        length, images = shots.pop(0)
        for time, image in images:
            if time > length - 0.5 / FPS:
                break
            yield start + time, resize_image(image, HEIGHT, WIDTH)
        start += length


def resampled(frames: Iterable[Frame], start: float, fps: float) -> Iterator[TimedImage]:
    """Drop or repeat frames, so that there are ``fps`` a second from ``start`` on."""
    times = (start + index / fps for index in count())
    for time, frame in nearest(frames, times, margin=0.5 / fps):
        yield time - start, frame.image


def altered(image: np.ndarray, mirror: bool, bars: bool, height: int | None) -> np.ndarray:
    if mirror:
        image = cv2.flip(image, 1)
    if bars:  # each takes an eighth of the width or the height, and the picture shrinks
        rows, columns = (round(side / 8) for side in image.shape[:2])
        picture = resize_image(image, image.shape[0] - 2 * rows, image.shape[1] - 2 * columns)
        image = cv2.copyMakeBorder(picture, rows, rows, columns, columns, cv2.BORDER_CONSTANT)
    if height:
        aspect = image.shape[1] / image.shape[0]
        image = resize_image(image, height, round(height * aspect))
    return image


@app.command()
def match(
    data: Path,
    out: Path,
    seconds: Annotated[float, typer.Option(min=1, help="The length of the match.")] = 100.0,
) -> None:
    """Join real side-view rallies with breaks, so that about a quarter is in play."""
    shots, truth = plan_match(data, seconds)
    write_video(out, joined(shots), FPS)
    truth.write(out)


@app.command()
def variant(
    video: Path,
    table: Path,
    out: Path,
    mirror: Annotated[bool, typer.Option(help="Swap left and right.")] = False,
    bars: Annotated[bool, typer.Option(help="Put black bars round the picture.")] = False,
    start: Annotated[float, typer.Option(min=0, help="Seconds to cut from the start.")] = 0.0,
    fps: Annotated[float | None, typer.Option(min=1, help="Another frame rate.")] = None,
    height: Annotated[int | None, typer.Option(min=2, help="Another height.")] = None,
) -> None:
    """Encode a video again, changed as the options say, with its events from TABLE to match."""
    truth = Truth.read(video, table).shifted(-start)
    source = open_source(video)
    images = resampled(source.frames(), start, fps) if fps else played(video, start)
    changed = ((time, altered(image, mirror, bars, height)) for time, image in images)
    write_video(out, changed, fps or source.fps)
    if mirror:
        truth = truth.mirrored()
    truth.write(out)


if __name__ == "__main__":
    app()
