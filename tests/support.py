"""Files and stand-ins that the tests make for themselves."""

from fractions import Fraction

import av
import cv2
import numpy as np
import torch

from gar.models.store import load_model
from gar.perception.detector import Detections
from gar.video.write import write_video

TINY = [
    "model.head={width: 8, depth: 1, heads: 2, members: 1}",
    "model.latent={size: 4, width: 8, prior_width: 2}",
    "train.latent={epochs: 2, batch: 6}",
    "train.classifier={epochs: 2, batch: 6}",
    "train.jacobian_every=1",
    "runtime={tensorboard: false, workers: 0, device: cpu}",
]
"""Overrides with which any preset trains in a second or two."""

BRIEF = [override for override in TINY if not override.startswith("model.")]
"""The same for a model that starts from another, and so keeps its networks."""

SMALL_BACKBONE = ["actors.frames=2", "actors.backbone={weights: random, size: [32, 32], stage: 1}"]

BITS = 12
"""The stripes of a numbered image."""

REFITTED = ("latent.decoder", "latent.prior")
"""The parts that gar fits again after phase 2, which a stored model's release did not."""

SAMPLE_RATE = 44_100
BEEP_SECONDS = 0.5

BLOBS = 6
BLOB_WIDTH = 16
BLOB_HEIGHT = 40
RED = (250, 0, 0)


def numbered(number, width=96, height=64):
    """An image that spells its number in stripes, which survive compression."""
    bits = [(number >> place) & 1 for place in range(BITS)]
    stripes = 255 * np.array(bits, np.uint8)
    row = stripes.repeat(width // BITS)
    return np.tile(row[None, :, None], (height, 1, 3))


def number_of(image):
    """The number that a ``numbered`` image spells, at whatever size."""
    row = image[len(image) // 2, :, 1]
    stripe_width = len(row) / BITS
    number = 0
    for place in range(BITS):
        centre = int((place + 0.5) * stripe_width)
        if row[centre] > 127:
            number += 2**place
    return number


def encode(
    path,
    images,
    rate=25,
    codec="libx264",
    stamps=None,
    options=None,
    pix_fmt="yuv420p",
    prepare=None,
    muxer=None,
):
    """A video of ``images``. ``stamps`` are in frames, and ``prepare`` may change the stream."""
    images = list(images)
    stamps = stamps or range(len(images))
    if not options and codec == "libx264":
        options = {"g": "12", "bf": "2"}  # a key frame in every twelve, and B-frames between them

    with av.open(str(path), "w", options=muxer or {}) as output:
        stream = output.add_stream(codec, rate, options or {})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        if prepare:
            prepare(stream)
        for stamp, image in zip(stamps, images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = stamp
            frame.time_base = 1 / Fraction(rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def _beep(seconds, beep_at):
    clock = np.arange(SAMPLE_RATE * seconds) / SAMPLE_RATE
    tone = 0.5 * np.sin(3000 * clock)
    sounding = (clock >= beep_at) & (clock < beep_at + BEEP_SECONDS)
    samples = np.where(sounding, tone, 0).astype(np.float32)

    sound = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    sound.sample_rate = SAMPLE_RATE
    sound.pts = 0
    return sound


def with_beep(path, seconds, beep_at):
    """A numbered 25 fps video, silent but for half a second of tone."""
    with av.open(str(path), "w") as output:
        video = output.add_stream("libx264", 25, {"g": "12"})
        video.codec_context.width = 96
        video.codec_context.height = 64
        audio = output.add_stream("aac", SAMPLE_RATE, layout="mono")

        for number in range(25 * seconds):
            frame = av.VideoFrame.from_ndarray(numbered(number), format="rgb24")
            output.mux(video.encode(frame))
        output.mux(audio.encode(_beep(seconds, beep_at)))
        output.mux(audio.encode())
        output.mux(video.encode())
    return path


def beep_time(path):
    """The time of the first loud frame of a video's sound."""
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            if np.abs(frame.to_ndarray()).max() > 0.1:
                return frame.time
    raise AssertionError(f"{path} is silent")


def backdrop(seed=0):
    """A smooth grey image of 320 by 180. A change of seed looks like a cut."""
    coarse = np.random.default_rng(seed).integers(40, 200, (18, 32, 1), np.uint8)
    return cv2.resize(coarse.repeat(3, 2), (320, 180), interpolation=cv2.INTER_CUBIC)


def blob_picture(time, seed=0):
    """Six red rectangles that sway in front of a grey backdrop."""
    image = backdrop(seed)
    for index in range(BLOBS):
        sway = 12 * np.sin(2 * time + index)
        bounce = 25 * np.cos(1.5 * time * (index + 1) / 3)
        left = 18 + 50 * index + round(sway)
        top = 60 + round(bounce)
        image[top : top + BLOB_HEIGHT, left : left + BLOB_WIDTH] = RED
    return image


def moving_blobs(path, seconds, fps=25, seed=0):
    """A video of ``blob_picture``."""
    times = [frame / fps for frame in range(round(seconds * fps))]
    frames = ((time, blob_picture(time, seed)) for time in times)
    write_video(path, frames, fps)
    return path


def leaks(folder, *secrets):
    """The files under a folder, hidden ones too, in whose bytes any of these texts is."""
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return [path for path in files if any(text.encode() in path.read_bytes() for text in secrets)]


def packets_of(path):
    """A video's coded frames, which a copy keeps and a conversion does not."""
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0)]


class BlobDetector:
    """Finds red rectangles. It counts its calls, and presses Ctrl-C in call ``interrupt_at``."""

    calls = 0
    interrupt_at = None

    def detect(self, image):
        self.calls += 1
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt

        redness = image[..., 0].astype(int) - image[..., 1]
        is_red = (redness > 120).astype(np.uint8)
        _, _, regions, _ = cv2.connectedComponentsWithStats(is_red)
        corners = regions[1:, :2]  # region 0 is the background
        sizes = regions[1:, 2:4]

        height, width = image.shape[:2]
        boxes = np.hstack([corners, corners + sizes]) / [width, height, width, height]
        scores = np.full(len(boxes), 0.99, np.float32)
        return Detections(boxes.astype(np.float32), scores)

    def detect_batch(self, images):
        """On a GPU, this is called where the detector stands in for gar's own."""
        return [self.detect(image) for image in images]


def random_batch(clips=3, steps=3, count=5, dtype=torch.float32):
    """A batch of random boxes. Some are missing, and the first clip's last slot is empty."""
    corners = torch.rand(clips, steps, count, 2, dtype=dtype) * 0.7
    far_corners = corners + 0.05 + 0.2 * torch.rand_like(corners)
    visible = torch.rand(clips, steps, count) > 0.3
    visible[0, :, -1] = False
    return {
        "boxes": torch.cat([corners, far_corners], -1),
        "visible": visible,
        "aspect": torch.full((clips,), 16 / 9, dtype=dtype),
        "label": torch.arange(clips) % 8,
        "actions": torch.randint(9, (clips, count)),
    }


def weight_gap(first, second, but=()):
    """The largest difference between two saved models' weights, ``but`` for some parts'."""
    ours = load_model(first).state_dict()
    theirs = load_model(second).state_dict()
    assert ours.keys() == theirs.keys()
    differences = [
        (ours[name] - theirs[name]).flatten() for name in ours if not name.startswith(but)
    ]
    return float(torch.cat(differences).abs().max())
