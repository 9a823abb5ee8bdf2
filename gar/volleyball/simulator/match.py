"""Simulated matches, written as a Volleyball dataset or as a video."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from gar.core.errors import bad_input
from gar.core.files import make_folder, write_text
from gar.core.progress import progress
from gar.core.sport import SIDES
from gar.datasets.clips import SIMULATED_MARKER, is_simulated
from gar.datasets.volleyball import BALL_FOLDER, OFFICIAL_SPLIT, TRACK_FOLDER
from gar.datasets.volleyball_files import BALL_REACH
from gar.datasets.volleyball_labels import ACTION_OF
from gar.video.write import write_video
from gar.volleyball.simulator.drawing import Scene
from gar.volleyball.simulator.game import Game

FPS = 25


class Event(NamedTuple):
    """A moment that the Volleyball dataset has a label for."""

    time: float
    team: int
    activity: str  # pass, set, spike or winpoint
    player: int  # who touches the ball, or any one of the winners

    @property
    def label(self) -> str:
        return f"{SIDES[self.team]}_{self.activity}"


def play_rally(game: Game) -> list[Event]:
    """Play one more rally, and return its events."""
    played = len(game.touches)
    game.play(1)
    events = []
    for time, skill, team, player in game.touches[played:]:
        if skill in ACTION_OF:
            events.append(Event(time, team, skill, player))
    cheering = game.points[-1].end + 1.5
    return [*events, Event(cheering, game.server, "winpoint", game.server * game.size)]


def simulate_clips(seed: int, clips: int, pillars: int, ball: bool) -> tuple[Scene, list[Event]]:
    """Return a match and ``clips`` of its events, which take the eight labels in turn."""
    random = np.random.default_rng(seed)
    game = Game(random, size=6, level=0.9)
    scene = Scene(game, random, pillars, ball)
    labels = [f"{side}_{activity}" for side in random.permutation(SIDES) for activity in ACTION_OF]

    events = []
    unused: list[Event] = []
    for label in islice(cycle(labels), clips):
        while True:
            unused = unused or play_rally(game)
            event = unused.pop(0)
            if event.label == label:
                break
        events.append(event)
    game.play(1)  # so that the players move on after the last event
    return scene, events


def simulate_rally(seed: int, seconds: int, ball: bool) -> tuple[Scene, float, list[Event]]:
    """Return a match, the start of the ``seconds`` around one of its rallies, and their events.

    The rally fits in 16 seconds, from the toss to the cheering.
    """
    random = np.random.default_rng(seed)
    game = Game(random, size=6, level=0.9)
    scene = Scene(game, random, pillars=1, ball=ball)
    events: list[Event] = []
    while True:
        events += play_rally(game)
        serve, end, _ = game.points[-1]
        if 7 < end - serve < 10 and serve > seconds / 2:
            break
    start = (serve + end - seconds) / 2
    while game.now < start + seconds:
        events += play_rally(game)
    return scene, start, [event for event in events if start <= event.time < start + seconds]


def write_dataset(
    root: Path | str,
    videos: Sequence[int],
    clips: int,
    offsets: Sequence[int],
    pillars: int = 1,
    ball: bool = False,
) -> None:
    """Write simulated matches in the layout of the Volleyball dataset, with its track files.

    Arguments:
        root: The folder to write to.
        videos: How many matches to write for train, val and test. Each takes the number of a
            video in the official split, which is also its seed.
        clips: How many clips each match has. Any eight in a row have all the labels.
        offsets: Which frames of a clip to write, counted from its key frame. The key frame
            itself is always written.
        pillars: How many pillars drift across the view and hide players.
        ball: Draw the ball, and write its annotation.

    Example:
        >>> from gar import VolleyballDataset
        >>> folder = getfixture("tmp_path")
        >>> write_dataset(folder, videos=(1, 0, 1), clips=2, offsets=range(-1, 2))
        >>> VolleyballDataset(folder, "test", frames=3).names
        ['4/25', '4/50']
    """
    root = Path(root)
    numbers: list[int] = []
    for split, count in zip(OFFICIAL_SPLIT.values(), videos, strict=True):
        numbers.extend(split[:count])

    has_clips = any((root / name).exists() for name in ("videos", TRACK_FOLDER, BALL_FOLDER))
    if has_clips and not is_simulated(root):
        raise bad_input(root, "it holds a dataset that is not simulated", "Choose another folder.")
    notice = "This dataset is simulated. Figures measured on it say nothing about real footage.\n"
    write_text(root / SIMULATED_MARKER, notice)
    with progress("Rendering simulated matches", len(numbers)) as report:
        for done, video in enumerate(numbers, start=1):
            scene, events = simulate_clips(video, clips, pillars, ball)
            _write_clips(root, str(video), scene, events, offsets)
            report(done)


def _write_clips(
    root: Path, video: str, scene: Scene, events: Sequence[Event], offsets: Sequence[int]
) -> None:
    """Write each event as a clip that is named after its key frame: 25, 50, 75 and so on."""
    steps = np.unique([0, *offsets])
    annotations = []
    for count, event in enumerate(events, start=1):
        key = count * FPS
        actions = ["standing"] * len(scene.game.teams)
        actions[event.player] = ACTION_OF[event.activity]
        frames = dict(zip(key + steps, scene.pictures(event.time + steps / FPS), strict=True))

        folder = root / "videos" / video / str(key)
        make_folder(folder)
        tracks = []
        for number, frame in frames.items():
            Image.fromarray(frame.image).save(folder / f"{number}.jpg", quality=85)
            for player, (x1, y1, x2, y2) in enumerate(frame.boxes):
                flags = f"{int(frame.lost[player])} 0 0"
                tracks.append(f"{player} {x1} {y1} {x2} {y2} {number} {flags} {actions[player]}\n")
        write_text(root / TRACK_FOLDER / video / str(key) / f"{key}.txt", "".join(tracks))

        people = []
        for player, (x1, y1, x2, y2) in enumerate(frames[key].boxes):
            if not frames[key].lost[player]:
                people.append(f"{x1} {y1} {x2 - x1} {y2 - y1} {actions[player]}")
        annotations.append(f"{key}.jpg {event.label[0]}_{event.activity} {' '.join(people)}\n")

        if scene.ball:
            times = event.time + np.arange(-BALL_REACH, BALL_REACH + 1) / FPS
            centres = np.nan_to_num(scene.ball_at(times))  # the dataset has 0 0 for an unseen ball
            points = [f"{x:.0f} {y:.0f}\n" for x, y in centres]
            write_text(root / BALL_FOLDER / video / f"{key}.txt", "".join(points))
    write_text(root / "videos" / video / "annotations.txt", "".join(annotations))


def write_match(
    video: Path, tracks: Path, seed: int, seconds: int, ball: bool = False
) -> list[tuple[float, str]]:
    """Write a match as an MP4 and its tracks as MOT, and return each event's seconds and label."""
    scene, start, events = simulate_rally(seed, seconds, ball)
    times = np.arange(seconds * FPS) / FPS
    lines: list[str] = []

    def images() -> Iterator[tuple[float, np.ndarray]]:
        for index, frame in enumerate(scene.pictures(start + times)):
            for player, (x1, y1, x2, y2) in enumerate(frame.boxes):
                box = f"{x1},{y1},{x2 - x1},{y2 - y1}"
                confidence = 0 if frame.lost[player] else 1
                lines.append(f"{index + 1},{player + 1},{box},{confidence},-1,-1,-1\n")
            yield index / FPS, frame.image

    write_video(video, images(), FPS)
    write_text(tracks, "".join(lines))
    return [(round(float(event.time - start), 2), event.label) for event in events]
