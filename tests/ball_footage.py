"""Footage of a scripted rally: a ball that flies in front of a still backdrop."""

import cv2
import numpy as np

from gar import Detections
from gar.video.frames import Frame
from gar.video.write import write_video
from tests.filming import SIDE_OUT, SIZE, film_rally

BALL_RADIUS = 4
SUBPIXEL_BITS = 4


def gym(seed=0, margin=0):
    """A dim, blotchy image that is ``margin`` pixels wider than a frame, to pan across."""
    width, height = SIZE
    coarse = np.random.default_rng(seed).integers(30, 130, (14, 24), np.uint8)
    grey = cv2.resize(coarse, (width + margin, height), interpolation=cv2.INTER_NEAREST)
    return cv2.cvtColor(cv2.GaussianBlur(grey, None, 1.5), cv2.COLOR_GRAY2RGB)


def ball_at(passage, time):
    """The scripted ball's pixel, or None while it does not fly."""
    for flight in passage.flights:
        if flight.start <= time <= flight.end + 0.04:
            return flight.arc.at(np.array([time]))[0]
    return None


def draw_ball(image, centre):
    fixed_point = np.round(centre * 2**SUBPIXEL_BITS).astype(int).tolist()
    radius = BALL_RADIUS * 2**SUBPIXEL_BITS
    cv2.circle(image, fixed_point, radius, (235, 235, 200), cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS)


def rally_images(seconds, scripts=(SIDE_OUT,), fps=25, pan=0):
    """Yield times and images. The camera pans by ``pan`` pixels a second."""
    passages = [film_rally(script)[0] for script in scripts]
    backdrop = gym(margin=int(pan * seconds) + 1)
    for time in (np.arange(round(seconds * fps)) / fps).tolist():
        left = round(pan * time)
        image = backdrop[:, left : left + SIZE[0]].copy()
        for passage in passages:
            centre = ball_at(passage, time)
            if centre is not None:
                draw_ball(image, centre - (left, 0))
        yield time, image


def as_frames(images):
    return (Frame(time, lambda image=image: image) for time, image in images)


def rally_video(path, seconds, scripts=(SIDE_OUT,)):
    write_video(path, rally_images(seconds, scripts), 25)
    return path


class Formation:
    """Finds both teams in their places in any image. It presses Ctrl-C in call ``interrupt_at``."""

    identity = "formation"
    calls = 0
    interrupt_at = None

    def detect(self, image):
        self.calls += 1
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        boxes = film_rally()[1].states[0].boxes
        return Detections(boxes.astype(np.float32), np.full(len(boxes), 0.99, np.float32))

    def detect_batch(self, images):
        return [self.detect(image) for image in images]
