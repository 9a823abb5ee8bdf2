"""Faults of real gyms and phones must leave the ball's path as it is in the clean original."""

from functools import cache

import numpy as np
import pytest

from gar.predict.tracking import track_video
from gar.video.read import open_source
from gar.volleyball.sport import VOLLEYBALL
from tests.ball_footage import draw_ball, gym
from tests.support import encode


@cache
def path_in(video):
    tracks = track_video(open_source(video), None, None, VOLLEYBALL.ball_check())
    return np.concatenate([np.zeros((0, 3)), *(each.ball_path() for each in tracks.passages)])


def share_on(path, other, seconds):
    """The share of the rows of ``path`` at which ``other`` is within 15 pixels of 960 by 540."""
    if len(other) == 0:
        return 0.0
    is_followed = np.abs(path[:, :1] - other[:, 0]).min(1) < seconds
    x, y = (np.interp(path[:, 0], other[:, 0], other[:, axis]) for axis in (1, 2))
    misses = np.hypot(960 * (x - path[:, 1]), 540 * (y - path[:, 2]))
    return np.mean(is_followed & (misses < 15))


def place_at(time):
    t = time % 1.2
    return np.array([150 + 200 * time, 380 - 360 * t + 300 * t * t])


def bands(time, length):
    """The gain of each of a sensor's lines, under lamps that pulse 100 times a second."""
    return 1 + 0.15 * np.sin(2 * np.pi * (100 * time + 3 * np.arange(length) / length))


LIGHTS = {
    "steady": lambda time: 1,
    "whole": lambda time: bands(time, 1),
    "rows": lambda time: bands(time, 540)[:, None, None],
    "columns": lambda time: bands(time, 960)[:, None],
}


@pytest.mark.parametrize(
    ("light", "fps", "repeats"),
    [("whole", 30, 1), ("rows", 30, 1), ("columns", 30, 1), ("steady", 10, 1), ("steady", 10, 3)],
)
def test_a_drawn_ball_is_followed(light, fps, repeats, tmp_path):
    times = np.arange(round(2.4 * fps)) / fps
    rng = np.random.default_rng(0)
    texture = rng.integers(0, 100, (540, 960, 1), np.uint8)
    images = []
    for time in times:
        image = gym() + texture
        draw_ball(image, place_at(time))
        images += [(image * LIGHTS[light](time)).clip(0, 255).astype(np.uint8)] * repeats
    video = encode(tmp_path / "v.mp4", images, fps * repeats, options={"preset": "ultrafast"})

    truth = np.array([[time, *(place_at(time) / (960, 540))] for time in times])
    assert share_on(truth, path_in(video), seconds=0.01) >= 0.9


@pytest.mark.parametrize(
    ("name", "original", "least_share"),
    [
        ("flicker_bands_5", "end_line_gym_1", 0.95),
        ("flicker_whole_10", "end_line_gym_1", 0.95),
        ("fifteen_fps_in_30", "end_line_gym_1", 0.9),
        ("ten_fps_in_30", "end_line_gym_1", 0.85),
        ("club_fps15", "side_club", 0.7),
        ("side_10fps", "side_rally", 0.7),
    ],
)
def test_a_real_ball_is_followed(real, name, original, least_share):
    video = real / "faults" / "picture" / f"{name}.mp4"
    clean = path_in(real / "footage" / f"{original}.mp4")
    clean = clean[clean[:, 0] < open_source(video).duration]
    assert share_on(clean, path_in(video), seconds=0.06) >= least_share
