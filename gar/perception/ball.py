"""Candidates for the ball: small blobs that are in a frame, but not just before or just after it.

All images here are grey, ``uint8 [H, W]``, of about 960 by 540 pixels, and show the same view.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from gar.core.devices import keeping_random_state
from gar.core.tensors import digest, load_tensors, load_weights, save_tensors
from gar.perception.camera import SteadyFrame, transform

MOST_BLOBS = 64
"""Among moving players, a ball is rarely the strongest blob but nearly always one of these."""

FAINTEST = 1.0
"""Grey levels by which a blob's change must exceed that of its surroundings. Less is noise."""

# Sizes in the halved image: of a ball, of its surroundings, and of the space between two blobs.
BLOB_SIZE = (3, 3)
SURROUNDINGS = (11, 11)
BLOB_SPACING = np.ones((5, 5), np.uint8)

PATCH_SIZE = 24
"""The side in pixels of the square around a blob that the ball check sees."""


class Blobs(NamedTuple):
    """The P places in a frame where something small has come and gone.

    Attributes:
        points: Their centres ``[P, 2]``, as x and y in pixels.
        patches: The square around each, ``uint8 [P, 4, 24, 24]``: before, in the frame and after,
            and last the movement in a square four times as wide, which shows a body under a head.
    """

    points: np.ndarray
    patches: np.ndarray


def _change(before: np.ndarray, image: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return by how much each pixel is brighter, or darker, than both other images are near it.

    Looking a pixel to each side forgives a camera that was not followed exactly.
    """
    brightest = cv2.dilate(cv2.max(before, after), None)
    darkest = cv2.erode(cv2.min(before, after), None)
    return cv2.max(cv2.subtract(image, brightest), cv2.subtract(darkest, image))


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _strongest_blobs(change: np.ndarray) -> np.ndarray:
    halved = _halved(change)
    centre = cv2.boxFilter(halved, cv2.CV_32F, BLOB_SIZE)
    contrast = centre - cv2.boxFilter(halved, cv2.CV_32F, SURROUNDINGS)

    highest_nearby = cv2.dilate(contrast, BLOB_SPACING)
    peaks = np.flatnonzero((contrast >= highest_nearby) & (contrast > FAINTEST))
    strongest = peaks[np.argsort(-contrast.take(peaks), kind="stable")[:MOST_BLOBS]]
    rows, columns = np.divmod(strongest, contrast.shape[1])
    return 2 * np.stack([columns, rows], axis=1) + 0.5


def _cut_patches(images: list[np.ndarray], points: np.ndarray) -> np.ndarray:
    height, width = images[0].shape
    offsets = np.arange(PATCH_SIZE) - PATCH_SIZE // 2 + 1
    x, y = points.astype(int).T
    columns = np.add.outer(x, offsets).clip(0, width - 1)
    rows = np.add.outer(y, offsets).clip(0, height - 1)
    pixels = rows[:, :, None] * width + columns[:, None, :]
    return np.stack([image.take(pixels) for image in images], axis=1)


def find_blobs(
    before: np.ndarray, image: np.ndarray, after: np.ndarray, unaligned: np.ndarray | None = None
) -> Blobs:
    """Find what is in ``image`` and in neither of the others.

    Arguments:
        before: An earlier frame, aligned to ``image``.
        image: The frame to search.
        after: A later frame, aligned to ``image``.
        unaligned: If the camera moves, the earlier frame as it was. A score graphic stays where it
            is on the screen, and would otherwise look like something fast.
    """
    change = _change(before, image, after)
    if unaligned is not None:
        change = cv2.min(change, cv2.absdiff(image, unaligned))
    points = _strongest_blobs(change)

    close_up = _cut_patches([before, image, after], points)
    movement = _halved(_halved(cv2.absdiff(image, before)))
    overview = _cut_patches([movement], points / 4)
    return Blobs(points, np.concatenate([close_up, overview], axis=1))


# A small network that tells a flying ball from the hands, heads and shoes that also move.


FORMAT = "gar-ball-check"
VERSION = 1

GREY_SCALE = 32
"""Differences of this many grey levels are the network's unit."""


class BallCheck(nn.Module):
    """Scores the patches of ``find_blobs``, and says where in each the ball's centre is."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, 16, kernel_size=4, stride=2),  # 11x11
            nn.ReLU(),
            nn.Conv2d(16, 32, kernel_size=3, stride=2),  # 5x5
            nn.ReLU(),
            nn.Conv2d(32, 32, kernel_size=3),  # 3x3
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 3 * 3, 64),
            nn.ReLU(),
            nn.Linear(64, 3),
        )

    @property
    def identity(self) -> str:
        """A checksum of the weights."""
        return digest(self.state_dict())

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-odds ``[P]`` of a ball, and its offset ``[P, 2]`` in pixels."""
        before, image, after, overview = (patches / GREY_SCALE).unbind(1)
        centred = image - image.mean((1, 2), keepdim=True)
        channels = torch.stack([image - before, centred, image - after, overview], dim=-1)
        outputs = self.layers(channels.permute(0, 3, 1, 2))
        return outputs[:, 0], outputs[:, 1:]

    @torch.inference_mode()
    def score(self, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for arrays."""
        log_odds, offsets = self(torch.from_numpy(patches))
        return log_odds.numpy(), offsets.numpy()


def save_ball_check(check: BallCheck, path: Path) -> None:
    save_tensors(path, FORMAT, VERSION, check.state_dict(), {})


def load_ball_check(path: Path) -> BallCheck:
    with keeping_random_state():
        check = BallCheck()
    weights, _ = load_tensors(path, FORMAT, VERSION)
    load_weights(check, weights, path)
    return check.eval()


# The places where the ball may be in each frame, with the camera's motion taken out.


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
