"""A long video is searched in parts, and nothing may show where they meet."""

from pathlib import Path

import numpy as np
import pytest
import torch

from gar.core.devices import threads
from gar.perception.given_ball import read_ball
from gar.perception.pipeline import Plugins
from gar.perception.search import search_parts
from gar.perception.settings import DetectorSettings
from gar.predict.tracking import track_video
from gar.video.read import open_source
from gar.volleyball.sport import VOLLEYBALL
from tests.ball_footage import draw_ball, gym
from tests.support import BlobDetector, encode, moving_blobs

FPS = 15
THROWS = (28.6, 29.7, 30.8)  # the second flies across a join
STAMPS = [*range(0, 27 * FPS, FPS), *range(27 * FPS, 33 * FPS), *range(33 * FPS, 50 * FPS, FPS)]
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
    images = [image_at(stamp / FPS) for stamp in STAMPS]
    options = {"preset": "ultrafast", "g": "4"}
    return [
        encode(folder / name, images, FPS, stamps=STAMPS, options=options)
        for name in ("v.mp4", "v.ts")
    ]


def search(video, cores, folder=None):
    with threads(cores):
        return track_video(open_source(video), None, folder, VOLLEYBALL.ball_check())


@pytest.mark.parametrize("kind", [0, 1], ids=["mp4", "ts"])
def test_a_rally_after_a_break_crosses_a_join_while_the_camera_pans(videos, kind):
    tracks = search(videos[kind], cores=2)
    (passage,) = tracks.passages
    assert [touch.time for touch in passage.touches] == pytest.approx([*THROWS, 31.9], abs=0.1)
    assert passage.shot == 1
    assert len(tracks.times) == len(STAMPS)

    first, last = (passage.camera.to_steady(time, np.zeros((1, 2))) for time in (28.6, 31.6))
    assert (last - first)[0] == pytest.approx([3 * PAN, 0], abs=2)


def test_the_ball_is_the_same_on_any_number_of_cores(videos):
    assert search(videos[0], cores=3).to_json() == search(videos[0], cores=1).to_json()


def test_in_a_break_a_frame_that_is_stored_three_times_is_taken_at_its_first_time(tmp_path):
    wide = gym(margin=200)
    images = [wide[:, 6 * (index // 3) :][:, :960] for index in range(60)]
    video = encode(tmp_path / "v.mp4", images, 30, options={"preset": "ultrafast", "qp": "0"})

    (part,) = search_parts(open_source(video), VOLLEYBALL.ball_check(), start=0)

    assert [frame.time for frame in part.candidates] == pytest.approx(np.arange(20) / 10)


def test_a_resumed_search_finds_the_same(videos, tmp_path):
    whole = search(videos[0], 2, tmp_path)
    (log,) = tmp_path.glob(".gar/*.jsonl")
    log.write_text(log.read_text().splitlines(keepends=True)[0])

    resumed = search(videos[0], 2, tmp_path)

    assert resumed.times == whole.times
    assert resumed.passages[0].shot == whole.passages[0].shot
    assert resumed.passages[0].ball_path() == pytest.approx(whole.passages[0].ball_path())


def people_in_three_passages(video, detector, cores, folder=None):
    Path("ball.csv").write_text("time,x,y\n5.5,0.5,0.5\n20.5,0.5,0.5\n35.5,0.5,0.5\n")
    source = open_source(video)
    passages, _ = read_ball(Path("ball.csv"), source)
    settings = DetectorSettings(players="everyone")
    pipeline = Plugins(detector).pipeline(settings, torch.device("cpu"))
    with threads(cores):
        return track_video(source, pipeline, folder, passages)


def test_people_are_the_same_whether_passages_are_tracked_in_turn_or_side_by_side(blobs, tmp_path):
    video = moving_blobs(Path("v.mp4"), seconds=40, fps=10)
    in_turn = people_in_three_passages(video, BlobDetector(), cores=1)
    assert len({state.shot for state in in_turn.states}) == 3
    assert people_in_three_passages(video, None, cores=3).to_json() == in_turn.to_json()

    blobs.interrupt_at = blobs.calls + 5
    stopped = people_in_three_passages(video, None, 1, tmp_path)
    assert (stopped.complete, len(stopped.passages)) == (False, 1)
    assert people_in_three_passages(video, None, 3, tmp_path).to_json() == in_turn.to_json()
