"""Telling slow motion by physics: a ball falls at 9.81 m/s², and people give the metre.

At half speed gravity seems a quarter as strong, or the people who play the ball 7 m tall.
"""

from collections.abc import Sequence
from itertools import groupby
from statistics import median

import numpy as np

from gar.perception.flights import Flight
from gar.perception.passages import Passage
from gar.perception.tracks import Trajectories

GRAVITY = 9.81  # m/s²
TALLEST = 3.5  # metres; twice a player's height, which is how they seem at 70% of the speed
REACH = 0.6  # of a person's height; the ball may be so far from their box when they play it
LEAST_SAG = 0.5  # of that height; a flatter flight may be far behind the person, or badly fitted


def slow_spans(passages: Sequence[Passage], people: Trajectories) -> list[tuple[float, float]]:
    """Return the start and the end of each run of two or more flights that fall too slowly."""
    judged = []
    for passage in passages:
        for flight in passage.flights:
            height = _seeming_height(flight, passage, people)
            if height is not None:
                judged.append((flight, height > TALLEST))

    spans = []
    for is_slow, run in groupby(judged, key=lambda pair: pair[1]):
        flights = [flight for flight, _ in run]
        if is_slow and len(flights) > 1:
            spans.append((flights[0].start, flights[-1].end))
    return spans


def _seeming_height(flight: Flight, passage: Passage, people: Trajectories) -> float | None:
    """Return how many metres tall the people at a flight's ends are, if it is in real time.

    Those who seem within reach may be nearer than the ball or further, so their median counts.
    """
    heights = []  # in pixels, at the distance of the flight's middle
    ends = np.array([flight.start, flight.end])
    distances = flight.arc.distance(ends)
    for time, ball, distance in zip(ends, flight.arc.at(ends), distances, strict=True):
        state = people.at(time)
        boxes = state.boxes[state.visible]
        top_left = passage.camera.to_steady(time, boxes[:, :2])
        bottom_right = passage.camera.to_steady(time, boxes[:, 2:])
        own_heights = (bottom_right - top_left)[:, 1]
        gaps = np.linalg.norm(ball.clip(top_left, bottom_right) - ball, axis=1)
        heights += (own_heights[gaps < REACH * own_heights] * distance).tolist()

    if not heights or flight.sag < LEAST_SAG * median(heights):
        return None
    return median(heights) * GRAVITY / flight.arc.gravity
