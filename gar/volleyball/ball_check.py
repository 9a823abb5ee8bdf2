"""Training the ball check on frames of the Volleyball dataset, with balls painted into them.

The players' real movement gives the wrong candidates, and the painted balls the right ones. The
frames' own ball is taken for a wrong candidate, but it is one among thousands.
"""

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
from gar.perception.ball import BallCheck, find_blobs
from gar.perception.camera import SteadyFrame, steady_frames, working_size
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage, Step, fit
from gar.training.runtime import Runtime
from gar.video.frames import Frame

CLIP = ActorSettings(frames=41)  # every frame that the dataset has of a clip
MOST_CLIPS = 200  # their frames are held in memory
SCENE_SIZE = (640, 352)
BALLS_IN_SCENE = 8
SCHEDULE = Schedule(epochs=8, batch=256, lr=4e-3, weight_decay=0.05)

DIAMETERS = (4.5, 22.0)  # pixels at 540p: from the far end of a wide view to beside the camera
SPEEDS = (0.25, 7.0)  # diameters between the compared frames: from the top of an arc to a spike


def train_ball_check(data: Path, scenes: int, seed: int = 0) -> BallCheck:
    """Return a check that has learned from so many ``scenes`` of the dataset at ``data``."""
    clips = _read_clips(data)
    lengths = np.array([len(clip) for clip in clips])
    rng = np.random.default_rng(seed)
    parts = []
    with progress("Painting balls", scenes) as report:
        for scene in range(scenes):
            clip = clips[rng.choice(len(clips), p=lengths / lengths.sum())]
            parts.append(_paint_examples(_random_view(clip, rng), rng))
            report(scene + 1)
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    with keeping_random_state():
        seed_cpu(seed)
        check = BallCheck()
    stage = Stage("ball check", _Objective(check), ArrayBatches(**arrays), SCHEDULE)
    fit(stage, Checkpointer(Runtime(RuntimeSettings())), seed)
    return check.cpu()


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
        return {"loss": cross_entropy + 0.1 * offset, "cross_entropy": cross_entropy}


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

    zoom = rng.uniform(0.55, 1.4)
    mirror = rng.choice([-1, 1])
    height, width = images[0].shape
    target = np.array([width, height]) * rng.uniform(0.35, 0.65, size=2)
    linear = np.diag([mirror * zoom, zoom])
    shift = np.array(SCENE_SIZE) / 2 - linear @ target
    matrix = np.column_stack([linear, shift])
    views = [cv2.warpAffine(i, matrix, SCENE_SIZE, borderMode=cv2.BORDER_REFLECT) for i in images]

    # A negative stands for a gym with other colours of floor and shirts.
    return [255 - view for view in views] if rng.random() < 0.5 else views


def _paint_examples(images: list[np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Paint balls into three images, and return the blobs that are then found, with their truth."""
    moving = find_blobs(*images).points
    centres = np.empty((BALLS_IN_SCENE, 2))
    radii = np.empty(BALLS_IN_SCENE)
    for ball in range(BALLS_IN_SCENE):
        centres[ball] = rng.uniform(0, SCENE_SIZE)
        if len(moving) and rng.random() < 0.5:  # a ball beside something else that moves is hard
            centres[ball] = rng.choice(moving) + rng.normal(0, 14, size=2)
        radii[ball] = np.exp(rng.uniform(*np.log(DIAMETERS))) / 2
        _paint_ball(images, centres[ball], radii[ball], rng)

    # Store the images as a camera would.
    gain = rng.uniform(0.5, 1.3)
    quality = int(rng.integers(40, 98))
    sharpening = rng.uniform(-0.5, 1.5)
    recorded = []
    for image in images:
        blurred = cv2.blur(image, (3, 3))
        sharpened = cv2.addWeighted(image, gain * (1 + sharpening), blurred, -gain * sharpening, 0)
        _, compressed = cv2.imencode(".jpg", sharpened, [cv2.IMWRITE_JPEG_QUALITY, quality])
        recorded.append(cv2.imdecode(compressed, cv2.IMREAD_GRAYSCALE))
    blobs = find_blobs(*recorded)

    # A blob at the rim of a ball is neither right nor wrong, and is left out.
    offsets = centres - blobs.points[:, None]
    distances = np.linalg.norm(offsets, axis=2) / (radii + 1)
    nearest = distances.argmin(1)
    is_ball = distances.min(1) < 1
    is_clear = is_ball | (distances.min(1) > 2)
    offset = offsets[np.arange(len(nearest)), nearest].astype(np.float32)
    labelled = {"patches": blobs.patches, "is_ball": is_ball, "offset": offset}
    return {name: values[is_clear] for name, values in labelled.items()}


def _paint_ball(
    images: list[np.ndarray], middle: np.ndarray, radius: float, rng: np.random.Generator
) -> None:
    """Paint a two-tone ball that flies straight through three grey images, spinning at random."""
    speed = np.exp(rng.uniform(*np.log(SPEEDS))) * 2 * radius
    angle = rng.uniform(0, 2 * np.pi)
    velocity = speed * np.array([np.cos(angle), np.sin(angle)])
    light = rng.uniform(140, 255)  # the grey level of its lighter panels
    exposure = 0.4 * rng.random() ** 2  # of the time between the images
    dark = light * rng.uniform(0.05, 0.9)
    shading = rng.uniform(0, 0.3)  # it is lit from above
    softness = rng.uniform(0.2, 1.1)  # the lens's blur, in pixels

    streak = velocity * exposure
    reach = radius + np.abs(streak) / 2 + 3 * softness
    moments = np.linspace(-0.5, 0.5, 9)[:, None, None]
    for time, image in zip((-1, 0, 1), images, strict=True):
        centre = middle + time * velocity
        left, top = np.clip(centre - reach, 0, image.shape[::-1]).astype(int)
        right, bottom = np.clip(centre + reach + 1, 0, image.shape[::-1]).astype(int)
        if left == right or top == bottom:
            continue

        # Each pixel's place on the ball, in radii, at several moments of the exposure.
        rows, columns = np.ogrid[top:bottom, left:right]
        x = (columns - centre[0] - moments * streak[0]) / radius
        y = (rows - centre[1] - moments * streak[1]) / radius
        covered = np.clip((1 - np.hypot(x, y)) * radius + 0.5, 0, 1)

        # It has two or three curved dark stripes.
        across, down, twist, bend = rng.normal(0, 3.5, size=4)
        phase = across * x + down * y + (twist * x * y + bend * x * x / 2)
        stripes = np.sin(phase + rng.uniform(0, 2 * np.pi))
        surface = np.where(stripes > rng.random(), dark, light) * (1 - shading * (y + 1) / 2)

        colour = cv2.GaussianBlur((covered * surface).mean(0), (0, 0), softness)
        opacity = cv2.GaussianBlur(covered.mean(0), (0, 0), softness)
        behind = image[top:bottom, left:right]
        behind[:] = np.clip(colour + (1 - opacity) * behind, 0, 255)
