"""Simulated matches written out in the Volleyball dataset's layout, or as a video."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gar.core.errors import bad_input
from gar.core.files import make_folder, write_text
from gar.core.progress import progress
from gar.datasets.simulated import MARKER
from gar.video.writer import write_video
from gar.volleyball.ball_files import OUT_OF_SIGHT, REACH
from gar.volleyball.reader import BALL_FOLDER, OFFICIAL_SPLIT, TRACK_FOLDER
from gar.volleyball.simulator.match import Match, RenderedFrame
from gar.volleyball.simulator.rally import FPS, FRAMES_PER_EVENT, PLAYERS, SIDES, Event

NOTICE = "This dataset is simulated. Figures measured on it say nothing about real footage.\n"
JPEG_QUALITY = 85

# The dataset's name for the action of the player who acts. Everyone else is standing.
ACTION_OF = {"pass": "digging", "set": "setting", "spike": "spiking", "winpoint": "standing"}

# A video starts at this frame of its match, so that each event is in the middle of its second.
FIRST_VIDEO_FRAME = FRAMES_PER_EVENT // 2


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
        clips: How many clips each match has.
        offsets: Which frames of a clip to write, counted from its key frame. The key frame
            itself is always written.
        pillars: How many pillars drift across the view and hide players.
        ball: Draw the ball, and write its annotation.
    """
    root = Path(root)
    video_numbers: list[int] = []
    for split, count in zip(OFFICIAL_SPLIT.values(), videos, strict=True):
        video_numbers.extend(split[:count])

    has_clips = any((root / name).exists() for name in ("videos", TRACK_FOLDER, BALL_FOLDER))
    if has_clips and not (root / MARKER).exists():
        raise bad_input(root, "it holds a dataset that is not simulated", "Choose another folder.")
    write_text(root / MARKER, NOTICE)
    with progress("Rendering simulated matches", len(video_numbers)) as report:
        for done, video in enumerate(video_numbers, start=1):
            match = Match(seed=video, events=clips, pillars=pillars, ball=ball)
            video_folder = root / "videos" / str(video)
            track_folder = root / TRACK_FOLDER / str(video)
            _write_clips(video_folder, track_folder, match, offsets)
            if ball:
                _write_ball(root / BALL_FOLDER / str(video), match)
            report(done)


def write_match(
    video: Path, tracks: Path, seed: int, events: int, ball: bool = False
) -> list[tuple[float, str]]:
    """Write a simulated match as a video, with its tracks in MOT format.

    Arguments:
        video: The MP4 file to write.
        tracks: The MOT file to write.
        seed: Decides the match.
        events: How many events to play, at one a second.
        ball: Draw the ball.

    Returns:
        The time in seconds and the label of each event.
    """
    match = Match(seed, events, ball=ball)
    mot_lines: list[str] = []

    def images() -> Iterator[tuple[float, np.ndarray]]:
        for index in range(events * FRAMES_PER_EVENT):
            frame = match.render(FIRST_VIDEO_FRAME + index)
            mot_lines.extend(_mot_lines(index + 1, frame))
            yield index / FPS, frame.image

    write_video(video, images(), FPS)
    write_text(tracks, "".join(mot_lines))

    timeline = []
    for event in match.events:
        time = (event.frame - FIRST_VIDEO_FRAME) / FPS
        timeline.append((time, event.label))
    return timeline


def _write_clips(
    video_folder: Path, track_folder: Path, match: Match, offsets: Sequence[int]
) -> None:
    """Write each event of a match as a clip that is named after its key frame."""
    annotations = []
    for event in match.events:
        clip = str(event.frame)
        numbers = [event.frame + offset for offset in {0, *offsets}]
        frames = {number: match.render(number) for number in numbers}
        _write_images(video_folder / clip, frames)
        _write_tracks(track_folder / clip / f"{clip}.txt", event, frames)
        annotations.append(_annotation_line(event, frames[event.frame]))
    write_text(video_folder / "annotations.txt", "".join(annotations))


def _write_images(folder: Path, frames: dict[int, RenderedFrame]) -> None:
    make_folder(folder)
    for number, frame in frames.items():
        image = Image.fromarray(frame.image)
        image.save(folder / f"{number}.jpg", quality=JPEG_QUALITY)


def _write_tracks(path: Path, event: Event, frames: dict[int, RenderedFrame]) -> None:
    """Write lines of ``player x1 y1 x2 y2 frame lost grouping generated action``."""
    lines = []
    for number, frame in frames.items():
        for player in range(PLAYERS):
            x1, y1, x2, y2 = frame.boxes[player]
            box = f"{x1} {y1} {x2} {y2}"
            lost = int(frame.lost[player])
            action = _action(event, player)
            lines.append(f"{player} {box} {number} {lost} 0 0 {action}\n")
    write_text(path, "".join(lines))


def _write_ball(folder: Path, match: Match) -> None:
    """Write a file for each event, with a line of ``x y`` for each frame around it."""
    for event in match.events:
        lines = []
        for number in range(event.frame - REACH, event.frame + REACH + 1):
            centre = match.ball_at(number)
            x, y = OUT_OF_SIGHT if centre is None else centre
            lines.append(f"{x:.0f} {y:.0f}\n")
        write_text(folder / f"{event.frame}.txt", "".join(lines))


def _annotation_line(event: Event, key_frame: RenderedFrame) -> str:
    """Return the clip's file and label, then ``x y w h action`` of each player who is not lost."""
    entries = []
    for player in range(PLAYERS):
        if key_frame.lost[player]:
            continue
        x, y, width, height = _to_xywh(key_frame.boxes[player])
        entries.append(f"{x} {y} {width} {height} {_action(event, player)}")

    side_initial = SIDES[event.side][0]
    people = " ".join(entries)
    return f"{event.frame}.jpg {side_initial}_{event.activity} {people}\n"


def _mot_lines(number: int, frame: RenderedFrame) -> Iterator[str]:
    """Yield a line for each player. Frames and ids count from 1, and the lost have confidence 0."""
    for player in range(PLAYERS):
        x, y, width, height = _to_xywh(frame.boxes[player])
        box = f"{x},{y},{width},{height}"
        confidence = 0 if frame.lost[player] else 1
        yield f"{number},{player + 1},{box},{confidence},-1,-1,-1\n"


def _action(event: Event, player: int) -> str:
    return ACTION_OF[event.activity] if player == event.player else "standing"


def _to_xywh(box: np.ndarray) -> tuple[int, int, int, int]:
    x1, y1, x2, y2 = box
    return x1, y1, x2 - x1, y2 - y1
