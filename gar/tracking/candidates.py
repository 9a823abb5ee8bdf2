"""The places where the ball may be in each frame, with the camera's motion taken out."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gar.detection.ball import find_blobs
from gar.detection.ball_check import BallCheck
from gar.tracking.camera import SteadyFrame, transform

REACH = 2
"""A frame is compared with those so many before and after it, by when a ball has moved on."""

MOST_CANDIDATES = 6
LEAST_LOG_ODDS = -4.0
"""A blob that the check doubts more than this cannot help a flight."""

SAME_BALL = 5.0
"""Pixels. Two blobs that point this near to each other are parts of one thing."""

KEEP_IMAGE_EVERY = 2.0
"""Seconds. So every passage has an image to look for lines in, and none has to be decoded again."""


class Candidates(NamedTuple):
    """The likeliest K places of the ball in one frame, the best first.

    Attributes:
        time: The frame's time.
        shot: The number of cuts before it.
        pose: The matrix ``[3, 3]`` from the frame's pixels to steady ones, which are those of the
            shot's first frame.
        points: ``[K, 2]``, in steady pixels.
        log_odds: ``[K]``, the ball check's opinion of each.
        grey: The frame's image, which only a few frames keep.

    Example:
        >>> black = np.zeros((54, 96), np.uint8)
        >>> frames = [SteadyFrame(time, black, np.eye(3), shot=0) for time in (0.0, 0.04)]
        >>> [len(found.points) for found in find_candidates(frames, BallCheck())]
        [0, 0]
    """

    time: float
    shot: int
    pose: np.ndarray
    points: np.ndarray
    log_odds: np.ndarray
    grey: np.ndarray | None = None

    def moved(self, matrix: np.ndarray) -> "Candidates":
        """Return the same in other steady pixels, to which ``matrix [3, 3]`` leads."""
        return self._replace(pose=matrix @ self.pose, points=transform(matrix, self.points))


def find_candidates(frames: Iterable[SteadyFrame], check: BallCheck) -> Iterator[Candidates]:
    """Yield the candidates of every frame. Only a few frames are held at a time."""
    for _, shot in groupby(frames, key=lambda frame: frame.shot):
        last_period = None
        for before, frame, after in _with_neighbours(shot):
            found = _search(before, frame, after, check)
            period = frame.time // KEEP_IMAGE_EVERY  # by the clock, so that a resumed search agrees
            yield found if period == last_period else found._replace(grey=frame.grey)
            last_period = period


def _with_neighbours(frames: Iterable[SteadyFrame]) -> Iterator[tuple[SteadyFrame, ...]]:
    """Yield each frame between the two to compare it with. At an end, both lie on one side."""
    earlier: deque[SteadyFrame] = deque(maxlen=REACH)
    waiting: deque[SteadyFrame] = deque()

    def next_triple() -> tuple[SteadyFrame, ...]:
        frame = waiting.popleft()
        others = [*earlier, *waiting] or [frame]
        earlier.append(frame)
        return others[0], frame, others[-1]

    for frame in frames:
        waiting.append(frame)
        if len(waiting) > REACH:
            yield next_triple()
    while waiting:
        yield next_triple()


def _search(
    before: SteadyFrame, frame: SteadyFrame, after: SteadyFrame, check: BallCheck
) -> Candidates:
    unaligned = None if before.pose is frame.pose else before.grey
    blobs = find_blobs(before.seen_from(frame), frame.grey, after.seen_from(frame), unaligned)
    log_odds, offsets = check.score(blobs.patches)
    points = blobs.points + offsets
    kept = _best_apart(points, log_odds)
    steady_points = transform(frame.pose, points[kept])
    return Candidates(frame.time, frame.shot, frame.pose, steady_points, log_odds[kept])


def _best_apart(points: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Return the indices of the best points, without those that repeat a better one."""
    ranking = np.argsort(-log_odds, kind="stable")[: 2 * MOST_CANDIDATES]
    ranking = ranking[log_odds[ranking] > LEAST_LOG_ODDS]
    distances = np.linalg.norm(points[ranking, None] - points[ranking], axis=2)
    repeats_better = np.tril(distances < SAME_BALL, k=-1).any(1)
    return ranking[~repeats_better][:MOST_CANDIDATES]
