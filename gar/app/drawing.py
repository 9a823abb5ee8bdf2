"""Drawing the tracked players, the ball, the current event and a legend on one frame."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np

from gar.core.results import TIME_DECIMALS, Event
from gar.perception.tracks import TrackerState

# The part of the ball's path that one frame of the annotated video shows.


Point = tuple[float, float]
"""x and y, in fractions of the image."""

TRAIL_SECONDS = 0.6
"""How far back the path is drawn. This is about the flight of a spike or of a quick set."""

LONGEST_STEP = 0.15
"""Seconds. Positions further apart are not joined, because the ball was lost between them."""

HELD_SECONDS = 0.05
"""A position is the ball's own for this long, which covers a repeated frame at 25 fps."""


class Segment(NamedTuple):
    """One step of the path. Its ``freshness`` falls from 1 to 0 as it ages."""

    start: Point
    end: Point
    freshness: float


class Trail(NamedTuple):
    """The ball's recent path, and where the ball is now if it is being followed."""

    segments: list[Segment]
    ball: Point | None


def trail_at(ball: Sequence[tuple[float, float, float]], time: float) -> Trail:
    """Return the trail at ``time``, from a prediction's ``(time, x, y)`` in order of time."""
    now = max(time, round(time, TIME_DECIMALS))  # the ball's times may have been rounded up
    first = bisect_left(ball, now - TRAIL_SECONDS, key=itemgetter(0))
    stop = bisect_right(ball, now, key=itemgetter(0))
    recent = [(now - seen, (x, y)) for seen, x, y in ball[first:stop]]

    segments = []
    for (start_age, start), (end_age, end) in pairwise(recent):
        if start_age - end_age <= LONGEST_STEP:
            segments.append(Segment(start, end, freshness=1 - end_age / TRAIL_SECONDS))

    if not recent:
        return Trail(segments, None)
    age, latest = recent[-1]
    return Trail(segments, latest if age <= HELD_SECONDS else None)


Colour = tuple[int, int, int]
Phrase = tuple[str, Colour]

# Colours are RGB. The report page gives its boxes the same four.
VISIBLE_COLOUR = (60, 230, 120)
MISSING_COLOUR = (255, 215, 0)
INFLUENTIAL_COLOUR = (255, 60, 200)
BALL_COLOUR = (0, 220, 255)
TEXT_COLOUR = (255, 255, 255)
CAPTION_BACKGROUND = (20, 20, 20)

LEGEND = (
    ("player", VISIBLE_COLOUR),
    ("missing", MISSING_COLOUR),
    ("most influential", INFLUENTIAL_COLOUR),
)
BALL_LEGEND = ("ball, and who touched it", BALL_COLOUR)
FONT = cv2.FONT_HERSHEY_SIMPLEX

# These sizes hold for a frame whose short side is REFERENCE_SIDE pixels, and scale with the frame.
REFERENCE_SIDE = 720
MIN_SCALE = 0.6  # keeps text legible on small frames
BOX_THICKNESS = 2
TRAIL_THICKNESS = 3
BALL_RADIUS = 14  # of the ring round the ball
POINTER_SIZE = 18  # the width and the height of the triangle over the player who touched the ball
POINTER_GAP = 20  # pixels between that triangle and the box, which leaves room for the id
ID_FONT_SCALE = 0.5
EVENT_FONT_SCALE = 1.1
LEGEND_FONT_SCALE = 0.6
EVENT_BASELINE = 52  # pixels above the bottom of the frame
LEGEND_BASELINE = 14

ID_GAP = 4  # pixels between a box and the id above it
CAPTION_INDENT = 12  # pixels from the left of the frame, at a font scale of 1
CAPTION_PADDING = 6  # pixels of background beside and above the text
CAPTION_PADDING_BELOW = 2  # pixels of background under the descenders
DASH_PERIOD = 10  # the length of a dash and its gap, in line thicknesses
MAX_OVERHANG = 0.1  # boxes are clipped this share of the frame outside its edges


def annotate_frame(
    image: np.ndarray,
    people: TrackerState,
    event: Event | None,
    note: str = "",
    trail: Trail | None = None,
) -> np.ndarray:
    """Return a copy of a frame with each player's box and id, the event's label and a legend.

    Arguments:
        image: An RGB frame ``[H, W, 3]``.
        people: The players at the frame's time. A missing player gets a dashed box.
        event: The event that the frame belongs to, if any. Its most influential player stands out,
            and a triangle points at the player who touched the ball.
        note: Text to add after the legend.
        trail: The ball's recent path, or None if the ball is followed nowhere in the video.
    """
    image = image.copy()
    height, width = image.shape[:2]
    scale = max(MIN_SCALE, min(height, width) / REFERENCE_SIDE)

    influential_id = None
    if event is not None and event.players:
        influential_id = event.players[0].id
    _draw_players(image, people, influential_id, scale)
    if event is not None and event.player is not None:
        _point_at_player(image, people, event.player, scale)
    if trail is not None:
        _draw_trail(image, trail, scale)

    if event is not None:
        text = f"{event.label}  {event.confidence:.0%}"
        baseline = height - round(EVENT_BASELINE * scale)
        _draw_caption(image, [(text, TEXT_COLOUR)], baseline, EVENT_FONT_SCALE * scale)

    legend: list[Phrase] = list(LEGEND)
    if trail is not None:
        legend.append(BALL_LEGEND)
    if note:
        legend.append((note, TEXT_COLOUR))
    baseline = height - round(LEGEND_BASELINE * scale)
    _draw_caption(image, legend, baseline, LEGEND_FONT_SCALE * scale)
    return image


def _draw_players(
    image: np.ndarray, people: TrackerState, influential_id: int | None, scale: float
) -> None:
    thickness = max(1, round(BOX_THICKNESS * scale))
    font_scale = ID_FONT_SCALE * scale
    track_ids = people.ids.tolist()
    boxes = _to_pixels(people.boxes, image)

    for track_id, box, visible in zip(track_ids, boxes, people.visible, strict=True):
        left, top, right, bottom = box
        if visible:
            colour = INFLUENTIAL_COLOUR if track_id == influential_id else VISIBLE_COLOUR
            cv2.rectangle(image, (left, top), (right, bottom), colour, thickness)
        else:
            colour = MISSING_COLOUR
            _draw_dashed_box(image, box, colour, thickness)
        origin = (left, top - ID_GAP)
        cv2.putText(image, f"id{track_id}", origin, FONT, font_scale, colour, 1, cv2.LINE_AA)


def _point_at_player(image: np.ndarray, people: TrackerState, track_id: int, scale: float) -> None:
    """Draw a triangle over a player's head, if that player is still tracked."""
    size = POINTER_SIZE * scale
    boxes = people.boxes[people.ids == track_id]
    for left, top, right, _ in _to_pixels(boxes, image):
        x = (left + right) / 2
        tip = max(size, top - POINTER_GAP * scale)  # stays in the frame
        base = tip - size
        half = size / 2
        corners = np.array([(x, tip), (x - half, base), (x + half, base)])
        cv2.fillConvexPoly(image, corners.round().astype(np.int32), BALL_COLOUR, cv2.LINE_AA)


def _draw_trail(image: np.ndarray, trail: Trail, scale: float) -> None:
    """Draw the ball's path as a line that thins with age, and a ring round the ball."""
    for start, end, freshness in trail.segments:
        thickness = max(1, round(TRAIL_THICKNESS * scale * freshness))
        line = _to_pixel(start, image), _to_pixel(end, image)
        cv2.line(image, *line, BALL_COLOUR, thickness, cv2.LINE_AA)

    if trail.ball is not None:
        centre = _to_pixel(trail.ball, image)
        radius = round(BALL_RADIUS * scale)
        thickness = max(1, round(BOX_THICKNESS * scale))
        cv2.circle(image, centre, radius, BALL_COLOUR, thickness, cv2.LINE_AA)


def _to_pixel(point: Point, image: np.ndarray) -> tuple[int, int]:
    height, width = image.shape[:2]
    x, y = point
    return round(x * width), round(y * height)


def _to_pixels(boxes: np.ndarray, image: np.ndarray) -> list[list[int]]:
    """Convert ``boxes [P, 4]`` from fractions of the image to whole pixels."""
    height, width = image.shape[:2]
    clipped = boxes.clip(-MAX_OVERHANG, 1 + MAX_OVERHANG)
    pixels = clipped * (width, height, width, height)
    return pixels.round().astype(int).tolist()


def _draw_dashed_box(image: np.ndarray, box: Sequence[int], colour: Colour, thickness: int) -> None:
    x1, y1, x2, y2 = box
    outline = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)])
    for start, end in pairwise(outline):
        length = np.abs(end - start).max()
        dash_count = length // (DASH_PERIOD * thickness) + 1
        points = np.linspace(start, end, 2 * dash_count).astype(np.int32)
        dashes = list(points.reshape(dash_count, 2, 2))
        cv2.polylines(image, dashes, isClosed=False, color=colour, thickness=thickness)


def _draw_caption(
    image: np.ndarray, phrases: Sequence[Phrase], baseline: int, font_scale: float
) -> None:
    """Write coloured phrases side by side on a dark background, from the left of the frame."""
    thickness = 1 + int(font_scale)
    left = round(CAPTION_INDENT * font_scale)
    for text, colour in phrases:
        (width, ascent), descent = cv2.getTextSize(text, FONT, font_scale, thickness)
        top = baseline - ascent - CAPTION_PADDING
        bottom = baseline + descent + CAPTION_PADDING_BELOW
        right = left + width + CAPTION_PADDING
        top_left = (left - CAPTION_PADDING, top)
        cv2.rectangle(image, top_left, (right, bottom), CAPTION_BACKGROUND, cv2.FILLED)
        cv2.putText(image, text, (left, baseline), FONT, font_scale, colour, thickness, cv2.LINE_AA)
        left = right + CAPTION_PADDING
