"""Candidates for the ball: small blobs that are in a frame, but not just before or just after it.

All images here are grey, ``uint8 [H, W]``, of about 960 by 540 pixels.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from gar.core.devices import keeping_random_state
from gar.core.tensors import digest, load_tensors, load_weights, save_tensors
from gar.perception.camera import SteadyFrame, halved, lit_like, transform

MOST_BLOBS = 64  # among players, a ball is rarely the strongest blob but nearly always among these
MOST_CANDIDATES = 6
LEAST_LOG_ODDS = -4.0  # a blob that the check doubts more than this cannot help a flight
MOVED_ON = 0.06  # seconds after which a ball in flight has left its place
SAME_BALL = 5.0  # pixels; two blobs that point this near to each other are parts of one thing

# Each stage takes so many frames in a row, which keeps it in the CPU's caches and saves a quarter.
BURST = 4

FORMAT = "gar-ball-check"
VERSION = 1


class Candidates(NamedTuple):
    """The likeliest K places of the ball in one frame, the best first."""

    time: float
    shot: int
    pose: np.ndarray  # [3, 3], from the frame's pixels to steady ones
    points: np.ndarray  # [K, 2], in steady pixels
    log_odds: np.ndarray  # [K], the ball check's opinion of each


def find_candidates(frames: Iterable[SteadyFrame], check: "BallCheck") -> Iterator[Candidates]:
    """Yield the candidates of every frame. Only a few frames are held at a time."""
    for _, shot in groupby(frames, key=lambda frame: frame.shot):
        triples = _with_neighbours(shot)
        while burst := list(islice(triples, BURST)):
            blobs = [_blobs_between(*triple) for triple in burst]
            scores = [check.score(each.patches) for each in blobs]
            for (_, frame, _), own, (log_odds, offsets) in zip(burst, blobs, scores, strict=True):
                yield _likeliest(frame, own.points + offsets, log_odds)


def _blobs_between(before: SteadyFrame, frame: SteadyFrame, after: SteadyFrame) -> "Blobs":
    unaligned = None if before.pose is frame.pose else before.grey
    earlier = lit_like(frame.grey, before.seen_from(frame))
    later = lit_like(frame.grey, after.seen_from(frame))
    return find_blobs(earlier, frame.grey, later, unaligned)


def _likeliest(frame: SteadyFrame, points: np.ndarray, log_odds: np.ndarray) -> Candidates:
    best = np.argsort(-log_odds, kind="stable")[: 2 * MOST_CANDIDATES]
    best = best[log_odds[best] > LEAST_LOG_ODDS]
    distances = np.linalg.norm(points[best, None] - points[best], axis=2)
    repeats_better = np.tril(distances < SAME_BALL, k=-1).any(1)
    best = best[~repeats_better][:MOST_CANDIDATES]
    steady = transform(frame.pose, points[best])
    return Candidates(frame.time, frame.shot, frame.pose, steady, log_odds[best])


def _with_neighbours(frames: Iterable[SteadyFrame]) -> Iterator[tuple[SteadyFrame, ...]]:
    """Yield each frame between the nearest two by which a ball has moved on.

    At an end, both lie on one side.
    """
    earlier: deque[SteadyFrame] = deque()
    waiting: deque[SteadyFrame] = deque()

    def next_triple() -> tuple[SteadyFrame, ...]:
        frame = waiting.popleft()
        while len(earlier) > 1 and frame.time - earlier[1].time >= MOVED_ON:
            earlier.popleft()
        others = [*earlier, *waiting] or [frame]
        earlier.append(frame)
        return others[0], frame, others[-1]

    for frame in frames:
        waiting.append(frame)
        while frame.time - waiting[0].time >= MOVED_ON and len(earlier) + len(waiting) > 2:
            yield next_triple()
    while waiting:
        yield next_triple()


class Blobs(NamedTuple):
    """The centres ``[P, 2]`` of small things that have come and gone, and the square around each.

    The patches ``uint8 [P, 4, 24, 24]`` show the square before, in the frame and after, and last
    the movement in a square four times as wide, which shows a body under a head.
    """

    points: np.ndarray
    patches: np.ndarray


def find_blobs(
    before: np.ndarray, image: np.ndarray, after: np.ndarray, unaligned: np.ndarray | None = None
) -> Blobs:
    """Find what is in ``image`` and in neither of the frames that are aligned to it.

    If the camera moves, ``unaligned`` is the earlier frame as it was. A score graphic stays where
    it is on the screen, and would otherwise look like something fast.
    """
    # Looking a pixel to each side forgives a camera that was not followed exactly.
    brightest = cv2.dilate(cv2.max(before, after), None)
    darkest = cv2.erode(cv2.min(before, after), None)
    change = cv2.max(cv2.subtract(image, brightest), cv2.subtract(darkest, image))
    if unaligned is not None:
        change = cv2.min(change, cv2.absdiff(image, unaligned))

    # At half the size, a ball is 3 pixels wide. A contrast under one grey level is noise.
    change = halved(change)
    surroundings = cv2.boxFilter(change, cv2.CV_32F, (11, 11))
    contrast = cv2.boxFilter(change, cv2.CV_32F, (3, 3)) - surroundings
    highest_nearby = cv2.dilate(contrast, np.ones((5, 5), np.uint8))
    peaks = np.flatnonzero((contrast >= highest_nearby) & (contrast > 1.0))
    strongest = peaks[np.argsort(-contrast.take(peaks), kind="stable")[:MOST_BLOBS]]
    rows, columns = np.divmod(strongest, contrast.shape[1])
    points = 2 * np.stack([columns, rows], axis=1) + 0.5

    close_up = _cut_patches([before, image, after], points)
    movement = halved(halved(cv2.absdiff(image, before)))
    overview = _cut_patches([movement], points / 4)
    return Blobs(points, np.concatenate([close_up, overview], axis=1))


def _cut_patches(images: list[np.ndarray], points: np.ndarray, size: int = 24) -> np.ndarray:
    height, width = images[0].shape
    x, y = points.astype(int).T[..., None] + np.arange(1 - size // 2, 1 + size // 2)
    pixels = width * y.clip(0, height - 1)[:, :, None] + x.clip(0, width - 1)[:, None]
    return np.stack([image.take(pixels) for image in images], axis=1)


class BallCheck(nn.Module):
    """Tells a flying ball from the hands, heads and shoes that also move, by a blob's patches."""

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
        return digest(self.state_dict())

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-odds ``[P]`` of a ball, and its centre's offset ``[P, 2]`` in pixels."""
        channels = patches.to(torch.float32, copy=True).div_(32)
        before, image, after, _ = channels.unbind(1)  # each is changed in place
        torch.sub(image, before, out=before)
        torch.sub(image, after, out=after)
        image -= image.mean((1, 2), keepdim=True)
        outputs = self.layers(channels)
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
