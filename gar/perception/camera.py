"""Following the camera from frame to frame, so that its motion can be told from the ball's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from gar.core.arrays import nearest_index
from gar.perception.tracks import Tracks
from gar.video.frames import Frame

# Propagating boxes from one frame to the next by optical flow, and noticing cuts.


# The size in pixels of the image that flow is measured on. Its width keeps the frame's shape.
FLOW_HEIGHT = 360
MIN_FLOW_WIDTH = 32
MAX_FLOW_WIDTH = 4 * FLOW_HEIGHT

LUCAS_KANADE = {"winSize": (13, 13), "maxLevel": 3}
MAX_ROUND_TRIP_ERROR = 1.5  # pixels; a point that flows there and back must end near its start
MIN_POINTS_PER_BOX = 2  # a box with fewer tracked points is not followed

# Frames less similar than CUT_SIMILARITY are always a cut. If the flow tracks less than
# MIN_TRACKED_SHARE of the background, frames less similar than LOST_CUT_SIMILARITY are one too.
CUT_SIMILARITY = 0.5
LOST_CUT_SIMILARITY = 0.9
MIN_TRACKED_SHARE = 0.2
THUMBNAIL_SIZE = (16, 9)  # the width and height at which frames are compared
SIMILARITY_STABILISER = 10  # squared grey levels; makes two featureless frames count as similar


def _grid(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Return every ``(x, y)`` pair, ``[len(xs) * len(ys), 2]``."""
    return np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


# The points that are tracked, in fractions of a box and of the frame. The trunk deforms least.
TRUNK_POINTS = _grid(np.array([0.35, 0.65]), np.array([0.2, 0.35, 0.5]))
BACKGROUND_POINTS = _grid(np.linspace(0.06, 0.94, 10), np.linspace(0.08, 0.92, 6))


@dataclass(frozen=True)
class Motion:
    """What moved between two frames. Distances are in fractions of the frame.

    Attributes:
        boxes: The boxes in the second frame, ``[P, 4]``.
        followed: Which boxes the flow followed, ``[P]``. The others moved with the camera.
        camera: How far the background shifted in x and y, ``[2]``.
        cut: Whether the frames belong to different shots.
    """

    boxes: np.ndarray
    followed: np.ndarray
    camera: np.ndarray
    cut: bool


def flow_image(image: np.ndarray) -> np.ndarray:
    """Reduce an RGB frame to the small grey image that flow is measured on."""
    height, width = image.shape[:2]
    flow_width = round(width * FLOW_HEIGHT / height)
    flow_width = min(max(flow_width, MIN_FLOW_WIDTH), MAX_FLOW_WIDTH)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (flow_width, FLOW_HEIGHT), interpolation=cv2.INTER_AREA)


def _track_points(
    before: np.ndarray, after: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shifts ``[K, 2]`` of ``points [K, 2]``, and which ``[K]`` were tracked."""
    height, width = before.shape
    size = np.array([width, height])
    start = (points.clip(0, 1) * size).astype(np.float32)
    end, found_forward, _ = cv2.calcOpticalFlowPyrLK(before, after, start, None, **LUCAS_KANADE)
    back, found_backward, _ = cv2.calcOpticalFlowPyrLK(after, before, end, None, **LUCAS_KANADE)

    found = (found_forward & found_backward).ravel().astype(bool)
    round_trip_error = np.abs(back - start).max(1)
    tracked = found & (round_trip_error < MAX_ROUND_TRIP_ERROR)
    return (end - start) / size, tracked


def _centred_thumbnail(image: np.ndarray) -> np.ndarray:
    thumbnail = cv2.resize(image, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(float)
    return thumbnail - thumbnail.mean()


def _similarity(before: np.ndarray, after: np.ndarray) -> float:
    """Near 1 for images with the same coarse layout of light and dark, and 0 for unrelated ones.

    This is the contrast and structure term of SSIM, taken over whole thumbnails.
    """
    first = _centred_thumbnail(before)
    second = _centred_thumbnail(after)
    covariance = (first * second).mean()
    variances = np.square(first).mean() + np.square(second).mean()
    return float((2 * covariance + SIMILARITY_STABILISER) / (variances + SIMILARITY_STABILISER))


def is_cut(before: np.ndarray, after: np.ndarray, tracked_share: float) -> bool:
    """Say whether two grey frames are of different shots, given the share that flow followed."""
    flow_is_lost = tracked_share < MIN_TRACKED_SHARE
    threshold = LOST_CUT_SIMILARITY if flow_is_lost else CUT_SIMILARITY
    return _similarity(before, after) < threshold


def propagate_boxes(before: np.ndarray, after: np.ndarray, boxes: np.ndarray) -> Motion:
    """Move ``boxes [P, 4]`` from one result of ``flow_image`` to the next.

    A box moves by the median shift of the points on its trunk, and the camera by that of points
    spread over the frame. A box that cannot be followed moves with the camera.
    """
    top_left = boxes[:, None, :2]
    bottom_right = boxes[:, None, 2:]
    box_points = top_left + TRUNK_POINTS * (bottom_right - top_left)
    points = np.concatenate([BACKGROUND_POINTS, box_points.reshape(-1, 2)])
    shifts, tracked = _track_points(before, after, points)
    background_shifts, trunk_shifts = np.split(shifts, [len(BACKGROUND_POINTS)])
    background_tracked, trunk_tracked = np.split(tracked, [len(BACKGROUND_POINTS)])

    camera = np.zeros(2)
    if background_tracked.any():
        camera = np.median(background_shifts[background_tracked], axis=0)

    trunk_shifts = trunk_shifts.reshape(box_points.shape)
    trunk_tracked = trunk_tracked.reshape(box_points.shape[:2])
    followed = trunk_tracked.sum(1) >= MIN_POINTS_PER_BOX
    box_shifts = np.full((len(boxes), 2), camera)
    for box in np.flatnonzero(followed):
        box_shifts[box] = np.median(trunk_shifts[box, trunk_tracked[box]], axis=0)

    moved = boxes + np.tile(box_shifts, 2).astype(boxes.dtype)
    cut = is_cut(before, after, background_tracked.mean())
    return Motion(moved, followed, camera, cut)


WORKING_PIXELS = 960 * 540
"""Every video is scaled to this area, at which a far ball is still about five pixels wide."""

SHORTEST_SIDE = 16  # pixels; a strip of an image can still be halved twice

SHORTEST_STEP = 0.028
"""Seconds. Footage at 50 or 60 frames a second is followed at half its rate."""

REPEAT_LEVELS = 6
"""A frame repeats the last if no pixel of their halved images differs by more grey levels."""

LONGEST_REPEAT = 0.2
"""Seconds after which a frame counts even if nothing has changed, as the footage does go on."""

CORNERS = {"maxCorners": 80, "qualityLevel": 0.01, "minDistance": 24, "blockSize": 5}
CAMERA_LUCAS_KANADE = {"winSize": (11, 11), "maxLevel": 3}
CORNERS_LAST = 0.5
"""Seconds after which the corners to follow are chosen anew."""

FEWEST_CORNERS = 8
INLIER_PIXELS = 0.6
"""In the halved image. Corners that miss the camera's motion by more are on something else."""

STILL_PIXELS = 0.15
"""A camera that moves no corner of the image this far is taken to stand still."""

IDENTITY = np.eye(3)


@dataclass(frozen=True)
class SteadyFrame:
    """A grey frame, and where the camera was pointing.

    Attributes:
        time: Seconds from the first frame shown.
        grey: The image at the working size, ``uint8 [H, W]``.
        pose: The matrix ``[3, 3]`` from its pixels to those of its shot's first frame. It is the
            same object for as long as the camera stands still.
        shot: The number of cuts so far.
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
        return cv2.warpAffine(
            self.grey,
            other_to_self[:2],
            other.grey.shape[::-1],
            dst=other.grey.copy(),
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_TRANSPARENT,
        )


@dataclass(frozen=True)
class CameraPath:
    """Where the camera pointed at each of F frames.

    Steady pixels are those of one frame, at the working size. What stands still in the gym stands
    still in them.

    Attributes:
        times: ``[F]``.
        poses: ``[F, 3, 3]``, from each frame's pixels to the steady ones.
        size: The working width and height.
    """

    times: np.ndarray
    poses: np.ndarray
    size: tuple[int, int]

    def to_steady(self, time: float, fractions: np.ndarray) -> np.ndarray:
        """Return the steady pixels of points ``[P, 2]`` in the image at ``time``."""
        (pose,) = self.poses[nearest_index(self.times, np.array([time]))]
        return transform(pose, fractions * self.size)

    def to_image(self, times: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return where steady ``points [P, 2]`` are at ``times [P]``, in fractions of the image."""
        inverses = np.linalg.inv(self.poses[nearest_index(self.times, times)])
        return transform_each(inverses, points) / self.size

    def to_json(self) -> dict[str, Any]:
        poses = self.poses[:, :2].reshape(-1, 6)
        return {"times": self.times.tolist(), "poses": poses.tolist(), "size": self.size}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "CameraPath":
        times = np.array(stored["times"], float)
        poses = np.tile(IDENTITY, (len(times), 1, 1))
        poses[:, :2] = np.reshape(stored["poses"], (-1, 2, 3))
        width, height = stored["size"]
        return cls(times, poses, (width, height))


def transform_each(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply each of the affine ``matrices [P, 3, 3]`` to its own of ``points [P, 2]``."""
    return np.einsum("pij,pj->pi", matrices[:, :2, :2], points) + matrices[:, :2, 2]


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply an affine ``matrix [3, 3]`` to ``points [P, 2]``."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def working_size(width: int, height: int) -> tuple[int, int]:
    """Return the width and the height, both even, at which a video is searched for the ball."""
    scale = (WORKING_PIXELS / (width * height)) ** 0.5
    return _even(width * scale), _even(height * scale)


def _even(pixels: float) -> int:
    return max(SHORTEST_SIDE, 2 * round(pixels / 2))


class _CameraFollower:
    """Estimates the pan, the roll and the zoom between halved frames, from corners."""

    def __init__(self) -> None:
        self.corners = np.zeros((0, 2), np.float32)
        self.period: int | None = None

    def step(self, before: np.ndarray, after: np.ndarray, time: float) -> np.ndarray | None:
        """Return the matrix from the pixels of ``after`` to those of ``before``; None at a cut."""
        period = math.floor(time / CORNERS_LAST)  # by the clock, so that a resumed search agrees
        if period != self.period or len(self.corners) < 2 * FEWEST_CORNERS:
            found = cv2.goodFeaturesToTrack(before, **CORNERS)
            self.corners = np.zeros((0, 2), np.float32) if found is None else found[:, 0]
            self.period = period

        motion, inlier_share = self._follow_corners(before, after)
        if is_cut(before, after, inlier_share):
            self.period = None
            return None
        return motion

    def _follow_corners(self, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, float]:
        count = len(self.corners)
        if count < FEWEST_CORNERS:
            return IDENTITY, 0.0
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            before, after, self.corners, None, **CAMERA_LUCAS_KANADE
        )
        found = found.ravel().astype(bool)
        start = self.corners[found]
        self.corners = moved[found]
        if len(start) < FEWEST_CORNERS:
            return IDENTITY, 0.0

        matrix, inliers = cv2.estimateAffinePartial2D(
            self.corners, start, ransacReprojThreshold=INLIER_PIXELS
        )
        if matrix is None:
            return IDENTITY, 0.0
        motion = np.vstack([matrix, [0, 0, 1]])
        height, width = before.shape
        image_corners = np.array([[0, 0], [width, 0], [0, height], [width, height]])
        shifts = transform(motion, image_corners) - image_corners
        is_still = np.abs(shifts).max() < STILL_PIXELS
        return IDENTITY if is_still else motion, inliers.sum() / count


def steady_frames(
    frames: Iterable[Frame], size: tuple[int, int], first_shot: int = 0
) -> Iterator[SteadyFrame]:
    """Yield the frames in grey at ``size``, with the camera's pose. Repeats are left out."""
    camera = _CameraFollower()
    last = None
    last_halved = None
    for frame in frames:
        if last is not None and frame.time - last.time < SHORTEST_STEP:
            continue
        grey = frame.grey(*size)
        halved = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

        if last is None or last_halved is None:
            last = SteadyFrame(frame.time, grey, IDENTITY, first_shot)
        elif frame.time - last.time < LONGEST_REPEAT and _repeats(halved, last_halved):
            continue
        else:
            motion = camera.step(last_halved, halved, frame.time)
            last = _moved(last, frame.time, grey, motion)
        last_halved = halved
        yield last


def _repeats(image: np.ndarray, last: np.ndarray) -> bool:
    return cv2.norm(image, last, cv2.NORM_INF) <= REPEAT_LEVELS


def _moved(
    last: SteadyFrame, time: float, grey: np.ndarray, motion: np.ndarray | None
) -> SteadyFrame:
    if motion is None:
        return SteadyFrame(time, grey, IDENTITY, last.shot + 1)
    if motion is IDENTITY:
        return SteadyFrame(time, grey, last.pose, last.shot)
    at_full_size = motion.copy()
    at_full_size[:2, 2] *= 2
    return SteadyFrame(time, grey, last.pose @ at_full_size, last.shot)


# Tracking annotated boxes outward from a key frame.


def track_outward(key_frame: Tracks, images: Sequence[np.ndarray | None]) -> Tracks:
    """Follow the key frame's boxes to both ends of a clip by optical flow.

    Arguments:
        key_frame: Tracks of T steps that have boxes at step ``T // 2``.
        images: The T RGB frames, with None for a missing one.

    Returns:
        New tracks. An actor is missing where the flow cannot follow it, and beyond a cut.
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
