"""Optical flow from frame to frame: how the camera and the people move, and where the cuts are.

``follow_points`` is the tracker. ``steady_frames`` gives it corners, to take the camera's motion
out of the ball's. ``propagate_boxes`` gives it points on people, to move them between detections.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from gar.core.arrays import nearest_index
from gar.perception.tracks import Tracks
from gar.video.frames import Frame

WORKING_PIXELS = 960 * 540  # at this area a far ball is still about five pixels wide
SHORTEST_STEP = 0.028  # seconds; footage at 50 or 60 frames a second is followed at half its rate
# A frame repeats the last if no pixel changes by more grey levels, or by more than this share of
# the change before. Compression alters a repeated frame, but far less than people's movement does.
REPEAT_LEVELS = 6
REPEAT_SHARE = 0.25
LONGEST_REPEAT = 0.2  # seconds after which a frame counts even if nothing has changed
FLICKER = 0.01  # light that changes by a smaller share is not worth evening out

CORNERS_LAST = 0.5  # seconds after which the corners to follow are chosen anew
FEWEST_CORNERS = 8
INLIER_PIXELS = 0.6  # corners that miss the camera's motion by more are on something else
STILL_PIXELS = 0.15  # a camera that moves no corner of the image this far stands still
MOST = 0.5  # if flow follows more than this share of its points, it has worked
IDENTITY = np.eye(3)

# The x and y of the points to follow, in fractions of a box and of the frame.
TRUNK_POINTS = np.array(list(product([0.35, 0.65], [0.2, 0.35, 0.5])))  # the trunk deforms least
BACKGROUND_POINTS = np.array(list(product(np.linspace(0.06, 0.94, 10), np.linspace(0.08, 0.92, 6))))
ROUND_TRIP_PIXELS = 1.5  # a point that flows there and back must end this near its start


def follow_points(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return where Lucas-Kanade flow takes pixels ``float32 [K, 2]``, and which it has found."""
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, None, winSize=(window, window), maxLevel=3
    )
    return moved, found.ravel().astype(bool)


def lit_like(model: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return ``image`` under the light of ``model``, which shows the same view.

    Mains lamps flicker. A sensor is read row by row, so each row has a gain of its own, or each
    column if the phone was held upright. Medians leave out whatever has moved.
    """
    by_row = _row_gains(model, image)[:, None]
    by_column = _row_gains(model.T, image.T)[None]
    gains = max(by_row, by_column, key=lambda gains: np.abs(gains - 1).mean())
    if np.abs(gains - 1).mean() < FLICKER:
        return image
    return cv2.multiply(image, cv2.resize(gains, image.shape[::-1]), dtype=cv2.CV_8U)


def _row_gains(model: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return the median ratio of the two images along every eighth row."""
    one = np.float32(1)
    ratios = (model[4::8, ::24] + one) / (image[4::8, ::24] + one)
    return np.sort(ratios)[:, ratios.shape[1] // 2]


def is_cut(before: np.ndarray, after: np.ndarray, followed_share: float) -> bool:
    """Say whether two grey frames are of different shots, given the share that flow followed."""
    flow_is_lost = followed_share < 0.2
    if _similarity(before, after) >= (0.9 if flow_is_lost else 0.5):
        return False
    is_flicker = followed_share > MOST and _similarity(lit_like(after, before), after) >= 0.5
    return not is_flicker


def _similarity(before: np.ndarray, after: np.ndarray) -> float:
    """Return the contrast and structure term of SSIM, taken over whole thumbnails."""
    first = cv2.resize(before[::3, ::3], (16, 9), interpolation=cv2.INTER_AREA).astype(float)
    second = cv2.resize(after[::3, ::3], (16, 9), interpolation=cv2.INTER_AREA).astype(float)
    covariance = ((first - first.mean()) * (second - second.mean())).mean()
    stabiliser = 10  # squared grey levels; it makes two featureless frames similar
    return (2 * covariance + stabiliser) / (first.var() + second.var() + stabiliser)


@dataclass(frozen=True)
class SteadyFrame:
    """A grey frame at the working size, and where the camera was pointing.

    ``pose [3, 3]`` leads from its pixels to steady ones, which are those of its shot's first
    frame. It is the same object for as long as the camera stands still. ``shot`` counts the cuts.
    """

    time: float
    grey: np.ndarray
    pose: np.ndarray
    shot: int

    def seen_from(self, other: "SteadyFrame") -> np.ndarray:
        """Return this image as the camera of ``other`` would have seen it.

        What lies outside this image is filled in from ``other``, so that it shows no change.
        """
        if self.pose is other.pose:
            return self.grey
        other_to_self = np.linalg.solve(self.pose, other.pose)
        height, width = self.grey.shape
        shifts = _corner_shifts(other_to_self, width, height)
        if np.ptp(shifts, axis=0).max() < 1:  # a mere pan, for which a copy is ten times as quick
            right, down = shifts.mean(0).round().astype(int).tolist()
            image = other.grey.copy()
            shared = self.grey[_overlap(down, height), _overlap(right, width)]
            image[_overlap(-down, height), _overlap(-right, width)] = shared
            return image
        return cv2.warpAffine(
            self.grey,
            other_to_self[:2],
            other.grey.shape[::-1],
            dst=other.grey.copy(),
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_TRANSPARENT,
        )


def _overlap(shift: int, length: int) -> slice:
    return slice(max(shift, 0), max(length + shift, 0))


def _corner_shifts(matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return how far ``matrix`` moves each corner of an image, ``[4, 2]``."""
    outline = np.array([[0, 0], [width, 0], [0, height], [width, height]])
    return transform(matrix, outline) - outline


def working_size(width: int, height: int) -> tuple[int, int]:
    """Return the even width and height for the ball's search. Even a strip can be halved twice."""
    scale = (WORKING_PIXELS / (width * height)) ** 0.5
    even_width = 2 * round(width * scale / 2)
    even_height = 2 * round(height * scale / 2)
    return max(16, even_width), max(16, even_height)


def steady_frames(frames: Iterable[Frame], size: tuple[int, int]) -> Iterator[SteadyFrame]:
    """Yield the frames in grey at ``size``, with the camera's pose. Repeats are left out."""
    pose = IDENTITY
    shot = 0
    corners = np.zeros((0, 2), np.float32)
    last_period = None
    last_time = -math.inf
    last_change = 0.0
    before = None
    for frame in frames:
        elapsed = frame.time - last_time
        if elapsed < SHORTEST_STEP:
            continue
        grey = frame.grey(*size)
        after = halved(grey)

        if before is not None:
            change = cv2.norm(after, before, cv2.NORM_INF)
            is_repeat = change <= max(REPEAT_LEVELS, REPEAT_SHARE * last_change)
            if is_repeat and elapsed < LONGEST_REPEAT:
                continue
            last_change = change
            period = math.floor(frame.time / CORNERS_LAST)  # by the clock: a resumed search agrees
            if period != last_period or len(corners) < 2 * FEWEST_CORNERS:
                corners = _corners(before)
                last_period = period

            motion, corners, inlier_share = _camera_motion(before, after, corners)
            if is_cut(before, after, inlier_share):
                pose = IDENTITY
                shot += 1
                last_change = 0.0
                last_period = None
            elif motion is not None:
                pose = pose @ motion

        before = after
        last_time = frame.time
        yield SteadyFrame(frame.time, grey, pose, shot)


def motion_between(first: SteadyFrame, second: SteadyFrame) -> np.ndarray | None:
    """Return the matrix that leads from ``second`` back to ``first``, or None across a cut."""
    before = halved(first.grey)
    after = halved(second.grey)
    motion, _, inlier_share = _camera_motion(before, after, _corners(before))
    if is_cut(before, after, inlier_share):
        return None
    return IDENTITY if motion is None else motion


def _corners(image: np.ndarray) -> np.ndarray:
    found = cv2.goodFeaturesToTrack(
        image, maxCorners=80, qualityLevel=0.01, minDistance=24, blockSize=5
    )
    return np.zeros((0, 2), np.float32) if found is None else found[:, 0]


def _camera_motion(
    before: np.ndarray, after: np.ndarray, corners: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray, float]:
    """Estimate the pan, the roll and the zoom from the ``corners [K, 2]`` of ``before``.

    Return the matrix that leads from ``after`` back to ``before``, or None if no motion is seen,
    then the corners in ``after``, and the share of them that agrees with the matrix.
    """
    plain = _fit_motion(before, after, corners)
    if plain[2] > MOST:
        return plain
    evened = _fit_motion(lit_like(after, before), after, corners)  # flicker misleads the flow
    return evened if evened[2] > MOST else plain


def _fit_motion(
    before: np.ndarray, after: np.ndarray, corners: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray, float]:
    if len(corners) < FEWEST_CORNERS:
        return None, corners, 0.0
    moved, found = follow_points(before, after, corners, window=11)
    moved = moved[found]
    if len(moved) < FEWEST_CORNERS:
        return None, moved, 0.0
    matrix, inliers = cv2.estimateAffinePartial2D(
        moved, corners[found], ransacReprojThreshold=INLIER_PIXELS
    )
    if matrix is None:
        return None, moved, 0.0

    motion = np.vstack([matrix, [0, 0, 1]])
    height, width = before.shape
    is_still = np.abs(_corner_shifts(motion, width, height)).max() < STILL_PIXELS
    motion[:2, 2] *= 2  # from the halved image to the whole
    return None if is_still else motion, moved, inliers.sum() / len(corners)


@dataclass(frozen=True)
class CameraPath:
    """Where the camera pointed. What stands still in the gym stands still in steady pixels."""

    times: np.ndarray  # [F]
    poses: np.ndarray  # [F, 3, 3], from each frame's pixels to the steady ones
    size: tuple[int, int]  # the working width and height

    def to_steady(self, time: float, fractions: np.ndarray) -> np.ndarray:
        """Return the steady pixels of points ``[P, 2]`` in the image at ``time``."""
        (pose,) = self.poses[nearest_index(self.times, np.array([time]))]
        return transform(pose, fractions * self.size)

    def to_image(self, times: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return where steady ``points [P, 2]`` are at ``times [P]``, in fractions of the image."""
        inverses = np.linalg.inv(self.poses[nearest_index(self.times, times)])
        return transform_each(inverses, points) / self.size


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply an affine ``matrix [3, 3]`` to ``points [P, 2]``."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def transform_each(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply each of the affine ``matrices [P, 3, 3]`` to its own of ``points [P, 2]``."""
    return np.einsum("pij,pj->pi", matrices[:, :2, :2], points) + matrices[:, :2, 2]


def halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def flow_image(image: np.ndarray, height: int = 360) -> np.ndarray:
    """Reduce an RGB or a grey frame to the small grey image on which boxes are followed."""
    width = round(image.shape[1] * height / image.shape[0])
    width = min(max(width, 32), 4 * height)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


class Motion(NamedTuple):
    """What moved between two frames, in fractions of the frame."""

    boxes: np.ndarray  # [P, 4], in the second frame
    followed: np.ndarray  # [P]; a box that the flow could not follow has moved with the camera
    camera: np.ndarray  # [2], how far the background has shifted
    cut: bool


def propagate_boxes(before: np.ndarray, after: np.ndarray, boxes: np.ndarray) -> Motion:
    """Move ``boxes [P, 4]`` from one ``flow_image`` to the next, by their trunks' median shift."""
    top_left = boxes[:, None, :2]
    box_points = top_left + TRUNK_POINTS * (boxes[:, None, 2:] - top_left)
    points = np.concatenate([BACKGROUND_POINTS, box_points.reshape(-1, 2)])

    size = np.array(before.shape[::-1])
    start = (points.clip(0, 1) * size).astype(np.float32)
    end, tracked = _round_trip(before, after, start)
    if is_cut(before, after, tracked[: len(BACKGROUND_POINTS)].mean()):  # or is it flicker?
        end, tracked = _round_trip(lit_like(after, before), after, start)
    background_shifts, trunk_shifts = np.split((end - start) / size, [len(BACKGROUND_POINTS)])
    background_tracked, trunk_tracked = np.split(tracked, [len(BACKGROUND_POINTS)])

    camera = np.zeros(2)
    if background_tracked.any():
        camera = np.median(background_shifts[background_tracked], axis=0)

    trunk_shifts = trunk_shifts.reshape(box_points.shape)
    trunk_tracked = trunk_tracked.reshape(box_points.shape[:2])
    followed = trunk_tracked.sum(1) >= 2
    box_shifts = np.full((len(boxes), 2), camera)
    for box in np.flatnonzero(followed):
        box_shifts[box] = np.median(trunk_shifts[box, trunk_tracked[box]], axis=0)

    moved = boxes + np.tile(box_shifts, 2).astype(boxes.dtype)
    return Motion(moved, followed, camera, is_cut(before, after, background_tracked.mean()))


def _round_trip(
    before: np.ndarray, after: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where flow takes the points, and which of them it also brings back."""
    end, found = follow_points(before, after, start, window=13)
    back, found_back = follow_points(after, before, end, window=13)
    return end, found & found_back & (np.abs(back - start).max(1) < ROUND_TRIP_PIXELS)


def track_outward(key_frame: Tracks, images: Sequence[np.ndarray | None]) -> Tracks:
    """Follow the boxes of step ``T // 2`` to both ends of a clip of T RGB images.

    An actor is missing where the image is None, where flow cannot follow it, and beyond a cut.
    """
    tracks = Tracks(key_frame.boxes.copy(), key_frame.visible.copy(), key_frame.actions)
    grey = {step: flow_image(image) for step, image in enumerate(images) if image is not None}
    key = len(images) // 2
    if key not in grey:
        return tracks

    forward = [step for step in grey if step > key]
    backward = [step for step in reversed(grey) if step < key]
    for steps in (forward, backward):
        previous = key
        for step in steps:
            motion = propagate_boxes(grey[previous], grey[step], tracks.boxes[previous])
            if motion.cut:
                break
            tracks.boxes[step] = motion.boxes
            tracks.visible[step] = motion.followed & tracks.visible[key]
            previous = step
    return tracks
