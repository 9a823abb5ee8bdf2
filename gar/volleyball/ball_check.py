"""Training the ball check on frames of the Volleyball dataset, with balls painted into them.

The players' real movement gives the wrong candidates, and the painted balls the right ones. The
frames' own ball is taken for a wrong candidate, but it is one among thousands.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from gar.core.devices import keeping_random_state, seed_cpu
from gar.core.errors import bad_input
from gar.core.progress import progress
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.perception.ball import BallCheck, Blobs, find_blobs
from gar.perception.camera import SteadyFrame, steady_frames, working_size
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage, Step, fit
from gar.training.runtime import Runtime
from gar.video.frames import Frame

# Painting flying balls into real frames, which gives the ball check all the examples it needs.


DIAMETERS = (4.5, 22.0)
"""Pixels at 540p: from the far end of a wide view to a ball served beside the camera."""

SPEEDS = (0.25, 7.0)
"""Diameters moved between the compared frames: from the top of an arc to a spike."""

LONGEST_EXPOSURE = 0.4
"""The shutter is open for up to this share of the time between the compared frames."""

LIGHT_PANELS = (140, 255)
"""The range of the grey level of a ball's lighter panels."""

DARK_PANEL_SHARE = (0.05, 0.9)
"""How bright its darker panels are beside those."""

STRONGEST_SHADING = 0.3
"""A ball is lit from above, and is darker by up to this share at its bottom."""

SOFTNESS = (0.2, 1.1)
"""The range of the lens's blur, in pixels."""

STRIPE_FREQUENCY = 3.5
"""Radians for each radius, which gives a ball two or three stripes."""

SAMPLES_IN_EXPOSURE = 9


@dataclass(frozen=True)
class PaintedBall:
    """A two-tone ball that flies straight, and is at ``centre`` at time 0.

    Attributes:
        centre: x and y in pixels.
        velocity: The pixels that it moves in one unit of time.
        diameter: In pixels.
        exposure: For how many units of time the shutter is open.
        light: The grey level of its lighter panels.
        dark: That of its darker panels.
        shading: By what share it is darker at its bottom.
        softness: The blur of its edge, in pixels.
    """

    centre: np.ndarray
    velocity: np.ndarray
    diameter: float
    exposure: float
    light: float
    dark: float
    shading: float
    softness: float

    @classmethod
    def random(cls, centre: np.ndarray, rng: np.random.Generator) -> "PaintedBall":
        diameter = _log_uniform(DIAMETERS, rng)
        speed = _log_uniform(SPEEDS, rng) * diameter
        angle = rng.uniform(0, 2 * np.pi)
        light = rng.uniform(*LIGHT_PANELS)
        return cls(
            centre=centre,
            velocity=speed * np.array([np.cos(angle), np.sin(angle)]),
            diameter=diameter,
            exposure=LONGEST_EXPOSURE * rng.random() ** 2,
            light=light,
            dark=light * rng.uniform(*DARK_PANEL_SHARE),
            shading=rng.uniform(0, STRONGEST_SHADING),
            softness=rng.uniform(*SOFTNESS),
        )

    def paint(self, image: np.ndarray, time: float, rng: np.random.Generator) -> None:
        """Paint the ball into a grey ``image``, as it is at ``time`` and spun at random."""
        centre = self.centre + time * self.velocity
        streak = self.velocity * self.exposure
        reach = (self.diameter + np.abs(streak)) / 2 + 3 * self.softness
        size = image.shape[::-1]
        left, top = np.clip(centre - reach, 0, size).astype(int)
        right, bottom = np.clip(centre + reach + 1, 0, size).astype(int)
        if left == right or top == bottom:
            return

        # Each pixel's place on the ball, in radii, at several moments of the exposure.
        moments = np.linspace(-0.5, 0.5, SAMPLES_IN_EXPOSURE)[:, None, None]
        rows, columns = np.ogrid[top:bottom, left:right]
        radius = self.diameter / 2
        x = (columns - centre[0] - moments * streak[0]) / radius
        y = (rows - centre[1] - moments * streak[1]) / radius
        covered = np.clip((1 - np.hypot(x, y)) * radius + 0.5, 0, 1)

        colour = (covered * self._surface(x, y, rng)).mean(0)
        colour = cv2.GaussianBlur(colour, (0, 0), self.softness)
        opacity = cv2.GaussianBlur(covered.mean(0), (0, 0), self.softness)
        behind = image[top:bottom, left:right]
        behind[:] = np.clip(colour + (1 - opacity) * behind, 0, 255)

    def _surface(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the grey level at each place: curved dark stripes, and a shadow underneath."""
        across, down, twist, bend = rng.normal(0, STRIPE_FREQUENCY, size=4)
        curvature = twist * x * y + bend * x * x / 2
        phase = across * x + down * y + curvature
        stripes = np.sin(phase + rng.uniform(0, 2 * np.pi))
        panels = np.where(stripes > rng.random(), self.dark, self.light)
        return panels * (1 - self.shading * (y + 1) / 2)


def _log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


CLIP = ActorSettings(frames=41)
"""Every frame that the dataset has of a clip."""

MOST_CLIPS = 200
"""Their frames are held in memory."""

BALLS_IN_SCENE = 8
SCENE_SIZE = (640, 352)
ZOOMS = (0.55, 1.4)
GAINS = (0.5, 1.3)
SHARPENINGS = (-0.5, 1.5)
JPEG_QUALITIES = (40, 98)

NEAR_PLAYERS = 0.5
"""The share of the balls that are painted beside something else that moves, where they are hard."""

SCATTER = 14
"""How far from that other thing they are, in pixels."""

SCHEDULE = Schedule(epochs=8, batch=256, lr=4e-3, weight_decay=0.05)
OFFSET_WEIGHT = 0.1


def _read_clips(data: Path) -> list[list[SteadyFrame]]:
    dataset = open_dataset(data, DataSettings(boxes="key"), CLIP)
    dataset.check()
    footage = [clip.footage for clip in dataset.clips if clip.footage and clip.split == "train"]
    if not footage:
        raise bad_input(data, "it has no training clips with frames", "Download the frames.")

    clips = []
    stride = len(footage) // MOST_CLIPS + 1
    for clip in footage[::stride]:
        images = [image for image in clip.read() if image is not None]
        frames = [Frame(index / CLIP.fps, image.copy) for index, image in enumerate(images)]
        height, width = images[0].shape[:2]
        clips.append(list(steady_frames(frames, working_size(width, height))))
    return clips


def _random_view(clip: list[SteadyFrame], rng: np.random.Generator) -> list[np.ndarray]:
    """Return a part of three aligned frames, as another camera might have shown them."""
    reach = rng.integers(1, 4)
    middle = rng.integers(len(clip))
    indices = np.clip([middle - reach, middle, middle + reach], 0, len(clip) - 1)
    images = [clip[index].seen_from(clip[middle]) for index in indices]
    if rng.random() < 0.5:
        images.reverse()

    zoom = rng.uniform(*ZOOMS)
    mirror = rng.choice([-1, 1])
    height, width = images[0].shape
    target = np.array([width, height]) * rng.uniform(0.35, 0.65, size=2)
    linear = np.diag([mirror * zoom, zoom])
    shift = np.array(SCENE_SIZE) / 2 - linear @ target
    matrix = np.column_stack([linear, shift])
    views = [cv2.warpAffine(i, matrix, SCENE_SIZE, borderMode=cv2.BORDER_REFLECT) for i in images]

    # A negative stands for a gym with other colours of floor and shirts.
    return [255 - view for view in views] if rng.random() < 0.5 else views


def _recorded(image: np.ndarray, gain: float, sharpening: float, quality: int) -> np.ndarray:
    """Return the image as a camera would store it."""
    blurred = cv2.blur(image, (3, 3))
    sharpened = cv2.addWeighted(image, gain * (1 + sharpening), blurred, -gain * sharpening, 0)
    _, compressed = cv2.imencode(".jpg", sharpened, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(compressed, cv2.IMREAD_GRAYSCALE)


def _paint_scene(
    clip: list[SteadyFrame], rng: np.random.Generator
) -> tuple[Blobs, list[PaintedBall]]:
    images = _random_view(clip, rng)
    moving = find_blobs(*images).points
    balls = []
    for _ in range(BALLS_IN_SCENE):
        centre = rng.uniform(0, SCENE_SIZE)
        if len(moving) and rng.random() < NEAR_PLAYERS:
            centre = rng.choice(moving) + rng.normal(0, SCATTER, size=2)
        ball = PaintedBall.random(centre, rng)
        for time, image in zip((-1, 0, 1), images, strict=True):
            ball.paint(image, time, rng)
        balls.append(ball)

    gain = rng.uniform(*GAINS)
    quality = int(rng.integers(*JPEG_QUALITIES))
    sharpening = rng.uniform(*SHARPENINGS)
    recorded = [_recorded(image, gain, sharpening, quality) for image in images]
    return find_blobs(*recorded), balls


def _examples(blobs: Blobs, balls: list[PaintedBall]) -> dict[str, np.ndarray]:
    """Label the blobs. Those at the rim of a ball are neither right nor wrong, and are left out."""
    centres = np.array([ball.centre for ball in balls])
    radii = np.array([ball.diameter / 2 for ball in balls])
    offsets = centres - blobs.points[:, None]
    distances = np.linalg.norm(offsets, axis=2) / (radii + 1)
    nearest = distances.argmin(1)
    is_ball = distances.min(1) < 1
    is_clear = is_ball | (distances.min(1) > 2)

    offset = offsets[np.arange(len(nearest)), nearest].astype(np.float32)
    labelled = {"patches": blobs.patches, "is_ball": is_ball, "offset": offset}
    return {name: values[is_clear] for name, values in labelled.items()}


class _Objective(nn.Module):
    def __init__(self, check: BallCheck) -> None:
        super().__init__()
        self.check = check

    def forward(self, batch: dict[str, Tensor], step: Step) -> dict[str, Tensor]:
        log_odds, offsets = self.check(batch["patches"])
        is_ball = batch["is_ball"].float()
        cross_entropy = functional.binary_cross_entropy_with_logits(log_odds, is_ball)
        misses = (offsets - batch["offset"]).abs().sum(1)
        offset = (misses * is_ball).mean()
        return {"loss": cross_entropy + OFFSET_WEIGHT * offset, "cross_entropy": cross_entropy}


def train_ball_check(data: Path, scenes: int, seed: int = 0) -> BallCheck:
    """Return a check that has learned from so many ``scenes`` of the dataset at ``data``."""
    clips = _read_clips(data)
    lengths = np.array([len(clip) for clip in clips])
    rng = np.random.default_rng(seed)
    parts = []
    with progress("Painting balls", scenes) as report:
        for scene in range(scenes):
            clip = clips[rng.choice(len(clips), p=lengths / lengths.sum())]
            parts.append(_examples(*_paint_scene(clip, rng)))
            report(scene + 1)
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    with keeping_random_state():
        seed_cpu(seed)
        check = BallCheck()
    stage = Stage("ball check", _Objective(check), ArrayBatches(**arrays), SCHEDULE)
    fit(stage, Checkpointer(Runtime(RuntimeSettings())), seed)
    return check.cpu()
