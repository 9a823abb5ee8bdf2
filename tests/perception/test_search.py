"""A long video is searched in parts, and nothing may show where they meet."""

import numpy as np
import pytest

from gar.core.devices import threads
from gar.predict.tracking import track_video
from gar.video.read import open_source
from gar.volleyball.sport import VOLLEYBALL
from tests.ball_footage import draw_ball, gym
from tests.support import encode

FPS = 15
THROWS = (28.6, 29.7, 30.8)  # the second flies across the join at 30 s
PAN = 60  # pixels a second, while the ball flies


def place_at(time):
    """The ball's pixel in the gym. Each throw lasts 1.1 s."""
    since = time - THROWS[0]
    t = since % 1.1
    return np.array([150 + 150 * since, 350 - 330 * t + 300 * t * t])


def image_at(time):
    left = round(PAN * np.clip(time - THROWS[0], 0, 3.3))
    image = gym(seed=int(time > 10), margin=200)[:, left : left + 960].copy()
    if THROWS[0] <= time <= THROWS[-1] + 1.1:
        draw_ball(image, place_at(time) - (left, 0))
    return image


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The same footage as MP4, and as a transport stream, in which gar does not seek."""
    folder = tmp_path_factory.mktemp("parts")
    stamps = [*range(0, 27 * FPS, FPS), *range(27 * FPS, 33 * FPS)]
    images = [image_at(stamp / FPS) for stamp in stamps]
    options = {"preset": "ultrafast", "g": "12"}
    return [
        encode(folder / name, images, FPS, stamps=stamps, options=options)
        for name in ("v.mp4", "v.ts")
    ]


def search(video, cores, folder=None):
    with threads(cores):
        return track_video(open_source(video), None, folder, VOLLEYBALL.ball_check())


def test_a_rally_crosses_a_join_while_the_camera_pans(videos):
    tracks = search(videos[0], cores=2)
    (passage,) = tracks.passages
    assert [touch.time for touch in passage.touches] == pytest.approx([*THROWS, 31.9], abs=0.1)
    assert passage.shot == 1
    assert len(tracks.times) == 27 + 6 * FPS

    first, last = (passage.camera.to_steady(time, np.zeros((1, 2))) for time in (28.6, 31.6))
    assert (last - first)[0] == pytest.approx([3 * PAN, 0], abs=2)


def test_the_result_is_the_same_on_any_number_of_cores_and_without_seeking(videos):
    expected = search(videos[0], cores=1).to_json()
    assert search(videos[0], cores=3).to_json() == expected
    assert search(videos[1], cores=3).to_json()["passages"] == expected["passages"]


def test_a_resumed_search_finds_the_same(videos, tmp_path):
    whole = search(videos[0], 2, tmp_path)
    (log,) = tmp_path.glob(".gar/*.jsonl")
    log.write_text(log.read_text().splitlines(keepends=True)[0])

    resumed = search(videos[0], 2, tmp_path)

    assert resumed.times == whole.times
    assert resumed.passages[0].shot == whole.passages[0].shot
    assert resumed.passages[0].ball_path() == pytest.approx(whole.passages[0].ball_path())
