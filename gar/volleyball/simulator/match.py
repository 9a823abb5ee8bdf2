"""A simulated match between stick figures, written as a Volleyball dataset or as a video.

Lengths are in pixels. Published results on simulated data depend on every number here.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gar.core.errors import bad_input
from gar.core.files import make_folder, write_text
from gar.core.progress import progress
from gar.datasets.clips import SIMULATED_MARKER, is_simulated
from gar.datasets.volleyball import BALL_FOLDER, OFFICIAL_SPLIT, TRACK_FOLDER
from gar.datasets.volleyball_files import BALL_REACH
from gar.video.write import write_video
from gar.volleyball.simulator.play import (
    FPS,
    FRAMES_PER_EVENT,
    HEIGHT,
    NET_X,
    PLAYERS,
    SWAY_FREQUENCIES,
    TEAM_SIZE,
    WIDTH,
    Bodies,
    move_players,
    plan_flights,
    play_rallies,
)

BALL_COLOUR = (255, 235, 20)
PILLAR_GREY = 70
PILLAR_WIDTH = 50
MIN_VISIBLE_SHARE = 0.4  # a player with less of their body showing is lost

# The dataset's name for the action of the player who acts. Everyone else is standing.
ACTION_OF = {"pass": "digging", "set": "setting", "spike": "spiking", "winpoint": "standing"}


class RenderedFrame(NamedTuple):
    image: np.ndarray  # RGB, [HEIGHT, WIDTH, 3]
    boxes: np.ndarray  # [12, 4], x1 y1 x2 y2 in whole pixels
    lost: np.ndarray  # [12], whether each player is mostly hidden by a pillar or another player


class Match:
    """Rallies between a red and a blue team, seen from the side, with one event a second.

    ``pillars`` drift across the view and hide players. A ``ball`` changes nothing else.
    """

    def __init__(self, seed: int, events: int, pillars: int = 1, ball: bool = False) -> None:
        rng = np.random.default_rng(seed)
        self.events = play_rallies(events, rng)

        tints = np.array([(130, 0, 0), (0, 20, 130)])
        self._shirts = rng.integers(0, 120, size=(2, 3)) + tints[rng.permutation(2)]
        self._phases = rng.uniform(0, 6.3, size=(PLAYERS, len(SWAY_FREQUENCIES)))
        self._box_looseness = rng.uniform(0.9, 1.15, size=(PLAYERS, 2))
        self._pillars = rng.uniform((0, 1.5), (WIDTH, 4), size=(pillars, 2))  # start and speed
        self.flights = plan_flights(self.events, self._phases) if ball else []

        self._court = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        self._court[130:] = rng.integers(150, 220, size=3)  # the floor
        self._court[:130] = rng.integers(90, 140, size=3)  # the wall
        corners = np.array([(90, 190), (550, 190), (630, 352), (10, 352)])
        cv2.polylines(self._court, [corners], isClosed=True, color=(250, 250, 250), thickness=2)
        cv2.line(self._court, (NET_X, 95), (NET_X, 352), (245, 245, 245), thickness=3)

    def render(self, frame: int) -> RenderedFrame:
        """Draw the frame with this number. Frames can be rendered in any order."""
        event = min(self.events, key=lambda event: abs(event.frame - frame))
        bodies = move_players(frame, event, self._phases)

        image = self._court.copy()
        owners = np.zeros((HEIGHT, WIDTH), np.uint8)  # each pixel's player + 1, or 0 for nobody
        full_areas = np.ones(PLAYERS)
        for player in np.argsort(bodies.positions[:, 1]).tolist():  # from far to near
            shirt = self._shirts[player // TEAM_SIZE].tolist()
            _draw_player(bodies, player, [(image, shirt), (owners, [player + 1])])
            full_areas[player] = max(1, int(np.count_nonzero(owners == player + 1)))

        ball = self.ball_at(frame)
        if ball is not None:
            cv2.circle(image, ball.round().astype(int).tolist(), 4, BALL_COLOUR, cv2.FILLED)
        for columns in self._pillars_at(frame):
            image[:, columns] = PILLAR_GREY
            owners[:, columns] = 0
        visible_areas = np.bincount(owners[owners > 0] - 1, minlength=PLAYERS)

        # Boxes are loose and do not follow the limbs, so that they say little about pose.
        half_width, height = (bodies.sizes[:, None] * (0.36, 1.12) * self._box_looseness).T
        x, floor_y = bodies.positions.T
        bottom = floor_y - bodies.jumps + 3
        boxes = np.column_stack([x - half_width, bottom - height, x + half_width, bottom])
        boxes = boxes.clip(0, (WIDTH, HEIGHT, WIDTH, HEIGHT)).round().astype(int)
        return RenderedFrame(image, boxes, lost=visible_areas / full_areas < MIN_VISIBLE_SHARE)

    def ball_at(self, frame: int) -> np.ndarray | None:
        """Return the ball's centre ``[2]``, or None if it is out of sight."""
        for flight in self.flights:
            if flight.start <= frame <= flight.end:
                centre = flight.at(frame)
                x, y = centre
                is_hidden = any(each.start <= x < each.stop for each in self._pillars_at(frame))
                return centre if 0 <= x < WIDTH and 0 <= y < HEIGHT and not is_hidden else None
        return None

    def _pillars_at(self, frame: int) -> Iterator[slice]:
        """Yield each pillar's columns. One that has left on the right comes in on the left."""
        for start, speed in self._pillars:
            right = int((start + speed * frame) % (WIDTH + PILLAR_WIDTH))
            yield slice(max(right - PILLAR_WIDTH, 0), right)


def _draw_player(bodies: Bodies, player: int, canvases: list[tuple[np.ndarray, list[int]]]) -> None:
    """Build a stick figure upwards from its feet, and draw it on each canvas in its colour."""
    size = bodies.sizes[player]
    knee_bend = bodies.knee_bends[player]
    feet = bodies.positions[player] - (0, bodies.jumps[player])
    hip = feet - (0, size * (0.45 - 0.13 * knee_bend))
    neck = hip - (0, size * 0.33)
    head = neck - (0, size * 0.1)

    limbs = []
    for angle in np.radians(bodies.arm_angles[player]):
        hand = neck + size * 0.36 * np.array([np.sin(angle), np.cos(angle)])
        limbs.append([neck, hand])
    for outwards in (-1, 1):
        knee = (hip + feet) / 2 + (outwards * size * (0.06 + 0.14 * knee_bend), 0)
        foot = feet + (outwards * size * 0.1, 0)
        limbs.append([hip, knee, foot])

    trunk, *lines = (np.round(joints).astype(np.int32) for joints in [[hip, neck], *limbs])
    centre = head.round().astype(int).tolist()
    for canvas, colour in canvases:
        cv2.polylines(canvas, [trunk], isClosed=False, color=colour, thickness=11)
        cv2.polylines(canvas, lines, isClosed=False, color=colour, thickness=5)
        cv2.circle(canvas, centre, round(size * 0.085), colour, cv2.FILLED)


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
            _write_clips(root, str(video), Match(video, clips, pillars, ball), offsets)
            report(done)


def _write_clips(root: Path, video: str, match: Match, offsets: Sequence[int]) -> None:
    """Write each event of a match as a clip that is named after its key frame."""
    annotations = []
    for event in match.events:
        key = event.frame
        actions = ["standing"] * PLAYERS
        actions[event.player] = ACTION_OF[event.activity]
        frames = {key + offset: match.render(key + offset) for offset in {0, *offsets}}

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

        if match.flights:
            points = []
            for number in range(key - BALL_REACH, key + BALL_REACH + 1):
                centre = match.ball_at(number)
                points.append("0 0\n" if centre is None else f"{centre[0]:.0f} {centre[1]:.0f}\n")
            write_text(root / BALL_FOLDER / video / f"{key}.txt", "".join(points))
    write_text(root / "videos" / video / "annotations.txt", "".join(annotations))


def write_match(
    video: Path, tracks: Path, seed: int, events: int, ball: bool = False
) -> list[tuple[float, str]]:
    """Write a match as an MP4 and its tracks as MOT, and return each event's seconds and label."""
    match = Match(seed, events, ball=ball)
    first = FRAMES_PER_EVENT // 2  # so that each event is in the middle of its second
    lines: list[str] = []

    def images() -> Iterator[tuple[float, np.ndarray]]:
        for index in range(events * FRAMES_PER_EVENT):
            frame = match.render(first + index)
            for player, (x1, y1, x2, y2) in enumerate(frame.boxes):
                box = f"{x1},{y1},{x2 - x1},{y2 - y1}"
                confidence = 0 if frame.lost[player] else 1
                lines.append(f"{index + 1},{player + 1},{box},{confidence},-1,-1,-1\n")
            yield index / FPS, frame.image

    write_video(video, images(), FPS)
    write_text(tracks, "".join(lines))
    return [((event.frame - first) / FPS, event.label) for event in match.events]
