"""A simulated volleyball match, which renders any of its frames with the players' boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gar.core.errors import bad_input
from gar.core.files import make_folder, write_text
from gar.core.progress import progress
from gar.datasets.clips import MARKER
from gar.datasets.volleyball import BALL_FOLDER, OFFICIAL_SPLIT, TRACK_FOLDER
from gar.datasets.volleyball_files import OUT_OF_SIGHT, REACH
from gar.video.write import write_video
from gar.volleyball.simulator.play import (
    FPS,
    FRAMES_PER_EVENT,
    HEIGHT,
    PILLAR_GREY,
    PLAYERS,
    SIDES,
    SWAY_FREQUENCIES,
    TEAM_SIZE,
    WIDTH,
    Bodies,
    Event,
    StickFigure,
    draw_ball,
    draw_court,
    move_players,
    pillar_columns,
    plan_flights,
    play_rallies,
    player_sizes,
)

# The ranges from which each match draws its look. Colours are drawn for each of R, G and B.
SHIRT_LEVELS = (0, 120)
SHIRT_TINTS = np.array([(130, 0, 0), (0, 20, 130)])  # added, to make one team red and one blue
FLOOR_LEVELS = (150, 220)
WALL_LEVELS = (90, 140)
PHASES = (0, 6.3)  # radians, about a full turn
PILLAR_SPEEDS = (1.5, 4)  # pixels a frame

# Boxes are loose and do not follow the limbs, so that they say little about pose.
BOX_SHAPE = (0.36, 1.12)  # half the width, and the height, as shares of a player's size
BOX_LOOSENESS = (0.9, 1.15)  # the range of each player's own factors on those two
BOX_MARGIN_BELOW = 3  # pixels under the feet

MIN_VISIBLE_SHARE = 0.4  # a player with less of their body showing is lost


@dataclass(frozen=True)
class RenderedFrame:
    """One frame of a match, with its ground truth.

    Attributes:
        image: The RGB image ``[HEIGHT, WIDTH, 3]``.
        boxes: The players' boxes ``[12, 4]``, as ``x1 y1 x2 y2`` in whole pixels.
        lost: Whether each player ``[12]`` is mostly hidden behind a pillar or another player.
    """

    image: np.ndarray
    boxes: np.ndarray
    lost: np.ndarray


class Match:
    """Rallies between two teams of stick figures, seen from the side.

    Arguments:
        seed: Decides the play, the colours and the motion.
        events: How many events to play, at one a second.
        pillars: How many pillars drift across the view and hide players.
        ball: Whether there is a ball. It changes nothing else about the match.

    Attributes:
        events: The events, in order of time.
        flights: The ball's flights, in order of time.
    """

    def __init__(self, seed: int, events: int, pillars: int = 1, ball: bool = False) -> None:
        rng = np.random.default_rng(seed)
        self.events = play_rallies(events, rng)

        shirts = rng.integers(*SHIRT_LEVELS, size=(2, 3))
        self._shirts = shirts + SHIRT_TINTS[rng.permutation(2)]
        self._phases = rng.uniform(*PHASES, size=(PLAYERS, len(SWAY_FREQUENCIES)))
        self._box_looseness = rng.uniform(*BOX_LOOSENESS, size=(PLAYERS, 2))

        # Each pillar has a start and a speed.
        slowest, fastest = PILLAR_SPEEDS
        self._pillars = rng.uniform((0, slowest), (WIDTH, fastest), size=(pillars, 2))

        floor_colour = rng.integers(*FLOOR_LEVELS, size=3)
        wall_colour = rng.integers(*WALL_LEVELS, size=3)
        self._court = draw_court(floor_colour, wall_colour)
        self.flights = plan_flights(self.events, self._phases) if ball else []

    def ball_at(self, frame: int) -> np.ndarray | None:
        """Return the ball's centre ``[2]`` in pixels, or None if it is out of sight."""
        for flight in self.flights:
            if flight.start <= frame <= flight.end:
                centre = flight.at(frame)
                return centre if self._is_in_sight(centre, frame) else None
        return None

    def _is_in_sight(self, point: np.ndarray, frame: int) -> bool:
        x, y = point
        is_hidden = any(columns.start <= x < columns.stop for columns in self._pillars_at(frame))
        return 0 <= x < WIDTH and 0 <= y < HEIGHT and not is_hidden

    def _pillars_at(self, frame: int) -> list[slice]:
        """Return the columns of the image that each pillar covers."""
        return [pillar_columns(start + speed * frame) for start, speed in self._pillars]

    def render(self, frame: int) -> RenderedFrame:
        """Draw the frame with this number. Frames can be rendered in any order."""
        event = min(self.events, key=lambda event: abs(event.frame - frame))
        bodies = move_players(frame, event, self._phases)

        x, floor_y = bodies.positions.T
        feet = np.column_stack([x, floor_y - bodies.jumps])
        sizes = player_sizes(bodies)

        image, visible_shares = self._draw(frame, bodies, feet, sizes)
        boxes = self._boxes(feet, sizes)
        return RenderedFrame(image, boxes, lost=visible_shares < MIN_VISIBLE_SHARE)

    def _draw(
        self, frame: int, bodies: Bodies, feet: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the image, and the share ``[12]`` of each player that shows in it."""
        image = self._court.copy()
        instance_mask = np.zeros((HEIGHT, WIDTH), np.uint8)  # player + 1, or 0 for nobody
        full_areas = np.ones(PLAYERS)

        far_to_near = np.argsort(bodies.positions[:, 1])
        for player in far_to_near.tolist():
            figure = StickFigure.posed(
                feet[player],
                sizes[player],
                bodies.arm_angles[player],
                bodies.knee_bends[player],
            )
            shirt = self._shirts[player // TEAM_SIZE]
            figure.draw(image, shirt.tolist())
            figure.draw(instance_mask, [player + 1])
            area = np.count_nonzero(instance_mask == player + 1)
            full_areas[player] = max(1, int(area))

        ball = self.ball_at(frame)
        if ball is not None:
            draw_ball(image, ball)

        for columns in self._pillars_at(frame):
            image[:, columns] = PILLAR_GREY
            instance_mask[:, columns] = 0

        pixel_owners = instance_mask[instance_mask > 0] - 1
        visible_areas = np.bincount(pixel_owners, minlength=PLAYERS)
        return image, visible_areas / full_areas

    def _boxes(self, feet: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the boxes ``[12, 4]`` of players with ``feet [12, 2]`` and ``sizes [12]``."""
        shapes = sizes[:, None] * BOX_SHAPE * self._box_looseness
        half_width, height = shapes.T
        x, y = feet.T
        bottom = y + BOX_MARGIN_BELOW
        boxes = np.column_stack([x - half_width, bottom - height, x + half_width, bottom])
        boxes = boxes.clip(0, (WIDTH, HEIGHT, WIDTH, HEIGHT))
        return boxes.round().astype(int)


# Simulated matches written out in the Volleyball dataset's layout, or as a video.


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
