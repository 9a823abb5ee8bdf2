"""Drawing the players, the ball, the current event and a legend on one frame.

Sizes are in pixels of a 720p frame, and are multiplied by its ``scale``.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter

import cv2
import numpy as np

from gar.core.results import TIME_DECIMALS, Event
from gar.perception.tracks import TrackerState

Colour = tuple[int, int, int]
BallPath = Sequence[tuple[float, float, float]]

# Colours are RGB. The report page gives its boxes the same four.
VISIBLE_COLOUR = (60, 230, 120)
MISSING_COLOUR = (255, 215, 0)
INFLUENTIAL_COLOUR = (255, 60, 200)
BALL_COLOUR = (0, 220, 255)
WHITE = (255, 255, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX

TRAIL_SECONDS = 0.6
"""How far back the ball's path is drawn. This is about the flight of a spike or of a quick set."""


def annotate_frame(
    image: np.ndarray,
    people: TrackerState,
    event: Event | None,
    note: str = "",
    ball: BallPath = (),
    time: float = 0.0,
) -> np.ndarray:
    """Return a copy of the RGB frame at ``time``, drawn on. ``note`` follows the legend."""
    image = image.copy()
    height, width = image.shape[:2]
    scale = max(0.6, min(height, width) / 720)  # any smaller, and the text is illegible

    _draw_players(image, people, event, scale)
    _draw_ball(image, ball, time, scale)
    if event is not None:
        text = f"{event.label}  {event.confidence:.0%}"
        _draw_caption(image, [(text, WHITE)], height - round(52 * scale), 1.1 * scale)

    legend = [("player", VISIBLE_COLOUR), ("missing", MISSING_COLOUR)]
    legend.append(("most influential", INFLUENTIAL_COLOUR))
    if ball:
        legend.append(("ball, and who touched it", BALL_COLOUR))
    if note:
        legend.append((note, WHITE))
    _draw_caption(image, legend, height - round(14 * scale), 0.6 * scale)
    return image


def _draw_players(
    image: np.ndarray, people: TrackerState, event: Event | None, scale: float
) -> None:
    """Draw each box with its id, and a triangle over the player who touched the ball."""
    height, width = image.shape[:2]
    pixels = people.boxes.clip(-0.1, 1.1) * (width, height, width, height)
    boxes = pixels.round().astype(int)
    leaders = event.players[:1] if event else ()
    influential = [player.id for player in leaders if player.influence > 0]
    thickness = max(1, round(2 * scale))

    for track, box, visible in zip(people.ids, boxes.tolist(), people.visible, strict=True):
        left, top, right, bottom = box
        if visible:
            colour = INFLUENTIAL_COLOUR if track in influential else VISIBLE_COLOUR
            cv2.rectangle(image, (left, top), (right, bottom), colour, thickness)
        else:
            colour = MISSING_COLOUR
            corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            for start, end in pairwise([*corners, corners[0]]):
                count = np.abs(end - start).max() // (10 * thickness) + 1
                dashes = np.linspace(start, end, 2 * count).astype(np.int32).reshape(count, 2, 2)
                cv2.polylines(image, list(dashes), False, colour, thickness)
        cv2.putText(image, f"id{track}", (left, top - 4), FONT, 0.5 * scale, colour, 1, cv2.LINE_AA)

    if event is not None and event.player is not None:
        size = 18 * scale
        for left, top, right, _ in boxes[people.ids == event.player].tolist():
            x = (left + right) / 2
            tip = max(size, top - 20 * scale)  # above the id, and within the frame
            corners = np.array([(x, tip), (x - size / 2, tip - size), (x + size / 2, tip - size)])
            cv2.fillConvexPoly(image, corners.round().astype(np.int32), BALL_COLOUR, cv2.LINE_AA)


def _draw_ball(image: np.ndarray, ball: BallPath, time: float, scale: float) -> None:
    """Draw the ball's recent path as a line that thins with age, and a ring round the ball."""
    height, width = image.shape[:2]
    now = max(time, round(time, TIME_DECIMALS))  # the ball's times may have been rounded up
    first = bisect_left(ball, now - TRAIL_SECONDS, key=itemgetter(0))
    stop = bisect_right(ball, now, key=itemgetter(0))
    path = []
    for seen, x, y in ball[first:stop]:
        age = now - seen
        pixel = round(x * width), round(y * height)
        path.append((age, pixel))

    for (start_age, start), (end_age, end) in pairwise(path):
        if start_age - end_age <= 0.15:  # or else the ball was lost between them
            thickness = max(1, round(3 * scale * (1 - end_age / TRAIL_SECONDS)))
            cv2.line(image, start, end, BALL_COLOUR, thickness, cv2.LINE_AA)
    if path:
        age, centre = path[-1]
        if age <= 0.05:  # this covers a repeated frame at 25 fps
            thickness = max(1, round(2 * scale))
            cv2.circle(image, centre, round(14 * scale), BALL_COLOUR, thickness, cv2.LINE_AA)


def _draw_caption(
    image: np.ndarray, phrases: Sequence[tuple[str, Colour]], baseline: int, size: float
) -> None:
    """Write coloured phrases side by side on a dark background, from the left of the frame."""
    thickness = 1 + int(size)
    padding = 6
    left = round(12 * size)
    for text, colour in phrases:
        (width, ascent), descent = cv2.getTextSize(text, FONT, size, thickness)
        top_left = (left - padding, baseline - ascent - padding)
        bottom_right = (left + width + padding, baseline + descent + 2)
        cv2.rectangle(image, top_left, bottom_right, (20, 20, 20), cv2.FILLED)
        cv2.putText(image, text, (left, baseline), FONT, size, colour, thickness, cv2.LINE_AA)
        left += width + 2 * padding
